"""The operators of ai.onnx.ml against ONNX Runtime, and strings and maps at a session's edge."""

import itertools
import pickle
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from onnx_support import assert_agrees, assert_same, ints, make_model, normal, reference

import relaxc
from relaxc._edge import with_edge

TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
MODES = [f"BRANCH_{test}" for test in "LEQ LT GTE GT EQ NEQ".split()]
# Features and thresholds come from one short list, so that they are often equal.
LEVELS = [-np.inf, -2.5, -1e-45, -0.0, 0.0, 1e-45, 0.1, 1.0, 2.0, 3.0, np.inf]
CASES = []


def model_of(op, *inputs, outputs=1, opset=3, **attributes):
    feed = {f"x{at}": x for at, x in enumerate(inputs)}
    names = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(op, list(feed), names, domain="ai.onnx.ml", **attributes)
    shapes = {"x0": ["n", *inputs[0].shape[1:]]} if inputs[0].ndim > 1 else None
    return make_model([node], feed, names, shapes=shapes, ml_opset=opset), feed


def case(op, *inputs, **options):
    outputs = 2 if op.endswith("Classifier") else 1
    CASES.append(pytest.param(*model_of(op, *inputs, outputs=outputs, **options), id=op))


def floats(*shape):
    return normal(*shape).ravel().tolist()


def words(*items):
    return np.array(items, object)


def features(rows, dtype=np.float32):
    return np.random.default_rng(rows).choice([*LEVELS, np.nan], (rows, 4)).astype(dtype)


def trees(kind, count, depth, targets_of, modes=MODES, positive=False):
    """Uneven trees as attributes. `targets_of(tree, rng)` lists those that a leaf has weights for."""
    rng, nodes, weights = np.random.default_rng([count, depth]), [], []

    def grow(tree, first, left):
        at = len(nodes)
        nodes.append((tree, at - first, "LEAF", 0, 0.0, 0, 0, 0))
        if left and rng.random() < 0.8:
            test = str(rng.choice(modes)), int(rng.integers(4)), float(rng.choice(LEVELS))
            children = grow(tree, first, left - 1), grow(tree, first, left - 1)
            nodes[at] = (tree, at - first, *test, int(rng.integers(2)), *children)
        else:
            for target in targets_of(tree, rng):
                weight = rng.random() / count if positive else rng.normal()
                weights.append((tree, at - first, int(target), weight))
        return at - first

    for tree in range(count):
        grow(tree, len(nodes), depth)
    fields = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names = [f"nodes_{name}" for name in [*fields.split(), "falsenodeids"]]
    names += [f"{kind}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def first(tree, rng):
    return [0]


def some_of_three(tree, rng):
    return rng.permutation(3)[: rng.integers(1, 3)]


def in_turn(tree, rng):
    return [tree % 3]


# ---- Trees.
rows = features(70)
for mode in MODES:
    case("TreeEnsembleRegressor", rows, n_targets=1, **trees("target", 3, 3, first, [mode]))
for x in features(9, np.float64), rows[:1]:
    case("TreeEnsembleRegressor", x, n_targets=1, **trees("target", 9, 11, first))
for aggregate, count in itertools.product(["SUM", "AVERAGE", "MIN", "MAX"], [1, 11]):
    options = {"aggregate_function": aggregate, "base_values": floats(3), "n_targets": 3}
    case("TreeEnsembleRegressor", rows, **options, **trees("target", count, 3, some_of_three))
doubles = trees("target", 4, 4, first)
for name in "nodes_values", "target_weights":
    doubles[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(doubles.pop(name)))
case("TreeEnsembleRegressor", features(20, np.float64), n_targets=1, **doubles)
few = rows[:12]
for transform in TRANSFORMS:
    options = {"post_transform": transform}
    forest = trees("target", 2, 3, first, positive=True)
    case("TreeEnsembleRegressor", few, n_targets=1, **options, **forest)
    forest = trees("class", 10, 2, in_turn, positive=True)
    case("TreeEnsembleClassifier", few, classlabels_strings=["a", "b", "é"], **options, **forest)
    for positive, base in itertools.product([False, True], [None, [0.1], [0.1, 0.2]]):
        options = {"post_transform": transform, "base_values": base, "classlabels_int64s": [4, 7]}
        for targets in first, lambda tree, rng: [1], lambda tree, rng: [0, 1]:
            forest = trees("class", 2, 3, targets, positive=positive)
            if transform != "PROBIT" or targets is not first:  # see LinearClassifier, below
                case("TreeEnsembleClassifier", few, **options, **forest)
for base in None, floats(3):
    forest = trees("class", 1, 5, some_of_three)
    case("TreeEnsembleClassifier", rows, classlabels_int64s=[5, 3, 9], base_values=base, **forest)
whole = np.arange(-8, 8).reshape(4, 4) // 2
case("TreeEnsembleClassifier", whole, classlabels_int64s=[5, 3, 9], **trees("class", 6, 3, in_turn))
for dtype, nan_passes in itertools.product([np.float32, np.float64], [0, 1]):
    members = np.array([3, 0, 1, np.nan, 2, -2, np.nan], dtype)
    case(
        "TreeEnsemble",
        np.floor(features(40, dtype)),
        opset=5,
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.uint8([6, 1, 6])),
        nodes_featureids=[0, 1, 2],
        nodes_splits=numpy_helper.from_array(np.array([0, 1, 0], dtype)),
        nodes_missing_value_tracks_true=[nan_passes] * 3,
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        membership_values=numpy_helper.from_array(members),
        leaf_targetids=[0, 1, 0, 1, 1],
        leaf_weights=numpy_helper.from_array(normal(5, dtype=dtype)),
    )

