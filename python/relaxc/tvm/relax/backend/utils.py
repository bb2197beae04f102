"""Conditions for check functions."""

from ....ir import DataflowVar
from ..._names import absent
from ..transform._offload import PatternCheckContext


def has_leaking_intermediate_variables(context: PatternCheckContext) -> bool:
    """Tells whether a value of the match, other than its last, may be needed outside it."""
    members = context.matched_bindings.keys()
    inner = members - {context.value_to_bound_var[context.matched_expr]}
    return not all(
        isinstance(var, DataflowVar) and members >= {*context.var_usages[var]} for var in inner
    )


__getattr__ = absent(__name__)
