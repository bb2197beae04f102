"""Convolution, pooling, resizing and sampling."""

from typing import Any

import numpy as np

from ...ir import Constant
from ..table import D, Out, R, Row, cast, product, rank, require, reshape, row, rows, same, shape


def per_axis(values: Any, count: int) -> list[Any]:
    values = values if isinstance(values, list) else [values]
    return list(values * count if len(values) == 1 else values)


def window(count: int, stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    strides, pads, dilations = (per_axis(each, count) for each in (stride, padding, dilation))
    return {"strides": strides, "pads": pads * 2, "dilations": dilations}


def batched(x: Any, count: int) -> Any:
    """A single image as a batch of one."""
    return reshape(x, [1] * (count + 2 - rank(x)) + shape(x))


@row("convolution")
def _convolution(out: Out, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = rest
    count = rank(x) - 2
    options = {**window(count, stride, padding, dilation), "group": groups}
    if transposed:
        return D.ConvTranspose(x, weight, bias, output_padding=per_axis(extra, count), **options)
    return D.Conv(x, weight, bias, **options)


def max_pool(count: int) -> Row:
    def translate(
        out: Out, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
    ) -> Any:
        x, options = batched(x, count), window(count, stride or size, padding, dilation)
        options |= {"kernel_shape": per_axis(size, count), "ceil_mode": ceil}

        def places() -> Any:
            # ONNX counts from the start of the batch, and PyTorch from that of the channel.
            area = cast(product(shape(x)[2:]), "int64")
            return reshape(R.floor_mod(D.MaxPool(x, outputs=2, **options)[1], area), out.shape)

        return [reshape(D.MaxPool(x, **options), out.shape), places]

    return translate


def average_pool(count: int) -> Row:
    def translate(out: Out, x: Any, size: Any, stride: Any, padding: Any, *rest: Any) -> Any:
        ceil, count_padding, divisor = rest
        require(not (divisor and ceil), "it has both divisor_override and ceil_mode")
        y = D.AveragePool(
            batched(x, count),
            kernel_shape=per_axis(size, count),
            ceil_mode=ceil,
            count_include_pad=bool(count_padding or divisor),
            **window(count, stride or size, padding, 1),
        )
        if divisor:
            y = R.multiply(y, cast(product(per_axis(size, count)) / divisor, out.dtype))
        return reshape(y, out.shape)

    return translate


def adaptive_pool(op: Row, count: int) -> Row:
    return lambda out, x, sizes: reshape(op(batched(x, count), sizes), out.shape)


rows(
    {
        "max_pool2d_with_indices": max_pool(2),
        "max_pool3d_with_indices": max_pool(3),
        "avg_pool2d": average_pool(2),
        "avg_pool3d": average_pool(3),
        "_adaptive_avg_pool2d": adaptive_pool(R.nn.adaptive_avg_pool2d, 2),
        "_adaptive_avg_pool3d": adaptive_pool(R.nn.adaptive_avg_pool3d, 3),
    }
)


# ---- Resizing. Where factors are given, they place the samples, and not the ratio of the sizes.

_SMALL_IMAGE = 128  # the most height plus width for which PyTorch has another nearest kernel


def resize(out: Out, x: Any, factors: Any, **options: Any) -> Any:
    if factors and all(isinstance(factor, float) for factor in factors):
        return D.Resize(x, None, Constant(np.array([1, 1, *factors], "float32")), **options)
    return D.Resize(x, None, None, shape(x)[:2] + out.shape[2:], **options)


def snapped(out: Out, x: Any, factors: Any, wholes: list[int]) -> Any:
    """Some of PyTorch's kernels ignore a factor if the sizes have one of these ratios.

    So 1.1 leaves an axis of 7 as it is. This is followed only where the sizes are fixed.
    """
    return factors and [
        next((float(whole) for whole in wholes if same(size, whole * n)), factor)
        if isinstance(n, int)
        else factor
        for n, size, factor in zip(shape(x)[2:], out.shape[2:], factors, strict=True)
    ]


def interpolation(mode: str, **options: Any) -> Row:
    def translate(out: Out, x: Any, _: Any, corners: bool, factors: Any) -> Any:
        require("float" in out.dtype, "PyTorch interpolates integers in fixed point")
        mapping = "align_corners" if corners else "half_pixel"
        factors = None if corners else factors
        if mode == "linear" or options.get("antialias"):
            factors = snapped(out, x, factors, [1])
        return resize(out, x, factors, mode=mode, coordinate_transformation_mode=mapping, **options)

    return translate


def nearest(center: float) -> Row:
    def translate(out: Out, x: Any, _: Any, factors: Any) -> Any:
        pairs = list(zip(shape(x)[2:], out.shape[2:], strict=True))
        extent = sum(out.shape[2:])
        if not center and len(pairs) == 2 and isinstance(extent, int) and extent <= _SMALL_IMAGE:
            factors = snapped(out, x, factors, [1, 2])
        if not factors and all(type(n) is int and type(size) is int for n, size in pairs):
            factors = [size / n for n, size in pairs if size % n == 0]
            factors = factors if len(factors) == len(pairs) else None
        if factors and all(isinstance(each, float) and each.is_integer() for each in factors):
            options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return resize(out, x, factors, **options)
        # PyTorch multiplies by a rounded step where ONNX divides, which picks other elements.
        for axis, (n, size) in enumerate(pairs):
            step = R.divide(cast(n, "float32"), cast(size, "float32"))
            step = cast(1 / factors[axis], "float32") if factors else step
            at = R.multiply(R.add(cast(D.arange(size), "float32"), cast(center, "float32")), step)
            x = R.take(x, cast(at, "int64"), axis + 2, "clip")
        return x

    return translate


_SMOOTHED = {"antialias": 1, "exclude_outside": 1}
rows(
    {
        "upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec": nearest(0),
        "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec"
        " _upsample_nearest_exact3d.vec": nearest(0.5),
        "upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec": (
            interpolation("linear")
        ),
        "upsample_bicubic2d.vec": interpolation("cubic"),
        "_upsample_bilinear2d_aa.vec": interpolation("linear", **_SMOOTHED),
        "_upsample_bicubic2d_aa.vec": interpolation("cubic", cubic_coeff_a=-0.5, **_SMOOTHED),
    }
)


@row("grid_sampler_2d grid_sampler_3d")
def _sample(out: Out, x: Any, grid: Any, mode: int, padding: int, corners: bool) -> Any:
    return D.GridSample(
        x,
        grid,
        mode=["linear", "nearest", "cubic"][mode],
        padding_mode=["zeros", "border", "reflection"][padding],
        align_corners=corners,
    )


@row("col2im")
def _fold(out: Out, x: Any, image: Any, size: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    options = window(2, stride, padding, dilation)
    return reshape(D.Col2Im(batched(x, 1), image, size, **options), out.shape)
