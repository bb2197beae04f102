// LegalizeOps and ExpandOps: replacing operators by their definitions.
#include "passes/pass.h"

typedef struct {
  Ref skipped;  // operator names, with or without "relax." in front
  bool to_kernels;
} Legalizer;

static bool is_open(Ref type) {
  return (type->kind == K_TENSOR_TYPE && (rank_of(type) < 0 || !type->dtype)) ||
         (type->kind == K_SHAPE_TYPE && rank_of(type) < 0);
}

static bool can_define(Ctx *c, const Legalizer *l, Ref call) {
  const Op *op = op_of(call);
  if (!op || !(op->expand || (l->to_kernels && (op->lower || op->scalar)))) return false;
  EACH (name, l->skipped)
    if (name == str(c, op->name) || name == str(c, format(c, "relax.%s", op->name))) return false;
  EACH (given, call->kid[CALL_ARGS]) {
    if (!is_operand(&signature_of(c, op)->params[given_at])) continue;
    Ref type = type_of(c, given);
    EACH (part, type->kind == K_TUPLE_TYPE ? type : LIST(c, type))
      if (is_open(part)) return false;
  }
  return true;
}

static Ref legalize(Builder *b, Ref binding, Ref value, void *legalizer) {
  Ctx *c = b->c;
  (void)binding;
  if (value->kind == K_ITEM && value->kid[ITEM_TUPLE]->kind == K_TUPLE)
    return value->kid[ITEM_TUPLE]->kid[value->i];
  if (!can_define(c, legalizer, value)) return value;
  const int mark = b->bindings.n;
  Ref result = emit_definition(b, value);
  if (!op_of(value)->expand) return result;
  // An expansion is made of further operators, so what it emitted goes through here in turn.
  result = emit_atom(b, result);
  Ref emitted = list(c, b->bindings.n - mark, b->bindings.at + mark);
  b->bindings.n = mark;
  return rewrite_seq(b, NODE(c, K_SEQ, 0, emitted, result), legalize, legalizer);
}

static Ref run_legalize(Ctx *c, Ref module, Ref args) {
  if (pass_arg(c, args, "customize_legalize_map") != NONE)
    fail(c, "LegalizeOps: an operator has one definition, so customize_legalize_map must be None");
  return rewrite_module(c, module, legalize, &(Legalizer){pass_arg(c, args, "skip_ops"), true});
}

static Ref run_expand(Ctx *c, Ref module, Ref args) {
  return rewrite_module(c, module, legalize, &(Legalizer){pass_arg(c, args, "skip_ops"), false});
}

const Pass legalize_ops_pass = {
    "LegalizeOps",
    "customize_legalize_map: attr = None, skip_ops: attr = None, enable_warning: bool = False",
    "Turns operators into calls of TensorIR kernels", run_legalize};
const Pass expand_ops_pass = {"ExpandOps", "skip_ops: attr = None",
                              "Replaces the operators that are defined by other operators",
                              run_expand};
