"""Modules whose children go by position or by key."""

from collections.abc import Iterable, Iterator
from typing import Any

from .....ir.node import WrongType
from ._module import Module
from ._tensor import Parameter


class _Container(Module):
    _holds: type = object
    _items: Any

    def _checked(self, item: Any) -> Any:
        if not isinstance(item, self._holds):
            raise WrongType(f"a {type(self).__name__} cannot hold a {type(item).__name__}")
        return item

    def _replace_child(self, key: Any, child: Any) -> None:
        self[key] = child

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        self._items[key] = self._checked(item)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        yield from self._items

    def __contains__(self, key: Any) -> bool:
        return key in self._items

    def pop(self, key: Any) -> Any:
        return self._items.pop(key)

    def clear(self) -> None:
        self._items.clear()


class _List(_Container):
    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self._items = []
        self.extend(items or ())

    def _named_members(self) -> dict[Any, Any]:
        return dict(enumerate(self._items))

    def append(self, item: Any) -> None:
        self._items.append(self._checked(item))

    def extend(self, items: Iterable[Any]) -> None:
        self._items += map(self._checked, items)


class _Dict(_Container):
    def __init__(self, items: Any = None) -> None:
        self._items = {}
        self.update(items or {})

    def _named_members(self) -> dict[Any, Any]:
        return dict(self._items)

    def __setitem__(self, key: Any, item: Any) -> None:
        if not isinstance(key, str):
            raise WrongType(f"the keys of a {type(self).__name__} are strings, not {key!r}")
        super().__setitem__(key, item)

    def update(self, items: Any) -> None:
        for key, item in dict(items).items():
            self[key] = item

    def get(self, key: str, default: Any = None) -> Any:
        return self._items.get(key, default)

    def keys(self) -> Any:
        return self._items.keys()

    def values(self) -> Any:
        return self._items.values()

    def items(self) -> Any:
        return self._items.items()


class ModuleList(_List):
    """Calling it calls its modules in turn."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ModuleDict(_Dict):
    """As in TVM, iterating gives the modules, and not their keys."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__(modules)

    def __iter__(self) -> Iterator[Any]:
        yield from self.values()


class ParameterList(_List):
    _holds = Parameter


class ParameterDict(_Dict):
    _holds = Parameter
