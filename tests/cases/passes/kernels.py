# Kernels on constants, fills, shapes of constants, and functions that nothing calls.
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def step(A: T.Buffer((T.int64(2),), "float32"), B: T.Buffer((T.int64(2),), "float32")):
        for i in range(T.int64(2)):
            with T.sblock("step"):
                vi = T.axis.spatial(T.int64(2), i)
                B[vi] = A[vi] + T.float32(1)

    @T.prim_func(private=True, s_tir=True)
    def idle(A: T.Buffer((T.int64(2),), "float32")):
        T.evaluate(0)

    @R.function(private=True)
    def uncalled(x: R.Tensor((2,), "float32")):
        y = R.call_tir(Module.step, (x,), R.Tensor((2,), "float32"))
        return y

    @R.function
    def main(x: R.Tensor((2,), "float32"), p2: R.Tensor(("k",), "float32")):
        k = T.int64()
        one = R.call_tir(Module.step, (R.const([1, 2], "float32"),), R.Tensor((2,), "float32"))
        outside = R.negative(one)
        with R.dataflow():
            two = R.call_tir(Module.step, (one,), R.Tensor((2,), "float32"))
            small = R.ones((2,), "float32")
            large = R.zeros((2000, 2), "float32")
            sizes = R.shape_to_tensor(R.shape([2, 1]))
            a = R.add(R.add(x, R.add(two, small)), outside)
            b = R.add(a, large)
            c = R.reshape(p2, (k, 1))
            R.output(b, c, sizes)
        return (b, c, sizes)
