// Matching several parts of a pattern at once, against variables that use each other in given ways.
#include "passes/patterns/pattern.h"

enum { MOST_TRIES = 1000000 };
enum { USED, USER, POSITION, IS_ONLY_USE, USE_FIELDS };

typedef struct {
  Matcher *s;
  Ref uses, same_shapes;
  Refs variables;  // in order of appearance
  Map inputs;      // bound variable -> the variables in its value, as a list with repeats
  Map users;       // variable -> Refs of those whose values mention it
  Ref *taken;      // by part
  int tries;
} Graph;

static void list_variables(Ctx *c, Ref e, Refs *found) {
  if (e->kind == K_VAR) {
    PUSH(c, found, e);
  } else if (e->kind == K_LIST || e->kind == K_TUPLE || e->kind == K_CALL || e->kind == K_ITEM ||
             e->kind == K_MATCH_CAST) {
    EACH (part, e) list_variables(c, part, found);
  } else {
    EACH (var, free_vars(c, e))
      if (var->kind == K_VAR) PUSH(c, found, var);
  }
}

static Refs *users_of(Graph *g, Ref var) {
  Ctx *c = g->s->m->c;
  if (!map_get(&g->users, var)) {
    map_put(c, &g->users, var, NEW(c, Refs, 1));
    PUSH(c, &g->variables, var);
  }
  return (Refs *)map_get(&g->users, var);
}

static void add_binding(Graph *g, Ref binding) {
  Ctx *c = g->s->m->c;
  Ref var = bound_var(binding);
  Refs inputs = {0};
  list_variables(c, bound_value(binding), &inputs);
  for (int i = 0; i < inputs.n; i++) {
    Refs *users = users_of(g, inputs.at[i]);
    if (!users->n || users->at[users->n - 1] != var) PUSH(c, users, var);
  }
  users_of(g, var);
  map_put(c, &g->inputs, var, list_of(c, &inputs));
  offer_binding(g->s, binding);
}

static bool is_at(Ref values, int64_t at, Ref var) {
  return at < values->n && values->kid[at] == var;
}

// A position counts either a call's operands or just the variables among them, tuples flattened.
static bool holds(Graph *g, Ref use) {
  Ref used = g->taken[use->kid[USED]->i], user = g->taken[use->kid[USER]->i];
  if (!used || !user) return true;
  Ref inputs = map_get(&g->inputs, user), value = map_get(&g->s->values, user);
  if (!inputs || (use->kid[IS_ONLY_USE]->i && users_of(g, used)->n != 1)) return false;
  const int64_t at = use->kid[POSITION]->i;
  if (at < 0) return list_find(inputs, used) >= 0;
  if (value->kind != K_CALL) return is_at(inputs, at, used);
  Ref operands = operands_of(g->s->m->c, value);
  return list_find(operands, used) >= 0 && !is_call(value, "call_packed")
             ? is_at(operands, at, used)
             : is_at(inputs, at, used);
}

static bool shapes_agree(const Graph *g, Ref parts) {
  Ref first = NULL;
  EACH (part, parts) {
    if (!g->taken[part->i]) continue;
    Ref dims = dims_of(g->taken[part->i]);
    if (!dims || (first && shapes_equal(g->s->m->c, first, dims) != YES)) return false;
    first = dims;
  }
  return true;
}

static bool extend(Graph *g);

static bool take(Graph *g, int64_t part, Ref var) {
  if (++g->tries > MOST_TRIES) fail(g->s->m->c, "the patterns have too many ways to match here");
  for (int i = 0; i < g->s->pattern->parts.n; i++)
    if (g->taken[i] == var) return false;
  g->taken[part] = var;
  bool fitting = match_part(g->s, (int)part, var);
  EACH (use, g->uses) fitting = fitting && holds(g, use);
  EACH (parts, g->same_shapes) fitting = fitting && shapes_agree(g, parts);
  if (fitting && extend(g)) return true;
  g->taken[part] = NULL;
  return false;
}

static bool take_any(Graph *g, int64_t part, int n, const Ref *candidates) {
  for (int i = 0; i < n; i++)
    if (take(g, part, candidates[i])) return true;
  return false;
}

// A part next to one that has its variable has few candidates, so it goes first.
static bool extend(Graph *g) {
  int64_t apart = -1;
  EACH (use, g->uses) {
    Ref used = g->taken[use->kid[USED]->i], user = g->taken[use->kid[USER]->i];
    if (used && !user)
      return take_any(g, use->kid[USER]->i, users_of(g, used)->n, users_of(g, used)->at);
    if (user && !used) {
      Ref inputs = map_get(&g->inputs, user);
      return inputs && take_any(g, use->kid[USED]->i, inputs->n, inputs->kid);
    }
    if (!used && apart < 0) apart = use->kid[USED]->i;
  }
  EACH (parts, g->same_shapes)
    EACH (part, parts)
      if (!g->taken[part->i] && apart < 0) apart = part->i;
  return apart < 0 || take_any(g, apart, g->variables.n, g->variables.at);
}

static void check_parts(const Matcher *s, Ref parts) {
  EACH (part, parts)
    if (part->i < 0 || part->i >= s->pattern->parts.n)
      fail(s->m->c, "the pattern has no part %s", show(s->m->c, part));
}

Ref match_graph(Matcher *s, Ref bindings, Ref uses, Ref same_shapes, int64_t start) {
  Ctx *c = s->m->c;
  EACH (row, list_join(c, uses, same_shapes)) {
    const bool is_use = row_at < uses->n;
    if (misfit(row, LIST_OF(A(INT))) || (is_use && row->n != USE_FIELDS))
      fail(c, "%s is no constraint on a pattern", show(c, row));
    check_parts(s, is_use ? list_slice(c, row, 0, POSITION) : row);
  }
  if (!uses->n) fail(c, "the patterns have no constraint such as `a >> b` or `a ^ b` to match");
  const int n = s->pattern->parts.n;
  Graph g = {.s = s, .uses = uses, .same_shapes = same_shapes, .taken = NEW(c, Ref, n)};
  EACH (binding, bindings) add_binding(&g, binding);
  for (int64_t at = MAX(start, 0); at < g.variables.n; at++) {
    g.tries = 0;
    if (!take(&g, uses->kid[0]->kid[USED]->i, g.variables.at[at])) continue;
    for (int i = 0; i < n; i++)
      if (!g.taken[i]) g.taken[i] = NONE;
    return LIST(c, i64(c, at + 1), list(c, n, g.taken));
  }
  return NULL;
}
