// Puts the C API under stress: stress SCENARIO MODEL COUNT. The model takes one float32 matrix of 8
// columns. Link with --wrap for each function that has a wrapper here.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"  // only to make an arena's allocation fail

#define CHECK(condition)                                 \
  do {                                                   \
    if (!(condition)) {                                  \
      printf("line %d: not %s\n", __LINE__, #condition); \
      exit(1);                                           \
    }                                                    \
  } while (0)

enum { COLUMNS = 8, MOST_ROWS = 4096, THREADS = 8 };
static const char *path;

// ---- The heap, counted. ----

static _Atomic int64_t live_blocks, until_failure;

static void *counted(void *block) {
  live_blocks += block != NULL;
  return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses)
#define WRAP(name, params, args) \
  void *__real_##name params;    \
  void *__wrap_##name params { return --until_failure ? counted(__real_##name args) : NULL; }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(aligned_alloc, (size_t unit, size_t size), (unit, size))
WRAP(strdup, (const char *text), (text))

void __real_free(void *block);
void __wrap_free(void *block) {
  live_blocks -= block != NULL;
  __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses)

static int count_open_files(void) {
  int count = 0;
  for (int fd = 0; fd < 32; fd++) count += fcntl(fd, F_GETFD) != -1;
  return count;
}

// ---- Calling the model. ----

static float matrix[MOST_ROWS * COLUMNS];

// The first element of the result; -1 if the call fails.
static double call_once(rx_instance *instance, int64_t rows, int64_t columns) {
  const int64_t shape[] = {rows, columns};
  const rx_value x = rx_tensor_value(matrix, RX_FLOAT, 32, 2, shape);
  rx_value y = {0};
  if (!instance || rx_call(instance, 0, &x, 1, &y) != RX_OK) return -1;
  const double first = rx_get_element(&y.as.tensor, 0);
  rx_release(&y);
  return first;
}

static double call_model(const rx_model *model, int64_t rows) {
  const rx_options options = {.size = sizeof options, .threads = 2};
  rx_instance *instance = model ? rx_create(model, &options, NULL, 0) : NULL;
  const double result = call_once(instance, rows, COLUMNS);
  rx_destroy(instance);
  return result;
}

static double read_back_and_interpret(rx_context *context) {
  const char *text = rx_print(context, rx_load(context, path, NULL));
  if (!text) return -1;
  return call_model(
      rx_interpret(context, rx_parse(context, "again.py", text, strlen(text), NULL, 0, NULL)), 2);
}

static double build_and_call(rx_context *context, const char *option, int64_t rows) {
  rx_library *library = rx_build_file(context, path, (const char *[]){option, NULL});
  const double result = call_model(rx_library_model(library), rows);
  rx_library_close(library);
  return result;
}

static double build_afresh(rx_context *context) {
  return rx_cache_clear(context) == RX_OK ? build_and_call(context, NULL, 2) : -1;
}

static double build_cached(rx_context *context) { return build_and_call(context, NULL, 2); }

// ---- Scenarios. ----

typedef double (*Work)(rx_context *);

// Fails allocation number `at`, of an arena or of the heap. Gives how many there were until then.
static int64_t fail_one(Work work, bool of_heap, int64_t at, double expected) {
  const int64_t blocks = live_blocks;
  const int files = count_open_files();
  until_failure = of_heap ? at : 0;
  rx_context *context = rx_context_new();
  if (context) context->c->fail_allocation = of_heap ? 0 : at;
  const double result = context ? work(context) : -1;
  const int64_t left = of_heap ? MAX(until_failure, 0) : context->c->fail_allocation;
  until_failure = 0;
  if (context) context->c->fail_allocation = 0;
  // An instance has its own errors, and a constant that cannot be folded is left to run time.
  CHECK(result == expected ? left || of_heap : !left && result == -1);
  CHECK(left || of_heap || strstr(rx_context_error(context), "out of memory"));
  if (context && at % 1024 == 1) CHECK(work(context) == expected);  // it is still sound
  rx_context_free(context);
  CHECK(live_blocks == blocks && count_open_files() == files);
  return at - left;
}

// Spreads up to `trials` failures over each piece of work.
static void allocations(int trials) {
  const Work works[] = {read_back_and_interpret, build_afresh, build_cached};
  int64_t failed[2] = {0};
  for (int i = 0; i < COUNT(works); i++) {
    rx_context *context = rx_context_new();
    const double expected = works[i](context);
    rx_context_free(context);
    CHECK(expected != -1);
    for (int of_heap = 0; of_heap < 2; of_heap++) {
      const int64_t total = fail_one(works[i], of_heap, INT64_MAX, expected);
      const int64_t count = MIN(total, trials);
      for (int64_t trial = 0; trial < count; trial++)
        fail_one(works[i], of_heap, 1 + total * trial / count, expected);
      failed[of_heap] += count;
    }
  }
  printf("failed %lld allocations from arenas and %lld from the heap\n", (long long)failed[0],
         (long long)failed[1]);
}

typedef struct {
  const rx_model *model;
  double expected;
  int calls;
} Shared;

static void *compile_and_call(void *arg) {
  static const char *const options[] = {NULL, "no-cache", "dim=n=4096", "no-winograd"};
  static _Atomic int started;
  const Shared *shared = arg;
  rx_context *context = rx_context_new();
  const double own = build_and_call(context, options[started++ % COUNT(options)], MOST_ROWS);
  CHECK(own == shared->expected && read_back_and_interpret(context) == shared->expected);
  rx_context_free(context);
  for (int i = 0; i < shared->calls; i++)
    CHECK(call_model(shared->model, i % 2 ? 1 : MOST_ROWS) == shared->expected);
  return NULL;
}

static void threads(const rx_model *model, int calls) {
  Shared shared = {model, call_model(model, 1), calls};
  CHECK(shared.expected != -1);
  pthread_t ids[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&ids[i], NULL, compile_and_call, &shared);
  for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
}

static long resident_kib(void) {
  char line[256] = "";
  FILE *file = fopen("/proc/self/status", "r");
  CHECK(file);
  while (fgets(line, sizeof line, file) && strncmp(line, "VmRSS:", 6) != 0) continue;
  fclose(file);
  return strtol(line + 6, NULL, 10);
}

// Sizes vary, and every seventh call is refused.
static void calls(const rx_model *model, int count) {
  rx_instance *instance = rx_create(model, NULL, NULL, 0);
  const double expected = call_once(instance, 1, COLUMNS);
  long before = 0;
  for (int i = 0; i < count; i++) {
    if (i == count / 100) before = resident_kib();
    CHECK(call_once(instance, 1 + i % 16, COLUMNS + (i % 7 == 0)) == (i % 7 ? expected : -1));
  }
  printf("grew by %ld KiB\n", resident_kib() - before);
  rx_destroy(instance);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  path = argv[2];
  const int count = (int)strtol(argv[3], NULL, 10);
  for (int i = 0; i < COUNT(matrix); i++) matrix[i] = (float)(i % 5);
  if (same(argv[1], "allocations")) {
    allocations(count);
    return 0;
  }
  rx_context *context = rx_context_new();
  rx_library *library = rx_build_file(context, path, NULL);
  CHECK(library);
  (same(argv[1], "threads") ? threads : calls)(rx_library_model(library), count);
  rx_library_close(library);
  rx_context_free(context);
}
