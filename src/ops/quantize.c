// Quantization: between floats and integer codes that share a scale and a zero point.
#include "ops/axes.h"

static Ref block_size(Call *k) {
  Ref size = small_arg(k, "block_size");
  if (size->i < 1) refuse(k, "block_size must be positive");
  return size;
}

// The scale or the zero point for a stage's point. There is one in all, one for each position along
// `axis` or, with a block size, one for each block of that axis at each position of the others.
static Ref load_parameter(const Stage *s, const char *name) {
  Call *k = s->k;
  Ctx *c = k->c;
  Ref values = arg(k, name), dims = dims_of(values);
  Ref block = has_arg(k, "block_size") ? block_size(k) : NULL;
  if (is_int(product(c, dims), 1)) return load(c, values, list_repeat(c, i64(c, 0), dims->n));
  const int axis = wrap_axis(k, arg_int(k, "axis"), s->shape->n);
  Ref length = s->shape->kid[axis], at = s->at->kid[axis];
  if (!block) {
    require_shape(k, dims, LIST(c, length), name);
    return load(c, values, LIST(c, at));
  }
  require_shape(k, dims, with_kid(c, s->shape, axis, simplify_dim(c, ceildiv(c, length, block))),
                name);
  return load(c, values, with_kid(c, s->at, axis, floordiv(c, at, block)));
}

static Ref lower_quantize(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  const DType out = arg_dtype(k, "out_dtype", I8), real = dtype_of(x) == F64 ? F64 : F32;
  Stage s = stage(k, "quantize", dims_of(x));
  Ref scale = cast(c, real, load_parameter(&s, "scale"));
  Ref zero = cast(c, real, load_parameter(&s, "zero_point"));
  Ref value = EXPR(c, "$0 / $1", cast(c, real, load(c, x, s.at)), scale);
  value = add(c, is_float(out) ? value : INTRIN(c, I_ROUND, value), zero);
  if (is_float(out))  // the cast to an integer saturates by itself
    value = EXPR(c, "max(min($0, $2), $1)", value, cast(c, real, lowest(c, out)),
                 cast(c, real, highest(c, out)));
  return yield(&s, cast(c, out, value));
}

static Ref lower_dequantize(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  const DType out = arg_dtype(k, "out_dtype", F32), real = out == F64 ? F64 : F32;
  const DType exact = is_float(dtype_of(x)) || is_float(dtype_of(input(k, 2))) ? real
                      : dtype_bits(dtype_of(x)) < 32                           ? I32
                                                                               : I64;
  Stage s = stage(k, "dequantize", dims_of(x));
  Ref scale = cast(c, real, load_parameter(&s, "scale"));
  Ref zero = cast(c, exact, load_parameter(&s, "zero_point"));
  Ref steps = sub(c, cast(c, exact, load(c, x, s.at)), zero);
  return yield(&s, cast(c, out, mul(c, cast(c, real, steps), scale)));
}

// Each byte of the last axis becomes its codes, the least significant first.
static Ref lower_unpack_bits(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), bits = arg(k, "bits");
  if (dtype_of(x) != U8 || !rank_of(x)) refuse(k, "the data must be uint8, with at least one axis");
  if (bits->i != 2 && bits->i != 4) refuse(k, "bits must be 2 or 4");
  const int last = rank_of(x) - 1;
  Ref each = i64(c, 8 / bits->i), mask = int_of(c, U8, (1 << bits->i) - 1);
  Stage s = stage(k, "unpack_bits",
                  with_kid(c, dims_of(x), last, simplify_dim(c, mul(c, dim_at(x, last), each))));
  Ref byte = load(c, x, with_kid(c, s.at, last, floordiv(c, last_of(s.at), each)));
  Ref shift = cast(c, U8, mul(c, floormod(c, last_of(s.at), each), bits));
  return yield(&s, EXPR(c, "bitwise_and(shift_right(byte, shift), mask)", byte, shift, mask));
}

// Each block of the last axis is rounded to the multiples of its greatest magnitude over 127.
static Ref lower_round_blocks(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), block = block_size(k);
  if (!rank_of(x)) refuse(k, "the data must have at least one axis");
  const int last = rank_of(x) - 1;
  Ref length = dim_at(x, last);
  Stage s =
      stage(k, "peak", with_kid(c, dims_of(x), last, simplify_dim(c, ceildiv(c, length, block))));
  Ref within = reduce_axis(&s, block), at = add(c, mul(c, last_of(s.at), block), within);
  if (!divide_exactly(c, length, block)) at = min_of(c, at, sub(c, length, i64(c, 1)));
  Ref peaks = reduce(&s, K_MAX, EXPR(c, "abs($0)", load(c, x, with_kid(c, s.at, last, at))));
  s = stage(k, "round_blocks", dims_of(x));
  Ref value = load(c, x, s.at);
  Ref peak = load(c, peaks, with_kid(c, s.at, last, floordiv(c, last_of(s.at), block)));
  return yield(&s, EXPR(c, "select(peak == 0, peak, round(value * (127 / peak)) * (peak / 127))",
                        value, peak));
}

