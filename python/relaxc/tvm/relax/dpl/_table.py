"""Pattern objects as the table that the compiler's matcher reads, and its matches as dicts."""

from collections.abc import Iterable
from typing import Any

from ....ir import WrongType


class Part:
    """What makes a row: a kind of passes/patterns/pattern.h, inner patterns and a detail."""

    _kind: str

    def _parts(self) -> list[Any]:
        return []

    def _detail(self) -> Any:
        return None


class Table:
    """The rows of some patterns and of all that they hold, each after its parts."""

    def __init__(self, patterns: Iterable[Part]) -> None:
        self.rows: list[Any] = []
        self.numbers: dict[Any, int] = {}
        for pattern in patterns:
            self.number(pattern)

    def number(self, pattern: Part) -> int:
        if not isinstance(pattern, Part):
            raise WrongType(f"expected a pattern, not {pattern!r}")
        if pattern not in self.numbers:
            parts = [self.number(part) for part in pattern._parts()]
            self.numbers[pattern] = len(self.rows)
            self.rows.append([pattern._kind, parts, pattern._detail()])
        return self.numbers[pattern]

    def read(self, match: list[Any]) -> dict[Any, Any]:
        pairs = zip(self.numbers, match, strict=True)
        return {pattern: value for pattern, value in pairs if value is not None}
