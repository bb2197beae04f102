// Joins calls of composite functions into one region per back end, as far as cycles allow.
#include "passes/clean/dead_code_elimination.h"
#include "passes/common/functions.h"
#include "passes/common/outline.h"
#include "passes/offload/offload.h"

// A group, or a binding outside all. A unit's level is above that of each unit that it needs, which
// keeps the search for cycles local.
typedef struct {
  int parent, level, visit;
  Positions needs, users;
  Ref backend;
} Unit;

typedef struct {
  Ctx *c;
  Unit *units;
  int visit;
  Map *installed;  // a private function that stands for a region -> the region's
} Groups;

static int unit_of(Groups *g, int at) {
  while (g->units[at].parent != at) at = g->units[at].parent = g->units[g->units[at].parent].parent;
  return at;
}

// Whether `later` needs `earlier` by way of a third unit.
static bool has_detour(Groups *g, int earlier, int later) {
  Positions pending = {0};
  PUSH(g->c, &pending, later);
  g->units[later].visit = ++g->visit;
  while (pending.n) {
    const int at = pending.at[--pending.n];
    for (int i = 0; i < g->units[at].needs.n; i++) {
      const int need = unit_of(g, g->units[at].needs.at[i]);
      if (need == earlier && at != later) return true;
      Unit *unit = &g->units[need];
      if (unit->visit == g->visit || unit->level <= g->units[earlier].level) continue;
      unit->visit = g->visit;
      PUSH(g->c, &pending, need);
    }
  }
  return false;
}

// Drops the entries that are within the unit, or repeat one.
static void compact(Groups *g, int unit, Positions *edges) {
  int kept = 0;
  g->units[unit].visit = ++g->visit;
  for (int i = 0; i < edges->n; i++) {
    const int other = unit_of(g, edges->at[i]);
    if (g->units[other].visit != g->visit) edges->at[kept++] = other;
    g->units[other].visit = g->visit;
  }
  edges->n = kept;
}

static void raise_users(Groups *g, int start) {
  Positions pending = {0};
  PUSH(g->c, &pending, start);
  for (int head = 0; head < pending.n; head++) {
    Unit *unit = &g->units[pending.at[head]];
    compact(g, pending.at[head], &unit->users);
    for (int i = 0; i < unit->users.n; i++) {
      if (g->units[unit->users.at[i]].level > unit->level) continue;
      g->units[unit->users.at[i]].level = unit->level + 1;
      PUSH(g->c, &pending, unit->users.at[i]);
    }
  }
}

static void join(Groups *g, int earlier, int later) {
  Unit *into = &g->units[earlier], *from = &g->units[later];
  const int level = into->level;
  from->parent = earlier;
  compact(g, earlier, &from->needs);
  for (int i = 0; i < from->needs.n; i++) {
    into->level = MAX(into->level, g->units[from->needs.at[i]].level + 1);
    PUSH(g->c, &into->needs, from->needs.at[i]);
  }
  for (int i = 0; i < from->users.n; i++) PUSH(g->c, &into->users, from->users.at[i]);
  if (into->level > level || from->users.n) raise_users(g, earlier);
}

// Equal regions share a function. As in TVM, its name is first made unique without the back end's,
// so a region of just `fused_relu` is `fused_relu1_npu`. The private function is dead code.
static Ref install(Mod *m, int group, const char *callees, Ref func, void *arg) {
  const Groups *g = arg;
  Ref stand_in = mod_share(m, format(m->c, "fused%s", callees), func);
  Ref region = map_get(g->installed, stand_in);
  if (region) return region;
  region =
      add_codegen_function(m, name_of(stand_in) + strlen("fused"), func, g->units[group].backend);
  return map_put(m->c, g->installed, stand_in, region);
}

static bool only_passes_on(Ref value) {
  return value->kind == K_VAR || value->kind == K_ITEM || value->kind == K_TUPLE;
}

