"""Models that can be called: built, loaded from a library, or interpreted."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _core
from ._context import Context, FilePath, Folder, collect_files, option_words
from ._core import Error
from ._module import Module
from ._values import DTYPE_NAMES, Kind

HostFunctions = Mapping[str, Callable[..., Any]]
Printer = Callable[[str], object]

os.register_at_fork(after_in_child=_core.forget_calls)


def _print(line: str) -> None:
    """Unlike `print` itself, this pickles even where that has been replaced, as Ray does."""
    print(line)


@dataclass(frozen=True)
class Port:
    """An input or output. A dimension is a size, a symbol's name, or None if it is unknown."""

    name: str
    kind: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    fields: tuple["Port", ...]


def _ports(described: list[Any]) -> tuple[Port, ...]:
    return tuple(
        Port(
            name,
            Kind(kind).name.lower(),
            DTYPE_NAMES.get(dtype),
            None if dims is None or kind == Kind.TUPLE else tuple(dims),
            _ports(fields),
        )
        for name, kind, dtype, dims, fields in described
    )


class Function:
    """A public function of a model. Any number of threads may call it at once."""

    def __init__(self, call: Callable[..., Any], number: int, described: Any) -> None:
        self._call = call
        self._number = number
        self.name: str = described[0]
        self.inputs = _ports(described[1])
        self.output = _ports(described[2])[0]

    def __call__(self, *args: Any, out: Any = None, **named: Any) -> Any:
        """Takes inputs by position or name. The result is written into `out` if that is given.

        A None within `out` is allocated. An input that is also in `out` is donated: an update of
        it writes only what changes.
        """
        if named:
            rest = [port.name for port in self.inputs[len(args) :]]
            if set(named) != set(rest):
                raise Error(f"'{self.name}' needs the inputs {rest}, but was given {list(named)}")
            args += tuple(named[name] for name in rest)
        return self._call(self._number, args, out)

    def __repr__(self) -> str:
        return f"<relaxc.Function {self.name}({', '.join(port.name for port in self.inputs)})>"


@dataclass(frozen=True)
class Settings:
    """How a model is run, as opposed to how it was built."""

    threads: int = 0
    host_functions: HostFunctions | None = None
    on_print: Printer = _print
    weights: str | None = None
    # Is told each kernel's name, source, start and end in nanoseconds, and operations.
    on_kernel: Callable[[str, str, int, int, float], object] | None = None
    seed: int | None = None


class Model(Mapping[str, Function]):
    """A model's public functions, by name."""

    def __init__(self, origin: object, settings: Settings, folder: Folder | None = None) -> None:
        """`origin` is a library's handle, or a module to interpret."""
        self._origin = origin
        self._settings = settings
        if isinstance(origin, Module):
            handle = origin._context.call(_core.interpret, origin._handle)
        else:
            handle = _core.library_model(origin)
        self.target, functions, metadata = _core.describe_model(handle)
        self.metadata = dict(metadata)
        runner = _core.Runner(
            handle,
            settings.threads,
            settings.weights,
            tuple((settings.host_functions or {}).items()),
            # Further threads open the weights file anew, so the runner keeps its folder alive.
            lambda line, _=folder: settings.on_print(line),  # type: ignore[misc]
            # Read-only arrays are copied, but for ONNX, which never writes to an input.
            "producer_name" not in self.metadata,
            settings.on_kernel,
            settings.seed is not None,
            operator.index(settings.seed or 0),
        )
        call = _locked(runner.call, origin._context) if isinstance(origin, Module) else runner.call
        self._call = call
        self._functions = {each[0]: Function(call, at, each) for at, each in enumerate(functions)}

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise _NoSuchFunction(f"no public function is named '{name}'; there are {list(self)}")
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def invoke_closure(self, closure: object, *args: Any) -> Any:
        """Calls a closure that this compiled model has returned."""
        return self._call(-1, (closure, args))

    def export_library(self, path: FilePath) -> None:
        """Writes the library, and beside it the weights if they are in a file of their own."""
        if isinstance(self._origin, Module):
            raise Error("an interpreted model has no library; use relaxc.build")
        Context().call(_core.save_library, self._origin, path)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._origin, Module):
            return Model, (self._origin, self._settings)
        files = collect_files(lambda folder: self.export_library(folder / "model.so"))
        return _unpickle, (files, self._settings)


class _NoSuchFunction(Error, KeyError):
    __str__ = Error.__str__


def _locked(call: Callable[..., Any], context: Context) -> Callable[..., Any]:
    def locked(*args: Any) -> Any:
        with context.lock:
            return call(*args)

    return locked


def _unpickle(files: dict[str, bytes], settings: Settings) -> Model:
    folder = Folder(files)
    return Model(Context().call(_core.open_library, folder.path / "model.so"), settings, folder)


def compile_library(source: Module | FilePath, options: Mapping[str, Any]) -> object:
    if isinstance(source, Module):
        module = source._for_building()
        return module._context.call(_core.build, module._handle, option_words(options))
    return Context().call(_core.build_file, source, option_words(options))


def build(
    source: Module | FilePath,
    target: str = "native",
    *,
    threads: int = 0,
    host_functions: HostFunctions | None = None,
    on_print: Printer = _print,
    seed: int | None = None,
    **options: Any,
) -> Model:
    """Compiles a module or a file, or finds it in the cache. `options` are `relaxc build`'s."""
    library = compile_library(source, {"target": target, **options})
    return Model(library, Settings(threads, host_functions, on_print, seed=seed))


def load_library(
    path: FilePath,
    *,
    threads: int = 0,
    host_functions: HostFunctions | None = None,
    on_print: Printer = _print,
    weights: FilePath | None = None,
    seed: int | None = None,
) -> Model:
    """Loads a built library. `weights` names its weights file, if that is not beside it."""
    weights_path = None if weights is None else os.path.abspath(weights)
    settings = Settings(threads, host_functions, on_print, weights_path, seed=seed)
    return Model(Context().call(_core.open_library, path), settings)


def interpret(
    module: Module,
    *,
    host_functions: HostFunctions | None = None,
    on_print: Printer = _print,
    seed: int | None = None,
) -> Model:
    """Gives a model that runs in the reference interpreter, and so needs no C compiler."""
    return Model(module._in_own_context(), Settings(1, host_functions, on_print, seed=seed))
