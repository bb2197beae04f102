"""Checks the CUDA path against PyTorch on one GPU, and times both. Downloads nothing.

python bench/gpu.py [--target opencl]

The models are defined here, with random weights. Both engines take and give tensors on the GPU, in
float32 without TF32. With another target, PyTorch runs on the CPU and the times mean little.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tables import Table
from timing import TOLERANCE, error_between, interleave, ratio
from torch import nn

import relaxc


def convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3, 1)
        self.path = nn.Sequential(first, nn.ReLU(), second)
        self.skip = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        return torch.relu(self.path(x) + self.skip(x))


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


class Layer(nn.Module):  # type: ignore[misc]
    """Of a BERT encoder, at MiniLM's sizes."""

    def __init__(self, width: int = 384, heads: int = 12) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Any) -> Any:
        shape = x.shape[0], x.shape[1], self.heads, self.out.in_features // self.heads
        q, k, v = (
            part.reshape(shape).transpose(1, 2)
            for part in self.qkv(x).split(self.out.in_features, -1)
        )
        mixed = nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = self.first(x + self.out(mixed))
        return self.second(x + self.mlp(x))


def minilm() -> nn.Module:
    return nn.Sequential(nn.Embedding(30522, 384), *(Layer() for _ in range(6)))


class Attention(nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)


class Nucleus(nn.Module):  # type: ignore[misc]
    """What top-p sampling needs: the running total of the sorted probabilities."""

    def forward(self, x: Any) -> Any:
        return torch.sort(x.softmax(-1), descending=True)[0].cumsum(-1)


class Scatter(nn.Module):  # type: ignore[misc]
    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.register_buffer("targets", torch.randint(rows, (rows, width)))

    def forward(self, x: Any) -> Any:
        return x.scatter_add(0, self.targets, x)


def cases(batches: list[int]) -> Iterator[tuple[str, nn.Module, Any, dict[int, str]]]:
    for batch in batches:
        yield f"resnet18, batch {batch}", resnet18(), torch.randn(batch, 3, 224, 224), {}
        tokens = torch.randint(30522, (batch, 128))
        yield f"minilm, dynamic, batch {batch}", minilm(), tokens, {0: "batch", 1: "length"}
    yield "attention, 8 heads of 1024 x 64", Attention(), torch.randn(1, 8, 1024, 64), {}
    yield "sort and scan, 50,257 logits", Nucleus(), torch.randn(1, 50257), {}
    yield "scatter, 128,000 updates", Scatter(1000, 128), torch.randn(1000, 128), {}


def measure(path: Path, model: nn.Module, x: Any, target: str, rounds: int) -> tuple[float, ...]:
    """The error, our milliseconds, and PyTorch's time over ours."""
    device = "cuda" if target == "cuda" else "cpu"
    function, model, x = relaxc.build(path, target)["main"], model.to(device), x.to(device)

    def theirs() -> Any:
        result = model(x)
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    got = torch.from_dlpack(function(x)).cpu().numpy()
    error = error_between([got], [theirs().cpu().numpy()])
    times = interleave({"ours": lambda: function(x), "theirs": theirs}, 1, rounds)
    return error, statistics.median(times["ours"]) * 1e3, ratio(times["theirs"], times["ours"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--batches", type=int, nargs="*", default=[1, 8, 32])
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    if options.target == "cuda" and not torch.cuda.is_available():
        print("PyTorch finds no GPU", file=sys.stderr)
        return 1
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    warnings.simplefilter("ignore")
    table, worst = Table(), 0.0
    for label, model, x, axes in cases(options.batches):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            torch.onnx.export(
                model.eval(), (x,), path, input_names=["x"], dynamic_axes={"x": axes}, dynamo=False
            )
            error, ms, speed = measure(path, model, x, options.target, options.rounds)
        cells = {"Error": f"{error:.0e}", "ms": f"{ms:.3g}", "Over eager PyTorch": f"{speed:.2f}"}
        table.add({"Model": label, **cells})
        worst = max(worst, error)
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
