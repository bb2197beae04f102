// Ensembles of decision trees. The trees are tables, which one small kernel walks.
//
// A row of `keys` holds an unsigned integer for each column. A step from node n leads to
//   nodes[LOWER, n] + (keys[row, nodes[COLUMN, n]] > limits[n])
// so it needs no branch. A leaf leads to itself: its limit is the greatest integer, which no other
// node's is. Its weights are weights[nodes[WEIGHTS, n]], for the targets from its tree's first on.
// `trees` holds the roots and then the first targets, of groups of trees that are walked together
// so that their loads overlap. All take `steps` steps before anyone asks whether they have arrived.
#include "ops/code.h"

enum { COLUMN, LOWER, WEIGHTS, NODE_FIELDS };
enum { ROOT, FIRST_TARGET, TREE_FIELDS };
// A group of trees serves a block of rows while it is in the cache.
enum { BLOCK_ROWS = 64, MOST_LANES = 16, MOST_TARGETS = 1 << 16 };

static uint64_t entry(Ref table, int64_t at) {
  const int width = dtype_bytes(dtype_of(table));
  uint64_t value = 0;
  memcpy(&value, table->bytes->data + at * width, (size_t)width);
  return value;
}

// The kernel checks no index and must end, so the tables are checked here, once.
static Ref check_tables(Call *k) {
  Ref keys = input(k, 0), nodes = input(k, 1), limits = input(k, 2), weights = input(k, 3),
      trees = input(k, 4);
  if (nodes->kind != K_CONST || limits->kind != K_CONST || weights->kind != K_CONST ||
      trees->kind != K_CONST || !dims_of(keys) || !is_literal(dim_at(keys, 1)))
    refuse(k, "the tables and the number of columns must be constants");
  const int64_t n = dim_at(limits, 0)->i, lanes = dim_at(trees, 2)->i,
                n_trees = dim_at(trees, 1)->i * lanes, targets = arg_int(k, "targets");
  require_same_dtype(k, keys, limits);
  if ((dtype_of(keys) != U32 && dtype_of(keys) != U64) || dtype_of(nodes) != U32 ||
      dtype_of(trees) != U32 || dims_of(nodes) != INTS(k->c, NODE_FIELDS, n) ||
      dim_at(trees, 0)->i != TREE_FIELDS || lanes < 1 || lanes > MOST_LANES)
    refuse(k, "a table has the wrong type or shape");
  if (targets < 1 || targets > MOST_TARGETS)
    refuse(k, "there must be 1 to %d targets", MOST_TARGETS);
  const uint64_t leaf = dtype_of(keys) == U32 ? UINT32_MAX : UINT64_MAX;
  for (int64_t i = 0; i < n; i++) {
    const int64_t lower = (int64_t)entry(nodes, LOWER * n + i);
    if ((entry(limits, i) == leaf ? lower != i : lower + 1 >= i) ||
        (int64_t)entry(nodes, COLUMN * n + i) >= dim_at(keys, 1)->i ||
        (int64_t)entry(nodes, WEIGHTS * n + i) >= dim_at(weights, 0)->i)
      refuse(k, "node %lld points outside the tables, or not to earlier nodes", (long long)i);
  }
  for (int64_t i = 0; i < n_trees; i++)
    if ((int64_t)entry(trees, ROOT * n_trees + i) >= n ||
        (int64_t)entry(trees, FIRST_TARGET * n_trees + i) + dim_at(weights, 1)->i > targets)
      refuse(k, "tree %lld points outside the tables", (long long)i);
  return NULL;
}

static Ref node_field(const Call *k, int field, Ref at) {
  return cast(k->c, I64, load(k->c, input(k, 1), LIST(k->c, i64(k->c, field), at)));
}

