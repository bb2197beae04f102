"""Running the C compiler, the cache, and the files that a build writes."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD
from native import assert_close, random, run, save_matmul

X, W = random(3, 8), random(8, 5, seed=1)


@pytest.fixture(scope="module")
def warm(cli, tmp_path_factory):
    """A compiler that logs its calls, and a cache that holds the runtime as it compiles it."""
    folder = tmp_path_factory.mktemp("warm")
    (folder / "cc").write_text('#!/bin/sh\necho "$@" >> cc.log\nexec cc "$@"\n')
    (folder / "cc").chmod(0o755)
    env = {"CC": str(folder / "cc"), "RELAXC_CACHE_DIR": str(folder / "cache")}
    cli("build", save_matmul(folder / "m.onnx", W), "-o", "m.so", env=env, cwd=folder)
    return folder


@pytest.fixture(autouse=True)
def cache(warm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", str(warm / "cc"))
    monkeypatch.setenv("RELAXC_CACHE_DIR", str(tmp_path / "cache"))
    save_matmul("m.onnx", W)
    np.save("x.npy", X)
    return Path(shutil.copytree(warm / "cache", tmp_path / "cache"))


def compiles(cli, *words, expected=X @ W, model="m.onnx", **options):
    """Runs the model, checks its result, and tells whether the C compiler ran."""
    Path("cc.log").unlink(missing_ok=True)
    cli("run", model, "x.npy", "-o", "out", *words, **options)
    assert_close(np.load("out/output_0.npy"), expected)
    return Path("cc.log").exists()


def test_a_second_run_compiles_nothing(cli):
    assert compiles(cli)
    assert "runtime.c" not in Path("cc.log").read_text()
    assert not compiles(cli)
    os.utime("m.onnx")
    assert not compiles(cli)
    assert compiles(cli, "--dim", "n=3")
    assert compiles(cli, "--target", "generic")


@pytest.mark.parametrize("external", [False, True])
def test_changed_weights_are_never_served_stale(cli, external):
    weight, x = random(300, 300), random(2, 300)
    np.save("x.npy", x)
    save_matmul("m.onnx", weight, save_as_external_data=external, location="m.data")
    assert compiles(cli, expected=x @ weight)
    assert not compiles(cli, expected=x @ weight)
    # One value in the middle, with the size and the modification time as they were.
    path = Path("m.data" if external else "m.onnx")
    before, old = path.stat(), weight[150].tobytes()
    weight[150, 7] = 1000
    path.write_bytes(path.read_bytes().replace(old, weight[150].tobytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compiles(cli, expected=x @ weight)


@pytest.mark.parametrize("pattern", ["*/model.so", "*/*.weights", "*/seal"])
def test_a_damaged_entry_is_rebuilt(cli, cache, pattern):
    compiles(cli)
    for path in cache.glob(pattern):
        data = bytearray(path.read_bytes())
        data[-2] ^= 1
        path.write_bytes(data)
    assert compiles(cli)
    assert not compiles(cli)


def test_an_entry_of_another_version_or_a_damaged_alias_is_ignored(cli, cache):
    compiles(cli)
    compiles(cli)
    for alias in cache.glob("*.alias"):
        alias.write_bytes(alias.read_bytes()[:40])
    assert not compiles(cli)
    (seal,) = [path.with_name("seal") for path in cache.glob("*/model.so")]
    assert seal.read_text().startswith("relaxc cache 1\n")
    seal.write_text(seal.read_text().replace("cache 1", "cache 2"))
    assert compiles(cli)


def test_concurrent_builds_and_clearing(cli, cache):
    def work(i):
        if i % 3 == 2:
            return cli("cache", "clear")
        cli("run", "m.onnx", "x.npy", "-o", f"out{i}")
        assert_close(np.load(f"out{i}/output_0.npy"), X @ W)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert not list(cache.glob("relaxc-tmp-*"))


def test_the_cache_keeps_to_its_limit_and_to_its_own_files(cli, cache):
    (cache / "notes.txt").write_text("mine")
    compiles(cli)
    usage = json.loads(cli("cache", "--json").stdout)
    assert usage["entries"] == 2
    limit = {"RELAXC_CACHE_MB": str(usage["bytes"] * 1.1 / 1e6)}
    assert compiles(cli, "--dim=n=3", env=limit)
    assert json.loads(cli("cache", "--json").stdout)["bytes"] <= usage["bytes"] * 1.1
    assert not compiles(cli, "--dim=n=3")
    assert json.loads(cli("cache", "clear", "--json").stdout)["bytes"] == 0
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


def test_an_unusable_cache_is_done_without(cli):
    os.mkdir("tmp")
    assert compiles(cli, env={"RELAXC_CACHE_DIR": "x.npy/cache", "TMPDIR": "tmp"})
    assert not os.listdir("tmp")


@pytest.mark.parametrize(
    "compiler, message",
    [
        ("no-such-cc", "apt install gcc"),
        ("false", "'false' failed with status 1"),
        ("true", "'true' wrote nothing"),
        ("cc -include absent.h", "absent.h"),
    ],
)
def test_a_failing_compiler_leaves_the_old_output(cli, cache, compiler, message):
    Path("m.so").write_text("old")
    before = sorted(os.listdir())
    assert message in cli("build", "m.onnx", "-o", "m.so", env={"CC": compiler}, status=1).stderr
    assert Path("m.so").read_text() == "old" and sorted(os.listdir()) == before
    assert not list(cache.glob("relaxc-tmp-*"))


def test_an_interrupted_build_leaves_nothing(cli, cache):
    Path("interrupt").write_text("#!/bin/sh\nmkdir sent && kill -INT $PPID\nexit 1")
    Path("interrupt").chmod(0o755)
    os.mkdir("out")
    cli("build", "m.onnx", "-o", "out/m.so", "--cc=./interrupt", status=-signal.SIGINT)
    assert not os.listdir("out") and not list(cache.glob("relaxc-tmp-*"))


def test_paths_reach_no_shell(cli, cache):
    odd = "-a b\"'\\$(touch oops);é"
    env = {"RELAXC_CACHE_DIR": str(cache.rename(odd + "cache"))}
    cli("build", "m.onnx", f"--output={odd}.so", env=env)
    assert not compiles(cli, model=f"./{odd}.so")
    assert not Path("oops").exists()


def test_weights_beside_the_library_are_checked(cli):
    cli("build", "m.onnx", "-o", "m.so", "--weights=beside")
    assert not compiles(cli, model="m.so")
    good = Path("m.weights").read_bytes()
    assert good[:16] == b"RXWEIGHT" + (1).to_bytes(8, "little")
    cli("build", save_matmul("other.onnx", W + 1), "-o", "other.so", "--weights=beside")
    for contents, message in [
        (Path("other.weights").read_bytes(), "another build"),
        (good[:8] + b"\2" + good[9:], "version 2"),
        (good[:-8], "cut short"),
    ]:
        Path("m.weights").write_bytes(contents)
        assert message in cli("run", "m.so", "x.npy", status=1).stderr


def test_a_library_of_another_version_or_cut_short_is_refused(cli, warm):
    Path("next.c").write_text('unsigned rx_descriptor[64] = {2, 256}; char rx_weights_file[] = "";')
    run("cc", "-shared", "next.c", "-o", "next.so")
    assert "model version 2" in cli("info", "next.so", status=1).stderr
    Path("short.so").write_bytes((warm / "m.so").read_bytes()[:9000])
    assert "cut short" in cli("info", "short.so", status=1).stderr


def test_a_model_may_come_through_a_pipe(cli):
    for weight in (W, W * 2):
        model = Path(save_matmul("piped.onnx", weight)).read_bytes()
        command = [BUILD / "relaxc", "run", "/dev/stdin", "x.npy", "-o", "out"]
        subprocess.run(command, input=model, check=True, capture_output=True)
        assert_close(np.load("out/output_0.npy"), X @ weight)
