"""Builds with zig, for this system and others. The first link for Windows makes zig build that
system's C library, which takes two minutes, so those tests need --full."""

import os
import platform
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import ziglang
from conftest import ROOT
from native import (
    DIGITS,
    STRICT,
    assert_close,
    needs,
    random,
    reference,
    run,
    save_convnet,
    save_model,
)
from onnx import helper

ZIG = Path(ziglang.__file__).with_name("zig")
PIXELS = ((np.arange(432) % 7 - 3) / 4).astype("float32").reshape(1, 3, 12, 12)
CALLER = [
    f"-I{ROOT}/include",
    "-include",
    "a.h",
    "-DMODELS=&rx_built_a",
    ROOT / "tests/runtime/call_model.c",
]
WINDOWS = "x86_64-windows-gnu"
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 programs")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", f"{ZIG.parent}{os.pathsep}{os.environ['PATH']}")
    save_convnet("a.onnx")


def zig_cc(triple, *words):
    # zig's cache would take one folder's a.h for another's.
    words = [Path(word).resolve() if word == "a.h" else word for word in words]
    run(ZIG, "cc", "-target", triple, "-O2", "-g0", "-s", *STRICT, *words)


def check(printed):
    assert_close(np.array(printed.split(), float), reference("a.onnx", PIXELS)[0][0])


def test_zig_serves_where_there_is_no_other_compiler(cli):
    np.save("x.npy", PIXELS)
    cli("run", "a.onnx", "x.npy", "-o", "out", env={"PATH": str(ZIG.parent)})
    assert_close(np.load("out/output_0.npy"), reference("a.onnx", PIXELS)[0])


