// Operators that make tensors, or change their shapes and leave the elements alone.
#include "import/onnx/import.h"

static const OnnxOp rows[] = {
    {"Constant", 1,
     "; value=None, sparse_value=None, value_int=None, value_ints=None, value_float=None, "
     "value_floats=None",
     "y = value or sparse_value or tensor(value_int) or tensor(value_ints) or "
     "    tensor(value_float, float32) or tensor(value_floats, float32);"
     "check(y, 'Constant needs a value'); y"},
    {"ConstantOfShape", 9, "shape; value=None",
     "full(integers(shape), reshape(value, []) if value else tensor(0.0, float32))"},
    {"EyeLike", 9, "X; dtype=None, k=0", "eye_like(X, k, type(dtype or X))"},
    {"Range", 11, "start, limit, delta; stash_type=1",
     "real_range() if is_float(start) else "
     "tensor(integer_range(integer(start), integer(limit), integer(delta)), start)"},
    {"integer_range", 0, "start, limit, delta",
     "check(delta != 0, 'delta must not be 0');"
     "count = ceiling(limit - start, delta) if delta > 0 else ceiling(start - limit, -delta);"
     "iota(most(count, 0)) * delta + start"},
    {"real_range", 0, "",
     "first, last, step = each(reshape(widen(x), []), x=[start, limit, delta]);"
     "count = integer(astype(ceil((last - first) / step), int64));"
     "tensor(iota(most(count, 0), first) * step + first, start)"},

    {"Shape", 1, "data; start=0, end=None",
     "tensor(data.shape[start:data.ndim if end == None else end])"},
    {"Size", 1, "data", "tensor(volume(data.shape))"},
    // A dimension worked out from sizes is taken at its word; any other may be 0 or -1.
    {"Reshape", 1, "data, shape; allowzero=0",
     "dims = integers(shape);"
     "check(total(each(1 if surely(d == -1) else 0, d=dims)) <= 1, 'only one dimension can be -1');"
     "sized = each(not fixed(d) and likely(d >= 0), d=dims);"
     "dims = each(d if s or allowzero or i >= data.ndim else data.shape[i] if d == 0 else d,"
     "            d=dims, s=sized, i=range(len(dims)));"
     "open = each(not s and d == -1, d=dims, s=sized);"
     "known = volume(each(1 if o else d, d=dims, o=open));"
     "reshape(data, each(volume(data.shape) // known if o else d, d=dims, o=open))"},
    {"Flatten", 1, "X; axis=1",
     "check(-X.ndim <= axis and axis <= X.ndim, 'the axis is out of range');"
     "reshape(X, [volume(X.shape[:axis]), volume(X.shape[axis:])])"},
    // Where each axis lands when `axes` are taken out.
    {"closed_up", 0, "rank, axes",
     "each(-1 if among(i, axes) else i - total(each(1 if a < i else 0, a=axes)), i=range(rank))"},
    {"Squeeze", 1, "data, axes=None",
     "axes = axes_of(integers(axes) or unit_axes(), data.ndim);"
     "each(check(lookup(a, range(data.ndim), data.shape, 1) == 1,"
     "           'only axes of length 1 can be squeezed'), a=axes);"
     "places = closed_up(data.ndim, axes);"
     "reshape(data, each(lookup(i, places, data.shape, 1), i=range(data.ndim - len(axes))))"},
    {"unit_axes", 0, "",
     "fixed(data.shape) or "
     "warn('no axes are given, so symbolic dimensions are kept, even when they turn out to be 1');"
     "fold(found + [i] if surely(d == 1) else found, found=[], d=data.shape, i=range(data.ndim))"},
    {"Unsqueeze", 1, "data, axes",
     "axes = integers(axes); rank = data.ndim + len(axes);"
     "places = closed_up(rank, axes_of(axes, rank));"
     "reshape(data, each(lookup(i, range(data.ndim), data.shape, 1), i=places))"},
    {"Transpose", 1, "data; perm=None",
     "permute_dims(data, perm or each(data.ndim - 1 - i, i=range(data.ndim)))"},
    {"Expand", 8, "X, shape",
     "dims = integers(shape); own = [1] * (len(dims) - X.ndim) + X.shape;"
     "dims = [1] * (X.ndim - len(dims)) + dims;"
     "each(check(b >= 0 and (a == b or a == 1 or b == 1), 'the shapes do not broadcast'), a=own, "
     "    b=dims);"
     "broadcast_to(X, each(broadcast_dim(a, b), a=own, b=named(dims)))"},
    {"Tile", 1, "X, tiles, axis",
     "at = axis_of(astype(axis, int64), X.ndim);"
     "Tile(X, replaced([1] * X.ndim, at, integer(astype(tiles, int64))))"},
    {"Tile", 6, "X, repeats",
     "counts = named(repeats); dims = each(n * d, n=counts, d=X.shape);"
     "spaced = reshape(X, fold(all + [1, d], all=[], d=X.shape));"
     "reshape(broadcast_to(spaced, fold(all + [n, d], all=[], n=counts, d=X.shape)), dims)"},
    {"Concat", 1, "*inputs; axis=1", "Concat(*inputs, axis=axis)"},
    // An empty operand may have any shape.
    {"Concat", 4, "*inputs; axis",
     "used = fold(all if surely(x.shape[axis] == 0) else all + [x], all=[], x=inputs) or "
     "    inputs[:1];"
     "used[0] if len(used) == 1 else concat(used, axis)"},
    {"Split", 1, "X, split=None; axis=0, num_outputs=None",
     "extent = X.shape[axis]; count = num_outputs or outputs;"
     "check(count == outputs, 'num_outputs differs from the number of outputs');"
     "size = ceiling(extent, count);"
     "sizes = named(integers(split) or [size] * (count - 1) + [extent - size * (count - 1)]);"
     "check(total(sizes) == extent, 'the sizes do not add up to the length of the axis');"
     "each(cut(X, axis, total(sizes[:i]), sizes[i]), i=range(len(sizes)))"},
    {"DepthToSpace", 1, "X; blocksize, mode='DCR'",
     "n, c, h, w = X.shape; b = blocksize; c = c // (b * b);"
     "y = permute_dims(reshape(X, [n, c, b, b, h, w]), [0, 1, 4, 2, 5, 3]) "
     "    if choice(mode, 'DCR', 'CRD') else "
     "    permute_dims(reshape(X, [n, b, b, c, h, w]), [0, 3, 4, 1, 5, 2]);"
     "reshape(y, [n, c, h * b, w * b])"},
    {"SpaceToDepth", 1, "X; blocksize, mode='DCR'",
     "n, c, h, w = X.shape; b = blocksize;"
     "order = [0, 1, 3, 5, 2, 4] if choice(mode, 'DCR', 'CRD') else [0, 3, 5, 1, 2, 4];"
     "y = permute_dims(reshape(X, [n, c, h // b, b, w // b, b]), order);"
     "reshape(y, [n, c * b * b, h // b, w // b])"},

    {"Slice", 1, "data, starts, ends, axes=None, steps=None",
     "starts = integers(starts); ends = integers(ends);"
     "axes = axes_of(integers(axes) or range(len(starts)), data.ndim);"
     "steps = integers(steps) or [1] * len(starts);"
     "fold(sliced(y, i, lookup(i, axes, starts, 0), lookup(i, axes, ends, data.shape[i]),"
     "            lookup(i, axes, steps, 1)), y=data, i=range(data.ndim))"},
    {"sliced", 0, "x, axis, start, end, step",
     "check(step != 0, 'a step must not be 0');"
     "n = x.shape[axis]; step = most(least(step, 2147483647), -2147483647);"
     "back = 1 if step < 0 else 0;"
     "onward = surely(step > 0) and likely(start >= 0, x) and not surely(start > 2147483647);"
     "first = most(start, 0) if onward else clamped(start, n, 0, n - back);"
     "last = clamped(end, n, -back, n - back);"
     "length = ceiling(first - last, -step) if step < 0 else ceiling(last - first, step);"
     "cut(x, axis, first, n if [length] == [n] else most(length, 0), step)"},
    // Exporters write the largest 32-bit or 64-bit integer for "the end".
    {"clamped", 0, "at, n, low, high",
     "far = 4611686018427387904;"
     "high if [at] == [n] or fixed(at) and (at == 2147483647 or at >= far) else "
     "least(low, high) if fixed(at) and at <= -far else "
     "least(most(at, 0), high) if likely(at >= 0, x) else "
     "least(most(at + n, low), high) if at < 0 else least(at, high)"},

    {"Pad", 1, "data; paddings, mode='constant', value=0.0",
     "Pad(data, paddings, value, mode=mode)"},
    {"Pad", 2, "data, pads, value=0, axes=None; mode='constant'",
     "pads = integers(pads); axes = axes_of(integers(axes) or range(data.ndim), data.ndim);"
     "check(len(pads) == 2 * len(axes), 'pads must hold two numbers for each axis');"
     "before = each(lookup(i, axes, pads[:len(axes)], 0), i=range(data.ndim));"
     "after = each(lookup(i, axes, pads[len(axes):], 0), i=range(data.ndim));"
     "kind = choice(mode, 'constant', 'reflect', 'edge', 'wrap'); value = scalar(value);"
     "widths = fold(all + [b, a], all=[], b=before, a=after);"
     "x = fold(cut(y, i, most(-b, 0), y.shape[i] + least(b, 0) + least(a, 0)),"
     "         y=data, i=range(data.ndim), b=before, a=after) if kind else data;"
     "widths = each(most(w, 0), w=widths) if kind else widths;"
     "x if widths == [0] * len(widths) else "
     "nn.pad(x, widths, ['constant', 'reflect', 'replicate', 'circular'][kind], value * 1.0) "
     "    if fixed(widths + [value]) and (is_float(x) or width(x) < 64 or value == 0) else "
     "fold(padded(y, i, widths[2 * i], widths[2 * i + 1]), y=x, i=range(x.ndim)) if kind else "
     "relaxc.place(x, before, each(d + b + a, d=x.shape, b=before, a=after), value)"},
    {"padded", 0, "x, axis, before, after",
     "n = x.shape[axis];"
     "x if [before, after] == [0, 0] else padded_at(iota(n + before + after) - before)"},
    {"padded_at", 0, "at",
     "take(x, n - 1 - abs(at % most(2 * n - 2, 1) - (n - 1)), axis, 'raise') if kind == 1 else "
     "take(x, at, axis, 'clip' if kind == 2 else 'wrap')"},
    {"CenterCropPad", 18, "X, shape; axes=None",
     "axes = axes_of(axes or range(X.ndim), X.ndim);"
     "growth = each(n - X.shape[a], n=integers(shape), a=axes);"
     "before = each(g // 2 if g >= 0 else -(-g // 2), g=growth);"
     "Pad(X, before + each(g - b, g=growth, b=before), 0, axes)"},
};
ONNX_FAMILY(shape, rows);
