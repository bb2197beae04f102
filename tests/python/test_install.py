"""The two ways to install with pip, each into a new environment. Both download their build tools."""

import os
import sys

import pytest
from conftest import ROOT
from native import DIGITS, SEVEN, needs, run

PROGRAM = f"""
import numpy, relaxc
print(relaxc.InferenceSession({str(DIGITS)!r}).run(["digit"], {{"pixels": numpy.load({str(SEVEN)!r})}}))
"""


@pytest.mark.full
@needs("git")
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_pip_gives_the_command_and_the_module(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH")
    run(sys.executable, "-m", "venv", "new")
    source = f"git+file://{ROOT}"
    if form == "wheel":
        run("new/bin/pip", "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("relaxc-*-abi3-*.whl")
    run("new/bin/pip", "install", source)
    assert "digit: int64 [1] = 7" in run("new/bin/relaxc", "run", DIGITS, SEVEN)
    assert run("new/bin/python", "-c", PROGRAM) == "[array([7])]\n"
    (package,) = tmp_path.glob("new/lib/*/site-packages/relaxc")
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(package))
