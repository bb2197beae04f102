"""ONNX Runtime's own operators for the recurrent and gated layers of language models."""


@operator(1, "com.microsoft")
def LinearAttention(*inputs, state_window=0, **attributes):
    assert not state_window, "state_window is not supported"
    return LinearAttention(*inputs, **attributes)


@operator(1, "com.microsoft")
def LinearAttentionGate(a, bias, scale, b=None):
    decay = as_tensor(Softplus(to_float32(a) + bias) * scale, a)
    return [decay, R.sigmoid(b)] if b else decay


@operator(1, "com.microsoft")
def CausalConvWithState(X, *inputs, ndim=1, state_window=0, channels_last=0, **attributes):
    assert ndim == 1 and not state_window and not channels_last, (
        "ndim, state_window and channels_last must have their defaults"
    )
    return CausalConvWithState(X, *inputs, **attributes)


@operator(1, "com.microsoft")
def GatedRMSNorm(X, scale, gate, *, activation="silu", epsilon=1e-05):
    """Each run of as many elements as `scale` has is normalized alone."""
    size = scale.shape[0]
    groups = R.reshape(widen(X), X.shape[:-1] + [X.shape[-1] // size, size])
    y = R.reshape(RMSNormalization(groups, widen(scale), epsilon=epsilon), X.shape)
    squash = R.nn.silu if option_index(activation, "sigmoid", "silu", "swish") else R.sigmoid
    return as_tensor(y * squash(widen(gate)), X)


@operator(1, "com.microsoft")
def GatedAdd(X, Y, gate, weight=None):
    assert not weight, "gate_weight is not supported"
    return X + Y * gate


@operator(1, "com.microsoft")
def ScaledSiLU(X, scale=None, *, alpha=1.0):
    return R.nn.silu(X * (scalar(as_tensor(scale, X)) if scale else alpha))
