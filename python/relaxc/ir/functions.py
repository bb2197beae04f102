"""Bindings, blocks and functions.

The IR keeps a flat list of bindings, each of which says whether it is in a dataflow block. TVM's
blocks are a view of that list, in which neighbours of one sort are one block.
"""

import enum
import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._core import Error
from .expressions import DataflowVar, Expr, Var, as_expr, callees_of, reached_from
from .node import Attrs, Node, WrongType, WrongValue, invoke, make, plain, slot
from .types import AnyType, as_type


class BindKind(enum.IntEnum):
    PLAIN = 0
    DATAFLOW_LOCAL = 1
    DATAFLOW_OUTPUT = 2


def _kept(name: str) -> Any:
    """Gives a child whose object lives as long as its parent's, with its class and its blocks."""
    return functools.cached_property(slot(name).fget)


class Binding(Node):
    __slots__ = ("_value", "var")  # set by the core, and kept so that the variable keeps its class
    var: Any
    _value: Any
    value: Any


class VarBinding(Binding, kind="BIND"):
    value = vars(Binding)["_value"]

    def __new__(cls, var: Var, value: Any, span: None = None) -> Any:
        return bind(var, as_expr(value), isinstance(var, DataflowVar))


class MatchCast(Binding, kind="CAST_BIND"):
    def __new__(cls, var: Var, value: Any, ty: Any, span: None = None) -> Any:
        return bind(var, make("MATCH_CAST", value, ty), isinstance(var, DataflowVar))

    @property
    def value(self) -> Any:
        return self._value.value

    @property
    def ty(self) -> Any:
        return self._value.type

    struct_info = ty


def bind(var: Var, value: Any, dataflow: bool) -> Any:
    local = BindKind.DATAFLOW_LOCAL if isinstance(var, DataflowVar) else BindKind.DATAFLOW_OUTPUT
    return make("BIND", value, var, payload=local if dataflow else BindKind.PLAIN)


class BindingBlock:
    span = None

    def __init__(self, bindings: Iterable[Binding], span: None = None) -> None:
        self.bindings = list(bindings)
        if not all(issubclass(each, Binding) for each in set(map(type, self.bindings))):
            raise WrongType("a block holds bindings")

    def same_as(self, other: object) -> bool:
        return self is other

    def _as_node(self) -> list[Binding]:
        dataflow = isinstance(self, DataflowBlock)
        return [
            each if dataflow == (each._integer > 0) else bind(each.var, each._value, dataflow)
            for each in self.bindings
        ]

    def __repr__(self) -> str:
        return "\n".join(f"{binding.var} = {binding._value}" for binding in self.bindings)


class DataflowBlock(BindingBlock):
    pass


def blocks_of(bindings: Iterable[Binding]) -> list[BindingBlock]:
    blocks: list[BindingBlock] = []
    for kind, run in itertools.groupby(bindings, operator.attrgetter("_integer")):
        sort = DataflowBlock if kind else BindingBlock
        if not blocks or type(blocks[-1]) is not sort:
            blocks.append(sort([]))
        blocks[-1].bindings += run
    return blocks


class SeqExpr(Expr, kind="SEQ"):
    _bindings = slot("SEQ_BINDINGS")
    body = slot("SEQ_RESULT")

    def __new__(cls, blocks: Sequence[BindingBlock], body: Any, span: None = None) -> Any:
        if not all(isinstance(block, BindingBlock) for block in blocks):
            raise WrongType("a SeqExpr holds blocks")
        bindings = [each for block in blocks for each in block._as_node()]
        seq = make("SEQ", bindings, as_expr(body))
        if bindings:  # then the node is new, and nobody else's
            seq.blocks = list(blocks)
        return seq

    @functools.cached_property
    def blocks(self) -> list[BindingBlock]:
        return blocks_of(self._bindings)


def as_seq(body: Any) -> Any:
    return body if isinstance(body, SeqExpr) else SeqExpr([], body)


class If(Expr, kind="BRANCH"):
    cond = slot("BRANCH_COND")
    true_branch = _kept("BRANCH_THEN")
    false_branch = _kept("BRANCH_ELSE")

    def __new__(cls, cond: Any, true_branch: Any, false_branch: Any, span: None = None) -> Any:
        arms = as_seq(true_branch), as_seq(false_branch)
        branch = make("BRANCH", as_expr(cond), *arms)
        branch.true_branch, branch.false_branch = arms
        return branch


