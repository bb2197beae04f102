"""Times `torch.compile(backend="relaxc")` beside eager PyTorch, Inductor and our ONNX path.

python bench/torch_compile.py [--threads N] [--rounds N] [--engines A,B] [MODEL...]

The weights are random. A compile time is that of the first call, in a new process with empty
caches.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import models
import numpy as np
import timm
import torch
import transformers
from tables import Table
from timing import TOLERANCE, Run, error_between, interleave, ratio

import relaxc
import relaxc.torch


class Transformer(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """Gives only the first output."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, *args: Any) -> Any:
        return self.network(*args)[0]


def from_timm(name: str) -> Any:
    return models.with_random_weights(partial(timm.create_model, name), models.image())


def minilm() -> Any:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return Transformer(transformers.BertModel(transformers.BertConfig(**sizes), False))


def vit() -> Any:
    return Transformer(transformers.ViTForImageClassification(transformers.ViTConfig()))


MODELS: dict[str, tuple[Callable[[], Any], Callable[[], models.Inputs]]] = {
    "resnet50": (partial(from_timm, "resnet50"), models.image),
    "mobilenetv2": (partial(from_timm, "mobilenetv2_100"), models.image),
    "minilm": (minilm, models.sentence),
    "vit": (vit, models.image),
}


def in_pytorch(wrap: Callable[[Any], Any], network: Any, inputs: models.Inputs) -> Run:
    return partial(wrap(network), *map(torch.from_numpy, inputs.values()))


def through_onnx(network: Any, inputs: models.Inputs) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        models.export(network, path, inputs, dynamo=isinstance(network, Transformer))
        main = relaxc.build(path, threads=torch.get_num_threads())["main"]
    return partial(main, *inputs.values())


ENGINES: dict[str, Callable[[Any, models.Inputs], Run]] = {
    "relaxc": partial(in_pytorch, partial(torch.compile, backend="relaxc")),
    "onnx": through_onnx,
    "eager": partial(in_pytorch, lambda network: network),
    "inductor": partial(in_pytorch, torch.compile),
    "inductor-freezing": partial(in_pytorch, partial(torch.compile, options={"freezing": True})),
}
TIMED_COLD = "relaxc", "inductor"


def start(engine: str, name: str) -> tuple[Run, Any, float]:
    """Gives what runs a network of its own, its first result and the seconds until that."""
    make, inputs = MODELS[name]
    torch.manual_seed(0)
    network = make().eval()
    began = time.perf_counter()
    run = ENGINES[engine](network, inputs())
    # Dynamo, too, must know of Inductor's freezing.
    with torch._inductor.config.patch(freezing=engine.endswith("freezing")):
        first = run()
    return run, np.asarray(first), time.perf_counter() - began


def cold_seconds(engine: str, name: str, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # Inductor keeps its precompiled headers under TMPDIR, whatever its cache is.
        caches = dict.fromkeys(["RELAXC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], folder)
        command = [sys.executable, __file__, f"--threads={threads}", f"--cold={engine}", name]
        output = subprocess.check_output(command, env={**os.environ, **caches}, text=True)
    return float(output.split()[-1])


def compare(name: str, engines: list[str], options: argparse.Namespace) -> dict[str, str]:
    """Gives a row: the first engine's time, the others' over it, and the compile times."""
    torch.compiler.reset()
    wanted, runs, errors = start("eager", name)[1], {}, {}
    for engine in engines:
        runs[engine], first, _ = start(engine, name)
        errors[engine] = error_between([first], [wanted])
        if errors[engine] > TOLERANCE:
            raise SystemExit(f"{name}: {engine} is off by {errors[engine]:.1e}")
    times = interleave(runs, options.threads, options.rounds)
    ours = times[engines[0]]
    row = {"Model": name, "ms": f"{statistics.median(ours) * 1e3:.3g}"}
    row |= {engine: f"{ratio(times[engine], ours):.2f}" for engine in engines[1:]}
    for engine in [] if options.no_cold else [each for each in engines if each in TIMED_COLD]:
        row[f"Compile s, {engine}"] = f"{cold_seconds(engine, name, options.threads):.1f}"
    return {**row, "Error": f"{errors[engines[0]]:.0e}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--no-cold", action="store_true", help="leave out the compile times")
    parser.add_argument("--cold", metavar="ENGINE", help="only print one compile time")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    if options.cold:
        print(start(options.cold, options.models[0])[2])
        return
    table = Table()
    for name in options.models:
        table.add(compare(name, options.engines.split(","), options))


if __name__ == "__main__":
    main()