static void write_step(const Call *k, Code *code, Ref row, Ref walkers) {
  Ctx *c = k->c;
  EACH (at, walkers) {
    Ref key = load(c, input(k, 0), LIST(c, row, node_field(k, COLUMN, at)));
    Ref above = arith(c, K_GT, key, load(c, input(k, 2), LIST(c, at)));
    code_set(code, at, add(c, node_field(k, LOWER, at), cast(c, I64, above)));
  }
}

static Ref tree_field(const Call *k, int field, Ref group, int lane) {
  Ctx *c = k->c;
  return cast(c, I64, load(c, input(k, 4), LIST(c, i64(c, field), group, i64(c, lane))));
}

// Gives the leaf that each tree of a group reaches.
static Ref write_walk(const Call *k, Code *code, Ref row, Ref group) {
  Ctx *c = k->c;
  Refs places = {0};
  Ref common = NULL;  // the bits that all the walkers' limits have
  for (int lane = 0; lane < dim_at(input(k, 4), 2)->i; lane++) {
    PUSH(c, &places, code_variable(code, "node", tree_field(k, ROOT, group, lane)));
    Ref limit = load(c, input(k, 2), LIST(c, places.at[lane]));
    common = common ? INTRIN(c, I_BIT_AND, common, limit) : limit;
  }
  Ref walkers = list_of(c, &places);
  code_for(code, small_arg(k, "steps"));
  write_step(k, code, row, walkers);
  code_end(code);
  code_while(code, arith(c, K_NE, common, int_of(c, dtype_of(input(k, 2)), -1)));
  write_step(k, code, row, walkers);
  write_step(k, code, row, walkers);
  code_end(code);
  return walkers;
}

// Weights are combined in the order of the trees, so a vote that rounding decides always ends
// alike.
static Ref lower_forest(Call *k) {
  static const Kind combiners[] = {K_ADD, K_MIN, K_MAX};
  Ctx *c = k->c;
  const Kind combiner = combiners[arg_choice(k, "combine", "sum|min|max")];
  Ref weights = input(k, 3), rows = dim_at(input(k, 0), 0), targets = arg(k, "targets"),
      size = i64(c, BLOCK_ROWS), width = dim_at(weights, 1);
  const DType dtype = dtype_of(weights);
  Ref result = temporary(k, "scores", dtype, LIST(c, rows, targets));
  Stage s = stage(k, "forest", LIST(c, ceildiv(c, rows, size)));
  Ref first = mul(c, s.at->kid[0], size), count = min_of(c, size, sub(c, rows, first));
  Code code = {.c = c};

  Ref row = add(c, first, code_for(&code, count));
  code_set(&code, load(c, result, LIST(c, row, code_for(&code, targets))),
           combiner == K_ADD ? float_of(c, dtype, -0.0) : identity_of(c, combiner, dtype));
  code_end(&code);
  code_end(&code);

  Ref group = code_for(&code, dim_at(input(k, 4), 1));
  row = add(c, first, code_for(&code, count));
  Ref leaves = write_walk(k, &code, row, group);
  Ref j = code_for(&code, width), shared = load(c, result, LIST(c, row, j)), total = shared;
  EACH (leaf, leaves) {
    Ref weight = load(c, weights, LIST(c, node_field(k, WEIGHTS, leaf), j));
    Ref own = load(c, result, LIST(c, row, add(c, tree_field(k, FIRST_TARGET, group, leaf_at), j)));
    if (width == targets)
      total = binary(c, combiner, total, weight);
    else
      code_set(&code, own, binary(c, combiner, own, weight));
  }
  if (width == targets) code_set(&code, shared, total);
  yield_code(&s, &code);
  return result;
}

static const Op rows[] = {
    // A target that no weight reaches gets the identity of `combine`, which for a sum is -0.
    {"relaxc.forest",
     "keys: numeric[2], nodes: numeric[2], limits: numeric[1], weights: floating[2], "
     "trees: numeric[3], targets: int, steps: int, combine: str = 'sum'",
     .lower = lower_forest, .infer = check_tables},
};
const OpTable forest_ops = {rows, COUNT(rows)};
