"""TVM's BlockBuilder. It keeps the lists and the names; the compiler normalizes and infers."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core import Error
from .expressions import Call, DataflowVar, GlobalVar, Var, as_expr, callees_of
from .functions import (
    BaseFunc,
    Binding,
    BindingBlock,
    DataflowBlock,
    Function,
    MatchCast,
    SeqExpr,
    bind,
)
from .module import IRModule, structural_equal, structural_hash
from .node import invoke, make
from .tensor_expressions import call_te


@dataclass
class _OpenFunction:
    name: str
    params: list[Var] | None
    attrs: dict[str, Any]
    pure: bool
    blocks: list[BindingBlock] = field(default_factory=list)
    finished: bool = False


class _Current(threading.local):
    def __init__(self) -> None:
        self.builders: list[BlockBuilder] = []


_current = _Current()


def _as_params(params: Any) -> list[Var] | None:
    if params is None:
        return None
    params = [params] if isinstance(params, Var) else list(params)
    if not all(isinstance(param, Var) for param in params):
        raise TypeError("each parameter of a function must be a Var")
    return list(params)


class BlockBuilder:
    """Builds the functions of a module, binding by binding."""

    def __init__(self, mod: IRModule | None = None) -> None:
        self._module = IRModule() if mod is None else mod.clone()
        self._functions: list[_OpenFunction] = []
        self._blocks: list[BindingBlock] = []
        self._scopes: list[list[Any]] = []  # the parameters and casts that define symbols
        self._values: dict[Var, Any] = {}
        self._unindexed: list[Any] = []  # bindings, which most builders never look up
        self._suffixes: dict[str, int] = {}
        self._by_hash: dict[int, list[str]] = {}

    @staticmethod
    def current() -> "BlockBuilder | None":
        """Gives the builder whose function is being built."""
        return _current.builders[-1] if _current.builders else None

    # ---- Functions and blocks. ----

    @contextlib.contextmanager
    def function(
        self,
        name: str,
        params: Any = None,
        attrs: Any = None,
        pure: bool = True,
        private: bool = False,
    ) -> Iterator[None]:
        """Opens a function, which must end with `emit_func_output`."""
        attrs = {**(attrs or {}), **({} if private else {"global_symbol": name})}
        function = _OpenFunction(name, _as_params(params), attrs, pure)
        self._functions.append(function)
        _current.builders.append(self)
        depth = len(self._blocks)
        self.begin_scope(function.params)
        self._begin_binding_block()
        try:
            yield
            if not function.finished:
                raise Error(f"the function '{name}' must end with emit_func_output")
        finally:
            del self._blocks[depth:]
            self.end_scope()
            self._functions.pop()
            _current.builders.pop()

    @contextlib.contextmanager
    def dataflow(self) -> Iterator[None]:
        self._open_function().blocks.append(self._end_block())
        self._begin_dataflow_block()
        yield
        self._open_function().blocks.append(self._end_block())
        self._begin_binding_block()

    @contextlib.contextmanager
    def testing_scope(self, def_vars: Sequence[Any]) -> Iterator[None]:
        """Lets bindings be emitted outside any function, with these symbols defined."""
        self.begin_scope(def_vars)
        self._begin_binding_block()
        yield
        self._end_block()
        self.end_scope()

    def _open_function(self) -> _OpenFunction:
        if not self._functions:
            raise Error("this belongs in a `with builder.function(...)` block")
        return self._functions[-1]

    def _begin_dataflow_block(self) -> None:
        self._blocks.append(DataflowBlock([]))

    def _begin_binding_block(self) -> None:
        self._blocks.append(BindingBlock([]))

    def _end_block(self) -> BindingBlock:
        self._block()
        return self._blocks.pop()

    def _block(self) -> BindingBlock:
        if not self._blocks:
            raise Error("a binding needs an open function or block")
        return self._blocks[-1]

    def current_block_is_dataflow(self) -> bool:
        return bool(self._blocks) and isinstance(self._blocks[-1], DataflowBlock)

    def begin_scope(self, params: Sequence[Var] | None = None) -> None:
        self._scopes.append(list(params or ()))

    def end_scope(self) -> None:
        self._scopes.pop()

    def emit_func_output(self, output: Any, params: Any = None) -> Any:
        """Finishes the open function and adds it to the module. Gives its GlobalVar."""
        function = self._open_function()
        if function.finished:
            raise Error("emit_func_output must be called once in a function")
        if (function.params is None) == (params is None):
            raise Error("give a function's parameters once: to function() or emit_func_output()")
        function.finished = True
        body = SeqExpr([*function.blocks, self._block()], output)
        params = _as_params(params) if function.params is None else function.params
        built = invoke("function", params, body, self._callees(body))
        built = Function(params or [], built.body, built.ret_ty, function.pure, function.attrs)
        return self.add_func(built, function.name)

    # ---- Bindings. ----

    def _callees(self, value: Any) -> Any:
        return callees_of(value, self._module._functions)

    def _emit_parts(self, bindings: Sequence[Any]) -> None:
        for binding in bindings:
            self.emit_normalized(binding)

    def _normalize(self, value: Any) -> tuple[Any, Any]:
        """Emits the nested parts of a value. Gives what is left, and its type."""
        value = as_expr(value)
        has_scopes = value._kind in ("BRANCH", "FUNC", "SEQ")
        in_scope = list(itertools.chain(*self._scopes)) if has_scopes else []
        dataflow = self.current_block_is_dataflow()
        parts, value, type_ = invoke("normalize", value, self._callees(value), in_scope, dataflow)
        self._emit_parts(parts)
        if isinstance(value, Call):
            value._type = type_
        return value, type_

    def normalize(self, expr: Any) -> Any:
        """Checks a value's types, and binds its nested parts to variables."""
        if isinstance(expr, SeqExpr):
            return invoke("function", [], expr, self._callees(expr)).body
        return self._normalize(expr)[0]

    def _bind(self, value: Any, name_hint: str, local: bool) -> Any:
        value, type_ = self._normalize(value)
        name = self.get_unique_name(name_hint or ("lv" if local else "gv"))
        var = (DataflowVar if local else Var)(name, type_)
        self.emit_normalized(bind(var, value, self.current_block_is_dataflow()))
        return var

    def emit(self, expr: Any, name_hint: str = "") -> Any:
        """Binds a value to a new variable."""
        return self._bind(expr, name_hint, self.current_block_is_dataflow())

    def emit_output(self, output: Any, name_hint: str = "") -> Any:
        """Binds a value to a variable that outlives the open dataflow block."""
        if not self.current_block_is_dataflow():
            raise Error("emit_output belongs in a dataflow block")
        return self._bind(output, name_hint, local=False)

    def match_cast(self, value: Any, ty: Any, name_hint: str = "") -> Any:
        return self.emit(make("MATCH_CAST", as_expr(value), ty), name_hint)

    def call_te(self, func: Any, *args: Any, **keywords: Any) -> Any:
        """Makes a kernel of a function on tensor expressions, and gives a call of it."""
        return call_te(self, func, *args, **keywords)

    def emit_te(self, func: Any, *args: Any, name_hint: str = "", **keywords: Any) -> Any:
        return self.emit(self.call_te(func, *args, **keywords), name_hint)

    def emit_definition(self, name: str, /, *args: Any, outputs: int = 1, **keywords: Any) -> Any:
        """Emits an operator or a helper of the ONNX reader. Several results come as a list."""
        dataflow = self.current_block_is_dataflow()
        parts, result, module = invoke(
            "apply_definition", name, args, keywords, outputs, self._module, dataflow
        )
        self._emit_parts(parts)
        self._module.update({key: f for key, f in module.funcs.items() if key not in self._module})
        return result

    def emit_normalized(self, binding: Binding) -> None:
        """Adds a binding as it is."""
        (self._blocks[-1] if self._blocks else self._block()).bindings.append(binding)
        self._unindexed.append(binding)
        if type(binding) is MatchCast and self._scopes:
            self._scopes[-1].append(binding.ty)

    def _emit_calls(self, bindings: list[Any]) -> None:
        """As emit_normalized on each, where none is a cast."""
        self._block().bindings += bindings
        self._unindexed += bindings

    def lookup_binding(self, var: Var) -> Any:
        self._values.update((binding.var, binding.value) for binding in self._unindexed)
        self._unindexed.clear()
        return self._values.get(var)

    def get_unique_name(self, name_prefix: str) -> str:
        name = name_prefix
        while name in self._suffixes:
            self._suffixes[name_prefix] += 1
            name = f"{name_prefix}{self._suffixes[name_prefix]}"
        self._suffixes[name] = 0
        return name

    # ---- The module. ----

    def add_func(self, func: BaseFunc, func_name: str) -> Any:
        """Adds a function, under a numbered name if its own is taken, unless an equal is there."""
        alike = self._by_hash.setdefault(structural_hash(func), [])
        for name in alike:
            if structural_equal(self._module[name], func):
                return self._module.get_global_var(name)
        names = itertools.chain([func_name], (f"{func_name}{n}" for n in itertools.count(1)))
        alike.append(next(name for name in names if name not in self._module))
        self._module[alike[-1]] = func
        return self._module.get_global_var(alike[-1])

    def update_func(self, gv: GlobalVar, updated_func: BaseFunc) -> None:
        self._module[gv] = updated_func

    def get(self) -> IRModule:
        """Gives the module so far."""
        return self._module.clone()

    finalize = get
