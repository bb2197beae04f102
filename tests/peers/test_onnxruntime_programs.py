"""Libraries that were written for ONNX Runtime give its results under `python -m relaxc.onnxruntime`.

optimum needs an older transformers than the other tests do, so it is tested in an environment of
its own: `pip install "optimum-onnx[onnxruntime]" pytest`, and then `pytest --full` on this file.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SLOW = [pytest.param(name, marks=pytest.mark.full) for name in ("fastembed", "optimum")]


@pytest.mark.parametrize("library", ["magika", *SLOW])
def test_the_results_are_onnx_runtimes(library, tmp_path):
    if library == "optimum" and not importlib.util.find_spec(library):
        pytest.skip("optimum is not installed")
    program = Path(__file__).parent / "programs" / f"use_{library}.py"
    env = os.environ | {
        "RELAXC_CACHE_DIR": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    for name, launcher in ("theirs", []), ("ours", ["-m", "relaxc.onnxruntime"]):
        assert not (tmp_path / "cache").exists()
        subprocess.run([sys.executable, *launcher, program, tmp_path / name], env=env, check=True)
    assert list(tmp_path.glob("cache/**/model.so")), "relaxc built nothing"
    with np.load(tmp_path / "ours.npz") as ours, np.load(tmp_path / "theirs.npz") as theirs:
        assert ours.files == theirs.files
        for name in ours.files:
            if ours[name].dtype.kind == "f":
                np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-4, atol=1e-4)
            else:
                np.testing.assert_array_equal(ours[name], theirs[name])
