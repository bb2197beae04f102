"""Built models in C and C++ programs, on this machine and others."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import ROOT
from native import DIGITS, STRICT, assert_close, needs, reference, run, save_convnet

PROGRAM = ROOT / "tests/runtime/call_model.c"
PIXELS = ((np.arange(432) % 7 - 3) / 4).astype("float32").reshape(1, 3, 12, 12)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_convnet("a.onnx")
    save_convnet("b.onnx", seed=1)


def program(*headers):
    """Compiler arguments for call_model.c, with the models that these headers declare."""
    models = ",".join(f"&rx_built_{Path(header).stem}" for header in headers)
    included = [word for header in headers for word in ("-include", header)]
    return [*STRICT, f"-I{ROOT}/include", *included, f"-DMODELS={models}", PROGRAM]


def check(printed, *models):
    expected = [reference(f"{name}.onnx", PIXELS)[0][0] for name in models]
    assert_close(np.array(printed.split(), float), np.concatenate(expected))


def stated_flags(source):
    """The flags of the cc line at the top of an emitted file."""
    line = re.search(r"^//   cc (.*)", Path(source).read_text(), re.M)[1]
    return [word for word in line.split() if word.startswith("-")]


def test_the_example_program_needs_only_libc(cli):
    cli("build", DIGITS, "-o", "digits.so")
    run("cc", *STRICT, "-I.", ROOT / "examples" / "classify.c", "./digits.so", "-o", "classify")
    assert run("./classify") == "This is a 7.\n"
    needed = re.findall(r"NEEDED.*\[lib(\w+)", run("readelf", "-d", "digits.so"))
    assert set(needed) <= {"c", "m", "pthread", "dl"}
    exported = run("nm", "-D", "--defined-only", "-j", "digits.so").split()
    assert exported == ["rx_built_digits", "rx_descriptor", "rx_weights_file"]
    header = Path("digits.h").read_text()
    assert "pixels: float32 tensor [batch, 64]" in header and "DIGITS_MAIN = 0" in header


@needs("g++")
@pytest.mark.parametrize("suffix", [".so", ".a"])
def test_two_libraries_link_into_one_cpp_program(cli, suffix):
    cli("build", "a.onnx", "-o", f"a{suffix}")
    cli("build", "b.onnx", "-o", f"b{suffix}", "--weights=beside")
    libraries = [f"./a{suffix}", f"./b{suffix}"]
    run("g++", *program("a.h", "b.h"), *libraries, "-pthread", "-o", "both")
    check(run("./both"), "a", "b")


@needs("gcc", "clang")
def test_emitted_c_builds_without_warnings_and_two_models_link(cli):
    for name, compiler in (("a", "gcc"), ("b", "clang")):
        cli("build", f"{name}.onnx", "--emit=c", "--name", name, "-o", name)
        flags = [flag for flag in stated_flags(f"{name}/{name}.c") if flag != "-lm"]
        run(compiler, *STRICT, *flags, "-c", f"{name}/{name}.c")
        assert run("nm", "-g", "--defined-only", "-j", f"{name}.o") == f"rx_built_{name}\n"
    run("cc", *program("a/a.h", "b/b.h"), "a.o", "b.o", "-lm", "-pthread", "-o", "both")
    check(run("./both"), "a", "b")


def test_emitted_c_is_the_same_each_time(cli):
    cli("build", "a.onnx", "--emit=c", "-o", "first")
    cli("build", "a.onnx", "--emit=c", "-o", "second", "--no-cache", env={"RELAXC_THREADS": "1"})
    for name in os.listdir("first"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()


def test_emitted_cmake_file_and_sanitizers(cli):
    cli("build", "a.onnx", "--emit=c", "--name=a", "--weights=beside", "-o", "a")
    shutil.copy(PROGRAM, "main.c")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(user C)
        add_subdirectory(a)
        add_executable(user main.c)
        target_compile_options(user PRIVATE -I{ROOT}/include -include a.h "-DMODELS=&rx_built_a")
        target_link_libraries(user a)
    """)
    run("cmake", "-B", "out", "-DCMAKE_C_FLAGS=-fsanitize=address")
    run("cmake", "--build", "out")
    check(run("out/user"), "a")


def test_names_from_a_model_stay_text(cli):
    model = onnx.load("a.onnx")
    odd = '*/ "\\\n#error ??/ %s é'
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = odd
    onnx.save(model, "odd.onnx")
    cli("build", "odd.onnx", "-o", "odd.so")
    run("cc", *program("odd.h"), "./odd.so", "-o", "odd")
    check(run("./odd"), "a")


def test_no_heap(cli):
    cli("build", "a.onnx", "--emit=c", "--no-heap", "--name=a", "-o", "a")
    run("cc", *STRICT, *stated_flags("a/a.c"), "-c", "a/a.c")
    called = run("nm", "-u", "-j", "a.o")
    assert not re.search(r"alloc|free|pthread|open|mmap|getenv|clock|sched|dl", called), called
    for size, status in (("A_WORKSPACE_BYTES", 0), ("A_WORKSPACE_BYTES/2", 1)):
        run("cc", *program("a/a.h"), f"-DWORKSPACE_BYTES={size}", "a.o", "-lm", "-o", "device")
        printed = run("./device", status=status)
        if status:
            assert "out of memory" in printed
        else:
            check(printed, "a")
    done = cli("build", DIGITS, "--emit=c", "--no-heap", "-o", "digits", status=1)
    assert "needs fixed shapes" in done.stderr and not Path("digits").exists()


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_aarch64_under_qemu(cli, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    cli("build", "a.onnx", "--target=aarch64", "-o", "a.so")
    assert "fmla" in run("aarch64-linux-gnu-objdump", "-d", "a.so")
    run("aarch64-linux-gnu-gcc", *program("a.h"), "./a.so", "-o", "arm")
    check(run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./arm"), "a")


@needs("clang", "wasm-ld", "node")
@pytest.mark.skipif(not Path("/usr/include/wasm32-wasi").is_dir(), reason="needs wasi-libc")
def test_webassembly_under_node(cli):
    cli("build", "a.onnx", "--target=wasm32", "--emit=c", "--name=a", "-o", "a")
    clang = ["clang", "--target=wasm32-wasi", *STRICT]
    flags = [flag for flag in stated_flags("a/a.c") if flag != "-lm"]
    run(*clang, *flags, "-S", "a/a.c")
    assert "f32x4.mul" in Path("a.s").read_text()
    run(*clang, *flags, *program("a/a.h"), "a/a.c", "-o", "a.wasm")
    flag = "--experimental-wasi-unstable-preview1"
    check(run("node", flag, ROOT / "examples" / "run_wasi.mjs", "a.wasm"), "a")
