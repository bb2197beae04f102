"""ONNX Runtime's own operators, as its optimizers and quantizers write them."""


@operator(1, "com.microsoft")
def Gelu(X):
    return R.nn.gelu(X)


@operator(1, "com.microsoft")
def BiasGelu(X, bias):
    return R.nn.gelu(X + bias)


@operator(1, "com.microsoft")
def FastGelu(X, bias=None):
    return R.nn.gelu_tanh(add_given(X, bias))


@operator(1, "com.microsoft")
def QuickGelu(X, *, alpha=1.702):
    return Swish(X, alpha=alpha)


@operator(1, "com.microsoft")
def BiasSplitGelu(X, bias):
    a, b = split_equally(X + bias, -1, 2)
    return a * R.nn.gelu(b)


@operator(1, "com.microsoft")
def BiasAdd(X, bias, skip):
    return X + bias + skip


@operator(1, "com.microsoft")
def FusedMatMul(A, B, *, alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0):
    a, b = [
        transpose_if(move_axis(x, 0, -2) if batch else x, last)
        for x, batch, last in zip([A, B], [transBatchA, transBatchB], [transA, transB])
    ]
    return a @ b * alpha


@operator(1, "com.microsoft")
def TransposeMatMul(A, B, **attributes):
    return com.microsoft.FusedMatMul(A, B, **attributes)


def fused_activation(x, name, alpha=None, beta=None, gamma=None):
    plain = ["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"]
    tuned = ["HardSigmoid", "LeakyRelu", "Elu", "ThresholdedRelu", "Celu"]
    option_index(name, None, "Clip", "Selu", "ScaledTanh", "ParametricSoftplus", *plain, *tuned)
    if name is None:
        return x
    if name == "Selu":
        return Selu(x, alpha=alpha, gamma=gamma)
    return Clip(x, alpha, beta) if name == "Clip" else activation_by_name(name, x, alpha, beta)


