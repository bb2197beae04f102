// The API of a model built by relaxc. Everything here is in the header: a built library exports
// one descriptor, and these functions call through it.
#ifndef RELAXC_MODEL_H
#define RELAXC_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The layout of everything below. Later versions only add fields at the end of rx_model and
// rx_options, whose sizes are recorded in them.
#define RX_MODEL_VERSION 1

typedef enum { RX_OK = 0, RX_ERROR = 1 } rx_status;

// ---- Tensors, with the layout and codes of DLPack's DLTensor. ----
// Unlike DLPack's, elements of fewer than 8 bits are not packed: each takes a byte.

enum { RX_CPU = 1, RX_CUDA = 2, RX_OPENCL = 4 };
typedef struct {
  int32_t type, id;
} rx_device;

enum {
  RX_INT = 0,
  RX_UINT = 1,
  RX_FLOAT = 2,
  RX_HANDLE = 3,
  RX_BFLOAT = 4,
  RX_BOOL = 6,
  RX_FLOAT8_E4M3FN = 10,
  RX_FLOAT8_E4M3FNUZ = 11,
  RX_FLOAT8_E5M2 = 12,
  RX_FLOAT8_E5M2FNUZ = 13,
  RX_FLOAT8_E8M0FNU = 14,
  RX_FLOAT4_E2M1FN = 17
};
typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} rx_dtype;

typedef struct {
  void *data;
  rx_device device;
  int32_t ndim;
  rx_dtype dtype;
  const int64_t *shape;
  const int64_t *strides;  // in elements; NULL means row-major without gaps
  uint64_t byte_offset;
} rx_tensor;

// ---- Values. ----

typedef enum {
  RX_VALUE_NONE,
  RX_VALUE_TENSOR,
  RX_VALUE_SHAPE,
  RX_VALUE_INT,
  RX_VALUE_FLOAT,
  RX_VALUE_TUPLE,
  RX_VALUE_STRING,
  RX_VALUE_DTYPE,
  RX_VALUE_CLOSURE,
  RX_VALUE_ANY  // in signatures only
} rx_value_kind;

typedef struct rx_value rx_value;
typedef struct rx_owner {
  void (*release)(struct rx_owner *);
} rx_owner;

struct rx_value {
  int32_t kind;
  rx_owner *owner;  // keeps the value's memory alive; NULL when that memory is the caller's
  union {
    rx_tensor tensor;
    struct {
      const int64_t *dims;
      int64_t ndim;
    } shape;
    int64_t integer;
    double real;
    struct {
      const rx_value *fields;
      int64_t count;
    } tuple;
    const char *string;
    rx_dtype dtype;
    struct {
      const rx_value *captured;
      int64_t count;
      const void *code;
    } closure;
  } as;
};

// ---- Signatures. ----

typedef struct rx_port {
  const char *name;
  int32_t kind;
  rx_dtype dtype;                // all zero if unknown
  int32_t count;                 // of dimensions or fields; -1 if unknown
  const int64_t *dims;           // -1 where symbolic
  const char *const *dim_names;  // NULL where fixed or nameless
  const struct rx_port *fields;
} rx_port;

typedef struct {
  const char *name;
  int32_t n_inputs;
  const rx_port *inputs;
  const rx_port *output;
} rx_function;

// ---- Models and instances. ----

// Holds a workspace and threads, and serves one call at a time.
typedef struct rx_instance rx_instance;

// Serves R.call_packed and its kin. It gets `result` empty; on failure it may set *message, which
// is copied at once. Memory in a result without an owner is copied too. It must not write to a
// tensor that has an owner, which may be a weight.
typedef struct {
  const char *name;
  rx_status (*call)(void *user, const rx_value *args, int32_t n_args, rx_value *result,
                    const char **message);
  void *user;
} rx_host_function;

