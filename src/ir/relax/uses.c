// Which variables are used, and dropping the bindings of those that are not.
#include "ir/relax/builder.h"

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
      if (!slot_has(e, kid_at, DEFINES))
        count_uses(c, kid, counts);
      else if (kid->kind == K_VAR)
        count_uses(c, kid->kid[VAR_TYPE], counts);
    }
  }
}

typedef struct {
  Mod *mod;
  MustStay must_stay;
  const void *arg;
  Map needed;
  Map definers;  // symbol -> the first match_cast binding that can define it
} Liveness;

static bool is_live(Liveness *l, Ref binding) {
  Ref value = bound_value(binding);
  if (map_int(&l->needed, bound_var(binding)) || l->must_stay(l->mod, binding, l->arg)) return true;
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
    if (bound_value(binding)->kind != K_MATCH_CAST) continue;
    EACH (sym, definable_symbols(c, bound_value(binding)->kid[MATCH_TYPE])) {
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
    count_uses(c, type_of(c, bound_var(binding)), &l->needed);
    kept[--first] = with_kid(c, binding, BIND_VALUE, prune(c, bound_value(binding), l));
    changed |= kept[first] != binding;
  }
  for (int i = 0; i < defined.n; i++) map_put(c, &l->definers, defined.at[i], NULL);
  if (!first && !changed) return e;
  return with_kid(c, e, SEQ_BINDINGS, list(c, bindings->n - first, kept + first));
}

Ref sweep_bindings(Mod *m, Ref e, MustStay must_stay, const void *arg) {
  Liveness l = {.mod = m, .must_stay = must_stay, .arg = arg};
  EACH (sym, e->kind == K_FUNC ? definable_symbols(m->c, e->kid[FUNC_PARAMS]) : NONE)
    map_put(m->c, &l.definers, sym, e);
  return prune(m->c, e, &l);
}

static bool is_impure(Mod *m, Ref binding, const void *unused) {
  (void)unused;
  return !is_pure(m, bound_value(binding));
}

Ref drop_dead_bindings(Mod *m, Ref func) { return sweep_bindings(m, func, is_impure, NULL); }
