"""Turns a NodeArg's type into NumPy's or PyTorch's."""

import importlib
from typing import Any

from ..._values import ELEMENT_TYPES, dtype_named


def _dtype_name(ort_type: str) -> str:
    for name, each in ELEMENT_TYPES.items():
        if ort_type == f"tensor({each.onnx_name})":
            return name
    raise ValueError(f"{ort_type} is not the type of a tensor that relaxc supports")


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_named(_dtype_name(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _dtype_name(ort_type))
