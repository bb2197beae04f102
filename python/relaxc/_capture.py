"""Turns a decorated class or function into text for the script reader.

Parts of it that only Python can evaluate, such as captured variables and calls of helper functions,
are first replaced by their values.
"""

import ast
import builtins
import contextvars
import dataclasses
import functools
import linecache
import re
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from ._core import Error, Node
from ._spelling import Spelled, spell

# Set while Python evaluates a part of a script, whose own variables are then only spelled.
IN_SCRIPT = contextvars.ContextVar("IN_SCRIPT", default=False)
_SCRIPT_PACKAGES = re.compile(r"(relaxc\.)?tvm(\.|$)|relaxc\.script$")
_Definition = ast.ClassDef | ast.FunctionDef


@functools.lru_cache(maxsize=4)
def _decorated_in(text: str) -> list[_Definition]:
    nodes = ast.walk(ast.parse(text))
    return [node for node in nodes if isinstance(node, _Definition) and node.decorator_list]


class Decorated:
    """The class or function that `frame` is decorating, in a file or a notebook's cell."""

    def __init__(self, frame: types.FrameType, name: str) -> None:
        self.filename = frame.f_code.co_filename
        self.scope = {**frame.f_globals, **frame.f_locals}
        self.scope.pop(name, None)  # from an earlier run of a notebook's cell
        linecache.checkcache(self.filename)
        self.lines = linecache.getlines(self.filename, frame.f_globals)
        for node in _decorated_in("".join(self.lines)):
            if node.name == name:
                self.first_line = node.decorator_list[0].lineno
                if self.first_line <= frame.f_lineno <= node.lineno:
                    self.node = node
                    return
        raise Error(f"cannot find the source of the decorated '{name}'; pass it to relaxc.parse")


def _bound_names(node: ast.AST) -> set[str]:
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            names.add(part.id)
        elif isinstance(part, ast.arg):
            names.add(part.arg)
        elif isinstance(part, _Definition) and part is not node:
            names.add(part.name)
    return names | {parameter.name for parameter in getattr(node, "type_params", ())}


