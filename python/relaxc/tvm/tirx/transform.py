"""`tirx.transform`: passes over kernels."""

from ...ir.passes import PrimFuncPass
from .._names import absent

prim_func_pass = PrimFuncPass.decorator
__getattr__ = absent(__name__)
