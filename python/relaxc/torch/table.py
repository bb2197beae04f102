"""The table of ATen operators, and what its rows are written with.

A row is called with an `Out` and then with every argument of the operator's schema, in order. It
gives a tensor, or a list if the operator has several results; there a function stands for a result
that is made only if it is used. Results are converted to the element type that PyTorch gives them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._core import Error
from .._values import dtype_named
from ..ir import BlockBuilder, Constant, DataTypeImm, Expr, PrimExpr, ShapeExpr
from ..ir.node import plain
from ..ir.operators import call_by_name

Row = Callable[..., Any]
ROWS: dict[str, Row] = {}  # by names such as "aten.add.Tensor"


class Unsupported(Error):
    """A row cannot translate this use of its operator."""


def row(names: str) -> Callable[[Row], Row]:
    """Enters a row for overloads such as "add.Tensor", "relu" or "torchvision::roi_align"."""

    def enter(translate: Row) -> Row:
        for name in names.split():
            space, _, name = name.rpartition("::")
            ROWS[f"{space or 'aten'}.{name}{'' if '.' in name else '.default'}"] = translate
        return translate

    return enter


def rows(table: dict[str, Row]) -> None:
    for names, translate in table.items():
        row(names)(translate)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


# ---- Element types. ----

_DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    require(name in _DTYPES.split(), f"{dtype} is not supported")
    return name


def widened(dtype: str) -> str:
    """The type in which PyTorch computes a result of this one."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def as_array(tensor: Any) -> np.ndarray[Any, Any]:
    """A copy. It goes by way of bytes, since PyTorch gives NumPy no bfloat16."""
    copy = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    data: np.ndarray[Any, Any] = copy.view(-1).view(torch.uint8).numpy()
    return data.view(dtype_named(dtype_name(tensor.dtype))).reshape(tensor.shape)


@dataclass
class Out:
    """What PyTorch has inferred of a node's first result."""

    node: Any
    sizes: Any

    @property
    def example(self) -> Any:
        example = self.node.meta["val"]
        return example[0] if isinstance(example, tuple | list) else example

    @property
    def dtype(self) -> str:
        return dtype_name(self.example.dtype)

    @property
    def wide(self) -> str:
        return widened(self.dtype)

    @property
    def shape(self) -> list[Any]:
        return [self.sizes.of(size) for size in self.example.shape]


# ---- Emitting. ----


def builder() -> BlockBuilder:
    current = BlockBuilder.current()
    assert current is not None
    return current


class _Operators:
    """`R.nn.relu(x)` binds a call of Relax's operator, and gives the variable."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "_Operators":
        return _Operators(f"{self._path}.{name}")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return builder().emit(call_by_name(self._path, args, keywords))


class _Definitions:
    """`D.Conv(x, w)` emits what src/import/onnx/defs defines under that name."""

    def __getattr__(self, name: str) -> Row:
        return lambda *args, **keywords: builder().emit_definition(name, *args, **keywords)


R, D = _Operators("R"), _Definitions()


def is_tensor(x: Any) -> bool:
    return isinstance(x, Expr) and not isinstance(x, PrimExpr)


def shape(x: Any) -> list[Any]:
    return list(plain(x.ty._shape))


def rank(x: Any) -> int:
    return int(x.ty.ndim)


def same(a: Any, b: Any) -> bool:
    """Whether two sizes are the very same. Others may still turn out equal."""
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def product(sizes: list[Any]) -> Any:
    return functools.reduce(lambda a, b: a * b, sizes, 1)


def cast(x: Any, dtype: str) -> Any:
    """A tensor of this type, from a tensor or a number. None stays None."""
    if x is None:
        return None
    if is_tensor(x):
        return x if x.ty.dtype == dtype else R.astype(x, dtype)
    if isinstance(x, PrimExpr):
        return R.relaxc.tensor_of((x,), ShapeExpr([]), DataTypeImm(dtype))
    with np.errstate(all="ignore"):
        return Constant(np.array(x).astype(dtype_named(dtype)))


def reshape(x: Any, sizes: list[Any]) -> Any:
    unchanged = rank(x) == len(sizes) and all(map(same, shape(x), sizes))
    return x if unchanged else R.reshape(x, ShapeExpr(sizes))


def broadcast(x: Any, sizes: list[Any]) -> Any:
    unchanged = rank(x) == len(sizes) and all(map(same, shape(x), sizes))
    return x if unchanged else R.broadcast_to(x, ShapeExpr(sizes))


def permute(x: Any, order: Any) -> Any:
    order = [axis % rank(x) for axis in order]
    return x if order == sorted(order) else R.permute_dims(x, order)


def at_least_1d(x: Any) -> Any:
    """PyTorch lets a tensor without dimensions be worked on along axis 0."""
    return x if rank(x) else reshape(x, [1])
