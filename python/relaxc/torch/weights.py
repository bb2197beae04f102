"""Tells whether weights are still what a build took them to be, without reading them all."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

_SAMPLE_BYTES = 64


def _is_own(tensor: Any) -> bool:
    """False for memory that NumPy, a mapped file or another process has too."""
    storage = tensor.untyped_storage()
    return bool(storage.resizable() and not storage.is_shared())


def _first_bytes(tensor: Any) -> Any:
    """A view, which is valid while the tensor stays at its address."""
    size = tensor.nbytes if tensor.is_contiguous() else tensor.element_size()
    return (ctypes.c_char * min(size, _SAMPLE_BYTES)).from_address(tensor.const_data_ptr())


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _traits(tensor: Any) -> tuple[int, bytes]:
    """The count of writes that PyTorch knows of, and a few bytes that others would change."""
    return _version(tensor), bytes(_first_bytes(tensor))


class Snapshot:
    """Shares the memory of some tensors, copy-on-write.

    Any write through PyTorch then moves the tensor to a new address, even one through `.data`,
    which its count of versions misses. Memory that is not PyTorch's own cannot be shared so.
    """

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._traits = {at: _traits(x) for at, x in enumerate(tensors) if not _is_own(x)}
        self.tensors = [
            x.detach() if at in self._traits else torch._lazy_clone(x.detach())
            for at, x in enumerate(tensors)
        ]
        self._addresses = list(map(torch.Tensor.const_data_ptr, self.tensors))
        self._views = [_first_bytes(tensors[at]) for at in self._traits]
        self._samples = b"".join(self._views)
        self._versions = [version for version, _ in self._traits.values()]

    def is_of(self, tensors: Sequence[Any]) -> bool:
        """A quick test. PyTorch's guards have already compared shapes, strides and types."""
        return (
            list(map(torch.Tensor.const_data_ptr, tensors)) == self._addresses
            and b"".join(self._views) == self._samples
            and [_version(tensors[at]) for at in self._traits] == self._versions
        )

    def differences(self, tensors: Sequence[Any]) -> list[int]:
        """The positions of those with other elements. Asking for a pointer also moves a tensor."""

        def is_unchanged(at: int, old: Any, new: Any) -> bool:
            if at in self._traits and _traits(old)[1] != self._traits[at][1]:
                return False
            if old.const_data_ptr() == new.const_data_ptr():
                return at not in self._traits or _traits(new) == self._traits[at]
            written = at in self._traits and _traits(old) != self._traits[at]
            return not written and bool(torch.equal(old, new))

        pairs = enumerate(zip(self.tensors, tensors, strict=True))
        return [at for at, (old, new) in pairs if not is_unchanged(at, old, new)]
