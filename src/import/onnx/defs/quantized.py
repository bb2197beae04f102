"""Quantization, and operators on quantized tensors."""


def expand_parameter(p, x, axis, block=0):
    """A scale or a zero point, shaped for `x`: one in all, one per position, or one per block."""
    if not p:
        return None
    if provably(prod(p.shape) == 1):
        return R.reshape(p, [])
    if block:
        return slice_axis(R.repeat(p, block, axis), axis, 0, x.shape[axis])
    return vector_on_axis(p, axis_of(axis, x.ndim), x.ndim)


@operator(10)
def QuantizeLinear(
    X, scale, zero=None, *, axis=1, block_size=0, output_dtype=0, precision=0, saturate=1
):
    to = dtype_of(zero or output_dtype or uint8)
    work = dtype_of(precision or (scale if is_float(scale) else float32))
    y = widen(as_tensor(X, work) / as_tensor(expand_parameter(scale, X, axis, block_size), work))
    zero = expand_parameter(as_tensor(zero, y), X, axis, block_size)
    if is_float(to):
        return Cast(add_given(y, zero), to=to, saturate=saturate)
    return R.astype(R.clip(add_given(R.round(y), zero), lowest(to), highest(to)), to)


@operator(10)
def DequantizeLinear(X, scale, zero=None, *, axis=1, block_size=0, output_dtype=0):
    y = subtract_given(to_float32(X), expand_parameter(to_float32(zero), X, axis, block_size))
    y = as_tensor(
        y * expand_parameter(to_float32(scale), X, axis, block_size), output_dtype or scale
    )
    in_bytes = bit_width(X) == 8 and not is_float(X) and y.dtype == float32 and not block_size
    return note_stored(y, [X, to_float32(scale), zero, axis] if in_bytes else None)


# ---- A product with dequantized weights takes their bytes, and is scaled afterwards.


@builtin
def note_stored(y, form):
    """Gives `y`, and remembers its stored form: [bytes, scale, zero point, axis], or None."""


def stored_bytes(x, output_axis=None, as_weight=False):
    """What `x` was dequantized from, if it has one scale, or one per position of `output_axis`."""
    form = stored_form(x, as_weight)
    if not form:
        return None
    codes, scale, zero, axis = form
    if provably(prod(scale.shape) == 1) or (
        output_axis is not None and axis_of(axis, codes.ndim) == output_axis
    ):
        return record(codes=codes, scale=scale, zero=zero, axis=axis)
    return None


def subtract_zero_point(w, zero, axis):
    """As int16, unless the zero point is 0."""
    if zero and not is_constant_zero(zero):
        return R.astype(
            R.astype(w, int32) - expand_parameter(as_tensor(zero, int32), w, axis), int16
        )
    return w


def convolve_stored_bytes(X, W, window, group):
    """None unless W is dequantized bytes."""
    x = stored_bytes(X)
    w = stored_bytes(W, 0, as_weight=True)
    if not w:
        return None
    if x:
        y = to_float32(convolve_integers(x.codes, w.codes, x.zero, w.zero, window, group))
        return y * expand_parameter(x.scale * w.scale, X, 1)
    y = convolve(X, subtract_zero_point(w.codes, w.zero, 0), window, group, float32)
    return y * expand_parameter(w.scale, X, 1)


def multiply_stored_bytes(A, B, transposed):
    """None unless B is a matrix of dequantized bytes."""
    x = stored_bytes(A)
    w = B.ndim == 2 and stored_bytes(B, 0 if transposed else 1, as_weight=True)
    if not w:
        return None
    if x:
        y = MatMulInteger(x.codes, transpose_if(w.codes, transposed), x.zero, w.zero)
        return to_float32(y) * (x.scale * w.scale)
    weights = transpose_if(subtract_zero_point(w.codes, w.zero, w.axis), transposed)
    return R.matmul(A, weights, float32) * w.scale


@operator(11)
def DynamicQuantizeLinear(X):
    return quantize_dynamically(X)


def quantize_dynamically(x):
    low = R.minimum(R.min(x), 0)
    high = R.maximum(R.max(x), 0)
    scale = R.where(high == low, 1, (high - low) / 255)
    zero = R.astype(R.round(R.clip(0 - low / scale, 0, 255)), uint8)
    return [QuantizeLinear(x, scale, zero), scale, zero]


def as_bytes(x, zero, to):
    """`x` as bytes of the type `to`, and its zero point as int32, or None if that is 0.

    The fast product takes unsigned bytes times signed ones.
    """
    assert bit_width(x) == 8 and not is_float(x), "the operands must be 8-bit integers"
    shift = lowest(to) - lowest(x)
    zero = as_tensor(zero, int32) + shift if zero else as_tensor(shift, int32) if shift else None
    return [
        R.astype(R.astype(x, int32) + shift, to) if shift else x,
        None if is_constant_zero(zero) else zero,
    ]


def per_row(p):
    """Shapes a scale or a zero point that has one element for each row."""
    return p and (R.reshape(p, p.shape + [1]) if p.ndim == 1 and p.shape != [1] else p)


@operator(10)
def MatMulInteger(A, B, a_zero=None, b_zero=None):
    """sum((a - a_zero) * (b - b_zero)), multiplied out so that the product is one of bytes."""
    a, a_zero = as_bytes(A if A.ndim > 1 else Unsqueeze(A, [0]), per_row(a_zero), uint8)
    b, b_zero = as_bytes(B if B.ndim > 1 else Unsqueeze(B, [1]), b_zero, int8)
    y = R.matmul(a, b, int32)
    if a_zero:
        y = y - a_zero * R.sum(R.astype(b, int32), [-2], True)
    if b_zero:
        row_sums = R.sum(R.astype(a, int32), [-1], True)
        y = y - b_zero * subtract_given(row_sums, a_zero and a_zero * a.shape[-1])
    return R.reshape(y, y.shape[:-2] + A.shape[-2:-1] + B.shape[1:][-1:])


