"""The pass that turns a model into the functions of a training step."""

from collections.abc import Sequence
from typing import Any

from ....ir import IRModule
from ....ir.passes import ModulePass
from ....transform import PASSES, PassInfo
from .loss import Loss
from .optimizer import Optimizer

BACKBONE = "backbone"
WITH_LOSS = "backbone_loss"
ADJOINT = "backbone_loss_adjoint"
OPTIMIZER = "optimizer"


def split_params(module: IRModule) -> tuple[slice, slice, slice]:
    """Gives the places of the backbone's inputs, trained parameters and states."""
    if BACKBONE not in module:
        raise ValueError(f"the module has no function '{BACKBONE}'")
    if not module.attrs or any(key not in module.attrs for key in ("param_num", "state_num")):
        raise ValueError("the module needs the attributes 'param_num' and 'state_num'")
    end = len(module[BACKBONE].params)
    states = end - int(module.attrs["state_num"])
    params = states - int(module.attrs["param_num"])
    if not 0 <= params <= states <= end:
        raise ValueError(f"'param_num' and 'state_num' do not fit the backbone's {end} parameters")
    return slice(params), slice(params, states), slice(states, end)


def SetupTrainer(
    loss: Loss, optimizer: Optimizer, loss_args: Sequence[Any], legalize: bool = True
) -> ModulePass:
    """Adds `backbone_loss`, `backbone_loss_adjoint` and `optimizer` to a module.

    Its `backbone` takes inputs, parameters and states, and gives predictions and the new states.
    `legalize` changes nothing: the build optimizes across operators before it makes kernels.
    """

    def run(module: Any, context: Any) -> Any:
        inputs, trained, _ = split_params(module)
        outputs = loss.num_backbone_outputs
        module = PASSES["AppendLoss"](BACKBONE, loss(*loss_args), outputs, WITH_LOSS)(module)
        module = PASSES["DecomposeOpsForInference"](BACKBONE)(module)
        module = PASSES["DecomposeOpsForTraining"](WITH_LOSS)(module)
        params = module[WITH_LOSS].params[trained]
        module = PASSES["Gradient"](WITH_LOSS, params)(module)
        step = optimizer.init(params).get_function()
        module[OPTIMIZER] = step.with_attr("global_symbol", OPTIMIZER)
        return module.with_attrs({"input_num": inputs.stop, "optim_state": optimizer.state})

    return ModulePass(run, PassInfo(0, "SetupTrainer"))
