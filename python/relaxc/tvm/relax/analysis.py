"""`relax.analysis`. The compiler computes each answer."""

import enum
from collections.abc import Callable, Mapping
from typing import Any

from ..._core import Error
from ..._module import Module
from ...ir import BaseFunc, IRModule, WrongType, invoke
from ...ir.expressions import callees_of, reached_from
from ...ir.visitor import PyExprVisitor
from .._names import absent, alias


def well_formed(obj: Any, check_ty: bool = True, check_struct_info: bool | None = None) -> bool:
    """Gives True if a module or a function is well formed, and otherwise raises with the reason.

    In 2024 it gave False instead, as it still does when called with that year's keyword.
    """
    if not isinstance(obj, Module | BaseFunc):
        raise WrongType(f"expected a module or a function, not a {type(obj).__name__}")
    try:
        if isinstance(obj, Module):
            invoke("verify", obj)
        else:
            invoke("verify_function", obj, callees_of(obj))
    except Error:
        if check_struct_info is None:
            raise
        return False
    return True


def check_well_formed(obj: Any, check_ty: bool = True) -> bool:
    return well_formed(obj, check_struct_info=check_ty)


def _asking(function: str) -> Callable[..., Any]:
    return lambda *nodes: invoke(function, *nodes)


# ---- Types. ----


class BaseCheckResult(enum.IntEnum):
    FAIL_L0 = 0  # no value has both types
    FAIL_L1 = 1  # a value may fail a check of its kind, rank or element type
    FAIL_L2 = 2  # a value may fail a check of its shape
    PASS = 3


def type_base_check(base: Any, derived: Any) -> BaseCheckResult:
    return BaseCheckResult(int(invoke("base_check", base, derived)))


def erase_to_well_defined(
    ty: Any,
    shape_var_map: Mapping[Any, Any] | None = None,
    var_map: Mapping[Any, Any] | None = None,
) -> Any:
    """Replaces the variables of both maps, and forgets the shapes that need any other."""
    known = {**(shape_var_map or {}), **(var_map or {})}
    return invoke("well_defined_type", ty, list(known), list(known.values()))


def derive_call_ret_type(func_ty: Any, call: Any, ctx: Any = None) -> Any:
    return invoke("result_type", func_ty, [arg.ty for arg in call.args])


get_static_type = _asking("static_type")
type_lca = _asking("common_type")
tir_vars_in_type = _asking("symbols")
definable_tir_vars_in_type = _asking("definable_symbols")
collect_non_negative_expressions = _asking("symbolic_dimensions")

struct_info_base_check = type_base_check
struct_info_lca = type_lca
derive_call_ret_struct_info = derive_call_ret_type
tir_vars_in_struct_info = tir_vars_in_type
definable_tir_vars_in_struct_info = definable_tir_vars_in_type

# ---- Variables. ----


def _bindings(expr: Any) -> list[Any]:
    return list(invoke("bindings", expr))


def _listing_variables(function: str) -> Callable[[Any], Any]:
    def ask(expr: Any) -> Any:
        variables = invoke(function, expr)
        _bindings(expr)  # which tell the DataflowVars among them apart
        return variables

    return ask


all_vars = used_vars = _listing_variables("variables")
bound_vars = _listing_variables("bound_variables")
free_vars = _asking("free_variables")
all_global_vars = _asking("globals")
defined_symbolic_vars = _asking("defined_symbols")
free_symbolic_vars = _asking("free_symbols")


def udchain(dfb: Any) -> dict[Any, list[Any]]:
    """Gives for each variable those whose values use it."""
    return dict(invoke("users", dfb))


def get_var2val(func: Any) -> dict[Any, Any]:
    return {binding.var: binding.value for binding in _bindings(func)}


def name_to_binding(func: Any) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for binding in _bindings(func):
        found.setdefault(binding.var.name_hint, []).append(binding)
    return found


def post_order_visit(expr: Any, fvisit: Callable[[Any], Any]) -> None:
    class Visitor(PyExprVisitor):
        def visit_expr(self, expr: Any) -> None:
            super().visit_expr(expr)
            fvisit(expr)

    Visitor().visit_expr(expr)


# ---- Functions. ----


def contains_impure_call(expr: Any, own_name: Any = None) -> bool:
    """Calls of `own_name` do not count, and nor do the bodies of local functions."""
    return bool(invoke("calls_impure", expr, own_name, callees_of(expr)))


def remove_all_unused(func: Any) -> Any:
    return invoke("remove_unused", func, reached_from(func))


def computable_at_compile_time(func: Any) -> Any:
    return invoke("known_ahead", func, reached_from(func))


def has_reshape_pattern(func: Any) -> bool:
    return bool(invoke("is_reshape", func, callees_of(func)))


def detect_recursion(mod: IRModule) -> list[list[Any]]:
    groups = invoke("recursive_groups", mod)
    return [[mod.get_global_var(var.name_hint) for var in group] for group in groups]


alias(__name__, "analysis")
__getattr__ = absent(__name__)
