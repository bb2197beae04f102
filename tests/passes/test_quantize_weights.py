"""--quantize, and what `relaxc verify` says about it."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import relaxc

BITS = {"int8": 8, "int4": 4}
# Of Gaussian weights. Products also round their activations, to 8 bits.
RMS_ERROR = {"int8": 0.008, "int4": 0.09}
both_widths = pytest.mark.parametrize("dtype", BITS)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def rms_error(found, wanted):
    return np.linalg.norm(found.astype(float) - wanted) / np.linalg.norm(wanted.astype(float))


def program(params, result, **weights):
    names = {name: f'R.const({name}, "{value.dtype}")' for name, value in weights.items()}
    head = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n"
    return relaxc.parse(f"{head}        return {result.format(**names)}\n", weights)


def rows_of(depth, dtype="float32"):
    return f'x: R.Tensor(("n", {depth}), "{dtype}")'


IDS = 'ids: R.Tensor(("m",), "int64")'


def stored(table, dtype):
    """What a build makes of a table."""
    module = program(IDS, "R.take({w}, ids, axis=0)", w=table)
    return relaxc.build(module, quantize=dtype)["main"](np.arange(len(table)))


def weight_bytes(module, folder, **options):
    module.export(folder / "model.so", weights="beside", **options)
    return (folder / "model.weights").stat().st_size


def plainly_rounded(table, dtype, reach):
    blocks, half = table.reshape(-1, 32), 2 ** (BITS[dtype] - 1)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1)
    scales = (peaks / -reach).astype(np.float16).astype(np.float32)
    return (np.clip(np.rint(blocks / scales), -half, half - 1) * scales).reshape(table.shape)


@both_widths
def test_the_search_beats_plain_rounding(dtype):
    table, half = normal(256, 96), 2 ** (BITS[dtype] - 1)
    found = stored(table, dtype)
    # At 4 bits an error counts for more near its block's peak.
    blocks = table.reshape(-1, 32)
    shares = (blocks / np.abs(blocks).max(1, keepdims=True)).reshape(table.shape)
    stress = np.sqrt(1 + 10 * shares**2) if dtype == "int4" else 1
    error, *others = (
        rms_error(each * stress, table * stress)
        for each in (found, *(plainly_rounded(table, dtype, r) for r in (half - 1, half)))
    )
    assert 0.7 * min(others) < error < 0.96 * min(others)
    assert max(len(set(block)) for block in found.reshape(-1, 32)) <= 2 * half


@both_widths
@pytest.mark.parametrize(("depth", "columns"), [(128, 128), (33, 517), (301, 67)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_are_close_to_numpy(dtype, depth, columns, transposed):
    w = normal(depth, columns)
    spelling = "R.matmul(x, R.permute_dims({w}))" if transposed else "R.matmul(x, {w})"
    module = program(rows_of(depth), spelling, w=w.T.copy() if transposed else w)
    main = relaxc.build(module, quantize=dtype)["main"]
    for x in normal(1, depth), normal(19, depth):
        assert RMS_ERROR[dtype] / 3 < rms_error(main(x), x @ w) < 1.2 * RMS_ERROR[dtype]


@pytest.mark.parametrize("transposed", [False, True])
def test_inputs_with_large_weights_do_not_coarsen_the_others(transposed):
    sizes = np.where(np.arange(160) % 32, 1, 6).astype("f")
    w, x = normal(160, 128) * sizes[:, None], normal(9, 160) / sizes
    product = "R.matmul(x, R.permute_dims({%s}))" if transposed else "R.matmul(x, {%s})"
    weights = {"w": w, "v": w[:, ::-1]}
    weights = {name: (each.T if transposed else each).copy() for name, each in weights.items()}
    module = program(rows_of(160), f"({product % 'w'}, {product % 'v'})", **weights)
    found = relaxc.build(module, quantize="int4")["main"](x)
    assert rms_error(np.hstack(found), x @ np.hstack([w, w[:, ::-1]])) < 1.1 * RMS_ERROR["int4"]
    assert (
        module.apply("QuantizeWeights('int4')")
        .apply("EliminateCommonSubexpr")
        .script()
        .count("round_blocks(")
        == 1
    )


def test_blocks_lie_along_the_sum():
    """Columns of very different sizes would drown each other in a block across them."""
    w, x = normal(128, 128) * np.float32(30) ** (np.arange(128, dtype="f") % 3), normal(40, 128)
    found = relaxc.build(program(rows_of(128), "R.matmul(x, {w})", w=w), quantize="int8")["main"](x)
    assert 0.003 < rms_error(found[:, ::3], (x @ w)[:, ::3]) < RMS_ERROR["int8"]


@pytest.mark.parametrize("size", [1e-25, 1e-6, 1e8, 1e25])
def test_a_row_beyond_float16_keeps_its_accuracy(size):
    table = normal(128, 128)
    table[5] *= size
    table[6] = table[7, :32] = 0
    found = stored(table, "int8")
    assert not found[6].any() and not found[7, :32].any()
    assert all(0 < rms_error(found[row], table[row]) < RMS_ERROR["int8"] for row in (4, 5, 7))


@both_widths
@pytest.mark.parametrize(
    ("params", "result", "matrices"),
    [
        (rows_of(512), "R.matmul(x, {w})", 1),
        (rows_of(512), "R.matmul(x, R.permute_dims(R.astype({half}, 'float32')))", 1),
        (rows_of(512), "(R.matmul(x, {w}), R.matmul(x, {v}))", 2),
        (IDS, "R.take({w}, ids, axis=0)", 1),
    ],
)
def test_weights_are_stored_at_their_width(tmp_path, dtype, params, result, matrices):
    w = normal(512, 512)
    module = program(params, result, w=w, v=w[::-1].copy(), half=w.astype(np.float16))
    bits = weight_bytes(module, tmp_path, quantize=dtype) * 8 / (matrices * w.size)
    assert BITS[dtype] + 0.5 <= bits < BITS[dtype] + 0.7  # the file has a page more


# ---- Tied tables ----

TIED = "(R.take({w}, ids, axis=0), R.matmul(x, R.permute_dims({w})))"


@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ({}, 32),
        ({"weight_dtype": "bfloat16"}, 16),
        ({"quantize": "int8"}, 8.5),
        ({"quantize": "int4"}, 4.5),
    ],
)
def test_a_tied_table_is_stored_once(tmp_path, options, bits):
    w, x = (normal(509, 256).view("u4") & 0xFFFF0000).view("f4"), normal(3, 256)
    module = program(f"{IDS}, {rows_of(256)}", TIED, w=w)
    assert bits <= weight_bytes(module, tmp_path, **options) * 8 / w.size < bits * 1.04 + 0.3
    main = relaxc.load_library(tmp_path / "model.so")["main"]
    rows, products = main(np.arange(-1, 509), x)
    table = stored(w, options["quantize"]) if "quantize" in options else w
    np.testing.assert_array_equal(rows, table[np.arange(-1, 509)])
    assert rms_error(products, x @ table.T) < 0.01
    with pytest.raises(relaxc.Error, match="509"):
        main(np.array([509]), x)


@pytest.mark.parametrize(
    ("result", "expected", "copies"),
    [
        ("R.matmul(R.take({w}, ids, axis=0), R.permute_dims({w}))", lambda w, i: w[i] @ w.T, 1),
        ("R.matmul(R.take(R.permute_dims({w}), ids, axis=0), {w})", lambda w, i: w.T[i] @ w, 1),
        # The product has another weight, or its tiles read the table's rows where they lie.
        (
            "R.matmul(R.take({w}, ids, axis=0), R.permute_dims(R.exp({w})))",
            lambda w, i: w[i] @ np.exp(w).T,
            2,
        ),
        ("R.matmul(R.take({w}, ids, axis=0), {w})", lambda w, i: w[i] @ w, 2),
    ],
)
def test_a_lookup_reads_panels_only_of_its_own_table(tmp_path, result, expected, copies):
    w, ids = normal(256, 256), np.array([3, 255, 0])
    module = program(IDS, result, w=w)
    assert round(weight_bytes(module, tmp_path) / w.nbytes) == copies
    assert (
        rms_error(relaxc.load_library(tmp_path / "model.so")["main"](ids), expected(w, ids)) < 1e-6
    )


def test_a_table_that_is_passed_in_is_not_transposed_for_its_lookup():
    module = relaxc.parse(f"""
