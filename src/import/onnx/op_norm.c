// Softmax, normalization and losses.
#include "import/onnx/import.h"

// Before operator set 13, all the axes from `axis` on count as one.
#define SOFTMAX(name, op)                                                                  \
  {name, 1, "X; axis=1",                                                                   \
   "axis = axis_of(axis, X.ndim);"                                                         \
   "reshape(" op "(reshape(X, X.shape[:axis] + [volume(X.shape[axis:])]), -1), X.shape)"}, \
  {                                                                                        \
    name, 13, "X; axis=-1", op "(X, axis_of(axis, X.ndim))"                                \
  }
#define BATCH_NORM "X, scale, B, mean, var; epsilon=1e-05, momentum=0.9"

static const OnnxOp rows[] = {
    SOFTMAX("Softmax", "nn.softmax"),
    SOFTMAX("LogSoftmax", "nn.log_softmax"),

    {"BatchNormalization", 1, BATCH_NORM ", is_test=1, spatial=1", "batch_norm(outputs > 1)"},
    {"BatchNormalization", 14, BATCH_NORM ", training_mode=0", "batch_norm(training_mode)"},
    {"per_channel", 0, "v",
     "reshape(v, [1] + v.shape + [1] * (X.ndim - 1 - v.ndim)) if X.ndim > 1 else v"},
    {"standardized", 0, "x, center, spread",
     "factor = tensor(scale, x) / sqrt(tensor(spread, x) + epsilon);"
     "shift = tensor(B, x) - tensor(center, x) * factor;"
     "tensor(x * per_channel(factor) + per_channel(shift), X)"},
    {"batch_norm", 0, "training",
     "x = widen(X);"
     "batch_statistics([0] + range(2, X.ndim)) if training else standardized(x, mean, var)"},
    {"batch_statistics", 0, "over",
     "center = ReduceMean(x, over, keepdims=0); spread = variance(x, over);"
     "[standardized(x, center, spread), mean * momentum + tensor(center, mean) * (1 - momentum), "
     "    var * momentum + tensor(spread, var) * (1 - momentum), tensor(center, X), "
     "    tensor(spread, X)]"},
    {"InstanceNormalization", 1, "X, scale, B; epsilon=1e-05",
     "nn.instance_norm(X, scale, B, 1, range(2, X.ndim), epsilon)"},
    {"GroupNormalization", 18, "X, scale, bias; num_groups, epsilon=1e-05",
     "size = X.shape[1] // scale.shape[0];"
     "GroupNormalization(X, repeat(scale, size), repeat(bias, size), num_groups=num_groups,"
     "                   epsilon=epsilon)"},
    {"GroupNormalization", 21, "X, scale, bias; num_groups, epsilon=1e-05, stash_type=1",
     "nn.group_norm(X, scale, bias, num_groups, 1, range(2, X.ndim), epsilon)"},

    // Weights that have the shape of the normalized axes go into the operator; others follow it.
    {"fits_axes", 0, "w=None", "w and w.shape == dims and w.dtype == X.dtype"},
    {"LayerNormalization", 17, "X, Scale, B=None; axis=-1, epsilon=1e-05, stash_type=1",
     "over = range(axis_of(axis, X.ndim), X.ndim); dims = X.shape[axis:];"
     "inside = fits_axes(Scale) and (not B or fits_axes(B));"
     "y = nn.layer_norm(X, Scale if inside else ones(dims, X.dtype),"
     "                  inside and B or zeros(dims, X.dtype), over, epsilon);"
     "y = y if inside else tensor(y, Scale) * Scale + B;"
     "y if outputs == 1 else [y, mean(tensor(X, stash_type), over, True),"
     "                        rsqrt(variance(tensor(X, stash_type), over, True) + epsilon)]"},
    {"RMSNormalization", 23, "X, scale; axis=-1, epsilon=1e-05, stash_type=1",
     "over = range(axis_of(axis, X.ndim), X.ndim); dims = X.shape[axis:];"
     "nn.rms_norm(X, scale, over, epsilon) if fits_axes(scale) else "
     "tensor(nn.rms_norm(X, ones(dims, X.dtype), over, epsilon), scale) * scale"},
    // ONNX Runtime's, though it is in the standard domain.
    {"SimplifiedLayerNormalization", 1, "X, scale; axis=-1, epsilon=1e-05, stash_type=1",
     "y = RMSNormalization(X, scale, axis=axis, epsilon=epsilon);"
     "over = range(axis_of(axis, X.ndim), X.ndim);"
     "y if outputs == 1 else [y, rsqrt(mean(square(tensor(X, stash_type)), over, True) + "
     "epsilon)]"},
    {"MeanVarianceNormalization", 9, "X; axes=None, epsilon=1e-09",
     "x = widen(X); axes = axes or [0, 2, 3];"
     "tensor((x - mean(x, axes, True)) / (std(x, axes, True) + epsilon), X)"},
    {"LpNormalization", 1, "X; axis=-1, p=2",
     "x = widen(X);"
     "norm = sqrt(sum(x * x, [axis], True)) if choice(p, 1, 2) else sum(abs(x), [axis], True);"
     "tensor(where(norm == 0, 0, x / norm), X)"},
    {"LRN", 1, "X; size, alpha=0.0001, beta=0.75, bias=1.0",
     "x = widen(X); rows = reshape(x * x, [x.shape[0], 1, x.shape[1], volume(x.shape[2:])]);"
     "near = nn.avg_pool2d(rows, [size, 1], [1, 1], [(size - 1) // 2, 0, size // 2, 0],"
     "                     count_include_pad=True);"
     "tensor(x / (bias + alpha * reshape(near, x.shape)) ** beta, X)"},

    {"NegativeLogLikelihoodLoss", 12, "X, target, weight=None; ignore_index=None, reduction='mean'",
     "x = widen(X); target = tensor(target);"
     "used = ignore_index != None and target != ignore_index or None;"
     "at = where(used, target, 0) if used else target;"
     "w = take(widen(weight), at, 0, 'raise') if weight else ones(at.shape, x.dtype);"
     "loss = -reshape(gather_elements(x, Unsqueeze(at, [1]), 1), at.shape) * w;"
     "loss, w = each(where(used, v, 0) if used else v, v=[loss, w]);"
     "kind = choice(reduction, 'none', 'sum', 'mean');"
     "tensor(loss if kind == 0 else sum(loss) if kind == 1 else sum(loss) / sum(w), X)"},
    {"SoftmaxCrossEntropyLoss", 12, "X, labels, weights=None; ignore_index=None, reduction='mean'",
     "logs = nn.log_softmax(X, 1);"
     "[NegativeLogLikelihoodLoss(logs, labels, weights, ignore_index=ignore_index,"
     "                           reduction=reduction), logs]"},
};
ONNX_FAMILY(norm, rows);
