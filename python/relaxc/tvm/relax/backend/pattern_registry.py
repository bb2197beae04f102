"""Patterns by name. One that is registered later has priority."""

from collections.abc import Iterable
from typing import Any

from ..transform._offload import FusionPattern, as_fusion_pattern

Pattern = FusionPattern | tuple[Any, ...]
_registered: list[FusionPattern] = []


def register_patterns(patterns: Iterable[Pattern]) -> None:
    _registered.extend([as_fusion_pattern(each) for each in patterns])


def get_patterns_with_prefix(prefix: str) -> list[FusionPattern]:
    return [each for each in reversed(_registered) if each.name.startswith(prefix)]


def get_pattern(name: str) -> FusionPattern | None:
    return next((each for each in reversed(_registered) if each.name == name), None)
