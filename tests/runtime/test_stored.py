"""Files that a release wrote must keep working. Those in stored/ are never written again."""

import platform
from pathlib import Path

import numpy as np
import pytest

import relaxc

FOLDERS = sorted((Path(__file__).parents[1] / "stored").iterdir())
# Each file holds relu(x @ W), with any number of rows.
X = np.float32(np.arange(3 * 16).reshape(3, 16) % 5 - 2)
W = np.float32(np.arange(16 * 80).reshape(16, 80) % 7 - 3)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
class TestRelease:
    @pytest.mark.parametrize("way", [relaxc.interpret, relaxc.build])
    @pytest.mark.parametrize("name", ["printed.py", "legalized.py"])
    def test_a_printed_module(self, folder, name, way):
        assert np.array_equal(way(relaxc.load(folder / name))["main"](X), np.maximum(X @ W, 0))

    @pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86-64")
    def test_a_library_and_its_weights(self, folder):
        function = relaxc.load_library(folder / "dense.so")["main"]
        assert np.array_equal(function(X), np.maximum(X @ W, 0))
