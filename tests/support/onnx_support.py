"""Builds small ONNX models, and compares relaxc's results with ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import relaxc.backend

IR_VERSION = 10  # one that ONNX Runtime reads


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def make_model(
    nodes, inputs, outputs, opset=18, constants=None, shapes=None, ml_opset=3, **options
):
    """`inputs` and `constants` map names to arrays; `shapes` overrides those of the inputs."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (shapes or {}).get(name, x.shape)
        )
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    initializers = [numpy_helper.from_array(x, name) for name, x in (constants or {}).items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    opsets.append(helper.make_opsetid("ai.onnx.ml", ml_opset))
    graph = helper.make_graph(nodes, "test", ports, results, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, **options)


def parse_model(text, opset=18):
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    if expected is None:
        assert actual is None
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_same([actual[key] for key in expected], list(expected.values()), rtol, atol)
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted, rtol, atol)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def assert_agrees(model, *feeds, interpret=False, **tolerances):
    """One build must serve all the feeds."""
    ours, theirs = relaxc.backend.prepare(model, interpret=interpret), reference(model)
    for feed in feeds:
        assert_same(ours.run(feed), theirs.run(None, feed), **tolerances)
