"""`relax.transform`: the compiler's passes."""

from ....ir import IRModule, invoke
from ....ir.passes import DataflowBlockPass, FunctionPass, ModulePass
from ....transform import PASSES, PassInfo
from ..._names import absent, alias
from . import _offload, _with_objects


def _normalize() -> ModulePass:
    """Binds nested values to variables. Unlike other passes, it takes an ill-formed module too."""
    return ModulePass(
        lambda module, _: IRModule._of_node(invoke("normalize_module", module)),
        PassInfo(0, "Normalize"),
    )


globals().update(PASSES)
AlterOpImpl = _with_objects.AlterOpImpl
BindParams = _with_objects.BindParams
BindSymbolicVars = _with_objects.BindSymbolicVars
FoldBatchnormToConv2D = _with_objects.FoldBatchnormToConv2D
LegalizeOps = _with_objects.LegalizeOps
UpdateParamType = UpdateParamStructInfo = _with_objects.UpdateParamType
Normalize = _normalize
FuseOpsByPattern, RunCodegen = _offload.FuseOpsByPattern, _offload.RunCodegen
FusionPattern, PatternCheckContext = _offload.FusionPattern, _offload.PatternCheckContext
function_pass = FunctionPass.decorator
dataflowblock_pass = DataflowBlockPass.decorator
alias(__name__, "transform")
__getattr__ = absent(__name__)
