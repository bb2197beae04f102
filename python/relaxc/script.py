"""TVMScript's decorators: `from relaxc.script import ir as I, relax as R, tir as T`.

The decorated source goes to the same reader as a file does, and gives a `Module`.
"""

from typing import Any

from ._capture import Decorated, Namespace, decorator, script_of
from ._core import Node
from ._module import Module, parse

__all__ = ["from_source", "ir", "ir_module", "relax", "tir", "tirx"]


def _read(source: Decorated) -> Module:
    script = script_of(source)
    if not script.definitions and not any(isinstance(v, Node) for v in script.values.values()):
        return parse(script.text, script.values, filename=source.filename)
    from .ir.decorated import read_decorated  # in the context that the nodes are in

    return read_decorated(script, source.filename)[0]


ir: Any = Namespace("I", "ir_module", _read)
relax: Any = Namespace("R", "function", _read)
tir: Any = Namespace("T", "prim_func", _read)
tirx = tir
ir_module = decorator(_read)
from_source = parse
