"""ONNX Runtime's own operators that its optimizers fuse: activations, products and norms."""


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
