// The builtins of ../defs/trees.py, which lay out ONNX's decision trees as the tables of
// `relaxc.forest` (see ops/forest.c).
//
// Features are compared by their keys: unsigned integers in the order of the floats. A NaN's key is
// the least in one column and the greatest in another, so a node says where NaN goes by the column
// that it reads. Every kind of test then is a set of ranges of keys, and becomes a binary search.
#include <math.h>
#include <stdlib.h>

#include "import/onnx/language/language.h"

// More walkers than this would not stay in registers.
enum { LANES = 8, WHOLE_ROW_GAIN = 4, MOST_BLIND_STEPS = 8, MOST_ENTRIES = 1 << 28 };
enum { TEST_LEQ, TEST_LT, TEST_GTE, TEST_GT, TEST_EQ, TEST_NEQ, TEST_MEMBER, NO_TEST };

// A node of the tables. It is a leaf if its limit is the greatest key.
typedef struct {
  uint64_t limit;
  uint32_t column, lower, weights;
  int depth, first_target, last_target;  // of all that is below it
} Entry;

// A node of the file.
typedef struct {
  int test, next[2];  // where a failed test leads, and a passed one
  int64_t feature;
  bool nan_passes, started, finished;
  const Ref *values;  // what the feature is compared with
  int n_values;
  Refs weights;  // target, weight, ...
  Entry entry;
} Choice;

typedef struct {
  Ctx *c;
  DType dtype;   // of the features
  uint64_t top;  // the greatest key
  int64_t targets;
  Choice *choices;
  int n_choices;
  VEC(int) roots;
  VEC(Entry) entries;
  Map columns;  // 2 * feature + (NaN is greatest) -> its position plus one
  Refs column_list;
  VEC(int) leaves;  // by their row of weights, less one
} Forest;

// ---- Reading the attributes. ----

// A list or a constant, as a list of `count` numbers; -1 for any count. None gives zeros.
static Ref numbers(const Use *u, const char *name, int count) {
  Ctx *c = u->c;
  Ref value = given(u, name);
  Refs items = {0};
  if (value == NONE) return list_repeat(c, i64(c, 0), MAX(count, 0));
  if (value->kind == K_CONST) {
    for (int64_t i = 0, n = element_count(c, dims_of(value)); i < n; i++)
      PUSH(c, &items, constant_element(c, value, i));
    value = list_of(c, &items);
  }
  if (value->kind != K_LIST) fail(c, "'%s' must be a list", name);
  EACH (item, value)
    if (!is_literal(item)) fail(c, "'%s' must hold numbers, not %s", name, show(c, item));
  if (count >= 0 && value->n != count)
    fail(c, "'%s' has %d items, where %d are needed", name, value->n, count);
  return value;
}

static int index_below(Ctx *c, Ref index, int64_t count, const char *what) {
  if (index->kind != K_INT || index->i < 0 || index->i >= MIN(count, MOST_ENTRIES))
    fail(c, "there is no %s %s", what, show(c, index));
  return (int)index->i;
}

static void read_tests(const Use *u, Forest *f, Ref tests, Ref values, int n_leaves) {
  Ctx *c = f->c;
  Ref features = numbers(u, "nodes_featureids", tests->n);
  Ref nans = given(u, "nodes_missing_value_tracks_true");
  nans = nans == empty_list(c) ? list_repeat(c, i64(c, 0), tests->n)
                               : numbers(u, "nodes_missing_value_tracks_true", tests->n);
  f->n_choices = tests->n + n_leaves;
  f->choices = NEW(c, Choice, f->n_choices);
  for (int i = 0; i < n_leaves; i++) f->choices[tests->n + i].test = NO_TEST;
  EACH (test, tests) {
    Choice *choice = &f->choices[test_at];
    *choice = (Choice){.test = index_below(c, test, NO_TEST + 1, "mode"),
                       .nan_passes = is_int(nans->kid[test_at], 1) || test->i == TEST_NEQ,
                       .values = &values->kid[test_at],
                       .n_values = 1};
    if (choice->test != NO_TEST)
      choice->feature = index_below(c, features->kid[test_at], MOST_ENTRIES, "feature");
  }
}

