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


def quantization(x, scale, zero, codes, axis, block):
    """The scale, the zero point and the axis, as R.quantize and R.dequantize take them."""
    scale, zero = [
        R.reshape(p, []) if provably(prod(p.shape) == 1) else p if block else R.flatten(p)
        for p in [scale, zero or as_tensor(0, codes)]
    ]
    return [scale, zero, axis_of(axis, x.ndim) if scale.ndim or zero.ndim else -1]


@operator(10)
def QuantizeLinear(
    X, scale, zero=None, *, axis=1, block_size=0, output_dtype=0, precision=0, saturate=1
):
    to = dtype_of(zero or output_dtype or uint8)
    work = dtype_of(precision or (scale if is_float(scale) else float32))
    x, scale = as_tensor(X, work), as_tensor(scale, work)
    if is_float(to):
        y = widen(x / expand_parameter(scale, X, axis, block_size))
        zero = expand_parameter(as_tensor(zero, y), X, axis, block_size)
        return Cast(add_given(y, zero), to=to, saturate=saturate)
    scale, zero, axis = quantization(X, scale, zero, to, axis, block_size)
    return R.quantize(x, scale, zero, axis, to, block_size or None)


@operator(10)
def DequantizeLinear(X, scale, zero=None, *, axis=1, block_size=0, output_dtype=0):
    factor, zero, axis = quantization(X, scale, zero, X.dtype, axis, block_size)
    factor = factor if is_float(factor) else to_float32(factor)
    y = R.dequantize(X, factor, zero, axis, float32, block_size or None)
    return as_tensor(y, output_dtype or scale)


@operator(11)
def DynamicQuantizeLinear(X):
    return quantize_dynamically(X)


def quantize_dynamically(x):
    low = R.minimum(R.min(x), 0)
    high = R.maximum(R.max(x), 0)
    scale = R.where(high == low, 1, (high - low) / 255)
    zero = R.astype(R.round(R.clip(0 - low / scale, 0, 255)), uint8)
    return [QuantizeLinear(x, scale, zero), scale, zero]


def centered(x, zero):
    """Bytes less their zero point, as int32. FormQuantizedProducts multiplies the bytes instead."""
    assert bit_width(x) == 8 and not is_float(x), "the operands must be 8-bit integers"
    return subtract_given(R.astype(x, int32), as_tensor(zero, int32))


def per_row(p):
    """Shapes a scale or a zero point that has one element for each row."""
    return p and (R.reshape(p, p.shape + [1]) if p.ndim == 1 and p.shape != [1] else p)


@operator(10)
def MatMulInteger(A, B, a_zero=None, b_zero=None):
    a = centered(A if A.ndim > 1 else Unsqueeze(A, [0]), per_row(a_zero))
    y = a @ centered(B if B.ndim > 1 else Unsqueeze(B, [1]), b_zero)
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
    return convolve_integers(X, W, x_zero, w_zero, window, group)


def convolve_integers(X, W, x_zero, w_zero, window, group):
    x, pads = pad_apart_if_dynamic(X, window_pads(X, window), x_zero or 0)
    x = centered(x, expand_parameter(x_zero, x, 1))
    op = [R.nn.conv1d, R.nn.conv2d, R.nn.conv3d][window.n - 1]
    w = centered(W, expand_parameter(w_zero, W, 0))
    return op(x, w, window.strides, pads, window.dilations, group)


def requantize(y, zero, axis=-1):
    """Rounds, shifts by the zero point and saturates to its type."""
    return QuantizeLinear(y, as_tensor(1, float32), zero, axis=axis)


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
    return requantize(y * expand_parameter(x_scale * w_scale / y_scale, y, 1), y_zero, 1)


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
