// Gives parameters other types, and infers the types of all that follows from them again.
#include "passes/common/functions.h"

// A dict goes by the parameters' names, and a list of pairs by the variables themselves.
static Ref wanted_type(Ctx *c, Ref types, Ref param) {
  Ref type = types->kind == K_DICT ? dict_get(types, name_of(param)) : NULL;
  EACH (pair, types->kind == K_DICT ? NONE : types) {
    if (pair->kind != K_LIST || pair->n != 2)
      fail(c, "expected a parameter and its type, not %s", show(c, pair));
    if (pair->kid[0] == param) type = pair->kid[1];
  }
  if (type && !has_trait(type, TYPE))
    fail(c, "'%s' needs a type, not %s", name_of(param), show(c, type));
  return type;
}

// The old type of a variable may say more than its new value gives, so it is not kept.
static Ref infer_afresh(Builder *b, Ref binding, Ref value, void *unused) {
  (void)unused;
  if (value == bound_value(binding) || value->kind == K_FUNC) return value;
  Ref var = new_var(b->c, name_of(bound_var(binding)), infer_here(b, value));
  return emit_as(b, var, value, (BindKind)binding->i);
}

static Ref update(Mod *m, Ref name, Ref func, void *types) {
  (void)name;
  Ctx *c = m->c;
  Ref params = func->kid[FUNC_PARAMS];
  Map renamed = {0};
  EACH (param, func->kid[FUNC_PARAMS]) {
    Ref type = wanted_type(c, types, param);
    type = substitute_afresh(c, type ? type : type_of(c, param), &renamed);
    if (type == type_of(c, param)) continue;
    Ref updated = map_put(c, &renamed, param, new_var(c, name_of(param), type));
    params = with_kid(c, params, param_at, updated);
  }
  if (!renamed.n) return func;
  Builder b = begin_function(m, params);
  b.scope->renamed = renamed;
  return end_like(&b, func, params, rewrite_seq(&b, func->kid[FUNC_BODY], infer_afresh, NULL),
                  NULL);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Ref types = pass_arg(c, args, "types");
  if (types->kind != K_DICT && types->kind != K_LIST)
    fail(c, "types must be a dict from the names of parameters to types");
  module = map_functions(c, module, update, (void *)types);
  verify(c, module);  // a caller may contradict the new types, or a symbol lose its definition
  return module;
}

const Pass update_param_type_pass = {"UpdateParamType", "types: attr",
                                     "Changes the types of parameters, and infers the rest again",
                                     run};
