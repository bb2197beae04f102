# A local function that returns another, beside a global whose name it would take.
@I.ir_module
class Module:
    @R.function
    def main_outer(x: R.Tensor((2,), "float32")):
        return x

    @R.function
    def main(x: R.Tensor((2,), "float32"), y: R.Tensor((2,), "float32")):
        @R.function
        def outer(a: R.Tensor((2,), "float32")) -> R.Callable((R.Tensor((2,), "float32"),), R.Tensor((2,), "float32"), True):
            @R.function
            def inner(b: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
                total = R.subtract(a, b)
                return total

            return inner

        from_x = outer(x)
        result = from_x(y)
        return result
