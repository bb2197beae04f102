"""The passes that take Python functions or variables, or have other defaults under TVM's names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....ir import BlockBuilder, Call, Function, IndexMap, IRModule, Op, Type, Var, invoke
from ....ir.mutator import PyExprMutator
from ....ir.node import WrongValue
from ....ir.passes import ModulePass
from ....transform import PASSES, Pass, PassInfo

Legalizer = Callable[[BlockBuilder, Call], Any]


def _prepared(name: str, run: Callable[[IRModule], IRModule]) -> Pass:
    return ModulePass(lambda module, context: run(module), PassInfo(0, name))


def UpdateParamType(ty_func: Callable[[Var], Type | None] | Mapping[str, Type]) -> Pass:
    """Gives each parameter the type that `ty_func` returns for it, unless that is None."""
    if not callable(ty_func):
        return PASSES["UpdateParamType"](ty_func)

    def run(module: IRModule) -> Any:
        functions = [each for each in module.functions.values() if isinstance(each, Function)]
        asked = [(param, ty_func(param)) for each in functions for param in each.params]
        return module.apply("UpdateParamType($0)", [pair for pair in asked if pair[1] is not None])

    return _prepared("UpdateParamType", run)


def AlterOpImpl(
    op_impl_map: Mapping[str, Any], op_buffer_transforms: Mapping[str, Sequence[Any]]
) -> Pass:
    """Replaces the kernels with these values of "operator_name". A layout may be a function."""
    layouts = {
        name: [IndexMap.from_func(each) if callable(each) else each for each in maps]
        for name, maps in op_buffer_transforms.items()
    }
    return PASSES["AlterOpImpl"](op_impl_map, layouts)


class _Legalizing(PyExprMutator):
    def __init__(self, module: IRModule, legalizers: Mapping[str, Legalizer]) -> None:
        super().__init__(module)
        self.legalizers = legalizers

    def visit_call_(self, op: Call) -> Any:
        call = self.visit_expr_post_order(op)
        legalize = self.legalizers.get(call.op.name) if isinstance(call.op, Op) else None
        return legalize(self.builder_, call) if legalize else call


def LegalizeOps(
    customize_legalize_map: Mapping[str, Legalizer] | None = None,
    skip_ops: Sequence[str] | None = None,
    enable_warning: bool = False,
) -> Pass:
    """Turns operators into kernels. The map's functions come before the built-in definitions."""
    if not customize_legalize_map:
        return PASSES["LegalizeOps"](None, skip_ops)
    legalizers = {
        Op.get(name).name: legalize
        for name, legalize in customize_legalize_map.items()
        if name not in (skip_ops or ())
    }

    def run(module: IRModule) -> IRModule:
        mutator = _Legalizing(module, legalizers)
        for var, function in module.functions_items():
            if isinstance(function, Function):
                mutator.builder_.update_func(var, mutator.visit_expr(function))
        return mutator.builder_.get().apply("LegalizeOps(None, $0)", skip_ops or [])

    return _prepared("LegalizeOps", run)


def FoldBatchnormToConv2D(fold_training: bool = True) -> Pass:
    """As in TVM, takes every norm to be for inference: `training=True` is only its default."""
    return PASSES["FoldBatchnormToConv2D"](fold_training)


def _has_names_only(keyed: Mapping[Any, Any]) -> bool:
    return all(isinstance(key, str) for key in keyed)


def BindParams(func_name: str, params: Mapping[str | Var, Any]) -> Pass:
    """Replaces parameters by constants. A key is a parameter or its name."""
    if _has_names_only(params):
        return PASSES["BindParams"](func_name, params)

    def run(module: IRModule) -> IRModule:
        module[func_name] = module[func_name].bind_params(params)
        module.verify()
        return module

    return _prepared("BindParams", run)


def BindSymbolicVars(binding_map: Mapping[str | Var, Any], func_name: str | None = None) -> Pass:
    """Gives symbolic dimensions sizes. A key is a symbol or its name."""
    if _has_names_only(binding_map):
        return PASSES["BindSymbolicVars"](binding_map, func_name)

    def run(module: IRModule) -> IRModule:
        unused = set(binding_map)
        for var in [func_name] if func_name else module.get_global_vars():
            symbols = invoke("symbols", module[var]) if isinstance(module[var], Function) else []
            known = {*symbols, *(symbol.name for symbol in symbols)}
            if own := {key: size for key, size in binding_map.items() if key in known}:
                module[var] = module[var].bind_symbolic_vars(own)
            unused -= known
        if unused:
            raise WrongValue(f"there is no symbolic dimension {sorted(map(str, unused))[0]}")
        module.verify()
        return module

    return _prepared("BindSymbolicVars", run)
