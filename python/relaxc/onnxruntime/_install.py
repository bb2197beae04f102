"""Makes `import onnxruntime` give this package."""

import importlib.machinery
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._stand_in import StandIn
from .capi.build_and_package_info import __version__, package_name

# These parts of ONNX Runtime's package are plain Python, which edits models or uses sessions.
_TOOLS = {"datasets", "quantization", "tools", "transformers"}


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: {package_name}\nVersion: {__version__}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent.parent / path


class _OnnxRuntime(StandIn):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """If ONNX Runtime is installed, its tools are taken from it, and run on our sessions."""
        root, *parts = name.split(".")
        if root == package_name and parts and parts[0] in _TOOLS:
            finder = importlib.machinery.PathFinder
            if real := finder.find_spec(root):
                return finder.find_spec(
                    name, path if parts[1:] else real.submodule_search_locations
                )
        return super().find_spec(name, path, target)

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        """Libraries ask `importlib.metadata` whether ONNX Runtime is there."""
        if getattr(context, "name", None) == package_name:
            yield _Distribution()


def install() -> None:
    """Makes `import onnxruntime` give this package, in this process and its workers."""
    _OnnxRuntime({package_name: "relaxc.onnxruntime"}, "ONNX Runtime").install()
