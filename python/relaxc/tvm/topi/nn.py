"""`tvm.topi.nn`."""

from typing import Any

from ...ir.tensor_expressions import Tensor, apply_operator, compute, elementwise, reduce_axis
from .. import te
from .._names import absent
from ._views import view

relu = elementwise("nn.relu")
softmax = view("softmax", "nn.softmax", "x:data axis")
log_softmax = view("log_softmax", "nn.log_softmax", "x:data axis")
leaky_relu = view("leaky_relu", "nn.leakyrelu", "x:data alpha")
conv2d = view(
    "conv2d",
    "nn.conv2d",
    "input:data filter:weight strides padding dilation data_layout kernel_layout out_dtype",
)


def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: Any = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    """Multiplies two matrices."""
    dtype = out_dtype or tensor_a.dtype
    rows, terms = tensor_a.shape[:: -1 if transpose_a else 1]
    other_terms, columns = tensor_b.shape[:: -1 if transpose_b else 1]
    if terms != other_terms:
        raise ValueError(f"cannot multiply {terms} columns by {other_terms} rows")
    k = reduce_axis((0, terms), "k")

    def element(i: Any, j: Any) -> Any:
        a = tensor_a[k, i] if transpose_a else tensor_a[i, k]
        b = tensor_b[j, k] if transpose_b else tensor_b[k, j]
        return te.sum(a.astype(dtype) * b.astype(dtype), axis=k)

    product = compute((rows, columns), element, "matmul")
    return product if bias is None else product + bias


def dense(data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: Any = None) -> Any:
    return matmul(data, weight, bias, out_dtype, transpose_b=True)


def pool2d(
    data: Tensor,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Any:
    window = dict(pool_size=kernel, strides=stride, dilation=dilation, padding=padding)
    if pool_type == "avg":
        window["count_include_pad"] = count_include_pad
    return apply_operator(
        f"nn.{pool_type}_pool2d", data, **window, ceil_mode=ceil_mode, layout=layout
    )


def upsampling(
    data: Tensor,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Any:
    scaled = zip("HW", (scale_h, scale_w), strict=True)
    return apply_operator(
        "image.resize2d",
        data,
        [round(int(data.shape[layout.index(axis)]) * scale) for axis, scale in scaled],
        layout=layout,
        method=method.removeprefix("bi"),
        coordinate_transformation_mode="align_corners" if align_corners else "asymmetric",
        rounding_method="floor",
    )


__getattr__ = absent(__name__)
