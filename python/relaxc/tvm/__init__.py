"""Apache TVM's Python package, on relaxc. See docs/guides/from-tvm.md."""

from .._core import Error as TVMError
from ..ir import IRModule
from ..ir import Node as Object
from ..ir.node import DataType
from . import arith, error, ir, relax, runtime, s_tir, script, target, tirx, transform
from ._names import absent, alias, install
from .driver import build_kernels as build
from .driver import compile
from .ir import instrument
from .runtime import (
    cpu,
    cuda,
    device,
    device_from_target,
    ext_dev,
    hexagon,
    metal,
    opencl,
    rocm,
    vpi,
    vulkan,
    webgpu,
)
from .runtime._functions import get_global_func, register_global_func
from .runtime._functions import register_global_func as register_func
from .s_tir import dlight, meta_schedule

alias(__name__, "instrument", instrument)
alias(__name__, "sym", arith)
alias(__name__, "tir", tirx)
alias(__name__, "dlight", dlight)
alias(__name__, "meta_schedule", meta_schedule)
alias(__name__, "nd", runtime)
__getattr__ = absent(__name__)
