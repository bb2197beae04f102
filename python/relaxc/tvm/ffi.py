"""The `tvm_ffi` package."""

from typing import Any

from .._values import Shape
from ..ir import Node as Object
from ..ir import structural_equal, structural_hash
from ..ir.node import DataType as dtype
from ._names import absent
from .runtime import Device, Module, Tensor, cpu, device, from_dlpack, load_module
from .runtime._functions import (
    get_global_func,
    list_global_func_names,
    register_global_func,
    remove_global_func,
)
from .runtime._functions import register_global_func as register_func


class _AnySequence(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, list | tuple) and not isinstance(value, Shape)


class Array(list[Any], metaclass=_AnySequence):
    """Where TVM has an Array, nodes give a list and running code gives a tuple."""


Map = dict
__getattr__ = absent(__name__)
