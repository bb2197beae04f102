"""Each node is checked against the table of kinds as it is made."""

from conftest import BUILD, ROOT
from native import STRICT, build_flags, run

REFUSALS = {
    "well_formed": "accepted",
    "too_few": "has 2 children, not 1",
    "missing": "ADD_RIGHT is missing",
    "absent": "ADD_RIGHT cannot be a NONE node",
    "statement_as_value": "NOT_VALUE cannot be a EVAL node",
    "value_in_body": "WHILE_BODY cannot hold a INT node",
    "statement_as_body": "WHILE_BODY cannot be a EVAL node",
    "number_as_variable": "LET_VAR cannot be a INT node",
    "number_as_key": "keys are strings",
    "key_alone": "holds pairs",
}


def test_a_node_with_wrong_children_is_refused(tmp_path):
    # The library exports only its API, so this links the objects that it was made of.
    objects = [
        BUILD / "CMakeFiles/relaxc_core.dir" / f"{source.relative_to(ROOT)}.o"
        for folder in ("os", "base", "syntax", "ir")
        for source in (ROOT / "src" / folder).rglob("*.c")
    ]
    flags = [*STRICT, *build_flags(), f"-I{ROOT}/include", f"-I{ROOT}/src"]
    program = tmp_path / "nodes"
    run("cc", *flags, ROOT / "tests/ir/nodes.c", *objects, "-lm", "-pthread", "-ldl", "-o", program)
    answers = dict(line.split(" ", 1) for line in run(program).splitlines())
    assert answers.keys() == REFUSALS.keys()
    assert not {case: answer for case, answer in answers.items() if REFUSALS[case] not in answer}
