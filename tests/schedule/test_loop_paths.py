"""The paths of loops that are no products: each gives NumPy's result, and is taken where it should be."""

import numpy as np
import pytest
from explained import graph, leaves, only_step, operators, schedules, steps
from onnx_support import assert_agrees, normal, parse_model
from test_schedules import TARGETS

import relaxc

each_target = pytest.mark.parametrize(
    "target", [TARGETS[0], *(pytest.param(t, marks=pytest.mark.full) for t in TARGETS[1:])]
)


def built(results, target, **inputs):
    return relaxc.build(graph(f"({', '.join(results)},)", **inputs), target=target)["main"]


def assert_equal(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


# ---- Functions and conversions.

SPECIAL = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 1e-45, -1e-40, 3e38, 2**17, 2**23 - 0.5, 2**31]


def floats():
    """Of every size, dense near the ends of the functions' pieces, and next to multiples of pi / 2."""
    any_bits = np.random.default_rng(0).integers(0, 2**32, 20001, np.uint32).view(np.float32)
    parts = SPECIAL, any_bits, np.linspace(-3, 3, 12001), np.arange(90000) * np.pi / 2
    return np.concatenate(parts, dtype=np.float32)


@each_target
def test_elementary_functions(target):
    exact = ["floor", "ceil", "trunc"]
    close = ["log", "relaxc.log1p", "relaxc.expm1", "sin", "cos", "tan", "asin", "acos", "atan"]
    x = floats()
    results = built([f"R.{name}(x)" for name in exact + close], target, x=("n",))(x)
    for name, got in zip(exact + close, results, strict=True):
        with np.errstate(all="ignore"):
            want = getattr(np, name.removeprefix("relaxc."))(x.astype(float)).astype(np.float32)
        np.testing.assert_allclose(got, want, rtol=0 if name in exact else 1e-6, err_msg=name)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), name)


@each_target
def test_conversions_masks_and_quotients(target):
    x = floats()
    edges = np.array([0, 1, -1, 2, -3, 7, 2**31 - 1, -(2**31), 2**31 - 2], np.int32)
    a, b = (np.resize(v.ravel(), x.shape) for v in np.meshgrid(edges, edges))
    results = [
        "R.astype(x, 'float16')",
        "R.astype(x, 'int64')",
        "R.divide(a, b)",
        "R.logical_xor(R.less(a, b), flag)",
        "R.less(R.astype(a, 'int64'), wide)",
    ]
    types = {"a": "int32", "b": "int32", "flag": "bool", "wide": "int64"}
    main = built(results, target, x=("n",), **{name: ("n", t) for name, t in types.items()})
    with np.errstate(all="ignore"):
        whole = np.where(np.abs(x) < 2**63, x, 0).astype(np.int64)
        whole[x >= 2**63], whole[x <= -(2**63)] = 2**63 - 1, -(2**63)
        quotient = np.where(b == 0, 0, a / b).astype(np.int64).astype(np.int32)
        wanted = x.astype(np.float16), whole, quotient, (a < b) ^ (x > 0), a < whole
        assert_equal(main(x, a, b, x > 0, whole), wanted)


def test_comparing_wide_data_takes_half_the_lanes():
    for dtype, lanes in ("int64", 4), ("int32", 8):
        step = only_step(graph("R.less(x, y)", x=(99, dtype), y=(99, dtype)))
        assert step["vectors"] == f"{lanes} lanes"


# ---- Short axes, transposes, columns and margins.


@each_target
def test_moves_and_columns_at_every_remainder(target):
    inputs = {f"x{k}": ("n", k) for k in (2, 3, 4)} | {"bytes": ("n", 3, "uint8"), "y": ("m", "n")}
    short = list(inputs)[:-1]
    results = [
        *(f"R.permute_dims({name})" for name in inputs),
        *(f"R.repeat(y, {k}, axis=1)" for k in (2, 3, 4)),
        "R.sum(y, axis=0)",
        "R.cumsum(y, axis=0, exclusive=True)",
        "R.argmax(x4, axis=1)",
        "R.nn.pad(y, [1, 0, 3, 2], 'reflect')",
        "R.nn.pad(y, [0, 0, 0, 9], 'circular')",
        "R.eye_like(y, 3)",
    ]
    main = built(results, target, **inputs)
    rng = np.random.default_rng(0)
    for m, n in (1, 1), (7, 8), (9, 7), (40, 67), (300, 600), (3, 20011):
        xs = [rng.integers(0, 99, (n, inputs[name][1])) for name in short]
        xs = [
            x.astype("uint8" if name == "bytes" else "float32")
            for name, x in zip(short, xs, strict=True)
        ]
        y = rng.integers(0, 99, (m, n)).astype(np.float32)
        wanted = [
            *(x.T for x in (*xs, y)),
            *(y.repeat(k, 1) for k in (2, 3, 4)),
            y.sum(0),
            y.cumsum(0) - y,
            xs[2].argmax(1),
            np.pad(y, [(1, 0), (3, 2)], "reflect"),
            np.pad(y, [(0, 0), (0, 9)], "wrap"),
            np.eye(m, n, 3, np.float32),
        ]
        assert_equal(main(*xs, y), wanted)


