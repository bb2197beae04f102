# not for TVM: symbols that only an unused parameter, a cast or a weight defines.
@I.ir_module
class Module:
    @R.function(private=True)
    def fill(like: R.Tensor(("a", "b"), "float32"), x: R.Tensor(("c",), "float32")):
        a, b, c = T.int64(), T.int64(), T.int64()
        with R.dataflow():
            ones = R.ones((4 * a * b, c), "float32")
            scaled = R.multiply(ones, x)
            R.output(scaled)
        return scaled

    @R.function
    def main(x: R.Tensor(("n",), "float32"), w: R.Tensor(("k", "m"), "float32"), spare: R.Tensor(("q",), "float32")):
        R.func_attr({"num_input": 1})
        n, k, m, q, r, s = T.int64(), T.int64(), T.int64(), T.int64(), T.int64(), T.int64()
        with R.dataflow():
            flat = R.reshape(w, (k * m,))
            known = R.match_cast(x, R.Tensor((r,), "float32"))
            distinct = R.unique(flat)
            counted = R.match_cast(distinct, R.Tensor((s,), "float32"))
            column = R.reshape(counted, (s, 1))
            table = R.add(column, known)
            ramp = R.ones((q, r, s), "float32")
            filled = Module.fill(table, x)
            R.output(flat, table, ramp, filled)
        return (flat, table, ramp, filled)
