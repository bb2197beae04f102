"""Reductions, and running sums and products."""


def reduce(op, x, axes, keepdims, noop_with_empty_axes):
    axes = integers(axes)
    if not axes and noop_with_empty_axes:
        return x
    axes = axes_of(axes, x.ndim) if axes else range(x.ndim)
    if is_static(axes):
        return op(x, axes, keepdims)
    # Split each axis into one that is kept and one that is reduced; one of them has length 1.
    kept = as_dims([1 if i in axes else d for i, d in enumerate(x.shape)])
    gone = as_dims([d if i in axes else 1 for i, d in enumerate(x.shape)])
    y = op(R.reshape(x, interleave(kept, gone)), [2 * i + 1 for i in range(x.ndim)], False)
    return y if keepdims else Squeeze(y, axes)


@operator(1)
def ReduceSum(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.sum, data, axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceMean(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.mean, data, axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceProd(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.prod, data, axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceMin(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.min, data, axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceMax(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.max, data, axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceL1(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return reduce(R.sum, R.abs(data), axes, keepdims, noop_with_empty_axes)


@operator(1)
def ReduceSumSquare(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    x = widen(data)
    return as_tensor(reduce(R.sum, x * x, axes, keepdims, noop_with_empty_axes), data)


@operator(1)
def ReduceL2(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    x = to_wide_float(data)
    return as_tensor(R.sqrt(reduce(R.sum, x * x, axes, keepdims, noop_with_empty_axes)), data)


@operator(1)
def ReduceLogSum(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    return as_tensor(
        R.log(reduce(R.sum, to_wide_float(data), axes, keepdims, noop_with_empty_axes)), data
    )


@operator(1)
def ReduceLogSumExp(data, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    axes = integers(axes)
    x = to_wide_float(data)
    peak = reduce(R.max, x, axes, True, noop_with_empty_axes)
    peak = R.where(R.isfinite(peak), peak, 0)
    y = R.log(reduce(R.sum, R.exp(x - peak), axes, keepdims, noop_with_empty_axes))
    return as_tensor(y + R.reshape(peak, y.shape), data)


def arg_extreme(op, data, axis, keepdims, select_last_index):
    if select_last_index:
        return data.shape[axis] - 1 - op(R.flip(data, axis), axis, keepdims)
    return op(data, axis, keepdims)


@operator(1)
def ArgMax(data, *, axis=0, keepdims=1, select_last_index=0):
    return arg_extreme(R.argmax, data, axis, keepdims, select_last_index)


@operator(1)
def ArgMin(data, *, axis=0, keepdims=1, select_last_index=0):
    return arg_extreme(R.argmin, data, axis, keepdims, select_last_index)


def cumulative(op, x, axis, exclusive, reverse):
    axis = axis_of(axis, x.ndim)
    y, axis = [x, axis] if is_static(axis) else [collapse_around(x, axis), 1]
    y = op(R.flip(y, axis) if reverse else y, axis, x.dtype, exclusive)
    return R.reshape(R.flip(y, axis) if reverse else y, x.shape)


@operator(1)
def CumSum(x, axis, *, exclusive=0, reverse=0):
    return cumulative(R.cumsum, x, axis, exclusive, reverse)


@operator(1)
def CumProd(x, axis, *, exclusive=0, reverse=0):
    return cumulative(R.cumprod, x, axis, exclusive, reverse)


@operator(29)
def LogCumSumExp(X, *, axis=-1):
    y = R.relaxc.log_cumsum_exp(collapse_around(widen(X), axis_of(axis, X.ndim)))
    return as_tensor(R.reshape(y, X.shape), X)
