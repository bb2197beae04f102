# Host functions, pure and impure.
@I.ir_module
class Module:
    @R.function(pure=False)
    def main(x: R.Tensor((4,), "float32")):
        a = R.call_pure_packed("triple", x, ty_args=R.Tensor((4,), "float32"))
        b = R.call_pure_packed("triple", x, ty_args=R.Tensor((4,), "float32"))
        c = R.add(a, b)
        R.print(c, format="{}")
        R.print(c, format="{}")
        d = R.call_packed("triple", R.negative(c), ty_args=R.Tensor((4,), "float32"))
        return d
