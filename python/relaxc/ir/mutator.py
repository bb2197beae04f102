"""TVM's PyExprMutator. It keeps the books; the compiler normalizes and infers."""

import operator
from collections.abc import Sequence
from typing import Any

from .builder import BlockBuilder
from .expressions import (
    Call,
    Constant,
    DataflowVar,
    DataTypeImm,
    Expr,
    GlobalVar,
    Op,
    ShapeExpr,
    StringImm,
    Tuple,
    TupleGetItem,
    Var,
)
from .functions import (
    BindingBlock,
    DataflowBlock,
    Function,
    If,
    MatchCast,
    SeqExpr,
    as_seq,
    bind,
)
from .module import IRModule
from .node import Node, WrongType, invoke, make
from .scalars import FloatImm, IntImm, PrimExpr
from .types import FuncType, ShapeType, TensorType, TupleType, Type
from .visitor import BINDING_STEPS, EXPR_HOOKS, ExprFunctor, overridden

# The hooks that can change a part of a type.
_SHAPE_HOOKS = {"visit_expr", "visit_var_", "visit_shape_expr_", "visit_prim_value_"}
# The hooks that can see a call or a part of one that has no scope.
_CALL_HOOKS = {*EXPR_HOOKS.values()} - {"visit_function_", "visit_seq_expr_", "visit_if_"}
# What a call may hold that has no parts of its own to visit.
_LEAVES = (Var, DataflowVar, Constant, GlobalVar, StringImm, DataTypeImm, IntImm, FloatImm, Op)


def _same(old: Sequence[Any], new: Sequence[Any]) -> bool:
    return len(old) == len(new) and all(map(operator.is_, old, new))


