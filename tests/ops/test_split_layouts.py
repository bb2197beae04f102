"""Operators in split layouts such as NCHW4c, and ConvertLayout to them, against NumPy."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import relaxc

BLOCKED = {"relax.nn.conv2d": ["NCHW4c", "OIHW2i4o"]}


@pytest.fixture(params=[relaxc.interpret, relaxc.build], ids=["interpreted", "built"])
def load(request):
    return request.param


def numbers(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


def stored(x, letters, layout):
    """`x`, whose axes are `letters`, as `layout` holds it."""
    names = list(letters)
    for size, letter in re.findall(r"(\d+)([a-z])", layout):
        at, size = names.index(letter.upper()), int(size)
        x = np.pad(x, [(0, -n % size if i == at else 0) for i, n in enumerate(x.shape)])
        x = x.reshape(*x.shape[:at], -1, size, *x.shape[at + 1 :])
        names.insert(at + 1, letter)
    return np.ascontiguousarray(x.transpose([names.index(c) for c in layout if c.isalpha()]))


def convolve(x, w, groups=1):
    space = "uvw"[: x.ndim - 2], "pqr"[: x.ndim - 2]
    windows = sliding_window_view(x, w.shape[2:], range(2, x.ndim))
    formula = "nc{0}{1},oc{1}->no{0}".format(*space)
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum(formula, *pair) for pair in pairs], 1)


def convolve_transposed(x, w):
    padded = np.pad(x, [(0, 0)] * 2 + [(n - 1, n - 1) for n in w.shape[2:]])
    return convolve(padded, np.flip(w.swapaxes(0, 1), range(2, w.ndim)))


def quarters(x):
    return sliding_window_view(x, (2, 2), (2, 3))[:, :, ::2, ::2]


def program(*lines, **shapes):
    """The last line is the result. A shape of None leaves the rank unknown."""
    params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
    body = "".join(f"        {line}\n" for line in (*lines[:-1], f"z = {lines[-1]}", "R.output(z)"))
    return relaxc.parse(
        f"@R.function\ndef main({params}):\n    with R.dataflow():\n{body}    return z"
    )


@pytest.mark.parametrize(
    "operator, data, kernel, out, groups",
    [
        ("conv1d", "NCW4c", "OIW", "NWC", 1),
        ("conv2d", "NCHW4c", "OIHW4i2o", "NCHW2c", 1),
        ("conv2d", "NCHW", "OIHW2o", "NCHW", 1),
        ("conv2d", "NHWC", "HWIO", "NCHW4c", 1),  # the last block is half empty
        ("conv2d", "N2n4cHWC", "2iOHWI", "NCHW2w3c", 2),
        ("conv3d", "NCDHW2h8c", "OIDHW3o", "NDHWC6c", 1),
        ("conv2d_transpose", "NCHW4c", "IOHW2i3o", "NHWC2c", 1),
    ],
)
def test_a_convolution(load, operator, data, kernel, out, groups):
    space = "DHW"[3 - int(operator[4]) :]
    x, w = numbers(2, 8, *[4] * len(space)), numbers(6, 8 // groups, *[3] * len(space))
    transposed = operator.endswith("transpose")
    expected = convolve_transposed(x, w.swapaxes(0, 1)) if transposed else convolve(x, w, groups)
    x, w = stored(x, "NC" + space, data), stored(w, "OI" + space, kernel)
    layouts = f"data_layout='{data}', kernel_layout='{kernel}', out_layout='{out}'"
    module = program(f"R.nn.{operator}(x, w, groups={groups}, {layouts})", x=x.shape, w=w.shape)
    expected = stored(expected, "NC" + space, out)
    assert f"-> R.Tensor({expected.shape}" in module.script()
    np.testing.assert_array_equal(load(module)["main"](x, w), expected, strict=True)


def test_sizes_that_only_a_call_knows(load):
    call = "R.nn.conv2d(x, w, data_layout='NCHW4c', kernel_layout='OIHW4i')"
    model = load(program(call, x=("n", "c", 4, "m", "block"), w=("o", "c", 3, 3, 4)))["main"]
    x, w = numbers(2, 8, 4, 5), numbers(5, 8, 3, 3)
    inputs = stored(x, "NCHW", "NCHW4c"), stored(w, "OIHW", "OIHW4i")
    np.testing.assert_array_equal(model(*inputs), stored(convolve(x, w), "NCHW", "NCHW4c"))
    with pytest.raises(relaxc.Error):
        model(inputs[0][..., :2].copy(), inputs[1])


POOLS = {
    "nn.max_pool2d(x, 2, 2": lambda x: quarters(x).max((4, 5)),
    "nn.avg_pool2d(x, 2, 2": lambda x: quarters(x).mean((4, 5)),
    "nn.adaptive_avg_pool2d(x, (2, 3)": lambda x: quarters(x).mean((4, 5)),
}


@pytest.mark.parametrize("call", POOLS)
@pytest.mark.parametrize(
    "data, out",
    [("NCHW4c", "NHWC4c"), ("NCHW4c", "NCHW2c"), ("NHWC", "NCHW3c"), ("NCHW2h", "NCHW2h")],
)
def test_a_pool(load, call, data, out):
    plain = numbers(2, 8, 4, 6)
    x = stored(plain, "NCHW", data)
    model = load(program(f"R.{call}, layout='{data}', out_layout='{out}')", x=x.shape))["main"]
    np.testing.assert_array_equal(model(x), stored(POOLS[call](plain), "NCHW", out), strict=True)


@pytest.mark.parametrize("layout", ["NCHW4c", "NHWC3w2c"])
def test_a_resize(load, layout):
    plain = numbers(2, 8, 4, 6)
    x = stored(plain, "NCHW", layout)
    call = f"R.image.resize2d(x, (8, 12), layout='{layout}', method='nearest_neighbor')"
    expected = stored(plain.repeat(2, 2).repeat(2, 3), "NCHW", layout)
    np.testing.assert_array_equal(load(program(call, x=x.shape))["main"](x), expected, strict=True)


@pytest.mark.parametrize(
    "layout, message",
    [
        ("NCHW8c", "a block of 'NCHW8c'"),
        ("NCHW", "must have 4 dimensions, not 5"),
        *[(text, "is not a layout") for text in ("NCHW4x", "NCHW4C", "NCHW0c", "NCHWc4")],
        ("NCHW99999999999999999999c", "is not a layout"),
        ("NCHX4c", "must be an ordering of"),
    ],
)
def test_a_layout_that_does_not_suit(layout, message):
    with pytest.raises(relaxc.Error, match=message):
        program(f"R.nn.conv2d(x, w, data_layout='{layout}')", x=(1, 2, 4, 4, 4), w=(4, 8, 3, 3))


# ---- ConvertLayout ----

B = numbers(1, 8, 1, 1)


def softmax(y, axis):
    powers = np.exp(y - y.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


# What follows a convolution, its value, and whether it reads the convolution's blocks.
FOLLOWERS = [
    ("R.add(b, y)", lambda y: B + y, True),
    ("R.add(y, R.sum(b, 1, keepdims=True))", lambda y: y + B.sum(), False),
    ("R.add(y, R.sum(y, 0))", lambda y: y + y.sum(0), True),
    ("R.nn.max_pool2d(y, 2, 2)", lambda y: quarters(y).max((4, 5)), True),
    ("R.sum(y, [0, -1])", lambda y: y.sum((0, -1)), True),
    ("R.max(y, [1, 2])", lambda y: y.max((1, 2)), True),
    ("R.max(y, 1, keepdims=True)", lambda y: y.max(1, keepdims=True), False),
    ("R.nn.softmax(y, -1)", lambda y: softmax(y, -1), True),
    ("R.nn.softmax(y, 1)", lambda y: softmax(y, 1), False),
    ("R.flip(y, -3)", lambda y: y[:, ::-1], False),
    ("R.concat((y, y), 1)", lambda y: np.concatenate((y, y), 1), True),
    ("R.split(y, [4], 1)[1]", lambda y: y[:, 4:], True),
    ("R.split(y, 2, 1)[1]", lambda y: y[:, 4:], True),
    ("R.split(y, [2], 1)[1]", lambda y: y[:, 2:], False),
    ("R.split(y, 4, 1)[1]", lambda y: y[:, 2:4], False),
    ("R.strided_slice(y, [1], [1], [5])", lambda y: y[:, 1:5], False),
    ("R.strided_slice(y, [2], [1], [3])", lambda y: y[:, :, 1:3], True),
    ("R.tile(y, (2, 1, 1))", lambda y: np.tile(y, (2, 1, 1)), False),
    ("R.nn.conv2d(y, b)", lambda y: convolve(y, B), False),
    ("R.nn.conv2d(y, R.tile(b, (4, 1, 1, 1)))", lambda y: convolve(y, B.repeat(4, 0)), True),
]


@pytest.mark.parametrize("call, expected, in_blocks", FOLLOWERS, ids=[row[0] for row in FOLLOWERS])
def test_blocks_are_carried_only_where_that_is_right(call, expected, in_blocks):
    x, w = numbers(2, 4, 6, 6), numbers(8, 4, 3, 3)
    module = program("y = R.nn.conv2d(x, w)", call, x=("n", 4, 6, 6), w=w.shape, b=B.shape)
    module = relaxc.transform.ConvertLayout(BLOCKED)(module)
    assert 'kernel_layout="OIHW2i4o"' in module.script()
    assert ("R.layout_transform(y," not in module.script()) == in_blocks
    found = relaxc.interpret(module)["main"](x, w, B)
    np.testing.assert_allclose(found, expected(convolve(x, w)), rtol=1e-5, atol=1e-30, strict=True)


def test_one_size_of_block_is_converted_to_another(load):
    x, w = numbers(1, 8, 6, 6), numbers(8, 8, 3, 3)
    module = program("R.nn.conv2d(R.nn.relu(R.nn.conv2d(x, w)), w)", x=x.shape, w=w.shape)
    module = relaxc.transform.ConvertLayout({"relax.nn.conv2d": ["NCHW2c", "OIHW8o", "NHWC4c"]})(
        module
    )
    assert module.script().count('out_layout="NHWC4c"') == 2
    expected = convolve(np.maximum(convolve(x, w), 0), w)
    np.testing.assert_allclose(load(module)["main"](x, w), expected, atol=1e-2)


@pytest.mark.parametrize(
    "call, x, w",
    [
        ("R.nn.conv2d(x, w)", (1, 6, 4, 4), (8, 6, 3, 3)),
        ("R.nn.conv2d(x, w)", (1, "c", 4, 4), (8, "c", 3, 3)),
        ("R.nn.conv2d(x, w)", (1, 4, 4, 4), None),
        ("R.nn.conv2d(x, w, data_layout='NCHW2c')", (1, 2, 4, 4, 2), (8, 4, 3, 3)),
    ],
)
def test_a_convolution_that_blocks_do_not_suit_stays(call, x, w):
    module = program(call, x=x, w=w)
    assert relaxc.transform.ConvertLayout(BLOCKED)(module).script() == module.script()


@pytest.mark.parametrize("layout", ["NHWC", "NCHW4c"])
def test_a_pool_takes_the_layout_that_is_asked_for(layout):
    x = numbers(2, 8, 4, 6)
    module = program("R.nn.max_pool2d(x, 2, 2)", x=x.shape)
    module = relaxc.transform.ConvertLayout({"relax.nn.max_pool2d": [layout]})(module)
    assert f'out_layout="{layout}"' in module.script()
    np.testing.assert_array_equal(relaxc.interpret(module)["main"](x), quarters(x).max((4, 5)))


@pytest.mark.parametrize("layout, carried", [("NHWC", True), ("CNHW", False), ("NCHW4c", False)])
def test_a_scatter_is_converted_only_if_its_indexed_axes_stay_first(layout, carried):
    x, w = numbers(2, 4, 6, 6), numbers(8, 4, 3, 3)
    scatter = "R.scatter_nd(y, R.const([[1], [0]], 'int64'), y)"
    module = program("y = R.nn.conv2d(x, w)", scatter, x=x.shape, w=w.shape)
    module = relaxc.transform.ConvertLayout({"relax.nn.conv2d": [layout, "OIHW"]})(module)
    assert ("R.scatter_nd(y," in module.script()) == carried
    np.testing.assert_array_equal(relaxc.interpret(module)["main"](x, w), convolve(x, w)[::-1])


def test_a_pool_that_changes_nothing_keeps_a_shape_variable():
    module = relaxc.parse("""
@R.function
def main(s: R.Shape(ndim=4), x: R.Tensor(ndim=4, dtype="float32")):
    y = R.reshape(x, s)
    kept = R.nn.adaptive_avg_pool2d(y)
    moved = R.nn.adaptive_avg_pool2d(y, out_layout="NHWC")
    return kept, moved
""")
    assert "kept: R.Tensor(s," in module.script()
    assert "moved: R.Tensor(s," not in module.script()


@pytest.mark.parametrize("axes, kept", [([0], np.s_[0]), ([0, 2], np.s_[0]), ([1], np.s_[:])])
def test_a_squeeze_that_keeps_a_named_axis_survives_conversion(axes, kept):
    x, w = numbers(1, 4, 6, 6), numbers(8, 4, 3, 3)
    module = program(f"R.squeeze(R.nn.conv2d(x, w), {axes})", x=x.shape, w=w.shape)
    module = relaxc.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})(module)
    found = relaxc.interpret(module)["main"](x, w)
    np.testing.assert_array_equal(found, convolve(x, w)[kept], strict=True)
