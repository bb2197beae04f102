"""PyTorch's graphs as modules, and `torch.compile`'s back end. See docs/guides/from-pytorch.md."""

import torch

from .compiling import backend
from .translate import UnsupportedOperators

__all__ = ["UnsupportedOperators", "backend"]

# An installed package has an entry point of this name. One that is only on the path has none.
if "relaxc" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, "relaxc")
