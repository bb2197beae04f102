"""Scheduling kernels by hand. The primitives are in C; this keeps the module and the trace."""

import copy
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from .._module import Module
from .functions import PrimFunc
from .module import IRModule
from .node import Node, WrongType, WrongValue, invoke
from .scalars import IndexMap


class ScheduleError(WrongValue):
    """A primitive was refused. The schedule is as it was before the call."""


class _Handle:
    """Stands for a statement of one function, through all changes that keep the statement."""

    def __init__(self, function: str, key: Any) -> None:
        self.function, self.key = function, key


class LoopRV(_Handle):
    """A loop. Its key is the loop's variable."""


class BlockRV(_Handle):
    """A block. Its key is the block's name, or None for the whole kernel."""


class Instruction(NamedTuple):
    name: str
    inputs: tuple[Any, ...]
    options: dict[str, Any]
    outputs: list[_Handle]


def _handles_in(result: Any) -> list[_Handle]:
    return [] if result is None else result if isinstance(result, list) else [result]


def _replace_handles(value: Any, replace: Callable[[_Handle], Any]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_replace_handles(each, replace) for each in value)
    if isinstance(value, dict):
        return {key: _replace_handles(each, replace) for key, each in value.items()}
    return replace(value) if isinstance(value, _Handle) else value


def _refuse_handle(handle: _Handle) -> None:
    raise ScheduleError("a loop or a block cannot be the value")


class _Name(str):
    __slots__ = ()
    __repr__ = str.__str__


def _spell(value: Any) -> str:
    if inspect.isfunction(value) and not value.__code__.co_flags & inspect.CO_VARARGS:
        value = IndexMap.from_func(value)
    if isinstance(value, IndexMap):
        names = ", ".join(each.name_hint for each in value.initial_indices)
        results = ", ".join(map(str, value.final_indices))
        return f"lambda {names}: [" + re.sub(r"T\.int\d+\((-?\d+)\)", r"\1", results) + "]"
    return f'"{value}"' if type(value) is str and value.isidentifier() else repr(value)


class Trace:
    """The calls that a schedule has taken, which can be printed, or made on another."""

    def __init__(self, insts: Sequence[Instruction] = ()) -> None:
        self.insts = list(insts)

    def as_python(self, remove_postproc: bool = False) -> list[str]:
        names: dict[_Handle, _Name] = {}
        lines = []
        for name, inputs, options, outputs in self.insts:
            inputs, options = _replace_handles((inputs, options), lambda each: names.get(each))
            arguments = [*map(_spell, inputs), *(f"{k}={_spell(v)}" for k, v in options.items())]
            for each in outputs:
                names[each] = _Name(f"{'l' if isinstance(each, LoopRV) else 'b'}{len(names)}")
            targets = ", ".join(names[each] for each in outputs)
            targets += "," if len(outputs) == 1 and name in _GIVE_LISTS else ""
            lines.append(f"{targets and targets + ' = '}sch.{name}({', '.join(arguments)})")
        return lines

    def apply_to_schedule(self, sch: "Schedule", remove_postproc: bool = False) -> None:
        theirs: dict[_Handle, _Handle] = {}
        for name, inputs, options, outputs in self.insts:
            inputs, options = _replace_handles((inputs, options), theirs.__getitem__)
            made = _handles_in(getattr(sch, name)(*inputs, **options))
            if len(made) != len(outputs):
                raise ScheduleError(f"{name} gives {len(made)} results here, not {len(outputs)}")
            theirs.update(zip(outputs, made, strict=True))

    def __str__(self) -> str:
        body = "\n".join(f"  {line}" for line in self.as_python() or ["pass"])
        return f"# from tvm import s_tir\ndef apply_trace(sch: s_tir.Schedule) -> None:\n{body}"

    def show(self, *unused: Any, **options: Any) -> None:
        print(self)


Method = TypeVar("Method", bound=Callable[..., Any])
_GIVE_LISTS = {
    *("get_loops", "get_child_blocks", "get_output_blocks", "get_producers", "get_consumers"),
    "split",
}


def _traced(method: Method) -> Method:
    @functools.wraps(method)
    def call(self: "Schedule", *inputs: Any, **options: Any) -> Any:
        try:
            result = method(self, *inputs, **options)
        except WrongValue as error:
            reason = str(error).removeprefix("error: ")
            raise ScheduleError(f"{method.__name__}: {reason}") from None
        self.trace.insts.append(Instruction(method.__name__, inputs, options, _handles_in(result)))
        return result

    return cast(Method, call)


Block = BlockRV | str


