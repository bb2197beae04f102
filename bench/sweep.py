"""Single operators at awkward sizes, and a matmul written in TensorIR, beside ONNX Runtime.

Results are checked against it and against the interpreter.

python bench/sweep.py
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, Inputs
from models import normal
from onnx import TensorProto, helper, numpy_helper
from tables import Table
from timing import TOLERANCE, error_between, interleave, ratio

import relaxc

# Rows, depth, columns.
MATMULS = [(1, 1021, 1021), (127, 127, 127), (509, 521, 523), (20011, 13, 17), (20011, 256, 1),
           (7, 31, 20011), (3, 20011, 5), (1021, 1, 1021), (61, 4099, 67)]  # fmt: skip
# Inputs, outputs, side, window, stride, groups.
CONVOLUTIONS = [(1, 1, 257, 3, 1, 1), (3, 5, 101, 5, 1, 1), (17, 19, 53, 3, 1, 1),
                (67, 131, 13, 3, 2, 1), (509, 3, 29, 1, 1, 1), (521, 509, 1, 3, 1, 1),
                (37, 37, 59, 7, 1, 37), (24, 24, 61, 3, 2, 6)]  # fmt: skip

WRITTEN = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def product(a: T.Buffer((512, 512), "float32"), b: T.Buffer((512, 512), "float32"),
                out: T.Buffer((512, 512), "float32")):
        for i, j, k in T.grid(512, 512, 512):
            with T.block("out"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    out[vi, vj] = T.float32(0)
                out[vi, vj] = out[vi, vj] + a[vi, vk] * b[vk, vj]

    @R.function
    def main(a: R.Tensor((512, 512), "float32"), b: R.Tensor((512, 512), "float32")):
        return R.call_tir(Module.product, (a, b), R.Tensor((512, 512), "float32"))
"""


def one_node(kind: str, inputs: Inputs, weights: Inputs, **attributes: Any) -> tuple[bytes, Inputs]:
    graph = helper.make_graph(
        [helper.make_node(kind, [*inputs, *weights], ["y"], **attributes)],
        kind,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, v.shape) for n, v in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString(), inputs


def cases() -> Iterator[tuple[str, tuple[bytes, Inputs]]]:
    yield (
        "TensorIR",
        one_node("MatMul", {"a": normal(512, 512), "b": normal(512, 512).T.copy()}, {}),
    )
    for m, k, n in MATMULS:
        yield f"matmul {m}x{k}x{n}", one_node("MatMul", {"a": normal(m, k)}, {"b": normal(k, n)})
    for inputs, outputs, side, size, stride, groups in CONVOLUTIONS:
        data, weight = normal(1, inputs, side, side), normal(outputs, inputs // groups, size, size)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        label = f"conv {inputs}>{outputs} at {side}, {size}x{size} /{stride}, {groups} group(s)"
        yield label, one_node("Conv", {"x": data}, {"w": weight}, **window)


def main() -> int:
    table, worst = Table(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.onnx")
        for label, (model, inputs) in cases():
            path.write_bytes(model)
            speeds = []
            for threads in 1, 2:
                runs = {e: ENGINES[e](path, inputs, threads) for e in ("relaxc", "onnxruntime")}
                if label == "TensorIR":
                    function = relaxc.build(relaxc.parse(WRITTEN), threads=threads)["main"]
                    runs["relaxc"] = partial(function, *inputs.values())
                got = np.asarray(runs["relaxc"]())
                (wanted,) = runs["onnxruntime"]()
                worst = max(worst, error_between([got.reshape(wanted.shape)], [wanted]))
                if threads == 1:
                    exact = relaxc.interpret(relaxc.load(path))["main"](*inputs.values())
                    worst = max(worst, error_between([got.reshape(exact.shape)], [exact]))
                times = interleave(runs, threads, 7)
                speeds.append(f"{ratio(times['onnxruntime'], times['relaxc']):.2f}")
            table.add({"Case": label, "Speed (ONNX Runtime = 1)": " / ".join(speeds)})
    print(f"largest error {worst:.0e}")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
