"""A seeded slice of the search through random programs."""

import os
import random
import sys

import pytest
import test_onnx_operators
from native import build_flags, needs, run

from search import mutants, nodes, operators, programs, seeds

SLICES = {
    "moves": 150,
    "rounding": 40,
    "quantized": 40,
    "narrowed": 20,
    "kernels": 200,
    "overlaps": 60,
    "aliases": 100,
    "states": 50,
    "sums": 24,
    "ranks": 6,
    "gradients": 6,
}
pytestmark = pytest.mark.filterwarnings("ignore:.*there is no back end")


def test_pass_sequences():
    assert [fault for seed in range(24) for fault in programs.search_sequences(seed)] == []


@pytest.mark.parametrize("family", ["modules", "graphs"])
@pytest.mark.parametrize("first, cc", [(0, "gcc"), (100, "clang")])
@needs("gcc", "clang")
def test_builds(family, first, cc):
    assert programs.search_builds(family, first, 6, cc=cc) == []


# A wrong schedule is as wrong unoptimised, and that C compiles in a third of the time.
@pytest.mark.parametrize("family", SLICES)
def test_schedules(family):
    assert programs.search_builds(family, 0, SLICES[family], vary=False, cflags="-O0") == []


def test_a_wrong_result_is_noticed():
    program = programs.small_program(1)
    program.expected[1][-1] += 1e-2
    assert "is off by" in programs.fault_of(programs.interpret_after, program, [])


def test_the_wrong_program_of_a_library_is_named():
    batch = [programs.FAMILIES["moves"].program(seed) for seed in (1, 2)]
    batch[1].expected[0][-1] += 1
    (fault,) = programs.blame(batch, [], {"cflags": "-O0"})
    assert fault.startswith("seed 2,") and "is off by" in fault


def test_a_process_that_dies_is_a_fault():
    assert "status 3" in programs.fault_of(programs.in_a_child, lambda: os._exit(3))


def test_a_long_search_gives_each_seed_to_one_library():
    dealt = list(programs.libraries(777, 5, programs.FAMILIES))
    assert {family for family, _, _ in dealt} == set(programs.FAMILIES)
    assert [first + at for _, first, count in dealt for at in range(count)] == list(range(5, 782))


@pytest.mark.filterwarnings("ignore")
def test_mutants():
    stages = [mutants.check(mutants.mutant(seed)) for seed in range(200)]
    assert stages.count("lowered") > 25 and stages.count("refused") > 25


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_wrong_calls_on_nodes(seed):
    made, faults = nodes.wrong_calls(seed, 5000)
    assert made > 200 and faults == []


@pytest.mark.filterwarnings("ignore")
def test_onnx_operators_in_other_versions_and_types():
    assert operators.search_onnx(test_onnx_operators.CASES, seed=0, variants=1) == []


@needs("gcc", "ld.so")
@pytest.mark.skipif(bool(build_flags()), reason="the plain build runs this")
def test_generated_code_under_the_address_sanitizer():
    library = run("gcc", "-print-file-name=libasan.so").strip()
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}
    python = ["ld.so", "--preload", f"{library} libstdc++.so.6", sys.executable, "-m"]
    options = ["--every=40", "--calls=12", "--variants=0", "--cc=gcc -fsanitize=address"]
    assert " 0 faults" in run(*python, "search.operators", *options, env=env)


@pytest.mark.parametrize("parser", ["npy", "safetensors"])
def test_damaged_tensor_files(cli, tmp_path, parser):
    chance, path, statuses = random.Random(0), tmp_path / f"x.{parser}", set()
    (tmp_path / "m.py").write_text("@R.function\ndef main(x: R.Tensor):\n    return x\n")
    for _ in range(30):
        data = bytearray(chance.choice(list(seeds.SEEDS[parser]())))
        data[chance.randrange(len(data))] = chance.choice(b'0199-,("\0\xff')
        path.write_bytes(data[: chance.choice([None, None, chance.randrange(len(data))])])
        given = [path] if parser == "npy" else ["--params", path]
        done = cli("run", tmp_path / "m.py", "--interpret", *given, status=None, errors="replace")
        assert done.returncode in (0, 1) and "internal error" not in done.stderr
        statuses.add(path.name in done.stderr)
    assert statuses == {False, True}
