"""`tvm.topi.testing`: a few operators in NumPy, for tests to compare with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._names import absent


def strided_slice_python(
    data: Any, begin: Any, end: Any, strides: Any, slice_mode: str = "end", axes: Any = None
) -> Any:
    """In the mode "size", `end` holds lengths, and a negative one reaches the axis's end."""
    cuts = [slice(None)] * data.ndim
    for at, axis in enumerate(range(data.ndim) if axes is None else axes):
        first, last, step = (
            None if each is None or at >= len(each) else each[at] for each in (begin, end, strides)
        )
        if slice_mode == "size":
            last, step = None if last is None or last < 0 else (first or 0) + last, None
        cuts[axis] = slice(first, last, step)
    return data[tuple(cuts)]


def affine_grid_python(data: Any, target_shape: Sequence[int]) -> Any:
    rows, columns = (np.linspace(-1, 1, size) for size in target_shape)
    points = np.stack(np.broadcast_arrays(columns, rows[:, None], 1.0))
    return np.einsum("nij,jhw->nihw", data, points)


def _to_front(values: Any, chosen: Sequence[Any]) -> Any:
    """Gives each batch's chosen entries, followed by -1s."""
    result = np.full_like(values, -1)
    for batch, places in enumerate(chosen):
        result[batch, : len(places)] = values[batch, places]
    return result


def get_valid_counts_python(
    data: Any, score_threshold: float = 0, id_index: int = 0, score_index: int = 1
) -> tuple[Any, Any, Any]:
    valid = data[..., score_index] > score_threshold
    if id_index >= 0:
        valid &= data[..., id_index] >= 0
    chosen = [np.flatnonzero(row) for row in valid]
    positions = np.indices(valid.shape, np.int32)[1]
    return valid.sum(1, np.int32), _to_front(data, chosen), _to_front(positions, chosen)


def _overlaps(corners: Any, at: int) -> Any:
    """Gives the intersection over the union of each box with one of them."""
    low, high = np.sort(corners.reshape(-1, 2, 2), axis=1).swapaxes(0, 1)
    common = (np.minimum(high, high[at]) - np.maximum(low, low[at])).clip(0).prod(1)
    areas = (high - low).prod(1)
    union = areas + areas[at] - common
    return common / np.where(union > 0, union, np.inf)


def non_max_suppression_python(
    data: Any,
    valid_count: Any,
    indices: Any,
    max_output_size: int = -1,
    iou_threshold: float = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
    soft_nms_sigma: float = 0.0,
    score_threshold: float = 0.0,
) -> Any:
    is_soft = soft_nms_sigma > 0
    least = score_threshold if is_soft else 0
    most = max_output_size if max_output_size or is_soft else -1
    ranked, sources = np.full_like(data, -1), np.full(data.shape[:2], -1, np.int32)
    chosen: list[list[int]] = [[] for _ in data]
    for batch, kept in enumerate(chosen):
        order = np.argsort(-data[batch, : valid_count[batch], score_index], kind="stable")
        order = order[: top_k if top_k > 0 else None]
        boxes, sources[batch, : len(order)] = data[batch, order], indices[batch, order]
        scores = boxes[:, score_index]
        waiting = scores > least
        while waiting.any() and len(kept) != most:
            best = int(np.where(waiting, scores, -np.inf).argmax())
            kept.append(best)
            waiting[best] = False
            overlaps = _overlaps(boxes[:, coord_start : coord_start + 4], best)
            rivals = waiting.copy()
            if id_index >= 0 and not force_suppress:
                rivals &= boxes[:, id_index] == boxes[best, id_index]
            if is_soft:
                scores[rivals] *= np.exp(-0.5 * overlaps[rivals] ** 2 / soft_nms_sigma)
            waiting &= (scores > least) & ~(rivals & (overlaps >= iou_threshold))
        ranked[batch, kept] = boxes[kept]
    if not return_indices:
        return _to_front(ranked, chosen) if is_soft or invalid_to_bottom else ranked
    counts = np.array([[len(kept)] for kept in chosen], np.int32)
    return [*[_to_front(ranked, chosen)] * is_soft, _to_front(sources, chosen), counts]


__getattr__ = absent(__name__)
