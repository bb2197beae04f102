"""TVM's report 17200: LiftTransformParams may run on its own result."""

import numpy as np
import tvm
import tvm.testing
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), weight: R.Tensor((2, 3), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            columns = R.permute_dims(weight)
            y = R.matmul(x, columns)
            R.output(y)
        return y


once = relax.transform.LiftTransformParams()(Module)
twice = relax.transform.LiftTransformParams()(once)
tvm.ir.assert_structural_equal(once, twice)
assert [var.name_hint for var in twice.get_global_vars()] == ["main", "main_transform_params"]
rows, width = (each.struct_info.shape[0] for each in twice["main"].params)
assert isinstance(rows, tvm.tir.Var) and width == 3

with tvm.transform.PassContext(opt_level=3):
    executable = relax.build(twice, target="llvm")
vm = relax.VirtualMachine(executable, tvm.cpu())
weight = np.arange(6, dtype="float32").reshape(2, 3)
prepared = vm["main_transform_params"]([tvm.nd.array(weight)])
for n in 1, 5:
    x = np.arange(n * 3, dtype="float32").reshape(n, 3)
    tvm.testing.assert_allclose(vm["main"](tvm.nd.array(x), *prepared).numpy(), x @ weight.T)
print("right")
