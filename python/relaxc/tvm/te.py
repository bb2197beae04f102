"""`tvm.te`: tensor expressions."""

import operator
from typing import Any

from ..ir.tensor_expressions import (
    Tensor,
    comm_reducer,
    compute,
    create_prim_func,
    placeholder,
    reduce_axis,
)
from . import tirx
from ._names import absent, alias

_scalars: Any = tirx


def var(name: str = "tindex", dtype: Any = "int32") -> Any:
    return tirx.Var(name, dtype)


globals().update({name: getattr(tirx, name) for name in [*tirx._FUNCTIONS, "const", "power"]})
size_var = var
sum = comm_reducer(operator.add, lambda dtype: 0)
max = comm_reducer(_scalars.max, _scalars.min_value)
min = comm_reducer(_scalars.min, _scalars.max_value)

alias(__name__, "operation tensor")
__getattr__ = absent(__name__)
