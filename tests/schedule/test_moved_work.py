"""Schedules move, merge and reorder work. These are cases in which that would change the result."""

import numpy as np
import onnx.parser
import pytest
from explained import graph
from onnx import numpy_helper

import relaxc


def build_onnx(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return relaxc.build(relaxc.parse(model.SerializeToString()))["main"]


def test_a_crop_and_pad_to_the_same_count_stays_within_its_output():
    function = build_onnx(
        "(float[8, 2] x) => (float[2, 8] y) { t = Tanh(x) y = Pad(t, pads) }",
        pads=np.int64([0, 0, -6, 6]),
    )
    x, memory = np.ones((8, 2), "float32"), np.full((8, 8), 7, "float32")
    function(x, out=memory[:2])
    assert (memory[2:] == 7).all()
    np.testing.assert_allclose(memory[:2], np.pad(np.tanh(x)[:2], ((0, 0), (0, 6))), atol=1e-6)


def test_a_slice_and_a_pad_shift():
    function = build_onnx(
        "(float[4] x) => (float[4] y) { t = Tanh(x) s = Slice(t, start, end) y = Pad(s, pads) }",
        start=np.int64([0]),
        end=np.int64([-1]),
        pads=np.int64([1, 0]),
    )
    x = np.float32([0.1, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(function(x), np.pad(np.tanh(x)[:-1], (1, 0)), atol=1e-6)


def test_a_division_after_an_integer_product_is_exact():
    w = np.arange(64, dtype="int8").reshape(8, 8)
    function = build_onnx(
        """(uint8[8, 8] x) => (float[8, 8] y) <float divisor = {41}> {
            sums = MatMulInteger(x, w)
            real = Cast<to = 1>(sums)
            ratio = Div(real, divisor)
            y = Floor(ratio)
        }""",
        w=w,
    )
    np.testing.assert_array_equal(function(41 * np.eye(8, dtype="uint8")), w)


COUNTING = """
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def count(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
        for i in range(63):
            A[i + 1] = B[i] + T.float32(1)

    @R.function
    def twice(x: R.Tensor((64,), "float32")):
        y = R.add(x, x)
        return R.call_tir_inplace(Module.count, (y, y), [0], out_ty=R.Tensor((64,), "float32"))

    @R.function
    def given(x: R.Tensor((64,), "float32"), y: R.Tensor((64,), "float32")):
        return R.call_tir_inplace(Module.count, (x, y), [0], out_ty=R.Tensor((64,), "float32"))
"""


def test_operands_that_share_memory_see_each_write():
    model = relaxc.build(relaxc.parse(COUNTING))
    x, longer = np.zeros(64, "float32"), np.zeros(65, "float32")
    np.testing.assert_array_equal(model["twice"](x), np.arange(64))
    np.testing.assert_array_equal(model["given"](x.copy(), x), np.arange(64) > 0)
    np.testing.assert_array_equal(model["given"](x, x), np.arange(64))
    np.testing.assert_array_equal(model["given"](longer[1:], longer[:-1]), np.arange(1, 65) // 2)


def test_a_kernel_reads_all_old_values_before_it_overwrites_them():
    module = relaxc.parse("""
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def transpose(A: T.Buffer((64, 64), "float32")):
        U = T.sblock_alloc_buffer((64, 64), "float32")
        for i, j in T.grid(64, 64):
            with T.sblock("read"):
                vi, vj = T.axis.remap("SS", [i, j])
                U[vi, vj] = A[vj, vi]
        for i, j in T.grid(64, 64):
            with T.sblock("write"):
                vi, vj = T.axis.remap("SS", [i, j])
                A[vi, vj] = U[vi, vj]

    @R.function
    def main(x: R.Tensor((64, 64), "float32")):
        return R.call_tir_inplace(Module.transpose, (x,), [0], out_ty=R.Tensor((64, 64), "float32"))
""")
    x = np.arange(64 * 64, dtype="float32").reshape(64, 64)
    np.testing.assert_array_equal(relaxc.build(module, threads=1)["main"](x.copy()), x.T)


@pytest.mark.parametrize(
    "shape, axes", [((1, 512, 512, 16), [1, 2]), ((1, 16, 512, 512), [2, 3]), ((20_000_000,), [0])]
)
def test_a_long_mean_does_not_drift(shape, axes):
    function = build_onnx(
        f"(float{list(shape)} x) => (float[] y) {{ y = ReduceMean<axes = {axes}>(x) }}"
    )
    np.testing.assert_allclose(function(np.full(shape, 0.7, "float32")), 0.7, rtol=1e-5)


def test_a_sum_of_symbolic_length_does_not_drift():
    function = relaxc.build(graph("R.sum(x, axis=1)", x=("a", "n", "b")))["main"]
    for shape in (1, 4_000_000, 1), (1, 1_000_000, 3), (2, 4097, 17), (2, 0, 3):
        got = function(np.full(shape, 0.7, "float32"))
        np.testing.assert_allclose(got, 0.7 * shape[1], rtol=1e-5)
