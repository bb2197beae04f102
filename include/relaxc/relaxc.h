// The compiler's C API. To call what it builds, see model.h.
//
// A context owns the modules made in it and serves one thread at a time; use one per thread to
// compile in parallel. A function that fails gives NULL or RX_ERROR and leaves a message for
// rx_context_error. Strings that a function returns last until the next call on the same context.
//
// `options` is NULL or a NULL-terminated list of the command line's long options without their
// dashes, such as {"target=x86-64-v3", "dim=batch=1", "no-winograd", NULL}. rx_option_at lists
// them. A function ignores those that are for another stage. "shape" and "dim" serve both
// reading, which refuses a name that the model lacks, and building, which passes over one.
#ifndef RELAXC_RELAXC_H
#define RELAXC_RELAXC_H

#include "relaxc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RX_API __attribute__((visibility("default")))

typedef struct rx_context rx_context;
typedef struct rx_module rx_module;    // immutable; lasts until it or its context is released
typedef struct rx_library rx_library;  // loaded native code; independent of any context

typedef struct {
  const char *name;
  rx_value value;
} rx_named_value;

RX_API const char *rx_version(void);

// ---- Contexts. ----

RX_API rx_context *rx_context_new(void);  // NULL when out of memory
RX_API void rx_context_free(rx_context *context);
// The last failure, as "file:line:col: error: ..." where it has a place.
RX_API const char *rx_context_error(const rx_context *context);
// Nonzero if its cause was a value of the wrong kind or element type, as in Python's TypeError.
RX_API int rx_context_error_is_of_type(const rx_context *context);

typedef enum {
  RX_LOG_WARNING,
  RX_LOG_PROGRESS,  // a few words on what has just started
  RX_LOG_REPORT     // what "print-after-all" and "time-passes" ask for
} rx_log_kind;
// Without a callback, all of these are dropped.
RX_API void rx_context_set_log(rx_context *context,
                               void (*log)(void *user, rx_log_kind kind, const char *text),
                               void *user);

// ---- Modules. ----

// Reads TVMScript or ONNX, told apart by content.
RX_API const rx_module *rx_load(rx_context *context, const char *path, const char *const *options);
// The same from memory, which is copied. `name` stands for the path. A script may refer to the
// `captured` values (numbers, strings, tuples and tensors) by name.
RX_API const rx_module *rx_parse(rx_context *context, const char *name, const void *data,
                                 size_t size, const rx_named_value *captured, int32_t n_captured,
                                 const char *const *options);
// What an ONNX file declares, as JSON: its "inputs", the "initializers" that may be given as inputs
// and its "outputs", each with a "name", a "type" and a "shape"; and its "metadata". The file is
// `data`, unless that is NULL. Gives "null" for another kind of file.
RX_API const char *rx_onnx_interface(rx_context *context, const char *path, const void *data,
                                     size_t size);
// The same module in this context, from any that no other thread is using. Weights are not copied.
RX_API const rx_module *rx_copy(rx_context *context, const rx_module *module);
// Lets later calls on its context free what only this module needs. Any thread may call it, at any
// time before the context is freed.
RX_API void rx_module_release(const rx_module *module);
RX_API const char *rx_print(rx_context *context, const rx_module *module);
// Writes TVMScript, with large constants in a safetensors file beside it.
RX_API rx_status rx_save(rx_context *context, const rx_module *module, const char *path);
RX_API rx_status rx_verify(rx_context *context, const rx_module *module);
// Gives "" if the two are equal up to variable names, and otherwise their first difference. They
// may belong to any contexts that no other thread is using.
RX_API const char *rx_diff(rx_context *context, const rx_module *a, const rx_module *b);

// A picture of the dataflow, with types, fused groups and devices, in Graphviz's DOT language.
RX_API const char *rx_graph(rx_context *context, const rx_module *module);

typedef struct {
  const char *name;
  int64_t calls;
} rx_operator_use;
typedef struct {
  int64_t n_functions, n_kernels, n_constants, constant_bytes, n_operators;
  const rx_operator_use *operators;  // the most used first; lives as long as the context
} rx_summary;
RX_API rx_status rx_summarize(rx_context *context, const rx_module *module, rx_summary *summary);

// ---- Passes and options. ----

