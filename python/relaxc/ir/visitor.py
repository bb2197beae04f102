"""TVM's walks over Relax, with a method to override for each class of node."""

import functools
from typing import Any

from .expressions import (
    Call,
    Constant,
    DataflowVar,
    DataTypeImm,
    Expr,
    GlobalVar,
    Op,
    ShapeExpr,
    StringImm,
    Tuple,
    TupleGetItem,
    Var,
)
from .functions import (
    Binding,
    BindingBlock,
    DataflowBlock,
    ExternFunc,
    Function,
    If,
    MatchCast,
    SeqExpr,
    VarBinding,
)
from .node import WrongType, invoke
from .scalars import PrimExpr


class _Hooks(dict[type, str]):
    """The method for each class. A class that is not listed gets that of its first listed base."""

    def __init__(self, what: str, names: dict[type, str]) -> None:
        super().__init__({each: f"visit_{name}_" for each, name in names.items()})
        self._what = what

    def __missing__(self, given: type) -> str:
        for base, name in self.items():
            if issubclass(given, base):
                return self.setdefault(given, name)
        raise WrongType(f"expected {self._what}, not a {given.__name__}")


EXPR_HOOKS = _Hooks(
    "an expression",
    {
        DataflowVar: "dataflow_var",
        Var: "var",
        Constant: "constant",
        Tuple: "tuple",
        ShapeExpr: "shape_expr",
        ExternFunc: "extern_func",
        GlobalVar: "global_var",
        Function: "function",
        Call: "call",
        SeqExpr: "seq_expr",
        If: "if",
        Op: "op",
        TupleGetItem: "tuple_getitem",
        StringImm: "string_imm",
        DataTypeImm: "data_type_imm",
        PrimExpr: "prim_value",
        Expr: "expr_fallback",
    },
)
_BINDING_HOOKS = _Hooks("a binding", {MatchCast: "match_cast", VarBinding: "var_binding"})
_BLOCK_HOOKS = _Hooks("a block", {DataflowBlock: "dataflow_block", BindingBlock: "binding_block"})
_DEFINITION_HOOKS = _Hooks("a variable", {DataflowVar: "dataflow_var_def", Var: "var_def"})
# The hooks that stand between a block and the hook for a value, and those for its variable.
BINDING_STEPS = {"visit_expr", "visit_binding", "visit_var_binding_"}
_DEFINITION_STEPS = {"visit_var_def", "visit_var_def_", "visit_dataflow_var_def_"}


def overridden(functor: object, base: type) -> set[str]:
    """Gives the names of the hooks in which a functor differs from its base class."""
    return {
        name
        for name in _hook_names(base)
        if getattr(getattr(functor, name), "__func__", None) is not getattr(base, name)
    }


@functools.cache
def _hook_names(base: type) -> list[str]:
    return [name for name in dir(base) if name.startswith("visit_")]


class ExprFunctor:
    """Hands each node to the method for its class, which a subclass must have."""

    def visit_expr(self, expr: Any) -> Any:
        return getattr(self, EXPR_HOOKS[type(expr)])(expr)

    def visit_binding(self, binding: Binding) -> Any:
        return getattr(self, _BINDING_HOOKS[type(binding)])(binding)

    def visit_binding_block(self, block: BindingBlock) -> Any:
        return getattr(self, _BLOCK_HOOKS[type(block)])(block)

    def visit_var_def(self, var: Var) -> Any:
        return getattr(self, _DEFINITION_HOOKS[type(var)])(var)


class PyExprVisitor(ExprFunctor):
    """Visits every part of an expression but its types and attributes, in the order of running."""

    def _visit_all(self, *parts: Any) -> None:
        for part in parts:
            if isinstance(part, Expr):
                self.visit_expr(part)

    def _visit_leaf(self, op: Any) -> None:
        pass

    visit_constant_ = visit_var_ = visit_extern_func_ = visit_global_var_ = _visit_leaf
    visit_op_ = visit_string_imm_ = visit_data_type_imm_ = visit_expr_fallback_ = _visit_leaf
    visit_dataflow_var_ = visit_var_def_ = visit_dataflow_var_def_ = visit_span = _visit_leaf

    def visit_prim_value_(self, op: PrimExpr) -> None:
        self._visit_all(*invoke("symbols", op))

    def visit_tuple_(self, op: Tuple) -> None:
        self._visit_all(*op.fields)

    def visit_shape_expr_(self, op: ShapeExpr) -> None:
        self._visit_all(*op.values)

    def visit_tuple_getitem_(self, op: TupleGetItem) -> None:
        self.visit_expr(op.tuple_value)

    def visit_call_(self, op: Call) -> None:
        self._visit_all(op.op, *op.args)

    def visit_if_(self, op: If) -> None:
        self._visit_all(op.cond, op.true_branch, op.false_branch)

    def visit_function_(self, op: Function) -> None:
        for param in op.params:
            self.visit_var_def(param)
        self.visit_expr(op.body)

    def visit_seq_expr_(self, op: SeqExpr) -> None:
        for block in op.blocks:
            self.visit_binding_block(block)
        self._visit_all(op.body)

    def visit_binding_block_(self, block: BindingBlock) -> None:
        own = overridden(self, PyExprVisitor)
        if own & {*BINDING_STEPS, "visit_match_cast_"}:
            for binding in block.bindings:
                self.visit_binding(binding)
            return
        # The same in fewer steps.
        hooks = {each: getattr(self, name) for each, name in list(EXPR_HOOKS.items())}
        visits_definitions = own & _DEFINITION_STEPS
        for binding in block.bindings:
            value = binding.value
            hooks.get(type(value), self.visit_expr)(value)
            if visits_definitions:
                self.visit_var_def(binding.var)

    def visit_var_binding_(self, binding: Any) -> None:
        self.visit_expr(binding.value)
        self.visit_var_def(binding.var)

    visit_dataflow_block_ = visit_binding_block_
    visit_match_cast_ = visit_var_binding_
