# from typing import TypeVar
# from tvm.script import ir as I
# from tvm.script import tirx as T
# from tvm.script import relax as R

constants = relaxc.load_constants("legalized.constants.safetensors", version=1)
metadata = {"ir.GenericConst": [
    constants["constant_0"],
]}
n = TypeVar("n")
@I.ir_module
class Module:
    I.module_attrs({"metadata": {"description": "", "domain": "", "graph_description": "", "graph_name": "test", "producer_name": ""}})
    @T.prim_func(private=True, s_tir=True)
    def matmul(var_x1: T.handle, x2: T.Buffer((T.int64(16), T.int64(80)), "float32"), var_matmul: T.handle):
        T.func_attr({"tirx.noalias": True})
        n = T.int64()
        x1 = T.match_buffer(var_x1, (n, T.int64(16)), "float32")
        matmul = T.match_buffer(var_matmul, (n, T.int64(80)), "float32")
        for i0, i1, i2 in T.grid(n, T.int64(80), T.int64(16)):
            with T.sblock("matmul"):
                v0, v1, k0 = T.axis.remap("SSR", [i0, i1, i2])
                with T.init():
                    matmul[v0, v1] = T.float32(0.0)
                matmul[v0, v1] = matmul[v0, v1] + x1[v0, k0] * x2[k0, v1]

    @T.prim_func(private=True, s_tir=True)
    def relu(var_data: T.handle, var_relu: T.handle):
        T.func_attr({"tirx.noalias": True})
        n = T.int64()
        data = T.match_buffer(var_data, (n, T.int64(80)), "float32")
        relu = T.match_buffer(var_relu, (n, T.int64(80)), "float32")
        for i0, i1 in T.grid(n, T.int64(80)):
            with T.sblock("relu"):
                v0, v1 = T.axis.remap("SS", [i0, i1])
                relu[v0, v1] = T.max(data[v0, v1], T.float32(0.0))

    @R.function
    def main(x: R.Tensor((n, 16), dtype="float32")) -> R.Tensor((n, 80), dtype="float32"):
        R.func_attr({"output_names": ["y"]})
        cls = Module
        with R.dataflow():
            lv = R.call_tir(cls.matmul, (x, metadata["ir.GenericConst"][0]), out_ty=R.Tensor((n, 80), dtype="float32"))
            lv_1 = R.call_tir(cls.relu, (lv,), out_ty=R.Tensor((n, 80), dtype="float32"))
            R.output(lv_1)
        return lv_1
