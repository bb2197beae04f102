"""Resizing and sampling of images."""


@operator(1)
def Upsample(X, *, height_scale, width_scale, mode="nearest"):
    return Upsample(X, [1.0, 1.0, height_scale, width_scale], mode=mode)


@operator(7)
def Upsample(X, scales, *, mode="nearest"):
    return Resize(
        X,
        None,
        as_tensor(scales, float32),
        mode="linear" if mode == "bilinear" else mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


@operator(10)
def Resize(X, scales, *, mode="nearest"):
    return Resize(
        X,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="simple",
    )


@operator(11)
def Resize(
    X,
    roi=None,
    scales=None,
    sizes=None,
    *,
    mode="nearest",
    nearest_mode="round_prefer_floor",
    coordinate_transformation_mode="half_pixel",
    cubic_coeff_a=-0.75,
    exclude_outside=0,
    extrapolation_value=0.0,
    antialias=0,
    axes=None,
    keep_aspect_ratio_policy="stretch",
):
    axes = axes_of(axes or range(X.ndim), X.ndim)
    extents = [X.shape[axis] for axis in axes]
    mapping = coordinate_transformation_mode
    # How many samples on each side of a point go into its value.
    radius = option_index(mode, "nearest", "linear", "cubic")
    cropping = mapping == "tf_crop_and_resize"
    box = [0.0] * len(axes) + [1.0] * len(axes)
    if cropping and roi and prod(roi.shape) > 0:
        box = elements(as_tensor(roi, float32), len(box))
    wanted = integers(sizes)
    assert wanted or scales, "either scales or sizes must be given"
    if wanted:
        sizes, factors = fit_sizes(extents, wanted, keep_aspect_ratio_policy)
    else:
        factors = elements(scales, len(axes))
        sizes = [scaled_size(n, factor) for n, factor in zip(extents, factors)]
    sizes = as_dims(sizes)

    plain = mapping in ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    if wanted and plain and keep_aspect_ratio_policy == "stretch" and provably(sizes == extents):
        return X

    # The common resizes of an image are one operator, which keeps its layout. It takes the scale
    # from the sizes, so that must be what was asked for.
    is_image = X.ndim == 4 and axes == range(4) and is_float(X) and sizes[:2] == X.shape[:2]
    if is_image and not exclude_outside and not antialias and keep_aspect_ratio_policy == "stretch":
        whole = exact_integer(factors[2]) and exact_integer(factors[3])
        if mode == "linear" and (whole or wanted) and plain:
            return R.image.resize2d(
                X,
                sizes[2:],
                method="linear",
                coordinate_transformation_mode=mapping,
                rounding_method="floor",
            )
        repeating = [["asymmetric", "floor"], ["half_pixel", "round_prefer_floor"]]
        if mode == "nearest" and whole and [mapping, nearest_mode] in repeating:
            return R.image.resize2d(
                X,
                sizes[2:],
                method="nearest_neighbor",
                coordinate_transformation_mode="asymmetric",
                rounding_method="floor",
            )

    def resize_axis(x, axis, size, factor, low, high):
        n = x.shape[axis]
        if is_static([factor, low, high]) and provably(
            factor == 1 and low == 0 and high == 1 and size == n
        ):
            return x
        at = source_coordinates(mapping, n, size, factor, low, high)
        if radius:
            y = interpolate(
                x, axis, at, radius, factor if antialias else None, cubic_coeff_a, exclude_outside
            )
        else:
            y = R.take(
                x, R.astype(round_coordinates(at, nearest_mode, factor), int64), axis, "clip"
            )
        if not cropping:
            return y
        outside = vector_on_axis((at < 0) | (at > n - 1), axis, x.ndim)
        return R.where(outside, extrapolation_value, y)

    y = to_wide_float(X) if radius else X
    for arguments in zip(axes, sizes, factors, box[: len(axes)], box[len(axes) :]):
        y = resize_axis(y, *arguments)
    return as_tensor(y, X)


def elements(x, count):
    """The list of its `count` elements: numbers if it is constant, else scalar tensors."""
    return constant_numbers(x) or [
        scalar(e) for e in split_equally(R.reshape(x, [count]), 0, count)
    ]


def scaled_size(n, factor):
    if exact_integer(factor):
        return n * exact_integer(factor)
    if is_static(factor) and factor in [0.5, 0.25]:
        return n // exact_integer(1 / factor)
    return integer(R.astype(R.floor(to_float32(n) * factor), int64))


def fit_sizes(extents, sizes, policy):
    """The sizes that a keep_aspect_ratio_policy makes of those asked for, and their factors."""
    option_index(policy, "stretch", "not_larger", "not_smaller")
    factors = [
        1.0 if provably(size == n) else number_if_constant(to_float32(size) / n)
        for size, n in zip(sizes, extents)
    ]
    if policy == "stretch":
        return [sizes, factors]
    pick = R.minimum if policy == "not_larger" else R.maximum
    factor = combine_all(pick, to_float32(factors[0]), [to_float32(f) for f in factors])
    sizes = [integer(R.astype(R.floor(factor * n + 0.5), int64)) for n in extents]
    return [sizes, [number_if_constant(factor)] * len(sizes)]


def source_coordinates(mapping, n, size, factor, low, high):
    """Where each of `size` results lies among `n` samples. `low` and `high` bound a crop."""
    option_index(
        mapping,
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    )
    at = arange(size, float32)
    several = as_tensor(size > 1, bool)
    centered = (at + 0.5) / factor - 0.5
    if mapping == "half_pixel":
        return centered
    if mapping == "half_pixel_symmetric":
        return centered + to_float32(n) / 2 * (1 - size / (to_float32(n) * factor))
    if mapping == "pytorch_half_pixel":
        return R.where(several, centered, 0)
    if mapping == "align_corners":
        return R.where(several, at * (n - 1) / (size - 1), 0)
    if mapping == "asymmetric":
        return at / factor
    if mapping == "tf_half_pixel_for_nn":
        return (at + 0.5) / factor
    across = to_float32(low) * (n - 1) + at * (to_float32(high) - low) * (n - 1) / (size - 1)
    return R.where(several, across, (to_float32(low) + high) * 0.5 * (n - 1))


def round_coordinates(at, mode, factor):
    option_index(mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")
    if mode == "round_prefer_floor":
        return R.ceil(at - 0.5)
    if mode == "round_prefer_ceil":
        return R.floor(at + 0.5)
    if mode == "simple":
        return R.where(to_float32(factor) < 1, R.ceil(at), R.floor(at))
    return R.floor(at) if mode == "floor" else R.ceil(at)


def interpolate(x, axis, at, radius, antialias, a, exclude_outside):
    """A weighted sum of the samples around each coordinate: linear for a radius of 1, else cubic.

    `a` is the cubic's coefficient. `antialias` is None or the axis's scale, by which the filter is
    stretched if the axis shrinks.
    """
    shrink, reach = None, radius
    if antialias is not None:
        shrink = R.minimum(to_float32(antialias), 1)
        few = [k for k in range(radius, 9) if is_static(antialias) and k * antialias >= radius]
        reach = few[0] if few else as_dim(integer(R.astype(R.ceil(radius / shrink), int64)))
    at = R.reshape(at, at.shape + [1])
    taps = R.floor(at) + (arange(2 * reach, float32) - (reach - 1))
    t = multiply_given(R.abs(taps - at), shrink)
    if radius == 1:
        w = R.maximum(1 - t, 0)
    else:
        w = R.where(
            t <= 1,
            ((a + 2) * t - (a + 3)) * t * t + 1,
            R.where(t < 2, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a, 0),
        )
    if exclude_outside:
        w = R.where((taps >= 0) & (taps < x.shape[axis]), w, 0)
    if exclude_outside or shrink:
        w = w / R.sum(w, [1], True)
    w = R.reshape(as_tensor(w, x), w.shape + [1] * (x.ndim - axis - 1))
    taps = R.astype(taps, int64)
    if not provably(reach <= 8):
        return R.sum(R.take(x, taps, axis, "clip") * w, [axis + 1])
    terms = [
        R.take(x, index_axis(taps, 1, i), axis, "clip") * index_axis(w, 1, i)
        for i in range(2 * reach)
    ]
    return Sum(*terms)


@operator(16)
def GridSample(X, grid, *, mode="linear", padding_mode="zeros", align_corners=0):
    kind = option_index(mode, "nearest", "linear", "cubic", "nearest", "bilinear", "bicubic") % 3
    return R.image.grid_sample(
        X,
        move_axis(grid, -1, 1),
        ["nearest", "bilinear", "bicubic"][kind],
        "NCDHW" if X.ndim == 5 else "NCHW",
        padding_mode,
        align_corners,
    )


@operator(20)
def AffineGrid(theta, size, *, align_corners=0):
    dims = as_dims(size)[2:]
    n = len(dims)

    def column(i):
        return R.reshape(index_axis(theta, 2, i), theta.shape[:1] + [1] * n + [n])

    y = column(n)
    for i, count in enumerate(dims):
        line = vector_on_axis(unit_line(count, widen(theta), align_corners), 1 + i, n + 2)
        y = widen(y) + line * widen(column(n - 1 - i))
    return as_tensor(y, theta)


def unit_line(count, like, align_corners):
    """The centres of `count` pixels, from -1 to 1."""
    if align_corners:
        return 2 * arange(count, like) / max(count - 1, 1) - 1
    return (2 * arange(count, like) + 1) / count - 1


@operator(19)
def DeformConv(
    X,
    W,
    offset,
    B=None,
    mask=None,
    *,
    kernel_shape=None,
    group=1,
    offset_group=1,
    strides=None,
    dilations=None,
    pads=None,
):
    """Samples the input at each tap's displaced position, and multiplies by the weights."""
    assert X.ndim == 4, "only two spatial axes are supported"
    batch, channels, height, width = X.shape
    kernel, sizes = W.shape[2:], offset.shape[2:]
    taps, points, images = prod(kernel), prod(sizes), batch * offset_group
    offsets = R.reshape(offset, [images] + kernel + [2] + sizes)

    def coordinates(i):
        tap = vector_on_axis(arange(kernel[i], X), 1 + i, 5) * (dilations[i] if dilations else 1)
        at = tap - (pads[i] if pads else 0)
        at = at + vector_on_axis(arange(sizes[i], X), 3 + i, 5) * (strides[i] if strides else 1)
        at = at + index_axis(offsets, 3, i)
        return R.reshape((2 * at + 1) / X.shape[2 + i] - 1, [images, taps, points, 1])

    grid = Concat(coordinates(1), coordinates(0), axis=3)
    x = GridSample(R.reshape(X, [images, channels // offset_group, height, width]), grid)
    if mask:
        x = x * R.reshape(mask, [images, 1, taps, points])
    depth = channels // group * taps
    y = R.reshape(W, [group, W.shape[0] // group, depth]) @ R.reshape(
        x, [batch, group, depth, points]
    )
    return add_channel_bias(R.reshape(y, [batch, W.shape[0]] + sizes), B)


# ---- Regions.


@operator(10)
def RoiAlign(
    X,
    rois,
    images,
    *,
    mode="avg",
    output_height=1,
    output_width=1,
    sampling_ratio=0,
    spatial_scale=1.0,
):
    return roi_align(
        X, rois, images, mode, [output_height, output_width], sampling_ratio, spatial_scale, False
    )


@operator(16)
def RoiAlign(
    X,
    rois,
    images,
    *,
    mode="avg",
    output_height=1,
    output_width=1,
    sampling_ratio=0,
    spatial_scale=1.0,
    coordinate_transformation_mode="half_pixel",
):
    return roi_align(
        X,
        rois,
        images,
        mode,
        [output_height, output_width],
        sampling_ratio,
        spatial_scale,
        option_index(coordinate_transformation_mode, "output_half_pixel", "half_pixel"),
    )


def roi_align(X, rois, images, mode, size, sampling_ratio, spatial_scale, aligned):
    corners = widen(rois) - (0.5 / spatial_scale if aligned else 0)
    boxes = Concat(Unsqueeze(as_tensor(images, widen(rois)), [1]), corners, axis=1)
    return as_tensor(
        R.vision.roi_align(
            widen(X),
            boxes,
            size,
            spatial_scale,
            sampling_ratio,
            aligned,
            mode=["avg", "max_term"][option_index(mode, "avg", "max")],
        ),
        X,
    )


@operator(1)
def MaxRoiPool(X, rois, *, pooled_shape, spatial_scale=1.0):
    return R.vision.roi_pool(X, rois, pooled_shape, spatial_scale)


@operator(10)
def NonMaxSuppression(boxes, scores, limit=0, overlap=0.0, threshold=None, *, center_point_box=0):
    center, size = split_equally(boxes, 2, 2)
    corners = (
        boxes if not center_point_box else Concat(center - size / 2, center + size / 2, axis=2)
    )
    rows, count = R.relaxc.suppress_boxes(
        corners,
        scores,
        as_tensor(limit),
        as_tensor(overlap, boxes),
        as_tensor(threshold or -inf, boxes),
        as_dim(max(min(integer(limit), boxes.shape[1]), 0)),
    )
    return slice_axis(rows, 0, 0, integer(count))
