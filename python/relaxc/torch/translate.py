"""Translates a graph of ATen operators without side effects, node by node."""

import contextlib
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from .._core import Error
from ..ir import (
    BlockBuilder,
    Constant,
    If,
    IntImm,
    IRModule,
    PrimExpr,
    SeqExpr,
    ShapeExpr,
    Symbol,
    TensorType,
    Tuple,
    Var,
)
from . import operators
from .sizes import SYMBOLIC, Sizes, formula_of
from .table import ROWS, D, Out, R, Unsupported, as_array, cast, dtype_name, is_tensor, require

_SCALAR_DTYPES = {bool: "bool", int: "int64", float: "float64"}
Converter = Callable[[Node, "Translator"], Any]
assert operators  # importing it fills the table


def source_line(node: Node) -> str:
    """The innermost line of the model's code that made a node."""
    frames = re.findall(r'File "(.*)", line (\d+).*\n(?!\s*File) *(.*)', node.stack_trace or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    return "{}:{}: {}".format(*(own or frames)[-1]) if frames else f"node '{node.name}'"


class UnsupportedOperators(Error):
    """Lists every operator of a graph that cannot be translated. `reasons` is keyed by node."""

    def __init__(self, reasons: Mapping[Node, str]) -> None:
        self.reasons = dict(reasons)
        alike: dict[str, list[Node]] = {}
        for node, reason in reasons.items():
            alike.setdefault(f"{node.target}{f' ({reason})' * bool(reason)}", []).append(node)
        lines = [
            f"\n  {what}, {f'{len(nodes)} times, first ' * (len(nodes) > 1)}"
            f"at {source_line(nodes[0])}"
            for what, nodes in alike.items()
        ]
        plural = "s" * (len(lines) > 1)
        super().__init__(f"{len(lines)} unsupported operator{plural}:{''.join(lines)}")


def scalar_dtype(example: Any) -> str:
    return _SCALAR_DTYPES[example.node.pytype if isinstance(example, SYMBOLIC) else type(example)]


def schema_arguments(node: Node) -> list[Any]:
    """Every argument of the node's operator, in the schema's order."""
    later = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in later)]


class Translator:
    """Makes one function. TVM's converters use `block_builder`, `env` and `retrieve_args`.

    A number that goes into or out of the function is a tensor without dimensions.
    """

    def __init__(self, converters: Mapping[str, Converter] | None = None) -> None:
        self.block_builder = BlockBuilder()
        self.env: dict[Node, Any] = {}
        self.sizes = Sizes()
        self._converters = converters or {}
        self._failures: dict[Node, str] = {}
        self._assertions: list[tuple[Any, str]] = []

    def translate(
        self,
        graph_module: Any,
        inputs: Sequence[Node],
        constants: Mapping[Node, Any],
        pick: Callable[[list[Any]], Any] = Tuple,
        ranges: Mapping[Any, Any] | None = None,
    ) -> IRModule:
        """Each placeholder is among `inputs` or `constants`. `pick` makes the result from the
        graph's outputs. The function checks that symbols lie in their `ranges`."""
        builder = self.block_builder
        params = self._declare(inputs)
        has_branches = any(_is_branch(node) for node in graph_module.graph.nodes)
        with builder.function("main", params):
            with contextlib.nullcontext() if has_branches else builder.dataflow():
                for node, value in constants.items():
                    is_data = isinstance(value, torch.Tensor)
                    self.env[node] = Constant(as_array(value)) if is_data else value
                for node, param in zip(inputs, params, strict=True):
                    example = node.meta["val"]
                    is_data = isinstance(example, torch.Tensor)
                    self.env[node] = param if is_data else self._read_scalar(example, param)
                self._assert_ranges(ranges or {})
                outputs = self._run(graph_module)
                if self._failures:
                    raise UnsupportedOperators(self._failures)
                result = pick(outputs)
                result = result if has_branches else builder.emit_output(result)
            builder.emit_func_output(result)
        return builder.get().apply("DeadCodeElimination")

    def _declare(self, inputs: Sequence[Node]) -> list[Var]:
        examples = [node.meta["val"] for node in inputs]
        sizes = [size for each in examples for size in getattr(each, "shape", ())]
        # A symbol that is a dimension by itself is defined by that, and not by `2 * n`.
        self.sizes.declare([size for size in sizes if formula_of(size).is_Symbol])
        return [Var(n.name, self._type_of(each)) for n, each in zip(inputs, examples, strict=True)]

    def _type_of(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return TensorType([], scalar_dtype(example))
        return TensorType(self.sizes.declare(example.shape), dtype_name(example.dtype))

    def _read_scalar(self, example: Any, tensor: Any) -> Any:
        """Integers can be sizes. Other numbers that come from data stay in tensors."""
        if not self.sizes.knows(example):
            if not isinstance(example, torch.SymInt):
                return tensor
            self.sizes.define(example, D.integer(tensor))
        return self.sizes.of(example)

    def _assert_ranges(self, ranges: Mapping[Any, Any]) -> None:
        for formula, bounds in ranges.items():
            if formula in self.sizes:
                # PyTorch traces as if sizes were at least 2, but accepts smaller ones.
                if bounds.lower.is_Integer and bounds.lower > 2:
                    self._assert(formula >= bounds.lower)
                if bounds.upper.is_Integer:
                    self._assert(formula <= bounds.upper)

    def _assert(self, formula: Any) -> None:
        self._assertions.append((self.sizes[formula], f"the program was exported for {formula}"))

    # ---- Nodes. ----

    def _run(self, graph_module: Any) -> list[Any]:
        """Gives the outputs, whose computation checks the graph's assertions."""
        for node in graph_module.graph.nodes:
            if node.op == "get_attr":
                value = operator.attrgetter(node.target)(graph_module)
                is_data = isinstance(value, torch.Tensor)
                self.env[node] = Constant(as_array(value)) if is_data else value
            elif node.op == "call_function":
                try:
                    self.env[node] = self._translate_node(node)
                # A row that wants a number raises Python's errors if it gets a symbol or a tensor.
                except (Error, TypeError, ValueError, LookupError) as error:
                    self._failures[node] = str(error).partition("\n")[0]
                    self.env[node] = self._stand_in(node.meta.get("val"))
        given = graph_module.graph.output_node().args[0]
        outputs = []
        for node in given if isinstance(given, tuple | list) else [given]:
            y = self._value(node)
            if y is not None and not is_tensor(y):
                y = cast(y, scalar_dtype(node.meta["val"] if isinstance(node, Node) else node))
            for condition, message in self._assertions if y is not None else []:
                y = R.relaxc.checked(y, condition, message)
            outputs.append(y)
        return outputs

    def _stand_in(self, example: Any) -> Any:
        """Takes the place of what cannot be translated, so that later failures are found too."""
        if isinstance(example, tuple | list):
            return [self._stand_in(each) for each in example]
        if not isinstance(example, (torch.Tensor, *SYMBOLIC)):
            return example
        try:
            var = Var("missing", self._type_of(example))
        except Unsupported:
            return Var("missing", TensorType(self.sizes.declare(example.shape), "float32"))
        return var if isinstance(example, torch.Tensor) else self._read_scalar(example, var)

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, tuple | list):
            return [self._value(each) for each in argument]
        return self.env[argument] if isinstance(argument, Node) else argument

    def retrieve_args(self, node: Node) -> Any:
        return self._value(node.args)

    def shape_of(self, tensor: Any) -> Any:
        return tensor.ty.shape

    def _translate_node(self, node: Node) -> Any:
        name, example = str(node.target), node.meta.get("val")
        if getattr(node.target, "__name__", None) in self._converters:
            return self._converters[node.target.__name__](node, self)
        if name in _STATEMENTS:
            return _STATEMENTS[name](self, *self._value(schema_arguments(node)))
        if isinstance(example, (*SYMBOLIC, int, float)) and self.sizes.knows(example):
            return self.sizes.of(example)
        if name == "aten._local_scalar_dense.default":
            tensor = R.reshape(self.env[node.args[0]], ShapeExpr([]))
            return self._read_scalar(example, cast(tensor, scalar_dtype(example)))
        if node.target is operator.getitem:
            return self._item(node)
        if _is_branch(node):
            return self._branch(*self._value(node.args))
        require(name in ROWS, "")
        for each in [node, *node.all_input_nodes]:
            _require_plain(each.meta.get("val"))
        out = Out(node, self.sizes)
        if isinstance(example, torch.Tensor) and _is_empty(example):
            return R.zeros(ShapeExpr(out.shape), out.dtype)
        result = ROWS[name](out, *self._value(schema_arguments(node)))
        return result if isinstance(example, tuple | list) else self._conform(result, example)

    def _item(self, node: Node) -> Any:
        results, at = self._value(node.args)
        require(not isinstance(results, list) or at < len(results), "it is a result for training")
        result = results[at]
        if not isinstance(results, list):
            result = self.block_builder.emit(result)
        elif not is_tensor(result) and callable(result):
            result = result()
        example = node.meta.get("val")
        if isinstance(example, torch.Tensor):
            return self._conform(result, example)
        return self._read_scalar(example, result) if is_tensor(result) else result

    def _conform(self, y: Any, example: Any) -> Any:
        """Gives a result PyTorch's type. Its guards tell it more of sizes than we can prove."""
        ours = y.ty._shape
        if not isinstance(ours, list):
            y = self.block_builder.match_cast(
                y, TensorType(self.sizes.declare(example.shape), y.ty.dtype)
            )
            return cast(y, dtype_name(example.dtype))
        require(len(ours) == example.ndim, f"its result would have the shape {ours}")
        wanted = []
        for size, theirs in zip(ours, example.shape, strict=True):
            if not self.sizes.knows(theirs):
                self.sizes.define(theirs, size)
            theirs = self.sizes[formula_of(theirs)]
            fixed = isinstance(size, IntImm)
            clash = fixed and isinstance(theirs, IntImm) and size.value != theirs.value
            require(not clash, f"its result would have the shape {ours}")
            # Two formulas are likely spellings of one size, and a cast would hinder fusion.
            simple = isinstance(theirs, IntImm | Symbol) or isinstance(size, Symbol)
            wanted.append(theirs if simple and not fixed else size)
        if any(a is not b for a, b in zip(ours, wanted, strict=True)):
            y = self.block_builder.match_cast(y, TensorType(wanted, y.ty.dtype))
        return cast(y, dtype_name(example.dtype))

    def _branch(self, condition: Any, then: Any, otherwise: Any, operands: list[Any]) -> Any:
        builder = self.block_builder
        condition = R.reshape(cast(condition, "bool"), ShapeExpr([]))

        def arm(graph_module: Any) -> Any:
            outer = self.sizes, self._assertions
            self.sizes, self._assertions = Sizes(self.sizes), []
            params = graph_module.graph.find_nodes(op="placeholder")
            self.env.update(zip(params, operands, strict=True))
            builder._begin_binding_block()
            try:
                result = builder.emit(Tuple(self._run(graph_module)))
            finally:
                block = builder._end_block()
                self.sizes, self._assertions = outer
            return SeqExpr([block], result)

        known = set(self._failures)
        arms = arm(then), arm(otherwise)
        require(self._failures.keys() == known, "one of its branches is not supported")
        return builder.emit(If(condition, *arms))

    # ---- Operators without results. ----

    def _assert_scalar(self, condition: Any, message: str) -> None:
        if is_tensor(condition):
            holds = R.reshape(cast(cast(condition, "bool"), "int64"), ShapeExpr([]))
            condition = D.integer(holds) != 0
        if condition is not True:
            condition = condition if isinstance(condition, PrimExpr) else IntImm("bool", condition)
            self._assertions.append((condition, message))


_STATEMENTS: dict[str, Callable[..., None]] = {
    "aten._assert_scalar.default": Translator._assert_scalar,
    "aten._assert_async.msg": Translator._assert_scalar,
    # Tracing has checked the first, and adds an `_assert_scalar` for the others.
    "aten._assert_tensor_metadata.default": lambda *_: None,
    "aten.sym_constrain_range.default": lambda *_: None,
    "aten.sym_constrain_range_for_size.default": lambda *_: None,
}


def _is_branch(node: Node) -> bool:
    return node.target is torch.ops.higher_order.cond


def _is_empty(example: Any) -> bool:
    return any(isinstance(size, int) and size == 0 for size in example.shape)


def _require_plain(example: Any) -> None:
    if isinstance(example, torch.Tensor):
        dtype_name(example.dtype)
        require(example.layout == torch.strided, f"{example.layout} is not supported")
