"""`relax.frontend.nn`: models that are written as in PyTorch, and traced into a module."""

from ...._names import absent, alias
from . import modules, op, spec
from ._containers import ModuleDict, ModuleList, ParameterDict, ParameterList
from ._effects import Effect, IOEffect, KVCache
from ._module import Module
from ._mutator import Mutator
from ._tensor import Object, Parameter, Tensor, get_default_dtype, set_default_dtype, wrap_nested
from .modules import *  # noqa: F403
from .op import *  # noqa: F403

alias(__name__, "core visitor")
__getattr__ = absent(__name__)
