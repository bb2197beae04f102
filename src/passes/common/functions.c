#include "passes/common/functions.h"

Ref relax_function_names(const Mod *m) {
  Refs names = {0};
  for (int i = 0; i < m->names.n; i++) {
    Ref func = mod_get(m, m->names.at[i]);
    if (func && func->kind == K_FUNC) PUSH(m->c, &names, m->names.at[i]);
  }
  return list_of(m->c, &names);
}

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
    if (cycle) map_put(c, s->recursive, name, name);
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

void require_no_callers(Mod *m, Ref name, const char *pass) {
  EACH (caller, relax_function_names(m)) {
    Ref func = mod_get(m, caller);
    if ((func->flags & HAS_GLOBAL) && mentions(m->c, func, global(m->c, str_of(name))))
      fail_at(m->c, func->pos, "%s cannot change the signature of '%s', because '%s' uses it", pass,
              str_of(name), str_of(caller));
  }
}

bool is_region(Ref func) {
  return has_flag(func, "Primitive") || attr(func, "Composite") || attr(func, "Codegen");
}

int count_inputs(Ctx *c, Ref func) {
  Ref count = attr(func, "num_input");
  const int n = func->kid[FUNC_PARAMS]->n;
  if (!count) return -1;
  if (count->kind != K_INT || count->i < 0 || count->i > n)
    fail_at(c, func->pos, "num_input is %s, but must be an integer from 0 to %d", show(c, count),
            n);
  return (int)count->i;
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

void tidy_functions(Mod *m, Ref names) {
  const Map written = find_written(m);
  EACH (name, names) mod_set(m, name, canonicalize_function(m, &written, mod_get(m, name)));
  const Map still_written = find_written(m);
  EACH (name, names) {
    Ref func = remove_unused(m, &still_written, mod_get(m, name));
    mod_set(m, name, mark_all_outputs(m, func));
  }
}

Ref clean_module(Ctx *c, Ref module) {
  Mod *m = mod_open(c, module);
  mod_prune(m);
  tidy_functions(m, relax_function_names(m));
  mod_prune(m);
  return mod_close(m);
}