# ---- Linear models and support vector machines.
x = normal(9, 4)
for transform in TRANSFORMS:
    options = {"post_transform": transform}
    for n in 1, 3:
        options |= {"coefficients": (normal(n * 4) / 20).tolist(), "intercepts": [0.5] * n}
        case("LinearRegressor", x, targets=n, **options)
        if n > 1 or transform != "PROBIT":  # there ONNX Runtime leaves half of the scores unwritten
            case("LinearClassifier", x * 9, classlabels_ints=[4, 7, 2][: max(n, 2)], **options)
    for n, calibrated in itertools.product([2, 4], [False, True]):
        if n == 2 and transform == "PROBIT" and not calibrated:  # likewise
            continue
        pairs, counts = n * (n - 1) // 2, [2, 3, 1, 2][:n]
        case(
            "SVMClassifier",
            x,
            classlabels_strings=list("abcd"[:n]),
            kernel_type="RBF",
            kernel_params=[0.2, 0.0, 3.0],
            vectors_per_class=counts,
            support_vectors=floats(sum(counts), 4),
            coefficients=floats(n - 1, sum(counts)),
            rho=(normal(pairs) / 9).tolist(),
            prob_a=floats(pairs, 1) if calibrated else None,
            prob_b=floats(1, pairs) if calibrated else None,
            post_transform=transform,
        )
case("LinearRegressor", x[0], coefficients=floats(4))
case(
    "LinearClassifier", whole, coefficients=floats(8), intercepts=floats(2), classlabels_ints=[1, 0]
)
for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "n_supports": 5}
    options |= {"support_vectors": floats(5, 4), "one_class": int(kernel == "RBF")}
    case("SVMRegressor", x, coefficients=floats(5), rho=[0.1], **options)
linear = {"rho": [0.1], "kernel_params": [0.0] * 3}
case("SVMRegressor", x, coefficients=floats(4), n_supports=0, post_transform="PROBIT", **linear)
for n in 2, 3:
    case("SVMClassifier", x, coefficients=floats(n, 4), classlabels_ints=[4, 7, 2][:n], **linear)

# ---- Preprocessing.
text = words("b", "?", "a", "é", "")
for data in x, x[0], normal(2, 3, 4), words("a", "b", "c", "d"):
    case("ArrayFeatureExtractor", data, ints(3, 0, 0).reshape(3, 1))
