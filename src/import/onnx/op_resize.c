// Resizing and sampling of images.
#include "import/onnx/import.h"

#define REGIONS                                                                      \
  "X, rois, images; mode='avg', output_height=1, output_width=1, sampling_ratio=0, " \
  "spatial_scale=1.0"

static const OnnxOp rows[] = {
    {"Upsample", 1, "X; height_scale, width_scale, mode='nearest'",
     "Upsample(X, [1.0, 1.0, height_scale, width_scale], mode=mode)"},
    {"Upsample", 7, "X, scales; mode='nearest'",
     "Resize(X, None, tensor(scales, float32), mode='linear' if mode == 'bilinear' else mode,"
     "       coordinate_transformation_mode='asymmetric', nearest_mode='floor')"},
    {"Resize", 10, "X, scales; mode='nearest'",
     "Resize(X, None, scales, mode=mode, coordinate_transformation_mode='asymmetric',"
     "       nearest_mode='simple')"},
    {"Resize", 11,
     "X, roi=None, scales=None, sizes=None; mode='nearest', nearest_mode='round_prefer_floor', "
     "coordinate_transformation_mode='half_pixel', cubic_coeff_a=-0.75, exclude_outside=0, "
     "extrapolation_value=0.0, antialias=0, axes=None, keep_aspect_ratio_policy='stretch'",
     "axes = axes_of(axes or range(X.ndim), X.ndim); extents = each(X.shape[a], a=axes);"
     "kind = choice(mode, 'nearest', 'linear', 'cubic'); mapping = coordinate_transformation_mode;"
     "cropping = mapping == 'tf_crop_and_resize';"
     "box = cropping and roi and volume(roi.shape) > 0 and elements(tensor(roi, float32)) or "
     "      [0.0] * len(axes) + [1.0] * len(axes);"
     "sizes = integers(sizes); check(sizes or scales, 'either scales or sizes must be given');"
     "by_sizes = True if sizes else False;"
     "sizes, factors = from_sizes() if sizes else from_scales(elements(scales));"
     "sizes = named(sizes);"
     "resized_image() or "
     "tensor(fold(resized_axis(y, a, m, f, low, high), y=real(X) if kind else X, a=axes, m=sizes,"
     "            f=factors, low=box[:len(axes)], high=box[len(axes):]), X)"},
    {"elements", 0, "x", "numbers(x) or each(scalar(e), e=parts(flatten(x), 0, volume(x.shape)))"},

    {"from_scales", 0, "factors",
     "[each(n * whole(f) if whole(f) else "
     "    n // whole(1 / f) if fixed(f) and among(f, [0.5, 0.25]) else "
     "    integer(astype(floor(single(n) * f), int64)), n=extents, f=factors), factors]"},
    {"from_sizes", 0, "",
     "policy = choice(keep_aspect_ratio_policy, 'stretch', 'not_larger', 'not_smaller');"
     "factors = each(1.0 if surely(m == n) else plain(single(m) / n), m=sizes, n=extents);"
     "one_factor('minimum' if policy == 1 else 'maximum') if policy else [sizes, factors]"},
    {"one_factor", 0, "op",
     "factor = fold(op(a, single(f)), a=single(factors[0]), f=factors);"
     "[each(integer(astype(floor(factor * n + 0.5), int64)), n=extents), "
     "    [plain(factor)] * len(axes)]"},
    // The common resizes of an image are one operator, which keeps its layout. It takes the scale
    // from the sizes, so that must be what was asked for.
    {"resized_image", 0, "",
     "simple = X.ndim == 4 and len(axes) == 4 and axes == range(4) and is_float(X) and kind < 2"
     "    and surely(sizes[:2] == X.shape[:2]) and not exclude_outside and not antialias"
     "    and keep_aspect_ratio_policy == 'stretch'"
     "    and (whole(factors[2]) and whole(factors[3]) or kind and by_sizes)"
     "    and among(mapping, ['half_pixel', 'asymmetric'] +"
     "                       ['align_corners', 'pytorch_half_pixel'] * kind)"
     "    and (kind or"
     "         nearest_mode == ('floor' if mapping == 'asymmetric' else 'round_prefer_floor'));"
     "simple and image.resize2d(X, sizes[2:], method='linear' if kind else 'nearest_neighbor',"
     "    coordinate_transformation_mode=mapping if kind else 'asymmetric', "
     "rounding_method='floor')"},
    {"resized_axis", 0, "x, axis, m, f, low, high",
     "n = x.shape[axis];"
     "x if fixed([f, low, high]) and f == 1 and low == 0 and high == 1 and surely(m == n) else "
     "sampled_axis(source_of(iota(m, float32)))"},
    {"source_of", 0, "at",
     "style = choice(mapping, 'half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel',"
     "               'align_corners', 'asymmetric', 'tf_half_pixel_for_nn', 'tf_crop_and_resize');"
     "several = tensor(m > 1, bool); centered = (at + 0.5) / f - 0.5;"
     "centered if style == 0 else "
     "centered + single(n) / 2 * (1 - m / (single(n) * f)) if style == 1 else "
     "where(several, centered, 0) if style == 2 else "
     "where(several, at * (n - 1) / (m - 1), 0) if style == 3 else "
     "at / f if style == 4 else (at + 0.5) / f if style == 5 else "
     "where(several, single(low) * (n - 1) + at * (single(high) - low) * (n - 1) / (m - 1),"
     "      (single(low) + high) * 0.5 * (n - 1))"},
    {"sampled_axis", 0, "at",
     "y = interpolated() if kind else take(x, astype(nearest(), int64), axis, 'clip');"
     "where(along((at < 0) | (at > n - 1), axis, x.ndim), extrapolation_value, y) "
     "    if cropping else y"},
    {"nearest", 0, "",
     "style = choice(nearest_mode, 'round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil',"
     "               'simple');"
     "ceil(at - 0.5) if style == 0 else floor(at + 0.5) if style == 1 else "
     "floor(at) if style == 2 else ceil(at) if style == 3 else "
     "where(single(f) < 1, ceil(at), floor(at))"},
    // A weighted sum over the taps around each point. Antialiasing stretches the filter.
    {"interpolated", 0, "",
     "shrink = minimum(single(f), 1) if antialias else None;"
     "reach = named([integer(astype(ceil(kind / shrink), int64))])[0] if shrink else kind;"
     "at = reshape(at, [m, 1]); taps = floor(at) + (iota(2 * reach, float32) - (reach - 1));"
     "t = abs(taps - at) * shrink; a = cubic_coeff_a;"
     "w = maximum(1 - t, 0) if kind == 1 else "
     "    where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1,"
     "          where(t < 2, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a, 0));"
     "w = where((taps >= 0) & (taps < n), w, 0) if exclude_outside else w;"
     "w = w / sum(w, [1], True) if exclude_outside or antialias else w;"
     "w = reshape(tensor(w, x), w.shape + [1] * (x.ndim - axis - 1));"
     "sum(take(x, astype(taps, int64), axis, 'clip') * w, [axis + 1])"},

    {"GridSample", 16, "X, grid; mode='linear', padding_mode='zeros', align_corners=0",
     "kind = choice(mode, 'nearest', 'linear', 'cubic', 'nearest', 'bilinear', 'bicubic') % 3;"
     "image.grid_sample(X, moved(grid, -1, 1), ['nearest', 'bilinear', 'bicubic'][kind],"
     "                  'NCDHW' if X.ndim == 5 else 'NCHW', padding_mode, align_corners)"},
    {"AffineGrid", 20, "theta, size; align_corners=0",
     "dims = named(size)[2:]; n = len(dims);"
     "lines = each(along(unit_line(dims[n - 1 - i]), n - 1 - i, n + 1), i=range(n));"
     "points = Concat(*each(broadcast_to(x, dims + [1]), x=lines + [tensor(1, theta)]), axis=n);"
     "reshape(reshape(points, [volume(dims), n + 1]) @ transposed(theta), "
     "    theta.shape[:1] + dims + [n])"},
    {"unit_line", 0, "count",
     "2 * iota(count, theta) / most(count - 1, 1) - 1 if align_corners else "
     "(2 * iota(count, theta) + 1) / count - 1"},
    // Samples the input at each tap's displaced position, and multiplies the samples by the
    // weights.
    {"DeformConv", 19,
     "X, W, offset, B=None, mask=None; kernel_shape=None, group=1, offset_group=1, strides=None, "
     "dilations=None, pads=None",
     "check(X.ndim == 4, 'only two spatial axes are supported');"
     "b, channels, h, w = X.shape; kernel = W.shape[2:]; sizes = offset.shape[2:];"
     "taps = volume(kernel); points = volume(sizes); many = b * offset_group;"
     "offsets = reshape(offset, [many] + kernel + [2] + sizes);"
     "grid = Concat(*each(displaced(i), i=[1, 0]), axis=3);"
     "x = GridSample(reshape(X, [many, channels // offset_group, h, w]), grid);"
     "x = x * (mask and reshape(mask, [many, 1, taps, points]));"
     "depth = channels // group * taps;"
     "y = reshape(W, [group, W.shape[0] // group, depth]) @ reshape(x, [b, group, depth, points]);"
     "reshape(y, [b, W.shape[0]] + sizes) + along(B, 1, 4)"},
    {"displaced", 0, "i",
     "at = along(iota(kernel[i], X), 1 + i, 5) * (dilations and dilations[i]) - "
     "    (pads and pads[i]) + along(iota(sizes[i], X), 3 + i, 5) * (strides and strides[i]) + "
     "    part(offsets, 3, i);"
     "reshape((2 * at + 1) / X.shape[2 + i] - 1, [many, taps, points, 1])"},

    // ---- Regions. ----
    {"RoiAlign", 10, REGIONS, "aligned_regions(False)"},
    {"RoiAlign", 16, REGIONS ", coordinate_transformation_mode='half_pixel'",
     "aligned_regions(choice(coordinate_transformation_mode, 'output_half_pixel', 'half_pixel'))"},
    {"aligned_regions", 0, "aligned",
     "corners = widen(rois) - (0.5 / spatial_scale if aligned else 0);"
     "boxes = Concat(Unsqueeze(tensor(images, widen(rois)), [1]), corners, axis=1);"
     "tensor(vision.roi_align(widen(X), boxes, [output_height, output_width], spatial_scale, "
     "    sampling_ratio, aligned, mode=['avg', 'max_term'][choice(mode, 'avg', 'max')]), X)"},
    {"MaxRoiPool", 1, "X, rois; pooled_shape, spatial_scale=1.0",
     "vision.roi_pool(X, rois, pooled_shape, spatial_scale)"},
    {"NonMaxSuppression", 10,
     "boxes, scores, limit=0, overlap=0.0, threshold=None; center_point_box=0",
     "center, size = parts(boxes, 2, 2);"
     "corners = boxes if not center_point_box else "
     "    Concat(center - size / 2, center + size / 2, axis=2);"
     "rows, count = vision.all_class_non_max_suppression(corners, scores, tensor(limit),"
     "    tensor(overlap, boxes), tensor(threshold or -inf, boxes));"
     "cut(rows, 0, 0, integer(count))"},
};
ONNX_FAMILY(resize, rows);
