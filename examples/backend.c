// A back end of one's own, which runs chains of additions and ReLUs in a single loop.
//   cc backend.c $(pkg-config --cflags --libs relaxc) -o backend
#include <relaxc/relaxc.h>
#include <stdio.h>
#include <string.h>

static const char script[] =
    "@R.function\n"
    "def main(x: R.Tensor((4,), 'float32'), y: R.Tensor((4,), 'float32')):\n"
    "    with R.dataflow():\n"
    "        z = R.multiply(R.add(R.nn.relu(R.add(x, y)), y), x)\n"
    "        R.output(z)\n"
    "    return z\n";

enum { MOST = 16 };

// A region in our own form. Values are numbered as in rx_region.
typedef struct {
  char symbol[256];
  int n_inputs, n_steps, output;
  struct {
    int is_relu, a, b;
  } steps[MOST];
} Chain;

typedef struct {
  Chain chains[MOST];
  rx_host_function functions[MOST];
  int count;
} Compiled;

// At run time: `args` are the region's inputs, and then its output.
static rx_status run_chain(void *user, const rx_value *args, int32_t n_args, rx_value *result,
                           const char **message) {
  const Chain *chain = user;
  const rx_tensor *out = &args[n_args - 1].as.tensor;
  (void)result;
  for (int k = 0; k < chain->n_inputs; k++) {
    *message = "a chain's inputs must have one length";
    if (args[k].as.tensor.shape[0] != out->shape[0]) return RX_ERROR;
  }
  for (int64_t i = 0; i < out->shape[0]; i++) {
    float values[2 * MOST] = {0};
    for (int k = 0; k < chain->n_inputs; k++) values[k] = ((float *)args[k].as.tensor.data)[i];
    for (int k = 0; k < chain->n_steps; k++) {
      const float a = values[chain->steps[k].a], b = values[chain->steps[k].b];
      values[chain->n_inputs + k] = !chain->steps[k].is_relu ? a + b : a < 0 ? 0 : a;
    }
    ((float *)out->data)[i] = values[chain->output];
  }
  return RX_OK;
}

// At build time. A region that we decline is compiled by relaxc.
static rx_status compile_chain(void *user, const rx_region *region) {
  Compiled *all = user;
  if (all->count == MOST || !region->steps || region->n_steps > MOST || region->n_inputs > MOST ||
      region->n_outputs != 1)
    return RX_ERROR;
  Chain *chain = &all->chains[all->count];
  *chain = (Chain){.n_inputs = region->n_inputs, .n_steps = region->n_steps};
  chain->output = region->outputs[0];
  snprintf(chain->symbol, sizeof chain->symbol, "%s", region->symbol);
  for (int k = 0; k < region->n_steps; k++) {
    const rx_region_step *step = &region->steps[k];
    chain->steps[k].is_relu = strcmp(step->composite, "chain.relu") == 0;
    chain->steps[k].a = step->args[0];
    chain->steps[k].b = step->args[step->n_args - 1];  // add(x, x) has one distinct operand
  }
  all->functions[all->count++] = (rx_host_function){chain->symbol, run_chain, chain};
  printf("took a region of %d steps\n", region->n_steps);
  return RX_OK;
}

#define VECTOR "_.has_dtype('float32').has_rank(1)"

int main(void) {
  static Compiled compiled;
  const rx_pattern patterns[] = {{"add", "add(" VECTOR ", " VECTOR ")"},
                                 {"relu", "nn.relu(" VECTOR ")"}};
  const rx_backend backend = {"chain", patterns, 2, compile_chain, &compiled};
  rx_context *context = rx_context_new();
  const rx_module *module = NULL;
  if (rx_register_backend(context, &backend) == RX_OK)
    module = rx_parse(context, "script", script, strlen(script), NULL, 0, NULL);
  rx_library *library = rx_build(context, module, (const char *[]){"offload=chain", NULL});
  if (!library) puts(rx_context_error(context));
  rx_context_free(context);
  if (!library) return 1;

  char error[256];
  const rx_options options = {.size = sizeof options,
                              .host_functions = compiled.functions,
                              .n_host_functions = compiled.count};
  rx_instance *instance = rx_create(rx_library_model(library), &options, error, sizeof error);
  float x[] = {1, -2, 3, -4}, y[] = {1, 1, 1, 1};
  const int64_t shape[] = {4};
  const rx_value inputs[] = {rx_tensor_value(x, RX_FLOAT, 32, 1, shape),
                             rx_tensor_value(y, RX_FLOAT, 32, 1, shape)};
  rx_value z = {0};
  const rx_status status = instance ? rx_call(instance, 0, inputs, 2, &z) : RX_ERROR;
  if (status != RX_OK) puts(instance ? rx_error(instance) : error);
  for (int i = 0; status == RX_OK && i < 4; i++) printf("%g\n", ((float *)z.as.tensor.data)[i]);
  rx_release(&z);
  rx_destroy(instance);
  rx_library_close(library);
  return status != RX_OK;
}
