// Continues a text of token ids with a language model's likeliest tokens, with no Python:
//
//   relaxc-chat HuggingFaceTB/SmolLM2-135M-Instruct --export llm.so
//   cc -I. generate_tokens.c ./llm.so -o generate_tokens
//   ./generate_tokens 20 504 3575 282 4649 314      (how many, then "The capital of France is")
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llm.h"

static int64_t likeliest(const rx_tensor *logits) {
  const float *scores = logits->data;
  int64_t best = 0;
  for (int64_t i = 1; i < logits->shape[1]; i++)
    if (scores[i] > scores[best]) best = i;
  return best;
}

// The metadata is keys and values in turn. "stop_tokens" lists the ids that end an answer.
static int is_stop(int64_t id) {
  for (const char *const *entry = rx_built_llm.metadata; *entry; entry += 2) {
    if (strcmp(entry[0], "stop_tokens") != 0) continue;
    char *end;
    for (const char *at = entry[1]; *at; at = end)
      if (strtoll(at, &end, 10) == id) return 1;
  }
  return 0;
}

// Gives -1 for anything but a number from 0 to INT32_MAX.
static int64_t number(const char *text) {
  char *end;
  const long long value = strtoll(text, &end, 10);
  return end == text || *end || value < 0 || value > INT32_MAX ? -1 : value;
}

// main(ids [1, count], position, caches) gives (logits [1, vocabulary], caches). The caches are
// given as that output too, so they are updated in place. The model allocates the logits.
static rx_status generate(rx_instance *model, int64_t *ids, int64_t count, int64_t wanted,
                          rx_value caches) {
  for (int64_t position = 0; wanted-- > 0; position += count, count = 1) {
    const int64_t shape[] = {1, count};
    const rx_value inputs[] = {rx_tensor_value(ids, RX_INT, 64, 2, shape),
                               {.kind = RX_VALUE_SHAPE, .as.shape = {&position, 1}},
                               caches};
    rx_value results[] = {{0}, caches}, output = {.kind = RX_VALUE_TUPLE, .as.tuple = {results, 2}};
    if (rx_call(model, LLM_MAIN, inputs, 3, &output) != RX_OK) return RX_ERROR;
    ids[0] = likeliest(&results[0].as.tensor);
    rx_release(&results[0]);
    if (is_stop(ids[0])) break;
    printf("%lld\n", (long long)ids[0]);
  }
  return RX_OK;
}

int main(int argc, char **argv) {
  const int64_t count = argc - 2, wanted = count > 0 ? number(argv[1]) : 0;
  int is_usable = wanted > 0;
  for (int i = 2; i < argc; i++) is_usable &= number(argv[i]) >= 0;
  if (!is_usable) return fputs("usage: generate_tokens HOW_MANY ID...\n", stderr), 2;
  char error[256];
  rx_instance *model = rx_create(&rx_built_llm, NULL, error, sizeof error);
  if (!model) return fprintf(stderr, "%s\n", error), 1;

  // Each layer has keys and values of [1, heads, context, features]. The caller picks the context.
  const rx_port *ports = &rx_built_llm.functions[LLM_MAIN].inputs[2], *port = &ports->fields[0];
  const int64_t shape[] = {1, port->dims[1], count + wanted, port->dims[3]};
  const size_t position_bytes = shape[1] * shape[3] * port->dtype.bits / 8;
  char *memory = calloc(shape[2], ports->count * position_bytes);
  rx_value *caches = calloc(ports->count, sizeof *caches);
  int64_t *ids = calloc(count, sizeof *ids);
  const char *problem = memory && caches && ids ? NULL : "out of memory";
  if (!problem) {
    for (int i = 0; i < ports->count; i++)
      caches[i] = rx_tensor_value(memory + i * shape[2] * position_bytes, port->dtype.code,
                                  port->dtype.bits, 4, shape);
    for (int i = 0; i < count; i++) ids[i] = number(argv[i + 2]);
    const rx_value all = {.kind = RX_VALUE_TUPLE, .as.tuple = {caches, ports->count}};
    if (generate(model, ids, count, wanted, all) != RX_OK) problem = rx_error(model);
  }
  if (problem) fprintf(stderr, "%s\n", problem);
  free(ids);
  free(caches);
  free(memory);
  rx_destroy(model);
  return problem != NULL;
}
