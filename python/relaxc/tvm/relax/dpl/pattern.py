"""Pattern objects. They only describe: the compiler matches them."""

import copy
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from ....ir import DataflowVar, DataTypeImm, Op, ShapeExpr, WrongValue, invoke
from ....ir.expressions import callees_of
from ._table import Part, Table
from .context import PatternContext, add_use


class _Linked:
    """What `^` and `>>` chain: a pattern or a sequence of them."""

    def _sequence(self) -> "PatternSeq":
        raise NotImplementedError

    def _link(self, other: "_Linked", index: int, only: bool) -> "PatternSeq":
        left, right = self._sequence(), other._sequence()
        add_use(left[-1], right[0], index, only)
        joined = PatternSeq([])
        joined.patterns = left.patterns + right.patterns
        joined._links = [*left._links, (index, only), *right._links]
        return joined

    def used_by(self, other: "_Linked", index: int = -1) -> "PatternSeq":
        return self._link(other, index, only=False)

    def only_used_by(self, other: "_Linked", index: int = -1) -> "PatternSeq":
        return self._link(other, index, only=True)

    __xor__ = used_by
    __rshift__ = only_used_by


class PatternSeq(_Linked):
    """Patterns of which each is used by the next."""

    def __init__(self, patterns: Sequence["DFPattern"], only_use: bool = False) -> None:
        self.patterns = list(patterns)
        self._links = [(-1, only_use)] * (len(self.patterns) - 1)
        for used, user in itertools.pairwise(self.patterns):
            add_use(used, user, -1, only_use)

    def _sequence(self) -> "PatternSeq":
        return self

    def __getitem__(self, index: int) -> "DFPattern":
        return self.patterns[index]

    def dup(self) -> "PatternSeq":
        result = self[0].dup()._sequence()
        for pattern, link in zip(self.patterns[1:], self._links, strict=True):
            result = result._link(pattern.dup(), *link)
        return result


class DFPattern(Part, _Linked):
    """A pattern that appears twice in another must match the same value in both places."""

    def _sequence(self) -> PatternSeq:
        return PatternSeq([self])

    def __call__(
        self, *args: "DFPattern", varg_default_wildcard: bool = False, add_constraint: bool = True
    ) -> "CallPattern":
        return CallPattern(self, args, varg_default_wildcard, add_constraint)

    def __or__(self, other: "DFPattern") -> "OrPattern":
        return OrPattern(self, other)

    def __and__(self, other: "DFPattern") -> "AndPattern":
        return AndPattern(self, other)

    def __invert__(self) -> "NotPattern":
        return NotPattern(self)

    def has_attr(self, attrs: Mapping[str, Any]) -> "AttrPattern":
        return AttrPattern(self, attrs)

    def has_ty(self, ty: Any) -> "TypePattern":
        return TypePattern(self, ty)

    has_struct_info = has_type = has_ty

    def has_dtype(self, dtype: str) -> "DataTypePattern":
        return DataTypePattern(self, dtype)

    def has_shape(self, shape: Sequence[Any]) -> "ShapePattern":
        return ShapePattern(self, _dimensions(shape))

    def extract_matched_expr(
        self, expr: Any, var2val: Mapping[Any, Any] | None = None
    ) -> dict["DFPattern", Any] | None:
        """Gives what each pattern has matched, or None. It sees through `var2val`."""
        table = Table([self])
        values = [part for pair in (var2val or {}).items() for part in pair]
        mentioned = invoke("variables", [expr, values])
        local = [var for var in mentioned if isinstance(var, DataflowVar)]
        match = invoke("match", table.rows, expr, values, local, callees_of([expr, values]))
        return None if match is None else table.read(match)

    def match(self, expr: Any, var2val: Mapping[Any, Any] | None = None) -> bool:
        return self.extract_matched_expr(expr, var2val) is not None

    def dup(self) -> "DFPattern":
        """Gives a pattern like this one that shares no part with it."""
        return copy.deepcopy(self)

    def fork_to(self, *args: _Linked) -> None:
        for user in args:
            self.used_by(user)

    def same_shape_as(self, *args: "DFPattern") -> "SameShapeConstraint":
        return SameShapeConstraint(self, *args)


