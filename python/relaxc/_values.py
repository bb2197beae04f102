"""The slow half of passing values to a model: all but plain arrays, numbers and tuples."""

import enum
import importlib
import operator
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._core import Error


class Shape(tuple[int, ...]):
    """A Relax shape value. It compares equal to the plain tuple."""

    __slots__ = ()


class DeviceTensor:
    """A result that stayed on a GPU. Pass it to a model, or to `torch.from_dlpack` and its kin."""

    def __init__(self, value: object, shape: Shape, key: int, device: tuple[int, int]) -> None:
        self._value = value
        self._device = device
        self.shape = tuple(shape)
        self.dtype = DTYPE_NAMES.get(key)

    def __dlpack__(self, *, copy: bool | None = None, **unused: Any) -> object:
        """Needs no stream: a call returns only when its results are complete."""
        if copy:
            raise BufferError("a DeviceTensor is lent, not copied")
        return _core.export_dlpack(self._value)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __repr__(self) -> str:
        return f"<relaxc.DeviceTensor {self.dtype}{list(self.shape)} on cuda:{self._device[1]}>"


class Boxed:
    """Stands for its contents when it is passed to a model."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents


class Kind(enum.IntEnum):
    """The C API's rx_value_kind."""

    NONE = 0
    TENSOR = 1
    SHAPE = 2
    INT = 3
    FLOAT = 4
    TUPLE = 5
    STRING = 6
    DTYPE = 7
    CLOSURE = 8
    ANY = 9


class ElementType(NamedTuple):
    name: str
    key: int  # DLPack's code | bits << 8
    onnx_code: int
    onnx_name: str


ELEMENT_TYPES = {row[0]: ElementType(*row) for row in _core.element_types()}
DTYPE_NAMES = {each.key: name for name, each in ELEMENT_TYPES.items()}
_KEY_BY_NAME = {name: key for key, name in DTYPE_NAMES.items()}
_keys: dict[np.dtype[Any], int] = {}


class _Dtypes(dict[int, np.dtype[Any]]):
    def __missing__(self, key: int) -> np.dtype[Any]:
        name = DTYPE_NAMES.get(key)
        if name is None:
            raise Error("NumPy has no element type for this tensor")
        try:
            dtype: np.dtype[Any] = np.dtype(getattr(np, name, None) or _from_ml_dtypes(name))
        except (ImportError, AttributeError) as error:
            raise Error(f"NumPy needs the ml_dtypes package for {name}") from error
        self[key] = dtype
        _keys[dtype] = key
        return dtype


def _from_ml_dtypes(name: str) -> Any:
    return name if name == "bool" else getattr(importlib.import_module("ml_dtypes"), name)


_dtypes = _Dtypes()


def dtype_named(name: str) -> np.dtype[Any]:
    return _dtypes[_KEY_BY_NAME.get(name, 0)]


def _known_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    if dtype.name not in _KEY_BY_NAME:
        raise Error(f"{name} has the element type {dtype}, which is not supported")
    return _dtypes[_KEY_BY_NAME[dtype.name]]


def _adapt_array(array: np.ndarray[Any, Any], name: str, is_output: bool) -> Any:
    dtype = _known_dtype(array.dtype, name)
    whole_steps = all(stride % dtype.itemsize == 0 for stride in array.strides)
    if array.dtype == dtype and array.flags.writeable and whole_steps:
        return array
    if is_output:
        raise Error("the output must be a writable array in the machine's byte order")
    return np.array(array, dtype, order="C")


def is_on_gpu(tensor: Any) -> bool:
    cuda, managed = 2, 13
    return hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] in (cuda, managed)


def _lend(tensor: Any) -> Any:
    """A GPU's tensor is to be ready on CUDA's default stream, which is numbered 1."""
    return tensor.__dlpack__(stream=1) if is_on_gpu(tensor) else tensor.__dlpack__()


def _adapt(value: Any, kind: int, key: int, name: str | None, is_output: bool) -> Any:
    name = name or "a value"
    if isinstance(value, Boxed):
        value = value._contents
        if value is None:
            return None
    try:
        if kind == Kind.SHAPE:
            return Shape(map(operator.index, value))
        if kind in (Kind.INT, Kind.FLOAT) and np.ndim(value) == 0 and hasattr(value, "item"):
            return value.item()
        if isinstance(value, np.ndarray):
            return _adapt_array(value, name, is_output)
        if isinstance(value, np.dtype):
            return _known_dtype(value, name)
        if isinstance(value, DeviceTensor):
            return value._value
        if hasattr(value, "is_neg") and value.is_neg():
            # PyTorch may hold a tensor's sign in a flag, which DLPack drops.
            if is_output:
                raise Error("the output must not be a negated view")
            value = value.resolve_neg()
        if hasattr(value, "__dlpack__"):
            return _lend(value)
        if isinstance(value, list) and kind != Kind.TENSOR:
            return tuple(value)
        if isinstance(value, np.generic) and not is_output:
            return _adapt_array(np.asarray(value), name, False)
        if kind == Kind.TENSOR:
            return _adapt_array(np.asarray(value, _dtypes[key] if key else None), name, False)
    except (TypeError, ValueError, OverflowError, BufferError) as error:
        raise Error(f"{name} cannot be a {type(value).__name__}: {error}") from error
    raise Error(f"{name} cannot be a {type(value).__name__}")


def _numpy_api() -> object:
    package = "core" if np.__version__.startswith("1.") else "_core"
    return importlib.import_module(f"numpy.{package}._multiarray_umath")._ARRAY_API


_core.configure(_numpy_api(), Shape, _keys, _dtypes, _adapt, DeviceTensor)
