# expect: ok
# run: main(np.array([1, 2, 3, 4], "float32"), np.array(True)) == (np.array([-2, -2], "float32"), np.array([7, 15], "float32"))
# run: main(np.array([1, 2, 3, 4], "float32"), np.array(False)) == (np.array([3, 8], "float32"), np.array([7, 15], "float32"))
# run: factorial(np.array(5, "int32")) == np.array(120, "int32")
# run: distinct(np.array([3, 1, 3, 2], "int32")) == np.array([[1], [2], [3]], "int32")
# run: captures(np.array([1, 2], "float32")) == np.array([2, 6], "float32")
# Today's Relax, form by form.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    I.module_attrs({"note": "forms", "sizes": [1, 2.5]})

    @R.function
    def main(x: R.Tensor((4,), "float32"), flag: R.Tensor((), "bool")):
        """A docstring."""
        cls = Module
        with R.dataflow():
            halves = R.split(x, 2)
            low, high = halves[0], halves[1]
            low = R.nn.relu(low)
            R.output(low, high)
        if flag:
            picked = low - high
        else:
            picked = low * high
        return picked, cls.later(low + high, low * high)

    @R.function(private=True)
    def later(a: R.Tensor(("n",), "float32"), b: R.Tensor(("n",), "float32")) -> R.Tensor(("n",), "float32"):
        return R.add(R.add(a, b), R.astype(R.greater(b, a), "float32"))

    @R.function
    def factorial(k: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
        if k > R.const(1):
            result = k * Module.factorial(k - R.const(1))
        else:
            result = k
        return result

    @R.function
    def distinct(x: R.Tensor(("n",), "int32")):
        m = T.int64()
        values = R.match_cast(R.unique(x), R.Tensor((m,), "int32"))
        return R.reshape(values, (m, 1))

    @R.function
    def captures(x: R.Tensor((2,), "float32")):
        @R.function
        def scale(y: R.Tensor((2,), "float32")) -> R.Tensor((2,), "float32"):
            return x * y

        return scale(x + R.const(1.0))

    @R.function(pure=False)
    def effects(x: R.Tensor(("n", "n * 2"), "float32"), s: R.Shape(["m"]), k: R.Prim("int64"), f: R.Callable((R.Tensor,), R.Any)):
        n, m = T.int64(), T.int64()
        R.print(x, k, format="{} and {}")
        R.assert_op(R.const(True), format="never")
        shape = R.shape([n + m, 2])
        made = R.call_packed("make", shape, 1, R.str("s"), R.dtype("int8"), ty_args=R.Tensor(shape, "int8"))
        both = R.call_dps_packed("two", (x,), [R.Tensor((n,), "int8"), R.Tensor((m,), "int8")])
        twice = n * 2
        return f(made), both, twice
