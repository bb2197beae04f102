"""`dlight`. Its own rules leave a kernel to the build's schedules; a user's rules are applied."""

import types
from collections.abc import Callable
from typing import Any

from ...ir import PrimFunc
from ...ir.passes import ModulePass
from ...ir.targets import Target
from ...transform import Pass, PassInfo
from .._names import absent, alias


class ScheduleRule:
    def apply(self, func: PrimFunc, target: Any, tunable: bool) -> Any:
        """Gives a schedule of the kernel, a list of one, or None to leave it to the next rule."""
        raise NotImplementedError

    def is_target_available(self, target: Any) -> bool:
        return True

    @staticmethod
    def from_callable(name: str) -> Callable[[Callable[..., Any]], Any]:
        return lambda apply: type(name, (ScheduleRule,), {"apply": staticmethod(apply)})()


class _Automatic(ScheduleRule):
    def __init__(self, *unused: Any, **options: Any) -> None:
        pass

    def apply(self, func: PrimFunc, target: Any, tunable: bool) -> None:
        return None


def _rules(module: str, names: str) -> types.ModuleType:
    rules = types.ModuleType(f"{__name__}.{module}")
    vars(rules).update({name: type(name, (_Automatic,), {}) for name in names.split()})
    alias(__name__, module, rules)
    return rules


gpu = _rules(
    "gpu", "Fallback GEMV GeneralReduction LowBatchGEMV Matmul Reduction RMSNorm Transpose"
)
cpu = _rules("cpu", "GEMV Reduction")


def ApplyDefaultSchedule(*rules: ScheduleRule) -> Pass:
    def first_schedule(kernel: PrimFunc) -> Any:
        for rule in rules:
            made = rule.apply(kernel, kernel.attrs.get("target") or Target.current(), False)
            if made is not None:
                return made[0] if isinstance(made, list) else made
        return None

    def run(module: Any, context: Any) -> Any:
        module = module.clone()
        for var, kernel in module.functions_items():
            if not isinstance(kernel, PrimFunc) or kernel.attrs.get("tirx.is_scheduled"):
                continue
            made = first_schedule(kernel)
            if made is not None and made.mod["main"] is not kernel:
                module[var] = made.mod["main"].with_attr("tirx.is_scheduled", True)
        return module

    return ModulePass(run, PassInfo(0, "ApplyDefaultSchedule"))


alias(__name__, "base base.schedule_rule")
schedule_rule = globals()["base"]
__getattr__ = absent(__name__)
