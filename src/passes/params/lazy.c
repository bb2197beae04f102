#include "passes/params/lazy.h"

static Ref call_back(Ctx *c, Callback callback, int index, Ref subject) {
  Ref args = list_join(c, callback.leading, LIST(c, i64(c, index)));
  if (subject) args = list_append(c, args, subject);
  if (callback.function->kind == K_VAR) return call(c, callback.function, args);
  return CALL_OP(c, "call_packed", callback.function, KW(c, "args", args),
                 KW(c, "ty_args", any_type(c)));
}

static Ref made_impure(Ctx *c, Ref func) {
  return with_i(c, with_attr(c, func, "relax.force_pure", NULL), false);
}

// ---- Fetching. ----

typedef struct {
  Builder b;
  Ref weights;
  Callback get;
  Map sources;  // a weight or a symbol -> the position of the first weight that gives it, plus 1
  Map fetched;
} Fetcher;

static void fetch_for(Fetcher *s, Ref e);

static void fetch(Fetcher *s, int index) {
  Ctx *c = s->b.c;
  Ref weight = s->weights->kid[index], type = type_of(c, weight);
  if (map_get(&s->fetched, weight)) return;
  map_put(c, &s->fetched, weight, weight);
  Ref own = definable_symbols(c, type);
  EACH (var, used_vars(c, type))
    if (list_find(own, var) < 0) fetch_for(s, var);
  Ref name = s->get.function->kind == K_VAR ? str(c, name_of(weight)) : NULL;
  Ref given = emit(&s->b, call_back(c, s->get, index, name), name_of(weight));
  emit_as(&s->b, weight, match_cast(c, given, type), s->b.dataflow ? DATAFLOW_LOCAL : PLAIN);
}

// The weights come first, since they may define the symbols.
static void fetch_for(Fetcher *s, Ref e) {
  Ref used = used_vars(s->b.c, e);
  EACH (var, used)
    if (var->kind == K_VAR && map_int(&s->sources, var)) fetch(s, map_int(&s->sources, var) - 1);
  EACH (var, used)
    if (map_int(&s->sources, var) && !map_get(&s->b.scope->symbols, var))
      fetch(s, map_int(&s->sources, var) - 1);
}

Ref fetch_lazily(Mod *m, Ref func, Ref params, Ref weights, Callback get) {
  Ctx *c = m->c;
  Fetcher s = {.b = begin_function(m, params), .weights = weights, .get = get};
  EACH (weight, weights)
    EACH (given, list_insert(c, definable_symbols(c, weight), 0, weight))
      if (!map_int(&s.sources, given) && !map_get(&s.b.scope->symbols, given))
        map_put_int(c, &s.sources, given, weight_at + 1);
  EACH (var, used_vars(c, params))
    if (map_int(&s.sources, var))
      fail_at(c, func->pos, "the weights cannot be fetched later: an input's type needs their '%s'",
              name_of(var));
  EACH (binding, bindings_of(func)) {
    c->pos = binding->pos;
    s.b.dataflow = binding->i != PLAIN;
    fetch_for(&s, binding);
    emit_as(&s.b, bound_var(binding), bound_value(binding), (BindKind)binding->i);
  }
  s.b.dataflow = false;
  fetch_for(&s, result_of(func));
  if (get.function->kind != K_VAR) func = made_impure(c, func);
  Ref promised = forget_shapes(c, func->kid[FUNC_RESULT], &s.sources);
  return mark_all_outputs(m, end_like(&s.b, func, params, result_of(func), promised));
}

// ---- Handing over. ----

typedef struct {
  Builder b;
  const Handover *handover;
  Ref results;
  bool *done;
  Map early;  // variable -> the list of its places among the results, unless it must wait
} Giver;

static void give(Giver *s, int index) {
  if (s->done[index]) return;
  s->done[index] = true;
  emit(&s->b, call_back(s->b.c, s->handover->set, index, s->results->kid[index]), "_");
}

static void finish_with(Giver *s, Ref var) {
  Ref places = map_get(&s->early, var);
  EACH (place, places ? places : NONE) give(s, (int)place->i);
  if (map_get(&s->handover->released, var)) OP(&s->b, "vm.kill_object", var);
}

// The binding that only gathers the results in a tuple; NULL if there is none.
static Ref gathering_of(Ctx *c, Ref func) {
  Map uses = {0};
  count_uses(c, func, &uses);
  EACH (binding, bindings_of(func))
    if (bound_var(binding) == result_of(func) && bound_value(binding)->kind == K_TUPLE &&
        map_int(&uses, result_of(func)) == 1)
      return binding;
  return NULL;
}

static Ref results_of(Ctx *c, Ref func) {
  Ref result = result_of(func);
  for (int at = bindings_of(func)->n - 1; at >= 0; at--) {
    Ref binding = bindings_of(func)->kid[at], value = bound_value(binding);
    if (bound_var(binding) == result && is_atom(value)) result = value;
  }
  return result->kind == K_TUPLE ? result : TUPLE(c, result_of(func));
}

// A result that something writes to has its final value only at the end.
Ref hand_over_results(Mod *m, const Map *written, Ref func, const Handover *handover) {
  Ctx *c = m->c;
  Ref params = func->kid[FUNC_PARAMS], gathering = gathering_of(c, func),
      nothing = tuple(c, 0, NULL);
  Giver s = {.b = begin_function(m, params), .handover = handover};
  s.results = results_of(c, func);
  s.done = NEW(c, bool, s.results->n);
  EACH (result, s.results) {
    if (result->kind != K_VAR || map_get(written, result)) continue;
    Ref places = map_get(&s.early, result), place = LIST(c, i64(c, result_at));
    map_put(c, &s.early, result, places ? list_join(c, places, place) : place);
  }
  Map last = {0};  // variable -> the binding after which it is finished with
  EACH (binding, bindings_of(func)) {
    map_put(c, &last, bound_var(binding), binding);
    if (handover->after_last_use && binding != gathering)
      EACH (var, free_vars(c, bound_value(binding))) map_put(c, &last, var, binding);
  }
  EACH (param, handover->after_last_use ? NONE : params) finish_with(&s, param);
  Ref returned = nothing;
  EACH (binding, bindings_of(func)) {
    Ref var = bound_var(binding), value = bound_value(binding);
    c->pos = binding->pos;
    if (binding == gathering) {
      if (handover->after_last_use) returned = emit(&s.b, nothing, name_of(var));
      continue;
    }
    emit_as(&s.b, var, value, (BindKind)binding->i);
    Ref read = free_vars(c, value);
    EACH (used, list_append(c, read, var))
      if (map_get(&last, used) == binding) finish_with(&s, used);
  }
  for (int index = 0; index < s.results->n; index++) give(&s, index);
  return mark_all_outputs(m, end_like(&s.b, made_impure(c, func), params, returned, NULL));
}
