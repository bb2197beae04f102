#include "passes/common/functions.h"

Ref named_function(Mod *m, Ref name) {
  if (name->kind != K_STR) fail(m->c, "expected a function's name, not %s", show(m->c, name));
  Ref func = mod_get(m, name);
  if (func && func->kind == K_FUNC) return func;
  Spelling spelling = {.word = str_of(name)};
  EACH (known, relax_function_names(m)) consider_spelling(&spelling, str_of(known));
  fail(m->c, "the module has no Relax function '%s'%s", str_of(name), suggestion(m->c, &spelling));
}

Ref name_list(Ctx *c, Ref argument, const char *what) {
  if (argument == NONE) return empty_list(c);
  if (argument->kind != K_LIST && argument->kind != K_TUPLE) argument = LIST(c, argument);
  EACH (name, argument)
    if (name->kind != K_STR) fail(c, "%s must hold strings, not %s", what, show(c, name));
  return list(c, argument->n, argument->kid);
}

void require_no_callers(Mod *m, Ref name, const char *pass) {
  EACH (caller, relax_function_names(m)) {
    Ref func = mod_get(m, caller);
    if ((func->flags & HAS_GLOBAL) && mentions(m->c, func, global(m->c, str_of(name))))
      fail_at(m->c, func->pos, "%s cannot change the signature of '%s', because '%s' uses it", pass,
              str_of(name), str_of(caller));
  }
}

Ref bundle_type(Ctx *c, Ref params) {
  Map gone = {0};
  add_to_set(c, &gone, params);
  return forget_shapes(c, type_of(c, tuple(c, params->n, params->kid)), &gone);
}

Ref field_as(Builder *b, Ref bundle, int field, Ref param) {
  Ctx *c = b->c;
  Ref taken = item(c, bundle, field);
  if (type_of(c, bundle)->kid[field] == type_of(c, param)) return taken;
  return match_cast(c, emit(b, taken, name_of(param)), type_of(c, param));
}

Ref end_like(Builder *b, Ref old, Ref params, Ref result, Ref result_type) {
  Ctx *c = b->c;
  c->pos = old->pos;
  Ref func = end_function(b, params, result, NULL);
  if (!result_type || fits(c, func->kid[FUNC_RESULT], result_type) == YES)
    result_type = func->kid[FUNC_RESULT];
  return with_kids(c, old, (Ref[]){params, attrs_of(old), func->kid[FUNC_BODY], result_type});
}

static Ref simplify_types(Ctx *c, Ref e, void *arg) {
  (void)arg;
  const bool holds_dims = e->kind == K_TENSOR_TYPE || e->kind == K_SHAPE_TYPE || e->kind == K_SHAPE;
  if (!holds_dims || e->kid[0]->kind != K_LIST) return e;
  return with_kid(c, e, 0, simplify_dim(c, e->kid[0]));
}

static Ref reinfer(Builder *b, Ref binding, Ref value, void *arg) {
  (void)arg;
  Ref var = bound_var(binding);
  if (var->kind != K_VAR || value->kind == K_FUNC) return value;
  if (fits(b->c, infer(b->mod, value), type_of(b->c, renamed(b, var))) != YES) return value;
  var = new_var(b->c, name_of(var), infer(b->mod, value));
  return emit_as(b, var, value, (BindKind)binding->i);
}

Ref specialize_function(Mod *m, Ref func, Ref from, Ref to) {
  Ctx *c = m->c;
  Map gone = {0};
  add_to_set(c, &gone, from);
  Refs kept = {0};
  EACH (param, func->kid[FUNC_PARAMS])
    if (!map_get(&gone, param)) PUSH(c, &kept, param);
  func = substitute_all(c, with_kid(c, func, FUNC_PARAMS, list_of(c, &kept)), from, to);
  func = rewrite(c, func, simplify_types, NULL);
  Builder b = begin_function(m, func->kid[FUNC_PARAMS]);
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], reinfer, NULL);
  return end_like(&b, func, func->kid[FUNC_PARAMS], result, func->kid[FUNC_RESULT]);
}
