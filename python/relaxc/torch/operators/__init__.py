"""A file of rows for each family of ATen operators, and the decompositions for all others."""

import functools
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from ..table import ROWS
from . import encoder_layer, indexing, layers, pointwise, recurrent, reductions, shapes, windows

__all__ = ["indexing", "layers", "pointwise", "recurrent", "reductions", "shapes", "windows"]

# PyTorch can decompose these too, but does so only on request.
_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update_functional _euclidean_dist
    _native_batch_norm_legit _native_batch_norm_legit_functional adaptive_max_pool2d addmv diagonal
    dist linalg_vector_norm log_sigmoid_forward logaddexp narrow_copy native_batch_norm permute_copy
    pixel_shuffle pixel_unshuffle std std_mean var_mean
"""


def without_rows(table: Any) -> dict[Any, Any]:
    return {op: decompose for op, decompose in table.items() if str(op) not in ROWS}


@functools.cache
def decompositions() -> dict[Any, Any]:
    """For the operators that tracing does not take apart by itself."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED.split()])
    more[torch.ops.aten._transformer_encoder_layer_fwd.default] = encoder_layer.decompose
    return without_rows({**_core_aten_decompositions_post_autograd(), **more})


@functools.cache
def kept_whole() -> list[Any]:
    """The operators with rows that tracing would take apart, such as `linear`."""
    paths = [name.split(".") for name in ROWS if name.startswith("aten.")]
    ops = [functools.reduce(getattr, path, torch.ops) for path in paths]
    return [op for op in ops if torch._export.utils._is_preservable_cia_op(op)]
