"""`relax.transform`: the compiler's passes."""

from ....transform import PASSES
from ..._names import absent, alias

globals().update(PASSES)
alias(__name__, "transform")
__getattr__ = absent(__name__)
