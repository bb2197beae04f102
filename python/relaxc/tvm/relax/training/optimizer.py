"""Optimizers. Each writes a Relax function from (params, gradients, state) to (params, state)."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from ....ir import BlockBuilder, Function, TensorType, Tuple, TupleGetItem, TupleType, Var, const
from ...runtime import tensor
from .. import op

_Self = TypeVar("_Self", bound="Optimizer")


def _complement(fraction: float) -> float:
    """Gives 1 - fraction as on paper: 0.1 for 0.9."""
    return float(1 - Decimal(repr(fraction)))


class Optimizer:
    """The state is the count of steps, then a running product for each of `_decays`, then for each
    of `_moments` a tensor per parameter.
    """

    _moments: Sequence[str] = ()
    _decays: Sequence[float] = ()

    def __init__(self, name: str, lr: float = 0, weight_decay: float = 0) -> None:
        self.name = name
        self.lr = float(lr)
        self.weight_decay = float(weight_decay)
        self.param_list: Any = None
        self.state: Any = None
        self.dtype: Any = None

    def init(self: _Self, params: Any) -> _Self:
        """Takes the variables to be trained, and resets the state."""
        params = list(params) if isinstance(params, (list, tuple)) else [params]
        for param in params:
            is_tensor = isinstance(param, Var) and isinstance(param.ty, TensorType)
            if not is_tensor or "float" not in str(param.ty.dtype):
                raise ValueError(f"a parameter must be a Var for a tensor of floats, not {param}")
        if len(set(params)) != len(params):
            raise ValueError("a parameter is listed twice")
        dtypes = sorted({str(param.ty.dtype) for param in params})
        if len(dtypes) != 1:
            raise ValueError(f"the parameters must have one dtype, not {dtypes}")
        self.param_list, self.dtype = params, dtypes[0]
        arrays = [np.zeros((), "int64"), *(np.ones((), self.dtype) for _ in self._decays)]
        for param in params * len(self._moments):
            arrays.append(np.zeros([int(dim) for dim in param.ty.shape], self.dtype))
        self.state = tuple(map(tensor, arrays))
        return self

    def get_function(self) -> Function:
        """Gives the function that takes one step."""
        if self.state is None:
            # TVM's wording, which programs match.
            raise RuntimeError("Please call init() for the optimizer before calling get_function()")
        types = TupleType([param.ty for param in self.param_list])
        state = TupleType([TensorType(each.shape, each.dtype) for each in self.state])
        inputs = [Var("params", types), Var("gradients", types), Var("optim_states", state)]
        builder = BlockBuilder()
        with builder.function(self.name, inputs):
            with builder.dataflow():
                params, states = self._emit_step(builder.emit, *inputs)
                results = [
                    builder.emit_output(Tuple(params), "params_new"),
                    builder.emit_output(Tuple(states), "optim_states_new"),
                ]
            builder.emit_func_output(Tuple(results))
        function: Function = builder.get()[self.name]
        return function

    def _emit_step(
        self, emit: Callable[..., Any], params: Var, gradients: Var, state: Var
    ) -> tuple[list[Any], list[Any]]:
        steps = emit(TupleGetItem(state, 0), "num_steps")
        new_state = {0: emit(op.add(steps, const(1, "int64")), "num_steps_new")}
        for at, decay in enumerate(self._decays, 1):
            new_state[at] = emit(op.multiply(TupleGetItem(state, at), self._const(decay)))
        powers = list(new_state.values())[1:]
        new_params = []
        for at, var in enumerate(self.param_list):
            param = emit(TupleGetItem(params, at), var.name_hint)
            gradient = emit(TupleGetItem(gradients, at), f"{var.name_hint}_grad")
            places = range(1 + len(powers) + at, len(self.state), len(self.param_list))
            moments = [
                emit(TupleGetItem(state, place), f"{var.name_hint}_{name}")
                for place, name in zip(places, self._moments, strict=True)
            ]
            if self.weight_decay:
                gradient = emit(op.add(self._times(self.weight_decay, param), gradient))
            direction, moments = self._direction(emit, gradient, moments, powers)
            moved = op.subtract(param, self._times(self.lr, direction))
            new_params.append(emit(moved, f"{var.name_hint}_new"))
            new_state.update(zip(places, moments, strict=True))
        return new_params, [new_state[at] for at in sorted(new_state)]

    def _direction(
        self, emit: Callable[..., Any], gradient: Any, moments: list[Any], powers: list[Any]
    ) -> tuple[Any, list[Any]]:
        """Gives what the learning rate multiplies, and the parameter's new moments."""
        raise NotImplementedError

    def _const(self, value: float) -> Any:
        return const(value, self.dtype)

    def _times(self, factor: float, value: Any) -> Any:
        return op.multiply(self._const(factor), value)


class SGD(Optimizer):
    """Steps along the gradient."""

    def __init__(self, lr: float, weight_decay: float = 0) -> None:
        super().__init__("SGD", lr, weight_decay)

    def _direction(
        self, emit: Callable[..., Any], gradient: Any, moments: list[Any], powers: list[Any]
    ) -> tuple[Any, list[Any]]:
        return gradient, []


class MomentumSGD(Optimizer):
    """Steps along a decaying sum of gradients."""

    _moments = ("v",)

    def __init__(
        self,
        lr: float,
        momentum: float,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__("MomentumSGD", lr, weight_decay)
        self.momentum = float(momentum)
        self.dampening = float(dampening)
        self.nesterov = nesterov

    def _direction(
        self, emit: Callable[..., Any], gradient: Any, moments: list[Any], powers: list[Any]
    ) -> tuple[Any, list[Any]]:
        push = self._times(_complement(self.dampening), gradient) if self.dampening else gradient
        velocity = emit(op.add(self._times(self.momentum, moments[0]), push))
        if self.nesterov:
            return op.add(gradient, self._times(self.momentum, velocity)), [velocity]
        return velocity, [velocity]


class Adam(Optimizer):
    """After Kingma and Ba (2015). Weight decay is added to the gradient."""

    _moments = ("m", "v")

    def __init__(
        self,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0,
    ) -> None:
        super().__init__("Adam", lr, weight_decay)
        self.beta1, self.beta2 = self._decays = tuple(map(float, betas))
        self.eps = float(eps)

    def _direction(
        self, emit: Callable[..., Any], gradient: Any, moments: list[Any], powers: list[Any]
    ) -> tuple[Any, list[Any]]:
        samples = [gradient, op.multiply(gradient, gradient)]
        moments = [
            emit(op.add(self._times(beta, moment), self._times(_complement(beta), sample)))
            for beta, moment, sample in zip(self._decays, moments, samples, strict=True)
        ]
        mean, square = (
            emit(op.divide(moment, op.subtract(self._const(1), power)))
            for moment, power in zip(moments, powers, strict=True)
        )
        return op.divide(mean, op.add(op.sqrt(square), self._const(self.eps))), moments
