"""Single operators against ONNX Runtime, where the backend suite does not go: old operator sets,
symbolic dimensions, constant against run-time operands, empty tensors and com.microsoft."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import helper
from onnx_support import assert_agrees, ints, make_model, normal

END = 2**63 - 1


@dataclass
class Case:
    op: str
    inputs: tuple
    attributes: dict
    opset: int
    outputs: tuple
    free: tuple  # the axes of the first input that may be symbolic
    atol: float


CASES = []


def case(op, *inputs, opset=18, outputs=1, free=None, atol=1e-5, **attributes):
    wanted = tuple(range(outputs)) if isinstance(outputs, int) else outputs
    free = tuple(range(np.ndim(inputs[0]))) if free is None else free
    arrays = tuple(x if x is None else np.asarray(x) for x in inputs)
    attributes = {name.rstrip("_"): value for name, value in attributes.items()}
    CASES.append(Case(op, arrays, attributes, opset, wanted, free, atol))


def ms(op, *inputs, free=(), **options):
    case(f"com.microsoft.{op}", *inputs, free=free, **options)


def f32(*values):
    return np.array(values, np.float32)


def codes(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


x234, image = normal(2, 3, 4), normal(2, 4, 7, 6)
special = f32(np.nan, np.inf, -np.inf, 0, -1.5, 2.5)

# ---- Meanings that changed between operator sets.
for op, opset in itertools.product(["Softmax", "LogSoftmax", "Hardmax"], [11, 13]):
    case(op, x234, opset=opset)
    case(op, x234, opset=opset, axis=0)
case("Clip", x234, opset=7, min=-0.5)
case("Clip", x234, None, np.float32(0.25))
case("Clip", x234, np.float32(1), np.float32(-1))
case("Slice", x234, opset=9, starts=[1, -3], ends=[1000, -1], axes=[1, 2])
case("Squeeze", normal(1, 3, 1), opset=11, axes=[-1])
case("Squeeze", normal(1, 3, 1), free=())
case("Unsqueeze", x234, opset=11, axes=[-1, 1])
case("Split", x234, opset=11, axis=2, split=[1, 3], outputs=2)
case("Pad", x234, opset=10, pads=[0, 1, 2, 0, 0, 1], value=1.5)
case("ReduceSum", x234, opset=11, axes=[0, -1], keepdims=0)
case("TopK", x234, opset=9, k=2, axis=1, outputs=2)
case("Dropout", x234, opset=7)
case("Scatter", x234, ints(1, 0).reshape(2, 1, 1), normal(2, 1, 1), opset=9, axis=2)
case("BatchNormalization", image, *normal(3, 4), normal(4) ** 2, opset=7)
case("BatchNormalization", x234, *normal(3, 3, 4), normal(3, 4) ** 2, opset=7, spatial=0)
case("LayerNormalization", x234, normal(4), normal(4) + 1, opset=11)
case("SimplifiedLayerNormalization", x234, normal(4), opset=11, epsilon=1e-3)
for mode in "nearest", "linear":
    case("Upsample", image, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
    case("Upsample", image, f32(1, 1, 2, 3), opset=9, mode=mode)
    case("Resize", image, f32(1, 1, 0.6, 1.7), opset=10, mode=mode)
case("Resize", image, f32(), f32(), ints(2, 4, 9, 3), opset=11, mode="linear")

# ---- Edge values.
for op in "Relu Sigmoid Tanh Softplus Elu LeakyRelu Abs Floor Round Erf IsNaN IsInf".split():
    case(op, special)
for op in "Max", "Min", "Pow", "Less", "Equal":
    case(op, special[:, None], special)
case("Div", ints(7, -7, 7, -7), ints(2, 2, -2, -2))
case("Mod", ints(7, -7, 7, -7), ints(2, 2, -2, -2))
case("Mod", ints(7, -7, 7, -7), ints(2, 2, -2, -2), fmod=1)
case("Cast", f32(-2.7, 2.7, 0), to=6)
case("Cast", special, to=9)
case("Cast", ints(2**40 + 5, -1), to=6)
case("Pow", x234, f32(3))
case("Pow", ints(2, -3), ints(5, 3))

# ---- Shapes.
for start, end, step in itertools.product([0, 2, -2, 9, -9], [0, 3, -1, END, -END], [1, 2, -1, -3]):
    if end != END or step > 0:  # there ONNX Runtime departs from the specification
        case("Slice", normal(2, 5), ints(start), ints(end), ints(-1), ints(step))
for shape in [0, -1], [-1, 0, 2], [4, 6], [0, 0, 0, 1], [-1]:
    case("Reshape", x234, ints(*shape))
case("Reshape", normal(0, 3), ints(3, 0), allowzero=1)
for shape in [2, 1, 4], [1], [5, 1, 3, 1], [3, 0]:
    case("Expand", normal(3, 1), ints(*shape))
for mode in "constant", "reflect", "edge", "wrap":
    case("Pad", x234, ints(0, 2, 1, 1, 0, 3), opset=19, mode=mode)
case("Pad", x234, ints(-1, 2, 1, -1), np.float32(7), ints(1, -1))
case("Pad", normal(0, 2), ints(1, 0, 1, 1), np.float32(7))
case("Pad", ints(1, 2), ints(1, 1), np.int64(2**60 + 1))
case("Tile", x234, ints(2, 1, 3))
case("Split", normal(2, 7), axis=1, num_outputs=3, outputs=3)
case("Split", x234, ints(0, 3, 1), axis=-1, outputs=3)
case("Concat", normal(2, 0), normal(2, 3), normal(2, 1), axis=1)
case("Flatten", x234, axis=-1)
case("Gather", x234, np.int64(-1), axis=1)
case("Gather", x234, ints(), axis=2)
case("Range", np.int64(10), np.int64(-3), np.int64(-4))
case("Range", np.int32(3), np.int32(1), np.int32(1))
case("Range", np.float32(0), np.float32(0.3), np.float32(0.1))
case("Range", np.float32(0.5), np.float32(2), np.float32(0.4))
case("OneHot", ints(0, -1, 7), np.int64(3), f32(-1, 2), axis=0)
case("Trilu", x234, np.int64(-1), upper=0)
case("CumSum", x234, np.int64(-2), reverse=1, exclusive=1)
for op in "ReduceSum ReduceMean ReduceMax ReduceL2 ReduceProd ReduceLogSumExp".split():
    case(op, x234, ints(-1, 0), keepdims=0)
for op in "ReduceSum", "ReduceProd", "ReduceMax":
    case(op, normal(2, 0), ints(1))
case("NonZero", x234 > 0)
case("NonZero", np.zeros((2, 2), np.int64))
case("Compress", x234, np.array([True, False, True]), axis=2)
case("TopK", f32(1, 3, 3, 2, 3), ints(2), outputs=2)
case("TopK", x234, ints(0), outputs=2)
case("Unique", ints(3, 1, 3, 2, 1), sorted=0, outputs=4)
case("MatMul", normal(2, 0), normal(0, 3))
case("Add", normal(1, 3), normal(4, 3))

# ---- Windows.
for pad, strides in itertools.product(["SAME_UPPER", "SAME_LOWER", "VALID"], [[1, 1], [2, 3]]):
    window = {"auto_pad": pad, "strides": strides, "free": (0, 2, 3)}
    case("Conv", image, normal(6, 2, 2, 3), normal(6), group=2, **window)
    case("ConvTranspose", image, normal(4, 2, 3, 4), normal(2), **window)
    for op in "MaxPool", "AveragePool", "LpPool":
        case(op, image, kernel_shape=[2, 3], **window)
    case("MaxPool", image, kernel_shape=[2, 3], outputs=2, **window)
case("Conv", image, normal(2, 4, 3, 2), pads=[0, 2, 1, 0], dilations=[2, 1], free=(0, 2, 3))
transposed = {"strides": [2, 3], "free": (0, 2, 3)}
case("ConvTranspose", image, normal(4, 1, 3, 3), output_shape=[14, 17], group=2, **transposed)
case(
    "ConvTranspose",
    image,
    normal(4, 1, 3, 3),
    output_padding=[1, 2],
    pads=[1, 0, 2, 1],
    **transposed,
)
for include, op in itertools.product([0, 1], ["AveragePool"]):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    case(op, image, opset=19, count_include_pad=include, **window)
case("MaxPool", image, storage_order=1, outputs=2, **window)
case("MaxRoiPool", image, f32(1, 0, 1, 4, 5)[None], pooled_shape=[2, 2])
case("LRN", image, size=3, alpha=0.5)
mappings = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
for mode, mapping in itertools.product(["nearest", "linear", "cubic"], mappings):
    how = {"mode": mode, "coordinate_transformation_mode": mapping}
    case("Resize", image, None, f32(1, 1, 2, 3), **how)
    case("Resize", image, None, None, ints(2, 4, 5, 1), **how)
case(
    "Resize",
    image,
    None,
    f32(1, 1, 2, 2),
    coordinate_transformation_mode="asymmetric",
    nearest_mode="floor",
)
case("Resize", image, None, f32(1, 1, 0.5, 0.5), mode="linear", antialias=1)

# ---- Recurrent layers.
for (op, gates), direction in itertools.product(
    [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["forward", "reverse", "bidirectional"]
):
    ways, n = 1 + (direction == "bidirectional"), 2 + (op == "LSTM")
    layer = normal(5, 3, 2), normal(ways, gates * 4, 2), normal(ways, gates * 4, 4) / 2
    how = {"hidden_size": 4, "direction": direction, "outputs": n, "free": (0, 1)}
    case(op, *layer, **how)
    lengths = ints(5, 2, 3, dtype=np.int32)
    case(op, *layer, normal(ways, gates * 8), lengths, normal(ways, 3, 4), **how)
functions = ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Tanh"]
parameters = {"activation_alpha": [0.3, 0.1, 0.9], "activation_beta": [0.4, 0.7]}
case("LSTM", *layer, activations=functions, **parameters, **how)
case("LSTM", *layer, None, None, None, normal(2, 3, 4), normal(2, 12), clip=0.8, **how)
case("LSTM", *layer, input_forget=1, **how)
gru = normal(5, 3, 2), normal(1, 12, 2), normal(1, 12, 4), normal(1, 24)
case("GRU", *gru, hidden_size=4, linear_before_reset=1, outputs=(1,), free=(0, 1))

# ---- Quantization.
scale, zero = np.float32(0.05), np.uint8(120)
case("QuantizeLinear", x234, f32(0.01, 0.1, 1), ints(-3, 0, 5, dtype=np.int8), free=(0, 2))
case("DynamicQuantizeLinear", x234, outputs=3)
case("DynamicQuantizeLinear", np.zeros(3, np.float32), outputs=3)
case("MatMulInteger", codes(2, 3, 700), codes(700, 5), zero, codes(5), free=(0, 1))
case(
    "ConvInteger",
    codes(1, 2, 5, 5),
    codes(3, 2, 3, 3),
    zero,
    np.uint8(3),
    pads=[1] * 4,
    free=(2, 3),
)

for a, b in itertools.product([np.uint8, np.int8], repeat=2):
    if (a, b) != (np.int8, np.uint8):  # which ONNX Runtime lacks
        halved = codes(700, 37, dtype=b) // 2  # its AVX2 kernel saturates on larger weights
        case("MatMulInteger", codes(9, 700, dtype=a), halved, a(7), b(3), free=(0,))
case("MatMulInteger", codes(6), codes(6, 3), zero)
small = codes(3, 2, 3, 3, dtype=np.int8) // 2
quantized = codes(1, 2, 5, 5), scale, zero, small, f32(0.01, 0.02, 0.03), np.zeros(3, np.int8)
case(
    "QLinearConv", *quantized, np.float32(0.37), zero, ints(9, -900, 0, dtype=np.int32), free=(2, 3)
)

# ---- com.microsoft.
tokens, row = normal(2, 5, 16), normal(16)
ms("Gelu", tokens)
ms("BiasGelu", tokens, row)
ms("FastGelu", tokens, row)
ms("QuickGelu", tokens)
ms("FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), transA=1, transB=1, alpha=0.5)
ms("FusedMatMul", normal(3, 2, 4), normal(2, 4, 5), transBatchA=1)
ms("FusedGemm", normal(3, 4), normal(4, 2), normal(2), activation="LeakyRelu", activation_alpha=0.3)
ms(
    "FusedConv",
    image,
    normal(3, 4, 3, 3),
    normal(3),
    activation="Clip",
    activation_params=[0.0, 2.0],
)
ms("SkipLayerNormalization", tokens, tokens**2, row, row + 1, -row, outputs=(0, 3), free=(0, 1))
ms("SkipSimplifiedLayerNormalization", tokens, tokens**2, row, outputs=(0, 3), free=(0, 1))
mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
tables = normal(9, 16), normal(7, 16), normal(2, 16), row, row + 1
ms("EmbedLayerNormalization", mask * 3 + 1, 1 - mask, *tables, mask, outputs=2, free=(0, 1))
projection = tokens, normal(16, 48) / 4, normal(48)
for given in None, mask, ints(3, 5, dtype=np.int32), ints(4, 5, 1, 0, dtype=np.int32):
    ms("Attention", *projection, given, num_heads=2, free=(1,))
ms("Attention", *projection, None, normal(2, 2, 2, 3, 8), num_heads=2, unidirectional=1, outputs=2)
ms(
    "Attention",
    *projection,
    None,
    None,
    normal(1, 2, 5, 5),
    num_heads=2,
    qkv_hidden_sizes=[12, 12, 24],
)
weights = codes(16, 48, dtype=np.int8) // 2
ms(
    "QAttention",
    codes(2, 5, 16),
    weights,
    normal(48),
    scale / 5,
    scale / 5,
    mask,
    zero,
    num_heads=2,
)
qkv = tokens, tokens[::-1] + 0, tokens**2
ms("MultiHeadAttention", *qkv, normal(48), mask, num_heads=2, free=(0, 1))
ms("MultiHeadAttention", tokens, normal(2, 2, 7, 8), normal(2, 2, 7, 8) + 1, num_heads=2, scale=0.2)
past = normal(2, 2, 3, 8), normal(2, 2, 3, 8) + 1
ms("MultiHeadAttention", *qkv, None, None, None, *past, num_heads=2, unidirectional=1, outputs=3)
angles = normal(12, 4)
for interleaved in 0, 1:
    rotation = np.cos(angles), np.sin(angles)
    ms("RotaryEmbedding", tokens, ints(2), *rotation, interleaved=interleaved, free=(0, 1))
    ms(
        "RotaryEmbedding",
        normal(2, 2, 5, 8),
        mask.astype(np.int64) * 3,
        *rotation,
        interleaved=interleaved,
    )
for n, held, options in [
    (5, 0, {}),
    (5, 0, {"local_window_size": 2, "softcap": 2.0}),
    (1, 4, {"do_rotary": 1}),
    (1, 4, {"do_rotary": 1, "rotary_interleaved": 1, "smooth_softmax": 1}),
]:
    qkv = normal(2, n, 64), normal(2, n, 32), normal(2, n, 32) ** 2
    past = normal(2, 2, held, 16), normal(2, 2, held, 16) + 1
    lengths = ints(n + held - 1, n + held - 1 - (held > 0), dtype=np.int32), np.int32(n + held)
    rotation = (np.cos(normal(9, 8)), np.sin(normal(9, 8))) if "do_rotary" in options else ()
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "free": (0, 1)}
    ms("GroupQueryAttention", *qkv, *past, *lengths, *rotation, **heads, **options)
for bits, zeros in itertools.product([4, 8], [False, True]):
    packed = codes(5, 3, 2 * bits), normal(15) / 50, codes(5 * -(-3 * bits // 8)) if zeros else None
    ms("MatMulNBits", normal(2, 40), *packed, K=40, N=5, bits=bits, block_size=16, free=(0,))
for kind in (0, 1):
    packed = codes(53), normal(7)
    ms("MatMulBnb4", normal(2, 21), *packed, K=21, N=5, block_size=16, quant_type=kind, free=(0,))
ms("GatherBlockQuantized", codes(6, 16), ints(4, 0), normal(6, 2), block_size=16)
ms("DynamicQuantizeMatMul", tokens, weights, scale, None, normal(48), free=(0, 1))
ms("MatMulIntegerToFloat", codes(3, 16), weights, scale, normal(48), zero, atol=1e-3)
ms("QGemm", codes(3, 16), scale, zero, weights, scale, np.int8(0), None, np.float32(0.7), zero)
other = np.float32(0.0731), np.uint8(100)
ms("QLinearAdd", codes(3, 4), scale, zero, codes(4), *other, np.float32(0.1137), zero)
ms("QLinearMul", codes(3, 4), scale, zero, codes(4), *other, np.float32(0.3137), zero)
ms("QLinearSigmoid", codes(3, 4), scale, zero, np.float32(1 / 256), np.uint8(0))
ms("QLinearLeakyRelu", codes(3, 4), scale, zero, *other, alpha=0.2)
ms("QLinearGlobalAveragePool", codes(1, 3, 4, 5), scale, zero, *other, channels_last=1)
ms("QLinearAveragePool", codes(1, 3, 4, 5), scale, zero, *other, kernel_shape=[3, 3])
ms("QLinearSoftmax", codes(3, 4), scale, zero, np.float32(1 / 256), np.uint8(0), opset_=13)
ms(
    "QLinearWhere",
    normal(3, 4) > 0,
    codes(3, 4),
    scale,
    zero,
    codes(3, 4)[::-1] + 0,
    *other,
    *other,
)
ms("QuantizeLinear", tokens, scale, zero)
ms("DequantizeLinear", codes(3, 4), scale, zero)
ms("QLinearConcat", *other, codes(2, 3), scale, zero, codes(2, 1), *other, axis=1)
ms(
    "QLinearConv",
    codes(1, 5, 4, 3),
    scale,
    zero,
    codes(2, 3, 2, 2),
    *other,
    np.float32(9),
    zero,
    channels_last=1,
)
ms("NhwcMaxPool", codes(1, 5, 4, 3), kernel_shape=[2, 3], strides=[2, 1])
tables = codes(9, 8), codes(6, 8), None, codes(8), codes(8)[::-1] + 0
parameters = scale, scale, None, scale, scale, zero, zero, None, zero, zero
ms(
    "QEmbedLayerNormalization",
    np.int32([[1, 8, 0]]),
    None,
    *tables,
    np.int32([[1, 1, 0]]),
    *parameters,
    outputs=2,
)

# ---- Attributes that are seldom written.
for name, options in [
    ("Selu", {"activation_alpha": 1.67, "activation_gamma": 1.05}),
    ("ScaledTanh", {"activation_alpha": 1.5, "activation_beta": 0.5}),
    ("ParametricSoftplus", {"activation_alpha": 1.5, "activation_beta": 0.5}),
]:
    ms("FusedGemm", normal(3, 4), normal(4, 5), normal(5), activation=name, **options)
turns = np.arange(10).reshape(2, 5), normal(12, 8), normal(12, 8) + 1
ms("RotaryEmbedding", normal(2, 5, 32), *turns, is_packed_batching=0)
ms(
    "MatMulNBits",
    normal(3, 32),
    codes(4, 2, 8),
    normal(8),
    K=32,
    N=4,
    block_size=16,
    weight_prepacked=0,
)
for held in 0, 2, 4:
    caches = *normal(2, 2, 2, 5, 2), np.int32([held])
    ms("MultiHeadAttention", *normal(3, 2, 1, 4), None, None, None, *caches, num_heads=2, outputs=3)

# ---- The recurrent and gated layers of language models.
steps = (
    *normal(3, 2, 3, 8) / 3,
    normal(2, 2, 4, 4),
    -(normal(2, 3, 2) ** 2),
    np.cos(normal(2, 3, 2)) ** 2,
)
ms("LinearAttention", *steps, q_num_heads=2, kv_num_heads=2, outputs=2)
ms("LinearAttentionGate", x234, *normal(2, 4), x234 + 1, outputs=2, free=(0, 1))
ms(
    "CausalConvWithState",
    x234,
    normal(3, 1, 3),
    normal(3),
    normal(2, 3, 2),
    activation="silu",
    outputs=2,
)
for options in {}, {"activation": "sigmoid", "epsilon": 0.1}:
    ms("GatedRMSNorm", x234 / 300, normal(2), x234 + 1, free=(0, 1), **options)
ms("GatedAdd", x234, x234 + 1, normal(2, 3, 1))
ms("ScaledSiLU", x234, alpha=0.5)
ms("ScaledSiLU", x234, np.float32(3))

# ---- Retired operators, and those of com.microsoft that exporters write.
for op in "Affine", "ScaledTanh", "ParametricSoftplus":
    case(op, x234, opset=8, alpha=1.5, beta=-0.5)
case("Scale", x234, opset=8, scale=3.0)
case("ImageScaler", image, opset=8, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0])
case("Crop", image, opset=8, border=[1, 2, 0, 1])
case("Crop", image, opset=8, border=[1, 2, 0, 1], scale=[3, 2])
case("DynamicSlice", x234, ints(1, -3), ints(9, -1), ints(1, 2), opset=9)
for op in "MemcpyFromHost", "MemcpyToHost":
    case(op, x234)
for mode in "bilinear", "nearest", "bicubic":
    ms("GridSample", image, normal(2, 3, 2, 2), mode=mode, padding_mode="border")
ms("Trilu", x234, np.int64(1), upper=0)
ms("GatherND", x234, np.int32([[1, 2], [0, 0]]))
ms("Pad", x234, ints(0, 1, 0, 0, 0, 2), f32(3))
ms("Range", np.int32(2), np.int32(7))
ms("ExpandDims", x234, np.int32(-2))
ms("Unique", f32(2, 1, 1, 3, 4, 3), outputs=3)
for matrices in np.float32([[0, 2], [1, 3]]), normal(2, 3, 5, 5, dtype=np.float64):
    ms("Inverse", matrices, free=(0,))
for metric in "euclidean", "sqeuclidean":
    ms("CDist", normal(3, 4), normal(5, 4), metric=metric, free=(0,))
ms("MatMulInteger16", codes(3, 4, dtype=np.int16) // 4, codes(4, 2, dtype=np.int16))
ms("TransposeMatMul", normal(4, 3), normal(4, 2), transA=1, alpha=0.5)
ms("ConvTransposeWithDynamicPads", image, normal(4, 2, 3, 3), ints(1, 0, 1, 2), strides=[2, 2])
ms("UnfoldTensor", image, dim=2, size=3, step=2, free=(0, 2))
regions = (
    np.float32([[0, 0, 1, 1], [0.8, 0.13, 0.21, 0.77], [-0.3, 0.4, 0.6, 1.2]]),
    np.int32([1, 0, 1]),
)
for mode, size in itertools.product(["bilinear", "nearest"], [[3, 4], [1, 2]]):
    ms("CropAndResize", image, *regions, np.int32(size), mode=mode, extrapolation_value=7.0)
ms("MurmurHash3", codes(5, dtype=np.int32), seed=42)
ms("MurmurHash3", normal(5, dtype=np.float64), positive=0)
for mode in "TF", "IDF", "TFIDF":
    case(
        "TfIdfVectorizer",
        ints(1, 2, 3, 1, 2, 9, 3, 3, 1, 2, 2, 3).reshape(2, 6),
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_int64s=[2, 3, 1, 2, 3, 3, 1, 2, 3],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 1, 3, 2],
        weights=[0.5, 1.5, 2.5, 3.5, 4.5],
    )


def build(case, constant):
    """With `constant`, the first input has symbolic dimensions and the others are initializers."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(case.inputs)]
    arrays = {name: x for name, x in zip(names, case.inputs, strict=True) if name}
    outputs = [f"y{at}" if at in case.outputs else "" for at in range(max(case.outputs) + 1)]
    domain, _, op = case.op.rpartition(".")
    node = helper.make_node(op, names, outputs, domain=domain, **case.attributes)
    feed = {"x0": arrays.pop("x0")}
    shapes = {"x0": [f"d{at}" if at in case.free else d for at, d in enumerate(feed["x0"].shape)]}
    if not constant:
        feed, arrays, shapes = feed | arrays, None, None
    return make_model([node], feed, filter(None, outputs), case.opset, arrays, shapes), feed


each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
each_form = pytest.mark.parametrize("constant", [False, True], ids=["run_time", "symbolic"])


@each_form
@each_case
def test_interpreted(case, constant):
    assert_agrees(*build(case, constant), interpret=True, atol=case.atol)


@pytest.mark.full
@each_form
@each_case
def test_compiled(case, constant):
    assert_agrees(*build(case, constant), atol=case.atol)
