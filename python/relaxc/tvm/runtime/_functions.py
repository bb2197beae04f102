"""Python functions that models call by name, and the values that pass between the two."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._values import Shape, dtype_named
from ...ir import FloatImm, IntImm, StringImm
from ...ir.node import DataType, WrongType, WrongValue
from ...ir.targets import Device
from ._tensor import Tensor

Function = Callable[..., Any]
_registered: dict[str, Function] = {}
_serials = itertools.count()


def register_global_func(func_name: Any, f: Function | None = None, override: bool = False) -> Any:
    """Also a decorator, with or without a name. A model looks a name up at each call of it."""
    if callable(func_name):
        func_name, f = func_name.__name__, func_name
    if not isinstance(func_name, str):
        raise WrongValue(f"a function's name must be a string, not {func_name!r}")

    def register(function: Function) -> Function:
        if not callable(function):
            raise WrongType(f"{function!r} cannot be called")
        if func_name in _registered and not override:
            raise WrongValue(f"'{func_name}' is registered already; pass override=True")
        _registered[func_name] = function
        return function

    return register if f is None else register(f)


def get_global_func(name: str, allow_missing: bool = False) -> Function | None:
    if name not in _registered and not allow_missing:
        raise WrongValue(f"no global function is named '{name}'; see register_global_func")
    return _registered.get(name)


def remove_global_func(name: str) -> None:
    get_global_func(name)
    del _registered[name]


def list_global_func_names() -> list[str]:
    return sorted(_registered)


# R.call_py_func has a registry of its own in TVM. Here it is part of the one registry.
_py_funcs: set[str] = set()


def _register_py_func(name: str, function: Function) -> None:
    register_global_func(name, function, override=True)
    _py_funcs.add(name)


def _clear_py_funcs() -> None:
    while _py_funcs:
        _registered.pop(_py_funcs.pop(), None)


def _to_device(value: Tensor, device_type: int, index: int) -> Tensor:
    return value.copyto(Device(device_type, index))


register_global_func("vm.builtin.register_py_func", _register_py_func)
register_global_func("vm.builtin.clear_py_func_registry", _clear_py_funcs)
register_global_func("vm.builtin.to_device", _to_device)


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that a model has returned, with the callables that it may have captured."""

    _value: object
    _lent: dict[str, Function]


class Opaque:
    """An object that a model only hands on. Like a callable, it is lent a name for the call."""


class Boundary:
    """Converts the values of one call. A model knows a callable by a name that is lent to it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.lent: dict[str, Any] = {}
        self.raised: Exception | None = None

    def inward(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value._array
        if isinstance(value, list | tuple) and not isinstance(value, Shape):
            return tuple(map(self.inward, value))
        if isinstance(value, IntImm | FloatImm | StringImm):
            return value.value
        if isinstance(value, DataType):
            return dtype_named(value)
        if isinstance(value, Closure):
            self.lent.update(value._lent)
            return value._value
        if callable(value) or isinstance(value, Opaque):
            name = f"{getattr(value, '__name__', 'callable')}#{next(_serials)}"
            self.lent[name] = value
            return name
        return value

    def outward(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return Tensor(value, self.device)
        if type(value) is tuple:
            return tuple(map(self.outward, value))
        if isinstance(value, np.dtype):
            return DataType(value.name)
        if isinstance(value, str):
            return self.lent.get(value, value)
        is_plain = value is None or isinstance(value, int | float | Shape)
        return value if is_plain else Closure(value, self.lent)

    def serve(self, name: str, *args: Any) -> Any:
        try:
            function: Any = self.lent.get(name) or get_global_func(name)
            return self.inward(function(*map(self.outward, args)))
        except Exception as error:
            self.raised = error
            raise
