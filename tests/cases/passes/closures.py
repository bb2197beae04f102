# not for TVM: functions as values, returned and passed on with what they captured.
@I.ir_module
class Module:
    @R.function(private=True)
    def twice(f: R.Callable((R.Tensor((2,), "float32"),), R.Tensor((2,), "float32"), True), x: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        return f(f(x))

    @R.function(private=True)
    def flip(x: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        return R.flip(x, axis=0)

    @R.function
    def main(x: R.Tensor((2,), "float32"), y: R.Tensor((2,), "float32")):
        @R.function
        def adder(a: R.Tensor((2,), "float32")) -> R.Callable((R.Tensor((2,), "float32"),), R.Tensor((2,), "float32"), True):
            @R.function
            def add(b: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
                return R.add(R.multiply(a, y), b)

            return add

        add_x = adder(x)
        once = add_x(y)
        return (Module.twice(add_x, once), Module.twice(Module.flip, y))
