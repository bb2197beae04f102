"""`relax.testing.nn`: layers that emit into the current BlockBuilder."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....ir import BlockBuilder, Expr, IRModule, TensorType, Var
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


def _marked(edge: str, value: Any, emits: bool) -> Any:
    """Puts R.grad.start_checkpoint or end_checkpoint on each expression in `value`."""
    if isinstance(value, list | tuple):
        return [_marked(edge, each, emits) for each in value]
    if not isinstance(value, Expr):
        return value
    mark = function_for(f"grad.{edge}_checkpoint")
    if not emits:
        return mark(value)
    var = value if isinstance(value, Var) else emit(value)
    return emit(mark(var), f"{var.name_hint}_{edge[0]}cp")


def _checkpointed(func: Any, args: Any, keywords: dict[str, Any], emits: bool) -> Any:
    args = _marked("start", args, emits)
    keywords = {key: _marked("start", value, emits) for key, value in keywords.items()}
    return _marked("end", func(*args, **keywords), emits)


def checkpoint(func: Any, *args: Any, **keywords: Any) -> Any:
    """Calls `func` between marks that have `Gradient` compute its values again."""
    return _checkpointed(func, args, keywords, emits=False)


def emit_checkpoint(func: Any, *args: Any, **keywords: Any) -> Any:
    """The same, with the marks bound to variables."""
    return _checkpointed(func, args, keywords, emits=True)


def emit_checkpoint_sequential(
    functions: Sequence[Any], segments: int | list[int], input: Any, checkpoint_last: bool = False
) -> Any:
    """Chains functions in checkpointed runs. `segments` is their count, or where each starts."""
    n = len(functions)
    starts = range(0, n, max(n // segments, 1)) if isinstance(segments, int) else segments

    def chain(value: Any, start: int, end: int) -> Any:
        for function in functions[start:end]:
            value = function(value)
        return value

    for start, end in itertools.pairwise(sorted({0, *starts, n})):
        if end < n or checkpoint_last:
            input = emit_checkpoint(chain, input, start, end)
        else:
            input = chain(input, start, end)
    return input if isinstance(input, Var) else emit(input)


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
