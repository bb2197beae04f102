// Tensor operators that ONNX needs and Relax lacks.
#include "ops/code.h"
#include "ops/gradient/gradient.h"

// A balanced tree of selections among values[from], ..., values[to - 1].
static Ref select_value(Ctx *c, DType dtype, Ref values, Ref position, int from, int to) {
  if (to - from <= 1) return to > from ? cast(c, dtype, values->kid[from]) : number(c, dtype, 0);
  const int middle = (from + to) / 2;
  return choose(c, arith(c, K_LT, position, i64(c, middle)),
                select_value(c, dtype, values, position, from, middle),
                select_value(c, dtype, values, position, middle, to));
}

static Ref lower_tensor_of(Call *k) {
  Ctx *c = k->c;
  Ref values = arg(k, "values"), dims = dims_of(arg(k, "shape"));
  require_equal(k, product(c, dims), i64(c, values->n), "the number of values");
  Stage s = stage(k, "tensor_of", dims);
  return yield(
      &s, select_value(c, arg_dtype(k, "dtype", I64), values, ravel(c, dims, s.at), 0, values->n));
}

static Ref lower_positions(Call *k) {
  Stage s = stage(k, "positions", as_sizes(k, LIST(k->c, arg(k, "count"))));
  return yield(&s, s.at->kid[0]);
}

static Ref lower_place(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), offsets = arg(k, "offsets"), inside = boolean(c, true);
  require_rank(k, arg(k, "shape"), rank_of(x), "the shape");
  require_same_dtype(k, x, arg(k, "filler"));
  if (offsets->n != rank_of(x)) refuse(k, "there must be one offset per dimension");
  Stage s = stage(k, "place", as_sizes(k, dims_of(arg(k, "shape"))));
  Refs source = {0};
  EACH (dim, dims_of(x)) {
    Ref offset = as_index(k, offsets->kid[dim_at]), at = sub(c, s.at->kid[dim_at], offset);
    if (!is_int(offset, 0)) inside = both(c, inside, EXPR(c, "$0 >= 0", at));
    if (dims_hold(c, EXPR(c, "$0 <= $1 + $2", s.shape->kid[dim_at], offset, dim)) != YES)
      inside = both(c, inside, EXPR(c, "$0 < $1", at, dim));
    PUSH(c, &source, at);
  }
  return yield(&s, if_then_else(c, inside, load(c, x, list_of(c, &source)),
                                load(c, arg(k, "filler"), empty_list(c))));
}

static Ref lower_checked(Call *k) {
  require(k, cast(k->c, BOOL, arg(k, "condition")), "%s", arg_str(k, "message"));
  return copy_stage(k, input(k, 0));
}

static Ref lower_bitcast(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  const DType dtype = arg_dtype(k, "dtype", dtype_of(x));
  if (dtype_bits(dtype) != dtype_bits(dtype_of(x)))
    refuse(k, "%s and %s differ in width", dtype_name(c, dtype_of(x)), dtype_name(c, dtype));
  Stage s = stage(k, "bitcast", dims_of(x));
  Ref value = load(c, x, s.at);
  if (is_bool(value->dtype)) value = cast(c, U8, value);
  value = intrinsic_as(c, I_REINTERPRET, is_bool(dtype) ? U8 : dtype, 1, &value);
  return yield(&s, cast(c, dtype, value));
}

// SplitMix64 of each element's position, of which the top 24 bits make a float in [0, 1).
static Ref lower_uniform(Call *k) {
  Ctx *c = k->c;
  static const uint64_t factors[] = {0xBF58476D1CE4E5B9, 0x94D049BB133111EB};
  static const int shifts[] = {30, 27};
  Stage s = stage(k, "uniform", as_sizes(k, dims_of(input(k, 0))));
  Ref stream = int_of(c, U64, arg_int(k, "seed"));
  if (has_arg(k, "key"))
    stream = add(c, stream, cast(c, U64, load(c, arg(k, "key"), empty_list(c))));
  Ref x = EXPR(c, "(uint64($0) + $1 * $2) * $2", ravel(c, s.shape, s.at), stream,
               int_of(c, U64, (int64_t)0x9E3779B97F4A7C15));
  for (int i = 0; i < COUNT(factors); i++)
    x = EXPR(c, "bitwise_xor($0, shift_right($0, $1)) * $2", x, int_of(c, U64, shifts[i]),
             int_of(c, U64, (int64_t)factors[i]));
  return yield(&s, EXPR(c, "float32(shift_right($0, $1)) / 16777216", x, int_of(c, U64, 40)));
}

static Ref lower_log_cumsum_exp(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), result = temporary(k, "log_cumsum_exp", dtype_of(x), dims_of(x));
  Stage s = stage(k, "log_cumsum_exp", list_drop(c, dims_of(x), 1));
  Code code = {.c = c};
  Ref total = code_variable(&code, "total", lowest(c, dtype_of(x)));
  Ref at = list_insert(c, s.at, 1, code_for(&code, dim_at(x, 1)));
  code_set(&code, total,
           EXPR(c, "max($0, $1) + log1p(exp(select($0 == $1, cast(0, $0), -abs($0 - $1))))", total,
                load(c, x, at)));
  code_set(&code, load(c, result, at), total);
  yield_code(&s, &code);
  return result;
}

// ---- Windows, over all the axes after the first two. ----