@operator(1, "com.microsoft")
def FusedGemm(
    A,
    B,
    C=None,
    *,
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
    activation=None,
    activation_alpha=None,
    activation_beta=None,
    activation_gamma=None,
):
    y = Gemm(A, B, C, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return fused_activation(y, activation, activation_alpha, activation_beta, activation_gamma)


@operator(1, "com.microsoft")
def FusedConv(
    X,
    W,
    B=None,
    Z=None,
    *,
    activation=None,
    activation_params=[],
    kernel_shape=None,
    group=1,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
):
    window = make_window(X, kernel_of(W, kernel_shape), strides, dilations, pads, auto_pad)
    y = add_given(add_channel_bias(convolve(X, W, window, group), B), Z)
    return fused_activation(y, activation, *activation_params)


# ---- Normalization.


@operator(1, "com.microsoft")
def SkipLayerNormalization(X, skip, gamma, beta=None, bias=None, *, epsilon=1e-12):
    x = add_given(X, bias) + skip
    y = LayerNormalization(x, gamma, beta, epsilon=epsilon)
    if output_count == 1:
        return y
    return [
        y,
        R.mean(to_float32(x), [-1], True),
        R.rsqrt(R.variance(to_float32(x), [-1], True) + epsilon),
        x,
    ]


@operator(1, "com.microsoft")
def SkipSimplifiedLayerNormalization(X, skip, gamma, bias=None, *, epsilon=1e-12):
    x = add_given(X, bias) + skip
    y = RMSNormalization(x, gamma, epsilon=epsilon)
    if output_count == 1:
        return y
    return [
        y,
        R.zeros(x.shape[:-1] + [1], float32),
        R.rsqrt(R.mean(R.square(to_float32(x)), [-1], True) + epsilon),
        x,
    ]


@operator(1, "com.microsoft")
def EmbedLayerNormalization(
    ids,
    segments=None,
    words=required,
    positions=required,
    kinds=None,
    gamma=required,
    beta=required,
    mask=None,
    position_ids=None,
    *,
    epsilon=1e-12,
    mask_index_type=1,
):
    b, n = ids.shape
    x = Gather(words, ids) + Gather(positions, position_ids or arange(n))
    if segments:
        x = x + Gather(kinds, segments)
    return [
        LayerNormalization(x, gamma, beta, epsilon=epsilon),
        R.sum(R.astype(mask == 1, int32), [1]) if mask else R.zeros([b], int32),
        x,
    ]


@operator(1, "com.microsoft")
def GroupNorm(X, gamma, beta, *, groups, activation, epsilon=1e-05, channels_last=1):
    y = GroupNormalization(
        move_axis(X, -1, 1) if channels_last else X,
        as_tensor(gamma, X),
        as_tensor(beta, X),
        num_groups=groups,
        epsilon=epsilon,
    )
    if activation:
        y = R.nn.silu(y)
    return move_axis(y, 1, -1) if channels_last else y


# ---- Attention.


def unpadded_keys(mask, batch, count):
    """The keys that a mask allows. A vector holds each sequence's end, then perhaps each start."""
    if not mask:
        return None
    if mask.ndim > 1:
        return Unsqueeze(mask, [1, 2] if mask.ndim == 2 else [1]) > 0
    keys = key_positions(count)
    allowed = keys < vector_on_axis(as_tensor(slice_axis(mask, 0, 0, batch)), 0, 4)
    if provably(mask.shape[0] == 2 * batch):
        return allowed & (
            keys >= vector_on_axis(as_tensor(slice_axis(mask, 0, batch, batch)), 0, 4)
        )
    return allowed


def masked_attention(q, k, v, mask, extra, n_past, options):
    """Gives the result and the scores. `extra` is added to the scores."""
    count = k.shape[2]
    scores = attention_scores(widen(q), widen(k), options.scale)
    causal = keys_in_window(query_positions(q) + n_past, count, -1, 0) if options.causal else None
    extra = widen(extra)
    padding = mask_to_bias(unpadded_keys(mask, q.shape[0], count), scores, options.penalty)
    scores = add_given(scores, add_given(add_given(extra, padding), mask_to_bias(causal, scores)))
    y = weigh_values(R.nn.softmax(scores), widen(v))
    return [merge_heads(as_tensor(y, q)), as_tensor(scores, q)]


def self_attention(qkv, heads, mask, past, extra, options):
    q, k, v = [split_heads(x, heads) for x in qkv]
    k = append_to_past(past and index_axis(past, 0, 0), k)
    v = append_to_past(past and index_axis(past, 0, 1), v)
    y, _ = masked_attention(q, k, v, mask, extra, past.shape[3] if past else 0, options)
    return y if output_count == 1 else [y, R.stack([k, v])]


def refuse_rotary_and_shared_buffer(do_rotary, shared):
    assert not do_rotary and not shared, "do_rotary and past_present_share_buffer are not supported"


@operator(1, "com.microsoft")
def Attention(
    X,
    W,
    bias=None,
    mask=None,
    past=None,
    extra=None,
    *,
    qkv_hidden_sizes=None,
    do_rotary=0,
    rotary_embedding_dim=0,
    past_present_share_buffer=0,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    refuse_rotary_and_shared_buffer(do_rotary, past_present_share_buffer)
    qkv = split_by_sizes(add_given(X @ W, bias), 2, qkv_hidden_sizes or [W.shape[1] // 3] * 3)
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    return self_attention(qkv, num_heads, mask, past, extra, options)


@operator(1, "com.microsoft")
def QAttention(
    X,
    W,
    bias,
    x_scale,
    w_scale,
    mask=None,
    x_zero=None,
    w_zero=None,
    past=None,
    *,
    do_rotary=0,
    past_present_share_buffer=0,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    refuse_rotary_and_shared_buffer(do_rotary, past_present_share_buffer)
    x = com.microsoft.MatMulIntegerToFloat(X, W, x_scale, w_scale, x_zero, w_zero, bias)
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    return self_attention(split_equally(x, 2, 3), num_heads, mask, past, None, options)


@operator(1, "com.microsoft")
def MultiHeadAttention(
    Q,
    K=None,
    V=None,
    bias=None,
    mask=None,
    extra=None,
    past_key=None,
    past_value=None,
    past_length=None,
    cache_indirection=None,
    *,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    def unpack(x, count):
        return [merge_last_axes(index_axis(x, 3, i)) for i in range(count)]

    qkv = [Q, K, V] if V else [Q] + unpack(K, 2) if K else unpack(Q, 3)

    def with_heads(i, x):
        if x.ndim == 4:
            return x
        if bias:
            x = x + slice_axis(bias, 0, i * qkv[0].shape[2], x.shape[2])
        return split_heads(x, num_heads)

    q, k, v = [with_heads(i, x) for i, x in enumerate(qkv)]
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    assert not cache_indirection, "cache_indirection is not supported"
    if past_key and past_length:
        # The caches keep their size, and hold `past_length` positions.
        n_past = integer(past_length)
        total = n_past + k.shape[2]
        assert n_past >= 0 and total <= past_key.shape[2], "the past's length exceeds the cache"
        starts = as_tensor([n_past])
        caches = [TensorScatter(past_key, k, starts), TensorScatter(past_value, v, starts)]
        k, v = [Slice(x, [0], [total], [2]) for x in caches]
        y, scores = masked_attention(q, k, v, mask, extra, n_past, options)
        return [y, *caches, scores]
    k = append_to_past(past_key, k)
    v = append_to_past(past_value, v)
    y, scores = masked_attention(
        q, k, v, mask, extra, past_key.shape[2] if past_key else 0, options
    )
    return [y, k, v, scores]


def rotate_by_table(x, cos, sin, positions, interleaved):
    return rotate_features(x, Gather(cos, positions), Gather(sin, positions), interleaved)


@operator(1, "com.microsoft")
def RotaryEmbedding(
    X,
    positions,
    cos,
    sin,
    *,
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    scale=1.0,
    is_packed_batching=0,
):
    """`is_packed_batching` only lifts a check of ONNX Runtime's on the sequence's length."""
    x = split_heads(X, num_heads or X.shape[2] // (2 * cos.shape[1])) if X.ndim == 3 else X
    half = (rotary_embedding_dim or x.shape[3]) // 2
    at = positions if positions.ndim == 2 else R.reshape(positions, [1, 1]) + arange(x.shape[2])
    y = rotate_by_table(
        x, slice_axis(cos, 1, 0, half), slice_axis(sin, 1, 0, half), at, interleaved
    )
    return merge_heads(y) if X.ndim == 3 else y


@operator(1, "com.microsoft")
def GroupQueryAttention(
    Q,
    K=None,
    V=None,
    past_key=None,
    past_value=None,
    lasts=required,
    length=required,
    cos=None,
    sin=None,
    position_ids=None,
    extra=None,
    sink=None,
    *,
    num_heads,
    kv_num_heads,
    scale=None,
    softcap=0.0,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=0,
    causal=1,
    qk_output=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=0,
):
    """The caches may be longer than what they hold, which `lasts` tells for each sequence."""
    assert qk_output == 0, "the scores cannot be an output"
    assert k_quant_type == "NONE" and v_quant_type == "NONE", "the caches cannot be quantized"
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if K:
        q, k, v = [split_heads(x, count) for x, count in zip([Q, K, V], counts)]
    else:
        q, k, v = split_by_sizes(split_heads(Q, sum(counts)), 1, counts)
    batch, heads, n, _ = q.shape
    used = vector_on_axis(as_tensor(lasts), 0, 4) + 1
    capacity = as_dim(max(integer(length), past_key.shape[2] if past_key else 0))
    is_first_prompt = as_tensor(R.reshape(length, [])) == n
    n_past = R.where(is_first_prompt, 0, used - n)
    positions = n_past + query_positions(q)
    if do_rotary:
        at = R.reshape(positions, [batch, n])
        if position_ids:
            first = slice_axis(slice_axis(position_ids, 0, 0, 1), 1, 0, 1)
            at = R.where(is_first_prompt, first + at, position_ids)
        q, k = [rotate_by_table(x, cos, sin, at, rotary_interleaved) for x in [q, k]]
    starts = R.reshape(n_past, [batch])
    k = R.relaxc.append_to_cache(k, starts, capacity, past_key)
    v = R.relaxc.append_to_cache(v, starts, capacity, past_value)

    scores = soft_cap(attention_scores(widen(q), widen(k), scale), softcap)
    allowed = keys_in_window(positions, capacity, local_window_size - 1, 0 if causal else -1)
    allowed = and_given(allowed, key_positions(capacity) < used)
    if extra:
        scores = scores + Pad(widen(extra), [0, capacity - extra.shape[3]], 0, [3])
    scores = scores + mask_to_bias(allowed, scores)
    # A sink is one more score, which takes a share of the softmax and has no value.
    sink = vector_on_axis(widen(sink), 1, 4) or (smooth_softmax == 1 and as_tensor(0, scores))
    if sink:
        scores = Concat(scores, R.broadcast_to(sink, [batch, heads, n, 1]), axis=3)
    p = R.nn.softmax(scores)
    y = weigh_values(slice_axis(p, 3, 0, capacity) if sink else p, widen(v))
    oldest = R.maximum(positions - local_window_size + 1, 0) if local_window_size > 0 else 0
    y = R.where((positions >= oldest) & (used > oldest), y, 0)
    return [merge_heads(as_tensor(y, Q)), k, v]


# ---- Quantized operators.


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
