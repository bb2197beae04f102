#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

// Gives, for each private function that returns a tuple of which only some fields are ever taken,
// an array that says which.
static Map find_used_fields(Mod *m) {
  Ctx *c = m->c;
  const Map values = functions_used_as_values(m);
  Map fields = {0}, whole = {0}, partial = {0};
  Ref names = relax_function_names(m);
  EACH (name, names) {
    Ref func = mod_get(m, name), type = func->kid[FUNC_RESULT];
    if (!is_public(func) && !map_get(&values, name) && type->kind == K_TUPLE_TYPE)
      map_put(c, &fields, global(c, str_of(name)), NEW(c, bool, type->n + 1));
  }
  EACH (name, names) {
    Map uses = {0}, callees = {0};
    count_uses(c, mod_get(m, name), &uses);
    Ref bindings = find_all(c, mod_get(m, name), K_BIND);
    EACH (binding, bindings) {
      Ref value = bound_value(binding);
      if (value->kind == K_CALL && map_get(&fields, value->kid[CALL_CALLEE]))
        map_put(c, &callees, bound_var(binding), value->kid[CALL_CALLEE]);
      Ref callee = value->kind == K_ITEM ? map_get(&callees, value->kid[ITEM_TUPLE]) : NULL;
      if (!callee) continue;
      ((bool *)map_get(&fields, callee))[value->i] = true;
      map_put_int(c, &uses, value->kid[ITEM_TUPLE], map_int(&uses, value->kid[ITEM_TUPLE]) - 1);
    }
    EACH (binding, bindings)
      if (map_get(&callees, bound_var(binding)) && map_int(&uses, bound_var(binding)))
        map_put(c, &whole, map_get(&callees, bound_var(binding)), NONE);
  }
  EACH (name, names) {
    Ref callee = global(c, str_of(name));
    const bool *used = map_get(&whole, callee) ? NULL : map_get(&fields, callee);
    if (used && memchr(used, false, (size_t)mod_get(m, name)->kid[FUNC_RESULT]->n))
      map_put(c, &partial, callee, used);
  }
  return partial;
}

typedef struct {
  Map fields;
  Map items;  // old variable of a call -> a tuple of what stands for each field
} Trimmer;

static Ref kept_fields(Ctx *c, Ref all, const bool *used) {
  Refs kept = {0};
  EACH (field, all)
    if (used[field_at]) PUSH(c, &kept, field);
  return kept.n == 1 ? kept.at[0] : node(c, (Kind)all->kind, VOID, 0, kept.n, kept.at);
}

static Ref update_call(Builder *b, Ref binding, Ref value, void *arg) {
  Trimmer *s = arg;
  Ctx *c = b->c;
  Ref old = bound_value(binding);
  Ref items = old->kind == K_ITEM ? map_get(&s->items, old->kid[ITEM_TUPLE]) : NULL;
  if (items) return items->kid[old->i];
  const bool *used = value->kind == K_CALL ? map_get(&s->fields, value->kid[CALL_CALLEE]) : NULL;
  if (!used) return value;
  const int n = type_of(c, bound_var(binding))->n;
  int count = 0;
  for (int i = 0; i < n; i++) count += used[i];
  Ref result = emit(b, value, name_of(bound_var(binding)));
  Refs fields = {0};
  for (int i = 0, at = 0; i < n; i++)
    PUSH(c, &fields, !used[i] ? NONE : count == 1 ? result : emit(b, item(c, result, at++), NULL));
  map_put(c, &s->items, bound_var(binding), list_of(c, &fields));
  return NULL;
}

// Right if all calls are in sight and only take items. What made a dropped field stays if it has an
// effect.
static Ref update_function(Mod *m, Ref func, Trimmer *s, const bool *used, int n) {
  Ctx *c = m->c;
  Builder b = begin_function(m, func->kid[FUNC_PARAMS]);
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], update_call, s);
  if (used) {
    Refs fields = {0};
    b.dataflow = false;
    for (int i = 0; i < n; i++) PUSH(c, &fields, used[i] ? emit_item(&b, result, i) : NONE);
    result = kept_fields(c, list_of(c, &fields), used);
    if (result->kind == K_LIST) result = tuple(c, result->n, result->kid);
  }
  return end_like(&b, func, func->kid[FUNC_PARAMS], result, func->kid[FUNC_RESULT]);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  // What one round stops returning, the next may stop computing.
  for (;;) {
    Mod *m = mod_open(c, clean_module(c, module));
    Trimmer s = {.fields = find_used_fields(m)};
    if (!s.fields.n) return mod_close(m);
    Ref names = relax_function_names(m);
    int *counts = NEW(c, int, names->n);
    EACH (name, names) {
      Ref func = mod_get(m, name), type = func->kid[FUNC_RESULT];
      const bool *used = map_get(&s.fields, global(c, str_of(name)));
      counts[name_at] = type->n;
      if (used) mod_set(m, name, with_kid(c, func, FUNC_RESULT, kept_fields(c, type, used)));
    }
    EACH (name, names) {
      const bool *used = map_get(&s.fields, global(c, str_of(name)));
      mod_set(m, name, update_function(m, mod_get(m, name), &s, used, counts[name_at]));
    }
    module = mod_close(m);
  }
}

const Pass remove_unused_outputs_pass = {
    "RemoveUnusedOutputs", "", "Removes the results of private functions that no caller takes",
    run};