@I.ir_module
class Module:
    @R.function
    def main({IDS}, {rows_of(64)}, w: R.Tensor((300, 64), "float32")):
        R.func_attr({{"num_input": 2}})
        return {TIED.format(w="w")}
""")
    relaxc.assert_structural_equal(module.apply("TieLookups"), module)


@both_widths
def test_a_tied_table_may_end_within_a_block(dtype):
    w, x = normal(300, 75), normal(2, 75)
    main = relaxc.build(program(f"{IDS}, {rows_of(75)}", TIED, w=w), quantize=dtype)["main"]
    rows, products = main(np.arange(300), x)
    np.testing.assert_array_equal(rows, stored(w, dtype))
    assert rms_error(products, x @ rows.T) < 0.01


def with_element(value):
    w = normal(128, 128)
    w[77, 127] = value
    return w


@pytest.mark.parametrize(
    ("params", "result", "w"),
    [
        *((rows_of(128), "R.matmul(x, {w})", with_element(v)) for v in (np.nan, -np.inf, 3e38)),
        (rows_of(128), "R.matmul(x, {w})", normal(128, 127)),
        (rows_of(31), "R.matmul(x, {w})", normal(31, 1024)),
        (rows_of(1024), "R.matmul(x, {w})", normal(1024, 31)),
        (rows_of(128), "R.matmul(x, {w})", normal(2, 128, 128)),
        (rows_of(128, "float64"), "R.matmul(x, {w})", normal(128, 128).astype(float)),
        (rows_of(128), "R.matmul(x, {w}, out_dtype='float64')", normal(128, 128)),
        (rows_of(128), "R.matmul(x, R.log({w}))", normal(128, 128)),
        (rows_of(128), "R.matmul({w}, R.permute_dims(x))", normal(128, 128)),
        (rows_of(128), "R.matmul({w}, {w})", normal(128, 128)),
        (IDS, "R.take({w}, ids, axis=1)", normal(128, 128)),
        (IDS, "R.take({w}, ids, axis=0)", np.ones((128, 128), np.int32)),
    ],
)
def test_near_misses_stay_as_they_are(params, result, w):
    module = program(params, result, w=w)
    relaxc.assert_structural_equal(module.apply("QuantizeWeights('int4')"), module)


def test_another_width_is_refused():
    module = program(rows_of(4), "x")
    with pytest.raises(relaxc.Error, match=r"takes int8\|int4, not 'int2'"):
        relaxc.build(module, quantize="int2")
    with pytest.raises(relaxc.Error, match="not 'int2'"):
        module.apply("QuantizeWeights('int2')")


# ---- From ONNX ----

X, PLAIN, SPIKY = normal(9, 128), normal(128, 128), normal(128, 160)
# A large weight in each block, which meets an input of zero and only coarsens the others.
PLAIN[:, ::2] = 0
SPIKY[np.arange(128)[:, None] % 32 == np.arange(160) % 16 * 2] = 8


@pytest.fixture
def network(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "a"], ["h"], name="plain"),
        helper.make_node("MatMul", ["h", "b"], ["y"], name="spiky"),
    ]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 128])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 160])],
        [numpy_helper.from_array(PLAIN, "a"), numpy_helper.from_array(SPIKY, "b")],
    )
    onnx.save(helper.make_model(graph), tmp_path / "network.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "network.onnx", tmp_path / "x.npy"


@both_widths
def test_verify_measures_what_a_session_gives(cli, network, dtype):
    options = relaxc.SessionOptions()
    options.build_options = {"quantize": dtype}
    (found,) = relaxc.InferenceSession(network[0], options).run(None, {"x": X})
    wanted = X @ PLAIN @ SPIKY
    report = cli("verify", *network, "--quantize", dtype).stdout
    error, cosine = map(float, re.search(r"error (\S+) of .* cosine (\S+)", report).groups())
    assert error == pytest.approx(np.abs(found - wanted).max() / np.abs(wanted).max(), rel=0.05)
    lengths = np.linalg.norm(found) * np.linalg.norm(wanted)
    assert cosine == pytest.approx(np.sum(found * wanted) / lengths, abs=2e-6)
    (worse, first), (better, second) = re.findall(r"^  (\S+)  (.*)", report, re.MULTILINE)
    assert "spiky" in first and "plain" in second
    assert float(worse) > float(better) == pytest.approx(RMS_ERROR[dtype], rel=0.25)


def test_verify_fails_above_the_tolerance_and_still_names_the_layers(cli, network):
    done = cli("verify", *network, "--quantize=int4", "--tolerance=0.01", status=1)
    assert "spiky" in done.stdout and "the result moves too far: 'y' is off by" in done.stderr


def test_verify_says_when_nothing_was_rounded(cli, tmp_path):
    program(rows_of(8), "R.matmul(x, {w})", w=normal(8, 8)).save(tmp_path / "small.py")
    report = cli("verify", tmp_path / "small.py", "--quantize=int8").stdout
    assert "largest error 0 of" in report and "no layer that ran was rounded" in report