def _traced(function: types.FunctionType) -> Spelled:
    """Gives a function of scalars, such as an index map, as a lambda."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return Spelled(f"(lambda {', '.join(names)}: {{}})", function(*map(Spelled, names)))


@dataclasses.dataclass
class Script:
    """Text for the reader, with the lines that it has in its file."""

    text: str = ""
    values: dict[str, Any] = dataclasses.field(default_factory=dict)  # that the text names
    # The functions of `R.emit_te`, whose first argument in the text is a position in this list.
    definitions: list[Callable[..., Any]] = dataclasses.field(default_factory=list)


class _Capture:
    """Rewrites one definition so that it needs nothing from the Python around it."""

    def __init__(self, source: Decorated, prelude: dict[str, str], script: Script) -> None:
        """Adds to `prelude` the statements that must come first, by the name they define."""
        self.source = source
        self.scope = source.scope
        self.prelude = prelude
        self.script = script
        self.arrays = script.values
        self.edits: list[tuple[ast.expr, str]] = []
        self.visit(source.node, set())

    def name_array(self, array: Any) -> str:
        for name, known in self.arrays.items():
            if known is array:
                return name
        name = f"captured_{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def is_python(self, name: str, bound: set[str]) -> bool:
        """Whether a name has a value that the reader knows nothing of."""
        if name in bound or name not in self.scope:
            return False
        value = self.scope[name]
        if isinstance(value, types.ModuleType):
            return not (name == "tvm" or _SCRIPT_PACKAGES.match(value.__name__))
        return value is not TypeVar and not isinstance(value, Namespace | Decorated | TypeVar)

    def needs_python(self, node: ast.expr, bound: set[str]) -> bool:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        names -= _bound_names(node)
        known = {name for name in names if self.is_python(name, bound)}
        if isinstance(node, ast.Starred | ast.Slice | ast.Lambda) or not known:
            return False
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
            return False  # which is a loop to the reader
        if isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts):
            return False
        callee = node.func if isinstance(node, ast.Call) else None
        while isinstance(callee, ast.Attribute):
            callee = callee.value
        if isinstance(callee, ast.Name) and callee.id in known:
            if isinstance(self.scope[callee.id], Node) and callee is getattr(node, "func", None):
                return False  # a function's variable, which the reader calls
            return True  # a helper, which may take the script's own variables
        return all(hasattr(builtins, name) and name not in bound for name in names - known)

    def evaluate(self, node: ast.expr, bound: set[str]) -> str:
        scope = self.scope | {name: Spelled(name) for name in bound}
        spelling = IN_SCRIPT.set(True)
        try:
            value = eval(compile(ast.Expression(node), self.source.filename, "eval"), scope)
            if isinstance(value, types.FunctionType):
                value = _traced(value)
            return spell(value, self.name_array)
        except Exception as error:
            raise self.failure(node, error) from error
        finally:
            IN_SCRIPT.reset(spelling)

    def failure(self, node: ast.expr, error: Exception) -> Error:
        place = f"{self.source.filename}:{node.lineno}:{node.col_offset + 1}"
        return Error(f"{place}: error: cannot evaluate {ast.unparse(node)}: {error}")

    def visit_emit_te(self, call: ast.Call, bound: set[str]) -> None:
        function, *others = call.args
        try:
            code = compile(ast.Expression(function), self.source.filename, "eval")
            self.script.definitions.append(eval(code, dict(self.scope)))
        except Exception as error:
            raise self.failure(function, error) from error
        self.edits.append((function, str(len(self.script.definitions) - 1)))
        for part in [call.func, *others, *call.keywords]:
            self.visit(part, bound)

    def is_emit_te(self, function: ast.expr) -> bool:
        return (
            isinstance(function, ast.Attribute)
            and function.attr in ("emit_te", "call_te")
            and isinstance(self.scope.get(ast.unparse(function.value)), Namespace)
        )

    def visit(self, node: ast.AST, bound: set[str]) -> None:
        part: ast.AST
        if isinstance(node, ast.Name) and node.id not in bound:
            value = self.scope.get(node.id)
            if isinstance(value, Namespace):
                if value._template != node.id:
                    self.edits.append((node, value._template))
                return
            if isinstance(value, Decorated):  # a macro
                name = value.node.name
                if name not in self.prelude:
                    self.prelude[name] = _Capture(value, self.prelude, self.script).text()
                self.edits.append((node, name))
                return
            if isinstance(value, TypeVar | Spelled):  # one symbol, however often it is used
                self.prelude[node.id] = f"{node.id} = {spell(value, self.name_array)}\n"
                return
        if isinstance(node, ast.Call) and node.args and self.is_emit_te(node.func):
            self.visit_emit_te(node, bound)
        elif isinstance(node, ast.expr) and self.needs_python(node, bound):
            self.edits.append((node, self.evaluate(node, bound)))
        elif isinstance(node, ast.FunctionDef):
            parameters = _bound_names(node.args) | {
                p.name for p in getattr(node, "type_params", ())
            }
            for part in filter(None, [*node.decorator_list, node.args, node.returns]):
                self.visit(part, bound | parameters)
            self.visit_body(node.body, bound | parameters)
        elif isinstance(node, ast.ClassDef):
            assigned = [part for part in node.body if not isinstance(part, ast.FunctionDef)]
            for part in [*node.decorator_list, *node.body]:
                self.visit(part, bound | _bound_names(ast.Module(assigned, [])))
        elif isinstance(node, ast.Lambda):
            self.visit(node.body, bound | _bound_names(node.args))
        else:
            for part in ast.iter_child_nodes(node):
                self.visit(part, bound)

    def visit_body(self, body: list[ast.stmt], bound: set[str]) -> None:
        bound = bound | _bound_names(ast.Module(body, []))
        for statement in body:
            self.visit(statement, bound)

    def text(self) -> str:
        """Gives the definition, with as many lines as it has in its file."""
        root = self.source.node
        lines = [line.encode() for line in self.source.lines[: root.end_lineno]]
        for node, text in sorted(self.edits, key=lambda e: (-e[0].lineno, -e[0].col_offset)):
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            head, tail = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            if first == last:
                text = f"({text})" if text.startswith("-") else text
                lines[first] = head + text.encode() + tail
            else:
                gap = [b"\n"] * (last - first - 1)
                lines[first : last + 1] = [head + f"({text}\n".encode(), *gap, b")" + tail]
        margin = lines[root.lineno - 1][: root.col_offset]
        lines = lines[self.source.first_line - 1 :]
        return b"".join(line.removeprefix(margin) for line in lines).decode()


def script_of(source: Decorated) -> Script:
    prelude: dict[str, str] = {}
    script = Script()
    text = _Capture(source, prelude, script).text()
    head = "".join(prelude.values())
    script.text = head + "\n" * (source.first_line - 1 - head.count("\n")) + text
    return script


def _is_in_module_class(frame: types.FrameType) -> bool:
    """Whether `frame` runs the body of a class that has a decorator."""
    if "__qualname__" not in frame.f_locals or "__module__" not in frame.f_locals:
        return False
    text = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return any(
        node.name == frame.f_code.co_name
        and node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
        for node in _decorated_in(text)
    )


def decorator(use: Callable[[Decorated], object]) -> Callable[..., Any]:
    """Makes a decorator that may take flags, and that leaves a module's functions to its class."""

    def decorate(target: Any = None, **flags: Any) -> Any:
        if target is None:
            return decorate
        frame = sys._getframe(1)
        if not isinstance(target, type) and _is_in_module_class(frame):
            return target
        return use(Decorated(frame, target.__name__))

    return decorate


class Namespace(Spelled):
    """`I`, `R` or `T`, with its decorator, which gives what `read` makes of the source."""

    def __init__(self, letter: str, name: str, read: Callable[[Decorated], object]) -> None:
        super().__init__(letter)
        setattr(self, name, decorator(read))
        self.macro = self.inline = decorator(lambda source: source)
