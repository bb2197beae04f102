"""Failures around a build must leave no partial output, and never a wrong library."""

import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT
from native import STRICT, build_flags, run, save_model
from onnx import helper

# Small integers, so that every order of summing gives the same bits.
X, W = (np.float32(np.random.default_rng(0).integers(1, 5, shape)) for shape in [(3, 8), (8, 40)])
WRAPPED = "malloc calloc aligned_alloc strdup free".split()
# Compiles each distinct input once, so that thousands of small builds take little time.
REPLAYING_CC = """
for word; do [[ $word == *.[co] && $last != -o ]] && inputs+=("$word"); last=$word; done
saved="$(dirname "$0")/$(cat "${inputs[@]}" | cksum)"
[ -e "$saved" ] && exec cp "$saved" "$last"
cc "$@" && cp "$last" "$saved"
"""


def save_dense(path, weight=W):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Relu", ["a"], ["y"])]
    return save_model(path, nodes, ["n", 8], {"w": weight})


def replace_cc(monkeypatch, script):
    """Puts a bash script in the place of `cc`. Under that name it need not compile the runtime."""
    path = Path("bin/cc").resolve()
    path.parent.mkdir()
    path.write_text(f'#!/bin/bash\nPATH="{os.environ["PATH"]}"\n{script}\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, variable in [("cache", "RELAXC_CACHE_DIR"), ("tmp", "TMPDIR"), ("out", None)]:
        os.mkdir(name)
        if variable:
            monkeypatch.setenv(variable, str(tmp_path / name))
    save_dense("m.onnx")
    np.save("x.npy", X)


def assert_nothing_is_left():
    assert not [*Path().glob("**/relaxc-tmp-*"), *Path().glob("**/.relaxc-*")]


def assert_runs(cli, model="m.onnx", weight=W, **options):
    done = cli("run", model, "x.npy", "-o", "result", **options)
    assert np.array_equal(np.load("result/output_0.npy"), X @ weight), done.stdout


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


# ---- Through the C API.


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    path = tmp_path_factory.mktemp("stress") / "stress"
    sources = [ROOT / "tests/search/stress.c", BUILD / "librelaxc.a"]
    flags = [*STRICT, *build_flags(), "-g", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    flags += [f"-Wl,--wrap={name}" for name in WRAPPED]
    run("cc", *flags, *sources, "-lm", "-pthread", "-ldl", "-o", path)
    return path


def test_any_allocation_may_fail(stress, full, monkeypatch):
    if full:
        replace_cc(monkeypatch, REPLAYING_CC)
    done = subprocess.run([stress, "allocations", "m.onnx", str(10**9 if full else 12)])
    assert done.returncode == 0
    assert_nothing_is_left()


def test_threads_compile_and_call_at_once(stress, monkeypatch):
    if any("thread" in flag for flag in build_flags()):
        monkeypatch.setenv("CC", "cc -fsanitize=thread -g")
    run(stress, "threads", "m.onnx", 50)
    assert_nothing_is_left()


def test_a_million_calls_take_no_more_memory(stress):
    report = run(stress, "calls", "m.onnx", 1_000_000)
    # A leak of one byte per call would be four times this.
    assert int(re.search(r"grew by (-?\d+) KiB", report)[1]) < 240


# ---- Through the command.


def disk_of(size):
    """Options for `cli`: no file can grow beyond `size`, and a write that would pass it fails."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    # In a build for gcov, counts that are cut short must not join the others.
    return {"preexec_fn": limit, "env": {"GCOV_PREFIX": "counts"}, "status": None}


@pytest.mark.parametrize(
    "words",
    [
        "build m.onnx -o out/m.so",
        "build m.onnx -o out/m.so --weights beside",
        "build m.onnx -o out/m --emit c",
        "opt m.onnx -o out/m.py -p LegalizeOps",
    ],
)
def test_a_full_disk_leaves_the_old_output(cli, words, full):
    cli(*words.split())
    old = contents("out")
    save_dense("m.onnx", np.tile(W, 2) + 1)
    refused = 0
    for size in (int(1.4**power) for power in range(10, 48, 1 if full else 4)):
        done = cli(*words.split(), **disk_of(size))
        assert_nothing_is_left()
        if done.returncode == 0:
            break
        refused += 1
        assert done.returncode == 1 and "error" in done.stderr
        assert contents("out") == old, size
    assert refused and done.returncode == 0 and contents("out") != old


def test_a_full_disk_spoils_no_cache(cli):
    for size in (0, 5000, 30_000, 70_000):
        cli("run", "m.onnx", "x.npy", **disk_of(size))
        assert_nothing_is_left()
    assert_runs(cli)


def sabotage(monkeypatch, action):
    """When its command holds $VICTIM, the compiler cuts its output short and takes the action."""
    script = 'cc "$@" || exit\n[[ $VICTIM && "$*" == *$VICTIM* ]] || exit 0\n'
    replace_cc(monkeypatch, script + 'truncate -s 100 "${@: -1}"\n' + action)


@pytest.mark.parametrize(
    "action, status",
    [
        ("kill -KILL $$", 1),
        ("kill -INT $PPID $$; exit 1", -signal.SIGINT),
        ("kill -TERM $PPID; exit 1", -signal.SIGTERM),
    ],
    ids=["killed compiler", "Ctrl-C", "terminated"],
)
def test_a_signal_in_any_step(cli, action, status, full, monkeypatch):
    sabotage(monkeypatch, action)
    for victim in ["kernels0.c", "/host", "-shared"][0 if full else 2 :]:
        env = {"VICTIM": victim}
        cli("build", "m.onnx", "-o", "out/m.so", "--weights=beside", env=env, status=status)
        cli("run", "m.onnx", "x.npy", env=env, status=status)
        assert not os.listdir("out")
        assert_nothing_is_left()
    assert_runs(cli)


def test_a_killed_build_leaves_no_wrong_library(cli, monkeypatch):
    """Nothing can clean up after SIGKILL, but what is left must never be used."""
    sabotage(monkeypatch, "kill -KILL $PPID")
    for words in ["build m.onnx -o out/m.so", "run m.onnx x.npy"]:
        cli(*words.split(), env={"VICTIM": "-shared"}, status=-signal.SIGKILL)
    assert not Path("out/m.so").exists()
    assert_runs(cli)


DAMAGE = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
}


def test_any_file_of_the_cache_may_be_damaged(cli, full):
    assert_runs(cli)
    assert_runs(cli)
    shutil.copytree("cache", "sound")
    trials = [(path, damage) for path in sorted(contents("cache")) for damage in DAMAGE.values()]
    assert len(trials) >= 20
    for path, damage in trials[:: 1 if full else 4]:
        shutil.rmtree("cache")
        shutil.copytree("sound", "cache")
        damage(path)
        assert_runs(cli)
        assert_runs(cli)


def test_a_read_only_cache_is_done_without():
    # Permissions do not bind root, and another user cannot enter pytest's folders.
    user = {"user": 65534} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        for path in (BUILD / "relaxc", "m.onnx", "x.npy"):
            shutil.copy(path, top)
        (top / "cache").mkdir(0o555)
        top.chmod(0o777)
        env = {**os.environ, "RELAXC_CACHE_DIR": "cache", "TMPDIR": name, "LSAN_OPTIONS": ""}
        run(top / "relaxc", "run", "m.onnx", "x.npy", "-o", "result", cwd=top, env=env, **user)
        assert np.array_equal(np.load(top / "result/output_0.npy"), X @ W)
        assert not [*top.glob("cache/*"), *top.glob("relaxc-tmp-*")]


def test_eight_builds_of_two_models_into_one_file(cli):
    save_dense("other.onnx", W + 1)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda model: cli("build", model, "-o", "out/m.so"), ["m.onnx", "other.onnx"] * 4
            )
        )
    cli("run", "out/m.so", "x.npy", "-o", "result")
    assert any(np.array_equal(np.load("result/output_0.npy"), X @ weight) for weight in (W, W + 1))
    assert sorted(os.listdir("out")) == ["m.h", "m.so"]
    assert_nothing_is_left()
