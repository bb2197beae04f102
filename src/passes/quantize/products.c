// Matrix products and convolutions that take bytes. Zero points are multiplied out,
//
//   sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw)
//
// which is exact in wrapping integers. Scales that do not vary along the sum are applied after it.
#include "ops/layout.h"
#include "passes/quantize/quantizer.h"

// Terms are at most 255 * 255: so many of them fit in an int32, and in a float32 without rounding.
enum { LARGEST_TERM = 255 * 255, INT32_TERMS = INT32_MAX / LARGEST_TERM, FLOAT32_TERMS = 256 };
enum { DOT_GROUP = 4 };  // the bytes that a dot instruction sums at once

typedef struct {
  Ref values;
  Ref zero;   // int32 that broadcasts against the values; NULL for 0
  Ref scale;  // float32, likewise; NULL for integers
} Factor;

typedef struct {
  Ref call;
  Factor x, w;
  // For a convolution: the axes of the data's, the weights' and the result's channels.
  int channels, inputs, outputs, result_channels;
  Ref summed;  // the axes of the weights that are summed over
  Ref terms;   // their size
} Product;

static bool is_matmul(const Product *p) { return is_call(p->call, "matmul"); }

static int letter_axis(Ctx *c, Ref call, const char *layout, char letter) {
  const char *letters = str_of(call_arg(c, call, layout));
  return (int)(strchr(letters, letter) - letters);
}

static bool open_product(Ctx *c, Ref call, Product *p) {
  if (!word_in("matmul nn.conv1d nn.conv2d nn.conv3d", op_of(call)->name)) return false;
  *p = (Product){.call = call, .x.values = operand(call, 0), .w.values = operand(call, 1)};
  Ref x = dims_of(p->x.values), w = dims_of(p->w.values);
  if (!x || !w || w->n < 2) return false;
  if (is_matmul(p)) {
    p->summed = INTS(c, w->n - 2);
    p->terms = w->kid[w->n - 2];
    return p->terms == last_of(x);
  }
  if (has_split_layout(c, call)) return false;
  p->channels = letter_axis(c, call, "data_layout", 'C');
  p->inputs = letter_axis(c, call, "kernel_layout", 'I');
  p->outputs = letter_axis(c, call, "kernel_layout", 'O');
  p->result_channels = letter_axis(c, call, "out_layout", 'C');
  Refs summed = {0};
  for (int i = 0; i < w->n; i++)
    if (i != p->outputs) PUSH(c, &summed, i64(c, i));
  p->summed = list_of(c, &summed);
  p->terms = product(c, list_pick(c, w, p->summed));
  EACH (pad, call_arg(c, call, "padding"))
    if (pad->i < 0) return false;
  return is_static(w);
}

// ---- Reading the factors. ----

static Ref nonzero(Quantizer *z, Ref zero) { return is_within(z, zero, 0, 0) ? NULL : zero; }

static bool read_dequantized_bytes(Quantizer *z, Factor *f) {
  Quantized q;
  if (!read_dequantized(z, f->values, &q) || !is_byte(dtype_of(q.codes)) || q.block ||
      !is_code_of(z, q.zero, dtype_of(q.codes)))
    return false;
  const int rank = rank_of(q.codes);
  f->values = q.codes;
  f->zero = nonzero(z, emit_cast(z, emit_on_axis(z, q.zero, q.axis, rank), I32));
  f->scale = emit_cast(z, emit_on_axis(z, q.scale, q.axis, rank), F32);
  return true;
}

// Bytes, perhaps as int32, perhaps less a zero point.
static bool read_integers(Quantizer *z, Factor *f) {
  if (is_byte(dtype_of(f->values))) return true;
  if (dtype_of(f->values) != I32) return false;
  Ref difference = source_call(z, f->values, "subtract");
  Ref widened = source_call(z, difference ? operand(difference, 0) : f->values, "astype");
  if (!widened) return false;
  Ref bytes = operand(widened, 0), zero = difference ? operand(difference, 1) : NULL;
  if (!is_byte(dtype_of(bytes)) || dims_of(bytes) != dims_of(f->values) ||
      (zero && (!dims_of(zero) || !is_code_of(z, zero, dtype_of(bytes)))))
    return false;
  *f = (Factor){bytes, zero ? nonzero(z, zero) : NULL, NULL};
  return true;
}

// Whether neither the scale nor the zero point varies along an axis.
static bool is_even_along(const Factor *f, int64_t axis) {
  const Ref parameters[] = {f->zero, f->scale};
  for (int i = 0; i < COUNT(parameters); i++) {
    const int64_t at = parameters[i] ? axis - rank_of(f->values) + rank_of(parameters[i]) : -1;
    if (at >= 0 && !is_int(dims_of(parameters[i])->kid[at], 1)) return false;
  }
  return true;
}

