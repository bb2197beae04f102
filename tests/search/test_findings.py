"""The smallest input of each kind of fault that the search has found."""

import os

import numpy as np
import pytest
from onnx_support import assert_agrees, ints, normal, parse_model

import relaxc
from search.programs import PIPELINE, transformed


def function(params, *lines):
    return f"@R.function\ndef main({params}):\n" + "".join(f"    {line}\n" for line in lines)


def onnx(text):
    return relaxc.parse(parse_model(text, opset=21).SerializeToString())


def assert_reads_back(module):
    relaxc.assert_structural_equal(relaxc.parse(module.script()), module)


@pytest.mark.parametrize(
    "passes", [["FuseOps"], ["FuseOpsByPattern([('npu.relu', 'nn.relu(x)')], False, True)"]]
)
def test_regions_dissolve_after_their_calls_have_been_lowered(passes):
    module = onnx("g (float[3] x) => (float[] y) { a = Relu(x) y = Neg(a) }")
    before = ["LegalizeOps"] if passes == ["FuseOps"] else []
    after = ["LegalizeOps", "CallTIRRewrite", "FuseTIR", "RunCodegen"]
    lowered = transformed(module, before + passes + after)
    assert relaxc.interpret(lowered)["main"](np.float32([1, -2, 3])).tolist() == [-1, 0, -3]


def test_a_resolved_symbol_is_replaced_everywhere_and_only_in_its_own_branch():
    source = function(
        'flag: R.Tensor((), "bool"), a: R.Tensor((2,), "int32"), b: R.Tensor((3,), "int32")',
        "k = T.int64()",
        "same = a",
        "if flag:",
        '    x = R.match_cast(same, R.Tensor((k,), "int32"))',
        '    y = R.add(x, R.ones((k,), "int32"))',
        "else:",
        '    x = R.match_cast(b, R.Tensor((k,), "int32"))',
        '    y = R.add(x, R.ones((k,), "int32"))',
        "return y",
    )
    main = relaxc.interpret(transformed(relaxc.parse(source), ["CanonicalizeBindings"]))["main"]
    a, b = np.int32([1, 2]), np.int32([3, 4, 5])
    assert main(np.array(True), a, b).tolist() == [2, 3]
    assert main(np.array(False), a, b).tolist() == [4, 5, 6]


def test_sizes_from_data_stay_known_not_to_be_negative():
    text = """g (float[b, 1, 1, 2] x) => (float[] y) <float[4] by = {1, 1, 1, 2}> {
      y = Resize<mode = "linear">(x, , by) }"""
    reduced = (
        "g (float[2, 3, 4] x, int64[2] axes) => (float[] y) { y = ReduceL2<keepdims = 0>(x, axes) }"
    )
    transformed(onnx(text), ["DataflowUseInplaceCalls", "CanonicalizeBindings"])
    main = relaxc.interpret(transformed(onnx(reduced), PIPELINE))["main"]
    np.testing.assert_allclose(main(np.ones((2, 3, 4), "f4"), ints(0, -1)), [8**0.5] * 3, 1e-6)


def test_a_band_with_an_odd_number_of_slices():
    text = """g (float[1, 3, 1, 5] x) => (float[] y)
        <float[6, 1, 1, 2] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
      y = Conv<group = 3, strides = [2, 3], pads = [0, 1, 2, 0], dilations = [1, 2]>(x, w) }"""
    x = normal(1, 3, 1, 5)
    scheduled = relaxc.interpret(transformed(onnx(text), PIPELINE))["main"]
    np.testing.assert_allclose(scheduled(x), relaxc.interpret(onnx(text))["main"](x), 1e-5, 1e-6)


def test_a_transpose_in_registers_reads_back():
    module = onnx("g (float[16, 16] x) => (float[] y) { y = Transpose(x) }")
    assert_reads_back(transformed(module, PIPELINE))


@pytest.mark.parametrize("code", [21, 22, 25, 26])
def test_integers_narrower_than_a_byte_read_back(code):
    assert_reads_back(
        onnx(f"g (int32[2] x) => (int32[] y) {{ a = Cast<to = {code}>(x) y = Cast<to = 6>(a) }}")
    )


def test_a_required_data_type_cannot_be_void():
    with pytest.raises(relaxc.Error, match="'dtype' must be a data type"):
        relaxc.parse(function('x: R.Tensor((2,), "int8")', 'return R.astype(x, "void")'))


def test_adaptive_pooling_may_keep_an_empty_axis():
    source = function('x: R.Tensor((1, 2, 3, 0), "float32")', "return R.nn.adaptive_avg_pool2d(x)")
    x = np.ones((1, 2, 3, 0), "float32")
    assert relaxc.interpret(relaxc.parse(source))["main"](x).shape == x.shape


@pytest.mark.parametrize("before", [[], ["LambdaLift"]])
def test_a_closure_that_writes_is_called_though_its_result_is_unused(before):
    vector = 'R.Tensor((2,), "int32")'
    source = f"""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def clear(A: T.Buffer((2,), "int32")):
        A[0] = 0

    @R.function
    def main(x: {vector}, y: R.Tensor((1, 2), "int32")):
        @R.function
        def local() -> {vector}:
            return R.call_tir_inplace(Module.clear, (x,), [0], {vector})
        unused = local()
        turned = R.permute_dims(y)
        return x, R.permute_dims(turned)
"""
    main = relaxc.interpret(transformed(relaxc.parse(source), [*before, "ChannelsLast"]))["main"]
    assert main(np.int32([1, 2]), np.int32([[3, 4]]))[0].tolist() == [0, 2]


