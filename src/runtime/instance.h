// What the runtime's files share. They need _GNU_SOURCE, and a model may compile them as one file.
//
// With RT_NO_OS defined they use no threads, files or clock, and weights must be linked in. With
// RT_NO_HEAP they also take all their memory from rx_options.workspace.
#ifndef RELAXC_RUNTIME_INSTANCE_H
#define RELAXC_RUNTIME_INSTANCE_H

#include <stdatomic.h>

#include "os/runtime/system.h"
#include "runtime/runtime.h"

enum { RT_ALIGNMENT = 64, RT_MAX_RANK = 64, RT_MAX_THREADS = 256, RT_MESSAGE_BYTES = 1024 };

// ---- Memory (memory.c). ----

typedef struct rt_pool rt_pool;
typedef enum { RT_IN_BLOCK, RT_IN_ROOT, RT_IN_CALLER, RT_IN_WEIGHTS } rt_home;

// Every owner within the runtime is one of these. Its contents follow after RT_ALIGNMENT bytes.
typedef struct rt_block {
  rx_owner owner;
  _Atomic int32_t refs;
  uint8_t size_class;
  uint8_t home;  // of a tensor's elements
  uint32_t last_used;
  int64_t n_values;  // the contents start with these, which the block keeps alive
  rt_pool *pool;
  struct rt_block *next;
  rx_owner *held;  // memory on a device, which the block keeps alive too
} rt_block;

static inline rt_block *rt_block_of(const rx_value *value) { return (rt_block *)value->owner; }
static inline void *rt_contents(rt_block *block) { return (char *)block + RT_ALIGNMENT; }
// The first value in a view's block is the tensor that owns the elements.
static inline rx_value *rt_values_in(rt_block *block) { return rt_contents(block); }

static inline bool rt_is_weight(const rx_value *tensor) {
  return tensor->owner && rt_block_of(tensor)->home == RT_IN_WEIGHTS;
}

// What is left of the caller's workspace. Unused unless RT_NO_HEAP is defined.
typedef struct {
  char *next;
  size_t left;
} rt_workspace;

// Zeroed and aligned. Everything that the runtime allocates comes from here or from the pool.
RT_API void *rt_allocate(rt_workspace *workspace, size_t size);
RT_API void rt_free(void *memory);
RT_API rt_pool *rt_new_pool(rt_workspace *workspace);
RT_API void rt_close_pool(rt_pool *pool);  // blocks still in use stay valid
RT_API void rt_age_pool(rt_pool *pool);    // once per call
// Room for `n_values` empty values and then `bytes`. NULL after an error.
RT_API rt_block *rt_new_block(rt_thread *t, int64_t n_values, int64_t bytes);
RT_API int64_t rt_block_bytes(const rt_block *block);
RT_API void rt_free_scratch(rt_thread *t);

// ---- Values (value.c, call.c, render.c). ----

