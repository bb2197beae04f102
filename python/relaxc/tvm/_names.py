"""How TVM's names are found: `import tvm`, other names for a module, and names that we lack."""

import difflib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any

_ROOTS = {"tvm": "relaxc.tvm", "tvm_ffi": "relaxc.tvm.ffi"}
_PLUMBING = {"absent", "alias", "Any", "evaluate", "invoke", "make"}


def absent(module: str) -> Callable[[str], Any]:
    """Gives a module's `__getattr__`: it imports a submodule, or says that the name is missing."""

    def find(name: str) -> Any:
        found = sys.modules[module]
        path = f"{module}.{name}"
        if (
            not name.startswith("_")
            and hasattr(found, "__path__")
            and importlib.util.find_spec(path)
        ):
            return importlib.import_module(path)
        offered = [each for each in vars(found) if each[0] != "_" and each not in _PLUMBING]
        nearest = difflib.get_close_matches(name, offered, 1, cutoff=0.3)
        hint = "".join(f"; the nearest is '{each}'" for each in nearest)
        raise AttributeError(f"relaxc does not offer {path.removeprefix('relaxc.')}{hint}")

    return find


def alias(module: str, names: str, target: Any = None) -> None:
    """Makes each of `names` a submodule that is `target`, or else the module itself."""
    target = sys.modules[module] if target is None else target
    for name in names.split():
        sys.modules[f"{module}.{name}"] = target
        vars(sys.modules[module]).setdefault(name, target)


def _resolve(path: str) -> Any:
    if path in sys.modules or path in _ROOTS.values():
        return importlib.import_module(path)
    parent, _, name = path.rpartition(".")
    owner = _resolve(parent)
    return sys.modules[path] if path in sys.modules else getattr(owner, name)


class _Mirror(types.ModuleType):
    """What `import tvm.x` gives. Being no copy, it sees what is registered later."""

    def __init__(self, name: str, real: Any) -> None:
        super().__init__(name)
        vars(self).update(__path__=[], _real=real)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self._real) if not each.startswith("_")]
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(value, _Mirror):  # importing a submodule must not hide the real one
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return dir(self._real)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        root, dot, rest = name.partition(".")
        if root not in _ROOTS:
            return None
        try:
            real = _resolve(_ROOTS[root] + dot + rest)
        except AttributeError as error:
            raise ImportError(str(error), name=name) from None
        return importlib.machinery.ModuleSpec(name, self, loader_state=real, is_package=True)

    def create_module(self, spec: Any) -> types.ModuleType:
        return _Mirror(spec.name, spec.loader_state)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


def install() -> None:
    """Makes `import tvm` and `import tvm_ffi` give this package, in this process."""
    if any(isinstance(finder, _Importer) for finder in sys.meta_path):
        return
    if any(root in sys.modules for root in _ROOTS):
        raise ImportError("TVM itself is imported already; call relaxc.tvm.install() before that")
    sys.meta_path.insert(0, _Importer())
