"""`tvm.arith`: the compiler's simplifier and prover for integer expressions."""

import enum
from dataclasses import dataclass
from typing import Any

from ..ir import Symbol, evaluate, invoke
from ._names import absent, alias


class ProofStrength(enum.IntEnum):
    DEFAULT = 0
    SYMBOLIC_BOUND = 1


@dataclass
class ConstIntBound:
    min_value: int
    max_value: int

    POS_INF = 2**63 - 1
    NEG_INF = -POS_INF


class Analyzer:
    """Knows what it is told about symbols, which may otherwise have any sign."""

    def __init__(self) -> None:
        self._ranges: dict[Symbol, list[Any]] = {}
        self._values: dict[Symbol, Any] = {}

    def _known(self, expr: Any) -> Any:
        return invoke("substitute", expr, list(self._values), list(self._values.values()))

    def _ask(self, function: str, expr: Any) -> Any:
        return invoke(function, self._known(expr), self._known(list(self._ranges.values())))

    def bind(self, var: Symbol, expr: Any, allow_override: bool = False) -> None:
        """Gives a symbol a value, or a range: anything with a `min` and an `extent`."""
        if hasattr(expr, "extent"):
            self.update(var, ConstIntBound(expr.min, expr.min + expr.extent - 1))
        else:
            self._values[var] = self._known(expr)

    def update(self, var: Symbol, info: ConstIntBound, override: bool = False) -> None:
        self._ranges[var] = [var, info.min_value, info.max_value]

    def simplify(self, expr: Any, steps: int = 2) -> Any:
        return self._ask("simplify", expr)

    rewrite_simplify = canonical_simplify = simplify

    def can_prove(self, expr: Any, strength: int = ProofStrength.DEFAULT) -> bool:
        return bool(self._ask("prove", expr))

    def can_prove_equal(self, lhs: Any, rhs: Any) -> bool:
        return self.can_prove(evaluate("$0 == $1", lhs, rhs))

    def const_int_bound(self, expr: Any) -> ConstIntBound:
        low, high = map(int, self._ask("bounds", expr))
        return ConstIntBound(max(low, ConstIntBound.NEG_INF), high)


alias(__name__, "analyzer")
__getattr__ = absent(__name__)
