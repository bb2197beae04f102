"""Offloading by pattern objects, to back ends that are written in Python."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ....ir import Function, IRModule, WrongType, WrongValue, invoke
from ....ir.passes import ModulePass
from ....transform import PASSES, Pass, PassContext, PassInfo
from ...runtime._functions import get_global_func, register_global_func
from ..dpl import DFPattern
from ..dpl._table import Table
from ..dpl.rewrite import normal_form, stretches_of

_serials = itertools.count()


@dataclasses.dataclass
class PatternCheckContext:
    """What a check function is shown of a match."""

    matched_expr: Any
    annotated_expr: Mapping[str, Any]
    matched_bindings: Mapping[Any, Any]
    var_usages: Mapping[Any, Sequence[Any]]
    value_to_bound_var: Mapping[Any, Any]


@dataclasses.dataclass
class FusionPattern:
    """`check` may refuse a match, and `attrs_getter` gives attributes for its composite."""

    name: str
    pattern: DFPattern
    annotation_patterns: Mapping[str, DFPattern] | None = None
    check: Callable[[PatternCheckContext], Any] | None = None
    attrs_getter: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.pattern, DFPattern):
            raise WrongType("a FusionPattern starts with a name and a pattern")
        self.annotation_patterns = dict(self.annotation_patterns or {})


def as_fusion_pattern(given: Any) -> FusionPattern:
    if not isinstance(given, FusionPattern | tuple | list):
        raise WrongValue(f"expected a FusionPattern or a tuple of its fields, not {given!r}")
    return given if isinstance(given, FusionPattern) else FusionPattern(*given)


class _Judge:
    """Puts the matches in one function to the patterns' check functions."""

    def __init__(self, module: IRModule, name: str) -> None:
        self._stretches = stretches_of(module, name)
        self._values = {each.var: each.value for run in self._stretches for each in run}
        self._variables = {value: var for var, value in self._values.items()}
        self._users = collections.defaultdict(list)
        for var, value in self._values.items():
            for used in invoke("free_variables", value):
                self._users[used].append(var)

    def approvals(self, fusion: FusionPattern, table: Table) -> Iterable[Any]:
        for bindings in self._stretches:
            for root, match, members in invoke("match_bindings", table.rows, bindings, False):
                found, wanted = table.read(match), fusion.annotation_patterns or {}
                annotated = {name: found[each] for name, each in wanted.items() if each in found}
                matched = {var: self._values[var] for var in members}
                # Equal calls are one object, so the match's own variables go first.
                own = {value: var for var, value in reversed(matched.items())}
                variables = collections.ChainMap(own, self._variables)
                context = PatternCheckContext(
                    self._values[root], annotated, matched, self._users, variables
                )
                if fusion.check is None or fusion.check(context):
                    attrs = fusion.attrs_getter(annotated) if fusion.attrs_getter else {}
                    yield [root, match, dict(attrs)]


def _is_text(given: Any) -> bool:
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    return isinstance(given[1] if is_pair else given, str)


def FuseOpsByPattern(
    patterns: Any,
    bind_constants: bool = True,
    annotate_codegen: bool = False,
    entry_functions: Sequence[str] | None = None,
) -> Pass:
    """Makes a composite function of each match. Patterns in text may be mixed with objects."""
    given = [patterns] if isinstance(patterns, str) else list(patterns)
    fusions = [each if _is_text(each) else as_fusion_pattern(each) for each in given]

    def run(module: IRModule, context: PassContext) -> Any:
        module = normal_form(module)
        judges: list[_Judge] = []

        def lowered(fusion: FusionPattern) -> list[Any]:
            table = Table([fusion.pattern])
            if fusion.check is None and fusion.attrs_getter is None:
                return [fusion.name, table.rows, None]
            if not judges:
                judges.extend(_Judge(module, name) for name in entry_functions or _open(module))
            approvals = [row for judge in judges for row in judge.approvals(fusion, table)]
            return [fusion.name, table.rows, approvals]

        rows = [lowered(each) if isinstance(each, FusionPattern) else each for each in fusions]
        flags = bool(bind_constants), bool(annotate_codegen)
        return module.apply("FuseOpsByPattern($0, $1, $2, $3)", rows, *flags, entry_functions)

    return ModulePass(run, PassInfo(0, "FuseOpsByPattern"))


def _open(module: IRModule) -> list[str]:
    """Gives the Relax functions that are no composite or region yet."""
    return [
        name
        for name, each in module._functions.items()
        if isinstance(each, Function) and not {"Primitive", "Composite", "Codegen"} & {*each.attrs}
    ]


def RunCodegen(
    target_options: Mapping[str, Mapping[str, Any]] | None = None,
    entry_functions: Sequence[str] | None = None,
) -> Pass:
    """Hands regions to the global function "relax.ext.<back end>", if there is one.

    That takes a list of regions, the back end's options and an empty dict. For each region it
    gives a callable, something that maps the region's name to one, or None to decline.
    """

    def run(module: IRModule, context: PassContext) -> Any:
        entries = [module[name] for name in entry_functions or ()]
        called = {var.name_hint for var in invoke("globals", entries)}
        regions = collections.defaultdict(list)
        for name, function in sorted(module._functions.items()):
            if "Codegen" in function.attrs and (not entries or name in called):
                regions[function.attrs["Codegen"]].append(name)
        hosted: dict[str, str] = {}
        for backend, names in regions.items():
            if compile_ := get_global_func(f"relax.ext.{backend}", allow_missing=True):
                options = dict((target_options or {}).get(backend, {}))
                results = list(compile_([module[name] for name in names], options, {}))
                if len(results) != len(names):
                    raise WrongValue(f"relax.ext.{backend} must give one result for each region")
                pairs = zip(names, results, strict=True)
                hosted |= {name: _host(name, each) for name, each in pairs if each is not None}
        return module.apply("RunCodegen(None, $0, $1)", entry_functions, hosted)

    return ModulePass(run, PassInfo(0, "RunCodegen"))


def _host(name: str, compiled: Any) -> str:
    """Registers a region's code. Regions of other modules may have the same name."""
    symbol = f"{name}.{next(_serials)}"
    register_global_func(symbol, compiled[name] if hasattr(compiled, "__getitem__") else compiled)
    return symbol
