"""Trains the digit classifier in digits.onnx, on 8x8 pictures that this script draws.

python examples/train_digits.py [--steps N] [-o FOLDER]

relaxc differentiates the model and compiles the step. With -o, which needs onnx, it writes
digits.onnx and one sample, seven.npy.
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt

import relaxc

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


MODEL = """
@I.ir_module
class Module:
    @R.function
    def scores(
        x: R.Tensor(("n", 64), "float32"),
        w0: R.Tensor((64, 64), "float32"),
        w1: R.Tensor((64,), "float32"),
        w2: R.Tensor((64, 10), "float32"),
        w3: R.Tensor((10,), "float32"),
    ):
        with R.dataflow():
            y = R.matmul(R.nn.relu(R.matmul(x, w0) + w1), w2) + w3
            R.output(y)
        return y

    @R.function(private=True)
    def cross_entropy(y: R.Tensor(("n", 10), "float32"), labels: R.Tensor(("n",), "int64")):
        with R.dataflow():
            loss = R.nn.nll_loss(R.nn.log_softmax(y), labels)
            R.output(loss)
        return loss
"""
SHAPES = {"w0": (64, 64), "w1": (64,), "w2": (64, 10), "w3": (10,)}


def build() -> relaxc.Model:
    """Beside `scores`, it has `scores_loss_adjoint`, which gives the loss and its gradients."""
    module = relaxc.transform.AppendLoss("scores", "cross_entropy")(relaxc.parse(MODEL))
    return relaxc.build(relaxc.transform.Gradient("scores_loss", list(SHAPES))(module))


def train(model: relaxc.Model, rng: np.random.Generator, steps: int) -> list[Floats]:
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in SHAPES.values()]
    for _ in range(steps):
        x, labels = draw(rng, 32)
        _, gradients = model["scores_loss_adjoint"](x, *weights, labels)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= 0.2 * gradient
    return weights


def export(weights: list[Floats], path: Path) -> None:
    from onnx import TensorProto, helper, numpy_helper, save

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
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("-o", dest="folder", type=Path)
    options = parser.parse_args()
    model, rng = build(), np.random.default_rng(0)
    weights = train(model, rng, options.steps)
    x, labels = draw(rng, 2000)
    accuracy = np.mean(model["scores"](x, *weights).argmax(axis=1) == labels)
    print(f"accuracy on {len(x)} new pictures: {accuracy:.1%}")
    if options.folder:
        export(weights, options.folder / "digits.onnx")
        np.save(options.folder / "seven.npy", x[labels == 7][:1])


if __name__ == "__main__":
    main()
