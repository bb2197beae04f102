"""Functions of TVM's virtual machine that `relax.frontend.nn` calls, and that Python serves."""

from typing import Any

import numpy as np

from ...ir.node import WrongValue
from ._functions import Opaque, get_global_func, register_global_func
from ._tensor import Tensor


class RowCache(Opaque):
    """The first `count` of `rows` are filled."""

    def __init__(self, first: Tensor, room: Any, count: int = -1) -> None:
        self.rows = np.empty(tuple(room), first._array.dtype)
        self.count = 0
        self.append(first)
        self.count = self.count if count < 0 else min(count, self.count)

    def append(self, more: Tensor) -> "RowCache":
        unit = self.rows.shape[1:]
        if more.shape[1:] != unit or more.ndim != self.rows.ndim:
            raise WrongValue(f"a cache with rows of the shape {unit} cannot take {more.shape}")
        end = self.count + more.shape[0]
        if end > len(self.rows):
            self.rows = np.concatenate([self.rows, np.empty((end, *unit), self.rows.dtype)])
        self.rows[self.count : end], self.count = more._array, end
        return self

    def view(self, shape: Any = None) -> Tensor:
        filled = self.rows[: self.count]
        if shape is not None and tuple(shape) != filled.shape:
            raise WrongValue(f"the cache holds the shape {filled.shape}, not {tuple(shape)}")
        return Tensor(filled)


def _invoke_debug_func(io: Any, name: str, *args: Any) -> Any:
    function: Any = get_global_func(name)
    function(*args)
    return io


def _debug_print(place: str, tensor: Tensor) -> None:
    print(f"{place}: shape = {tensor.shape}, dtype = {tensor.dtype}, data =\n{tensor}")


register_global_func("vm.builtin.attention_kv_cache_create", RowCache)
register_global_func("vm.builtin.attention_kv_cache_append", RowCache.append)
register_global_func("vm.builtin.attention_kv_cache_view", RowCache.view)
register_global_func("vm.builtin.invoke_debug_func", _invoke_debug_func)
register_global_func("vm.builtin.debug_print", _debug_print)
