// `verify`: a build against the interpreter or, if it rounds on purpose, against the float32 build.
#include <math.h>

#include "cli.h"

enum { SHOWN_LAYERS = 5 };

// The options that round on purpose, and the tolerance that each brings.
static const struct {
  const char *option;
  double tolerance;
} roundings[] = {{"precision=fast", 1e-2}, {"quantize=int8", 1e-1}, {"quantize=int4", 5e-1}};

typedef struct Layer {
  const char *place;
  double drift;
  struct Layer *next;  // which drifts no more than this one
} Layer;

typedef struct {
  const Arguments *arguments;
  const rx_function *function;
  const rx_value *inputs;
  const rx_named_value *expected;
  int n_expected;
  double tolerance, worst, least_cosine;
  Layer *layers;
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

// Reads a line of --print-drift. A layer that runs again, in a loop say, counts by its worst run.
static void record_drift(void *check, const char *line) {
  static const char opening[] = "drift ", middle[] = " at ";
  if (strncmp(line, opening, strlen(opening)) != 0) return;
  char *end = NULL;
  double drift = strtod(line + strlen(opening), &end);
  if (strncmp(end, middle, strlen(middle)) != 0) return;
  const char *place = end + strlen(middle);
  if (isnan(drift)) drift = INFINITY;
  Layer **first = &((Check *)check)->layers, **link = first;
  while (*link && !same((*link)->place, place)) link = &(*link)->next;
  Layer *layer = *link;
  if (layer) {
    *link = layer->next;
  } else {
    layer = take(1, sizeof *layer);
    layer->place = text("%s", place);
  }
  layer->drift = fmax(layer->drift, drift);
  for (link = first; *link && (*link)->drift >= layer->drift;) link = &(*link)->next;
  layer->next = *link;
  *link = layer;
}

// Each run gets its own inputs, since it may change them.
static rx_status run_model(Check *k, const rx_model *model) {
  rx_options options = instance_options(k->arguments);
  options.seeded = true;  // the runs that are compared must draw the same numbers
  options.print = record_drift;
  options.print_user = k;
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

// Over the elements that are finite in both; relative_error() answers for the others.
static double cosine(const rx_tensor *a, const rx_tensor *b) {
  double ab = 0, aa = 0, bb = 0;
  for (int64_t i = 0, count = count_elements(a); i < count; i++) {
    const double x = rx_get_element(a, i), y = rx_get_element(b, i);
    if (isfinite(x) && isfinite(y)) ab += x * y, aa += x * x, bb += y * y;
  }
  return aa > 0 && bb > 0 ? ab / sqrt(aa) / sqrt(bb) : aa == bb;
}

static void expect_result_of(Check *k, const rx_model *reference) {
  if (run_model(k, reference) != RX_OK) die_of(rx_error(held.instance));
  rx_named_value *expected = flatten_result(&held.result, k->function->output, &k->n_expected);
  for (int i = 0; i < k->n_expected; i++) expected[i].value = copy_of(&expected[i].value);
  k->expected = expected;
}

// Gives how the model's result differs from what is expected; NULL if it does not.
static const char *disagreement(Check *k, const rx_model *model) {
  if (run_model(k, model) != RX_OK) return text("the call fails: %s", rx_error(held.instance));
  int count = 0;
  const rx_named_value *found = flatten_result(&held.result, k->function->output, &count);
  if (count != k->n_expected) return text("there are %d outputs, not %d", count, k->n_expected);
  const char *how = NULL;
  for (int i = 0; i < count; i++) {
    const rx_tensor *x = &k->expected[i].value.as.tensor, *y = &found[i].value.as.tensor;
    if (found[i].value.kind != k->expected[i].value.kind)
      return text("'%s' is another kind of value", found[i].name);
    if (found[i].value.kind != RX_VALUE_TENSOR) continue;
    if (!same(tensor_type_text(x), tensor_type_text(y)))
      return text("'%s' is %s, not %s", found[i].name, tensor_type_text(y), tensor_type_text(x));
    const double error = relative_error(x, y);
    k->worst = fmax(k->worst, error);
    k->least_cosine = fmin(k->least_cosine, cosine(x, y));
    if (error > k->tolerance && !how)
      how = text("'%s' is off by %.2g of its largest value (tolerance %g)", found[i].name, error,
                 k->tolerance);
  }
  return how;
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

// Replaces held.library, and what came from it.
static const rx_model *build(const rx_module *module, const char *const *options) {
  rx_release(&held.result);
  rx_destroy(held.instance);
  held.instance = NULL;
  rx_library_close(held.library);
  held.library = rx_build(held.context, module, options);
  return rx_library_model(checked(held.library));
}

static int compare_with_interpreter(Check *k, const rx_module *module, const rx_model *reference) {
  const rx_model *built = build(module, k->arguments->options);
  expect_result_of(k, reference);
  const char *how = disagreement(k, built);
  if (how) {
    note("the build differs from the interpreter: %s", how);
    die(BAD_INPUT, "%s", first_bad_step(k, module));
  }
  printf("the build agrees with the interpreter (largest error %.2g of the largest value)\n",
         k->worst);
  return 0;
}

// ---- Builds that round on purpose ----

static bool sets_same_option(const char *a, const char *b) {
  return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

// The widest tolerance of the roundings in force; 0 if there is none. An option's last value holds.
static double rounding_tolerance(const char *const *options) {
  double tolerance = 0;
  for (int i = 0; i < COUNT(roundings); i++) {
    const char *last = "";
    for (const char *const *word = options; *word; word++)
      if (sets_same_option(roundings[i].option, *word)) last = *word;
    if (same(last, roundings[i].option)) tolerance = fmax(tolerance, roundings[i].tolerance);
  }
  return tolerance;
}

// A copy with room for one more.
static const char **copy_options(const char *const *options, bool with_roundings, int *count) {
  int n = 0;
  while (options[n]) n++;
  const char **copy = take(n + 2, sizeof *copy);
  for (*count = 0; *options; options++) {
    bool rounds = false;
    for (int i = 0; i < COUNT(roundings); i++)
      rounds |= sets_same_option(roundings[i].option, *options);
    if (with_roundings || !rounds) copy[(*count)++] = *options;
  }
  return copy;
}

static void show_layers(Check *k, const rx_module *module) {
  int count = 0;
  const char **options = copy_options(k->arguments->options, true, &count);
  options[count] = "print-drift";
  k->layers = NULL;
  if (run_model(k, build(module, options)) != RX_OK) die_of(rx_error(held.instance));
  count = 0;
  for (const Layer *layer = k->layers; layer; layer = layer->next) count++;
  if (!count)
    puts("no layer that ran was rounded");
  else
    printf("of %d rounded layer(s), these move most (RMS error over RMS value, on equal inputs):\n",
           count);
  const Layer *layer = k->layers;
  for (int i = 0; layer && i < SHOWN_LAYERS; i++, layer = layer->next)
    printf("  %.1e  %s\n", layer->drift, printable(layer->place));
}

// The result is judged on the very build that the user will get, since printing between its layers
// changes what is fused.
static int compare_with_float32(Check *k, const rx_module *module) {
  int count = 0;
  expect_result_of(k, build(module, copy_options(k->arguments->options, false, &count)));
  const char *how = disagreement(k, build(module, k->arguments->options));
  if (how && k->worst <= k->tolerance) die(BAD_INPUT, "unlike in the float32 build, %s", how);
  printf("against the float32 build: largest error %.2g of the largest value, cosine %.6f\n",
         k->worst, k->least_cosine);
  show_layers(k, module);
  if (how) die(BAD_INPUT, "the result moves too far: %s", how);
  return 0;
}

int verify_command(const Arguments *a) {
  const double rounding = rounding_tolerance(a->options);
  Check k = {.arguments = a, .tolerance = rounding > 0 ? rounding : 1e-4, .least_cosine = 1};
  char *end = NULL;
  if (a->flag[FLAG_TOLERANCE]) k.tolerance = strtod(a->flag[FLAG_TOLERANCE], &end);
  if ((end && *end) || !(k.tolerance >= 0)) die(BAD_USAGE, "--tolerance takes a number");
  const rx_module *module = load_module(a);
  const rx_model *interpreted = checked(rx_interpret(held.context, module));
  k.function = &interpreted->functions[choose_function(a, interpreted)];
  k.inputs = gather_inputs(a, k.function, 3);
  return rounding > 0 ? compare_with_float32(&k, module)
                      : compare_with_interpreter(&k, module, interpreted);
}
