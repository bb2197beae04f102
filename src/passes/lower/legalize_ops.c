// LegalizeOps and ExpandOps: replacing operators by their definitions.
#include "analysis/flow.h"
#include "passes/pass.h"

typedef struct {
  Ref skipped;  // operator names, with or without "relax." in front
  bool to_kernels;
  Map written;
  bool within_write;  // in the expansion of a call whose operands or results are written to
} Legalizer;

static bool is_open(Ref type) {
  return (type->kind == K_TENSOR_TYPE && (rank_of(type) < 0 || !type->dtype)) ||
         (type->kind == K_SHAPE_TYPE && rank_of(type) < 0);
}

static bool can_define(Mod *m, const Legalizer *l, Ref call) {
  Ctx *c = m->c;
  const Op *op = op_of(call);
  if (!op || !(is_expandable(m, call) || (l->to_kernels && (op->lower || op->scalar))))
    return false;
  EACH (name, l->skipped)
    if (name == str(c, op->name) || name == str(c, format(c, "relax.%s", op->name))) return false;
  EACH (given, call->kid[CALL_ARGS]) {
    const Param *param = &signature_of(c, op)->params[given_at];
    if (!is_operand(param)) continue;
    Ref type = type_of(c, given);
    EACH (part, type->kind == K_TUPLE_TYPE ? type : LIST(c, type))
      // A tensor that is only passed on to a callee may be of any rank and dtype.
      if (is_open(part) && !(param->kind == P_TUPLE && part->kind == K_TENSOR_TYPE)) return false;
  }
  return true;
}

// A definition is what its operator means, so it may always take its place. It may pass an operand
// on as a result only where neither is written to.
static Ref legalize(Builder *b, Ref binding, Ref value, void *legalizer) {
  Ctx *c = b->c;
  if (value->kind == K_ITEM && value->kid[ITEM_TUPLE]->kind == K_TUPLE)
    return value->kid[ITEM_TUPLE]->kid[value->i];
  if (!can_define(b->mod, legalizer, value)) return value;
  if (!is_expandable(b->mod, value)) return emit_definition(b, value);
  Legalizer inner = *(Legalizer *)legalizer;
  inner.within_write |= !is_movable(b->mod, &inner.written, binding);
  const int mark = b->bindings.n;
  // An expansion is made of further operators, so what it emitted goes through here in turn.
  Ref result = emit_atom(b, emit_expansion(b, value, !inner.within_write));
  Ref emitted = list(c, b->bindings.n - mark, b->bindings.at + mark);
  b->bindings.n = mark;
  return rewrite_seq(b, NODE(c, K_SEQ, 0, emitted, result), legalize, &inner);
}

static Ref legalize_module(Ctx *c, Ref module, Ref args, bool to_kernels) {
  Legalizer l = {.skipped = pass_arg(c, args, "skip_ops"),
                 .to_kernels = to_kernels,
                 .written = find_written(mod_open(c, module))};
  return rewrite_module(c, module, legalize, &l);
}

static Ref run_legalize(Ctx *c, Ref module, Ref args) {
  if (pass_arg(c, args, "customize_legalize_map") != NONE)
    fail(c, "LegalizeOps: an operator has one definition, so customize_legalize_map must be None");
  return legalize_module(c, module, args, true);
}

static Ref run_expand(Ctx *c, Ref module, Ref args) {
  return legalize_module(c, module, args, false);
}

const Pass legalize_ops_pass = {
    "LegalizeOps",
    "customize_legalize_map: attr = None, skip_ops: attr = None, enable_warning: bool = False",
    "Turns operators into calls of TensorIR kernels", run_legalize};
const Pass expand_ops_pass = {"ExpandOps", "skip_ops: attr = None",
                              "Replaces the operators that are defined by other operators",
                              run_expand};
