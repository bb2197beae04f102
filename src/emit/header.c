// The header that a C or C++ program includes to call a built model.
#include <ctype.h>

#include "emit/descriptor.h"

static const char *capitals(Ctx *c, const char *name) {
  char *text = (char *)format(c, "%s", c_identifier(c, name));
  for (char *at = text; *at; at++) *at = (char)toupper((unsigned char)*at);
  return text;
}

// Text that cannot end a line comment or continue it onto the next line.
static const char *harmless(Ctx *c, const char *text) {
  char *copy = (char *)format(c, "%s", text);
  for (char *at = copy; *at; at++)
    if (*at < ' ' || *at > '~' || *at == '\\' || *at == '?') *at = '_';
  return copy;
}

static void document_port(Ctx *c, Text *out, const char *role, const rx_port *port, int indent) {
  static const char *const kinds[] = {
      [RX_VALUE_TENSOR] = "tensor", [RX_VALUE_SHAPE] = "shape", [RX_VALUE_INT] = "scalar",
      [RX_VALUE_FLOAT] = "scalar",  [RX_VALUE_TUPLE] = "tuple", [RX_VALUE_CLOSURE] = "function",
      [RX_VALUE_ANY] = "any value"};
  put(c, out, "  // %*s%s %s: ", indent, "", role, harmless(c, port->name));
  if (port->dtype.bits)
    put(c, out, "%s ", dtype_name(c, DTYPE(port->dtype.code, port->dtype.bits)));
  put(c, out, "%s", kinds[port->kind]);
  for (int i = 0; port->dims && i < port->count; i++) {
    const char *name = port->dim_names[i] ? harmless(c, port->dim_names[i]) : "any";
    put(c, out, "%s%s%s", i ? ", " : " [",
        port->dims[i] < 0 ? name : format(c, "%lld", (long long)port->dims[i]),
        i == port->count - 1 ? "]" : "");
  }
  put(c, out, "\n");
  for (int i = 0; port->fields && i < port->count; i++)
    document_port(c, out, format(c, "field %d,", i), &port->fields[i], indent + 2);
}

static void put_functions(Ctx *c, Text *out, const rx_model *model) {
  Map taken = {0};
  put(c, out, "// The functions, as rx_call numbers them.\nenum {\n");
  for (int i = 0; i < model->n_functions; i++) {
    const rx_function *function = &model->functions[i];
    for (int input = 0; input < function->n_inputs; input++)
      document_port(c, out, format(c, "input %d,", input), &function->inputs[input], 0);
    document_port(c, out, "output,", function->output, 0);
    Ref name = str(c, capitals(c, format(c, "%s_%s", model->name, function->name)));
    while (map_get(&taken, name)) name = str(c, format(c, "%s_%d", str_of(name), i));
    map_put(c, &taken, name, name);
    put(c, out, "  %s = %d,\n", str_of(name), i);
  }
  put(c, out, "};\n\n");
}

const char *emit_header(Ctx *c, const Descriptor *descriptor, const char *api) {
  const rx_model *model = &descriptor->model;
  const char *name = model->name;
  Text out = {0};
  put(c, &out,
      "// The model '%s', built by relaxc for %s.\n//\n"
      "//   rx_instance *instance = rx_create(&" MODEL_SYMBOL_PREFIX
      "%s, options, error, sizeof error);\n"
      "//   rx_value output = {0};\n"
      "//   if (rx_call(instance, function, inputs, n_inputs, &output)) puts(rx_error(instance));\n"
      "//   rx_release(&output);\n"
      "//   rx_destroy(instance);\n",
      name, model->target, name);
  if (descriptor->weights_file)
    put(c, &out, "//\n// Keep %s beside the library or program, or set rx_options.weights_path.\n",
        harmless(c, descriptor->weights_file));
  put(c, &out, "#ifndef RX_BUILT_%s_H\n#define RX_BUILT_%s_H\n\n", name, name);
  if (descriptor->workspace_bytes)
    put(c, &out,
        "// The model uses no heap: give each instance this much memory as rx_options.workspace, "
        "and\n"
        "// release each result before the next call.\n#define %s_WORKSPACE_BYTES %lld\n\n",
        capitals(c, name), (long long)descriptor->workspace_bytes);
  if (model->n_functions) put_functions(c, &out, model);
  put(c, &out,
      "#ifdef __cplusplus\nextern \"C\"\n#else\nextern\n#endif\n"
      "%sconst struct rx_model " MODEL_SYMBOL_PREFIX "%s;\n\n#endif\n\n%s",
      descriptor->import_attribute ? descriptor->import_attribute : "", name, api);
  return text_of(&out);
}
