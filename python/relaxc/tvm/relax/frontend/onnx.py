"""`relax.frontend.onnx`. It edits a copy of the model as asked, and the compiler imports that."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from ...._module import parse
from ...._values import dtype_named
from ....ir import IRModule, Symbol
from ..._names import absent, alias

_SIZE_TYPES = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)


def _make_weights_inputs(graph: Any) -> list[Any]:
    """Gives the weights. Scalars, and whatever may decide a shape, stay constants."""
    scales = {
        name
        for node in graph.node
        if node.op_type in ("Resize", "Upsample")
        for name in node.input[1:]
    }
    weights, places = [], []
    for at, each in enumerate(graph.initializer):
        if each.dims and each.data_type not in _SIZE_TYPES and each.name not in scales:
            weights.append(numpy_helper.to_array(each))
            places.append(at)
            graph.input.append(helper.make_tensor_value_info(each.name, each.data_type, each.dims))
    for at in reversed(places):
        del graph.initializer[at]
    return weights


def _sanitize_names(graph: Any) -> dict[str, str]:
    """Renames the inputs as TVM does, and gives each one's new name."""
    taken = {name for node in graph.node for name in node.output}
    taken |= {each.name for each in (*graph.input, *graph.initializer)}
    renamed = {}
    for port in graph.input:
        name = re.sub(r"^(?![^\W\d])", "input_", port.name.replace(".", "_"))
        if name not in taken:
            taken.add(name)
            graph.node.insert(0, helper.make_node("Identity", [name], [port.name]))
            renamed[port.name], port.name = name, name
    return renamed


def _dimension(size: Any) -> int | str | None:
    if size is None or isinstance(size, str):
        return size
    return str(size.name) if isinstance(size, Symbol) else int(size)


def from_onnx(
    model: Any,
    shape_dict: Mapping[str, Sequence[Any]] | None = None,
    dtype_dict: str | Mapping[str, str] | None = "float32",
    opset: int | None = None,
    keep_params_in_input: bool = False,
    sanitize_input_names: bool = True,
) -> IRModule:
    """Imports an `onnx.ModelProto`. As in TVM, a `dtype_dict` that is a string changes nothing."""
    model = copy.deepcopy(model)
    graph = model.graph
    for each in model.opset_import:
        if opset and each.domain in ("", "ai.onnx"):
            each.version = opset

    initialized = {each.name for each in graph.initializer}
    inputs = [port for port in graph.input if port.name not in initialized]
    del graph.input[:]
    graph.input.extend(inputs)
    for port in graph.input:
        if isinstance(dtype_dict, Mapping) and port.name in dtype_dict:
            dtype = dtype_named(dtype_dict[port.name])
            port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(dtype)

    given = shape_dict or {}
    shapes = {}
    for port in graph.input:
        if port.name not in given:
            continue
        dims = [_dimension(size) for size in given[port.name]]
        if all(isinstance(size, int) for size in dims):
            shapes[port.name] = dims  # which also fixes the names that other inputs share
        else:
            port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, dims))
    renamed = _sanitize_names(graph) if sanitize_input_names else {}
    shapes = {renamed.get(name, name): shape for name, shape in shapes.items()}
    attrs: dict[str, Any] = {"num_input": len(inputs)}
    if keep_params_in_input and (weights := _make_weights_inputs(graph)):
        attrs["params"] = weights

    module = IRModule.of(parse(model.SerializeToString(), filename="model.onnx", shape=shapes))
    module["main"] = module["main"].with_attr(attrs)
    return module


alias(__name__, "onnx_frontend")
__getattr__ = absent(__name__)