class DFConstraint:
    pass


class SameShapeConstraint(DFConstraint):
    def __init__(self, *args: DFPattern) -> None:
        self.args = list(args)
        PatternContext.current()._same_shapes.append(list(args))


def _dimensions(shape: Any) -> list[Any]:
    if not isinstance(shape, list | tuple | ShapeExpr):
        raise WrongValue(f"a shape is a list of dimensions, not {shape!r}")
    return list(shape)


class WildcardPattern(DFPattern):
    _kind = "anything"


class ConstantPattern(DFPattern):
    _kind = "constant"


@dataclasses.dataclass(eq=False)
class ExprPattern(DFPattern):
    _kind = "equal"
    expr: Any

    def _detail(self) -> Any:
        return self.expr


@dataclasses.dataclass(eq=False)
class _Named(DFPattern):
    """An empty name matches any."""

    name_hint: str = ""
    name = property(lambda self: self.name_hint)

    def _detail(self) -> str:
        return self.name_hint


class VarPattern(_Named):
    _kind = "variable"


class DataflowVarPattern(VarPattern):
    _kind = "dataflow_variable"


class GlobalVarPattern(_Named):
    _kind = "global"


@dataclasses.dataclass(eq=False)
class ExternFuncPattern(DFPattern):
    _kind = "extern"
    global_symbol: str = ""

    def _detail(self) -> str:
        return self.global_symbol


@dataclasses.dataclass(eq=False)
class CallPattern(DFPattern):
    """With `varg_default_wildcard`, the call may have more operands than `args`."""

    _kind = "call"
    op: DFPattern
    args: Sequence[DFPattern]
    varg_default_wildcard: bool = False
    add_constraint: dataclasses.InitVar[bool] = True

    def __post_init__(self, add_constraint: bool) -> None:
        for at, arg in enumerate(self.args if add_constraint else ()):
            add_use(arg, self, at, only=False)

    def _parts(self) -> list[Any]:
        return [self.op, *self.args]

    def _detail(self) -> bool:
        return bool(self.varg_default_wildcard)


@dataclasses.dataclass(eq=False)
class FunctionPattern(DFPattern):
    _kind = "function"
    params: Sequence[DFPattern]
    body: DFPattern

    def _parts(self) -> list[Any]:
        return [*self.params, self.body]


@dataclasses.dataclass(eq=False)
class _Fields(DFPattern):
    fields: Sequence[Any]

    def __len__(self) -> int:
        return len(self.fields)

    def _parts(self) -> list[Any]:
        return list(self.fields)


class TuplePattern(_Fields):
    _kind = "tuple"

    def __getitem__(self, index: int | None) -> "TupleGetItemPattern":
        return TupleGetItemPattern(self, None if index is None else range(len(self))[index])


class UnorderedTuplePattern(_Fields):
    _kind = "unordered_tuple"


class PrimArrPattern(_Fields):
    _kind = "shape"

    def __getitem__(self, index: int) -> Any:
        return self.fields[index]

    def _parts(self) -> list[Any]:
        return []

    def _detail(self) -> Any:
        return ShapeExpr(self.fields)


@dataclasses.dataclass(eq=False)
class TupleGetItemPattern(DFPattern):
    _kind = "item"
    tuple_value: DFPattern
    index: int | None = None

    def _parts(self) -> list[Any]:
        return [self.tuple_value]

    def _detail(self) -> int:
        return -1 if self.index is None else self.index


@dataclasses.dataclass(eq=False)
class _Pair(DFPattern):
    left: DFPattern
    right: DFPattern

    def _parts(self) -> list[Any]:
        return [self.left, self.right]


class OrPattern(_Pair):
    _kind = "or"


class AndPattern(_Pair):
    _kind = "and"


