"""Checks relaxc against ONNX Runtime and times both; prints a table and draws a chart.

python bench/run.py [--peers=] [--quick] [--release=BUILD_FOLDER] [CASE...]

A case is a model of models.py, the sizes of its inputs and flags for its build, as in `bert`,
`minilm:8:128` and `minilm+precision=fast`; or a group: `others` or `narrow`.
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
from engines import ENGINES, Inputs, reference
from machine import compiled, memory_bandwidth
from tables import Table
from timing import TOLERANCE, cosine_between, error_between, interleave, ratio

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
FAST = "minilm", "bert", "vit", "whisper_encoder", "resnet50"
NARROW = [
    *(f"{name}+precision=fast" for name in FAST),
    *(f"{name}_{form}" for form in models.CALIBRATED for name in ("resnet50", "mobilenetv2")),
    *("minilm_quantized", "smollm2_4bit:128:0", "smollm2_4bit:1:128"),
]
LISTED = {case.partition(":")[0] for case in CASES + NARROW}
GROUPS = {"narrow": NARROW, "others": [name for name in models.MODELS if name not in LISTED]}
# The largest error and the least cosine where a model or a flag rounds on purpose. Those with no
# largest error only tell a working build from a broken one.
LIMITS = {
    "precision=fast": (1e-2, 0.9999),
    "weight-dtype=float16": (1e-2, 0.9999),
    "quantize=int8": (np.inf, 0.99),
    "quantize=int4": (np.inf, 0.8),
    # It rounds its activations, so a last bit anywhere can move a code.
    "minilm_quantized": (6e-2, 0.999),
    "smollm2_4bit": (np.inf, 0.99),
}


def output_of(*command: object) -> bytes:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout


def json_from(*command: object) -> Any:
    return json.loads(output_of(*command))


def multiply_add_peak() -> float:
    """Of one core, in GFLOP/s."""
    model = HERE.parent / "examples" / "digits.onnx"
    command = COMMAND, "bench", model, "--dim=batch=1", "--profile", "--json", "--threads=1"
    return float(json_from(*command)["peak_gflops"])


def build(command: Path, path: Path, flags: list[str], library: Path) -> Result:
    """What a cold build costs, and what it weighs."""
    start = time.perf_counter()
    output_of(command, "build", path, "-o", library, "--no-cache", "--weights=beside", *flags)
    weights = library.parent.glob(f"{library.stem}*.weights")
    return {
        "build_s": time.perf_counter() - start,
        "code_kb": library.stat().st_size / 1024,
        "weight_bytes": sum(file.stat().st_size for file in weights),
        "file_bytes": path.stat().st_size,
    }


def build_with_release(command: Path, path: Path, flags: list[str], library: Path) -> None:
    """Leaves out the flags that came after it."""
    known = output_of(command, "build", "--help").decode().split()
    build(command, path, [flag for flag in flags if flag.split("=")[0] in known], library)


def measure_start(path: Path, inputs: Inputs, library: Path) -> Result:
    """How a new process fares with a library, and how much arithmetic a call does."""
    result: Result = {}
    folder = library.parent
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
    model, *own_flags = case.split("+")
    name, *sizes = model.split(":")
    flags = [*options.flag, *(f"--{flag}" for flag in own_flags)]
    path = models.fetch(name, options.folder)
    examples = models.MODELS[name].inputs(*map(int, sizes))
    checker = reference(path)
    examples = models.MODELS[name].prime(checker, examples)
    inputs = {i.name: examples[i.name] for i in checker.get_inputs()}
    wanted = checker.run(None, inputs)
    del checker
    with tempfile.TemporaryDirectory() as folder:
        library, older = Path(folder, "model.so"), Path(folder, "release.so")
        result = build(COMMAND, path, flags, library)
        if not options.quick:
            result |= measure_start(path, inputs, library)
        sources = {peer: (peer, path) for peer in ["onnxruntime", *options.peers]}
        if options.release:
            build_with_release(options.release / "relaxc", path, flags, older)
            sources["release"] = "library", older
        # A session would build the model again, so it is timed only in a plain, full run.
        as_library = flags or options.quick or options.release
        ours = ("library", library) if as_library else ("relaxc", path)
        for threads in options.threads:
            runs = {"relaxc": ENGINES[ours[0]](ours[1], inputs, threads)}
            for peer, (engine, file) in sources.items():
                if peer in SERIAL_PEERS and threads > 1:
                    continue
                try:
                    runs[peer] = ENGINES[engine](file, inputs, threads)
                except Exception as error:  # a peer that cannot take a model leaves a gap
                    print(f"{peer} cannot run {case}: {str(error)[:200]}", file=sys.stderr)
            got = runs["relaxc"]()
            result["error"] = max(result.get("error", 0), error_between(got, wanted))
            result["cosine"] = min(result.get("cosine", 1), cosine_between(got, wanted))
            times = interleave(runs, threads, options.rounds, SERIAL_PEERS)
            result[threads] = {
                engine: {
                    "ms": statistics.median(own) * 1e3,
                    "speed": ratio(times["onnxruntime"], own),
                }
                for engine, own in times.items()
            }
    words = [name, *(flag.removeprefix("--") for flag in flags)]
    limits = [LIMITS[word] for word in words if word in LIMITS]
    if not limits and result["error"] > TOLERANCE and name not in CASES:
        # Quantization and speech amplify rounding, so that ONNX Runtime differs from itself.
        unoptimised = reference(path, optimised=False).run(None, inputs)
        result["their_spread"] = error_between(unoptimised, wanted)
    limits = limits or [(max(TOLERANCE, 2 * result.get("their_spread", 0)), 0)]
    result["agrees"] = any(result["error"] <= e and result["cosine"] >= c for e, c in limits)
    return result


def measure_from_c(path: Path) -> str:
    theirs = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    library = f"-L{COMMAND.parent}", f"-Wl,-rpath,{COMMAND.parent}", "-lrelaxc"
    with compiled("from_c.c", f"-I{HERE}/../include", *library) as program:
        rounds = output_of(program, theirs, path)
    ours, peer = np.loadtxt(rounds.splitlines()).T.tolist()
    micros = statistics.median(ours) / 1e3
    return f"\nFrom C, mlp takes {micros:.2f} µs, a ratio of {ratio(peer, ours):.3g}."


def each_thread_count(result: Result, cell: Callable[[int, Result], str]) -> str:
    return " / ".join(cell(n, result[n]) for n in THREADS if n in result)


def table_row(
    case: str, r: Result, peers: list[str], peak: float, bandwidth: dict[int, float]
) -> dict[str, str]:
    """The cells, by their headings."""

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

    row = {
        "Model": case,
        "ms": each_thread_count(r, lambda _, t: f"{t['relaxc']['ms']:.3g}"),
        **{engine: speed(engine) for engine in ["relaxc", *peers]},
        "Error": f"{r['error']:.0e}"
        + (f" ({r['their_spread']:.0e})" if "their_spread" in r else ""),
        "Cosine": f"{r['cosine']:.6f}",
        "Weights / file": f"{r['weight_bytes'] / r['file_bytes']:.2f}",
        "Build s": f"{r['build_s']:.1f}",
        "Code KB": f"{r['code_kb']:.0f}",
    }
    if "start_ms" in r:
        ours, theirs = r["first_library"], r["first_onnxruntime"]
        row["Of roofline"] = each_thread_count(r, roofline)
        row["Start ms (ORT)"] = f"{r['start_ms']:.0f} ({theirs['ms']:.0f})"
        row["Memory MB (ORT)"] = f"{ours['mb']:.0f} ({theirs['mb']:.0f})"
    return row


def draw_chart(results: dict[str, Result], peers: list[str], options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    engines = ["relaxc", *peers]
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
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE")
    parser.add_argument(
        "--peers", type=lambda text: text.replace(",", " ").split(), default="openvino,tvm"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS, choices=THREADS)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--flag", action="append", default=[], help="for `relaxc build`")
    parser.add_argument("--release", type=Path, help="another build folder of relaxc, as a peer")
    parser.add_argument("--quick", action="store_true", help="only build, check and time")
    parser.add_argument("--folder", type=Path, default=models.FOLDER, help="of the models")
    parser.add_argument("--output", type=Path, default=HERE / "results")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    peak, bandwidth = 0.0, dict.fromkeys(options.threads, 0.0)
    peers = [*options.peers, *(["release"] if options.release else [])]
    results, table = {}, Table()
    for case in (case for word in options.cases for case in GROUPS.get(word, [word])):
        results[case] = measure(case, options)
        if options.quick:
            table.add(table_row(case, results[case], peers, peak, bandwidth))
            continue
        # A busy host lowers these limits for minutes at a time, so the best of the run stand.
        peak = max(peak, multiply_add_peak())
        bandwidth = {n: max(best, memory_bandwidth(n)) for n, best in bandwidth.items()}
        print(f"measured {case}", file=sys.stderr)
    (options.output / "results.json").write_text(json.dumps(results, indent=1))
    if not options.quick:
        speeds = " / ".join(f"{speed / 1e9:.1f}" for speed in bandwidth.values())
        print(f"A core multiplies and adds {peak:.1f} GFLOP/s. Memory gives {speeds} GB/s.")
        for case, result in results.items():
            table.add(table_row(case, result, peers, peak, bandwidth))
        draw_chart(results, peers, options)
        if "mlp" in results and not options.flag:
            print(measure_from_c(models.fetch("mlp", options.folder)))
    wrong = [case for case, result in results.items() if not result["agrees"]]
    if wrong:
        print(f"outputs differ from ONNX Runtime's: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
