"""Products that scale each block of their sum, and --precision fast, against NumPy."""

import itertools

import numpy as np
import pytest
from explained import explain, graph, leaves, lower, steps
from native import random, save_matmul

import relaxc

# On an x86 machine with AVX-512, these differ in their vectors and their dot instructions.
TARGETS = ["native"]
if relaxc.parse("@R.function\ndef f():\n    return ()").explain()["target"].startswith("x86-64-v4"):
    TARGETS.append("x86-64-v3")
each_target = pytest.mark.parametrize("target", TARGETS)


def tiles(module, **options):
    return [step for step in leaves(steps(module, **options)) if "tile" in step]


def row_errors(found, expected):
    return np.abs(found - expected).max(-1) / np.abs(expected).max(-1)


# ---- Block weights.


def rounded_blocks(x, size):
    parts = np.split(x, range(size, x.shape[-1], size), -1)
    peaks = [np.abs(part).max(-1, keepdims=True) for part in parts]
    return np.hstack(
        [np.round(p * (127 / m)) * (m / 127) for p, m in zip(parts, peaks, strict=True)]
    )


@each_target
@pytest.mark.parametrize(
    ("terms", "columns", "size", "bits", "compute", "has_zeros"),
    [
        (192, 128, 32, 4, "int8", False),
        (200, 70, 32, 4, "int8", True),
        (256, 33, 128, 8, "int8", True),
        (70, 16, 10, 2, "int8", False),
        (640, 64, 128, 4, "float32", True),
        (9000, 20, 3000, 4, "float32", False),
        (100, 70, 32, 2, "float32", False),
        (96, 130, 32, 8, "float32", True),
    ],
)
def test_block_products(target, terms, columns, size, bits, compute, has_zeros):
    rng = np.random.default_rng(terms)
    blocks = -(-terms // size)
    codes, zeros = (rng.integers(0, 1 << bits, (n, columns), "uint8") for n in (terms, blocks))
    scales = rng.uniform(-2, 2, (blocks, columns)).astype("float32")
    module = graph(
        f'R.relaxc.block_matmul(x, w, s, {"z" if has_zeros else None}, {size}, {bits}, "{compute}")',
        x=("m", terms),
        w=codes,
        s=scales,
        z=zeros,
    )
    block = np.arange(terms) // size
    w = (codes - (zeros[block] if has_zeros else 1 << bits - 1) * 1.0) * scales[block]
    (step,) = tiles(module, target=target)
    assert step["scales"].startswith("for each") and step["panels"].startswith("uint")
    assert ("codes" in step) == (compute == "float32")
    main = relaxc.build(module, target=target)["main"]
    for rows in 1, 2, 3, 7, 61, 300:
        x = random(rows, terms, seed=rows)
        expected = (rounded_blocks(x, size) if compute == "int8" else x) @ w
        assert row_errors(main(x), expected).max() < 1e-5


@pytest.mark.parametrize(("rows", "is_near"), [(1, True), (2, True), (6, False), (48, False)])
def test_only_low_tiles_fetch_weights_into_the_first_cache(rows, is_near):
    body, codes = 'R.relaxc.block_matmul(x, w, s, compute="int8")', np.ones((320, 128), "uint8")
    script = lower(graph(body, x=(rows, 320), w=codes, s=random(10, 128))).script()
    assert ("prefetch_near" in script) == is_near
    assert ("prefetch_address" in script) != is_near


@pytest.mark.parametrize("compute", ["float32", "int8"])
def test_scheduled_block_products_mean_the_same_to_the_interpreter(cli, tmp_path, compute):
    codes = np.random.default_rng(0).integers(0, 16, (320, 16), "uint8")
    body = f'R.relaxc.block_matmul(x, w, s, compute="{compute}")'
    module, x = graph(body, x=("m", 320), w=codes, s=random(10, 16)), random(18, 320)
    lower(module).save(tmp_path / "model.py")
    np.save(tmp_path / "x.npy", x)
    cli("run", "--interpret", tmp_path / "model.py", tmp_path / "x.npy", "-o", tmp_path)
    w = (codes - 8.0) * random(10, 16).repeat(32, 0)
    expected = (rounded_blocks(x, 32) if compute == "int8" else x) @ w
    assert row_errors(np.load(tmp_path / "output_0.npy"), expected).max() < 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("block_size=0", "block_size must be from 1"),
        ("block_size=16", "the scales and zero points"),
        ("bits=9", "up to 8 bits"),
        ('compute="int16"', "int16 codes"),
        ("summed_axes=3", "summed_axes must be"),
        ("summed_axes=2", "a row for each term"),
    ],
)
def test_block_products_refuse(arguments, message):
    operands = {"x": (3, 64), "w": (64, 8, "uint8"), "s": (2, 8)}
    with pytest.raises(relaxc.Error, match=message):
        graph(f"R.relaxc.block_matmul(x, w, s, {arguments})", **operands)


