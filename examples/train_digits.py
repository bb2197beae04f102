"""Trains the digit classifier in digits.onnx, on 8x8 pictures that this script draws.

Needs numpy and onnx. Writes digits.onnx and one sample, seven.npy, beside itself.
"""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

Floats = npt.NDArray[np.float32]
Labels = npt.NDArray[np.int64]

FONT = """
.###. ..#.. .###. ####. ...#. ##### .###. ##### .###. .###.
#...# .##.. #...# ....# ..##. #.... #.... ....# #...# #...#
#...# ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...#
#...# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .####
#...# ..#.. ..#.. ....# ##### ....# #...# ..#.. #...# ....#
#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ....#
.###. .###. ##### ####. ...#. .###. .###. .#... .###. .###.
"""
ROWS = [row.split() for row in FONT.strip().splitlines()]
GLYPHS = np.array([[[dot == "#" for dot in row[digit]] for row in ROWS] for digit in range(10)])


def draw(rng: np.random.Generator, count: int) -> tuple[Floats, Labels]:
    """Digits at random places, with gaps in their strokes and noise."""
    labels = rng.integers(10, size=count)
    pictures = rng.normal(0, 0.15, (count, 8, 8)).astype(np.float32)
    for picture, label in zip(pictures, labels, strict=True):
        top, left = rng.integers(2), rng.integers(4)
        picture[top : top + 7, left : left + 5] += GLYPHS[label] * (rng.random((7, 5)) > 0.08)
    return pictures.reshape(count, 64), labels


def forward(weights: list[Floats], x: Floats) -> tuple[Floats, Floats]:
    """The hidden layer and the probabilities."""
    hidden = np.maximum(x @ weights[0] + weights[1], 0)
    scores = hidden @ weights[2] + weights[3]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def train(rng: np.random.Generator) -> list[Floats]:
    shapes = [(64, 64), (64,), (64, 10), (10,)]
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    for _ in range(4000):
        x, labels = draw(rng, 32)
        hidden, error = forward(weights, x)
        error[np.arange(len(x)), labels] -= 1
        back = (error @ weights[2].T) * (hidden > 0)
        gradients = [x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= 0.2 / len(x) * gradient
    return weights


def export(weights: list[Floats]) -> onnx.ModelProto:
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["pixels", "w0", "w1"], ["layer"]),
            helper.make_node("Relu", ["layer"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w2", "w3"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["digit"], axis=1, keepdims=0),
            helper.make_node("Softmax", ["scores"], ["probabilities"]),
        ],
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [
            helper.make_tensor_value_info("digit", TensorProto.INT64, ["batch"]),
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10]),
        ],
        [numpy_helper.from_array(weight, f"w{i}") for i, weight in enumerate(weights)],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    rng = np.random.default_rng(0)
    weights = train(rng)
    x, labels = draw(rng, 2000)
    accuracy = np.mean(forward(weights, x)[1].argmax(axis=1) == labels)
    print(f"accuracy on {len(x)} new pictures: {accuracy:.1%}")
    folder = Path(__file__).parent
    onnx.save(export(weights), folder / "digits.onnx")
    np.save(folder / "seven.npy", x[labels == 7][:1])


if __name__ == "__main__":
    main()