// For each binding, the one back end to which all its uses lead, through aliases, items and tuples;
// else NULL.
static Ref *find_destinations(Mod *m, const Flow *flow) {
  Ref *destination = NEW(m->c, Ref, flow->n);
  for (int at = flow->n - 1; at >= 0; at--)
    for (int i = 0; i < flow->users[at].n; i++) {
      const int user = flow->users[at].at[i];
      Ref value = user < flow->n ? bound_value(flow->binding[user]) : NONE;
      Ref backend = only_passes_on(value) ? destination[user] : backend_of_call(m, value);
      destination[at] = i == 0 || destination[at] == backend ? backend : NULL;
    }
  return destination;
}

// An alias belongs with its source. An item or a tuple belongs to a back end if it lies between
// that back end's calls, and no tuple that it takes apart is needed elsewhere.
static Ref backend_at(Mod *m, const Groups *g, const Flow *flow, const Ref *destination, int at) {
  Ref value = bound_value(flow->binding[at]);
  const Positions *needs = &flow->needs[at];
  if (!only_passes_on(value)) return backend_of_call(m, value);
  const int source = definer_of(flow, value->kind == K_ITEM ? value->kid[ITEM_TUPLE] : value);
  if (value->kind == K_VAR) return source < 0 ? NULL : g->units[source].backend;
  if (!needs->n || (source >= 0 && destination[source] != destination[at])) return NULL;
  for (int i = 0; i < needs->n; i++)
    if (g->units[needs->at[i]].backend != destination[at]) return NULL;
  return destination[at];
}

typedef struct {
  Map written, installed;
} Merger;

// Two calls may share a region if they lie in one stretch and no path between them leaves it.
static Ref merge_seq(Mod *m, Ref seq, void *arg) {
  Merger *s = arg;
  Ctx *c = m->c;
  const Flow flow = flow_of(c, seq, NULL);
  const int *stretch = stretches_of(m, &s->written, seq);
  const Ref *destination = find_destinations(m, &flow);
  Groups g = {.c = c, .units = NEW(c, Unit, flow.n), .installed = &s->installed};
  for (int at = 0; at < flow.n; at++) {
    Unit *unit = &g.units[at];
    c->pos = flow.binding[at]->pos;
    *unit = (Unit){.parent = at, .backend = backend_at(m, &g, &flow, destination, at)};
    for (int i = 0; i < flow.needs[at].n; i++) {
      const int need = unit_of(&g, flow.needs[at].at[i]);
      unit->level = MAX(unit->level, g.units[need].level + 1);
      PUSH(c, &unit->needs, need);
      PUSH(c, &g.units[need].users, at);
    }
    for (int i = 0; unit->backend && i < flow.needs[at].n; i++) {
      const int from = flow.needs[at].at[i], earlier = unit_of(&g, from), later = unit_of(&g, at);
      if (earlier != later && g.units[from].backend == unit->backend &&
          stretch[from] == stretch[at] && !has_detour(&g, earlier, later))
        join(&g, earlier, later);
    }
  }
  int *group = NEW(c, int, flow.n);
  bool *has_call = NEW(c, bool, flow.n);
  for (int at = 0; at < flow.n; at++)
    has_call[unit_of(&g, at)] |= backend_of_call(m, bound_value(flow.binding[at])) != NULL;
  for (int at = 0; at < flow.n; at++) group[at] = has_call[unit_of(&g, at)] ? unit_of(&g, at) : -1;
  return outline_with(m, seq, group, &(Outliner){install, &g, true, true});
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  Merger s = {.written = find_written(m)};
  EACH (name, relax_function_names(m))
    if (!is_region(mod_get(m, name)))
      mod_set(m, name, map_seqs(m, mod_get(m, name), merge_seq, &s));
  return eliminate_dead_code(c, mod_close(m), empty_list(c));
}

const Pass merge_composite_functions_pass = {
    "MergeCompositeFunctions", "",
    "Joins composite calls into one function per region and back end", run};
