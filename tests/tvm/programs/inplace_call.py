"""TVM's report 17239: a wrong R.call_tir_inplace must be an error, and a right one must run."""

import numpy as np
import tvm
import tvm.testing
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


def module_writing_to(index):
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def deposit(balance: T.Buffer((4,), "int32"), amount: T.Buffer((4,), "int32")):
            for i in range(4):
                with T.block("deposit"):
                    v = T.axis.spatial(4, i)
                    balance[v] = balance[v] + amount[v]

        @R.function
        def main(balance: R.Tensor((4,), "int32"), amount: R.Tensor((4,), "int32")):
            operands = (balance, amount)
            after = R.call_tir_inplace(
                Module.deposit, operands, inplace_indices=[index], out_sinfo=R.Tensor((4,), "int32")
            )
            return after

    return Module


try:
    module_writing_to(2)
except tvm.error.DiagnosticError as error:
    assert "inplace_call.py:" in str(error) and "index 2" in str(error), error
else:
    raise AssertionError("there is no third operand")

mod = module_writing_to(0)
assert isinstance(mod["deposit"], tvm.tir.PrimFunc)
assert isinstance(mod["main"].ret_struct_info, relax.TensorStructInfo)
vm = relax.VirtualMachine(relax.build(mod, target="llvm"), tvm.cpu())
balance = tvm.nd.array(np.array([10, 20, 30, 40], "int32"))
amount = tvm.nd.array(np.array([1, 2, 3, 4], "int32"))
tvm.testing.assert_allclose(vm["main"](balance, amount).numpy(), [11, 22, 33, 44])
tvm.testing.assert_allclose(vm["main"](balance, amount).numpy(), [12, 24, 36, 48])
tvm.testing.assert_allclose(balance.numpy(), [12, 24, 36, 48])
print("right")
