"""`relax.binding_rewrite`: editing one dataflow block of a function."""

from collections.abc import Iterable
from typing import Any

from ...ir import (
    Binding,
    BlockBuilder,
    DataflowBlock,
    DataflowVar,
    Function,
    IRModule,
    Var,
    VarBinding,
    WrongValue,
    invoke,
)
from ...ir.functions import bind
from ...ir.passes import map_dataflow_blocks
from .._names import absent
from .analysis import all_vars, free_vars, remove_all_unused, udchain


class DataflowBlockRewrite:
    """Collects changes to a block. The block and the function that are given stay as they are."""

    def __init__(self, dfb: DataflowBlock, root_fn: Function) -> None:
        self._old_block = self._block = dfb
        self._old_function = self._function = root_fn
        self._names = BlockBuilder()
        for name in {var.name_hint for var in all_vars(root_fn)}:
            self._names.get_unique_name(name)
        self._replaced: dict[Var, Var] = {}

    def _set(self, bindings: Iterable[Binding]) -> None:
        self._block = DataflowBlock(bindings)
        found = []

        def edit(block: DataflowBlock) -> DataflowBlock:
            if block.bindings != self._old_block.bindings:
                return block
            found.append(block)
            return self._block

        function = map_dataflow_blocks(self._old_function, edit, self._in_uses)
        if not found:
            raise WrongValue("the block is not one of this function's")
        self._function = function

    def _in_uses(self, value: Any) -> Any:
        if not self._replaced:
            return value
        return invoke("substitute", value, list(self._replaced), list(self._replaced.values()))

    def replace_all_uses(self, old_var: Var, new_var: Var) -> None:
        known = set(all_vars(self._function))
        for var in (old_var, new_var):
            if var not in known:
                raise WrongValue(f"Cannot find '{var.name_hint}' in the function")
        earlier = {old: new_var if new is old_var else new for old, new in self._replaced.items()}
        self._replaced = {old_var: new_var} | earlier
        self._set(
            bind(each.var, invoke("substitute", each._value, [old_var], [new_var]), True)
            for each in self._block.bindings
        )

    def add_binding(self, binding: Binding) -> None:
        """Adds a binding after the last of those that it uses."""
        needed, bindings = set(free_vars(binding._value)), self._block.bindings
        at = max((at + 1 for at, each in enumerate(bindings) if each.var in needed), default=0)
        self._set([*bindings[: at or len(bindings)], binding, *bindings[at or len(bindings) :]])

    def add(self, expr: Any, name: str | None = None, is_dfvar: bool = False) -> None:
        name = name or self._names.get_unique_name("tmp")
        self.add_binding(VarBinding((DataflowVar if is_dfvar else Var)(name, expr.ty), expr))

    def remove_unused(self, var: Var, allow_undef: bool = False) -> None:
        kept = [each for each in self._block.bindings if each.var is not var]
        if len(kept) == len(self._block.bindings):
            if allow_undef:
                return
            raise WrongValue(f"the block does not define '{var.name_hint}'")
        users = udchain(self._function)[var]
        if users or any(each is var for each in free_vars(self._function.body.body)):
            reason = f"is used by {len(users)} vars" if users else "is the function's result"
            raise WrongValue(f"'{var.name_hint}' {reason}, so it cannot be removed")
        self._set(kept)

    def remove_all_unused(self) -> None:
        """Removes the block's bindings that nothing needs."""
        needed = {each.var for each in invoke("bindings", remove_all_unused(self._function))}
        self._set(each for each in self._block.bindings if each.var in needed)

    def mutated_dfb(self) -> DataflowBlock:
        return self._block

    def mutated_root_fn(self) -> Function:
        return self._function

    def mutate_irmodule(self, irmodule: IRModule) -> IRModule:
        """Gives a module in which the edited function takes the place of the original."""
        result = irmodule.clone()
        for var, function in irmodule.functions_items():
            if function is self._old_function:
                result[var] = self._function
        return result


__getattr__ = absent(__name__)
