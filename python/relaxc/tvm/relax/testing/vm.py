"""`relax.testing.vm`. As in TVM, importing it registers some small host functions."""

from typing import Any

import numpy as np

from ..._names import absent
from ...runtime import VirtualMachine
from ...runtime._functions import Function, register_global_func
from ...testing import assert_allclose


def _writing(compute: Function) -> Function:
    def write(source: Any, out: Any) -> None:
        out.copyfrom(compute(source.numpy()))

    return write


_FUNCTIONS: dict[str, Function] = {
    "move": lambda value: value,
    "add": np.add,
    "mul": np.multiply,
    "equal_zero": lambda value: ~np.any(value.numpy()),
    "subtract_one": lambda value: value.numpy() - 1,
    "identity": _writing(np.copy),
    "tile": _writing(lambda array: np.tile(array, (1, 2))),
    "add_scalar": lambda a, b: a + b,
    "check_if_defined": lambda value: value is not None,
}
for _name, _function in _FUNCTIONS.items():
    register_global_func(f"test.vm.{_name}", _function, override=True)


def check_saved_func(vm: VirtualMachine, func_name: str, *inputs: Any) -> Any:
    """Gives a function's result, after checking that `save_function` leads to the same."""
    result = vm[func_name](*inputs)
    vm.save_function(func_name, f"{func_name}_saved", *inputs)
    assert_allclose(vm[f"{func_name}_saved"](), result)
    return result


__getattr__ = absent(__name__)
