# Work on constants in branches and in two functions, beside fills and broadcasts.
@I.ir_module
class Module:
    @R.function
    def main(flag: R.Tensor((), "bool"), x: R.Tensor((300, 4), "float32")):
        if flag:
            with R.dataflow():
                parts = R.split(R.const([1, 2, 3, 4, 5, 6, 7, 8], "float32"), 2)
                gain = R.multiply(parts[0], parts[1])
                wide = R.broadcast_to(gain, (300, 4))
                scaled = R.multiply(x, wide)
                R.output(scaled)
            r = scaled
        else:
            r = R.add(x, R.zeros((300, 4), "float32"))
        return r

    @R.function
    def other(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            parts = R.split(R.const([1, 2, 3, 4, 5, 6, 7, 8], "float32"), 2)
            gain = R.multiply(parts[0], parts[1])
            total = R.add(x, gain)
            R.output(total, gain)
        return (total, gain)
