"""The functions of `onnx.backend`, which here also take a path, bytes or a session."""

from typing import Any

import onnx

from .._session import InferenceSession
from ..backend import BackendRep, is_compatible, supports_device

__all__ = ["is_compatible", "prepare", "run", "supports_device"]


class _Prepared(BackendRep):
    def run(self, inputs: Any, **kwargs: Any) -> Any:
        return list(super().run(inputs))


def prepare(model: Any, device: str | None = None, **unused: Any) -> BackendRep:
    if isinstance(model, BackendRep):
        return model
    if device and not supports_device(device):
        raise RuntimeError(f"the device {device} is not supported")
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    return _Prepared(model if isinstance(model, InferenceSession) else InferenceSession(model))


def run(model: Any, inputs: Any, device: str | None = None, **unused: Any) -> Any:
    return prepare(model, device).run(inputs)
