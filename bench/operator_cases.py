"""A model of one node for each ONNX operator, for sweep_operators.py.

`cases(1)` gives realistic sizes, and `cases(10)` the same models with ten times the work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx.parser

UNTIMED = (
    # These compute nothing on a tensor's elements, or only make a short table.
    "Constant If Optional OptionalGetElement OptionalHasElement SequenceAt SequenceConstruct "
    "SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Size BlackmanWindow "
    "HammingWindow HannWindow MelWeightMatrix"
)


@dataclass(frozen=True)
class Data:
    """An operand. Its values are drawn only for the cases that run."""

    shape: tuple[int, ...]
    draw: Callable[[np.random.Generator, tuple[int, ...]], Any]
    dtype: str = "float32"
    constant: bool = False


@dataclass(frozen=True)
class Case:
    name: str  # the operator, and after a slash what sets this case apart
    operands: tuple[Data | None, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int
    domain: str
    tolerance: float  # of the largest output; infinite for random operators
    around: str | None  # a graph's text, for what takes more than one node


def case(
    name: str,
    *operands: Data | None,
    outputs: int = 1,
    opset: int = 21,
    domain: str = "",
    tolerance: float = 1e-4,
    around: str | None = None,
    **attributes: Any,
) -> Case:
    attributes = {key.rstrip("_"): value for key, value in attributes.items()}
    return Case(name, operands, attributes, outputs, opset, domain, tolerance, around)


microsoft = partial(case, domain="com.microsoft")


def real(*shape: int, dtype: str = "float32") -> Data:
    return Data(shape, lambda rng, shape: rng.standard_normal(shape, np.float32), dtype)


def between(low: float, high: float, *shape: int, dtype: str = "float32") -> Data:
    return Data(shape, lambda rng, shape: rng.uniform(low, high, shape), dtype)


def below(high: int, *shape: int, dtype: str = "int64") -> Data:
    return Data(shape, lambda rng, shape: rng.integers(0, high, shape), dtype)


def distinct(*shape: int) -> Data:
    """Indices, each row a permutation."""
    return Data(shape, lambda rng, shape: rng.random(shape).argsort(-1), "int64")


def truths(*shape: int) -> Data:
    return below(2, *shape, dtype="bool")


def codes(*shape: int) -> Data:
    return below(256, *shape, dtype="uint8")


def boxes(extent: int, *shape: int) -> Data:
    def draw(rng: np.random.Generator, _: tuple[int, ...]) -> Any:
        corner = rng.uniform(0, 0.8 * extent, (*shape, 2))
        return np.concatenate([corner, corner + rng.uniform(0.04, 0.2, (*shape, 2)) * extent], -1)

    return Data((*shape, 4), draw)


def weight(*shape: int) -> Data:
    return Data(shape, lambda rng, shape: rng.standard_normal(shape) / 16, constant=True)


def weight_codes(*shape: int, dtype: str = "int8") -> Data:
    return Data(shape, lambda rng, shape: rng.integers(-60, 60, shape), dtype, constant=True)


def fixed(value: Any, dtype: str = "int64") -> Data:
    return Data(np.shape(value), lambda *_: np.array(value), dtype, constant=True)


def number(value: Any) -> Data:
    return fixed(value, "float32")


def each(names: str, *operands: Data | None, **options: Any) -> Iterator[Case]:
    return (case(name, *operands, **options) for name in names.split())


def elementwise(k: int) -> Iterator[Case]:
    shape = 128 * k, 768
    x, positive = real(*shape), between(1.1, 9, *shape)
    whole, truth = between(1, 999, *shape, dtype="int32"), truths(*shape)
    yield from each("Abs Neg Ceil Floor Round Sign Exp Erf Sin Cos Sinh Cosh Tanh Atan Asinh", x)
    yield from each("Relu Sigmoid Softplus Softsign HardSwish HardSigmoid Mish LeakyRelu Elu", x)
    yield from each("Celu Selu ThresholdedRelu Shrink Gelu IsNaN IsInf Identity Dropout", x)
    yield from each("Acos Asin Atanh Tan", between(-0.99, 0.99, *shape))
    yield from each("Log Sqrt Reciprocal Acosh", positive)
    yield from each("Add Sub Mul Div Min Max Sum Mean Equal Less Greater", x, positive)
    yield from each("LessOrEqual GreaterOrEqual", x, positive)
    yield from each("And Or Xor", truth, truth)
    yield from each("BitwiseAnd BitwiseOr BitwiseXor Mod Div/int32 Max/int32", whole, whole)
    yield from each("Add/int64 Mul/int64 Equal/int64", below(99, *shape), below(99, *shape))
    yield from each("Add/row Pow/row PRelu", positive, weight(768))
    yield from each("Exp/float64 Tanh/float64 Sqrt/float64", between(0, 2, *shape, dtype="float64"))
    yield case("Mul/column", x, real(128 * k, 1))
    yield case("Add/float16", *[real(*shape, dtype="float16")] * 2, tolerance=2e-3)
    yield case("Gelu/tanh", x, approximate="tanh")
    yield case("Swish", x, opset=24)
    yield case("Not", truth)
    yield case("BitwiseNot", whole)
    yield case("BitShift", *[below(9, *shape, dtype="uint32")] * 2, direction="LEFT")
    yield case("Mod/float", x, positive, fmod=1)
    yield case("Pow", positive, x)
    yield case("Pow/root", positive, number(0.5))
    yield case("Clip", x, number(0), number(6))
    yield case("Where", truth, x, positive)
    yield case("CastLike", x, fixed(0, "float64"))
    for name, to in {"uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10}.items():
        yield case(f"Cast/to_{name}", positive, to=to)
        yield case(f"Cast/from_{name}", between(0, 2, *shape, dtype=name), to=1)
    yield from each("RandomUniformLike RandomNormalLike", x, tolerance=np.inf)
    yield from each("RandomUniform RandomNormal", shape=shape, tolerance=np.inf)
    yield case("Bernoulli", between(0, 1, *shape), tolerance=np.inf)
    yield case("Multinomial", real(k, 32000), sample_size=8, tolerance=np.inf)
    yield case("BitCast", x, to=6, opset=26)
    for name in "Gelu", "QuickGelu":
        yield microsoft(f"{name}/microsoft", x)
    for name in "BiasGelu", "FastGelu":
        yield microsoft(name, x, weight(768))


def reductions(k: int) -> Iterator[Case]:
    x, near_one = real(128 * k, 768), between(0.99, 1.01, 128 * k, 768)
    yield from each("ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2", x, fixed([1]))
    yield from each("ReduceSumSquare ReduceLogSumExp", x, fixed([1]))
    yield from each("ReduceProd ReduceLogSum", near_one, fixed([1]))
    yield from each("ReduceSum/columns ReduceMax/columns", x, fixed([0]))
    yield from each("ReduceSum/all ReduceMax/all", near_one)
    yield from each("ReduceSum/short ReduceMax/short", real(30000 * k, 3), fixed([1]))
    yield from each("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", x, axis=1)
    yield from each("ArgMax/channels Softmax/channels", real(1, 21, 64 * k, 64), axis=1)
    yield from each("ArgMax/short Softmax/short", real(30000 * k, 3), axis=1)
    yield case("CumSum", x, fixed(1))
    yield case("CumSum/columns", x, fixed(0))
    yield case("CumProd", near_one, fixed(1), opset=26)
    yield case("TopK", real(1, 50000 * k), fixed([50]), outputs=2)
    yield case("TopK/rows", real(100 * k, 1000), fixed([5]), outputs=2)
    yield case("TopK/one", real(100 * k, 1000), fixed([1]), outputs=2)
    yield case("TopK/experts", real(1000 * k, 8), fixed([2]), outputs=2)
    yield case("TopK/all", real(k, 5000), fixed([5000]), outputs=2)
    yield case("Unique", below(1000, 10000 * k), outputs=4)
    yield case("NonZero", truths(128 * k, 768))
    labels = below(768, 128 * k)
    yield from each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", x, labels)


def norms(k: int) -> Iterator[Case]:
    tokens, image = real(1, 128 * k, 768), real(1, 64, 40 * k, 40)
    gain, spread = weight(64), number([1.5] * 64)
    yield case("LayerNormalization", tokens, weight(768), weight(768))
    yield case("RMSNormalization", tokens, weight(768), opset=23)
    yield case("SimplifiedLayerNormalization", tokens, weight(768), opset=11)
    yield microsoft("SkipLayerNormalization", tokens, tokens, weight(768), weight(768))
    yield microsoft("SkipSimplifiedLayerNormalization", tokens, tokens, weight(768))
    yield case("BatchNormalization", image, gain, gain, gain, spread)
    yield case("InstanceNormalization", image, gain, gain)
    yield case("GroupNormalization", image, gain, gain, num_groups=8)
    yield case("MeanVarianceNormalization", image)
    yield case("LRN", image, size=5)


def movement(k: int) -> Iterator[Case]:
    rows = 128 * k
    x, image = real(rows, 768), real(1, 64, 40 * k, 40)
    yield case("Reshape", x, fixed([-1, 64]))
    yield case("Flatten", image)
    yield from each("Squeeze Unsqueeze", image, fixed([0]))
    yield case("Transpose", x)
    yield case("Transpose/heads", real(1, rows, 12, 64), perm=[0, 2, 1, 3])
    yield case("Transpose/channels_last", image, perm=[0, 2, 3, 1])
    yield case("Transpose/to_pixels", real(1, 3, 224 * k, 224), perm=[0, 2, 3, 1])
    yield case("Transpose/from_pixels", real(1, 224 * k, 224, 3), perm=[0, 3, 1, 2])
    yield case("Transpose/bytes", codes(1, 224 * k, 224, 3), perm=[0, 3, 1, 2])
    yield case("Concat", image, image, axis=1)
    yield case("Concat/short", *[real(30000 * k, 2)] * 2, axis=1)
    yield case("Split", x, axis=1, num_outputs=3, outputs=3)
    yield case("Slice", x, fixed([100]), fixed([700]), fixed([1]))
    yield case("Slice/strided", image, *map(fixed, ([0, 0], [9999, 9999], [2, 3], [2, 2])))
    yield case("Slice/reversed", x, *map(fixed, ([-1], [-9999], [1], [-1])))
    yield case("Expand", real(rows, 1), fixed([1, 768]))
    yield case("Tile", real(rows, 96), fixed([2, 4]))
    for mode in "constant", "reflect", "edge", "wrap":
        yield case(f"Pad/{mode}", image, fixed([0, 0, 2, 2] * 2), mode=mode)
    yield case("CenterCropPad", image, fixed([32]), axes=[3])
    yield from each("DepthToSpace SpaceToDepth", image, blocksize=2)
    yield case("DepthToSpace/CRD", image, blocksize=2, mode="CRD")
    yield from each("Trilu EyeLike", x)
    yield case("ConstantOfShape", fixed([rows, 768]))
    yield case("Range", fixed(0), fixed(100000 * k), fixed(1))
    yield case("OneHot", below(768, rows), fixed(768), number([0, 1]))
    yield case("ReverseSequence", real(100, k, 768), below(100, k))
    yield case("Gather", weight(8000, 768), below(8000, rows))
    yield case("Gather/columns", x, below(768, 500), axis=1)
    yield case("GatherElements", x, distinct(rows, 768), axis=1)
    yield case("GatherND", real(100, 100, 64), below(100, 1000 * k, 2))
    yield case("Compress", x, truths(rows), axis=0)
    yield case("ScatterElements", x, distinct(rows, 768), x, axis=1)
    yield case("ScatterElements/columns", x, below(rows, rows, 768), x, reduction="add")
    yield case("Scatter", x, distinct(rows, 768), x, axis=1, opset=9)
    yield case("ScatterND", x, below(rows, rows, 1), x, reduction="add")
    yield case("TensorScatter", real(1, 8, 256 * k, 64), real(1, 8, 1, 64), below(99, 1), opset=24)


def images(k: int) -> Iterator[Case]:
    image, small = real(1, 64, 40 * k, 40), real(1, 256, 20 * k, 20)
    photo, sound = real(1, 3, 224 * k, 224), real(1, 64, 2000 * k)
    same: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1] * 4}
    yield case("Conv", image, weight(64, 64, 3, 3), **same)
    yield case("Conv/depthwise", image, weight(64, 1, 3, 3), group=64, **same)
    yield case("Conv/1d", sound, weight(64, 64, 5))
    yield case("Conv/3d", real(1, 16, 8 * k, 16, 16), weight(16, 16, 3, 3, 3), pads=[1] * 6)
    yield microsoft("FusedConv", image, weight(64, 64, 1, 1), activation="Relu")
    yield case("ConvTranspose", image, weight(64, 32, 4, 4), strides=[2, 2], pads=[1] * 4)
    yield case("ConvTranspose/1d", sound, weight(64, 32, 16), strides=[8])
    offsets = real(1, 18, 40 * k, 40)
    yield case("DeformConv", image, weight(64, 64, 3, 3), offsets, opset=22, **same)
    yield from each("MaxPool AveragePool LpPool", image, strides=[2, 2], **same)
    yield from each("MaxPool/large AveragePool/large", small, kernel_shape=[13, 13], pads=[6] * 4)
    yield from each("MaxPool/1d AveragePool/1d", sound, kernel_shape=[4], strides=[4])
    heat = real(1, 1, 240 * k, 320)
    yield case("MaxPool/one_channel", heat, kernel_shape=[9, 9], pads=[4] * 4)
    yield case("MaxPool/indices", image, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    places = Data(image.shape, lambda _, shape: np.arange(np.prod(shape)).reshape(shape), "int64")
    yield case("MaxUnpool", image, places, kernel_shape=[2, 2], strides=[2, 2])
    yield from each("GlobalAveragePool GlobalMaxPool GlobalLpPool", image)
    yield case("Col2Im", real(k, 144, 1600), fixed([40, 40]), fixed([3, 3]), pads=[1] * 4)
    for mode in "nearest", "linear", "cubic":
        yield case(f"Resize/{mode}", image, None, number([1, 1, 2, 2]), mode=mode)
        yield case(f"Resize/{mode}_photo", photo, None, number([1, 1, 0.75, 0.75]), mode=mode)
    yield case(
        "Resize/antialias", photo, None, number([1, 1, 0.25, 0.25]), mode="linear", antialias=1
    )
    yield case("Upsample", image, number([1, 1, 2, 2]), opset=9)
    for mode in "nearest", "linear", "cubic":
        grid = between(-1.1, 1.1, 2, 300 * k, 12, 2)
        yield case(f"GridSample/{mode}", real(2, 32, 40, 40), grid, mode=mode)
    yield case("GridSample/photo", photo, between(-1, 1, 1, 224 * k, 224, 2))
    yield case("AffineGrid", real(k, 2, 3), fixed([k, 3, 224, 224]))
    regions, maps = boxes(50, 30 * k), real(1, 256, 50, 50)
    bins: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield case("RoiAlign", maps, regions, below(1, 30 * k), **bins)
    numbered = Data((30 * k, 5), lambda *how: np.insert(regions.draw(*how), 0, 0, 1))
    yield case("MaxRoiPool", maps, numbered, pooled_shape=[7, 7])
    limits = fixed([100]), number([0.5]), number([0.9])
    found = boxes(600, 1, 1000 * k)
    yield case("NonMaxSuppression", found, between(0, 1, 1, 80, 1000 * k), *limits)
    everything = boxes(600, k, 2000), between(0, 1, k, 1, 2000), fixed([9999]), number([0.5])
    yield case("NonMaxSuppression/all", *everything)


def products(k: int) -> Iterator[Case]:
    tokens, square = real(1, 128 * k, 256), real(128 * k, 256)
    heads, keys = real(1, 4, 128 * k, 64), real(1, 4, 128, 64)
    yield case("MatMul", tokens, weight(256, 256))
    yield case("MatMul/small", *[real(2000 * k, 4, 4)] * 2)
    yield case(
        "MatMul/float64", real(128 * k, 256, dtype="float64"), real(256, 256, dtype="float64")
    )
    yield case("Gemm", square, weight(256, 256), weight(256), transB=1)
    yield microsoft("FusedMatMul", heads, keys, transB=1, alpha=0.125)
    yield microsoft("FusedGemm", square, weight(256, 256), weight(256), activation="Relu")
    yield case("Einsum", heads, keys, equation="bhqd,bhkd->bhqk")
    yield case("Einsum/three", square, real(256, 256), real(256, 256), equation="ij,jk,kl->il")
    yield case("Einsum/unshared", square, real(256, 256), equation="ij,kl->ik")
    yield case("Det", real(100 * k, 8, 8))
    yield case("Attention", heads, keys, keys, opset=23)
    angles = weight(2048, 32)
    yield case("RotaryEmbedding", heads, angles, angles, below(128, 1, 128 * k), opset=23)
    batch = real(k, 128, 256)
    yield microsoft("Attention/microsoft", batch, weight(256, 768), weight(768), num_heads=4)
    yield microsoft("MultiHeadAttention", batch, batch, batch, num_heads=4)
    lengths, shared = (fixed([127] * k, "int32"), fixed(128, "int32")), real(k, 128, 128)
    grouped: dict[str, Any] = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    yield microsoft("GroupQueryAttention", batch, shared, shared, None, None, *lengths, **grouped)
    ids, tables = below(128, k, 128, dtype="int32"), (weight(128, 768), weight(128, 768))
    gains = weight(768), weight(768)
    yield microsoft("EmbedLayerNormalization", ids, None, *tables, None, *gains, outputs=2)


def signals(k: int) -> Iterator[Case]:
    yield case("DFT", real(16 * k, 1024, 2), None, fixed(1))
    # ONNX Runtime's own error reaches a hundredth here.
    yield case("DFT/long", real(1, 16000 * k, 1), None, fixed(1), onesided=1, tolerance=0.1)
    yield case("DFT/prime", real(16 * k, 1009, 2), None, fixed(1), tolerance=1e-3)
    yield case("STFT", real(1, 44100 * k, 1), fixed(512), weight(2048))
    yield case("STFT/speech", real(1, 16000 * k, 1), fixed(160), weight(400), tolerance=1e-3)
    for name, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        weights = weight(1, gates * 128, 128), weight(1, gates * 128, 128)
        yield case(name, real(200 * k, 1, 128), *weights, hidden_size=128)
    steps = real(500 * k, 64)
    body = "b (float[64] s, float[64] x) => (float[64] t, float[64] y) { t = Add(s, x) y = Neg(t) }"
    body = onnx.parser.parse_graph(body)
    yield case("Scan", real(64), steps, body=body, num_scan_inputs=1, outputs=2)
    body = onnx.parser.parse_graph(
        """b (int64 i, bool c, float[64] s) => (bool d, float[64] t, float[64] y)
        { d = Identity(c) t = Neg(s) y = Abs(t) }"""
    )
    yield case("Loop", fixed(500 * k), fixed(True, "bool"), real(64), body=body, outputs=2)
    split = "s = SplitToSequence(x0) %s y0 = ConcatFromSequence<axis = 0>(%s)"
    yield from each("SplitToSequence ConcatFromSequence", steps, around=split % ("", "s"))
    mapped = "t = SequenceMap<body = b (float[1, 64] a) => (float[1, 64] n) { n = Neg(a) }>(s)"
    yield case("SequenceMap", steps, around=split % (mapped, "t"))


def quantized(k: int) -> Iterator[Case]:
    x, q, image = real(128 * k, 768), codes(128 * k, 768), codes(1, 64, 40 * k, 40)
    unit, signed = (number(0.0371), fixed(120, "uint8")), (number(0.002), fixed(0, "int8"))
    coarse = number(0.31), fixed(128, "uint8")
    matrix, taps = weight_codes(768, 256), weight_codes(64, 64, 3, 3)
    rounds: dict[str, Any] = {"tolerance": 0.01}
    yield case("QuantizeLinear", x, *unit, **rounds)
    yield case("DequantizeLinear", q, *unit)
    yield case("DynamicQuantizeLinear", x, outputs=3, **rounds)
    yield case("MatMulInteger", q, matrix, unit[1])
    yield case("ConvInteger", image, weight_codes(64, 64, 3, 3, dtype="uint8"), unit[1])
    yield case("QLinearMatMul", q, *unit, matrix, *signed, *coarse, **rounds)
    yield case("QLinearConv", image, *unit, taps, *signed, *coarse, **rounds)
    yield microsoft("QGemm", q, *unit, matrix, *signed, None, *coarse, **rounds)
    yield microsoft("DynamicQuantizeMatMul", x, matrix, signed[0], **rounds)
    yield microsoft("MatMulIntegerToFloat", q, matrix, unit[0], signed[0], unit[1])
    packed = weight_codes(256, 768), weight(768)
    yield microsoft(
        "QAttention",
        codes(k, 128, 256),
        *packed,
        unit[0],
        signed[0],
        None,
        unit[1],
        num_heads=4,
        **rounds,
    )
    gates, scales = weight_codes(1, 128, 512), (number([0.002]), fixed([0], "int8"))
    recurrent = real(200 * k, 1, 128), gates, gates, *[None] * 5, *scales, *scales
    yield microsoft("DynamicQuantizeLSTM", *recurrent, hidden_size=128, tolerance=0.05)
    blocks = weight_codes(256, 24, 16, dtype="uint8"), weight(256 * 24)
    yield microsoft("MatMulNBits", x, *blocks, K=768, N=256, bits=4, block_size=32)
    nibbles = weight_codes(768 * 128, dtype="uint8"), weight(768 * 4)
    yield microsoft("MatMulBnb4", x, *nibbles, K=768, N=256, block_size=64, quant_type=1)
    table = weight_codes(4000, 384, dtype="uint8"), below(4000, 128 * k), weight(4000, 24)
    yield microsoft("GatherBlockQuantized", *table, block_size=32)
    for name in "QLinearAdd", "QLinearMul":
        yield microsoft(name, q, *unit, q, *unit, *coarse, **rounds)
    for name in "QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool":
        yield microsoft(name, image, *unit, *unit, **rounds)
    yield microsoft("QLinearAveragePool", image, *unit, *unit, kernel_shape=[3, 3], **rounds)
    chances = number(1 / 256), fixed(0, "uint8")
    yield microsoft("QLinearSoftmax", q, *unit, *chances, opset_=13, tolerance=1)
    yield microsoft("QLinearConcat", *coarse, image, *unit, image, *unit, axis=1, **rounds)
    yield microsoft("QLinearWhere", truths(128 * k, 768), q, *unit, q, *unit, *coarse, **rounds)


def cases(k: int) -> list[Case]:
    families = elementwise, reductions, norms, movement, images, products, signals, quantized
    return [each_case for family in families for each_case in family(k)]
