# not for TVM: equal values of which one is overwritten, directly or by a callee.
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def bump(A: T.Buffer((T.int64(4),), "float32")):
        for i in range(T.int64(4)):
            with T.sblock("bump"):
                vi = T.axis.spatial(T.int64(4), i)
                A[vi] = A[vi] + T.float32(1)

    @R.function(private=True)
    def touch(a: R.Tensor((4,), "float32")):
        b = R.call_tir_inplace(Module.bump, (a,), [0], R.Tensor((4,), "float32"))
        return R.tuple()

    @R.function
    def main(x: R.Tensor((4,), "float32"), w: R.Tensor((4,), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            a = R.add(x, x)
            b = R.add(x, x)
            before = R.negative(a)
            both = (a, x)
            view = both[0]
            nothing = Module.touch(view)
            after = R.negative(a)
            fixed = R.add(R.const([1, 2, 3, 4], "float32"), R.const([1, 1, 1, 1], "float32"))
            unread = R.call_tir_inplace(Module.bump, (fixed,), [0], R.Tensor((4,), "float32"))
            made = R.multiply(w, w)
            bumped = R.call_tir_inplace(Module.bump, (made,), [0], R.Tensor((4,), "float32"))
            R.output(b, before, after, fixed, bumped)
        return (b, before, after, fixed, bumped)
