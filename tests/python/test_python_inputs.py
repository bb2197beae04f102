"""Fixed dimensions reach a model however it is given, and packed tensors are not misread."""

import ctypes
import struct

import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import pytest

import relaxc
import relaxc.backend

RELU = onnx.parser.parse_model(
    '<ir_version: 9, opset_import: ["": 17]> g (float[batch, n] x) => (float[batch, n] y)'
    "{ y = Relu(x) }"
)
DATA = RELU.SerializeToString()
FIXES = [{"dim": {"batch": 2, "n": 5}}, {"shape": {"x": (2, 5)}}]


@pytest.mark.parametrize("overrides", [{"batch": 2}, {"batch": 2, "absent": 3}])
def test_overrides_apply_to_bytes(overrides):
    def shape(engine):
        options = engine.SessionOptions()
        for name, size in overrides.items():
            options.add_free_dimension_override_by_name(name, size)
        return engine.InferenceSession(DATA, options).get_inputs()[0].shape

    assert shape(relaxc) == shape(onnxruntime) == [2, "n"]


@pytest.mark.parametrize("fix", FIXES)
@pytest.mark.parametrize("interpret", [False, True])
def test_the_backend_fixes_dimensions(fix, interpret):
    session = relaxc.backend.prepare(RELU, interpret=interpret, **fix).session
    assert session.get_inputs()[0].shape == [2, 5]


@pytest.mark.parametrize("fix", FIXES)
@pytest.mark.parametrize("when_read", [False, True])
def test_building_a_module_fixes_dimensions(tmp_path, fix, when_read):
    module = relaxc.parse(DATA, **(fix if when_read else {}))
    module.export(tmp_path / "relu.so", **fix)
    for model in relaxc.build(module, **fix), relaxc.load_library(tmp_path / "relu.so"):
        assert model["main"].inputs[0].shape == (2, 5)


class Lent:
    """A vector on the CPU that another library lends by DLPack."""

    def __init__(self, memory, count, code, bits):
        self.memory, self.shape = memory, ctypes.c_int64(count)
        fields = memory.ctypes.data, 1, 0, 1, code, bits, 1, ctypes.addressof(self.shape), 0, 0
        self.tensor = ctypes.create_string_buffer(struct.pack("PiiiBBHPPQPP", *fields, 0, 0))

    def __dlpack__(self):
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(self.tensor, b"dltensor", None)


@pytest.mark.parametrize(
    "dtype, code, bits", [("float4_e2m1fn", 17, 4), ("int4", 0, 4), ("uint2", 1, 2)]
)
def test_packed_dlpack_elements_are_refused(dtype, code, bits):
    script = f"""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n",), "{dtype}")):
        return R.astype(x, "float32")
"""
    function = relaxc.interpret(relaxc.parse(script))["main"]
    with pytest.raises(relaxc.Error, match=f"DLPack packs {bits}-bit elements"):
        function(Lent(np.full(bits, 0x21, "uint8"), 8, code, bits))
    assert list(function(np.array([1, 2, 3], getattr(ml_dtypes, dtype)))) == [1, 2, 3]
