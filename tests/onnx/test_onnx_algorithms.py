"""Operators whose cost depends on the algorithm: each at sizes where a naive one would not finish,
and at the edges of the one that is used."""

import numpy as np
import pytest
from onnx import helper
from onnx_support import assert_agrees, assert_same, ints, make_model, normal, parse_model

import relaxc.backend


def one_node(op, inputs, constants=None, outputs="y", opset=18, shapes=None, **attributes):
    node = helper.make_node(op, [*inputs, *(constants or {})], list(outputs), **attributes)
    return make_model([node], inputs, outputs, opset, constants, shapes)


def interpreted(model, feed):
    return relaxc.backend.prepare(model, interpret=True).run(feed)


# ---- Sequences.


def test_a_loop_stacks_a_million_steps():
    model = parse_model(
        """g (int64 n) => (int64[?] y) {
        y = Loop<body = b (int64 i, bool c) => (bool d, int64 j) { d = Identity(c) j = Neg(i) }>(n, "")
    }"""
    )
    (y,) = relaxc.backend.prepare(model).run({"n": np.array(10**6)})
    np.testing.assert_array_equal(y, -np.arange(10**6))


@pytest.mark.parametrize("length", range(1, 9))
def test_appending_leaves_other_holders_of_a_sequence_alone(length):
    model = parse_model("""g (float[n] x, float[1] a, float[1] b) => (float[?] p, float[?] q, float[?] r) {
        s = SplitToSequence(x)  with_a = SequenceInsert(s, a)  with_b = SequenceInsert(s, b)
        p = ConcatFromSequence<axis = 0>(with_a)  q = ConcatFromSequence<axis = 0>(with_b)
        r = ConcatFromSequence<axis = 0>(s)
    }""")
    assert_agrees(model, {"x": normal(length), "a": normal(1), "b": -normal(1)}, interpret=True)


def test_concat_of_many_parts_whose_lengths_differ():
    feed = {f"x{n}": normal(2, n, 3) for n in range(12)}
    shapes = {name: [2, f"{name}_length", 3] for name in feed}
    model = one_node("Concat", feed, shapes=shapes, axis=-2)
    assert_agrees(model, feed, interpret=True)
    assert "sequence_concat" in relaxc.parse(model.SerializeToString()).script()


# ---- Sorting.

EXTREMES = {
    "float32": [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, -np.nan, 1.5, -1.5],
    "float64": [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, -1e308],
    "int64": [-(2**63), 2**63 - 1, -(2**63) + 1, 2**63 - 2, 0, -1],
    "uint64": [0, 2**63, 2**63 - 1, 2**64 - 1, 1],
}


@pytest.mark.parametrize("interpret", [True, False])
@pytest.mark.parametrize(
    ("dtype", "largest"),
    [("float32", 0), ("float32", 1), ("float64", 1), ("int64", 1), ("uint64", 0)],
)
def test_top_k_is_stable_and_puts_nan_last(dtype, largest, interpret):
    x = np.random.default_rng(0).choice(np.array(EXTREMES[dtype], dtype), (2, 40, 3))
    model = one_node("TopK", {"x": x, "k": ints(1)}, outputs="vi", axis=1, largest=largest)
    prepared = relaxc.backend.prepare(model, interpret=interpret)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, 1, kind="stable")
    for k in 0, 1, 2, 7, 39, 40:
        values, at = prepared.run({"x": x, "k": ints(k)})
        np.testing.assert_array_equal(at, order[:, :k])
        np.testing.assert_array_equal(values, np.take_along_axis(x, order[:, :k], 1))


@pytest.mark.parametrize("center", [0, 1])
def test_suppression_of_many_boxes(center):
    rng = np.random.default_rng(center)
    corner = rng.random((2, 700, 2), np.float32) * 100
    boxes = np.concatenate([corner, corner * (1 - center) + 5 + normal(2, 700, 2) * 3], 2)
    feed = {"b": np.abs(boxes), "s": rng.random((2, 3, 700), np.float32), "k": ints(0)}
    limits = {"overlap": np.float32([0.2]), "least": np.float32([0.3])}
    model = one_node("NonMaxSuppression", feed, limits, center_point_box=center)
    assert_agrees(model, *(feed | {"k": ints(k)} for k in (0, 1, 8, 9, 2**62)))


