"""`relax.dpl`: patterns over Relax values, and rewriting by them."""

from ..._names import absent
from .context import PatternContext
from .pattern import *  # noqa: F403
from .rewrite import (
    ExprPatternRewriter,
    OrRewriter,
    PatternMatchingRewriter,
    rewrite_bindings,
    rewrite_call,
)

__getattr__ = absent(__name__)
