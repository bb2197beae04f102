"""The builds behind a session. Most models have one; a feed that it cannot serve gets another."""

import operator
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _session_errors as errors
from ._context import option_words
from ._core import Error
from ._edge import with_edge
from ._model import Model, Settings
from ._session_interface import Interface, NodeArg, output_ports
from ._session_source import Source
from ._values import Boxed, is_on_gpu

ANY = "?"  # as a size in the options "shape" and "dim"
MOST_VARIANTS = 32
SEED_STEP = 2**32 + 1  # far from the seeds that a user would try next
Feed = Mapping[str, Any]
Sizes = tuple[int | str, ...]


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if type(value) is tuple else value


def shape_of(value: Any) -> tuple[int, ...] | None:
    """None for what is no tensor."""
    value = value._contents if isinstance(value, Boxed) else value
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "shape"):
            value = None if is_on_gpu(value) else np.from_dlpack(value)
        return None if value is None else tuple(np.shape(value))
    except (ValueError, TypeError, BufferError):
        return None


class Variant:
    """One build, called with a feed."""

    def __init__(self, model: Model) -> None:
        self.model = model
        main = model["main"]
        self._number = main._number
        self._several = main.output.kind == "tuple"
        self._only_tensors = all(port.kind == "tensor" for port in output_ports(model))
        self._names = names = [port.name for port in main.inputs]
        outputs = [port.name for port in output_ports(model)]
        self._call = with_edge(main._call, model.metadata, names, outputs)
        # An optional input, whose kind is not known, may be left out.
        self._required = {port.name for port in main.inputs if port.kind != "any"}
        self._pick: Callable[[Feed], tuple[Any, ...]]
        if len(names) > 1:
            self._pick = operator.itemgetter(*names)
        else:
            self._pick = (lambda feed: (feed[names[0]],)) if names else (lambda feed: ())

    def __reduce__(self) -> tuple[Any, ...]:
        return Variant, (self.model,)

    def run(self, feed: Feed, places: tuple[Any, ...] | None, stop: bytearray | None) -> list[Any]:
        """Gives all outputs. Each is written into its entry of `places`, unless that is None."""
        try:
            args = self._pick(feed)
            fits = len(args) == len(feed)
        except KeyError:
            args = tuple(map(feed.get, self._names))
            fits = self._required <= feed.keys() <= set(self._names)
        if not fits:
            raise errors.BadFeed(f"the inputs are {self._names}, but the feed has {list(feed)}")
        if self._several:
            outputs = list(self._call(self._number, args, places, stop))
        else:
            outputs = [self._call(self._number, args, places and places[0], stop)]
        return outputs if self._only_tensors else [_as_lists(output) for output in outputs]


def _asks_for_shapes(error: Error) -> bool:
    """Whether a build has failed only for want of shapes, in which case it names the option."""
    return bool(re.search(r"\w --(shape|dim)\b", str(error)))


class Variants:
    """Builds on demand. `first` serves feeds that are as the file declares, if that is enough."""

    def __init__(
        self, source: Source, options: Mapping[str, Any], settings: Settings, is_quiet: bool
    ) -> None:
        self.source: Source | None = source
        self._options = options
        self._settings = settings
        self._is_quiet = is_quiet
        self._built: dict[tuple[str, ...], Variant | Error] = {}
        self._sizes_seen: dict[tuple[str, int], Sizes] = {}  # by an input's name and rank
        self._lock = threading.Lock()
        self.first: Variant | None = None

    def build_first(self, may_wait_for_feed: bool) -> None:
        try:
            self.first = self._build({}, {})
        except Error as error:
            if not (may_wait_for_feed and _asks_for_shapes(error)):
                raise

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _build(self, shapes: Mapping[str, Sizes], dims: Mapping[str, str]) -> Variant:
        key = option_words({"shape": shapes, "dim": dims})
        if key not in self._built:
            self._built[key] = self._attempt(shapes, dims)
            if len(self._built) > MOST_VARIANTS:
                del self._built[next(iter(self._built))]
        built = self._built[key]
        if isinstance(built, Error):
            raise errors.of_building(built)
        return built

    def _attempt(self, shapes: Mapping[str, Sizes], dims: Mapping[str, str]) -> Variant | Error:
        if self.source is None:
            return Error("this feed needs another build, which an unpickled session cannot make")
        options = dict(self._options)
        options["shape"] = {**options["shape"], **shapes}
        options["dim"] = {**options["dim"], **dims}
        try:
            variant = Variant(Model(self.source.build(options, self._is_quiet), self._settings))
        except Error as error:
            return Error(str(error))
        if (seed := self._settings.seed) is not None:  # or the next build repeats this one's draws
            self._settings = replace(self._settings, seed=(int(seed) + SEED_STEP) % 2**64)
        return variant

    def _widened(self, name: str, sizes: Sizes) -> Sizes:
        """Opens the dimensions that have had more than one size."""
        seen = self._sizes_seen.get((name, len(sizes)), sizes)
        return tuple(
            size if size == other else ANY for size, other in zip(sizes, seen, strict=True)
        )

    def for_feed(self, interface: Interface, feed: Feed) -> Variant:
        """The first build for an unknown shape has the feed's sizes. Those that then vary are left
        open, so a model needs few builds, and the sizes that never vary are compiled in."""
        overridden = [arg for arg in interface.initializers if arg.name in feed]
        fed = [
            (arg, shape)
            for arg in interface.inputs + overridden
            if arg.type.startswith("tensor") and (shape := shape_of(feed[arg.name])) is not None
        ]
        dims = dict.fromkeys(_names_with_two_sizes(fed), ANY)
        exact = {
            arg.name: _open_sizes(arg, shape)
            for arg, shape in fed
            if not self.first or arg in overridden or (shape and not arg.shape)
        }
        if self.first and not exact and not dims:
            return self.first
        with self._lock:
            wide = {name: self._widened(name, sizes) for name, sizes in exact.items()}
            try:
                variant = self._build(wide, dims)
            except Error:
                return self._build(exact, dims)
            self._sizes_seen.update({(name, len(sizes)): sizes for name, sizes in wide.items()})
            return variant


def _open_sizes(arg: NodeArg, shape: tuple[int, ...]) -> Sizes:
    """The sizes that the file leaves open. The build checks the others."""
    if len(arg.shape) != len(shape):
        return shape
    pairs = zip(arg.shape, shape, strict=True)
    return tuple(ANY if isinstance(dim, int) else size for dim, size in pairs)


def _names_with_two_sizes(fed: Sequence[tuple[NodeArg, tuple[int, ...]]]) -> list[str]:
    sizes: dict[str, set[int]] = {}
    for arg, shape in fed:
        for dim, size in zip(arg.shape, shape, strict=False):
            if isinstance(dim, str):
                sizes.setdefault(dim, set()).add(size)
    return [name for name, found in sizes.items() if len(found) > 1]
