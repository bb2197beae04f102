"""OrtValue and IOBinding: inputs and outputs in the caller's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from . import _session_errors as errors
from ._session_interface import element_name
from ._values import ELEMENT_TYPES, Boxed, DeviceTensor, Shape, dtype_named

if TYPE_CHECKING:
    from ._session import InferenceSession

Array = np.ndarray[Any, Any]
DLPACK_CUDA = 2

_NAME_BY_ONNX_CODE = {each.onnx_code: name for name, each in ELEMENT_TYPES.items()}


def _dtype(element_type: Any) -> np.dtype[Any]:
    """Takes NumPy's types and ONNX's codes."""
    if isinstance(element_type, int):
        name = _NAME_BY_ONNX_CODE.get(element_type, "")
    else:
        name = np.dtype(element_type).name
    if name not in ELEMENT_TYPES:
        raise errors.NotImplemented(f"the element type {element_type} is not supported")
    return dtype_named(name)


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(
            f"relaxc does not allocate an OrtValue on '{device_type}'; bind memory that another "
            "library has allocated there"
        )


def _at_address(device: str, number: int, element: Any, shape: Sequence[int], address: int) -> Any:
    """A tensor over memory that stays the caller's."""
    dtype = _dtype(element)
    shape = tuple(map(int, shape))
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise errors.InvalidArgument(f"no tensor of shape {list(shape)} lies at {address:#x}")
    if device.lower() == "cuda":
        key = ELEMENT_TYPES[dtype.name].key
        place = DLPACK_CUDA, number
        value = _core.tensor_at(address, Shape(shape), key, *place)
        return DeviceTensor(value, Shape(shape), key, place)
    _require_cpu(device)
    if not size:
        return np.empty(shape, dtype)
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class _Capsule:
    """Offers a bare DLPack capsule to NumPy."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **unused: Any) -> object:
        return self._capsule


class OrtValue(Boxed):
    """A tensor, a sequence of them, or an optional with no value. It shares its array's memory."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of that type."""
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.name.endswith(("t2", "t4", "e2m1fn")):
            raise errors.InvalidArgument(f"an array of {data.dtype} cannot stand for {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        lender: Any = data if hasattr(data, "__dlpack__") else _Capsule(data)
        return cls(data if isinstance(data, DeviceTensor) else np.from_dlpack(lender))

    def _tensor(self) -> Any:
        if not self.is_tensor():
            raise errors.Fail("this OrtValue holds no tensor")
        return self._contents

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            first = self._contents[0].dtype if self._contents else None
            return f"seq(tensor({element_name(first and str(first))}))"
        return f"tensor({element_name(str(self._tensor().dtype))})"

    def element_type(self) -> int:
        return ELEMENT_TYPES[str(self._tensor().dtype)].onnx_code

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * _dtype(self.element_type()).itemsize

    def device_name(self) -> str:
        return "cuda" if isinstance(self._contents, DeviceTensor) else "cpu"

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def numpy(self) -> Array:
        if isinstance(self._contents, DeviceTensor):
            raise errors.NotImplemented("this OrtValue is on a GPU; take it by DLPack")
        array: Array = self._tensor()
        return array

    def update_inplace(self, data: "Array | OrtValue") -> None:
        ours, given = self.numpy(), np.asarray(data)
        if (given.dtype, given.size) != (ours.dtype, ours.size):
            raise errors.InvalidArgument(
                f"{ours.size} elements of {ours.dtype} cannot take {given.size} of {given.dtype}"
            )
        ours[...] = given.reshape(ours.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor().__dlpack_device__()


class IOBinding:
    """Kernels write straight into bound outputs. One buffer may be both an input and an output."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._input_names = {
            arg.name for arg in session.get_inputs() + session.get_overridable_initializers()
        }
        self._feed: dict[str, Any] = {}
        self._places: dict[str, Any] = {}  # None for an output that each run allocates
        self._outputs: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            known = sorted(self._input_names)
            raise errors.InvalidArgument(f"there is no input '{name}'; there are {known}")
        self._feed[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._contents)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        tensor = _at_address(device_type, device_id, element_type, shape, buffer_ptr)
        self.bind_cpu_input(name, tensor)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._session._position(name)
        self._places[name] = self._outputs[name] = ortvalue._contents

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run allocates the output, where the other tensors are."""
        place = None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise ValueError("an output with a `buffer_ptr` needs `element_type` and `shape`")
            place = _at_address(device_type, device_id, element_type, shape, buffer_ptr)
        self.bind_ortvalue_output(name, OrtValue(place))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return [OrtValue(output) for output in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.numpy().copy() if value.is_tensor() else value._contents
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._feed.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing: runs are ordered with a GPU's default stream."""

    def synchronize_outputs(self) -> None:
        """Does nothing: a run returns only when its results are complete."""
