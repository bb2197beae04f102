// Inputs from files or made up, and results as flat lists of tensors.

#include "cli.h"
#include "os/file.h"

int64_t count_elements(const rx_tensor *tensor) {
  int64_t count = 1;
  for (int i = 0; i < tensor->ndim; i++)
    if (__builtin_mul_overflow(count, tensor->shape[i], &count)) die_of("a tensor is too large");
  return count;
}

static const char *dtype_text(rx_dtype dtype) {
  return text("%s", (const char *)checked(rx_dtype_name(held.context, dtype)));
}

static const char *dims_text(int count, const int64_t *dims, const char *const *names) {
  const char *list = "";
  for (int i = 0; i < count; i++) {
    const char *name = names && names[i] ? names[i] : "?";
    list =
        text("%s%s%s", list, i ? ", " : "", dims[i] < 0 ? name : text("%lld", (long long)dims[i]));
  }
  return text("[%s]", count < 0 ? "..." : list);
}

const char *tensor_type_text(const rx_tensor *tensor) {
  return text("%s %s", dtype_text(tensor->dtype), dims_text(tensor->ndim, tensor->shape, NULL));
}

const char *port_type_text(const rx_port *port) {
  const char *dtype = port->dtype.bits ? dtype_text(port->dtype) : "tensor";
  if (port->kind == RX_VALUE_INT || port->kind == RX_VALUE_FLOAT) return dtype;
  if (port->kind == RX_VALUE_TENSOR || port->kind == RX_VALUE_SHAPE)
    return text("%s %s", port->kind == RX_VALUE_SHAPE ? "shape" : dtype,
                dims_text(port->count, port->dims, port->dim_names));
  return port->kind == RX_VALUE_TUPLE     ? "tuple"
         : port->kind == RX_VALUE_CLOSURE ? "function"
                                          : "any";
}

static rx_value new_tensor(rx_dtype dtype, int ndim, const int64_t *shape) {
  rx_value value = rx_tensor_value(NULL, dtype.code, dtype.bits, ndim, shape);
  value.as.tensor.data = take(count_elements(&value.as.tensor), (dtype.bits + 7) / 8);
  return value;
}

// ---- Inputs. ----

typedef struct {
  const rx_port *port;
  rx_value *value;  // empty until it is given
} Slot;

// Builds the tuples, and lists their leaves in `slots` unless that is NULL. Gives their count.
static int lay_out(const rx_port *ports, int count, rx_value *values, Slot *slots) {
  int n = 0;
  for (int i = 0; i < count; i++) {
    if (ports[i].kind != RX_VALUE_TUPLE) {
      if (slots) slots[n] = (Slot){&ports[i], &values[i]};
      n++;
      continue;
    }
    rx_value *fields = take(ports[i].count, sizeof *fields);
    values[i] = (rx_value){.kind = RX_VALUE_TUPLE, .as.tuple = {fields, ports[i].count}};
    n += lay_out(ports[i].fields, ports[i].count, fields, slots ? slots + n : NULL);
  }
  return n;
}

// Exact for all of int64, which a double is not.
static int64_t integer_at(const rx_tensor *tensor, int64_t at) {
  int64_t value = 0;
  if (tensor->dtype.bits < 64) return (int64_t)rx_get_element(tensor, at);
  memcpy(&value, (const char *)tensor->data + at * sizeof value, sizeof value);
  return value;
}

// NumPy has no bfloat16 or 8-bit floats, so float32 stands in for them.
static rx_value as_tensor(const rx_port *port, const rx_value *given) {
  const rx_tensor *from = &given->as.tensor;
  const bool foreign =
      !is_integral(port->dtype) && port->dtype.code != RX_FLOAT && port->dtype.code != RX_HANDLE;
  if (!foreign || from->dtype.code != RX_FLOAT) return *given;
  const rx_value value = new_tensor(port->dtype, from->ndim, from->shape);
  for (int64_t i = 0, n = count_elements(from); i < n; i++)
    rx_set_element(&value.as.tensor, i, rx_get_element(from, i));
  return value;
}

