"""Tensor expressions: TVM's `te`. A tensor is a buffer and the statements that fill it."""

import contextvars
import functools
import inspect
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .expressions import Call, Expr, Var
from .node import WrongType, WrongValue, evaluate, invoke
from .scalars import PrimExpr, Symbol, with_typed_numbers
from .types import TensorType


@dataclass(eq=False)
class Stage:
    statements: list[Any]
    inputs: list["Tensor"]


# A load names only a buffer, so compute() looks the tensor up. What it indexes lives until then.
_tensors: "weakref.WeakValueDictionary[Any, Tensor]" = weakref.WeakValueDictionary()
_indexed: contextvars.ContextVar[list["Tensor"]] = contextvars.ContextVar("_indexed")


class Tensor:
    """A placeholder if it has no stage."""

    def __init__(self, buffer: Any, stage: Stage | None = None) -> None:
        self.buffer, self.stage = buffer, stage
        self.var = Var(buffer.name.value, invoke("infer", buffer, None))
        self.name, self.dtype, self.shape = self.var.name, self.var.ty.dtype, buffer.shape
        self.ndim = len(self.shape)
        _tensors[buffer] = self

    def __getitem__(self, indices: Any) -> Any:
        indices = indices if isinstance(indices, tuple) else (indices,)
        if len(indices) < self.ndim:
            return _Slice(self, indices)
        _indexed.get([]).append(self)
        element = invoke("element", self.buffer, indices)
        element.tensor = self
        return element

    __iter__ = None  # else Python would index it without end

    def __neg__(self) -> Any:
        return apply_operator("negative", self)

    def __call__(self, *indices: Any) -> Any:
        return self[indices]

    def astype(self, dtype: Any) -> Any:
        return apply_operator("astype", self, dtype)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, name={self.name})"


@dataclass
class _Slice:
    """The `A[i]` of `A[i][j]`."""

    tensor: Tensor
    indices: tuple[Any, ...]

    def __getitem__(self, more: Any) -> Any:
        return self.tensor[self.indices + (more if isinstance(more, tuple) else (more,))]

    def _as_node(self) -> Any:
        return invoke("element", self.tensor.buffer, self.indices)  # which says what is missing


def _as_dims(shape: Any) -> list[Any]:
    return [shape] if isinstance(shape, int | PrimExpr) else list(shape)


def placeholder(shape: Any, dtype: Any = None, name: str = "placeholder") -> Tensor:
    return Tensor(invoke("buffer", name, TensorType(_as_dims(shape), dtype or "float32")))


def as_scalar(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, Expr):
        return value
    if dtype or isinstance(value, bool):
        return evaluate("T.cast($0, $1)", value, dtype or "bool")
    return evaluate("+$0", *with_typed_numbers([value]))


def _beside(value: Any, dtype: Any) -> Any:
    """Gives a scalar in the type of the tensor beside it, unless that would cut off a fraction."""
    own = as_scalar(value)
    return (
        own
        if "float" in own.dtype and "float" not in dtype
        else as_scalar(value, dtype).astype(dtype)
    )


def reduce_axis(dom: Sequence[Any], name: str = "rv") -> Any:
    """Gives the variable of a reduction over the range `dom`."""
    axis = Symbol(name, "int64")
    axis.dom, axis.var = tuple(dom), axis
    return axis


@dataclass
class Reduction:
    """What `te.sum` and its kin give. It must be the whole of what a compute() returns."""

    combine: Callable[[Any, Any], Any]
    start: Any
    value: Any
    axes: list[Any]

    def _as_node(self) -> Any:
        raise WrongValue("a reduction must be the whole of what a compute() gives")


