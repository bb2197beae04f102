"""Measures relaxc.llm beside llama.cpp and ONNX Runtime: speed, memory, start-up and quality.

    .venv-bench/bin/pip install -r bench/requirements-llama.txt
    PYTHONPATH=build/python .venv-bench/bin/python bench/language_models.py

All engines get the same weights in blocks of 32, and give the last position's logits only. They
take turns in a shuffled order. A ratio is the median over rounds, against the best peer.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llm_files
import numpy as np
from machine import memory_bandwidth
from tables import Table
from timing import IDLE_SECONDS

HERE = Path(__file__).parent
CASES = {
    "small:4": (llm_files.SMALL, 4),
    "small:8": (llm_files.SMALL, 8),
    "large:4": (llm_files.LARGE, 4),
}
ENGINES = "relaxc", "relaxc-onnx", "llama.cpp", "ort"
PROMPTS, POSITIONS, DECODED = (128, 512), (128, 2048), 24
Spec = tuple[str, dict[str, Any]]  # a class of llm_engines.py and its arguments
Columns = dict[str, dict[str, str]]  # cells by heading and engine


class Worker:
    def __init__(self, process: Any) -> None:
        self.process = process

    def ask(self, method: str, *arguments: Any) -> Any:
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise SystemExit(f"{self.process.args[-1]} failed")
        return json.loads(answer)


@contextlib.contextmanager
def started(spec: Spec, threads: int, context: int, **environment: str) -> Iterator[Worker]:
    arguments = json.dumps([spec[0], {**spec[1], "threads": threads, "context": context}])
    with subprocess.Popen(
        [sys.executable, HERE / "llm_engines.py", arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
    ) as process:
        yield Worker(process)


def specs_for(folder: Path, bits: int, engines: list[str]) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    if "relaxc" in engines:
        specs["relaxc"] = "Relaxc", {"path": str(folder), "bits": bits}
    for name, package in ("relaxc-onnx", "relaxc.onnxruntime"), ("ort", "onnxruntime"):
        if name in engines:
            path = str(llm_files.onnx_export(folder, bits))
            specs[name] = "Session", {"path": path, "package": package}
    if "llama.cpp" in engines:
        # Each of the two settings wins somewhere, and the best of the peers' figures counts.
        path = str(llm_files.gguf_file(folder, bits))
        specs["llama.cpp"] = "LlamaCpp", {"path": path, "flash": False, "mapped": True}
        specs["llama.cpp, flash, unmapped"] = (
            "LlamaCpp",
            {"path": path, "flash": True, "mapped": False},
        )
    return specs


def is_ours(name: str) -> bool:
    return name.startswith("relaxc")


def add_rows(table: Table, title: str, columns: Columns, **same: object) -> None:
    for engine in dict.fromkeys(engine for column in columns.values() for engine in column):
        cells = {heading: column.get(engine, "") for heading, column in columns.items()}
        table.add({title: engine, **same, **cells})


def compared(rounds: dict[str, list[float]], form: str, more_is_better: bool) -> dict[str, str]:
    """Each engine's median, and for ours the ratio to the best peer."""
    medians = {name: statistics.median(each) for name, each in rounds.items()}
    peers = sorted((name for name in rounds if not is_ours(name)), key=medians.__getitem__)
    cells = {name: format(median, form) for name, median in medians.items()}
    for name in filter(is_ours, rounds if peers else ()):
        pairs = zip(rounds[name], rounds[peers[-1 if more_is_better else 0]], strict=True)
        cells[name] += f" ({statistics.median(a / b for a, b in pairs):.2f}x)"
    return cells


def turns(names: list[str], rounds: int) -> Iterator[str]:
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(names, len(names)):
            time.sleep(IDLE_SECONDS)
            yield name


