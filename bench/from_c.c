// The MLP called from C, through relaxc's API and ONNX Runtime's, in alternating turns on one
// thread. Arguments: ONNX Runtime's library, and the model. Prints each round's nanoseconds per
// call.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "relaxc/relaxc.h"

// Positions in OrtApi, which only ever grows. Its wheel has no header.
enum { ENV = 3, SESSION = 7, RUN = 9, OPTIONS = 10, THREADS = 24, TENSOR = 49, MEMORY = 69 };
enum { API_VERSION = 11, ROUNDS = 31, CALLS = 2000, INPUTS = 64, OUTPUTS = 10 };

static void *const *api;
#define ORT(position, types, ...) require(!((void *(*)types)api[position])(__VA_ARGS__), #position)

static void require(int holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *their_tensor(const rx_tensor *like) {
  void *memory = NULL, *tensor = NULL;
  ORT(MEMORY, (int, int, void **), 0, 0, &memory);
  ORT(TENSOR, (void *, void *, size_t, const int64_t *, size_t, int, void **), memory, like->data,
      like->shape[1] * sizeof(float), like->shape, 2, 1, &tensor);
  return tensor;
}

int main(int argc, char **argv) {
  void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  require(library != NULL, "loading ONNX Runtime");
  void *const *(*const *(*base)(void))(uint32_t) = dlsym(library, "OrtGetApiBase");
  api = base()[0](API_VERSION);
  void *env = NULL, *options = NULL, *session = NULL;
  ORT(ENV, (int, const char *, void **), 3, "", &env);
  ORT(OPTIONS, (void **), &options);
  ORT(THREADS, (void *, int), options, 1);
  ORT(SESSION, (void *, const char *, void *, void **), env, argv[2], options, &session);

  const rx_model *model = rx_library_model(rx_build_file(rx_context_new(), argv[2], NULL));
  require(model != NULL, "building the model");
  rx_instance *instance =
      rx_create(model, &(rx_options){.size = sizeof(rx_options), .threads = 1}, NULL, 0);
  static float x[INPUTS], y[OUTPUTS];
  rx_value input = rx_tensor_value(x, RX_FLOAT, 32, 2, (int64_t[]){1, INPUTS});
  rx_value output = rx_tensor_value(y, RX_FLOAT, 32, 2, (int64_t[]){1, OUTPUTS});
  void *their_input = their_tensor(&input.as.tensor),
       *their_output = their_tensor(&output.as.tensor);
  const char *const *input_name = &model->functions->inputs->name;
  const char *const *output_name = &model->functions->output->name;
  for (int round = 0; round < ROUNDS; round++) {
    const double start = now();
    for (int i = 0; i < CALLS; i++) require(!rx_call(instance, 0, &input, 1, &output), "rx_call");
    const double middle = now();
    for (int i = 0; i < CALLS; i++)
      ORT(RUN,
          (void *, void *, const char *const *, void **, size_t, const char *const *, size_t,
           void **),
          session, NULL, input_name, &their_input, 1, output_name, 1, &their_output);
    printf("%.0f %.0f\n", (middle - start) / CALLS, (now() - middle) / CALLS);
  }
  return 0;
}
