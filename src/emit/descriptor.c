#include "emit/descriptor.h"

static int port_kind(Ref type) {
  switch (type->kind) {
    case K_TENSOR_TYPE:
      return RX_VALUE_TENSOR;
    case K_SHAPE_TYPE:
      return RX_VALUE_SHAPE;
    case K_TUPLE_TYPE:
      return RX_VALUE_TUPLE;
    case K_FUNC_TYPE:
      return RX_VALUE_CLOSURE;
    case K_PRIM_TYPE:
      return is_float(type->dtype) ? RX_VALUE_FLOAT : RX_VALUE_INT;
    default:
      return RX_VALUE_ANY;
  }
}

static void describe_dims(Ctx *c, Ref type, rx_port *port) {
  port->count = rank_of(type);
  if (port->count <= 0) return;
  const Ref known = dims_of(type);
  int64_t *dims = alloc_kept(c, port->count, sizeof *dims);
  const char **names = alloc_kept(c, port->count, sizeof *names);
  for (int i = 0; i < port->count; i++) {
    const Ref dim = known ? known->kid[i] : NONE;
    dims[i] = dim->kind == K_INT ? dim->i : -1;
    if (known && dim->kind != K_INT)
      names[i] = dim->kind == K_SYM ? name_of(dim) : kept_text(c, show(c, dim));
  }
  port->dims = dims;
  port->dim_names = names;
}

// `field_names` is a list of strings, or NULL.
static rx_port describe_type(Ctx *c, const char *name, Ref type, Ref field_names) {
  rx_port port = {.name = kept_text(c, name), .kind = port_kind(type), .count = -1};
  if (type->kind == K_TENSOR_TYPE || type->kind == K_PRIM_TYPE) {
    const DType dtype = dtype_of(type);
    port.dtype = (rx_dtype){dtype_code(dtype), dtype_bits(dtype), dtype_lanes(dtype)};
  }
  if (type->kind == K_TENSOR_TYPE || type->kind == K_SHAPE_TYPE) describe_dims(c, type, &port);
  if (type->kind != K_TUPLE_TYPE) return port;
  rx_port *fields = alloc_kept(c, type->n, sizeof *fields);
  EACH (field, type) {
    const char *field_name =
        field_names ? str_of(field_names->kid[field_at]) : format(c, "%s_%d", name, field_at);
    fields[field_at] = describe_type(c, field_name, field, NULL);
  }
  port.count = type->n;
  port.fields = fields;
  return port;
}

static bool is_strings(Ref list, int count) {
  if (!list || list->n != count) return false;
  EACH (name, list)
    if (name->kind != K_STR) return false;
  return true;
}

static rx_function describe_function(Ctx *c, const char *name, Ref func) {
  const Ref params = func->kid[FUNC_PARAMS], result = func->kid[FUNC_RESULT];
  rx_port *ports = alloc_kept(c, params->n + 1, sizeof *ports);
  EACH (param, params) ports[param_at] = describe_type(c, name_of(param), type_of(c, param), NULL);
  const Ref names = attr(func, "output_names");
  const bool per_field = result->kind == K_TUPLE_TYPE && is_strings(names, result->n);
  const char *whole = !per_field && is_strings(names, 1) ? str_of(names->kid[0]) : "output";
  ports[params->n] = describe_type(c, whole, result, per_field ? names : NULL);
  return (rx_function){name, params->n, ports, &ports[params->n]};
}

static const char *const *describe_metadata(Ctx *c, Ref module) {
  const Ref pairs = dict_get(module->kid[MODULE_ATTRS], "metadata");
  const int n = pairs && pairs->kind == K_DICT && is_strings(pairs, pairs->n) ? pairs->n : 0;
  const char **metadata = alloc_kept(c, n + 1, sizeof *metadata);
  for (int i = 0; i < n; i++) metadata[i] = str_of(pairs->kid[i]);
  return metadata;
}