@pytest.mark.parametrize(
    ("body", "shape", "key", "wanted"),
    [
        ("R.permute_dims(x)", ("m", "n"), "schedule", "transpose"),
        ("R.permute_dims(x)", (3, "n"), "stores", "interleaved"),
        ("R.permute_dims(x)", (5, "n"), "stores", None),
        ("R.sum(x, axis=0)", (512, 512), "width", "8 vectors"),
        ("R.sum(x, axis=0)", (4, 512), "width", None),
        ("R.cumsum(x, axis=0)", (64, 64), "vectors", "8 lanes"),
        ("R.cumsum(x, axis=1)", (64, 64), "vectors", None),  # each turn reads the one before
    ],
)
def test_path(body, shape, key, wanted):
    assert steps(graph(body, x=shape))[-1].get(key) == wanted


def test_an_index_that_serves_a_whole_row_is_still_checked():
    main = built(
        ["R.take(x, at, axis=0)", "R.take(x, at, axis=1)"], "native", x=("m", "n"), at=(2, "int64")
    )
    x = normal(5, 20)
    assert_equal(main(x, np.array([4, -5])), (x[[4, -5]], x[:, [4, -5]]))
    for shape in (5, 20), (20, 5):
        with pytest.raises(relaxc.Error, match="out of range"):
            main(normal(*shape), np.array([0, 5]))


def test_a_resize_locates_each_position_once_and_outside_its_band():
    found = steps(graph("R.image.resize2d(x, (300, 500))", x=(1, 3, 224, 224)))
    assert [step["nest"] for step in found if "nest" in step].count("index") == 4


@pytest.mark.parametrize(
    ("channels", "points", "transposes"), [(32, 40, 2), (3, 40, 0), (32, 2, 0)]
)
def test_dense_sampling_goes_through_vectors_of_channels(channels, points, transposes):
    module = graph("R.image.grid_sample(x, at)", x=(1, channels, 40, 40), at=(1, 2, points, points))
    assert schedules(leaves(steps(module))).count("transpose") == transposes


@pytest.mark.parametrize(("size", "stride", "nests"), [(5, 1, 2), (3, 1, 1), (5, 5, 1)])
def test_windows_that_overlap_much_are_pooled_by_axis(size, stride, nests):
    body = f"R.nn.max_pool2d(x, {size}, {stride}, layout='NHWC')"
    assert len(leaves(steps(graph(body, x=(1, 40, 40, 16))))) == nests


# ---- Across operators.

GROUP_NORM = """g (float[b, 24, h, w] x, float[{groups}] gain, float[{groups}] shift) => (float[b, 24, ?, ?] y)
    <int64[3] rows = {{0, {groups}, -1}}> {{
    a = MaxPool<kernel_shape = [2, 2]>(x)  s = Shape(a)  r = Reshape(a, rows)
    n = InstanceNormalization(r, gain, shift)  u = Reshape(n, s)
    y = MaxPool<kernel_shape = [2, 2]>(u)
}}"""


@pytest.mark.parametrize(("groups", "whole_channels"), [(4, True), (16, False)])
def test_an_exported_group_norm_keeps_channels_last(tmp_path, groups, whole_channels):
    model = parse_model(GROUP_NORM.format(groups=groups))
    (path := tmp_path / "norm.onnx").write_bytes(model.SerializeToString())
    names = sum(operators(relaxc.load(path)), [])
    assert ("group_norm" in names) == whole_channels
    assert names.count("permute_dims") == (2 if whole_channels else 4)
    feed = {"x": normal(2, 24, 9, 7) + 3, "gain": normal(groups), "shift": normal(groups) ** 2}
    assert_agrees(model, feed)


@pytest.mark.parametrize(("n", "stored"), [(1 << 16, True), (1 << 22, False)])
def test_a_table_of_sines_is_stored_unless_it_is_huge(n, stored):
    module = graph(f"x + R.sin(R.astype(R.arange({n}), 'float32'))", x=(n,))
    assert ("sin" not in sum(operators(module), [])) == stored


def test_planes_become_pixels_outside_their_band():
    body = "y = R.image.resize2d(R.exp(x), (64, 64)); R.nn.conv2d(y, w, padding=1)"
    found = steps(graph(body, x=(1, 3, 50, 50), w=np.ones((16, 3, 3, 3), np.float32)))
    assert "pad" in [step.get("nest") for step in found]
