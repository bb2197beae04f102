"""The patterns of TVM's teaching back end. Register "relax.ext.example_npu" to run its regions."""

from ..pattern_registry import register_patterns
from ..patterns import make_fused_bias_activation_pattern, make_operator_pattern

_OPERATORS = """add subtract multiply divide quantize dequantize sigmoid tanh matmul nn.relu nn.gelu
    nn.softmax nn.batch_norm nn.max_pool2d nn.avg_pool2d nn.conv1d nn.conv2d""".split()

register_patterns(
    (f"example_npu.{name.removeprefix('nn.')}", make_operator_pattern(f"relax.{name}"))
    for name in _OPERATORS
)
register_patterns(
    (
        f"example_npu.{name.removeprefix('nn.')}_relu_fused",
        *make_fused_bias_activation_pattern(f"relax.{name}", activation="relax.nn.relu"),
    )
    for name in ("matmul", "nn.conv2d")
)