rx_model describe_module(Ctx *c, Ref module) {
  const Ref funcs = module->kid[MODULE_FUNCS];
  rx_function *functions = alloc_kept(c, funcs->n / 2, sizeof *functions);
  rx_model model = {.version = RX_MODEL_VERSION, .size = sizeof model, .functions = functions};
  EACH (func, funcs) {
    // A region for a back end has a symbol, but it is the back end's and not the model's.
    if (func->kind != K_FUNC || !is_public(func) || attr(func, "Codegen")) continue;
    functions[model.n_functions++] = describe_function(c, str_of(funcs->kid[func_at - 1]), func);
  }
  model.metadata = describe_metadata(c, module);
  return model;
}

// ---- The same as C. At file scope, compound literals are static. ----

static void put_ports(Ctx *c, Text *out, const rx_port *ports, int count, int indent) {
  put(c, out, count > 0 && ports ? "(const rx_port[]){" : "0");
  if (count <= 0 || !ports) return;
  for (const rx_port *port = ports; port < ports + count; port++) {
    put(c, out, "\n%*s{%s, %d, {%d, %d, %d}, %d, ", indent, "", c_string(c, port->name), port->kind,
        port->dtype.code, port->dtype.bits, port->dtype.lanes, port->count);
    Text dims = {0}, names = {0};
    for (int i = 0; port->dims && i < port->count; i++) {
      const char *name = port->dim_names[i];
      put(c, &dims, "%s%lld", i ? ", " : "", (long long)port->dims[i]);
      put(c, &names, "%s%s", i ? ", " : "", name ? c_string(c, name) : "0");
    }
    if (dims.n)
      put(c, out, "(const int64_t[]){%s}, (const char *const[]){%s}, ", dims.at, names.at);
    else
      put(c, out, "0, 0, ");
    put_ports(c, out, port->fields, port->count, indent + 2);
    put(c, out, "},");
  }
  put(c, out, "}");
}

static const char *entry_symbol(Ctx *c, const Program *program, const char *name) {
  for (int i = 0; i < program->entries.n; i++)
    if (same(program->entries.at[i].name, name)) return program->entries.at[i].symbol;
  fail(c, "internal error: the public function '%s' was lost during the build", name);
}

// Each table ends in a row of zeros, since C has no empty arrays.
static void put_tables(Ctx *c, Text *out, const Program *program, const rx_model *model) {
  put(c, out, "static const rx_function descriptor_functions[] = {\n");
  for (int i = 0; i < model->n_functions; i++) {
    const rx_function *function = &model->functions[i];
    put(c, out, "  {%s, %d, ", c_string(c, function->name), function->n_inputs);
    put_ports(c, out, function->inputs, function->n_inputs, 4);
    put(c, out, ", ");
    put_ports(c, out, function->output, 1, 4);
    put(c, out, "},\n");
  }
  put(c, out, "  {0, 0, 0, 0}};\nstatic const rt_function descriptor_entries[] = {");
  for (int i = 0; i < model->n_functions; i++)
    put(c, out, "%s, ", entry_symbol(c, program, model->functions[i].name));
  put(c, out, "0};\nstatic const rx_kernel descriptor_kernels[] = {\n");
  for (int i = 0; i < program->kernels.n; i++) {
    const Emitted *kernel = &program->kernels.at[i];
    put(c, out, "  {%s, %s},\n", c_string(c, kernel->name),
        c_string(c, kernel->source ? kernel->source : ""));
  }
  put(c, out, "  {0, 0}};\nstatic const char *const descriptor_metadata[] = {");
  for (const char *const *text = model->metadata; *text; text++)
    put(c, out, "%s, ", c_string(c, *text));
  put(c, out, "0};\n");
}

static void put_texts(Ctx *c, Text *out, const Texts *texts) {
  put(c, out, "   (const char *const[]){");
  for (int i = 0; i < texts->n; i++) put(c, out, "%s, ", c_string(c, texts->at[i]));
  put(c, out, "0},\n");
}

