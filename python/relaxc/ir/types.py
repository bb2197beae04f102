"""Relax's types."""

from collections.abc import Sequence
from typing import Any

from .node import DataType, Node, WrongType, WrongValue, evaluate, invoke, make, slot
from .targets import Target


class VDevice(Node, kind="VDEVICE"):
    _target = slot("VDEVICE_TARGET", as_plain=True)
    memory_scope = slot("VDEVICE_SCOPE", as_plain=True)

    def __new__(cls, target: Any = None, vdevice_id: int = 0, memory_scope: str = "global") -> Any:
        return evaluate("I.vdevice($0, $1, $2)", target, vdevice_id, memory_scope)

    @property
    def target(self) -> Target | None:
        return Target(self._target) if self._target else None

    @property
    def vdevice_id(self) -> int:
        return self._integer


class Type(Node):
    @staticmethod
    def missing() -> Any:
        """Gives the AnyType of a variable that was given none, which Normalize infers."""
        return invoke("missing_type")

    def is_missing(self) -> bool:
        return self is Type.missing()

    def as_ty(self) -> "Type":
        return self

    as_struct_info = as_ty

    def is_base_of(self, derived: "Type") -> bool:
        """Tells whether every value of the derived type is one of this."""
        return bool(invoke("base_check", self, derived).value == 3)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return isinstance(other, Type) and invoke("difference", self, other, False) is None

    def __hash__(self) -> int:
        return int(invoke("hash", self))


def as_type(value: Any) -> Type:
    """Takes a type, or a name such as `R.Object` that stands for one."""
    found = value if isinstance(value, Type) else evaluate("$0", value)
    if not isinstance(found, Type):
        raise WrongType(f"expected a type, not {value!r}")
    return found


class AnyType(Type, kind="ANY_TYPE"):
    def __new__(cls, span: None = None) -> Any:
        return evaluate("R.Any()")


class PrimType(Type, kind="PRIM_TYPE"):
    def __new__(cls, dtype: Any = None, value: Any = None, span: None = None) -> Any:
        return evaluate("R.Prim($0, $1)", dtype, value)

    def __eq__(self, other: object) -> bool:
        return self is other or self._dtype == other

    def __hash__(self) -> int:
        return hash(self._dtype)

    def __str__(self) -> str:
        return self._dtype

    @property
    def dtype(self) -> DataType:
        return self._dtype


def _refuse_both(dims: Any, ndim: int) -> None:
    if dims is not None and ndim != -1:
        raise WrongValue("give either the dimensions or ndim, not both")


class ShapeType(Type, kind="SHAPE_TYPE"):
    values = slot("SHAPE_TYPE_DIMS")

    def __new__(cls, values: Any = None, ndim: int = -1, span: None = None) -> Any:
        _refuse_both(values, ndim)
        return evaluate("R.Shape($0, $1)", values, ndim)

    @property
    def ndim(self) -> int:
        return self._integer


class TensorType(Type, kind="TENSOR_TYPE"):
    vdevice = slot("TENSOR_VDEVICE")
    _shape = slot("TENSOR_SHAPE")

    def __new__(
        cls,
        shape: Any = None,
        dtype: Any = "float32",
        vdevice: Any = None,
        ndim: int = -1,
        span: None = None,
    ) -> Any:
        _refuse_both(shape, ndim)
        return evaluate("R.Tensor($0, $1, $2, $3)", shape, dtype or None, vdevice, ndim)

    @property
    def shape(self) -> Any:
        """A ShapeExpr, a variable that holds the shape, or None."""
        shape = self._shape
        return evaluate("R.shape($0)", shape) if isinstance(shape, list) else shape

    @property
    def dtype(self) -> DataType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return self._integer


class TupleType(Type, kind="TUPLE_TYPE"):
    def __new__(cls, fields: Sequence[Any], span: None = None) -> Any:
        return evaluate("R.Tuple($0)", [as_type(field) for field in fields])

    @property
    def fields(self) -> list[Any]:
        return self._children


class FuncType(Type, kind="FUNC_TYPE"):
    params = slot("FUNC_TYPE_PARAMS")
    ret = slot("FUNC_TYPE_RESULT")
    derive_func = None

    def __new__(cls, params: Any, ret: Any, purity: bool = True, span: None = None) -> Any:
        return make("FUNC_TYPE", params, ret, payload=bool(purity))

    @staticmethod
    def opaque_func(*, ret: Any = None, purity: bool = False, **unused: Any) -> Any:
        """Gives the type of a function whose parameters are not known."""
        return FuncType(None, AnyType() if ret is None else ret, purity)

    @property
    def purity(self) -> bool:
        return bool(self._integer)
