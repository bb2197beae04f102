# expect: ok
# run: main(np.ones((2, 6), "float32")) == np.array([[2, 4, 6], [2, 4, 6]], "float32") + np.float32(0.5)
# A bug report: names from the file, helpers and macros are used, and the driver is not run.
import sys

import numpy as np
import tvm
from tvm import relax
from tvm.script.parser import relax as Rx, tir as Tx

try:
    import torch
except ImportError as error:
    print(f"no torch: {error!r:>{10}}", file=sys.stderr)

ROWS, COLUMNS = 2, 3
DTYPE = f"float{8 * 4}"
WIDE = (ROWS, COLUMNS * 2)
SCALE = np.arange(1, COLUMNS + 1).astype(DTYPE).reshape(1, -1)
data = np.random.rand(*WIDE)


def tensor(*shape):
    return Rx.Tensor([size for size in shape], DTYPE)


@Tx.macro
def add_pair(source, target, i, j):
    target[i, j] = source[i, 2 * j] + source[i, 2 * j + 1]


def test_it():
    half = 1 / 2

    @tvm.script.ir_module
    class Report:
        @Tx.prim_func
        def pairs(A: Tx.Buffer(WIDE, DTYPE), B: Tx.Buffer((ROWS, COLUMNS), DTYPE)):
            for at in Tx.grid(*B.shape):
                with Tx.block("pair"):
                    i, j = Tx.axis.remap("S" * len(at), at)
                    add_pair(A, B, i, j)

        @Rx.function
        def main(x: tensor(*WIDE)) -> tensor(ROWS, COLUMNS):
            y = relax.call_tir(Report.pairs, x, tensor(ROWS, COLUMNS))
            return relax.op.multiply(y, relax.const(SCALE)) + Rx.const(half, DTYPE)

    with tvm.transform.PassContext(opt_level=3), open("/nowhere") as log:
        built = relax.build(Report, target="llvm")
    assert {name: 1j for name in dir(built)}, (total := 2**100)


if __name__ == "__main__":
    match sys.argv:
        case [_, *rest] if rest:
            raise SystemExit(lambda: 0)
    test_it()
