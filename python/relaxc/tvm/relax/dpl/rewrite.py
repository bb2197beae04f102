"""Rewriting in rounds: the compiler lists matches, Python gives their replacements, and the
compiler puts those in place and tidies up, until nothing changes."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ....ir import (
    Call,
    Function,
    IRModule,
    Node,
    Op,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    WrongType,
    WrongValue,
    invoke,
    make,
    structural_equal,
)
from ....ir.expressions import as_expr
from ....ir.functions import BindKind
from ....ir.node import KINDS
from ....transform import Pass, PassContext, PassInfo
from ._table import Table
from .context import PatternContext
from .pattern import (
    CallPattern,
    DFPattern,
    ExprPattern,
    ExternFuncPattern,
    OrPattern,
    TupleGetItemPattern,
    TuplePattern,
    wildcard,
)

# A rewriter may take one round for each binding, and this many more.
_SPARE_ROUNDS = 100

Replacement = tuple[Any, Any]  # a variable and its new value, or a list of them and a tuple
Rewriter = Callable[[Any, dict[DFPattern, Any]], Any]
Finder = Callable[[list[Any]], Iterable[Replacement]]


def normal_form(module: IRModule) -> IRModule:
    return module.apply("Normalize")


def stretches_of(module: IRModule, name: str) -> list[list[Any]]:
    module._link(module[name])  # so that the types of calls are this module's
    return list(invoke("stretches", module, name))


def _reached(node: Any, find: Callable[[Any], Any]) -> dict[str, Any]:
    """Gives the functions that a node calls, directly or not. `find` gives None to pass one by."""
    found: dict[str, Any] = {}
    waiting = [node]
    while waiting:
        for var in invoke("globals", waiting.pop()):
            if var.name_hint not in found and (function := find(var)) is not None:
                found[var.name_hint] = function
                waiting.append(function)
    return found


def _unused_name(name: str, taken: Any) -> str:
    result, count = name, 0
    while result in taken:
        count += 1
        result = f"{name}_{count}"
    return result


def _converge(module: IRModule, name: str, find: Finder) -> None:
    stretches = stretches_of(module, name)
    for _ in range(sum(map(len, stretches)) + _SPARE_ROUNDS):
        replacements = [pair for bindings in stretches for pair in find(bindings)]
        if not replacements:
            return
        for callee, function in _reached(replacements, lambda var: var._function).items():
            module._functions.setdefault(callee, function)
        rewritten = invoke("replace_values", module, name, replacements)
        if structural_equal(rewritten, module[name]):
            return
        module[name] = rewritten
        stretches = stretches_of(module, name)
    raise WrongValue(f"rewriting '{name}' does not end: the pattern matches its own replacements")


def _rewrite_alone(function: Function, find: Finder) -> Any:
    if not isinstance(function, Function):
        raise WrongType(f"expected a Relax function, not a {type(function).__name__}")
    module = IRModule(_reached(function, lambda var: var._function))
    name = function.attrs.get("global_symbol") or _unused_name("function", module)
    module[name] = function
    if devices := invoke("mentioned_devices", module):
        module.update_global_info("vdevice", devices)
    module = normal_form(module)
    _converge(module, name, find)
    return module[name]


@dataclasses.dataclass
class _Rule:
    pattern: DFPattern
    rewrite: Rewriter
    wholes: tuple[DFPattern, ...] = ()  # the `p | q` of which `pattern` is an alternative

    def alternatives(self) -> Iterator["_Rule"]:
        """If the rewriter declines one alternative's match, the next one has its chance."""
        if isinstance(self.pattern, OrPattern):
            for side in self.pattern._parts():
                yield from _Rule(side, self.rewrite, (*self.wholes, self.pattern)).alternatives()
        else:
            yield self

    def find(self, bindings: list[Any], claimed: set[Any]) -> Iterator[Replacement]:
        table = Table([self.pattern])
        values = {binding.var: binding._value for binding in bindings}
        is_tuple = isinstance(self.pattern, TuplePattern) and len(self.pattern) > 0
        if is_tuple:
            matches = invoke("match_tuples", table.rows, bindings)
        else:
            matches = invoke("match_bindings", table.rows, bindings, True)
        for target, match, *_ in matches:
            targets = target if is_tuple else [target]
            if not claimed.isdisjoint(targets):
                continue
            old = Tuple([values[var] for var in targets]) if is_tuple else values[target]
            whole = dict.fromkeys((*self.wholes, self.pattern), old)
            new = self.rewrite(old, table.read(match) | whole)
            if new is not None and (new := as_expr(new)) is not old and new is not target:
                claimed.update(targets)
                yield target, new


