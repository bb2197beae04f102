// An operator that only moves or picks elements does so before their dequantization:
// move(dequantize(codes)) becomes dequantize(move(codes)). So products and quantizers find a
// dequantize directly before them, and the moves touch fewer bytes.
#include "passes/quantize/quantizer.h"

static Ref applied(Quantizer *z, Ref call, Ref x) {
  Ctx *c = z->c;
  return emit(z->b, with_operand(c, call, 0, x), NULL);
}

// A change of sign stays last, where the next product cancels it. It keeps the codes' order.
static Ref applied_to_codes(Quantizer *z, Ref call, Ref codes) {
  Ref before = unflipped(z, codes);
  return before ? emit_flipped(z, applied(z, call, before)) : applied(z, call, codes);
}

static void apply_to_parameters(Quantizer *z, Ref call, Quantized *q) {
  if (!is_single(z->c, q->scale)) q->scale = applied(z, call, q->scale);
  if (!is_single(z->c, q->zero)) q->zero = applied(z, call, q->zero);
}

static bool through_transpose(Quantizer *z, Ref call, Quantized *q) {
  const int rank = rank_of(q->codes), axis = q->axis;
  if (axis >= 0) q->axis = rank - 1 - axis;
  EACH (from, axis >= 0 ? operand(call, 1) : NONE)
    if ((from->i + rank) % rank == axis) q->axis = from_at;
  if (q->block) apply_to_parameters(z, call, q);
  q->codes = applied_to_codes(z, call, q->codes);
  return true;
}

// Right if the scales' axis stays whole, with as many elements before it. Rows with a scale each
// may also be laid end to end, and are then blocks.
static bool through_reshape(Quantizer *z, Ref call, Quantized *q) {
  Ctx *c = z->c;
  Ref from = dims_of(q->codes), to = dims_of(infer(z->b->mod, call));
  if (q->block || !to) return false;
  int axis = -1;
  EACH (dim, q->axis >= 0 ? to : NONE)
    if (dim == from->kid[q->axis] &&
        simplify_dim(c, product(c, list_slice(c, to, 0, dim_at))) ==
            simplify_dim(c, product(c, list_slice(c, from, 0, q->axis))))
      axis = dim_at;
  if (q->axis >= 0 && axis < 0) {
    if (q->axis || from->n != 2 || !to->n || !is_static(from) || !is_static(to) ||
        !last_of(from)->i || last_of(to)->i % last_of(from)->i)
      return false;
    axis = to->n - 1;
    q->block = last_of(from)->i;
    Ref dims = with_kid(c, to, axis, i64(c, last_of(to)->i / q->block));
    apply_to_parameters(z, with_arg(c, call, "shape", shape_value(c, dims)), q);
  }
  q->axis = axis;
  q->codes = applied_to_codes(z, call, q->codes);
  return true;
}

static bool through_any(Quantizer *z, Ref call, Quantized *q) {
  if (q->axis >= 0) return false;
  q->codes = applied_to_codes(z, call, q->codes);
  return true;
}

// Right if the scale is positive, and no window lies wholly in the padding.
static bool through_max_pool(Quantizer *z, Ref call, Quantized *q) {
  Ctx *c = z->c;
  Ref sizes = call_arg(c, call, "pool_size"), dilation = call_arg(c, call, "dilation");
  EACH (pad, call_arg(c, call, "padding"))
    if (pad->i &&
        (pad->i >= sizes->kid[pad_at % sizes->n]->i || dilation->kid[pad_at % sizes->n]->i > 1))
      return false;
  double scale = 0;
  return read_plain_scale(z, q, &scale) && through_any(z, call, q);
}

// A filler of 0 is the zero point, if the codes' type can hold that and the scale is finite.
static bool can_fill_with_zero(Quantizer *z, const Quantized *q) {
  double scale = 0;
  return read_plain_scale(z, q, &scale) && is_code_of(z, q->zero, dtype_of(q->codes));
}

