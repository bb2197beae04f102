"""The relaxc command."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from conftest import BUILD, ROOT
from native import DIGITS, SEVEN, assert_close, needs, random, reference, run, save_convnet

SCRIPT = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3,), "float32")):
        y = R.subtract(x, w)
        return y

    @R.function
    def mixed(
        pair: R.Tuple(R.Tensor(dtype="int16"), R.Tuple(R.Tensor((2,), "bool"))),
        shape: R.Shape(ndim=2),
        count: R.Prim("int64"),
    ):
        return (count, (pair[1], shape), pair[0])

    @R.function
    def same(x: R.Tensor):
        return x

    @R.function
    def main_transform_params(w: R.Tensor((3,), "float32")):
        return (R.add(w, w),)
"""
COMMANDS = "build run opt check diff verify bench info graph cache".split()
X, W = random(2, 3), random(3, seed=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(SCRIPT)
    np.save("x.npy", X)
    np.save("w.npy", W)
    return tmp_path


def outputs(path="out"):
    return [np.load(f"{path}/output_{i}.npy") for i in range(len(os.listdir(path)))]


def test_help_version_and_manual(cli):
    assert re.fullmatch(r"relaxc \d+\.\d+\.\d+\n", cli("--version").stdout)
    for command in COMMANDS:
        assert f"  {command} " in cli("--help").stdout
        assert f"Example:\n  relaxc {command}" in cli(command, "--help").stdout
        assert f"\n.B {command} " in cli("--manual").stdout


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "Usage"),
        ("frobnicate", "unknown command"),
        ("run", "usage: relaxc run"),
        ("run m.py --wat", "unknown option '--wat'"),
        ("run m.py --func", "needs a value"),
        ("run m.py --threads 0", "positive number"),
        ("check m.py --profile", "does not take --profile"),
        ("build m.py", "-o model.so"),
        ("build m.py -o m.so --target x86-64-v9", "did you mean"),
        ("build m.py -o m.so --emit rust", "shared|static|c"),
        ("opt m.py --shape x=1,two", "--shape takes"),
        ("diff m.py", "usage: relaxc diff"),
    ],
)
def test_bad_usage_exits_2(cli, words, message):
    done = cli(*words.split(), status=2)
    assert message in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "words, message",
    [
        ("check absent.py", "cannot read 'absent.py'"),
        ("check .", "cannot read '.'"),
        ("opt m.py -p FoldConstnt", "did you mean 'FoldConstant'"),
        ("opt m.py -o absent/out.py", "cannot write 'absent/out.py'"),
        ("opt m.py --shape x=2,4", "dimension 1 of 'x'"),
        ("opt m.py --shape z=2", "no input 'z'"),
        ("run m.py --interpret x.npy", "'w' (float32 [3]) was not given"),
        ("run m.py --interpret x.npy w.npy w.npy", "one input too many"),
        ("run m.py --interpret x.npy v=w.npy", "no input 'v'"),
        ("run m.py --interpret x.npy m.py", "not a valid .npy file"),
        ("run m.py --interpret w.npy x.npy", "x"),
        ("run m.py --interpret --func other", "main, main_transform_params, mixed, same"),
        ("run /bin/sh", "/bin/sh"),
    ],
)
def test_bad_input_exits_1(cli, words, message):
    assert message in cli(*words.split(), status=1).stderr


def test_error_points_at_the_source(cli, folder):
    (folder / "bad.py").write_text(SCRIPT.replace("R.subtract", "R.subtrct"))
    first, line, caret = cli("check", "bad.py", status=1).stderr.splitlines()
    assert re.match(r"bad.py:6:\d+: error: .*subtract", first)
    assert "R.subtrct" in line and caret.strip() == "^"


@pytest.mark.parametrize("mode", [[], ["--interpret"]])
def test_run_by_position_and_name(cli, mode):
    for inputs in (["x.npy", "w.npy"], ["w=w.npy", "x.npy"], ["w.npy", "x=x.npy"]):
        done = cli("run", *mode, "m.py", *inputs, "-o", "out/deep")
        np.testing.assert_array_equal(outputs("out/deep"), [X - W])
        assert done.stdout.startswith("output: float32 [2, 3] = ") and not done.stderr


