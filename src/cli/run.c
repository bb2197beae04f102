// `run`.
#include <errno.h>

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
