# Casts that rename symbols, sharpen types or say nothing.
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", "m"), "float32"), loose: R.Tensor((3, 3), "float32")):
        n, m, a, b = T.int64(), T.int64(), T.int64(), T.int64()
        alias = x
        renamed = R.match_cast(alias, R.Tensor((a, b), "float32"))
        flat = R.reshape(renamed, (a * b,))
        vague = R.match_cast(loose, R.Tensor(dtype="float32", ndim=2))
        sharp = R.match_cast(vague, R.Tensor((3, 3), "float32"))
        doubled = R.add(sharp, sharp)
        return (flat, doubled)
