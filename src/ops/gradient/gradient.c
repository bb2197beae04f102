// Choosing a call's gradient rule, and what the rules share.
#include "ops/gradient/gradient.h"

static bool holds_floats(Ref type) {
  if (type->kind != K_TUPLE_TYPE) return is_tensor(type) && (!type->dtype || is_float(type->dtype));
  EACH (field, type)
    if (holds_floats(field)) return true;
  return false;
}

bool is_differentiable(Ctx *c, Ref value) {
  const bool typed = value->kind == K_VAR || value->kind == K_CONST || value->kind == K_TUPLE;
  return typed && holds_floats(type_of(c, value));
}

bool differentiates_by_expansion(Mod *m, Ref call) {
  const Op *op = op_of(call);
  return op && (op->lower || !op->gradient) && is_expandable(m, call);
}

static void require_known(const Call *k, Ref type) {
  if (type->kind == K_TUPLE_TYPE)
    EACH (field, type) require_known(k, field);
  else if (is_tensor(type) && (!dims_of(type) || !dtype_of(type)))
    refuse(k, "its gradient needs the dtype and dimensions of %s; name them with R.match_cast",
           show(k->c, type));
}

Ref emit_gradient(Builder *b, Ref call, const Backward *back) {
  Ctx *c = b->c;
  const Op *op = op_of(call);
  Call k = {c, b->mod, op, signature_of(c, op), call->kid[CALL_ARGS], .b = b};
  Ref x = input(&k, back->at);
  if (!is_differentiable(c, x) || !is_differentiable(c, back->result)) return NULL;
  if (!op->gradient && !op->scalar) refuse(&k, "this operator has no gradient rule");
  EACH (given, list_insert(c, k.args, 0, back->result))
    if (given->kind == K_VAR || given->kind == K_TUPLE) require_known(&k, type_of(c, given));
  Ref share = (op->gradient ? op->gradient : formula_gradient)(&k, back);
  if (!share || share == NONE || !is_tensor(x)) return share;
  if (shapes_equal(c, dims_of(share), dims_of(x)) != YES)
    share = OP(b, "collapse_sum_to", share, shape_like(c, x));
  return emit_converted(b, share, dtype_of(x));
}

Ref emit_scalar(Builder *b, DType dtype, Ref value) {
  Ctx *c = b->c;
  if (is_literal(value)) return scalar_constant(c, dtype, number_of(value));
  return OP(b, "relaxc.tensor_of", TUPLE(c, value), shape_value(c, empty_list(c)),
            dtype_node(c, dtype));
}

Ref emit_placed(Builder *b, Ref x, Ref offsets, Ref dims) {
  Ctx *c = b->c;
  if (offsets == list_repeat(c, i64(c, 0), dims->n) && shapes_equal(c, dims_of(x), dims) == YES)
    return x;
  return OP(b, "relaxc.place", x, offsets, shape_value(c, dims),
            scalar_constant(c, dtype_of(x), 0));
}
