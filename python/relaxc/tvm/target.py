"""`tvm.target`."""

from ..ir.targets import Target, TargetKind
from ._names import absent, alias

alias(__name__, "target")
__getattr__ = absent(__name__)