case("Binarizer", x, threshold=0.25)
case("FeatureVectorizer", x[0], normal(1, 2), inputdimensions=[3, 5])
case("FeatureVectorizer", whole, inputdimensions=[4])
case("Imputer", rows, imputed_value_floats=floats(4), replaced_value_float=np.nan)
case("Imputer", rows, imputed_value_floats=[7.0])
case("Imputer", whole, imputed_value_int64s=[9, 8, 7, 6], replaced_value_int64=-1)
for norm, data in itertools.product(["MAX", "L1", "L2"], [x * (x[:, :1] > 0), whole, x[0]]):
    case("Normalizer", data, norm=norm)
for data in x, whole, x[0], x.astype(float), normal(2, 4, 3):
    case("Scaler", data, offset=floats(4), scale=floats(4, 1))
case("Scaler", x, offset=[1.0], scale=[3.0])
for data in whole, whole.astype(np.float32) + 0.5:
    case("OneHotEncoder", data, cats_int64s=[2, -1, 0])
case("OneHotEncoder", ints(2, 0), cats_int64s=[2, -1, 0], zeros=0)
case("OneHotEncoder", text, cats_strings=["é", "a", ""])
for data in text, whole:
    case("CategoryMapper", data, cats_strings=["a", "b", "a"], cats_int64s=[2, 0, 1])
    case("LabelEncoder", data, opset=1, classes_strings=["b", "a"], default_int64=7)
columns = {"strings": ["a", "é", "b"], "int64s": [3, -1, 0], "floats": [0.0, np.nan, 0.1]}
for (keys, data), values in itertools.product(
    zip(columns, [text, whole, few], strict=True), columns
):
    table = {f"keys_{keys}": columns[keys], f"values_{values}": columns[values]}
    case("LabelEncoder", data, opset=4, **table)
case(
    "LabelEncoder", whole, opset=2, keys_int64s=[1, 2], values_floats=[5.0, 6.0], default_float=2.0
)
case("ZipMap", x, classlabels_int64s=[4, 2, -1, 2**40])
case("ZipMap", x[0], classlabels_strings=['"', "\\", "\n", "é"])


@pytest.mark.parametrize(("model", "feed"), CASES)
def test_interpreted(model, feed):
    assert_agrees(model, feed, interpret=True, atol=1e-4)


@pytest.mark.full
@pytest.mark.parametrize(("model", "feed"), CASES)
def test_compiled(model, feed):
    assert_agrees(model, feed, atol=1e-4)


# ---- Pipelines, and the session's edge.


def pipeline(text):
    header = '<ir_version: 10, opset_import: ["": 19, "ai.onnx.ml": 4]>'
    return onnx.parser.parse_model(header + text.replace("ml.", "ai.onnx.ml."))


LABELLED = """g (string[n, 2] x) => (string[n] label, seq(map(string, float)) maps, float[n, 2] p)
    <int64[2] flat = {-1, 6}> {
  hot = ml.OneHotEncoder<cats_strings = ["red", "green", "yes"]>(x)
  rows = Reshape(hot, flat)
  found, p = ml.LinearClassifier<classlabels_strings = ["no", "yes"], post_transform = "SOFTMAX",
    coefficients = [1.0, 2.0, 3.0, 0.0, 1.0, 0.0, 2.0, 0.5, 0.0, 0.0, 0.25, 3.0],
    intercepts = [0.5, 0.0]>(rows)
  label = Identity(found)
  maps = ml.ZipMap<classlabels_strings = ["no", "yes"]>(p)
}"""


def test_a_session_takes_and_gives_strings_and_maps():
    model = pipeline(LABELLED)
    ours, theirs = relaxc.InferenceSession(model.SerializeToString()), reference(model)
    table = [["red", "yes"], ["blue", "green"], ["green", "red"]]
    for session in ours, pickle.loads(pickle.dumps(ours)):
        for x in np.array(table, object), np.array(table):
            assert_same(session.run(None, {"x": x}), theirs.run(None, {"x": x}))
    assert ours.get_modelmeta().custom_metadata_map == {}
    with pytest.raises(relaxc.Error, match="input 'x': expected strings, not float32"):
        ours.run(None, {"x": normal(3, 2)})


