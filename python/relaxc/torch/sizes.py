"""PyTorch's symbolic numbers, which are SymPy's, as scalar expressions."""

import functools
from typing import Any

import sympy
import torch

from ..ir import FloatImm, IntImm, Symbol, evaluate
from .table import Unsupported

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# By the name of SymPy's class. One with two operands is applied in turn to any more.
_FORMULAS = {
    "Add": "$0 + $1",
    "Mul": "$0 * $1",
    "FloorDiv": "$0 // $1",
    "CleanDiv": "$0 // $1",
    "Mod": "$0 % $1",
    "PythonMod": "$0 % $1",
    "Max": "T.max($0, $1)",
    "Min": "T.min($0, $1)",
    "Abs": "T.max($0, -$0)",
    "Equality": "$0 == $1",
    "Unequality": "$0 != $1",
    "StrictLessThan": "$0 < $1",
    "LessThan": "$0 <= $1",
    "StrictGreaterThan": "$0 > $1",
    "GreaterThan": "$0 >= $1",
    "And": "$0 and $1",
    "Or": "$0 or $1",
    "Not": "not $0",
    "Identity": "$0",
    "ToFloat": "T.cast($0, 'float64')",
    "IntTrueDiv": "T.cast($0, 'float64') / T.cast($1, 'float64')",
    "FloatTrueDiv": "$0 / $1",
    "FloatPow": "T.pow($0, $1)",
    "OpaqueUnaryFn_sqrt": "T.sqrt(T.cast($0, 'float64'))",
    "TruncToInt": "T.cast($0, 'int64')",
    "FloorToInt": "T.cast(T.floor($0), 'int64')",
    "CeilToInt": "T.cast(T.ceil($0), 'int64')",
}


def formula_of(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


class Sizes(dict[Any, Any]):
    """The expression for each of PyTorch's symbols and formulas that is in scope."""

    def __missing__(self, formula: Any) -> Any:
        if formula.is_Integer:
            return IntImm("int64", int(formula))
        if formula in (sympy.true, sympy.false):
            return IntImm("bool", bool(formula))
        if formula.is_Number:
            return FloatImm("float64", float(formula))
        name = type(formula).__name__
        parts = [self[part] for part in formula.args]
        if name in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] > 0:
            name, parts = "Mul", [parts[0]] * int(formula.args[1])
        if name not in _FORMULAS:
            raise Unsupported(f"the value of {formula} cannot be worked out")
        if "$1" not in _FORMULAS[name]:
            return evaluate(_FORMULAS[name], *parts)
        return functools.reduce(functools.partial(evaluate, _FORMULAS[name]), parts)

    def of(self, number: Any) -> Any:
        """Gives a Python number if it is fixed, and else an expression."""
        if not isinstance(number, SYMBOLIC):
            return number
        return self[formula_of(number)]._plain()

    def knows(self, number: Any) -> bool:
        if not isinstance(number, SYMBOLIC):
            return True
        formula = formula_of(number)
        return formula in self or formula.free_symbols <= self.keys()

    def define(self, number: Any, value: Any) -> None:
        """Says what a number is. If that is `2 * n + 1`, this also says what `n` is."""
        formula = formula_of(number)
        unknown = formula.free_symbols - self.keys()
        self[formula] = value
        if len(unknown) == 1 and not formula.is_Symbol:
            (symbol,) = unknown
            offset, term = formula.as_independent(symbol, as_Add=True)
            if (term / symbol).is_Integer:
                self[symbol] = (value - self[offset]) // self[term / symbol]

    def declare(self, shape: Any) -> list[Any]:
        """Gives the dimensions of a tensor that comes from outside, with symbols for new ones."""
        for size in shape:
            if not self.knows(size):
                formula = formula_of(size)
                self.define(size, Symbol(formula.name if formula.is_Symbol else "size", "int64"))
        return [self.of(size) for size in shape]
