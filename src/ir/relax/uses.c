// Which variables are used, and dropping the bindings of those that are not.
#include "ir/op/op.h"

static void count_one(Ctx *c, Ref var, Map *counts) {
  map_put_int(c, counts, var, map_int(counts, var) + 1);
}

void count_uses(Ctx *c, Ref e, Map *counts) {
  if (!(e->flags & HAS_VAR)) return;
  if (has_trait(e, VARIABLE)) {
    count_one(c, e, counts);
  } else if (has_trait(e, SCALAR)) {
    EACH (var, used_vars(c, e)) count_one(c, var, counts);
  } else {
    EACH (kid, e) {
      if (has_trait(e, VARIADIC) || !(kind_info[e->kind].defines & SLOT(kid_at)))
        count_uses(c, kid, counts);
      else if (kid->kind == K_VAR)
        count_uses(c, kid->kid[VAR_TYPE], counts);
    }
  }
}

typedef struct {
  Mod *mod;
  Map needed;
  Map definers;  // symbol -> the first match_cast binding that can define it
} Liveness;

// Whatever such a call runs may write to its arguments, or to what it has captured.
static bool is_indirect(Ref call) {
  return call->kid[CALL_CALLEE]->kind == K_VAR || is_call(call, "invoke_pure_closure");
}

static bool mutates(Mod *m, Ref value, Map *seen) {
  EACH (call, find_all(m->c, value, K_CALL)) {
    if (has_op_flag(call, MUTATES) || is_indirect(call)) return true;
    Ref callee = call->kid[CALL_CALLEE];
    if (callee->kind != K_GLOBAL || map_get(seen, callee) || !mod_get(m, callee)) continue;
    map_put(m->c, seen, callee, callee);
    if (mutates(m, mod_get(m, callee), seen)) return true;
  }
  return false;
}

// Whether evaluating `value` is impure or may write to a tensor, in a callee too.
static bool has_effects(Mod *m, Ref value) {
  if (op_of(value)) return has_op_flag(value, IMPURE | MUTATES) || is_indirect(value);
  if (value->kind != K_CALL && value->kind != K_BRANCH) return false;
  return !is_pure(m, value) || mutates(m, value, &(Map){0});
}

static bool is_live(Liveness *l, Ref binding) {
  Ref value = binding->kid[BIND_VALUE];
  if (map_int(&l->needed, binding->kid[BIND_VAR]) || has_effects(l->mod, value)) return true;
  if (value->kind != K_MATCH_CAST) return false;
  EACH (sym, definable_symbols(l->mod->c, value->kid[MATCH_TYPE]))
    if (map_int(&l->needed, sym) && map_get(&l->definers, sym) == binding) return true;
  return false;
}

static Ref prune(Ctx *c, Ref e, void *liveness) {
  Liveness *l = liveness;
  if (e->kind == K_BRANCH || e->kind == K_FUNC) return map_kids(c, e, prune, l);
  if (e->kind != K_SEQ) {
    count_uses(c, e, &l->needed);
    return e;
  }
  Ref bindings = e->kid[SEQ_BINDINGS];
  Refs defined = {0};
  EACH (binding, bindings) {
    if (binding->kid[BIND_VALUE]->kind != K_MATCH_CAST) continue;
    EACH (sym, definable_symbols(c, binding->kid[BIND_VALUE]->kid[MATCH_TYPE])) {
      if (map_get(&l->definers, sym)) continue;
      map_put(c, &l->definers, sym, binding);
      PUSH(c, &defined, sym);
    }
  }
  count_uses(c, e->kid[SEQ_RESULT], &l->needed);
  Ref *kept = NEW(c, Ref, bindings->n);
  int first = bindings->n;
  bool changed = false;
  for (int i = bindings->n - 1; i >= 0; i--) {
    Ref binding = bindings->kid[i];
    if (!is_live(l, binding)) continue;
    count_uses(c, type_of(c, binding->kid[BIND_VAR]), &l->needed);
    kept[--first] = with_kid(c, binding, BIND_VALUE, prune(c, binding->kid[BIND_VALUE], l));
    changed |= kept[first] != binding;
  }
  for (int i = 0; i < defined.n; i++) map_put(c, &l->definers, defined.at[i], NULL);
  if (!first && !changed) return e;
  return with_kid(c, e, SEQ_BINDINGS, list(c, bindings->n - first, kept + first));
}

Ref drop_dead_bindings(Mod *m, Ref func) {
  Liveness l = {.mod = m};
  EACH (sym, definable_symbols(m->c, func->kid[FUNC_PARAMS])) map_put(m->c, &l.definers, sym, func);
  return prune(m->c, func, &l);
}
