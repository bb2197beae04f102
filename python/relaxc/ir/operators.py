"""Python functions for the rows of the operator table, and for TVMScript's other names."""

import inspect
import keyword
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._capture import IN_SCRIPT
from .._spelling import Spelled
from .expressions import Call, Constant, DataflowVar, Op, Var
from .node import evaluate, invoke
from .scalars import IndexMap

_TENSORS = {Var, DataflowVar, Call, Constant}


def call_by_name(path: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls a name such as "R.nn.relu" as a script would, but binds nothing."""
    if IN_SCRIPT.get():
        return Spelled(path)(*args, **keywords)

    def traced(value: Any) -> Any:
        if not isinstance(value, types.FunctionType):
            return value
        rank = getattr(getattr(args[0], "ty", None), "ndim", None) if args else None
        return IndexMap.from_func(value, rank)

    named = {key: traced(value) for key, value in keywords.items() if key != "span"}
    return evaluate(f"{path}(*$0, **$1)", [traced(value) for value in args], named)


def function_for(name: str) -> Callable[..., Any]:
    """Gives the function that TVMScript calls `R.<name>`."""

    op = Op.table().get(f"relax.{name}")

    def call(*args: Any, **keywords: Any) -> Any:
        if op and not keywords and _TENSORS.issuperset(map(type, args)) and not IN_SCRIPT.get():
            made = invoke("tensor_call", op, args)
            if made is not None:
                return made
        return call_by_name(f"R.{name}", args, keywords)

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    return call


def signature_of(op: Op) -> str:
    """Gives an operator's parameter list as Python would spell it."""
    parts = []
    for name, role, default in op.parameters:
        name += "_" * keyword.iskeyword(name)
        optional = default is not inspect.Parameter.empty
        parts.append(f"*{name}: Any" if role == "operands" else f"{name}: Any{' = ...' * optional}")
    return ", ".join(parts)
