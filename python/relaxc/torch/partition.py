"""Divides a graph between relaxc and PyTorch."""

import collections
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Node
from torch.fx.passes.split_module import split_module


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    unmarked = node.target is torch.ops.aten._unsafe_view.default
    return unmarked or bool(getattr(node.target, "is_view", False))


def _base_of(node: Node) -> Node:
    return _base_of(node.args[0]) if _is_view(node) else node


def shared_outputs(graph_module: Any) -> set[Node] | None:
    """Our results never share memory, so PyTorch must make those that do, from their one base.

    Copies their views to the end of the graph, and gives the copies; None if no outputs share.
    AOTAutograd itself sees to views of inputs.
    """
    graph = graph_module.graph
    output = graph.output_node()
    tensors = [y for y in output.args[0] if isinstance(y, Node)]
    counts = collections.Counter(map(_base_of, tensors))
    shared = [y for y in tensors if counts[_base_of(y)] > 1 and _base_of(y).op != "placeholder"]
    copies: dict[Node, Node] = {}

    def copy(node: Node) -> Node:
        if _is_view(node) and node not in copies:
            source = copy(node.args[0])
            with graph.inserting_before(output):
                copies[node] = graph.node_copy(node, lambda x: source if x is node.args[0] else x)
        return copies.get(node, node)

    for node in dict.fromkeys(shared):
        output.replace_input_with(node, copy(node))
    if shared:
        graph.eliminate_dead_code()
    return set(copies.values()) if shared else None


def _is_complex(node: Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, torch.Tensor) and example.is_complex()


def split(
    graph_module: Any, left: Collection[Node], compile_part: Callable[[Any, list[Any]], Any]
) -> Any:
    """Gives the graph with each run of nodes that are not `left` to PyTorch compiled by itself.

    `compile_part` also gets the place of each of the part's inputs among the graph's, or None.
    """
    nodes = graph_module.graph.nodes
    left = {node for node in nodes if node in left or _is_complex(node)}
    # An operator with several results stays with the nodes that pick them.
    left |= {node.args[0] for node in left if node.target is operator.getitem}
    parts: dict[Node, int] = {}
    part = 0  # even ones are compiled
    for node in nodes:
        if node.target is operator.getitem and node.args[0] in parts:
            parts[node] = parts[node.args[0]]
        elif node.op == "call_function":
            parts[node] = part = part + (part % 2 != (node in left))
    whole = split_module(
        graph_module,
        graph_module,
        lambda node: parts.get(node, 0),
        keep_original_order=True,
        tuple_return=True,
    )
    places = {node: at for at, node in enumerate(whole.graph.find_nodes(op="placeholder"))}
    for call in whole.graph.find_nodes(op="call_module"):
        if int(call.target.rpartition("_")[2]) % 2 == 0:
            compiled = compile_part(getattr(whole, call.target), list(map(places.get, call.args)))
            delattr(whole, call.target)
            setattr(whole, call.target, compiled)
    return whole.forward
