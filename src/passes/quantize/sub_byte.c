// Weights with scales by blocks, or with codes narrower than a byte.
#include "passes/quantize/quantizer.h"

enum { BYTE = 8, WORTH_PACKING = 1024, MOST_INT8_TERMS = 1 << 16 };

// The tensor whose elements `x` only rearranges, or picks from.
static Ref before_moves(const Quantizer *z, Ref x) {
  for (;;) {
    Ref move = source_call(z, x, "permute_dims");
    if (!move) move = source_call(z, x, "reshape");
    if (!move) move = source_call(z, x, "strided_slice");
    if (!move) return x;
    x = operand(move, 0);
  }
}

// The bits of a code: those of its type, unless it was unpacked from fewer.
static int code_bits(const Quantizer *z, Ref codes) {
  Ref unpacked = source_call(z, before_moves(z, codes), "relaxc.unpack_bits");
  return unpacked ? (int)call_arg(z->c, unpacked, "bits")->i : dtype_bits(dtype_of(codes));
}

// Whether float16 holds each scale exactly, as it often does if the weights were 16-bit floats.
// In float32, scales would be a fifth of what a 4-bit product reads.
static bool fits_float16(const Quantizer *z, Ref scales) {
  if (dtype_of(scales) != F32) return dtype_of(scales) == F16;
  Ref known = value_of(z->b, before_moves(z, scales));
  if (known->kind != K_CONST) return false;
  for (int64_t at = element_count(z->c, dims_of(known)); at--;) {
    float x = 0;
    memcpy(&x, known->bytes->data + at * sizeof x, sizeof x);
    if (rt_widen(dtype_code(F16), rt_narrow(dtype_code(F16), x)) != x) return false;
  }
  return true;
}

// `x` less the least code of a type, as `dtype`.
static Ref emit_unsigned(Quantizer *z, Ref x, DType codes, DType dtype) {
  if (!is_signed(codes)) return emit_cast(z, x, dtype);
  const DType wide = is_float(dtype) ? dtype : I16;
  Ref least = scalar_constant(z->c, wide, least_code(z->c, codes));
  return emit_cast(z, OP(z->b, "subtract", emit_cast(z, x, wide), least), dtype);
}

static Ref spread(Quantizer *z, Ref parameter, Ref dims) {
  if (dims_of(parameter) == dims) return parameter;
  return OP(z->b, "broadcast_to", emit_on_axis(z, parameter, 1, 2), dims);
}

// Right for float32 data and a matrix of weights whose scales do not vary within a block of the
// sum. One scale for each column is one block.
Ref form_block_product(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  Quantized q;
  if (!z->has_block_products || !is_call(call, "matmul") ||
      !read_dequantized(z, operand(call, 1), &q))
    return NULL;
  Ref x = operand(call, 0), dims = dims_of(q.codes);
  const DType stored = dtype_of(q.codes);
  const int bits = code_bits(z, q.codes);
  if (dtype_of(x) != F32 || !dims_of(x) || dtype_of(infer(z->b->mod, call)) != F32 ||
      dims->n != 2 || !is_static(dims) || !element_count(c, dims) || !is_ahead(z, q.codes) ||
      (bits != 2 && bits != 4 && bits != BYTE) || (q.block ? q.axis != 0 : bits == BYTE || !q.axis))
    return NULL;
  Ref block = q.block ? i64(c, q.block) : dims->kid[0];
  if (dims->kid[0]->i % block->i == 0) map_put(c, &z->multiplied, q.codes, NONE);
  dims = with_kid(c, dims, 0, i64(c, (dims->kid[0]->i - 1) / block->i + 1));
  const double middle = least_code(c, stored) + (1 << (bits - 1));
  Ref zero = NONE;
  if (!is_within(z, q.zero, middle, middle)) {
    const bool is_code = dtype_of(q.zero) == stored && code_bits(z, q.zero) <= bits;
    zero = spread(z, emit_unsigned(z, q.zero, stored, is_code ? U8 : F32), dims);
  }
  Ref scale = spread(z, emit_cast(z, q.scale, fits_float16(z, q.scale) ? F16 : F32), dims);
  Ref rounded = source_call(z, x, "relaxc.round_blocks");
  if (rounded && (call_arg(c, rounded, "block_size") != block || block->i > MOST_INT8_TERMS))
    rounded = NULL;
  return OP(z->b, "relaxc.block_matmul", rounded ? operand(rounded, 0) : x,
            emit_unsigned(z, q.codes, stored, U8), scale, zero, block, i64(c, bits),
            dtype_node(c, rounded ? I8 : F32));
}

