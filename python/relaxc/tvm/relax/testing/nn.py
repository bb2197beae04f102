"""`relax.testing.nn`: layers that emit into the current BlockBuilder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....ir import BlockBuilder, IRModule, TensorType, Var
from ....ir.node import WrongType, WrongValue, plain
from ....ir.operators import function_for
from ..._names import absent
from ...runtime import Tensor, tensor


def _builder() -> Any:
    if BlockBuilder.current() is None:
        raise WrongValue("a layer can only be called inside `with builder.function(...)`")
    return BlockBuilder.current()


def emit(expr: Any, name_hint: str = "") -> Any:
    return _builder().emit(expr, name_hint)


def emit_te(func: Any, *args: Any, **keywords: Any) -> Any:
    return _builder().emit_te(func, *args, **keywords)


class _Named(Var):
    _default_name: str

    def __new__(cls, shape: Sequence[Any], dtype: Any = "float32", name: str | None = None) -> Any:
        if not isinstance(shape, list | tuple):
            raise WrongType(f"a shape is a list or a tuple, not {shape!r}")
        name, builder = name or cls._default_name, BlockBuilder.current()
        unique = builder.get_unique_name(name) if builder else name
        return super().__new__(cls, unique, TensorType(shape, dtype))


class Placeholder(_Named):
    """An input."""

    _default_name = "data"


class Parameter(_Named):
    """A weight."""

    _default_name = "param"


def _parameters_in(value: Any) -> Iterator[Parameter]:
    if isinstance(value, Parameter):
        yield value
    elif isinstance(value, Module):
        yield from value.parameters()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parameters_in(item)


class Module:
    """A layer. Its subclass defines `forward`."""

    forward: Any

    def parameters(self) -> list[Parameter]:
        return list(_parameters_in(vars(self)))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if getattr(self, "define_subroutine", False):
            raise WrongValue("relaxc does not offer define_subroutine")
        return self.forward(*args, **keywords)


class Sequential(Module):
    def __init__(self, *modules: Module) -> None:
        self.modules = modules

    def forward(self, input: Any) -> Any:
        for module in self.modules:
            input = module(input)
        return input


class ReLU(Module):
    def forward(self, input: Any) -> Any:
        return emit(function_for("nn.relu")(input))


class LogSoftmax(Module):
    def forward(self, input: Any) -> Any:
        return emit(function_for("nn.log_softmax")(input))


class Linear(Module):
    def __init__(self, in_features: Any, out_features: Any, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter((in_features, out_features), name="linear_weight")
        self.bias = Parameter((out_features,), name="linear_bias") if bias else None

    def forward(self, input: Any) -> Any:
        product = emit(function_for("matmul")(input, self.weight))
        return product if self.bias is None else emit(function_for("add")(product, self.bias))


def init_params(mod: IRModule) -> list[Tensor]:
    """Gives zeros for the parameters of "main", except those whose names start with "data"."""
    types = [param.ty for param in mod["main"].params if not param.name.startswith("data")]
    return [tensor(np.zeros(plain(each._shape), each.dtype)) for each in types]


__getattr__ = absent(__name__)
