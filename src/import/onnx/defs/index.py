"""Operators that pick or place elements by indices or conditions."""


@operator(1)
def Gather(data, indices, *, axis=0):
    """One constant index is a slice, which fuses with more than a gather does."""
    at = number_if_constant(indices) if indices.ndim == 0 and data.ndim > 1 else None
    n = data.shape[axis]
    if is_static(at) and not is_float(indices) and provably(-n <= at < n):
        return index_axis(data, axis, at + n if at < 0 else at)
    return R.take(data, indices, axis, "raise")


@operator(11)
def GatherElements(data, indices, *, axis=0):
    return R.gather_elements(data, indices, axis)


@operator(11)
def GatherND(data, indices, *, batch_dims=0):
    return R.gather_nd(data, indices, batch_dims)


def scatter(op, data, indices, updates, reduction, *axis):
    assert reduction == "none" or not is_text(data), "strings cannot be combined"
    option_index(reduction, "none", "add", "mul", "min", "max", "mean")
    if reduction != "mean":
        return op(data, indices, updates, *axis, "update" if reduction == "none" else reduction)
    wide = float64 if is_float(data) else int64
    sums = op(as_tensor(data, wide), indices, as_tensor(updates, wide), *axis, "add")
    counts = op(R.ones(data.shape, wide), indices, R.ones(updates.shape, wide), *axis, "add")
    return as_tensor(sums / counts if is_float(data) else sums // counts, data)


@operator(9)
def Scatter(data, indices, updates, *, axis=0):
    return R.scatter_elements(data, indices, updates, axis)


@operator(11)
def ScatterElements(data, indices, updates, *, axis=0, reduction="none"):
    return scatter(R.scatter_elements, data, indices, updates, reduction, axis)


@operator(11)
def ScatterND(data, indices, updates, *, reduction="none"):
    return scatter(R.scatter_nd, data, indices, updates, reduction)


@operator(24)
def TensorScatter(cache, update, starts=None, *, axis=-2, mode="linear"):
    axis = axis_of(axis, cache.ndim)
    assert axis > 0, "the axis must not be the batch axis"
    at = add_given(
        vector_on_axis(arange(update.shape[axis]), axis, cache.ndim),
        vector_on_axis(starts, 0, cache.ndim),
    )
    if option_index(mode, "linear", "circular"):
        at = at % cache.shape[axis]
    return R.scatter_elements(cache, R.broadcast_to(at, update.shape), update, axis)


@operator(9)
def OneHot(indices, depth, values, *, axis=-1):
    n = as_dim(integer(R.astype(depth, int64)))
    axis = axis_of(axis, indices.ndim + 1)
    at = Unsqueeze(R.astype(indices, int64), [axis])
    off, on = split_equally(R.reshape(values, [2]), 0, 2)
    return R.where(R.where(at < 0, at + n, at) == vector_on_axis(arange(n), axis, at.ndim), on, off)


@operator(14)
def Trilu(X, k=0, *, upper=1):
    return R.triu(X, integer(k)) if upper else R.tril(X, integer(k))


@operator(10)
def ReverseSequence(X, lengths, *, batch_axis=1, time_axis=0):
    return R.reverse_sequence(X, lengths, time_axis, batch_axis)


@operator(1)
def Hardmax(X, *, axis=1):
    return R.reshape(Hardmax(Flatten(X, axis=axis)), X.shape)


@operator(13)
def Hardmax(X, *, axis=-1):
    axis = axis_of(axis, X.ndim)
    return as_tensor(
        R.argmax(X, axis, True) == vector_on_axis(arange(X.shape[axis]), axis, X.ndim), X
    )


# ---- Shapes that depend on data.


@operator(9)
def NonZero(X):
    y = R.nonzero(X)
    return R.reshape(y, [max(X.ndim, 1), y.shape[1]])


@operator(9)
def Compress(X, condition, *, axis=None):
    chosen = R.flatten(R.nonzero(condition))
    if axis is None:
        return R.take(R.flatten(X), chosen, 0, "raise")
    return R.take(X, chosen, axis, "raise")


@operator(1)
def TopK(X, k, *, axis=-1, largest=1, sorted=1):
    k = integer(k)
    assert 0 <= k <= X.shape[axis], "k is out of range"
    at = R.relaxc.first_positions(X, as_dim(k), axis, largest)
    return [R.gather_elements(X, at, axis), at]


@operator(11)
def Unique(X, *, axis=None, sorted=1):
    assert not (sorted and is_text(X)), "strings cannot be sorted; Unique takes them with sorted=0"
    x, axis = [R.flatten(X), 0] if axis is None else [X, axis]
    return R.unique(x, sorted != 0, True, True, True, axis)
