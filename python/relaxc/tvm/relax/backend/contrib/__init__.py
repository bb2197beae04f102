"""Back ends of TVM that relaxc knows only the patterns of."""

from ...._names import absent

__getattr__ = absent(__name__)
