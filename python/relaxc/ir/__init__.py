"""The compiler's nodes as objects, under TVM's class names. See docs/reference/nodes.md.

Nothing here reasons about the IR: a class only names the children of a kind of node.
"""

from . import statements
from .builder import BlockBuilder
from .expressions import (
    Call,
    Constant,
    DataflowVar,
    DataTypeImm,
    Expr,
    GlobalVar,
    Op,
    ShapeExpr,
    StringImm,
    Tuple,
    TupleGetItem,
    Var,
    as_expr,
    const,
)
from .functions import (
    BaseFunc,
    Binding,
    BindingBlock,
    DataflowBlock,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PrimFunc,
    SeqExpr,
    VarBinding,
)
from .module import IRModule, assert_structural_equal, structural_equal, structural_hash
from .node import Node, WrongType, WrongValue, evaluate, invoke, make
from .scalars import FloatImm, IndexMap, IntImm, PrimExpr, Symbol
from .types import AnyType, FuncType, PrimType, ShapeType, TensorType, TupleType, Type, VDevice

__all__ = [
    "AnyType",
    "BaseFunc",
    "Binding",
    "BindingBlock",
    "BlockBuilder",
    "Call",
    "Constant",
    "DataTypeImm",
    "DataflowBlock",
    "DataflowVar",
    "Expr",
    "ExternFunc",
    "FloatImm",
    "FuncType",
    "Function",
    "GlobalVar",
    "IRModule",
    "If",
    "IndexMap",
    "IntImm",
    "MatchCast",
    "Node",
    "Op",
    "PrimExpr",
    "PrimFunc",
    "PrimType",
    "SeqExpr",
    "ShapeExpr",
    "ShapeType",
    "StringImm",
    "Symbol",
    "TensorType",
    "Tuple",
    "TupleGetItem",
    "TupleType",
    "Type",
    "VDevice",
    "Var",
    "VarBinding",
    "WrongType",
    "WrongValue",
    "as_expr",
    "assert_structural_equal",
    "const",
    "evaluate",
    "invoke",
    "make",
    "statements",
    "structural_equal",
    "structural_hash",
]
