"""The way in from PyTorch, which is imported only when it is taken."""

from typing import Any

from ._module import Module


def from_torch(exported_program: Any, **options: Any) -> Module:
    """Translates what `torch.export.export` gave. See docs/guides/from-pytorch.md."""
    from .torch.exported import from_exported_program

    return from_exported_program(exported_program, **options)
