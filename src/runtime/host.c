// Calls to the functions that the host has registered.
#include "runtime/instance.h"

// Whether `owner` belongs to one of `values`, and so is no reference that the host could give away.
static bool rt_is_lent(const rx_owner *owner, int64_t count, const rx_value *values, int depth) {
  for (int64_t i = 0; i < count; i++) {
    const rx_value *value = &values[i];
    if (value->owner == owner ||
        (rt_has_fields(value) && depth < RT_MAX_RANK &&
         rt_is_lent(owner, value->as.tuple.count, value->as.tuple.fields, depth + 1)))
      return true;
  }
  return false;
}

// The functions of TVM's virtual machine that scripts call by name, unless the host has its own.
typedef struct {
  const char *name;
  rt_builtin run;
  int count;
} rt_standard;

static const rt_standard *rt_find_standard(const char *name) {
  static const rt_standard standard[] = {
      {"vm.builtin.copy", rt_identity, 1},
      {"vm.builtin.null_value", rt_null_value, 0},
      {"vm.builtin.reshape", rt_view, 2},
      {"vm.builtin.shape_of", rt_shape_of, 1},
      {"vm.builtin.tensor_to_shape", rt_tensor_to_shape, 1},
  };
  for (size_t i = 0; i < sizeof standard / sizeof *standard; i++)
    if (strcmp(standard[i].name, name) == 0) return &standard[i];
  return NULL;
}

static int rt_call_standard(rt_thread *t, const char *name, int64_t count, const rx_value *args,
                            rx_value *out) {
  const rt_standard *standard = rt_find_standard(name);
  if (!standard) return rt_fail(t, "the host has registered no function named '%s'", name);
  if (count != standard->count) return rt_fail(t, "%s takes %d arguments", name, standard->count);
  rx_value padded[4] = {{0}};
  for (int64_t k = 0; k < count; k++) padded[k] = args[k];
  return standard->run(t, padded, out);
}

// A function named "*" serves the names that nothing else does.
static const rx_host_function *rt_find_host(const rt_thread *t, const char *name) {
  const rx_options *options = &t->instance->options;
  const rx_host_function *fallback = NULL;
  for (int32_t i = 0; i < options->n_host_functions; i++) {
    const rx_host_function *function = &options->host_functions[i];
    if (strcmp(function->name, name) == 0) return function;
    if (strcmp(function->name, "*") == 0) fallback = function;
  }
  return rt_find_standard(name) ? NULL : fallback;
}

static int rt_call_found(rt_thread *t, const rx_host_function *function, const char *name,
                         int64_t count, const rx_value *args, rx_value *out) {
  rx_value result = {0};
  const char *message = NULL;
  rt_count_call(&t->instance->options, -1);  // the host may wait, or call another model
  const rx_status failed = function->call(function->user, args, (int32_t)count, &result, &message);
  rt_count_call(&t->instance->options, 1);
  const int status = failed ? rt_fail(t, "%s: %s", name, message ? message : "failed")
                            : rt_import(t, &result, true, "the result of a host function", out);
  if (result.owner && !rt_is_lent(result.owner, count, args, 0)) rx_release(&result);
  return status;
}

RT_API int rt_call_host(rt_thread *t, const char *name, int64_t count, const rx_value *args,
                        rx_value *out) {
  const rx_host_function *function = rt_find_host(t, name);
  if (!function) return rt_call_standard(t, name, count, args, out);
  if (strcmp(function->name, "*") != 0) return rt_call_found(t, function, name, count, args, out);
  // That one is told the name first.
  rx_value named = {0};
  rx_value *fields = rt_blank_tuple(t, count + 1, &named);
  if (!fields) return 1;
  fields[0] = (rx_value){RX_VALUE_STRING, NULL, {.string = name}};
  for (int64_t i = 0; i < count; i++) rt_share(&args[i], &fields[i + 1]);
  const int status = rt_call_found(t, function, name, count + 1, fields, out);
  rx_release(&named);
  return status;
}

// The operators take a name and a tuple.
RT_API int rt_call_pure_packed(rt_thread *t, const rx_value *args, rx_value *out) {
  if (args->kind == RX_VALUE_CLOSURE) return rt_invoke_closure(t, args, out);
  return rt_expect(t, &args[0], RX_VALUE_STRING, (rx_dtype){0}, -1, "the function") ||
         rt_expect(t, &args[1], RX_VALUE_TUPLE, (rx_dtype){0}, -1, "the arguments") ||
         rt_call_host(t, args->as.string, args[1].as.tuple.count, args[1].as.tuple.fields, out);
}

// Calls with copies of the constants that may be written to: those at `indices`, or all if that is
// NULL. `operands` receives what was passed, and then the same as the host saw it: such a tensor
// has no owner.
static int rt_call_writing(rt_thread *t, const rx_value *args, const rx_value *indices,
                           rx_value *operands, rx_value *out) {
  if (rt_expect(t, &args[1], RX_VALUE_TUPLE, (rx_dtype){0}, -1, "the arguments")) return 1;
  const rx_value *given = args[1].as.tuple.fields;
  const int64_t count = args[1].as.tuple.count;
  rx_value *fields = rt_blank_tuple(t, 2 * count, operands);
  if (!fields) return 1;
  // Any other callee may keep its arguments, and so needs their owners.
  const bool is_hosts = args->kind == RX_VALUE_STRING && rt_find_host(t, args->as.string);
  for (int64_t i = 0; i < count; i++) {
    bool written = !indices;
    for (int64_t k = 0; indices && k < indices->as.tuple.count; k++)
      written |= indices->as.tuple.fields[k].as.integer == i;
    if (!written)
      rt_share(&given[i], &fields[i]);
    else if (rt_writable(t, &given[i], &fields[i]))
      return 1;
    if (written && given[i].kind == RX_VALUE_TENSOR && is_hosts)
      fields[count + i] = (rx_value){RX_VALUE_TENSOR, NULL, fields[i].as};
    else
      rt_share(&fields[i], &fields[count + i]);
  }
  const rx_value call[] = {*args, {RX_VALUE_TUPLE, NULL, {.tuple = {fields + count, count}}}};
  return rt_call_pure_packed(t, call, out);
}

RT_API int rt_call_packed(rt_thread *t, const rx_value *args, rx_value *out) {
  rx_value operands = {0};
  const int status = rt_call_writing(t, args, NULL, &operands, out);
  rx_release(&operands);
  return status;
}

// An output is the operand at its index; only for an index of -1 is it what the host returned.
static int rt_gather_outputs(rt_thread *t, const rx_value *indices, const rx_value *operands,
                             const rx_value *result, rx_value *out) {
  const int64_t count = indices->as.tuple.count;
  rx_value *outputs = count == 1 ? out : rt_blank_tuple(t, count, out);
  for (int64_t i = 0; outputs && i < count; i++) {
    const int64_t index = indices->as.tuple.fields[i].as.integer;
    if (index < 0 && rt_expect(t, result, RX_VALUE_TUPLE, (rx_dtype){0}, count, "the result")) {
      rx_release(out);
      return 1;
    }
    rt_share(index < 0 ? &result->as.tuple.fields[i] : &operands->as.tuple.fields[index],
             &outputs[i]);
  }
  return !outputs;
}

RT_API int rt_call_inplace_packed(rt_thread *t, const rx_value *args, rx_value *out) {
  rx_value operands = {0}, result = {0};
  const int status = rt_call_writing(t, args, &args[2], &operands, &result) ||
                     rt_gather_outputs(t, &args[2], &operands, &result, out);
  rx_release(&result);
  rx_release(&operands);
  return status;
}
