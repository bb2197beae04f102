"""Tensors. Their elements are in host memory whatever the device, and a model moves them."""

import math
import operator
from typing import Any

import numpy as np

from ..._values import ELEMENT_TYPES, dtype_named
from ...ir.node import DataType, WrongType, WrongValue
from ...ir.targets import Device

Array = np.ndarray[Any, Any]
_CPU = Device("cpu")


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name not in ELEMENT_TYPES:
        raise WrongType(f"a tensor cannot hold elements of the type '{name}'")
    return dtype_named(name)


class Tensor:
    """Get one from `tensor`, `empty`, `from_dlpack` or a call."""

    def __init__(self, array: Array, device: Device | None = None) -> None:
        self._array = array
        self.device = device or _CPU

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> DataType:
        return DataType(self._array.dtype.name)

    def numpy(self) -> Array:
        """Gives a copy."""
        return self._array.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> "Tensor":
        source = np.asarray(source_array)
        if source.shape != self.shape:
            raise WrongValue(f"cannot copy the shape {source.shape} into the shape {self.shape}")
        self._array[...] = source
        return self

    def copyto(self, target: "Tensor | Device", mem_scope: str | None = None) -> "Tensor":
        if not isinstance(target, Tensor | Device):
            raise WrongValue(f"a tensor is copied to a tensor or a device, not to {target!r}")
        return target.copyfrom(self) if isinstance(target, Tensor) else tensor(self, target)

    def __setitem__(self, where: Any, value: Any) -> None:
        if not isinstance(where, slice) or where != slice(None):
            raise WrongValue("only a whole tensor can be assigned, as in `tensor[:] = array`")
        self.copyfrom(value)

    def _create_view(
        self, shape: Any, dtype: Any = None, relative_byte_offset: int = 0
    ) -> "Tensor":
        element = _numpy_dtype(dtype or self.dtype)
        end = relative_byte_offset + math.prod(shape) * element.itemsize
        if not self._array.flags.c_contiguous:
            raise WrongValue("only a contiguous tensor has views")
        if relative_byte_offset < 0 or end > self._array.nbytes:
            raise WrongValue(f"the view leaves the tensor's {self._array.nbytes} bytes")
        data = self._array.reshape(-1).view("uint8")[relative_byte_offset:end]
        return Tensor(data.view(element).reshape(shape), self.device)

    def same_as(self, other: object) -> bool:
        return self is other

    def _as_node(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<tvm.runtime.Tensor shape={self.shape}, {self.device}>\n{self._array!r}"

    def __str__(self) -> str:
        return str(self._array)


def empty(
    shape: Any, dtype: Any = "float32", device: Device | None = None, mem_scope: str | None = None
) -> Tensor:
    return Tensor(np.empty([operator.index(size) for size in shape], _numpy_dtype(dtype)), device)


def tensor(arr: Any, device: Device | None = None, mem_scope: str | None = None) -> Tensor:
    """Gives a copy of an array, or of anything that NumPy makes one of."""
    array = np.asarray(arr)
    return empty(array.shape, array.dtype, device).copyfrom(array)


def from_dlpack(ext_tensor: Any, require_contiguous: bool = True, **unused: Any) -> Tensor:
    """Shares the memory of another library's tensor on the CPU."""
    array = np.from_dlpack(ext_tensor)
    if require_contiguous and not array.flags.c_contiguous:
        raise WrongValue("only a contiguous tensor can be shared")
    return Tensor(array)