class PyExprMutator(ExprFunctor):
    """Rebuilds an expression from what its hooks give. What has not changed is the same object.

    A variable stays as long as its type does. Otherwise a new one replaces it in all later uses.
    """

    builder_: BlockBuilder
    _remap: dict[Any, Any]
    # Most mutators override few hooks. These say which of the others need not be called.
    _has_hooks: bool
    _visits_types: bool
    _visits_bindings: bool
    _visits_calls: bool
    _unvisited_definitions: set[type]
    _unvisited: set[type]

    def __new__(cls, *args: Any, **keywords: Any) -> "PyExprMutator":
        self = super().__new__(cls)  # a subclass need not call __init__
        self.builder_ = BlockBuilder()
        self._remap = {}
        own = overridden(self, PyExprMutator)
        self._has_hooks = bool(own)
        self._visits_types = bool(own & _SHAPE_HOOKS)
        self._visits_bindings = bool(own & BINDING_STEPS)
        self._visits_calls = bool(own & _CALL_HOOKS)
        defined = {Var: "visit_var_def_", DataflowVar: "visit_dataflow_var_def_"}
        self._unvisited_definitions = {
            each for each, hook in defined.items() if not own & {"visit_var_def", hook}
        }
        leaves = (each for each in _LEAVES if not own & {"visit_expr", EXPR_HOOKS[each]})
        self._unvisited = {*leaves, type(None)}
        return self

    def __init__(self, mod: IRModule | None = None) -> None:
        self.builder_ = BlockBuilder(mod)

    # ---- For hooks to call. ----

    def visit_expr(self, expr: Any) -> Any:
        result = getattr(self, EXPR_HOOKS[type(expr)])(expr)
        return expr if result is expr else self._normal(result, EXPR_HOOKS[type(expr)])

    def visit_expr_post_order(self, expr: Any) -> Any:
        """Visits the parts of an expression, without calling the hook for itself."""
        if type(expr) is Call and (call := self._remap_call(expr)) is not None:
            return call
        hook = EXPR_HOOKS[type(expr)]
        result = getattr(PyExprMutator, hook)(self, expr)
        return expr if result is expr else self._normal(result, hook)

    def visit_with_new_scope(self, expr: Any, params: Sequence[Var] | None = None) -> Any:
        """Visits a function's body or an arm of an `if`, and keeps what is emitted inside it."""
        self.builder_.begin_scope(params)
        self.builder_._begin_binding_block()
        try:
            result = self.visit_expr(expr)
        finally:
            emitted = self.builder_._end_block()
            self.builder_.end_scope()
        return SeqExpr([emitted], result) if emitted.bindings else result

    def set_var_remap(self, vid: Var, var: Any) -> None:
        """Makes later uses of one variable become another."""
        self._remap[vid] = var
        if isinstance(vid, PrimExpr) or isinstance(vid.ty, ShapeType):
            self._visits_types = True
        if not isinstance(var, Var):  # then a call that uses it may be nested
            self._unvisited -= {Var, DataflowVar}

    def get_var_remap(self, vid: Var) -> Any:
        return self._remap.get(vid)

    def lookup_binding(self, var: Var) -> Any:
        return self.builder_.lookup_binding(var)

    def with_type(self, var: Var, ty: Type) -> Any:
        """Gives the variable if it has this type, and else a new one that does."""
        return var if var.ty is ty or var.ty == ty else _variable_like(var, ty)

    with_struct_info = with_type

    def _normal(self, result: Any, hook: str) -> Any:
        if not isinstance(result, Expr):
            raise WrongType(f"{hook} must give an expression, not a {type(result).__name__}")
        # A sequence is normalized along with what holds it.
        if isinstance(result, Var | SeqExpr) or _known_type(result) is not None:
            return result
        return self.builder_.normalize(result)

    # ---- Expressions. ----

    def _keep(self, op: Any) -> Any:
        return op

    visit_constant_ = visit_extern_func_ = visit_global_var_ = visit_op_ = _keep
    visit_string_imm_ = visit_data_type_imm_ = visit_expr_fallback_ = visit_span = _keep

    def visit_var_(self, op: Var) -> Any:
        return self._remap.get(op, op)

    visit_dataflow_var_ = visit_var_

    def visit_prim_value_(self, op: Any) -> Any:
        if not self._visits_types or op._kind in ("INT", "FLOAT"):
            return op
        old = invoke("symbols", op)
        new = self._visit_part(old)
        return op if new is old else invoke("simplify", invoke("substitute", op, old, new), [])

    def _visit_part(self, part: Any) -> Any:
        """Visits an expression, a type or a list of them."""
        if isinstance(part, Expr):
            return self.visit_expr(part)
        if isinstance(part, list):
            items = [self._visit_part(item) for item in part]
            return part if _same(part, items) else items
        return self._visit_type(part) if isinstance(part, Type) else part

    def _visit_type(self, ty: Any) -> Any:
        if not self._visits_types:
            return ty
        if isinstance(ty, TupleType):
            return TupleType(self._visit_part(ty.fields))
        if isinstance(ty, FuncType):
            return FuncType(self._visit_part(ty.params), self._visit_type(ty.ret), ty.purity)
        if isinstance(ty, ShapeType) and ty.values is not None:
            return ShapeType(self._visit_part(ty.values))
        old = ty.shape if isinstance(ty, TensorType) else None
        new = self._visit_part(old)
        return ty if new is old else TensorType(new, ty.dtype, ty.vdevice)

    def visit_tuple_(self, op: Tuple) -> Any:
        old = op.fields
        new = self._visit_part(old)
        return op if new is old else Tuple(new)

    def visit_shape_expr_(self, op: ShapeExpr) -> Any:
        old = op.values
        new = self._visit_part(old)
        return op if new is old else ShapeExpr(new)

    def visit_tuple_getitem_(self, op: TupleGetItem) -> Any:
        old = op.tuple_value
        new = self.visit_expr(old)
        return op if new is old else TupleGetItem(new, op.index)

    def _visit_attribute(self, value: Any) -> Any:
        """Hooks see only the symbols in an attribute, such as those of a slice's bounds."""
        old = invoke("free_variables", value) if isinstance(value, Node | list) else []
        new = self._visit_part(old)
        return value if new is old else invoke("substitute", value, old, new)

    def _remap_call(self, call: Call) -> Any:
        """Visits an operator's call if no hook wants to see a part of it. Else gives None."""
        callee, old = call._children
        unvisited = self._unvisited
        if type(callee) is not Op or Op not in unvisited:
            return None
        for each in old:
            if type(each) not in unvisited:
                return None
        remap = self._remap
        if not remap:
            return call
        new = [remap.get(each, each) if isinstance(each, Var) else each for each in old]
        return call if all(map(operator.is_, old, new)) else make("CALL", callee, new)

    def visit_call_(self, op: Call) -> Any:
        if (remapped := self._remap_call(op)) is not None:
            return remapped
        callee, old = op._children
        new_callee = callee if op._is_packed else self.visit_expr(callee)
        if isinstance(callee, Op):
            new = old[:]
            for at, (_, role, _) in enumerate(callee.parameters):
                if role == "operands" and old[at] is not None:
                    new[at] = PyExprMutator.visit_tuple_(self, old[at])
                elif role != "attribute":
                    new[at] = self._visit_part(old[at])
                elif self._visits_types:
                    new[at] = self._visit_attribute(old[at])
        else:
            new = self._visit_part(old)
        call = op if _same(old, new) else make("CALL", callee, new)
        if new_callee is callee:
            return call
        return Call(new_callee, call.args, call.attrs, call.ty_args)

    def visit_if_(self, op: If) -> Any:
        old = op.cond, op.true_branch, op.false_branch
        new = self.visit_expr(old[0]), *map(self.visit_with_new_scope, old[1:])
        return op if _same(old, new) else If(*new)

    def visit_function_(self, op: Function) -> Any:
        old = op.params
        params = [self._define_param(param) for param in old]
        body = self.visit_with_new_scope(op.body, params)
        if body is op.body and _same(old, params):
            return op
        body = as_seq(body)
        body, inferred = invoke("function_body", params, body, self.builder_._callees(body))
        # What was declared stays if it says at least as much as what is now inferred.
        used = invoke("symbols", op.ret_ty) + invoke("variables", op.ret_ty)
        remapped = [var for var in used if var in self._remap]
        declared = invoke("substitute", op.ret_ty, remapped, [self._remap[var] for var in remapped])
        result = declared if inferred.is_base_of(declared) else inferred
        return Function(params, body, result, op.is_pure, op._attrs)

    def visit_seq_expr_(self, op: SeqExpr) -> Any:
        blocks = [self.visit_binding_block(block) for block in op.blocks]
        self.builder_._begin_binding_block()
        try:
            result = self._visit_part(op.body)
        finally:
            last = self.builder_._end_block()
        unchanged = result is op.body and not last.bindings and _same(op.blocks, blocks)
        return (
            op if unchanged else SeqExpr([each for each in (*blocks, last) if _holds(each)], result)
        )

    # ---- Blocks and bindings. ----

    def visit_binding_block_(self, block: BindingBlock) -> Any:
        if isinstance(block, DataflowBlock):
            self.builder_._begin_dataflow_block()
        else:
            self.builder_._begin_binding_block()
        try:
            if self._visits_bindings:
                for binding in block.bindings:
                    self.visit_binding(binding)
            elif self._visits_calls or self._visits_types or (self._has_hooks and not self._remap):
                self._visit_values(block.bindings)
            else:
                self._visit_runs(block.bindings)
        finally:
            new = self.builder_._end_block()
        return block if _same(block.bindings, new.bindings) else new

    visit_dataflow_block_ = visit_binding_block_

    def _visit_runs(self, bindings: list[Any]) -> None:
        """As visit_binding on each. The compiler takes each run of calls that no hook sees."""
        if self._remap:
            kept = self._unvisited_definitions
            seen = {at._integer for at in invoke("other_than_flat_calls", bindings)}
            seen.update(at for at, each in enumerate(bindings) if type(each.var) not in kept)
        else:  # there are no hooks either, so no call will change
            seen = {at for at, each in enumerate(bindings) if type(each._value) is not Call}
        start = 0
        for stop in [*sorted(seen), len(bindings)]:
            if start < stop:
                self._visit_run(bindings[start:stop])
            if stop < len(bindings):
                self.visit_binding(bindings[stop])
            start = stop + 1

    def _visit_run(self, run: list[Any]) -> None:
        if self._visits_types or Var not in self._unvisited:  # since set_var_remap
            return self._visit_values(run)
        remap = self._remap
        # Sending all of a large table for each short run would take quadratic time.
        candidates = remap if len(remap) <= len(run) else invoke("variables", run)
        if used := [var for var in candidates if var in remap]:
            run, old, new = invoke("rebind_flat_calls", run, used, [remap[var] for var in used])
            remap.update(zip(old, new, strict=True))
        self.builder_._emit_calls(run)

    def _visit_values(self, bindings: list[Any]) -> None:
        """As visit_binding on each, in fewer steps."""
        hooks = {each: getattr(self, name) for each, name in list(EXPR_HOOKS.items())}
        emit, kept = self.builder_.emit_normalized, self._unvisited_definitions
        for binding in bindings:
            old = binding._value
            hook = hooks.get(type(old))
            if hook is None:
                self.visit_binding(binding)
            elif (new := hook(old)) is old and type(binding.var) in kept and not self._visits_types:
                emit(binding)
            else:
                self._emit(binding, new)

    def visit_var_def_(self, var: Var) -> Any:
        return self.with_type(var, self._visit_type(var.ty)) if self._visits_types else var

    visit_dataflow_var_def_ = visit_var_def_

    def _definition(self, old: Var) -> Any:
        new = self.visit_var_def(old)
        if not isinstance(new, Var):
            raise WrongType(f"visit_var_def_ must give a variable, not a {type(new).__name__}")
        return new

    def _define_param(self, old: Var) -> Any:
        new = self._definition(old)
        if new is not old:
            self.set_var_remap(old, new)
        return new

    def _emit(self, binding: Any, value: Any) -> None:
        """Binds what the binding's value has become."""
        old = var = binding.var
        if type(old) not in self._unvisited_definitions or self._visits_types:
            var = self._definition(old)
        if var is old and value is binding._value:
            return self.builder_.emit_normalized(binding)
        if not isinstance(value, Expr) and type(binding) is not MatchCast:
            hook = EXPR_HOOKS[type(binding._value)]
            raise WrongType(f"{hook} must give an expression, not a {type(value).__name__}")
        # One call of the compiler serves a value that needs no scope and no other function.
        simple = value is not binding._value and type(var) is type(old) and var._kind == "VAR"
        bindings = invoke("rebind", binding, var, value) if simple else None
        for each in bindings or [self._rebind(binding, var, value)]:
            self.builder_.emit_normalized(each)
        if each.var is not old:
            self.set_var_remap(old, each.var)

    def _rebind(self, binding: Any, var: Var, value: Any) -> Any:
        if value is not binding._value:
            value, ty = self.builder_._normalize(value)
            # A local function may call itself through its variable.
            recursive = isinstance(value, Function) and binding.var in set(
                invoke("free_variables", value)
            )
            var = var if recursive else self.with_type(var, ty)
        return bind(var, value, self.builder_.current_block_is_dataflow())

    def visit_var_binding_(self, binding: Any) -> None:
        self._emit(binding, self.visit_expr(binding._value))

    def visit_match_cast_(self, binding: MatchCast) -> None:
        cast = make("MATCH_CAST", self.visit_expr(binding.value), self._visit_type(binding.ty))
        self._emit(binding, cast)


def _known_type(value: Any) -> Any:
    """Gives the type of an operator's call that has been normalized, and otherwise None."""
    return value._type if isinstance(value, Call) and isinstance(value._callee, Op) else None


def _variable_like(var: Var, ty: Type) -> Any:
    return (Var if var._kind == "SYM" else type(var))(var.name_hint, ty)


def _holds(block: Any) -> bool:
    if not isinstance(block, BindingBlock):
        raise WrongType(f"a block's hook must give a block, not a {type(block).__name__}")
    return bool(block.bindings)
