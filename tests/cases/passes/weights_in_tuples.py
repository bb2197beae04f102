# Weights that are renamed and put into tuples before they are used.
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4, 4), "float32"), w: R.Tensor((4, 4), "float32"), unused: R.Tensor((4,), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            alias = w
            inner = (w,)
            outer = (inner,)
            taken = outer[0]
            y = R.matmul(x, taken[0])
            z = R.matmul(y, alias)
            R.output(z)
        return z
