"""`tvm.contrib`."""

from . import support
from ._names import absent, alias

alias(__name__, "utils", support)
__getattr__ = absent(__name__)
