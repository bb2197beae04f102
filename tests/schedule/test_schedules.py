"""The tuned path against ONNX Runtime and NumPy, at sizes below, at and above every tile."""

import math
import platform
import re
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import relaxc

X86 = platform.machine() == "x86_64"
TARGETS = ["native", "x86-64-v3", "x86-64"] if X86 else ["native"]


class Graph:
    """Many independent cases in one model, so that one compiler run serves them all."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.outputs, self.sizes = [], [], [], [], {}

    def name(self):
        return f"v{len(self.nodes)}_{len(self.weights)}_{len(self.inputs)}"

    def input(self, *shape):
        name = self.name()
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        self.sizes[name] = shape
        return name

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.rng.standard_normal(shape, dtype=np.float32))

    def op(self, kind, *operands, **attributes):
        self.nodes.append(helper.make_node(kind, operands, [self.name()], **attributes))
        return self.nodes[-1].output[0]

    def output(self, name):
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def conv(self, x, inputs, outputs, size, group=1, **attributes):
        weight = self.weight(outputs, inputs // group, *size)
        return self.op("Conv", x, weight, self.weight(outputs), group=group, **attributes)

    def save(self, path):
        graph = helper.make_graph(self.nodes, "cases", self.inputs, self.outputs, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        path.write_bytes(model.SerializeToString())

    def check(self, tmp_path, target, bindings=({},)):
        self.save(path := tmp_path / "cases.onnx")
        peer = onnxruntime.InferenceSession(path)
        built = relaxc.build(relaxc.load(path), target=target)["main"]
        for dims in bindings:
            feeds = {
                name: self.rng.standard_normal([dims.get(d, d) for d in shape], dtype=np.float32)
                for name, shape in self.sizes.items()
            }
            results = built(*feeds.values())
            results = results if len(self.outputs) > 1 else [results]
            pairs = zip(results, peer.run(None, feeds), strict=True)
            for case, (got, want) in enumerate(pairs):
                assert got.shape == want.shape, (case, dims)
                assert np.abs(got - want).max() <= 1e-4 * np.abs(want).max(), (case, dims)


@pytest.mark.parametrize("target", TARGETS)
def test_matmul_at_awkward_sizes(tmp_path, target):
    g = Graph(1)
    sizes = [(1, 1, 1), (1, 257, 67), (2, 31, 130), (7, 1, 5), (13, 97, 1), (53, 3, 17)]
    sizes += [(301, 19, 3), (5, 4100, 70), (20, 4096, 64), (3, 7, 1031), (67, 64, 48)]
    for m, k, n in sizes:
        x = g.input(m, k)
        g.output(g.op("Relu", g.op("Add", g.op("MatMul", x, g.weight(k, n)), g.weight(n))))
        g.output(g.op("MatMul", g.input(m, k), g.input(k, n)))
    g.output(g.op("Gemm", g.input(33, 9), g.input(21, 33), transA=1, transB=1))
    g.output(g.op("MatMul", g.input(3, 1, 9, 20), g.input(4, 20, 18)))
    g.output(g.op("MatMul", g.weight(18, 20), g.input(20, 35)))
    g.check(tmp_path, target)


@pytest.mark.parametrize("target", TARGETS[:2])
def test_convolution_at_awkward_sizes(tmp_path, target):
    g = Graph(2)
    same = {"pads": [1, 1, 1, 1]}
    cases = [
        (3, 19, 23, (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        (17, 33, 13, (3, 3), same),
        (16, 16, 41, (3, 3), {}),
        (32, 48, 7, (3, 3), same),
        (32, 32, 18, (3, 3), {"group": 8, **same}),
        (24, 36, 9, (3, 3), {"group": 3, "strides": [2, 2], **same}),
        (19, 19, 11, (3, 3), {"group": 19, **same}),
        (40, 40, 17, (5, 5), {"group": 40, "strides": [2, 2], "pads": [2, 1, 0, 2]}),
        (5, 10, 8, (3, 3), {"group": 5}),
        (20, 7, 12, (3, 2), {"dilations": [2, 3], "pads": [0, 2, 1, 0]}),
        (23, 1, 10, (1, 1), {"strides": [2, 2]}),
        (160, 64, 5, (3, 3), {"strides": [2, 2], **same}),
    ]
    for inputs, outputs, side, size, attributes in cases:
        x = g.input(2, inputs, side, side + 1)
        g.output(g.op("Relu", g.conv(x, inputs, outputs, size, **attributes)))
    x = g.input(1, 18, 5, 6)
    g.output(g.op("ConvTranspose", x, g.weight(18, 20, 3, 3), strides=[2, 2], **same))
    pooled = g.op("MaxPool", x, kernel_shape=[3, 3], **same)
    parts = g.conv(x, 18, 5, (1, 1)), pooled, g.conv(x, 18, 16, (3, 3), **same)
    g.output(g.op("GlobalAveragePool", g.op("Concat", *parts, axis=1)))
    g.check(tmp_path, target)


def attention(g, x, heads, width):
    def split(order):
        projected = g.op("MatMul", x, g.weight(heads * width, heads * width))
        shaped = g.op("Reshape", projected, g.constant([0, 0, heads, width]))
        return g.op("Transpose", shaped, perm=order)

    scores = g.op("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1]))
    scaled = g.op("Div", scores, g.constant(np.float32(100)))
    mixed = g.op("MatMul", g.op("Softmax", scaled, axis=-1), split([0, 2, 1, 3]))
    return g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), g.constant([0, 0, -1]))


@pytest.mark.parametrize("target", TARGETS)
def test_one_build_serves_every_size(tmp_path, target):
    g = Graph(3)
    x = g.input("batch", "length", 60)
    mixed = g.op("Add", attention(g, x, 3, 20), x)
    g.output(g.op("LayerNormalization", mixed, g.weight(60), g.weight(60)))
    g.output(g.op("Softmax", g.input("batch", "length", 5), axis=1))
    g.output(g.op("ReduceMax", g.input(3, "length"), axes=[1]))
    g.output(g.op("MatMul", g.input("batch", "length"), g.input("length", "length")))
    image = g.conv(g.input("batch", 16, "length", 6), 16, 16, (3, 3), pads=[1, 1, 1, 1])
    g.output(g.conv(image, 16, 16, (3, 3), group=16, pads=[1, 1, 1, 1]))
    sizes = [(1, 1), (1, 2), (3, 7), (2, 16), (1, 67), (5, 131)]
    g.check(tmp_path, target, [{"batch": b, "length": n} for b, n in sizes])


def test_unpadded_convolutions_of_any_picture(tmp_path):
    g = Graph(5)
    image = g.op("Relu", g.conv(g.input(1, 3, "h", "w"), 3, 16, (3, 3), strides=[2, 2]))
    image = g.op("Relu", g.conv(image, 16, 16, (3, 3), group=16))
    g.output(g.op("Relu", g.conv(image, 16, 24, (3, 3))))
    g.check(tmp_path, "native", [{"h": h, "w": w} for h, w in [(11, 11), (12, 29), (47, 14)]])


def test_paddings_that_are_worked_out_in_floats(tmp_path):
    """TensorFlow's SAME, as PyTorch exports it."""
    g = Graph(6)
    image = g.conv(g.input(1, 3, "h", "w"), 3, 16, (1, 1))
    sides = g.op("Cast", g.op("Shape", image, start=2), to=TensorProto.FLOAT)
    zero, one, two = (g.constant(np.float32(n)) for n in range(3))
    covered = g.op("Add", g.op("Mul", g.op("Ceil", g.op("Div", sides, two)), two), one)
    total = g.op("Max", g.op("Sub", covered, sides), zero)
    before = g.op("Floor", g.op("Div", total, two))
    none = g.constant(np.zeros(2, np.float32))
    widths = g.op("Concat", none, before, none, g.op("Sub", total, before), axis=0)
    padded = g.op("Pad", image, g.op("Cast", widths, to=TensorProto.INT64))
    g.output(g.op("Relu", g.conv(padded, 16, 16, (3, 3), group=16, strides=[2, 2])))
    g.check(tmp_path, "native", [{"h": h, "w": w} for h, w in [(1, 1), (2, 3), (16, 21)]])


