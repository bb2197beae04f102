# expect: ok
# has: T.sblock_alloc_buffer((4,), "float32")
# has: "tirx.noalias": True
# has: count_include_pad=False
# has: R.reshape(x, R.shape([n * 4]))
# run: main(np.arange(8, dtype="float32").reshape(2, 4)) == (np.array([13, 45], "float32"), np.arange(8, dtype="float32"))
# run: shadowed(np.array([1, 2, 3], "int32")) == np.array([11, 12, 13], "int32")
# run: padded(np.ones((1, 1, 2), "float32")) == (np.array([[[7, 1, 1, 7]]], "float32"), np.ones((1, 1, 3), "float32"))
# The spellings of TVM 0.18.
import tvm
from tvm.script import ir as I, relax as R, tir as T


@tvm.script.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("llvm"), I.vdevice("cuda -arch=sm_80", 0)]})

    @T.prim_func
    def doubled_sum(a: T.handle, b: T.handle, bias: T.int64):
        T.func_attr({"tir.noalias": T.bool(True)})
        n = T.int64(is_size_var=True)
        A = T.match_buffer(a, (n, T.int64(4)))
        B = T.match_buffer(b, [n], dtype="float32", buffer_type="default", axis_separators=[])
        with T.block("root"):
            T.reads()
            T.writes()
            row = T.alloc_buffer((4,))
            for i in T.serial(n):
                for j in T.serial(0, 4):
                    with T.block("double"):
                        vi, vj = T.axis.remap("SS", [i, j])
                        T.block_attr({"note": "twice"})
                        row[vj] = A[vi, vj] * 2
                for j in range(4):
                    with T.block("sum"):
                        vi = T.axis.S(n, i)
                        vj = T.axis.R(4, j)
                        T.reads([row[0:4]])
                        T.writes(B[vi])
                        with T.init():
                            B[vi] = T.cast(bias, "float32")
                        B[vi] += row[vj]

    @T.prim_func(private=True)
    def plus_ten(A: T.Buffer[(3,), "int32"], B: T.Buffer[3, "int32"]):
        data = T.allocate([3], "int32", "global")
        scratch = T.decl_buffer((3,), "int32", data=data)
        step: T.int32 = T.int32(10)
        for i in range(3):
            step = step + A[i]  # a new let, which ends with the iteration
            scratch[i] = step
        for i in range(3):
            with T.LetStmt(scratch[i]) as value:
                B[i] = value

    @T.prim_func
    def halve(x: T.int64) -> T.int64:
        T.ret(x // 2)

    @R.function
    def main(x: R.Tensor(("n", 4), "float32")):
        n = T.int64()
        total = n * 4
        sums = R.call_tir(Module.doubled_sum, x, out_sinfo=R.Tensor((n,), "float32"), tir_vars=[1])
        return sums, R.reshape(x, (total,))

    @R.function
    def shadowed(x: R.Tensor((3,), "int32")) -> R.Object:
        return R.call_tir(Module.plus_ten, (x,), R.Tensor((3,), "int32"))

    @R.function
    def padded(x: R.Tensor((1, 1, 2), "float32")):
        wide = R.nn.pad(x, [0, 0, 0, 0, 1, 1], R.const(7.0), "constant")
        return wide, R.nn.avg_pool1d(x, [2], padding=[1, 1])

    @R.function
    def sized(count: R.Prim(value="n"), x: R.Tensor(["n"], "float32")):
        n = T.int64()
        return R.call_pure_packed("fill", x, R.prim_value(n), sinfo_args=R.Tensor([n], "float32"))
