#include "analysis/calls.h"

Ref relax_function_names(const Mod *m) {
  Refs names = {0};
  for (int i = 0; i < m->names.n; i++) {
    Ref func = mod_get(m, m->names.at[i]);
    if (func && func->kind == K_FUNC) PUSH(m->c, &names, m->names.at[i]);
  }
  return list_of(m->c, &names);
}

// Tarjan's strongly connected components, on a stack of its own.
typedef struct {
  Ref name, callees;
  int next, number, lowest;
} Visit;
typedef struct {
  Mod *m;
  VEC(Visit) path;
  Refs open, order;
  Map numbers, *recursive;
  int count;
} Search;

static void enter(Search *s, Ref name) {
  Ctx *c = s->m->c;
  s->count++;
  map_put_int(c, &s->numbers, name, s->count);
  PUSH(c, &s->open, name);
  Ref callees = find_all(c, mod_get(s->m, name), K_GLOBAL);
  PUSH(c, &s->path, ((Visit){name, callees, 0, s->count, s->count}));
}

static void leave(Search *s) {
  Ctx *c = s->m->c;
  const Visit done = s->path.at[--s->path.n];
  if (done.lowest < done.number) {
    Visit *caller = &s->path.at[s->path.n - 1];
    caller->lowest = MIN(caller->lowest, done.lowest);
    return;
  }
  const bool cycle = s->open.at[s->open.n - 1] != done.name ||
                     list_find(done.callees, global(c, str_of(done.name))) >= 0;
  for (Ref name = NULL; name != done.name;) {
    name = s->open.at[--s->open.n];
    map_put_int(c, &s->numbers, name, INT32_MAX);
    if (cycle) map_put(c, s->recursive, name, done.name);
    PUSH(c, &s->order, name);
  }
}

Ref callees_first(Mod *m, Map *recursive) {
  Search s = {.m = m, .recursive = recursive};
  for (int i = 0; i < m->names.n; i++) {
    if (mod_get(m, m->names.at[i]) && !map_int(&s.numbers, m->names.at[i]))
      enter(&s, m->names.at[i]);
    while (s.path.n) {
      Visit *top = &s.path.at[s.path.n - 1];
      if (top->next == top->callees->n) {
        leave(&s);
        continue;
      }
      Ref callee = top->callees->kid[top->next++]->kid[GLOBAL_NAME];
      const int number = (int)map_int(&s.numbers, callee);
      if (number)
        top->lowest = MIN(top->lowest, number);
      else if (mod_get(m, callee))
        enter(&s, callee);
    }
  }
  return list_of(m->c, &s.order);
}

static bool note_values(Ctx *c, Ref e, void *used) {
  if (e->kind == K_GLOBAL) map_put(c, used, e->kid[GLOBAL_NAME], e);
  if (e->kind != K_CALL) return e->flags & HAS_GLOBAL;
  walk(c, e->kid[CALL_ARGS], note_values, used);
  return false;
}

Map functions_used_as_values(Mod *m) {
  Map used = {0};
  EACH (name, relax_function_names(m)) walk(m->c, mod_get(m, name), note_values, &used);
  return used;
}

Map calls_by_callee(Mod *m) {
  Ctx *c = m->c;
  Map calls = {0};
  EACH (name, relax_function_names(m))
    EACH (binding, find_all(c, mod_get(m, name), K_BIND)) {
      Ref value = bound_value(binding);
      if (value->kind != K_CALL || value->kid[CALL_CALLEE]->kind != K_GLOBAL) continue;
      Ref callee = value->kid[CALL_CALLEE]->kid[GLOBAL_NAME];
      if (!map_get(&calls, callee)) map_put(c, &calls, callee, NEW(c, Refs, 1));
      Refs *found = (Refs *)map_get(&calls, callee);
      PUSH(c, found, value);
    }
  return calls;
}
