"""Replacing the parts of a model before it is exported, as quantization does."""

from typing import Any

from ._containers import ModuleDict, ModuleList, ParameterDict, ParameterList
from ._effects import Effect
from ._module import Module
from ._tensor import Parameter

# The first class that fits a child names its method.
_METHODS = {
    ModuleDict: "visit_moduledict",
    ModuleList: "visit_modulelist",
    ParameterDict: "visit_parameterdict",
    ParameterList: "visit_parameterlist",
    Module: "visit_module",
    Effect: "visit_effect",
    Parameter: "visit_param",
}


class Mutator:
    """Each `visit_*` method gets a child and its dotted name, and gives what takes its place."""

    def visit(self, name: str, node: Any) -> Any:
        for key, child in node._named_children() if isinstance(node, Module) else ():
            method = next(each for kind, each in _METHODS.items() if isinstance(child, kind))
            path = f"{name}.{key}" if name else str(key)
            node._replace_child(key, getattr(self, method)(path, child))
        return node

    def _descend(self, name: str, node: Any) -> Any:
        return self.visit(name, node)

    visit_module = visit_effect = visit_param = _descend
    visit_moduledict = visit_modulelist = visit_parameterdict = visit_parameterlist = _descend
