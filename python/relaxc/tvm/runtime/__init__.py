"""`tvm.runtime`, and `tvm.nd` of 2024: tensors, devices and built code."""

import functools
from typing import Any

from ..._values import Shape as ShapeTuple
from ...ir import Node as Object
from ...ir.node import DataType
from ...ir.targets import DEVICE_TYPES, Device, Target
from .._names import absent, alias
from . import _builtins
from ._module import BenchmarkResult, Executable, Module, load_module
from ._tensor import Tensor, empty, from_dlpack, tensor
from .vm import VirtualMachine

NDArray = Tensor
array = tensor
device = Device
String = str


def _device_of_type(name: str, dev_id: int = 0) -> Device:
    return Device(name, dev_id)


cpu, cuda, opencl, vulkan, metal, vpi, rocm, ext_dev, webgpu, hexagon = (
    functools.partial(_device_of_type, name) for name in DEVICE_TYPES
)


def device_from_target(target: Any, index: int | None = None) -> Device:
    return Device(Target(target).kind, index)


def convert(value: Any) -> Any:
    """Gives its argument, since Python's own lists, dicts, strings and numbers serve everywhere."""
    return value


def enabled(target: str) -> bool:
    """Tells whether relaxc can build for a kind of target or device."""
    return target.split(" ")[0] in ("llvm", "c", "cpu", "cuda", "opencl")


alias(__name__, "container executable module ndarray relax_vm")
__getattr__ = absent(__name__)