def comm_reducer(fcombine: Any, fidentity: Any, name: str = "reduce") -> Callable[..., Any]:
    def reduce(expr: Any, axis: Any, where: Any = None, init: Any = None, *more: Any) -> Any:
        """Given scalars in place of axes, it combines all its arguments."""
        if not isinstance(axis, list | tuple) and not hasattr(axis, "dom"):
            others = [each for each in (axis, where, init, *more) if each is not None]
            return functools.reduce(fcombine, others, expr)
        axes = list(axis) if isinstance(axis, list | tuple) else [axis]
        if not all(hasattr(each, "dom") for each in axes):
            raise WrongValue(f"the axes of a reduction come from reduce_axis, unlike {axes}")
        value = as_scalar(expr)
        identity = as_scalar(fidentity(value.dtype), value.dtype)
        if where is not None:
            value = evaluate("T.if_then_else($0, $1, $2)", where, value, identity)
        start = identity if init is None else as_scalar(init, value.dtype)
        return Reduction(fcombine, start, value, axes)

    return reduce


def _tensors_in(*scalars: Any) -> list[Tensor]:
    buffers = [each for each in invoke("variables", scalars) if each._kind == "BUFFER"]
    for each in buffers:
        if each not in _tensors:
            raise WrongValue(f"the tensor '{each.name.value}' is gone; keep it in a variable")
    return [_tensors[each] for each in buffers]


def _computed(dims: list[Any], at: list[Any], body: Any, name: str) -> Tensor:
    value = body.value if isinstance(body, Reduction) else as_scalar(body)
    buffer = invoke("buffer", name, TensorType(dims, value.dtype))
    if not isinstance(body, Reduction):
        statements = invoke("loop_nest", buffer, at, [], None, value)
        return Tensor(buffer, Stage(statements, _tensors_in(value)))
    extents = [axis.dom[1] - axis.dom[0] for axis in body.axes]
    if set(invoke("symbols", extents)) & {*at, *body.axes}:
        raise WrongValue("a reduction's length cannot depend on an index; use its `where`")
    value = invoke("substitute", value, body.axes, [axis + axis.dom[0] for axis in body.axes])
    total = body.combine(invoke("element", buffer, at), value)
    statements = invoke("loop_nest", buffer, [*at, *body.axes], extents, body.start, total)
    return Tensor(buffer, Stage(statements, _tensors_in(value, body.start)))


def compute(shape: Any, fcompute: Callable[..., Any], name: str = "compute", **unused: Any) -> Any:
    """Gives the tensor, or tensors, whose element at each point is what `fcompute` gives."""
    dims = _as_dims(shape)
    names = list(inspect.getfullargspec(fcompute).args)[: len(dims)]
    names += [f"i{axis}" for axis in range(len(names), len(dims))]
    at = [Symbol(each, "int64") for each in names]
    keeping = _indexed.set([])
    try:
        body = fcompute(*at)
        if isinstance(body, list | tuple):
            return [_computed(dims, at, each, f"{name}{n}") for n, each in enumerate(body)]
        return _computed(dims, at, body, name)
    finally:
        _indexed.reset(keeping)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    return change(value)


