"""relaxc has no CUTLASS back end. Programs that import this and take another path still run."""

from typing import Any, NoReturn


def partition_for_cutlass(mod: Any, *args: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("relaxc has no CUTLASS back end; the nearest is partition_for_cublas")
