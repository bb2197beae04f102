"""`relax.testing`."""

from ..._names import absent

__getattr__ = absent(__name__)
