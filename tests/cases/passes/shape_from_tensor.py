# A shape that comes from data.
@I.ir_module
class Module:
    @R.function
    def main(sizes: R.Tensor((2,), "int64")) -> R.Tensor(dtype="float32", ndim=2):
        a, b = T.int64(), T.int64()
        with R.dataflow():
            shape = R.tensor_to_shape(sizes)
            named = R.match_cast(shape, R.Shape([a, b]))
            ones = R.ones((b, a), "float32")
            R.output(ones)
        return ones
