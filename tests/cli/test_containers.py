"""A warm cache with no compiler, folders that are noexec, full or read-only, and old compilers."""

import os
import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD
from native import assert_close, random, save_matmul

import relaxc

X, W = random(3, 8), random(8, 5, seed=1)
NO_COMPILER = {"PATH": "/nonexistent"}
RUN = [BUILD / "relaxc", "run", "m.onnx", "x.npy", "-o", "out"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86-64's levels")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    for variable, name in (("RELAXC_CACHE_DIR", "cache"), ("TMPDIR", "tmp")):
        os.mkdir(name)
        monkeypatch.setenv(variable, str(tmp_path / name))
    save_matmul("m.onnx", W)
    np.save("x.npy", X)


def check(cli, model="m.onnx", *words, expected=X @ W, **options):
    cli("run", model, "x.npy", "-o", "out", *words, **options)
    assert_close(np.load("out/output_0.npy"), expected)


def libraries():
    return len(list(Path("cache").glob("*/model.so")))


def mounted(mounts, *command):
    """Runs a command in a private namespace that has these mounts."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    script = " && ".join([*(f"mount {mount}" for mount in mounts), 'exec "$@"'])
    return subprocess.run(
        [*unshare, "sh", "-c", script, "sh", *command], capture_output=True, text=True
    )


def test_a_model_is_built_once_wherever_it_lies(cli):
    os.mkdir("elsewhere")
    shutil.copy("m.onnx", "elsewhere")
    for path in ("m.onnx", Path("m.onnx").resolve(), "elsewhere/m.onnx"):
        check(cli, path)
    assert libraries() == 1


def test_a_warm_cache_serves_the_same_model_without_a_compiler(cli):
    check(cli, env={"CC": "gcc"})
    shutil.copy("m.onnx", "renamed.onnx")
    check(cli, "renamed.onnx", env=NO_COMPILER)
    for other in ([save_matmul("other.onnx", W + 1)], ["m.onnx", "--dim=n=3"]):
        message = cli("run", *other, "x.npy", env=NO_COMPILER, status=1).stderr
        assert "needs a C compiler" in message and "pip install ziglang" in message


@on_x86
def test_without_a_compiler_native_is_the_best_level_in_the_cache(cli):
    for level in ("x86-64", "x86-64-v2"):
        check(cli, "m.onnx", f"--target={level}")
    program = "import relaxc; print(relaxc.build('m.onnx').target)"
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | NO_COMPILER,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "x86-64-v2\n", done.stderr
    cli("run", "m.onnx", "x.npy", "--target=generic", env=NO_COMPILER, status=1)


@on_x86
def test_without_a_compiler_native_takes_a_library_of_all_levels(cli):
    check(cli, "m.onnx", "--target=x86-64-all")
    check(cli, env=NO_COMPILER)
    cli("run", "m.onnx", "x.npy", "--target=generic", env=NO_COMPILER, status=1)


def test_a_copied_cache_serves_unless_it_is_damaged(cli):
    weight, x = random(1100, 1000), random(1, 1100)
    save_matmul("m.onnx", weight)
    np.save("x.npy", x)
    os.chmod("cache", 0o755)
    check(cli, expected=x @ weight)
    (weights,) = Path("cache").glob("*/*.weights")
    assert weights.stat().st_size > 4 << 20 and weights.parent.stat().st_mode & 0o777 == 0o755
    os.utime(weights, (1, 1))
    check(cli, expected=x @ weight, env=NO_COMPILER)
    with open(weights, "r+b") as file:
        file.seek(1 << 20)
        file.write(b"oops")
    cli("run", "m.onnx", "x.npy", env=NO_COMPILER, status=1)


def test_a_read_only_cache_is_read(cli):
    check(cli)
    mounts = ["--bind cache cache", "-o remount,bind,ro cache"]
    done = mounted(mounts, "env", "PATH=/nonexistent", *RUN)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("full_or_noexec", ["size=16k", "noexec"])
@pytest.mark.parametrize("name", ["cache", "tmp"])
def test_one_bad_folder_is_survived(full_or_noexec, name):
    weight, x = random(300, 300), random(2, 300)  # enough for compiled code to prepare
    save_matmul("m.onnx", weight)
    np.save("x.npy", x)
    done = mounted([f"-t tmpfs -o {full_or_noexec} none {name}"], *RUN)
    assert done.returncode == 0, done.stderr
    assert_close(np.load("out/output_0.npy"), x @ weight)
    assert not os.listdir("tmp") and not list(Path("cache").glob("relaxc-tmp-*"))


def test_two_noexec_folders_are_explained():
    done = mounted([f"-t tmpfs -o noexec none {name}" for name in ("cache", "tmp")], *RUN)
    assert done.returncode == 1 and "mounted noexec. Set TMPDIR" in done.stderr


def test_a_pickle_loads_where_the_temporary_folder_is_noexec():
    Path("pickle").write_bytes(pickle.dumps(relaxc.build("m.onnx")))
    program = "import pickle, numpy; numpy.save('y', pickle.load(open('pickle', 'rb'))['main'](numpy.load('x.npy')))"
    done = mounted(["-t tmpfs -o noexec none tmp"], sys.executable, "-c", program)
    assert done.returncode == 0, done.stderr
    assert_close(np.load("y.npy").reshape(3, 5), X @ W)


@on_x86
def test_a_compiler_need_not_know_the_names_of_levels(cli):
    Path("old").write_text(
        '#!/bin/sh\ncase "$*" in *-march=x86-64-v*|*avxvnni*) exit 1;; esac\nexec cc "$@"\n'
    )
    Path("old").chmod(0o755)
    check(cli, "m.onnx", "--cc=./old")
    cli("build", "m.onnx", "-o", "m.so", "--cc=./old", "--target=x86-64-v4")


@on_x86
@pytest.mark.parametrize("name, told", [("gcc-9", True), ("clang-14", False)])
def test_only_gcc_is_told_to_keep_unaligned_vectors_whole(cli, name, told):
    Path(name).write_text('#!/bin/sh\necho "$@" >> log\nexit 1\n')
    Path(name).chmod(0o755)
    os.symlink(name, "cc")
    cli("build", "m.onnx", "-o", "m.so", "--cc=./cc", "--target=x86-64-v3", status=1)
    assert ("-mno-avx256-split-unaligned-load" in Path("log").read_text()) == told


@pytest.mark.parametrize(
    "words, message",
    [
        (["--platform=window"], "did you mean 'windows'"),
        (["--platform=linux-glibc2.12"], "the oldest glibc that models run on is 2.17"),
        (["--platform=linux-glibc2.28 -x"], "unknown platform"),
        (["--platform=windows"], "needs zig's C compiler: pip install ziglang"),
        (["--platform=macos", "--target=wasm32"], "no choice of --platform"),
        (["--platform=linux-musl", "--cc=cc"], "only zig can choose a C library"),
    ],
)
def test_a_platform_that_cannot_be_served_is_refused(cli, words, message):
    done = cli("build", "m.onnx", "-o", "m.so", *words, env=NO_COMPILER, status=None)
    assert done.returncode in (1, 2) and message in done.stderr and not Path("m.so").exists()


@pytest.mark.parametrize(
    "name, system, warned",
    [
        ("m.dll", "linux", True),
        ("m.dylib", "linux", True),
        ("m.so", "windows", True),
        ("m.dll", "windows", False),
        ("m.so", "macos", False),
        ("m.so", "linux", False),
    ],
)
def test_another_systems_name_draws_a_warning(cli, name, system, warned):
    done = cli("build", "m.onnx", "-o", name, f"--platform={system}", env=NO_COMPILER, status=1)
    assert (f"is built for {system}, despite its name" in done.stderr) == warned


def test_code_is_never_for_another_system_than_was_asked(cli):
    done = cli("build", "m.onnx", "-o", "m.dll", "--platform=windows", "--cc=cc", status=1)
    assert "does not build for windows" in done.stderr
    assert (
        "on windows cannot run"
        in cli("run", "m.onnx", "x.npy", "--platform=windows", status=1).stderr
    )
    check(cli, "m.onnx", "--platform=linux")
