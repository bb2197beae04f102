// Prints what the models named by MODELS give for one input. It is valid C and C++, and the test
// includes the models' headers on the command line.
#include <stdio.h>

#include "relaxc/model.h"

#ifndef MODELS
#define MODELS NULL
#endif
#ifndef WORKSPACE_BYTES
#define WORKSPACE_BYTES 0
#endif

static float pixels[3 * 12 * 12], scores[10];
static char workspace[WORKSPACE_BYTES + 1];
static rx_options options;

static int call(const rx_model *model) {
  char error[256];
  rx_instance *instance = rx_create(model, &options, error, sizeof error);
  if (!instance) return puts(error), 1;
#ifdef SAY_TARGET
  printf("%s ", rx_model_of(instance)->target);
#endif
  const int64_t shape[] = {1, 3, 12, 12}, result_shape[] = {1, 10};
  const rx_value input = rx_tensor_value(pixels, RX_FLOAT, 32, 4, shape);
  // Many calls, with and without a supplied output, must fit in the one workspace.
  for (int i = 0; i < 6; i++) {
    rx_value output = rx_tensor_value(scores, RX_FLOAT, 32, 2, result_shape);
    if (i % 2) output.kind = RX_VALUE_NONE;
    if (rx_call(instance, 0, &input, 1, &output) != RX_OK) return puts(rx_error(instance)), 1;
    rx_release(&output);
  }
  for (int i = 0; i < 10; i++) printf("%.9g ", (double)scores[i]);
  rx_destroy(instance);
  return 0;
}

int main(void) {
  const rx_model *const models[] = {MODELS, NULL};
  for (int i = 0; i < 3 * 12 * 12; i++) pixels[i] = (float)(i % 7 - 3) / 4;
  options.size = sizeof options;
  options.workspace = workspace + 1;
  options.workspace_size = WORKSPACE_BYTES;
  for (int i = 0; models[i]; i++)
    if (call(models[i])) return 1;
  return 0;
}
