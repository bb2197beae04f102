"""Modules that can be changed, and comparing anything."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _core
from .._context import option_words
from .._module import Module
from .expressions import GlobalVar
from .functions import BaseFunc, Function
from .node import CONTEXT, Attrs, WrongType, WrongValue, invoke, make, plain


def _name_of(key: Any) -> str:
    if not isinstance(key, str | GlobalVar):
        raise WrongType(f"a function goes by a string or a GlobalVar, not {key!r}")
    return key if isinstance(key, str) else str(key.name_hint)


class _Missing(WrongValue, KeyError):
    __str__ = WrongValue.__str__


class IRModule(Module):
    """A Module whose functions can be assigned. Passes give a new one, and leave it as it was."""

    _context = CONTEXT

    def __init__(self, functions: Any = None, attrs: Any = None, global_infos: Any = None) -> None:
        self._functions: dict[str, BaseFunc] = {}
        self._attrs = dict(attrs or {})
        self.global_infos = dict(global_infos or {})
        self.update(functions or {})

    @staticmethod
    def _of_node(node: Any) -> "IRModule":
        return IRModule(node.funcs, node.attrs, node.infos)

    @staticmethod
    def of(module: Module) -> "IRModule":
        """Gives any module as one that can be changed. Weights are not copied."""
        with module._context.lock:
            copy = CONTEXT.call(_core.copy, module._handle)
        return IRModule._of_node(CONTEXT.call(_core.module_node, copy))

    @staticmethod
    def parse(
        source: str,
        captured: Mapping[str, Any] | None = None,
        *,
        filename: str = "<string>",
        **options: Any,
    ) -> "IRModule":
        """As `relaxc.parse`, but the captured values may be nodes too."""
        words = option_words(options)
        return IRModule._of_node(invoke("parse", source, filename, captured or {}, words))

    @staticmethod
    def from_expr(expr: Any, functions: Any = None) -> "IRModule":
        """Makes a module of a function, under its global symbol or else as "main"."""
        module = IRModule(functions)
        function = expr if isinstance(expr, BaseFunc) else Function([], expr)
        module[function.attrs.get("global_symbol", "main")] = function
        return module

    def _as_node(self) -> Any:
        return make("MODULE", self._attrs, self.global_infos, self._functions)

    @property
    def _handle(self) -> object:  # type: ignore[override]
        return CONTEXT.call(_core.node_module, self._as_node())

    def _for_building(self) -> Module:
        return self._in_own_context()

    def script(self, **unused: Any) -> str:
        return super().script()

    def show(self, *unused: Any, **options: Any) -> None:
        super().show()

    def apply(self, spelling: str, *values: Any, **options: Any) -> "IRModule":
        return IRModule._of_node(invoke("apply", self, spelling, values, option_words(options)))

    def clone(self) -> "IRModule":
        return IRModule(self._functions, self._attrs, self.global_infos)

    __copy__ = clone

    def __deepcopy__(self, memo: object) -> "IRModule":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return IRModule.of, (Module(CONTEXT, self._handle),)

    def same_as(self, other: object) -> bool:
        return isinstance(other, IRModule) and self._functions == other._functions

    def __repr__(self) -> str:
        return self.script()

    # ---- Functions. ----

    def __getitem__(self, key: Any) -> Any:
        if _name_of(key) not in self._functions:
            names = sorted(self._functions)
            raise _Missing(f"the module has no function '{_name_of(key)}'; it has {names}")
        function = self._functions[_name_of(key)]
        self._link(function)
        return function

    def _link(self, function: BaseFunc) -> None:
        """Tells the GlobalVars that a function reaches what they name, for its use alone."""
        pending, seen = [function], set()
        while pending:
            for var in pending.pop()._globals:
                if var not in seen and var.name_hint in self._functions:
                    seen.add(var)
                    var._function = self._functions[var.name_hint]
                    pending.append(var._function)

    def __setitem__(self, key: Any, function: BaseFunc) -> None:
        if not isinstance(function, BaseFunc):
            raise WrongType(f"a module holds functions, not {function!r}")
        self._functions[_name_of(key)] = function
        if isinstance(key, GlobalVar):
            key._function = function

    update_func = __setitem__

    def __delitem__(self, key: Any) -> None:
        self._functions.pop(_name_of(key), None)

    def __contains__(self, key: Any) -> bool:
        return _name_of(key) in self._functions

    def __iter__(self) -> Iterator[GlobalVar]:
        return iter(self.get_global_vars())

    def update(self, other: Any) -> None:
        for key, function in (other._functions if isinstance(other, IRModule) else other).items():
            self[key] = function

    def get_global_var(self, name: str) -> Any:
        var = GlobalVar(name)
        var._function = self[name]
        return var

    def get_global_vars(self) -> list[Any]:
        return [self.get_global_var(name) for name in sorted(self._functions)]

    def functions_items(self) -> list[tuple[Any, Any]]:
        return [(var, self[var]) for var in self.get_global_vars()]

    @property
    def functions(self) -> dict[Any, Any]:
        return dict(self.functions_items())

    # ---- Attributes. ----

    @property
    def attrs(self) -> Attrs:
        return Attrs(plain(self._attrs))

    def get_attr(self, key: str) -> Any:
        return self.attrs.get(key)

    def with_attr(self, key: str, value: Any) -> "IRModule":
        return self.with_attrs({key: value})

    def with_attrs(self, attrs: Mapping[str, Any]) -> "IRModule":
        return IRModule(self._functions, {**self._attrs, **attrs}, self.global_infos)

    def without_attr(self, key: str) -> "IRModule":
        module = self.clone()
        module._attrs.pop(key, None)
        return module

    def update_global_info(self, name: str, global_info: Any) -> None:
        self.global_infos[name] = global_info


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    """Tells whether two modules or nodes are equal up to the variables that they define."""
    return invoke("difference", lhs, rhs, bool(map_free_vars)) is None


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    """Raises a ValueError that shows the first difference, if there is one."""
    difference = invoke("difference", lhs, rhs, bool(map_free_vars))
    if difference is not None:
        raise WrongValue(difference.value)


def structural_hash(value: Any, map_free_vars: bool = False) -> int:
    return int(invoke("hash", value))
