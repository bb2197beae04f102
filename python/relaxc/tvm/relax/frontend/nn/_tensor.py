"""The values that a model's methods see while they are traced."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .....ir import BlockBuilder, DataflowVar, TensorType, TupleType, Var, const
from .....ir.node import WrongType, WrongValue, plain
from .....ir.operators import call_by_name
from .....ir.scalars import PrimExpr, Symbol
from .... import runtime

_default_dtype = "float32"


def get_default_dtype() -> str:
    return _default_dtype


def set_default_dtype(dtype: str) -> None:
    """Sets the element type of the parameters and caches that are made without one."""
    global _default_dtype
    _default_dtype = dtype


@functools.cache
def symbol_named(name: str) -> Any:
    """A string in a shape means the same dimension wherever it is written."""
    return Symbol(name, "int64")


def as_dims(shape: Sequence[Any]) -> list[Any]:
    return [symbol_named(dim) if isinstance(dim, str) else plain(dim) for dim in shape]


def as_list(value: Any, count: int = 1) -> list[Any]:
    """A lone value stands for `count` of itself."""
    return list(value) if isinstance(value, list | tuple) else [value] * count


def builder() -> BlockBuilder:
    current = BlockBuilder.current()
    if current is None:
        raise WrongValue("nn's operators work only in a method that export_tvm or jit is tracing")
    return current


def unwrap(value: Any) -> Any:
    """Puts Relax expressions in the place of tensors and objects, in sequences too."""
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    return value._expr if isinstance(value, Tensor | Object) else value


def wrap_nested(expr: Any, name: str) -> Any:
    """Binds an expression, and gives it as a Tensor or as nested tuples of them."""
    var = expr if isinstance(expr, DataflowVar) else builder().emit(expr, name)
    if isinstance(var.ty, TupleType):
        return tuple(wrap_nested(field, f"{name}.{at}") for at, field in enumerate(var))
    return Tensor(_expr=var)


def emit(operator: str, *args: Any, name: str | None = None, **keywords: Any) -> Any:
    """Binds a call of the operator that TVMScript calls `R.<operator>`."""
    named = {key: unwrap(value) for key, value in keywords.items()}
    call = call_by_name(f"R.{operator}", unwrap(args), named)
    return wrap_nested(call, name or operator.rpartition(".")[2])


def _binary(operator: str, reflected: bool = False) -> Callable[["Tensor", Any], Any]:
    def apply(self: "Tensor", other: Any) -> Any:
        other = self._like(other)
        return emit(operator, other, self) if reflected else emit(operator, self, other)

    return apply


def _spread(values: tuple[Any, ...]) -> Any:
    """Takes both `f(2, 3)` and `f([2, 3])`."""
    return values[0] if len(values) == 1 and isinstance(values[0], list | tuple) else values


class Tensor:
    """A Relax expression whose dimensions are known, as numbers or symbols."""

    __array_ufunc__ = None  # so that `numpy_scalar * tensor` comes here

    def __init__(self, *, _expr: Any) -> None:
        type_ = _expr.ty
        if not isinstance(type_, TensorType) or not isinstance(type_._shape, list):
            raise WrongType(f"an nn.Tensor needs a tensor with known dimensions, not {type_}")
        self._expr = _expr
        self._dims, self.dtype = plain(type_._shape), str(type_.dtype)

    @staticmethod
    def from_const(data: Any) -> "Tensor":
        return Tensor(_expr=const(data))

    @staticmethod
    def from_scalar(data: Any, dtype: str) -> "Tensor":
        return Tensor(_expr=const(plain(data), dtype))

    @staticmethod
    def from_ty(ty: Any, name: str = "tensor") -> "Tensor":
        return Tensor(_expr=Var(name, ty))

    from_struct_info = from_ty

    @staticmethod
    def placeholder(shape: Sequence[Any], dtype: str, name: str = "tensor") -> "Tensor":
        return Tensor.from_ty(TensorType(as_dims(shape), dtype), name)

    @property
    def shape(self) -> list[Any]:
        return list(self._dims)

    @property
    def ndim(self) -> int:
        return len(self._dims)

    def __repr__(self) -> str:
        return f'Tensor({self.shape}, "{self.dtype}")'

    def _like(self, value: Any) -> Any:
        """Gives a number as a tensor with this one's element type."""
        number = plain(value)
        if not isinstance(number, int | float | np.number):
            return value
        if "float" not in self.dtype and float(number) % 1:
            raise WrongType(f"{number} is no {self.dtype}; convert {self} with astype")
        return Tensor.from_scalar(number, self.dtype)

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("multiply")
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __matmul__, maximum, minimum = _binary("matmul"), _binary("maximum"), _binary("minimum")

    def __neg__(self) -> Any:
        return emit("negative", self)

    def astype(self, dtype: str, name: str | None = None) -> Any:
        return self if dtype == self.dtype else emit("astype", self, dtype, name=name)

    def reshape(self, *shape: Any) -> Any:
        return emit("reshape", self, _spread(shape))

    def permute_dims(self, *axes: Any) -> Any:
        return emit("permute_dims", self, _spread(axes) or None)

    def repeat(self, repeats: int, axis: int | None = None) -> Any:
        return emit("repeat", self, repeats, axis)


class Parameter(Tensor):
    """A weight. Each export makes it an argument of the function that is being traced."""

    def __init__(self, shape: Sequence[Any], dtype: str | None = None) -> None:
        self._dims, self.dtype = as_dims(shape), dtype or get_default_dtype()
        self._data: runtime.Tensor | None = None
        self.attrs: dict[str, Any] = {}

    def _new_var(self, name: str) -> Any:
        return Var(name, TensorType(self._dims, self.dtype))

    @functools.cached_property
    def _expr(self) -> Any:
        return self._new_var("param")

    @property
    def data(self) -> Any:
        """The values that `jit` passes. An array or another library's tensor is copied."""
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if data is not None and not isinstance(data, runtime.Tensor):
            if not hasattr(data, "__dlpack__"):
                raise WrongType(f"a parameter's data is a tensor, not a {type(data).__name__}")
            data = runtime.tensor(data if isinstance(data, np.ndarray) else np.from_dlpack(data))
        if data is not None and not self._fits(data):
            raise WrongValue(f"{data.dtype} data of the shape {data.shape} does not fit {self}")
        self._data = data

    def _fits(self, data: runtime.Tensor) -> bool:
        pairs = zip(self._dims, data.shape, strict=False)
        return (data.dtype, data.ndim) == (self.dtype, self.ndim) and all(
            isinstance(dim, PrimExpr) or dim == size for dim, size in pairs
        )

    def to(self, dtype: str | None = None) -> None:
        if dtype is None or dtype == self.dtype:
            return
        if self._data is not None:
            raise WrongValue(f"{self} has data already, so its dtype cannot become {dtype}")
        self.dtype = dtype
        vars(self).pop("_expr", None)


class Object:
    """A value that the model only hands on to external functions."""

    def __init__(self, *, _expr: Any, _name: str) -> None:
        self._expr = _expr if isinstance(_expr, Var) else builder().emit(_expr, _name)
