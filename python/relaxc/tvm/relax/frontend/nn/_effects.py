"""State that outlives a call: each exported function takes it, and returns it with its result."""

from collections.abc import Sequence
from typing import Any

from .....ir import AnyType, BlockBuilder, ShapeExpr, TensorType, Var, evaluate
from .....ir.node import WrongType
from ._tensor import Tensor, builder, emit, get_default_dtype


class Effect:
    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Any]:
        """Binds the first state, in the function "_initialize_effect"."""
        raise NotImplementedError

    def create(self, name_hint: str) -> list[Any]:
        """Gives new variables through which a function takes the state."""
        raise NotImplementedError

    def set_state(self, state_vars: list[Any]) -> None:
        """Receives the state as a function starts."""
        raise NotImplementedError

    def finalize(self) -> list[Any]:
        """Gives the state as the function ends."""
        raise NotImplementedError

    def to(self, dtype: str | None = None) -> None:
        pass


class _OneObject(Effect):
    state: Any = None

    def create(self, name_hint: str) -> list[Any]:
        return [Var(name_hint, AnyType())]

    def set_state(self, state_vars: list[Any]) -> None:
        (self.state,) = state_vars

    def finalize(self) -> list[Any]:
        last, self.state = self.state, None
        return [last]


class IOEffect(_OneObject):
    """A token that passes through each `debug_func`, which keeps those calls, and their order."""

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Any]:
        return [builder.emit(evaluate("R.null_value()"), name_hint)]

    def call(self, *args: Any) -> None:
        call = "R.call_pure_packed('vm.builtin.invoke_debug_func', $0, *$1, ty_args=R.Any)"
        self.state = builder().emit(evaluate(call, self.state, args), "_io")


class KVCache(_OneObject):
    """A growing list of rows, each of `unit_shape`. It starts with room for `init_seq_len`."""

    def __init__(
        self, init_seq_len: int, unit_shape: Sequence[int], dtype: str | None = None
    ) -> None:
        self.init_seq_len, self.unit_shape = init_seq_len, [int(size) for size in unit_shape]
        self.dtype = dtype or get_default_dtype()

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Any]:
        call = """R.call_pure_packed('vm.builtin.attention_kv_cache_create',
            R.zeros($0, $1), $0, R.prim_value(0), ty_args=R.Any)"""
        room = ShapeExpr([self.init_seq_len, *self.unit_shape])
        return [builder.emit(evaluate(call, room, self.dtype), name_hint)]

    def to(self, dtype: str | None = None) -> None:
        self.dtype = dtype or self.dtype

    def append(self, new_element: Tensor) -> None:
        if new_element.dtype != self.dtype:
            raise WrongType(f"a cache of {self.dtype} cannot take {new_element}")
        call = """R.call_inplace_packed('vm.builtin.attention_kv_cache_append', $0, $1,
            inplace_indices=[0], ty_args=R.Any)"""
        self.state = builder().emit(evaluate(call, self.state, new_element._expr))

    def view(self, seq_len: Any) -> Any:
        """Gives all the rows so far, which must number `seq_len`."""
        shape = ShapeExpr([seq_len, *self.unit_shape])
        function, result = "vm.builtin.attention_kv_cache_view", TensorType(shape, self.dtype)
        return emit("call_pure_packed", function, self.state, shape, ty_args=result, name="view")
