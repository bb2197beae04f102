"""The `tvm_ffi` package."""

from ..ir import Node as Object
from ..ir import structural_equal, structural_hash
from ..ir.node import DataType as dtype
from ._names import absent

Array = list
Map = dict
__getattr__ = absent(__name__)
