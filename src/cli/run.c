// `run` and `verify`.
#include <errno.h>
#include <math.h>

#include "cli.h"
#include "os/file.h"

enum { SHOWN_VALUES = 10 };

static const char *element_text(const rx_tensor *tensor, int64_t at) {
  const double value = rx_get_element(tensor, at);
  const int code = tensor->dtype.code;
  if (code == RX_BOOL) return value != 0 ? "True" : "False";
  if (!is_integral(tensor->dtype)) return text("%g", value);
  if (tensor->dtype.bits < 64) return text("%.0f", value);
  const long long exact = ((const int64_t *)tensor->data)[at];
  return code == RX_INT ? text("%lld", exact) : text("%llu", (unsigned long long)exact);
}

static void print_output(const rx_named_value *output) {
  const rx_value *value = &output->value;
  printf("%s: ", printable(output->name));
  if (value->kind == RX_VALUE_TENSOR) {
    const int64_t count = count_elements(&value->as.tensor);
    printf("%s =", tensor_type_text(&value->as.tensor));
    for (int64_t i = 0; i < count && i < SHOWN_VALUES; i++)
      printf(" %s", element_text(&value->as.tensor, i));
    puts(count > SHOWN_VALUES ? " ..." : "");
  } else if (value->kind == RX_VALUE_DTYPE) {
    puts(checked(rx_dtype_name(held.context, value->as.dtype)));
  } else {
    puts(value->kind == RX_VALUE_STRING ? json(value->as.string) : "a function");
  }
}

static void make_folder(const char *path) {
  char *reached = (char *)text("%s", path);
  if (!os_make_folders(reached))
    die(BAD_INPUT, "cannot make the folder '%s': %s", reached, strerror(errno));
}

static void save_outputs(const char *path, const rx_named_value *outputs, int count) {
  for (int i = 0; i < count; i++)
    if (outputs[i].value.kind != RX_VALUE_TENSOR)
      die(BAD_INPUT, "'%s' is not a tensor, and cannot be written to a file", outputs[i].name);
  if (has_suffix(path, ".safetensors")) {
    check(rx_save_safetensors(held.context, path, outputs, count));
    return;
  }
  make_folder(path);
  for (int i = 0; i < count; i++)
    check(rx_save_npy(held.context, text("%s/output_%d.npy", path, i), &outputs[i].value));
}

int run_command(const Arguments *a) {
  const rx_options options = instance_options(a);
  const rx_model *model = open_model(a);
  const int function = choose_function(a, model);
  const rx_value *inputs = gather_inputs(a, &model->functions[function], 0);
  create_instance(model, &options);
  call_model(function, inputs);
  int count = 0;
  const rx_named_value *outputs =
      flatten_result(&held.result, model->functions[function].output, &count);
  for (int i = 0; i < count; i++) print_output(&outputs[i]);
  if (a->flag[FLAG_OUTPUT]) save_outputs(a->flag[FLAG_OUTPUT], outputs, count);
  return 0;
}

// ---- verify ----

typedef struct {
  const Arguments *arguments;
  const rx_function *function;
  const rx_value *inputs;
  const rx_named_value *expected;
  int n_expected;
  double tolerance, worst;
} Check;

static rx_value copy_of(const rx_value *value) {
  rx_value copy = *value;
  if (value->kind == RX_VALUE_TENSOR) {
    const rx_tensor *from = &value->as.tensor;
    const size_t bytes = count_elements(from) * ((from->dtype.bits + 7) / 8);
    int64_t *shape = take(from->ndim, sizeof *shape);
    for (int i = 0; i < from->ndim; i++) shape[i] = from->shape[i];
    copy.as.tensor.shape = shape;
    copy.as.tensor.data = take(bytes, 1);
    if (bytes) memcpy(copy.as.tensor.data, from->data, bytes);
  } else if (value->kind == RX_VALUE_TUPLE) {
    rx_value *fields = take(value->as.tuple.count, sizeof *fields);
    for (int i = 0; i < value->as.tuple.count; i++) fields[i] = copy_of(&value->as.tuple.fields[i]);
    copy.as.tuple.fields = fields;
  }
  copy.owner = NULL;
  return copy;
}