@pytest.mark.parametrize("minor", [17, pytest.param(34, marks=pytest.mark.full)])
def test_a_library_needs_no_later_glibc_than_was_asked(cli, minor):
    cli("build", "a.onnx", f"--platform=linux-glibc2.{minor}", "-o", "a.so")
    versions = {int(found) for found in re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", "a.so"))}
    assert max(versions) == minor  # clock_gettime came in 2.17, and threads moved in 2.34
    exported = run("nm", "-D", "--defined-only", "-j", "a.so").split()
    assert exported == ["rx_built_a", "rx_descriptor", "rx_weights_file"]
    run("cc", *CALLER, "./a.so", "-o", "a")
    check(run("./a"))


@pytest.mark.full
def test_musl(cli):
    cli("build", "a.onnx", "--platform=linux-musl", "-o", "a.a")
    zig_cc("x86_64-linux-musl", *CALLER, "a.a", "-o", "static")
    check(run("./static", env={"RELAXC_THREADS": "3"}))


@pytest.mark.full
@needs("musl-gcc")
def test_a_shared_library_for_musl(cli):
    cli("build", "a.onnx", "--platform=linux-musl", "--weights=beside", "-o", "a.so")
    run("musl-gcc", *CALLER, "./a.so", "-o", "a")
    check(run("./a", env={"RELAXC_THREADS": "3"}))


def test_a_library_for_macos_links_into_a_program(cli):
    cli("build", "a.onnx", "--platform=macos", "--target=aarch64-dotprod", "-o", "a.dylib")
    library = Path("a.dylib").read_bytes()
    assert struct.unpack("<4I", library[:16]) == (0xFEEDFACF, 0x0100000C, 0, 6)  # an arm64 dylib
    assert b"@rpath/a.dylib\0" in library and b"RXWEIGHT\1" in library
    zig_cc("aarch64-macos", *CALLER, "a.dylib", "-o", "a")


@pytest.mark.parametrize(
    "triple", [WINDOWS, "aarch64-windows-gnu", "aarch64-macos", "x86_64-linux-musl"]
)
def test_plain_c_compiles_for_every_system(cli, triple):
    cli("build", DIGITS, "--emit=c", "--target=generic", "-o", "c")
    run(
        ZIG,
        "cc",
        "-target",
        triple,
        *STRICT,
        "-O0",
        "-g0",
        "-fno-sanitize=undefined",
        "-c",
        "c/model.c",
    )


@pytest.mark.full
def test_the_command_compiles_and_links_for_macos():
    compiler = {"CC": f"{ZIG} cc -target aarch64-macos -g0 -fno-sanitize=undefined"}
    settings = [
        "SYSTEM_NAME=Darwin",
        "BUILD_TYPE=Debug",
        "C_FLAGS_DEBUG=",
        "C_FLAGS=-Werror",
        "DISABLE_FIND_PACKAGE_Python=1",
    ]
    run(
        "cmake",
        ROOT,
        "-B",
        "mac",
        *(f"-DCMAKE_{setting}" for setting in settings),
        env=os.environ | compiler,
    )
    run("cmake", "--build", "mac", "--parallel", "2", "--target", "relaxc", "relaxc_library")
    for name in ("relaxc", "librelaxc.dylib"):
        assert struct.unpack("<2I", Path("mac", name).read_bytes()[:8]) == (0xFEEDFACF, 0x0100000C)


# ---- Windows. ----


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Runs a program, in a network namespace that has only loopback."""
    if not shutil.which("wine"):
        pytest.skip("needs wine")
    prefix = os.environ.get("WINEPREFIX") or str(tmp_path_factory.mktemp("wine"))
    settings = {
        "WINEPREFIX": prefix,
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "LC_ALL": "C.UTF-8",
    }

    def start(*command, threads=3, **options):
        env = os.environ | settings | {"RELAXC_THREADS": str(threads)}
        return run("unshare", "--map-root-user", "--net", "wine", *command, env=env, **options)

    return start


@pytest.mark.full
def test_the_example_program_on_windows(cli, wine):
    cli("build", DIGITS, "--platform=windows", "-o", "digits.dll")
    zig_cc(WINDOWS, "-I.", ROOT / "examples/classify.c", "digits.lib", "-o", "classify.exe")
    assert wine("classify.exe", threads=0) == "This is a 7.\n"


@pytest.mark.full
@pytest.mark.parametrize("form", ["dll", "static", "c"])
def test_windows_gives_the_same_results_as_linux(cli, wine, form):
    # Large enough for threads.
    nodes = [
        helper.make_node("Conv", ["x", "w0"], ["a"], pads=[1, 1, 1, 1]),
        helper.make_node("Sigmoid", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w1"], ["c"], pads=[1, 1, 1, 1]),
        helper.make_node("Flatten", ["c"], ["d"]),
        helper.make_node("MatMul", ["d", "w2"], ["y"]),
    ]
    shapes = {"w0": (128, 3, 3, 3), "w1": (128, 128, 3, 3), "w2": (128 * 144, 10)}
    save_model(
        "a.onnx",
        nodes,
        [1, 3, 12, 12],
        {name: random(*shape) / 30 for name, shape in shapes.items()},
    )
    assert (
        "threads"
        in cli("build", "a.onnx", "--explain", "--platform=linux-glibc2.17", "-o", "a.so").stdout
    )
    run("cc", *CALLER, "./a.so", "-o", "a")
    expected = run("./a")
    check(expected)

    os.mkdir("é")
    os.chdir("é")
    build = ["build", "../a.onnx", "--platform=windows", "--name=a"]
    if form == "c":
        cli(*build, "--emit=c", "--weights=beside", "-o", ".")
        flags = re.search(r"^//   cc (.*) your_program", Path("a.c").read_text(), re.M)[1].split()
        # Apart from the link, where these flags would make zig build its C library anew.
        zig_cc(
            WINDOWS,
            *(flag for flag in flags if not flag.startswith("-march")),
            "-c",
            "a.c",
            "-o",
            "a.o",
        )
        inputs = ["a.o"]
    else:
        cli(*build, *(["--weights=beside", "-o", "a.dll"] if form == "dll" else ["-o", "a.lib"]))
        inputs = ["a.lib"]
    zig_cc(WINDOWS, *CALLER, *inputs, "-o", "a.exe")
    for threads in (1, 3):
        assert wine("é/a.exe", threads=threads, cwd="..") == expected
    if form == "dll":
        os.remove("a.weights")
        assert "cannot open the weights file" in wine("a.exe", status=1)