static void require_lengths(const Call *k, int n) {
  if (n < 1 || arg(k, "strides")->n != n || arg(k, "dilation")->n != n || arg(k, "before")->n != n)
    refuse(k, "strides, dilation and before must each have one item per spatial axis");
  EACH (stride, arg(k, "strides"))
    if (stride->i < 1) refuse(k, "the strides must be positive");
}

// The position in the flattened data of the first element of each window that equals its peak.
static Ref lower_max_pool_indices(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), peaks = input(k, 1), size = arg(k, "pool_size"), dims = dims_of(x);
  require_rank(k, x, size->n + 2, "the data");
  require_rank(k, peaks, size->n + 2, "the peaks");
  require_same_dtype(k, x, peaks);
  require_shape(k, list_slice(c, dims_of(peaks), 0, 2), list_slice(c, dims, 0, 2), "the peaks");
  require_lengths(k, size->n);
  Stage s = stage(k, "first_peak", dims_of(peaks));
  Ref point = s.at, inside = boolean(c, true), order = all_axes(c, dims->n);
  EACH (tap, reduce_axes(&s, size)) {
    const int axis = tap_at + 2;
    Ref window = s.at->kid[axis], stride = arg(k, "strides")->kid[tap_at],
        dilation = arg(k, "dilation")->kid[tap_at],
        before = as_index(k, arg(k, "before")->kid[tap_at]);
    Ref at =
        EXPR(c, "window * stride + tap * dilation - before", window, stride, tap, dilation, before);
    inside = both(c, inside, EXPR(c, "0 <= $0 and $0 < $1", at, dims->kid[axis]));
    point = with_kid(c, point, axis, at);
    if (arg_int(k, "column_major")) order = with_kid(c, order, axis, i64(c, dims->n - 1 - tap_at));
  }
  Ref value = load(c, x, point), peak = load(c, peaks, s.at), position = ravel(c, dims, point),
      absent = highest(c, I64);
  Ref first = reduce(
      &s, K_MIN,
      EXPR(c, "select(value == peak or isnan(value), position, absent) if inside else absent",
           value, peak, position, absent, inside));
  if (!arg_int(k, "column_major")) return first;
  s = stage(k, "reordered", dims_of(peaks));
  point = unravel(c, dims, load(c, first, s.at));
  return yield(&s, ravel(c, list_pick(c, dims, order), list_pick(c, point, order)));
}

// Adds up windows that overlap. The data is [batch, channel, taps..., windows...].
static Ref lower_fold_windows(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), image = as_sizes(k, dims_of(input(k, 1)));
  const int n = image->n;
  require_rank(k, x, 2 + 2 * n, "the data");
  require_lengths(k, n);
  Stage s = stage(k, "fold_windows", list_join(c, list_slice(c, dims_of(x), 0, 2), image));
  Ref taps = reduce_axes(&s, list_slice(c, dims_of(x), 2, 2 + n)), inside = boolean(c, true);
  Ref point = list_join(c, list_slice(c, s.at, 0, 2), taps);
  EACH (tap, taps) {
    Ref stride = arg(k, "strides")->kid[tap_at];
    Ref place = s.at->kid[2 + tap_at], before = arg(k, "before")->kid[tap_at],
        dilation = arg(k, "dilation")->kid[tap_at];
    Ref start = EXPR(c, "place + before - tap * dilation", place, before, tap, dilation);
    inside = both(c, inside,
                  EXPR(c, "$0 >= 0 and $0 % $1 == 0 and $0 // $1 < $2", start, stride,
                       dim_at(x, 2 + n + tap_at)));
    point = list_append(c, point, floordiv(c, start, stride));
  }
  return reduce(&s, K_ADD, if_then_else(c, inside, load(c, x, point), number(c, dtype_of(x), 0)));
}

static const Op rows[] = {
    {"relaxc.expm1", "x: floating", .scalar = "expm1(x)"},
    {"relaxc.log1p", "x: floating", .scalar = "log1p(x)"},
    {"relaxc.tensor_of", "values: prims, shape: shape, dtype: dtype", .lower = lower_tensor_of,
     .flags = MOVES},
    {"relaxc.bitcast", "x: tensor, dtype: dtype", .lower = lower_bitcast,
     .flags = MOVES | ELEMENTWISE},
    {"relaxc.checked", "x: tensor, condition: prim, message: str", .lower = lower_checked,
     .infer = type_of_first, .flags = MOVES, .gradient = identity_gradient},
    {"relaxc.positions", "count: prim", .lower = lower_positions},
    // Padding by any amounts: `x` at `offsets` within `shape`.
    {"relaxc.place", "x: tensor, offsets: prims, shape: shape, filler: tensor[0]",
     .lower = lower_place, .gradient = place_gradient, .flags = MOVES, .order = PER_AXIS},
    {"relaxc.uniform", "shape: shape, seed: int = 0, key: integer[0] = None",
     .lower = lower_uniform},
    // Along the middle axis.
    {"relaxc.log_cumsum_exp", "x: floating[3]", .lower = lower_log_cumsum_exp},
    {"relaxc.max_pool_indices",
     "data: numeric, peaks: numeric, pool_size: ints, strides: ints, dilation: ints, "
     "before: prims, column_major: bool = False",
     .lower = lower_max_pool_indices},
    {"relaxc.fold_windows",
     "data: numeric, image: shape, strides: ints, dilation: ints, before: ints",
     .lower = lower_fold_windows},
};
const OpTable onnx_tensor_ops = {rows, COUNT(rows)};
