"""TVMScript's decorators: `from relaxc.script import ir as I, relax as R, tir as T`.

The decorated source goes to the same reader as a file does, and gives a `Module`.
"""

from typing import Any

from ._capture import Decorated, Namespace, decorator, script_text
from ._core import Node
from ._module import Module, parse

__all__ = ["from_source", "ir", "ir_module", "relax", "tir", "tirx"]


def _read(source: Decorated) -> Module:
    text, captured = script_text(source)
    if not any(isinstance(value, Node) for value in captured.values()):
        return parse(text, captured, filename=source.filename)
    from .ir import IRModule  # whose context the nodes are in

    return IRModule.parse(text, captured, filename=source.filename)


ir: Any = Namespace("I", "ir_module", _read)
relax: Any = Namespace("R", "function", _read)
tir: Any = Namespace("T", "prim_func", _read)
tirx = tir
ir_module = decorator(_read)
from_source = parse
