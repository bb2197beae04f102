"""A built model that keeps its weights and its state, and takes another library's tensors."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ....._values import Shape
from .....ir.node import WrongType, WrongValue
from .....ir.targets import Target
from .... import driver, runtime
from . import spec
from ._export import export


def _inward(argument: Any, value: Any) -> Any:
    if isinstance(argument, spec.Tuple):
        return [_inward(*pair) for pair in zip(argument.elements, value, strict=True)]
    return Shape([value]) if isinstance(argument, spec.Int) else value


def _in_mode(values: list[Any], mode: str) -> list[Any]:
    return {"plain": values, "packed": [values], "none": []}[mode]


class Jitted:
    """`jitted["forward"](x)` calls a method."""

    def __init__(
        self, model: spec.ModuleSpec, device: Any, pipeline: Any, out_format: str, debug: bool
    ) -> None:
        if out_format not in ("torch", "numpy"):
            raise WrongValue(f"out_format is 'torch' or 'numpy', not {out_format!r}")
        self._library = importlib.import_module(out_format)
        weights = list(model.module.named_parameters())
        if missing := [name for name, weight in weights if weight.data is None]:
            raise WrongValue(f"these parameters have no data: {', '.join(missing)}")
        self.spec, self.params = model, [weight.data for _, weight in weights]
        module, device = export(model, debug), runtime.device(device)
        built = driver.build(module, Target.from_device(device), relax_pipeline=pipeline)
        self.vm = runtime.VirtualMachine(built, device)
        has_state = "_initialize_effect" in module
        self.effects = list(self.vm["_initialize_effect"]()) if has_state else []

    def _outward(self, value: Any) -> Any:
        if isinstance(value, runtime.Tensor):
            return value._array if self._library is np else self._library.from_dlpack(value)
        return [self._outward(each) for each in value] if isinstance(value, tuple) else value

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self.spec.method_names:
            raise WrongValue(f"the spec has no method '{name}'; it has {self.spec.method_names}")
        method = self.spec.method_specs[self.spec.method_names.index(name)]

        def call(*args: Any) -> Any:
            if len(args) != len(method.arg_specs):
                raise WrongType(f"{name} takes {method.arg_names}, not {len(args)} values")
            result = self.vm[name](
                *map(_inward, method.arg_specs, args),
                *_in_mode(self.effects, method.effect_mode),
                *_in_mode(self.params, method.param_mode),
            )
            if self.effects and method.effect_mode != "none":
                result, self.effects = result[0], list(result[1])
            return self._outward(result)

        return call
