"""Each row of the table against eager PyTorch, through `from_torch` and the interpreter.

A case is a function of some of the tensors in INPUTS, by name.
"""

import inspect

import pytest
import torch
import torch.nn.functional as F
from torch_support import assert_matches, export, run

import relaxc

torch.manual_seed(0)
INPUTS = {
    "x": torch.randn(3, 4),
    "y": torch.randn(3, 4),
    "v": torch.randn(4),
    "scalar": torch.tensor(1.5),
    "special": torch.tensor([float("nan"), float("inf"), -float("inf"), 0.0, -2.5, 0.5]),
    "i": torch.randint(-9, 9, (3, 4)),
    "j": torch.randint(1, 4, (4,), dtype=torch.int32),
    "at": torch.tensor([2, 0, 2]),
    "places": torch.tensor([[0, 1, 2, 0], [0, 2, 1, 1]]),
    "mask": torch.rand(3, 4) > 0.5,
    "image": torch.randn(2, 4, 7, 6),
    "volume": torch.randn(1, 2, 4, 5, 4),
    "w": torch.randn(4, 2, 3, 3),
    "half": torch.randn(3, 4).half(),
    "brain": torch.randn(3, 4).bfloat16(),
}
sdpa = F.scaled_dot_product_attention


def each(names, *args):
    return [getattr(torch, name)(*args) for name in names.split()]


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


