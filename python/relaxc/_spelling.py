"""Python values as text that the C readers understand."""

import enum
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._core import Error, Node


class Spelled:
    """An expression such as `R.Tensor((2, 3), "float32")`, which records itself instead of running.

    `_template` has a `{}` for each of `_parts`.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array + spelled` to us

    def __init__(self, template: str, *parts: Any) -> None:
        self._template = template
        self._parts = parts

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Spelled(f"{{}}.{name}", self)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        slots = ["{}"] * len(args) + [f"{name}={{}}" for name in keywords]
        return Spelled(f"{{}}({', '.join(slots)})", self, *args, *keywords.values())

    def __getitem__(self, index: Any) -> Any:
        indices = index if isinstance(index, tuple) and index else (index,)
        return Spelled(f"{{}}[{', '.join(['{}'] * len(indices))}]", self, *indices)

    def __neg__(self) -> Any:
        return Spelled("(-{})", self)

    def __invert__(self) -> Any:
        return Spelled("(~{})", self)

    def __bool__(self) -> bool:
        raise TypeError(f"the value of {self!r} is not known to Python")

    def __iter__(self) -> Any:
        raise TypeError(f"the fields of {self!r} are not known to Python")

    def __repr__(self) -> str:
        return spell(self, lambda array: "<array>")


def _define_operator(name: str, symbol: str, reflected: bool) -> None:
    template = f"({{}} {symbol} {{}})"
    setattr(Spelled, f"__{name}__", lambda a, b: Spelled(template, a, b))
    if reflected:
        setattr(Spelled, f"__r{name}__", lambda a, b: Spelled(template, b, a))


for _name, _symbol in dict(
    add="+", sub="-", mul="*", truediv="/", floordiv="//", mod="%", lshift="<<", rshift=">>"
).items():
    _define_operator(_name, _symbol, reflected=True)
for _name, _symbol in {"and": "&", "or": "|", "xor": "^"}.items():
    _define_operator(_name, _symbol, reflected=True)
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define_operator(_name, _symbol, reflected=False)


def is_numpy_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def numbered_into(values: list[Any]) -> Callable[[Any], str]:
    """Gives a `name_array` for `spell` that appends to `values`, and names them `$0`, `$1`..."""

    def name(value: Any) -> str:
        values.append(value)
        return f"${len(values) - 1}"

    return name


def spell(value: Any, name_array: Callable[[Any], str]) -> str:
    """Gives `value` as an expression, in which `name_array` names each array and node."""

    def each(values: Any) -> list[str]:
        return [spell(item, name_array) for item in values]

    if isinstance(value, Spelled):
        return value._template.format(*each(value._parts))
    if isinstance(value, enum.Enum):
        return spell(value.value, name_array)
    if isinstance(value, np.generic):
        return spell(value.item(), name_array)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or isinstance(value, bool | int | float | str):
        return repr(str(value) if isinstance(value, str) else value)
    if is_numpy_dtype(value):
        return repr(np.dtype(value).name)
    if isinstance(value, TypeVar):
        return f"TypeVar({value.__name__!r})"
    if isinstance(value, slice):
        bounds = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
        return ":".join("" if bound is None else spell(bound, name_array) for bound in bounds)
    if isinstance(value, Mapping):
        pairs = zip(each(value.keys()), each(value.values()), strict=True)
        return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(each(value)) + ("," if len(value) == 1 else "") + ")"
    if isinstance(value, list | range):
        return "[" + ", ".join(each(value)) + "]"
    if isinstance(value, Node) or any(
        hasattr(type(value), way) for way in ("__dlpack__", "_as_node")
    ):
        return name_array(value)
    raise Error(f"a {type(value).__name__} cannot be part of a script or a pass's arguments")
