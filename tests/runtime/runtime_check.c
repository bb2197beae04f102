// Drives the runtime with hand-written functions in place of generated ones. test_runtime.py builds
// this together with the runtime, and runs one check at a time by name.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/instance.h"

#define CHECK(cond) \
  ((cond) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #cond), (void)_exit(1)))
#define INT(x) ((rx_value){RX_VALUE_INT, NULL, {.integer = (x)}})
#define TUPLE(values, n) ((rx_value){RX_VALUE_TUPLE, NULL, {.tuple = {values, n}}})
#define VECTOR(data, n) rx_tensor_value(data, RX_INT, 32, 1, (const int64_t[]){n})
#define DATA(value) ((int32_t *)(value).as.tensor.data)
static const rx_dtype i32 = {RX_INT, 32, 1};

// The linker sends the runtime's allocations here.
static _Atomic int64_t allocations, fail_at, frees;
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return ++allocations == fail_at ? NULL : __real_aligned_alloc(alignment, size);
}
void __real_free(void *memory);
void __wrap_free(void *memory) {
  frees += memory != NULL;
  __real_free(memory);
}

#define FUNCTION(name) \
  static int name(rt_thread *t, const rx_value *args, const rx_value *destination, rx_value *out)

FUNCTION(reverse) {
  const int64_t *shape = args->as.tensor.shape;
  if (rt_new_result(t, destination, -1, i32, 1, shape, out)) return 1;
  for (int64_t i = 0; i < *shape; i++) DATA(*out)[i] = DATA(*args)[*shape - 1 - i];
  return 0;
}

FUNCTION(echo) { return (void)destination, rt_identity(t, args, out); }

FUNCTION(weights) {
  (void)args, (void)destination;
  return rt_new_view(t, NULL, rt_weights(t), i32, 1, (const int64_t[]){2}, out);
}

typedef struct {
  int32_t *counts;
  int64_t bad;
} Tally;

static int tally_body(rt_thread *t, const void *shared, int64_t begin, int64_t end) {
  const Tally *tally = shared;
  if (!rt_scratch(t, t->top, 100)) return 1;
  for (int64_t i = begin; i < end; i++) {
    tally->counts[i]++;
    if (i == tally->bad) rt_checked_index(t, i, 0);
  }
  return t->failed;
}

static int rows_body(rt_thread *t, const void *shared, int64_t begin, int64_t end) {
  const Tally *all = shared;
  const Tally rows = {all->counts + begin, all->bad - begin};
  return rt_parallel(t, tally_body, &rows, end - begin, true);
}

// Counts the visits to each of (size, the index that fails)'s iterations.
FUNCTION(tally) {
  (void)destination;
  const int64_t size = args->as.tuple.fields[0].as.integer;
  if (rt_new_tensor(t, i32, 1, &size, out)) return 1;
  memset(DATA(*out), 0, size * sizeof(int32_t));
  return rt_parallel(t, rows_body, &(Tally){DATA(*out), args->as.tuple.fields[1].as.integer}, size,
                     true);
}

// Wraps a tuple in another, so many times.
FUNCTION(nest) {
  (void)destination;
  for (int64_t i = 0; i < args->as.integer; i++) {
    rx_value inner = *out;
    const int status = rt_new_tuple(t, 1, &inner, out);
    if (status) return status;
    rx_release(&inner);
  }
  return 0;
}

enum { REVERSE, ECHO, WEIGHTS, TALLY, NEST };
static const rt_function entries[] = {reverse, echo, weights, tally, nest};
static const rx_function functions[] = {{"reverse", 1, 0, 0},
                                        {"echo", 1, 0, 0},
                                        {"weights", 1, 0, 0},
                                        {"tally", 1, 0, 0},
                                        {"nest", 1, 0, 0}};
static rt_program program = {.entries = entries, .weights_identity = {7, 9}};
static rx_model model = {.n_functions = 5, .functions = functions, .program = &program};
static char error[512];

