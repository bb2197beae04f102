"""`tvm.tirx`, once `tvm.tir`: scalar expressions and kernels."""

from typing import Any

from ...ir import FloatImm, IndexMap, IntImm, PrimExpr, PrimFunc, StringImm, evaluate
from ...ir import Symbol as Var
from ...ir.scalars import SCALAR_CLASSES, with_typed_numbers
from ...ir.schedule import Schedule, ScheduleError
from ...ir.statements import Block, For, ForKind, IterVar
from .. import s_tir as _schedule
from .._names import absent, alias
from ..driver import build_kernels as build
from ..script import tirx as _script

SizeVar = Var
SBlock = Block


def const(value: Any, dtype: Any = None) -> Any:
    by_value = (
        "bool" if isinstance(value, bool) else "int32" if isinstance(value, int) else "float32"
    )
    return evaluate("T.cast($0, $1)", value, dtype or by_value)


def _function(name: str) -> Any:
    return lambda *args, **keywords: getattr(_script, name)(*with_typed_numbers(args), **keywords)


# `te` has these too.
_FUNCTIONS = """abs acos acosh all any asin asinh atan atan2 atanh bitwise_and bitwise_not
    bitwise_or bitwise_xor call_extern call_intrin ceil ceildiv clz copysign cos cosh div erf exp
    exp10 exp2 floor floordiv floormod fmod hypot if_then_else indexdiv indexmod isfinite isinf
    isnan log log10 log1p log2 max max_value min min_value nearbyint nextafter popcount pow
    reinterpret round rsqrt shift_left shift_right sigmoid sin sinh sqrt tan tanh trunc truncdiv
    truncmod""".split()
globals().update(SCALAR_CLASSES, **{name: _function(name) for name in _FUNCTIONS})
power = _function("pow")
alias(__name__, "expr function op")
alias(__name__, "schedule", _schedule)
__getattr__ = absent(__name__)