static rx_value converted(const rx_port *port, const rx_value *given) {
  const rx_tensor *tensor = &given->as.tensor;
  const bool integral = is_integral(tensor->dtype);
  const int64_t count = count_elements(tensor);
  if (port->kind == RX_VALUE_FLOAT && count == 1)
    return (rx_value){.kind = RX_VALUE_FLOAT, .as.real = rx_get_element(tensor, 0)};
  if (port->kind == RX_VALUE_INT && count == 1 && integral)
    return (rx_value){.kind = RX_VALUE_INT, .as.integer = integer_at(tensor, 0)};
  if (port->kind != RX_VALUE_SHAPE || tensor->ndim != 1 || (count && !integral))
    return as_tensor(port, given);
  int64_t *dims = take(count, sizeof *dims);
  for (int64_t i = 0; i < count; i++) dims[i] = integer_at(tensor, i);
  return (rx_value){.kind = RX_VALUE_SHAPE, .as.shape = {dims, count}};
}

// The only tensor of a file, or else the one that has the input's name; or a number for a scalar.
static rx_value read_input(const rx_port *port, const char *word) {
  rx_value value = {.kind = port->kind};
  char *end = NULL;
  if (port->kind == RX_VALUE_INT) value.as.integer = strtoll(word, &end, 10);
  if (port->kind == RX_VALUE_FLOAT) value.as.real = strtod(word, &end);
  if (end && end > word && !*end) return value;
  const rx_named_value *tensors = checked(rx_load_tensors(held.context, word));
  for (const rx_named_value *at = tensors; at->name; at++)
    if (!tensors[1].name || same(at->name, port->name)) return converted(port, &at->value);
  die(BAD_INPUT, "'%s' holds no tensor named '%s'", word, port->name);
}

static const char *after_name(const char *word, const char *name) {
  const size_t length = strlen(name);
  return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

// What the last `--option name=...` says, or NULL.
static const char *size_option(const Arguments *a, const char *option, const char *name) {
  const char *found = NULL;
  for (const char **word = a->all_options; name && *word; word++) {
    const char *sizes = after_name(*word, text("%s=%s", option, name));
    found = sizes ? sizes : found;
  }
  return found;
}

static const int64_t *made_up_dims(const Arguments *a, const rx_port *port, int unknown_dim,
                                   int *ndim) {
  const char *shape = size_option(a, "shape", port->name);
  if (!shape && port->count < 0)
    die(BAD_USAGE, "the rank of '%s' is not known; give the input or its --shape", port->name);
  int64_t *dims = take(shape ? strlen(shape) : (size_t)port->count, sizeof *dims);
  for (*ndim = 0; shape ? *shape : *ndim < port->count; ++*ndim) {
    char *end = NULL;
    const char *name = shape ? NULL : port->dim_names[*ndim];
    const char *given = shape ? shape : size_option(a, "dim", name);
    const bool open = !given || *given == '?';
    dims[*ndim] = !open ? strtoll(given, &end, 10) : *ndim < port->count ? port->dims[*ndim] : -1;
    if (shape) shape = open ? shape + 1 : end;
    if (shape && *shape) shape++;
    if (dims[*ndim] >= 0) continue;
    dims[*ndim] = unknown_dim;
    note("dimension %d (%s) of '%s' is taken as %d; set it with --dim or --shape", *ndim,
         name ? name : "nameless", port->name, unknown_dim);
  }
  return dims;
}

// Floats are the same pseudo-random numbers each time. Integers are 1: a likely index and mask.
static rx_value made_up(const Arguments *a, const rx_port *port, int unknown_dim, uint64_t *seed) {
  if (port->kind == RX_VALUE_INT) return (rx_value){.kind = port->kind, .as.integer = 1};
  if (port->kind == RX_VALUE_FLOAT) return (rx_value){.kind = port->kind, .as.real = 0.5};
  if (port->kind != RX_VALUE_TENSOR && port->kind != RX_VALUE_SHAPE)
    die(BAD_USAGE, "the input '%s' cannot be made up; give it as a .npy file", port->name);
  int ndim = 0;
  const int64_t *dims = made_up_dims(a, port, unknown_dim, &ndim);
  if (port->kind == RX_VALUE_SHAPE) return (rx_value){.kind = port->kind, .as.shape = {dims, ndim}};
  const rx_dtype dtype = port->dtype.bits ? port->dtype : (rx_dtype){RX_FLOAT, 32, 1};
  const rx_value value = new_tensor(dtype, ndim, dims);
  const bool integral = is_integral(dtype);
  for (int64_t i = 0, n = count_elements(&value.as.tensor); i < n; i++) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    rx_set_element(&value.as.tensor, i, integral ? 1 : (double)(*seed >> 40) / (1 << 23) - 1);
  }
  return value;
}