// Codes run from -2^(bits-1) to 2^(bits-1) - 1. A block's scale is its peak, the element farthest
// from zero, over -reach: the sign puts the peak on the longer side. The search tries the reaches
// `first`, `first + step` and so on, which lie on both sides of the ends of the codes.
enum { CANDIDATES = 8 };
typedef struct {
  Call *k;
  Ref size;  // of a block
  DType dtype;
  double first, step;
} Search;

// `at` starts with a row and a block. The last block is filled up with zeros.
static Ref member_of(const Search *q, Ref at, Ref member) {
  Ctx *c = q->k->c;
  Ref w = input(q->k, 0), column = add(c, mul(c, at->kid[1], q->size), member);
  Ref x = cast(c, F32, load(c, w, LIST(c, at->kid[0], column)));
  if (has_arg(q->k, "divisors"))
    x = EXPR(c, "$0 / float32($1[$2])", x, arg(q->k, "divisors"), column);
  if (divide_exactly(c, dim_at(w, 1), q->size)) return x;
  return EXPR(c, "$0 if $1 < $2 else 0", x, column, dim_at(w, 1));
}

static Ref nearest_code(const Search *q, Ref steps) {
  Ctx *c = q->k->c;
  return EXPR(c, "round(max(min($0, $2), $1))", steps, cast(c, F32, lowest(c, q->dtype)),
              cast(c, F32, highest(c, q->dtype)));
}

static Ref reach_of(const Search *q, Ref candidate) {
  Ctx *c = q->k->c;
  return EXPR(c, "$0 + $1 * float32($2)", number(c, F32, q->first), number(c, F32, q->step),
              candidate);
}

// For each block, the reach of least weighted squared error. `members` have their peak at -1.
static Ref search_reaches(const Search *q, Ref members, Ref emphasis) {
  Call *k = q->k;
  Ctx *c = k->c;
  Ref count = i64(c, CANDIDATES), shape = list_drop(c, dims_of(members), 2);
  Stage s = stage(k, "misses", list_insert(c, shape, 2, count));
  Ref at = with_kid(c, s.at, 2, reduce_axis(&s, q->size));
  Ref steps = mul(c, load(c, members, at), reach_of(q, s.at->kid[2]));
  Ref misses = reduce(
      &s, K_ADD,
      EXPR(c, "($0 - $1) * ($0 - $1) * $2", nearest_code(q, steps), steps, load(c, emphasis, at)));
  s = stage(k, "errors", dims_of(misses));
  Ref errors =
      yield(&s, EXPR(c, "$0 / ($1 * $1)", load(c, misses, s.at), reach_of(q, s.at->kid[2])));
  s = stage(k, "least", shape);
  Ref candidate = reduce_axis(&s, count);
  Ref least = reduce(&s, K_MIN, load(c, errors, list_insert(c, s.at, 2, candidate)));
  s = stage(k, "reaches", shape);
  candidate = reduce_axis(&s, count);
  return reduce(
      &s, K_MAX,
      EXPR(c, "select($0 > $1, 0, $2)", load(c, errors, list_insert(c, s.at, 2, candidate)),
           load(c, least, s.at), reach_of(q, candidate)));
}