# ---- Products.


@pytest.mark.parametrize(
    "equation",
    ["ij,jk,kl->il", "ij,kl->ik", "ii,ij,jk,k->", "...ij,...jk,k,l", "i,j,k->kji", "ij,ij,ij->j"],
)
def test_einsum_of_several_operands(equation):
    sizes = dict(i=3, j=4, k=5, l=2)
    terms = [term.replace("...", "l") for term in equation.split("->")[0].split(",")]
    feed = {f"x{at}": normal(*map(sizes.get, term)) + at for at, term in enumerate(terms)}
    (y,) = interpreted(one_node("Einsum", feed, equation=equation), feed)
    assert_same(y, np.einsum(equation, *feed.values()), atol=1e-3)


def test_a_chain_in_einsum_costs_what_its_products_do():
    feed = {name: normal(200, 200) / 14 for name in "abcde"}  # 200**6 terms in one nest
    (y,) = relaxc.backend.prepare(one_node("Einsum", feed, equation="ab,cd,bc,ef,de->af")).run(feed)
    assert_same(y, np.linalg.matrix_power(feed["a"], 5), atol=1e-4)


# ---- Fourier transforms.


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def assert_spectrum(y, wanted, tolerance=2e-6):
    assert np.abs(as_complex(y) - wanted).max() <= tolerance * np.abs(wanted).max()


def test_one_build_transforms_any_length():
    model = one_node("DFT", {"x": normal(2, 1, 2)}, opset=17, shapes={"x": [2, "n", 2]})
    prepared = relaxc.backend.prepare(model)
    for n in 1, 2, 3, 4, 8, 12, 97, 128, 1000, 2**16, 100003:
        x = normal(2, n, 2)
        assert_spectrum(*prepared.run({"x": x}), np.fft.fft(as_complex(x.astype(float))))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("given", "n"), [(6, 6), (256, 256), (700, 512), (600, 1031)])
@pytest.mark.parametrize(
    ("wanted", "parts", "inverse", "onesided"),
    [(np.fft.rfft, 1, 0, 1), (np.fft.ifft, 2, 1, 0), (np.fft.irfft, 2, 1, 1)],
)
def test_each_kind_of_transform(wanted, parts, inverse, onesided, given, n, symbolic):
    feed, length = {"x": normal(given, 2, parts, dtype=np.float64)}, {"n": np.array(n)}
    feed, constants = (feed | length, None) if symbolic else (feed, length)
    model = one_node("DFT", feed, constants, opset=17, axis=0, inverse=inverse, onesided=onesided)
    assert_spectrum(*interpreted(model, feed), wanted(as_complex(feed["x"]), n, 0), 1e-12)


# ---- Windows.


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scales", [(0.25, 0.7), (0.1, 1.3)])
def test_antialiasing_by_constant_scales(mode, scales):
    feed, factors = {"x": normal(1, 2, 20, 10)}, {"scales": np.float32([1, 1, *scales])}
    model = one_node("Resize", feed, factors, mode=mode, antialias=1)
    model.graph.node[0].input.insert(1, "")
    assert_agrees(model, feed, interpret=True)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {"kernel_shape": [5, 7], "pads": [2, 3, 1, 0], "dilations": [2, 1]}),
        ("MaxPool", {"kernel_shape": [7, 7], "strides": [2, 2], "ceil_mode": 1}),
        ("AveragePool", {"kernel_shape": [5, 5], "pads": [2, 1, 2, 2]}),
        ("AveragePool", {"kernel_shape": [3, 3, 3], "pads": [1] * 6, "count_include_pad": 1}),
    ],
)
def test_large_windows_pool_one_axis_at_a_time(op, options):
    feed = {"x": normal(1, 2, *[12, 10, 4][: len(options["kernel_shape"])])}
    assert_agrees(one_node(op, feed, **options), feed, interpret=True)