def test_maps_have_sorted_keys_whatever_the_rank_of_the_scores():
    model = pipeline("""g (float[n, 1, 3] x) => (seq(map(int64, float)) maps) {
      scores = Squeeze(x)
      maps = ml.ZipMap<classlabels_int64s = [5, -1, 3]>(scores)
    }""")
    ours, theirs = relaxc.InferenceSession(model.SerializeToString()), reference(model)
    for x in normal(1, 1, 3), normal(2, 1, 3):
        found, wanted = (
            [[*row.items()] for row in s.run(None, {"x": x})[0]] for s in (ours, theirs)
        )
        assert found == wanted


def test_strings_as_attributes_of_constants():
    model = pipeline("""g (string[n] x) => (bool[n] blank, string[m] distinct) {
      none = Constant<value_string = "">()
      more = Constant<value_strings = ["z", "b"]>()
      blank = Equal(x, none)
      all = Concat<axis = 0>(x, more)
      distinct = Unique<sorted = 0>(all)
    }""")
    feed = {"x": words("c", "", "b", "c")}
    ours = relaxc.InferenceSession(model.SerializeToString())
    assert_same(ours.run(None, feed), reference(model).run(None, feed))


def test_strings_that_the_model_does_not_mention_stay_apart():
    text = """g (string[n] a, string[n] b) => (bool[n] same, string[m] all) <string[1] c = {"c"}> {
      same = Equal(a, b)
      all = Concat<axis = 0>(a, c, b)
    }"""
    feed = {"a": words("p", "q", "c"), "b": words("p", "r", "c")}
    assert_agrees(pipeline(text), feed, interpret=True)


@pytest.mark.parametrize(
    ("port", "node", "value", "expected"),
    [
        (
            "string, float",
            'DictVectorizer<string_vocabulary = ["a", "c"]>',
            {"c": 2, "z": 1},
            np.float32([0, 2]),
        ),
        ("string, float", 'DictVectorizer<string_vocabulary = ["a"]>', {}, np.float32([0])),
        ("int64, double", "DictVectorizer<int64_vocabulary = [7, -1]>", {-1: 0.1}, [0, 0.1]),
        ("string, int64", 'DictVectorizer<string_vocabulary = ["a"]>', {"a": 3**38}, [3**38]),
        ("int64, string", "DictVectorizer<int64_vocabulary = [7, -1]>", {7: "z"}, words("z", "")),
        ("int64, float", "CastMap", {5: 1.5, 2: -2.5}, np.float32([-2.5, 1.5])),
        (
            "int64, float",
            'CastMap<map_form = "SPARSE", max_map = 3>',
            {1: 2},
            np.float32([0, 2, 0]),
        ),
    ],
)
def test_a_map_as_an_input(port, node, value, expected):
    model = pipeline(f"g (map({port}) x) => (float y) {{ y = ml.{node}(x) }}")
    model.graph.output[0].ClearField("type")
    (actual,) = relaxc.backend.prepare(model, interpret=True).run({"x": value})
    assert_same(actual, np.asarray(expected)[None], rtol=0, atol=0)


def test_a_forest_serves_any_number_of_rows():
    forest = trees("class", 21, 11, in_turn)
    model, _ = model_of(
        "TreeEnsembleClassifier", rows, outputs=2, classlabels_int64s=[5, 3, 9], **forest
    )
    assert_agrees(model, *({"x0": features(n)} for n in (1, 63, 64, 65, 700)))


def test_a_boosted_classifier_keeps_one_weight_for_each_leaf():
    def width(targets):
        forest = trees("class", 6, 3, targets)
        model, _ = model_of(
            "TreeEnsembleClassifier", rows, outputs=2, classlabels_int64s=[5, 3, 9], **forest
        )
        module = relaxc.transform.LegalizeOps()(relaxc.parse(model.SerializeToString()))
        return re.search(r"weights: T.Buffer\(\([^,]+, \D*(?:64\()?(\d)", module.script())[1]

    assert (width(in_turn), width(some_of_three)) == ("1", "3")