static inline int64_t rt_element_bytes(rx_dtype dtype) {
  return (int64_t)(dtype.bits + 7) / 8 * dtype.lanes;
}
static inline bool rt_is_integer(int code) { return code == RX_INT || code == RX_UINT; }
static inline bool rt_same_dtype(rx_dtype a, rx_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
// Negative if a dimension is, or if the size overflows.
RT_API int64_t rt_count_bytes(rx_dtype dtype, int32_t ndim, const int64_t *shape);
static inline int64_t rt_tensor_bytes(const rx_tensor *tensor) {
  return rt_count_bytes(tensor->dtype, tensor->ndim, tensor->shape);
}
RT_API bool rt_has_type(const rx_tensor *tensor, rx_dtype dtype, int32_t ndim,
                        const int64_t *shape);
// One element of any type. An unsigned 64-bit one wraps when read as an integer.
RT_API int64_t rt_integer_at(const rx_tensor *tensor, int64_t at);
RT_API double rt_real_at(const rx_tensor *tensor, int64_t at);
// These give the fields, all empty, for filling in; NULL after an error.
RT_API rx_value *rt_blank_tuple(rt_thread *t, int64_t count, rx_value *out);
RT_API rx_value *rt_blank_closure(rt_thread *t, const void *code, int64_t count, rx_value *out);
// A closure's captured values lie where a tuple's fields do.
static inline bool rt_has_fields(const rx_value *value) {
  return value->kind == RX_VALUE_TUPLE || value->kind == RX_VALUE_CLOSURE;
}
// A tuple or closure like `value`, of what `map` makes of each field.
typedef int (*rt_field_map)(rt_thread *t, const rx_value *field, void *arg, rx_value *out);
RT_API int rt_map_fields(rt_thread *t, const rx_value *value, rt_field_map map, void *arg,
                         rx_value *out);
// Checks a value from outside and brings it to the runtime's form, in new memory if `copy` is set.
RT_API int rt_import(rt_thread *t, const rx_value *value, bool copy, const char *what,
                     rx_value *out);

// Text of bounded length, which is cut short when it does not fit.
typedef struct {
  char *at;
  size_t used, size;
} rt_text;
RT_API void rt_put(rt_text *text, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
RT_API void rt_put_kind(rt_text *text, int32_t kind, rx_dtype dtype);  // "a tensor of float32"
RT_API void rt_put_type(rt_text *text, const rx_value *value);         // ... " with shape (2, 3)"
// Fills the `{}` and `{0}` of `pattern` as Python does. An empty one lists all the values.
RT_API int rt_put_formatted(rt_thread *t, rt_text *text, const char *pattern, const rx_value *tuple,
                            const char *separator);
// Fails with "<rule>, but is <the value's type>".
RT_API int rt_misfit(rt_thread *t, const char *rule, const rx_value *value) __attribute__((cold));

// ---- Devices (device.c). NULL stands for the host, and so does a device that the model does not
// use, which lets the interpreter run any module. ----

typedef struct rt_device rt_device;
RT_API int rt_open_devices(rt_thread *t, const rt_program *program);
RT_API void rt_close_devices(rx_instance *instance);
RT_API void rt_age_devices(rx_instance *instance);  // once per call
RT_API int rt_finish_devices(rt_thread *t);
RT_API rt_device *rt_device_named(const rt_thread *t, const rx_value *name);
RT_API rt_device *rt_device_of(const rt_thread *t, const rx_tensor *tensor);
RT_API int rt_new_tensor_on(rt_thread *t, rt_device *device, rx_dtype dtype, int32_t ndim,
                            const int64_t *shape, rx_value *out);
RT_API int rt_copy_elements(rt_thread *t, const rx_tensor *to, const rx_tensor *from);
RT_API int rt_copy_to(rt_thread *t, const rx_tensor *tensor, rt_device *device, rx_value *out);
// The same value with its tensors on `device`. Copies only those that are elsewhere.
RT_API int rt_bring(rt_thread *t, const rx_value *value, rt_device *device, rx_value *out);

// c = a * b, of m by k and k by n; or of m by k and n by k, transposed.
typedef struct {
  const void *a, *b;
  void *c;
  int m, n, k, a_step, b_step;
  bool transposed, wide;  // float64 rather than float32
} rt_product;
RT_API int rt_multiply_on(rt_thread *t, rt_device *device, const rt_product *product);

// ---- Threads (threads.c) and the system (system.c). ----

typedef struct rt_team rt_team;
RT_API void rt_dismiss_team(rx_instance *instance);
// Adds 1 or -1 to rx_options.running_calls.
static inline void rt_count_call(const rx_options *options, int change) {
  if (options->running_calls) __atomic_fetch_add(options->running_calls, change, __ATOMIC_RELAXED);
}

RT_API int rt_choose_threads(rt_thread *t);
RT_API int rt_check_cpu(rt_thread *t, const char *features);
RT_API int rt_map_weights(rt_thread *t, const char *path, bool beside_model);
RT_API void rt_unmap_weights(rx_instance *instance);

// Replaces the instance's stored weights by its level's (levels.c).
RT_API int rt_prepare_weights(rt_thread *t, rt_recipe *recipe);
RT_API void rt_drop_prepared_weights(rx_instance *instance);

struct rx_instance {
  rx_instance_head head;
  rx_options options;  // with `threads` decided, and its own copy of the host functions
  rt_workspace workspace;
  rt_pool *pool;
  rt_team *team;  // NULL until a loop first needs it
  rt_device *devices;
  int n_devices;
  const char *weights;
  void *mapping;
  size_t mapping_size;
  rt_recipe *recipe;  // whose image it uses, or NULL
  // Ends each closure, to tell those that this instance can call from those of other models.
  const void *closure_mark;
  const rt_code
      *callee;     // of the closure being called, since the interpreter has one `run` for all
  uint64_t draws;  // how often random operators have run
  int64_t frame_bytes;
  rt_stack stack;
  atomic_bool busy, failed;
  bool located, in_parallel;
  char message[RT_MESSAGE_BYTES];
  rt_thread caller;
};

#endif
