"""TVM's error classes. Every failure of the compiler is a `relaxc.Error`, so each of these is."""

from .._core import Error
from ._names import absent

TVMError = InternalError = DiagnosticError = Error
__getattr__ = absent(__name__)
