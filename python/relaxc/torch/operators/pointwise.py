"""Operators that work element by element."""

import math
from typing import Any

import torch

from ..table import D, Out, R, Row, cast, dtype_name, is_tensor, row, rows, widened


def promoted(function: Row) -> Row:
    """Calls it with all arguments as tensors of the type that the result is computed in."""
    return lambda out, *args: function(*(cast(x, out.wide) for x in args))


def either(on_numbers: Row, on_booleans: Row) -> Row:
    return lambda x, *rest: (on_booleans if x.ty.dtype == "bool" else on_numbers)(x, *rest)


def rounding(function: Row) -> Row:
    return lambda x: function(x) if "float" in x.ty.dtype else x


def like(x: Any, number: Any) -> Any:
    return cast(number, x.ty.dtype)


add, multiply = either(D.Add, D.Or), either(D.Mul, D.And)
maximum, minimum = either(D.Max, D.Or), either(D.Min, D.And)

_SAME_NAME = "acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan"
_PROMOTED: dict[str, Row] = {
    **{name: getattr(R, name) for name in [*_SAME_NAME.split(), "tanh", "abs"]},
    **{name: rounding(getattr(R, name)) for name in ["ceil", "floor", "round", "trunc"]},
    "exp2": lambda x: R.power(like(x, 2), x),
    "expm1": R.relaxc.expm1,
    "log1p": R.relaxc.log1p,
    "log2": lambda x: R.divide(R.log(x), like(x, math.log(2))),
    "log10": lambda x: R.divide(R.log(x), like(x, math.log(10))),
    "neg": R.negative,
    "reciprocal": D.Reciprocal,
    "sign": either(lambda x: R.where(R.not_equal(x, x), like(x, 0), R.sign(x)), lambda x: x),
    "relu": R.nn.relu,
    "silu": R.nn.silu,
    "mish": D.Mish,
    "hardswish": D.HardSwish,
    "hardsigmoid": lambda x: D.HardSigmoid(x, alpha=1 / 6),
    "_prelu_kernel": D.PRelu,
    "mul.Tensor mul.Scalar": multiply,
    "div.Tensor div.Scalar prims::div": D.Div,
    "atan2": R.atan2,
    "maximum": maximum,
    "minimum": minimum,
    "fmod.Tensor fmod.Scalar": lambda a, b: D.Mod(a, b, fmod=1),
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": D.Mod,
    "pow.Tensor_Tensor pow.Scalar": D.Pow,
    "logical_not": R.logical_not,
    "logical_and": D.And,
    "logical_or": D.Or,
    "logical_xor": D.Xor,
    "bitwise_not": either(R.bitwise_not, R.logical_not),
    "bitwise_and.Tensor bitwise_and.Scalar": either(D.BitwiseAnd, D.And),
    "bitwise_or.Tensor bitwise_or.Scalar": either(D.BitwiseOr, D.Or),
    "bitwise_xor.Tensor bitwise_xor.Scalar": either(D.BitwiseXor, D.Xor),
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor"
    " __lshift__.Scalar": R.left_shift,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor"
    " __rshift__.Scalar": R.right_shift,
}
rows({names: promoted(function) for names, function in _PROMOTED.items()})


def comparison(function: Row) -> Row:
    def compare(out: Out, a: Any, b: Any) -> Any:
        examples = [x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in out.node.args]
        if isinstance(examples[1], torch.SymInt | torch.SymFloat):
            examples[1] = examples[1].node.pytype()  # asking for its value would fix it
        dtype = dtype_name(torch.result_type(*examples))
        return function(*(cast(cast(x, dtype), widened(dtype)) for x in (a, b)))

    return compare


rows(
    {
        "eq.Tensor eq.Scalar": comparison(D.Equal),
        "ne.Tensor ne.Scalar": comparison(lambda a, b: D.Not(D.Equal(a, b))),
        "lt.Tensor lt.Scalar": comparison(D.Less),
        "le.Tensor le.Scalar": comparison(D.LessOrEqual),
        "gt.Tensor gt.Scalar": comparison(D.Greater),
        "ge.Tensor ge.Scalar": comparison(D.GreaterOrEqual),
        "isnan": lambda out, x: R.not_equal(x, x),
        "isinf": lambda out, x: R.isinf(x if "float" in x.ty.dtype else cast(x, "float32")),
        "where.self": lambda out, mask, a, b: D.Where(
            cast(mask, "bool"), cast(a, out.dtype), cast(b, out.dtype)
        ),
        "gelu": lambda out, x, approximate: D.Gelu(x, approximate=approximate),
        "leaky_relu": lambda out, x, slope: D.LeakyRelu(x, alpha=float(slope)),
        "softplus": lambda out, x, beta, limit: R.nn.softplus(x, float(beta), float(limit)),
    }
)


def scaled(x: Any, factor: Any, dtype: str) -> Any:
    x = cast(x, dtype)
    unit = isinstance(factor, int | float) and factor == 1
    return x if unit else multiply(x, cast(factor, dtype))


@row("add.Tensor add.Scalar")
def _add(out: Out, a: Any, b: Any, alpha: Any) -> Any:
    return add(cast(a, out.wide), scaled(b, alpha, out.wide))


@row("sub.Tensor sub.Scalar")
def _subtract(out: Out, a: Any, b: Any, alpha: Any) -> Any:
    return D.Sub(cast(a, out.wide), scaled(b, alpha, out.wide))


@row("div.Tensor_mode div.Scalar_mode")
def _divide(out: Out, a: Any, b: Any, mode: str | None) -> Any:
    a, b = cast(a, out.wide), cast(b, out.wide)
    if mode != "floor":
        return rounding(R.trunc)(D.Div(a, b)) if mode else D.Div(a, b)
    # Python's rule, by which 1 // 0.1 is 9 though 1 / 0.1 rounds to 10.
    if "float" in out.wide:
        rest = D.Mod(a, b, fmod=1)
        went_up = D.Less(D.Mul(rest, R.sign(b)), like(b, 0))
        exact = D.Sub(R.round(D.Div(D.Sub(a, rest), b)), cast(went_up, out.wide))
        return D.Where(R.equal(b, like(b, 0)), D.Div(a, b), exact)
    return R.floor_divide(a, b)


@row("pow.Tensor_Scalar")
def _power(out: Out, x: Any, exponent: Any) -> Any:
    x = cast(x, out.wide)
    roots = {0.5: R.sqrt, -0.5: R.rsqrt}
    if isinstance(exponent, float) and exponent in roots:
        return roots[exponent](x)
    return D.Pow(x, cast(exponent, out.wide))


@row("clamp clamp.Tensor hardtanh")
def _clamp(out: Out, x: Any, low: Any, high: Any) -> Any:
    x, *bounds = (cast(each, out.wide) for each in (x, low, high))
    return D.clamp(x, *bounds) if is_tensor(low) or is_tensor(high) else D.Clip(x, *bounds)


@row("elu")
def _elu(out: Out, x: Any, alpha: Any, scale: Any, input_scale: Any) -> Any:
    y = D.Elu(scaled(x, input_scale, out.wide), alpha=float(alpha * input_scale))
    return scaled(y, scale / input_scale, out.wide)
