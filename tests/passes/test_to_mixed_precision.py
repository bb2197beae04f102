"""ToMixedPrecision against NumPy, rounded where the pass says that it rounds."""

import numpy as np
import pytest

import relaxc
from relaxc import transform

SOURCE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 8), "float32"), w: R.Tensor((8, 4), "float32")):
        with R.dataflow():
            y = R.nn.relu(R.matmul(x, w))
            halves = R.split(y, 2, axis=1)
            large = R.multiply(y, R.const(1e6, "float32"))
            R.output(halves, large)
        return (halves, large, R.sum(w))
"""


@pytest.mark.parametrize("out_dtype", ["float32", "float16"])
@pytest.mark.parametrize("narrow_inputs", [[], ["w"]])
def test_products_round_and_results_keep_their_types(out_dtype, narrow_inputs):
    module = transform.ToMixedPrecision(out_dtype, narrow_inputs)(relaxc.parse(SOURCE))
    chance = np.random.default_rng(0)
    x, w = (chance.normal(size=shape).astype("float32") for shape in [(5, 8), (8, 4)])
    w = w.astype("float16") if narrow_inputs else w
    halves, large, total = relaxc.interpret(module)["main"](x, w)

    def rounded(values):
        return values.astype("float16").astype("float64")

    y = np.maximum(rounded(rounded(x) @ rounded(w)), 0)
    assert {each.dtype.name for each in (*halves, large, total)} == {"float32"}
    np.testing.assert_array_equal(np.concatenate(halves, axis=1), y)
    np.testing.assert_allclose(large, y * 1e6, rtol=1e-6)
    np.testing.assert_allclose(total, w.sum(dtype="float64"), rtol=1e-5)
