"""The frequencies of rotary position embeddings, with the methods that stretch them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._fields import Fields

Array = np.ndarray[Any, Any]
_TRAINED = "original_max_position_embeddings"
_LARGEST_HEAD = 1 << 16


@dataclass(frozen=True)
class Rotary:
    frequencies: tuple[float, ...]  # in radians a position, for each pair of features that turns
    gain: float = 1.0  # on sines and cosines
    # A text of more than `short_length` positions turns by `long_frequencies`, from its start.
    short_length: int | None = None
    long_frequencies: tuple[float, ...] = ()
    longest: int | None = None  # the most positions for which this is right


def _stretch(fields: Fields) -> float:
    return float(
        fields.number("factor", fields.size("max_position_embeddings") / fields.size(_TRAINED))
    )


def _blend(plain: Array, factor: float, slowed: Array) -> tuple[float, ...]:
    """Divides each frequency by `factor`, to the degree from 0 to 1 that `slowed` gives."""
    slowed = np.clip(slowed, 0, 1)
    return tuple(plain * (1 - slowed + slowed / factor))


def _llama3(fields: Fields, plain: Array) -> Rotary:
    low, high = fields.number("low_freq_factor"), fields.number("high_freq_factor")
    turns = fields.size(_TRAINED) * plain / (2 * math.pi)
    return Rotary(_blend(plain, fields.number("factor"), (high - turns) / max(high - low, 1e-9)))


def _yarn(fields: Fields, plain: Array) -> Rotary:
    factor, pairs = _stretch(fields), len(plain)

    def pair_that_turns(times: float) -> float:
        fastest = fields.size(_TRAINED) / (2 * math.pi)
        return pairs * math.log(fastest / times, fields.number("rope_theta", 1e4))

    def gain(strength: float) -> float:
        return 1 + 0.1 * strength * math.log(max(factor, 1))

    first = pair_that_turns(fields.number("beta_fast", 32))
    last = pair_that_turns(fields.number("beta_slow", 1))
    if fields.get("truncate", bool, True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    usual = gain(1)
    if fields.values.get("mscale") and fields.values.get("mscale_all_dim"):
        usual = gain(fields.number("mscale")) / gain(fields.number("mscale_all_dim"))
    slowed = (np.arange(pairs) - first) / (last - first or 0.001)
    return Rotary(_blend(plain, factor, slowed), fields.number("attention_factor", usual))


def _longrope(fields: Fields, plain: Array) -> Rotary:
    trained = fields.size(_TRAINED)
    usual = math.sqrt(1 + math.log(max(_stretch(fields), 1), max(trained, 2)))
    return Rotary(
        tuple(plain / fields.numbers("short_factor", len(plain))),
        fields.number("attention_factor", usual),
        short_length=trained,
        long_frequencies=tuple(plain / fields.numbers("long_factor", len(plain))),
    )


_METHODS: dict[str, Callable[[Fields, Array], Rotary]] = {
    "default": lambda fields, plain: Rotary(tuple(plain)),
    "linear": lambda fields, plain: Rotary(tuple(plain / fields.number("factor"))),
    # Beyond that length its frequencies would change with every token.
    "dynamic": lambda fields, plain: Rotary(
        tuple(plain), longest=fields.size("max_position_embeddings")
    ),
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}


def read_rotary(fields: Fields, head_size: int) -> Rotary:
    method, base = fields.get("rope_type", str), fields.number("rope_theta", 1e4)
    if method not in _METHODS:
        raise fields.error(f"the rotary scaling '{method}' is not among {', '.join(_METHODS)}")
    size = int(head_size * min(fields.number("partial_rotary_factor", 1), 1))
    if size % 2 or not 0 < size <= _LARGEST_HEAD or base <= 1:
        raise fields.error(f"{size} features of a head cannot turn in pairs with the base {base}")
    return _METHODS[method](fields, float(base) ** (-np.arange(0, size, 2) / size))
