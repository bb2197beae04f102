"""`relax.analysis`. The compiler computes each answer."""

from typing import Any

from ..._core import Error
from ..._module import Module
from ...ir import BaseFunc, IRModule, WrongType, invoke
from ...ir.expressions import callees_of
from .._names import absent, alias


def _verify(obj: Any) -> None:
    if isinstance(obj, BaseFunc):
        callees = callees_of(obj)
        obj = IRModule({**(callees.funcs if callees else {}), "<function>": obj})
    invoke("verify", obj)


def well_formed(obj: Any, check_ty: bool = True, check_struct_info: bool | None = None) -> bool:
    """Gives True if a module or a function is well formed, and otherwise raises with the reason.

    In 2024 it gave False instead, as it still does when called with that year's keyword.
    """
    if not isinstance(obj, Module | BaseFunc):
        raise WrongType(f"expected a module or a function, not a {type(obj).__name__}")
    try:
        _verify(obj)
    except Error:
        if check_struct_info is None:
            raise
        return False
    return True


def check_well_formed(obj: Any, check_ty: bool = True) -> bool:
    return well_formed(obj, check_struct_info=check_ty)


alias(__name__, "analysis")
__getattr__ = absent(__name__)
