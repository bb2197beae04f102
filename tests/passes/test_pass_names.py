"""Names that the C compiler cannot check: operators in strings."""

import re

from conftest import ROOT


def test_every_operator_that_the_source_names_exists(cli):
    operators = set(re.findall(r"^([\w.]+)", cli("opt", "--list-operators").stdout, re.MULTILINE))
    # The name is the second argument; the first may hold calls of its own.
    first = r"(?:[^(),]|\((?:[^()]|\([^()]*\))*\))+"
    mention = re.compile(rf'\b(?:is_call|OP|CALL_OP|call_op|emit_op|find_op)\({first},\s*"([^"]*)"')
    listing = re.compile(r'word_in\(((?:\s*"[^"]*")+),\s*(?:op|op_of\(\w+\))->name\)')
    named = set()
    for path in (ROOT / "src").rglob("*.[ch]"):
        text = path.read_text()
        words = " ".join(listing.findall(text)).replace('"', " ").split()
        named |= {(path.name, name) for name in mention.findall(text) + words}
    assert len(named) > 100
    assert not {(file, name) for file, name in named if name not in operators}
