"""The statements that a schedule hands out, with TVM's names for their parts."""

import enum
from typing import Any, NamedTuple

from .node import Node, generate_class, slot


class ForKind(enum.IntEnum):
    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4


class Range(NamedTuple):
    min: Any
    extent: Any


For: Any = generate_class("FOR", Node)
For.loop_var = For.var
For.kind = property(lambda self: ForKind(self._integer))
For.annotations = slot("FOR_ATTRS", as_plain=True)

Block: Any = generate_class("BLOCK", Node)
Block.name_hint = slot("BLOCK_NAME", as_plain=True)
Block.iter_vars = Block.iters
Block.annotations = slot("BLOCK_ATTRS", as_plain=True)

IterVar: Any = generate_class("ITER", Node, "IterVar")
IterVar.DataPar, IterVar.CommReduce, IterVar.Ordered, IterVar.Opaque = _ITER_TYPES = 0, 2, 3, 4
IterVar.iter_type = property(lambda self: _ITER_TYPES[self._integer])
IterVar.dom = property(lambda self: Range(self.min, self.extent))
