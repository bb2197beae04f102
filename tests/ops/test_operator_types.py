"""The types of calls whose operands' types leave something open."""

import numpy as np
import pytest

import relaxc
from relaxc import ir
from relaxc.ir.node import evaluate

DEVICE = ir.VDevice("llvm")
KNOWN = ir.Var("known", ir.ShapeType([2, 3]))
RANKED = ir.Var("ranked", ir.ShapeType(ndim=2))
OTHER = ir.Var("other", ir.ShapeType(ndim=2))
OPEN = ir.Var("open", ir.ShapeType())


def tensor(shape=None, dtype="float32", device=None):
    if isinstance(shape, int):
        return ir.TensorType(None, dtype, device, shape)
    return ir.TensorType(shape, dtype, device)


def type_of(call, operands):
    values = [ir.Var("x", one) if isinstance(one, ir.Type) else one for one in operands]
    return evaluate(f"R.{call}", *values).ty


TYPES = [
    # A variable's shape is kept where the definition keeps it.
    ("exp($0)", [tensor(RANKED)], tensor(RANKED)),
    ("tril($0)", [tensor(OPEN)], tensor(OPEN)),
    ("less($0, $1)", [tensor(OPEN), tensor(OPEN)], tensor(OPEN, "bool")),
    ("add($0, $1)", [tensor(RANKED), tensor(OTHER)], tensor(2)),
    ("add($0, $1)", [tensor(OPEN), tensor([1])], tensor()),
    ("permute_dims($0)", [tensor(RANKED)], tensor(2)),
    ("permute_dims($0)", [tensor(KNOWN)], tensor([3, 2])),
    ("permute_dims($0)", [tensor(OPEN)], tensor()),
    ("sum($0)", [tensor(OPEN)], tensor([])),
    ("broadcast_to($0, $1)", [tensor([1]), RANKED], tensor(RANKED)),
    ("broadcast_to($0, $1)", [tensor([1]), OTHER], tensor(OTHER)),
    ("ones($0, 'int8')", [KNOWN], tensor(KNOWN, "int8")),
    # Unknown ranks and dtypes.
    ("concat([$0, $1, $2])", [tensor(), tensor(), tensor([2, 3])], tensor(2)),
    ("take($0, $1)", [tensor(), tensor(None, "int64")], tensor()),
    ("bitwise_not($0)", [tensor([2], None)], tensor([2], None)),
    ("take($0, $1)", [tensor([4]), tensor([2], None)], tensor([2])),
    ("concat([$0, $1])", [tensor([1], None), tensor([2], "float16")], tensor([3], None)),
    ("topk($0, ret_type='values')", [tensor([4], None)], tensor([1], None)),
    ("topk($0, ret_type='indices')", [tensor([4], None)], tensor([1], "int32")),
    ("unique($0)", [tensor([])], tensor([1])),
    # Scalars as operands.
    ("less($0, $1)", [ir.PrimType("float32"), tensor(RANKED)], tensor(RANKED, "bool")),
    ("less($0, $1)", [ir.PrimType("float32")] * 2, ir.PrimType("bool")),
    # Devices, for rows that have their own rule.
    ("reshape($0, [-1])", [tensor([2, 3], device=DEVICE)], tensor([6], device=DEVICE)),
    ("full([2], $0)", [tensor([], device=DEVICE)], tensor([2], device=DEVICE)),
]


@pytest.mark.parametrize(("call", "operands", "expected"), TYPES)
def test_type(call, operands, expected):
    assert type_of(call, operands) == expected


FAULTS = [
    ("exp($0, $0)", [tensor([2])], TypeError, "at most 1"),
    ("ones([2])", [], TypeError, "needs the argument"),
    ("take($0, $0)", [tensor([2])], TypeError, "integers"),
    ("take($0, $1, 3)", [tensor([2]), tensor([2], None)], ValueError, "out of range"),
    ("add($0, $1)", [tensor([2]), ir.PrimType("int64")], TypeError, "one dtype"),
    ("nn.softmax($0, 2)", [tensor([2, 3])], ValueError, "out of range"),
    ("broadcast_to($0, $1)", [tensor(3), RANKED], ValueError, "cannot broadcast"),
    ("memory.view($0, [5])", [tensor([4], None)], ValueError, "does not fit"),
    ("memory.view($0, relative_byte_offset=8)", [tensor()], ValueError, "does not fit"),
]


@pytest.mark.parametrize(("call", "operands", "kind", "message"), FAULTS)
def test_fault(call, operands, kind, message):
    with pytest.raises(kind, match=message):
        type_of(call, operands)


@pytest.mark.parametrize(
    "x_type", ['(2, 3), "float32"', '("n", 3), "float32"', '"float32", ndim=2']
)
@pytest.mark.parametrize("shape", ["R.shape_of(x)", "R.shape([2, 3])"])
def test_shapes_held_by_variables_run(x_type, shape, monkeypatch):
    monkeypatch.setenv("RELAXC_VERIFY_PASSES", "1")
    module = relaxc.parse(f"""
@R.function
def main(x: R.Tensor({x_type}), w: R.Tensor((3, 3), "float32")):
    with R.dataflow():
        s = {shape}
        ones = R.ones(s, "float32")
        a = R.exp(R.add(ones, ones))
        b = R.broadcast_to(R.sum(x, axis=0), s)
        c = R.nn.softmax(R.matmul(R.multiply(a, b), w) * R.const(0.01, "float32"))
        result = (c, R.negative(a))
        R.output(result)
    return result
""")
    x, w = (np.arange(n * 3, dtype="float32").reshape(n, 3) / 8 for n in (2, 3))
    a = np.full((2, 3), np.exp(2))
    powers = np.exp((a * x.sum(0)) @ w * 0.01)
    for model in relaxc.interpret(module), relaxc.build(module):
        c, negated = model["main"](x, w)
        np.testing.assert_allclose(c, powers / powers.sum(1, keepdims=True), rtol=1e-5)
        np.testing.assert_allclose(negated, -a, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_scalar_operands_run(dtype, monkeypatch):
    monkeypatch.setenv("RELAXC_VERIFY_PASSES", "1")
    module = relaxc.parse(f"""
@R.function
def main(x: R.Tensor((1, 4, 2, 2), "{dtype}"), w: R.Tensor((4, 4, 1, 1), "{dtype}"),
         s: R.Prim("{dtype}")):
    with R.dataflow():
        square = R.multiply(s, s)
        y = R.add(R.multiply(R.nn.conv2d(x, w), s), R.prim_value(T.{dtype}(1)))
        scores = R.nn.softmax(R.divide(R.matmul(y, x), square))
        z = R.where(R.less(s, square), R.subtract(R.exp(s), R.matmul(scores, x)), s)
        result = (z, square)
        R.output(result)
    return result
""")
    rng = np.random.default_rng(0)
    x, w = (rng.random(shape).astype(dtype) for shape in [(1, 4, 2, 2), (4, 4, 1, 1)])
    y = np.einsum("nchw,oc->nohw", x.astype(float), w[:, :, 0, 0]) * 1.5 + 1
    powers = np.exp(y @ x / 2.25)
    expected = np.exp(1.5) - powers / powers.sum(-1, keepdims=True) @ x
    for model in relaxc.interpret(module), relaxc.build(module):
        z, square = model["main"](x, w, 1.5)
        np.testing.assert_allclose(z, expected, rtol=16 * np.finfo(dtype).eps)
        assert square == 2.25
