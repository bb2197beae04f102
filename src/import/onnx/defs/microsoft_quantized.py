"""ONNX Runtime's own operators on quantized tensors."""


@operator(1, "com.microsoft")
def QuantizeLinear(X, scale, zero=None, *, axis=1):
    return QuantizeLinear(X, scale, zero, axis=axis)


@operator(1, "com.microsoft")
def DequantizeLinear(X, scale, zero=None, *, axis=1):
    return DequantizeLinear(X, scale, zero, axis=axis)


@operator(1, "com.microsoft")
def MatMulIntegerToFloat(A, B, a_scale, b_scale, a_zero=None, b_zero=None, bias=None):
    y = to_float32(MatMulInteger(A, B, a_zero, b_zero)) * (
        to_float32(per_row(a_scale)) * to_float32(b_scale)
    )
    return add_given(as_tensor(y, a_scale), bias)


@operator(1, "com.microsoft")
def DynamicQuantizeMatMul(A, B, b_scale, b_zero=None, bias=None):
    a, a_scale, a_zero = quantize_dynamically(A)
    return com.microsoft.MatMulIntegerToFloat(a, B, a_scale, b_scale, a_zero, b_zero, bias)


@operator(1, "com.microsoft")
def DynamicQuantizeLSTM(
    X,
    W,
    recurrence,
    B=None,
    lengths=None,
    h0=None,
    c0=None,
    P=None,
    w_scale=required,
    w_zero=required,
    r_scale=required,
    r_zero=required,
    *,
    hidden_size=None,
    direction="forward",
    activations=None,
    activation_alpha=[],
    activation_beta=[],
    clip=None,
    input_forget=0,
):
    """Weights are dequantized, and the activations stay in floating point."""

    def per_direction(p):
        return Reshape(p, [p.shape[0], 1, -1])

    W, recurrence = [
        matrix_transpose((to_float32(w) - to_float32(per_direction(zero))) * per_direction(scale))
        for w, scale, zero in [(W, w_scale, w_zero), (recurrence, r_scale, r_zero)]
    ]
    return LSTM(
        X,
        W,
        recurrence,
        B,
        lengths,
        h0,
        c0,
        P,
        hidden_size=hidden_size,
        direction=direction,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        clip=clip,
        input_forget=input_forget,
    )


@operator(1, "com.microsoft")
def QGemm(
    A,
    a_scale,
    a_zero,
    B,
    b_scale,
    b_zero,
    C=None,
    y_scale=None,
    y_zero=None,
    *,
    alpha=1.0,
    transA=0,
    transB=0,
):
    y = MatMulInteger(transpose_if(A, transA), transpose_if(B, transB), a_zero, b_zero)
    y = to_float32(add_given(y, C))
    factor = alpha * a_scale * b_scale
    return requantize(y * (factor / y_scale), y_zero) if y_scale else y * factor


