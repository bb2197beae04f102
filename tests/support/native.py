"""For tests that compile C programs, and the models that they share."""

import re
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import BUILD, ROOT
from onnx import TensorProto, helper, numpy_helper

# The target that has a feature and nothing better.
TARGETS = {
    "": "x86-64",
    "avx2": "x86-64-v3",
    "avx_vnni": "x86-64-v3-vnni",
    "avx512bw": "x86-64-v4",
    "avx512_vnni": "x86-64-v4-vnni",
    "asimddp": "aarch64-dotprod",
    "i8mm": "aarch64-i8mm",
}
DIGITS = ROOT / "examples" / "digits.onnx"
SEVEN = ROOT / "examples" / "seven.npy"
STRICT = ["-Wall", "-Wextra", "-Werror"]


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def run(*command, status=0, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def build_flags():
    """What a program that links this build's librelaxc needs: its instrumentation."""
    flags = re.search(r"^CMAKE_C_FLAGS:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return [flag for flag in flags[1].split() if "sanitize" in flag or flag == "--coverage"]


def save_model(path, nodes, shape, weights, **options):
    """A model from the float32 input x to the output y."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)
    return path


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def save_matmul(path, weight, **options):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return save_model(path, nodes, ["n", len(weight)], {"w": weight}, **options)


def save_convnet(path, seed=0):
    """Convolution, pooling, a matrix product and softmax, from x: [1, 3, 12, 12] to y: [1, 10]."""
    nodes = [
        helper.make_node("Conv", ["x", "w0"], ["a"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w1"], ["c"], pads=[1, 1, 1, 1]),
        helper.make_node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["d"], ["e"]),
        helper.make_node("MatMul", ["e", "w2"], ["f"]),
        helper.make_node("Softmax", ["f"], ["y"]),
    ]
    shapes = {"w0": (32, 3, 3, 3), "w1": (32, 32, 3, 3), "w2": (32 * 36, 10)}
    weights = {name: random(*shape, seed=seed) / 12 for name, shape in shapes.items()}
    return save_model(path, nodes, [1, 3, 12, 12], weights)


def reference(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_close(found, expected):
    assert np.abs(np.asarray(found) - expected).max() <= 1e-4 * np.abs(expected).max()
