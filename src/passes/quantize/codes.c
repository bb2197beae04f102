// Reading and making the operands of quantized operators.
#include "interp/interp.h"
#include "passes/quantize/quantizer.h"

enum { DEEPEST = 16, MOST_FOLDED = 1 << 15, MOST_STEPS = 1 << 24 };

static Ref readable_value(const Quantizer *z, Ref x) {
  Ref value = value_of(z->b, x);
  EACH (var, z->written.n ? find_all(z->c, LIST(z->c, x, value), K_VAR) : NONE)
    if (map_get(&z->written, var)) return x;
  return value;
}

Ref source_call(const Quantizer *z, Ref x, const char *op) {
  Ref value = readable_value(z, x);
  return is_call(value, op) ? value : NULL;
}

static bool is_ahead_within(const Quantizer *z, Ref x, int depth) {
  if (is_known_ahead(&z->stages, x)) return true;
  Ref value = readable_value(z, x);
  if (!op_of(value) || !depth) return value->kind == K_CONST;
  EACH (var, free_vars(z->c, value))
    if (!is_ahead_within(z, var, depth - 1)) return false;
  return true;
}

bool is_ahead(const Quantizer *z, Ref x) { return is_ahead_within(z, x, DEEPEST); }

static Ref folded_within(Quantizer *z, Ref x, int depth) {
  Ctx *c = z->c;
  const double size = fixed_size(type_of(c, x), false);
  if (size < 0 || size > MOST_FOLDED) return NULL;
  Ref value = readable_value(z, x), known = map_get(&z->constants, x);
  if (value->kind == K_CONST) return value;
  if (known) return known == NONE ? NULL : known;
  if (!op_of(value) || !depth || !is_self_contained(z->b->mod, value)) return NULL;
  map_put(c, &z->constants, x, NONE);
  Map inputs = {0};
  EACH (var, free_vars(c, value)) {
    Ref input = var->kind == K_VAR ? folded_within(z, var, depth - 1) : NULL;
    if (!input) return NULL;
    map_put(c, &inputs, var, input);
  }
  Ref result = evaluate_constant(z->b->mod, substitute(c, value, &inputs), MOST_STEPS);
  return result && result->kind == K_CONST ? map_put(c, &z->constants, x, result) : NULL;
}

// A small tensor's value as a constant; else NULL.
static Ref folded(Quantizer *z, Ref x) { return folded_within(z, x, DEEPEST); }

bool is_within(Quantizer *z, Ref x, double low, double high) {
  Ref known = folded(z, x);
  for (int64_t i = known ? element_count(z->c, dims_of(known)) : 0; i--;) {
    const double value = number_of(constant_element(z->c, known, i));
    if (!(value >= low && value <= high)) return false;
  }
  return known;
}

bool read_number(Quantizer *z, Ref x, double *value) {
  Ref known = folded(z, x);
  if (!known || !element_count(z->c, dims_of(known))) return false;
  *value = number_of(constant_element(z->c, known, 0));
  return is_within(z, known, *value, *value);
}

bool read_plain_scale(Quantizer *z, const Quantized *q, double *scale) {
  return q->axis < 0 && dtype_of(q->scale) != F64 && read_number(z, q->scale, scale) &&
         *scale > 0x1p-60 && *scale < 0x1p60;
}

double least_code(Ctx *c, DType dtype) { return number_of(lowest(c, dtype)); }
double greatest_code(Ctx *c, DType dtype) { return number_of(highest(c, dtype)); }

bool is_code_of(Quantizer *z, Ref zero, DType dtype) {
  Ref widened = source_call(z, zero, "astype");
  if (dtype_of(zero) == dtype) return true;
  if (widened && dtype_of(zero) == I32 && dtype_of(operand(widened, 0)) == dtype) return true;
  return is_integer(dtype_of(zero)) &&
         is_within(z, zero, least_code(z->c, dtype), greatest_code(z->c, dtype));
}

