"""Operators that make tensors, or move their elements. PyTorch has inferred the shapes."""

from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true as is_certain

from ...ir import ShapeExpr
from ..table import (
    D,
    Out,
    R,
    broadcast,
    cast,
    permute,
    product,
    rank,
    require,
    reshape,
    row,
    rows,
    same,
    shape,
)


def full(out: Out, value: Any) -> Any:
    return R.full(ShapeExpr(out.shape), cast(value, out.dtype), out.dtype)


rows(
    {
        "alias clone detach lift_fresh_copy _to_copy prims::convert_element_type": (
            lambda out, x, *_: x
        ),
        "view _unsafe_view view_copy unsqueeze squeeze squeeze.dim squeeze.dims": (
            lambda out, x, *_: reshape(x, out.shape)
        ),
        "view.dtype": lambda out, x, _: R.relaxc.bitcast(x, out.dtype),
        "expand": lambda out, x, *_: broadcast(x, out.shape),
        "copy": lambda out, _, source, *__: broadcast(cast(source, out.dtype), out.shape),
        "permute": lambda out, x, order: permute(x, order),
        "repeat": lambda out, x, counts: D.Tile(
            reshape(x, [1] * (len(counts) - rank(x)) + shape(x)), counts
        ),
        "tril": lambda out, x, k: D.Trilu(x, k, upper=0),
        "triu": lambda out, x, k: D.Trilu(x, k, upper=1),
        "full full_like fill.Scalar": lambda out, _, value, *__: full(out, value),
        "arange.start_step": lambda out, start, end, step, *_: arange(out, start, step),
        "prims::iota": lambda out, count, start, step, *_: arange(out, start, step),
        "scalar_tensor": lambda out, value, *_: cast(value, out.dtype),
        "empty.memory_format empty_strided empty_permuted": lambda out, *_: full(out, 0),
        "select.int": lambda out, x, axis, at: D.Gather(x, cast(at, "int64"), axis=axis),
        "split_with_sizes": lambda out, x, sizes, axis: D.split_by_sizes(x, axis, sizes),
        "constant_pad_nd": lambda out, x, pads, value: pad(x, pads, "constant", value),
        "reflection_pad1d reflection_pad2d reflection_pad3d": (
            lambda out, x, pads: pad(x, pads, "reflect")
        ),
        "replication_pad1d replication_pad2d replication_pad3d": (
            lambda out, x, pads: pad(x, pads, "edge")
        ),
    }
)


def pad(x: Any, pads: list[Any], mode: str, value: Any = 0) -> Any:
    """PyTorch lists both ends of the last axis, then of the one before it, and so on."""
    axes = [-1 - at for at in range(len(pads) // 2)]
    return D.Pad(x, pads[::2] + pads[1::2], value, axes, mode=mode) if pads else x


def arange(out: Out, start: Any, step: Any) -> Any:
    dtype = "float64" if "float" in out.dtype or float in (type(start), type(step)) else "int64"
    y = cast(D.arange(out.shape[0]), dtype)
    y = y if same(step, 1) else R.multiply(y, cast(step, dtype))
    return y if same(start, 0) else R.add(y, cast(start, dtype))


@row("cat")
def _concatenate(out: Out, parts: list[Any], axis: int) -> Any:
    # An empty vector may stand among tensors of any rank.
    parts = [cast(x, out.dtype) for x in parts if rank(x) == out.example.ndim]
    return D.Concat(*parts, axis=axis)


@row("flip")
def _flip(out: Out, x: Any, axes: list[int]) -> Any:
    for axis in axes if rank(x) else []:
        x = R.flip(x, axis)
    return x


@row("slice.Tensor")
def _slice(out: Out, x: Any, axis: int, start: Any, end: Any, step: Any) -> Any:
    end = shape(x)[axis] if end is None else end
    return D.python_slice(x, axis, 0 if start is None else start, end, step)


@row("slice_scatter")
def _slice_scatter(out: Out, x: Any, part: Any, axis: int, start: Any, end: Any, step: Any) -> Any:
    part, size = cast(part, out.dtype), shape(x)[axis]
    start, end = 0 if start is None else start, size if end is None else end
    if isinstance(size, int) and {type(start), type(end)} == {int} and same(step, 1):
        start, end, _ = slice(start, end).indices(size)
        before, after = _slice(out, x, axis, 0, start, 1), _slice(out, x, axis, end, size, 1)
        return D.Concat(before, part, after, axis=axis) if start < end else x
    places = _slice(out, D.arange(size), 0, start, end, step)
    places = broadcast(D.vector_on_axis(places, axis % rank(x), rank(x)), shape(part))
    return D.ScatterElements(x, places, part, axis=axis)


@row("prims::broadcast_in_dim")
def _broadcast_in_dim(out: Out, x: Any, sizes: list[Any], axes: list[int]) -> Any:
    own = dict(zip(axes, shape(x), strict=True))
    return broadcast(reshape(x, [own.get(axis, 1) for axis in range(len(sizes))]), out.shape)


@row("unfold")
def _unfold(out: Out, x: Any, axis: int, size: int, step: int) -> Any:
    require(rank(x), "its operand has no dimensions")
    axis %= rank(x)
    starts = R.multiply(D.arange(out.shape[axis]), cast(step, "int64"))
    at = R.add(D.vector_on_axis(starts, 0, 2), D.arange(size))
    return D.move_axis(D.Gather(x, at, axis=axis), axis + 1, -1)


@row("as_strided")
def _as_strided(out: Out, x: Any, sizes: list[Any], strides: list[Any], offset: Any) -> Any:
    """Reads from where PyTorch would have put the elements, if they fill all of their memory."""
    source = out.node.args[0].meta["val"]
    order = memory_order(source)
    whole = is_certain(source.untyped_storage().nbytes() == source.numel() * source.element_size())
    require(order is not None and whole, "its operand is only a part of its memory")
    at = cast(0 if offset is None else offset, "int64")
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        steps = R.multiply(D.arange(size), cast(stride, "int64"))
        at = R.add(at, D.vector_on_axis(steps, axis, len(sizes)))
    return D.Gather(reshape(permute(x, order), [product(shape(x))]), at)


def memory_order(example: Any) -> list[int] | None:
    """A tensor's axes from the outermost in memory, unless it has gaps or overlaps."""
    order = [axis for axis, size in enumerate(example.shape) if is_certain(size == 1)]
    rest, stride = [axis for axis in range(example.ndim) if axis not in order], 1
    while rest:
        axis = next((each for each in rest if is_certain(example.stride(each) == stride)), None)
        if axis is None:
            return None
        rest.remove(axis)
        order.insert(0, axis)
        stride *= example.shape[axis]
    return order