def measure_speed(specs: dict[str, Spec], threads: int, weight_bytes: float, args: Any) -> Columns:
    tasks: dict[str, tuple[Any, ...]] = {f"Prompt of {n}": ("prompt", n) for n in args.prompts}
    tasks |= {f"Decode at {n}": ("decode", n, DECODED) for n in args.positions}
    context, columns = max(*args.prompts, *args.positions) + 2 * DECODED, {}
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, spec in specs.items():
            with started(spec, threads, context) as first:  # so that no peak includes a build
                first.ask("prompt", 1)
            workers[name] = stack.enter_context(started(spec, threads, context))
            workers[name].ask("decode", 16, 2)
        for task, call in tasks.items():
            speeds: dict[str, list[float]] = {name: [] for name in specs}
            for name in turns(list(specs), args.rounds):
                speeds[name].append(workers[name].ask(*call))
            columns[task] = compared(speeds, ".1f", more_is_better=True)
            if call[:2] == ("decode", min(args.positions, default=0)):
                most = memory_bandwidth(threads) / weight_bytes  # a token reads each weight once
                shares = {name: statistics.median(each) / most for name, each in speeds.items()}
                columns["Of bandwidth"] = {name: f"{each:.0%}" for name, each in shares.items()}
        peaks = {name: [worker.ask("peak_megabytes")] for name, worker in workers.items()}
    columns["Peak MB"] = compared(peaks, ".0f", more_is_better=False)
    return columns


def measure_start(specs: dict[str, Spec], threads: int, rounds: int) -> Columns:
    """From a new process to the first token after 128, with the files and builds cached."""
    builds, seconds, peaks = {}, dict[str, list[float]](), dict[str, list[float]]()
    for name, spec in specs.items():
        seconds[name], peaks[name] = [], []
        if is_ours(name):
            start = time.perf_counter()
            with tempfile.TemporaryDirectory() as empty:
                with started(spec, threads, 256, RELAXC_CACHE_DIR=empty) as worker:
                    peak = worker.ask("peak_megabytes")
                    builds[name] = f"{time.perf_counter() - start:.1f} s, {peak:.0f} MB"
        with started(spec, threads, 256) as worker:
            worker.ask("prompt", 1)
    for name in turns(list(specs), rounds):
        start = time.perf_counter()
        with started(specs[name], threads, 256) as worker:
            worker.ask("prompt", 128)
            seconds[name].append(time.perf_counter() - start)
            worker.ask("decode", 128, 4)
            peaks[name].append(worker.ask("peak_megabytes"))
    return {
        "First token, s": compared(seconds, ".2f", more_is_better=False),
        "Peak MB at 128": compared(peaks, ".0f", more_is_better=False),
        "Build": builds,
    }


def measure_quality(specs: dict[str, Spec], reference: Path, threads: int) -> Columns:
    count, divergences, agreements = len(np.load(reference / "ids.npy")), {}, {}
    for name, spec in specs.items():
        with started(spec, threads, count) as worker:
            divergence, agreement = worker.ask("quality", str(reference))
        divergences[name], agreements[name] = f"{divergence:.4f}", f"{agreement:.1%}"
    return {"KL divergence": divergences, "Same likeliest token": agreements}


def measure_case(name: str, bits: int, args: Any) -> None:
    folder, title = llm_files.checkpoint(args.models, name), f"{name}, {bits} bits"
    specs, others = specs_for(folder, bits, args.engines), Columns()
    if "speed" in args.measure:
        # The file has 16 bits a weight, and a block of 32 weights has a scale of 16 bits.
        weight_bytes = (folder / "model.safetensors").stat().st_size * (bits + 0.5) / 16
        table = Table()
        for threads in args.threads:
            add_rows(
                table, title, measure_speed(specs, threads, weight_bytes, args), Threads=threads
            )
    if "start" in args.measure:
        others |= measure_start(specs, max(args.threads), min(args.rounds, 3))
    if "quality" in args.measure and name != llm_files.LARGE:
        specs.pop("llama.cpp, flash, unmapped", None)
        if "llama.cpp" in specs and bits == 4:
            path = str(llm_files.gguf_file(folder, bits, pure=False))
            specs["llama.cpp, 8-bit embeddings"] = (
                "LlamaCpp",
                {**specs["llama.cpp"][1], "path": path},
            )
        reference = llm_files.reference_logits(folder, args.tokens)
        others |= measure_quality(specs, reference, max(args.threads))
    add_rows(Table(), title, others)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures language models on each engine.")
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="model:bits")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    add(
        "--measure",
        nargs="*",
        choices=["start", "speed", "quality"],
        default=["start", "speed", "quality"],
        help="with none, only makes the files",
    )
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--rounds", type=int, default=5)
    add("--prompts", nargs="*", type=int, default=PROMPTS)
    add("--positions", nargs="*", type=int, default=POSITIONS)
    add("--tokens", type=int, default=2000, help="of text, for quality")
    add("--models", type=Path, default=HERE / "models", help="the folder for the models' files")
    args = parser.parse_args()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    for case in args.cases:
        measure_case(*CASES[case], args)


if __name__ == "__main__":
    main()
