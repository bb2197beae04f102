// Operators that pick or place elements by indices or conditions.
#include "import/onnx/import.h"

static const OnnxOp rows[] = {
    // One constant index is a slice, which fuses with more than a gather does.
    {"Gather", 1, "data, indices; axis=0",
     "at = plain(indices) if indices.ndim == 0 and data.ndim > 1 else None; n = data.shape[axis];"
     "part(data, axis, at + n if at < 0 else at) "
     "if fixed(at) and not is_float(indices) and surely(-n <= at and at < n) else "
     "take(data, indices, axis, 'raise')"},
    {"GatherElements", 11, "data, indices; axis=0", "gather_elements(data, indices, axis)"},
    {"GatherND", 11, "data, indices; batch_dims=0", "gather_nd(data, indices, batch_dims)"},
    {"scattered", 0, "op, *rest",
     "kind = choice(reduction, 'none', 'add', 'mul', 'min', 'max', 'mean');"
     "op(data, indices, updates, *rest, ['update', 'add', 'mul', 'min', 'max'][kind]) "
     "    if kind < 5 else scattered_mean(float64 if is_float(data) else int64)"},
    {"scattered_mean", 0, "wide",
     "sums = op(tensor(data, wide), indices, tensor(updates, wide), *rest, 'add');"
     "counts = op(ones(data.shape, wide), indices, ones(updates.shape, wide), *rest, 'add');"
     "tensor(sums / counts if is_float(data) else sums // counts, data)"},
    {"Scatter", 9, "data, indices, updates; axis=0",
     "scatter_elements(data, indices, updates, axis)"},
    {"ScatterElements", 11, "data, indices, updates; axis=0, reduction='none'",
     "scattered('scatter_elements', axis)"},
    {"ScatterND", 11, "data, indices, updates; reduction='none'", "scattered('scatter_nd')"},
    {"TensorScatter", 24, "cache, update, starts=None; axis=-2, mode='linear'",
     "axis = axis_of(axis, cache.ndim); check(axis > 0, 'the axis must not be the batch axis');"
     "at = along(iota(update.shape[axis]), axis, cache.ndim) + along(starts, 0, cache.ndim);"
     "at = at % cache.shape[axis] if choice(mode, 'linear', 'circular') else at;"
     "scatter_elements(cache, broadcast_to(at, update.shape), update, axis)"},
    {"OneHot", 9, "indices, depth, values; axis=-1",
     "n = named([integer(astype(depth, int64))])[0]; axis = axis_of(axis, indices.ndim + 1);"
     "at = Unsqueeze(astype(indices, int64), [axis]);"
     "off, on = parts(reshape(values, [2]), 0, 2);"
     "where(where(at < 0, at + n, at) == along(iota(n), axis, at.ndim), on, off)"},
    {"Trilu", 14, "X, k=0; upper=1", "triu(X, integer(k)) if upper else tril(X, integer(k))"},
    {"ReverseSequence", 10, "X, lengths; batch_axis=1, time_axis=0",
     "reverse_sequence(X, lengths, time_axis, batch_axis)"},
    {"Hardmax", 1, "X; axis=1", "reshape(Hardmax(Flatten(X, axis=axis)), X.shape)"},
    {"Hardmax", 13, "X; axis=-1",
     "axis = axis_of(axis, X.ndim);"
     "tensor(argmax(X, axis, True) == along(iota(X.shape[axis]), axis, X.ndim), X)"},

    // ---- Shapes that depend on data. ----
    {"NonZero", 9, "X", "y = nonzero(X); reshape(y, [most(X.ndim, 1), y.shape[1]])"},
    {"Compress", 9, "X, condition; axis=None",
     "chosen = flatten(nonzero(condition));"
     "take(flatten(X), chosen, 0, 'raise') if axis == None else take(X, chosen, axis, 'raise')"},
    {"TopK", 1, "X, k; axis=-1, largest=1, sorted=1",
     "k = integer(k); check(0 <= k and k <= X.shape[axis], 'k is out of range');"
     "at = topk(X, k, axis, 'indices', largest, int64) if fixed([k, X.shape[axis]]) and k > 0 else "
     "     cut(argsort(X, axis, largest, int64), axis, 0, k);"
     "[gather_elements(X, at, axis), at]"},
    {"Unique", 11, "X; axis=None, sorted=1",
     "x, axis = [flatten(X), 0] if axis == None else [X, axis];"
     "unique(x, sorted != 0, True, True, True, axis)"},
};
ONNX_FAMILY(index, rows);
