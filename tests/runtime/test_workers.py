"""The operators between workers, under mpirun, in a network namespace that has only a loopback."""

import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from gpu_modules import unsanitized
from native import DIGITS, STRICT, needs, run

import relaxc

MODULE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 6), "float32"), i: R.Tensor((2,), "int64")):
        return (
            R.ccl.allreduce(x), R.ccl.allreduce(x, "prod"), R.ccl.allreduce(x, "min"),
            R.ccl.allreduce(x, "max"), R.ccl.allreduce(x, "avg"), R.ccl.allreduce(i),
            R.ccl.allreduce(R.astype(x, "float16")), R.ccl.allreduce(R.const([1.5], "float32")),
            R.ccl.allgather(x, 3), R.ccl.broadcast_from_worker0(x),
            R.ccl.scatter_from_worker0(x, 3, axis=-1),
        )

    @R.function
    def pick(x: R.Tensor(("n",), "float32"), i: R.Tensor(("m",), "int64")):
        return R.ccl.allreduce(R.take(x, i))

    @R.function
    def pair(x: R.Tensor((1,), "float32")):
        return R.ccl.allgather(x, 2)
"""
LOOPBACK_UP = (
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)


def mpirun(workers, *args):
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs network namespaces")
    flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(workers)]
    flags += [
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "mpi_yield_when_idle",
        "1",
    ]
    command = [
        *isolated,
        sys.executable,
        "-c",
        LOOPBACK_UP,
        "mpirun",
        *flags,
        sys.executable,
        *args,
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("workers") / "model.so"
    relaxc.build(relaxc.parse(MODULE)).export_library(path)
    return path


@needs("mpicc")
def test_our_declarations_are_open_mpis(tmp_path):
    (tmp_path / "api.c").write_text("""#include <mpi.h>
        #include "runtime/mpi_api.h"
        #define SAME(a, b) _Static_assert(__builtin_types_compatible_p(__typeof__(a), b), #a);
        #define FUNCTION(name, ...) SAME(name, int(__VA_ARGS__))
        #define HANDLE(name, type) _Static_assert(sizeof &name, #name);
        RT_MPI_FUNCTIONS(FUNCTION) RT_MPI_HANDLES(HANDLE)
        _Static_assert((int)RT_MPI_THREAD_SERIALIZED == (int)MPI_THREAD_SERIALIZED, "level");
    """)
    run("mpicc", "-fsyntax-only", *STRICT, f"-I{ROOT}/src", tmp_path / "api.c")


@needs("mpirun")
@unsanitized
def test_values(library):
    done = mpirun(3, __file__, library, "check_values")
    assert done.returncode == 0, done.stderr


@needs("mpirun")
@unsanitized
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("fail", "but worker 1 has failed ("),
        ("leave", "but worker 1 has exited"),
        pytest.param(
            "differ",
            "shape (1,), but worker 1 sums a tensor of float32 with shape (2,)",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_worker_that_falls_out_ends_the_job(library, how, message):
    done = mpirun(2, __file__, library, how)
    assert done.returncode != 0 and message in done.stderr, done.stderr


@needs("mpirun")
@unsanitized
def test_the_example():
    done = mpirun(2, ROOT / "examples/split_block.py")
    assert done.returncode == 0 and "2 workers differ from one by" in done.stdout, done.stderr


def test_without_a_launcher(library):
    with pytest.raises(relaxc.Error, match="start it with mpirun"):
        relaxc.load_library(library)["pair"](np.ones(1, "float32"))


def test_no_library_depends_on_mpi(tmp_path, cli, library):
    assert "mpi" not in run("readelf", "-d", library)
    cli("build", DIGITS, "-o", tmp_path / "digits.so")
    assert b"libmpi" not in (tmp_path / "digits.so").read_bytes()


def check_values(path, rank):
    for rows, model in (
        (4, relaxc.load_library(path)),
        (0, relaxc.load_library(path)),
        (2, relaxc.interpret(relaxc.parse(MODULE))),
    ):
        x = np.random.default_rng(0).integers(-9, 9, (3, rows, 6)).astype("float32")
        x[1, :1, 0] = np.nan
        i = np.arange(6).reshape(3, 2) << 55
        expected = [x.sum(0), x.prod(0), x.min(0), x.max(0), x.mean(0), i.sum(0)]
        expected += [x.sum(0).astype("float16"), np.float32([4.5]), np.concatenate(x), x[0]]
        expected += [np.split(x[0], 3, -1)[rank]]
        for got, want in zip(model["main"](x[rank], i[rank]), expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    with pytest.raises(relaxc.Error, match="for 2 workers, but the job has 3"):
        model["pair"](np.ones(1, "float32"))


def fall_out(path, rank, how):
    """Worker 1 goes its own way after one good call, and exits as if all were well."""
    pick, x = relaxc.load_library(path)["pick"], np.ones(3, "float32")
    assert pick(x, np.array([0])) == [2]
    if rank == 0:
        pick(x, np.array([0]))
    elif how != "leave":
        for indices in [7] if how == "fail" else [0, 0], [0]:
            with pytest.raises(relaxc.Error):
                pick(x, np.array(indices))


if __name__ == "__main__":
    _, path, how = sys.argv
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    check_values(path, rank) if how == "check_values" else fall_out(path, rank, how)