@dataclasses.dataclass(eq=False)
class _Condition(DFPattern):
    pattern: DFPattern

    def _parts(self) -> list[Any]:
        return [self.pattern]


class NotPattern(_Condition):
    _kind = "not"
    reject = property(lambda self: self.pattern)


@dataclasses.dataclass(eq=False)
class TypePattern(_Condition):
    """A symbol in the type may stand for any dimension, but for the same one throughout a match."""

    _kind = "has_type"
    ty: Any

    def _detail(self) -> Any:
        return self.ty


@dataclasses.dataclass(eq=False)
class DataTypePattern(_Condition):
    _kind = "has_dtype"
    dtype: str

    def _detail(self) -> Any:
        return DataTypeImm(self.dtype)


@dataclasses.dataclass(eq=False)
class ShapePattern(_Condition):
    _kind = "has_shape"
    shape: Sequence[Any]

    def _detail(self) -> Any:
        return ShapeExpr(self.shape)


@dataclasses.dataclass(eq=False)
class AttrPattern(_Condition):
    _kind = "has_attributes"
    attrs: Mapping[str, Any]

    def _detail(self) -> Any:
        return dict(self.attrs)


StructInfoPattern = TypePattern
wildcard = WildcardPattern
is_const = ConstantPattern
is_expr = ExprPattern
is_tuple_get_item = TupleGetItemPattern
reject = NotPattern


def is_var(name: str = "") -> VarPattern:
    return VarPattern(name)


def is_dfv(name: str = "") -> DataflowVarPattern:
    return DataflowVarPattern(name)


def is_gv(name: str = "") -> GlobalVarPattern:
    return GlobalVarPattern(name)


def is_op(op_name: str) -> ExprPattern:
    return ExprPattern(Op.get(op_name))


def is_tuple(fields: Sequence[DFPattern], unordered: bool = False) -> Any:
    if not isinstance(fields, list | tuple):
        raise WrongValue(f"a tuple's fields are a list of patterns, not {fields!r}")
    return (UnorderedTuplePattern if unordered else TuplePattern)(fields)


def is_shape(shape: Sequence[Any]) -> PrimArrPattern:
    return PrimArrPattern(_dimensions(shape))


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> DataTypePattern:
    return DataTypePattern(wildcard() if pattern is None else pattern, dtype)


def has_attr(attrs: Mapping[str, Any], pattern: DFPattern | None = None) -> AttrPattern:
    return AttrPattern(wildcard() if pattern is None else pattern, attrs)


def _call_through(op_name: str, callee: DFPattern, args: Any) -> CallPattern:
    operands = TuplePattern(args) if isinstance(args, list | tuple) else args
    return is_op(op_name)(callee, wildcard() if args is None else operands, add_constraint=False)


def is_call_tir(func_name: str, args: Any = None) -> CallPattern:
    return _call_through("relax.call_tir", GlobalVarPattern(func_name), args)


def is_call_dps_packed(func_name: str, args: Any = None) -> CallPattern:
    return _call_through("relax.call_dps_packed", ExternFuncPattern(func_name), args)


def is_call_packed(func_name: str, args: Sequence[DFPattern] | None = None) -> CallPattern:
    return CallPattern(ExternFuncPattern(func_name), args or (), args is None)


def with_epilogue(
    out: DFPattern, bias: DFPattern | None, activation: str | None, is_reshaped: bool = False
) -> DFPattern:
    """Gives `activation(out + bias)`, without the steps that are None."""
    if bias is not None:
        addend = is_op("relax.reshape")(bias, wildcard()) if is_reshaped else bias
        out = is_op("relax.add")(out, addend)
    return is_op(activation)(out) if activation else out


def make_fused_bias_activation_pattern(
    op_name: str,
    with_bias: bool = False,
    activation: str | None = None,
    allow_reshape: bool = False,
) -> DFPattern:
    """Gives an operator of two operands, then maybe a bias, then maybe an activation."""
    out = is_op(op_name)(wildcard(), wildcard())
    return with_epilogue(out, wildcard() if with_bias else None, activation, allow_reshape)
