#include "analysis/flow.h"

void add_to_set(Ctx *c, Map *set, Ref items) {
  EACH (x, items) map_put(c, set, x, x);
}

Ref new_binding(Ctx *c, Ref var, Ref value, BindKind kind) {
  return NODE(c, K_BIND, kind, value, var);
}

static Ref inputs_of(Ctx *c, Ref binding) {
  Ref var = bound_var(binding), value = bound_value(binding);
  Ref inputs = free_vars(c, LIST(c, value, type_of(c, var)));
  const int self = value->kind == K_FUNC ? list_find(inputs, var) : -1;
  return self < 0 ? inputs : list_drop(c, inputs, self);
}

Flow flow_of(Ctx *c, Ref seq, Ref params) {
  Ref bindings = seq->kid[SEQ_BINDINGS];
  const int n = bindings->n;
  Flow flow = {.n = n, .binding = bindings->kid};
  flow.inputs = NEW(c, Ref, n + 1);
  flow.needs = NEW(c, Positions, n + 1);
  flow.users = NEW(c, Positions, n + 1);
  Map seen = {0};
  if (params) add_to_set(c, &seen, used_vars(c, params));
  for (int at = 0; at <= n; at++) {
    flow.inputs[at] = at < n ? inputs_of(c, bindings->kid[at]) : free_vars(c, seq->kid[SEQ_RESULT]);
    EACH (input, flow.inputs[at]) {
      const int from = definer_of(&flow, input);
      Positions *users = from < 0 ? NULL : &flow.users[from];
      if (!users || (users->n && users->at[users->n - 1] == at)) continue;
      PUSH(c, users, at);
      PUSH(c, &flow.needs[at], from);
    }
    if (at == n) break;
    Ref var = bound_var(bindings->kid[at]), value = bound_value(bindings->kid[at]);
    if (value->kind == K_MATCH_CAST)
      EACH (symbol, definable_symbols(c, value->kid[MATCH_TYPE]))
        if (!map_get(&seen, symbol)) map_put_int(c, &flow.definers, symbol, at + 1);
    map_put_int(c, &flow.definers, var, at + 1);
    map_put(c, &seen, var, var);
    // The symbols that a nested scope defines for itself say nothing about this one.
    if (!(value->flags & HAS_PLACE) && value->kind != K_BRANCH)
      add_to_set(c, &seen, flow.inputs[at]);
  }
  return flow;
}

typedef struct {
  Mod *m;
  Ref (*fn)(Mod *, Ref, void *);
  void *arg;
} SeqMapper;

static Ref map_seq(Ctx *c, Ref e, void *arg) {
  const SeqMapper *mapper = arg;
  if (e->kind != K_SEQ && !(e->flags & HAS_PLACE)) return e;
  e = map_kids(c, e, map_seq, arg);
  return e->kind == K_SEQ ? mapper->fn(mapper->m, e, mapper->arg) : e;
}

Ref map_seqs(Mod *m, Ref e, Ref (*fn)(Mod *m, Ref seq, void *arg), void *arg) {
  SeqMapper mapper = {m, fn, arg};
  return map_seq(m->c, e, &mapper);
}

Ref mark_outputs(Ctx *c, Ref seq, bool keep_outputs) {
  const Flow flow = flow_of(c, seq, NULL);
  Ref *marked = NEW(c, Ref, flow.n);
  for (int at = flow.n - 1, block_end = flow.n; at >= 0; at--) {
    Ref binding = marked[at] = flow.binding[at];
    if (binding->i == PLAIN) {
      block_end = at;
      continue;
    }
    const Positions *users = &flow.users[at];
    bool escapes = keep_outputs && binding->i == DATAFLOW_OUTPUT;
    escapes |= bound_value(binding)->kind == K_FUNC &&
               mentions(c, bound_value(binding), bound_var(binding));
    for (int u = 0; u < users->n && !escapes; u++) {
      const int user = users->at[u];
      // A local function may not capture a dataflow variable.
      if (user < block_end && bound_value(flow.binding[user])->kind != K_FUNC) continue;
      escapes = bound_value(binding)->kind != K_MATCH_CAST ||
                list_find(flow.inputs[user], bound_var(binding)) >= 0;
    }
    const BindKind kind = escapes ? DATAFLOW_OUTPUT : DATAFLOW_LOCAL;
    if (binding->i != kind) marked[at] = with_i(c, binding, kind);
  }
  return with_kid(c, seq, SEQ_BINDINGS, list(c, flow.n, marked));
}

static Ref mark_exactly(Mod *m, Ref seq, void *arg) {
  (void)arg;
  return mark_outputs(m->c, seq, false);
}

Ref mark_all_outputs(Mod *m, Ref func) { return map_seqs(m, func, mark_exactly, NULL); }

Ref definitions_first(Ctx *c, Ref bindings) {
  // The flow knows only of definitions that come before their uses.
  Flow flow = flow_of(c, NODE(c, K_SEQ, 0, bindings, tuple(c, 0, NULL)), NULL);
  for (int at = 0; at < flow.n; at++)
    EACH (input, flow.inputs[at])
      if (definer_of(&flow, input) > at &&
          input == bound_var(flow.binding[definer_of(&flow, input)]))
        PUSH(c, &flow.needs[at], definer_of(&flow, input));
  int *next_need = NEW(c, int, flow.n);
  bool *reached = NEW(c, bool, flow.n);
  Positions path = {0};
  Refs sorted = {0};
  for (int start = 0; start < flow.n; start++) {
    if (!reached[start]) PUSH(c, &path, start);
    while (path.n) {
      const int at = path.at[path.n - 1];
      reached[at] = true;
      if (next_need[at] == flow.needs[at].n) {
        PUSH(c, &sorted, flow.binding[path.at[--path.n]]);
        continue;
      }
      const int need = flow.needs[at].at[next_need[at]++];
      if (!reached[need]) PUSH(c, &path, need);
    }
  }
  return list_of(c, &sorted);
}

Ref fresh_function(Ctx *c, Ref func) {
  Map replacements = {0};
  EACH (symbol, free_vars(c, func))
    if (symbol->kind == K_SYM) map_put(c, &replacements, symbol, fresh_copy(c, symbol));
  return clone_bound(c, func, &replacements);
}

Ref undefined_symbols(Ctx *c, Ref symbols, Ref params) {
  Map defined = {0};
  add_to_set(c, &defined, params);
  add_to_set(c, &defined, definable_symbols(c, params));
  Refs missing = {0};
  EACH (symbol, symbols)
    if (symbol->kind == K_SYM && !map_get(&defined, symbol)) PUSH(c, &missing, symbol);
  return list_of(c, &missing);
}