def _finder(rules: Iterable[_Rule]) -> Finder:
    alternatives = [each for rule in rules for each in rule.alternatives()]

    def find(bindings: list[Any]) -> list[Replacement]:
        claimed: set[Any] = set()
        return [pair for rule in alternatives for pair in rule.find(bindings, claimed)]

    return find


def rewrite_call(pattern: DFPattern, rewriter: Rewriter, func: Function) -> Any:
    """Replaces each match by `rewriter(value, matches)`, which may give `value` to decline."""
    return _rewrite_alone(func, _finder([_Rule(pattern, rewriter)]))


def rewrite_bindings(ctx: PatternContext, rewriter: Callable[..., Any], func: Function) -> Any:
    """For a match in a dataflow block, `rewriter(matches, values)` gives variables new values."""

    def find(bindings: list[Any]) -> list[Replacement]:
        values = {binding.var: binding.value for binding in bindings}
        for matches in ctx._matches(bindings) if bindings[0]._integer != BindKind.PLAIN else ():
            given = [(var, as_expr(new)) for var, new in (rewriter(matches, values) or {}).items()]
            if changed := [(v, new) for v, new in given if new not in (v, values.get(v))]:
                return changed
        return []

    return _rewrite_alone(func, find)


class PatternMatchingRewriter(Pass):
    """Rewrites a function or a module. `a | b` applies both, and `a` where both match."""

    info = PassInfo(0, "PatternMatchingRewriter")

    @staticmethod
    def from_pattern(pattern: DFPattern, func: Rewriter) -> "PatternMatchingRewriter":
        return ExprPatternRewriter(pattern, func)

    @staticmethod
    def from_module(mod: IRModule) -> "PatternMatchingRewriter":
        """Takes the functions "pattern" and "replacement", and private ones that they call."""
        return _ModuleRewriter(mod)

    def _rules(self, helpers: dict[str, Any], module: IRModule) -> list[_Rule]:
        """Adds to `helpers` the functions that the rules may call, under names that are new."""
        raise NotImplementedError

    def __call__(self, obj: Any) -> Any:
        if not isinstance(obj, Node):
            return super().__call__(obj)
        helpers: dict[str, Any] = {}
        callees = IRModule(_reached(obj, lambda var: var._function))
        find = _finder(self._rules(helpers, callees))

        def find_without_helpers(bindings: list[Any]) -> list[Replacement]:
            found = list(find(bindings))
            if needed := _reached(found, lambda var: helpers.get(var.name_hint)):
                raise WrongValue(f"the replacement calls {list(needed)}, so rewrite a whole module")
            return found

        return _rewrite_alone(obj, find_without_helpers)  # type: ignore[arg-type]

    def _run(self, module: Any, context: PassContext) -> IRModule:
        result = normal_form(module if isinstance(module, IRModule) else IRModule.of(module))
        names = [name for name, each in result._functions.items() if isinstance(each, Function)]
        helpers: dict[str, Any] = {}
        find = _finder(self._rules(helpers, result))
        result.update(helpers)
        for name in names:
            _converge(result, name, find)
        needed = _reached([result[name] for name in names], lambda var: helpers.get(var.name_hint))
        for name in helpers.keys() - needed.keys():
            del result[name]
        return result

    def __or__(self, other: "PatternMatchingRewriter") -> "PatternMatchingRewriter":
        return OrRewriter(self, other)

    def __repr__(self) -> str:
        return self.info.name


