"""Choosing the next token."""

import math
from typing import Any, SupportsFloat

import numpy as np

from .._core import Error


def check_count(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, int | np.integer) and value >= 0):
        raise Error(f"{name} must be an integer of 0 or more, not {value!r}")


def _is_number(value: Any) -> bool:
    return isinstance(value, SupportsFloat)


class Sampler:
    """Applies the temperature, then top-k, then top-p, in the order that transformers does."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        if not _is_number(temperature) or not 0 <= temperature < math.inf:
            raise Error(f"the temperature must be a number of 0 or more, not {temperature!r}")
        check_count("top_k", top_k)
        if not _is_number(top_p) or not 0 < top_p <= 1:
            raise Error(f"top_p must be a number above 0 and at most 1, not {top_p!r}")
        check_count("the seed", seed)
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed) if temperature else None

    def __call__(self, logits: np.ndarray[Any, Any]) -> int:
        best = int(logits.argmax())  # which is a NaN, if there is one
        if not math.isfinite(logits[best]):
            raise Error("the model's logits are not finite; its weights may be damaged")
        if self._random is None:
            return best
        with np.errstate(over="ignore"):
            weights = np.exp((logits - logits[best]).astype(np.float64) / self._temperature)
        if self._top_k and self._top_k < len(weights):
            tokens = np.argpartition(logits, -self._top_k)[-self._top_k :]
        else:
            tokens = np.arange(len(weights))
        weights = weights[tokens]
        if self._top_p < 1:
            total = weights.sum()
            # Tokens this light cannot add up to what top-p leaves out, and need no sorting.
            heavy = np.flatnonzero(weights >= total * (1 - self._top_p) / len(weights))
            order = heavy[np.argsort(-weights[heavy], kind="stable")]
            order = order[: np.searchsorted(weights[order].cumsum(), total * self._top_p) + 1]
            tokens, weights = tokens[order], weights[order]
        sums = weights.cumsum()
        return int(tokens[np.searchsorted(sums, self._random.random() * sums[-1], "right")])
