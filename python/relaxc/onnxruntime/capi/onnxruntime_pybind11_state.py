"""ONNX Runtime's exceptions. The package's other names are found here too."""

import sys
from typing import Any

from ..._core import Error
from ..._session_errors import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
)

__all__ = [
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
]

# Programs may catch these, but relaxc never raises them.
for (
    _name
) in """DeviceReset EPFail EngineError ModelLoadCanceled ModelLoaded ModelRequiresCompilation
NoModel NotFound RuntimeException""".split():
    globals()[_name] = type(_name, (Error,), {"__module__": __name__})
    __all__.append(_name)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(
        sys.modules["relaxc.onnxruntime"], "InferenceSession" if name == "Session" else name
    )
