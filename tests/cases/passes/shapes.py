# not for TVM: shapes as values, and scalars.
@I.ir_module
class Module:
    @R.function(private=True)
    def remake(x: R.Tensor(("n", 4), "float32"), k: T.int64, unused: R.Shape(["u"])):
        n = T.int64()
        return R.add(R.reshape(x, (n * 4,)), R.sum(R.ones((k,), "float32")))

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), k: T.int64):
        n, a, b = T.int64(), T.int64(), T.int64()
        with R.dataflow():
            whole = R.shape_of(x)
            again = R.shape_of(x)
            ones = R.ones(again, "float32")
            target = R.tensor_to_shape(R.const([2, 6], "int64"))
            known = R.match_cast(target, R.Shape([a, b]))
            zeros = R.zeros((a, b), "float32")
            flat = Module.remake(R.add(x, ones), k, R.shape([5]))
            R.output(whole, zeros, flat)
        return (whole, zeros, flat)
