"""`relax.op`: a function for each row of the operator table, in submodules such as `nn`."""

import sys
import types

from ...ir import Op
from ...ir.operators import function_for, signature_of
from .._names import absent, alias

# What the script reader defines by way of operators.
_COMPOSED = "linear nn.linear nn.relu6 stop_lift_params"


def _offer(name: str, summary: str) -> None:
    *folders, last = name.split(".")
    module = sys.modules[__name__]
    for folder in folders:
        path = f"{module.__name__}.{folder}"
        if path not in sys.modules:
            inner = types.ModuleType(path)
            vars(inner)["__getattr__"] = absent(path)
            alias(module.__name__, folder, inner)
        module = sys.modules[path]
    function = function_for(name)
    function.__doc__ = summary
    setattr(module, last, function)


def _offer_all() -> None:
    for op in Op.table().values():
        _offer(op._text, f"{op._text}({signature_of(op).replace(': Any', '')})")
    for name in _COMPOSED.split():
        _offer(name, f"TVMScript's R.{name}")


_offer_all()
__getattr__ = absent(__name__)
