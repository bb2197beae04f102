"""What ONNX Runtime has for a whole process. Most of it tunes parts that relaxc does without."""

import enum
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._providers import get_available_providers
from .capi.build_and_package_info import __version__


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Accepted and ignored: a built model plans its own memory."""

    def __init__(self, *settings: Any) -> None:
        pass


def _ignored(*settings: Any, **named: Any) -> None:
    """Does nothing: relaxc has no telemetry, no shared arena or pool, and no libraries to load."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = _ignored
create_and_register_allocator = set_global_thread_pool_sizes = _ignored
set_default_logger_verbosity = _ignored


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"relaxc {_core.version}, standing in for ONNX Runtime {__version__}"


def has_collective_ops() -> bool:
    return False


def print_debug_info() -> None:
    print(get_build_info(), "with", ", ".join(get_available_providers()))
