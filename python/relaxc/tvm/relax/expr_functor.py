"""`relax.expr_functor`: visitors and mutators."""

from typing import Any

from ...ir.mutator import PyExprMutator
from ...ir.visitor import ExprFunctor, PyExprVisitor
from .._names import absent


def visitor(cls: Any) -> Any:
    """Decorates a class, which works as it is. TVM's subclasses inherit from its `_cls`."""
    cls._cls = cls
    return cls


mutator = visitor
__getattr__ = absent(__name__)
