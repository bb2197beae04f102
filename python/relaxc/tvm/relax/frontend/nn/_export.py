"""Tracing a model's methods into functions.

A function takes the method's arguments, then the effects' state, then the weights. If there is
state, it returns `(result, state)`.
"""

import contextlib
import contextvars
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .....ir import AnyType, BlockBuilder, IRModule, ShapeExpr, ShapeType, Tuple, TupleType, Var
from .....ir.node import WrongType
from .....ir.scalars import Symbol
from ...analysis import definable_tir_vars_in_type, tir_vars_in_type, well_formed
from . import spec
from ._effects import Effect, IOEffect
from ._tensor import Object, Parameter, Tensor, builder, symbol_named, unwrap, wrap_nested

io_effect: contextvars.ContextVar[IOEffect | None] = contextvars.ContextVar("io", default=None)


@contextlib.contextmanager
def _debugging_through(io: IOEffect | None) -> Iterator[None]:
    outer = io_effect.set(io)
    try:
        yield
    finally:
        io_effect.reset(outer)


def _type_of(argument: Any, name: str) -> Any:
    if isinstance(argument, spec.Tuple):
        fields = enumerate(argument.elements)
        return TupleType([_type_of(each, f"{name}_{at}") for at, each in fields])
    if isinstance(argument, spec.Tensor):
        return Tensor.placeholder(argument.shape, argument.dtype)._expr.ty
    return ShapeType([symbol_named(name)]) if isinstance(argument, spec.Int) else AnyType()


def _traced(argument: Any, var: Any) -> Any:
    """Gives what the method sees of a variable."""
    if isinstance(argument, spec.Tuple):
        values = [
            _traced(each, builder().emit(var[at], f"{var.name}_{at}"))
            for at, each in enumerate(argument.elements)
        ]
        return values if isinstance(argument.elements, list) else tuple(values)
    if isinstance(argument, spec.Object):
        return argument.object_type(_expr=var, _name=var.name)
    return var.ty.values[0] if isinstance(argument, spec.Int) else Tensor(_expr=var)


def _result(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return Tuple([_result(each) for each in value])
    if not isinstance(value, Tensor | Object):
        raise WrongType(f"a method must return tensors, objects or tuples of them, not {value!r}")
    return value._expr


class _Group:
    """The weights or the state, as a mode passes them."""

    def __init__(self, members: list[Any], mode: str, name: str) -> None:
        self.members, self.is_packed = members, mode == "packed"
        self.params = members if mode == "plain" else []
        if self.is_packed:
            self.params = [Var(name, TupleType([each.ty for each in members]))]

    def unpack(self) -> list[Any]:
        if not self.is_packed:
            return self.members
        fields = zip(self.params[0], self.members, strict=True)
        return [builder().emit(field, member.name) for field, member in fields]


def _weight_vars(weights: Sequence[tuple[str, Parameter]]) -> list[Any]:
    return [weight._new_var(name.replace(".", "_")) for name, weight in weights]


@contextlib.contextmanager
def _standing_for(weights: Sequence[tuple[str, Parameter]], values: list[Any]) -> Iterator[None]:
    before = [weight._expr for _, weight in weights]
    try:
        for (_, weight), value in zip(weights, values, strict=True):
            weight._expr = value
        yield
    finally:
        for (_, weight), value in zip(weights, before, strict=True):
            weight._expr = value


def _trace_method(
    into: BlockBuilder,
    name: str,
    method: spec.MethodSpec,
    model: Any,
    effects: list[tuple[str, Effect]],
) -> None:
    inputs = list(map(Var, method.arg_names, map(_type_of, method.arg_specs, method.arg_names)))
    states = [effect.create(path.replace(".", "_")) for path, effect in effects]
    state = _Group([var for each in states for var in each], method.effect_mode, "packed_effects")
    weights = list(model.named_parameters())
    stored = _Group(_weight_vars(weights), method.param_mode, "packed_params")
    attrs = {"num_input": len(inputs) + len(state.params)}
    with into.function(name, inputs + state.params + stored.params, attrs):
        with into.dataflow():
            values = iter(state.unpack())
            for (_, effect), own in zip(effects, states, strict=True):
                effect.set_state([next(values) for _ in own])
            # Calling the model itself lets it be a subroutine.
            is_forward = method.method == getattr(model, "forward", None)
            with _standing_for(weights, stored.unpack()):
                traced = map(_traced, method.arg_specs, inputs)
                seen = dict(zip(method.arg_names, traced, strict=True))
                result = _result((model._trace_forward if is_forward else method.method)(**seen))
            last = [var for _, effect in effects for var in effect.finalize()]
            has_state = last and method.effect_mode != "none"
            output = into.emit_output((result, last) if has_state else result)
        into.emit_func_output(output)


def export(model: spec.ModuleSpec, debug: bool) -> IRModule:
    into, io = BlockBuilder(), IOEffect() if debug else None
    effects = [*([("_io", io)] if io else []), *model.module._descendants(Effect)]
    if effects:
        with into.function("_initialize_effect", []):
            with into.dataflow():
                first = [var for path, effect in effects for var in effect.emit_init(path, into)]
                output = into.emit_output(into.emit(first))
            into.emit_func_output(output)
    with _debugging_through(io):
        for name, method in zip(model.method_names, model.method_specs, strict=True):
            _trace_method(into, name, method, model.module, effects)
    module = into.get()
    well_formed(module)
    return module


def call_as_subroutine(model: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Traces `forward` into a private function, and calls it. Equal functions are one."""
    params: list[Any] = []
    operands: list[Any] = []

    def inner(value: Any, name: str = "x") -> Any:
        if isinstance(value, list | tuple):
            return type(value)(inner(each, name) for each in value)
        if not isinstance(value, Tensor | Var | Symbol):
            return value
        operands.append(ShapeExpr([value]) if isinstance(value, Symbol) else unwrap(value))
        params.append(Var(name, operands[-1].ty))
        if isinstance(value, Tensor):
            return Tensor(_expr=params[-1])
        return value if isinstance(value, Symbol) else params[-1]

    args, keywords = inner(args), {key: inner(value, key) for key, value in keywords.items()}
    weights = list(model.named_parameters())
    params += (own := _weight_vars(weights))
    operands += [weight._expr for _, weight in weights]
    # A dimension such as 2 * n does not define n.
    signature = TupleType([param.ty for param in params])
    defined = set(definable_tir_vars_in_type(signature))
    if others := [each for each in tir_vars_in_type(signature) if each not in defined]:
        operands.insert(0, ShapeExpr(others))
        params.insert(0, Var("sizes", ShapeType(others)))
    into, name = builder(), re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", type(model).__name__).lower()
    with into.function(name, params, private=True), _standing_for(weights, own):
        with into.dataflow(), _debugging_through(None):
            output = into.emit_output(_result(model.forward(*args, **keywords)))
        callee = into.emit_func_output(output)
    return wrap_nested(callee(*operands), name)
