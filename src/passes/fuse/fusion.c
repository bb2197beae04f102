#include "passes/fuse/fusion.h"

Grouping begin_grouping(Mod *m, const Map *written, Ref seq) {
  Grouping g = {m, flow_of(m->c, seq, NULL), stretches_between_writes(m, written, seq), NULL};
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
