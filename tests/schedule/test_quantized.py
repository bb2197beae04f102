"""Quantized files against ONNX Runtime, the forms that they take, and the size of their weights."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from native import assert_close
from onnx import TensorProto, helper, numpy_helper
from test_schedules import Graph

import relaxc

# Inputs, outputs and groups: by fours, few channels, depthwise, grouped, and in narrow groups.
CONVOLUTIONS = [(32, 24, 1), (3, 16, 1), (16, 16, 16), (16, 8, 2), (6, 9, 3), (8, 16, 8)]
BYTES = ["uint8", "int8"]


class Quantized(Graph):
    def ms(self, kind, *operands, **attributes):
        return self.op(kind, *operands, domain="com.microsoft", **attributes)

    def stored(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.constant(self.rng.integers(limits.min, limits.max + 1, shape, dtype))

    def nibbles(self, kind, *shape):
        data = self.rng.bytes((int(np.prod(shape)) + 1) // 2)
        self.weights.append(helper.make_tensor(self.name(), kind, shape, data, raw=True))
        return self.weights[-1].name

    def scales(self, size, *shape):
        return (size * self.rng.uniform(0.5, 2, shape)).astype("float32")

    def levels(self, dtype, size=1 / 32):
        zero = np.iinfo(dtype).min + self.rng.integers(64, 192)
        return self.constant(self.scales(size)), self.constant(np.array(zero, dtype))

    def codes(self, dtype, *shape):
        """A quantized input, its scale and its zero point."""
        how = self.levels(dtype)
        return self.op("QuantizeLinear", self.input(*shape), *how), *how

    def data(self, dtype, *shape):
        return (
            self.op("DequantizeLinear", *self.codes(dtype, *shape)) if dtype else self.input(*shape)
        )

    def rounded(self, x, *how):
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *how), *how)

    def dequantized(self, dtype, shape, axis):
        """With a scale and a zero point for each position along `axis`, or one in all for None."""
        each = [] if axis is None else [shape[axis]]
        scale = self.constant(self.scales(1, *each))
        operands = self.stored(dtype, *shape), scale, self.stored(dtype, *each)
        return self.op("DequantizeLinear", *operands, axis=axis or 0)

    def operand(self, dtype, shape, each):
        """Weights as the QLinear operators take them."""
        zero = self.stored(dtype) if dtype == "uint8" else self.constant(np.zeros(each, dtype))
        return self.stored(dtype, *shape), self.constant(self.scales(1 / 1024, *each)), zero

    def bias(self, n, most=5000):
        return self.constant(self.rng.integers(-most, most, n, "int32"))

    def result(self, codes, *how):
        self.output(self.op("DequantizeLinear", codes, *how))

    def qlinear_conv(self, x, kind, inputs, outputs, group=1, size=3, weights="int8", **attributes):
        how = self.levels(kind)
        w = self.operand(weights, (outputs, inputs // group, size, size), [outputs])
        attributes |= {"group": group, "pads": [size // 2] * 4}
        return self.op("QLinearConv", *x, *w, *how, self.bias(outputs), **attributes), *how

    def qdq_conv(self, x, scale, inputs, outputs, group=1, size=3, bias_scale=1):
        scales = self.scales(1 / 1024, outputs)
        w = self.stored("int8", outputs, inputs // group, size, size), self.constant(scales)
        b = self.bias(outputs), self.constant(scales * np.float32(scale * bias_scale))
        w, b = (self.op("DequantizeLinear", *operands, axis=0) for operands in (w, b))
        return self.op("Conv", x, w, b, group=group, pads=[size // 2] * 4)

    def n_bits(self, x, k, n, bits=4, block=32, zeros=None, level=0):
        blocks = -(-k // block)
        operands = [self.stored("uint8", n, blocks, block * bits // 8)]
        operands.append(self.constant(self.scales(1 / 16, n * blocks)))
        if zeros == "packed":
            operands.append(self.stored("uint8", n * -(-blocks * bits // 8)))
        elif zeros:
            operands.append(self.constant(self.scales(4, n * blocks)))
        sizes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
        return self.ms("MatMulNBits", x, *operands, **sizes)

    def rows(self, count, *shape):
        picks = self.op(
            "Mul", self.op("Sigmoid", self.input(*shape)), self.constant(np.float32(count - 1))
        )
        return self.op("Cast", picks, to=TensorProto.INT64)

    def save(self, path):
        graph = helper.make_graph(self.nodes, "cases", self.inputs, self.outputs, self.weights)
        sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        path.write_bytes(
            helper.make_model(graph, opset_imports=sets, ir_version=10).SerializeToString()
        )
        return path

    def results(self, tmp_path, signed):
        """Pairs of our result and that of ONNX Runtime's kernels, unfused and not saturating."""
        path = self.save(tmp_path / "model.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if any(node.op_type.startswith(("QLinear", "QGemm")) for node in self.nodes):
            options.graph_optimization_level = (
                onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            )
            # This makes its weights unsigned, which it cannot pair with signed data.
            options.add_session_config_entry("session.x64quantprecision", str(int(not signed)))
        feed = {
            name: self.rng.standard_normal(shape, "float32") for name, shape in self.sizes.items()
        }
        ours = relaxc.InferenceSession(path).run(None, feed)
        if not signed:
            self.make_matmul_weights_unsigned()
        theirs = onnxruntime.InferenceSession(self.save(tmp_path / "peer.onnx"), options)
        return zip(ours, theirs.run(None, feed), strict=True)

    def make_matmul_weights_unsigned(self):
        """The same products, for QLinearMatMul, which session.x64quantprecision passes over."""
        products = [node for node in self.nodes if node.op_type == "QLinearMatMul"]
        names = {node.input[at] for node in products for at in (3, 5)}  # weights and zero point
        for tensor in self.weights:
            if tensor.name in names and tensor.data_type == TensorProto.INT8:
                codes = numpy_helper.to_array(tensor).view("uint8") ^ np.uint8(128)
                tensor.CopyFrom(numpy_helper.from_array(codes, tensor.name))

    def compare(self, tmp_path, check=assert_close, signed=False):
        for found, wanted in self.results(tmp_path, signed):
            check(found, wanted)

    def formed(self, tmp_path, *later, target="x86-64-v3"):
        module = relaxc.load(self.save(tmp_path / "model.onnx"))
        for spelling in "ExpandOps", "CanonicalizeBindings", "EliminateCommonSubexpr":
            module = module.apply(spelling)
        for spelling in f'FormQuantizedProducts("{target}")', *later:
            module = module.apply(spelling)
        return module.script()


def calls(text, op):
    return re.findall(rf"^.* = R\.{op}\(.*$", text, re.MULTILINE)


def integer_products(text):
    return [c for c in calls(text, "(?:matmul|nn.conv2d)") if 'out_dtype="int32"' in c]


def all_but_ties(step):
    """Folding a division moves a rounding, so a few results may be one code apart."""

    def check(found, wanted):
        assert np.abs(found - wanted).max() < 1.01 * step
        assert np.mean(np.abs(found - wanted) > step / 100) < 0.01

    return check


# ---- QOperator files, bit for bit.


KINDS = pytest.mark.parametrize(
    ("kind", "weights"), [("uint8", "int8"), ("uint8", "uint8"), ("int8", "int8")]
)


@KINDS
def test_qlinear_convolutions(tmp_path, kind, weights):
    g = Quantized(1)
    for inputs, outputs, group in CONVOLUTIONS:
        x = g.codes(kind, 1, inputs, 9, 8)
        strides = [1 + outputs % 3 // 2] * 2
        g.result(*g.qlinear_conv(x, kind, inputs, outputs, group, weights=weights, strides=strides))
    g.compare(tmp_path, np.testing.assert_array_equal, kind == "int8")


@KINDS
def test_qlinear_products_and_pools(tmp_path, kind, weights):
    g = Quantized(2)
    how, each = g.levels(kind), [20] if kind != weights else []
    w = g.operand(weights, (37, 20), each)
    g.result(g.op("QLinearMatMul", *g.codes(kind, 2, 7, 37), *w, *how), *how)
    w = g.operand(weights, (20, 37), each)
    g.result(g.ms("QGemm", *g.codes(kind, 5, 37), *w, g.bias(20), *how, transB=1), *how)
    x, how = g.codes(kind, 2, 24, 7, 7), g.levels(kind, 1 / 256)
    g.result(g.ms("QLinearGlobalAveragePool", *x, *how), *how)
    g.result(g.ms("QLinearAveragePool", *x, *how, kernel_shape=[3, 3], strides=[2, 2]), *how)
    g.result(g.op("MaxPool", x[0], kernel_shape=[3, 3], pads=[1] * 4), *x[1:])
    g.compare(tmp_path, np.testing.assert_array_equal, kind == "int8")


@pytest.mark.skipif(
    "fma" not in Path("/proc/cpuinfo").read_text(), reason="the peer's roundings differ"
)
def test_qlinear_add(tmp_path):
    g = Quantized(3)
    for kind in BYTES:
        a, b = (g.codes(kind, 512, 512)[0] for _ in range(2))
        for _ in range(10):
            how = g.levels(kind)
            g.result(g.ms("QLinearAdd", a, *g.levels(kind), b, *g.levels(kind), *how), *how)
    g.compare(tmp_path, np.testing.assert_array_equal)


# ---- Dequantized operands.


def test_convolutions_of_dequantized_operands(tmp_path):
    g = Quantized(4)
    forms = itertools.cycle(
        [("int8", 0), ("uint8", None), ("uint8", 0), ("int8", 1), ("int8", None)]
    )
    for (inputs, outputs, group), kind in itertools.product(CONVOLUTIONS, [*BYTES, None]):
        dtype, axis = next(forms)
        weight = g.dequantized(dtype, (outputs, inputs // group, 3, 3), axis)
        g.output(g.op("Conv", g.data(kind, 1, inputs, 9, 8), weight, group=group, pads=[1] * 4))
    g.compare(tmp_path)


def test_products_of_dequantized_operands(tmp_path):
    g = Quantized(5)
    for kind, axis in itertools.product([*BYTES, None], [0, 1, None]):
        g.output(g.op("MatMul", g.data(kind, 2, 7, 20), g.dequantized("int8", (20, 20), axis)))
        g.output(g.op("MatMul", g.data(kind, 20), g.dequantized("uint8", (20, 9), axis)))
        weight = g.dequantized("uint8", (20, 20), axis)
        g.output(g.op("Gemm", g.data(kind, 5, 20), weight, g.weight(20), transB=1))
    for axis in range(3):
        g.output(g.op("MatMul", g.dequantized("int8", (3, 5, 8), axis), g.data("uint8", 3, 8, 6)))
    g.compare(tmp_path)


@pytest.mark.parametrize(
    ("terms", "data_axis", "weight_axis", "taken"),
    [(8, None, None, 1), (8, 0, 1, 1), (8, 1, 1, 0), (8, None, 0, 0), (33026, None, None, 0)],
)
def test_integer_sums_need_even_scales_and_room(tmp_path, terms, data_axis, weight_axis, taken):
    g = Quantized(6)
    x, w = (
        g.dequantized("uint8", (3, terms), data_axis),
        g.dequantized("int8", (terms, 4), weight_axis),
    )
    g.output(g.op("MatMul", x, w))
    assert len(integer_products(g.formed(tmp_path))) == taken


@pytest.mark.parametrize(("size", "in_floats"), [(3, True), (16, True), (17, False)])
def test_depthwise_sums_are_floats_only_if_exact(tmp_path, size, in_floats):
    g = Quantized(7)
    g.result(*g.qlinear_conv(g.codes("uint8", 1, 8, 17, 17), "uint8", 8, 8, 8, size))
    assert bool(integer_products(g.formed(tmp_path))) != in_floats


def test_a_stem_is_padded_to_four_channels(tmp_path):
    g = Quantized(8)
    g.result(*g.qlinear_conv(g.codes("uint8", 1, 3, 8, 8), "uint8", 3, 16))
    assert any(
        '(1, 10, 10, 4), dtype="uint8"' in c
        for c in calls(g.formed(tmp_path, "ChannelsLast"), "nn.pad")
    )


@pytest.mark.parametrize("bias_scale", [1, 1.5])
def test_epilogues_fold(tmp_path, bias_scale):
    g = Quantized(9)
    for kind, group, clamp in itertools.product(BYTES, [1, 8], ["Relu", "Clip"]):
        x = g.rounded(g.input(1, 8, 9, 9), g.constant(np.float32(0.03)), g.levels(kind)[1])
        y = g.qdq_conv(x, 0.03, 8, 8, group, bias_scale=bias_scale)
        y = g.op(clamp, y, *[g.constant(np.float32(v)) for v in (-0.3, 0.5) if clamp == "Clip"])
        g.output(g.rounded(y, g.constant(np.float32(0.02)), g.levels(kind)[1]))
    text = g.formed(tmp_path, "FoldConstant")
    assert len(calls(text, "multiply")) == 8
    assert len(calls(text, "add")) == (8 if bias_scale == 1 else 16)
    assert sum('R.const(1.0, "float32")' in c for c in calls(text, "quantize")) == 8
    g.compare(tmp_path, all_but_ties(0.02))


def moves(g, x):
    yield g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    yield g.op("Transpose", x, perm=[0, 2, 3, 1])
    yield g.op("Reshape", x, g.constant([2, 4, -1]))
    yield g.op("Concat", x, x, axis=1)
    yield g.op("Pad", x, g.constant([0, 0, 1, 2, 0, 0, 2, 1]))
    yield g.op("Gather", x, g.constant([[1, -1], [0, 2]]), axis=1)


@pytest.mark.parametrize("kind", BYTES)
def test_moves_work_on_codes(tmp_path, kind):
    g = Quantized(10)
    x = g.codes(kind, 2, 4, 5, 6)
    for y in moves(g, g.op("DequantizeLinear", *x)):
        g.output(g.rounded(y, *x[1:]))
    text = g.formed(tmp_path)
    assert (len(calls(text, "quantize")), len(calls(text, "dequantize"))) == (1, 6)
    g.compare(tmp_path, np.testing.assert_array_equal)


def test_near_misses_of_moves(tmp_path):
    g = Quantized(11)
    codes, scale, zero = g.codes("uint8", 2, 4, 5, 6)
    x = g.op("DequantizeLinear", codes, scale, zero)
    sources = [g.op("DequantizeLinear", codes, g.constant(np.float32(-0.5)), zero), x]
    sources += [
        g.op("DequantizeLinear", codes, g.constant(g.scales(1, n)), axis=a)
        for a, n in [(1, 4), (3, 6)]
    ]
    for source, how in zip(
        sources, [(scale, zero), (scale, g.levels("uint8")[1])] * 2, strict=True
    ):
        for y in moves(g, source):
            g.output(g.rounded(y, *how))
    g.output(g.op("Pad", x, g.constant([0, 0, 1, 2, 0, 0, 2, 1]), g.constant(np.float32(0.3))))
    g.output(g.rounded(g.op("Concat", x, g.data("uint8", 2, 1, 5, 6), axis=1), scale, zero))
    g.compare(tmp_path, np.testing.assert_array_equal)


def residual_network(g, kind, qdq):
    def levels():
        return g.constant(np.float32(1 / 32)), g.levels(kind)[1]

    def conv(x, *sizes):
        if qdq:
            return g.rounded(g.qdq_conv(x, 1 / 32, *sizes), *levels())
        return g.qlinear_conv(x, kind, *sizes)

    def add(a, b):
        how = levels()
        return (
            g.rounded(g.op("Add", a, b), *how) if qdq else (g.ms("QLinearAdd", *a, *b, *how), *how)
        )

    x = conv(
        g.rounded(g.input(1, 3, 12, 12), *levels()) if qdq else g.codes(kind, 1, 3, 12, 12), 3, 16
    )
    x = add(conv(conv(x, 16, 16, 16), 16, 32, 1, 1), conv(x, 16, 32, 1, 1))
    x, how = add(conv(conv(x, 32, 32), 32, 32, 1, 1), x), levels()
    if qdq:
        g.output(g.rounded(g.op("GlobalAveragePool", x), *how))
    else:
        g.result(g.ms("QLinearGlobalAveragePool", *x, *how), *how)


@pytest.mark.parametrize(("kind", "qdq"), list(itertools.product(BYTES, [False, True])))
def test_only_bytes_pass_between_layers(tmp_path, kind, qdq):
    residual_network(g := Quantized(12), kind, qdq)
    tidy = "CanonicalizeBindings", "DeadCodeElimination"
    text = g.formed(
        tmp_path, "ChannelsLast", *tidy, "FoldConstant", "LegalizeOps", "FuseOps", "FuseTIR"
    )
    written = re.findall(r'R\.call_tir\(.*R\.Tensor\(.*dtype="(\w+)"', text)
    assert len(written) <= 9
    assert set(written[:-1]) <= set(BYTES)


def test_dynamic_quantization_shares_its_input(tmp_path):
    g = Quantized(13)
    x = g.input(2, 9, 32)
    for _ in range(3):
        w = g.stored("uint8", 32, 16), g.constant(g.scales(1, 16)), g.stored("uint8", 16)
        g.output(g.ms("DynamicQuantizeMatMul", x, *w, g.weight(16)))
    text = g.formed(tmp_path, "CombineParallelMatmul(weights_only=True)")
    assert [
        len(found) for found in (integer_products(text), calls(text, "min"), calls(text, "max"))
    ] == [1, 1, 1]
    g.compare(tmp_path)


# ---- Blocks, and codes narrower than a byte.


def test_block_products(tmp_path):
    g = Quantized(14)
    forms = [
        (2, None),
        (2, "packed"),
        (4, None),
        (4, "packed"),
        (4, "float"),
        (8, None),
        (8, "packed"),
    ]
    for (bits, zeros), (k, block) in itertools.product(forms, [(96, 32), (40, 16)]):
        g.output(g.n_bits(g.input(2, 3, k), k, 21, bits, block, zeros))
    for kind in TensorProto.INT4, TensorProto.UINT4:
        for each, how in ([3, 21], {"axis": 0, "block_size": 16}), ([21], {"axis": 1}), ([], {}):
            w = g.nibbles(kind, 40, 21), g.constant(g.scales(1, *each)), g.nibbles(kind, *each)
            g.output(g.op("MatMul", g.input(5, 40), g.op("DequantizeLinear", *w, **how)))
    # Blocks across the columns are no blocks of the sum.
    w = g.stored("int8", 40, 32), g.constant(g.scales(1, 40, 2))
    g.output(g.op("MatMul", g.input(5, 40), g.op("DequantizeLinear", *w, axis=1, block_size=16)))
    assert len(calls(g.formed(tmp_path), "relaxc.block_matmul")) == len(g.outputs) - 1
    assert not calls(g.formed(tmp_path, target="cuda"), "relaxc.block_matmul")
    g.compare(tmp_path)


@pytest.mark.parametrize("level", [0, 1, 4])
def test_block_products_obey_their_accuracy_level(tmp_path, level):
    g = Quantized(15)
    g.output(g.n_bits(g.input(7, 80), 80, 24, level=level))
    (product,) = calls(g.formed(tmp_path), "relaxc.block_matmul")
    assert ('compute="int8"' in product) == (level == 4)
    g.compare(tmp_path)


def test_block_products_of_one_input_merge_if_alike(tmp_path):
    g = Quantized(23)
    x = g.input(3, 64)
    for how in {}, {"zeros": "packed"}, {"level": 4}, {"bits": 8}, {"block": 16}:
        for columns in 24, 9:
            g.output(g.n_bits(x, 64, columns, **how))
    text = g.formed(tmp_path, "CombineParallelMatmul(weights_only=True)")
    assert len(calls(text, "relaxc.block_matmul")) == 5
    g.compare(tmp_path)


@pytest.mark.parametrize(
    ("last", "dtype"), [(0.5, "float16"), (2**-24, "float16"), (0.1, "float32"), (2**16, "float32")]
)
def test_scales_are_stored_as_float16_if_that_is_exact(tmp_path, last, dtype):
    g = Quantized(25)
    scales = g.scales(1, 48).astype("float16").astype("float32")
    scales[-1] = last
    operands = g.input(3, 64), g.stored("uint8", 24, 2, 16), g.constant(scales)
    g.output(g.ms("MatMulNBits", *operands, K=64, N=24, bits=4, block_size=32))
    assert ("float16" in g.formed(tmp_path)) == (dtype == "float16")
    g.compare(tmp_path)


def table(g, kind, rows, columns):
    scales = g.constant(g.scales(1, rows, -(-columns // 32)))
    if kind == "packed":
        return g.ms(
            "GatherBlockQuantized",
            g.stored("uint8", rows, columns // 2),
            g.rows(rows, 2, 3),
            scales,
            block_size=32,
        )
    codes = (
        g.stored("int8", rows, columns)
        if kind == "bytes"
        else g.nibbles(TensorProto.INT4, rows, columns)
    )
    if kind == "int4":
        return g.ms("GatherBlockQuantized", codes, g.rows(rows, 2, 3), scales, block_size=32)
    return g.op(
        "Gather", g.op("DequantizeLinear", codes, scales, axis=1, block_size=32), g.rows(rows, 2, 3)
    )


def test_tables(tmp_path):
    g = Quantized(16)
    for kind, columns in (
        ("packed", 64),
        ("int4", 64),
        ("int4", 45),
        ("dequantized", 45),
        ("bytes", 45),
    ):
        g.output(table(g, kind, 50, columns))
    for axis in 0, 1:
        g.output(g.op("Gather", g.dequantized("int8", (50, 9), axis), g.rows(50, 2, 3)))
    g.compare(tmp_path, np.testing.assert_array_equal)


def int4_weights(g, shape, each, **how):
    return g.op(
        "DequantizeLinear",
        g.nibbles(TensorProto.INT4, *shape),
        g.constant(g.scales(1, *each)),
        **how,
    )


FILES = {
    "qlinear": lambda g: g.op(
        "DequantizeLinear", *g.qlinear_conv(g.codes("uint8", 1, 256, 4, 4), "uint8", 256, 256, 1, 1)
    ),
    "qdq": lambda g: g.op("MatMul", g.data("int8", 9, 256), g.dequantized("int8", (256, 256), 1)),
    "conv": lambda g: g.op(
        "Conv", g.input(1, 64, 16, 16), g.dequantized("uint8", (128, 64, 3, 3), 0)
    ),
    "transposed": lambda g: g.op(
        "MatMul", g.input(9, 256), g.op("Transpose", g.dequantized("uint8", (256, 256), 0))
    ),
    "by_term": lambda g: g.op("MatMul", g.input(9, 256), g.dequantized("int8", (256, 256), 0)),
    "conv_transpose": lambda g: g.op(
        "ConvTranspose", g.input(1, 128, 4, 4), g.dequantized("int8", (128, 128, 2, 2), 1)
    ),
    "4_bits": lambda g: g.n_bits(g.input(9, 512), 512, 256, level=4),
    "4_bits_with_zeros": lambda g: g.n_bits(g.input(9, 512), 512, 256, zeros="packed"),
    "8_bits": lambda g: g.n_bits(g.input(9, 512), 512, 256, 8),
    "int4_blocks": lambda g: g.op(
        "MatMul", g.input(9, 512), int4_weights(g, (512, 256), (16, 256), axis=0, block_size=32)
    ),
    "int4_conv": lambda g: g.op(
        "Conv", g.input(1, 256, 12, 12), int4_weights(g, (256, 256, 3, 3), [256], axis=0)
    ),
    **{
        f"table_{kind}": lambda g, kind=kind: table(g, kind, 1000, 128)
        for kind in ("packed", "int4", "dequantized", "bytes")
    },
}


@pytest.mark.parametrize("kind", FILES)
def test_built_weights_are_about_as_large_as_the_file(tmp_path, cli, kind):
    g = Quantized(17)
    g.output(FILES[kind](g))
    path = g.save(tmp_path / "model.onnx")
    cli("build", path, "-o", tmp_path / "model.so", "--weights=beside")
    assert (tmp_path / "model.weights").stat().st_size < 1.2 * path.stat().st_size


# ---- Written by hand.


def written(parameters, *lines):
    body = "".join(f"        {line}\n" for line in lines)
    head = "@I.ir_module\nclass Module:\n    @R.function\n"
    return relaxc.parse(f"{head}    def main({parameters}):\n{body}")


def test_rows_with_a_scale_each_become_blocks():
    rng = np.random.default_rng(18)
    codes, x = rng.integers(-8, 8, (6, 16), "int8"), rng.standard_normal((5, 32), "float32")
    scales = rng.uniform(0.5, 2, 6).astype("float32")
    module = written(
        'x: R.Tensor((5, 32), "float32")',
        f'w = R.dequantize(R.const({codes.tolist()}, "int8"), '
        f'R.const({scales.tolist()}, "float32"), R.const(1, "int8"), axis=0)',
        "return R.matmul(x, R.permute_dims(R.reshape(w, (3, 32))))",
    )
    assert "block_size" not in module.script()
    assert calls(module.apply('FormQuantizedProducts("x86-64-v3")').script(), "relaxc.block_matmul")
    weights = ((codes - 1) * scales[:, None]).reshape(3, 32)
    assert_close(relaxc.build(module)["main"](x), x @ weights.T)


@pytest.mark.parametrize(("zero", "taken"), [(200, True), (300, False), (-1, False)])
def test_a_zero_point_must_be_a_code(zero, taken):
    module = written(
        'x: R.Tensor((1, 4, 3, 3), "uint8"), w: R.Tensor((2, 4, 3, 3), "int8")',
        f'a = R.subtract(R.astype(x, "int32"), R.const({zero}, "int32"))',
        'return R.nn.conv2d(a, R.astype(w, "int32"), padding=1)',
    )
    assert bool(integer_products(module.apply("FormQuantizedProducts").script())) == taken
    rng = np.random.default_rng(19)
    x, w = (
        rng.integers(0, 256, (1, 4, 3, 3), "uint8"),
        rng.integers(-128, 128, (2, 4, 3, 3), "int8"),
    )
    padded = np.pad(x[0].astype("int32") - zero, [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.einsum("cyxij,ocij->oyx", windows, w)
    np.testing.assert_array_equal(relaxc.build(module)["main"](x, w)[0], expected)


@pytest.mark.parametrize(("size", "folds"), [(128, True), (129, False)])
def test_folding_leaves_large_weights_quantized(tmp_path, size, folds):
    g = Quantized(20)
    g.output(g.op("Add", g.input(size, size), g.dequantized("int8", (size, size), 0)))
    assert bool(calls(g.formed(tmp_path, "FoldConstant"), "dequantize")) != folds


def test_a_bias_that_could_overflow_is_added_as_a_float(tmp_path):
    g, one = Quantized(21), np.float32(1)
    x = g.rounded(g.input(5, 64), g.constant(one / 32), g.constant(np.uint8(128)))
    w = g.op("DequantizeLinear", g.stored("int8", 64, 2), g.constant(one))
    codes = g.constant(np.array([2**31 - 1, -(2**31)], "int32"))
    g.output(g.op("Gemm", x, w, g.op("DequantizeLinear", codes, g.constant(one / 32))))
    g.compare(tmp_path)


def test_padding_that_is_known_only_at_run_time(tmp_path):
    g = Quantized(22)
    codes, zero = g.op("DynamicQuantizeLinear", g.input(1, 8, 7, 7)), "zero"
    g.nodes[-1].output.extend(["scale", zero])
    y = g.op("ConvInteger", codes, g.stored("uint8", 5, 8, 3, 3), zero, pads=[1] * 4)
    g.output(g.op("Cast", y, to=TensorProto.FLOAT))
    x, w = g.data("uint8", 1, 8, "height", 7), g.dequantized("int8", (5, 8, 3, 3), 0)
    g.output(g.op("Conv", x, w, auto_pad="SAME_UPPER", strides=[2, 2]))
    # Each is two, since the weights' zero points take the sums of the windows.
    assert len(integer_products(g.formed(tmp_path))) == 4
    g.sizes[g.inputs[-1].name] = 1, 8, 6, 7
    g.compare(tmp_path)


@pytest.mark.parametrize(
    ("target", "data"),
    [("x86-64-v4-vnni", "uint8"), ("aarch64-dotprod", "int8"), ("aarch64-i8mm", "uint8")],
)
def test_data_takes_the_sign_that_the_target_multiplies(target, data):
    module = written(
        'x: R.Tensor((5, 8), "uint8"), w: R.Tensor((8, 6), "uint8")',
        'return R.matmul(x, w, out_dtype="int32")',
    ).apply(f'FormQuantizedProducts("{target}")')
    assert f"{data}*int8" in str(module.explain(target=target))
    rng = np.random.default_rng(24)
    x, w = (rng.integers(0, 256, shape, "uint8") for shape in [(5, 8), (8, 6)])
    np.testing.assert_array_equal(relaxc.build(module)["main"](x, w), x.astype("int32") @ w)
