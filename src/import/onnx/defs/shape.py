"""Operators that make tensors, or change their shapes and leave the elements alone."""


@operator(1)
def Constant(
    *,
    value=None,
    sparse_value=None,
    value_int=None,
    value_ints=None,
    value_float=None,
    value_floats=None,
    value_string=None,
    value_strings=None,
):
    if value_string is not None:
        return R.reshape(strings([value_string]), [])
    if value_strings is not None:
        return strings(value_strings)
    y = (
        value
        or sparse_value
        or as_tensor(value_int)
        or as_tensor(value_ints)
        or as_tensor(value_float, float32)
        or as_tensor(value_floats, float32)
    )
    assert y, "Constant needs a value"
    return y


@operator(9)
def ConstantOfShape(shape, *, value=None):
    return R.full(integers(shape), R.reshape(value, []) if value else as_tensor(0.0, float32))


@operator(9)
def EyeLike(X, *, dtype=None, k=0):
    return R.eye_like(X, k, dtype_of(dtype or X))


@operator(11)
def Range(start, limit, delta, *, stash_type=1):
    if is_float(start):
        first, last, step = [R.reshape(widen(x), []) for x in [start, limit, delta]]
        # As in ONNX Runtime, the quotient is a float64, which can make the range longer by one.
        steps = as_tensor(last - first, float64) / as_tensor(step, float64)
        count = integer(R.astype(R.ceil(steps), int64))
        return as_tensor(arange(max(count, 0), first) * step + first, start)
    first, last, step = integer(start), integer(limit), integer(delta)
    assert step != 0, "delta must not be 0"
    count = ceildiv(last - first, step) if step > 0 else ceildiv(first - last, -step)
    return as_tensor(arange(max(count, 0)) * step + first, start)


@operator(1)
def Shape(data, *, start=0, end=None):
    return as_tensor(data.shape[start : data.ndim if end is None else end])


@operator(1)
def Size(data):
    return as_tensor(prod(data.shape))


def is_foreign_size(d, x):
    """Whether `d` uses a size on which the shape of `x` certainly does not depend."""
    own = symbols_in(x.shape)
    if [s for s in own if not is_input_size(s)]:
        return False
    return len([s for s in symbols_in(d) if not [t for t in own if t is s]]) > 0


