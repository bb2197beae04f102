// Operators that sort, search and select.
#include "ops/sort.h"

#include "ops/heap.h"
#include "ops/parallel.h"

// Replaces the heap's top by each later key that precedes it. Few do, and most are ruled out by one
// comparison with the top's key. NaN passes that on either side, and so goes on to the exact test.
static void admit_rest(Code *code, const Heap *heap, Ref count, Ref n) {
  Ctx *c = code->c;
  code_if(code, EXPR(c, "$0 > 0", count));
  Ref bar = code_variable(code, "bar", key_at(c, heap, item_in(code, heap, i64(c, 0)).position));
  Ref position = add(c, count, code_for(code, sub(c, n, count)));
  code_if(code,
          negate(c, arith(c, heap->descending ? K_LE : K_GE, key_at(c, heap, position), bar)));
  const Item item = item_at(code, heap, position);
  code_if(code, precedes(code, heap, item, item_in(code, heap, i64(c, 0))));
  replace_top(code, heap, count, item);
  code_set(code, bar, key_at(c, heap, item_in(code, heap, i64(c, 0)).position));
  for (int open = 0; open < 4; open++) code_end(code);
}

// A heap holds the first `count` keys so far, with the last of them on top, and is then emptied
// from the back. That takes nearly linear time for a few of many.
static Ref heap_sort(Call *k, Heap *heap, Ref shape, Ref count) {
  Ctx *c = k->c;
  Ref n = shape->kid[heap->axis];
  Stage s = heap_stage(k, "sort", heap, with_kid(c, shape, heap->axis, count));
  Code code = {.c = c};
  Ref slot = code_for(&code, count);
  put_item(&code, heap, slot, item_at(&code, heap, slot));
  code_end(&code);
  make_heap(&code, heap, count);
  if (count != n) admit_rest(&code, heap, count, n);
  Ref size = sub(c, count, code_for(&code, count));
  put_item(&code, heap, sub(c, size, i64(c, 1)), pop_top(&code, heap, size));
  yield_code(&s, &code);
  return heap->positions;
}

Ref sorted_positions(Call *k, Ref keys, int axis, bool descending, Ref count) {
  if (k->mod->for_gpu) return merge_sorted(k, keys, axis, descending, count);
  return heap_sort(k, &(Heap){keys, .axis = axis, .descending = descending}, dims_of(keys), count);
}

// A new symbol for the value of an int64 tensor of one element.
static Ref emit_size(Builder *b, Ref tensor) {
  Ref one = OP(b, "reshape", tensor, shape_value(b->c, INTS(b->c, 1)));
  return dim_at(emit_shaped(b, OP(b, "tensor_to_shape", one)), 0);
}

// `count` of the sorted positions from `first` on, as `dtype`; or, if that is VOID, their keys.
static Ref pick_sorted(Call *k, Ref keys, Ref order, int axis, Ref first, Ref count, DType dtype) {
  Ctx *c = k->c;
  Stage s = stage(k, dtype ? "indices" : "values", with_kid(c, dims_of(order), axis, count));
  Ref position = load(c, order, with_kid(c, s.at, axis, add(c, s.at->kid[axis], first)));
  return yield(&s,
               dtype ? cast(c, dtype, position) : load(c, keys, with_kid(c, s.at, axis, position)));
}

static Ref sort_whole(Call *k, DType dtype) {
  Ref x = input(k, 0);
  const int axis = arg_axis(k, "axis");
  Ref order = sorted_positions(k, x, axis, arg_int(k, "descending"), dim_at(x, axis));
  return pick_sorted(k, x, order, axis, i64(k->c, 0), dim_at(x, axis), dtype);
}

static Ref lower_sort(Call *k) { return sort_whole(k, VOID); }
static Ref lower_argsort(Call *k) { return sort_whole(k, arg_dtype(k, "dtype", I32)); }

