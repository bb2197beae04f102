"""What each process of test_workers.py does. It imports little, so that it starts quickly."""

import os
import sys

import numpy as np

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


def error_of(function, *args):
    try:
        function(*args)
    except relaxc.Error as error:
        return str(error)
    return ""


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
    assert "for 2 workers, but the job has 3" in error_of(model["pair"], np.ones(1, "float32"))


def fall_out(path, rank, how):
    """Worker 1 goes its own way after one good call, and exits as if all were well."""
    pick, x = relaxc.load_library(path)["pick"], np.ones(3, "float32")
    assert pick(x, np.array([0])) == [2]
    if rank == 0:
        pick(x, np.array([0]))
    elif how != "leave":
        for indices in [7] if how == "fail" else [0, 0], [0]:
            assert error_of(pick, x, np.array(indices))


if __name__ == "__main__":
    _, path, how = sys.argv
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    check_values(path, rank) if how == "check_values" else fall_out(path, rank, how)
