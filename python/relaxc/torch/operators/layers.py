"""Products, attention and norms. They stay whole, so that they get their schedules."""

from typing import Any

import torch

from ..table import (
    D,
    Out,
    R,
    at_least_1d,
    broadcast,
    cast,
    product,
    rank,
    require,
    reshape,
    row,
    rows,
    shape,
)

rows(
    {
        "mm bmm matmul": lambda out, a, b: D.MatMul(a, b),
        "addmm": lambda out, c, a, b, beta, alpha: D.Gemm(a, b, c, alpha=alpha, beta=beta),
        "_softmax": lambda out, x, axis, _: along(D.Softmax, out, x, axis),
        "_log_softmax": lambda out, x, axis, _: along(D.LogSoftmax, out, x, axis),
    }
)


def along(op: Any, out: Out, x: Any, axis: int) -> Any:
    return reshape(op(at_least_1d(cast(x, out.dtype)), axis=axis), out.shape)


@row("linear")
def _linear(out: Out, x: Any, weight: Any, bias: Any) -> Any:
    x, weight, bias = (cast(each, out.wide) for each in (x, weight, bias))
    y = D.MatMul(x, D.transpose_if(weight, True))
    return y if bias is None else D.Add(y, bias)


@row("scaled_dot_product_attention")
def _attention(
    out: Out, q: Any, k: Any, v: Any, mask: Any, dropout: float, causal: bool, scale: Any, _: bool
) -> Any:
    require(dropout == 0, "its dropout is random")
    require(scale is None or not isinstance(scale, float) or scale != 0, "its scale is 0")
    batch = out.shape[:-3]

    def with_four_axes(x: Any) -> Any:
        sizes = ([1, *shape(x)])[-3:]
        return reshape(broadcast(x, batch + sizes) if batch else x, [product(batch), *sizes])

    q, k, v = map(with_four_axes, (q, k, v))
    q = broadcast(q, [shape(q)[0], [1, *out.shape][-3], *shape(q)[2:]])
    if mask is not None:
        # ONNX would pad a mask that has fewer columns than there are keys.
        mask = broadcast(mask, [*shape(mask)[:-1], shape(k)[2]])
        mask = with_four_axes(mask) if len(batch) > 1 else mask
    return reshape(D.Attention(q, k, v, mask, is_causal=causal, scale=scale)[0], out.shape)


@row("native_dropout")
def _dropout(out: Out, x: Any, p: float, train: bool | None) -> Any:
    require(train is False or p == 0, "it is random")
    return [x, lambda: R.ones_like(x, "bool")]


# ---- Norms. Weights may be wider than the data, or missing.


def affine(out: Out, x: Any, weight: Any, bias: Any, sizes: list[Any]) -> list[Any]:
    weight = broadcast(cast(1, out.wide), sizes) if weight is None else weight
    bias = broadcast(cast(0, out.wide), sizes) if bias is None else bias
    return [cast(each, out.wide) for each in (x, weight, bias)]


@row("native_layer_norm")
def _layer_norm(out: Out, x: Any, sizes: list[Any], weight: Any, bias: Any, eps: float) -> Any:
    operands = affine(out, x, weight, bias, sizes)

    def normalize(outputs: int) -> Any:
        return D.LayerNormalization(*operands, axis=-len(sizes), epsilon=eps, outputs=outputs)

    return [normalize(1), lambda: normalize(3)[1], lambda: normalize(3)[2]]


@row("rms_norm")
def _rms_norm(out: Out, x: Any, sizes: list[Any], weight: Any, eps: float | None) -> Any:
    x, weight, _ = affine(out, x, weight, 0, sizes)
    eps = torch.finfo(getattr(torch, out.wide)).eps if eps is None else eps
    return D.RMSNormalization(x, weight, axis=-len(sizes), epsilon=eps)


@row("native_group_norm")
def _group_norm(out: Out, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    batch, channels, area, groups, eps = rest
    x, weight, bias = affine(out, x, weight, bias, [channels])
    y = x if rank(x) > 2 else reshape(x, [batch, channels, 1])
    y = D.GroupNormalization(y, weight, bias, num_groups=groups, epsilon=eps)

    def by_group() -> Any:
        return reshape(x, [batch, groups, channels // groups * area])

    return [
        reshape(y, out.shape),
        lambda: R.mean(by_group(), [2]),
        lambda: R.rsqrt(R.add(R.variance(by_group(), [2]), cast(eps, out.wide))),
    ]


@row("_native_batch_norm_legit_no_training")
def _batch_norm(
    out: Out, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: float, eps: float
) -> Any:
    operands = affine(out, x, weight, bias, shape(mean))
    return [D.BatchNormalization(*operands, mean, variance, epsilon=eps)]
