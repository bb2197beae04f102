"""The fast paths of 8-bit convolutional networks: where they are taken, and that they are exact."""

import numpy as np
import pytest
from explained import explain, graph, leaves, lower, operators, steps

import relaxc

VNNI = "x86-64-v4-vnni"
RANDOM = np.random.default_rng(0)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max + 1, shape, dtype)


def convolution(x, w, *after, **attributes):
    """Of channels-last data of the shape and type of `x`, and then of what follows its result y."""
    spelt = "".join(f", {name}={value}" for name, value in attributes.items())
    call = f'R.nn.conv2d(x, w, data_layout="NHWC", out_dtype="int32"{spelt})'
    body = "; ".join([f"y = {call}", *after]) if after else call
    return graph(body, x=(*x.shape, x.dtype.name), w=w)


def convolved(x, w, padding=0, groups=1):
    x = np.pad(x.astype("float64"), [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (1, 2))
    parts = zip(np.split(windows, groups, 3), np.split(w, groups), strict=True)
    return np.concatenate([np.tensordot(a, b, ([3, 4, 5], [1, 2, 3])) for a, b in parts], 3)


def takes_winograd(module, **options):
    return any("winograd" in kernel for kernel in operators(module, **options))


def assert_exact(module, x, expected, **options):
    np.testing.assert_array_equal(relaxc.build(module, **options)["main"](x), expected)


# ---- Winograd's method. ----

WITHOUT_DOTS = "generic"


@pytest.mark.parametrize(
    ("dtype", "side", "inputs", "outputs", "padding", "groups"),
    [("uint8", 23, 33, 35, 1, 1), ("int8", 18, 64, 80, 0, 2), ("uint8", 6, 40, 32, 2, 1)],
)
def test_winograd_is_exact_for_bytes(dtype, side, inputs, outputs, padding, groups):
    x, w = codes(dtype, 2, side, side + 1, inputs), codes("int8", outputs, inputs // groups, 3, 3)
    module = convolution(x, w, padding=padding, groups=groups)
    assert takes_winograd(module) and takes_winograd(module, target=WITHOUT_DOTS)
    assert_exact(module, x, convolved(x, w, padding, groups), target=WITHOUT_DOTS)


@pytest.mark.parametrize(("inputs", "size"), [(112, 6), (116, 4), (1820, 4), (1824, 3)])
def test_winograd_takes_the_largest_tile_that_cannot_overflow(inputs, size):
    x = np.full((1, 18, 18, inputs), 255, "uint8")
    x[:, 9:] *= RANDOM.integers(0, 2, x[:, 9:].shape, "uint8")
    w = codes("int8", 32, inputs, 3, 3)
    w[5], w[6] = -128, 127
    module = convolution(x, w)
    stored = explain(module)["weight_bytes"] / (32 * inputs)
    assert stored == pytest.approx(9 if size == 3 else 2 * size * size, rel=0.02)
    assert_exact(module, x, convolved(x, w), target=WITHOUT_DOTS)


def test_weights_of_both_signs_leave_room_for_large_tiles():
    x, w = codes("uint8", 1, 18, 18, 256), codes("int8", 32, 256, 3, 3)
    assert explain(convolution(x, w))["weight_bytes"] == 8 * w.nbytes


@pytest.mark.parametrize(
    ("target", "side", "channels", "taken"),
    [
        (VNNI, 56, 64, True),
        (VNNI, 28, 64, False),
        (VNNI, 56, 32, False),
        ("x86-64-v3", 14, 32, True),
        ("x86-64-v3", 56, 16, False),
        ("aarch64-i8mm", 56, 64, False),
    ],
)
def test_winograd_must_beat_the_dot_instruction(target, side, channels, taken):
    x, w = codes("uint8", 1, side, side, channels), codes("int8", channels, channels, 3, 3)
    module = convolution(x, w, padding=1)
    assert takes_winograd(module, target=target) == taken
    if target == VNNI and taken:
        assert_exact(module, x, convolved(x, w, 1))


# ---- Depthwise layers and epilogues. ----


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("channels", [32, 37])
def test_a_depthwise_layer_widens_its_bytes_as_it_reads_them(dtype, channels):
    x, w = codes(dtype, 1, 11, 19, channels), codes("int8", channels, 1, 3, 3)
    module = convolution(x, w, padding=1, groups=channels)
    assert [step["nest"] for step in leaves(steps(module))] == ["conv"]
    assert_exact(module, x, convolved(x, w, 1, channels))


def test_bytes_that_are_read_across_are_widened_first():
    module = graph(
        'R.matmul(R.astype(x, "float32"), y)', x=(64, 64, "uint8"), y=np.ones((64, 64), "float32")
    )
    assert len(leaves(steps(module))) == 2


def quantized(value, zero=7):
    how = f'R.const(1.0, "float32"), R.const({zero}, "uint8"), out_dtype="uint8"'
    return f"R.quantize({value}, {how})"


SCALED = 'R.astype(y, "float32") * R.const(0.002, "float32")'


@pytest.mark.parametrize("target", ["x86-64-v3", VNNI])
@pytest.mark.parametrize(
    ("after", "place"),
    [
        ([quantized(SCALED)], "in registers"),
        ([quantized(f"R.exp(R.erf({SCALED}))")], "in the cache"),
    ],
)
def test_tiles_requantize(target, after, place):
    x, w = codes("uint8", 1, 9, 9, 32), codes("int8", 192, 32, 1, 1)
    module = convolution(x, w, *after)
    assert leaves(steps(module, target=target))[-1]["epilogue"] == place
    if place == "in registers" and target == VNNI:
        scaled = convolved(x, w).astype("float32") * np.float32(0.002)
        assert_exact(module, x, np.clip(np.rint(scaled) + 7, 0, 255))


def test_layers_with_other_scales_share_their_tiles():
    x, weights = codes("uint8", 48, 48), {name: codes("int8", 48, 48) for name in "vw"}
    body, expected = [], x
    for source, name, scale, zero in ("x", "v", 0.002, 7), ("after_v", "w", 0.003, 130):
        sums = f'R.astype(R.matmul({source}, {name}, out_dtype="int32"), "float32")'
        body.append(f"after_{name} = " + quantized(f'{sums} * R.const({scale}, "float32")', zero))
        scaled = (expected.astype("int32") @ weights[name]).astype("float32") * np.float32(scale)
        expected = np.clip(np.rint(scaled) + zero, 0, 255)
    module = graph("; ".join([*body, "after_w"]), x=(*x.shape, "uint8"), **weights)
    assert lower(module).script().count("def tiles_") == 1
    assert_exact(module, x, expected)


# ---- Putting channels last. ----


def moved(x, widths):
    """A module that puts the channels last and pads the result, and what it should give."""
    body = f"R.nn.pad(R.permute_dims(x, (0, 2, 3, 1)), {np.ravel(widths).tolist()}, pad_value=99)"
    expected = np.pad(x.transpose(0, 2, 3, 1), widths, constant_values=99)
    return graph(body, x=(*x.shape, x.dtype.name)), expected


@pytest.mark.parametrize("target", ["native", "generic"])
@pytest.mark.parametrize(
    ("dtype", "channels", "more", "width", "path"),
    [
        ("uint8", 3, 1, 53, "words"),
        ("int8", 1, 3, 18, "words"),
        ("uint8", 4, 0, 1, "words"),
        ("int16", 3, 1, 20, "loops"),
        ("uint8", 3, 0, 20, "loops"),
        ("uint8", 67, 1, 9, "transpose"),
        ("int8", 19, 0, 37, "transpose"),
    ],
)
def test_bytes_are_not_moved_one_by_one(target, dtype, channels, more, width, path):
    x = codes(dtype, 2, channels, 5, width)
    module, expected = moved(x, [(0, 0), (1, 2), (2, 1), (0, more)])
    step = leaves(steps(module, target=VNNI))[-1]
    assert ("words" if "stores" in step else step["schedule"]) == path
    assert_exact(module, x, expected, target=target)


def test_a_stem_that_is_widened_still_stores_words():
    body = (
        "t = R.nn.pad(R.permute_dims(x, (0, 2, 3, 1)), (0, 0, 1, 1, 1, 1, 0, 1)); "
        'R.nn.conv2d(t, w, data_layout="NHWC", out_dtype="int32")'
    )
    pad, widened, _ = steps(graph(body, x=(1, 3, 40, 40, "uint8"), w=codes("int8", 16, 4, 3, 3)))
    assert "stores" in pad and widened["vectors"] == "16 lanes"


@pytest.mark.parametrize("length", [7, 13, 16, 37, 1029])
@pytest.mark.parametrize(("dtype", "lanes"), [("int16", 16), ("int32", 8)])
def test_small_integers_take_more_lanes_and_no_masks(dtype, lanes, length):
    x = codes("uint8", 3, length + 1)
    body = f'y = R.astype(R.strided_slice(x, [1], [1], [{length + 1}]), "{dtype}"); y * y'
    module = graph(body, x=(*x.shape, "uint8"))
    assert steps(module)[0]["vectors"] == f"{lanes if length >= 16 else 8} lanes"
    assert ("masked_load" in lower(module).script()) == (length < 8)
    assert_exact(module, x, x[:, 1:].astype(dtype) ** 2, target=WITHOUT_DOTS)


def test_the_interpreter_runs_what_is_scheduled():
    x = codes("uint8", 1, 3, 3, 9)
    cases = [(x, *moved(x, [(0, 0), (1, 0), (1, 1), (0, 1)]))]
    x = codes("int8", 1, 11, 2, 5)
    cases.append((x, *moved(x, [(0, 0), (0, 0), (1, 1), (0, 1)])))
    x, w = codes("uint8", 1, 8, 8, 32), codes("int8", 32, 32, 3, 3)
    cases.append((x, convolution(x, w, padding=1), convolved(x, w, 1)))
    assert takes_winograd(cases[-1][1])
    for x, module, expected in cases:
        scheduled = relaxc.parse(lower(module).script())
        np.testing.assert_array_equal(relaxc.interpret(scheduled)["main"](x), expected)
