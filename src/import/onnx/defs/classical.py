"""The linear models and support vector machines of ai.onnx.ml, and what all its models share.

The specification says little of models with two classes. These do what ONNX Runtime does.
"""


def feature_rows(x, like=float32):
    """A matrix with a row for each sample. A vector is one sample."""
    assert x.ndim > 0, "the input must have at least one dimension"
    x = as_tensor(x, like)
    return R.reshape(x, [1] + x.shape if x.ndim == 1 else [x.shape[0], prod(x.shape[1:])])


def matrix_of(numbers, rows):
    assert rows > 0 and len(numbers) % rows == 0, "the coefficients do not fill their rows"
    return R.reshape(to_float32(numbers), [rows, len(numbers) // rows])


def pick_labels(labels, positions):
    return R.take(labels, as_tensor(positions), 0, "raise")


def probit(p):
    """The normal quantile, by Winitzki's approximation of the inverse of erf."""
    x = 2 * p - 1
    log = R.log((1 - x) * (1 + x))
    middle = 2 / (3.14159 * 0.147) + 0.5 * log
    size = R.sqrt(R.sqrt(middle * middle - log * (1 / 0.147)) - middle)
    return R.where(x < 0, -size, size) * sqrt(2)


def transform_name(kind):
    names = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
    return names[option_index(kind, *names, *range(5)) % 5]


def transform_scores(y, kind):
    """Only PROBIT changes a lone score."""
    kind = transform_name(kind)
    if kind == "PROBIT":
        return probit(y)
    if kind == "NONE" or y.shape[1] == 1:
        return y
    if kind == "SOFTMAX_ZERO":
        peak = R.max(y, [1], True)
        shares = R.where(R.abs(y) > 1e-7, R.exp(y - peak), y * R.exp(-peak))
        return shares / R.sum(shares, [1], True)
    return R.sigmoid(y) if kind == "LOGISTIC" else R.nn.softmax(y)


def both_classes(y, kind, is_probability):
    """The scores of two classes from a column that holds the second's."""
    kind = transform_name(kind)
    if kind == "LOGISTIC":
        return R.sigmoid(Concat(-y, y, axis=1))
    y = Concat(1 - y if is_probability else -y, y, axis=1)
    return probit(y) if kind == "PROBIT" else y


# ---- Linear models.


def linear_scores(X, coefficients, intercepts, count):
    y = feature_rows(X) @ matrix_transpose(matrix_of(coefficients, count))
    return add_given(y, to_float32(intercepts or None))


@operator(1, "ai.onnx.ml")
def LinearRegressor(X, *, coefficients, intercepts=[], targets=1, post_transform="NONE"):
    y = linear_scores(X, coefficients, len(intercepts) == targets and intercepts, targets)
    return transform_scores(y, post_transform)


@operator(1, "ai.onnx.ml")
def LinearClassifier(
    X,
    *,
    coefficients,
    intercepts=[],
    classlabels_ints=None,
    classlabels_strings=None,
    multi_class=0,
    post_transform="NONE",
):
    labels = list_of_labels(classlabels_ints, classlabels_strings)
    y = linear_scores(X, coefficients, intercepts, len(intercepts) or labels.shape[0])
    if y.shape[1] > 1:
        return [pick_labels(labels, R.argmax(y, 1)), transform_scores(y, post_transform)]
    best = index_axis(y, 1, 0) > 0
    if labels.shape[0] == 2:
        return [pick_labels(labels, best), both_classes(y, post_transform, True)]
    labels = strings(["0", "1"]) if classlabels_strings else arange(2)
    return [pick_labels(labels, best), transform_scores(y, post_transform)]


# ---- Support vector machines.


def squared_distances(a, b):
    """Between the rows of two matrices. Differences are taken first, so nothing cancels."""
    return R.sum(R.square(Unsqueeze(a, [2]) - matrix_transpose(b)), [1])


def kernel_values(x, vectors, kind, params):
    option_index(kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    gamma, offset, degree = params or [0.0, 0.0, 0.0]
    if kind == "RBF":
        return R.exp(
            squared_distances(R.reshape(x, [x.shape[0], vectors.shape[1]]), vectors) * -gamma
        )
    y = x @ matrix_transpose(vectors)
    if kind == "LINEAR":
        return y
    y = y * gamma + offset
    return R.tanh(y) if kind == "SIGMOID" else Pow(y, to_float32(degree))


@operator(1, "ai.onnx.ml")
def SVMRegressor(
    X,
    *,
    coefficients,
    rho,
    support_vectors=None,
    n_supports=0,
    kernel_type="LINEAR",
    kernel_params=None,
    one_class=0,
    post_transform="NONE",
):
    """ONNX Runtime ignores `post_transform` here."""
    x = feature_rows(X)
    if n_supports:
        x = kernel_values(x, matrix_of(support_vectors, n_supports), kernel_type, kernel_params)
    y = linear_scores(x, coefficients, rho[:1], 1)
    return R.where(y > 0, to_float32(1), -1) if one_class else y


def pair_scores(kernels, coefficients, counts, pairs):
    """Row r of the coefficients sets each vector's class against the r-th of the other classes."""
    others = len(counts) - 1
    weights = matrix_transpose(matrix_of(coefficients, others))
    if others == 1:
        return kernels @ weights
    parts = zip(split_by_sizes(kernels, 1, counts), split_by_sizes(weights, 0, counts))
    sums = Concat(*[own @ weight for own, weight in parts], axis=1)
    first = Gather(sums, as_tensor([i * others + j - 1 for i, j in pairs]), axis=1)
    return first + Gather(sums, as_tensor([j * others + i for i, j in pairs]), axis=1)


def pair_table(wins, count):
    """[row, i, j] is the share of class i against class j, from those of the pairs with i < j."""
    i = vector_on_axis(arange(count), 0, 2)
    j = vector_on_axis(arange(count), 1, 2)
    low = R.minimum(i, j)
    pair = low * (2 * count - 1 - low) // 2 + R.maximum(i, j) - low - 1
    shares = R.take(wins, pair, 1, "clip")
    return R.where(i == j, 0, R.where(i < j, shares, 1 - shares))


def coupled_probabilities(wins, count):
    shares = pair_table(clamp(wins, 1e-7, 1 - 1e-7), count)
    diagonal = Unsqueeze(R.sum(R.square(shares), [1]), [2])
    on_diagonal = vector_on_axis(arange(count), 0, 2) == arange(count)
    return R.relaxc.simplex_minimum(
        R.where(on_diagonal, diagonal, -shares * matrix_transpose(shares))
    )


@operator(1, "ai.onnx.ml")
def SVMClassifier(
    X,
    *,
    coefficients,
    rho,
    support_vectors=None,
    vectors_per_class=[],
    kernel_type="LINEAR",
    kernel_params=None,
    prob_a=None,
    prob_b=None,
    classlabels_ints=None,
    classlabels_strings=None,
    post_transform="NONE",
):
    labels = list_of_labels(classlabels_ints, classlabels_strings)
    count = labels.shape[0]
    if not sum(vectors_per_class):
        y = linear_scores(X, coefficients, rho[:1], count)
        best = R.argmax(y, 1)
        if count == 2:
            peak = R.max(y, [1])
            best = R.where(peak >= 0.5 if extremes(coefficients)[0] >= 0 else peak > 0, 1, best)
        return [pick_labels(labels, best), transform_scores(y, post_transform)]
    assert len(vectors_per_class) == count, "vectors_per_class must have an item for each class"
    vectors = matrix_of(support_vectors, sum(vectors_per_class))
    kernels = kernel_values(feature_rows(X), vectors, kernel_type, kernel_params)
    pairs = [[i, j] for i in range(count) for j in range(i + 1, count)]
    y = pair_scores(kernels, coefficients, vectors_per_class, pairs) + to_float32(rho)
    best = R.argmax(R.sum(pair_table(to_float32(y > 0), count), [2]), 1)
    if prob_a:
        y = coupled_probabilities(R.sigmoid(-(y * to_float32(prob_a) + to_float32(prob_b))), count)
    elif count == 2:
        scores = both_classes(y, post_transform, post_transform != "NONE")
        return [pick_labels(labels, best), scores]
    return [pick_labels(labels, best), transform_scores(y, post_transform)]
