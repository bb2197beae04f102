"""`relax.utils`."""

from typing import Any

from ...ir import TensorType, WrongType, WrongValue, as_expr, invoke
from .._names import absent

convert_to_expr = as_expr


def copy_with_new_vars(func: Any) -> Any:
    """Gives an equal function that shares no variable or symbol of its own with this one."""
    return invoke("with_new_variables", func)


def get_shape_of(expr: Any) -> Any:
    ty = expr.ty
    if not isinstance(ty, TensorType):
        raise WrongType(f"only a tensor has a shape, not {ty}")
    if ty.shape is None:
        raise WrongValue(f"the shape of {ty} is not known")
    return ty.shape


__getattr__ = absent(__name__)
