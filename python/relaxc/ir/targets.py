"""TVM's descriptions of where code runs: targets and devices."""

import contextvars
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._providers import get_device
from .node import Attrs, WrongType, WrongValue, evaluate, plain

# DLPack's numbers.
DEVICE_TYPES = {
    "cpu": 1,
    "cuda": 2,
    "opencl": 4,
    "vulkan": 7,
    "metal": 8,
    "vpi": 9,
    "rocm": 10,
    "ext_dev": 12,
    "webgpu": 15,
    "hexagon": 16,
}
_DEVICE_OF_KIND = {"llvm": "cpu", "c": "cpu", "nvptx": "cuda"} | {
    name: name for name in DEVICE_TYPES if name not in ("cpu", "vpi")
}
# A tag such as "nvidia/nvidia-a100" names a board, of which only the maker matters here.
_KIND_OF_MAKER = {"nvidia": "cuda", "apple": "metal", "aws": "llvm", "raspberry-pi": "llvm"}


class Device:
    """`Device("cuda", 1)`, `Device("cuda:1")` or `Device(2, 1)`."""

    def __init__(self, device_type: Any, index: int | None = None) -> None:
        name, _, number = str(device_type).split(" ")[0].partition(":")
        by_number = {str(code): each for each, code in DEVICE_TYPES.items()}
        self.type = by_number.get(name) or _DEVICE_OF_KIND.get(name, name)
        if self.type not in DEVICE_TYPES:
            raise WrongValue(f"there is no device {device_type!r}; there are {list(DEVICE_TYPES)}")
        self.index = self.device_id = int(number or index or 0)
        self.device_type = DEVICE_TYPES[self.type]

    def dlpack_device_type(self) -> int:
        return self.device_type

    @property
    def exist(self) -> bool:
        """Only the CPU and the first CUDA device are looked for."""
        return self.type == "cpu" or (str(self) == "cuda:0" and get_device() == "GPU")

    def sync(self, stream: object = None) -> None:
        """Has nothing to wait for: a call returns only when its results are complete."""

    def _as_node(self) -> Any:
        return evaluate("R.device($0, $1)", self.device_type, self.index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return f"{self.type}:{self.index}"


@dataclass(frozen=True)
class TargetKind:
    name: str

    def __str__(self) -> str:
        return self.name


_entered: contextvars.ContextVar[tuple["Target", ...]] = contextvars.ContextVar(
    "targets", default=()
)


class Target:
    """A kind and its options, from a dict, JSON, or text such as "llvm -mcpu=haswell"."""

    def __init__(self, target: Any, host: Any = None) -> None:
        if not isinstance(target, str | Mapping | Target):
            raise WrongType(f"a target is a string, a dict or a Target, not {target!r}")
        if isinstance(target, str) and target.split("/")[0] in _KIND_OF_MAKER:
            target = {"kind": _KIND_OF_MAKER[target.split("/")[0]], "tag": target}
        self._options: dict[str, Any] = plain(evaluate("T.target($0)", target))
        if self._options.get("kind") not in self.list_kinds():
            raise WrongValue(f"the kind of the target {target!r} must be in {self.list_kinds()}")
        if host := host or self._options.get("host"):
            self._options["host"] = Target(host).export()

    @staticmethod
    def list_kinds() -> list[str]:
        return list(_DEVICE_OF_KIND)

    @staticmethod
    def from_device(device: Any) -> "Target":
        name = Device(device).type
        return Target("llvm" if name == "cpu" else name)

    @staticmethod
    def current(allow_none: bool = True) -> "Target | None":
        """Gives the target of the innermost `with`."""
        if not (_entered.get() or allow_none):
            raise WrongValue("no target is current; use `with Target(...)`")
        return _entered.get()[-1] if _entered.get() else None

    def __enter__(self) -> "Target":
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *unused: object) -> None:
        _entered.set(_entered.get()[:-1])

    @property
    def kind(self) -> TargetKind:
        return TargetKind(self._options["kind"])

    @property
    def host(self) -> "Target | None":
        return Target(self._options["host"]) if "host" in self._options else None

    @property
    def keys(self) -> list[str]:
        device = Device(self.kind).type
        return list(self._options.get("keys", ["cpu"] if device == "cpu" else [device, "gpu"]))

    @property
    def attrs(self) -> Attrs:
        own = ("kind", "host", "keys", "tag")
        return Attrs({key: value for key, value in self._options.items() if key not in own})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._options:
            raise AttributeError(f"the target has no option '{name}'")
        return self._options[name]

    def with_host(self, host: Any = None) -> "Target":
        return Target(self, host)

    def get_target_device_type(self) -> int:
        return Device(self.kind).device_type

    def export(self) -> dict[str, Any]:
        return dict(self._options)

    _as_node = export

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._options == other._options

    def __hash__(self) -> int:
        return hash(self.kind)

    def __repr__(self) -> str:
        return json.dumps(self._options, separators=(",", ":"))
