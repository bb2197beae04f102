# Tuples that are nested, taken apart and put together again.
@I.ir_module
class Module:
    @R.function(private=True)
    def three(t: R.Tuple(R.Tensor((2,), "float32"), R.Tuple(R.Tensor((2,), "float32"), R.Tensor((2,), "float32")))):
        with R.dataflow():
            inner = t[1]
            a = R.add(t[0], inner[0])
            b = R.exp(inner[1])
            all = (a, b, R.const(1, "int32"))
            R.output(all)
        return all

    @R.function
    def main(x: R.Tensor((2,), "float32"), pair: R.Tuple(R.Tensor((2,), "float32"), R.Tensor((2,), "float32"))):
        with R.dataflow():
            first = pair[0]
            second = pair[1]
            again = (first, second)
            nested = (x, again)
            result = Module.three(nested)
            kept = result[0]
            one = R.const(1, "float32")
            total = R.add(kept, one)
            out = total
            R.output(out, again)
        return (out, again)
