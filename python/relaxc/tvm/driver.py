"""`tvm.compile`, `relax.build` and `tirx.build`, over relaxc's build."""

import platform
from collections.abc import Mapping
from typing import Any

from .. import _model
from .._module import Module
from ..ir import BaseFunc, Function, IRModule, PrimFunc, invoke
from ..ir.node import WrongType, WrongValue
from ..ir.targets import Target
from ._names import absent, alias
from ._pipelines import get_pipeline
from .runtime._module import SETTINGS, Executable

# LLVM's names for the processors that each of our targets serves.
_PROCESSORS = {
    "native": "native",
    "x86-64": "x86-64",
    "x86-64-v2": "x86-64-v2 nehalem westmere sandybridge ivybridge",
    "x86-64-v3": "x86-64-v3 core-avx2 haswell broadwell skylake znver1 znver2 znver3",
    "x86-64-v3-vnni": "alderlake raptorlake meteorlake",
    "x86-64-v4": "x86-64-v4 skylake-avx512",
    "x86-64-v4-vnni": "cascadelake icelake-server sapphirerapids znver4 znver5",
}


def _architecture(name: str) -> str:
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name.lower(), name.lower())


def _options(target: Target) -> dict[str, Any]:
    if target.kind.name in ("cuda", "opencl"):
        return {"target": target.kind.name, "cuda_arch": target.attrs.get("arch")}
    if target.kind.name not in ("llvm", "c"):
        raise WrongValue(f"relaxc builds for llvm, c, cuda and opencl, and not for {target.kind}")
    wanted = target.attrs.get("mtriple", platform.machine()).split("-")[0]
    if _architecture(wanted) != _architecture(platform.machine()):
        raise WrongValue(f"this machine is no {wanted}; use mod.export(path, target=..., cc=...)")
    processor = target.attrs.get("mcpu", "native")
    serving = (ours for ours, names in _PROCESSORS.items() if processor in names.split())
    return {"target": next(serving, "generic")}


def _with_entry_points(module: IRModule) -> IRModule:
    """TVM can call any function. Here one is made public if it would otherwise be dead."""
    functions = {var.name_hint: function for var, function in module.functions_items()}
    has_relax = any(isinstance(function, Function) for function in functions.values())
    called = {
        var.name_hint
        for name, function in functions.items()
        for var in invoke("globals", function)
        if var.name_hint != name
    }
    module = module.clone()
    for name, function in functions.items():
        if name in called or not isinstance(function, Function if has_relax else PrimFunc):
            continue
        if not function.attrs.keys() & {"global_symbol", "Primitive", "Composite", "Codegen"}:
            module[name] = function.with_attr("global_symbol", name)
    return module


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
    module = _with_entry_points(module if isinstance(module, IRModule) else IRModule.of(module))
    relax_pipeline = relax_pipeline or pipeline or "default"
    with Target(target or Target.current() or "llvm") as chosen:
        options = _options(chosen)
        step = relax_pipeline if callable(relax_pipeline) else get_pipeline(relax_pipeline)
        module = step(module)
        if callable(tir_pipeline):
            module = tir_pipeline(module)
    return Executable(_model.Model(_model.compile_library(module, options), SETTINGS))


def build_kernels(mod: Any, target: Any = None, pipeline: Any = None) -> Executable:
    """`tirx.build`: it leaves out the Relax functions, so that the kernels can be called."""
    if isinstance(mod, IRModule):
        kernels = {var: each for var, each in mod.functions_items() if isinstance(each, PrimFunc)}
        mod = IRModule(kernels, mod.attrs, mod.global_infos)
    return build(mod, target, tir_pipeline=pipeline)


compile = build
alias(__name__, "build_module")
__getattr__ = absent(__name__)