# ---- --precision fast.


def is_narrowed(module, target="x86-64-v3"):
    return any("int16" in s["tile"] for s in tiles(module, target=target, precision="fast"))


def fast(module, target="native"):
    """Narrowed even where this machine would not gain by it."""
    narrowed = module.apply("ChannelsLast").apply('NarrowProducts("x86-64-v3")')
    assert is_narrowed(module) and "block_matmul" in narrowed.script()
    return relaxc.build(narrowed, target=target)["main"]


@pytest.mark.parametrize(("terms", "columns"), [(64, 64), (129, 65), (512, 200), (1101, 130)])
def test_products_keep_about_eleven_bits(terms, columns):
    w, bias = random(terms, columns) * np.logspace(-1, 0, columns, dtype="float32"), random(columns)
    main = fast(graph("R.matmul(x, w) + b", x=(2, "m", terms), w=w, b=bias))
    for rows in 1, 3, 70:
        x = random(2, rows, terms, seed=rows)
        assert 1e-6 < row_errors(main(x), x.astype("float64") @ w + bias).max() < 1e-3
    assert main(random(2, 0, terms)).shape == (2, 0, columns)


@each_target
@pytest.mark.parametrize("terms", [512, 1100])
def test_no_sum_overflows(target, terms):
    """Each row is parallel to a column, which is where the bound on the sums is reached."""
    shapes = [np.ones(terms), np.eye(terms)[3], np.arange(terms) < 4, random(terms)]
    x = np.array([sign * shape for shape in shapes for sign in (1, -1)], "float32")
    w = np.tile(x.T, 8)
    main = fast(graph("R.matmul(x, w)", x=x.shape, w=w), target)
    assert row_errors(main(x), x @ w).max() < 1e-3


@pytest.mark.parametrize("terms", [200, 1100])
def test_extreme_rows_give_what_float32_gives(terms):
    w, x = random(terms, 80), random(14, terms, seed=1)
    w[5, :3] = 0, 1e-20, -1e-20
    x[0, 5], x[1, -1], x[2, 9], x[3, :2] = np.inf, -np.inf, np.nan, np.inf
    x[4:11] *= np.array([1e17, 1e19, 1e30, 1e-16, 1e-20, 1e-24, 1e-33], "float32")[:, None]
    x[11, 7], x[12] = 1e30, 0
    found = fast(graph("R.nn.leakyrelu(R.matmul(x, w), 0.5)", x=("m", terms), w=w))(x)
    with np.errstate(invalid="ignore"):
        y = (x[:, :, None].astype("float64") * w).sum(1)
    expected, exact = np.maximum(y, y / 2), [0, 1, 2, 3, 12]
    np.testing.assert_array_equal(found[exact], expected[exact])
    assert row_errors(np.delete(found, exact, 0), np.delete(expected, exact, 0)).max() < 1e-3


def test_extreme_columns_keep_their_accuracy():
    w = np.ones((288, 1), "float32") * np.logspace(-28, 30, 64, dtype="float32")
    x = np.ones((3, 288), "float32")
    np.testing.assert_allclose(fast(graph("R.matmul(x, w)", x=x.shape, w=w))(x), x @ w, rtol=1e-3)


def test_a_weight_that_the_build_computes_as_nan_spoils_its_column():
    w, x = np.abs(random(128, 64)), random(5, 128)
    w[100, 7] = -1
    found = fast(graph("R.matmul(x, R.sqrt(w))", x=x.shape, w=w))(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, x @ np.sqrt(w), atol=0.02)


