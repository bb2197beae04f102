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
    {"relaxc.weighted_sum",
     "x1: integer, x2: integer, weight1: float, weight2: float, offset: float",
     .lower = lower_weighted_sum, .flags = ELEMENTWISE},
};
const OpTable quantize_ops = {rows, COUNT(rows)};
