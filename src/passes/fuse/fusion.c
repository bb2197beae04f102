#include "passes/fuse/fusion.h"

static OpPattern access_pattern(Ctx *c, const Nest *n, Ref indices) {
  int next = 0, count = 0;
  EACH (index, indices) {
    if (index->kind == K_INT) continue;
    const int axis = list_find(n->vars, index);
    if (axis < next) return PATTERN_INJECTIVE;
    next = axis + 1;
    count++;
  }
  (void)c;
  return count == n->vars->n ? PATTERN_ELEMENTWISE : PATTERN_BROADCAST;
}

static OpPattern nest_pattern(Ctx *c, const Nest *n) {
  if (n->statement) return PATTERN_OPAQUE;
  OpPattern pattern = PATTERN_ELEMENTWISE;
  if (!n->combiner && access_pattern(c, n, n->at) != pattern) pattern = PATTERN_INJECTIVE;
  EACH (e, nest_loads(c, n, NULL)) {
    const OpPattern access = access_pattern(c, n, e->kid[LOAD_INDICES]);
    pattern = MAX(pattern, access);
    if (e->kid[LOAD_BUFFER] == n->buffer) return PATTERN_OPAQUE;
  }
  if (!n->combiner) return pattern;
  return is_sum_of_products(n) || pattern == PATTERN_INJECTIVE ? PATTERN_CONTRACTION
                                                               : PATTERN_REDUCTION;
}

OpPattern pattern_of(Ctx *c, const Nests *kernel) {
  OpPattern pattern = kernel->opaque ? PATTERN_OPAQUE : PATTERN_ELEMENTWISE;
  for (int i = 0; i < kernel->nests.n; i++) {
    const OpPattern own = nest_pattern(c, &kernel->nests.at[i]);
    pattern = MAX(pattern, own);
  }
  return pattern;
}

Grouping begin_grouping(Mod *m, const Map *written, Ref seq) {
  Grouping g = {m, flow_of(m->c, seq, NULL), stretches_of(m, written, seq), NULL};
  g.group = NEW(m->c, int, g.flow.n + 1);
  for (int i = 0; i <= g.flow.n; i++) g.group[i] = -1;
  return g;
}

// The first binding after `after` that uses a member; flow.n if there is none.
static int next_user(const Grouping *g, const int *members, int n, int after) {
  int next = g->flow.n;
  for (int i = 0; i < n; i++) {
    const Positions *users = &g->flow.users[members[i]];
    for (int u = 0; u < MIN(users->n, MAX_GROUP); u++)
      if (users->at[u] > after) next = MIN(next, users->at[u]);
  }
  return next;
}

int grow_group(Grouping *g, int seed, Admission (*admit)(const Grouping *, int, int, void *),
               void *arg) {
  int members[MAX_GROUP] = {seed}, n = 1, kept = 1, open = g->flow.users[seed].n;
  while (n < MAX_GROUP) {
    // Whatever uses a member must join, or two values would leave the group.
    const int at = next_user(g, members, n, members[n - 1]);
    if (at == g->flow.n || g->group[at] >= 0 || g->stretch[at] != g->stretch[seed]) break;
    const Admission admission = admit(g, seed, at, arg);
    if (admission == REFUSED) break;
    for (int i = 0; i < n; i++)
      for (int j = 0; j < g->flow.needs[at].n; j++) open -= g->flow.needs[at].at[j] == members[i];
    members[n++] = at;
    if (!open && admission == MAY_END) kept = n;
    open += g->flow.users[at].n;
  }
  for (int i = 0; i < kept; i++) g->group[members[i]] = members[kept - 1];
  return members[kept - 1];
}

Ref outline_primitives(const Grouping *g, Ref seq) {
  Ctx *c = g->mod->c;
  return outline_groups(g->mod, seq, g->group, "fused",
                        dict_set(c, empty_dict(c), "Primitive", boolean(c, true)));
}