static bool weights_suit(const Product *p, const Factor *w) {
  EACH (axis, p->summed)
    if (!is_even_along(w, axis->i)) return false;
  return true;
}

static bool data_suits(const Product *p, const Factor *x) {
  const int rank = rank_of(x->values);
  for (int axis = is_matmul(p) ? rank - 1 : 0; axis < rank; axis++)
    if (!is_even_along(x, axis)) return false;
  return rank > 1;
}

// ---- Forming the product. ----

static void change_sign(Quantizer *z, Factor *f, DType wanted) {
  if (dtype_of(f->values) == wanted) return;
  Ref shift = scalar_constant(z->c, I32, wanted == U8 ? 128 : -128);
  f->values = emit_flipped(z, f->values);
  f->zero = f->zero ? nonzero(z, OP(z->b, "add", f->zero, shift)) : shift;
}

// What has one element in all, or one for each output, shaped to broadcast against the result.
static Ref per_output(Quantizer *z, const Product *p, Ref values) {
  return is_matmul(p) ? values : emit_on_axis(z, values, p->result_channels, rank_of(p->w.values));
}

static Ref multiplied(Quantizer *z, const Product *p, Ref x, Ref w, DType total) {
  Ctx *c = z->c;
  Ref args = with_kid(c, with_kid(c, p->call->kid[CALL_ARGS], 0, x), 1, w);
  Ref call = with_arg(c, with_kid(c, p->call, CALL_ARGS, args), "out_dtype", dtype_node(c, total));
  return emit(z->b, call, NULL);
}

static Ref centered_weights(Quantizer *z, const Product *p) {
  Ref w = emit_cast(z, p->w.values, I32);
  return p->w.zero ? OP(z->b, "subtract", w, p->w.zero) : w;
}

static Ref more_at_end(Ctx *c, Ref widths, int axis, int64_t more) {
  return with_kid(c, widths, 2 * axis + 1, i64(c, more));
}

// A convolution's padding stands for the zero point, so unless that is 0 it moves into an nn.pad,
// along with `more` channels.
static Ref padded_data(Quantizer *z, Product *p, int64_t more) {
  Ctx *c = z->c;
  if (is_matmul(p) || (!p->x.zero && !more)) return p->x.values;
  const int rank = rank_of(p->x.values), space = rank - 2;
  Ref padding = call_arg(c, p->call, "padding"), widths = list_repeat(c, i64(c, 0), 2 * rank);
  for (int i = 0; i < space; i++) {
    const int axis = letter_axis(c, p->call, "data_layout", "DHW"[3 - space + i]);
    widths = with_kid(c, widths, 2 * axis, padding->kid[i]);
    widths = more_at_end(c, widths, axis, padding->kid[space + i]->i);
  }
  p->call = with_arg(c, p->call, "padding", list_repeat(c, i64(c, 0), 2 * space));
  return emit_padded(z, p->x.values, more_at_end(c, widths, p->channels, more), p->x.zero);
}

static Ref padded_weights(Quantizer *z, const Product *p, Ref w, int64_t more) {
  Ref none = list_repeat(z->c, i64(z->c, 0), 2 * rank_of(w));
  return emit_padded(z, w, more_at_end(z->c, none, p->inputs, more), NULL);
}

// sum(x * (w - zw)), where `x` has `more` channels than the weights.
static Ref product_with_bytes(Quantizer *z, const Product *p, Ref x, int64_t more, DType total) {
  Ctx *c = z->c;
  Ref y = multiplied(z, p, x, padded_weights(z, p, p->w.values, more), total), x_sums = NULL;
  if (!p->w.zero) return y;
  if (is_matmul(p)) {
    x_sums = OP(z->b, "sum", emit_cast(z, x, total), INTS(c, -1), boolean(c, true));
  } else {
    Ref dims = dims_of(p->w.values), groups = call_arg(c, p->call, "groups");
    Ref ones =
        OP(z->b, "broadcast_to", scalar_constant(c, I8, 1), with_kid(c, dims, p->outputs, groups));
    x_sums = multiplied(z, p, x, padded_weights(z, p, ones, more), total);
    if (groups->i > 1)
      x_sums = OP(z->b, "repeat", x_sums, i64(c, dims->kid[p->outputs]->i / groups->i),
                  i64(c, p->result_channels));
  }
  Ref zero = per_output(z, p, emit_cast(z, p->w.zero, total));
  return OP(z->b, "subtract", y, OP(z->b, "multiply", x_sums, zero));
}

// Groups too narrow for a dot instruction, if their sums are short enough to be exact in float32.
static bool sums_in_floats(Ctx *c, const Product *p) {
  return !is_matmul(p) && call_arg(c, p->call, "groups")->i > 1 &&
         dims_of(p->w.values)->kid[p->inputs]->i % DOT_GROUP && p->terms->i <= FLOAT32_TERMS;
}

