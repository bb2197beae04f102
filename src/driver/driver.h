// What the driver's files need of each other: options, passes and the pipeline.
#ifndef RELAXC_DRIVER_DRIVER_H
#define RELAXC_DRIVER_DRIVER_H

#include "formats/array.h"
#include "passes/pass.h"
#include "relaxc/relaxc.h"
#include "target/target.h"

// ---- Options (options.c). ----

// Columns: id; name; its value's name or choices, or NULL for a flag; default; whether it can
// change the library that is built; summary.
// clang-format off
#define OPTIONS(X)                                                                                 \
  X(SHAPE, "shape", "INPUT=1,3,..", NULL, true, "fix an input's shape")                            \
  X(DIM, "dim", "NAME=N", NULL, true, "fix a symbolic dimension")                                  \
  X(DATA_DIR, "data-dir", "FOLDER", NULL, true, "also let ONNX external data lie in this folder")  \
  X(MODULE, "module", "NAME", NULL, true, "choose among the modules of a script")                  \
  X(TARGET, "target", "NAME", "native", true, "native, a CPU such as x86-64-v3, opencl or cuda")   \
  X(PLATFORM, "platform", "NAME", NULL, true, "linux[-musl|-glibc2.N], windows or macos")          \
  X(CUDA_ARCH, "cuda-arch", "LIST", "sm_75,sm_80,sm_90", true, "the GPUs to compile CUDA for")     \
  X(NO_WINOGRAD, "no-winograd", NULL, NULL, true, "compute all convolutions directly")             \
  X(PRECISION, "precision", "exact|fast", "exact", true, "fast: large products run in int16")      \
  X(WEIGHT_DTYPE, "weight-dtype", "TYPE", NULL, true, "store weights as float16 or bfloat16")      \
  X(QUANTIZE, "quantize", "int8|int4", NULL, true, "store large weights as integers, by blocks")   \
  X(PRINT_DRIFT, "print-drift", NULL, NULL, true, "make each rounded layer print its error")       \
  X(OFFLOAD, "offload", "BACKEND", NULL, true, "send what it can run to a back end, such as blas") \
  X(EMIT, "emit", "shared|static|c", NULL, false, "what to write (default: by the output's name)") \
  X(NAME, "name", "NAME", NULL, true, "the model's name in C (default: the output's name)")        \
  X(WEIGHTS, "weights", "inside|beside", NULL, false, "where the weights go (default: by size)")   \
  X(NO_HEAP, "no-heap", NULL, NULL, false, "with --emit c: use no heap, threads or files")         \
  X(CC, "cc", "COMMAND", NULL, true, "the C compiler (default: $CC, cc or zig)")                   \
  X(CFLAGS, "cflags", "FLAGS", NULL, true, "more flags for it (default: $RELAXC_CFLAGS)")          \
  X(NO_CACHE, "no-cache", NULL, NULL, false, "neither read nor write the cache")                   \
  X(PRINT_AFTER_ALL, "print-after-all", NULL, NULL, false, "show the module after each pass")      \
  X(TIME_PASSES, "time-passes", NULL, NULL, false, "show the time that each step takes")
#define AS_OPTION(id, ...) OPTION_##id,
typedef enum { OPTIONS(AS_OPTION) N_OPTIONS } Option;
// clang-format on

typedef struct {
  const char *value[N_OPTIONS];  // the last given, else the default; "" for a flag that is set
  Ref shapes, dims;              // dicts of all the "shape" and "dim" options
} Options;

Options parse_options(Ctx *c, const char *const *words);
int find_option(const char *name);                        // -1 if there is none
const Target *target_of(Ctx *c, const Options *options);  // on its platform
bool option_is(const Options *options, Option option, const char *value);
const char *output_options(Ctx *c, const Options *options);  // those that can change a library
const char *environment(const char *name);                   // NULL if unset or empty

// ---- Reports to the user (report.c). ----

typedef struct {
  void (*write)(void *user, rx_log_kind kind, const char *text);  // NULL drops them
  void *user;
} Log;

void attach_log(Ctx *c, Log *log);  // for warnings too; it must last as long as the context
void say(Ctx *c, rx_log_kind kind, const char *fmt, ...) PRINTF(3);
double seconds_now(void);
// For "time-passes": reports the time since `start`, and gives the time now.
double report_time(Ctx *c, const Options *options, const char *step, double start);

// ---- Reading (load.c), and values (values.c). ----

// `file` must last as long as the context. `captured` is a dict, or NULL.
Ref read_module(Ctx *c, const char *path, Bytes file, Ref captured, const Options *options);
// Applies "shape" and "dim" to a verified module. Reading it may have applied them already, so a
// name that is no longer there is passed over.
Ref with_open_dims_fixed(Ctx *c, Ref module, const Options *options);
void check_library_name(Ctx *c, const char *path);  // of a file that holds native code

DType packed_dtype(Ctx *c, rx_dtype dtype);
Array array_of(Ctx *c, const rx_value *tensor);  // without gaps, in scratch memory if it had any
rx_value array_value(const Array *array);
Ref array_constant(Ctx *c, const Array *array);  // borrows the data
// A .npy file as a constant, or a safetensors file as a dict of them. The file is mapped, not read.
Ref load_tensors(Ctx *c, const char *path);
Ref value_node(Ctx *c, const rx_value *value);  // copies

// ---- Passes (registry.c, spelling.c, pipeline.c). ----

// A pass that a user of the API has registered. Its `pass.run` is NULL.
typedef struct AddedPass {
  Pass pass;
  const rx_node *(*run)(void *user, const rx_node *module);
  void *user;
  const struct AddedPass *next;
} AddedPass;

const Pass *find_pass(Ctx *c, const char *name);
// These take a verified module. `values` is the list that `$0`, `$1`... refer to, or NULL.
Ref apply_spelling(Ctx *c, Ref module, const char *spelling, Ref values, const Options *options);
Ref run_pass(Ctx *c, Ref module, const Pass *pass, Ref args, const Options *options);
Ref run_pipeline(Ctx *c, Ref module, const Options *options);
Ref pipeline_spellings(Ctx *c, const Options *options);  // a list of strings

#endif