typedef struct {
  uint32_t size;             // sizeof(rx_options)
  int32_t threads;           // 0: RELAXC_THREADS, or else one per core that the process may use
  const char *weights_path;  // for weights kept outside the library; NULL looks beside it
  void (*print)(void *user, const char *line);  // receives R.print; NULL drops it
  void *print_user;
  const rx_host_function *host_functions;  // copied
  int32_t n_host_functions;
  // If set, is told of each kernel that has run, with times in nanoseconds.
  void (*on_kernel)(void *user, int32_t kernel, int64_t start, int64_t end, double flops);
  void *kernel_user;
  // All the memory of an instance of a model built with --no-heap; others ignore it.
  void *workspace;
  size_t workspace_size;
  // Instances with the same counter, which starts at 0, divide their threads among the calls that
  // are running. If it is NULL and `threads` is 0, they share one with the rest of their library.
  int32_t *running_calls;
  // If set, is asked before each kernel, on the caller's thread. Nonzero makes the call fail.
  int (*should_stop)(void *user);
  void *stop_user;
  // If `seeded` is not 0, random operators give the same run of numbers in each new instance.
  int32_t seeded;
  uint64_t seed;
} rx_options;

typedef struct {
  const char *name;
  const char *source;  // the operators or place it came from
} rx_kernel;

// Immutable, and shared by all threads.
typedef struct rx_model {
  uint32_t version, size;
  const char *name, *target;
  int32_t n_functions, n_kernels;
  const rx_function *functions;
  const rx_kernel *kernels;
  const char *const *metadata;  // key, value, ..., NULL
  uint64_t weight_bytes;
  rx_instance *(*create)(const struct rx_model *, const rx_options *, char *error, size_t size);
  void (*destroy)(rx_instance *);
  rx_status (*call)(rx_instance *, int32_t function, const rx_value *inputs, int32_t n_inputs,
                    rx_value *output);
  const char *(*error)(const rx_instance *);
  const void *program;  // private to the library
} rx_model;

// Every instance starts with this.
typedef struct {
  const rx_model *model;
} rx_instance_head;

// `options` may be NULL. On failure gives NULL and writes why into `error`, which may be NULL.
static inline rx_instance *rx_create(const rx_model *model, const rx_options *options, char *error,
                                     size_t error_size) {
  return model->create(model, options, error, error_size);
}

static inline const rx_model *rx_model_of(const rx_instance *instance) {
  return ((const rx_instance_head *)(const void *)instance)->model;
}

static inline void rx_destroy(rx_instance *instance) {
  if (instance) rx_model_of(instance)->destroy(instance);
}

// Calls model->functions[function]. If *output is empty (all zero) it receives the result, which
// the caller releases; that may outlive the instance. Otherwise *output is a tensor, or a tuple of
// them, that the result is written into. An empty field of that tuple receives its part of the
// result, and the caller releases the field.
//
// To donate an input, give it as the output that takes its place. If that is an update of the
// input, such as a cache with new rows, only what changes is written. A call that fails may leave
// it half done.
static inline rx_status rx_call(rx_instance *instance, int32_t function, const rx_value *inputs,
                                int32_t n_inputs, rx_value *output) {
  return rx_model_of(instance)->call(instance, function, inputs, n_inputs, output);
}

// Why the last call failed.
static inline const char *rx_error(const rx_instance *instance) {
  return rx_model_of(instance)->error(instance);
}

// Leaves the value empty. May be called on any thread.
static inline void rx_release(rx_value *value) {
  if (value->owner) value->owner->release(value->owner);
  value->kind = RX_VALUE_NONE;
  value->owner = NULL;
}

// Wraps the caller's memory, which must outlive the value, as a CPU tensor.
static inline rx_value rx_tensor_value(void *data, int code, int bits, int32_t ndim,
                                       const int64_t *shape) {
  rx_value value;
  const rx_tensor tensor = {data,  {RX_CPU, 0}, ndim, {(uint8_t)code, (uint8_t)bits, 1},
                            shape, 0,           0};
  value.kind = RX_VALUE_TENSOR;
  value.owner = NULL;
  value.as.tensor = tensor;
  return value;
}

#ifdef __cplusplus
}
#endif

#endif
