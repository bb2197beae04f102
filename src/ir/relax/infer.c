// The types and purity of Relax expressions.
#include "ir/op/op.h"

static Ref function_of(Mod *m, Ref name) {
  Ref function = mod_get(m, name);
  if (function) return function;
  Spelling spelling = {.word = name_of(name)};
  for (int i = 0; i < m->names.n; i++)
    if (mod_get(m, m->names.at[i])) consider_spelling(&spelling, str_of(m->names.at[i]));
  fail(m->c, "the module has no function '%s'%s", name_of(name), suggestion(m->c, &spelling));
}

Ref apply_signature(Ctx *c, const char *callee, Ref params, Ref args, Ref result) {
  if (params->n != args->n)
    fail(c, "%s takes %d arguments, but is given %d", callee, params->n, args->n);
  Map solved = {0}, open = {0};
  solve_symbols(c, params, args, &solved);
  EACH (sym, definable_symbols(c, params))
    if (!map_get(&solved, sym)) map_put(c, &open, sym, sym);
  EACH (param, params) {
    if (param->kind != K_VAR || param->kid[VAR_TYPE]->kind != K_SHAPE_TYPE) continue;
    Ref given = args->kid[param_at];  // later types may name this parameter as their shape
    const bool usable = given->kind == K_SHAPE || given->kind == K_VAR;
    map_put(c, usable ? &solved : &open, param, given);
  }
  EACH (param, params) {
    Ref declared = has_trait(param, TYPE) ? param : type_of(c, param), given = args->kid[param_at];
    Ref wanted = substitute(c, forget_shapes(c, declared, &open), &solved);
    if (!has_trait(given, TYPE)) given = type_of(c, given);
    const bool integers = given->kind == K_PRIM_TYPE && wanted->kind == K_PRIM_TYPE &&
                          is_integer(given->dtype) && is_integer(wanted->dtype);
    const bool untyped = param->kind == K_SYM && param->dtype == HANDLE;
    if (!integers && !untyped && fits(c, given, wanted) == NO)
      fail(c, "argument %d of %s must be %s, not %s", param_at, callee, show(c, wanted),
           show(c, given));
  }
  return simplify_dim(c, substitute(c, forget_shapes(c, result, &open), &solved));
}

static Ref infer_call(Mod *m, Ref e) {
  Ctx *c = m->c;
  Ref callee = e->kid[CALL_CALLEE], type = infer(m, callee);
  if (type->kind != K_FUNC_TYPE)
    fail(c, "'%s' cannot be called: it is %s", show(c, callee), show(c, type));
  Ref params = type->kid[FUNC_TYPE_PARAMS], result = type->kid[FUNC_TYPE_RESULT];
  if (params == NONE) return result;
  if (callee->kind == K_GLOBAL) params = mod_get(m, callee)->kid[0];  // these name their scalars
  return apply_signature(c, format(c, "'%s'", show(c, callee)), params, e->kid[CALL_ARGS], result);
}

static Ref infer_item(Mod *m, Ref e) {
  Ctx *c = m->c;
  Ref type = infer(m, e->kid[ITEM_TUPLE]);
  if (type->kind == K_ANY_TYPE && e->i >= 0) return type;
  if (type->kind != K_TUPLE_TYPE) fail(c, "only a tuple can be indexed, not %s", show(c, type));
  if (e->i < 0 || e->i >= type->n)
    fail(c, "index %lld is out of range for a tuple of %d fields", (long long)e->i, type->n);
  return type->kid[e->i];
}

Ref seq_type(Mod *m, Ref seq, const Map *defined) {
  Ctx *c = m->c;
  Ref type = infer(m, seq->kid[SEQ_RESULT]);
  if (!(type->flags & HAS_VAR)) return type;
  Map gone = {0};
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref value = bound_value(binding);
    map_put(c, &gone, bound_var(binding), binding);
    if (value->kind != K_MATCH_CAST) continue;
    EACH (sym, definable_symbols(c, value->kid[MATCH_TYPE]))
      if (!defined || !map_get(defined, sym)) map_put(c, &gone, sym, binding);
  }
  return forget_shapes(c, type, &gone);
}

Ref branch_type(Mod *m, Ref branch, const Map *defined) {
  Ctx *c = m->c;
  Ref cond = infer(m, branch->kid[BRANCH_COND]), dims = dims_of(cond);
  const bool single =
      cond->kind == K_TENSOR_TYPE && (!is_static(dims) || element_count(c, dims) == 1);
  if ((!single && cond->kind != K_PRIM_TYPE && cond->kind != K_ANY_TYPE) || is_float(cond->dtype))
    fail(c, "the condition of an if must be one boolean, not %s", show(c, cond));
  Ref then = seq_type(m, branch->kid[BRANCH_THEN], defined);
  return common_type(c, then, seq_type(m, branch->kid[BRANCH_ELSE], defined));
}

static Ref infer_kid(Ctx *c, Ref e, void *m) {
  (void)c;
  return infer(m, e);
}

Ref infer(Mod *m, Ref value) {
  Ctx *c = m->c;
  switch (value->kind) {
    case K_GLOBAL:
      return type_of(c, function_of(m, value));
    case K_TUPLE:
      return tuple_type(c, value->n, map_kids(c, value, infer_kid, m)->kid);
    case K_ITEM:
      return infer_item(m, value);
    case K_CALL:
      return op_of(value) ? infer_op(m, value) : infer_call(m, value);
    case K_MATCH_CAST:
      return value->kid[MATCH_TYPE];
    case K_BRANCH:
      return branch_type(m, value, NULL);
    case K_SEQ:
      return seq_type(m, value, NULL);
    default:
      return type_of(c, value);
  }
}

bool is_pure(Mod *m, Ref value) {
  if (value->kind == K_BRANCH)
    return is_pure(m, value->kid[BRANCH_THEN]) && is_pure(m, value->kid[BRANCH_ELSE]);
  if (value->kind == K_SEQ) {
    EACH (binding, value->kid[SEQ_BINDINGS])
      if (!is_pure(m, bound_value(binding))) return false;
  }
  if (value->kind != K_CALL) return true;
  if (op_of(value)) return !has_op_flag(value, IMPURE);
  Ref type = infer(m, value->kid[CALL_CALLEE]);
  return type->kind == K_FUNC_TYPE && type->i;
}
