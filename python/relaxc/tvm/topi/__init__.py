"""`tvm.topi`: the common functions, as the definitions of our operators."""

from typing import Any

from ...ir.tensor_expressions import Tensor, apply_operator, as_scalar, compute, elementwise
from .._names import absent
from . import nn, testing
from ._views import view

for _name in """abs add ceil cos divide equal erf exp floor floor_divide floor_mod greater
    greater_equal left_shift less less_equal log logical_and logical_not logical_or maximum minimum
    multiply negative not_equal power right_shift round rsqrt sigmoid sign sin sqrt subtract tanh
    where""".split():
    globals()[_name] = elementwise(_name)

for _name, _operator, _parameters in [
    ("argmax", "argmax", "data:x axis keepdims"),
    ("argmin", "argmin", "data:x axis keepdims"),
    ("broadcast_to", "broadcast_to", "data:x shape"),
    ("cast", "astype", "x dtype"),
    ("clip", "clip", "x a_min:min a_max:max"),
    ("concatenate", "concat", "a_tuple:tensors axis"),
    ("max", "max", "data:x axis keepdims"),
    ("min", "min", "data:x axis keepdims"),
    ("prod", "prod", "data:x axis keepdims"),
    ("reshape", "reshape", "a:x newshape:shape"),
    ("split", "split", "ary:x indices_or_sections axis"),
    ("squeeze", "squeeze", "a:x axis"),
    ("sum", "sum", "data:x axis keepdims"),
    ("transpose", "permute_dims", "a:x axes"),
]:
    globals()[_name] = view(_name, _operator, _parameters)


def identity(x: Tensor) -> Any:
    return compute(x.shape, lambda *at: x[at], "identity")


def full(shape: Any, dtype: Any, fill_value: Any) -> Any:
    def element(*at: Any) -> Any:
        value = fill_value[()] if isinstance(fill_value, Tensor) else as_scalar(fill_value, dtype)
        return value.astype(dtype)

    return compute(shape, element, "full")


def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Any:
    first = axis if axis >= 0 else axis + a.ndim + 1
    return apply_operator("expand_dims", a, list(range(first, first + num_newaxis)))


def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    return nn.matmul(a, b, transpose_a=transp_a, transpose_b=transp_b)


def trilu(data: Tensor, k: Any, upper: bool) -> Any:
    return apply_operator("triu" if upper else "tril", data, k)


__getattr__ = absent(__name__)
