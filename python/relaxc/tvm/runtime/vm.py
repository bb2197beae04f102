"""TVM's virtual machine, as a way to call a built model."""

import functools
from typing import Any

from ...ir.node import WrongType, WrongValue
from ...ir.targets import Device
from ._functions import Function
from ._module import Callables, Module, call


class VirtualMachine(Callables):
    """Its results belong to the first of the devices."""

    def __init__(self, rt_mod: Module, device: Any, memory_cfg: Any = None, **unused: Any) -> None:
        if not isinstance(rt_mod, Module):
            raise WrongType(f"expected what a build or load_module gives, not {type(rt_mod)}")
        self._device = device[0] if isinstance(device, list | tuple) and device else device
        if not isinstance(self._device, Device):
            raise WrongType(f"expected a device or a list of them, not {device!r}")
        self._model = rt_mod._model
        self._inputs: dict[str, tuple[Any, ...]] = {}
        self._outputs: dict[str, Any] = {}
        self._named: dict[str, Function] = {
            name: getattr(self, name) for name in ("set_input", "invoke_stateful", "invoke_closure")
        }

    @property
    def module(self) -> "VirtualMachine":
        return self

    def __getitem__(self, name: str) -> Function:
        return self._named.get(name) or functools.partial(call, self._model[name], self._device)

    def invoke_closure(self, closure: Any, *args: Any) -> Any:
        return call(self._model.invoke_closure, self._device, closure, *args)

    def _in_order(self, func_name: str, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """As in TVM, the arguments without names fill the places that the others leave."""
        names = [port.name for port in self._model[func_name].inputs]
        if len(args) + len(named) != len(names) or not set(named) <= set(names):
            raise WrongValue(
                f"'{func_name}' takes {names}, but was given {len(args)} values and {list(named)}"
            )
        rest = iter(args)
        return tuple(named[name] if name in named else next(rest) for name in names)

    def save_function(
        self, func_name: str, saved_name: str, *args: Any, include_return: bool = True, **named: Any
    ) -> None:
        """Makes `vm[saved_name]()` call a function with these arguments."""
        function, inputs = self[func_name], self._in_order(func_name, args, named)

        def saved() -> Any:
            result = function(*inputs)
            return result if include_return else None

        self._named[saved_name] = saved

    def set_input(self, func_name: str, *args: Any, **named: Any) -> None:
        self._inputs[func_name] = self._in_order(func_name, args, named)

    def invoke_stateful(self, func_name: str) -> None:
        if func_name not in self._inputs and self._model[func_name].inputs:
            raise WrongValue(f"'{func_name}' has no inputs yet; call set_input first")
        self._outputs[func_name] = self[func_name](*self._inputs.get(func_name, ()))

    def get_outputs(self, func_name: str) -> Any:
        if func_name not in self._outputs:
            raise WrongValue(f"'{func_name}' has no outputs yet; call invoke_stateful first")
        return self._outputs[func_name]
