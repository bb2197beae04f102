"""`tvm.script`. Outside a script, `R.Tensor(...)`, `R.add(...)` and `T.int64()` give nodes."""

import ast
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ..._capture import Decorated, Namespace, decorator, script_of
from ..._spelling import Spelled
from ...ir import IRModule
from ...ir.decorated import read_decorated
from ...ir.operators import call_by_name
from ...ir.types import as_type
from .._names import absent, alias
from ..relax.dpl import PatternMatchingRewriter
from .ir_builder import statement_named


def _names_symbols(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, str) for item in value)


class _Placed(Spelled):
    """A type that names a device, and so means something only in a module that declares it."""


def _is_placed(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple)
    return any(map(_is_placed, value)) if is_sequence else isinstance(value, _Placed)


class _Name(Spelled):
    """A dotted name of TVMScript, which runs when it is called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Name(f"{self._template}.{name}")

    def as_ty(self) -> Any:
        """Gives the type that a bare name such as `R.Any` stands for."""
        return as_type(self)

    as_struct_info = as_ty

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if statement := statement_named(self._template):
            return statement(*args, **keywords)
        given = [*args, *keywords.values()]
        # What the "n" of R.Tensor(("n", 4)) means depends on the function that uses the type.
        waits = self._template in ("R.Tensor", "R.Shape") and any(map(_names_symbols, given))
        if waits:
            return super().__call__(*args, **keywords)
        device = keywords.get("vdevice", args[2] if len(args) > 2 else None)
        if (self._template == "R.Tensor" and isinstance(device, str)) or _is_placed(given):
            return _Placed("{}", super().__call__(*args, **keywords))
        return call_by_name(self._template, args, keywords)


class _Namespace(Namespace, _Name):
    pass


def _only_function(module: IRModule) -> Any:
    return module.functions_items()[0][1] if len(module.functions) == 1 else module


def _read(source: Decorated) -> Any:
    module, callees = read_decorated(script_of(source), source.filename)
    own = [each for var, each in module.functions_items() if var.name_hint not in callees]
    return own[0] if len(own) == 1 and not isinstance(source.node, ast.ClassDef) else module


def from_source(program: str, extra_vars: Mapping[str, Any] | None = None, **unused: Any) -> Any:
    """Reads a module, or a function if the text has no class."""
    module = IRModule.parse(program, extra_vars)
    has_class = any(line.lstrip().startswith("class ") for line in program.splitlines())
    return module if has_class else _only_function(module)


def _read_rewriter(source: Decorated) -> Any:
    return PatternMatchingRewriter.from_module(_read(source))


ir: Any = _Namespace("I", "ir_module", _read)
relax: Any = _Namespace("R", "function", _read)
relax.rewriter = decorator(_read_rewriter)
relax.entry = SimpleNamespace(TypeProxy=_Name, StructInfoProxy=_Name)
tirx: Any = _Namespace("T", "prim_func", _read)
tir = tirx
ir_module = decorator(_read)
parse = from_source
alias(__name__, "parser")
__getattr__ = absent(__name__)
