"""Constraints between patterns, which are matched against a whole block at once."""

import contextvars
from collections.abc import Iterator
from typing import Any

from ....ir import BindingBlock, WrongValue, invoke
from ._table import Part, Table

_open: contextvars.ContextVar[tuple["PatternContext", ...]]
_open = contextvars.ContextVar("pattern_contexts", default=())


class PatternContext:
    """Collects the constraints that are made while it is open. An `incremental` one starts with
    those of the context around it."""

    def __init__(self, incremental: bool = False) -> None:
        outer = PatternContext.current() if incremental else None
        self._uses: list[tuple[Part, Part, int, bool]] = list(outer._uses) if outer else []
        self._same_shapes: list[list[Part]] = list(outer._same_shapes) if outer else []

    def __enter__(self) -> "PatternContext":
        _open.set((*_open.get(), self))
        return self

    def __exit__(self, *unused: object) -> None:
        _open.set(_open.get()[:-1])

    @staticmethod
    def current() -> "PatternContext":
        if not _open.get():
            raise WrongValue("no PatternContext is open")
        return _open.get()[-1]

    def _matches(self, bindings: Any) -> Iterator[dict[Any, Any]]:
        table = Table([])
        uses = [[table.number(a), table.number(b), at, only] for a, b, at, only in self._uses]
        shapes = [[table.number(pattern) for pattern in each] for each in self._same_shapes]
        if not uses:
            raise WrongValue("the context has no constraint such as `a >> b` or `a ^ b` to match")
        start = 0
        while found := invoke("match_graph", table.rows, bindings, uses, shapes, start):
            start = found[0]
            yield table.read(found[1])

    def match_dfb(self, dfb: BindingBlock) -> dict[Any, Any] | None:
        """Gives a different variable for each pattern that a constraint names, or None."""
        return next(self._matches(dfb), None)


def add_use(used: Part, user: Part, index: int, only: bool) -> None:
    """Patterns are also built outside any context, and then have no constraints."""
    if _open.get():
        PatternContext.current()._uses.append((used, user, index, only))
