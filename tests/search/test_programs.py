"""A seeded slice of the search through random programs."""

import pytest
from native import needs

from search import mutants, programs


def test_pass_sequences():
    assert [fault for seed in range(60) for fault in programs.search_sequences(seed)] == []


@pytest.mark.parametrize("first, cc", [(0, "gcc"), (1, "gcc"), (100, "clang"), (101, "clang")])
@needs("gcc", "clang")
def test_builds(first, cc):
    assert programs.search_builds(first, 10, cc=cc) == []


def test_a_wrong_result_is_noticed():
    program = programs.make_program(1, alone=True)
    program.expected[1][-1] += 1e-2
    assert "is off by" in programs.fault_of(programs.interpret_after, program, [])


@pytest.mark.filterwarnings("ignore")
def test_mutants():
    stages = [mutants.check(mutants.mutant(seed)) for seed in range(400)]
    assert stages.count("lowered") > 50 and stages.count("refused") > 50
