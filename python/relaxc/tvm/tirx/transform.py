"""`tirx.transform`: passes over kernels."""

from ...ir.passes import PrimFuncPass
from .._names import absent
from ..s_tir.transform import DefaultGPUSchedule

prim_func_pass = PrimFuncPass.decorator
__getattr__ = absent(__name__)
