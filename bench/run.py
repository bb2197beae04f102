"""Checks relaxc against ONNX Runtime and times both; writes a table and a chart.

python bench/run.py [--peers openvino,tvm] [CASE...]
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnxruntime
from engines import ENGINES, Inputs
from timing import TOLERANCE, error_between, interleave, ratio

HERE = Path(__file__).parent
COMMAND = HERE.parent / "build" / "relaxc"
THREADS = (1, 2)
Result = dict[Any, Any]  # figures by name, and timings by thread count

# A model's name, then the arguments of its inputs: for text, batch and length.
CASES = """resnet18 resnet50 mobilenetv2 minilm minilm:1:16 minilm:8:128 bert vit gpt2 mlp
    efficientnet_b0 convnext_tiny regnety_800mf resnext50 inception_v3 unet""".split()  # noqa: SIM905


def json_from(*command: object) -> Any:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def memory_bandwidth() -> float:
    """Bytes per second that NumPy's BLAS reads, on all cores, from a matrix that no cache holds."""
    matrix, vector = np.ones((1 << 15, 1 << 12), np.float32), np.ones(1 << 12, np.float32)
    return matrix.nbytes / min(interleave({"read": lambda: matrix @ vector}, 1, 5)["read"])


def measure_library(path: Path, inputs: Inputs, flags: list[str], folder: Path) -> Result:
    """What a cold build costs, what it weighs, and how a new process fares with it."""
    library, start = folder / "model.so", time.perf_counter()
    build = [COMMAND, "build", path, "-o", library, "--no-cache", "--weights=beside", *flags]
    subprocess.run([str(word) for word in build], check=True)
    result: Result = {"build_s": time.perf_counter() - start}
    result["code_kb"] = library.stat().st_size / 1024
    result["weight_bytes"] = sum(file.stat().st_size for file in folder.glob("*.weights"))
    np.savez(folder / "inputs.npz", **inputs)  # type: ignore[arg-type]
    for engine, file in ("library", library), ("onnxruntime", path):
        cost = json_from(sys.executable, HERE / "engines.py", engine, file, folder / "inputs.npz")
        result[f"first_{engine}"] = cost
    files = [folder / f"{number}.npy" for number in range(len(inputs))]
    for file, value in zip(files, inputs.values(), strict=True):
        np.save(file, value)
    report = json_from(COMMAND, "bench", library, *files, "--profile", "--json", "--runs=2")
    result["gflop"] = sum(kernel["gflops"] * kernel["ms"] for kernel in report["kernels"]) / 1e3
    result["peak_gflops"] = report["peak_gflops"] / report["threads"]
    return result


def measure(case: str, options: argparse.Namespace) -> Result:
    name, *sizes = case.split(":")
    path = models.fetch(name, options.folder)
    examples = models.MODELS[name].inputs(*map(int, sizes))
    inputs = {i.name: examples[i.name] for i in onnxruntime.InferenceSession(path).get_inputs()}
    with tempfile.TemporaryDirectory() as folder:
        result = measure_library(path, inputs, options.flag, Path(folder))
        for threads in options.threads:
            ours = ("library", Path(folder, "model.so")) if options.flag else ("relaxc", path)
            runs = {"relaxc": ENGINES[ours[0]](ours[1], inputs, threads)}
            for peer in ["onnxruntime", *options.peers]:
                try:
                    runs[peer] = ENGINES[peer](path, inputs, threads)
                except Exception as error:  # a peer that cannot take a model leaves a gap
                    print(f"{peer} cannot run {case}: {str(error)[:200]}", file=sys.stderr)
            error_now = error_between(runs["relaxc"](), runs["onnxruntime"]())
            result["error"] = max(result.get("error", 0), error_now)
            times = interleave(runs, threads, options.rounds)
            result[threads] = {
                engine: {
                    "ms": statistics.median(own) * 1e3,
                    "speed": ratio(times["onnxruntime"], own),
                }
                for engine, own in times.items()
            }
    return result


def each_thread_count(result: Result, cell: Callable[[int, Result], str]) -> str:
    return " / ".join(cell(n, result[n]) for n in THREADS if n in result)


def table_row(case: str, r: Result, peers: list[str], bandwidth: float) -> list[str]:
    def speed(engine: str) -> str:
        return each_thread_count(
            r, lambda _, t: f"{t[engine]['speed']:.3g}" if engine in t else "-"
        )

    def roofline(threads: int, times: Result) -> str:
        compute = r["gflop"] / (r["peak_gflops"] * threads)
        # Rows of an embedding table that are not looked up count too, so this may exceed 100%.
        return f"{max(compute, r['weight_bytes'] / bandwidth) * 1e3 / times['relaxc']['ms']:.0%}"

    ours, theirs = r["first_library"], r["first_onnxruntime"]
    return [
        case,
        each_thread_count(r, lambda _, t: f"{t['relaxc']['ms']:.3g}"),
        *(speed(engine) for engine in ["relaxc", *peers]),
        each_thread_count(r, roofline),
        f"{r['error']:.0e}",
        f"{r['build_s']:.1f}",
        f"{r['code_kb']:.0f}",
        f"{ours['ms']:.0f} ({theirs['ms']:.0f})",
        f"{ours['mb']:.0f} ({theirs['mb']:.0f})",
    ]


def draw_chart(results: dict[str, Result], options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    engines = ["relaxc", *options.peers]
    figure = Figure(figsize=(10, 1.5 + 0.35 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(options.threads), sharey=True, squeeze=False)[0]
    for panel, threads in zip(panels, options.threads, strict=True):
        for place, engine in enumerate(engines):
            speeds = [r[threads].get(engine, {"speed": 0})["speed"] for r in results.values()]
            rows = np.arange(len(results)) + (place - (len(engines) - 1) / 2) * 0.8 / len(engines)
            panel.barh(rows, speeds, 0.8 / len(engines), label=engine)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=f"{threads} thread(s)", xlabel="speed (ONNX Runtime = 1)")
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].invert_yaxis()
    panels[-1].legend()
    figure.savefig(options.output / "speed.png", dpi=80)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="any model of models.py")
    parser.add_argument("--peers", type=lambda text: text.split(","), default=[])
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS, choices=THREADS)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--flag", action="append", default=[], help="for `relaxc build`")
    parser.add_argument("--folder", type=Path, default=models.FOLDER, help="of the models")
    parser.add_argument("--output", type=Path, default=HERE / "results")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    bandwidth, results = memory_bandwidth(), {}
    heads = ["Model", "ms", "relaxc", *options.peers, "Of roofline", "Error", "Build s", "Code KB"]
    rows = [[*heads, "Start ms (ORT)", "Memory MB (ORT)"], ["---"] * (len(heads) + 2)]
    print(f"memory bandwidth {bandwidth / 1e9:.1f} GB/s\n| {' | '.join(rows[0])} |")
    for case in options.cases:
        results[case] = measure(case, options)
        rows.append(table_row(case, results[case], options.peers, bandwidth))
        print(f"| {' | '.join(rows[-1])} |", flush=True)
    (options.output / "table.md").write_text("".join(f"| {' | '.join(row)} |\n" for row in rows))
    (options.output / "results.json").write_text(json.dumps(results, indent=1))
    draw_chart(results, options)
    wrong = [case for case, result in results.items() if not result["error"] <= TOLERANCE]
    if wrong:
        print(f"outputs differ from ONNX Runtime's by more than {TOLERANCE}: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
