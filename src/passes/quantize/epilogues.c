// What follows a sum of integers, kept as short as it can be: one bias, one factor, and a quantize
// whose scale is 1, so that nothing is divided.
#include <math.h>

#include "passes/quantize/quantizer.h"

enum { FLOAT32_INTEGERS = 1 << 24 };  // all up to here are exact

static Ref plus(Quantizer *z, Ref x, Ref term) {
  return x && term ? OP(z->b, "add", x, term) : x ? x : term;
}

// raw + bias. Adding two exact floats rounds just as converting their integer sum does.
static Ref emit_total(Quantizer *z, const Sums *s, DType dtype) {
  if (dtype == F32 && dtype_of(s->raw) == F32 &&
      (!s->bias || is_within(z, s->bias, -FLOAT32_INTEGERS, FLOAT32_INTEGERS)))
    return plus(z, s->raw, s->bias ? emit_cast(z, s->bias, F32) : NULL);
  return emit_cast(z, plus(z, emit_cast(z, s->raw, I32), s->bias), dtype);
}

// The float result in units of `unit`.
static Ref emit_scaled(Quantizer *z, const Sums *s, float unit) {
  Ctx *c = z->c;
  const float divisor = unit * (float)MAX(s->count, 1);
  Ref factor = s->factor, offset = s->offset;
  if (divisor != 1) factor = OP(z->b, "divide", factor, scalar_constant(c, F32, divisor));
  if (offset && unit != 1) offset = OP(z->b, "divide", offset, scalar_constant(c, F32, unit));
  return plus(z, OP(z->b, "multiply", emit_total(z, s, F32), factor), offset);
}

Ref emit_sums(Quantizer *z, Sums sums) {
  Ref result = sums.factor ? emit_scaled(z, &sums, 1) : emit_total(z, &sums, I32);
  Sums *kept = NEW(z->c, Sums, 1);
  *kept = sums;
  map_put(z->c, &z->sums, result, kept);
  return result;
}

// The int32 codes of a term that is dequantized by the sums' own factor, up to its rounding, if
// adding them cannot overflow; else NULL.
static Ref codes_in_units(Quantizer *z, Sums *s, Ref term) {
  const double rounding = 0x1p-22, room = (INT32_MAX - s->bound) / 2;
  Quantized q;
  if (s->count || !read_dequantized(z, term, &q) || q.block || !is_within(z, q.zero, 0, 0) ||
      !is_within(z, q.codes, -room, room))
    return NULL;
  Ref scale = emit_cast(z, emit_on_axis(z, q.scale, q.axis, rank_of(q.codes)), F32);
  if (!is_within(z, OP(z->b, "divide", scale, s->factor), 1 - rounding, 1 + rounding)) return NULL;
  s->bound += room;
  return emit_cast(z, q.codes, I32);
}

static Ref add_constant(Quantizer *z, Sums s, Ref term) {
  Ref codes = s.factor ? codes_in_units(z, &s, term) : term;
  if (codes)
    s.bias = plus(z, s.bias, codes);
  else
    s.offset = plus(z, s.offset, term);
  return emit_sums(z, s);
}

// The mean of dequantized bytes, if there are few enough for an int32.
static Ref sum_for_mean(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  Quantized q;
  double zero = 0;
  if (!read_dequantized(z, operand(call, 0), &q) || q.axis >= 0 || !is_byte(dtype_of(q.codes)) ||
      !is_code_of(z, q.zero, dtype_of(q.codes)) || !read_number(z, q.zero, &zero))
    return NULL;
  Ref dims = dims_of(q.codes), axes = call_arg(c, call, "axis");
  double count = 1;
  EACH (axis, axes == NONE ? dims : axes) {
    Ref dim = axes == NONE ? axis : dims->kid[(axis->i + dims->n) % dims->n];
    count *= dim->kind == K_INT ? (double)dim->i : 0;
  }
  if (!(count >= 1 && count * UINT8_MAX <= INT32_MAX)) return NULL;
  Sums s = {.count = (int64_t)count, .bound = count * UINT8_MAX};
  s.raw = OP(z->b, "sum", emit_cast(z, q.codes, I32), axes, call_arg(c, call, "keepdims"));
  s.bias = zero != 0 ? scalar_constant(c, I32, -zero * count) : NULL;
  s.factor = emit_cast(z, emit_on_axis(z, q.scale, 0, 0), F32);
  return emit_sums(z, s);
}

Ref extend_sums(Quantizer *z, Ref call) {
  if (is_call(call, "mean")) return sum_for_mean(z, call);
  if (is_call(call, "astype")) {
    const Sums *s = map_get(&z->sums, operand(call, 0));
    const bool converts = s && !s->factor && operand(call, 1)->dtype == F32;
    return converts && dtype_of(s->raw) == F32 ? emit_total(z, s, F32) : NULL;
  }
  for (int i = 0; i < 2 && is_call(call, "add"); i++) {
    const Sums *s = map_get(&z->sums, operand(call, i));
    if (s && is_ahead(z, operand(call, 1 - i)) &&
        dims_of(infer(z->b->mod, call)) == dims_of(operand(call, i)))
      return add_constant(z, *s, operand(call, 1 - i));
  }
  return NULL;
}

// ---- Quantizing. ----

// A quantize with a plain scale and a constant zero point.
typedef struct {
  DType dtype;
  double scale, zero;
  double low, high;  // the codes that it can give
} Levels;

// Bytes of the sign that products do not take are made with the other one, and flipped: the flip
// then cancels against that of each product.
static bool is_made_flipped(const Quantizer *z, DType dtype, Ref x) {
  return z->has_products && is_byte(dtype) && dtype != z->data_type && !is_ahead(z, x);
}

