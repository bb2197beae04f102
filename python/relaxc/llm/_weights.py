"""The tensors of safetensors files, as constants that stay where the files are mapped."""

from pathlib import Path
from typing import Any

from .._core import Error
from ..ir import structural_equal
from ..ir.node import invoke, plain

_FLOATS = "float32", "float16", "bfloat16"
_TABLES = "model.embed_tokens", "lm_head"


class Weights:
    def __init__(self, paths: list[Path]) -> None:
        self._folder = paths[0].parent
        self._constants: dict[str, Any] = {}
        for path in paths:
            self._constants.update(invoke("load", str(path)))
        self._unused = set(self._constants)

    def get(self, name: str, shape: list[int]) -> Any:
        if name not in self._constants:
            raise Error(f"the weights in '{self._folder}' lack '{name}'")
        constant = self._constants[name]
        dtype, found = str(constant.ty.dtype), plain(constant.ty._shape)
        if found != shape or dtype not in _FLOATS:
            raise Error(
                f"'{name}' in '{self._folder}' is {dtype} of the shape {found}, "
                f"but config.json calls for floats of the shape {shape}"
            )
        self._unused.discard(name)
        return constant

    def tables(self, is_tied: bool) -> tuple[str, str]:
        """The names of the embedding table and of the last layer.

        A tied table may be saved under either name. If both are there and differ, the model was
        trained apart from what config.json says, and each is used, as in transformers.
        """
        found = {name: self._constants.get(f"{name}.weight") for name in _TABLES}
        saved = [name for name in _TABLES if found[name] is not None]
        if is_tied and saved and structural_equal(found[saved[0]], found[saved[-1]]):
            return saved[0], saved[0]
        return _TABLES

    def check_layers_are_used(self) -> None:
        """Old checkpoints also hold rotary frequencies, which follow from config.json."""
        for name in sorted(self._unused):
            if name.startswith("model.layers.") and ".rotary_emb." not in name:
                raise Error(f"'{name}' in '{self._folder}' is not part of what config.json gives")

    def exact_dtype(self) -> str:
        """The narrowest type that holds every matrix as it is."""
        dtypes = {str(each.ty.dtype) for each in self._constants.values() if each.ty.ndim == 2}
        return dtypes.pop() if len(dtypes) == 1 and dtypes <= set(_FLOATS) else "float32"
