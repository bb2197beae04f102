"""Relax's expressions. They may be nested, and nothing checks them until they are normalized."""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._capture import IN_SCRIPT
from .._spelling import Spelled
from .._values import dtype_named
from .node import Attrs, DataType, Node, WrongType, evaluate, invoke, make, plain, slot
from .types import AnyType, PrimType, TupleType, Type, as_type


def callees_of(value: Any, functions: Mapping[str, Any] | None = None) -> Any:
    """Gives a module of the functions that `value` names, for the compiler to infer types with."""
    found = {}
    for var in invoke("globals", value):
        function = (functions or {}).get(var.name_hint, var._function)
        found[var.name_hint] = make("EXTERN", var.name_hint) if function is None else function
    return make("MODULE", {}, {}, found) if found else None


def reached_from(value: Any, functions: Mapping[str, Any] | None = None) -> Any:
    """As `callees_of`, with the functions that those name in turn."""
    found: dict[str, Any] = {}
    pending = [value]
    while pending:
        callees = callees_of(pending.pop(), functions)
        more = {
            name: each
            for name, each in (callees.funcs if callees else {}).items()
            if name not in found
        }
        found |= more
        pending += more.values()
    return make("MODULE", {}, {}, found)


class Expr(Node):
    @property
    def ty(self) -> Any:
        return invoke("infer", self, callees_of(self))

    @property
    def struct_info(self) -> Any:
        return self.ty

    def astype(self, dtype: Any) -> Any:
        return evaluate("R.astype($0, $1)", self, dtype)

    def __neg__(self) -> Any:
        return evaluate("R.negative($0)", self)

    def __call__(self, *args: Any, attrs: Any = None) -> Any:
        return Call(self, args, attrs)

    def __getitem__(self, index: int) -> Any:
        type_ = self.ty
        if isinstance(type_, TupleType):
            index = range(len(type_.fields))[index]
        return TupleGetItem(self, index)

    def __iter__(self) -> Iterator[Any]:
        type_ = self.ty
        if not isinstance(type_, TupleType):
            raise WrongType(f"only a tuple has fields, not {type_}")
        return (TupleGetItem(self, at) for at in range(len(type_.fields)))


def _define_operator(method: str, operator: str) -> None:
    def apply(a: Any, b: Any) -> Any:
        return evaluate(f"R.{operator}($0, $1)", a, b)

    setattr(Expr, f"__{method}__", apply)
    setattr(Expr, f"__r{method}__", lambda a, b: apply(b, a))


for _method, _operator in dict(
    add="add",
    sub="subtract",
    mul="multiply",
    truediv="divide",
    floordiv="floor_divide",
    mod="mod",
    pow="power",
    matmul="matmul",
    lt="less",
    le="less_equal",
    gt="greater",
    ge="greater_equal",
).items():
    _define_operator(_method, _operator)


def as_expr(value: Any) -> Any:
    """Gives the expression that a Python sequence, number or string stands for."""
    if isinstance(value, list | tuple):
        return Tuple(value)
    return value if isinstance(value, Node) else evaluate("R.tuple($0)", value).fields[0]


class Var(Expr, kind="VAR"):
    """A variable. One whose type is a PrimType is a Symbol, as in TensorIR."""

    name = name_hint = slot("VAR_NAME", as_plain=True)
    ty = slot("VAR_TYPE")
    vid = property(lambda self: self)  # what stood for a variable in 2024's mutators

    def __new__(cls, name: str | None = None, ty: Any = None, span: None = None, **old: Any) -> Any:
        name, ty = old.pop("name_hint", name), old.pop("struct_info", ty)
        if old or not isinstance(name, str):
            raise WrongType("a variable takes a name, which is a string, and a type")
        ty = Type.missing() if ty is None else PrimType(ty) if isinstance(ty, str) else as_type(ty)
        if isinstance(ty, PrimType):
            return invoke("symbol", name, DataTypeImm(ty.dtype))
        var = make("VAR", name, ty)
        var.__class__ = cls
        return var


class DataflowVar(Var, kind="LOCAL_VAR"):
    """A variable that ends with its dataflow block. In the IR, that is a fact about its binding."""


