"""Times hand-written matrix products against the plain form: 256 x 256 x 256, on one thread."""

from __future__ import annotations

import statistics
import sys
from functools import partial

import numpy as np
from tables import Table
from timing import TOLERANCE, error_between, interleave, ratio

import relaxc

SIZE, ROUNDS, SLOWEST = 256, 25, 1.3

MODULE = """
S = ({size}, {size})
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def product(A: T.Buffer(S), B: T.Buffer(S), C: T.Buffer(S)):
        for i, j in T.grid(*S):{body}

    @R.function
    def main(a: R.Tensor(S, "float32"), b: R.Tensor(S, "float32")):
        return R.call_tir(Module.product, (a, b), out_ty=R.Tensor(S, "float32"))
"""

# The body for one element, and the factor by which the result differs from the product.
FORMS = {
    "plain": (
        """
            C[i, j] = 0.0
            for k in range(S[0]):
                C[i, j] += A[i, k] * B[k, j]""",
        1,
    ),
    "local accumulator": (
        """
            total = T.alloc_buffer((1,), "float32", scope="local")
            total[0] = 0.0
            for k in range(S[0]):
                total[0] += A[i, k] * B[k, j]
            C[i, j] = total[0]""",
        1,
    ),
    "let": (
        """
            C[i, j] = 0.0
            for k in range(S[0]):
                term: T.let = A[i, k] * B[k, j]
                C[i, j] += term""",
        1,
    ),
    "split reduction": (
        """
            C[i, j] = 0.0
            for outer, inner in T.grid(S[0] // 4, 4):
                C[i, j] += A[i, outer * 4 + inner] * B[outer * 4 + inner, j]""",
        1,
    ),
    "constant factor": (
        """
            C[i, j] = 0.0
            for k in range(S[0]):
                C[i, j] += 2.0 * A[i, k] * B[k, j]""",
        2,
    ),
}


def main() -> int:
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    out, runs = np.empty_like(a), {}
    for name, (body, factor) in FORMS.items():
        model = relaxc.build(relaxc.parse(MODULE.format(size=SIZE, body=body)), threads=1)
        runs[name] = partial(model["main"], a, b, out=out)
        runs[name]()
        if error_between([out], [factor * a @ b]) > TOLERANCE:
            sys.exit(f"{name}: the result is wrong")
    times = interleave(runs, threads=1, rounds=ROUNDS)
    ratios = {name: ratio(own, times["plain"]) for name, own in times.items()}
    table = Table()
    for name, own in times.items():
        ms = 1e3 * statistics.median(own)
        table.add({"Form": name, "ms": f"{ms:.3f}", "Over the plain form": f"{ratios[name]:.2f}"})
    return int(max(ratios.values()) > SLOWEST)


if __name__ == "__main__":
    sys.exit(main())
