#include "api/functions/loose.h"

#include "analysis/flow.h"
#include "ir/relax/builder.h"

#define LONE "<function>"

Mod *open_with(Ctx *c, Ref callees, Ref *function) {
  Mod *m = open_callees(c, callees);
  mod_set(m, str(c, LONE), *function);
  m = mod_open(c, normalize_module(c, mod_close(m)));
  *function = mod_get(m, str(c, LONE));
  return m;
}

void verify_alone(Mod *m, Ref function) {
  Ctx *c = m->c;
  Mod *hollow = mod_open(c, NULL);
  EACH (name, find_all(c, function, K_GLOBAL)) {
    Ref callee = mod_get(m, name), nothing = empty_list(c);
    if (!callee) continue;
    if (callee->kind == K_KERNEL) callee = with_kid(c, callee, KERNEL_BODY, nothing);
    if (callee->kind == K_FUNC) {
      Ref result = callee->kid[FUNC_RESULT], body = NODE(c, K_SEQ, 0, nothing, NONE);
      callee = NODE(c, K_FUNC, callee->i, callee->kid[FUNC_PARAMS], attrs_of(callee), body, result);
    }
    mod_set(hollow, name->kid[GLOBAL_NAME], callee);
  }
  mod_set(hollow, str(c, LONE), function);
  verify(c, mod_close(hollow));
}

static bool collect_definers(Ctx *c, Ref e, void *definers) {
  Ref definer = e->kind == K_FUNC                                  ? e->kid[FUNC_PARAMS]
                : e->kind == K_MATCH_CAST                          ? e->kid[MATCH_TYPE]
                : e->kind == K_FUNC_TYPE                           ? e->kid[FUNC_TYPE_PARAMS]
                : e->kind == K_INDEX_MAP                           ? e->kid[INDEX_MAP_VARS]
                : e->kind == K_BIND && bound_var(e)->kind == K_SYM ? bound_var(e)
                                                                   : NULL;
  if (definer) PUSH(c, (Refs *)definers, definer);
  return e->flags & HAS_VAR;
}

Ref defined_symbols(Ctx *c, Ref e) {
  Refs definers = {0};
  walk(c, e, collect_definers, &definers);
  return definable_symbols(c, list_of(c, &definers));
}

Ref replacement_for(Ctx *c, Ref var, Ref value) {
  const bool scalars = var->kind == K_SYM && has_trait(value, SCALAR);
  if (scalars && value->dtype == var->dtype) return value;
  if (scalars && is_integer(value->dtype) && is_integer(var->dtype)) {
    Ref converted = cast(c, var->dtype, value);
    if (value->kind != K_INT || converted->i == value->i) return converted;
  }
  if (var->kind != K_VAR)
    WRONG_TYPE(c, fail(c, "%s cannot stand for '%s', which is %s", show(c, value), name_of(var),
                       show(c, type_of(c, var))));
  return value;
}

// Only the constructors check a shape, and substitution goes round them.
static Ref remake_shape(Ctx *c, Ref e, void *old) {
  const bool holds_dims = e->kind == K_TENSOR_TYPE || e->kind == K_SHAPE_TYPE || e->kind == K_SHAPE;
  if (!holds_dims || e->kid[0]->kind != K_LIST || map_get(old, e)) return e;
  Ref dims = simplify_dim(c, e->kid[0]);
  if (e->kind != K_TENSOR_TYPE)
    return e->kind == K_SHAPE ? shape_value(c, dims) : shape_type(c, dims);
  return with_kid(c, tensor_type(c, e->dtype, dims), TENSOR_VDEVICE, e->kid[TENSOR_VDEVICE]);
}

static bool remember(Ctx *c, Ref e, void *set) {
  map_put(c, set, e, e);
  return true;
}

Ref replace_variables(Ctx *c, Ref e, Ref variables, Ref values) {
  if (variables->n != values->n)
    fail(c, "%d variables are given %d values", variables->n, values->n);
  Map replacements = {0}, old = {0};
  EACH (var, variables)
    map_put(c, &replacements, var, replacement_for(c, var, values->kid[var_at]));
  walk(c, e, remember, &old);
  return rewrite(c, substitute(c, e, &replacements), remake_shape, &old);
}
