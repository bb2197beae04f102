"""The back ends for NVIDIA's libraries."""

from ...._names import absent
from . import cublas

__getattr__ = absent(__name__)
