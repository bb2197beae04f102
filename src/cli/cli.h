// The relaxc command: a thin front end over the public API and os/. Unlike the library, it
// prints and exits.
#ifndef RELAXC_CLI_CLI_H
#define RELAXC_CLI_CLI_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "relaxc/relaxc.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))
static inline bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

enum { BAD_INPUT = 1, BAD_USAGE = 2 };

// The options that the command adds to the compiler's. Columns: id; name; letter; what its value is
// called; the commands that take it; summary.
// clang-format off
#define FLAGS(X)                                                                                   \
  X(OUTPUT, "output", 'o', "PATH", "build run opt graph", "where to write")                        \
  X(PASS, "pass", 'p', "PASS", "build run opt bench verify info graph",                            \
    "apply a pass first; may be repeated")                                                         \
  X(LIST_OPERATORS, "list-operators", 0, NULL, "opt", "list the operators")                        \
  X(LIST_PASSES, "list-passes", 0, NULL, "opt", "list the passes, and those of a build")           \
  X(LOWER, "lower", 0, NULL, "opt", "then apply all the passes of a build")                        \
  X(FUSED, "fused", 0, NULL, "graph", "draw the groups that a build fuses")                        \
  X(FUNC, "func", 0, "NAME", "run bench verify", "the function to call (default: main)")           \
  X(INTERPRET, "interpret", 0, NULL, "run bench", "use the reference interpreter")                 \
  X(PARAMS, "params", 0, "FILE", "run bench verify", "take more inputs from a safetensors file")   \
  X(THREADS, "threads", 0, "N", "build run bench verify",                                          \
    "threads to run on (default: $RELAXC_THREADS, or one per CPU)")                                \
  X(SEED, "seed", 0, "N", "run bench verify", "make random operators repeat from run to run") \
  X(DYNAMIC, "dynamic", 0, NULL, "bench verify", "use --shape and --dim only to make up inputs")   \
  X(RUNS, "runs", 0, "N", "bench", "how many calls to time (default: a second's worth)")           \
  X(PROFILE, "profile", 0, NULL, "bench", "show each kernel's time and GFLOP/s")                   \
  X(TRACE, "trace", 0, "FILE", "bench", "write one call's timeline for ui.perfetto.dev")           \
  X(TOLERANCE, "tolerance", 0, "X", "verify", "largest error over largest output (float32: 1e-4)") \
  X(EXPLAIN, "explain", 0, NULL, "build", "show each kernel's schedule; -o may be left out")       \
  X(JSON, "json", 0, NULL, "build bench info cache", "print JSON")                                 \
  X(HELP, "help", 'h', NULL, "", "show this help")
#define AS_FLAG(id, ...) FLAG_##id,
typedef enum { FLAGS(AS_FLAG) N_FLAGS } Flag;
// clang-format on

// The command line. Lists end with NULL.
typedef struct {
  const char *flag[N_FLAGS];  // NULL if absent; "" if it takes no value
  const char **operands, **passes;
  const char **options;      // the compiler's
  const char **all_options;  // ... with "shape" and "dim" even under --dynamic
} Arguments;

// What is released at exit.
typedef struct {
  rx_context *context;
  rx_library *library;
  rx_instance *instance;
  rx_value result;
} Held;
extern Held held;

// ---- console.c ----

void start(void);
_Noreturn void finish(int status);
_Noreturn void die(int status, const char *fmt, ...) PRINTF(2);
_Noreturn void die_of(const char *message);  // one from the library or a model
void note(const char *fmt, ...) PRINTF(1);
// While a build has temporary files, the first Ctrl-C takes effect at its next step.
void defer_interrupts(bool defer);
rx_context *new_context(void);
// Each passes on what a call on held.context gave, or dies with its error.
const void *checked(const void *result);
void check(rx_status status);

void *take(size_t count, size_t size);  // zeroed, and lasts until exit
const char *text(const char *fmt, ...) PRINTF(1);
const char *printable(const char *name);  // without control characters
const char *json(const char *string);     // quoted
const char *size_text(int64_t bytes);
bool has_suffix(const char *string, const char *suffix);
void write_whole(const char *path, const char *contents);
int64_t count_flag(const Arguments *a, Flag flag, const char *name);  // 0 if absent

// ---- model.c ----

const rx_module *load_module(const Arguments *a);  // the first operand, after the passes given
bool is_built(const char *path);
const rx_model *open_model(const Arguments *a);
int choose_function(const Arguments *a, const rx_model *model);
rx_options instance_options(const Arguments *a);
// These replace held.instance and held.result.
void create_instance(const rx_model *model, const rx_options *options);
rx_status try_call(int function, const rx_value *inputs);
void call_model(int function, const rx_value *inputs);

// ---- values.c ----

// One value per parameter, from the operands after the first and --params. What they leave out is
// made up, with `unknown_dim` for dimensions that nothing fixes; if that is 0, it is an error.
const rx_value *gather_inputs(const Arguments *a, const rx_function *function, int unknown_dim);
// A result's leaves, depth first. Shapes and numbers become tensors.
rx_named_value *flatten_result(const rx_value *result, const rx_port *port, int *count);
static inline bool is_integral(rx_dtype dtype) {
  return dtype.code == RX_INT || dtype.code == RX_UINT || dtype.code == RX_BOOL;
}
int64_t count_elements(const rx_tensor *tensor);
const char *tensor_type_text(const rx_tensor *tensor);
const char *port_type_text(const rx_port *port);

// ---- peak.c ----

double measure_peak_gflops(int threads);  // of float32 multiply-adds; 0 if it cannot be measured

// ---- The commands. Each gives the exit status. ----

int build_command(const Arguments *a);
int run_command(const Arguments *a);
int opt_command(const Arguments *a);
int check_command(const Arguments *a);
int diff_command(const Arguments *a);
int verify_command(const Arguments *a);
int bench_command(const Arguments *a);
int info_command(const Arguments *a);
int graph_command(const Arguments *a);
int cache_command(const Arguments *a);

#endif