// No tensor is cut. OpenCL promises buffers of this size, whatever the device.
static void put_weight_ends(Ctx *c, Text *out, const Program *program) {
  enum { SURE_BYTES = 128 << 20 };
  put(c, out, "  (const int64_t[]){");
  int64_t start = 0;
  for (int i = 0; i < program->weights.n; i++) {
    const Weight *w = &program->weights.at[i];
    if (w->size && w->offset > start && w->offset + w->size - start > SURE_BYTES)
      put(c, out, "%lld, ", (long long)(start = w->offset));
  }
  put(c, out, "%lld, 0},\n", (long long)program->weight_bytes);
}

static void put_devices(Ctx *c, Text *out, const Program *program) {
  for (int i = 0; i < program->devices.n; i++)
    put(c, out, "_Alignas(64) static const char descriptor_code%d[] =\n%s;\n", i,
        c_bytes(c, program->devices.at[i]->code));
  put(c, out, "static const rt_device_program descriptor_devices[] = {\n");
  for (int i = 0; i < program->devices.n; i++) {
    const DeviceCode *device = program->devices.at[i];
    put(c, out, "  {%s, rt_%s, %d, %d, descriptor_code%d,\n", c_string(c, device->name),
        device->kind, device->id, device->entries.n, i);
    put_texts(c, out, &device->entries);
    put_texts(c, out, &device->messages);
    put_weight_ends(c, out, program);
    put(c, out, "  },\n");
  }
  put(c, out, "  {0, 0, 0, 0, 0, 0, 0, 0}};\n");
}

const char *emit_descriptor(Ctx *c, const Program *program, const Descriptor *d) {
  const char *file = c_string(c, d->weights_file ? d->weights_file : "");
  const char *name = d->model.name;
  Text out = {0};
  put_tables(c, &out, program, &d->model);
  put_devices(c, &out, program);
  put(c, &out,
      "static const rt_program descriptor_program = {\n"
      "  .entries = descriptor_entries, .cpu_features = %s,\n"
      "  .devices = descriptor_devices, .n_devices = %d, .after_failure = %s,\n"
      "  .weights = %s, .weights_file = %s,\n"
      "  .weights_identity = {0x%016llxULL, 0x%016llxULL}, %s};\n\n",
      c_string(c, d->cpu_features), program->devices.n,
      program->has_workers ? "rt_warn_workers" : "0", d->weights ? d->weights : "0",
      d->weights_file ? file : "0", (unsigned long long)d->identity[0],
      (unsigned long long)d->identity[1], d->more_members ? d->more_members : "");
  const char *members = format(
      c,
      "  .version = RX_MODEL_VERSION, .size = sizeof(rx_model), .name = \"%s\", .target = %s,\n"
      "  .n_functions = %d, .functions = descriptor_functions,\n"
      "  .n_kernels = %d, .kernels = descriptor_kernels,\n"
      "  .metadata = descriptor_metadata, .weight_bytes = %lld, .program = &descriptor_program,\n"
      "  .create = rt_create, .destroy = rt_destroy, .call = rt_call, .error = rt_error",
      name, c_string(c, d->model.target), d->model.n_functions, program->kernels.n,
      (long long)program->weight_bytes);
  // A copy, since not every system lets a symbol have two names.
  put(c, &out,
      "%s const rx_model " MODEL_SYMBOL_PREFIX
      "%s = {\n%s};\n"
      "#ifdef RT_SHARED  // the names that the loader looks for\n"
      "RT_EXPORT const rx_model " DESCRIPTOR_SYMBOL
      " = {\n%s};\n"
      "RT_EXPORT const char " WEIGHTS_FILE_SYMBOL
      "[] = %s;\n"
      "#endif\n",
      d->is_hidden ? "RT_HIDDEN" : "RT_EXPORT", name, members, members, file);
  return text_of(&out);
}
