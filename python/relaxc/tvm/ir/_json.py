"""`save_json` and `load_json`. The JSON holds TVMScript, and is not TVM's own format."""

import json
from collections.abc import Callable
from typing import Any

from ...ir import BaseFunc, Expr, IRModule, Symbol, Type, evaluate, invoke
from ...ir.node import WrongType, WrongValue

_VERSION = 1
_READERS: dict[str, Callable[[str], Any]] = {
    "module": IRModule.parse,
    "function": lambda script: IRModule.parse(script)["main"],
}


def save_json(node: Any) -> str:
    """Gives text from which `load_json` makes an equal module, function, type or closed value."""
    if isinstance(node, BaseFunc):
        kind, script = "function", IRModule({"main": node.without_attr("global_symbol")}).script()
        return _written(kind, script, name=node.attrs.get("global_symbol"))
    if isinstance(node, IRModule):
        return _written("module", node.script())
    if not isinstance(node, Type | Expr) or invoke("bindings", node) or _has_relax_variables(node):
        raise WrongType(f"save the function that holds this {type(node).__name__} instead")
    # Its symbols become the parameters of a lambda, under names that cannot clash.
    symbols = invoke("symbols", node)
    numbered = [Symbol(f"s{at}", symbol.dtype) for at, symbol in enumerate(symbols)]
    body = invoke("substitute", node, symbols, numbered).script()
    script = f"lambda {', '.join(symbol.name for symbol in numbered)}: {body}"
    described = [[symbol.name, symbol.dtype] for symbol in symbols]
    return _written("value", script, symbols=described)


def _written(kind: str, script: str, **more: Any) -> str:
    return json.dumps({"relaxc": kind, "version": _VERSION, "script": script, **more})


def _has_relax_variables(node: Any) -> bool:
    return not all(isinstance(var, Symbol) for var in invoke("variables", node))


def load_json(json_str: str) -> Any:
    saved = json.loads(json_str)
    if not isinstance(saved, dict) or saved.get("relaxc") not in (*_READERS, "value"):
        raise WrongValue("this JSON is not from relaxc's save_json; from TVM, bring mod.script()")
    if saved.get("version") != _VERSION:
        raise WrongValue(f"this JSON has version {saved.get('version')}, not {_VERSION}")
    if saved["relaxc"] == "value":
        return evaluate(f"({saved['script']})(*$0)", [Symbol(*each) for each in saved["symbols"]])
    node = _READERS[saved["relaxc"]](saved["script"])
    return node.with_attr("global_symbol", saved["name"]) if saved.get("name") else node
