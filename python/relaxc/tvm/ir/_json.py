"""`save_json` and `load_json`. The JSON holds TVMScript, and is not TVM's own format."""

import json
from collections.abc import Callable
from typing import Any

from ...ir import BaseFunc, IRModule, Type, evaluate
from ...ir.node import WrongType, WrongValue

_READERS: dict[str, Callable[[str], Any]] = {
    "module": IRModule.parse,
    "function": lambda script: IRModule.parse(script)["main"],
    "type": evaluate,
}


def save_json(node: Any) -> str:
    """Gives text from which `load_json` makes an equal module, function or type."""
    if isinstance(node, BaseFunc):
        kind, script = "function", IRModule({"main": node.without_attr("global_symbol")}).script()
        return json.dumps(
            {"relaxc": kind, "script": script, "name": node.attrs.get("global_symbol")}
        )
    if not isinstance(node, IRModule | Type):
        raise WrongType(f"only a module, a function or a type can be saved, not {node!r}")
    kind = "module" if isinstance(node, IRModule) else "type"
    return json.dumps({"relaxc": kind, "script": node.script()})


def load_json(json_str: str) -> Any:
    saved = json.loads(json_str)
    if not isinstance(saved, dict) or saved.get("relaxc") not in _READERS:
        raise WrongValue("this JSON is not from relaxc's save_json; from TVM, bring mod.script()")
    node = _READERS[saved["relaxc"]](saved["script"])
    return node.with_attr("global_symbol", saved["name"]) if saved.get("name") else node
