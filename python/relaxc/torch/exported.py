"""`torch.export`'s programs as modules."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from ..ir import IRModule, Tuple
from ..ir.node import WrongType
from .operators import decompositions, without_rows
from .table import as_array
from .translate import Converter, Translator


def _decomposed(program: Any, kept: Mapping[str, Converter]) -> Any:
    """Tracing again also replaces mutation by further outputs."""
    table = {**without_rows(torch.export.default_decompositions()), **decompositions()}
    table = {op: decompose for op, decompose in table.items() if op.__name__ not in kept}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about PyTorch's own use of its trees
        return program.run_decompositions(table)


def from_exported_program(
    program: Any,
    *,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = True,
    custom_convert_map: Mapping[str, Converter] | None = None,
    keep_state: bool = True,
) -> IRModule:
    """`main` takes the inputs, then the buffers that the program changes, then any parameters.

    It gives the outputs, and then the new value of each input and buffer that is changed. Without
    `keep_state` those buffers are constants, and the changes are dropped.
    """
    if not isinstance(program, torch.export.ExportedProgram):
        raise WrongType(f"expected what torch.export.export gives, not a {type(program).__name__}")
    program = _decomposed(program, custom_convert_map or {})
    signature = program.graph_signature
    specs = list(enumerate(signature.output_specs))
    returned = [at for at, spec in specs if spec.kind == OutputKind.USER_OUTPUT]
    changed = {spec.target: at for at, spec in specs if spec.kind.name.endswith("_MUTATION")}
    if changed and not keep_state:
        message = f"the changes to {list(changed)} are dropped; relaxc.from_torch has them"
        warnings.warn(message, stacklevel=3)
        changed = {}

    stored = {**program.state_dict, **program.constants}
    inputs, state, parameters, constants = [], [], {}, {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if isinstance(spec.arg, ConstantArgument):
            constants[node] = spec.arg.value
        elif spec.kind == InputKind.USER_INPUT:
            inputs.append((node, node.name))
        elif spec.target in changed:
            state.append((node, spec.target))
        elif spec.kind == InputKind.PARAMETER and keep_params_as_input:
            parameters[node] = stored[spec.target]
        else:
            constants[node] = stored.get(spec.target)
    returned += [changed[name] for _, name in inputs + state if name in changed]

    def pick(outputs: list[Any]) -> Any:
        outputs = [outputs[at] for at in returned if outputs[at] is not None]
        return outputs[0] if unwrap_unit_return_tuple and len(outputs) == 1 else Tuple(outputs)

    given = [node for node, _ in inputs + state]
    module = Translator(custom_convert_map).translate(
        program.graph_module, [*given, *parameters], constants, pick, program.range_constraints
    )
    if keep_params_as_input:
        weights = [as_array(tensor) for tensor in parameters.values()]
        module["main"] = module["main"].with_attr({"num_input": len(given), "params": weights})
    return module