class GlobalVar(Expr, kind="GLOBAL"):
    """The name of a function in a module. Equal names are one node."""

    name_hint = slot("GLOBAL_NAME", as_plain=True)
    _function: Any = None  # what it named in the module that last gave it out

    def __new__(cls, name_hint: str, ty: Any = None) -> Any:
        return make("GLOBAL", name_hint)


class StringImm(Expr, kind="STR"):
    def __new__(cls, value: str, span: None = None) -> Any:
        return evaluate("R.str($0)", value)

    @property
    def value(self) -> str:
        return self._text

    def _plain(self) -> str:
        return self._text


class DataTypeImm(Expr, kind="DTYPE"):
    def __new__(cls, value: Any, span: None = None) -> Any:
        return evaluate("R.dtype($0)", value)

    @property
    def value(self) -> DataType:
        return self._dtype

    def _plain(self) -> DataType:
        return self._dtype


class ConstantData(np.ndarray[Any, Any]):
    """A constant's elements: an array that also has the `numpy()` of TVM's tensors."""

    def numpy(self) -> np.ndarray[Any, Any]:
        return np.array(self)


class Constant(Expr, kind="CONST"):
    ty = slot("CONST_TYPE")

    def __new__(cls, data: Any, ty: Any = None, span: None = None) -> Any:
        return evaluate("$0", data)

    @property
    def data(self) -> ConstantData:
        elements = np.frombuffer(self._bytes, dtype_named(self.ty.dtype))
        return elements.reshape(plain(self.ty._shape)).view(ConstantData)


def const(value: Any, dtype: Any = None) -> Any:
    """Gives a constant. As in TVM, numbers and NumPy's 64-bit types become 32-bit ones."""
    if hasattr(type(value), "numpy"):  # a tensor, which keeps its type
        value = value.numpy()
        dtype = dtype or value.dtype
    if isinstance(value, np.ndarray | np.generic):
        narrow = {"int64": "int32", "float64": "float32"}.get(value.dtype.name, value.dtype.name)
        value, dtype = np.asarray(value), dtype or narrow
    return evaluate("R.const($0, $1)", value, dtype)


def _holding(node: Any, parts: Any) -> Any:
    """Keeps the parts' objects alive: only its object knows that an unbound variable is local."""
    node._parts = parts
    return node


class _Items(Expr):
    """A node that is a sequence to Python."""

    _items: Any

    def __len__(self) -> int:
        return len(self._items)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and not -len(self) <= index < len(self):
            raise IndexError(f"{type(self).__name__} index out of range")
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._items))


class Tuple(_Items, kind="TUPLE"):
    fields = _items = property(lambda self: self._children)

    def __new__(cls, fields: Any, span: None = None) -> Any:
        fields = list(map(as_expr, fields))
        return _holding(make("TUPLE", *fields), fields)


class ShapeExpr(_Items, kind="SHAPE"):
    values = _items = slot("SHAPE_DIMS")

    def __new__(cls, values: Any, span: None = None) -> Any:
        return evaluate("R.shape($0)", values)


class TupleGetItem(Expr, kind="ITEM"):
    tuple_value = slot("ITEM_TUPLE")

    def __new__(cls, tuple_value: Any, index: int, span: None = None) -> Any:
        return _holding(make("ITEM", tuple_value, payload=index), tuple_value)

    @property
    def index(self) -> int:
        return self._integer


class Parameter(NamedTuple):
    name: str
    role: str  # "operand", "operands" (any number), "types" or "attribute"
    default: Any = inspect.Parameter.empty


def _emit_gradients(result: Any, call: "Call", adjoint: Any, builder: Any) -> list[Any]:
    """Gives a gradient for each of `call.args`; `R.grad.no_grad` marks those that have none."""
    dataflow = builder.current_block_is_dataflow()
    bindings, shares = invoke("gradient", call, result, adjoint, dataflow)
    builder._emit_parts(bindings)
    rows = zip(call._callee.parameters, call._values, shares, strict=True)
    return [
        Call(Op.get("relax.grad.no_grad"), [value]) if share is None else share
        for parameter, value, share in rows
        if parameter.role == "operand" and value is not None
    ]