typedef struct {
  const char *name;
  const char *arguments;  // a Python signature; or an option's value, or NULL if it takes none
  const char *summary;
} rx_entry;
// Each gives an entry with a NULL name past the end.
RX_API rx_entry rx_pass_at(int32_t index);
RX_API rx_entry rx_operator_at(int32_t index);  // its summary says how it is defined
RX_API rx_entry rx_option_at(int32_t index);
// Whether the options are well spelt; the functions that take them check too.
RX_API rx_status rx_check_options(rx_context *context, const char *const *options);

// `spelling` is as in TVM's Python: `FuseOps`, or `BindSymbolicVars({"n": 16})`. In it, `$0` stands
// for a copy of values[0], and `load("w.npy")` for a .npy or safetensors file's contents.
RX_API const rx_module *rx_apply(rx_context *context, const rx_module *module, const char *spelling,
                                 const rx_value *values, int32_t n_values,
                                 const char *const *options);
// The spellings of the passes that a build with these options applies, one per line.
RX_API const char *rx_pipeline(rx_context *context, const char *const *options);

typedef enum { RX_TEXT, RX_JSON } rx_format;
// What a build with these options makes of each kernel: its operators, its schedule and tile, or
// why none matched and what would mend that. No C compiler runs.
RX_API const char *rx_explain(rx_context *context, const rx_module *module, rx_format format,
                              const char *const *options);

// ---- Nodes, which modules are made of. See docs/reference/nodes.md. ----

// Immutable. Each one that a context gives lasts, with all below it, until it is released or the
// context is freed. Functions that take nodes fail if one is NULL, and keep the last message.
typedef struct rx_node rx_node;

// `arguments` names the children, with a star for any number of them; `summary` lists traits.
RX_API rx_entry rx_kind_at(rx_context *context, int32_t index);
RX_API const char *rx_node_kind(const rx_node *node);  // such as "CALL"
RX_API int32_t rx_node_count(const rx_node *node);
RX_API const rx_node *rx_node_child(const rx_node *node, int32_t index);  // NULL past the end
// The payload: a literal's value, a tuple field's index, a rank. A kind has at most one of these.
RX_API int64_t rx_node_int(const rx_node *node);
RX_API double rx_node_float(const rx_node *node);
// A string, an operator's name or a constant's elements; else NULL. `size` may be NULL.
RX_API const char *rx_node_bytes(const rx_node *node, size_t *size);
RX_API const char *rx_node_dtype(rx_context *context, const rx_node *node);

RX_API const rx_node *rx_module_node(rx_context *context, const rx_module *module);
RX_API const rx_module *rx_node_module(rx_context *context, const rx_node *node);
// None, a number, a string, a list of these, or a constant with a copy of a tensor.
RX_API const rx_node *rx_value_node(rx_context *context, const rx_value *value);
// Makes a list, a dict or a part of a Relax function. It checks the children's kinds, not their
// types or scopes.
RX_API const rx_node *rx_make(rx_context *context, const char *kind, int64_t payload,
                              const rx_node *const *children, int32_t count);
// Makes a type, a scalar or an operator's call from TVMScript, as in "R.add($0, R.exp($1))".
RX_API const rx_node *rx_eval(rx_context *context, const char *expression,
                              const rx_node *const *values, int32_t count);
// Calls one of the compiler's functions on nodes, such as "infer" or "free_vars".
RX_API const rx_node *rx_invoke(rx_context *context, const char *function,
                                const rx_node *const *arguments, int32_t count);
RX_API rx_entry rx_function_at(int32_t index);
RX_API void rx_node_release(rx_context *context, const rx_node *node);

// Lets rx_apply spell a pass of the caller's. `run` may use the context. It gives the new module's
// node, or NULL after a call that failed.
RX_API rx_status rx_register_pass(rx_context *context, const char *name,
                                  const rx_node *(*run)(void *user, const rx_node *module),
                                  void *user);

// ---- Back ends, which take over regions of a graph. See docs/reference/offload.md. ----

typedef struct {
  const char *name;  // "relu" makes composites named "<back end>.relu"
  const char *text;  // such as "nn.relu(add(x, y))"
} rx_pattern;

// A region's values are numbered: first its inputs, then the result of each step.
typedef struct {
  const char *composite;  // "<back end>.<pattern>"
  const int32_t *args;    // each distinct operand of the match, in order of first use
  int32_t n_args;
} rx_region_step;