# fmt: off
CASES = {
    "unary": lambda x, i: each("abs acos asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor log log1p log2 log10 neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc", x) + each("acosh sqrt floor sign abs", i),
    "special values": lambda special: each("isnan isinf isfinite sign relu nan_to_num amax argmax argmin logical_not", special) + [special.clamp(-1, 1), special ** 0.5, 3 // special, special // -2, special.sort().values],
    "activations": lambda x, v: [f(x) for f in (F.relu6, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.gelu, F.elu, F.selu, F.softplus, F.leaky_relu, F.logsigmoid, F.glu)] + [F.gelu(x, approximate="tanh"), F.celu(x, 2.0), F.prelu(x, v)],
    "binary": lambda x, v, i, j: each("add sub mul div atan2 maximum minimum fmod remainder floor_divide", x, v) + each("add div fmod remainder floor_divide pow bitwise_and bitwise_xor bitwise_left_shift", i, j) + [i.div(j, rounding_mode="trunc"), x.add(i, alpha=3), 2 - x, 2 ** x, i * 0.5, i >> 1, x ** 3],
    "logic": lambda x, i, mask, scalar: each("eq ne lt le gt ge logical_and logical_or logical_xor", x, i) + [i > 0.5, mask + mask[0], mask * mask[0], ~mask, mask ^ mask[0], mask < mask[0], torch.where(mask, x, 0), x.masked_fill(mask, scalar), x.clamp(i, scalar), i.clamp(max=2)],
    "16 bits": lambda half, brain, x: [half * 0.1, brain + 1, half + x, brain.softmax(1), brain.sum(0), brain @ brain.T, half > 0.1, F.layer_norm(brain, [4]), x.bfloat16(), F.linear(half, half, half[:, 0]), F.rms_norm(brain, [4])],
    "reductions": lambda x, i, mask, scalar: each("sum mean prod amax amin max min argmax var std", x) + [i.sum(1), mask.sum(), x.mean((0, -1), True), x.prod(0), *x.max(1), *i.min(0, True), x.argmin(1, True), mask.any(), mask.all(1), x.var(1, correction=0), *torch.var_mean(x, 0), x.norm(dim=1), x.logsumexp(1), scalar.sum(0), mask.cumsum(1), x.cumprod(0), *x.sort(0, True), *x.topk(2), torch.cdist(x, x + 1, 1.0), torch.pdist(x)],
    "shapes": lambda x, v, i, image: [x.T.reshape(2, 6), x[1], x[:, -1], v[2], x[1:, ::2], x[5:], x[None].squeeze(), v.expand(2, 4), x.repeat(2, 1, 2), x.flip(0, 1), x.roll(1, 1), torch.cat([x, i, v[:0]]), torch.stack([x, x], 1), *x.split([1, 3], 1), *x.unbind(), x.tril(), x.triu(1), x.diagonal(1), x.unfold(1, 2, 1), x.view(torch.int32), F.pixel_shuffle(image, 2), x.repeat_interleave(2, 0)],
    "making": lambda x: [torch.arange(5), torch.arange(1, 2, 0.3), torch.arange(9, 2, -2, dtype=torch.int32), torch.linspace(0, 1, 5), torch.eye(3), torch.full_like(x, 2), x.new_zeros(2), torch.tensor([1, 2]) + 1, torch.ones(2, dtype=torch.bool)],
    "padding": lambda image: [F.pad(image, (1, 2, 0, 1), mode) for mode in ("reflect", "replicate", "circular")] + [F.pad(image, (-1, 2, 1, 0, 1, 1), value=2.5)],
    "indexing": lambda x, image, at, places, mask, v: [x[at], x[:, -at], x[at, at], image[:, at, at], image[:, at, :, at], image[:, places[:, :, None], at], x[mask], mask.nonzero(), F.embedding(places, x), x.index_select(1, at), x.gather(0, places), F.one_hot(at, 3), torch.bucketize(x, v.sort().values)],
    "assigning": lambda x, y, v, image, at, mask: [assigned(x, 1, v), assigned(x, (slice(None), slice(1, 3)), 0), assigned(x, (slice(None), slice(0, 4, 2)), y[:, :2]), assigned(x, mask, 1.0), assigned(image, (slice(None), at[:2], slice(None), at[:2]), image[0, 0, :, 0]), x.index_put((at,), v, True), x.index_add(0, at, y), x.masked_scatter(mask, y)],
    "scattering": lambda x, y, places: [x.scatter(0, places[:1], y), x.scatter(0, places, 2.0), x.scatter_add(0, places, y)] + [x.scatter_reduce(0, places, y, how, include_self=own) for how in ("sum", "prod", "mean", "amax", "amin") for own in (True, False)],
    "bags": lambda x, places, at: [F.embedding_bag(places.flatten(), x, at.sort().values, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")],
    "products": lambda x, y, v, image: [x @ v, v @ v, x @ y.T, image @ image.mT, torch.addmm(v, x.T, y, beta=2, alpha=0.5), torch.baddbmm(v[:1], image[0], image[1].mT), F.linear(x, y, v[:3]), F.linear(x, v), torch.einsum("ij,kj->ik", x, y), torch.outer(v, v)],
    "attention": lambda image, x, mask, volume: [sdpa(image, image, image), sdpa(image[:, :, :3], image, image, is_causal=True, scale=0.3), sdpa(image, image[:, :2], image[:, :2], enable_gqa=True), sdpa(x, x, x, mask[:, :3]), sdpa(x, x, x, mask[:, :1]), sdpa(x[None], x[None], x[None], x[:, :3]), sdpa(volume, volume, volume, volume[0, 0, :, :, :1] > 0)],
    "norms": lambda image, x, v: [*torch.native_layer_norm(x, [4], v, v, 1e-3), F.layer_norm(image, [7, 6]), F.rms_norm(x, [4], v), F.group_norm(image, 2, v, v), F.group_norm(x, 2), F.instance_norm(image), F.batch_norm(image, v, v.abs()), F.batch_norm(image, None, None, v, v, True), x.softmax(0), x.log_softmax(1), F.normalize(x), F.local_response_norm(image, 2)],
    "losses": lambda x, y, at: [F.cross_entropy(x, at), F.mse_loss(x, y), F.binary_cross_entropy_with_logits(x, y.sigmoid())],
    "convolutions": lambda image, w, v, volume: [F.conv2d(image, w, v, 2, 1, 1, 2), F.conv2d(image[0], w, padding="same", dilation=2, groups=2), F.conv1d(image[0, :, :2], w[:, :, 0]), F.conv3d(volume, w[..., None]), F.conv_transpose2d(image, w, v[:2], 2, 1, 1), F.fold(F.unfold(image, 2, padding=1), (7, 6), 2, padding=1)],
    "pools": lambda image, volume: [*F.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True), F.max_pool2d(image[0], 2, 2, 1, ceil_mode=True), F.max_pool1d(image[0], 2), F.max_pool3d(volume, 2), F.avg_pool2d(image, 3, 2, 1, True), F.avg_pool2d(image, 3, 2, 1, True, False), F.avg_pool2d(image, 2, divisor_override=3), F.avg_pool3d(volume, 2), F.adaptive_avg_pool2d(image, (3, 4)), F.adaptive_avg_pool2d(image, 1), F.adaptive_avg_pool3d(volume, 3), F.adaptive_max_pool2d(image, 1)],
    "resizing": lambda image: [F.interpolate(image[:1, :1], mode=mode, **how) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic") for how in ({"scale_factor": 2}, {"scale_factor": 1.7}, {"size": (5, 9)})] + [F.interpolate(image, (9, 4), mode="bilinear", align_corners=True), F.interpolate(image, (3, 4), mode="bilinear", antialias=True), F.interpolate(image, (3, 4), mode="bicubic", antialias=True), F.interpolate(image[0], 9, mode="linear")],
    "resizing by little": lambda image: [F.interpolate(image[:1, :1], None, (1.1, 2.1), mode, antialias=smooth) for mode, smooth in (("nearest", False), ("bilinear", False), ("bicubic", False), ("bicubic", True))],
    "sampling": lambda image: [F.grid_sample(image, image[..., :2], mode, padding, False) for mode, padding in (("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection"))],
    "numbers from data": lambda x, at, scalar: [x * at[0].item(), x + scalar.item()],
}
# fmt: on


SLOW = ["bags", "losses", "making", "resizing", "resizing by little", "sampling", "scattering"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in CASES]
)
def test_operators_match_eager(name):
    function = CASES[name]
    args = [INPUTS[key] for key in inspect.signature(function).parameters]
    main = relaxc.interpret(relaxc.from_torch(export(function, args)))["main"]
    assert_matches(run(main, args), function(*args))


@pytest.mark.parametrize(
    "function",
    [
        lambda v, at: F.embedding(at, v[:, None]),
        lambda v, at: v.index_select(0, at),
        lambda v, at: v.gather(0, at),
        lambda v, at: v.scatter(0, at, 1.0),
    ],
)
def test_a_negative_index_fails_as_in_eager_mode(function):
    args = INPUTS["v"], torch.tensor([1, -1])
    with pytest.raises((IndexError, RuntimeError)):
        function(*args)
    main = relaxc.interpret(relaxc.from_torch(export(function, args)))["main"]
    with pytest.raises(relaxc.Error, match="index"):
        run(main, args)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        lambda: torch.nn.GRU(4, 3, bias=False),
        lambda: torch.nn.RNN(4, 3, nonlinearity="relu"),
    ],
)
def test_recurrent_layers_are_loops(make):
    layer, args = make().eval(), [torch.randn(2, 5, 4)]
    module = relaxc.from_torch(export(layer, args))
    assert "def loop" in module.script()
    assert_matches(run(relaxc.interpret(module)["main"], args), layer(*args))