bool read_parameters(const Quantizer *z, Ref call, Quantized *q) {
  Ctx *c = z->c;
  for (int i = 0; i < 3; i++)
    if (!dims_of(operand(call, i)) || !dtype_of(operand(call, i))) return false;
  *q = (Quantized){operand(call, 0), operand(call, 1), operand(call, 2), -1, 0};
  if (is_single(c, q->scale) && is_single(c, q->zero)) return true;
  Ref block = call_arg(c, call, "block_size");
  const int rank = rank_of(q->codes);
  q->axis = (int)((call_arg(c, call, "axis")->i + rank) % rank);
  q->block = block == NONE ? 0 : block->i;
  // Lengths that are compared only at run time stay with the operator that compares them.
  Ref length = dims_of(q->codes)->kid[q->axis];
  Ref wanted =
      q->block ? with_kid(c, dims_of(q->codes), q->axis, simplify_dim(c, ceildiv(c, length, block)))
               : LIST(c, length);
  EACH (p, LIST(c, q->scale, q->zero))
    if (!is_single(c, p) && dims_of(p) != wanted) return false;
  return true;
}

bool read_dequantized(const Quantizer *z, Ref x, Quantized *q) {
  Ref call = is_tensor(x) && dtype_of(x) == F32 ? source_call(z, x, "dequantize") : NULL;
  return call && read_parameters(z, call, q) && is_integer(dtype_of(q->codes));
}

bool same_parameters(Quantizer *z, const Quantized *p, const Quantized *q) {
  double a = 0, b = 0;
  if (p->axis >= 0 || q->axis >= 0)
    return p->axis == q->axis && p->block == q->block && p->scale == q->scale && p->zero == q->zero;
  return (p->scale == q->scale ||
          (read_number(z, p->scale, &a) && read_number(z, q->scale, &b) && a == b)) &&
         (p->zero == q->zero ||
          (read_number(z, p->zero, &a) && read_number(z, q->zero, &b) && a == b));
}

Ref emit_dequantize(Quantizer *z, const Quantized *q) {
  Ctx *c = z->c;
  return OP(z->b, "dequantize", q->codes, q->scale, q->zero, i64(c, q->axis), dtype_node(c, F32),
            q->block ? i64(c, q->block) : NONE);
}

Ref emit_cast(Quantizer *z, Ref x, DType dtype) {
  return dtype_of(x) == dtype ? x : OP(z->b, "astype", x, dtype_node(z->c, dtype));
}

Ref emit_on_axis(Quantizer *z, Ref x, int axis, int rank) {
  Ctx *c = z->c;
  Ref dims = is_single(c, x) ? empty_list(c)
                             : with_kid(c, list_repeat(c, i64(c, 1), rank), axis,
                                        simplify_dim(c, product(c, dims_of(x))));
  return dims == dims_of(x) ? x : OP(z->b, "reshape", x, dims);
}

static Ref sign_bit(Ctx *c, DType dtype) {
  return scalar_constant(c, dtype, dtype == U8 ? 128 : -128);
}

Ref unflipped(const Quantizer *z, Ref bytes) {
  Ref cast = is_byte(dtype_of(bytes)) ? source_call(z, bytes, "astype") : NULL;
  Ref flip = cast ? source_call(z, operand(cast, 0), "bitwise_xor") : NULL;
  const DType other = dtype_of(bytes) == U8 ? I8 : U8;
  return flip && equal(z->c, operand(flip, 1), sign_bit(z->c, other), NULL) ? operand(flip, 0)
                                                                            : NULL;
}

Ref emit_flipped(Quantizer *z, Ref bytes) {
  if (unflipped(z, bytes)) return unflipped(z, bytes);
  Ref flipped = OP(z->b, "bitwise_xor", bytes, sign_bit(z->c, dtype_of(bytes)));
  return emit_cast(z, flipped, dtype_of(bytes) == U8 ? I8 : U8);
}

Ref emit_padded(Quantizer *z, Ref x, Ref widths, Ref zero) {
  Ctx *c = z->c;
  double code = 0;
  if (widths == list_repeat(c, i64(c, 0), widths->n)) return x;
  if (!zero || read_number(z, zero, &code))
    return OP(z->b, "nn.pad", x, widths, str(c, "constant"), f64(c, code));
  Refs before = {0}, dims = {0};
  EACH (dim, dims_of(x)) {
    const Ref *pair = &widths->kid[2 * (size_t)dim_at];
    PUSH(c, &before, pair[0]);
    PUSH(c, &dims, simplify_dim(c, add(c, dim, add(c, pair[0], pair[1]))));
  }
  Ref filler = emit_cast(z, emit_on_axis(z, zero, 0, 0), dtype_of(x));
  return OP(z->b, "relaxc.place", x, list_of(c, &before), list_of(c, &dims), filler);
}
