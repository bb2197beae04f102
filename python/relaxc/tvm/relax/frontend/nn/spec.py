"""What the arguments of an exported method are."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .....ir.node import WrongType, WrongValue


@dataclass
class Int:
    """A size that is given at run time, as a shape of one dimension."""


@dataclass
class Tensor:
    shape: Sequence[Any]  # of numbers, symbols and names
    dtype: str


@dataclass
class Object:
    object_type: type  # nn.Object or a subclass


@dataclass
class Tuple:
    name: str
    elements: Sequence[Any]  # the method gets a list for a list, and a tuple for a tuple


def _argument(spec: Any, name: str) -> Any:
    if spec in (int, Int, "int"):
        return Int()
    if isinstance(spec, list | tuple):
        fields = (_argument(each, f"{name}_{at}") for at, each in enumerate(spec))
        return Tuple(name, type(spec)(fields))
    if not isinstance(spec, Int | Tensor | Object | Tuple):
        raise WrongType(f"the spec of '{name}' must be int, a spec or a sequence, not {spec!r}")
    return spec


@dataclass
class MethodSpec:
    """A mode passes weights or state one by one ("plain"), as a tuple ("packed") or not at all."""

    method: Callable[..., Any]
    arg_names: list[str]
    arg_specs: list[Any]
    param_mode: str = "plain"
    effect_mode: str = "plain"

    def __post_init__(self) -> None:
        for mode in (self.param_mode, self.effect_mode):
            if mode not in ("plain", "packed", "none"):
                raise WrongValue(f"a mode is 'plain', 'packed' or 'none', not {mode!r}")

    @staticmethod
    def from_raw(spec: Any, method: Callable[..., Any]) -> "MethodSpec":
        """Reads a dict of specs by argument. Its entry "$" may give the modes."""
        if isinstance(spec, MethodSpec):
            return spec
        signature = inspect.signature(method)
        given = {name: each for name, each in spec.items() if name != "$"}
        try:
            signature.bind(**given)
        except TypeError as error:
            raise WrongType(f"the spec does not fit {method.__name__}: {error}") from None
        names = [name for name in {**signature.parameters, **given} if name in given]
        specs = [_argument(given[name], name) for name in names]
        return MethodSpec(method, names, specs, **spec.get("$", {}))


@dataclass
class ModuleSpec:
    module: Any
    method_names: list[str]
    method_specs: list[MethodSpec]

    @staticmethod
    def from_raw(spec: "ModuleSpec | Mapping[str, Any]", module: Any) -> "ModuleSpec":
        if isinstance(spec, ModuleSpec):
            return spec
        methods = [MethodSpec.from_raw(each, getattr(module, name)) for name, each in spec.items()]
        return ModuleSpec(module, list(spec), methods)