static bool through_pad(Quantizer *z, Ref call, Quantized *q) {
  Ctx *c = z->c;
  if (!same(str_of(call_arg(c, call, "pad_mode")), "constant")) return through_any(z, call, q);
  if (number_of(call_arg(c, call, "pad_value")) != 0 || !can_fill_with_zero(z, q)) return false;
  q->codes = emit_padded(z, q->codes, call_arg(c, call, "pad_width"), q->zero);
  return true;
}

static bool through_place(Quantizer *z, Ref call, Quantized *q) {
  Ref filler = operand(call, 3);
  const bool is_zero =
      is_tensor(filler) ? is_within(z, filler, 0, 0) : is_literal(filler) && number_of(filler) == 0;
  if (!is_zero || !can_fill_with_zero(z, q)) return false;
  filler = emit_cast(z, emit_on_axis(z, q->zero, 0, 0), dtype_of(q->codes));
  q->codes = OP(z->b, "relaxc.place", q->codes, operand(call, 1), operand(call, 2), filler);
  return true;
}

// Rows are taken from the scales too, if those have that axis. It must not be cut into blocks.
static Ref sink_through_take(Quantizer *z, Ref call, Quantized *q) {
  Ctx *c = z->c;
  Ref indices = operand(call, 1), dims = dims_of(infer(z->b->mod, call));
  if (!is_tensor(indices) || !dims || call_arg(c, call, "axis") == NONE ||
      same(str_of(call_arg(c, call, "mode")), "nan"))
    return NULL;
  const int rank = rank_of(q->codes), axis = (int)((call_arg(c, call, "axis")->i + rank) % rank);
  if (axis == q->axis) {
    if (q->block) return NULL;
    Ref count = simplify_dim(c, product(c, dims_of(indices)));
    call = with_arg(c, call, "indices", OP(z->b, "reshape", indices, LIST(c, count)));
    apply_to_parameters(z, with_arg(c, call, "axis", i64(c, 0)), q);
  } else {
    if (q->block) apply_to_parameters(z, call, q);
    if (q->axis > axis) q->axis += rank_of(indices) - 1;
  }
  q->codes = applied(z, call, q->codes);
  Ref rows = emit_dequantize(z, q);
  return dims_of(rows) == dims ? rows : OP(z->b, "reshape", rows, dims);
}

// Right if all parts have one type, scale and zero point.
static Ref sink_through_concat(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  Ref parts = value_of(z->b, operand(call, 0));
  Quantized first, q;
  if (parts->kind != K_TUPLE || !parts->n || !read_dequantized(z, parts->kid[0], &first) ||
      first.axis >= 0)
    return NULL;
  Refs codes = {0};
  EACH (part, parts) {
    if (!read_dequantized(z, part, &q) || dtype_of(q.codes) != dtype_of(first.codes) ||
        !same_parameters(z, &first, &q))
      return NULL;
    PUSH(c, &codes, q.codes);
  }
  const bool flips = unflipped(z, first.codes);
  for (int i = 0; flips && i < codes.n; i++) codes.at[i] = emit_flipped(z, codes.at[i]);
  first.codes = applied(z, call, tuple(c, codes.n, codes.at));
  if (flips) first.codes = emit_flipped(z, first.codes);
  return emit_dequantize(z, &first);
}

Ref sink_dequantize(Quantizer *z, Ref call) {
  static const struct {
    const char *ops;
    bool (*move)(Quantizer *, Ref, Quantized *);
  } moves[] = {
      {"permute_dims", through_transpose},
      {"reshape", through_reshape},
      {"strided_slice flip nn.pixel_shuffle", through_any},
      {"nn.max_pool1d nn.max_pool2d nn.max_pool3d", through_max_pool},
      {"nn.pad", through_pad},
      {"relaxc.place", through_place},
  };
  Quantized q;
  if (is_call(call, "concat")) return sink_through_concat(z, call);
  if (!call->kid[CALL_ARGS]->n || !read_dequantized(z, operand(call, 0), &q) ||
      !dims_of(infer(z->b->mod, call)))
    return NULL;
  if (is_call(call, "take")) return sink_through_take(z, call, &q);
  for (int i = 0; i < COUNT(moves); i++)
    if (word_in(moves[i].ops, op_of(call)->name) && moves[i].move(z, call, &q))
      return emit_dequantize(z, &q);
  return NULL;
}
