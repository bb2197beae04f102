"""`tvm.compile`, `relax.build` and `tirx.build`, which are one build."""

from collections.abc import Mapping
from typing import Any

from .. import _model
from .._module import Module
from ..ir import BaseFunc, IRModule
from ..ir.node import WrongType, WrongValue
from ..ir.targets import Target
from ._names import absent, alias
from .runtime._module import SETTINGS, Executable

_TARGET_OF_KIND = {"llvm": "native", "c": "native", "cuda": "cuda", "opencl": "opencl"}


def _options(target: Target) -> dict[str, Any]:
    if target.kind.name not in _TARGET_OF_KIND:
        raise WrongValue(f"relaxc builds for {list(_TARGET_OF_KIND)}, and not for {target.kind}")
    return {"target": _TARGET_OF_KIND[target.kind.name], "cuda_arch": target.attrs.get("arch")}


def build(
    mod: Any,
    target: Any = None,
    params: Mapping[str, Any] | None = None,
    relax_pipeline: Any = None,
    tir_pipeline: Any = None,
    exec_mode: str = "bytecode",
    *,
    pipeline: Any = None,
    system_lib: bool | None = None,
) -> Executable:
    """Builds a module or one function. A pipeline, if given, runs before the compiler's own."""
    if not isinstance(mod, Module | BaseFunc):
        raise WrongType(f"expected a module or a function to build, not a {type(mod).__name__}")
    module = IRModule.from_expr(mod) if isinstance(mod, BaseFunc) else mod
    with Target(target or Target.current() or "llvm") as chosen:
        for step in (relax_pipeline or pipeline, tir_pipeline):
            if callable(step):
                module = step(module)
    return Executable(_model.Model(_model.compile_library(module, _options(chosen)), SETTINGS))


compile = build  # noqa: A001
alias(__name__, "build_module")
__getattr__ = absent(__name__)