@pytest.mark.parametrize("mode", [[], ["--interpret"]])
def test_run_flattens_tuples_shapes_and_scalars(cli, mode):
    given = [np.array([[1, -2]], "int16"), np.array([True, False]), np.array([4, 5])]
    for i, array in enumerate(given):
        np.save(f"{i}.npy", array)
    cli("run", "m.py", *mode, "--func=mixed", "0.npy", "1.npy", "2.npy", 2**60 + 1, "-o", "out")
    expected = [np.array(2**60 + 1), given[1], given[2], given[0]]
    for found, array in zip(outputs(), expected, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(random(2, 3, 4)),
        random(3, 2).astype(">f8"),
        random(4).astype("float16"),
        np.array(7, "uint8"),
        np.zeros((0, 3), "int32"),
        random(600, 600),
    ],
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0)])
def test_npy_forms(cli, array, version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    cli("run", "m.py", "--interpret", "--func", "same", "in.npy", "-o", "out")
    native = array.astype(array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(outputs()[0], native, strict=True)


def test_damaged_tensor_files_get_a_message(cli, folder):
    safetensors.numpy.save_file({"w": W}, "w.safetensors")
    for name, words in (("w.npy", ["bad"]), ("w.safetensors", ["--params", "bad"])):
        whole = (folder / name).read_bytes()
        for size in (0, 7, 11, 30, len(whole) - 1):
            (folder / "bad").write_bytes(whole[:size])
            done = cli("run", "m.py", "--interpret", "x.npy", *words, status=1)
            assert "'bad' is not a valid" in done.stderr


def test_params_are_stored_and_reused(cli):
    safetensors.numpy.save_file({"w": W, 'unused "é"': X}, "w.safetensors", {"note": "a\nb"})
    command = ["run", "m.py", "--interpret", "--params"]
    cli(*command, "w.safetensors", "--func", "main_transform_params", "-o", "t.safetensors")
    np.testing.assert_array_equal(safetensors.numpy.load_file("t.safetensors")["output_0"], W + W)
    cli(*command, "t.safetensors", "x.npy", "-o", "out")
    np.testing.assert_array_equal(outputs()[0], X - (W + W))


def test_opt_and_diff(cli):
    cli("opt", "m.py", "-o", "copy.py")
    assert cli("diff", "m.py", "copy.py").stdout == ""
    cli("opt", "m.py", "-p", 'relax.transform.BindSymbolicVars({"n": 2})', "-o", "a.py")
    assert "differ in 'main'" in cli("diff", "m.py", "a.py", status=1).stdout
    for words in (["--dim", "n=2"], ["--shape=x=2,3"]):
        cli("opt", *words, "m.py", "-o", "b.py")
        cli("diff", "a.py", "b.py")


def test_a_pass_takes_arrays_from_files(cli):
    cli("opt", "m.py", "-p", 'BindParams("main", params={"w": load("w.npy")})', "-o", "bound.py")
    cli("run", "bound.py", "--interpret", "x.npy", "-o", "out")
    np.testing.assert_array_equal(outputs()[0], X - W)


def test_the_build_is_a_list_of_registered_passes(cli):
    listed, _, build = cli("opt", "--list-passes").stdout.partition("A build applies:\n")
    steps = [line.strip() for line in build.splitlines()]
    names = [step.partition("(")[0] for step in steps]
    assert {"LegalizeOps", "FuseOps"} <= set(names) <= set(re.findall(r"^\w+", listed, re.M))
    done = cli("opt", DIGITS, "--lower", "--print-after-all", "--time-passes")
    assert re.findall(r"^# After (\w+)", done.stderr, re.M) == names
    assert re.findall(r" ms  (\w+)", done.stderr) == ["reading", *names]
    assert cli("opt", DIGITS, *(f"--pass={step}" for step in steps)).stdout == done.stdout


def test_the_example_model_sees_a_seven(cli):
    cli("build", DIGITS, "-o", "digits.so")
    for model in (DIGITS, "digits.so"):
        assert cli("run", model, SEVEN, "-o", "out").stdout.startswith("digit: int64 [1] = 7\n")
        assert_close(outputs()[1], reference(DIGITS, np.load(SEVEN))[1])
    for model in (DIGITS, "digits.so"):
        (function,) = json.loads(cli("info", model, "--json").stdout)["functions"]
        ports = [
            (p["name"], p["dtype"], p["shape"]) for p in function["inputs"] + function["outputs"]
        ]
        assert ports == [
            ("pixels", "float32", ["batch", 64]),
            ("digit", "int64", ["batch"]),
            ("probabilities", "float32", ["batch", 10]),
        ]
    assert "input  pixels: float32 [batch, 64]" in cli("info", DIGITS).stdout
    assert json.loads(cli("info", DIGITS, "--json").stdout)["operators"]["matmul"] == 2


def test_bench_profile_and_trace(cli, folder):
    words = ["--dynamic", "--dim=batch=5", "--runs=3", "--threads=1", "--profile"]
    report = json.loads(cli("bench", DIGITS, *words, "--json", "--trace", "t.json").stdout)
    assert (report["version"], report["runs"], report["threads"]) == (1, 3, 1)
    assert 0 < report["min_ms"] <= report["median_ms"]
    flops = sum(kernel["gflops"] * kernel["ms"] * 1e6 for kernel in report["kernels"])
    assert 0.99 < flops / (2 * 5 * 64 * (64 + 10)) < 1.5
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {kernel["name"] for kernel in report["kernels"]}
    done = cli("bench", DIGITS, "--runs=1")
    assert "median" in done.stdout and "(batch) of 'pixels' is taken as 1" in done.stderr


def test_verify_agrees_and_names_the_step_that_differs(cli):
    save_convnet("net.onnx")
    assert "agrees" in cli("verify", "net.onnx").stdout
    # Storing weights in 16 bits is a real loss of precision, made by one pass.
    done = cli("verify", "net.onnx", "--weight-dtype=float16", "--tolerance=2e-5", status=1)
    assert re.search(r'they part at \w+\(.*"float16"', done.stderr)


@needs("dot")
def test_graph(cli, folder):
    assert 'label="subtract\\nfloat32 [n, 3]\\n"' in cli("graph", "m.py").stdout
    cli("graph", DIGITS, "--fused", "-o", "g.svg")
    picture = (folder / "g.svg").read_text()
    assert ">pixels<" in picture and picture.count('class="cluster"') > 2


@needs("man")
def test_manual_page_renders():
    assert "--no-winograd" in run("man", "-l", BUILD / "relaxc.1")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour(no_color):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([BUILD / "relaxc", "opt", "m.py", "-p", "Nope"], stderr=theirs, env=env)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"reading m.py..." in shown
    assert (b"\x1b[31merror" in shown) == (not no_color)


def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [BUILD / "relaxc", "opt", "m.py"], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1 and b"cannot write" in done.stderr


@pytest.mark.parametrize(
    "pages", ["../README.md", "reference/cli.md", "guides/from-c.md reference/c-api.md"]
)
def test_the_shell_examples_in_the_docs_run(pages, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    text = "".join((ROOT / "docs" / page).read_text() for page in pages.split())
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    commands = "".join(block for block in blocks if not block.startswith("make "))
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    assert "7" in run("sh", "-ec", commands, env=env)
