"""The base of all node classes, and the three ways to get a node from the compiler."""

import enum
import operator
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._context import Context
from .._spelling import Spelled, is_numpy_dtype, numbered_into, spell
from .._values import _KEY_BY_NAME


class WrongType(_core.Error, TypeError):
    """A value of the wrong kind or element type was given."""


class WrongValue(_core.Error, ValueError):
    """Any other failure of a call on nodes."""


# One context holds every node that Python sees, so that any two can be combined.
CONTEXT = Context()


def make(kind: str, *children: Any, payload: int = 0) -> Any:
    """Makes a node from children. Lists, dicts, numbers, strings and arrays become nodes."""
    return CONTEXT.call(_core.call_with_nodes, "m", kind, payload, children)


def evaluate(expression: str, *values: Any) -> Any:
    """Gives the value of TVMScript such as "R.add($0, $1)"."""
    return CONTEXT.call(_core.call_with_nodes, "e", expression, 0, values)


def invoke(function: str, *arguments: Any) -> Any:
    """Calls one of the compiler's functions on nodes."""
    return CONTEXT.call(_core.call_with_nodes, "i", function, 0, arguments)


def evaluate_spelled(value: Any) -> Any:
    values: list[Any] = []
    return evaluate(spell(value, numbered_into(values)), *values)


def _adapt(value: Any) -> Any:
    """Gives what stands for a value that is no node, number, string, list, dict or array."""
    if hasattr(type(value), "_as_node"):
        return value._as_node()
    if isinstance(value, Spelled):
        return evaluate_spelled(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.generic):
        return value.item()
    if is_numpy_dtype(value):
        return np.dtype(value).name
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(type(value), "__dlpack__"):
        return np.from_dlpack(value)
    raise WrongType(f"a {type(value).__name__} cannot be part of the IR")


CLASSES: dict[str, type["Node"]] = {}
# For each kind: the names of its children, and its traits.
KINDS = {
    kind: (slots.split(), traits.split())
    for kind, slots, traits in CONTEXT.call(
        _core.configure_nodes, CLASSES, _adapt, WrongType, WrongValue
    )
}
_SLOT_NUMBERS = {slot: at for slots, _ in KINDS.values() for at, slot in enumerate(slots)}


class Node(_core.Node):
    """One object stands for each node, so `is` and `same_as` agree.

    Equal types, scalars and calls are one node. `class Var(Expr, kind="VAR")` makes a class that of
    a kind. Constructors are `__new__`, since they give the node's one object.
    """

    span = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            CLASSES[kind] = cls

    def same_as(self, other: object) -> bool:
        return self is other

    def script(self, **unused: Any) -> str:
        """Gives TVMScript. It takes TVM's options for the layout, and ignores them."""
        return str(invoke("print", self).value)

    def show(self, *unused: Any, **options: Any) -> None:
        print(self.script().rstrip("\n"))

    def _plain(self) -> Any:
        """Gives Python's own value for a number or a string."""
        return self

    @property
    def _text(self) -> str:
        return self._bytes.decode(errors="replace")

    @property
    def _dtype(self) -> "DataType":
        return DataType(CONTEXT.call(_core.node_dtype, self))

    def __repr__(self) -> str:
        return self.script()

    def __copy__(self) -> "Node":
        return self

    def __deepcopy__(self, memo: object) -> "Node":
        return self


class DataType(str):
    """An element type. It is its own name, and "" if it is not known."""

    __slots__ = ()

    @property
    def dtype(self) -> "DataType":
        return self

    @property
    def bits(self) -> int:
        return 8 if self == "bool" else int(self.split("_")[0].split("x")[0].lstrip("abfilnotu"))

    @property
    def lanes(self) -> int:
        return int(self.partition("x")[2] or 1)

    @property
    def itemsize(self) -> int:
        return (self.bits * self.lanes + 7) // 8

    @property
    def type_code(self) -> int:
        """DLPack's."""
        return _KEY_BY_NAME[self.partition("x")[0]] & 0xFF


def plain(value: Any) -> Any:
    """Gives attributes with Python's numbers and strings in place of nodes."""
    if isinstance(value, Node):
        return value._plain()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value


class Attrs(dict[str, Any]):
    """The attributes of a call, a function or a module, by key or as fields."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no attribute '{name}' among {list(self)}")
        return self[name]


def slot(name: str, *, as_plain: bool = False) -> Any:
    """Gives a property for the child that kinds.h calls `name`."""
    at = _SLOT_NUMBERS[name]
    if as_plain:
        return property(lambda self: plain(self._child(at)))
    return property(operator.methodcaller("_child", at))


N = TypeVar("N", bound=Node)


def generate_class(kind: str, base: type[N], name: str | None = None) -> type[N]:
    """Gives a kind a class whose fields are its slots: STORE_VALUE is `Store.value`."""
    fields = {
        each.split("_")[-1].lower(): property(lambda self: self._children)
        if each.startswith("*")
        else slot(each)
        for each in KINDS[kind][0]
    }
    return type(name or kind.title().replace("_", ""), (base,), fields, kind=kind)


for _kind in KINDS:
    generate_class(_kind, Node)
