"""Passes that are written in Python, and TVM's decorators that make them."""

from collections.abc import Callable, Iterable
from typing import Any

from .._module import Module
from ..transform import Pass, PassContext, PassInfo
from .functions import DataflowBlock, Function, If, PrimFunc, SeqExpr, bind
from .module import IRModule
from .node import WrongType


class PythonPass(Pass):
    """A pass that calls a function on each `_unit` of a module, which that function gives anew."""

    _unit: type
    _method: str  # that stands for the function when a class is decorated

    def __init__(self, transform: Callable[..., Any], info: PassInfo) -> None:
        self._transform = transform
        self.info = info

    def _run(self, module: Module, context: PassContext) -> Module:
        if not isinstance(module, Module):
            raise WrongType(f"{self} takes a module, not a {type(module).__name__}")
        own = module.clone() if isinstance(module, IRModule) else IRModule.of(module)
        return self._run_on_copy(own, context)

    def _run_on_copy(self, module: IRModule, context: PassContext) -> Module:
        result = module.clone()
        for var, function in module.functions_items():
            result[var] = self._function(function, module, context)
        return result

    def _function(self, function: Any, module: IRModule, context: PassContext) -> Any:
        is_unit = isinstance(function, self._unit)
        return self._call(function, module, context) if is_unit else function

    def _call(self, *arguments: Any) -> Any:
        result = self._transform(*arguments)
        if not isinstance(result, self._unit):
            wanted, given = self._unit.__name__, type(result).__name__
            raise WrongType(f"the pass {self} must give a {wanted}, not a {given}")
        return result

    def __repr__(self) -> str:
        return self.info.name

    @classmethod
    def decorator(
        cls,
        pass_func: Any = None,
        opt_level: int | None = None,
        name: str | None = None,
        required: Iterable[str] | None = None,
        traceable: bool = False,
    ) -> Any:
        """Makes a pass of a function, or a class of passes of a class."""
        if opt_level is None:
            raise ValueError("a pass needs an opt_level")

        def decorate(given: Any) -> Any:
            info = PassInfo(opt_level, name or given.__name__, list(required or ()), traceable)
            return cls._wrap(given, info) if isinstance(given, type) else cls(given, info)

        return decorate if pass_func is None else decorate(pass_func)

    @classmethod
    def _wrap(cls, written: type, info: PassInfo) -> type:
        def initialize(self: Any, *args: Any, **keywords: Any) -> None:
            self._inner = written(*args, **keywords)
            cls.__init__(self, getattr(self._inner, cls._method), info)

        def forward(self: Any, name: str) -> Any:
            return getattr(object.__getattribute__(self, "_inner"), name)

        members = {"__init__": initialize, "__getattr__": forward}
        described = {"__doc__": written.__doc__, "__module__": written.__module__}
        return type(written.__name__, (cls,), members | described)


class ModulePass(PythonPass):
    _unit, _method = Module, "transform_module"

    def _run_on_copy(self, module: IRModule, context: PassContext) -> Any:
        return self._call(module, context)


class FunctionPass(PythonPass):
    _unit, _method = Function, "transform_function"


class PrimFuncPass(PythonPass):
    _unit, _method = PrimFunc, "transform_function"


class DataflowBlockPass(PythonPass):
    _unit, _method = DataflowBlock, "transform_dataflowblock"

    def _function(self, function: Any, module: IRModule, context: PassContext) -> Any:
        return map_dataflow_blocks(function, lambda block: self._call(block, module, context))


def map_dataflow_blocks(
    value: Any, edit: Callable[[Any], Any], edit_rest: Callable[[Any], Any] = lambda e: e
) -> Any:
    """Edits the dataflow blocks of every scope, and the values outside the edited ones."""

    def in_value(e: Any) -> Any:
        if isinstance(e, Function):
            return Function(e.params, in_value(e.body), e.ret_ty, e.is_pure, e._attrs)
        if isinstance(e, If):
            return If(edit_rest(e.cond), in_value(e.true_branch), in_value(e.false_branch))
        if isinstance(e, SeqExpr):
            blocks = [in_block(block) for block in e.blocks]
            return SeqExpr([block for block in blocks if block.bindings], in_value(e.body))
        return edit_rest(e)

    def in_block(block: Any) -> Any:
        dataflow = isinstance(block, DataflowBlock)
        edited = edit(block) if dataflow else block
        if edited is not block:
            return edited
        return type(block)(bind(b.var, in_value(b._value), dataflow) for b in block.bindings)

    return in_value(value)
