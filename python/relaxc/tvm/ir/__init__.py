"""`tvm.ir`: what Relax and TensorIR share."""

from ...ir import (
    BaseFunc,
    Call,
    Expr,
    FuncType,
    GlobalVar,
    IRModule,
    Node,
    Op,
    PrimExpr,
    PrimType,
    TupleType,
    Type,
    Var,
    VDevice,
    assert_structural_equal,
    structural_equal,
    structural_hash,
)
from ...ir.node import Attrs
from .. import transform
from .._names import absent, alias
from ._json import load_json, save_json


def is_prim_expr(value: object) -> bool:
    return isinstance(value, Expr) and isinstance(value.ty, PrimType)


def is_prim_var(value: object) -> bool:
    return isinstance(value, Var) and is_prim_expr(value)


DictAttrs = Attrs
alias(__name__, "attrs base expr function module op type")
alias(__name__, "transform", transform)
__getattr__ = absent(__name__)