class Op(Expr, kind="OP"):
    """A row of the operator table."""

    @staticmethod
    @functools.cache
    def table() -> dict[str, "Op"]:
        return {op.name: op for op in invoke("operators")}

    @staticmethod
    def get(op_name: str) -> "Op":
        if op_name not in Op.table():
            raise AttributeError(f"there is no operator '{op_name}'")
        return Op.table()[op_name]

    @staticmethod
    def list_op_names() -> list[str]:
        return list(Op.table())

    @functools.cached_property
    def name(self) -> str:
        return f"relax.{self._text}"

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        return [Parameter(*plain(row)) for row in invoke("parameters", self)]

    @functools.cached_property
    def _operand_places(self) -> list[tuple[int, bool]]:
        """The position of each operand parameter, and whether it takes any number."""
        roles = enumerate(parameter.role for parameter in self.parameters)
        return [(at, role == "operands") for at, role in roles if role.startswith("operand")]

    def get_attr(self, attr_name: str) -> Any:
        """Gives the gradient rule for "FPrimalGradient". Operators have no other attribute."""
        return _emit_gradients if attr_name == "FPrimalGradient" else None

    def __repr__(self) -> str:
        return f"Op({self.name})"


_CALL_PACKED = Op.get("relax.call_packed")


class Call(Expr, kind="CALL"):
    """A call, with TVM's `args`, `attrs` and `ty_args`. The node holds one value per parameter.

    As in TVM, the callee of an `R.call_packed` is the external function itself.
    """

    _callee = slot("CALL_CALLEE")
    _values = slot("CALL_ARGS")
    _type: Type | None = None  # as a builder has inferred it

    def __new__(
        cls,
        op: Any,
        args: Sequence[Any],
        attrs: Any = None,
        ty_args: Sequence[Any] | None = None,
        span: None = None,
        sinfo_args: Sequence[Any] | None = None,
    ) -> Any:
        op, args = Op.get(op) if isinstance(op, str) else op, list(args)
        if getattr(op, "_kind", None) == "EXTERN":
            declared, args = op._declared, [op, *args]
            if declared and not isinstance(declared.ret, AnyType):
                ty_args = ty_args or [declared.ret]
            op = Op.get(f"relax.call_{'pure_' if declared and declared.purity else ''}packed")
        if not isinstance(op, Op):
            return make("CALL", op, [as_expr(arg) for arg in args])
        keywords, types = dict(attrs or {}), ty_args or sinfo_args
        for name, role, _ in op.parameters:
            if role == "operands":
                keywords[name], args = args, []
            elif role == "operand" and args and name not in keywords:
                keywords[name] = args.pop(0)
            elif role == "types" and types:
                keywords[name] = list(types)
        if args:
            raise WrongType(f"{op.name} is given {len(args)} more operands than it takes")
        if any(isinstance(value, Spelled) for value in keywords.values()) and IN_SCRIPT.get():
            return Spelled(f"R.{op._text}")(**keywords)  # a helper, given a script's variables
        return evaluate(f"R.{op._text}(**$0)", keywords)

    def _with_role(self, *roles: str) -> list[tuple[Parameter, Any]]:
        if not isinstance(self._callee, Op):
            return []
        pairs = zip(self._callee.parameters, self._values, strict=True)
        return [(parameter, value) for parameter, value in pairs if parameter.role in roles]

    @property
    def _is_packed(self) -> bool:
        return self._callee is _CALL_PACKED

    @property
    def op(self) -> Any:
        callee = self._child(0)
        return self._values[0] if callee is _CALL_PACKED else callee

    @property
    def args(self) -> list[Any]:
        callee, values = self._children
        if not isinstance(callee, Op):
            return list(values)
        args: list[Any] = []
        for at, any_number in callee._operand_places:
            if (value := values[at]) is not None:
                args += value.fields if any_number else (value,)
        return args[1:] if callee is _CALL_PACKED else args

    @property
    def attrs(self) -> Attrs | None:
        return (
            Attrs({key.name: plain(value) for key, value in self._with_role("attribute")}) or None
        )

    @property
    def ty_args(self) -> list[Any]:
        return [type_ for _, types in self._with_role("types") for type_ in types or ()]

    sinfo_args = ty_args

    @property
    def ty(self) -> Any:
        return super().ty if self._type is None else self._type
