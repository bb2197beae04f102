"""Modules of Relax and TensorIR functions."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from . import _core
from ._context import Context, FilePath, Folder, collect_files, option_words


class Module:
    """An immutable module. Get one from `load`, `parse`, `@I.ir_module` or a pass."""

    def __init__(self, context: Context, handle: object) -> None:
        self._context = context
        self._handle = handle

    def __getitem__(self, name: Any) -> Any:
        """Gives a function as a node. `relaxc.ir.IRModule.of` gives a module that can change."""
        return self._as_ir_module[name]

    @functools.cached_property
    def _as_ir_module(self) -> Any:
        from .ir import IRModule  # which is a Module

        return IRModule.of(self)

    def _as_node(self) -> Any:
        return self._as_ir_module._as_node()

    def script(self) -> str:
        """Gives TVMScript that reads back as an equal module."""
        return self._context.call(_core.script, self._handle)

    def show(self) -> None:
        """Prints the module as TVMScript."""
        print(self.script().rstrip("\n"))

    def save(self, path: FilePath) -> None:
        """Writes TVMScript, with large constants in a safetensors file beside it."""
        self._context.call(_core.save, self._handle, path)

    def verify(self) -> None:
        """Raises `Error` unless the module is well formed."""
        self._context.call(_core.verify, self._handle)

    def apply(self, spelling: str, *values: Any, **options: Any) -> "Module":
        """Applies a pass as `relaxc opt -p` spells it. `$0` stands for the first value."""
        words = option_words(options)
        handle = self._context.call(_core.apply, self._handle, spelling, values, words)
        return Module(self._context, handle)

    def export(self, path: FilePath, **options: Any) -> None:
        """Builds a library and its header, or a folder of C, as `relaxc build -o` does."""
        module = self._for_building()
        module._context.call(_core.export, module._handle, path, option_words(options))

    def explain(self, **options: Any) -> dict[str, Any]:
        """Tells what a build makes of each kernel, as `relaxc build --explain --json` does."""
        module = self._for_building()
        text = module._context.call(_core.explain, module._handle, option_words(options))
        return dict(json.loads(text))

    def _in_own_context(self) -> "Module":
        """Gives a copy for what lasts as long as a context, so that it can be freed alone."""
        context = Context()
        with self._context.lock:
            return Module(context, context.call(_core.copy, self._handle))

    def _for_building(self) -> "Module":
        """Gives the module in a context that may be kept busy while a C compiler runs."""
        return self

    def __str__(self) -> str:
        return self.script()

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (collect_files(lambda folder: self.save(folder / "module.py")),)


def _unpickle(files: dict[str, bytes]) -> Module:
    folder = Folder(files)
    return load(folder.path / "module.py")


def load(path: FilePath, **options: Any) -> Module:
    """Reads an ONNX or TVMScript file."""
    context = Context()
    return Module(context, context.call(_core.load, path, option_words(options)))


def parse(
    source: str | bytes,
    captured: Mapping[str, Any] | None = None,
    *,
    filename: str = "<string>",
    **options: Any,
) -> Module:
    """Reads TVMScript or ONNX from memory. A script may use the `captured` values by name."""
    context = Context()
    data = source.encode() if isinstance(source, str) else source
    named = tuple((captured or {}).items())
    return Module(context, context.call(_core.parse, filename, data, named, option_words(options)))


def diff(a: Module, b: Module) -> str:
    """Describes the first difference, or gives "" if only the names of variables differ."""
    first, second = sorted((a._context, b._context), key=id)
    with first.lock, second.lock:
        return a._context.call(_core.diff, a._handle, b._handle)


def structural_equal(a: Module, b: Module) -> bool:
    """Tells whether two modules are equal up to the names of their variables."""
    return not diff(a, b)


def assert_structural_equal(a: Module, b: Module) -> None:
    """Raises `Error`, showing the first difference, unless the modules are equal."""
    if difference := diff(a, b):
        raise _core.Error(difference)
