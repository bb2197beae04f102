"""Patterns that many back ends want. Each comes with its annotations."""

from ..._names import absent
from ..dpl.pattern import (
    DFPattern,
    GlobalVarPattern,
    TuplePattern,
    is_const,
    is_op,
    is_tuple_get_item,
    wildcard,
    with_epilogue,
)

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


def make_matmul_dequantize_pattern(transposed_rhs: bool = False) -> Annotated:
    product, names = make_matmul_pattern(transposed_rhs=transposed_rhs)
    names |= {"scale": is_const(), "zp": is_const()}
    return is_op("relax.dequantize")(product, names["scale"], names["zp"]), names


def make_matmul_multiply_pattern(transposed_rhs: bool = False) -> Annotated:
    """A product that is multiplied by that of two scales, and then converted."""
    product, names = make_matmul_pattern(transposed_rhs=transposed_rhs)
    scales = {"scaleA": wildcard(), "scaleB": wildcard()}
    scale = is_op("relax.multiply")(*(each.has_shape((1,)) for each in scales.values()))
    return is_op("relax.astype")(is_op("relax.multiply")(product, scale)), names | scales


def make_attention_pattern(with_bias: bool = False, var_len: bool = False) -> Annotated:
    suffix, more = "", ""
    if with_bias:
        suffix, more = "_bias", "bias"
    elif var_len:
        suffix, more = "_var_len", "seqstart_q seqstart_k max_seqlen_q max_seqlen_k"
    names = _call(f"relax.nn.attention{suffix}", "query", "key", "value", *more.split())
    return names.pop("root"), names


def make_stacked_attention_pattern(
    start_op: str, with_bias: bool = False, layout: str = "BS3NH"
) -> Annotated:
    """Attention whose three operands `start_op`, "split" or "strided_slice", cuts from one."""
    if start_op not in ("split", "strided_slice") or layout not in ("BS3NH", "SBN3H"):
        raise NotImplementedError(f"there is no stacked attention by {start_op} in {layout}")
    names: dict[str, DFPattern] = {"stacked_qkv": wildcard()}
    cut, transpose = is_op(f"relax.{start_op}"), is_op("relax.permute_dims")
    if start_op == "split":
        names["split"] = cut(names["stacked_qkv"])
    operands: list[DFPattern] = []
    for at, role in enumerate(("query", "key", "value")):
        if start_op == "split":
            part: DFPattern = is_tuple_get_item(names["split"], at)
        else:
            part = cut(names["stacked_qkv"], varg_default_wildcard=True)
            names[f"strided_slice_{role}"] = part
        if layout == "BS3NH":
            shape = names[f"{role}_reshape_list"] = wildcard()
            operands.append(is_op("relax.reshape")(part, shape))
        else:
            operands.append(names.setdefault(f"{role[0]}_transpose", transpose(part)))
    if with_bias:
        operands.append(names.setdefault("bias", wildcard()))
    root = is_op("relax.nn.attention" + "_bias" * with_bias)(*operands)
    return root if layout == "BS3NH" else transpose(root), names


def make_layer_norm_pattern() -> Annotated:
    return _call("relax.nn.layer_norm", "data", "gamma", "beta")["root"], {}


def make_rms_norm_pattern() -> Annotated:
    """As in TVM, this is any kernel of two operands: a check must look at the name of "gv"."""
    kernel, data = GlobalVarPattern(), wildcard()
    root = is_op("relax.call_tir")(kernel, TuplePattern([data, wildcard()]))
    return root, {"gv": kernel, "inp": data, "rms_norm": root}


def make_operator_pattern(op_name: str) -> DFPattern:
    """Any call of an operator."""
    return is_op(op_name)(varg_default_wildcard=True)


def make_residual_block_pattern(
    node_output: DFPattern | Annotated, binary_op: str = "relax.add", activation: str | None = None
) -> Annotated:
    inner, names = node_output if isinstance(node_output, tuple) else (node_output, {})
    residual = wildcard()
    joined = is_op(binary_op)(inner, residual) | is_op(binary_op)(residual, inner)
    return with_epilogue(joined, None, activation), names | {"residual": residual}


__getattr__ = absent(__name__)