@operator(10)
def ConvInteger(
    X,
    W,
    x_zero=None,
    w_zero=None,
    *,
    kernel_shape=None,
    group=1,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
):
    window = make_window(X, kernel_of(W, kernel_shape), strides, dilations, pads, auto_pad)
    return as_tensor(convolve_integers(X, W, x_zero, w_zero, window, group), int32)


def convolve_integers(X, W, x_zero, w_zero, window, group):
    """Gives exact sums, as int32 or float32."""
    # Sums over few channels cannot go four bytes at a time, but are short, and so exact in float32.
    if provably(W.shape[1] % 4 != 0) and provably(prod(W.shape[1:]) <= 256):
        x = subtract_given(to_float32(X), to_float32(x_zero))
        return convolve(x, subtract_zero_point(W, w_zero, 0), window, group, float32)
    x, x_zero = as_bytes(X, x_zero, uint8)
    w, w_zero = as_bytes(W, w_zero, int8)
    filler = x_zero and R.astype(x_zero, uint8)
    if group > 1:
        w, w_zero = subtract_zero_point(w, w_zero, 0), None
    window_sums = None
    if w_zero:
        ones = R.broadcast_to(as_tensor(1, int8), [1] + w.shape[1:])
        window_sums = convolve(x, ones, window, group, int32, filler)
        window_sums = subtract_given(window_sums, x_zero and x_zero * prod(w.shape[1:]))
    y = convolve(x, w, window, group, int32, filler)
    if w_zero:
        y = y - expand_parameter(w_zero, x, 1) * window_sums
    if x_zero:
        y = y - x_zero * vector_on_axis(R.sum(R.astype(w, int32), range(1, w.ndim)), 1, x.ndim)
    return y


def requantize(y, zero):
    """Rounds, shifts by the zero point and saturates to its type."""
    return R.astype(R.clip(R.round(y) + to_float32(zero), lowest(zero), highest(zero)), zero.dtype)


@operator(10)
def QLinearMatMul(A, a_scale, a_zero, B, b_scale, b_zero, y_scale, y_zero):
    factor = to_float32(per_row(a_scale)) * to_float32(b_scale) / to_float32(y_scale)
    return requantize(to_float32(MatMulInteger(A, B, a_zero, b_zero)) * factor, y_zero)


@operator(10)
def QLinearConv(
    X,
    x_scale,
    x_zero,
    W,
    w_scale,
    w_zero,
    y_scale,
    y_zero,
    B=None,
    *,
    kernel_shape=None,
    group=1,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
):
    window = make_window(X, kernel_of(W, kernel_shape), strides, dilations, pads, auto_pad)
    y = convolve_integers(X, W, x_zero, w_zero, window, group)
    y = to_float32(add_channel_bias(y, as_tensor(B, y)))
    return requantize(y * expand_parameter(x_scale * w_scale / y_scale, y, 1), y_zero)


# ---- Codes packed into words, least significant first.


def packing(bits, radix, group_size):
    """Gives the radix, the codes in a group, the radix's powers and the bits in a group."""
    assert (bits is None) != (radix is None), "either bits or radix must be given"
    base = radix or power_of_two(bits)
    size = group_size or 1
    assert 2 <= base <= 256 and 1 <= size < 64, "the radix or the group is out of range"
    powers = [prod([base] * i) for i in range(size + 1)]
    needed = len([i for i in range(63) if power_of_two(i) < powers[-1]])
    return [base, size, as_tensor(powers[:-1]), needed]


def group_last_axis(x, size):
    """The last axis in rows of `size`, filled up with zeros."""
    count = ceildiv(x.shape[-1], size)
    return R.reshape(Pad(x, [0, count * size - x.shape[-1]], 0, [-1]), x.shape[:-1] + [count, size])


def bit_fields(x, size, count):
    """The `count` fields of `size` bits in each element, along the last axis."""
    shifted = R.right_shift(Unsqueeze(x, [-1]), as_tensor(arange(count) * size, x))
    return merge_last_axes(R.bitwise_and(shifted, power_of_two(size) - 1))


def from_bits(x, size):
    """Each `size` bits of the last axis as one number."""
    return R.sum(R.left_shift(group_last_axis(x, size), arange(size)), [-1])


@operator(29)
def Pack(X, *, bits=None, radix=None, group_size=None, axis=-1, output_type=2):
    base, size, powers, needed = packing(bits, radix, group_size)
    numbers = R.sum(group_last_axis(as_tensor(move_axis(X, axis, -1)), size) * powers, [-1])
    words = from_bits(bit_fields(numbers, 1, needed), bit_width(output_type))
    return move_axis(as_tensor(words, output_type), -1, axis)


@operator(29)
def Unpack(X, count, *, bits=None, radix=None, group_size=None, axis=-1):
    base, size, powers, needed = packing(bits, radix, group_size)
    numbers = from_bits(bit_fields(as_tensor(move_axis(X, axis, -1)), 1, bit_width(X)), needed)
    codes = merge_last_axes(Unsqueeze(numbers, [-1]) // powers % base)
    return move_axis(R.astype(slice_axis(codes, -1, 0, integer(count)), uint8), -1, axis)
