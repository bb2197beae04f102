"""Makes the import of another project's package give one of ours, and says which names we lack."""

import difflib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import multiprocessing.spawn
import os
import runpy
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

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


class _Mirror(types.ModuleType):
    """What the other project's name gives. Being no copy, it sees what is registered later."""

    def __init__(self, name: str, real: Any) -> None:
        super().__init__(name)
        vars(self).update(__path__=list(getattr(real, "__path__", ())), _real=real)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self._real) if not each.startswith("_")]
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(value, _Mirror):  # importing a submodule must not hide the real one
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return dir(self._real)


class StandIn(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """`roots` maps each of the project's top-level packages to ours."""

    def __init__(self, roots: Mapping[str, str], project: str) -> None:
        self._roots = roots
        self._project = project

    def install(self) -> None:
        if any(isinstance(each, StandIn) and each._roots == self._roots for each in sys.meta_path):
            return
        if any(root in sys.modules for root in self._roots):
            package = next(iter(self._roots.values()))
            raise ImportError(
                f"{self._project} itself is imported already; call {package}.install() before that"
            )
        sys.meta_path.insert(0, self)
        self._pass_on_to_workers()

    def _pass_on_to_workers(self) -> None:
        """A spawned worker unpickles this data before it imports the program."""
        prepare = multiprocessing.spawn.get_preparation_data
        multiprocessing.spawn.get_preparation_data = lambda name: {
            **prepare(name),
            self._project: _Installing(self),
        }

    def _resolve(self, path: str) -> Any:
        if path in sys.modules or path in self._roots.values():
            return importlib.import_module(path)
        parent, _, name = path.rpartition(".")
        owner = self._resolve(parent)
        return sys.modules[path] if path in sys.modules else getattr(owner, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        root, dot, rest = name.partition(".")
        if root not in self._roots:
            return None
        try:
            real = self._resolve(self._roots[root] + dot + rest)
        except AttributeError as error:
            raise ImportError(str(error), name=name) from None
        return importlib.machinery.ModuleSpec(name, self, loader_state=real, is_package=True)

    def create_module(self, spec: Any) -> types.ModuleType:
        return _Mirror(spec.name, spec.loader_state)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


class _Installing:
    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in

    def __reduce__(self) -> tuple[Any, ...]:
        return self._stand_in.install, ()


def run_program(package: str, install: Callable[[], None]) -> None:
    """The work of `python -m PACKAGE`: runs a script, or a module after -m, as Python would."""
    arguments = sys.argv[1:]
    is_module = len(arguments) > 1 and arguments[0] == "-m"
    if not is_module and not (arguments and os.path.exists(arguments[0])):
        sys.exit(f"usage: python -m {package} script.py [ARGS], or ... -m MODULE [ARGS]")
    install()
    sys.argv[:] = arguments[is_module:]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
