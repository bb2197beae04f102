"""`tvm.testing`: what programs use to check their results."""

import sys
from typing import Any

import numpy as np

from ._names import absent, alias
from .runtime import Device, enabled


def assert_allclose(
    actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7, verbose: bool = True
) -> None:
    """Unlike NumPy's, it does not broadcast."""
    actual, desired = np.asarray(actual), np.asarray(desired)
    if actual.shape != desired.shape:
        raise AssertionError(f"the shapes {actual.shape} and {desired.shape} differ")
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, verbose=verbose)


def device_enabled(target: str) -> bool:
    return enabled(target) and Device(target).exist


def main() -> None:
    """Runs the calling file's tests under pytest, and exits."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


alias(__name__, "utils")
__getattr__ = absent(__name__)