// Gives codes [row, block, member] and scales [row, block] for a finite matrix, whose columns are
// first divided by any divisors. The scale is the
// least squares fit to the codes of the best reach. A block below 2^-120, whose factor would
// overflow, becomes zeros.
static Ref lower_quantize_blocks(Call *k) {
  Ctx *c = k->c;
  Ref w = input(k, 0);
  const DType dtype = arg_dtype(k, "out_dtype", I8);
  if (dtype != I8 && dtype != DTYPE(RX_INT, 4)) refuse(k, "the codes must be int8 or int4");
  if (!is_float(arg_dtype(k, "scale_dtype", F16))) refuse(k, "the scales must be floats");
  if (has_arg(k, "divisors"))
    require_shape(k, dims_of(arg(k, "divisors")), LIST(c, dim_at(w, 1)), "divisors");
  const Search q = {k, block_size(k), dtype, dtype == I8 ? 121 : 6.8, dtype == I8 ? 1 : 0.3};
  Ref shape = with_kid(c, dims_of(w), 1, simplify_dim(c, ceildiv(c, dim_at(w, 1), q.size)));
  Ref ends[2], sums[2];
  for (int i = 0; i < 2; i++) {
    Stage s = stage(k, i ? "highest" : "lowest", shape);
    Ref x = member_of(&q, s.at, reduce_axis(&s, q.size));
    ends[i] = reduce(&s, i ? K_MAX : K_MIN, x);
  }
  Stage s = stage(k, "units", shape);
  Ref peak = EXPR(c, "select($1 > -$0, $1, $0)", load(c, ends[0], s.at), load(c, ends[1], s.at));
  Ref units =
      yield(&s, EXPR(c, "select(abs($0) < $1, 0, -1 / $0)", peak, number(c, F32, 0x1p-120)));
  s = stage(k, "members", list_insert(c, shape, 2, q.size));
  Ref members =
      yield(&s, mul(c, member_of(&q, s.at, s.at->kid[2]), load(c, units, list_drop(c, s.at, 2))));
  // At 4 bits plain squared error would clip the largest weights, which matter most.
  s = stage(k, "emphasis", dims_of(members));
  Ref emphasis = yield(
      &s, EXPR(c, dtype == I8 ? "float32(1)" : "round(1 + 10 * $0 * $0)", load(c, members, s.at)));
  Ref reaches = search_reaches(&q, members, emphasis);
  // Sums of integers, which are exact, so that the order of their terms changes no weight.
  for (int i = 0; i < 2; i++) {
    s = stage(k, i ? "squares" : "remainders", shape);
    Ref at = list_insert(c, s.at, 2, reduce_axis(&s, q.size));
    Ref steps = mul(c, load(c, members, at), load(c, reaches, s.at));
    sums[i] = reduce(&s, K_ADD,
                     EXPR(c, i ? "$2 * $0 * $0" : "$2 * $0 * round(($1 - $0) * 256)",
                          nearest_code(&q, steps), steps, load(c, emphasis, at)));
  }
  s = stage(k, "scales", shape);
  Ref scale = EXPR(c, "select($2 == 0, 0, (1 + $0 / ($1 * 256)) / $2)", load(c, sums[0], s.at),
                   load(c, sums[1], s.at), mul(c, load(c, units, s.at), load(c, reaches, s.at)));
  Ref scales = yield(&s, cast(c, arg_dtype(k, "scale_dtype", F16), scale));
  s = stage(k, "codes", list_insert(c, shape, 2, q.size));
  scale = cast(c, F32, load(c, scales, list_drop(c, s.at, 2)));
  Ref steps = EXPR(c, "$0 / select($1 == 0, 1, $1)", member_of(&q, s.at, s.at->kid[2]), scale);
  return TUPLE(c, yield(&s, cast(c, dtype, nearest_code(&q, steps))), scales);
}

// One operator, so that fusion cannot part the two conversions from their sum.
static Ref lower_weighted_sum(Call *k) {
  Ctx *c = k->c;
  Stage s =
      stage(k, "weighted_sum", broadcast_shapes(k, dims_of(input(k, 0)), dims_of(input(k, 1))));
  Ref sum = float_of(c, F32, arg_float(k, "offset"));
  for (int i = 1; i >= 0; i--) {
    Ref weight = float_of(c, F32, arg_float(k, i ? "weight2" : "weight1"));
    sum = binary(c, K_ADD, mul(c, cast(c, F32, load_broadcast(&s, input(k, i))), weight), sum);
  }
  return yield(&s, sum);
}

#define QUANTIZED(out)                                                    \
  "data: numeric, scale: floating, zero_point: numeric, axis: int = -1, " \
  "out_dtype: dtype = '" out "', block_size: int = None"

static const Op rows[] = {
    {"quantize", QUANTIZED("int8"), .lower = lower_quantize, .flags = MOVES},
    {"dequantize", QUANTIZED("float32"), .lower = lower_dequantize, .flags = MOVES},
    {"relaxc.unpack_bits", "data: integer, bits: int", .lower = lower_unpack_bits, .flags = MOVES},
    {"relaxc.round_blocks", "x: floating, block_size: int", .lower = lower_round_blocks},
    {"relaxc.quantize_blocks",
     "weight: floating[2], block_size: int, out_dtype: dtype = 'int8', "
     "scale_dtype: dtype = 'float16', divisors: floating[1] = None",
     .lower = lower_quantize_blocks, .flags = MOVES},
    {"relaxc.weighted_sum",
     "x1: integer, x2: integer, weight1: float, weight2: float, offset: float",
     .lower = lower_weighted_sum, .flags = ELEMENTWISE},
};
const OpTable quantize_ops = {rows, COUNT(rows)};
