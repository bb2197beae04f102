"""Convolution and pooling."""


def make_window(X, kernel, strides, dilations, pads, auto_pad):
    """How a kernel slides over the `n` spatial axes of X.

    `spans` are the kernel's sizes once dilated. If `same`, the padding follows from X's sizes, and
    `pads` is zeros.
    """
    n = X.ndim - 2
    assert 1 <= n <= 3, "the input must have 1, 2 or 3 spatial axes"
    strides = strides or [1] * n
    dilations = dilations or [1] * n
    for stride, dilation, size in zip(strides, dilations, kernel):
        assert stride > 0 and dilation > 0 and size > 0, (
            "sizes, strides and dilations must be positive"
        )
    mode = auto_pad if auto_pad != "" else "NOTSET"
    option_index(mode, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    return record(
        n=n,
        kernel=kernel,
        strides=strides,
        dilations=dilations,
        spans=[(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)],
        pads=pads if pads and mode == "NOTSET" else [0] * (2 * n),
        mode=mode,
        same=mode in ["SAME_UPPER", "SAME_LOWER"],
    )


def kernel_of(W, kernel_shape):
    kernel = W.shape[2:]
    for stated, actual in zip(kernel_shape or kernel, kernel):
        assert stated == actual, "kernel_shape differs from the weights"
    return kernel


def halve_padding(totals, larger_first):
    small = [total // 2 for total in totals]
    large = [total - total // 2 for total in totals]
    return large + small if larger_first else small + large


def window_pads(X, window):
    """The padding before each spatial axis, then that after each."""
    if not window.same:
        return window.pads
    totals = [
        max((ceildiv(d, stride) - 1) * stride + span - d, 0)
        for d, stride, span in zip(X.shape[2:], window.strides, window.spans)
    ]
    return halve_padding(totals, window.mode == "SAME_LOWER")


def pad_apart_if_dynamic(x, pads, value):
    """An operand and its padding attribute, which cannot hold symbols."""
    if is_static(pads):
        return [x, pads]
    return [Pad(x, pads, value, range(2, x.ndim)), [0] * len(pads)]


# ---- Convolution.


def convolve(X, W, window, group):
    x, pads = pad_apart_if_dynamic(X, window_pads(X, window), 0)
    op = [R.nn.conv1d, R.nn.conv2d, R.nn.conv3d][window.n - 1]
    return op(x, W, window.strides, pads, window.dilations, group)


def add_channel_bias(y, bias):
    return add_given(y, vector_on_axis(bias, 1, y.ndim))


@operator(1)
def Conv(
    X,
    W,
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
    return add_channel_bias(convolve(X, W, window, group), B)


@operator(1)
def ConvTranspose(
    X,
    W,
    B=None,
    *,
    output_padding=None,
    output_shape=None,
    kernel_shape=None,
    group=1,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
):
    window = make_window(X, kernel_of(W, kernel_shape), strides, dilations, pads, auto_pad)
    n, strides, pads = window.n, window.strides, window.pads
    extra = output_padding or [0] * n
    if output_shape or window.same:
        wanted = (
            output_shape[-n:] if output_shape else [d * s for d, s in zip(X.shape[2:], strides)]
        )
        excess = [
            (d - 1) * stride + span + more - size
            for d, stride, span, more, size in zip(
                X.shape[2:], strides, window.spans, extra, wanted
            )
        ]
        halves = halve_padding([max(e, 0) for e in excess], window.mode != "SAME_UPPER")
        pads = [half + min(e, 0) for half, e in zip(halves, [0] * n + excess)]
    # The operator takes the constant padding that crops; Pad does the rest.
    inner = [max(p, 0) if is_static(p) else 0 for p in pads]
    op = [R.nn.conv1d_transpose, R.nn.conv2d_transpose, R.nn.conv3d_transpose][n - 1]
    y = op(X, W, strides, inner, extra, window.dilations, group)
    return add_channel_bias(Pad(y, [i - p for i, p in zip(inner, pads)], 0, range(2, X.ndim)), B)


@operator(18)
def Col2Im(X, image_shape, block_shape, *, strides=None, dilations=None, pads=None):
    image = as_dims(image_shape)
    block = as_dims(block_shape)
    n = len(image)
    strides = strides or [1] * n
    dilations = dilations or [1] * n
    pads = pads or [0] * (2 * n)
    padded = [d + before + after for d, before, after in zip(image, pads[:n], pads[n:])]
    counts = as_dims(
        [
            (d - (size - 1) * dilation - 1) // stride + 1
            for d, size, dilation, stride in zip(padded, block, dilations, strides)
        ]
    )
    x = R.reshape(X, [X.shape[0], X.shape[1] // prod(block)] + block + counts)
    return R.relaxc.fold_windows(x, image, strides, dilations, pads[:n])


# ---- Pooling.


@operator(1)
def MaxPool(
    X,
    *,
    kernel_shape,
    ceil_mode=0,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
    storage_order=0,
):
    window = make_window(X, kernel_shape, strides, dilations, pads, auto_pad)
    strides, dilations, pads = window.strides, window.dilations, window_pads(X, window)
    x, inner = pad_apart_if_dynamic(X, pads, lowest(X))
    op = [R.nn.max_pool1d, R.nn.max_pool2d, R.nn.max_pool3d][window.n - 1]
    y = op(x, kernel_shape, strides, inner, dilations, ceil_mode and not window.same)
    if output_count == 1:
        return y
    before = pads[: window.n]
    return [
        y,
        R.relaxc.max_pool_indices(X, y, kernel_shape, strides, dilations, before, storage_order),
    ]


def average_pool(X, window, ceil_mode, count_pad):
    pads = window_pads(X, window)
    op = [R.nn.avg_pool1d, R.nn.avg_pool2d, R.nn.avg_pool3d][window.n - 1]
    rounds_up = ceil_mode and not window.same

    def means(x):
        x, inner = pad_apart_if_dynamic(x, pads, 0)
        return op(x, window.kernel, window.strides, inner, window.dilations, rounds_up, count_pad)

    if is_static(pads) or count_pad:
        return means(X)
    return means(X) / means(R.ones([1, 1] + X.shape[2:], X.dtype))


@operator(1)
def AveragePool(
    X,
    *,
    kernel_shape,
    ceil_mode=0,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="NOTSET",
    count_include_pad=0,
):
    window = make_window(X, kernel_shape, strides, dilations, pads, auto_pad)
    return average_pool(X, window, ceil_mode, count_include_pad)


@operator(1)
def LpPool(
    X, *, kernel_shape, ceil_mode=0, strides=None, dilations=None, pads=None, auto_pad="NOTSET", p=2
):
    """Padding to the end of the last window first makes every mean one over the whole kernel."""
    window = make_window(X, kernel_shape, strides, dilations, pads, auto_pad)
    before = window_pads(X, window)[: window.n]
    sizes = average_pool(X, window, ceil_mode, True).shape[2:]
    after = [
        max((size - 1) * stride + span - d - front, 0)
        for size, stride, span, d, front in zip(
            sizes, window.strides, window.spans, X.shape[2:], before
        )
    ]
    x = Pad(R.abs(widen(X)) ** p, before + after, 0, range(2, X.ndim))
    y = AveragePool(x, kernel_shape=kernel_shape, strides=strides, dilations=dilations)
    return as_tensor((y * prod(kernel_shape)) ** (1 / p), X)


@operator(1)
def GlobalAveragePool(X):
    return R.mean(X, range(2, X.ndim), True)


@operator(1)
def GlobalMaxPool(X):
    return R.max(X, range(2, X.ndim), True)


@operator(1)
def GlobalLpPool(X, *, p=2):
    return as_tensor(R.sum(R.abs(widen(X)) ** p, range(2, X.ndim), True) ** (1 / p), X)


@operator(9)
def MaxUnpool(X, I, output_shape=None, *, kernel_shape, strides=None, pads=None):
    n = X.ndim - 2
    pads = pads or [0] * (2 * n)
    dims = as_dims(
        output_shape
        or X.shape[:2]
        + [
            (d - 1) * stride + size - before - after
            for d, stride, size, before, after in zip(
                X.shape[2:], strides or [1] * n, kernel_shape, pads[:n], pads[n:]
            )
        ]
    )
    return R.reshape(
        R.scatter_elements(R.zeros([prod(dims)], X.dtype), R.flatten(I), R.flatten(X)), dims
    )
