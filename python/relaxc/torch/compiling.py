"""The back end of `torch.compile`.

AOTAutograd turns Dynamo's graph into ATen operators without side effects, and wraps what runs them
so that mutation and aliasing come out as in PyTorch.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._export.utils import _special_op_to_preserve_cia
from torch._functorch.aot_autograd import make_boxed_func
from torch.export.exported_program import _override_composite_implicit_decomp

from .compiled_graph import CompiledGraph, warn_once
from .operators import decompositions, kept_whole


def _why_not(graph_module: Any, inputs: Sequence[Any]) -> str | None:
    nodes = [node for node in graph_module.graph.nodes if node.op != "placeholder"]
    examples = [node.meta.get("example_value") for node in nodes]
    tensors = [x for x in [*inputs, *examples] if isinstance(x, torch.Tensor)]
    if any(x.device.type != "cpu" for x in tensors):
        return "a graph with tensors that are not on the CPU"
    if any(isinstance(x, torch.Tensor) and x.grad_fn is not None for x in examples):
        return "a call that needs gradients; for inference, call it under torch.no_grad()"
    return None


def backend(
    graph_module: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    **unused: Any,
) -> Any:
    """`options` are those of `relaxc.build`. Inductor's `mode` is ignored."""
    if reason := _why_not(graph_module, example_inputs):
        warn_once(reason)
        return graph_module.forward

    def compile_graph(graph: Any, _: Any) -> Any:
        facts = torch._guards.TracingContext.get().fw_metadata
        nodes = graph.graph.find_nodes(op="placeholder")
        # Dynamo marks parameters and buffers as static.
        weights = [
            at
            for at in facts.static_input_indices
            if isinstance(nodes[at].meta["val"], torch.Tensor)
            and all(isinstance(size, int) for size in nodes[at].meta["val"].shape)
            and not facts.input_info[at].mutates_data
        ]
        compiled = CompiledGraph(graph, weights, options or {})
        return make_boxed_func(compiled.sharing_as_pytorch_does())

    whole = dict.fromkeys(kept_whole(), _special_op_to_preserve_cia)
    with _override_composite_implicit_decomp(whole):
        trace = aot_autograd(fw_compiler=compile_graph, decompositions=decompositions())
        return trace(graph_module, example_inputs)