static void add_weight(Forest *f, Choice *leaf, Ref target, Ref weight) {
  index_below(f->c, target, f->targets, "target or class");
  PUSH(f->c, &leaf->weights, target);
  PUSH(f->c, &leaf->weights, weight);
}

static int choice_named(Ctx *c, const Map *positions, Ref tree, Ref id) {
  const int64_t at = map_int(positions, LIST(c, tree, id));
  if (!at) fail(c, "tree %s has no node %s", show(c, tree), show(c, id));
  return (int)at - 1;
}

// Before set 5, a node is named by its tree and its id, and a tree's first node is its root.
static void read_named_nodes(const Use *u, Forest *f) {
  static const char *const modes[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  Ctx *c = f->c;
  Map positions = {0}, seen = {0}, mode_numbers = {0};
  Refs tests = {0};
  for (int i = 0; i < COUNT(modes); i++) map_put(c, &mode_numbers, str(c, modes[i]), i64(c, i));
  EACH (mode, given_list(u, "nodes_modes"))
    PUSH(c, &tests, map_get(&mode_numbers, mode) ? map_get(&mode_numbers, mode) : mode);
  const int n = tests.n;
  read_tests(u, f, list_of(c, &tests), numbers(u, "nodes_values", n), 0);
  Ref trees = numbers(u, "nodes_treeids", n), ids = numbers(u, "nodes_nodeids", n);
  EACH (tree, trees) {
    Ref name = LIST(c, tree, ids->kid[tree_at]);
    if (map_int(&positions, name)) fail(c, "two nodes have the tree and id %s", show(c, name));
    map_put_int(c, &positions, name, tree_at + 1);
    if (!map_get(&seen, tree)) PUSH(c, &f->roots, tree_at);
    map_put(c, &seen, tree, tree);
  }
  for (int side = 0; side < 2; side++)
    EACH (id, numbers(u, side ? "nodes_truenodeids" : "nodes_falsenodeids", n))
      if (f->choices[id_at].test != NO_TEST)
        f->choices[id_at].next[side] = choice_named(c, &positions, trees->kid[id_at], id);
  Ref weights = numbers(u, "weights", -1), targets = numbers(u, "weight_targets", weights->n);
  trees = numbers(u, "weight_treeids", weights->n);
  EACH (id, numbers(u, "weight_nodeids", weights->n))
    add_weight(f, &f->choices[choice_named(c, &positions, trees->kid[id_at], id)],
               targets->kid[id_at], weights->kid[id_at]);
}

// From set 5 on, tests and leaves are numbered apart. A NaN ends each set of members.
static void read_numbered_nodes(const Use *u, Forest *f) {
  Ctx *c = f->c;
  Ref tests = numbers(u, "nodes_modes", -1), weights = numbers(u, "weights", -1),
      members = numbers(u, "membership_values", -1);
  const int n = tests->n;
  read_tests(u, f, tests, numbers(u, "nodes_splits", n), weights->n);
  EACH (target, numbers(u, "weight_targets", weights->n))
    add_weight(f, &f->choices[n + target_at], target, weights->kid[target_at]);
  for (int side = 0; side < 2; side++) {
    Ref is_leaf = numbers(u, side ? "nodes_trueleafs" : "nodes_falseleafs", n);
    EACH (id, numbers(u, side ? "nodes_truenodeids" : "nodes_falsenodeids", n))
      f->choices[id_at].next[side] = is_int(is_leaf->kid[id_at], 0)
                                         ? index_below(c, id, n, "node")
                                         : n + index_below(c, id, weights->n, "leaf");
  }
  for (int i = 0, end = 0; i < n; i++) {
    if (f->choices[i].test != TEST_MEMBER) continue;
    const int start = end;
    if (start >= members->n) fail(c, "'membership_values' has too few sets");
    while (end < members->n && !isnan(number_of(members->kid[end]))) end++;
    f->choices[i].values = &members->kid[start];
    f->choices[i].n_values = end++ - start;
  }
  EACH (root, numbers(u, "tree_roots", -1)) PUSH(c, &f->roots, index_below(c, root, n, "node"));
}

// ---- Tests as ranges of keys. ----

// The greatest key of a feature that is at most `x`, or with `strictly` is less than it.
static uint64_t key_up_to(const Forest *f, double x, bool strictly) {
  if (x == 0) x = strictly ? -0.0 : 0.0;
  const float narrow = (float)x;
  const double nearest = f->dtype == F32 ? narrow : x;
  const uint64_t sign = f->top / 2 + 1;
  uint64_t bits = 0;
  memcpy(&bits, f->dtype == F32 ? (const void *)&narrow : &x, (size_t)dtype_bytes(f->dtype));
  if (nearest == 0 && x != 0) bits = x < 0 ? sign : 0;
  return (bits & sign ? ~bits & f->top : bits | sign) - (strictly ? nearest >= x : nearest > x);
}

static int compare_keys(const void *a, const void *b) {
  const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
  return (x > y) - (x < y);
}

// The outcome changes above each of the limits, which are in order.
typedef struct {
  VEC(uint64_t) limits;
  bool passes_first;
  uint32_t column;
  Entry outcomes[2];
} Ranges;

static void find_limits(Forest *f, const Choice *choice, Ranges *r) {
  const int test = choice->test;
  Map seen = {0};
  r->passes_first = test == TEST_NEQ;
  for (int i = 0; i < choice->n_values; i++) {
    const double x = number_of(choice->values[i]);
    if (isnan(x)) continue;
    const uint64_t below = key_up_to(f, x, true), at_most = key_up_to(f, x, false);
    if (test == TEST_MEMBER) {
      if (map_get(&seen, i64(f->c, (int64_t)below))) continue;
      if (below != at_most) map_put(f->c, &seen, i64(f->c, (int64_t)below), NONE);
    }
    r->passes_first |= test == TEST_LEQ || test == TEST_LT;
    if (test != TEST_LEQ && test != TEST_GT) PUSH(f->c, &r->limits, below);
    if (test != TEST_LT && test != TEST_GTE) PUSH(f->c, &r->limits, at_most);
  }
  // If NaN goes where neither end does, the least key gets a range of its own.
  if (r->limits.n % 2 == 0 && choice->nan_passes != r->passes_first) {
    PUSH(f->c, &r->limits, 0);
    r->passes_first = choice->nan_passes;
  }
  if (r->limits.n > 1) qsort(r->limits.at, (size_t)r->limits.n, sizeof(uint64_t), compare_keys);
}

static uint32_t column_for(Forest *f, int64_t feature, bool nan_is_greatest) {
  Ref column = i64(f->c, 2 * feature + nan_is_greatest);
  if (!map_int(&f->columns, column)) {
    PUSH(f->c, &f->column_list, column);
    map_put_int(f->c, &f->columns, column, f->column_list.n);
  }
  return (uint32_t)map_int(&f->columns, column) - 1;
}

// ---- Laying out. Children are placed side by side, before their parent. ----

static uint32_t place(Forest *f, Entry entry) {
  const uint32_t at = (uint32_t)f->entries.n;
  if (at == MOST_ENTRIES) fail(f->c, "the trees have over %d nodes", MOST_ENTRIES);
  if (entry.limit == f->top) entry.lower = at;
  PUSH(f->c, &f->entries, entry);
  return at;
}

// Tells apart the ranges from `first` to `last`.
static Entry search(Forest *f, const Ranges *r, int first, int last) {
  if (first == last) return r->outcomes[r->passes_first ^ (first & 1)];
  const int middle = (first + last) / 2;
  const Entry low = search(f, r, first, middle), high = search(f, r, middle + 1, last);
  const uint32_t lower = place(f, low);
  place(f, high);
  return (Entry){.limit = r->limits.at[middle],
                 .column = r->column,
                 .lower = lower,
                 .depth = 1 + MAX(low.depth, high.depth),
                 .first_target = MIN(low.first_target, high.first_target),
                 .last_target = MAX(low.last_target, high.last_target)};
}

// Row 0 of the weights is for leaves that have none.
static Entry bare_leaf(const Forest *f) {
  return (Entry){.limit = f->top, .first_target = (int)f->targets};
}

static Entry entry_for(Forest *f, int at) {
  const Choice *choice = &f->choices[at];
  if (choice->test != NO_TEST) {
    Ranges r = {.outcomes = {f->choices[choice->next[0]].entry, f->choices[choice->next[1]].entry}};
    find_limits(f, choice, &r);
    r.column = column_for(f, choice->feature, choice->nan_passes != r.passes_first);
    return search(f, &r, 0, r.limits.n);
  }
  Entry leaf = bare_leaf(f);
  PUSH(f->c, &f->leaves, at);
  leaf.weights = (uint32_t)f->leaves.n;
  for (int i = 0; i < choice->weights.n; i += 2) {
    leaf.first_target = MIN(leaf.first_target, (int)choice->weights.at[i]->i);
    leaf.last_target = MAX(leaf.last_target, (int)choice->weights.at[i]->i);
  }
  return leaf;
}

// Depth first without recursion. Gives whether the tree shares nodes with an earlier one.
static bool lay_out_tree(Forest *f, int root, int *stack, int *owners) {
  bool shares = owners[root] != 0;
  stack[0] = root;
  for (int top = shares ? -1 : 0; top >= 0;) {
    Choice *choice = &f->choices[stack[top]];
    choice->started = true;
    owners[stack[top]] = root + 1;
    int waiting = -1;
    for (int side = 0; side < 2 && choice->test != NO_TEST; side++) {
      const int next = choice->next[side];
      shares |= owners[next] && owners[next] != root + 1;
      if (!f->choices[next].finished) waiting = next;
    }
    if (waiting < 0) {
      choice->entry = entry_for(f, stack[top--]);
      choice->finished = true;
    } else if (f->choices[waiting].started) {
      fail(f->c, "a tree has a cycle");
    } else {
      stack[++top] = waiting;
    }
  }
  return shares;
}

// ---- The tables. ----

// Keys of whole rows are made with vectors, which is cheaper than picking all but a few features.
// Gives the list of the sides that NaN takes in those rows, or NONE if the features are picked.
static Ref prefer_whole_rows(Forest *f, Ref width) {
  const Refs picked = f->column_list;
  Refs sides = {0};
  if (width->kind != K_INT || width->i > (int64_t)WHOLE_ROW_GAIN * picked.n) return NONE;
  for (int i = 0; i < picked.n; i++) {
    if (picked.at[i]->i / 2 >= width->i) return NONE;
    Ref side = i64(f->c, picked.at[i]->i % 2);
    if (refs_find(&sides, side) < 0) PUSH(f->c, &sides, side);
  }
  for (int i = 0; i < f->entries.n; i++) {
    const int64_t old = picked.at[f->entries.at[i].column]->i;
    f->entries.at[i].column = (uint32_t)((old % 2 != sides.at[0]->i) * width->i + old / 2);
  }
  return list_of(f->c, &sides);
}

static Ref node_table(const Forest *f) {
  const int n = f->entries.n;
  uint32_t *fields = alloc_collected(f->c, 3 * (size_t)n, sizeof *fields);
  for (int i = 0; i < n; i++) {
    fields[i] = f->entries.at[i].column;
    fields[n + i] = f->entries.at[i].lower;
    fields[2 * n + i] = f->entries.at[i].weights;
  }
  return constant(f->c, U32, INTS(f->c, 3, n), fields);
}

static Ref limit_table(const Forest *f) {
  const size_t width = (size_t)dtype_bytes(f->dtype);
  char *limits = alloc_collected(f->c, (size_t)f->entries.n, width);
  for (int i = 0; i < f->entries.n; i++) memcpy(limits + i * width, &f->entries.at[i].limit, width);
  return constant(f->c, f->dtype == F32 ? U32 : U64, INTS(f->c, f->entries.n), limits);
}

// `firsts` holds the first target of each row.
static Ref weight_table(const Forest *f, Kind combiner, int width, const int *firsts) {
  Ctx *c = f->c;
  const int64_t count = (f->leaves.n + 1L) * width;
  if (count > MOST_ENTRIES) fail(c, "the trees have over %d weights", MOST_ENTRIES);
  double *weights = alloc_collected(c, (size_t)count, sizeof *weights);
  for (int64_t i = 0; i < count; i++)
    weights[i] = combiner == K_ADD ? -0.0 : combiner == K_MIN ? INFINITY : -INFINITY;
  for (int row = 0; row < f->leaves.n; row++) {
    const Refs *own = &f->choices[f->leaves.at[row]].weights;
    for (int i = 0; i < own->n; i += 2) {
      double *total = &weights[(row + 1L) * width + own->at[i]->i - firsts[row]];
      const double x = number_of(own->at[i + 1]) + 0.0;  // -0 means "no weight"
      *total = combiner == K_ADD ? *total + x : (combiner == K_MIN ? fmin : fmax)(*total, x);
    }
  }
  Ref dims = INTS(c, f->leaves.n + 1, width);
  if (f->dtype == F64) return constant(c, F64, dims, weights);
  float *narrow = alloc_collected(c, (size_t)count, sizeof *narrow);
  for (int64_t i = 0; i < count; i++) narrow[i] = (float)weights[i];
  return constant(c, F32, dims, narrow);
}

// Leaves hold weights only for the span of targets that their tree has: in a boosted classifier,
// one.
static Ref tables_of(Forest *f, Ref n_features, Kind combiner) {
  Ctx *c = f->c;
  const int n = f->roots.n, groups = (n + LANES - 1) / LANES, lanes = (n + groups - 1) / groups;
  int *stack = NEW(c, int, f->n_choices), *owners = NEW(c, int, f->n_choices);
  int *leaf_ends = NEW(c, int, n), width = 1;
  uint32_t *trees = alloc_collected(c, 2 * (size_t)groups * lanes, sizeof *trees);
  uint32_t *tree_firsts = trees + (size_t)groups * lanes;
  int64_t depths = 0;
  for (int i = 0; i < n; i++) {
    if (lay_out_tree(f, f->roots.at[i], stack, owners)) width = (int)f->targets;
    const Entry root = f->choices[f->roots.at[i]].entry;
    trees[i] = place(f, root);
    leaf_ends[i] = f->leaves.n;
    width = MAX(width, root.last_target - root.first_target + 1);
    depths += root.depth;
  }
  int *firsts = NEW(c, int, f->leaves.n + 1);
  for (int i = 0, row = 0; i < groups * lanes; i++) {
    if (i >= n) trees[i] = place(f, bare_leaf(f));
    tree_firsts[i] = (uint32_t)MIN(f->entries.at[trees[i]].first_target, f->targets - width);
    for (; i < n && row < leaf_ends[i]; row++) firsts[row] = (int)tree_firsts[i];
  }
  if (!f->column_list.n) column_for(f, 0, false);
  Ref sides = prefer_whole_rows(f, n_features);
  return LIST(c, sides, list_of(c, &f->column_list), node_table(f), limit_table(f),
              weight_table(f, combiner, width, firsts),
              constant(c, U32, INTS(c, 2, groups, lanes), trees),
              i64(c, MIN((depths + n - 1) / n, MOST_BLIND_STEPS)), i64(c, n));
}

static Ref builtin_tree_tables(Use *u) {
  Forest f = {
      .c = u->c, .dtype = dtype_of(given_tensor(u, "x")), .targets = given_int(u, "targets")};
  f.top = f.dtype == F32 ? UINT32_MAX : UINT64_MAX;
  if (f.targets < 1 || f.targets > MOST_ENTRIES)
    fail(u->c, "the number of targets is out of range");
  (given(u, "tree_roots") == NONE ? read_named_nodes : read_numbered_nodes)(u, &f);
  if (!f.roots.n) fail(u->c, "there are no trees");
  const char *combine = given_string(u, "combine");
  return tables_of(&f, last_of(dims_of(given(u, "x"))),
                   same(combine, "sum")   ? K_ADD
                   : same(combine, "min") ? K_MIN
                                          : K_MAX);
}

static Ref builtin_extremes(Use *u) {
  double least = INFINITY, greatest = -INFINITY;
  EACH (x, numbers(u, "x", -1)) {
    least = fmin(least, number_of(x));
    greatest = fmax(greatest, number_of(x));
  }
  return LIST(u->c, f64(u->c, least), f64(u->c, greatest));
}

const Builtin onnx_tree_builtins[] = {
    {"tree_tables", builtin_tree_tables},
    {"extremes", builtin_extremes},
    {NULL, NULL},
};