static Ref lower_topk(Call *k) {
  enum { BOTH, VALUES, INDICES };
  Ctx *c = k->c;
  Ref x = input(k, 0), zero = i64(c, 0);
  const int axis = arg_axis(k, "axis"),
            wanted = ARG_ENUM(
                k, "ret_type", [BOTH] = "both", [VALUES] = "values", [INDICES] = "indices");
  Ref count = arg_int(k, "k") < 1 ? dim_at(x, axis) : arg(k, "k");
  require(k, arith(c, K_LE, count, dim_at(x, axis)), "k must not exceed the length of the axis");
  Ref order = sorted_positions(k, x, axis, arg_int(k, "largest"), count);
  Ref values = wanted == INDICES ? NULL : pick_sorted(k, x, order, axis, zero, count, VOID);
  if (wanted == VALUES) return values;
  Ref indices = pick_sorted(k, x, order, axis, zero, count, arg_dtype(k, "dtype", I32));
  return values ? TUPLE(c, values, indices) : indices;
}

static Ref lower_first_positions(Call *k) {
  Ref x = input(k, 0), count = as_sizes(k, LIST(k->c, arg(k, "count")))->kid[0];
  const int axis = arg_axis(k, "axis");
  require(k, arith(k->c, K_LE, count, dim_at(x, axis)), "k must not exceed the length of the axis");
  return sorted_positions(k, x, axis, arg_int(k, "descending"), count);
}

// The lower of the middle values. Along a single named axis, its position comes with it.
static Ref expand_median(Call *k) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref x = input(k, 0), dims = dims_of(x), axes = arg_axes(k, "axis");
  Ref kept = axes_except(c, dims->n, axes), rows = list_pick(c, dims, kept);
  Ref n = product(c, list_pick(c, dims, axes)),
      middle = simplify_dim(c, EXPR(c, "($0 - 1) // 2", n));
  require(k, EXPR(c, "$0 > 0", n), "the axes must not be empty");
  x = OP(b, "permute_dims", x, list_join(c, kept, axes));
  x = OP(b, "reshape", x, shape_value(c, list_append(c, rows, simplify_dim(c, n))));
  Ref order = OP(b, "argsort", x, KW(c, "dtype", dtype_node(c, I64)));
  order = OP(b, "strided_slice", order, INTS(c, -1), LIST(c, middle),
             LIST(c, add(c, middle, i64(c, 1))), NONE, boolean(c, true));
  Ref ones = list_repeat(c, i64(c, 1), axes->n);
  Ref shape = shape_value(c, arg_int(k, "keepdims") ? with_items(c, dims, axes, ones) : rows);
  Ref values = OP(b, "reshape", OP(b, "gather_elements", x, order, i64(c, -1)), shape);
  return has_arg(k, "axis") && axes->n == 1 ? TUPLE(c, values, OP(b, "reshape", order, shape))
                                            : values;
}

static Ref lower_bucketize(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), bounds = input(k, 1);
  Ref result = temporary(k, "buckets", arg_int(k, "out_int32") ? I32 : I64, dims_of(x));
  Stage s = stage(k, "bucketize", dims_of(x));
  Code code = {.c = c};
  Ref low = code_variable(&code, "low", i64(c, 0));
  Ref high = code_variable(&code, "high", dim_at(bounds, 0));
  code_while(&code, arith(c, K_LT, low, high));
  Ref middle = code_let(&code, "middle", EXPR(c, "($0 + $1) // 2", low, high));
  Ref below = arith(c, arg_int(k, "right") ? K_LT : K_LE, load(c, x, s.at),
                    load(c, bounds, LIST(c, middle)));
  below = code_let(&code, "below", below);
  code_set(&code, high, choose(c, below, middle, high));
  code_set(&code, low, choose(c, below, low, add(c, middle, i64(c, 1))));
  code_end(&code);
  code_set(&code, load(c, result, s.at), low);
  yield_code(&s, &code);
  return result;
}

