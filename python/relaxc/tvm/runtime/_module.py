"""Built code: calling it, timing it, and its files."""

import contextvars
import functools
import os
import statistics
import time
from collections.abc import Sequence
from typing import Any

from ... import _model
from ..._context import FilePath
from ..._core import Error
from ...ir.node import WrongType, WrongValue
from ...ir.targets import Device
from ._functions import Boundary, Function, get_global_func

_CPU = Device("cpu")
_boundary: contextvars.ContextVar[Boundary] = contextvars.ContextVar("boundary")


def _serve(name: str, *args: Any) -> Any:
    return _boundary.get().serve(name, *args)


SETTINGS = _model.Settings(host_functions={"*": _serve})


class BenchmarkResult:
    """Seconds per call, for each repeat."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean, self.std = statistics.fmean(results), statistics.pstdev(results)
        self.min, self.median, self.max = min(results), statistics.median(results), max(results)

    def __repr__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        return ", ".join(f"{name} {getattr(self, name) * 1e3:.4f} ms" for name in names)


class FailedAssertion(Error, AssertionError):
    """An `R.assert_op` did not hold."""


def _is_other_kind(value: Any, port: _model.Port) -> bool:
    if port.kind == "tensor":
        return not hasattr(value, "__dlpack__")
    return port.kind in ("shape", "tuple") and not isinstance(value, tuple | list)


def _as_tvm_raises(error: Error, function: Function, args: Sequence[Any]) -> Error:
    if any(map(_is_other_kind, args, getattr(function, "inputs", ()))):
        return WrongType(str(error))
    return (FailedAssertion if ": assertion failed" in str(error) else WrongValue)(str(error))


def call(function: Function, device: Device, *args: Any) -> Any:
    """Calls with TVM's values. What a Python function raises reaches the caller as it is."""
    boundary = Boundary(device)
    outer = _boundary.set(boundary)
    try:
        return boundary.outward(function(*map(boundary.inward, args)))
    except Error as error:
        failure = boundary.raised or _as_tvm_raises(error, function, args)
    finally:
        _boundary.reset(outer)
    raise failure


class Callables:
    """What a module and a virtual machine share: functions by name."""

    def __getitem__(self, name: str) -> Function:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"relaxc does not offer {type(self).__name__}.{name}")

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *unused: Any,
        f_preproc: str = "",
        **others: Any,
    ) -> Function:
        """Gives a function that calls once to warm up, then times `repeat` runs of `number` calls.

        A run that is shorter than `min_repeat_ms` is made again with more calls.
        """
        function = self[func_name]
        prepare = get_global_func(f_preproc) if f_preproc else None
        if number < 1 or repeat < 1:
            raise WrongValue("number and repeat must be at least 1")

        def evaluate(*args: Any) -> BenchmarkResult:
            function(*args)
            calls = number
            results: list[float] = []
            while len(results) < repeat:
                if prepare:
                    prepare(*args)
                start = time.perf_counter()
                for _ in range(calls):
                    function(*args)
                seconds = time.perf_counter() - start
                if seconds * 1e3 < min_repeat_ms:
                    calls *= 2
                else:
                    results.append(seconds / calls)
            return BenchmarkResult(results)

        return evaluate


class Module(Callables):
    """A built library. If it has just one function, calling it calls that."""

    def __init__(self, model: _model.Model) -> None:
        self._model = model

    def __getitem__(self, name: str) -> Function:
        if name == "stats" and name not in self._model:
            return self.stats
        return functools.partial(call, self._model[name], _CPU)

    def stats(self) -> str:
        """Describes the library. TVM's executables answer to this name as to a function's."""
        functions = "".join(f"\n  {function}" for function in self._model.values())
        return f"A relaxc library for {self._model.target}, with these functions:{functions}"

    def get_function(self, name: str, query_imports: bool = False) -> Function:
        return self[name]

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        return name in self._model

    def __call__(self, *args: Any) -> Any:
        return self[next(iter(self._model)) if len(self._model) == 1 else "main"](*args)

    def export_library(self, file_name: FilePath, fcompile: Any = None, **unused: Any) -> None:
        """Writes a shared library, and beside it the weights if they are large."""
        if fcompile or os.path.splitext(file_name)[1] in (".tar", ".a", ".o", ".wasm"):
            raise WrongValue("this writes only a shared library; mod.export(path) has other forms")
        self._model.export_library(file_name)


class Executable(Module):
    """What a build gives. It is loaded already, and so is its own module."""

    def jit(self, **unused: Any) -> Module:
        return self

    mod = property(jit)


def load_module(path: FilePath, fmt: str = "") -> Module:
    """Loads a library that relaxc has built."""
    return Module(_model.load_library(path, host_functions=SETTINGS.host_functions))
