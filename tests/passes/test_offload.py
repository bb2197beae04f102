"""Patterns, regions, the OpenBLAS back end and back ends registered from C."""

import ctypes.util
import os
import subprocess

import numpy as np
import pytest
from conftest import BUILD, ROOT
from pass_corpus import assert_same_values
from test_passes import assert_same_results, body_of, function, inputs_of, module, tensor

import relaxc
from relaxc import transform

needs_blas = pytest.mark.skipif(not ctypes.util.find_library("openblas"), reason="needs OpenBLAS")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("nn.relu(add(matmul(x, w), b))", ["fused_relax_matmul_relax_add_relax_nn_relu"]),
        (
            'is_op("relax.add")(wildcard(), is_op("relax.matmul")(_, _))',
            ["fused_relax_matmul_relax_add"],
        ),
        ("R.multiply(x, x)", ["fused_relax_multiply"]),
        ("subtract(x, x)", []),
        ("subtract(x, const) | tanh(x)", ["fused_relax_subtract"]),
        ("subtract(is_const(), x)", []),
        ("multiply(nn.relu(x), _)", []),  # the ReLU has another user
        ("split(x, axis=1)[0]", ["fused_relax_split"]),
        ("split(x).has_attr({'axis': 0})[0]", []),
        ("concat((x, y)).has_dtype('float32').has_rank(2)", ["fused_relax_concat"]),
        ("concat((x, y)).has_dtype('int8')", []),
        ("x", []),
    ],
)
def test_patterns_match_what_they_say(pattern, names):
    mod = module(
        function(
            f"x: {tensor('n', 4)}, w: {tensor(4, 4)}, b: {tensor(4)}",
            "y = R.nn.relu(R.add(R.matmul(x, w), b))",
            "z = R.subtract(R.multiply(y, y), R.const(1, 'float32'))",
            "r = R.split(R.concat((y, z), axis=1), 2, axis=1)[0]",
        )
    )
    fused = transform.FuseOpsByPattern([("npu.it", pattern)])(mod)
    lines = fused.script().splitlines()
    assert [line[8:].partition("(")[0] for line in lines if "def fused" in line] == names
    assert_same_results(mod, fused)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("nn.rellu(x)", "did you mean 'nn.relu'"),
        ("add(x, y, z)", "3 operands"),
        ("add(x, axis=1)", "no attribute 'axis'"),
        ("x.has_dtype('real')", "has_dtype"),
        ("x + y", "a pattern is"),
        ("add(x", "<pattern npu.it>:1:"),
    ],
)
def test_bad_patterns_are_explained(pattern, message):
    mod = module(function(f"x: {tensor(2)}", "y = R.exp(x)"))
    with pytest.raises(relaxc.Error, match=message):
        transform.FuseOpsByPattern([("npu.it", pattern)])(mod)


def test_regions_join_across_both_operands_and_return_all_that_is_used():
    mod = module(
        function(
            f"x: {tensor(3)}",
            "a = R.exp(x)",
            "outside = R.abs(a)",
            "b = R.exp(R.negative(x))",
            "c = R.add(a, b)",
            "r = R.multiply(c, outside)",
        )
    )
    patterns = [("npu.exp", "exp(x)"), ("npu.add", "add(x, y)"), ("npu.mul", "multiply(x, y)")]
    merged = transform.MergeCompositeFunctions()(transform.FuseOpsByPattern(patterns)(mod))
    assert merged.script().count('"Codegen"') == 2
    assert "fused_relax_exp_relax_exp_relax_add_npu" in body_of(merged, "main")
    assert_same_results(mod, merged)


def test_a_region_of_an_unknown_back_end_is_compiled_natively(cli, tmp_path):
    mod = module(function(f"x: {tensor(3)}", "y = R.exp(x)"))
    fused = transform.FuseOpsByPattern([("npu.exp", "exp(x)")], annotate_codegen=True)(mod)
    fused.save(tmp_path / "model.py")
    x = np.arange(3, dtype="float32")
    np.save(tmp_path / "x.npy", x)
    done = cli("run", tmp_path / "model.py", tmp_path / "x.npy", "-o", tmp_path)
    assert "warning" in done.stderr and "'npu'" in done.stderr
    assert_same_values(np.load(tmp_path / "output_0.npy"), np.exp(x))
    assert "blas" in cli("run", tmp_path / "model.py", "--offload", "npu", status=1).stderr


@needs_blas
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3), (3, 5)),
        ((4, 2, 3), (3, 5)),
        ((2, 3), (4, 3, 5)),
        ((2, 1, 2, 3), (4, 3, 5)),
        ((3,), (2, 3, 5)),
        ((4, 2, 3), (3,)),
        ((3,), (3,)),
        ((0, 3), (3, 5)),
        ((2, 0), (0, 5)),
    ],
)
def test_blas_multiplies_as_numpy_does(left, right, dtype):
    params = f"x: {tensor(*left)}, w: {tensor(*right)}".replace("float32", dtype)
    mod = module(function(params, "y = R.matmul(x, w)"))
    offloaded = mod.apply("[FuseOpsByPattern('blas'), MergeCompositeFunctions, RunCodegen]")
    assert "blas_matmul" in offloaded.script() and "R.matmul" not in offloaded.script()
    x, w = inputs_of(mod)
    assert_same_values(relaxc.interpret(offloaded)["main"](x, w), x @ w)


@needs_blas
def test_a_build_sends_layers_to_blas(cli, tmp_path):
    mod = module(
        function(
            f"x: {tensor('n', 6)}, w: {tensor(5, 6)}, b: {tensor(5)}",
            "h = R.nn.relu(R.add(R.matmul(x, R.permute_dims(w)), b))",
            "y = R.matmul(h, R.const([[1], [2], [3], [4], [5]], 'float32'))",
        )
    )
    mod.save(tmp_path / "model.py")
    lowered = cli("opt", tmp_path / "model.py", "--lower", "--offload", "blas").stdout
    assert lowered.count("blas_matmul") == 2 and "transpose_b=True" in lowered
    x, w, b = inputs_of(mod)
    expected = np.maximum(x @ w.T + b, 0) @ np.arange(1, 6, dtype="float32").reshape(5, 1)
    assert_same_values(relaxc.build(mod, offload="blas")["main"](x, w, b), expected)


def test_the_example_back_end_runs_its_region(tmp_path):
    program = tmp_path / "backend"
    flags = os.environ.get("CFLAGS", "").split()
    links = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lrelaxc"]
    source = ROOT / "examples" / "backend.c"
    subprocess.run(["cc", *flags, f"-I{ROOT}/include", source, *links, "-o", program], check=True)
    done = subprocess.run([program], capture_output=True, text=True, check=True)
    assert done.stdout.split("\n") == ["took a region of 3 steps", "3", "-2", "15", "-4", ""]
