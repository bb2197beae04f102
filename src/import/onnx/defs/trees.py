"""The ensembles of decision trees of ai.onnx.ml."""


@builtin
def tree_tables(
    x,
    targets,
    combine,
    weights,
    weight_targets,
    weight_treeids=None,
    weight_nodeids=None,
    *,
    nodes_modes,
    nodes_featureids,
    nodes_truenodeids,
    nodes_falsenodeids,
    nodes_missing_value_tracks_true=None,
    nodes_values=None,
    nodes_treeids=None,
    nodes_nodeids=None,
    nodes_splits=None,
    nodes_trueleafs=None,
    nodes_falseleafs=None,
    membership_values=None,
    tree_roots=None,
    nodes_hitrates=None,
    nodes_hitrates_as_tensor=None,
):
    """Gives the sides, the columns, R.relaxc.forest's four tables and steps, and the trees' count.

    A column is twice its feature plus its side, which is 1 if NaN counts as greatest in it. If there
    is a list of sides, the columns are all the features for each in turn. The keywords are the
    operators' attributes. This is written in ../language/builtins_trees.c.
    """


@builtin
def extremes(x):
    """The least and the greatest number in a list or a constant."""


def order_keys(x, nan_is_greatest):
    """Unsigned integers that are in the order of the floats."""
    signed, unsigned = [int32, uint32] if x.dtype == float32 else [int64, uint64]
    bits = R.relaxc.bitcast(x, signed)
    keys = R.where(bits < 0, R.bitwise_not(bits), R.bitwise_xor(bits, lowest(signed)))
    return R.relaxc.bitcast(
        R.where(R.isnan(x), -as_tensor(nan_is_greatest, signed), keys), unsigned
    )


def is_empty_sum(y):
    """R.relaxc.forest gives -0 for a sum of no weights, and for no other."""
    return (y == 0) & (1 / y < 0)


def walk_trees(X, targets, aggregate, base, *weights, **nodes):
    """The combined weights of each row's leaves."""
    x = feature_rows(X, float64 if X.dtype == float64 else float32)
    kind = option_index(aggregate, "AVERAGE", "SUM", "MIN", "MAX", 0, 1, 2, 3) % 4
    combine = ["sum", "sum", "min", "max"][kind]
    sides, columns, links, limits, leaves, trees, steps, count = tree_tables(
        x, targets, combine, *weights, **nodes
    )
    if sides:
        keys = Concat(*[order_keys(x, side) for side in sides], axis=1)
    else:
        picked = R.take(x, as_tensor([column // 2 for column in columns]), 1, "raise")
        keys = order_keys(picked, [column % 2 for column in columns])
    y = R.relaxc.forest(keys, links, limits, leaves, trees, targets, steps, combine)
    total = add_given(y / count if kind == 0 else y, as_tensor(base, y))
    # As in ONNX Runtime, one of several targets gets its base only along with a weight.
    if combine != "sum":
        return R.where(R.isinf(y), 0, total)
    return R.where(is_empty_sum(y), 0, total) if base and targets > 1 else total


@operator(1, "ai.onnx.ml")
def TreeEnsembleRegressor(
    X,
    *,
    n_targets,
    target_ids,
    target_treeids,
    target_nodeids,
    target_weights=None,
    target_weights_as_tensor=None,
    nodes_values=None,
    nodes_values_as_tensor=None,
    base_values=None,
    base_values_as_tensor=None,
    aggregate_function="SUM",
    post_transform="NONE",
    **nodes,
):
    weights = [
        target_weights_as_tensor or target_weights,
        target_ids,
        target_treeids,
        target_nodeids,
    ]
    values = nodes_values_as_tensor or nodes_values
    base = base_values_as_tensor or base_values or None
    y = walk_trees(X, n_targets, aggregate_function, base, *weights, nodes_values=values, **nodes)
    return transform_scores(to_float32(y), post_transform)


@operator(5, "ai.onnx.ml")
def TreeEnsemble(
    X, *, n_targets, leaf_weights, leaf_targetids, aggregate_function=1, post_transform=0, **nodes
):
    y = walk_trees(X, n_targets, aggregate_function, None, leaf_weights, leaf_targetids, **nodes)
    return as_tensor(transform_scores(y, post_transform), X)


@operator(1, "ai.onnx.ml")
def TreeEnsembleClassifier(
    X,
    *,
    class_ids,
    class_treeids,
    class_nodeids,
    class_weights=None,
    class_weights_as_tensor=None,
    nodes_values=None,
    nodes_values_as_tensor=None,
    base_values=None,
    base_values_as_tensor=None,
    classlabels_int64s=None,
    classlabels_strings=None,
    post_transform="NONE",
    **nodes,
):
    labels = list_of_labels(classlabels_int64s, classlabels_strings)
    count = labels.shape[0]
    weights = class_weights_as_tensor or class_weights
    values = nodes_values_as_tensor or nodes_values
    places = [class_ids, class_treeids, class_nodeids]
    y = walk_trees(X, count, "SUM", None, weights, *places, nodes_values=values, **nodes)
    base = as_tensor(base_values_as_tensor or base_values or None, y)
    if count == 2:
        return choose_between_two(y, base, labels, class_ids, weights, post_transform)
    unscored = None if base else is_empty_sum(y)
    y = add_given(y, base)
    best = R.argmax(R.where(unscored, -inf, y) if unscored else y, 1)
    return [pick_labels(labels, best), transform_scores(to_float32(y), post_transform)]


def choose_between_two(y, base, labels, class_ids, weights, transform):
    """Converters give weights to class 0 alone, and mean them as the score of class 1.

    The specification is silent on that and on the other forms, which follow ONNX Runtime.
    """
    least, greatest = extremes(class_ids)
    are_probabilities = least == greatest and extremes(weights)[0] >= 0
    first, second = split_equally(y, 1, 2)
    has_two_bases = base and base.shape[0] == 2
    if has_two_bases and greatest == 1:
        second = first + slice_axis(base, 0, 1, 1)
        first = -second if least == 0 else first
    elif least == 0:
        first = add_given(first, base and slice_axis(base, 0, 0, 1))
    best = index_axis(second if greatest == 1 else first, 1, 0) > (0.5 if are_probabilities else 0)
    if least != greatest and not is_text(labels):
        labels = arange(2)
    if greatest == 1 or has_two_bases:
        scores = transform_scores(to_float32(Concat(first, second, axis=1)), transform)
    else:
        scores = both_classes(to_float32(first), transform, are_probabilities)
    return [pick_labels(labels, best), scores]
