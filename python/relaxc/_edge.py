"""Strings and maps, which a compiled ONNX model takes and gives as tensors.

The model's metadata says which ports they are; docs/reference/classical.md describes the entry.
"""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._core import Error

EDGE_KEY = "relaxc.edge"
Call = Callable[..., Any]  # as a Runner's


class _Codes:
    """Numbers the strings of one call. Those that the model does not mention follow its own."""

    def __init__(self, strings: np.ndarray, codes: Mapping[str, int]) -> None:
        self._strings, self._codes = strings, codes
        self._new: dict[str, int] = {}

    def _new_code(self, item: Any) -> int:
        text = item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item)
        if text in self._codes:
            return self._codes[text]
        return self._new.setdefault(text, len(self._codes) + len(self._new))

    def encode(self, items: Sequence[Any]) -> np.ndarray:
        codes = np.fromiter(map(self._codes.get, items, itertools.repeat(-1)), np.int64, len(items))
        for at in (codes < 0).nonzero()[0].tolist():
            codes[at] = self._new_code(items[at])
        return codes.view(np.uint64)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        strings = self._strings
        if self._new:
            strings = np.concatenate([strings, np.array(list(self._new), object)])
        return strings.take(codes.ravel().view(np.int64)).reshape(codes.shape)


def _to_tensor(form: Mapping[str, Any], value: Any, codes: _Codes) -> np.ndarray:
    if form["kind"] == "strings":
        array = np.asarray(value)
        if array.dtype.kind not in "OSUT" and array.size:
            raise TypeError(f"expected strings, not {array.dtype}")
        return codes.encode(array.ravel().tolist()).reshape(array.shape)
    if isinstance(value, list | np.ndarray) and len(value) == 1:
        value = value[0]
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a dict, not {type(value).__name__}")
    rows = [
        codes.encode(items) if dtype == "string" else np.array(items, dtype)
        for items, dtype in [([*value], form["keys"]), ([*value.values()], form["values"])]
    ]
    return np.stack([row.view(np.int64) for row in rows])


def _from_tensor(form: Mapping[str, Any], value: np.ndarray, codes: _Codes) -> Any:
    if form["kind"] == "strings":
        return codes.decode(value)
    keys = form["keys"]
    if keys != sorted(keys):  # programs count on ONNX Runtime's order when they list the values
        order = sorted(range(len(keys)), key=keys.__getitem__)
        keys, value = sorted(keys), value[:, order]
    return list(map(dict, map(zip, itertools.repeat(keys), value.tolist())))


def with_edge(
    call: Call, metadata: Mapping[str, str], inputs: Sequence[str], outputs: Sequence[str]
) -> Call:
    """`call`, or if the model has strings or maps at its ports, one that converts them."""
    if EDGE_KEY not in metadata:
        return call
    edge = json.loads(metadata[EDGE_KEY])
    if edge["version"] != 1:
        raise Error("the model's strings and maps were described by a later version of relaxc")
    strings = np.array(edge["strings"], object)
    known = {text: code for code, text in enumerate(edge["strings"])}
    taken, given = (
        [(at, forms[name]) for at, name in enumerate(names) if name in forms]
        for names, forms in [(inputs, edge["inputs"]), (outputs, edge["outputs"])]
    )

    def converting(function: int, args: tuple[Any, ...], *rest: Any) -> Any:
        codes, values = _Codes(strings, known), list(args)
        for at, form in taken:
            try:
                values[at] = _to_tensor(form, values[at], codes)
            except (TypeError, ValueError, OverflowError) as error:
                raise Error(f"input '{inputs[at]}': {error}") from None
        result = call(function, tuple(values), *rest)
        several = type(result) is tuple
        values = list(result) if several else [result]
        for at, form in given:
            values[at] = _from_tensor(form, values[at], codes)
        return tuple(values) if several else values[0]

    return converting