static Slot *first_empty(Slot *slots) {
  while (slots->port && slots->value->kind != RX_VALUE_NONE) slots++;
  return slots->port ? slots : NULL;
}

static const char *input_names(const Slot *slots) {
  const char *names = slots->port ? slots->port->name : "none";
  while (slots->port && (++slots)->port) names = text("%s, %s", names, slots->port->name);
  return names;
}

static Slot *slot_named(Slot *slots, const char *name) {
  while (slots->port && !same(name, slots->port->name)) slots++;
  return slots->port ? slots : NULL;
}

static _Noreturn void no_such_input(const Arguments *a, const char *what, const Slot *slots) {
  die(BAD_INPUT, "%s; the inputs are: %s%s", what, input_names(slots),
      has_suffix(a->operands[0], ".onnx") ? "; an initializer is one only if given a --shape" : "");
}

// A .npz or .pb file may name its tensors. Those that have no input's name fill the rest in order,
// if the name cannot be a mistake: numpy.savez made it up, or the file holds just one.
static void take_file(const Arguments *a, const char *path, Slot *slots, bool named) {
  const rx_named_value *tensors = checked(rx_load_tensors(held.context, path));
  for (const rx_named_value *at = tensors; at->name; at++) {
    Slot *slot = slot_named(slots, at->name);
    if (!slot && tensors[1].name && strncmp(at->name, "arr_", 4) != 0)
      no_such_input(a, text("'%s' holds '%s', which is no input", path, at->name), slots);
    if (named != (slot != NULL)) continue;
    if (named && slot->value->kind != RX_VALUE_NONE)
      die(BAD_USAGE, "the input '%s' is given twice", at->name);
    if (!named) slot = first_empty(slots);
    if (!slot)
      die(BAD_INPUT, "'%s' is one input too many; the inputs are: %s", path, input_names(slots));
    *slot->value = converted(slot->port, &at->value);
  }
}

static void take_operands(const Arguments *a, Slot *slots, bool named) {
  for (const char **word = a->operands + 1; *word; word++) {
    Slot *slot = slots;
    while (slot->port && !after_name(*word, slot->port->name)) slot++;
    if (!slot->port && (has_suffix(*word, ".npz") || has_suffix(*word, ".pb")) &&
        os_exists(*word)) {
      take_file(a, *word, slots, named);
      continue;
    }
    if (named != (slot->port != NULL)) continue;
    if (!named && strchr(*word, '=') && !os_exists(*word))
      no_such_input(a, text("there is no input '%.*s'", (int)strcspn(*word, "="), *word), slots);
    if (named && slot->value->kind != RX_VALUE_NONE)
      die(BAD_USAGE, "the input '%s' is given twice", slot->port->name);
    if (!named) slot = first_empty(slots);
    if (!slot)
      die(BAD_INPUT, "'%s' is one input too many; the inputs are: %s", *word, input_names(slots));
    *slot->value = read_input(slot->port, named ? after_name(*word, slot->port->name) : *word);
  }
}

