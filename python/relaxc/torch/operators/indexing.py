"""Operators that pick or place elements by indices or masks."""

from typing import Any

from ..table import (
    D,
    Out,
    R,
    at_least_1d,
    broadcast,
    cast,
    is_tensor,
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

_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "mean": "mean"}


def unwrapped(at: Any, x: Any, axis: int) -> Any:
    """Moves negative indices out of range. Relax counts them from the end, where PyTorch fails."""
    at = cast(at, "int64")
    size = cast((shape(x) or [1])[axis], "int64")
    return R.where(R.less(at, cast(0, "int64")), R.subtract(at, size), at)


def scatter(x: Any, axis: int, at: Any, source: Any, reduction: str = "none") -> Any:
    """The source may be a number, or larger than the indices."""
    at = at_least_1d(unwrapped(at, x, axis))
    if is_tensor(source):
        source = at_least_1d(source)
        for each, size in enumerate(shape(at)):
            source = D.python_slice(source, each, 0, size, 1)
    source = broadcast(cast(source, x.ty.dtype), shape(at))
    y = D.ScatterElements(at_least_1d(x), at, source, axis=axis, reduction=reduction)
    return reshape(y, shape(x))


rows(
    {
        "embedding": lambda out, table, at, *_: D.Gather(table, unwrapped(at, table, 0)),
        "index_select": lambda out, x, axis, at: reshape(
            D.Gather(at_least_1d(x), at_least_1d(unwrapped(at, x, axis)), axis=axis), out.shape
        ),
        "gather": lambda out, x, axis, at, _: reshape(
            D.GatherElements(at_least_1d(x), at_least_1d(unwrapped(at, x, axis)), axis=axis),
            out.shape,
        ),
        "scatter.src scatter.value": lambda out, *args: scatter(*args),
        "scatter_add": lambda out, *args: scatter(*args, reduction="add"),  # type: ignore[misc]
        "nonzero": lambda out, x: permute(D.NonZero(x), [1, 0]),
        "bucketize.Tensor": lambda out, x, bounds, _, right: search(x, bounds, right),
    }
)


def search(x: Any, bounds: Any, right: bool) -> Any:
    require(x.ty.dtype == bounds.ty.dtype, "the boundaries have another type than the values")
    return R.bucketize(x, bounds, False, right)


@row("scatter_reduce.two")
def _scatter_reduce(
    out: Out, x: Any, axis: int, at: Any, source: Any, reduce: str, include_self: bool
) -> Any:
    if reduce == "mean" and not include_self:
        sums = scatter(scatter(x, axis, at, 0), axis, at, source, "add")
        counts = scatter(scatter(R.ones_like(x), axis, at, 0), axis, at, 1, "add")
        return (R.divide if "float" in out.dtype else R.floor_divide)(sums, counts)
    if not include_self:
        # A maximum or a minimum may start from any one of its terms.
        x = scatter(x, axis, at, {"sum": 0, "prod": 1}.get(reduce, source))
    return scatter(x, axis, at, source, _REDUCTIONS[reduce])


def indexed_axes(indices: list[Any]) -> dict[int, Any]:
    """The positions along each axis that is indexed. A mask indexes as many axes as it has."""
    found: dict[int, Any] = {}
    axis = 0
    for index in indices:
        if index is not None and index.ty.dtype in ("bool", "uint8"):
            places = D.NonZero(index)
            found |= {axis + at: D.index_axis(places, 0, at) for at in range(rank(index))}
            axis += rank(index)
            continue
        if index is not None:
            found[axis] = cast(index, "int64")
        axis += 1
    return found


def broadcast_together(tensors: list[Any]) -> list[Any]:
    sizes = shape(D.Sum(*tensors))
    return [broadcast(x, sizes) for x in tensors]


def result_order(axes: list[int], index_rank: int, others: int) -> list[int]:
    """As in NumPy, the indices' dimensions go where their axes were if those are adjacent."""
    before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    rest = list(range(index_rank, index_rank + others))
    return rest[:before] + list(range(index_rank)) + rest[before:]


@row("index.Tensor _unsafe_index.Tensor")
def _index(out: Out, x: Any, indices: list[Any]) -> Any:
    found = indexed_axes(indices)
    axes, rest = list(found), [axis for axis in range(rank(x)) if axis not in found]
    if len(axes) == 1:
        return D.Gather(x, found[axes[0]], axis=axes[0])
    y = R.index_tensor(permute(x, axes + rest), tuple(broadcast_together(list(found.values()))))
    return permute(y, result_order(axes, rank(y) - len(rest), len(rest)))


@row("index_put _unsafe_index_put")
def _index_put(out: Out, x: Any, indices: list[Any], values: Any, accumulate: bool) -> Any:
    values, mask = cast(values, out.dtype), indices[0]
    masked = len(indices) == 1 and mask.ty.dtype == "bool"
    if masked and not accumulate and same(product(shape(values)), 1):
        mask = reshape(mask, shape(mask) + [1] * (rank(x) - rank(mask)))
        return D.Where(mask, reshape(values, []), x)
    found = indexed_axes(indices)
    axes, rest = list(found), [axis for axis in range(rank(x)) if axis not in found]
    places = broadcast_together(list(found.values()))
    sizes = shape(places[0]) + [shape(x)[axis] for axis in rest]
    order = result_order(axes, rank(places[0]), len(rest))
    values = reshape(values, shape(values)[max(rank(values) - len(sizes), 0) :])
    values = permute(broadcast(values, [sizes[axis] for axis in order]), inverse(order))
    at = D.Concat(*(reshape(each, [*shape(each), 1]) for each in places), axis=-1)
    y = D.ScatterND(permute(x, axes + rest), at, values, reduction="add" if accumulate else "none")
    return permute(y, inverse(axes + rest))


def inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@row("masked_scatter")
def _masked_scatter(out: Out, x: Any, mask: Any, source: Any) -> Any:
    flat = [product(out.shape)]
    x, mask = (reshape(broadcast(each, out.shape), flat) for each in (x, mask))
    places = D.index_axis(D.NonZero(mask), 0, 0)
    values = D.Gather(reshape(source, [product(shape(source))]), D.arange(shape(places)[0]))
    return reshape(D.ScatterElements(x, places, values), out.shape)


@row("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    out: Out, table: Any, at: Any, offsets: Any, _: Any, mode: int, __: Any, *rest: Any
) -> Any:
    weights, has_last_offset, padding = rest
    at, offsets = unwrapped(at, table, 0), cast(offsets, "int64")
    vectors = D.Gather(table, at)
    if weights is not None:
        vectors = D.Mul(vectors, reshape(weights, [*shape(at), 1]))
    # One more bag, which is dropped, takes the padding and whatever follows the last offset.
    count, width = out.shape
    bag = R.subtract(search(D.arange(shape(at)[0]), offsets, True), cast(1, "int64"))
    bag = R.where(R.equal(at, cast(padding, "int64")), cast(count, "int64"), bag)
    bag = broadcast(reshape(bag, [*shape(at), 1]), shape(vectors))
    zeros = broadcast(cast(0, out.dtype), [count + 1, width])
    bags = _scatter_reduce(out, zeros, 0, bag, vectors, ["sum", "mean", "amax"][mode], False)
    return [D.slice_axis(bags, 0, 0, count)]
