"""Splits a transformer block's weights among processes, and compares it with the whole block.

mpirun -n 2 python examples/split_block.py

Each worker gets some of the attention heads and some of the feed-forward layer's columns. It
computes its share of each of the two layers' results, and an allreduce adds those up.
"""

import os
import sys

import numpy as np

import relaxc

WIDTH, HEADS, HIDDEN = 128, 4, 512


def block(workers: int) -> relaxc.Module:
    heads, size, hidden = HEADS // workers, WIDTH // HEADS, HIDDEN // workers
    own = heads * size

    def total(share: str) -> str:
        return f'R.ccl.allreduce({share}, "sum")' if workers > 1 else share

    def matrices(own: int, hidden: int) -> str:
        return f"""qkv: R.Tensor((3, {WIDTH}, {own}), "float32"),
            out: R.Tensor(({own}, {WIDTH}), "float32"),
            up: R.Tensor(({WIDTH}, {hidden}), "float32"),
            down: R.Tensor(({hidden}, {WIDTH}), "float32")"""

    return relaxc.parse(f"""
@I.ir_module
class Block:
    @R.function
    def split({matrices(WIDTH, HIDDEN)}):
        return (
            R.ccl.scatter_from_worker0(qkv, {workers}, axis=2),
            R.ccl.scatter_from_worker0(out, {workers}, axis=0),
            R.ccl.scatter_from_worker0(up, {workers}, axis=1),
            R.ccl.scatter_from_worker0(down, {workers}, axis=0),
        )

    @R.function
    def main(given: R.Tensor(("n", {WIDTH}), "float32"), {matrices(own, hidden)}):
        n = T.int64()
        x = {"R.ccl.broadcast_from_worker0(given)" if workers > 1 else "given"}
        ones = R.ones(({WIDTH},), "float32")
        projected = R.matmul(R.nn.rms_norm(x, ones), qkv)
        parts = R.split(R.reshape(projected, (3, n, {heads}, {size})), 3)
        mixed = R.reshape(R.nn.attention(parts[0], parts[1], parts[2]), (n, {own}))
        y = x + {total("R.matmul(mixed, out)")}
        wide = R.nn.gelu(R.matmul(R.nn.rms_norm(y, ones), up))
        return y + {total("R.matmul(wide, down)")}
""")


def main() -> int:
    rank, workers = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    shapes = (20, WIDTH), (3, WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH, HIDDEN), (HIDDEN, WIDTH)
    # Only worker 0 has the input and the weights. The others' arrays just give the shapes.
    random = np.random.default_rng(0)
    x, *weights = (
        random.standard_normal(shape, np.float32) / 10 if rank == 0 else np.zeros(shape, np.float32)
        for shape in shapes
    )
    model = relaxc.build(block(workers))
    y = model["main"](x, *model["split"](*weights))
    if rank > 0:
        return 0
    whole = relaxc.build(block(1))["main"](x, *weights)
    error = np.abs(y - whole).max() / np.abs(whole).max()
    print(f"{workers} workers differ from one by {error:.1e} of the largest value")
    return int(not error < 1e-5)


if __name__ == "__main__":
    sys.exit(main())
