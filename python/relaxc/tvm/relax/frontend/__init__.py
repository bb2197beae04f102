"""`relax.frontend`: modules from other frameworks' models."""

from ....ir import Constant, IRModule
from ....ir.node import WrongValue
from ..._names import absent, alias
from ...runtime import Tensor, tensor


def detach_params(mod: IRModule) -> tuple[IRModule, dict[str, list[Tensor]]]:
    """Takes the weights out of each function's "params" attribute, by the function's name."""
    detached, weights = mod.clone(), {}
    for var, function in mod.functions_items():
        if "params" not in function.attrs:
            continue
        params = function.attrs["params"]
        if not isinstance(params, list) or not all(isinstance(each, Constant) for each in params):
            raise WrongValue(f"the \"params\" of '{var.name_hint}' must be a list of tensors")
        weights[var.name_hint] = [tensor(each.data) for each in params]
        detached[var] = function.without_attr("params")
    return detached, weights


alias(__name__, "common")
__getattr__ = absent(__name__)
