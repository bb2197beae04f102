"""Times each ONNX operator beside ONNX Runtime, at a realistic size and at ten times that.

python bench/sweep_operators.py [--cpu-time] [--shapes static|symbolic] [PATTERN...]

A figure is ONNX Runtime's time over ours. The exit status is 1 if an operator is slow, grows faster
than its work, or gives another answer.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper
from operator_cases import UNTIMED, Case, Data, cases
from tables import Table
from timing import error_between

import relaxc

SLOW = 0.7
SCALE = 10
# Leaving a cache makes any engine a few times slower; a quadratic one is ten times slower.
STEEP = 4
DEFINITIONS = Path(__file__).parent.parent / "src/import/onnx/defs"

Inputs = dict[str, np.ndarray]


def operator_of(case: Case) -> str:
    return case.name.partition("/")[0]


def values_of(case: Case, constant: bool) -> Inputs:
    def draw(at: int, x: Data) -> np.ndarray:
        return np.asarray(x.draw(np.random.default_rng(at), x.shape)).astype(x.dtype)

    return {
        f"x{at}": draw(at, x) for at, x in enumerate(case.operands) if x and x.constant == constant
    }


def model_of(case: Case, other: Case) -> bytes:
    """The dimensions in which the two cases differ are symbolic."""
    names = [f"x{at}" if x else "" for at, x in enumerate(case.operands)]
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)),
            [a if a == b else f"n{min(a, b)}" for a, b in zip(x.shape, y.shape, strict=True)],
        )
        for name, x, y in zip(names, case.operands, other.operands, strict=True)
        if x and y and not x.constant
    ]
    outputs = [f"y{at}" for at in range(case.outputs)]
    nodes = (
        onnx.parser.parse_graph(f"g () => () {{ {case.around} }}").node
        if case.around
        else [
            helper.make_node(
                operator_of(case), names, outputs, domain=case.domain, **case.attributes
            )
        ]
    )
    weights = [numpy_helper.from_array(x, name) for name, x in values_of(case, True).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "case", inputs, results, weights)
    opsets = helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def open_session(engine: Any, model: bytes, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return engine.InferenceSession(model, options)


def least_times(runs: list[Callable[[], Any]], clock: Callable[[], float]) -> list[float]:
    """The engines take turns of a few calls, for up to five rounds or a fifth of a second."""
    least, begun = [np.inf] * len(runs), clock()
    for _ in range(5):
        for at, run in enumerate(runs):
            for _ in range(3 if least[at] < 0.003 else 1):
                start = clock()
                run()
                least[at] = min(least[at], clock() - start)
        if clock() - begun > 0.2:
            break
    return least


def measure(case: Case, other: Case, options: argparse.Namespace) -> tuple[float, float]:
    """ONNX Runtime's seconds and ours."""
    model, feed = model_of(case, other), values_of(case, False)
    sessions = [open_session(engine, model, options.threads) for engine in (onnxruntime, relaxc)]
    runs: list[Callable[[], Any]] = [partial(session.run, None, feed) for session in sessions]
    wanted, got = ([np.asarray(y, np.float64) for y in run()] for run in runs)
    if not (error := error_between(got, wanted)) <= case.tolerance:
        raise ValueError(f"the results differ by {error:.0e}")
    theirs, ours = least_times(runs, time.process_time if options.cpu_time else time.perf_counter)
    return theirs, ours


def row_for(small: Case, large: Case, options: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The cells of a table's row, and what is wrong."""
    cells, faults = [], set()
    for shapes in options.shapes:
        pairs = [(small, large), (large, small)][: 1 if options.small else 2]
        times = [measure(a, a if shapes == "static" else b, options) for a, b in pairs]
        cells += [f"{theirs / ours:.2f} ({ours * 1e3:.3f} ms)" for theirs, ours in times]
        if any(theirs < SLOW * ours for theirs, ours in times):
            faults.add("slow")
        if times[-1][1] > STEEP * SCALE * times[0][1]:
            faults.add("grows faster than its work")
    return cells, sorted(faults)


def operators_without_case() -> list[str]:
    text = "".join(path.read_text() for path in DEFINITIONS.glob("*.py"))
    defined = set(re.findall(r"^@operator.*\n(?:@.*\n)*def (\w+)", text, re.MULTILINE))
    return sorted(defined - set(UNTIMED.split()) - set(map(operator_of, cases(1))))


def main() -> int:
    parser = argparse.ArgumentParser(description="Time each ONNX operator beside ONNX Runtime.")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="such as 'Reduce*'")
    parser.add_argument("--shapes", choices=["static", "symbolic"], action="append")
    parser.add_argument("--small", action="store_true", help="leave out the larger size")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--only-faults", action="store_true", help="list those, and do not fail")
    options = parser.parse_args()
    if options.cpu_time and options.threads != 1:
        parser.error("--cpu-time needs --threads 1")
    options.shapes = options.shapes or ["static", "symbolic"]
    sizes = ["", f" x{SCALE}"][: 1 if options.small else 2]
    columns = ["Operator", *(shapes + size for shapes in options.shapes for size in sizes), "Fault"]
    table, failed = Table(), 0
    for small, large in zip(cases(1), cases(SCALE), strict=True):
        if not any(fnmatch(small.name, pattern) for pattern in options.patterns or ["*"]):
            continue
        try:
            cells, faults = row_for(small, large, options)
        except Exception as error:  # either engine's: the other cases still run
            cells, faults = [""] * (len(columns) - 2), [" ".join(str(error).split())[:200]]
        failed += bool(faults)
        if faults or not options.only_faults:
            table.add(dict(zip(columns, [small.name, *cells, ", ".join(faults)], strict=True)))
    if options.only_faults:
        return 0
    print(f"\n{failed} with faults")
    if not options.patterns:
        print("Operators without a case:", ", ".join(operators_without_case()))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
