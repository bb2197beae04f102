"""Files that a release wrote must keep working. Those in stored/ are never written again."""

import json
import pickle
import platform
from pathlib import Path

import numpy as np
import pytest

import relaxc
from relaxc import tvm

STORED = Path(__file__).parents[1] / "stored"
# Each file holds relu(x @ W), with any number of rows.
X = np.float32(np.arange(3 * 16).reshape(3, 16) % 5 - 2)
W = np.float32(np.arange(16 * 80).reshape(16, 80) % 7 - 3)
Y = np.maximum(X @ W, 0)
native = pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86-64")


@pytest.mark.parametrize("way", [relaxc.interpret, relaxc.build])
@pytest.mark.parametrize("name", ["v1/printed.py", "v1/legalized.py"])
def test_a_printed_module(name, way):
    assert np.array_equal(way(relaxc.load(STORED / name))["main"](X), Y)


@native
@pytest.mark.parametrize("name", ["v1/dense.so", "v2/levels.so"])
def test_a_library_and_its_weights(name):
    assert np.array_equal(relaxc.load_library(STORED / name)["main"](X), Y)


@pytest.mark.parametrize("name", ["v1/module.pickle", "v2/module.pickle"])
def test_a_pickled_module(name):
    module = pickle.loads((STORED / name).read_bytes())
    assert np.array_equal(relaxc.interpret(module)["main"](X), Y)


@native
@pytest.mark.parametrize("name", ["v1/session.pickle", "v2/session.pickle"])
def test_a_pickled_session(name):
    session = pickle.loads((STORED / name).read_bytes())
    for each in session, pickle.loads(pickle.dumps(session)):
        assert np.array_equal(each.run(["y"], {"x": X})[0], Y)
        assert [(arg.name, arg.shape) for arg in each.get_inputs()] == [("x", ["n", 16])]
        assert each.get_session_options().intra_op_num_threads == 1


@native
def test_a_pickled_session_still_builds_for_an_overridden_initializer():
    session = pickle.loads((STORED / "v2/session.pickle").read_bytes())
    assert np.array_equal(session.run(None, {"x": X, "w": 2 * W})[0], 2 * Y)


def test_a_module_as_json():
    module = tvm.ir.load_json((STORED / "v2/module.json").read_text())
    assert np.array_equal(relaxc.interpret(module)["main"](X), Y)


def test_later_versions_are_refused():
    saved = json.loads((STORED / "v2/module.json").read_text())
    with pytest.raises(relaxc.Error, match="has version 2"):
        tvm.ir.load_json(json.dumps({**saved, "version": 2}))
    with pytest.raises(relaxc.Error, match="a later version"):
        object.__new__(relaxc.InferenceSession).__setstate__({"version": 3})
