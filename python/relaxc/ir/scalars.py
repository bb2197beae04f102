"""Scalar expressions, which Relax's dimensions and TensorIR share."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .expressions import Expr, Var
from .node import CLASSES, KINDS, DataType, Node, WrongValue, evaluate, generate_class, make, slot
from .types import PrimType


class PrimExpr(Expr):
    """Python's operators build expressions. Whether `a == b` is true says if they are one node."""

    __hash__ = Expr.__hash__

    @property
    def dtype(self) -> DataType:
        return self._dtype

    @property
    def ty(self) -> Any:
        return PrimType(self._dtype)

    def astype(self, dtype: Any) -> Any:
        return evaluate("T.cast($0, $1)", self, dtype)

    def equal(self, other: Any) -> Any:
        return self == other

    def __neg__(self) -> Any:
        return evaluate("-$0", self)

    def __invert__(self) -> Any:
        return evaluate("~$0", self)

    def __bool__(self) -> bool:
        if self._kind not in ("EQ", "NE"):
            raise WrongValue(f"the value of {self} is not known to Python")
        left, right = self._children
        return (left is right) == (self._kind == "EQ")


def with_typed_numbers(operands: Sequence[Any]) -> list[Any]:
    """As in a kernel, a number is a float32 or an int32 unless an operand lends it a type."""
    dtypes = [each.dtype for each in operands if isinstance(each, PrimExpr)]

    def typed(value: Any) -> Any:
        if isinstance(value, float) and not any("float" in dtype for dtype in dtypes):
            return FloatImm("float32", value)
        if type(value) is int and set(dtypes) <= {"bool"} and -(2**31) <= value < 2**31:
            return IntImm("int32", value)
        return value

    return [typed(each.item() if isinstance(each, np.generic) else each) for each in operands]


def _define_operator(method: str, symbol: str) -> None:
    def apply(a: Any, b: Any) -> Any:
        if not all(isinstance(each, PrimExpr | int | float) for each in (a, b)):
            return NotImplemented
        return evaluate(f"$0 {symbol} $1", *with_typed_numbers((a, b)))

    setattr(PrimExpr, f"__{method}__", apply)
    setattr(PrimExpr, f"__r{method}__", lambda a, b: apply(b, a))


for _pair in """add:+ sub:- mul:* truediv:/ floordiv:// mod:% lshift:<< rshift:>> and:& or:| xor:^
    lt:< le:<= gt:> ge:>= eq:== ne:!=""".split():
    _define_operator(*_pair.split(":"))


def _constructor(name: str) -> Any:
    return staticmethod(lambda cls, *args, span=None: evaluate(f"T.{name}(*$0)", args))


# The classes of the remaining kinds, such as Add and Select, under their names in TVMScript.
SCALAR_CLASSES: dict[str, type[PrimExpr]] = {}
for _kind, (_, _traits) in KINDS.items():
    if "scalar" in _traits:
        _name = _kind.title().replace("div", "Div").replace("mod", "Mod")
        _name = _kind if _kind in ("EQ", "NE", "LT", "LE", "GT", "GE") else _name
        _class: Any = generate_class(_kind, PrimExpr, _name)
        _class.__new__ = _constructor(_name)
        if "binary" in _traits:
            _class.a, _class.b = _class.left, _class.right
        SCALAR_CLASSES[_name] = _class


class Symbol(PrimExpr, Var, kind="SYM"):
    """A scalar variable: TVM's `tirx.Var`."""

    def __new__(cls, name: str, dtype: Any = "int32", span: None = None, ty: Any = None) -> Any:
        return Var(name, dtype if ty is None else ty)


class _Literal(PrimExpr):
    value: Any

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def _plain(self) -> Any:
        return self.value


class IntImm(_Literal, kind="INT"):
    def __new__(cls, dtype: Any, value: int, span: None = None) -> Any:
        return evaluate("T.IntImm($0, $1)", dtype, value)

    def __index__(self) -> int:
        return int(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    @property
    def value(self) -> int:
        dtype = self._dtype
        if dtype == "bool":
            return bool(self._integer)
        return self._integer % 2**64 if dtype == "uint64" else self._integer


class FloatImm(_Literal, kind="FLOAT"):
    def __new__(cls, dtype: Any, value: float, span: None = None) -> Any:
        return evaluate("T.FloatImm($0, $1)", dtype, value)

    @property
    def value(self) -> float:
        return self._real


SCALAR_CLASSES = {name: each for name, each in SCALAR_CLASSES.items() if each in CLASSES.values()}


class IndexMap(Node, kind="INDEX_MAP"):
    initial_indices = slot("INDEX_MAP_VARS")
    final_indices = slot("INDEX_MAP_INDICES")

    def __new__(cls, initial_indices: Any, final_indices: Any, inverse: Any = None) -> Any:
        return make("INDEX_MAP", initial_indices, final_indices)

    @staticmethod
    def from_func(function: Callable[..., Any], ndim: int | None = None, **unused: Any) -> Any:
        """Traces a function of indices. `ndim` says how many a `*indices` parameter stands for."""
        names: list[str] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind != parameter.VAR_POSITIONAL:
                names.append(name)
            elif ndim is None:
                raise WrongValue(f"an index map with *{name} needs ndim")
            else:
                names += [f"{name}_{at}" for at in range(ndim - len(names))]
        indices = [Symbol(name, "int64") for name in names]
        results = function(*indices)
        return IndexMap(indices, results if isinstance(results, list | tuple) else [results])
