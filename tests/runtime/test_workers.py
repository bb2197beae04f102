"""The operators between workers, under mpirun, in a network namespace that has only a loopback."""

import subprocess
import sys

import numpy as np
import pytest
import worker
from conftest import ROOT
from gpu_modules import unsanitized
from native import DIGITS, STRICT, needs, run

import relaxc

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
    relaxc.build(relaxc.parse(worker.MODULE)).export_library(path)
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
    done = mpirun(3, worker.__file__, library, "check_values")
    assert done.returncode == 0, done.stderr


@needs("mpirun")
@unsanitized
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("fail", "but worker 1 has failed ("),
        pytest.param("leave", "but worker 1 has exited", marks=pytest.mark.full),
        pytest.param(
            "differ",
            "shape (1,), but worker 1 sums a tensor of float32 with shape (2,)",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_worker_that_falls_out_ends_the_job(library, how, message):
    done = mpirun(2, worker.__file__, library, how)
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