KERNEL = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def kernel(a: T.Buffer((37, 29), "float32"), b: T.Buffer((29, 43), "float32"),
               out: T.Buffer((37, 43), "float32")):
{body}
    @R.function
    def main(a: R.Tensor((37, 29), "float32"), b: R.Tensor((29, 43), "float32")):
        return R.call_tir(Module.kernel, (a, b), R.Tensor((37, 43), "float32"))
"""
MATMULS = [
    """
        for k, j, i in T.grid(29, 43, 37):
            with T.block("out"):
                vk, vj, vi = T.axis.remap("RSS", [k, j, i])
                with T.init():
                    out[vi, vj] = T.float32(0)
                out[vi, vj] = b[vk, vj] * a[vi, vk] + out[vi, vj]
""",
    """
        for i, j in T.grid(37, 43):
            out[i, j] = T.float32(0)
            for k in range(29):
                out[i, j] += a[i, k] * b[k, j]
""",
    """
        for i, j in T.grid(37, 43):
            out[i, j] = T.float32(0)
        for i, k, j in T.grid(37, 29, 43):
            out[i, j] = out[i, j] + a[i, k] * b[k, j]
""",
]


def operands():
    rng = np.random.default_rng(4)
    return rng.random((37, 29), dtype=np.float32), rng.random((29, 43), dtype=np.float32)


@pytest.mark.parametrize("body", MATMULS)
def test_a_written_matmul_takes_the_tuned_path(body):
    a, b = operands()
    scheduled = relaxc.transform.ScheduleKernels()(relaxc.parse(KERNEL.format(body=body)))
    assert scheduled.explain()["kernels"][0]["steps"][-1]["schedule"] == "product"
    assert relaxc.structural_equal(relaxc.parse(scheduled.script()), scheduled)
    np.testing.assert_allclose(relaxc.build(scheduled)["main"](a, b), a @ b, rtol=1e-5)


def test_a_loop_that_carries_a_value_keeps_its_order():
    body = """
        for i, j in T.grid(37, 43):
            out[i, j] = a[i, 0] + T.if_then_else(j > 0, out[i, j - 1], T.float32(0))