class Schedule:
    """TVM's `Schedule`. It takes that class's options, and always makes its checks."""

    def __init__(self, mod: Any, **unused: Any) -> None:
        if not isinstance(mod, PrimFunc | Module):
            raise WrongType(f"expected a kernel or a module to schedule, not {type(mod).__name__}")
        if isinstance(mod, PrimFunc):
            mod = IRModule({"main": mod})
        self.mod = mod.clone() if isinstance(mod, IRModule) else IRModule.of(mod)
        self.trace = Trace()
        self._new_names: dict[tuple[str, str], str] = {}  # of blocks, by function and old name
        kernels = [
            var.name_hint for var, f in self.mod.functions_items() if isinstance(f, PrimFunc)
        ]
        self._working_on = (
            "main" if "main" in kernels else kernels[0] if len(kernels) == 1 else None
        )

    @property
    def func_working_on(self) -> Any:
        return self._working_on and self.mod.get_global_var(self._working_on)

    @_traced
    def work_on(self, func_name: str) -> None:
        self._working_on = self._function(func_name)

    def copy(self) -> "Schedule":
        other = copy.copy(self)
        other.trace = Trace(self.trace.insts)
        return other

    def show(self, *unused: Any, **options: Any) -> None:
        self.mod.show()
        self.trace.show()

    # ---- Calling the compiler. ----

    def _function(self, name: str | None) -> str:
        name = name or self._working_on
        if name is None:
            raise ScheduleError("say which kernel is meant, with work_on or func_name")
        if name not in self.mod or not isinstance(self.mod[name], PrimFunc):
            raise ScheduleError(f"the module has no kernel named '{name}'")
        return name

    def _handle(self, given: Any) -> _Handle:
        if isinstance(given, str):
            return BlockRV(self._function(None), given)
        if not isinstance(given, _Handle):
            raise WrongType(f"expected a loop or a block, not {type(given).__name__}")
        return given

    def _ask(self, primitive: str, subject: Any, *arguments: Any) -> Any:
        """Calls a primitive on the kernel that holds `subject`."""
        kernel = self.mod[self._function(self._handle(subject).function)]
        return invoke(f"schedule.{primitive}", kernel, *_replace_handles(arguments, self._key))

    def _key(self, handle: _Handle) -> Any:
        if isinstance(handle, LoopRV):
            return handle.key
        return self._new_names.get((handle.function, handle.key), handle.key)

    def _wrap(self, subject: Any, keys: Any) -> list[Any]:
        function = self._handle(subject).function
        return [
            BlockRV(function, key.value) if key._kind == "STR" else LoopRV(function, key)
            for key in keys
        ]

    def _change(self, primitive: str, subject: Any, *arguments: Any) -> list[Any]:
        kernel, *made = self._ask(primitive, subject, *arguments)
        self.mod = self.mod.clone()  # a module that was handed out stays as it is
        self.mod[self._handle(subject).function] = kernel
        return self._wrap(subject, made)

    def _buffer(self, block: Block, which: Any, sides: str) -> Any:
        """Finds a buffer by its position among those on one side, by its name, or as itself."""
        if isinstance(which, tuple):
            if len(which) != 2 or which[0] not in sides.split():
                raise ScheduleError(f"{which} must be a side ({sides}) and a position")
            sides, which = which
        buffers = [
            buffer
            for side in sides.split()
            for buffer in self._ask("get_buffers", block, block, side == "write")
        ]
        for at, buffer in enumerate(buffers):
            if which is buffer or (
                not isinstance(which, Node) and which in (at, buffer.name.value)
            ):
                return buffer
        names = [buffer.name.value for buffer in buffers]
        raise ScheduleError(f"the block has no buffer {which!r} among {names}")

    # ---- Finding blocks and loops. ----

    def get(self, handle: Any) -> Any:
        return self._ask("get", handle, handle)

    @_traced
    def get_sblock(self, name: str, func_name: str | None = None) -> BlockRV:
        block = BlockRV(self._function(func_name), None if name == "root" else name)
        if block.key is not None:
            self.get(block)
        return block

    get_block = get_sblock

    @_traced
    def get_loops(self, block: Block) -> list[LoopRV]:
        is_root = self._handle(block).key is None
        return [] if is_root else self._wrap(block, self._ask("get_loops", block, block))

    @_traced
    def get_child_blocks(self, block_or_loop: Any) -> list[BlockRV]:
        return self._wrap(block_or_loop, self._ask("get_child_blocks", *[block_or_loop] * 2))

    @_traced
    def get_producers(self, block: Block) -> list[BlockRV]:
        return self._wrap(block, self._ask("get_neighbours", block, block, True))

    @_traced
    def get_consumers(self, block: Block) -> list[BlockRV]:
        return self._wrap(block, self._ask("get_neighbours", block, block, False))

    @_traced
    def get_output_blocks(self, scope_block: Block) -> list[BlockRV]:
        params = set(self.mod[self._handle(scope_block).function].params)
        blocks = self._wrap(scope_block, self._ask("get_child_blocks", *[scope_block] * 2))
        return [each for each in blocks if params & {*self._ask("get_buffers", each, each, True)}]

    # ---- Loops. ----

    @_traced
    def split(
        self,
        loop: LoopRV,
        factors: Sequence[Any],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopRV]:
        return self._change("split", loop, loop, list(factors))

    @_traced
    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> Any:
        if not loops:
            raise ScheduleError("there must be at least one loop")
        return self._change("fuse", loops[0], list(loops))[0]

    @_traced
    def reorder(self, *ordered_loops: LoopRV) -> None:
        if ordered_loops:
            self._change("reorder", ordered_loops[0], list(ordered_loops))

    @_traced
    def add_unit_loop(self, block_or_loop: Any) -> Any:
        return self._change("add_unit_loop", block_or_loop, block_or_loop)[0]

    @_traced
    def parallel(self, loop: LoopRV) -> None:
        self._change("parallel", loop, loop)

    @_traced
    def vectorize(self, loop: LoopRV) -> None:
        self._change("vectorize", loop, loop)

    @_traced
    def unroll(self, loop: LoopRV) -> None:
        self._change("unroll", loop, loop)

    @_traced
    def bind(self, loop: LoopRV, thread_axis: str) -> None:
        self._change("bind", loop, loop, thread_axis)

    @_traced
    def annotate(self, block_or_loop: Any, ann_key: str, ann_val: Any) -> None:
        _replace_handles(ann_val, _refuse_handle)
        if self._handle(block_or_loop).key is not None:  # the root's would only steer TVM's tuner
            self._change("annotate", block_or_loop, block_or_loop, ann_key, ann_val)

    @_traced
    def unannotate(self, block_or_loop: Any, ann_key: str) -> None:
        if self._handle(block_or_loop).key is not None:
            self._change("annotate", block_or_loop, block_or_loop, ann_key, None)

    # ---- Blocks. ----

    @_traced
    def compute_inline(self, block: Block) -> None:
        self._change("compute_inline", block, block)

    @_traced
    def reverse_compute_inline(self, block: Block) -> None:
        self._change("reverse_compute_inline", block, block)

    @_traced
    def compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        self._change("compute_at", block, block, loop, preserve_unit_loops)

    @_traced
    def reverse_compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        self._change("reverse_compute_at", block, block, loop, preserve_unit_loops)

    @_traced
    def decompose_reduction(self, block: Block, loop: LoopRV) -> Any:
        init, update = self._change("decompose_reduction", block, block, loop)
        renamed = (init.function, self._handle(block).key)
        self._new_names = {**self._new_names, renamed: update.key}
        return init

    @_traced
    def rfactor(self, loop: LoopRV, factor_axis: int) -> Any:
        return self._change("rfactor", loop, loop, factor_axis)[0]

    # ---- Buffers. ----

    @_traced
    def cache_read(
        self,
        block: Block,
        read_buffer_index: Any,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> Any:
        buffer = self._buffer(block, read_buffer_index, "read")
        readers = list(consumer_blocks or [])
        return self._change("cache_read", block, buffer, storage_scope, readers)[0]

    @_traced
    def cache_write(self, block: Block, write_buffer_index: Any, storage_scope: str) -> Any:
        self._buffer(block, write_buffer_index, "write")
        return self._change("cache_write", block, block, storage_scope)[0]

    @_traced
    def set_scope(self, block: Block, buffer_index: Any, storage_scope: str) -> None:
        self._change("set_scope", block, self._buffer(block, buffer_index, "write"), storage_scope)

    @_traced
    def storage_align(
        self, block: Block, buffer_index: Any, axis: int, factor: int, offset: int
    ) -> None:
        """Is a hint, which changes nothing."""
        self._buffer(block, buffer_index, "write")

    @_traced
    def transform_layout(
        self, block: Block, buffer: Any, index_map: Any, pad_value: Any = None, **unused: bool
    ) -> None:
        found = self._buffer(block, buffer, "read write")
        if not isinstance(index_map, IndexMap):
            index_map = IndexMap.from_func(index_map, len(found.shape))
        self._change("transform_layout", block, found, index_map, pad_value)
