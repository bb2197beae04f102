"""TVM's report 17223: a tuple inside R.call_tir's operands is refused where it is written."""

import numpy as np
import tvm
import tvm.testing
from tvm import relax
from tvm.script import tir as T


@T.prim_func(private=True)
def area(
    width: T.Buffer((3,), "float32"), height: T.Buffer((3,), "float32"), out: T.Buffer((3,), "float32")
):
    for i in range(3):
        with T.block("area"):
            v = T.axis.spatial(3, i)
            out[v] = width[v] * height[v]


def module_passing(operands_of):
    column = relax.TensorStructInfo([tvm.tir.IntImm("int64", 3)], "float32")
    sides = relax.Var("sides", relax.TupleStructInfo([column, column]))
    builder = relax.BlockBuilder()
    kernel = builder.add_func(area, "area")
    with builder.function("main", [sides]):
        result = builder.emit(relax.call_tir(kernel, operands_of(sides), out_sinfo=column))
        builder.emit_func_output(result)
    tvm.ir.assert_structural_equal(result.struct_info, column)
    return builder.get()


try:
    module_passing(lambda sides: (sides,))
except tvm.TVMError as error:
    assert "'sides'" in str(error) and "not flattened" in str(error), error
else:
    raise AssertionError("operands are never flattened")

mod = module_passing(lambda sides: sides)
assert relax.analysis.well_formed(mod)
vm = relax.VirtualMachine(relax.build(mod, tvm.target.Target("llvm")), tvm.cpu())
width, height = np.array([1, 2, 3], "float32"), np.array([4, 5, 6], "float32")
result = vm["main"]((tvm.nd.array(width), tvm.nd.array(height)))
tvm.testing.assert_allclose(result.numpy(), width * height)
print("right")
