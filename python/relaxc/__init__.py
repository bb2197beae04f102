"""Compiles ONNX and TVMScript models to fast native code."""

from . import _core, script, transform
from ._core import Error
from ._from_torch import from_torch
from ._model import Function, Model, Port, build, interpret, load_library
from ._module import Module, assert_structural_equal, diff, load, parse, structural_equal
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, set_default_logger_severity, set_seed
from ._session_interface import ModelMetadata, NodeArg
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session_values import IOBinding, OrtValue
from ._values import DeviceTensor, Shape

__version__ = _core.version
__all__ = [
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Function",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "OrtValue",
    "Port",
    "RunOptions",
    "SessionOptions",
    "Shape",
    "assert_structural_equal",
    "build",
    "diff",
    "from_torch",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "interpret",
    "load",
    "load_library",
    "parse",
    "script",
    "set_default_logger_severity",
    "set_seed",
    "structural_equal",
    "transform",
]