"""
    a, b = operands()
    got = relaxc.build(relaxc.parse(KERNEL.format(body=body)))["main"](a, b)
    np.testing.assert_allclose(got, np.cumsum(np.tile(a[:, :1], 43), axis=1), rtol=1e-5)


@pytest.mark.parametrize("index", ["j", 'T.Cast("int32", b[0, j] * 1e9)'])
def test_a_written_kernel_cannot_leave_its_buffers(index):
    body = f"""
        for i, j in T.grid(37, 43):
            out[i, j] = a[i, {index}]
"""
    built = relaxc.build(relaxc.parse(KERNEL.format(body=body)))
    with pytest.raises(relaxc.Error, match="out of range"):
        built["main"](*operands())


@pytest.mark.parametrize("target", TARGETS)
def test_vector_functions_are_accurate_and_keep_special_values(target):
    text = """
@R.function
def main(x: R.Tensor(("n",), "float32")):
    return (R.exp(x), R.tanh(x), R.sigmoid(x), R.erf(x), R.nn.relu(x), R.round(x))
"""
    special = [np.nan, np.inf, -np.inf, 0, 1e-20, 2.5, -1e30, 1e30, 88.7, 89]
    x = np.concatenate([np.linspace(-80, 80, 4001), np.linspace(-5, 5, 4000), special])
    x = x.astype(np.float32)
    wide = x.astype(np.float64)
    with np.errstate(over="ignore"):
        erf = np.vectorize(math.erf)(wide)
        wanted = np.exp(wide), np.tanh(wide), 1 / (1 + np.exp(-wide)), erf
        wanted = [w.astype(np.float32) for w in (*wanted, np.maximum(wide, 0), np.round(wide))]
    built = relaxc.build(relaxc.parse(text), target=target)
    for got, want in zip(built["main"](x), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.skipif(not X86, reason="reads x86 assembly")
def test_tiles_use_fused_multiply_add_and_do_not_spill(tmp_path):
    library = tmp_path / "matmul.so"
    module = relaxc.parse(KERNEL.format(body=MATMULS[0]))
    relaxc.build(module, target="x86-64-v3").export_library(library)
    listing = subprocess.run(["objdump", "-d", library], capture_output=True, text=True).stdout
    sums = [line for line in listing.splitlines() if re.search(r"vfmadd\d+ps.*ymm", line)]
    assert len(sums) >= 12
    assert not [line for line in sums if "%rsp" in line or "%rbp" in line]


@pytest.mark.parametrize("channels", [3, 16])
def test_resizes_keep_fixed_shapes_and_are_one_operator(tmp_path, channels):
    g = Graph(8)
    x = g.conv(g.input(1, 4, 9, 7), 4, channels, (1, 1))
    doubled = g.constant(np.float32([1, 1, 2, 2]))
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    g.output(g.op("Resize", x, "", doubled, **nearest))
    g.output(g.op("Resize", x, "", doubled, mode="linear"))
    for mapping in "align_corners", "pytorch_half_pixel":
        linear = {"mode": "linear", "coordinate_transformation_mode": mapping}
        g.output(g.op("Resize", x, "", "", g.constant([1, channels, 33, 5]), **linear))
    g.check(tmp_path, "native")
    text = relaxc.load(tmp_path / "cases.onnx").script()
    assert (text.count("R.image.resize2d"), text.count("R.match_cast")) == (4, 0)
