// Checking the operands of an operator call, and readying them for its definition.
#include <ctype.h>

#include "ir/op/lower.h"

Call open_call(Mod *m, Ref e) {
  const Op *op = op_of(e);
  return (Call){.c = m->c,
                .mod = m,
                .op = op,
                .signature = signature_of(m->c, op),
                .args = e->kid[CALL_ARGS]};
}

int operand_rank(const Call *k, const Param *param) {
  if (!param->layout) return param->size;
  int rank = 0;
  for (const char *p = arg_str(k, param->layout); *p; p++) rank += !isdigit((unsigned char)*p);
  return rank;
}

static bool type_suits(const Param *param, ParamKind kind, Ref type) {
  if (kind == P_TENSOR)
    return is_tensor(type) && (!param->accepts || !type->dtype || param->accepts(type->dtype));
  if (kind == P_SHAPE || kind == P_PRIM)
    return type->kind == (kind == P_SHAPE ? K_SHAPE_TYPE : K_PRIM_TYPE);
  if (kind != P_TENSORS && kind != P_PRIMS) return true;
  if (type->kind != K_TUPLE_TYPE) return false;
  EACH (field, type)
    if (!type_suits(param, kind == P_TENSORS ? P_TENSOR : P_PRIM, field)) return false;
  return true;
}

void check_operands(const Call *k) {
  Ctx *c = k->c;
  if (k->args->n != k->signature->n) refuse(k, "it takes %d arguments", k->signature->n);
  Ref typical = NULL;
  EACH (given, k->args) {
    const Param *param = &k->signature->params[given_at];
    if (!is_operand(param) || given == NONE) continue;
    Ref type = type_of(c, given);
    // A formula takes a scalar as it would a tensor of no dimensions.
    const bool as_tensor =
        k->op->scalar && param->kind == P_TENSOR && has_trait(given, SCALAR) &&
        (is_integer(given->dtype) || is_float(given->dtype) || is_bool(given->dtype));
    if (!type_suits(param, param->kind, as_tensor ? tensor_type_ranked(c, given->dtype, 0) : type))
      WRONG_TYPE(c, refuse(k, "'%s' must be %s, not %s", param->name, describe_param(param),
                           show(c, type)));
    if (param->kind != P_TENSOR) continue;
    const int rank = operand_rank(k, param);
    if (rank >= 0 && rank_of(type) >= 0 && rank_of(type) != rank)
      refuse(
          k, "'%s' must have %d dimensions, not %d%s", param->name, rank, rank_of(type),
          param->layout ? format(c, ", to suit the layout '%s'", arg_str(k, param->layout)) : "");
    if (!k->op->scalar || (param->accepts && !param->accepts(F32) && !param->accepts(I32)))
      continue;
    if (typical) require_same_dtype(k, typical, given);
    typical = given;
  }
}

// ---- Making operands fit for a definition: literal tuples and shapes, and known dimensions. ----

static Ref spelled_out(const Call *k, Builder *b, const Param *param, Ref e) {
  Ctx *c = k->c;
  if (e == NONE || !is_operand(param) || (e->kind == K_GLOBAL)) return e;
  Ref type = type_of(c, e);
  if (type->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    for (int i = 0; i < type->n; i++) {
      Ref field = emit_item(b, e, i);
      PUSH(c, &fields, spelled_out(k, b, param, field));
    }
    return tuple(c, fields.n, fields.at);
  }
  if (type->kind != K_TENSOR_TYPE && type->kind != K_SHAPE_TYPE) return e;
  if (rank_of(type) < 0 && param->kind == P_TENSOR && operand_rank(k, param) >= 0)
    e = emit(b, match_cast(c, e, tensor_type_ranked(c, type->dtype, operand_rank(k, param))), NULL);
  const bool vague = rank_of(e) < 0 || (is_tensor(e) && !type->dtype);
  if (vague && is_tensor(e) && param->kind == P_TUPLE) return e;  // only passed on to a callee
  if (vague)
    refuse(k, "to be compiled, '%s' needs a known rank and dtype, but it is %s; use R.match_cast",
           param->name, show(c, type));
  e = emit_shaped(b, e);
  return is_tensor(e) ? e : shape_value(c, dims_of(e));
}

void spell_out_operands(Call *k, Builder *b) {
  Refs args = {0};
  EACH (given, k->args)
    PUSH(k->c, &args, spelled_out(k, b, &k->signature->params[given_at], given));
  k->args = list_of(k->c, &args);
}
