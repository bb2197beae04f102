"""The runtime on its own, under sanitizers: see runtime_check.c."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CHECKS = [
    "loops",
    "reuse",
    "results_outlive_the_instance",
    "supplied_outputs",
    "refusals",
    "running_out_of_memory",
]
# A sanitizer that is preloaded into Python must not meet the one in these programs.
ENV = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def compile_checks(folder, sanitizers):
    """Builds the runtime as one file, as a model does."""
    sources = [*sorted(ROOT.glob("src/**/runtime/*.c")), ROOT / "tests/runtime/runtime_check.c"]
    (folder / "all.c").write_text("".join(f'#include "{path}"\n' for path in sources))
    command = ["cc", "-std=c11", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]
    command += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    command += [f"-I{ROOT}/include", f"-I{ROOT}/src", "all.c", "-o", "check", "-lm", "-pthread"]
    command += ["-Wl,--wrap=aligned_alloc,--wrap=free"]
    subprocess.run(command, cwd=folder, env=ENV, check=True)
    return folder / "check"


def run(program, check):
    done = subprocess.run([program, check], env=ENV, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_checks(tmp_path_factory.mktemp("runtime"), "address,undefined")


@pytest.mark.parametrize("check", CHECKS)
def test_runtime(program, check):
    run(program, check)


def test_fork(tmp_path):
    # GCC's address sanitizer deadlocks in the child if a thread was in its allocator at the fork.
    run(compile_checks(tmp_path, "undefined"), "fork")


@pytest.mark.full
def test_no_data_races(tmp_path):
    program = compile_checks(tmp_path, "thread")
    for check in ["loops", "results_outlive_the_instance", "running_out_of_memory"]:
        run(program, check)


def image(magic=b"RXWEIGHT", version=1, size=8, identity=(7, 9)):
    header = struct.pack("<8s4Q", magic, version, size, *identity)
    return header.ljust(4096, b"\0") + struct.pack("<2i", 11, 12)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (image(), "11 12"),
        (image(magic=b"whatever"), "does not hold relaxc weights"),
        (image(version=2), "weights of version 2"),
        (image(size=16), "another build"),
        (image(identity=(7, 8)), "another build"),
        (image()[:-1], "cut short"),
        (image()[:10], "does not hold relaxc weights"),
        (b"", "does not hold relaxc weights"),
        (None, "cannot open the weights file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_file(program, contents, expected):
    path = program.parent / "runtime.weights"
    path.unlink(missing_ok=True)
    if contents is not None:
        path.write_bytes(contents)
    assert expected in run(program, "weights")