// Each run gets its own inputs, since it may change them.
static rx_status run_model(const Check *k, const rx_model *model) {
  rx_options options = instance_options(k->arguments);
  options.print = NULL;
  create_instance(model, &options);
  const rx_value all = {.kind = RX_VALUE_TUPLE, .as.tuple = {k->inputs, k->function->n_inputs}};
  for (int i = 0; i < model->n_functions; i++)
    if (same(model->functions[i].name, k->function->name))
      return try_call(i, copy_of(&all).as.tuple.fields);
  die(BAD_INPUT, "the function '%s' was lost during the build", k->function->name);
}

// The largest error over the largest finite value; integers must be exact.
static double relative_error(const rx_tensor *expected, const rx_tensor *found) {
  const int64_t count = count_elements(expected);
  if (count && is_integral(expected->dtype))
    return memcmp(expected->data, found->data, count * ((expected->dtype.bits + 7) / 8)) ? INFINITY
                                                                                         : 0;
  double largest = 0, error = 0;
  for (int64_t i = 0; i < count; i++) {
    const double x = rx_get_element(expected, i), y = rx_get_element(found, i);
    if (isfinite(x)) largest = fmax(largest, fabs(x));
    if (x != y && !(isnan(x) && isnan(y)))
      error = isnan(x - y) ? INFINITY : fmax(error, fabs(x - y));
  }
  return error / (largest > 0 ? largest : 1);
}

// Gives how the model's result differs from what is expected; NULL if it does not.
static const char *disagreement(Check *k, const rx_model *model) {
  if (run_model(k, model) != RX_OK) return text("the call fails: %s", rx_error(held.instance));
  int count = 0;
  const rx_named_value *found = flatten_result(&held.result, k->function->output, &count);
  if (count != k->n_expected) return text("there are %d outputs, not %d", count, k->n_expected);
  for (int i = 0; i < count; i++) {
    const rx_tensor *x = &k->expected[i].value.as.tensor, *y = &found[i].value.as.tensor;
    if (found[i].value.kind != k->expected[i].value.kind)
      return text("'%s' is another kind of value", found[i].name);
    if (found[i].value.kind != RX_VALUE_TENSOR) continue;
    if (!same(tensor_type_text(x), tensor_type_text(y)))
      return text("'%s' is %s, not %s", found[i].name, tensor_type_text(y), tensor_type_text(x));
    const double error = relative_error(x, y);
    k->worst = fmax(k->worst, error);
    if (error > k->tolerance)
      return text("'%s' is off by %.2g of its largest value (tolerance %g)", found[i].name, error,
                  k->tolerance);
  }
  return NULL;
}

static const char *first_bad_step(Check *k, const rx_module *module) {
  const char *const *options = k->arguments->options;
  char *spellings = (char *)text("%s", (const char *)checked(rx_pipeline(held.context, options)));
  for (const char *pass = strtok(spellings, "\n"); pass; pass = strtok(NULL, "\n")) {
    module = checked(rx_apply(held.context, module, pass, NULL, 0, options));
    const char *how = disagreement(k, checked(rx_interpret(held.context, module)));
    if (how) return text("they part at %s, after which %s", pass, how);
  }
  return "they part in the generated C: the interpreter agrees with itself after every pass";
}

int verify_command(const Arguments *a) {
  Check k = {.arguments = a, .tolerance = 1e-4};
  char *end = NULL;
  if (a->flag[FLAG_TOLERANCE]) k.tolerance = strtod(a->flag[FLAG_TOLERANCE], &end);
  if ((end && *end) || !(k.tolerance >= 0)) die(BAD_USAGE, "--tolerance takes a number");
  const rx_module *module = load_module(a);
  const rx_model *reference = checked(rx_interpret(held.context, module));
  k.function = &reference->functions[choose_function(a, reference)];
  k.inputs = gather_inputs(a, k.function, 3);
  checked(held.library = rx_build(held.context, module, a->options));

  if (run_model(&k, reference) != RX_OK) die_of(rx_error(held.instance));
  rx_named_value *expected = flatten_result(&held.result, k.function->output, &k.n_expected);
  for (int i = 0; i < k.n_expected; i++) expected[i].value = copy_of(&expected[i].value);
  k.expected = expected;
  const char *how = disagreement(&k, rx_library_model(held.library));
  if (how) {
    note("the build differs from the interpreter: %s", how);
    die(BAD_INPUT, "%s", first_bad_step(&k, module));
  }
  printf("the build agrees with the interpreter (largest error %.2g of the largest value)\n",
         k.worst);
  return 0;
}
