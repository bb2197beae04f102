"""`s_tir.transform`."""

from ...transform import Pass, Sequential
from .._names import absent


def DefaultGPUSchedule() -> Pass:
    """Changes nothing: a build for a GPU schedules every kernel that is not bound to threads."""
    return Sequential(name="DefaultGPUSchedule")


__getattr__ = absent(__name__)