@pytest.mark.parametrize(("width", "picks"), [(4, False), (40, True), ("k", True)])
def test_features_are_picked_only_if_few_are_used(width, picks):
    x = np.tile(few, 10 if width == 40 else 1)
    model, feed = model_of("TreeEnsembleRegressor", x, n_targets=1, **trees("target", 5, 4, first))
    if width == "k":
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = width
    assert ("R.take" in relaxc.parse(model.SerializeToString()).script()) == picks
    assert_agrees(model, feed, interpret=True)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "tree 0 has no node 5"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 items, where 3 are needed"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "no mode .BRANCH."),
        ({"nodes_featureids": [-1, 0, 0]}, "no feature -1"),
        ({"nodes_featureids": [4, 0, 0]}, "out of (range|bounds)"),
        ({"target_ids": [0, 1]}, "no target or class 1"),
        ({"n_targets": 0}, "number of targets"),
    ],
)
def test_a_malformed_tree_is_refused(change, message):
    model, feed = model_of("TreeEnsembleRegressor", few, **STUMP | change)
    with pytest.raises(relaxc.Error, match=message):
        relaxc.backend.prepare(model, interpret=True).run(feed)


@pytest.mark.parametrize(
    ("column", "lower", "root", "message"),
    [(2, 0, 2, "node 2 points"), (0, 1, 2, "node 2 points"), (0, 0, 3, "tree 0 points")],
)
def test_the_tables_of_a_forest_are_checked(column, lower, root, message):
    text = f"""
@R.function
def main(keys: R.Tensor((1, 2), "uint32")):
    return R.relaxc.forest(keys, R.const([[0, 0, {column}], [0, 1, {lower}], [0, 0, 0]], "uint32"),
                           R.const([4294967295, 4294967295, 7], "uint32"),
                           R.const([[1.0]], "float32"), R.const([[[{root}]], [[0]]], "uint32"), 1, 1)
"""
    with pytest.raises(relaxc.Error, match=message):
        relaxc.parse(text)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Cast<to = 1>(x)", "strings cannot be turned into numbers"),
        ("ml.OneHotEncoder<cats_int64s = [1]>(x)", "strings cannot be compared with numbers"),
        ('ml.OneHotEncoder<cats_strings = ["b"], zeros = 0>(x)', "in no category"),
        ("ml.CastMap(x)", "must be a map"),
        ("Unique(x)", "strings cannot be sorted"),
        ("Size(x) z = CastLike(y, x)", "numbers cannot be turned into strings"),
        ('Shape(x) z = ScatterElements<reduction = "add">(x, y, x)', "cannot be combined"),
    ],
)
def test_misused_strings_are_refused(node, message):
    model = pipeline(f"g (string[n] x) => (float[] y) {{ y = {node} }}")
    with pytest.raises(relaxc.Error, match=message):
        relaxc.backend.prepare(model, interpret=True).run({"x": words("a")})


def test_the_stored_description_of_strings_and_maps_is_still_understood():
    model = relaxc.build(relaxc.load(Path(__file__).parents[1] / "stored/v2/edge.py"))
    call = with_edge(lambda _, args: model["main"](*args), model.metadata, "xp", ["same", "maps"])
    same, maps = call(0, (words("d"), np.float32([[0.25, 0.75]])))
    assert (same.tolist(), maps) == (["c", "d"], [{"no": 0.25, "yes": 0.75}])


def test_blocks_of_rows_go_to_threads():
    model, _ = model_of("TreeEnsembleRegressor", rows, n_targets=1, **trees("target", 9, 4, first))
    kernels = relaxc.parse(model.SerializeToString()).explain()["kernels"]
    steps = [step for k in kernels if "forest" in k["operators"] for step in k["steps"]]
    assert [step["threads"] for step in steps] == ["yes"]
