// Products take float16 operands, and what follows them stays in float16 while all its operands
// are. Whatever leaves a dataflow block keeps its type.
#include <math.h>

#include "ops/axes.h"
#include "passes/common/functions.h"

typedef struct {
  Ref totals;  // the dtype in which products give their results
  Ref narrow_params;
} Options;

static bool is_product(Ref value) {
  const Op *op = op_of(value);
  const bool multiplies = op && (same(op->name, "matmul") || strstr(op->name, "nn.conv"));
  return multiplies && dtype_of(operand(value, 0)) == F32 && dtype_of(operand(value, 1)) == F32;
}

// Elementwise work, moves and pools. An operator that is told its dtype is none of them.
static bool follows_operands(Ctx *c, Ref value) {
  const Op *op = op_of(value);
  if (!op || op->builtin) return false;
  const Signature *signature = signature_of(c, op);
  if (find_param(signature, "dtype") >= 0 || find_param(signature, "out_dtype") >= 0) return false;
  return op->scalar || (op->flags & MOVES) || find_param(signature, "pool_size") >= 0;
}

static bool fits_float16(Ctx *c, Ref constant) {
  const double largest = 65504;
  const int64_t n = element_count(c, dims_of(constant));
  for (int64_t i = 0; i < n; i++) {
    float element;
    memcpy(&element, constant->bytes->data + i * sizeof element, sizeof element);
    if (fabsf(element) > largest) return false;
  }
  return true;
}

// Whether each float32 tensor that `old` stood for is now float16, or is a constant that can be.
static bool can_be_narrow(Ctx *c, Ref old, Ref now) {
  if (old->kind == K_CONST) return dtype_of(old) != F32 || fits_float16(c, old);
  if (old->kind == K_VAR) return can_be_narrow(c, type_of(c, old), type_of(c, now));
  if (old->kind == K_TENSOR_TYPE) return now->dtype != F32 && now->dtype != VOID;
  if (old->kind != K_LIST && old->kind != K_TUPLE && old->kind != K_TUPLE_TYPE) return true;
  EACH (part, old)
    if (!can_be_narrow(c, part, now->kid[part_at])) return false;
  return true;
}

static Ref conversion(Ctx *c, Ref x, DType dtype) {
  return dtype_of(x) == dtype ? x : CALL_OP(c, "astype", x, dtype_node(c, dtype));
}

static Ref narrowed(Ctx *c, Ref e, void *builder) {
  if (e->kind == K_LIST || e->kind == K_TUPLE) return map_kids(c, e, narrowed, builder);
  return is_tensor(e) && dtype_of(e) == F32 ? emit(builder, conversion(c, e, F16), NULL) : e;
}

// An atom with the dtypes of `type`, as a value still to be bound.
static Ref restored(Builder *b, Ref x, Ref type) {
  Ctx *c = b->c;
  if (is_tensor(type) && dtype_of(type)) return conversion(c, x, dtype_of(type));
  if (type->kind != K_TUPLE_TYPE || fits(c, type_of(c, x), type) != NO) return x;
  Refs fields = {0};
  EACH (field, type) PUSH(c, &fields, emit_atom(b, restored(b, emit_item(b, x, field_at), field)));
  return tuple(c, fields.n, fields.at);
}

static Ref with_old_operands(Builder *b, Ref old, Ref value) {
  Ctx *c = b->c;
  Map back = {0};
  EACH (var, free_vars(c, old)) {
    if (var->kind != K_VAR) continue;
    Ref now = renamed(b, var);
    map_put(c, &back, now, emit_atom(b, restored(b, now, type_of(c, var))));
  }
  return substitute(c, value, &back);
}

static Ref mixed(Builder *b, Ref binding, Ref value, const Options *options) {
  Ctx *c = b->c;
  Ref old = bound_value(binding);
  if (!b->dataflow) return with_old_operands(b, old, value);
  if (is_atom(value) || value->kind == K_ITEM) return value;
  if (is_call(value, "wrap_param") && dtype_of(operand(value, 0)) == F16 &&
      dtype_of(bound_var(binding)) == F32)
    return operand(value, 0);
  const bool product = is_product(old) && dtype_of(bound_var(binding)) == F32;
  if (!product &&
      !(follows_operands(c, old) && can_be_narrow(c, old->kid[CALL_ARGS], value->kid[CALL_ARGS])))
    return with_old_operands(b, old, value);
  value = with_kid(c, value, CALL_ARGS, narrowed(c, value->kid[CALL_ARGS], b));
  if (!product) return value;
  value = with_arg(c, value, "out_dtype", options->totals);
  if (binding->i == DATAFLOW_OUTPUT || options->totals->dtype == F16) return value;
  return conversion(c, emit(b, value, NULL), F16);
}

static Ref convert(Builder *b, Ref binding, Ref value, void *options) {
  Ctx *c = b->c;
  Ref result = mixed(b, binding, value, options), type = type_of(c, bound_var(binding));
  if (result == bound_value(binding)) return result;
  if (binding->i == DATAFLOW_OUTPUT && fits(c, infer_here(b, result), type) == NO)
    result = restored(b, emit_atom(b, result), type);
  if (!is_atom(result) || result == value) return result;
  Ref alias = new_var(c, name_of(bound_var(binding)), type_of(c, result));
  return emit_as(b, alias, result, (BindKind)binding->i);
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *arg) {
  Ctx *c = m->c;
  const Options *options = arg;
  Ref params = func->kid[FUNC_PARAMS];
  Builder b = begin_function(m, params);
  Map uses = {0}, in_products = {0};
  count_uses(c, func->kid[FUNC_BODY], &uses);
  EACH (binding, bindings_of(func))
    if (binding->i != PLAIN && is_product(bound_value(binding)))
      count_uses(c, bound_value(binding), &in_products);
  b.dataflow = true;
  EACH (param, func->kid[FUNC_PARAMS]) {
    if (!is_tensor(param) || dtype_of(param) != F32) continue;
    if (list_find(options->narrow_params, param->kid[VAR_NAME]) >= 0) {
      require_no_callers(m, name, "ToMixedPrecision");
      Ref narrow = new_var(c, name_of(param), retyped(c, type_of(c, param), F16));
      params = with_kid(c, params, param_at, map_put(c, &b.scope->renamed, param, narrow));
    } else if (map_int(&uses, param) && map_int(&uses, param) == map_int(&in_products, param)) {
      map_put(c, &b.scope->renamed, param, narrowed(c, param, &b));  // once for all its products
    }
  }
  b.dataflow = false;
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], convert, arg);
  return end_like(&b, func, params, with_old_operands(&b, result_of(func), result),
                  func->kid[FUNC_RESULT]);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Options options = {pass_arg(c, args, "out_dtype"),
                     name_list(c, pass_arg(c, args, "fp16_input_names"), "fp16_input_names")};
  if (options.totals->dtype != F32 && options.totals->dtype != F16)
    fail(c, "ToMixedPrecision: out_dtype must be \"float32\" or \"float16\"");
  return map_functions(c, module, convert_function, &options);
}

const Pass to_mixed_precision_pass = {
    "ToMixedPrecision", "out_dtype: dtype = 'float32', fp16_input_names: attr = None",
    "Gives products float16 operands, and keeps what follows them in float16", run};