// Tensors go to the inputs of their names. Those that `run -o` wrote fill the rest in order.
static void take_params(const rx_named_value *params, Slot *slots, bool named) {
  for (; params && params->name; params++) {
    Slot *slot = slot_named(slots, params->name);
    if (named != (slot != NULL) || (!named && strncmp(params->name, "output", 6) != 0)) continue;
    if (!named) slot = first_empty(slots);
    if (!slot) die(BAD_INPUT, "--params holds more results than the function has inputs left");
    if (slot->value->kind == RX_VALUE_NONE) *slot->value = converted(slot->port, &params->value);
  }
}

// A function may change its inputs in place, and files are mapped read-only.
static void make_writable(rx_value *value) {
  const rx_tensor *tensor = &value->as.tensor;
  if (value->kind != RX_VALUE_TENSOR) return;
  const rx_value copy = new_tensor(tensor->dtype, tensor->ndim, tensor->shape);
  memcpy(copy.as.tensor.data, tensor->data,
         count_elements(tensor) * ((tensor->dtype.bits + 7) / 8));
  *value = copy;
}

const rx_value *gather_inputs(const Arguments *a, const rx_function *function, int unknown_dim) {
  rx_value *inputs = take(function->n_inputs, sizeof *inputs);
  Slot *slots =
      take(lay_out(function->inputs, function->n_inputs, inputs, NULL) + 1, sizeof *slots);
  lay_out(function->inputs, function->n_inputs, inputs, slots);
  const char *path = a->flag[FLAG_PARAMS];
  const rx_named_value *params = path ? checked(rx_load_safetensors(held.context, path)) : NULL;
  take_operands(a, slots, true);
  take_params(params, slots, true);
  take_operands(a, slots, false);
  take_params(params, slots, false);
  uint64_t seed = 1;
  for (const Slot *slot = slots; slot->port; slot++) {
    if (slot->value->kind != RX_VALUE_NONE)
      make_writable(slot->value);
    else if (unknown_dim)
      *slot->value = made_up(a, slot->port, unknown_dim, &seed);
    else
      die(BAD_INPUT, "the input '%s' (%s) was not given; the inputs of '%s' are: %s",
          slot->port->name, port_type_text(slot->port), function->name, input_names(slots));
  }
  return inputs;
}

// ---- Results. ----

static rx_value leaf_tensor(const rx_value *value, const rx_port *port) {
  if (value->kind == RX_VALUE_SHAPE)
    return rx_tensor_value((void *)value->as.shape.dims, RX_INT, 64, 1, &value->as.shape.ndim);
  if (value->kind != RX_VALUE_INT && value->kind != RX_VALUE_FLOAT) return *value;
  const bool real = value->kind == RX_VALUE_FLOAT;
  const rx_dtype widest = {real ? RX_FLOAT : RX_INT, 64, 1};
  const rx_value scalar = new_tensor(port && port->dtype.bits ? port->dtype : widest, 0, NULL);
  if (real)
    rx_set_element(&scalar.as.tensor, 0, value->as.real);
  else
    memcpy(scalar.as.tensor.data, &value->as.integer, (scalar.as.tensor.dtype.bits + 7) / 8);
  return scalar;
}

// Fills `leaves` unless that is NULL, and gives their count. `port` is NULL within an untyped
// value.
static int flatten(const rx_value *value, const rx_port *port, const char *name,
                   rx_named_value *leaves) {
  if (value->kind == RX_VALUE_NONE) return 0;
  if (value->kind != RX_VALUE_TUPLE) {
    if (leaves) *leaves = (rx_named_value){name, leaf_tensor(value, port)};
    return 1;
  }
  int n = 0;
  for (int i = 0; i < value->as.tuple.count; i++) {
    const rx_port *field = port && port->fields && i < port->count ? &port->fields[i] : NULL;
    n += flatten(&value->as.tuple.fields[i], field, field ? field->name : text("%s_%d", name, i),
                 leaves ? leaves + n : NULL);
  }
  return n;
}

rx_named_value *flatten_result(const rx_value *result, const rx_port *port, int *count) {
  rx_named_value *leaves = take(flatten(result, port, port->name, NULL), sizeof *leaves);
  *count = flatten(result, port, port->name, leaves);
  return leaves;
}
