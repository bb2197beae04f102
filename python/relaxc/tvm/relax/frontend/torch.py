"""`relax.frontend.torch`: `relaxc.from_torch` with TVM's defaults."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ....ir import IRModule
from ....torch import backend, exported
from ....torch.translate import Converter
from ....torch.translate import Translator as ExportedProgramImporter
from ..._names import absent, alias

BaseFXGraphImporter = ExportedProgramImporter


def from_exported_program(
    exported_program: Any,
    *,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = False,
    no_bind_return_tuple: bool = False,
    custom_convert_map: Mapping[str, Converter] | None = None,
    run_ep_decomposition: bool = True,
) -> IRModule:
    """The last and `no_bind_return_tuple` change how TVM spells the function, and nothing here."""
    return exported.from_exported_program(
        exported_program,
        keep_params_as_input=keep_params_as_input,
        unwrap_unit_return_tuple=unwrap_unit_return_tuple,
        custom_convert_map=custom_convert_map,
        keep_state=False,
    )


def from_fx(
    model: Any,
    input_info: Sequence[tuple[Sequence[int], Any]],
    *,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = False,
    no_bind_return_tuple: bool = False,
) -> IRModule:
    """Exports a traced module for inputs of these fixed shapes and types."""
    examples = tuple(
        torch.zeros(list(shape), dtype=getattr(torch, str(dtype).removeprefix("torch.")))
        for shape, dtype in input_info
    )
    returned = model.graph.output_node().args[0]
    return from_exported_program(
        torch.export.export(model, examples),
        keep_params_as_input=keep_params_as_input,
        unwrap_unit_return_tuple=unwrap_unit_return_tuple or isinstance(returned, torch.fx.Node),
    )


def relax_dynamo(pipeline: Any = None) -> Any:
    """Gives the back end for `torch.compile`. A build needs no pipeline, so that is ignored."""
    return backend


alias(__name__, "base_fx_graph_translator dynamo exported_program_translator fx_translator")
__getattr__ = absent(__name__)
