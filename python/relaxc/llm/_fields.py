"""The fields of a JSON file, checked as they are read."""

import math
from dataclasses import dataclass
from typing import Any

from .._core import Error

_REQUIRED: Any = object()
_NAMES = {int: "an integer", str: "a string", bool: "true or false", list: "a list"}


@dataclass(frozen=True)
class Fields:
    """A field that is null counts as left out."""

    path: str
    values: dict[str, Any]

    def error(self, message: str) -> Error:
        return Error(f"{self.path}: {message}")

    def _checked(self, key: str, default: Any, fits: bool, expected: str) -> Any:
        value = self.values.get(key)
        if value is None and default is _REQUIRED:
            raise self.error(f"'{key}' is missing")
        if value is not None and not fits:
            raise self.error(f"'{key}' must be {expected}, not {value!r:.60}")
        return default if value is None else value

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        fits = type(self.values.get(key)) is kind
        return self._checked(key, default, fits, _NAMES.get(kind, "an object"))

    def size(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.values.get(key)
        fits = type(value) is int and 0 < value < 2**31
        return self._checked(key, default, fits, "a positive integer")

    def number(self, key: str, default: Any = _REQUIRED) -> Any:
        return self._checked(key, default, _is_positive(self.values.get(key)), "a positive number")

    def numbers(self, key: str, count: int) -> Any:
        value = self.values.get(key)
        fits = isinstance(value, list) and len(value) == count and all(map(_is_positive, value))
        return self._checked(key, _REQUIRED, fits, f"a list of {count} positive numbers")


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf
