"""What a session tells of its model: inputs, outputs and metadata."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ._edge import EDGE_KEY
from ._model import Model, Port
from ._values import ELEMENT_TYPES

Dims = list[int | str | None]


@dataclass
class NodeArg:
    name: str
    type: str
    shape: Dims


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def element_name(dtype: str | None) -> str:
    """ONNX's name for an element type."""
    return ELEMENT_TYPES[dtype].onnx_name if dtype in ELEMENT_TYPES else dtype or "undefined"


def output_ports(model: Model) -> tuple[Port, ...]:
    output = model["main"].output
    return output.fields if output.kind == "tuple" else (output,)


def _of_port(port: Port) -> NodeArg:
    tensor = f"tensor({element_name(port.dtype)})"
    kind = tensor if port.kind == "tensor" else f"seq({tensor})"
    return NodeArg(port.name, kind, list(port.shape or ()))


def _refined(declared: NodeArg, port: Port) -> NodeArg:
    """Programs compute shapes from the file's names for dimensions, so only sizes replace those."""
    found = _of_port(port)
    kind = found.type if "undefined" in declared.type else declared.type
    if port.shape is None or "map(" in kind:
        return replace(declared, type=kind)
    if len(declared.shape) != len(found.shape):
        return replace(found, type=kind)
    pairs = zip(found.shape, declared.shape, strict=True)
    dims = [ours if isinstance(ours, int) or theirs is None else theirs for ours, theirs in pairs]
    return NodeArg(declared.name, kind, dims)


@dataclass
class Interface:
    """As in ONNX Runtime, a shape that is not known is empty, like a scalar's."""

    inputs: list[NodeArg]
    outputs: list[NodeArg]
    metadata: Mapping[str, str]
    initializers: list[NodeArg] = field(default_factory=list)  # those that a feed may override

    @classmethod
    def of_model(cls, model: Model) -> "Interface":
        inputs = [_of_port(port) for port in model["main"].inputs]
        for arg, port in zip(inputs, model["main"].inputs, strict=True):
            if port.kind == "any":
                arg.type = f"optional({arg.type})"
        return cls(inputs, [_of_port(port) for port in output_ports(model)], model.metadata)

    @classmethod
    def of_file(cls, declared: Mapping[str, Any], options: Mapping[str, Any]) -> "Interface":
        """`declared` is from rx_onnx_interface, and a build's `options` may fix its dimensions."""
        shapes, dims = options["shape"], options["dim"]

        def node_arg(arg: Mapping[str, Any]) -> NodeArg:
            shape = shapes.get(arg["name"], arg["shape"] or ())
            shape = re.findall(r"\d+|\?", shape) if isinstance(shape, str) else shape
            sizes = [dims.get(dim, dim) for dim in shape]
            numbers = [int(size) if str(size).isdecimal() else size for size in sizes]
            return NodeArg(arg["name"], arg["type"], numbers)

        inputs, outputs, initializers = (
            list(map(node_arg, declared[part])) for part in ("inputs", "outputs", "initializers")
        )
        inputs += [arg for arg in initializers if arg.name in shapes]
        initializers = [arg for arg in initializers if arg.name not in shapes]
        return cls(inputs, outputs, declared["metadata"], initializers)

    def refined_by(self, model: Model) -> "Interface":
        """Adds what a build has fixed or inferred."""
        declared = {arg.name: arg for arg in self.inputs}
        inputs = [
            _refined(declared.get(port.name) or _of_port(port), port)
            for port in model["main"].inputs
        ]
        outputs = list(map(_refined, self.outputs, output_ports(model)))
        return replace(self, inputs=inputs, outputs=outputs)

    def model_metadata(self) -> ModelMetadata:
        rest = {key: value for key, value in self.metadata.items() if key != EDGE_KEY}
        names = ["producer_name", "graph_name", "domain", "description", "graph_description"]
        texts = {name: rest.pop(name, "") for name in names}
        has_version = rest.get("version", "").removeprefix("-").isdecimal()
        version = int(rest.pop("version")) if has_version else 2**63 - 1
        custom = {key.removeprefix("custom:"): value for key, value in rest.items()}
        return ModelMetadata(**texts, version=version, custom_metadata_map=custom)