def apply_operator(name: str, *args: Any, **keywords: Any) -> Any:
    """Gives what the Relax operator computes from tensors, as a tensor or a list of them."""
    inputs: dict[Tensor, None] = {}

    def operand(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        inputs[value] = None
        return value.var

    call = evaluate(f"R.{name}(*$0, **$1)", _mapped(args, operand), _mapped(keywords, operand))
    tensors, buffers = [each.var for each in inputs], [each.buffer for each in inputs]
    statements, outputs = invoke("operator_stage", call, tensors, buffers)
    stage = Stage(statements, list(inputs))
    return _mapped(outputs, lambda buffer: Tensor(buffer, stage))


def elementwise(name: str) -> Callable[..., Any]:
    """Gives a broadcasting operator, to which a number is a tensor with no dimensions."""

    def apply(*args: Any) -> Any:
        dtypes = [each.dtype for each in args if isinstance(each, Tensor) and each.dtype != "bool"]
        dtype = common = dtypes[-1] if dtypes else None
        for each in args:
            if not isinstance(each, Tensor):
                common = (_beside(each, common) if common else as_scalar(each)).dtype

        def as_tensor(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return compute((), lambda: as_scalar(value, common).astype(common))
            return value.astype(common) if value.dtype == dtype != common else value

        return apply_operator(name, *map(as_tensor, args))

    apply.__name__ = name.rpartition(".")[2]
    return apply


def _define_operator(method: str, on_tensors: Callable[..., Any]) -> None:
    def apply(a: Any, b: Any) -> Any:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return on_tensors(a, b)
        tensor = a if isinstance(a, Tensor) else b

        def element(value: Any, at: Any) -> Any:
            return value[at] if value is tensor else _beside(value, tensor.dtype)

        combine = getattr(operator, method)
        return compute(tensor.shape, lambda *at: combine(element(a, at), element(b, at)))

    setattr(Tensor, f"__{method}__", apply)
    setattr(Tensor, f"__r{method}__", lambda a, b: apply(b, a))


for _method, _name in dict(add="add", sub="subtract", mul="multiply", truediv="divide").items():
    _define_operator(_method, elementwise(_name))


def _statements(tensors: Iterable[Tensor], given: Sequence[Any]) -> list[Any]:
    """Gives the statements of all the stages that the tensors need, each after its inputs'."""
    stages: dict[Stage, None] = {}

    def visit(tensor: Tensor) -> None:
        if tensor.stage is None:
            if not any(tensor is each for each in given):
                raise WrongValue(f"the placeholder '{tensor.name}' is not among the arguments")
        elif tensor.stage not in stages:
            for each in tensor.stage.inputs:
                visit(each)
            stages[tensor.stage] = None

    for each in tensors:
        visit(each)
    return [statement for stage in stages for statement in stage.statements]


def create_prim_func(ops: Sequence[Any], index_dtype_override: Any = None) -> Any:
    """Gives a kernel with these tensors and scalars as parameters. Its indices are int64."""
    params = [each.buffer if isinstance(each, Tensor) else each for each in ops]
    statements = _statements([each for each in ops if isinstance(each, Tensor)], ops)
    return invoke("kernel", params, statements).with_attr("global_symbol", "main")


def kernel_of(function: Callable[..., Any], *args: Any, **keywords: Any) -> tuple[str, Any, Any]:
    """Gives a name, the kernel that `function` describes, and a call that awaits its callee."""
    name = keywords.pop("primfunc_name_hint", None) or function.__name__
    attrs = keywords.pop("primfunc_attrs", None) or {}
    operands: list[Any] = []
    inputs: list[Tensor] = []

    def argument(value: Any) -> Any:
        if not isinstance(value, Expr) or isinstance(value, PrimExpr):
            return value
        if value._kind in ("TUPLE", "SHAPE"):
            return _mapped(list(value), argument)
        type_ = value.ty
        if type_._kind == "SHAPE_TYPE" and type_.values is not None:
            return type_.values
        if not isinstance(type_, TensorType):
            raise WrongType(f"a tensor expression takes tensors and shapes, not {type_}")
        operands.append(value)
        inputs.append(Tensor(invoke("buffer", getattr(value, "name", "input"), type_)))
        return inputs[-1]

    result = function(*_mapped(args, argument), **_mapped(keywords, argument))
    outputs: list[Tensor] = []
    for each in result if isinstance(result, list | tuple) else [result]:
        if not isinstance(each, Tensor):
            raise WrongType(f"{name} must give tensors, not {each!r}")
        is_taken = any(each.buffer is other.buffer for other in inputs + outputs)
        outputs.append(compute(each.shape, lambda *at, t=each: t[at]) if is_taken else each)
    kernel = invoke("kernel", [t.buffer for t in inputs + outputs], _statements(outputs, inputs))
    kernel, call = invoke("kernel_call", kernel, operands)
    return name, kernel.with_attr(attrs), call


def call_te(builder: Any, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Adds the kernel that `function` describes to the builder's module, and gives a call of it."""
    name, kernel, call = kernel_of(function, *args, **keywords)
    return Call(call.op, [builder.add_func(kernel, name), *call.args[1:]], call.attrs, call.ty_args)
