#include "passes/common/functions.h"

typedef struct {
  bool depth_first, from_inputs;
  Map written;
} Options;

// The bindings, then the result, then the variables from outside, then one node before all those.
typedef struct {
  int n, start;
  Positions *users, *needs;
} Graph;

static void add_edge(Ctx *c, Graph *g, int from, int to) {
  PUSH(c, &g->users[from], to);
  PUSH(c, &g->needs[to], from);
}

// Gives each mention of a variable an edge, so that an operand that is repeated ties as its last.
static void add_mentions(Ctx *c, Graph *g, const Flow *flow, Ref e, int to) {
  if (e->kind == K_VAR && definer_of(flow, e) >= 0) add_edge(c, g, definer_of(flow, e), to);
  if (e->kind == K_CALL || e->kind == K_LIST || e->kind == K_TUPLE)
    EACH (part, e) add_mentions(c, g, flow, part, to);
}

static Graph graph_of(Ctx *c, const Flow *flow, Ref params, const Options *options) {
  Map outer = {0};
  Graph g = {.n = flow->n + 1};
  EACH (param, params) map_put_int(c, &outer, param, g.n++);
  for (int at = 0; at <= flow->n; at++)
    EACH (input, flow->inputs[at])
      if (input->kind == K_VAR && definer_of(flow, input) < 0 && !map_int(&outer, input))
        map_put_int(c, &outer, input, g.n++);
  g.start = g.n++;
  g.users = NEW(c, Positions, g.n);
  g.needs = NEW(c, Positions, g.n);
  for (int at = flow->n + 1; at < g.start; at++) add_edge(c, &g, g.start, at);
  for (int at = 0; at <= flow->n; at++) {
    // What nothing uses counts as needed by the result, ahead of what that names.
    for (int other = 0; at == flow->n && other < g.start; other++)
      if (other != at && !g.users[other].n && (other > at || !flow->users[other].n))
        add_edge(c, &g, other, at);
    EACH (input, flow->inputs[at]) {
      const int from = definer_of(flow, input);
      if (from >= 0 && from < at) add_edge(c, &g, from, at);
      if (input->kind == K_VAR && map_int(&outer, input))
        add_edge(c, &g, (int)map_int(&outer, input), at);
    }
    if (at < flow->n && options->depth_first && !options->from_inputs)
      add_mentions(c, &g, flow, bound_value(flow->binding[at]), at);
    if (!g.needs[at].n) add_edge(c, &g, g.start, at);
  }
  return g;
}

static Positions traverse(Ctx *c, const Graph *g, int result, const Options *options) {
  const Positions *next = options->from_inputs ? g->users : g->needs;
  const Positions *previous = options->from_inputs ? g->needs : g->users;
  int *arrived = NEW(c, int, g->n);
  Positions pending = {0}, order = {0};
  PUSH(c, &pending, options->from_inputs ? g->start : result);
  // Ties fall as they do in TVM.
  const bool reversed = options->depth_first && options->from_inputs;
  for (int head = 0; head < pending.n;) {
    const int at = options->depth_first ? pending.at[--pending.n] : pending.at[head++];
    PUSH(c, &order, at);
    for (int i = 0; i < next[at].n; i++) {
      const int to = next[at].at[reversed ? next[at].n - 1 - i : i];
      if (++arrived[to] == previous[to].n) PUSH(c, &pending, to);
    }
  }
  return order;
}

// A binding moves only within its stretch, and stays after what defines its variables and symbols.
static Ref sort_seq(Mod *m, Ref seq, Ref params, const Options *options) {
  Ctx *c = m->c;
  const Flow flow = flow_of(c, seq, params);
  const Graph g = graph_of(c, &flow, params, options);
  const Positions order = traverse(c, &g, flow.n, options);
  const int *stretch = stretches_of(m, &options->written, seq);
  int *next_place = NEW(c, int, flow.n + 1);
  for (int at = flow.n - 1; at >= 0; at--) next_place[stretch[at]] = at;
  Ref *sorted = NEW(c, Ref, flow.n);
  for (int i = 0; i < order.n; i++) {
    const int at = order.at[options->from_inputs ? i : order.n - 1 - i];
    if (at < flow.n)
      sorted[flow.binding[at]->i == PLAIN ? at : next_place[stretch[at]]++] = flow.binding[at];
  }
  return with_kid(c, seq, SEQ_BINDINGS, list(c, flow.n, sorted));
}

typedef struct {
  Mod *m;
  const Options *options;
  Ref params;
} Sorter;

static Ref sort_within(Ctx *c, Ref e, void *arg) {
  Sorter s = *(Sorter *)arg;
  if (!(e->flags & HAS_PLACE)) return e;
  if (e->kind == K_FUNC) s.params = e->kid[FUNC_PARAMS];
  e = map_kids(c, e, sort_within, &s);
  return e->kind == K_SEQ ? sort_seq(s.m, e, s.params, s.options) : e;
}

static bool is_first_of(Ctx *c, Ref given, const char *what, const char *first,
                        const char *second) {
  if (!same(str_of(given), first) && !same(str_of(given), second))
    fail(c, "%s must be '%s' or '%s', not '%s'", what, first, second, str_of(given));
  return same(str_of(given), first);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Options options = {.written = find_written(m)};
  options.depth_first =
      is_first_of(c, pass_arg(c, args, "order"), "order", "depth-first", "breadth-first");
  options.from_inputs =
      is_first_of(c, pass_arg(c, args, "direction"), "direction", "from-inputs", "from-outputs");
  Sorter sorter = {m, &options, NULL};
  EACH (name, relax_function_names(m)) mod_set(m, name, sort_within(c, mod_get(m, name), &sorter));
  return mod_close(m);
}

const Pass topological_sort_pass = {"TopologicalSort",
                                    "order: str = 'depth-first', direction: str = 'from-inputs'",
                                    "Sorts the bindings of each dataflow block", run};
