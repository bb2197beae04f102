# from typing import TypeVar
# from tvm.script import ir as I
# from tvm.script import relax as R

constants = relaxc.load_constants("printed.constants.safetensors", version=1)
metadata = {"ir.GenericConst": [
    constants["constant_0"],
]}
n = TypeVar("n")
@I.ir_module
class Module:
    I.module_attrs({"metadata": {"description": "", "domain": "", "graph_description": "", "graph_name": "test", "producer_name": ""}})
    @R.function
    def main(x: R.Tensor((n, 16), dtype="float32")) -> R.Tensor((n, 80), dtype="float32"):
        R.func_attr({"output_names": ["y"]})
        with R.dataflow():
            lv: R.Tensor((n, 80), dtype="float32") = R.matmul(x, metadata["ir.GenericConst"][0], out_dtype=None)
            lv_1: R.Tensor((n, 80), dtype="float32") = R.nn.relu(lv)
            R.output(lv_1)
        return lv_1
