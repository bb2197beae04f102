"""ONNX Runtime's Python package, on relaxc. `install()` makes `import onnxruntime` give it."""

from .._providers import get_all_providers, get_available_providers, get_device
from .._session import InferenceSession, set_default_logger_severity, set_seed
from .._session_interface import ModelMetadata, NodeArg
from .._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from .._session_values import IOBinding, OrtValue
from .._stand_in import absent
from . import capi
from ._environment import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from ._install import install
from .capi.build_and_package_info import __version__, package_name

version = __version__
cuda_version = ""
SessionIOBinding = IOBinding
__getattr__ = absent(__name__)
