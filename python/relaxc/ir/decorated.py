"""Reads a decorated class or function that holds nodes, or kernels from tensor expressions."""

from typing import Any

from .._capture import Script
from .expressions import GlobalVar, reached_from
from .module import IRModule, structural_equal
from .node import invoke, plain
from .tensor_expressions import kernel_of


def read_decorated(script: Script, filename: str) -> tuple[IRModule, set[str]]:
    """Gives the module, and the names of the functions that are in it only as captured callees.

    The reader runs no Python. It stops at each `R.emit_te`, and starts again with the answer.
    """
    captured = [each for each in script.values.values() if isinstance(each, GlobalVar)]
    outer = reached_from(captured) if captured else None
    answers: list[Any] = []
    while True:
        read = invoke("read_decorated", script.text, filename, script.values, outer, answers)
        if not isinstance(read, list):
            break
        (position, *args), keywords = plain(read)
        name, kernel, call = kernel_of(script.definitions[position], *args, **keywords)
        alike = (earlier for *_, earlier, _ in answers if structural_equal(earlier, kernel))
        answers.append([read, name, next(alike, kernel), call])
    callees = outer.funcs if outer else {}
    return IRModule._of_node(read), {name for name in callees if read.funcs[name] is callees[name]}
