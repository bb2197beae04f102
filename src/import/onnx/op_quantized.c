// Quantization, and operators on quantized tensors.
#include "import/onnx/import.h"

static Ref note_stored(Use *u) {
  Ref y = given(u, "y");
  if (given(u, "form") != NONE) map_put(u->c, &u->im->stored, y, given(u, "form"));
  return y;
}

static Ref stored_form(Use *u) {
  Ref form = map_get(&u->im->stored, given(u, "x"));
  return form && (form->kid[0]->kind == K_CONST || !given_int(u, "as_weight")) ? form : NONE;
}

static const OnnxOp rows[] = {
    // A scale or a zero point, shaped for `x`: one in all, one per position, or one per block.
    {"spread", 0, "p=None, x, axis, block=0",
     "p and (reshape(p, []) if surely(volume(p.shape) == 1) else "
     "       cut(repeat(p, block, axis), axis, 0, x.shape[axis]) if block else "
     "       along(p, axis_of(axis, x.ndim), x.ndim))"},
    {"QuantizeLinear", 10,
     "X, scale, zero=None; axis=1, block_size=0, output_dtype=0, precision=0, saturate=1",
     "to = type(zero or output_dtype or uint8);"
     "work = type(precision or (scale if is_float(scale) else float32));"
     "y = widen(tensor(X, work) / tensor(spread(scale, X, axis, block_size), work));"
     "zero = spread(tensor(zero, y), X, axis, block_size);"
     "Cast(y + zero, to=to, saturate=saturate) if is_float(to) else "
     "astype(clip(round(y) + zero, lowest(to), highest(to)), to)"},
    {"DequantizeLinear", 10, "X, scale, zero=None; axis=1, block_size=0, output_dtype=0",
     "y = single(X) - spread(single(zero), X, axis, block_size);"
     "y = tensor(y * spread(single(scale), X, axis, block_size), output_dtype or scale);"
     "in_bytes = width(X) == 8 and not is_float(X) and y.dtype == float32 and not block_size;"
     "note_stored(y, [X, single(scale), zero, axis] if in_bytes else None)"},

    // ---- A product with dequantized weights takes their bytes, and is scaled afterwards. ----
    {"note_stored", 0, "y, form=None", .import = note_stored},
    {"stored_form", 0, "x, as_weight=0", .import = stored_form},
    // The form, if it has one scale, or one for each position along `outputs`.
    {"scaled_along", 0, "form=None, outputs=None",
     "form if form and (surely(volume(form[1].shape) == 1) or"
     "                  outputs != None and axis_of(form[3], form[0].ndim) == outputs) else None"},
    {"centered", 0, "w, zero=None, axis",
     "astype(astype(w, int32) - spread(tensor(zero, int32), w, axis), int16)"
     "    if zero and not is_zero(zero) else w"},
    {"convolved_bytes", 0, "X, W",
     "x = scaled_along(stored_form(X)); w = scaled_along(stored_form(W, 1), 0);"
     "w and (single(integer_convolved(x[0], w[0], x[2], w[2])) * spread(x[1] * w[1], X, 1) if x "
     "else"
     "       convolved(X, centered(w[0], w[2], 0), float32) * spread(w[1], X, 1))"},
    {"multiplied_bytes", 0, "A, B, turn=0",
     "x = scaled_along(stored_form(A));"
     "w = scaled_along(stored_form(B, 1), 0 if turn else 1) if B.ndim == 2 else None;"
     "w and (single(MatMulInteger(x[0], turned(w[0], turn), x[2], w[2])) * (x[1] * w[1]) if x else"
     "       matmul(A, turned(centered(w[0], w[2], w[3]), turn), float32) * w[1])"},

    {"DynamicQuantizeLinear", 11, "X", "dynamically_quantized(X)"},
    {"dynamically_quantized", 0, "x",
     "low = minimum(min(x), 0); high = maximum(max(x), 0);"
     "scale = where(high == low, 1, (high - low) / 255);"
     "zero = astype(round(clip(0 - low / scale, 0, 255)), uint8);"
     "[QuantizeLinear(x, scale, zero), scale, zero]"},

    // The fast product takes unsigned bytes times signed ones. This gives a tensor as such bytes,
    // and its zero point as int32, or None if that is 0.
    {"as_bytes", 0, "x, zero=None, to",
     "check(width(x) == 8 and not is_float(x), 'the operands must be 8-bit integers');"
     "shift = lowest(to) - lowest(x);"
     "zero = tensor(shift, int32) if shift and not zero else tensor(zero, int32) + shift;"
     "[astype(astype(x, int32) + shift, to) if shift else x, None if is_zero(zero) else zero]"},
    {"per_row", 0, "p=None",
     "p and (reshape(p, p.shape + [1]) if p.ndim == 1 and p.shape != [1] else p)"},
    {"MatMulInteger", 10, "A, B, a_zero=None, b_zero=None",
     "a, za = as_bytes(A if A.ndim > 1 else Unsqueeze(A, [0]), per_row(a_zero), uint8);"
     "b, zb = as_bytes(B if B.ndim > 1 else Unsqueeze(B, [1]), b_zero, int8);"
     "y = matmul(a, b, int32) - (za and za * sum(astype(b, int32), [-2], True)) - "
     "    (zb and zb * (sum(astype(a, int32), [-1], True) - (za and za * a.shape[-1])));"
     "reshape(y, y.shape[:-2] + A.shape[-2:-1] + B.shape[1:][-1:])"},
    {"ConvInteger", 10, "X, W, x_zero=None, w_zero=None; " CONV_ATTRIBUTES,
     "tensor(integer_convolved(X, W, x_zero, w_zero), int32)"},
    // Sums over few channels cannot go four bytes at a time, but are short, and so exact in
    // float32.
    {"integer_convolved", 0, "X, W, x_zero=None, w_zero=None",
     "convolved(single(X) - single(x_zero), centered(W, w_zero, 0), float32)"
     "    if surely(W.shape[1] % 4 != 0) and surely(volume(W.shape[1:]) <= 256) else"
     "    convolved_by_fours(as_bytes(X, x_zero, uint8), as_bytes(W, w_zero, int8))"},
    {"convolved_by_fours", 0, "data, weight",
     "x, zx = data; w, zw = weight; filler = zx and astype(zx, uint8);"
     "w, zw = [centered(w, zw, 0), None] if group > 1 else weight;"
     "ones = broadcast_to(tensor(1, int8), [1] + w.shape[1:]);"
     "windows = zw and convolved(x, ones, int32, filler) - (zx and zx * volume(w.shape[1:]));"
     "convolved(x, w, int32, filler) - (zw and spread(zw, x, 1) * windows) - "
     "    (zx and zx * along(sum(astype(w, int32), range(1, w.ndim)), 1, x.ndim))"},
    {"requantized", 0, "y, zero",
     "astype(clip(round(y) + single(zero), lowest(zero), highest(zero)), zero.dtype)"},
    {"QLinearMatMul", 10, "A, a_scale, a_zero, B, b_scale, b_zero, y_scale, y_zero",
     "factor = single(per_row(a_scale)) * single(b_scale) / single(y_scale);"
     "requantized(single(MatMulInteger(A, B, a_zero, b_zero)) * factor, y_zero)"},
    {"QLinearConv", 10,
     "X, x_scale, x_zero, W, w_scale, w_zero, y_scale, y_zero, B=None; " CONV_ATTRIBUTES,
     "y = integer_convolved(X, W, x_zero, w_zero); y = y + along(tensor(B, y), 1, X.ndim);"
     "requantized(single(y) * spread(x_scale * w_scale / y_scale, y, 1), y_zero)"},

    // ---- Codes packed into words, least significant first. ----
    // Gives the radix, the codes in a group, the radix's powers and the bits in a group.
    {"packing", 0, "",
     "check((bits == None) != (radix == None), 'either bits or radix must be given');"
     "base = radix or two_to(bits); size = group_size or 1;"
     "check(2 <= base and base <= 256 and 1 <= size and size < 64, "
     "    'the radix or the group is out of range');"
     "powers = fold(all + [all[-1] * base], all=[1], i=range(size));"
     "needed = total(each(1 if two_to(i) < powers[-1] else 0, i=range(63)));"
     "[base, size, tensor(powers[:-1]), needed]"},
    // The last axis in rows of `size`, filled up with zeros.
    {"grouped", 0, "x, size",
     "count = ceiling(x.shape[-1], size);"
     "reshape(Pad(x, [0, count * size - x.shape[-1]], 0, [-1]), x.shape[:-1] + [count, size])"},
    {"ungrouped", 0, "x", "reshape(x, x.shape[:-2] + [volume(x.shape[-2:])])"},
    {"fields", 0, "x, size, count",
     "shifted = right_shift(Unsqueeze(x, [-1]), tensor(iota(count) * size, x));"
     "ungrouped(bitwise_and(shifted, two_to(size) - 1))"},
    {"from_bits", 0, "x, size", "sum(left_shift(grouped(x, size), iota(size)), [-1])"},
    {"Pack", 29, "X; bits=None, radix=None, group_size=None, axis=-1, output_type=2",
     "base, size, powers, needed = packing();"
     "numbers = sum(grouped(tensor(moved(X, axis, -1)), size) * powers, [-1]);"
     "moved(tensor(from_bits(fields(numbers, 1, needed), width(output_type)), output_type), -1, "
     "    axis)"},
    {"Unpack", 29, "X, count; bits=None, radix=None, group_size=None, axis=-1",
     "base, size, powers, needed = packing();"
     "numbers = from_bits(fields(tensor(moved(X, axis, -1)), 1, width(X)), needed);"
     "codes = ungrouped(Unsqueeze(numbers, [-1]) // powers % base);"
     "moved(astype(cut(codes, -1, 0, integer(count)), uint8), -1, axis)"},
};
ONNX_FAMILY(quantized, rows);