class BaseFunc(Expr):
    _attrs = slot("FUNC_ATTRS")

    @functools.cached_property
    def _globals(self) -> Any:
        """The GlobalVars that it names, which remember their functions while it keeps them."""
        return invoke("globals", self)

    @property
    def attrs(self) -> Attrs:
        return Attrs(plain(self._attrs))

    def with_attr(self, key_or_dict: Any, value: Any = None) -> Any:
        more = key_or_dict if isinstance(key_or_dict, Mapping) else {key_or_dict: value}
        return invoke("with_attributes", self, {**self._attrs, **more})

    with_attrs = with_attr

    def without_attr(self, key: str) -> Any:
        attrs = self._attrs
        attrs.pop(key, None)
        return invoke("with_attributes", self, attrs)


class Function(BaseFunc, kind="FUNC"):
    params = slot("FUNC_PARAMS")
    body = _kept("FUNC_BODY")
    ret_ty = ret_struct_info = slot("FUNC_RESULT")

    def __new__(
        cls,
        params: Sequence[Var],
        body: Any,
        ret_ty: Any = None,
        is_pure: bool = True,
        attrs: Any = None,
        span: None = None,
        ret_struct_info: Any = None,
    ) -> Any:
        body, ret_ty = as_seq(body), ret_struct_info if ret_ty is None else ret_ty
        if ret_ty is None:
            try:
                ret_ty = invoke("function", params, body, callees_of(body)).ret_ty
            except Error:  # a tree may be ill-typed until it is verified
                ret_ty = AnyType()
        function = make("FUNC", params, attrs or {}, body, as_type(ret_ty), payload=bool(is_pure))
        function.body = body
        return function

    @staticmethod
    def create_empty(params: Any, ret_ty: Any, is_pure: bool = True, attrs: Any = None) -> Any:
        """Gives a stand-in with a function's signature, for calls that are built before it."""
        return Function(params, make("EXTERN", "relax.dummy_function")(), ret_ty, is_pure, attrs)

    @property
    def is_pure(self) -> bool:
        return bool(self._integer)

    def bind_params(self, binding_map: Mapping[Any, Any]) -> Any:
        """Replaces parameters, or those of these names, by constants."""
        keys, values = list(binding_map), list(binding_map.values())
        return invoke("bind_parameters", self, keys, values, reached_from(self))

    def bind_symbolic_vars(self, binding_map: Mapping[Any, Any]) -> Any:
        """Replaces symbolic dimensions, or those of these names, by numbers or expressions."""
        keys, values = list(binding_map), list(binding_map.values())
        return invoke("bind_symbols", self, keys, values, callees_of(self))

    def inline_functions(self, function_map: Mapping[Any, "Function"]) -> Any:
        """Replaces the calls of these GlobalVars, or names, by the bodies of these functions."""
        named = {getattr(key, "name_hint", key): each for key, each in function_map.items()}
        if len(named) < len(function_map):
            raise WrongValue("a function is given both by its name and by its GlobalVar")
        return invoke("inline", self, list(named), reached_from(self, named))

    def script(self, **unused: Any) -> str:
        try:
            normal = invoke("normalize", self, callees_of(self), [], False)[1]
        except Error:
            normal = self
        return Node.script(normal)


class PrimFunc(BaseFunc, kind="KERNEL"):
    params = slot("KERNEL_PARAMS")
    body = slot("KERNEL_BODY")

    @property
    def buffer_map(self) -> dict[Any, Any]:
        """2024's way from a parameter to its buffer, which here is the parameter itself."""
        return {each: each for each in self.params if each._kind == "BUFFER"}


class ExternFunc(BaseFunc, kind="EXTERN"):
    global_symbol = slot("EXTERN_NAME", as_plain=True)
    _attrs = property(lambda self: {})
    _declared: Any = None  # the type that it was last made with, which its calls use

    def __new__(cls, global_symbol: str, ty: Any = None, span: None = None) -> Any:
        function = make("EXTERN", global_symbol)
        function._declared = ty and as_type(ty)
        return function
