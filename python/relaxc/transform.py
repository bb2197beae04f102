"""The passes, under TVM's names: `transform.FuseOps()(mod)`."""

import difflib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from . import _core
from ._context import Context, option_words
from ._module import Module
from ._pass_context import PassContext, PassInfo
from ._spelling import numbered_into, spell


class Pass:
    """A pass with its arguments, spelled as for `relaxc opt -p`. `$0` is the first of `values`."""

    def __init__(self, spelling: str, *values: Any) -> None:
        self.spelling = spelling
        self.values = values
        self.info = PassInfo(0, spelling.partition("(")[0].strip())

    def __call__(self, module: Module) -> Module:
        context = PassContext.current()
        optional = self.info.name not in context.required_pass
        if optional and not all(context._tell("should_run", module, self.info)):
            return module
        context._tell("run_before_pass", module, self.info)
        module = self._run(module, context)
        context._tell("run_after_pass", module, self.info)
        return module

    def _run(self, module: Module, context: PassContext) -> Module:
        return module.apply(self.spelling, *self.values)

    def __repr__(self) -> str:
        return self.spelling


class Sequential(Pass):
    """Applies passes, or any functions from a module to a module, in order."""

    def __init__(
        self,
        passes: Iterable[Callable[[Module], Module]] = (),
        opt_level: int = 0,
        name: str = "sequential",
        required: Iterable[str] | None = None,
        traceable: bool = False,
    ) -> None:
        self.passes = list(passes or ())
        self.name = name
        self.info = PassInfo(opt_level, name, list(required or ()), traceable)

    def _run(self, module: Module, context: PassContext) -> Module:
        for step in self.passes:
            if not isinstance(step, Pass) or context._enables(step.info):
                module = step(module)
        return module

    def __repr__(self) -> str:
        return f"Sequential({self.passes})"


def pipeline(**options: Any) -> Sequential:
    """Gives the passes that a build with these options applies."""
    spellings = Context().call(_core.pipeline, option_words(options))
    return Sequential(map(Pass, spellings.splitlines()))


def _constructor(name: str, signature: str, summary: str) -> Callable[..., Pass]:
    def construct(*args: Any, **keywords: Any) -> Pass:
        arrays: list[Any] = []
        name_array = numbered_into(arrays)
        spelled = [spell(value, name_array) for value in args]
        spelled += [f"{key}={spell(value, name_array)}" for key, value in keywords.items()]
        return Pass(f"{name}({', '.join(spelled)})", *arrays)

    construct.__name__ = construct.__qualname__ = name
    construct.__doc__ = f"{name}({signature})\n\n{summary}"
    return construct


_entries = itertools.takewhile(bool, map(_core.pass_at, itertools.count()))
PASSES = {entry[0]: _constructor(*entry) for entry in _entries if entry}
__all__ = ["PASSES", "Pass", "PassContext", "PassInfo", "Sequential", "pipeline"]


def __getattr__(name: str) -> Callable[..., Pass]:
    if name in PASSES:
        return PASSES[name]
    hint = "".join(
        f"; did you mean '{near}'?" for near in difflib.get_close_matches(name, PASSES, 1)
    )
    raise AttributeError(f"there is no pass named '{name}'{hint}")


def __dir__() -> list[str]:
    return [*__all__, *PASSES]