static Ref emit_quantize(Quantizer *z, Ref x, Ref scale, double zero, DType dtype) {
  Ctx *c = z->c;
  const bool flips = is_made_flipped(z, dtype, x);
  const DType made = flips ? z->data_type : dtype;
  zero += least_code(c, made) - least_code(c, dtype);
  Ref codes = OP(z->b, "quantize", x, scale, scalar_constant(c, made, zero), i64(c, -1),
                 dtype_node(c, made));
  return flips ? emit_flipped(z, codes) : codes;
}

// The codes round(steps) + zero.
static Ref emit_codes(Quantizer *z, Ref steps, double zero, const Levels *to) {
  Ctx *c = z->c;
  if (to->low > least_code(c, to->dtype) || to->high < greatest_code(c, to->dtype))
    steps = OP(z->b, "clip", steps, f64(c, to->low - zero), f64(c, to->high - zero));
  return emit_quantize(z, steps, scalar_constant(c, F32, 1), zero, to->dtype);
}

static double code_for(const Levels *to, double value) {
  return fmin(fmax(nearbyintf((float)value / (float)to->scale) + to->zero, to->low), to->high);
}

// Quantizing is monotonic, so a clamp before it only narrows the range of its codes.
static Ref before_clamp(Quantizer *z, Ref x, Levels *to) {
  Ref relu = source_call(z, x, "nn.relu"), clip = source_call(z, x, "clip");
  if (!relu && !(clip && is_literal(operand(clip, 1)) && is_literal(operand(clip, 2)))) return x;
  const double low = relu ? 0 : number_of(operand(clip, 1)),
               high = relu ? INFINITY : number_of(operand(clip, 2));
  if (!(low <= high)) return x;
  *to = (Levels){to->dtype, to->scale, to->zero, code_for(to, low), code_for(to, high)};
  return operand(relu ? relu : clip, 0);
}

typedef struct {
  Ref codes;
  float ratio, zero;
} Addend;

static bool read_addend(Quantizer *z, Ref x, const Levels *to, Addend *a) {
  Quantized q;
  double scale = 0, zero = 0;
  if (!read_dequantized(z, x, &q) || !is_byte(dtype_of(q.codes)) ||
      !read_plain_scale(z, &q, &scale) || !is_code_of(z, q.zero, dtype_of(q.codes)) ||
      !read_number(z, q.zero, &zero))
    return false;
  *a = (Addend){q.codes, (float)scale / (float)to->scale, (float)zero};
  return a->ratio <= 256;  // beyond which the terms' rounding would show in the codes
}

// Two multiply-adds, with the order and the roundings of ONNX Runtime's QLinearAdd.
static Ref add_codes(Quantizer *z, Ref sum, const Levels *to) {
  Ctx *c = z->c;
  Addend a, b;
  if (!is_byte(to->dtype) || !read_addend(z, operand(sum, 0), to, &a) ||
      !read_addend(z, operand(sum, 1), to, &b))
    return NULL;
  const float offset = (float)to->zero - fmaf(a.ratio, a.zero, b.ratio * b.zero);
  Ref steps = OP(z->b, "relaxc.weighted_sum", a.codes, b.codes, f64(c, a.ratio), f64(c, b.ratio),
                 f64(c, offset));
  return emit_codes(z, steps, 0, to);
}

// Dequantized parts are quantized one by one, and joined as codes.
static Ref join_codes(Quantizer *z, Ref call, Ref join, DType dtype) {
  Ctx *c = z->c;
  Ref parts = value_of(z->b, operand(join, 0));
  if (parts->kind != K_TUPLE) return NULL;
  EACH (part, parts)
    if (!source_call(z, part, "dequantize")) return NULL;
  const bool flips = is_made_flipped(z, dtype, operand(call, 0));
  Refs joined = {0};
  EACH (part, parts) {
    Ref one = with_arg(c, call, "data", part), codes = requantize(z, one);
    if (!codes) codes = emit(z->b, one, NULL);
    PUSH(c, &joined, flips ? emit_flipped(z, codes) : codes);
  }
  Ref codes = emit(z->b, with_arg(c, join, "tensors", tuple(c, joined.n, joined.at)), NULL);
  return flips ? emit_flipped(z, codes) : codes;
}

// Right for float32 data, codes of at most 16 bits, a plain scale and a constant zero point. Moving
// the division changes a rounding, and so a result that lies all but halfway between two codes.
Ref requantize(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  Quantized q, before;
  if (!is_call(call, "quantize") || !read_parameters(z, call, &q)) return NULL;
  Levels to = {.dtype = dtype_of(infer(z->b->mod, call))};
  if (dtype_of(q.codes) != F32 || !is_integer(to.dtype) || dtype_bits(to.dtype) > 16 ||
      !read_plain_scale(z, &q, &to.scale) || !is_code_of(z, q.zero, to.dtype) ||
      !read_number(z, q.zero, &to.zero))
    return NULL;
  if (read_dequantized(z, q.codes, &before) && dtype_of(before.codes) == to.dtype &&
      same_parameters(z, &before, &q))
    return before.codes;
  to.low = least_code(c, to.dtype);
  to.high = greatest_code(c, to.dtype);
  Ref x = before_clamp(z, q.codes, &to);
  const Sums *s = map_get(&z->sums, x);
  if (s && s->factor) return emit_codes(z, emit_scaled(z, s, (float)to.scale), to.zero, &to);
  Ref sum = source_call(z, x, "add"), join = source_call(z, q.codes, "concat");
  Ref codes = sum ? add_codes(z, sum, &to) : join ? join_codes(z, call, join, to.dtype) : NULL;
  if (codes || !is_made_flipped(z, to.dtype, q.codes)) return codes;
  return emit_quantize(z, q.codes, q.scale, to.zero, to.dtype);
}
