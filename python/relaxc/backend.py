"""relaxc as an `onnx.backend.base.Backend`. Needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._core import Error
from ._module import parse
from ._session import InferenceSession
from ._session_options import SessionOptions


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict of inputs, a list of them in order, or the only one."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [arg.name for arg in self.session.get_inputs()]
            if len(values) > len(names):
                raise Error(f"the model takes {len(names)} inputs, but was given {len(values)}")
            inputs = dict(zip(names, values, strict=False))
        names = [arg.name for arg in self.session.get_outputs()]
        return base.namedtupledict("Outputs", names)(*self.session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", *, interpret: bool = False, **options: Any
    ) -> BackendRep:
        """Compiles with `relaxc build`'s options, or prepares the reference interpreter."""
        if not cls.supports_device(device):
            raise Error(f"the device {device} is not supported")
        data = model.SerializeToString()
        for tolerance in ("rtol", "atol"):  # which ONNX's test runner passes along
            options.pop(tolerance, None)
        if not interpret:
            return BackendRep(InferenceSession(data, SessionOptions(build_options=options)))
        module = parse(data, filename="<bytes>", **options)
        return BackendRep(InferenceSession._interpreting(module))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the latest."""
        helper = onnx.helper
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = options.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **options).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