class ExprPatternRewriter(PatternMatchingRewriter):
    def __init__(self, pattern: DFPattern, func: Rewriter) -> None:
        self.pattern, self.func = pattern, func

    def _rules(self, helpers: dict[str, Any], module: IRModule) -> list[_Rule]:
        return [_Rule(self.pattern, self.func)]


class OrRewriter(PatternMatchingRewriter):
    def __init__(self, lhs: PatternMatchingRewriter, rhs: PatternMatchingRewriter) -> None:
        self.lhs, self.rhs = lhs, rhs

    def _rules(self, helpers: dict[str, Any], module: IRModule) -> list[_Rule]:
        return self.lhs._rules(helpers, module) + self.rhs._rules(helpers, module)


def _pattern_of(e: Any, known: dict[Any, DFPattern]) -> DFPattern:
    """Gives the pattern that a value of a "pattern" function spells."""
    if e in known:
        return known[e]
    if isinstance(e, Tuple):
        return TuplePattern([_pattern_of(field, known) for field in e.fields])
    if isinstance(e, TupleGetItem):
        return TupleGetItemPattern(_pattern_of(e.tuple_value, known), e.index)
    if isinstance(e, Call):
        args = [_pattern_of(arg, known) for arg in e.args]
        call = CallPattern(_pattern_of(e.op, known), args, add_constraint=False)
        typed = call.has_ty(e.ty) if e.ty_args else call
        return typed.has_attr(e.attrs) if e.attrs else typed
    if e._kind in ("BRANCH", "FUNC", "MATCH_CAST"):
        raise WrongValue(f"a pattern is made of calls, tuples and items, not of {e}")
    if isinstance(e, ShapeExpr):
        return wildcard().has_ty(e.ty)
    return wildcard().has_ty(e) if "SCALAR" in KINDS[e._kind][1] else ExprPattern(e)


class _ModuleRewriter(PatternMatchingRewriter):
    def __init__(self, module: IRModule) -> None:
        module = normal_form(module)
        self._helpers: dict[str, Any] = dict(module._functions)
        for name in ("pattern", "replacement"):
            if not isinstance(module[name], Function):
                raise WrongType(f"a rewriter's '{name}' must be a Relax function")
        before, self._replacement = self._helpers.pop("pattern"), self._helpers.pop("replacement")
        signatures = [[param.ty for param in each.params] for each in (before, self._replacement)]
        if not structural_equal(signatures[0], signatures[1], map_free_vars=True):
            raise WrongValue(
                "a pattern and its replacement must have the same signature, "
                f"not {signatures[0]} and {signatures[1]}"
            )
        for name, function in self._helpers.items():
            if "global_symbol" in function.attrs:
                raise WrongValue(f"a rewriter adds private functions; '{name}' is publicly exposed")
        self._params: list[DFPattern] = [
            wildcard().has_ty(param if param._kind == "SYM" else param.ty)
            for param in before.params
        ]
        known = dict(zip(before.params, self._params, strict=True))
        for binding in before.body._bindings:
            known[binding.var] = _pattern_of(binding._value, known)
        self._pattern = _pattern_of(before.body.body, known)
        used = Table([self._pattern]).numbers
        if unused := [param for param in before.params if known[param] not in used]:
            raise WrongValue(f"the pattern's result does not depend on '{unused[0].name}'")

    def _rules(self, helpers: dict[str, Any], module: IRModule) -> list[_Rule]:
        names: dict[str, str] = {}
        for name in self._helpers:
            names[name] = _unused_name(name, {*module._functions, *helpers, *names.values()})
        for name, function in self._helpers.items():
            helpers[names[name]] = invoke("rename_globals", function, names)
        replacement = invoke("rename_globals", self._replacement, names)

        def rewrite(value: Any, matches: dict[DFPattern, Any]) -> Any:
            return make("CALL", replacement, [matches[param] for param in self._params])

        return [_Rule(self._pattern, rewrite)]