// A lookup in codes that a block product reads takes them as that does: unsigned, and masked to
// their bits, which changes none. Both then read one weight, in one way.
Ref take_product_codes(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  if (!is_call(call, "take") || !map_get(&z->multiplied, operand(call, 0))) return NULL;
  Ref codes = operand(call, 0);
  const DType stored = dtype_of(codes);
  const int bits = code_bits(z, codes);
  Ref y = emit(z->b, with_arg(c, call, "x", emit_unsigned(z, codes, stored, U8)), NULL);
  if (bits < BYTE) y = OP(z->b, "bitwise_and", y, scalar_constant(c, U8, (1 << bits) - 1));
  if (is_signed(stored))
    y = OP(z->b, "add", emit_cast(z, y, I16), scalar_constant(c, I16, least_code(c, stored)));
  return emit_cast(z, y, stored);
}

// The inverse of unpack_bits, after the last axis is filled up to whole bytes.
static Ref emit_packed(Quantizer *z, Ref codes, int bits) {
  Ctx *c = z->c;
  const int each = BYTE / bits, last = rank_of(codes) - 1;
  const int64_t length = last_of(dims_of(codes))->i, bytes = (length + each - 1) / each;
  Ref widths = list_repeat(c, i64(c, 0), 2 * last);
  codes = emit_padded(z, codes, list_join(c, widths, INTS(c, 0, bytes * each - length)), NULL);
  codes = OP(z->b, "reshape", codes,
             list_join(c, list_slice(c, dims_of(codes), 0, last), INTS(c, bytes, each)));
  Refs shifts = {0};
  for (int at = 0; at < BYTE; at += bits) PUSH(c, &shifts, int_of(c, U8, at));
  Ref by = constant_of(c, U8, INTS(c, each), list_of(c, &shifts));
  return OP(z->b, "sum", OP(z->b, "left_shift", codes, by), INTS(c, -1));
}

// A tensor of 2- or 4-bit integers takes a byte for each. So weights of such a type that are read
// at run time are packed, by the build, and unpacked by their reader. Rows of a table are taken
// before they are unpacked.
Ref pack_sub_bytes(Quantizer *z, Ref call) {
  Ctx *c = z->c;
  const bool takes = is_call(call, "take");
  if (!takes && !is_call(call, "dequantize")) return NULL;
  Ref x = operand(call, 0), unpacked = source_call(z, x, "relaxc.unpack_bits");
  const DType dtype = dtype_of(x);
  const int bits = unpacked ? (int)call_arg(c, unpacked, "bits")->i : dtype_bits(dtype);
  if (!is_integer(dtype) || (bits != 2 && bits != 4) || !is_ahead(z, x) ||
      fixed_size(type_of(c, x), false) < WORTH_PACKING)
    return NULL;
  Ref axis = takes ? call_arg(c, call, "axis") : NONE;
  const bool takes_rows =
      axis != NONE && axis->i != -1 && axis->i != rank_of(x) - 1 && dims_of(infer(z->b->mod, call));
  if (unpacked && !takes_rows) return NULL;
  // As one long row, which wastes no part of a byte.
  Ref dims = dims_of(x);
  if (!takes_rows) x = OP(z->b, "reshape", x, LIST(c, product(c, dims)));
  Ref y = unpacked ? operand(unpacked, 0) : emit_packed(z, emit_unsigned(z, x, dtype, U8), bits);
  if (takes_rows) y = emit(z->b, with_arg(c, call, "x", y), NULL);
  y = OP(z->b, "relaxc.unpack_bits", y, i64(c, bits));
  if (last_of(dims_of(y)) != last_of(dims_of(x)))
    y = OP(z->b, "strided_slice", y, INTS(c, rank_of(y) - 1), INTS(c, 0),
           LIST(c, last_of(dims_of(x))));
  if (!takes_rows) y = OP(z->b, "reshape", y, dims);
  if (is_signed(dtype))
    y = OP(z->b, "add", emit_cast(z, y, I8), scalar_constant(c, I8, least_code(c, dtype)));
  if (!takes) return with_arg(c, call, "data", y);
  y = emit_cast(z, y, dtype);
  return takes_rows ? y : with_arg(c, call, "x", y);
}
