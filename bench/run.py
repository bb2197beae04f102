"""Checks relaxc against ONNX Runtime and times both; writes a table and a chart.

python bench/run.py [--peers=] [CASE...]
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
LARGEST_CACHE = 64 << 20
# TVM's default build uses one thread and takes seconds, so it gets one turn, at one thread.
SERIAL_PEERS = {"tvm"}
Result = dict[Any, Any]  # figures by name, and timings by thread count

# A model's name, then the arguments of its inputs: for text, batch and length.
CASES = """resnet18 resnet50 mobilenetv2 minilm minilm:1:16 minilm:8:128 bert vit gpt2 mlp
    efficientnet_b0 convnext_tiny regnety_800mf resnext50 inception_v3 unet""".split()  # noqa: SIM905


def output_of(*command: object) -> bytes:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout


def json_from(*command: object) -> Any:
    return json.loads(output_of(*command))


@contextmanager
def compiled(source: str, *flags: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-D_GNU_SOURCE", f"{HERE}/{source}", "-o", f"{folder}/program"]
        subprocess.run([*command, *flags], check=True)
        yield command[-1]


def memory_bandwidth(threads: int) -> float:
    """In bytes per second."""
    with compiled("bandwidth.c") as program:
        readers = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
        return sum(float(reader.communicate()[0]) for reader in readers)


def multiply_add_peak() -> float:
    """Of one core, in GFLOP/s. A busy host can only lower it, so the best of several stands."""
    model = HERE.parent / "examples" / "digits.onnx"
    command = COMMAND, "bench", model, "--dim=batch=1", "--profile", "--json", "--threads=1"
    return float(max(json_from(*command)["peak_gflops"] for _ in range(10)))


def measure_library(path: Path, inputs: Inputs, flags: list[str], folder: Path) -> Result:
    """What a cold build costs, what it weighs, and how a new process fares with it."""
    library, start = folder / "model.so", time.perf_counter()
    output_of(COMMAND, "build", path, "-o", library, "--no-cache", "--weights=beside", *flags)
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
    start = time.perf_counter()
    output_of(COMMAND, "run", library, *files, "--threads=1")
    result["start_ms"] = (time.perf_counter() - start) * 1e3
    report = json_from(COMMAND, "bench", library, *files, "--profile", "--json", "--runs=2")
    result["gflop"] = sum(kernel["gflops"] * kernel["ms"] for kernel in report["kernels"]) / 1e3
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
                if peer in SERIAL_PEERS and threads > 1:
                    continue
                try:
                    runs[peer] = ENGINES[peer](path, inputs, threads)
                except Exception as error:  # a peer that cannot take a model leaves a gap
                    print(f"{peer} cannot run {case}: {str(error)[:200]}", file=sys.stderr)
            error_now = error_between(runs["relaxc"](), runs["onnxruntime"]())
            result["error"] = max(result.get("error", 0), error_now)
            times = interleave(runs, threads, options.rounds, SERIAL_PEERS)
            result[threads] = {
                engine: {
                    "ms": statistics.median(own) * 1e3,
                    "speed": ratio(times["onnxruntime"], own),
                }
                for engine, own in times.items()
            }
    if result["error"] > TOLERANCE:
        result["their_spread"] = spread_of_onnxruntime(path, inputs)
    return result


def spread_of_onnxruntime(path: Path, inputs: Inputs) -> float:
    """How far its own results move when its optimisations are turned off."""
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    both = (onnxruntime.InferenceSession(path, way).run(None, inputs) for way in (plain, None))
    return error_between(*both)


def tolerance_for(case: str, result: Result) -> float:
    """Quantization and speech amplify rounding, so that ONNX Runtime differs from itself."""
    return TOLERANCE if case in CASES else max(TOLERANCE, 2.0 * result.get("their_spread", 0))


def measure_from_c(path: Path) -> str:
    theirs = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    library = f"-L{COMMAND.parent}", f"-Wl,-rpath,{COMMAND.parent}", "-lrelaxc"
    with compiled("from_c.c", f"-I{HERE}/../include", *library) as program:
        rounds = output_of(program, theirs, path)
    ours, peer = np.loadtxt(rounds.splitlines()).T.tolist()
    return f"mlp from C: {statistics.median(ours) / 1e3:.2f} us, {ratio(peer, ours):.3g}x"


def each_thread_count(result: Result, cell: Callable[[int, Result], str]) -> str:
    return " / ".join(cell(n, result[n]) for n in THREADS if n in result)


def table_row(
    case: str, r: Result, peers: list[str], peak: float, bandwidth: dict[int, float]
) -> list[str]:
    def speed(engine: str) -> str:
        return each_thread_count(
            r, lambda _, t: f"{t[engine]['speed']:.3g}" if engine in t else "-"
        )

    def roofline(threads: int, times: Result) -> str:
        compute = r["gflop"] / (peak * threads)
        # Of an embedding table, only the rows that are looked up become resident.
        read = min(r["weight_bytes"], r["first_library"]["mb"] * 2**20)
        memory = read / bandwidth[threads] if read > LARGEST_CACHE else 0
        return f"{max(compute, memory) * 1e3 / times['relaxc']['ms']:.0%}"

    ours, theirs = r["first_library"], r["first_onnxruntime"]
    return [
        case,
        each_thread_count(r, lambda _, t: f"{t['relaxc']['ms']:.3g}"),
        *(speed(engine) for engine in ["relaxc", *peers]),
        each_thread_count(r, roofline),
        f"{r['error']:.0e}" + (f" ({r['their_spread']:.0e})" if "their_spread" in r else ""),
        f"{r['build_s']:.1f}",
        f"{r['code_kb']:.0f}",
        f"{r['start_ms']:.0f} ({theirs['ms']:.0f})",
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
    parser.add_argument("cases", nargs="*", default=CASES, help="models of models.py, or `others`")
    parser.add_argument(
        "--peers", type=lambda text: text.replace(",", " ").split(), default="openvino,tvm"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS, choices=THREADS)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--flag", action="append", default=[], help="for `relaxc build`")
    parser.add_argument("--folder", type=Path, default=models.FOLDER, help="of the models")
    parser.add_argument("--output", type=Path, default=HERE / "results")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    peak, bandwidth = multiply_add_peak(), {n: memory_bandwidth(n) for n in options.threads}
    results = {}
    heads = ["Model", "ms", "relaxc", *options.peers, "Of roofline", "Error", "Build s", "Code KB"]
    rows = [[*heads, "Start ms (ORT)", "Memory MB (ORT)"], ["---"] * (len(heads) + 2)]
    print(f"multiply-add peak of a core, GFLOP/s: {peak:.1f}")
    print("memory bandwidth, GB/s:", *(f"{speed / 1e9:.1f}" for speed in bandwidth.values()))
    print(f"| {' | '.join(rows[0])} |")
    others = [name for name in models.MODELS if name not in CASES]
    for case in others if options.cases == ["others"] else options.cases:
        results[case] = measure(case, options)
        rows.append(table_row(case, results[case], options.peers, peak, bandwidth))
        print(f"| {' | '.join(rows[-1])} |", flush=True)
    (options.output / "table.md").write_text("".join(f"| {' | '.join(row)} |\n" for row in rows))
    (options.output / "results.json").write_text(json.dumps(results, indent=1))
    draw_chart(results, options)
    if "mlp" in results and not options.flag:
        print(measure_from_c(models.fetch("mlp", options.folder)))
    wrong = [case for case, r in results.items() if r["error"] > tolerance_for(case, r)]
    if wrong:
        print(f"outputs differ from ONNX Runtime's: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