// Lasts only during the call that it is given to.
typedef struct {
  const char *symbol;  // the host function that the model will call, with inputs and then outputs
  const char *script;  // the region in TVMScript, with all types and attributes
  int32_t n_inputs, n_steps, n_outputs;
  const rx_region_step *steps;  // NULL unless the region is just calls of composites
  const int32_t *outputs;
} rx_region;

typedef struct {
  const char *name;
  const rx_pattern *patterns;  // the earlier ones are tried first
  int32_t n_patterns;
  // Is shown each region, and must not use the context. After RX_ERROR the region stays native.
  rx_status (*compile)(void *user, const rx_region *region);
  void *user;
} rx_backend;

// Copies the record, for the "offload" option and for RunCodegen. It hides an earlier one of its
// name. A context with back ends does not use the cache of built models.
RX_API rx_status rx_register_backend(rx_context *context, const rx_backend *backend);

// ---- Running. ----

// A model that runs in the reference interpreter. It lives as long as the context, and a call to
// it counts as a use of the context.
RX_API const rx_model *rx_interpret(rx_context *context, const rx_module *module);

// Builds and loads. The C compiler runs only if the cache lacks the result.
RX_API rx_library *rx_build(rx_context *context, const rx_module *module,
                            const char *const *options);
// rx_load and rx_build in one step, which skips both if the file is as the cache last saw it. The
// file may also be a built library, as for rx_library_open.
RX_API rx_library *rx_build_file(rx_context *context, const char *path, const char *const *options);
// As rx_build, for a module that is slow to make or to hash. `name` is any text that changes
// whenever the module would. With a NULL module, gives what was built under that name with these
// options, and fails if the cache lacks it.
RX_API rx_library *rx_build_named(rx_context *context, const char *name, const rx_module *module,
                                  const char *const *options);
// Builds into `path`: a shared library, a static one (.a), or a folder of C ("emit=c").
RX_API rx_status rx_export(rx_context *context, const rx_module *module, const char *path,
                           const char *const *options);

// Loading runs the file's code, so its name must say that it is a library: it ends in .so, .dylib
// or .dll, in either case, or in .so and a version, such as .so.1.
RX_API rx_library *rx_library_open(rx_context *context, const char *path);
RX_API const rx_model *rx_library_model(const rx_library *library);
// Copies the library to `path`. If its weights are in a file, that is copied beside it.
RX_API rx_status rx_library_save(rx_context *context, const rx_library *library, const char *path);
// Destroy the model's instances, and release what they returned, first.
RX_API void rx_library_close(rx_library *library);

// ---- Elements of any type, in a CPU tensor without gaps. ----

typedef struct {
  const char *name;  // as in NumPy and in scripts
  rx_dtype dtype;
  int32_t onnx_code;
  const char *onnx_name;
} rx_element_type;
RX_API rx_element_type rx_element_type_at(int32_t index);  // a NULL name past the end
RX_API const char *rx_dtype_name(rx_context *context, rx_dtype dtype);
RX_API double rx_get_element(const rx_tensor *tensor, int64_t at);
RX_API void rx_set_element(const rx_tensor *tensor, int64_t at, double value);

// ---- Tensor files. What is read lives as long as the context. ----

RX_API rx_status rx_load_npy(rx_context *context, const char *path, rx_value *tensor);
RX_API rx_status rx_save_npy(rx_context *context, const char *path, const rx_value *tensor);
// Reads a .npy or .npz file, or ONNX's TensorProto if the name ends in .pb. An entry with a NULL
// name follows the tensors; one that has no name gets "".
RX_API const rx_named_value *rx_load_tensors(rx_context *context, const char *path);
// Gives the tensors in the order of their data, followed by an entry with a NULL name.
RX_API const rx_named_value *rx_load_safetensors(rx_context *context, const char *path);
RX_API rx_status rx_save_safetensors(rx_context *context, const char *path,
                                     const rx_named_value *tensors, int32_t count);

// ---- The cache, in $RELAXC_CACHE_DIR, or else $XDG_CACHE_HOME/relaxc or ~/.cache/relaxc. ----

typedef struct {
  const char *path;
  int64_t entries, bytes, limit_bytes;
} rx_cache_usage;
RX_API rx_status rx_cache_inspect(rx_context *context, rx_cache_usage *usage);
RX_API rx_status rx_cache_clear(rx_context *context);

#ifdef __cplusplus
}
#endif

#endif
