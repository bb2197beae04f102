#include "passes/training/training.h"

void require_one_block(Ctx *c, Ref func, const char *pass) {
  EACH (binding, bindings_of(func)) {
    if (binding->i != PLAIN) continue;
    c->pos = binding->pos;
    fail(c, "%s: the function must be one dataflow block, and '%s' is outside it", pass,
         name_of(bound_var(binding)));
  }
}

// A symbol stays itself, since other variables' types name it.
static Ref copy_variable(Ctx *c, Ref var, Map *copies) {
  if (var->kind != K_VAR) return var;
  Ref copy = new_var(c, name_of(var), substitute_afresh(c, var->kid[VAR_TYPE], copies));
  return map_put(c, copies, var, copy);
}

Ref copy_params(Ctx *c, Ref params, Map *copies) {
  Refs made = {0};
  EACH (param, params) PUSH(c, &made, copy_variable(c, param, copies));
  return list_of(c, &made);
}

Ref emit_copy_of(Builder *b, Ref var, Ref value, Map *copies) {
  return emit_as(b, copy_variable(b->c, var, copies), value, DATAFLOW_LOCAL);
}

void add_beside(Mod *m, Ref original, const char *name, Ref made) {
  Ctx *c = m->c;
  made = with_kid(c, made, FUNC_ATTRS, attrs_of(original));
  mod_set(m, str(c, name),
          with_attr(c, made, "global_symbol", is_public(original) ? str(c, name) : NULL));
}
