"""TVM's report 17210: MergeCompositeFunctions takes a module with a second function."""

import numpy as np
import tvm
import tvm.testing
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function(private=True)
    def fused_relu(x: R.Tensor((4,), "float32")):
        R.func_attr({"Composite": "npu.relu", "Primitive": 1})
        with R.dataflow():
            y = R.nn.relu(x)
            R.output(y)
        return y

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            y = Module.fused_relu(x)
            R.output(y)
        return y

    @R.function
    def lower_half(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            flipped = R.negative(x)
            y = Module.fused_relu(flipped)
            R.output(y)
        return y


merged = relax.transform.MergeCompositeFunctions()(Module)
assert relax.analysis.well_formed(merged)
for name in "main", "lower_half":
    last = merged[name].body.blocks[0].bindings[-1]
    assert merged[last.value.op].attrs["Codegen"] == "npu"
    tvm.ir.assert_structural_equal(last.var.struct_info, R.Tensor((4,), "float32"))

vm = relax.VirtualMachine(relax.build(merged, "llvm"), tvm.cpu())
x = np.array([-2, -1, 1, 2], "float32")
tvm.testing.assert_allclose(vm["main"](tvm.nd.array(x)).numpy(), np.maximum(x, 0))
tvm.testing.assert_allclose(vm["lower_half"](tvm.nd.array(x)).numpy(), np.maximum(-x, 0))
print("right")
