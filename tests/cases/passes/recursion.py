# Private functions that call each other, and a local one that calls itself.
@I.ir_module
class Module:
    @R.function(private=True)
    def even(k: R.Tensor((), "int32"), x: R.Tensor((2,), "float32"), spare: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        if R.equal(k, R.const(0, "int32")):
            r = x
        else:
            r = Module.odd(R.subtract(k, R.const(1, "int32")), R.negative(x))
        return r

    @R.function(private=True)
    def odd(k: R.Tensor((), "int32"), x: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
        r = Module.even(k, R.tanh(x), x)
        return r

    @R.function
    def main(k: R.Tensor((), "int32"), x: R.Tensor((2,), "float32")):
        @R.function
        def loop(i: R.Tensor((), "int32"), s: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
            if R.less(i, k):
                r = loop(R.add(i, R.const(1, "int32")), R.add(s, x))
            else:
                r = s
            return r

        total = loop(R.const(0, "int32"), x)
        return Module.even(k, total, x)
