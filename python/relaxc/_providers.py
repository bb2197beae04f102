"""ONNX Runtime's execution providers, as targets."""

import ctypes
import os
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._core import Error

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions = Sequence[Mapping[str, Any]] | None


def _why_no_cuda(start_driver: bool = False) -> str | None:
    """Once the driver has been started, no forked child can use it, so a mere query does not."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        if start_driver and driver.cuInit(0):
            return "the driver finds no GPU"
    except OSError:
        return "there is no NVIDIA driver"
    return None if os.environ.get("NVCC") or shutil.which("nvcc") else "nvcc is not on the PATH"


def choose_target(providers: Providers, options: ProviderOptions) -> str:
    """The target of the first provider that is available. Warns of those before it."""
    for at, provider in enumerate(providers or ()):
        name, own = (
            (provider, options[at] if options else {}) if isinstance(provider, str) else provider
        )
        if name == CPU:
            break
        cause = _why_no_cuda(start_driver=True) if name == CUDA else "relaxc has no such provider"
        if cause:
            warnings.warn(f"{name} is not available: {cause}", stacklevel=3)
        elif int(own.get("device_id", 0)):
            raise Error("device_id must be 0; choose the GPU with CUDA_VISIBLE_DEVICES")
        else:
            return "cuda"
    return "native"


def or_on_the_cpu(prepare: Callable[[str], None], target: str) -> None:
    """If the GPU cannot take a model that the CPU can, warns and uses the CPU."""
    try:
        prepare(target)
    except Error as error:
        if target != "cuda":
            raise
        prepare("native")
        warnings.warn(f"{CUDA} failed, so the session uses the CPU: {error}", stacklevel=4)


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CPU] if _why_no_cuda() else [CUDA, CPU]


def get_device() -> str:
    return "CPU" if _why_no_cuda() else "GPU"
