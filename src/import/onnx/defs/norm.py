"""Softmax, normalization and losses."""


def on_merged_axes(op, x, axis):
    """Before operator set 13, all the axes from `axis` on count as one."""
    axis = axis_of(axis, x.ndim)
    return R.reshape(op(R.reshape(x, x.shape[:axis] + [prod(x.shape[axis:])]), -1), x.shape)


@operator(1)
def Softmax(X, *, axis=1):
    return on_merged_axes(R.nn.softmax, X, axis)


@operator(13)
def Softmax(X, *, axis=-1):
    return R.nn.softmax(X, axis_of(axis, X.ndim))


@operator(1)
def LogSoftmax(X, *, axis=1):
    return on_merged_axes(R.nn.log_softmax, X, axis)


@operator(13)
def LogSoftmax(X, *, axis=-1):
    return R.nn.log_softmax(X, axis_of(axis, X.ndim))


@operator(1)
def BatchNormalization(
    X, scale, B, mean, var, *, epsilon=1e-05, momentum=0.9, is_test=1, spatial=1
):
    return batch_norm(X, scale, B, mean, var, epsilon, momentum, output_count > 1)


@operator(14)
def BatchNormalization(X, scale, B, mean, var, *, epsilon=1e-05, momentum=0.9, training_mode=0):
    return batch_norm(X, scale, B, mean, var, epsilon, momentum, training_mode)


def batch_norm(X, scale, B, mean, var, epsilon, momentum, training):
    x = widen(X)

    def per_channel(v):
        return R.reshape(v, [1] + v.shape + [1] * (X.ndim - 1 - v.ndim)) if X.ndim > 1 else v

    def normalize(center, variance):
        factor = as_tensor(scale, x) / R.sqrt(as_tensor(variance, x) + epsilon)
        shift = as_tensor(B, x) - as_tensor(center, x) * factor
        return as_tensor(x * per_channel(factor) + per_channel(shift), X)

    def update(running, current):
        return running * momentum + as_tensor(current, running) * (1 - momentum)

    if not training:
        return normalize(mean, var)
    axes = [0] + range(2, X.ndim)
    center = ReduceMean(x, axes, keepdims=0)
    variance = R.variance(x, axes)
    return [
        normalize(center, variance),
        update(mean, center),
        update(var, variance),
        as_tensor(center, X),
        as_tensor(variance, X),
    ]


@operator(1)
def InstanceNormalization(X, scale, B, *, epsilon=1e-05):
    return R.nn.instance_norm(X, scale, B, 1, range(2, X.ndim), epsilon)


@operator(18)
def GroupNormalization(X, scale, bias, *, num_groups, epsilon=1e-05):
    size = X.shape[1] // scale.shape[0]
    return GroupNormalization(
        X, R.repeat(scale, size), R.repeat(bias, size), num_groups=num_groups, epsilon=epsilon
    )


@operator(21)
def GroupNormalization(X, scale, bias, *, num_groups, epsilon=1e-05, stash_type=1):
    return R.nn.group_norm(X, scale, bias, num_groups, 1, range(2, X.ndim), epsilon)


def fits_axes(w, dims, X):
    """Weights that have the shape of the normalized axes go into the operator; others follow it."""
    return w and w.shape == dims and w.dtype == X.dtype


@operator(17)
def LayerNormalization(X, Scale, B=None, *, axis=-1, epsilon=1e-05, stash_type=1):
    over = range(axis_of(axis, X.ndim), X.ndim)
    dims = X.shape[axis:]
    inside = fits_axes(Scale, dims, X) and (not B or fits_axes(B, dims, X))
    y = R.nn.layer_norm(
        X,
        Scale if inside else R.ones(dims, X.dtype),
        inside and B or R.zeros(dims, X.dtype),
        over,
        epsilon,
    )
    y = y if inside else add_given(as_tensor(y, Scale) * Scale, B)
    if output_count == 1:
        return y
    return [
        y,
        R.mean(as_tensor(X, stash_type), over, True),
        R.rsqrt(R.variance(as_tensor(X, stash_type), over, True) + epsilon),
    ]


@operator(23)
def RMSNormalization(X, scale, *, axis=-1, epsilon=1e-05, stash_type=1):
    over = range(axis_of(axis, X.ndim), X.ndim)
    dims = X.shape[axis:]
    if fits_axes(scale, dims, X):
        return R.nn.rms_norm(X, scale, over, epsilon)
    return as_tensor(R.nn.rms_norm(X, R.ones(dims, X.dtype), over, epsilon), scale) * scale


@operator(1)
def SimplifiedLayerNormalization(X, scale, *, axis=-1, epsilon=1e-05, stash_type=1):
    """ONNX Runtime's, though it is in the standard domain."""
    y = RMSNormalization(X, scale, axis=axis, epsilon=epsilon)
    over = range(axis_of(axis, X.ndim), X.ndim)
    if output_count == 1:
        return y
    return [y, R.rsqrt(R.mean(R.square(as_tensor(X, stash_type)), over, True) + epsilon)]


@operator(9)
def MeanVarianceNormalization(X, *, axes=None, epsilon=1e-09):
    x = widen(X)
    axes = axes or [0, 2, 3]
    return as_tensor((x - R.mean(x, axes, True)) / (R.std(x, axes, True) + epsilon), X)


@operator(1)
def LpNormalization(X, *, axis=-1, p=2):
    x = widen(X)
    if option_index(p, 1, 2):
        norm = R.sqrt(R.sum(x * x, [axis], True))
    else:
        norm = R.sum(R.abs(x), [axis], True)
    return as_tensor(R.where(norm == 0, 0, x / norm), X)


@operator(1)
def LRN(X, *, size, alpha=0.0001, beta=0.75, bias=1.0):
    x = widen(X)
    rows = R.reshape(x * x, [x.shape[0], 1, x.shape[1], prod(x.shape[2:])])
    near = R.nn.avg_pool2d(
        rows, [size, 1], [1, 1], [(size - 1) // 2, 0, size // 2, 0], count_include_pad=True
    )
    return as_tensor(x / (bias + alpha * R.reshape(near, x.shape)) ** beta, X)


@operator(12)
def NegativeLogLikelihoodLoss(X, target, weight=None, *, ignore_index=None, reduction="mean"):
    x = widen(X)
    target = as_tensor(target)
    used = ignore_index is not None and target != ignore_index or None
    at = R.where(used, target, 0) if used else target
    w = R.take(widen(weight), at, 0, "raise") if weight else R.ones(at.shape, x.dtype)
    loss = -R.reshape(R.gather_elements(x, Unsqueeze(at, [1]), 1), at.shape) * w
    loss, w = [R.where(used, v, 0) if used else v for v in [loss, w]]
    kind = option_index(reduction, "none", "sum", "mean")
    return as_tensor(loss if kind == 0 else R.sum(loss) if kind == 1 else R.sum(loss) / R.sum(w), X)


@operator(12)
def SoftmaxCrossEntropyLoss(X, labels, weights=None, *, ignore_index=None, reduction="mean"):
    logs = R.nn.log_softmax(X, 1)
    return [
        NegativeLogLikelihoodLoss(
            logs, labels, weights, ignore_index=ignore_index, reduction=reduction
        ),
        logs,
    ]