@operator(1, "com.microsoft")
def MatMulNBits(
    A,
    B,
    scales,
    zeros=None,
    groups=None,
    bias=None,
    *,
    K,
    N,
    block_size,
    bits=4,
    accuracy_level=0,
    weight_prepacked=0,
):
    assert not weight_prepacked, "weights that were packed for a GPU are not supported"
    option_index(bits, 2, 4, 8)
    assert not groups, "g_idx is not supported"
    blocks = ceildiv(K, block_size)
    codes = unpack_codes(R.reshape(B, [N, blocks * block_size * bits // 8]), bits)
    zero = Reshape(zeros, [N, -1]) if zeros else as_tensor(power_of_two(bits - 1), uint8)
    if zeros:
        zero = slice_axis(zero if is_float(zero) else unpack_codes(zero, bits), 1, 0, blocks)
    scales = R.reshape(scales, [N, blocks])
    w = R.dequantize(slice_axis(codes, 1, 0, K), scales, zero, 1, float32, block_size)
    a = to_float32(A)
    a = R.relaxc.round_blocks(a, block_size) if accuracy_level == 4 else a
    return as_tensor(add_given(a @ matrix_transpose(w), to_float32(bias)), A)


def unpack_codes(x, bits):
    return x if bits == 8 else R.relaxc.unpack_bits(x, bits)


@operator(1, "com.microsoft")
def MatMulBnb4(A, B, scales, *, K, N, block_size, quant_type, transB=1, training_mode=0):
    """Each code, high half of a byte first, picks one of the levels of FP4 or of NormalFloat4."""
    levels = as_tensor(
        normal_float4_levels() if option_index(quant_type, 0, 1) else fp4_levels(), float32
    )
    codes = R.flatten(R.flip(bit_fields(Unsqueeze(B, [-1]), 4, 2), -1))
    w = R.take(levels, as_tensor(group_last_axis(codes, block_size)), 0, "clip")
    w = w * vector_on_axis(to_float32(scales), 0, 2)
    w = R.reshape(slice_axis(R.flatten(w), 0, 0, N * K), [N, K])
    return A @ transpose_if(as_tensor(w, A), transB)


def fp4_levels():
    sizes = [n / 12 for n in [0, 0.0625, 8, 12, 4, 6, 2, 3]]
    return sizes + [-x for x in sizes]


def normal_float4_levels():
    return [
        -1,
        -0.6961928,
        -0.52507305,
        -0.39491749,
        -0.28444138,
        -0.18477343,
        -0.09105004,
        0,
        0.0795803,
        0.1609302,
        0.2461123,
        0.33791524,
        0.44070983,
        0.562617,
        0.72295684,
        1,
    ]


@operator(1, "com.microsoft")
def GatherBlockQuantized(
    data, indices, scales, zeros=None, *, gather_axis=0, quantize_axis=1, block_size=128, bits=4
):
    packed = data.dtype == uint8
    along_axis = axis_of(quantize_axis, data.ndim)
    assert axis_of(gather_axis, data.ndim) != along_axis, (
        "gather_axis must differ from quantize_axis"
    )
    later = along_axis > axis_of(gather_axis, data.ndim)
    axis = along_axis + (indices.ndim - 1 if later else 0)
    x, scale, zero = [t and Gather(t, indices, axis=gather_axis) for t in [data, scales, zeros]]
    x, zero = [t and unpack_codes(t, bits) if packed else t for t in [x, zero]]
    if zero:
        zero = slice_axis(zero, axis, 0, scale.shape[axis])
    elif packed:
        zero = as_tensor(power_of_two(bits - 1), uint8)
    return DequantizeLinear(x, scale, zero, axis=axis, block_size=block_size)


@operator(1, "com.microsoft")
def QLinearConv(X, *operands, channels_last=0, **attributes):
    y = QLinearConv(move_axis(X, -1, 1) if channels_last else X, *operands, **attributes)
    return move_axis(y, 1, -1) if channels_last else y


@operator(1, "com.microsoft")
def NhwcMaxPool(X, **attributes):
    return move_axis(MaxPool(move_axis(X, -1, 1), **attributes), 1, -1)


@operator(1, "com.microsoft")
def QEmbedLayerNormalization(ids, segments=None, *inputs, epsilon=1e-12):
    """Five tables and the mask are followed by the tables' scales and then their zero points."""
    parts = zip(inputs[:5], inputs[6:11], inputs[11:])
    tables = [x and DequantizeLinear(x, scale, zero) for x, scale, zero in parts]
    return com.microsoft.EmbedLayerNormalization(ids, segments, *tables, inputs[5], epsilon=epsilon)


# ---- These work in floating point, between a dequantization and a quantization.
def quantize_like(y, scale, zero, like):
    return QuantizeLinear(y, scale, zero, output_dtype=like.dtype)


@operator(1, "com.microsoft")
def QLinearAdd(
    X,
    x_scale,
    x_zero=None,
    B=required,
    b_scale=required,
    b_zero=None,
    y_scale=required,
    y_zero=None,
):
    y = DequantizeLinear(X, x_scale, x_zero) + DequantizeLinear(B, b_scale, b_zero)
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearMul(
    X,
    x_scale,
    x_zero=None,
    B=required,
    b_scale=required,
    b_zero=None,
    y_scale=required,
    y_zero=None,
):
    y = DequantizeLinear(X, x_scale, x_zero) * DequantizeLinear(B, b_scale, b_zero)
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearWhere(condition, X, x_scale, x_zero, B, b_scale, b_zero, y_scale, y_zero):
    y = R.where(
        condition, DequantizeLinear(X, x_scale, x_zero), DequantizeLinear(B, b_scale, b_zero)
    )
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearSigmoid(X, x_scale, x_zero=None, y_scale=required, y_zero=None):
    y = R.sigmoid(DequantizeLinear(X, x_scale, x_zero))
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearLeakyRelu(X, x_scale, x_zero=None, y_scale=required, y_zero=None, *, alpha=0.01):
    y = R.nn.leakyrelu(DequantizeLinear(X, x_scale, x_zero), alpha)
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearSoftmax(X, x_scale, x_zero=None, y_scale=required, y_zero=None, *, opset, axis=-1):
    x = DequantizeLinear(X, x_scale, x_zero)
    y = R.nn.softmax(x, axis) if opset >= 13 else R.nn.softmax(Flatten(x, axis=axis))
    y = R.reshape(y, X.shape)
    return quantize_like(y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearGlobalAveragePool(
    X, x_scale, x_zero=None, y_scale=required, y_zero=None, *, channels_last=0
):
    x = DequantizeLinear(X, x_scale, x_zero)
    y = GlobalAveragePool(move_axis(x, -1, 1) if channels_last else x)
    return quantize_like(move_axis(y, 1, -1) if channels_last else y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearAveragePool(
    X,
    x_scale,
    x_zero=None,
    y_scale=required,
    y_zero=None,
    *,
    channels_last=0,
    kernel_shape,
    ceil_mode=0,
    count_include_pad=0,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
):
    x = DequantizeLinear(X, x_scale, x_zero)
    if channels_last:
        x = move_axis(x, -1, 1)
    window = make_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    y = average_pool(x, window, ceil_mode, count_include_pad)
    return quantize_like(move_axis(y, 1, -1) if channels_last else y, y_scale, y_zero, X)


@operator(1, "com.microsoft")
def QLinearConcat(y_scale, y_zero, *inputs, axis):
    xs = [DequantizeLinear(*inputs[3 * i : 3 * i + 3]) for i in range(len(inputs) // 3)]
    return QuantizeLinear(Concat(*xs, axis=axis), y_scale, y_zero)
