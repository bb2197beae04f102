"""Quantized products against ONNX Runtime's plain kernels, and the size of their weights."""

import itertools

import numpy as np
import onnxruntime
from native import assert_close
from test_schedules import Graph

import relaxc

# Inputs, outputs and groups: by fours, few channels, depthwise, and grouped.
CONVOLUTIONS = [(32, 24, 1), (3, 16, 1), (16, 16, 16), (16, 8, 2)]


def stored(g, dtype, *shape):
    limits = np.iinfo(dtype)
    return g.constant(g.rng.integers(limits.min, limits.max + 1, shape, dtype))


def dequantized(g, dtype, shape, axis):
    """With a scale and a zero point for each position along `axis`, or one in all for None."""
    each = [] if axis is None else [shape[axis]]
    scale = g.constant(g.rng.uniform(0.5, 2, each).astype("float32"))
    operands = stored(g, dtype, *shape), scale, stored(g, dtype, *each)
    return g.op("DequantizeLinear", *operands, axis=axis or 0)


def data(g, dtype, *shape):
    if dtype is None:
        return g.input(*shape)
    how = g.constant(np.float32(1 / 32)), stored(g, dtype)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", g.input(*shape), *how), *how)


def compare(g, path):
    g.save(path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feed = {name: g.rng.standard_normal(shape, "float32") for name, shape in g.sizes.items()}
    expected = onnxruntime.InferenceSession(path, options).run(None, feed)
    for found, wanted in zip(relaxc.InferenceSession(path).run(None, feed), expected, strict=True):
        assert_close(found, wanted)


def test_convolutions_of_dequantized_operands(tmp_path):
    g = Graph(1)
    forms = itertools.cycle(
        [("int8", 0), ("uint8", None), ("uint8", 0), ("int8", 1), ("int8", None)]
    )
    for (inputs, outputs, group), kind in itertools.product(CONVOLUTIONS, ["uint8", "int8", None]):
        dtype, axis = next(forms)
        weight = dequantized(g, dtype, (outputs, inputs // group, 3, 3), axis)
        g.output(g.op("Conv", data(g, kind, 1, inputs, 9, 8), weight, group=group, pads=[1] * 4))
    compare(g, tmp_path / "model.onnx")


def test_products_of_dequantized_operands(tmp_path):
    g = Graph(2)
    for kind, axis in itertools.product(["uint8", "int8", None], [0, 1, None]):
        g.output(g.op("MatMul", data(g, kind, 2, 7, 20), dequantized(g, "int8", (20, 20), axis)))
        weight = dequantized(g, "uint8", (20, 20), axis)
        g.output(g.op("Gemm", data(g, kind, 5, 20), weight, g.weight(20), transB=1))
    compare(g, tmp_path / "model.onnx")


def test_dequantized_weights_stay_bytes(tmp_path, cli):
    g, one = Graph(3), np.float32(1)
    for kind in "uint8", None:
        weight = g.op("DequantizeLinear", stored(g, "int8", 64, 64, 3, 3), g.constant(one))
        g.output(g.op("Conv", data(g, kind, 1, 64, 16, 16), weight))
        weight = g.op("DequantizeLinear", stored(g, "int8", 192, 192), g.constant(one))
        g.output(g.op("MatMul", data(g, kind, 9, 192), weight))
    g.save(tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.so", "--weights=beside")
    assert (tmp_path / "model.weights").stat().st_size < 1.1 * 4 * 192 * 192
