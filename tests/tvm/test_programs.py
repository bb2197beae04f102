"""Programs that import `tvm`, run unchanged. Those in programs/ have the spelling of 2024."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))


def python(*args, cwd=None):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_of_2024(program):
    done = python("-m", "relaxc.tvm", program)
    assert (done.returncode, done.stdout) == (0, "right\n"), done.stderr


def test_a_script_has_its_arguments_neighbours_and_status(tmp_path):
    (tmp_path / "neighbour.py").write_text("from tvm_ffi import Shape")
    (tmp_path / "script.py").write_text(
        "import sys, neighbour, tvm.relax\n"
        "print(__name__, sys.argv[1:], neighbour.Shape([2]), tvm.relax.Var('v').name_hint)\n"
        "sys.exit(3)"
    )
    done = python("-m", "relaxc.tvm", tmp_path / "script.py", "-x", "a b")
    assert (done.returncode, done.stdout) == (3, "__main__ ['-x', 'a b'] (2,) v\n"), done.stderr


def test_a_missing_script(tmp_path):
    done = python("-m", "relaxc.tvm", tmp_path / "missing.py")
    assert done.returncode == 1 and done.stderr.startswith("usage:")


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("import tvm; print(tvm.REAL)", "True"),
        ("install(); install(); import tvm; print(tvm.nd.array([1]).shape)", "(1,)"),
        ("import tvm; install()", "ImportError: TVM itself is imported already"),
        ("install(); import tvm.relax.bild", "not offer tvm.relax.bild; the nearest is 'build'"),
    ],
)
def test_only_install_hides_a_real_tvm(tmp_path, steps, said):
    (tmp_path / "tvm.py").write_text("REAL = True")
    done = python("-c", f"from relaxc.tvm import install; {steps}", cwd=tmp_path)
    assert said in done.stdout + done.stderr
