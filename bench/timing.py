"""Timing several engines side by side, so that a change in the machine's load hits all alike."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

Run = Callable[[], object]
TOLERANCE = 1e-4
IDLE_SECONDS = 0.06  # longer than any engine's threads keep spinning
TURN_SECONDS = 0.02
SLOW_SECONDS = 1.5  # a turn that takes this long needs no warming up


def error_between(got: Iterable[np.ndarray], wanted: Iterable[np.ndarray]) -> float:
    """The largest error over the largest output, for the worst output. NaN counts as infinite."""
    errors = [
        np.abs(a - b).max() / (np.abs(b).max() or 1) if a.shape == b.shape else np.inf
        for a, b in zip(got, wanted, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def cosine_between(got: Iterable[np.ndarray], wanted: Iterable[np.ndarray]) -> float:
    """For the worst output. NaN and a wrong shape count as 0."""

    def cosine(a: np.ndarray, b: np.ndarray) -> float:
        if a.shape != b.shape or np.array_equal(a, b):
            return float(a.shape == b.shape)
        a, b = a.astype(np.float64), b.astype(np.float64)
        return float(np.nan_to_num(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b))))

    return min(cosine(a, b) for a, b in zip(got, wanted, strict=True))


def take_turn(run: Run, threads: int) -> float:
    """Seconds per call, after the last engine's threads have gone idle and these have woken."""
    if threads > 1:
        time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    run()
    first = time.perf_counter() - start
    if first > SLOW_SECONDS:
        return first
    calls = max(1, int(TURN_SECONDS / first))
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def interleave(
    runs: Mapping[str, Run], threads: int, rounds: int, once: Collection[str] = ()
) -> dict[str, list[float]]:
    """Each round gives every engine one turn, in a shuffled order; those in `once` get just one."""
    order, shuffler = list(runs), random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            own = times[name]
            own.append(own[0] if own and name in once else take_turn(runs[name], threads))
    return times


def ratio(theirs: list[float], ours: list[float]) -> float:
    """The median, over rounds, of their time over ours."""
    return statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
