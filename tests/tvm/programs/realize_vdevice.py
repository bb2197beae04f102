"""TVM's report 17205: RealizeVDevice leaves its input as it was."""

import numpy as np
import tvm
import tvm.testing
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

    @R.function
    def main(x: R.Tensor((2, 2), "float32")):
        with R.dataflow():
            square = R.multiply(x, x)
            placed = R.hint_on_device(square, tvm.cpu())
            R.output(placed)
        return placed


before = Module.script()
direct = relax.transform.RealizeVDevice()(Module)
in_sequence = tvm.transform.Sequential([relax.transform.RealizeVDevice()])(Module)
assert Module.script() == before and Module["main"].params[0].struct_info.vdevice is None
tvm.ir.assert_structural_equal(direct, in_sequence)
tvm.ir.assert_structural_equal(direct, relax.transform.RealizeVDevice()(direct))
assert direct["main"].params[0].struct_info.vdevice.target.kind.name == "llvm"

x = np.array([[1, 2], [3, 4]], "float32")
for mod in Module, direct:
    vm = relax.VirtualMachine(relax.build(mod, target="llvm"), tvm.cpu())
    tvm.testing.assert_allclose(vm["main"](tvm.nd.array(x, tvm.cpu())).numpy(), x * x)
print("right")
