"""What `te.compute` and `topi` compute, and in which type."""

import numpy as np
import pytest

import relaxc
from relaxc import tvm
from relaxc.tvm import te, topi

X = np.array([[-3, 0, 2], [5, 1, -4]], "int32")
HALVES = (X / 2).astype("float32")
K = te.reduce_axis((0, 3))
TAIL = te.reduce_axis((1, 3))


def rows(element):
    return lambda a: te.compute((2,), lambda i: element(a, i))


def each(element):
    return lambda a: te.compute(a.shape, lambda i, j: element(a[i][j]))


def plus_total(a):
    total = topi.sum(a)
    twice = total[()] * 2
    return te.compute(a.shape, lambda i, j: a[i, j] + twice)


CASES = {
    "an element taken beforehand": (plus_total, X + 2),
    "where by position": (rows(lambda a, i: te.sum(a[i, K], K, K > 0)), np.int32([2, -3])),
    "a range from 1": (rows(lambda a, i: te.sum(a[i, TAIL], axis=(TAIL,))), np.int32([2, -3])),
    "init": (rows(lambda a, i: te.max(a[i, K.var], axis=K, init=3)), np.int32([3, 5])),
    "scalars in place of axes": (each(lambda x: te.max(x, -1, 0)), np.maximum(X, 0)),
    "a tensor times a fraction": (lambda a: a * 0.5, HALVES),
    "topi with a fraction": (lambda a: topi.multiply(0.5, a), HALVES),
    "topi with an integer": (lambda a: topi.add(-a, 1), 1 - X),
    "compared with a fraction": (lambda a: topi.less(a, 0.5), X < 0.5),
    "an element times a fraction": (each(lambda x: x * 0.5), HALVES),
    "a choice of numbers": (
        each(lambda x: te.if_then_else(te.all(x > 0, x < 5), 1.0, 0.0)),
        ((X > 0) & (X < 5)).astype("float32"),
    ),
    "topi's choice of numbers": (
        lambda a: topi.where(topi.less(a, 0), 2, 0.5),
        np.where(X < 0, 2, 0.5).astype("float32"),
    ),
    "NumPy's integer": (each(lambda x: np.int64(3)), np.full_like(X, 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_types(name):
    function, wanted = CASES[name]
    a = te.placeholder(X.shape, "int32")
    kernel = te.create_prim_func([a, function(a)])
    found = np.zeros_like(wanted)
    relaxc.interpret(tvm.IRModule({"main": kernel}))["main"](X, found)
    np.testing.assert_array_equal(found, wanted)


def test_a_tensor_that_is_gone_is_not_read_uncomputed():
    a = te.placeholder((2, 3))
    twice = topi.sum(a)[()] * 2
    with pytest.raises(relaxc.Error, match="keep it in a variable"):
        te.compute((2,), lambda i: twice)


def test_a_reduction_of_varying_length_is_refused():
    a = te.placeholder((3,))
    with pytest.raises(relaxc.Error, match="cannot depend on an index"):
        te.compute((3,), lambda i: te.sum(a[0], te.reduce_axis((0, i + 1))))
