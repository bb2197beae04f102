"""The GPU schedules and the device runtime, on whatever OpenCL device there is."""

import gpu_modules
import numpy as np
import pytest
from conftest import ROOT
from native import DIGITS, STRICT, assert_close, random, reference, run, save_convnet
from operator_cases import CASES, module
from test_operators import ONE_PER_OPERATOR, check
from test_schedules import Graph

import relaxc


def test_our_declarations_are_opencls():
    run("cc", "-fsyntax-only", *STRICT, f"-I{ROOT}/src", ROOT / "tests/gpu/driver_api.c")


@pytest.mark.parametrize("target", ["interpreter", "native", "opencl"])
@gpu_modules.unsanitized
def test_kernels_written_with_threads(target):
    parsed = relaxc.parse(gpu_modules.THREADED)
    model = relaxc.interpret(parsed) if target == "interpreter" else relaxc.build(parsed, target)
    gpu_modules.check_threaded(model)


def test_written_threads_stay_as_they_are():
    schedule = relaxc.transform.ScheduleKernels("opencl")
    text = schedule(relaxc.parse(gpu_modules.THREADED)).script()
    assert text.count("T.tvm_storage_sync") == 3
    assert text.count('"relaxc.device": "opencl:0"') == 4  # all but the one in vectors


@pytest.mark.parametrize("target", ["native", "opencl"])
@gpu_modules.unsanitized
def test_a_mixed_module(target):
    model = relaxc.build(gpu_modules.mixed("opencl"), target)
    for rows in 20, 1, 70:
        gpu_modules.check_mixed(model, rows)


@gpu_modules.unsanitized
def test_in_place_calls_host_functions_branches_and_bad_indices():
    gpu_modules.check_effects("opencl")


@gpu_modules.unsanitized
def test_products_and_reductions_at_awkward_sizes(tmp_path, full):
    g = Graph(7)
    sizes = [(1, 300, 70), (33, 17, 65), (9, 2048, 10), ("n", 40, 130)]
    for m, k, n in sizes + full * [(3, 1, 5), (700, 31, 1300), (1400, 9, 1400), (64, 1031, 1)]:
        g.output(g.op("Relu", g.op("MatMul", g.input(m, k), g.weight(k, n))))
    g.output(g.op("MatMul", g.input(3, "n", 24), g.input(3, 24, "n")))
    g.output(g.conv(g.input(1, 20, 9, 11), 20, 24, (3, 3), pads=[1] * 4, strides=[2, 1]))
    g.output(g.conv(g.input(2, 32, 7, 7), 32, 32, (3, 3), group=2, dilations=[2, 2]))
    g.output(g.op("Softmax", g.input(3, "n", 77)))
    g.output(g.op("LayerNormalization", g.input("n", 1000), g.weight(1000), g.weight(1000)))
    g.output(g.op("ReduceMax", g.input(90, 50), axes=[0]))
    g.output(g.op("ReduceMean", g.input(64, 1024)))
    g.check(tmp_path, "opencl", [{"n": 1}, {"n": 37}])


@gpu_modules.unsanitized
@pytest.mark.parametrize("name", gpu_modules.MODELS)
def test_whole_models(tmp_path, name):
    gpu_modules.MODELS[name]().check(tmp_path, "opencl", [{"batch": 2, "n": 19}])


def test_every_stage_reads_back_and_means_the_same(tmp_path, cli):
    path = tmp_path / "net.py"
    relaxc.load(DIGITS).save(path)
    for source in path, save_convnet(tmp_path / "net.onnx"):
        cli(
            "build",
            source,
            "--target=opencl",
            "--emit=c",
            "-o",
            tmp_path / "c",
            env={"RELAXC_VERIFY_PASSES": "1"},
        )
    passes = relaxc.transform
    lower = [
        passes.LegalizeOps(),
        passes.FuseOps(),
        passes.FuseTIR(),
        passes.ScheduleKernels("opencl"),
    ]
    lower += [passes.ToNonDataflow(), passes.InsertCopies(), passes.CallTIRRewrite()]
    lowered = passes.Sequential([passes.RealizeVDevice(), *lower])(gpu_modules.mixed("opencl"))
    relaxc.assert_structural_equal(relaxc.parse(lowered.script()), lowered)
    gpu_modules.check_mixed(relaxc.interpret(lowered), rows=3)


@gpu_modules.unsanitized
def test_a_library_needs_no_opencl_until_it_runs(tmp_path, cli):
    path, library = save_convnet(tmp_path / "net.onnx"), tmp_path / "net.so"
    cli("build", path, "--target=opencl", "-o", library)
    assert "OpenCL" not in run("readelf", "-d", library)
    x, out = random(1, 3, 12, 12), np.zeros((1, 10), "float32")
    relaxc.load_library(library)["main"](x, out=out)
    assert_close(out, reference(path, x)[0])
    np.save(tmp_path / "x.npy", x)
    done = cli("run", library, tmp_path / "x.npy", status=1, env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert "needs OpenCL device 0, and there is none" in done.stderr


def test_cpu_libraries_hold_no_driver(tmp_path, cli):
    cli("build", DIGITS, "-o", tmp_path / "digits.so")
    contents = (tmp_path / "digits.so").read_bytes()
    assert b"libOpenCL" not in contents and b"libcuda" not in contents


def test_as_plain_c(tmp_path, cli):
    cli("build", DIGITS, "--target=opencl", "--emit=c", "--name=digits", "-o", tmp_path)
    sources = [ROOT / "examples/classify.c", tmp_path / "digits.c"]
    run("cc", *STRICT, f"-I{tmp_path}", *sources, "-lm", "-pthread", "-o", tmp_path / "classify")
    assert "7" in run(tmp_path / "classify")


def check_on_opencl(cases, form):
    model = relaxc.build(relaxc.parse(module(cases, form)), "opencl")
    for i, case in enumerate(cases):
        check(model[f"f{i}"], case)


@gpu_modules.unsanitized
def test_a_sample_of_operators():
    check_on_opencl(ONE_PER_OPERATOR[::6], "symbolic")


@pytest.mark.full
@pytest.mark.parametrize("start", range(0, len(CASES), 32))
@gpu_modules.unsanitized
def test_every_operator(start):
    check_on_opencl(
        [case for case in CASES[start : start + 32] if "symbolic" in case.forms], "symbolic"
    )