static Sums integer_product(Quantizer *z, Product *p) {
  Ctx *c = z->c;
  Sums s = {.bound = p->terms->kind == K_INT ? (double)p->terms->i * LARGEST_TERM : INT32_MAX};
  Ref dims = dims_of(p->w.values);
  if (sums_in_floats(c, p)) {
    if (unflipped(z, p->x.values)) change_sign(z, &p->x, dtype_of(unflipped(z, p->x.values)));
    // Integer weights keep Winograd's method, which rounds, off groups of several channels.
    const bool depthwise = dims->kid[p->inputs]->i == 1;
    Ref x = emit_cast(z, padded_data(z, p, 0), F32);
    s.raw = multiplied(z, p, x, emit_cast(z, centered_weights(z, p), depthwise ? F32 : I16), F32);
  } else {
    change_sign(z, &p->x, z->data_type);
    change_sign(z, &p->w, I8);
    const bool plain = !is_matmul(p) && is_int(call_arg(c, p->call, "groups"), 1);
    const int64_t more = plain ? (DOT_GROUP - dims->kid[p->inputs]->i % DOT_GROUP) % DOT_GROUP : 0;
    s.raw = product_with_bytes(z, p, padded_data(z, p, more), more, I32);
  }
  if (!p->x.zero) return s;
  Ref w_sums =
      per_output(z, p, OP(z->b, "sum", centered_weights(z, p), p->summed, boolean(c, true)));
  Ref term = OP(z->b, "multiply", w_sums, OP(z->b, "negative", p->x.zero));
  if (is_ahead(z, term))
    s.bias = term;
  else
    s.raw = OP(z->b, "add", emit_cast(z, s.raw, I32), term);
  return s;
}

// A scale for each term of a matrix product goes into the data instead.
static Ref product_scaled_by_term(Quantizer *z, const Product *p) {
  Ctx *c = z->c;
  Ref x = OP(z->b, "multiply", p->x.values, emit_on_axis(z, p->w.scale, 0, 1));
  Ref y = multiplied(z, p, x, p->w.values, F32);
  if (!p->w.zero) return y;
  Ref terms = OP(z->b, "multiply", x, emit_on_axis(z, emit_cast(z, p->w.zero, F32), 0, 1));
  return OP(z->b, "subtract", y, OP(z->b, "sum", terms, INTS(c, -1), boolean(c, true)));
}

static Ref product_with_floats(Quantizer *z, Product *p) {
  if (dtype_of(p->x.values) != F32 || !is_ahead(z, p->w.values)) return NULL;
  if (p->w.zero) change_sign(z, &p->w, I8);
  if (!weights_suit(p, &p->w))
    return is_matmul(p) && rank_of(p->w.values) == 2 ? product_scaled_by_term(z, p) : NULL;
  Ref y = NULL;
  if (sums_in_floats(z->c, p))
    y = multiplied(z, p, p->x.values, emit_cast(z, centered_weights(z, p), I16), F32);
  else
    y = product_with_bytes(z, p, p->x.values, 0, F32);
  return OP(z->b, "multiply", y, per_output(z, p, p->w.scale));
}

// Whether integer_product() would only give the call back.
static bool is_formed(const Quantizer *z, const Product *p) {
  return dtype_of(operand(p->call, 0)) == z->data_type && dtype_of(operand(p->call, 1)) == I8 &&
         (is_matmul(p) || dims_of(p->w.values)->kid[p->inputs]->i % DOT_GROUP == 0);
}

Ref form_product(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  Product p;
  if (!open_product(c, call, &p)) return NULL;
  Ref type = infer(z->b->mod, call);
  if (dtype_of(type) == I32) {
    const bool suits = !is_formed(z, &p) && read_integers(z, &p.x) && read_integers(z, &p.w) &&
                       data_suits(&p, &p.x) && weights_suit(&p, &p.w);
    return suits ? emit_sums(z, integer_product(z, &p)) : NULL;
  }
  if (dtype_of(type) != F32 || !read_dequantized_bytes(z, &p.w)) return NULL;
  Factor x = p.x;
  if (p.terms->kind != K_INT || p.terms->i > INT32_TERMS || !weights_suit(&p, &p.w) ||
      !read_dequantized_bytes(z, &x) || !data_suits(&p, &x)) {
    // A vector has no axis of rows, which the shapes of the scales allow for.
    if (rank_of(x.values) == 1 && rank_of(p.w.values) > 2) return NULL;
    Ref y = product_with_floats(z, &p);
    return !y || rank_of(y) == rank_of(type) ? y : OP(z->b, "reshape", y, dims_of(type));
  }
  p.x = x;
  Sums s = integer_product(z, &p);
  s.factor = OP(z->b, "multiply", x.scale, per_output(z, &p, p.w.scale));
  return emit_sums(z, s);
}
