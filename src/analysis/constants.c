#include "analysis/constants.h"

#include "ir/tir/threads.h"

int count_inputs(Ctx *c, Ref func) {
  Ref count = attr(func, "num_input");
  const int n = func->kid[FUNC_PARAMS]->n;
  if (!count) return -1;
  if (count->kind != K_INT || count->i < 0 || count->i > n)
    fail_at(c, func->pos, "num_input is %s, but must be an integer from 0 to %d", show(c, count),
            n);
  return (int)count->i;
}

bool calls_run_once(const Mod *m, Ref value) {
  if (value->kind != K_CALL || value->kid[CALL_CALLEE]->kind != K_GLOBAL) return false;
  Ref func = mod_get(m, value->kid[CALL_CALLEE]);
  return func && func->kind == K_FUNC && attr(func, RUN_ONCE);
}

bool is_weight(const Builder *b, Ref atom) {
  Ref value = value_of(b, atom);
  if (value->kind == K_ITEM) return calls_run_once(b->mod, value_of(b, value->kid[ITEM_TUPLE]));
  return value->kind == K_CONST;
}

// The kernels that `e` names, and those that they call in turn, as a list. NONE stands for a global
// that is no kernel.
static Ref kernels_reached(const Mod *m, Ref e) {
  Refs found = {0};
  for (int i = -1; i < found.n; i++)
    EACH (callee, find_all(m->c, i < 0 ? e : found.at[i], K_GLOBAL)) {
      Ref kernel = mod_get(m, callee);
      if (!kernel || kernel->kind != K_KERNEL) kernel = NONE;
      if (refs_find(&found, kernel) < 0) PUSH(m->c, &found, kernel);
    }
  return list_of(m->c, &found);
}

static bool uses_intrinsic(Ctx *c, Ref e, Intrinsic id) {
  EACH (use, find_all(c, e, K_INTRIN))
    if (use->i == id) return true;
  return false;
}

static bool calls_out(const Mod *m, Ref value) {
  EACH (kernel, kernels_reached(m, value))
    if (kernel == NONE || attr(kernel, DEVICE) || uses_intrinsic(m->c, kernel, I_CALL_PACKED) ||
        uses_intrinsic(m->c, kernel, I_CALL_EXTERN))
      return true;
  return false;
}

bool may_fail(const Mod *m, Ref value) {
  Ctx *c = m->c;
  if (!op_of(value)) return false;
  Ref kernels = kernels_reached(m, value);
  if (kernels->n) return find_all(c, kernels, K_ASSERT)->n || uses_intrinsic(c, kernels, I_CHECKED);
  if (op_of(value)->builtin) return false;
  Builder side = begin_function(mod_open(c, NULL), NULL);
  emit_atom(&side, emit_definition(&side, value));
  for (int i = 0; i < side.bindings.n; i++)
    if (may_fail(side.mod, bound_value(side.bindings.at[i]))) return true;
  return false;
}

bool is_self_contained(const Mod *m, Ref value) {
  static const char *const builtins[] = {"tensor_to_shape", "shape_to_tensor"};
  static const char *const markers[] = {"builtin.stop_lift_params", "hint_on_device", "to_vdevice",
                                        "call_dps_packed"};
  const Op *op = op_of(value);
  if (!op || calls_out(m, value)) return false;
  if (is_call(value, "call_tir")) return true;
  if (starts_with(op->name, "ccl.") || starts_with(op->name, "dist.")) return false;
  for (int i = 0; i < COUNT(builtins); i++)
    if (same(op->name, builtins[i])) return true;
  for (int i = 0; i < COUNT(markers); i++)
    if (same(op->name, markers[i])) return false;
  return !op->builtin;
}

double fixed_size(Ref type, bool in_bytes) {
  double size = 0;
  if (type->kind == K_TUPLE_TYPE) {
    EACH (field, type) {
      const double part = fixed_size(field, in_bytes);
      if (part < 0) return -1;
      size += part;
    }
    return size;
  }
  if (type->kind != K_TENSOR_TYPE || !dtype_of(type) || !is_static(dims_of(type))) return -1;
  if (type->kid[TENSOR_VDEVICE] != NONE) return -1;
  size = in_bytes ? dtype_bytes(dtype_of(type)) : 1;
  EACH (dim, dims_of(type)) size *= (double)dim->i;
  return size;
}

bool is_large(Ref type) {
  enum { LARGEST_SMALL = 16384 };
  return fixed_size(type, false) > LARGEST_SMALL;
}

bool expands_codes(Ctx *c, Ref value, Ref type) {
  if (!is_tensor(type) || !is_large(type)) return false;
  if (is_call(value, "dequantize") || is_call(value, "relaxc.unpack_bits")) return true;
  double code_bytes = 0, other_bytes = 0;
  EACH (x, list_join(c, find_all(c, value, K_CONST), find_all(c, value, K_VAR))) {
    const bool is_codes = is_tensor(x) && is_integer(dtype_of(x)) && dtype_bits(dtype_of(x)) <= 8;
    *(is_codes ? &code_bytes : &other_bytes) += fixed_size(type_of(c, x), true);
  }
  return is_float(dtype_of(type)) && code_bytes > other_bytes &&
         fixed_size(type, true) > 1.5 * (code_bytes + other_bytes);
}

ValueStage stage_of(Mod *m, const Map *written, const Map *stages, Ref binding) {
  Ref value = bound_value(binding);
  if (is_call(value, "builtin.stop_lift_params") || value->kind == K_FUNC) return AT_RUN_TIME;
  ValueStage stage = WEIGHT_FREE;
  EACH (input, free_vars(m->c, LIST(m->c, value, type_of(m->c, bound_var(binding))))) {
    const ValueStage known = (ValueStage)map_int(stages, input);
    if (known == AT_RUN_TIME) return AT_RUN_TIME;
    if (input->kind == K_VAR && known == FROM_WEIGHTS) stage = FROM_WEIGHTS;
  }
  return is_movable(m, written, binding) ? stage : AT_RUN_TIME;
}

Map find_stages(Mod *m, const Map *written, Ref func) {
  Ctx *c = m->c;
  Map stages = {0};
  const int inputs = count_inputs(c, func);
  EACH (param, func->kid[FUNC_PARAMS])
    if (inputs >= 0 && param_at >= inputs) map_put_int(c, &stages, param, FROM_WEIGHTS);
  EACH (binding, find_all(c, func, K_BIND)) {
    Ref value = bound_value(binding);
    ValueStage stage = stage_of(m, written, &stages, binding);
    if (stage == WEIGHT_FREE && (calls_run_once(m, value) || find_all(c, value, K_CONST)->n))
      stage = FROM_WEIGHTS;
    map_put_int(c, &stages, bound_var(binding), stage);
  }
  return stages;
}

Map find_stages_of_constants(Mod *m, const Map *written, Ref func) {
  return find_stages(m, written, with_attr(m->c, func, "num_input", NULL));
}
