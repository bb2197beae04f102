"""The modules from which programs import ONNX Runtime's exceptions and classes."""

from ..._stand_in import absent, alias
from . import onnxruntime_pybind11_state

alias(
    __name__,
    "_pybind_state onnxruntime_inference_collection",
    onnxruntime_pybind11_state,
)
__getattr__ = absent(__name__)
