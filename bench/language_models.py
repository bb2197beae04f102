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


def print_table(title: str, columns: dict[str, dict[str, str]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(
            f"| {row} | {' | '.join(each.get(row, '') for each in columns.values())} |", flush=True
        )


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


def measure_speed(title: str, specs: dict[str, Spec], threads: int, args: Any) -> None:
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
        peaks = {name: [worker.ask("peak_megabytes")] for name, worker in workers.items()}
    columns["Peak MB"] = compared(peaks, ".0f", more_is_better=False)
    print_table(f"{title}, {threads} thread{'s' * (threads > 1)}, tokens/s", columns)


def measure_start(title: str, specs: dict[str, Spec], threads: int, rounds: int) -> None:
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
    columns = {
        "First token, s": compared(seconds, ".2f", more_is_better=False),
        "Peak MB at 128": compared(peaks, ".0f", more_is_better=False),
        "Build": builds,
    }
    print_table(f"{title}, {threads} thread{'s' * (threads > 1)}", columns)


def measure_quality(title: str, specs: dict[str, Spec], reference: Path, threads: int) -> None:
    count, divergences, agreements = len(np.load(reference / "ids.npy")), {}, {}
    for name, spec in specs.items():
        with started(spec, threads, count) as worker:
            divergence, agreement = worker.ask("quality", str(reference))
        divergences[name], agreements[name] = f"{divergence:.4f}", f"{agreement:.1%}"
    columns = {"KL divergence from float32": divergences, "Same likeliest token": agreements}
    print_table(f"{title}, {count} tokens", columns)


def print_bandwidth(folder: Path, bits: int) -> None:
    weights = (folder / "model.safetensors").stat().st_size / 2 * (bits + 0.5) / 8
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(["cc", "-O2", HERE / "bandwidth.c", "-o", f"{work}/bandwidth"], check=True)
        for count in 1, 2:
            copies = [
                subprocess.Popen([f"{work}/bandwidth"], stdout=subprocess.PIPE)
                for _ in range(count)
            ]
            speed = sum(float(each.communicate()[0]) for each in copies)
            limit = f"{speed / 1e9:.1f} GB/s, or the weights {speed / weights:.1f} times a second"
            print(f"\n{count} of the cores read {limit}")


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
    for name, bits in map(CASES.__getitem__, args.cases):
        folder, title = llm_files.checkpoint(args.models, name), f"{name}, {bits} bits"
        specs = specs_for(folder, bits, args.engines)
        if "start" in args.measure:
            measure_start(title, specs, max(args.threads), min(args.rounds, 3))
        if "speed" in args.measure:
            print_bandwidth(folder, bits)
            for threads in args.threads:
                measure_speed(title, specs, threads, args)
        if "quality" in args.measure and name != llm_files.LARGE:
            specs.pop("llama.cpp, flash, unmapped", None)
            if "llama.cpp" in specs and bits == 4:
                path = str(llm_files.gguf_file(folder, bits, pure=False))
                specs["llama.cpp, 8-bit embeddings"] = (
                    "LlamaCpp",
                    {**specs["llama.cpp"][1], "path": path},
                )
            reference = llm_files.reference_logits(folder, args.tokens)
            measure_quality(title, specs, reference, max(args.threads))


if __name__ == "__main__":
    main()