// Puts the rows of a matrix into classes of equal ones, numbered in sorted order. Gives the number
// of classes, each class's first row, each row's class and each class's size.
static Ref lower_equal_rows(Call *k) {
  Ctx *c = k->c;
  Heap heap = {.keys = input(k, 0)};
  Ref n = dim_at(heap.keys, 0), shape = LIST(c, n), order = heap_sort(k, &heap, shape, n);
  Ref distinct = fill_stage(k, "distinct", INTS(c, 1), i64(c, 0));
  Ref firsts = fill_stage(k, "firsts", shape, n),
      counts = fill_stage(k, "counts", shape, i64(c, 0));
  Ref classes = temporary(k, "classes", I64, shape), found = load(c, distinct, INTS(c, 0));
  Stage s = stage(k, "unique", empty_list(c));
  Code code = {.c = c};
  Ref j = code_for(&code, n), row = code_let(&code, "row", EXPR(c, "$0[$1]", order, j));
  Ref sign = compare_keys(&code, &heap, row, EXPR(c, "$0[max($1 - 1, 0)]", order, j));
  code_if(&code, EXPR(c, "$0 == 0 or $1 != 0", j, sign));
  code_set(&code, EXPR(c, "$0[$1]", firsts, found), row);
  code_increment(&code, found);
  code_end(&code);
  code_set(&code, EXPR(c, "$0[$1]", classes, row), EXPR(c, "$0 - 1", found));
  code_increment(&code, EXPR(c, "$0[$1 - 1]", counts, found));
  yield_code(&s, &code);
  return TUPLE(c, distinct, firsts, classes, counts);
}

static bool constant_flag(const Call *k, const char *name) {
  if (arg(k, name)->kind != K_INT) refuse(k, "%s must be True or False", name);
  return arg(k, name)->i != 0;
}

static const char *const unique_extras[] = {"return_index", "return_inverse", "return_counts"};

static Ref expand_unique(Call *k) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref x = has_arg(k, "axis") ? input(k, 0) : OP(b, "flatten", input(k, 0)), dims = dims_of(x);
  Ref axis = has_arg(k, "axis") ? distinct_axes(k, LIST(c, arg(k, "axis")), dims->n) : INTS(c, 0);
  Ref others = axes_except(c, dims->n, axis), int64 = KW(c, "dtype", dtype_node(c, I64));
  Ref matrix =
      LIST(c, dims->kid[axis->kid[0]->i], simplify_dim(c, product(c, list_pick(c, dims, others))));
  Ref rows = OP(b, "reshape", OP(b, "permute_dims", x, list_join(c, axis, others)),
                shape_value(c, matrix));
  Ref found = OP(b, "relaxc.equal_rows", rows), extras[3];
  Ref count = emit_size(b, emit_item(b, found, 0));
  for (int i = 0; i < 3; i++) {
    extras[i] = emit_item(b, found, i + 1);
    if (i != 1)
      extras[i] = OP(b, "strided_slice", extras[i], INTS(c, 0), INTS(c, 0), LIST(c, count), NONE,
                     boolean(c, true));
  }
  if (!constant_flag(k, "sorted")) {
    Ref by_arrival = OP(b, "argsort", extras[0], int64);
    extras[0] = OP(b, "take", extras[0], by_arrival);
    extras[1] = OP(b, "take", OP(b, "argsort", by_arrival, int64), extras[1]);
    extras[2] = OP(b, "take", extras[2], by_arrival);
  }
  Refs results = {0};
  PUSH(c, &results, OP(b, "take", x, extras[0], axis->kid[0]));
  for (int i = 0; i < 3; i++)
    if (constant_flag(k, unique_extras[i])) PUSH(c, &results, extras[i]);
  return results.n == 1 ? results.at[0] : tuple(c, results.n, results.at);
}

static Ref infer_unique(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  if (has_arg(k, "axis") && rank_of(x) >= 0) distinct_axes(k, LIST(c, arg(k, "axis")), rank_of(x));
  Ref line = rank_of(x) ? tensor_type_ranked(c, I64, 1) : tensor_type(c, I64, INTS(c, 1));
  Refs types = {0};
  PUSH(c, &types,
       has_arg(k, "axis") ? tensor_type_ranked(c, dtype_of(x), rank_of(x))
                          : retyped(c, line, dtype_of(x)));
  for (int i = 0; i < 3; i++)
    if (constant_flag(k, unique_extras[i])) PUSH(c, &types, line);
  return types.n == 1 ? types.at[0] : tuple_type(c, types.n, types.at);
}

