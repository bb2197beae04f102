// Exercises the compiler's C API: c_api SCENARIO.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "relaxc/relaxc.h"

#define CHECK(condition)                                                                \
  do {                                                                                  \
    if (!(condition)) {                                                                 \
      printf("line %d: not %s\n%s\n", __LINE__, #condition, rx_context_error(context)); \
      exit(1);                                                                          \
    }                                                                                   \
  } while (0)

static bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

static const char script[] =
    "@R.function\n"
    "def main(x: R.Tensor((2,), 'float32'), w: R.Tensor((2,), 'float32')):\n"
    "    return R.multiply(x, w)\n";
static const int64_t shape[] = {2};

// A module that multiplies by `factor`.
static const rx_module *scaler(rx_context *context, float factor) {
  float factors[] = {factor, 0, factor};
  rx_value strided = rx_tensor_value(factors, RX_FLOAT, 32, 1, shape);
  strided.as.tensor.strides = shape;
  const rx_module *module = rx_parse(context, "scale.py", script, strlen(script), NULL, 0, NULL);
  return rx_apply(context, module, "BindParams('main', {'w': $0})", &strided, 1, NULL);
}

static bool scales(const rx_model *model, float factor) {
  float x[] = {1, -2}, y[] = {0, 0};
  const rx_value input = rx_tensor_value(x, RX_FLOAT, 32, 1, shape);
  rx_value output = rx_tensor_value(y, RX_FLOAT, 32, 1, shape);
  rx_instance *instance = model ? rx_create(model, NULL, NULL, 0) : NULL;
  const bool ok = instance && rx_call(instance, 0, &input, 1, &output) == RX_OK;
  rx_destroy(instance);
  return ok && y[0] == factor && y[1] == -2 * factor;
}

static void modules(void) {
  rx_context *context = rx_context_new(), *other = rx_context_new();
  const rx_module *module = scaler(context, 3);
  CHECK(rx_verify(context, module) == RX_OK);
  CHECK(scales(rx_interpret(context, module), 3));
  const char *text = rx_print(context, module);
  const rx_module *again = rx_parse(context, NULL, text, strlen(text), NULL, 0, NULL);
  CHECK(same(rx_diff(context, module, again), ""));
  CHECK(same(rx_diff(context, module, scaler(other, 3)), ""));
  CHECK(strstr(rx_diff(context, module, scaler(other, 4)), "differ"));

  CHECK(!rx_print(context, scaler(other, 3)) && strstr(rx_context_error(context), "another"));
  CHECK(!rx_build(context, rx_load(context, "absent.onnx", NULL), NULL));
  CHECK(strstr(rx_context_error(context), "absent.onnx"));
  CHECK(!rx_build(context, module, (const char *[]){"no-winogard", NULL}));
  CHECK(strstr(rx_context_error(context), "did you mean 'no-winograd'"));
  CHECK(!rx_print(NULL, module) && *rx_context_error(NULL));
  rx_context_free(other);
  rx_context_free(context);
}

// Makes and drops enough to have the context collect its nodes many times.
static void churn(rx_context *context) {
  static float weights[1 << 18];
  static const int64_t count[] = {1 << 18};
  static const char text[] = "@R.function\ndef main(x: R.Tensor(ndim=1)):\n    return x\n";
  const rx_value value = rx_tensor_value(weights, RX_FLOAT, 32, 1, count);
  for (int i = 0; i < 20; i++) {
    const rx_module *module = rx_parse(context, NULL, text, strlen(text), NULL, 0, NULL);
    const rx_module *bound =
        rx_apply(context, module, "BindParams('main', {'x': $0})", &value, 1, NULL);
    CHECK(bound);
    rx_module_release(module);
    rx_module_release(bound);
  }
}

static void lifetimes(void) {
  rx_context *context = rx_context_new(), *other = rx_context_new();
  const rx_module *original = scaler(other, 3), *copy = rx_copy(context, original);
  CHECK(copy && same(rx_diff(context, original, copy), ""));
  rx_module_release(original);
  churn(other);
  rx_context_free(other);

  // Neither a copy within a context nor an interpreted model needs the module that it came from.
  const rx_module *twin = rx_copy(context, copy), *dropped = scaler(context, 5);
  const rx_model *model = rx_interpret(context, dropped);
  rx_module_release(copy);
  rx_module_release(dropped);
  rx_module_release(NULL);
  churn(context);
  CHECK(scales(rx_interpret(context, twin), 3) && scales(model, 5));
  CHECK(same(rx_diff(context, twin, scaler(context, 3)), ""));
  CHECK(!rx_copy(context, NULL) && strstr(rx_context_error(context), "no module"));
  rx_context_free(context);
}

static void libraries(void) {
  signal(SIGCHLD, SIG_IGN);  // as some servers do
  rx_context *context = rx_context_new();
  rx_library *cached = rx_build(context, scaler(context, 2), NULL), *loaded[2];
  CHECK(cached && rx_cache_clear(context) == RX_OK);
  // One path that holds two libraries in turn.
  CHECK(rx_library_save(context, cached, "scale.so") == RX_OK);
  loaded[0] = rx_library_open(context, "scale.so");
  CHECK(rx_export(context, scaler(context, 5), "scale.so", NULL) == RX_OK);
  loaded[1] = rx_library_open(context, "scale.so");
  rx_context_free(context);
  context = NULL;
  CHECK(scales(rx_library_model(cached), 2));
  CHECK(scales(rx_library_model(loaded[0]), 2) && scales(rx_library_model(loaded[1]), 5));
  rx_library_close(cached);
  for (int i = 0; i < 2; i++) rx_library_close(loaded[i]);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  if (same(argv[1], "modules")) modules();
  if (same(argv[1], "lifetimes")) lifetimes();
  if (same(argv[1], "libraries")) libraries();
  puts(argv[1]);
}
