"""How many threads a model starts, and into how many tasks it cuts its work for them."""

import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native import assert_close, random, run, save_matmul

import relaxc

# A machine of 64 CPUs, two to a core, whose files on control groups are under $FAKE_ROOT.
MACHINE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *set) {
  CPU_ZERO_S(size, set);
  for (int i = 0; i < 64; i++) CPU_SET_S(i, size, set);
  return 0;
}
FILE *fopen(const char *path, const char *mode) {
  char moved[5000];
  snprintf(moved, sizeof moved, "%s%s", getenv("FAKE_ROOT"), path);
  const int faked = !strncmp(path, "/sys/", 5) || !strcmp(path, "/proc/self/cgroup");
  return ((typeof(fopen) *)dlsym(RTLD_NEXT, "fopen"))(faked ? moved : path, mode);
}
"""
V1, V2 = "sys/fs/cgroup/cpu", "sys/fs/cgroup"
QUOTAS = [
    ({}, 32),
    ({f"{V2}/cpu.max": "max 100000"}, 32),
    ({f"{V2}/cpu.max": "250000 100000"}, 3),
    ({f"{V2}/cpu.max": "4000000 100000"}, 32),
    ({"proc/self/cgroup": "0::/a/b\n", f"{V2}/a/b/cpu.max": "500000 100000"}, 5),
    ({"proc/self/cgroup": "0::/a/b\n", f"{V2}/a/cpu.max": "20000 10000", f"{V2}/a/b/cpu.max": "max 1"}, 2),
    ({"proc/self/cgroup": "0::/a\n", f"{V2}/other/cpu.max": "100000 100000"}, 32),
    ({f"{V1}/cpu.cfs_quota_us": "-1", f"{V1}/cpu.cfs_period_us": "100000"}, 32),
    ({"proc/self/cgroup": "3:cpu,cpuacct:/docker/1f\n", f"{V1}/cpu.cfs_quota_us": "400000", f"{V1}/cpu.cfs_period_us": "100000"}, 4),
    ({"proc/self/cgroup": "4:cpuset:/b\n3:cpu:/a\n", f"{V1}/a/cpu.cfs_quota_us": "6", f"{V1}/a/cpu.cfs_period_us": "1", f"{V1}/b/cpu.cfs_quota_us": "1", f"{V1}/b/cpu.cfs_period_us": "1"}, 6),
]  # fmt: skip

LOOP = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def count(x: T.handle, y: T.handle):
        n = T.int64()
        a, b = T.match_buffer(x, (n,), "int64"), T.match_buffer(y, (n,), "int64")
        for i in T.parallel(n):
            b[i] = a[i]
            while b[i] < 3:
                b[i] = b[i] + 1

    @R.function
    def main(x: R.Tensor(("n",), "int64")):
        n = T.int64()
        return R.call_tir(Module.count, (x,), R.Tensor((n,), "int64"))

    @R.function
    def spin(x: R.Tensor((2,), "int64")):
        return R.call_tir(Module.until, (x,), R.Tensor((1,), "int64"))

    @T.prim_func(private=True)
    def until(flags: T.Buffer((2,), "int64"), b: T.Buffer((1,), "int64")):
        flags[0] = 1
        b[0] = 0
        while flags[1] == 0:
            b[0] = b[0] + 1
"""


def threads_started(model, turns):
    before = len(os.listdir("/proc/self/task"))
    assert (model["main"](np.zeros(turns, "int64")) == 3).all()
    return len(os.listdir("/proc/self/task")) - before


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "loop.so"
    relaxc.build(relaxc.parse(LOOP)).export_library(path)
    return path


def test_the_default_is_the_cores_within_every_quota(tmp_path, library):
    (tmp_path / "machine.c").write_text(MACHINE)
    run("cc", "-w", "-shared", "-fPIC", tmp_path / "machine.c", "-o", tmp_path / "machine.so")
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    topology = {siblings.format(cpu): f"{cpu % 32},{cpu % 32 + 32}" for cpu in range(64)}
    for case, (files, _) in enumerate(QUOTAS):
        for name, text in (topology | files).items():
            (tmp_path / str(case) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / str(case) / name).write_text(text)
    preload = f"{os.environ.get('LD_PRELOAD', '')} {tmp_path}/machine.so"
    setting = {
        "LD_PRELOAD": preload,
        "FAKE_ROOT": "",
        "RELAXC_THREADS": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, __file__, library, tmp_path]
    found = subprocess.check_output(command, env=os.environ | setting, text=True)
    assert list(map(int, found.split())) == [threads for _, threads in QUOTAS]


def test_a_loop_starts_no_more_threads_than_it_has_turns(library):
    model = relaxc.load_library(library, threads=9)
    assert [threads_started(model, turns) for turns in (1, 3, 2, 100)] == [0, 2, 0, 6]


def test_running_calls_of_different_libraries_divide_the_threads(library, monkeypatch):
    monkeypatch.setenv("RELAXC_THREADS", "8")
    model, other = relaxc.load_library(library), relaxc.build(relaxc.parse(LOOP))
    flags = np.zeros(2, "int64")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(other["spin"], flags)
        try:
            while not flags[0]:
                time.sleep(0.001)
            assert threads_started(model, 100) == 3
        finally:
            flags[1] = 1
    assert threads_started(model, 100) == 4


def test_tasks_follow_the_threads(tmp_path):
    spy = f"""#include <stdio.h>
    int __real_rt_parallel(void *, void *, void *, long, _Bool);
    int __wrap_rt_parallel(void *t, void *body, void *shared, long count, _Bool worth) {{
      FILE *log = fopen("{tmp_path}/tasks", "w");
      fprintf(log, "%ld", count), fclose(log);
      return __real_rt_parallel(t, body, shared, count, worth);
    }}"""
    (tmp_path / "spy.c").write_text(spy)
    run("cc", "-c", "-fPIC", tmp_path / "spy.c", "-o", tmp_path / "spy.o")
    weight, x = random(700, 128), random(200, 700, seed=1)
    path, tasks = save_matmul(tmp_path / "product.onnx", weight), {}
    for threads in 1, 2, 5, 32:
        flags = f"-Wl,--wrap=rt_parallel {tmp_path}/spy.o"
        assert_close(relaxc.build(path, threads=threads, cflags=flags)["main"](x), x @ weight)
        tasks[threads] = int((tmp_path / "tasks").read_text())
    assert tasks[1] == tasks[2] < 32 <= tasks[32]


def test_openblas_keeps_its_thread_count(tmp_path):
    blas, weight = ctypes.CDLL("libopenblas.so.0"), random(64, 64)
    before = blas.openblas_get_num_threads()
    path = save_matmul(tmp_path / "product.onnx", weight)
    model = relaxc.build(path, offload="blas", threads=1 if before > 1 else 2)
    assert_close(model["main"](weight), weight @ weight)
    assert blas.openblas_get_num_threads() == before


if __name__ == "__main__":
    for case in range(len(QUOTAS)):
        os.environ["FAKE_ROOT"] = f"{sys.argv[2]}/{case}"
        model = relaxc.load_library(sys.argv[1])
        print(1 + threads_started(model, 1000))
        del model
