// Putting new values in the place of what patterns have matched.
#include "ir/relax/rewrite.h"
#include "passes/clean/canonicalize_bindings.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/clean/eliminate_common_subexpr.h"
#include "passes/patterns/pattern.h"

typedef struct {
  Map values;  // variable -> its new value
  Map wholes;  // one of several variables that share a tuple -> the tuple's variable
  Map placed;  // the set of the tuples' variables that have their binding
} Replacing;

// A new value waits in a SEQ of no bindings, which no verified binding holds, until it is emitted.
static Ref waiting(Ctx *c, Ref value) { return NODE(c, K_SEQ, 0, empty_list(c), value); }

static void add_replacement(Ctx *c, Replacing *r, Ref pair) {
  const bool is_pair = pair->kind == K_LIST && pair->n == 2 && !misfit(pair->kid[1], VALUE);
  if (!is_pair || misfit(pair->kid[0], VARIABLE | LIST_OF(VARIABLE)))
    fail(c, "a replacement is a variable and its new value, not %s", show(c, pair));
  Ref var = pair->kid[0]->kind == K_LIST ? new_var(c, "fields", any_type(c)) : pair->kid[0];
  map_put(c, &r->values, var, waiting(c, pair->kid[1]));
  EACH (field, var == pair->kid[0] ? NONE : pair->kid[0]) {
    map_put(c, &r->values, field, waiting(c, item(c, var, field_at)));
    map_put(c, &r->wholes, field, var);
  }
}

// A new value may need variables that are bound after the one that it replaces. Those move up.
static Ref place_values(Mod *m, Ref seq, void *replacing) {
  Replacing *r = replacing;
  Ctx *c = m->c;
  Refs bindings = {0};
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref value = map_get(&r->values, bound_var(binding));
    Ref whole = map_get(&r->wholes, bound_var(binding));
    c->pos = binding->pos;
    if (whole && !map_get(&r->placed, whole)) {
      const BindKind kind = binding->i == PLAIN ? PLAIN : DATAFLOW_LOCAL;
      PUSH(c, &bindings, new_binding(c, whole, map_get(&r->values, whole), kind));
      map_put(c, &r->placed, whole, whole);
    }
    PUSH(c, &bindings, value ? with_kid(c, binding, BIND_VALUE, value) : binding);
  }
  seq = with_kid(c, seq, SEQ_BINDINGS, definitions_first(c, list_of(c, &bindings)));
  const Flow flow = flow_of(c, seq, NULL);
  for (int at = 0; at < flow.n; at++)
    EACH (input, flow.inputs[at])
      if (input->kind == K_VAR && definer_of(&flow, input) >= at)
        fail_at(c, flow.binding[at]->pos, "after the rewrite, '%s' would be computed from itself",
                name_of(input));
  return seq;
}

static Ref emit_waiting(Builder *b, Ref binding, Ref value, void *unused) {
  (void)binding;
  (void)unused;
  if (value->kind != K_SEQ) return value;
  value = value->kid[SEQ_RESULT];
  if (value->kind != K_CALL || value->kid[CALL_CALLEE]->kind != K_FUNC)
    return emit_nested(b, value);
  Ref func = emit_nested(b, value->kid[CALL_CALLEE]);
  Refs args = {0};
  EACH (given, value->kid[CALL_ARGS]) PUSH(b->c, &args, emit_atom(b, emit_nested(b, given)));
  apply_signature(b->c, "the replacement", func->kid[FUNC_PARAMS], list_of(b->c, &args),
                  func->kid[FUNC_RESULT]);
  return emit_inlined(b, func, list_of(b->c, &args));
}

// A result that lists the items of one tuple, all and in order, is that tuple.
static Ref return_whole(Mod *m, Ref seq, void *unused) {
  (void)unused;
  Ref result = seq->kid[SEQ_RESULT], whole = NULL;
  if (result->kind != K_TUPLE || !result->n) return seq;
  const Flow flow = flow_of(m->c, seq, NULL);
  EACH (field, result) {
    const int at = definer_of(&flow, field);
    Ref value = at < 0 ? NONE : bound_value(flow.binding[at]);
    if (value->kind != K_ITEM || value->i != field_at || (whole && value->kid[0] != whole))
      return seq;
    whole = value->kid[ITEM_TUPLE];
  }
  if (type_of(m->c, whole) != type_of(m->c, result)) return seq;
  return mark_outputs(m->c, with_kid(m->c, seq, SEQ_RESULT, whole), true);
}

// Each step can give the others more to do.
static void tidy(Mod *m, Ref name) {
  for (int before = INT32_MAX;;) {
    Map written = find_written(m);
    mod_set(m, name, merge_repeats(m, &written, mod_get(m, name), false));
    written = find_written(m);
    Ref func = canonicalize_function(m, &written, mod_get(m, name));
    mod_set(m, name, map_seqs(m, func, return_whole, NULL));
    written = find_written(m);
    func = mark_all_outputs(m, remove_unused(m, &written, mod_get(m, name)));
    mod_set(m, name, func);
    const int count = find_all(m->c, func, K_BIND)->n;
    if (count >= before) return;
    before = count;
  }
}

void replace_values(Mod *m, Ref name, Ref replacements) {
  Replacing r = {0};
  EACH (pair, replacements) add_replacement(m->c, &r, pair);
  Ref func = map_seqs(m, mod_get(m, name), place_values, &r);
  mod_set(m, name, rewrite_function(m, func, emit_waiting, NULL));
  verify(m->c, mod_close(m));
  tidy(m, name);
}
