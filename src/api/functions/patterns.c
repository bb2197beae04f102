// Matching and rewriting by patterns, in steps between which the caller judges the matches. A
// pattern is a table (see passes/patterns/pattern.h), and a match has an item for each of its rows.
#include "api/functions/functions.h"
#include "passes/common/functions.h"
#include "passes/patterns/pattern.h"

static Matcher matcher_for(Ctx *c, Ref table, Ref module) {
  return (Matcher){.m = mod_open(c, module == NONE ? NULL : module),
                   .pattern = read_pattern_table(c, table),
                   .skips_aliases = true};
}

NODE_FUNCTION(match) {
  Matcher s = matcher_for(c, a[0], a[4]);
  for (int i = 0; i + 1 < a[2]->n; i += 2) map_put(c, &s.values, a[2]->kid[i], a[2]->kid[i + 1]);
  add_to_set(c, &s.locals, a[3]);
  return match_part(&s, s.pattern->parts.n - 1, a[1]) ? describe_match(&s) : NONE;
}

// An alias would repeat the match of what it names.
static bool may_be_root(Ref binding) {
  return bound_value(binding)->kind != K_VAR && bound_value(binding)->kind != K_MATCH_CAST;
}

NODE_FUNCTION(match_bindings) {
  Matcher s = matcher_for(c, a[0], NONE);
  s.skips_aliases = a[2]->i;
  Refs found = {0};
  EACH (binding, a[1]) offer_binding(&s, binding);
  EACH (binding, a[1])
    if (may_be_root(binding) && match_part(&s, s.pattern->parts.n - 1, bound_var(binding)))
      PUSH(c, &found, LIST(c, bound_var(binding), describe_match(&s), list_of(c, &s.opened)));
  return list_of(c, &found);
}

typedef struct {
  Flow flow;
  Map claimed;
} Fields;

static Ref field_variables(const Matcher *s) {
  const Positions *fields = &s->pattern->parts.at[s->pattern->parts.n - 1].parts;
  Refs vars = {0};
  for (int i = 0; i < fields->n; i++) PUSH(s->m->c, &vars, s->matched[fields->at[i]]);
  return list_of(s->m->c, &vars);
}

// One value can stand for several if none of them is needed before the last is bound.
static bool are_bound_together(const Matcher *s) {
  const Fields *f = s->arg;
  Ref vars = field_variables(s);
  int last = 0;
  EACH (var, vars) last = MAX(last, definer_of(&f->flow, var));
  EACH (var, vars) {
    if (map_get(&f->claimed, var) || definer_of(&f->flow, var) < 0) return false;
    const Positions *users = &f->flow.users[definer_of(&f->flow, var)];
    if (users->n && users->at[0] <= last) return false;
  }
  return true;
}

NODE_FUNCTION(match_tuples) {
  Matcher s = matcher_for(c, a[0], NONE);
  const PatternPart *root = &s.pattern->parts.at[s.pattern->parts.n - 1];
  if (root->kind != A_TUPLE || !root->parts.n) fail(c, "the pattern must be a tuple with fields");
  Fields fields = {.flow = flow_of(c, NODE(c, K_SEQ, 0, a[1], NONE), NULL)};
  s.accepts = are_bound_together;
  s.arg = &fields;
  Refs roots = {0}, found = {0};
  EACH (binding, a[1]) {
    offer_binding(&s, binding);
    if (may_be_root(binding)) PUSH(c, &roots, bound_var(binding));
  }
  Ref candidates = list_of(c, &roots);
  for (int first = 0; first < roots.n; first++) {
    if (!match_fields(&s, candidates, first)) continue;
    add_to_set(c, &fields.claimed, field_variables(&s));
    PUSH(c, &found, LIST(c, field_variables(&s), describe_match(&s)));
  }
  return list_of(c, &found);
}

NODE_FUNCTION(find_graph) {
  Matcher s = matcher_for(c, a[0], NONE);
  Ref found = match_graph(&s, a[1], a[2], a[3], a[4]->i);
  return found ? found : NONE;
}

typedef struct {
  Map written;
  Refs found;
} Stretches;

static Ref add_stretches(Mod *m, Ref seq, void *arg) {
  Stretches *s = arg;
  Ref bindings = seq->kid[SEQ_BINDINGS];
  const int *stretch = stretches_of(m, &s->written, seq);
  for (int from = 0, to = 1; to <= bindings->n; to++) {
    if (to < bindings->n && stretch[to] == stretch[from]) continue;
    PUSH(m->c, &s->found, list_slice(m->c, bindings, from, to));
    from = to;
  }
  return seq;
}

NODE_FUNCTION(stretches) {
  verify(c, a[0]);
  Mod *m = mod_open(c, a[0]);
  Stretches s = {.written = find_written(m)};
  map_seqs(m, named_function(m, a[1]), add_stretches, &s);
  return list_of(c, &s.found);
}

NODE_FUNCTION(replace) {
  verify(c, a[0]);
  Mod *m = mod_open(c, a[0]);
  named_function(m, a[1]);
  replace_values(m, a[1], a[2]);
  return mod_get(m, a[1]);
}

NODE_FUNCTION(rename_globals) {
  Map names = {0};
  for (int i = 0; i < a[1]->n; i += 2) {
    if (a[1]->kid[i + 1]->kind != K_STR) fail(c, "a function's name is a string");
    map_put(c, &names, global(c, str_of(a[1]->kid[i])), global(c, str_of(a[1]->kid[i + 1])));
  }
  return substitute(c, a[0], &names);
}

NODE_FUNCTION(mentioned_devices) { return find_all(c, a[0], K_VDEVICE); }

#define TABLE LIST_OF(A(LIST))
#define BINDINGS LIST_OF(A(BIND))
const NodeFunction patterns_functions[] = {
    {"match",
     "pattern, value, variables_and_values, dataflow_variables, module",
     "The pattern's match at the value, or None",
     match,
     {TABLE, VALUE, LIST_OF(VALUE), LIST_OF(VARIABLE), A(MODULE) | OR_NONE}},
    {"match_bindings",
     "pattern, bindings, skips_aliases",
     "For each match: its root's variable, the match, and the variables that it looks into",
     match_bindings,
     {TABLE, BINDINGS, A(INT)}},
    {"match_tuples",
     "pattern, bindings",
     "For each set of bindings that match a tuple's fields: their variables, and the match",
     match_tuples,
     {TABLE, BINDINGS}},
    {"match_graph",
     "patterns, bindings, uses, same_shapes, start",
     "Where to search next, and a variable for each pattern that a constraint names; or None",
     find_graph,
     {TABLE, BINDINGS, TABLE, TABLE, A(INT)}},
    {"stretches",
     "module, name",
     "A function's runs of bindings that no effect or edge of a dataflow block interrupts",
     stretches,
     {A(MODULE), A(STR)}},
    {"replace_values",
     "module, name, replacements",
     "The function with new values for some variables, tidied",
     replace,
     {A(MODULE), A(STR), TABLE}},
    {"rename_globals",
     "node, new_names",
     "The node with other names for the functions that it calls",
     rename_globals,
     {ANY_NODE, A(DICT)}},
    {"mentioned_devices",
     "node",
     "Every device that its types name",
     mentioned_devices,
     {ANY_NODE}},
    {0},
};
