"""A file is loaded as native code only if its name says that it is a library."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import relaxc

DIGITS = Path(__file__).resolve().parents[2] / "examples/digits.onnx"
REFUSAL = "is native code, but is not named as a library"
LIBRARY_NAMES = ["a.so", "a.SO", "a.so.1", "a.so.12.0.3", "a.dylib", "a.1.dylib", "a.Dll"]
OTHER_NAMES = ["a.onnx", "a.py", "a", "also", "a.so.onnx", "a.so.1x", "a.so.", "a.so1", "a.dll.1"]


@pytest.fixture(scope="module")
def marking(tmp_path_factory):
    """A library that makes the folder $MARK when it is loaded."""
    path = tmp_path_factory.mktemp("native") / "marking.so"
    source = """#include <stdlib.h>
        #include <sys/stat.h>
        __attribute__((constructor)) static void mark(void) { mkdir(getenv("MARK"), 0700); }"""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@pytest.fixture(autouse=True)
def mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MARK", str(tmp_path / "ran"))
    return tmp_path / "ran"


@pytest.mark.parametrize("name", LIBRARY_NAMES)
def test_a_library_name_is_loaded(cli, marking, mark, name):
    shutil.copy(marking, name)
    assert "was not built by relaxc" in cli("info", name, status=1).stderr
    assert mark.exists()


@pytest.mark.parametrize("name", [*OTHER_NAMES, "folder.so/a", "folder.so/1"])
def test_any_other_name_is_refused(cli, marking, mark, name):
    os.mkdir("folder.so")
    shutil.copy(marking, name)
    assert REFUSAL in cli("info", name, status=1).stderr
    assert not mark.exists()


def test_a_link_goes_by_its_own_name(cli, marking, mark):
    os.symlink(marking, "model.onnx")
    assert REFUSAL in cli("run", "model.onnx", status=1).stderr
    assert not mark.exists()
    os.symlink("model.onnx", "model.so")
    cli("run", "model.so", status=1)
    assert mark.exists()


@pytest.mark.parametrize(
    "command",
    ["build -o out.so", "run", "run --interpret", "bench", "verify", "info", "opt", "check"]
    + ["graph", "diff model.onnx"],
)
def test_every_command_refuses(cli, marking, mark, command):
    shutil.copy(marking, "model.onnx")
    assert REFUSAL in cli(*command.split(), "model.onnx", status=1).stderr
    assert not mark.exists()


@pytest.mark.parametrize(
    "enter, as_bytes",
    [(enter, False) for enter in (relaxc.InferenceSession, relaxc.build, relaxc.load)]
    + [(relaxc.load_library, False), (relaxc.InferenceSession, True), (relaxc.parse, True)],
)
def test_python_refuses(marking, mark, enter, as_bytes):
    shutil.copy(marking, "model.onnx")
    with pytest.raises(relaxc.Error, match=REFUSAL):
        enter(marking.read_bytes() if as_bytes else "model.onnx")
    assert not mark.exists()


def test_a_model_named_as_a_library_is_read_as_a_model(cli):
    shutil.copy(DIGITS, "digits.so")
    assert "operators:" in cli("info", "digits.so").stdout
