"""Times a small CNN's training step (forward, backward and SGD) beside PyTorch's.

python bench/training.py [--threads N] [--rounds N] [--batch N] [--script]
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tables import Table
from timing import TOLERANCE, error_between, interleave, ratio
from torch.nn import functional

import relaxc
from relaxc.tvm import relax

RATE = 0.05
IMAGE = (3, 32, 32)
SHAPES = [(32, 3, 3, 3), (32,), (64, 32, 3, 3), (64,), (4096, 128), (128,), (128, 10), (10,)]


def our_step(batch: int) -> Any:
    """A module whose `step` takes images, labels and weights, and gives the new weights."""
    op: Any = relax.op
    passes: Any = relax.transform

    def parameters() -> list[Any]:
        types = [((batch, *IMAGE), "float32"), ((batch,), "int64")]
        types += [(shape, "float32") for shape in SHAPES]
        return [relax.Var(f"p{at}", relax.TensorType(*each)) for at, each in enumerate(types)]

    builder = relax.BlockBuilder()
    x, labels, *w = params = parameters()
    with builder.function("loss", params, private=True):
        with builder.dataflow():
            for kernel, bias in (w[0:2], w[2:4]):
                x = op.nn.conv2d(x, kernel, padding=1) + op.reshape(bias, (-1, 1, 1))
                x = op.nn.max_pool2d(op.nn.relu(x), 2, strides=2)
            x = op.nn.relu(op.matmul(op.nn.batch_flatten(x), w[4]) + w[5])
            scores = op.nn.log_softmax(op.matmul(x, w[6]) + w[7])
            loss = builder.emit_output(op.nn.nll_loss(scores, labels))
        builder.emit_func_output(loss)
    module = passes.Gradient("loss", w)(builder.get())

    builder = relax.BlockBuilder(module)
    params = parameters()
    with builder.function("step", params):
        with builder.dataflow():
            gradients = builder.emit(module.get_global_var("loss_adjoint")(*params))[1]
            new = [each - gradients[at] * relax.const(RATE) for at, each in enumerate(params[2:])]
            result = builder.emit_output(relax.Tuple(new))
        builder.emit_func_output(result)
    return passes.DeadCodeElimination()(passes.InlinePrivateFunctions()(builder.get()))


def torch_step(x: Any, labels: Any, w: list[Any]) -> list[Any]:
    for kernel, bias in (w[0:2], w[2:4]):
        x = functional.max_pool2d(functional.conv2d(x, kernel, bias, padding=1).relu(), 2)
    x = torch.addmm(w[5], x.flatten(1), w[4]).relu()
    loss = functional.cross_entropy(torch.addmm(w[7], x, w[6]), labels)
    gradients = torch.autograd.grad(loss, w)
    with torch.no_grad():
        return [each.add(slope, alpha=-RATE) for each, slope in zip(w, gradients, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--script", action="store_true", help="only print our module")
    options = parser.parse_args()
    module = our_step(options.batch)
    if options.script:
        print(module.script())
        return
    torch.set_num_threads(options.threads)
    chance = np.random.default_rng(0)
    x = chance.normal(size=(options.batch, *IMAGE)).astype(np.float32)
    labels = chance.integers(10, size=options.batch)
    weights = [chance.normal(0, 0.05, shape).astype(np.float32) for shape in SHAPES]
    step = relaxc.build(module, threads=options.threads)["step"]
    given = torch.tensor(x), torch.tensor(labels)
    tensors = [torch.tensor(each, requires_grad=True) for each in weights]
    runs: dict[str, Callable[[], Any]] = {
        "relaxc": lambda: step(x, labels, *weights),
        "PyTorch": lambda: torch_step(*given, tensors),
    }
    error = error_between(runs["relaxc"](), [each.numpy() for each in runs["PyTorch"]()])
    if error > TOLERANCE:
        raise SystemExit(f"the new weights differ by {error:.1e}")
    times = interleave(runs, options.threads, options.rounds)
    table = Table()
    for name, own in times.items():
        milliseconds, over = statistics.median(own) * 1e3, ratio(own, times["relaxc"])
        table.add(
            {"Engine": name, "ms a step": f"{milliseconds:.2f}", "Over relaxc": f"{over:.2f}"}
        )


if __name__ == "__main__":
    main()
