"""ONNX Runtime's own operators that exporters write where the standard set had none."""

# ---- Those that the standard set has since taken in.


@operator(1, "com.microsoft")
def GridSample(X, grid, **attributes):
    return GridSample(X, grid, **attributes)


@operator(1, "com.microsoft")
def Trilu(X, k=0, *, upper=1):
    return Trilu(X, k, upper=upper)


@operator(1, "com.microsoft")
def GatherND(data, indices):
    return GatherND(data, indices)


@operator(1, "com.microsoft")
def Pad(data, pads, value=0, *, mode="constant"):
    return Pad(data, pads, value, mode=mode)


@operator(1, "com.microsoft")
def Range(start, limit, delta=None):
    return Range(start, limit, delta or as_tensor(1, start))


@operator(1, "com.microsoft")
def ExpandDims(X, axis):
    return Unsqueeze(X, axis)


@operator(1, "com.microsoft")
def Unique(X):
    values, _, places, counts = Unique(X, sorted=0)
    return [values, places, counts]


# ---- Products and windows.


@operator(1, "com.microsoft")
def Inverse(X):
    return as_tensor(R.relaxc.inverse(widen(X)), X)


@operator(1, "com.microsoft")
def CDist(A, B, *, metric="sqeuclidean"):
    y = squared_distances(A, B)
    return R.sqrt(y) if option_index(metric, "sqeuclidean", "euclidean") else y


@operator(1, "com.microsoft")
def MatMulInteger16(A, B):
    like = uint32 if A.dtype == B.dtype == uint16 else int32
    return as_tensor(A, like) @ as_tensor(B, like)


@operator(1, "com.microsoft")
def ConvTransposeWithDynamicPads(X, W, pads=None, B=None, **attributes):
    return ConvTranspose(X, W, B, pads=integers(pads), **attributes)


@operator(1, "com.microsoft")
def UnfoldTensor(X, *, size, dim=-1, step=1):
    axis = axis_of(dim, X.ndim)
    assert step > 0 and 0 < size <= X.shape[axis], "the size or the step is out of range"
    starts = arange((X.shape[axis] - size) // step + 1) * step
    windows = R.take(X, Unsqueeze(starts, [1]) + arange(size), axis, "raise")
    return move_axis(windows, axis + 1, -1)


@operator(1, "com.microsoft")
def CropAndResize(X, boxes, images, size, *, mode="bilinear", extrapolation_value=0.0):
    """A box is [top, left, bottom, right], as fractions of the image."""
    is_nearest = option_index(mode, "bilinear", "nearest")
    pixels = move_axis(X, 1, -1)

    def positions(axis, count):
        low, high = [slice_axis(boxes, 1, i, 1) for i in [axis, axis + 2]]
        last = as_tensor(X.shape[2 + axis] - 1, X)
        steps = arange(count, X)
        spread = low * last + steps * ((high - low) * last / as_tensor(max(count - 1, 1), X))
        at = R.where(steps == as_tensor(count - 1, X), high * last, spread)
        at = R.where(as_tensor(count) > 1, at, (low + high) * 0.5 * last)
        at = Unsqueeze(at, [2 - axis, 3])
        return [clamp(at, 0, last), (at >= 0) & (at <= last)]

    def fetch(y, x):
        at = vector_on_axis(as_tensor(images), 0, 4) * X.shape[2] + as_tensor(y)
        at = index_axis(at * X.shape[3] + as_tensor(x), 3, 0)
        return R.take(R.reshape(pixels, [prod(pixels.shape[:3]), X.shape[1]]), at, 0, "raise")

    def between(at, sample):
        if is_nearest:
            return sample(R.floor(at + 0.5))
        before = sample(R.floor(at))
        return before + (sample(R.ceil(at)) - before) * (at - R.floor(at))

    height, width = as_dims(size)
    ys, rows_inside = positions(0, height)
    xs, columns_inside = positions(1, width)

    def sample_row(y):
        def sample_pixel(x):
            return fetch(y, x)

        return between(xs, sample_pixel)

    crops = R.where(rows_inside & columns_inside, between(ys, sample_row), extrapolation_value)
    return move_axis(crops, -1, 1)


# ---- Others.


@operator(1, "com.microsoft")
def MurmurHash3(X, *, seed=0, positive=1):
    """The 32-bit hash of each element's bytes."""
    assert not is_text(X), "strings cannot be hashed"
    option_index(bit_width(X), 32, 64)

    def rotated(x, count):
        return R.bitwise_or(R.left_shift(x, count), R.right_shift(x, 32 - count))

    def folded(x, count):
        return R.bitwise_xor(x, R.right_shift(x, count))

    bits = R.relaxc.bitcast(X, uint32 if bit_width(X) == 32 else uint64)
    h = as_tensor(seed, uint32)
    for i in range(bit_width(X) // 32):
        word = as_tensor(R.right_shift(bits, 32 * i), uint32)
        h = rotated(R.bitwise_xor(h, rotated(word * 0xCC9E2D51, 15) * 0x1B873593), 13)
        h = h * 5 + 0xE6546B64
    h = R.bitwise_xor(h, bit_width(X) // 8)
    h = folded(folded(folded(h, 16) * 0x85EBCA6B, 13) * 0xC2B2AE35, 16)
    return h if positive else R.relaxc.bitcast(h, int32)
