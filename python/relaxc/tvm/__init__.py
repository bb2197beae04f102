"""Apache TVM's Python package, on relaxc. See docs/from-tvm.md."""

from .._core import Error as TVMError
from ..ir import IRModule
from ..ir import Node as Object
from ..ir.node import DataType
from . import error, ir, relax, script, tirx, transform
from ._names import absent, alias, install

alias(__name__, "tir", tirx)
__getattr__ = absent(__name__)
