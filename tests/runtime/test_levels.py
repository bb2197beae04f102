"""One library for every level of an architecture, on old and new processors under qemu-user."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from native import STRICT, assert_close, needs, random, reference, run, save_matmul, save_model
from onnx import helper

import relaxc

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86-64's levels")
PIXELS = ((np.arange(432) % 7 - 3) / 4).astype("float32").reshape(1, 3, 12, 12)
CALLER = [*STRICT, f"-I{ROOT}/include", "-include", "a.h", "-DMODELS=&rx_built_a", "-DSAY_TARGET"]
CALLER.append(ROOT / "tests/runtime/call_model.c")
WEIGHTS = {
    "w0": random(432, 256) / 20,
    "b": random(256),
    "w1": random(256, 256) / 16,
    "w2": random(256, 10) / 16,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    nodes = [
        helper.make_node("Flatten", ["x"], ["f"]),
        helper.make_node("Gemm", ["f", "w0", "b"], ["g"]),
        helper.make_node("Relu", ["g"], ["h"]),
        helper.make_node("MatMul", ["h", "w1"], ["i"]),
        helper.make_node("MatMul", ["i", "w2"], ["y"]),
    ]
    save_model("a.onnx", nodes, [1, 3, 12, 12], WEIGHTS)


def level_chosen(*command, tolerance=1e-4):
    target, *scores = run(*command).split()
    expected = reference("a.onnx", PIXELS)[0][0]
    assert np.abs(np.array(scores, float) - expected).max() <= tolerance * np.abs(expected).max()
    return target


@needs("qemu-x86_64")
def test_each_processor_gets_its_level_from_one_copy_of_the_weights(cli):
    cli("build", "a.onnx", "--target=x86-64-all", "--weights=beside", "-o", "a.so")
    assert os.path.getsize("a.weights") < 1.2 * sum(w.nbytes for w in WEIGHTS.values())
    exported = run("nm", "-D", "--defined-only", "-j", "a.so").split()
    assert exported == ["rx_built_a", "rx_chosen_level", "rx_descriptor", "rx_weights_file"]
    run("cc", *CALLER, "./a.so", "-o", "a")
    for cpu, level in [
        ("qemu64", "x86-64"),
        ("Nehalem", "x86-64-v2"),
        ("Haswell", "x86-64-v3"),
        ("Haswell,-f16c", "x86-64-v2"),
        ("Haswell,-abm", "x86-64-v2"),
    ]:
        assert level_chosen("qemu-x86_64", "-cpu", cpu, "./a") == level

    # The chosen level gives what its own build does, to instances that come and go at once.
    model = relaxc.load_library("a.so")
    expected = relaxc.build("a.onnx", model.target)["main"](PIXELS)
    assert model.target == relaxc.build("a.onnx").target.removesuffix("-vnni")
    del model
    os.rename("a.weights", "moved")
    with pytest.raises(relaxc.Error, match="cannot open the weights file"):
        relaxc.load_library("a.so")["main"](PIXELS)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(
            lambda _: relaxc.load_library("a.so", weights="moved")["main"](PIXELS), range(12)
        ):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.full
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_arm_levels_in_a_static_library(cli):
    cli("build", "a.onnx", "--target=aarch64-all", "--quantize=int8", "-o", "a.a")
    run("aarch64-linux-gnu-gcc", *CALLER, "a.a", "-lm", "-o", "a")
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]
    # These products multiply unsigned by signed bytes, for which aarch64-dotprod has nothing.
    levels = {"cortex-a53": "aarch64", "neoverse-n1": "aarch64", "max": "aarch64-i8mm"}
    for cpu, level in levels.items():
        assert level_chosen(*qemu, cpu, "./a", tolerance=0.03) == level


@pytest.mark.full
def test_symbolic_shapes_and_a_model_without_weights():
    weight, x = random(200, 120), random(7, 200)
    found = relaxc.build(save_matmul("m.onnx", weight), "x86-64-all")["main"](x)
    assert_close(np.reshape(found, (7, 120)), x @ weight)
    save_model("r.onnx", [helper.make_node("Relu", ["x"], ["y"])], [7, 200], {})
    found = relaxc.build("r.onnx", "x86-64-all")["main"](x)
    assert_close(np.reshape(found, x.shape), np.maximum(x, 0))


def test_plain_c_is_for_one_level(cli):
    done = cli("build", "a.onnx", "--target=x86-64-all", "--emit=c", "-o", "c", status=1)
    assert "one level" in done.stderr and not Path("c").exists()
