"""`relax.backend`: the patterns of back ends."""

from ..._names import absent
from . import cuda
from .pattern_registry import get_pattern, get_patterns_with_prefix

__getattr__ = absent(__name__)
