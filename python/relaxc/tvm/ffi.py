"""The `tvm_ffi` package."""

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

Array = list
Map = dict
__getattr__ = absent(__name__)
