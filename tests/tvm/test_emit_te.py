"""Scripts that need the Python around them: `R.emit_te`, and calls of another module's functions."""

import numpy as np
import pytest

import relaxc
from relaxc.tvm import te, topi
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R
from relaxc.tvm.script import tirx as T


def shifted(a, by):
    return te.compute(a.shape, lambda i, j: a[i, (j + by) % a.shape[1]])


def test_emit_te_in_a_script():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor(("n", "m"), "float32")):
            n, m = T.int64(), T.int64()
            with R.dataflow():
                y = R.emit_te(shifted, R.exp(x), by=1)
                y = R.emit_te(shifted, y, by=1)
                y = R.emit_te(lambda a, b: a * b, y, x, primfunc_name_hint="main")
                z = R.emit_te(topi.broadcast_to, R.emit_te(topi.squeeze, y), [2, n, m])
                R.output(z)
            return z

    names = {var.name_hint for var in Module.get_global_vars()}
    assert names == {"main", "main1", "shifted", "squeeze", "broadcast_to"}
    x = np.arange(15, dtype="float32").reshape(3, 5) / 10
    wanted = np.stack([np.roll(np.exp(x), -2, axis=1) * x] * 2)
    np.testing.assert_allclose(relaxc.interpret(Module)["main"](x), wanted, rtol=1e-6)


def test_emit_te_in_text_is_refused():
    with pytest.raises(relaxc.Error, match="R.emit_te runs Python"):
        relaxc.parse("@R.function\ndef f(x: R.Tensor):\n    return R.emit_te(0, x)")


def test_an_error_after_emit_te_keeps_its_place():
    with pytest.raises(relaxc.Error, match=r"test_emit_te.py:\d+:\d+: error: R.matmul"):

        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            return R.matmul(R.emit_te(topi.exp, x), x)


def test_a_function_calls_a_captured_global():
    @I.ir_module
    class Module:
        @R.function(private=True)
        def double(x: R.Tensor((2,), "int32")):
            return x + x

    double = Module.get_global_var("double")

    @R.function
    def main(x: R.Tensor((2,), "int32")):
        return double(double(x))

    Module["main"] = main
    assert relaxc.interpret(Module)["main"](np.array([1, 2], "int32")).tolist() == [4, 8]


def test_a_packed_output_needs_its_dtype_only_to_run():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor((2,))):
            return R.call_dps_packed("f", (x,), R.Tensor((2,)))

    with pytest.raises(relaxc.Error, match="a shape and a dtype"):
        relaxc.build(Module)
