"""The passes whose arguments may be Python functions. Those run first, and C gets their results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....ir import Function, IndexMap, IRModule, Type, Var
from ....transform import PASSES, Pass


class _Prepared(Pass):
    """A pass whose work depends on what Python makes of the module."""

    def __init__(self, name: str, run: Callable[[IRModule], Any]) -> None:
        super().__init__(name)
        self._run = run

    def __call__(self, module: Any) -> Any:
        return self._run(module if isinstance(module, IRModule) else IRModule.of(module))


def UpdateParamType(ty_func: Callable[[Var], Type | None] | Mapping[str, Type]) -> Pass:
    """Gives each parameter the type that `ty_func` returns for it, unless that is None."""
    if not callable(ty_func):
        return PASSES["UpdateParamType"](ty_func)

    def run(module: IRModule) -> Any:
        functions = [each for each in module.functions.values() if isinstance(each, Function)]
        asked = [(param, ty_func(param)) for each in functions for param in each.params]
        return PASSES["UpdateParamType"]([pair for pair in asked if pair[1] is not None])(module)

    return _Prepared("UpdateParamType", run)


def AlterOpImpl(
    op_impl_map: Mapping[str, Any], op_buffer_transforms: Mapping[str, Sequence[Any]]
) -> Pass:
    """Replaces the kernels with these values of "operator_name". A layout may be a function."""
    layouts = {
        name: [IndexMap.from_func(each) if callable(each) else each for each in maps]
        for name, maps in op_buffer_transforms.items()
    }
    return PASSES["AlterOpImpl"](op_impl_map, layouts)