@operator(1)
def Reshape(data, shape, *, allowzero=0):
    """A dimension worked out from the data's sizes is taken at its word, as it is 0 only if the
    data is empty. One from other sizes may be 0, and any other may also be -1.
    """
    dims = integers(shape)
    assert sum([1 if provably(d == -1) else 0 for d in dims]) <= 1, "only one dimension can be -1"
    from_sizes = [not is_static(d) and provably_unless_empty(d >= 0) for d in dims]
    own = [from_sizes[i] and not is_foreign_size(d, data) for i, d in enumerate(dims)]
    dims = [
        d if own[i] or allowzero or i >= data.ndim else data.shape[i] if d == 0 else d
        for i, d in enumerate(dims)
    ]
    inferred = [not from_sizes[i] and d == -1 for i, d in enumerate(dims)]
    known = prod([1 if inferred[i] else d for i, d in enumerate(dims)])
    return R.reshape(
        data, [prod(data.shape) // known if inferred[i] else d for i, d in enumerate(dims)]
    )


@operator(1)
def Flatten(X, *, axis=1):
    assert -X.ndim <= axis <= X.ndim, "the axis is out of range"
    return R.reshape(X, [prod(X.shape[:axis]), prod(X.shape[axis:])])


def axes_after_removal(rank, axes):
    """Where each axis lands when `axes` are taken out."""
    return [-1 if i in axes else i - sum([1 if a < i else 0 for a in axes]) for i in range(rank)]


@operator(1)
def Squeeze(data, axes=None):
    if not integers(axes):
        return squeeze_all(data)
    axes = axes_of(axes, data.ndim)
    for a in axes:
        assert lookup(a, range(data.ndim), data.shape, 1) == 1, (
            "only axes of length 1 can be squeezed"
        )
    places = axes_after_removal(data.ndim, axes)
    return R.reshape(data, [lookup(i, places, data.shape, 1) for i in range(data.ndim - len(axes))])


def squeeze_all(data):
    """Each symbolic dimension that may be 1 doubles the cases, so many are told apart by count."""
    unsure = [d for d in data.shape if not provably(d == 1) and not provably(d != 1)]
    if len(unsure) <= 2:
        return R.reshape(data, [d for d in data.shape if d != 1])
    kept = [0 if d == 1 else 1 for d in data.shape]
    places = [-1 if d == 1 else sum(kept[:i]) for i, d in enumerate(data.shape)]
    most = len([d for d in data.shape if not provably(d == 1)])
    for rank in range(most - len(unsure), most + 1):
        if rank == most or sum(kept) == rank:
            return R.reshape(data, [lookup(i, places, data.shape, 1) for i in range(rank)])


@operator(1)
def Unsqueeze(data, axes):
    axes = integers(axes)
    rank = data.ndim + len(axes)
    places = axes_after_removal(rank, axes_of(axes, rank))
    return R.reshape(data, [lookup(i, range(data.ndim), data.shape, 1) for i in places])


@operator(1)
def Transpose(data, *, perm=None):
    return R.permute_dims(data, perm or [data.ndim - 1 - i for i in range(data.ndim)])


@operator(8)
def Expand(X, shape):
    dims = integers(shape)
    own = [1] * (len(dims) - X.ndim) + X.shape
    dims = [1] * (X.ndim - len(dims)) + dims
    for a, b in zip(own, dims):
        assert b >= 0 and (a == b or a == 1 or b == 1), "the shapes do not broadcast"
    return R.broadcast_to(X, [broadcast_dim(a, b) for a, b in zip(own, as_dims(dims))])


@operator(1)
def Tile(X, tiles, axis):
    at = axis_of(R.astype(axis, int64), X.ndim)
    return Tile(X, with_item([1] * X.ndim, at, integer(R.astype(tiles, int64))))


@operator(6)
def Tile(X, repeats):
    counts = as_dims(repeats)
    spaced = R.reshape(X, interleave([1] * X.ndim, X.shape))
    tiled = R.broadcast_to(spaced, interleave(counts, X.shape))
    return R.reshape(tiled, [n * d for n, d in zip(counts, X.shape)])


@operator(1)
def Concat(*inputs, axis=1):
    return Concat(*inputs, axis=axis)


@operator(4)
def Concat(*inputs, axis):
    """An empty operand may have any shape."""
    used = [x for x in inputs if not provably(x.shape[axis] == 0)] or inputs[:1]
    if len(used) == 1:
        return used[0]
    axis = axis_of(axis, used[0].ndim)
    for x in used:
        assert x.ndim == used[0].ndim, "the inputs must have one rank"
    for i in range(used[0].ndim):
        if i != axis:
            used = with_common_dim(used, i)
    lengths = [x.shape[axis] for x in used]
    if count_distinct([n for n in lengths if not is_static(n)]) > 8:
        # In one kernel, each part's offset would be a sum of all the lengths before it.
        y = concat_at_run_time(SequenceConstruct(*used), axis, 0)
        return R.reshape(y, with_item(used[0].shape, axis, as_dim(sum(lengths))))
    return R.concat(used, axis)


def with_common_dim(parts, axis):
    """Gives an input whose size on this axis is its own the size of the other parts.

    The reshape is an error unless the two are equal or the input is empty, as a cache is at first.
    """
    sizes = [x.shape[axis] for x in parts]
    if not [d for d in sizes if d is not sizes[0]]:
        return parts
    size = sizes[-1]
    for x, d in zip(parts, sizes):
        size = d if prod(x.shape) > 0 else size
    size = as_dim(([d for d in sizes if not is_input_size(d)] or [size])[0])
    return [
        R.reshape(x, with_item(x.shape, axis, size)) if is_input_size(d) else x
        for x, d in zip(parts, sizes)
    ]


def count_distinct(sizes):
    seen = []
    for size in sizes:
        if not [other for other in seen if other is size]:
            seen = seen + [size]
    return len(seen)


@operator(1)
def Split(X, split=None, *, axis=0, num_outputs=None):
    extent = X.shape[axis]
    count = num_outputs or output_count
    assert count == output_count, "num_outputs differs from the number of outputs"
    size = ceildiv(extent, count)
    sizes = as_dims(integers(split) or [size] * (count - 1) + [extent - size * (count - 1)])
    assert len(sizes) == count, "the sizes and the outputs differ in number"
    assert sum(sizes) == extent, "the sizes do not add up to the length of the axis"
    return split_by_sizes(X, axis, sizes)


@operator(1)
def DepthToSpace(X, *, blocksize, mode="DCR"):
    n, c, h, w = X.shape
    b = blocksize
    c = c // (b * b)
    if option_index(mode, "DCR", "CRD"):
        y = R.permute_dims(R.reshape(X, [n, c, b, b, h, w]), [0, 1, 4, 2, 5, 3])
    else:
        y = R.permute_dims(R.reshape(X, [n, b, b, c, h, w]), [0, 3, 4, 1, 5, 2])
    return R.reshape(y, [n, c, h * b, w * b])


@operator(1)
def SpaceToDepth(X, *, blocksize, mode="DCR"):
    n, c, h, w = X.shape
    b = blocksize
    order = [0, 1, 3, 5, 2, 4] if option_index(mode, "DCR", "CRD") else [0, 3, 5, 1, 2, 4]
    y = R.permute_dims(R.reshape(X, [n, c, h // b, b, w // b, b]), order)
    return R.reshape(y, [n, c * b * b, h // b, w // b])


@operator(1)
def Slice(data, starts, ends, axes=None, steps=None):
    starts = integers(starts)
    ends = integers(ends)
    axes = axes_of(integers(axes) or range(len(starts)), data.ndim)
    steps = integers(steps) or [1] * len(starts)
    for i, d in enumerate(data.shape):
        start, end = lookup(i, axes, starts, 0), lookup(i, axes, ends, d)
        data = python_slice(data, i, start, end, lookup(i, axes, steps, 1))
    return data


def python_slice(x, axis, start, end, step):
    """x[start:end:step] along one axis."""
    assert step != 0, "a step must not be 0"
    n = x.shape[axis]
    far = 0x1000000000000000  # no axis is as long, and sums of a few such numbers do not overflow
    step = max(min(step, far), -far)
    back = 1 if step < 0 else 0
    high = n - back

    def position(at, low):
        if at is n or (is_static(at) and at >= far):
            return high
        if is_static(at) and at <= -far:
            return min(low, high)
        if provably_unless_empty(at >= 0, x):
            return min(max(at, 0), high)
        return min(max(at + n, low), high) if at < 0 else min(at, high)

    # Going forward, a start beyond the end already gives a length of 0.
    onward = provably(step > 0) and provably_unless_empty(start >= 0, x)
    first = max(start, 0) if onward and not provably(start >= far) else position(start, 0)
    # Exporters write the largest 32-bit integer for "the end", and ONNX Runtime reads it so.
    last = high if is_static(end) and end == 0x7FFFFFFF else position(end, -back)
    length = ceildiv(first - last, -step) if step < 0 else ceildiv(last - first, step)
    return slice_axis(x, axis, first, n if length is n else max(length, 0), step)


@operator(1)
def Pad(data, *, paddings, mode="constant", value=0.0):
    return Pad(data, paddings, value, mode=mode)


@operator(2)
def Pad(data, pads, value=0, axes=None, *, mode="constant"):
    pads = integers(pads)
    axes = axes_of(integers(axes) or range(data.ndim), data.ndim)
    assert len(pads) == 2 * len(axes), "pads must hold two numbers for each axis"
    before = [lookup(i, axes, pads[: len(axes)], 0) for i in range(data.ndim)]
    after = [lookup(i, axes, pads[len(axes) :], 0) for i in range(data.ndim)]
    kind = option_index(mode, "constant", "reflect", "edge", "wrap")
    value = scalar(value)
    x, widths = data, interleave(before, after)
    if mode != "constant":  # negative pads crop before the rest is copied
        for i, front, back in zip(range(x.ndim), before, after):
            x = slice_axis(x, i, max(-front, 0), x.shape[i] + min(front, 0) + min(back, 0))
        widths = [max(width, 0) for width in widths]
    if widths == [0] * len(widths):
        return x
    if is_static(widths + [value]) and (is_float(x) or bit_width(x) < 64 or value == 0):
        return R.nn.pad(
            x, widths, ["constant", "reflect", "replicate", "circular"][kind], value * 1.0
        )
    if mode == "constant":
        dims = [d + front + back for d, front, back in zip(x.shape, before, after)]
        return R.relaxc.place(x, before, dims, value)
    for i in range(x.ndim):
        x = pad_by_gathering(x, i, widths[2 * i], widths[2 * i + 1], mode)
    return x


def pad_by_gathering(x, axis, before, after, mode):
    if [before, after] == [0, 0]:
        return x
    n = x.shape[axis]
    at = arange(n + before + after) - before
    if mode == "reflect":
        return R.take(x, n - 1 - R.abs(at % max(2 * n - 2, 1) - (n - 1)), axis, "raise")
    return R.take(x, at, axis, "clip" if mode == "edge" else "wrap")


@operator(18)
def CenterCropPad(X, shape, *, axes=None):
    axes = axes_of(axes or range(X.ndim), X.ndim)
    growth = [n - X.shape[a] for n, a in zip(integers(shape), axes)]
    before = [g // 2 if g >= 0 else -(-g // 2) for g in growth]
    return Pad(X, before + [g - b for g, b in zip(growth, before)], 0, axes)
