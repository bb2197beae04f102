// Relations between types, and facts about scalar expressions.
#include "api/functions/functions.h"
#include "api/functions/loose.h"

static Ref static_step(Ctx *c, Ref e, void *unused) {
  (void)unused;
  if (e->kind == K_SHAPE_TYPE) return shape_type_ranked(c, rank_of(e));
  if (e->kind != K_TENSOR_TYPE) return e;
  Ref ranked = tensor_type_ranked(c, e->dtype, rank_of(e));
  return with_kid(c, ranked, TENSOR_VDEVICE, e->kid[TENSOR_VDEVICE]);
}

static Ref without_shapes(Ctx *c, Ref type) { return rewrite(c, type, static_step, NULL); }

NODE_FUNCTION(static_type) { return without_shapes(c, a[0]); }

NODE_FUNCTION(well_defined_type) {
  Map gone = {0};
  EACH (var, used_vars(c, a[0]))
    if (list_find(a[1], var) < 0) map_put(c, &gone, var, var);
  return replace_variables(c, forget_shapes(c, a[0], &gone), a[1], a[2]);
}

NODE_FUNCTION(base_check) {
  enum { DISJOINT, MAY_FIT, ONLY_SHAPES_MAY_DIFFER, FITS };
  const Verdict verdict = fits(c, a[1], a[0]);
  if (verdict != MAYBE) return i64(c, verdict == YES ? FITS : DISJOINT);
  const bool otherwise = fits(c, without_shapes(c, a[1]), without_shapes(c, a[0])) == YES;
  return i64(c, otherwise ? ONLY_SHAPES_MAY_DIFFER : MAY_FIT);
}

NODE_FUNCTION(least_common_type) { return common_type(c, a[0], a[1]); }

NODE_FUNCTION(result_type) {
  Ref params = a[0]->kid[FUNC_TYPE_PARAMS], result = a[0]->kid[FUNC_TYPE_RESULT];
  return params == NONE ? result : apply_signature(c, "the function", params, a[1], result);
}

NODE_FUNCTION(symbols) { return find_all(c, a[0], K_SYM); }

NODE_FUNCTION(definable) {
  return definable_symbols(c, a[0]->kind == K_FUNC_TYPE ? a[0]->kid[FUNC_TYPE_PARAMS] : a[0]);
}

static bool collect_dims(Ctx *c, Ref e, void *found) {
  if (e->kind != K_TENSOR_TYPE && e->kind != K_SHAPE_TYPE) return true;
  EACH (dim, dims_of(e))
    if (dim->kind != K_INT && refs_find(found, dim) < 0) PUSH(c, (Refs *)found, dim);
  return false;
}

NODE_FUNCTION(symbolic_dims) {
  Refs found = {0};
  walk(c, a[0], collect_dims, &found);
  return list_of(c, &found);
}

// Each row holds a symbol, and its inclusive bounds.
static Facts facts_from(Ctx *c, Ref rows) {
  Facts facts = {0};
  EACH (row, rows) {
    bool usable = row->n == 3 && row->kid[0]->kind == K_SYM;
    EACH (part, row) usable &= has_trait(part, SCALAR) && is_integer(part->dtype);
    if (!usable)
      WRONG_TYPE(c, fail(c, "expected an integer symbol and its two bounds, not %s", show(c, row)));
    assume_bounds(c, &facts, row->kid[0], row->kid[1], row->kid[2]);
  }
  return facts;
}

NODE_FUNCTION(simplified) {
  Facts facts = facts_from(c, a[1]);
  return simplify(c, &facts, a[0]);
}

NODE_FUNCTION(proved) {
  if (a[0]->dtype != BOOL) WRONG_TYPE(c, fail(c, "%s is not a condition", show(c, a[0])));
  Facts facts = facts_from(c, a[1]);
  return boolean(c, prove(c, &facts, a[0]));
}

NODE_FUNCTION(interval) {
  Facts facts = facts_from(c, a[1]);
  const Interval found = bounds_of(c, &facts, a[0]);
  return INTS(c, found.lo, found.hi);
}

#define RANGES LIST_OF(A(LIST))
const NodeFunction relations_functions[] = {
    {"static_type", "type", "The type with ranks in place of shapes", static_type, {TYPE}},
    {"well_defined_type",
     "type, variables, values",
     "The type with these variables replaced, less the shapes that need any other",
     well_defined_type,
     {TYPE, LIST_OF(VARIABLE), LIST_OF(VALUE)}},
    {"base_check",
     "base, derived",
     "Whether a derived value is a base one: 0 never, 1 maybe, 2 if the shapes agree, 3 always",
     base_check,
     {TYPE, TYPE}},
    {"common_type",
     "a, b",
     "The most precise type that covers both",
     least_common_type,
     {TYPE, TYPE}},
    {"result_type",
     "function_type, argument_types",
     "The type of such a call",
     result_type,
     {A(FUNC_TYPE), LIST_OF(TYPE)}},
    {"symbols", "node", "The scalar variables that it mentions", symbols, {ANY_NODE}},
    {"definable_symbols", "type", "Those that stand alone as a dimension", definable, {TYPE}},
    {"symbolic_dimensions", "type", "Its dimensions that are no numbers", symbolic_dims, {TYPE}},
    {"simplify",
     "scalar, ranges",
     "The scalar simplified, given lists of a symbol and its inclusive bounds",
     simplified,
     {SCALAR, RANGES}},
    {"prove", "condition, ranges", "Whether it surely holds", proved, {SCALAR, RANGES}},
    {"bounds", "scalar, ranges", "Its constant bounds", interval, {SCALAR, RANGES}},
    {0},
};
