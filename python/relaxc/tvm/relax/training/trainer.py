"""Runs the built functions of `SetupTrainer`, and holds the values between steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....ir import IRModule, Var
from ...runtime import tensor
from .setup_trainer import ADJOINT, BACKBONE, OPTIMIZER, split_params


class _Values:
    """The values of some of the backbone's parameters."""

    def __init__(self, variables: list[Var], device: Any) -> None:
        self.names = [var.name_hint for var in variables]
        self.types: list[Any] = [var.ty for var in variables]
        self.values: list[Any] = [None] * len(variables)
        self.device = device

    def fill(self, make: Any) -> None:
        self.load([make([int(n) for n in ty.shape]).astype(str(ty.dtype)) for ty in self.types])

    def load(self, given: Any) -> None:
        if isinstance(given, Mapping):
            for name, value in given.items():
                if name not in self.names:
                    raise ValueError(f"'{name}' is not among {self.names}")
                self.values[self.names.index(name)] = tensor(value, self.device)
        elif len(given) == len(self.names):
            self.values = [tensor(value, self.device) for value in given]
        else:
            raise ValueError(f"{len(given)} values were given for {self.names}")

    def export(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values, strict=True))

    def required(self) -> list[Any]:
        for name, value in zip(self.names, self.values, strict=True):
            if value is None:
                raise RuntimeError(f"'{name}' has no value yet: load or initialize it")
        return self.values


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (list, tuple)) else [values]


class Trainer:
    """`vm` runs a build of `train_mod`, which `SetupTrainer` gave."""

    def __init__(
        self, train_mod: IRModule, vm: Any, device: Any, zero_init_param_state: bool = True
    ) -> None:
        self.mod = train_mod.without_attr("optim_state")
        self.vm = vm
        self.device = device
        _, params, states = split_params(train_mod)
        self._params = _Values(train_mod[BACKBONE].params[params], device)
        self._states = _Values(train_mod[BACKBONE].params[states], device)
        self._optim_state = self._tensors([each.numpy() for each in train_mod.attrs["optim_state"]])
        if zero_init_param_state:
            self.zero_init_params()
            self.zero_init_states()

    def xaiver_uniform_init_params(self) -> None:
        """Draws Glorot's uniform values from NumPy's global generator. The spelling is TVM's."""
        self._params.fill(
            lambda shape: np.random.uniform(-1, 1, shape) * np.sqrt(6 / max(sum(shape), 1))
        )

    def zero_init_params(self) -> None:
        self._params.fill(np.zeros)

    def zero_init_states(self) -> None:
        self._states.fill(np.zeros)

    def load_params(self, params: Any) -> None:
        """Takes all of them in a list, or some by name."""
        self._params.load(params)

    def load_states(self, states: Any) -> None:
        self._states.load(states)

    def export_params(self) -> dict[str, Any]:
        return self._params.export()

    def export_states(self) -> dict[str, Any]:
        return self._states.export()

    def _tensors(self, values: Any) -> list[Any]:
        return [tensor(value, self.device) for value in _as_list(values)]

    def _arguments(self, inputs: Any) -> list[Any]:
        return self._tensors(inputs) + self._params.required() + self._states.required()

    def predict(self, *input_instances: Any) -> Any:
        """Gives the backbone's results, less its new states."""
        results = self.vm[BACKBONE](*self._arguments(input_instances))
        if not self._states.names:
            return results
        results = list(results)[: -len(self._states.names)]
        return results[0] if len(results) == 1 else results

    def update(self, input_instances: Any, targets: Any) -> Any:
        """Takes one step, and gives the loss before it."""
        arguments = self._arguments(input_instances) + self._tensors(targets)
        loss, gradients = self.vm[ADJOINT](*arguments)
        if self._states.names:
            loss, *self._states.values = loss
        step = self.vm[OPTIMIZER]
        params, self._optim_state = step(self._params.values, gradients, self._optim_state)
        self._params.values = list(params)
        return loss
