"""Passes in general: `tvm.transform` and `tvm.ir.transform`."""

from ..transform import Pass, Sequential
from ._names import absent

__getattr__ = absent(__name__)
