"""Runs one graph of ATen operators. It is built at its first call, when the weights are seen."""

import threading
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from .._model import build
from .._values import dtype_named
from ..ir import Tuple
from .operators.shapes import memory_order
from .partition import shared_outputs, split
from .table import Unsupported
from .translate import Translator, UnsupportedOperators
from .weights import Snapshot

Run = Callable[..., Any]
_warned: set[str] = set()


def warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warnings.warn(f"relaxc leaves to PyTorch {message}", stacklevel=2)


def _lend(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return np.array(x)
    # DLPack knows nothing of a negation that PyTorch has put off, as in `z.conj().imag`.
    return torch.utils.dlpack.to_dlpack(x.resolve_neg() if x.is_neg() else x)


def _receiver(example: Any) -> Run:
    """Gives a function from a result to what PyTorch expects, which includes its strides."""
    if not isinstance(example, torch.Tensor):
        return lambda array: None if example is None else array.item()
    order = memory_order(example)
    order = None if order == sorted(order or []) else order

    def receive(array: Any) -> Any:
        if example.dtype == torch.bfloat16:
            y = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        else:
            y = torch.from_numpy(array)
        if order is None or y.permute(order).is_contiguous():
            return y
        return torch.empty_permuted(y.shape, order, dtype=y.dtype).copy_(y)

    if example.dtype == torch.bfloat16:
        dtype_named("bfloat16")  # which says what to install
    return receive


def _example(value: Any) -> Any:
    return value.meta.get("val") if isinstance(value, Node) else value


class _Build:
    """The graph as a library, in which the arguments at the `frozen` places are constants."""

    def __init__(
        self, graph_module: Any, frozen: list[int], args: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        nodes = graph_module.graph.find_nodes(op="placeholder")
        self.frozen = frozen
        self._passed = sorted(set(range(len(nodes))) - set(frozen))
        self.snapshot = Snapshot(self.weights_in(args))
        module = Translator().translate(
            graph_module,
            [nodes[at] for at in self._passed],
            {nodes[at]: x for at, x in zip(frozen, self.snapshot.tensors, strict=True)},
            lambda outputs: Tuple([Tuple([]) if y is None else y for y in outputs]),
        )
        outputs = graph_module.graph.output_node().args[0]
        self._receivers = [_receiver(_example(each)) for each in outputs]
        self._main = build(module, **{"threads": torch.get_num_threads(), **options})["main"]

    def weights_in(self, args: Sequence[Any]) -> list[Any]:
        return [args[at] for at in self.frozen]

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        results = self._main(*[_lend(args[at]) for at in self._passed])
        return [receive(y) for receive, y in zip(self._receivers, results, strict=True)]


class CompiledGraph:
    """`weights` are the places of the arguments that are expected to stay as they are.

    One that changes causes a new build. If it changes again, it becomes an ordinary input.
    """

    def __init__(
        self, graph_module: Any, weights: Collection[int], options: Mapping[str, Any]
    ) -> None:
        self._graph_module = graph_module
        self._changes = dict.fromkeys(sorted(weights), 0)
        self._options = options
        self._lock = threading.Lock()
        self._build: _Build | None = None
        self._fallback: Run | None = None

    def sharing_as_pytorch_does(self) -> Any:
        """Gives what runs the graph so that outputs share memory where they would in PyTorch."""
        views = shared_outputs(self._graph_module)
        return self if views is None else self._split(views)

    def __call__(self, *args: Any) -> Any:
        built = self._build
        if built is None or not built.snapshot.is_of(built.weights_in(args)):
            with self._lock:
                built = None if self._fallback else self._refresh(args)
        if built is None:
            assert self._fallback is not None
            return self._fallback(*args)
        return built(args)

    def _refresh(self, args: Sequence[Any]) -> _Build | None:
        if self._build:
            weights = self._build.weights_in(args)
            changed = self._build.snapshot.differences(weights)
            if not changed:
                self._build.snapshot = Snapshot(weights)
                return self._build
            for at in changed:
                self._changes[self._build.frozen[at]] += 1
        frozen = [at for at, count in self._changes.items() if count < 2]
        self._build = None
        try:
            self._build = _Build(self._graph_module, frozen, args, self._options)
        except UnsupportedOperators as error:
            warn_once(str(error))
            self._fallback = self._split(error.reasons)
        except Unsupported as error:
            warn_once(f"a graph in which {error}")
            self._fallback = self._graph_module
        return self._build

    def _split(self, left: Collection[Node]) -> Any:
        # as_strided reaches past its operand, into memory that our results do not have.
        if any("as_strided" in str(node.target) for node in left):
            return self._graph_module

        def compile_part(part: Any, places: list[int | None]) -> CompiledGraph:
            weights = [at for at, place in enumerate(places) if place in self._changes]
            return CompiledGraph(part, weights, self._options)

        return split(self._graph_module, left, compile_part)
