"""Marks the regions that TensorRT could run. relaxc does not call TensorRT."""

from typing import Any

from .....transform import PASSES
from ...transform._offload import FuseOpsByPattern
from ..pattern_registry import get_patterns_with_prefix, register_patterns
from ..patterns import make_operator_pattern

_OPERATORS = """abs add atan ceil clip concat cos divide erf exp expand_dims floor layout_transform
    log matmul max maximum mean min minimum multiply negative permute_dims power prod reshape
    sigmoid sin split sqrt squeeze strided_slice subtract sum tanh nn.adaptive_avg_pool2d
    nn.avg_pool2d nn.avg_pool3d nn.batch_flatten nn.conv1d nn.conv2d nn.conv2d_transpose nn.conv3d
    nn.conv3d_transpose nn.layer_norm nn.max_pool2d nn.max_pool3d nn.relu nn.silu nn.softmax"""
_RENAMED = {"concat": "concatenate", "matmul": "nn.batch_matmul", "permute_dims": "transpose"}

register_patterns(
    (f"tensorrt.{_RENAMED.get(name, name)}", make_operator_pattern(f"relax.{name}"))
    for name in _OPERATORS.split()
)


def partition_for_tensorrt(mod: Any) -> Any:
    mod = FuseOpsByPattern(get_patterns_with_prefix("tensorrt"))(mod)
    return PASSES["MergeCompositeFunctions"]()(mod)