static Ref lower_true_positions(Call *k) {
  Ctx *c = k->c;
  Ref mask = input(k, 0), count = as_index(k, arg(k, "count"));
  Ref result = fill_stage(k, "positions", LIST(c, i64(c, MAX(rank_of(mask), 1)), count), i64(c, 0));
  if (k->mod->for_gpu) return list_by_scan(k, mask, result), result;
  Stage s = stage(k, "nonzero", empty_list(c));
  Code code = {.c = c};
  Ref found = code_variable(&code, "found", i64(c, 0)), at = code_grid(&code, dims_of(mask));
  // Every position is written, and stays only if it is true, since a branch on that is a coin toss.
  code_if(&code, arith(c, K_LT, found, count));
  EACH (index, at) code_set(&code, load(c, result, LIST(c, i64(c, index_at), found)), index);
  code_set(&code, found, add(c, found, cast(c, I64, load(c, mask, at))));
  yield_code(&s, &code);
  return result;
}

static Ref expand_nonzero(Call *k) {
  Builder *b = k->b;
  Ref mask = OP(b, "astype", input(k, 0), dtype_node(k->c, BOOL));
  Ref count = emit_size(b, OP(b, "sum", OP(b, "astype", mask, dtype_node(k->c, I64))));
  return OP(b, "relaxc.true_positions", mask, count);
}

static Ref infer_nonzero(Call *k) { return tensor_type_ranked(k->c, I64, 2); }

// The first choice whose cumulative probability exceeds the sample; failing that, the last.
static Ref lower_multinomial(Call *k) {
  Ctx *c = k->c;
  Ref prob = input(k, 0), samples = input(k, 1), rows = input(k, 2);
  Ref shape = LIST(c, dim_at(samples, 0), i64(c, 1));
  require_shape(k, dims_of(samples), shape, "uniform_sample");
  require_shape(k, dims_of(rows), shape, "sample_indices");
  Ref result = temporary(k, "choices", arg_dtype(k, "dtype", I64), shape);
  Stage s = stage(k, "multinomial", shape);
  Code code = {.c = c};
  Ref row = code_let(&code, "row", data_index(&s, load(c, rows, s.at), dim_at(prob, 0)));
  Ref total = code_variable(&code, "total", number(c, dtype_of(prob), 0));
  Ref choice = code_variable(&code, "choice", i64(c, 0));
  Ref next = EXPR(c, "total + prob[row, choice]", total, prob, row, choice);
  Ref n_choices = dim_at(prob, 1), sample = load(c, samples, s.at);
  code_while(&code, EXPR(c, "next <= sample if choice < n_choices - 1 else False", choice,
                         n_choices, next, sample));
  code_set(&code, total, next);
  code_increment(&code, choice);
  code_end(&code);
  code_set(&code, load(c, result, s.at), choice);
  yield_code(&s, &code);
  return result;
}

static const Op rows[] = {
    {"sort", "x: tensor, axis: axis = -1, descending: bool = False", .lower = lower_sort,
     .infer = infer_along_axis},
    {"argsort", "data: tensor, axis: axis = -1, descending: bool = False, dtype: dtype = 'int32'",
     .lower = lower_argsort},
    {"topk",
     "data: tensor, k: int = 1, axis: axis = -1, ret_type: str = 'both', largest: bool = True, "
     "dtype: dtype = 'int32'",
     .lower = lower_topk},
    // The start of argsort's result, for a count that may be symbolic.
    {"relaxc.first_positions", "x: tensor, count: prim, axis: axis, descending: bool",
     .lower = lower_first_positions},
    {"median", "x: tensor, axis: axes = None, keepdims: bool = False", .expand = expand_median},
    {"bucketize",
     "input_tensor: numeric, boundaries: numeric[1], out_int32: bool = False, right: bool = False",
     .lower = lower_bucketize},
    {"unique",
     "x: tensor, sorted: prim = True, return_index: prim = False, return_inverse: prim = False, "
     "return_counts: prim = False, axis: prim = None",
     .expand = expand_unique, .infer = infer_unique},
    {"relaxc.equal_rows", "x: tensor[2]", .lower = lower_equal_rows},
    {"nonzero", "x: tensor", .expand = expand_nonzero, .infer = infer_nonzero},
    {"relaxc.true_positions", "mask: boolean, count: prim", .lower = lower_true_positions},
    {"multinomial_from_uniform",
     "prob: floating[2], uniform_sample: floating[2], sample_indices: integer[2], "
     "dtype: dtype = 'int64'",
     .lower = lower_multinomial},
};
const OpTable sort_ops = {rows, COUNT(rows)};
