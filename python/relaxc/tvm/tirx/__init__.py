"""`tvm.tirx`, once `tvm.tir`: scalar expressions and kernels."""

from typing import Any

from ...ir import FloatImm, IndexMap, IntImm, PrimExpr, PrimFunc, StringImm, evaluate
from ...ir import Symbol as Var
from ...ir.scalars import SCALAR_CLASSES
from ...ir.schedule import Schedule, ScheduleError
from .. import s_tir as _schedule
from .._names import absent, alias
from ..driver import build_kernels as build
from ..script import tirx as _script

SizeVar = Var


def const(value: Any, dtype: Any = None) -> Any:
    by_value = (
        "bool" if isinstance(value, bool) else "int32" if isinstance(value, int) else "float32"
    )
    return evaluate("T.cast($0, $1)", value, dtype or by_value)


_FUNCTIONS = """abs atan2 call_extern call_intrin ceil ceildiv cos erf exp floor floordiv floormod
    if_then_else log max min max_value min_value pow round rsqrt sigmoid sin sqrt tanh
    truncdiv truncmod""".split()
globals().update(SCALAR_CLASSES, **{name: getattr(_script, name) for name in _FUNCTIONS})
alias(__name__, "expr function op")
alias(__name__, "schedule", _schedule)
__getattr__ = absent(__name__)
