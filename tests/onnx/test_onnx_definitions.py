"""Reads the definitions of ONNX operators with Python's own parser, to check the branches that no
model takes."""

import ast
import inspect
import re
import symtable
from pathlib import Path

import pytest
from onnx_support import parse_model

import relaxc

SOURCES = Path(__file__).resolve().parents[2] / "src/import/onnx"
FILES = sorted((SOURCES / "defs").glob("*.py"))
CONSTANTS = re.compile(r"inf|pi|output_count|bool|u?int(8|16|32|64)|float(32|64|8_e8m0fnu)")
KEYWORDS = {"R", "ai", "com", "operator", "builtin", "required"}
LANGUAGE = """Module FunctionDef arguments arg Return If For Assign Assert Expr Name Constant Tuple
List ListComp comprehension Attribute Call keyword Starred Subscript Slice IfExp BoolOp BinOp UnaryOp
Compare Load Store And Or Not USub Invert Add Sub Mult Div FloorDiv Mod Pow MatMult BitAnd BitOr Eq
NotEq Lt LtE Gt GtE Is IsNot In NotIn""".split()

each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def definitions():
    """Gives the file, the full name, the first operator set (0 for a helper) and the tree."""
    for path in FILES:
        for tree in ast.parse(path.read_text()).body[1:]:
            marks = [x.value for d in tree.decorator_list for x in getattr(d, "args", [])]
            yield path, ".".join([*marks[1:], tree.name]), marks[0] if marks else 0, tree


LATEST = {name: tree for _, name, _, tree in definitions()}


def signature(definition):
    names = dict.fromkeys(["inf", "float32", "int64", "required"], 0)  # those that defaults use
    return inspect.signature(eval(f"lambda {ast.unparse(definition.args)}: 0", names))


def global_names(scope):
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from global_names(child)


def undefined_names(text):
    names = set(global_names(symtable.symtable(text, "definitions", "exec")))
    names -= {name.rpartition(".")[2] for name in LATEST} | KEYWORDS
    return sorted(name for name in names if not CONSTANTS.fullmatch(name))


@each_file
def test_every_name_is_defined(path):
    assert undefined_names(path.read_text()) == []


def test_a_callers_variable_is_not_defined():
    assert undefined_names("def Abs(X, n):\n  return Neg(X)\ndef Neg(X):\n  return n") == ["n"]


@each_file
def test_only_the_language_is_used(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    assert path.read_text().isascii()
    assert {type(node).__name__ for node in nodes} <= set(LANGUAGE)
    assert all(isinstance(x.msg, ast.Constant) for x in nodes if isinstance(x, ast.Assert))
    assert not any(x.step for x in nodes if isinstance(x, ast.Slice))
    assert all(len(x.targets) == 1 for x in nodes if isinstance(x, ast.Assign))


@each_file
def test_every_call_fits_its_callee(path, cli):
    relax = re.findall(r"^([\w.]+)\(", cli("opt", "--list-operators").stdout, re.MULTILINE)
    assert set(re.findall(r"\bR\.([\w.]+)", path.read_text())) <= set(relax)
    for top in ast.parse(path.read_text()).body[1:]:
        nodes = list(ast.walk(top))[1:]
        nested = {x.name: x for x in nodes if isinstance(x, ast.FunctionDef)}
        variables = {x.arg for x in nodes if isinstance(x, ast.arg)}
        variables |= {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
        assert "R" not in variables
        for call in (x for x in nodes if isinstance(x, ast.Call) and x not in top.decorator_list):
            name, where = ast.unparse(call.func), f"{path.name}:{call.lineno}"
            if name in variables or name.startswith("R."):
                assert name not in LATEST, f"{where}: a variable hides {name}"
                continue
            callee = signature(nested.get(name) or LATEST[name])
            spread = any(isinstance(x, ast.Starred) for x in call.args)
            spread |= any(not x.arg for x in call.keywords)
            bind = callee.bind_partial if spread else callee.bind
            try:
                bind(*call.args, **{x.arg: x for x in call.keywords if x.arg})
            except TypeError as error:
                pytest.fail(f"{where}: {error}")


def test_versions_share_a_file_and_come_oldest_first():
    seen = {}
    for path, name, since, _ in definitions():
        assert name not in seen or (seen[name][0] == path and 0 < seen[name][1] < since), name
        seen[name] = path, since


def test_every_helper_is_used():
    used = {x.id for *_, tree in definitions() for x in ast.walk(tree) if isinstance(x, ast.Name)}
    assert {name for _, name, since, _ in definitions() if not since} <= used


def test_builtins_are_those_written_in_c():
    text = "".join(path.read_text() for path in SOURCES.glob("language/builtins*.c"))
    marked = [n for n, tree in LATEST.items() if "builtin" in map(ast.unparse, tree.decorator_list)]
    assert sorted(marked) == sorted(re.findall(r'\{"(\w+)", \w+\}', text))


def test_an_error_within_a_definition_lists_the_calls():
    model = parse_model(
        "g (float[1, 1, 4, 4] x) => (float[] y) { y = MaxPool<kernel_shape = [2]>(x) }"
    )
    with pytest.raises(relaxc.Error, match="MaxPool expected lists of one length") as caught:
        relaxc.parse(model.SerializeToString())
    stack = re.findall(r"in (\w+), at src/import/onnx/(\S+?):(\d+)", str(caught.value))
    assert [name for name, _, _ in stack] == ["make_window", "MaxPool"]
    lines = [(SOURCES / file).read_text().splitlines()[int(at) - 1] for _, file, at in stack]
    assert "zip(" in lines[0] and "make_window(" in lines[1]
