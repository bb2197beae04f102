"""A `topi` function that is an operator with other names for its parameters."""

from collections.abc import Callable
from typing import Any

from ...ir.tensor_expressions import apply_operator


def view(name: str, operator: str, parameters: str) -> Callable[..., Any]:
    """`parameters` lists topi's in order, each with ":" and the operator's name if that differs."""
    ours = {word.split(":")[0]: word.split(":")[-1] for word in parameters.split()}

    def apply(*args: Any, **keywords: Any) -> Any:
        given = dict(zip(ours, args, strict=False)) | keywords
        if len(args) > len(ours) or given.keys() - ours.keys():
            raise TypeError(f"topi.{name} takes {', '.join(ours)}")
        return apply_operator(operator, **{ours[key]: value for key, value in given.items()})

    apply.__name__ = name
    return apply
