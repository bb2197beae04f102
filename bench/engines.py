"""Each engine as a function from a model and its inputs to something that runs it.

`python bench/engines.py ENGINE FILE INPUTS.npz` prints what a first result costs a new process.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]
Runner = Callable[[], Any]


def session(package: str, path: Path, inputs: Inputs, threads: int) -> Runner:
    engine = importlib.import_module(package)
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return partial(engine.InferenceSession(str(path), options).run, None, inputs)


def reference(path: Path, optimised: bool = True) -> Any:
    """The ONNX Runtime session that results are checked against.

    By default, on x86 without VNNI, it lets sums of bytes saturate. That is what gets timed.
    """
    engine = importlib.import_module("onnxruntime")
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimised:
        options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
    return engine.InferenceSession(str(path), options)


def library(path: Path, inputs: Inputs, threads: int) -> Runner:
    function = importlib.import_module("relaxc").load_library(path, threads=threads)["main"]

    def run() -> Any:
        result = function(*inputs.values())
        return result if isinstance(result, tuple) else [result]

    return run


def openvino(path: Path, inputs: Inputs, threads: int) -> Runner:
    # Its default on recent processors is bfloat16, which is a different computation.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    # Its converter, which is not needed here, reports each import over the network.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    core = importlib.import_module("openvino").Core()
    request = core.compile_model(str(path), "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def tvm(path: Path, inputs: Inputs, threads: int) -> Runner:
    os.environ["TVM_NUM_THREADS"] = str(threads)
    package = importlib.import_module("tvm")
    frontend = importlib.import_module("tvm.relax.frontend.onnx")
    shapes = {name: list(value.shape) for name, value in inputs.items()}
    module = frontend.from_onnx(importlib.import_module("onnx").load(path), shapes)
    module = package.relax.transform.DecomposeOpsForInference()(module)
    main = package.relax.VirtualMachine(package.compile(module, "llvm"), package.cpu())["main"]
    tensors = [package.runtime.tensor(value) for value in inputs.values()]

    def run() -> Any:
        result = main(*tensors)
        return [part.numpy() for part in ([result] if hasattr(result, "numpy") else result)]

    return run


ENGINES: dict[str, Callable[[Path, Inputs, int], Runner]] = {
    "relaxc": partial(session, "relaxc"),
    "library": library,
    "onnxruntime": partial(session, "onnxruntime"),
    "openvino": openvino,
    "tvm": tvm,
}


def resident_megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def main() -> None:
    engine, path, stored = sys.argv[1:]
    inputs = dict(np.load(stored))
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    ENGINES[engine](Path(path), inputs, 1)()
    elapsed = time.perf_counter() - start
    print(json.dumps({"ms": elapsed * 1e3, "mb": resident_megabytes("VmHWM") - before}))


if __name__ == "__main__":
    main()
