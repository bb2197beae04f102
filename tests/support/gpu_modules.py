"""Modules with threads and devices, for the tests of OpenCL and CUDA."""

import itertools

import numpy as np
import pytest
from native import build_flags, random
from test_schedules import Graph

import relaxc

unsanitized = pytest.mark.skipif(bool(build_flags()), reason="drivers leak, and are not ours")

# Two stretches with a barrier between them, a tree in a loop, and a value kept across barriers.
THREADED = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def reverse(a: T.Buffer((4, 64), "float32"), b: T.Buffer((4, 64), "float32")):
        staged = T.alloc_buffer((64,), "float32", scope="shared")
        for row in T.thread_binding(4, thread="blockIdx.x"):
            for i in T.thread_binding(64, thread="threadIdx.x"):
                staged[i] = a[row, i]
                T.tvm_storage_sync("shared")
                b[row, i] = staged[63 - i]

    @T.prim_func(private=True)
    def center(a: T.Buffer((4, 64), "float32"), b: T.Buffer((4, 64), "float32")):
        row = T.launch_thread("blockIdx.y", 4)
        y = T.launch_thread("threadIdx.y", 2)
        x = T.launch_thread("threadIdx.x", 32)
        sums = T.alloc_buffer((64,), "float32", scope="shared")
        own = a[row, y * 32 + x]
        sums[y * 32 + x] = own
        for level in range(6):
            T.tvm_storage_sync("shared")
            if y * 32 + x < T.shift_right(32, level):
                sums[y * 32 + x] = sums[y * 32 + x] + sums[y * 32 + x + T.shift_right(32, level)]
        T.tvm_storage_sync("shared")
        b[row, y * 32 + x] = own - sums[0] / T.float32(64)

    @T.prim_func(private=True)
    def racing_sum(a: T.Buffer((4, 64), "float32"), b: T.Buffer((4,), "float32")):
        for row in T.thread_binding(4, thread="blockIdx.x"):
            for k in T.thread_binding(64, thread="threadIdx.x"):
                with T.block("sum"):
                    vr, vk = T.axis.remap("SR", [row, k])
                    with T.init():
                        b[vr] = T.float32(0)
                    b[vr] = b[vr] + a[vr, vk]

    @T.prim_func(private=True)
    def running_sum(a: T.Buffer((4, 64), "float32"), b: T.Buffer((256,), "float32")):
        b[0] = a[0, 0]
        for i in range(1, 256):
            b[i] = b[i - 1] + a[i // 64, i % 64]

    @T.prim_func(private=True)
    def in_vectors(a: T.Buffer((4, 64), "float32"), b: T.Buffer((4, 64), "float32")):
        for row, i in T.grid(4, 16):
            b[row, T.Ramp(i * 4, 1, 4)] = a[row, T.Ramp(i * 4, 1, 4)] * T.Broadcast(T.float32(2), 4)

    @R.function
    def main(a: R.Tensor((4, 64), "float32")):
        cls = Module
        reversed = R.call_tir(cls.reverse, (a,), R.Tensor((4, 64), "float32"))
        centered = R.call_tir(cls.center, (reversed,), R.Tensor((4, 64), "float32"))
        doubled = R.call_tir(cls.in_vectors, (reversed,), R.Tensor((4, 64), "float32"))
        sums = R.call_tir(cls.racing_sum, (doubled,), R.Tensor((4,), "float32"))
        running = R.call_tir(cls.running_sum, (a,), R.Tensor((256,), "float32"))
        return (centered, sums, running)
"""


def check_threaded(model):
    a = random(4, 64)
    expected = a[:, ::-1] - a.mean(1, keepdims=True), 2 * a.sum(1), a.cumsum()
    for found, wanted in zip(model["main"](a), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def mixed(kind):
    """CPU, GPU, CPU, with a tensor that two kernels on the GPU read."""
    return relaxc.parse(f"""
@I.ir_module
class Module:
    I.module_global_infos({{"vdevice": [I.vdevice("llvm"), I.vdevice("{kind}")]}})

    @R.function
    def main(x: R.Tensor(("n", 32), "float32", "llvm"), w: R.Tensor((32, 32), "float32")):
        with R.dataflow():
            near = R.tanh(x)
            far = R.hint_on_device(near, tvm.{kind}())
            product = R.matmul(far, w)
            again = R.matmul(product, R.permute_dims(far))
            back = R.to_vdevice(R.nn.softmax(again), "llvm")
            y = R.sqrt(back)
            R.output(y)
        return y
""")


def check_mixed(model, rows=20):
    x, w = random(rows, 32), random(32, 32, seed=1) / 8
    scores = np.exp(np.tanh(x) @ w @ np.tanh(x).T)
    expected = np.sqrt(scores / scores.sum(1, keepdims=True))
    np.testing.assert_allclose(model["main"](x, w), expected, atol=1e-5)


EFFECTS = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def double(a: T.Buffer((8,), "float32")):
        for i in range(8):
            a[i] = a[i] * T.float32(2)

    @R.function
    def in_place(x: R.Tensor((8,), "float32")):
        before = R.negative(x)
        y = R.call_tir_inplace(Module.double, (x,), [0], R.Tensor((8,), "float32"))
        return (before, R.negative(y))

    @R.function
    def gather(x: R.Tensor((8,), "float32"), at: R.Tensor(("n",), "int64")):
        return R.exp(R.take(x, at))

    @R.function(pure=False)
    def hosted(x: R.Tensor((8,), "float32")):
        y = R.abs(x)
        R.call_packed("add_one", y, sinfo_args=R.Tuple())
        if R.greater(R.sum(y), R.const(0, "float32")):
            z = R.sqrt(y)
        else:
            z = y
        return R.unique(z)
"""


def check_effects(target):
    def add_one(y):
        y += 1

    model = relaxc.build(relaxc.parse(EFFECTS), target, host_functions={"add_one": add_one})
    x = np.arange(8, dtype="float32")
    np.testing.assert_allclose(model["hosted"](x), np.sqrt(x + 1), 1e-6)
    with pytest.raises(relaxc.Error, match=r":\d+:\d+: index 8 is out of range .* size 8"):
        model["gather"](x, np.array([1, 8]))
    np.testing.assert_allclose(model["gather"](x, np.array([1, 7])), np.exp([1, 7]), 1e-6)
    assert model["gather"](x, np.zeros(0, "int64")).shape == (0,)
    before, after = model["in_place"](x)
    np.testing.assert_array_equal([before, after, x], np.outer([-1, -2, 2], range(8)))


def scaled_weight(g, *shape, inputs):
    return g.constant(g.rng.standard_normal(shape, dtype=np.float32) / inputs**0.5)


def resnet():
    """ResNet-18's layers, on a smaller picture."""
    g = Graph(1)

    def conv(x, inputs, outputs, size, stride):
        weight = scaled_weight(g, outputs, inputs, size, size, inputs=inputs * size * size)
        return g.op(
            "Conv", x, weight, g.weight(outputs), strides=[stride] * 2, pads=[size // 2] * 4
        )

    x = g.op("Relu", conv(g.input(1, 3, 64, 64), 3, 64, 7, 2))
    x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for inputs, outputs in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = outputs // inputs
        y = conv(g.op("Relu", conv(x, inputs, outputs, 3, stride)), outputs, outputs, 3, 1)
        x = g.op("Relu", g.op("Add", y, conv(x, inputs, outputs, 1, 2) if stride > 1 else x))
    g.output(g.op("Gemm", g.op("Flatten", g.op("GlobalAveragePool", x)), g.weight(512, 1000)))
    return g


def encoder():
    """Two of MiniLM's layers, for any batch size and length."""
    g = Graph(2)
    x = g.input("batch", "n", 384)

    def linear(x, inputs, outputs):
        weight = scaled_weight(g, inputs, outputs, inputs=inputs)
        return g.op("Add", g.op("MatMul", x, weight), g.weight(outputs))

    def heads(x, order):
        split = g.op("Reshape", linear(x, 384, 384), g.constant([0, 0, 12, 32]))
        return g.op("Transpose", split, perm=order)

    def norm(x, y):
        return g.op("LayerNormalization", g.op("Add", x, y), g.weight(384), g.weight(384))

    for _ in range(2):
        scores = g.op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
        weights = g.op("Softmax", g.op("Div", scores, g.constant(np.float32(32**0.5))))
        mixed = g.op(
            "Transpose", g.op("MatMul", weights, heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3]
        )
        x = norm(x, linear(g.op("Reshape", mixed, g.constant([0, 0, 384])), 384, 384))
        wide = linear(x, 384, 1536)
        x = norm(x, linear(g.op("Mul", wide, g.op("Erf", wide)), 1536, 384))
    g.output(x)
    return g


MODELS = {"resnet": resnet, "encoder": encoder}
