"""`tvm.relax`, in today's names and those of 2024."""

from typing import Any

from ...ir import (
    AnyType,
    Binding,
    BindingBlock,
    BlockBuilder,
    Call,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    Expr,
    ExternFunc,
    Function,
    FuncType,
    GlobalVar,
    If,
    MatchCast,
    PrimType,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    StringImm,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    Var,
    VarBinding,
    VDevice,
    const,
    evaluate,
)
from ...ir.operators import function_for
from .. import _pipelines
from .._names import absent, alias
from .._pipelines import get_default_pipeline, get_pipeline, register_pipeline
from ..driver import build
from ..runtime import Executable, VirtualMachine
from ..runtime import Executable as VMExecutable
from . import op, training, transform
from .expr_functor import ExprFunctor, PyExprMutator, PyExprVisitor
from .utils import get_shape_of

StructInfo = Type
ObjectStructInfo = ObjectType = AnyType
PrimStructInfo = PrimType
ShapeStructInfo = ShapeType
TensorStructInfo = TensorType
TupleStructInfo = TupleType
FuncStructInfo = FuncType
extern = ExternFunc
call_tir = function_for("call_tir")
call_tir_inplace = function_for("call_tir_inplace")
call_tir_with_grad = function_for("call_tir_with_grad")
call_dps_packed = function_for("call_dps_packed")
call_pure_packed = function_for("call_pure_packed")


def prim_value(value: Any, dtype: Any = None) -> Any:
    """Gives a scalar as a Relax value: it is its own."""
    return evaluate("T.cast($0, $1)" if dtype else "R.prim_value($0)", value, dtype)


def make_shape(shape: Any) -> Any:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"a shape is made from a list or a tuple, not a {type(shape).__name__}")
    return ShapeExpr(shape)


PrimValue = prim_value
alias(__name__, "block_builder expr struct_info ty type")
alias(__name__, "vm_build")
alias(__name__, "pipeline", _pipelines)
__getattr__ = absent(__name__)
