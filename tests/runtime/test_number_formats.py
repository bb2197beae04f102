"""Every bit pattern of every narrow float, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import relaxc
from relaxc._values import ELEMENT_TYPES

FLOAT8 = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
FORMATS = ["float16", "bfloat16", "float4_e2m1fn", *(f"float8_{name}" for name in FLOAT8)]
FUNCTION = """
    @R.function
    def both_ways_{0}(x: R.Tensor(("n",), "{0}"), y: R.Tensor(("n",), "float32")):
        return R.astype(x, "float32"), R.astype(y, "{0}")
"""
SCRIPT = "@I.ir_module\nclass Module:" + "".join(map(FUNCTION.format, FORMATS))


@pytest.mark.parametrize("prepare", [relaxc.build, relaxc.interpret])
def test_widening_and_narrowing(prepare):
    model = prepare(relaxc.parse(SCRIPT))
    for name in FORMATS:
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        narrow = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
        wide = narrow.astype("float32")
        widened, narrowed = model[f"both_ways_{name}"](narrow, wide)
        np.testing.assert_array_equal(widened, wide, name)
        np.testing.assert_array_equal(narrowed.astype("float32"), wide, name)


def test_codes_and_names_are_those_of_onnx():
    for name, each in ELEMENT_TYPES.items():
        assert onnx.helper.tensor_dtype_to_np_dtype(each.onnx_code).name == name
        assert onnx.TensorProto.DataType.Name(each.onnx_code).lower() == each.onnx_name
