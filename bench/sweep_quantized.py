"""Quantized products and convolutions at awkward sizes, checked and timed beside ONNX Runtime.

python bench/sweep_quantized.py [--threads N] [WORD...]

Words keep the cases whose names hold them all. The cases become the functions of one module, so
that they cost one build.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, Inputs, reference
from models import normal
from onnx import helper, numpy_helper
from sweep import CONVOLUTIONS, MATMULS
from tables import Table
from timing import error_between, interleave, ratio

import relaxc

# Rows, depth, columns, bits, block size, whether there are zero points.
BLOCK_PRODUCTS = [(1, 1056, 1021, 4, 32, False), (1, 1021, 1021, 8, 32, True),
                  (3, 4099, 67, 4, 128, True), (127, 127, 127, 4, 16, False),
                  (61, 544, 523, 4, 32, True), (61, 576, 523, 8, 64, False),
                  (7, 32, 20011, 4, 32, False), (2003, 256, 3, 4, 256, False)]  # fmt: skip
ONE_STEP = 1 / 128  # of outputs that reach their middle code; a tie may be rounded either way
ROUNDED_ACTIVATIONS = 2e-2
RANDOM = np.random.default_rng(0)

Case = tuple[str, bytes, np.ndarray, float]  # name, model, input, largest error


def one_node(kind: str, x: np.ndarray, weights: Inputs, **attributes: Any) -> bytes:
    """Its output has the element type of its input."""
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", *weights], ["y"], **attributes)],
        kind,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def any_bytes(*shape: int) -> np.ndarray:
    return RANDOM.integers(0, 256, shape, np.uint8)


def linear_operands(shape: tuple[int, ...], outputs: int) -> Inputs:
    """Weights with a scale per output, spread as a trained model's; few results are clipped."""
    weight = np.clip(np.rint(normal(*shape) * 35), -127, 127).astype(np.int8)
    return {
        "x_scale": np.array(1 / 74, np.float32),
        "x_zero": np.array(121, np.uint8),
        "w": weight,
        "w_scale": RANDOM.uniform(0.5 / 35, 1 / 35, outputs).astype(np.float32),
        "w_zero": np.zeros(outputs, np.int8),
        "y_scale": np.array(np.sqrt(weight.size / outputs) / 40, np.float32),
        "y_zero": np.array(128, np.uint8),
    }


def cases() -> Iterator[Case]:
    for m, k, n in MATMULS:
        x = any_bytes(m, k)
        model = one_node("QLinearMatMul", x, linear_operands((k, n), n))
        yield f"QLinearMatMul {m}x{k}x{n}", model, x, ONE_STEP
    for inputs, outputs, side, size, stride, groups in CONVOLUTIONS:
        x = any_bytes(1, inputs, side, side)
        operands = linear_operands((outputs, inputs // groups, size, size), outputs)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        name = f"{inputs}>{outputs} at {side}, {size}x{size} /{stride}, {groups} group(s)"
        yield f"QLinearConv {name}", one_node("QLinearConv", x, operands, **window), x, ONE_STEP
    for m, k, n, bits, block, has_zeros in BLOCK_PRODUCTS:
        x, blocks = normal(m, k), -(-k // block)
        operands = {
            "w": any_bytes(n, blocks, block * bits // 8),
            "scales": RANDOM.uniform(0.01, 0.02, (n, blocks)).astype(np.float32),
            **({"zeros": any_bytes(n, -(-blocks * bits // 8))} if has_zeros else {}),
        }
        sizes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": 4}
        model = one_node("MatMulNBits", x, operands, domain="com.microsoft", **sizes)
        name = f"{m}x{k}x{n}, {bits} bits by {block}" + ", zero points" * has_zeros
        yield f"MatMulNBits {name}", model, x, ROUNDED_ACTIVATIONS


def joined(paths: list[Path]) -> relaxc.Module:
    """One module with a function for each file, named after it."""
    constants, functions = "", ""
    for path in paths:
        script = relaxc.load(path).script().replace("ir.GenericConst", path.stem)
        head, _, function = script.partition("    @R.function\n    def main")
        constants += head.partition("metadata = {")[2].partition("}\n@I.ir_module")[0] + ","
        functions += f"    @R.function\n    def {path.stem}{function}\n"
    return relaxc.parse(f"metadata = {{{constants}}}\n@I.ir_module\nclass Module:\n{functions}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    chosen = [case for case in cases() if all(word in case[0] for word in options.words)]
    if not chosen:
        parser.error("no case has all of those words")
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"case_{at}.onnx") for at in range(len(chosen))]
        for path, (_, model, _, _) in zip(paths, chosen, strict=True):
            path.write_bytes(model)
        built = relaxc.build(joined(paths), threads=options.threads)
        table = Table()
        for path, (name, _, x, limit) in zip(paths, chosen, strict=True):
            ours = partial(built[path.stem], x)
            (wanted,) = reference(path).run(None, {"x": x})
            error = error_between([ours().astype(np.float32)], [wanted.astype(np.float32)])
            theirs = ENGINES["onnxruntime"](path, {"x": x}, options.threads)
            times = interleave({"ours": ours, "theirs": theirs}, options.threads, options.rounds)
            speed = ratio(times["theirs"], times["ours"])
            table.add({"Case": name, "Over ONNX Runtime": f"{speed:.2f}", "Error": f"{error:.0e}"})
            if error > limit:
                wrong.append(name)
    if wrong:
        print(f"outputs differ from ONNX Runtime's: {'; '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
