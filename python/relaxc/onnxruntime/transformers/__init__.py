"""The one part of ONNX Runtime's tools for transformers that is needed just to run a model."""

from ..._stand_in import absent

__getattr__ = absent(__name__)
