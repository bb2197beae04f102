"""`tvm.script.ir_builder`: a Relax function written with `R.arg` and `R.emit`."""

import contextlib
import contextvars
import types
from collections.abc import Iterator
from typing import Any

from ..._core import Error
from ...ir import BlockBuilder, Function, SeqExpr, Var
from ...ir.functions import bind, blocks_of
from .._names import absent

_CURRENT: contextvars.ContextVar["IRBuilder | None"] = contextvars.ContextVar("_", default=None)


class _OpenFunction:
    """Each public method is what `R.<method>` does while the function is open."""

    def __init__(self) -> None:
        self._builder = BlockBuilder()
        self._builder.begin_scope()
        self._builder._begin_binding_block()
        self._name = "main"
        self._params: list[Var] = []
        self._attrs: dict[str, Any] = {}
        self._result: Any = None
        self._result_type: Any = None
        self._outputs: list[Var] = []

    def func_name(self, name: str) -> None:
        self._name = name

    def func_attr(self, attrs: dict[str, Any]) -> None:
        self._attrs.update(attrs)

    def func_ret_type(self, ret_ty: Any) -> None:
        self._result_type = ret_ty

    func_ret_struct_info = func_ret_type

    def func_ret_value(self, value: Any) -> None:
        self._result = value

    def arg(self, name: str, ty: Any) -> Var:
        self._params.append(Var(name, ty))
        return self._params[-1]

    def emit(self, value: Any) -> Any:
        return self._builder.emit(value)

    def emit_match_cast(self, value: Any, ty: Any) -> Any:
        return self._builder.match_cast(value, ty)

    def output(self, *variables: Var) -> None:
        self._outputs += variables

    @contextlib.contextmanager
    def dataflow(self) -> Iterator[Any]:
        self._outputs = []
        self._builder._begin_dataflow_block()
        yield types.SimpleNamespace(output_vars=self._outputs)
        inner = self._builder._end_block()
        outputs = set(self._outputs)
        for variable in outputs:
            variable.__class__ = Var  # no longer a DataflowVar
        self._builder._block().bindings += [
            bind(each.var, each._value, dataflow=True) if each.var in outputs else each
            for each in inner.bindings
        ]

    def _finish(self, is_pure: bool, is_private: bool) -> Any:
        if self._result is None:
            raise Error("a function needs its result: call R.func_ret_value")
        result = self._builder.normalize(self._result)
        body = SeqExpr(blocks_of(self._builder._end_block().bindings), result)
        attrs = self._attrs if is_private else {**self._attrs, "global_symbol": self._name}
        return Function(self._params, body, self._result_type, is_pure, attrs)


class IRBuilder:
    """`with IRBuilder() as builder, relax.function(): ...`, and then `builder.get()`."""

    def __init__(self) -> None:
        self._open: _OpenFunction | None = None
        self._built: Any = None

    def __enter__(self) -> "IRBuilder":
        self._token = _CURRENT.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _CURRENT.reset(self._token)

    @staticmethod
    def current() -> "IRBuilder":
        builder = _CURRENT.get()
        if builder is None:
            raise Error("this belongs in a `with IRBuilder()` block")
        return builder

    def get(self) -> Any:
        if self._built is None:
            raise Error("the IRBuilder has not finished a function")
        return self._built


def statement_named(path: str) -> Any:
    """Gives what a name such as "R.emit" does in the open function; None if it is no statement."""
    builder = _CURRENT.get()
    return getattr(builder._open, path.removeprefix("R."), None) if builder else None


class _Relax:
    """`ir_builder.relax`: `R`, in which `function` opens a block."""

    @contextlib.contextmanager
    def function(self, is_pure: bool = True, is_private: bool = False) -> Iterator[None]:
        builder = IRBuilder.current()
        if builder._open:
            raise Error("an IRBuilder builds one function at a time")
        builder._open = _OpenFunction()
        try:
            yield
            builder._built = builder._open._finish(is_pure, is_private)
        finally:
            builder._open = None

    def __getattr__(self, name: str) -> Any:
        from . import relax  # which imports this file

        return getattr(relax, name)


relax = _Relax()
__getattr__ = absent(__name__)