def test_log_softmax_of_a_product_that_is_fused_into_it():
    text = "g (float[16, 3] a, float[16, 3] b) => (float[] y) { c = Mul(a, b) y = LogSoftmax<axis = 0>(c) }"
    assert_agrees(parse_model(text), {"a": normal(16, 3), "b": normal(16, 3)[::-1] / 3})


def test_a_legalized_reduction_over_nothing_gives_its_identity():
    source = function('x: R.Tensor((2, "n", "m"), "int32")', "return R.prod(x, [1, 2])")
    main = relaxc.interpret(transformed(relaxc.parse(source), ["LegalizeOps"]))["main"]
    for shape in [(2, 0, 3), (2, 3, 0), (2, 0, 0)]:
        assert main(np.ones(shape, "int32")).tolist() == [1, 1]


@pytest.mark.parametrize("levels", range(2, 12))
def test_the_sizes_of_a_pyramid_compare_correctly(levels):
    """Each division that a proof removes multiplies its factors, until they overflow."""
    level = "(h + {0} - 1) // {0} * ((w + {0} - 1) // {0})".format
    first, rest = f"{level(2)} * 64", " + ".join(f"{level(16 << i)} * 96" for i in range(levels))
    text = f"""@R.function\ndef main(x: R.Shape(["h", "w"])):\n    h, w = T.int64(), T.int64()
    return R.zeros((T.max({first}, {rest}),), "int8"), R.zeros((T.min({first}, {rest}),), "int8")"""
    main = relaxc.interpret(relaxc.parse(text).apply("LegalizeOps"))["main"]
    for h, w in [(1, 1), (40, 30)]:
        sizes = sorted(eval(size, {"h": h, "w": w}) for size in (first, rest))
        assert [len(part) for part in main((h, w))] == sizes[::-1]


def test_a_sum_that_is_wider_than_its_result_builds():
    source = function('x: R.Tensor(("n", "m"), "float16")', "return R.sum(x, 1)")
    main = relaxc.build(relaxc.parse(source))["main"]
    assert main(np.float16([[2048, 1, 1], [1, 2, 3]])).tolist() == [2050, 6]


def test_a_dimension_that_divides_by_a_symbol_builds():
    source = function(
        'x: R.Tensor(("n", "m"), "float32"), y: R.Tensor(("n // m", "m"), "float32")',
        "return R.nn.softmax(R.add(y, y))",
    )
    main = relaxc.build(relaxc.parse(source))["main"]
    assert main(np.ones((6, 2), "float32"), np.ones((3, 2), "float32")).tolist() == [[0.5] * 2] * 3


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it needs a compiler for AVX-512")
def test_a_division_of_words_builds_without_optimisation(tmp_path):
    module = relaxc.parse("""
@R.function
def main(a: R.Tensor((64,), "int32"), b: R.Tensor((64,), "int32")):
    return R.divide(a, b)
""")
    module.export(tmp_path / "m.so", target="x86-64-v4", cflags="-O0")
    assert (tmp_path / "m.so").exists()


@pytest.mark.parametrize("rows", [3, 37])
@pytest.mark.parametrize("padding", [0.0, 2.0])
@pytest.mark.parametrize("divided", [False, True])
def test_a_total_that_is_kept_in_only_some_lanes(rows, padding, divided):
    """The pad crops the sums to one row and widens that, so it only chooses among their points."""
    source = function(
        f'x: R.Tensor(({rows}, 2), "float32")',
        "sums = R.sum(x, axis=[1], keepdims=True)",
        *['sums = R.divide(sums, R.const(4, "float32"))'] * divided,
        f"return R.nn.pad(sums, pad_width=[0, {1 - rows}, 0, {rows - 1}], pad_value={padding})",
    )
    x = np.arange(1, 1 + 2 * rows, dtype="float32").reshape(rows, 2)
    found = relaxc.build(relaxc.parse(source))["main"](x)
    assert found.tolist() == [[x[0].sum() / (4 if divided else 1)] + [padding] * (rows - 1)]


@pytest.mark.parametrize("term", ["B[i]", "T.if_then_else(j < n - 1, B[i], T.float32(0))"])
def test_loops_that_count_in_int32_around_one_in_vectors(term):
    module = relaxc.parse(f"""
@I.ir_module
class Module:
    @T.prim_func
    def scan(b: T.handle, a: T.handle):
        n = T.int64()
        B, A = T.match_buffer(b, (3,), "float32"), T.match_buffer(a, (4, n), "float32")
        for i, j in T.grid(3, n):
            A[i + 1, j] = A[i, j] + {term}

    @R.function
    def main(b: R.Tensor((3,), "float32"), x: R.Tensor((4, "n"), "float32")):
        n = T.int64()
        a = R.add(x, x)
        return R.call_tir_inplace(Module.scan, (b, a), [1], R.Tensor((4, n), "float32"))
""")
    expected = np.tile(np.float32([[2], [3], [5], [9]]), 37)
    if term != "B[i]":
        expected[:, -1] = 2
    found = relaxc.build(module)["main"](np.float32([1, 2, 4]), np.ones((4, 37), "float32"))
    np.testing.assert_array_equal(found, expected)
