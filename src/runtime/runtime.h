// What generated Relax functions, and the interpreter, need of the runtime.
//
// Inside the runtime every tensor is row-major without gaps, with NULL strides and no byte offset.
// Functions that give an int give 0 for success, and otherwise have called rt_fail. They borrow
// their arguments, and store a new reference in `out`, which must be empty.
#ifndef RELAXC_RUNTIME_RUNTIME_H
#define RELAXC_RUNTIME_RUNTIME_H

#include "runtime/kernel.h"
#include "runtime/levels.h"

// A Relax function. `destination` is NULL, or a tuple with a field for each tensor that the caller
// supplied for the result, depth first. The field is empty if kernels may not write there. After
// those `count` fields come as many again, which hold the tensors that are also inputs.
typedef int (*rt_function)(rt_thread *t, const rx_value *args, const rx_value *destination,
                           rx_value *out);
// What a closure's `code` points to. It is called with its arguments, then what it captured.
typedef struct {
  rt_function run;
  int32_t n_params;
} rt_code;

typedef struct rt_driver rt_driver;
RT_API const rt_driver *rt_opencl(void);
RT_API const rt_driver *rt_cuda(void);

// A device that the model uses, and its part of the model's code.
typedef struct {
  const char *name;  // such as "cuda:0"
  const rt_driver *(*driver)(void);
  int32_t id, n_entries;
  const char *code;  // OpenCL's source, or CUDA's binary
  const char *const *entries;
  const char *const *messages;  // for rt_status; ends with NULL
  // The weights go in several buffers, since a device may not allow one so large. These are the
  // offsets at which they end, and then 0.
  const int64_t *weight_ends;
} rt_device_program;

// What rx_model.program points to.
typedef struct {
  const rt_function *entries;  // one per rx_model.functions
  const char *cpu_features;    // those needed, separated by spaces, as named in /proc/cpuinfo
  const char *weights;         // the weights image (see weights.h), if it is linked in
  // Otherwise its file, unless rx_options.weights_path names one. A relative name is looked for
  // beside the library or program. Neither is needed if rx_model.weight_bytes is 0.
  const char *weights_file;
  uint64_t weights_identity[2];
  const rt_device_program *devices;
  int32_t n_devices;
  void (*after_failure)(rt_thread *t);  // of a call; or NULL
  // See levels.h. The levels come best first, and end with NULL. Either may be NULL.
  const rx_model *const *levels;
  rt_recipe *recipe;
} rt_program;

// The members of every rx_model.
RT_API rx_instance *rt_create(const rx_model *, const rx_options *, char *error, size_t size);
RT_API void rt_destroy(rx_instance *instance);
RT_API rx_status rt_call(rx_instance *, int32_t function, const rx_value *inputs, int32_t n_inputs,
                         rx_value *output);
RT_API const char *rt_error(const rx_instance *instance);

// The base that weights are addressed from, aligned to 64 bytes.
RT_API const char *rt_weights(const rt_thread *t);
// Brackets a Relax function; fails when calls nest too deeply. `frame_bytes` is its stack use.
RT_API int rt_enter(rt_thread *t, int64_t frame_bytes);
RT_API void rt_leave(rt_thread *t, int64_t frame_bytes);
// Puts "place: " before the message of the error that has just been recorded, once. Gives 1.
RT_API int rt_locate(rt_thread *t, const char *place) __attribute__((cold));
// Before a kernel: the time now if kernels are being watched, else 0; negative if the call must
// stop. After it, its report.
RT_API int64_t rt_watch(rt_thread *t);
RT_API void rt_report(rt_thread *t, int32_t kernel, int64_t start, double flops);

// ---- Values. Memory comes from the instance's pool, aligned to 64 bytes. ----

RT_API void rt_share(const rx_value *value, rx_value *out);
RT_API void rt_release_all(rx_value *values, int64_t count);
// Refuses negative dimensions and sizes that overflow.
RT_API int rt_new_tensor(rt_thread *t, rx_dtype dtype, int32_t ndim, const int64_t *shape,
                         rx_value *out);
// The same, but uses the caller's memory if that has this type. `leaf` counts the result's tensors
// and other leaves, depth first; -1 stands for a result that is no tuple.
RT_API int rt_new_result(rt_thread *t, const rx_value *destination, int64_t leaf, rx_dtype dtype,
                         int32_t ndim, const int64_t *shape, rx_value *out);
// The same for a result that may take the place of an input, if the caller has donated that.
RT_API int rt_new_result_over(rt_thread *t, const void *input, const rx_value *destination,
                              int64_t leaf, rx_dtype dtype, int32_t ndim, const int64_t *shape,
                              rx_value *out);
// A tensor over `data` that keeps `parent` alive. With a NULL parent, `data` is a weight.
RT_API int rt_new_view(rt_thread *t, const rx_value *parent, const void *data, rx_dtype dtype,
                       int32_t ndim, const int64_t *shape, rx_value *out);
RT_API int rt_new_shape(rt_thread *t, int64_t ndim, const int64_t *dims, rx_value *out);
RT_API int rt_new_tuple(rt_thread *t, int64_t count, const rx_value *fields, rx_value *out);
RT_API int rt_new_closure(rt_thread *t, const void *code, int64_t count, const rx_value *captured,
                          rx_value *out);
// Shares the tensor if it may be written to, and copies it if it is a weight or a view of one.
RT_API int rt_writable(rt_thread *t, const rx_value *tensor, rx_value *out);

// Checks the kind, and unless they are unknown (zero, -1) the element type and the rank or count.
// `what` names the value in the message. An integer passes for a float, and None for ().
RT_API int rt_expect(rt_thread *t, const rx_value *value, int32_t kind, rx_dtype dtype,
                     int64_t count, const char *what);
// Reports that a dimension is not the `expected` one, which the type writes as `spelling`.
RT_API int rt_wrong_dim(rt_thread *t, const char *what, int32_t axis, int64_t found,
                        int64_t expected, const char *spelling) __attribute__((cold));
// Reads a condition: a scalar, or a tensor of one element.
RT_API int rt_truth(rt_thread *t, const rx_value *value, bool *truth);

// Tells the other processes of an MPI job that this one's call has failed.
RT_API void rt_warn_workers(rt_thread *t);

// Calls the host function of this name.
RT_API int rt_call_host(rt_thread *t, const char *name, int64_t count, const rx_value *args,
                        rx_value *out);

// ---- Builtin operators. `args` has one value per parameter: lists are tuples, an extern function
// is its name, a global is a closure, and types are none. ----

typedef int (*rt_builtin)(rt_thread *t, const rx_value *args, rx_value *out);
#include "runtime/builtins.h"

#endif
