"""Patterns that many back ends want. Each comes with its annotations."""

from ..._names import absent
from ..dpl.pattern import DFPattern, is_op, wildcard, with_epilogue

Annotated = tuple[DFPattern, dict[str, DFPattern]]


def _finish(
    names: dict[str, DFPattern], with_bias: bool, activation: str | None, is_reshaped: bool = False
) -> Annotated:
    if with_bias:
        names["bias"] = wildcard()
    return with_epilogue(names["root"], names.get("bias"), activation, is_reshaped), names


def _call(op_name: str, *operands: str) -> dict[str, DFPattern]:
    names: dict[str, DFPattern] = {name: wildcard() for name in operands}
    return names | {"root": is_op(op_name)(*names.values())}


def make_fused_bias_activation_pattern(
    op_name: str,
    with_bias: bool = False,
    activation: str | None = None,
    allow_reshape: bool = False,
) -> Annotated:
    return _finish(_call(op_name, "lhs", "rhs"), with_bias, activation, allow_reshape)


def make_conv2d_pattern(with_bias: bool = False, activation: str | None = None) -> Annotated:
    return _finish(_call("relax.nn.conv2d", "input", "weight"), with_bias, activation)


def make_matmul_pattern(
    with_bias: bool = False, activation: str | None = None, transposed_rhs: bool = False
) -> Annotated:
    lhs, rhs = wildcard(), wildcard()
    root = is_op("relax.matmul")(lhs, is_op("relax.permute_dims")(rhs) if transposed_rhs else rhs)
    return _finish({"lhs": lhs, "rhs": rhs, "root": root}, with_bias, activation)


def make_residual_block_pattern(
    node_output: DFPattern | Annotated, binary_op: str = "relax.add", activation: str | None = None
) -> Annotated:
    inner, names = node_output if isinstance(node_output, tuple) else (node_output, {})
    residual = wildcard()
    joined = is_op(binary_op)(inner, residual) | is_op(binary_op)(residual, inner)
    return with_epilogue(joined, None, activation), names | {"residual": residual}


__getattr__ = absent(__name__)
