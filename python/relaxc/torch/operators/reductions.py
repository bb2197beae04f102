"""Reductions, running totals and sorting."""

from typing import Any

import numpy as np

from ...ir import Constant
from ..table import (
    D,
    Out,
    R,
    Row,
    at_least_1d,
    cast,
    product,
    rank,
    require,
    reshape,
    row,
    rows,
    shape,
)


def axes_of(x: Any, axes: Any) -> list[int]:
    """None and an empty list stand for all."""
    axes = [axes] if isinstance(axes, int) else axes or range(rank(x))
    return sorted(axis % rank(x) for axis in axes)


def reduce(op: Row, out: Out, x: Any, axes: Any) -> Any:
    x = at_least_1d(x)
    return reshape(op(x, axes_of(x, axes), out.example.ndim == rank(x)), out.shape)


def reduction(op: Row, takes_axes: bool = True) -> Row:
    def translate(out: Out, x: Any, axes: Any = None, *_: Any) -> Any:
        x = cast(cast(x, out.dtype), "uint8" if out.dtype == "bool" else out.wide)
        return reduce(op, out, x, axes if takes_axes else None)

    return translate


def position(op: Row, out: Out, x: Any, axis: int | None, *_: Any) -> Any:
    x = reshape(x, [product(shape(x))]) if axis is None else at_least_1d(x)
    return reshape(op(cast(x, "uint8") if x.ty.dtype == "bool" else x, axis or 0), out.shape)


def extreme(value: Row, place: Row) -> Row:
    return lambda out, x, axis, _: [
        lambda: reduction(value)(out, x, axis),
        lambda: position(place, out, x, axis),
    ]


def running(op: Row) -> Row:
    return lambda out, x, axis, _: reshape(op(at_least_1d(cast(x, out.dtype)), axis), out.shape)


rows(
    {
        "sum.dim_IntList prims::sum": reduction(R.sum),
        "mean.dim": reduction(R.mean),
        "prod.dim_int": reduction(R.prod),
        "amax max": reduction(R.max),
        "amin min": reduction(R.min),
        "sum": reduction(R.sum, takes_axes=False),
        "mean": reduction(R.mean, takes_axes=False),
        "prod": reduction(R.prod, takes_axes=False),
        "argmax": lambda *args: position(R.argmax, *args),
        "argmin": lambda *args: position(R.argmin, *args),
        "max.dim": extreme(R.max, R.argmax),
        "min.dim": extreme(R.min, R.argmin),
        "cumsum": running(D.CumSum),
        "cumprod": running(D.CumProd),
        "sort": lambda out, x, axis, descending: ordered(out, x, axis, descending),
        "sort.stable": lambda out, x, _, axis, descending: ordered(out, x, axis, descending),
        "topk": lambda out, x, k, axis, largest, _: ordered(out, x, axis, largest),
    }
)


def ordered(out: Out, x: Any, axis: int, descending: bool) -> Any:
    results = D.TopK(at_least_1d(x), (out.shape or [1])[axis], axis=axis, largest=descending)
    return [reshape(y, out.shape) for y in results]


@row("any any.dim any.dims")
def _any(out: Out, x: Any, axes: Any = None, *_: Any) -> Any:
    x = cast(x, "bool")
    return x if axes == [] else cast(reduce(R.max, out, cast(x, "uint8"), axes), "bool")


@row("var.correction")
def _variance(out: Out, x: Any, axes: Any, correction: Any, _: bool) -> Any:
    x = at_least_1d(cast(x, out.wide))
    y = reduce(R.variance, out, x, axes)
    if correction == 0:
        return y
    count = cast(product([shape(x)[axis] for axis in axes_of(x, axes)]), out.wide)
    degrees = R.nn.relu(R.subtract(count, cast(1 if correction is None else correction, out.wide)))
    return R.multiply(y, R.divide(count, degrees))


@row("prims::var")
def _primitive_variance(out: Out, x: Any, axes: Any, correction: Any, *_: Any) -> Any:
    return _variance(out, x, axes, correction, False)


@row("_cdist_forward")
def _distances(out: Out, a: Any, b: Any, p: float, *_: Any) -> Any:
    gaps = R.abs(D.Sub(D.Unsqueeze(a, [-2]), D.Unsqueeze(b, [-3])))
    if p == float("inf"):
        return R.max(gaps, [-1])
    if p == 0:
        return R.sum(R.sign(gaps), [-1])
    return D.Pow(R.sum(D.Pow(gaps, cast(p, out.dtype)), [-1]), cast(1 / p, out.dtype))


@row("_pdist_forward")
def _pairwise_distances(out: Out, x: Any, p: float) -> Any:
    count = shape(x)[0]
    require(isinstance(count, int), "its count of rows is symbolic")
    pairs = Constant(np.stack(np.triu_indices(count, 1), axis=1))
    return D.GatherND(_distances(out, x, x, p), pairs)
