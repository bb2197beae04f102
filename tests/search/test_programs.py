"""A seeded slice of the search through random programs."""

import os
import random
import sys

import pytest
import test_onnx_operators
from native import build_flags, needs, run

from search import mutants, operators, programs, seeds


def test_pass_sequences():
    assert [fault for seed in range(24) for fault in programs.search_sequences(seed)] == []


@pytest.mark.parametrize("first, cc", [(0, "gcc"), (1, "gcc"), (100, "clang"), (101, "clang")])
@needs("gcc", "clang")
def test_builds(first, cc):
    assert programs.search_builds(first, 6, cc=cc) == []


def test_a_wrong_result_is_noticed():
    program = programs.make_program(1, alone=True)
    program.expected[1][-1] += 1e-2
    assert "is off by" in programs.fault_of(programs.interpret_after, program, [])


@pytest.mark.filterwarnings("ignore")
def test_mutants():
    stages = [mutants.check(mutants.mutant(seed)) for seed in range(200)]
    assert stages.count("lowered") > 25 and stages.count("refused") > 25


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
