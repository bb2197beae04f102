# from typing import TypeVar
# from tvm.script import ir as I
# from tvm.script import relax as R

metadata = {"ir.GenericConst": [
    R.const([0], "uint64"),
]}
n = TypeVar("n")
@I.ir_module
class Module:
    I.module_attrs({"metadata": {"description": "", "domain": "", "graph_description": "", "graph_name": "g", "producer_name": "", "relaxc.edge": "{\"version\": 1, \"strings\": [\"c\"], \"inputs\": {\"x\": {\"kind\": \"strings\"}}, \"outputs\": {\"same\": {\"kind\": \"strings\"}, \"maps\": {\"kind\": \"maps\", \"keys\": [\"no\", \"yes\"]}}}"}})
    @R.function
    def main(x: R.Tensor((n,), dtype="uint64"), p: R.Tensor((n, 2), dtype="float32")) -> R.Tuple(R.Tensor(("n + 1",), dtype="uint64"), R.Tensor((n, 2), dtype="float32")):
        R.func_attr({"output_names": ["same", "maps"]})
        with R.dataflow():
            lv: R.Tensor((n + 1,), dtype="uint64") = R.concat((metadata["ir.GenericConst"][0], x), axis=0)
            lv_1: R.Tensor((n, 2), dtype="float32") = R.astype(p, dtype="float32")
            R.output(lv, lv_1)
        return (lv, lv_1)