static rx_instance *create(int threads) {
  return rt_create(&model, &(rx_options){.size = sizeof(rx_options), .threads = threads}, error,
                   sizeof error);
}

static rx_status run_tally(rx_instance *instance, int64_t size, int64_t bad) {
  const rx_value fields[] = {INT(size), INT(bad)};
  rx_value counts = {0};
  const rx_status status = rt_call(instance, TALLY, &TUPLE(fields, 2), 1, &counts);
  for (int64_t i = 0; status == RX_OK && i < size; i++) CHECK(DATA(counts)[i] == 1);
  rx_release(&counts);
  return status;
}

static void check_loops(void) {
  for (int threads = 1; threads <= 7; threads += 2) {
    rx_instance *instance = create(threads);
    for (int64_t size = 0; size < 100000; size += 1 + size / 8) {
      CHECK(run_tally(instance, size, -1) == RX_OK);
      if (size % 16 == 0) usleep(2500);  // so that the workers park
      CHECK(size == 0 || run_tally(instance, size, size - 1) == RX_ERROR);
      CHECK(size == 0 || strstr(rt_error(instance), "out of range"));
    }
    rt_destroy(instance);
  }
}

static void check_fork(void) {
  rx_instance *used = create(3), *idle = create(3);
  CHECK(run_tally(used, 1000, -1) == RX_OK && run_tally(idle, 1000, -1) == RX_OK);
  const pid_t child = fork();
  CHECK(run_tally(used, 1000, -1) == RX_OK);
  rt_destroy(used);
  rt_destroy(idle);
  if (!child) _exit(0);
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void check_reuse(void) {
  rx_instance *instance = create(1);
  for (int round = 0; round < 1000; round++) {
    const int64_t before = allocations;
    for (int64_t size = 1; size < 3000; size *= 7) CHECK(run_tally(instance, size, -1) == RX_OK);
    CHECK(round == 0 || allocations == before);
  }
  const int64_t held = allocations - frees;
  for (int64_t size = 1000; size < 4000000; size += size / 4) CHECK(!run_tally(instance, size, -1));
  CHECK(allocations - frees < held + 12);  // a sweep of sizes does not pile up...
  for (int round = 0; round < 600; round++) CHECK(run_tally(instance, 1, -1) == RX_OK);
  CHECK(allocations - frees <= held);  // ... and what is no longer used goes
  rt_destroy(instance);
}

static void *release_values(void *values) { return rt_release_all(values, 500), NULL; }

static void check_results_outlive_the_instance(void) {
  static rx_value results[1500];
  rx_instance *instance = create(1);
  pthread_t threads[2];
  for (int32_t i = 0; i < 1500; i++) {
    const rx_value input = VECTOR(&i, 1);
    CHECK(rt_call(instance, ECHO, &input, 1, &results[i]) == RX_OK);
    if (i == 499) pthread_create(&threads[0], NULL, release_values, results);
  }
  pthread_create(&threads[1], NULL, release_values, results + 500);
  rt_destroy(instance);
  for (int i = 1000; i < 1500; i++) CHECK(*DATA(results[i]) == i);
  release_values(results + 1000);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  CHECK(allocations == frees);
}

static void check_supplied_outputs(void) {
  rx_instance *instance = create(1);
  int32_t a[] = {1, 2, 3, 4}, b[4] = {0};
  rx_value in = VECTOR(a, 4), out = VECTOR(b, 4), shorter = VECTOR(b, 3);
  CHECK(rt_call(instance, REVERSE, &in, 1, &out) == RX_OK && b[0] == 4 && b[3] == 1);
  CHECK(rt_call(instance, REVERSE, &in, 1, &in) == RX_OK && memcmp(a, b, sizeof a) == 0);
  CHECK(rt_call(instance, REVERSE, &in, 1, &shorter) == RX_ERROR);
  CHECK(strstr(rt_error(instance), "shape (4,), but is a tensor of int32 with shape (3,)"));

  rx_value backwards = in;
  backwards.as.tensor.byte_offset = 12;
  backwards.as.tensor.strides = (const int64_t[]){-1};
  CHECK(rt_call(instance, ECHO, &backwards, 1, &out) == RX_OK && b[0] == 1 && b[3] == 4);
  const rx_value pair[] = {in, out}, swapped[] = {out, in};
  CHECK(rt_call(instance, ECHO, &TUPLE(pair, 2), 1, &TUPLE(swapped, 2)) == RX_OK);
  CHECK(a[0] == 1 && b[0] == 4);
  rt_destroy(instance);
}

static void check_refusals(void) {
  rx_instance *instance = create(1);
  int32_t a = 0;
  rx_value out = {0}, elsewhere = VECTOR(&a, 1), cycle = {0};
  elsewhere.as.tensor.device.type = RX_CUDA;
  cycle = TUPLE(&cycle, 1);
  const struct {
    rx_value input;
    const char *message;
  } cases[] = {{VECTOR(NULL, 1), "has no data"},
               {VECTOR(&a, -1), "impossible shape"},
               {VECTOR(&a, INT64_MAX), "impossible shape"},
               {rx_tensor_value(&a, 99, 32, 0, NULL), "unknown element type"},
               {elsewhere, "not in the CPU's memory"},
               {{.kind = 77}, "not a valid value"},
               {{.kind = RX_VALUE_CLOSURE}, "another model"},
               {cycle, "nest too deeply"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    CHECK(rt_call(instance, ECHO, &cases[i].input, 1, &out) == RX_ERROR && !out.kind);
    CHECK(strstr(rt_error(instance), cases[i].message));
  }
  CHECK(rt_call(instance, 5, &INT(1), 1, &out) && strstr(rt_error(instance), "no function"));
  CHECK(rt_call(instance, ECHO, NULL, 0, &out) && strstr(rt_error(instance), "takes 1 input"));
  CHECK(rt_call(instance, NEST, &INT(300000), 1, &out) && strstr(rt_error(instance), "too deeply"));
  CHECK(rt_call(instance, ECHO, &INT(3), 1, &out) == RX_OK && !*rt_error(instance));
  rt_destroy(instance);
  CHECK(!create(-1) && strstr(error, "negative"));
#if defined(__x86_64__) || defined(__aarch64__)
  program.cpu_features = "no_such_feature";
  CHECK(!create(1) && strstr(error, "lacks no_such_feature"));
#endif
}

static void check_running_out_of_memory(void) {
  for (int64_t nth = 1; nth < 20; nth++) {
    fail_at = allocations + nth;
    rx_instance *instance = create(2);
    const bool failed = !instance || run_tally(instance, 100, -1);
    CHECK(!failed || strstr(instance ? rt_error(instance) : error, "out of memory"));
    fail_at = 0;
    CHECK(!instance || run_tally(instance, 100, -1) == RX_OK);
    rt_destroy(instance);
  }
}

// Reads the file `runtime.weights` beside the program, and prints the weights or the error.
static void check_weights(void) {
  program.weights_file = "runtime.weights";
  model.weight_bytes = 8;
  rx_instance *instance = create(1);
  rx_value out = {0};
  CHECK(!instance || rt_call(instance, WEIGHTS, &INT(0), 1, &out) == RX_OK);
  rt_destroy(instance);
  if (out.kind)
    printf("%d %d\n", DATA(out)[0]++, DATA(out)[1]);  // a copy, and so writable
  else
    puts(error);
  rx_release(&out);
}

int main(int argc, char **argv) {
#define RUN(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return check_##name(), 0
  RUN(loops);
  RUN(fork);
  RUN(reuse);
  RUN(results_outlive_the_instance);
  RUN(supplied_outputs);
  RUN(refusals);
  RUN(running_out_of_memory);
  RUN(weights);
  return 2;
}