def convolved(x, w, stride, padding, dilation):
    space = range(2, x.ndim)
    x = np.pad(x.astype("float64"), [(0, 0)] * 2 + [(padding, padding)] * len(space))
    counts = [(x.shape[i] - (w.shape[i] - 1) * dilation - 1) // stride + 1 for i in space]
    y = 0
    for tap in itertools.product(*map(range, w.shape[2:])):
        cuts = [slice(t * dilation, None, stride) for t in tap]
        part = x[(..., *cuts)][(..., *map(slice, counts))]
        y = y + np.einsum("nc...,oc->no...", part, w[(..., *tap)])
    return y


@pytest.mark.parametrize(
    ("data", "window", "stride", "padding", "dilation"),
    [
        ((2, 65, 9, 8), (1, 1), 1, 0, 1),
        ((1, 600, 9, 8), (1, 1), 2, 1, 1),
        (("n", 64, 7, 7), (3, 3), 1, 1, 1),
        ((1, 66, "n", 21), (3, 2), 2, 1, 2),
        ((1, 1024, 4, 4), (2, 2), 1, 0, 1),
        ((1, 80, "n"), (3,), 2, 2, 1),
    ],
)
def test_convolutions(data, window, stride, padding, dilation):
    w, x = random(70, data[1], *window), random(*(5 if n == "n" else n for n in data), seed=1)
    how = f"strides={stride}, padding={padding}, dilation={dilation}"
    main = fast(graph(f"R.nn.conv{len(window)}d(x, w, {how})", x=data, w=w))
    expected = convolved(x, w, stride, padding, dilation)
    assert 1e-6 < np.abs(main(x) - expected).max() / np.abs(expected).max() < 1e-3
    x[(0, 3, *[1] * len(window))] = np.inf
    np.testing.assert_allclose(main(x), convolved(x, w, stride, padding, dilation), atol=0.1)


def test_windows_are_rounded_without_a_copy_in_float32():
    module = graph("R.nn.conv2d(x, w, padding=1)", x=(1, 128, 7, 7), w=random(64, 128, 3, 3))
    nests = [step.get("nest") for step in leaves(steps(module, precision="fast"))]
    assert "rounded" in nests and "windows" not in nests


def spoilt(value):
    w = random(128, 64)
    w[100, 7] = value
    return w


@pytest.mark.parametrize(
    ("body", "x", "w"),
    [
        ("R.matmul(x, w)", (9, 63), random(63, 64)),
        ("R.matmul(x, w)", (9, 128), random(128, 63)),
        ("R.matmul(x, w)", (9, 128), (128, 64)),
        ("R.matmul(x, w)", (9, 128), random(2, 128, 64)),
        ("R.matmul(w, x)", (64, 128), random(128, 64)),
        ("R.matmul(x, w)", (9, 128), spoilt(np.nan)),
        ("R.matmul(x, w)", (9, 128), spoilt(np.inf)),
        ("R.matmul(x, R.permute_dims(w))", (9, 64), spoilt(np.inf)),
        ("R.matmul(x, w)", (9, 128, "float64"), random(128, 64).astype("float64")),
        ("R.nn.conv2d(x, w, groups=2)", (1, 128, 8, 8), random(128, 64, 1, 1)),
        ("R.nn.conv2d(x, w, strides=2)", (1, 32, 8, 8), random(64, 32, 3, 3)),
        ("R.nn.conv2d(x, w, strides=2)", (1, 65, 8, 8), random(64, 65, 3, 3)),
        ("R.nn.conv2d(x, w, padding=1)", (1, 64, 17, 16), random(64, 64, 3, 3)),
        ("R.nn.conv2d(x, w, padding=1)", (1, 64, "h", 8), random(64, 64, 3, 3)),
    ],
)
def test_near_misses_stay_as_they_are(body, x, w):
    module = graph(body, x=x, w=w)
    assert explain(module, precision="fast") == explain(module)


def test_only_the_flag_narrows_and_only_where_that_gains():
    module = graph("R.matmul(x, w)", x=(9, 128), w=random(128, 64))
    assert [step["tile"] for step in tiles(module)] == ["6x16 float32"]
    for target in "x86-64", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni":
        assert is_narrowed(module, target)
    for target in "aarch64", "aarch64-i8mm", "wasm32", "generic", "cuda":
        assert explain(module, target=target, precision="fast") == explain(module, target=target)


def test_narrowed_weights_are_stored_once():
    w = random(1024, 256)
    stored = explain(graph("R.matmul(x, w)", x=("m", 1024), w=w), precision="fast")["weight_bytes"]
    assert w.nbytes / 2 < stored < 1.05 * w.nbytes / 2


@pytest.mark.skipif(
    not is_narrowed(graph("R.matmul(x, w)", x=(9, 64), w=random(64, 64)), "native"),
    reason="this processor stays in float32",
)
def test_verify_names_the_narrowed_layer(cli, tmp_path):
    model = save_matmul(tmp_path / "model.onnx", random(256, 64))
    np.save(tmp_path / "x.npy", random(5, 256, seed=1))
    command = "verify", model, tmp_path / "x.npy", "--precision=fast"
    assert "MatMul" in cli(*command).stdout
    cli(*command, "--tolerance=1e-6", status=1)
