"""`relax.transform`: the compiler's passes."""

from ....ir.passes import DataflowBlockPass, FunctionPass
from ....transform import PASSES
from ..._names import absent, alias
from . import _with_objects

globals().update(PASSES)
AlterOpImpl = _with_objects.AlterOpImpl
UpdateParamType = UpdateParamStructInfo = _with_objects.UpdateParamType
function_pass = FunctionPass.decorator
dataflowblock_pass = DataflowBlockPass.decorator
alias(__name__, "transform")
__getattr__ = absent(__name__)
