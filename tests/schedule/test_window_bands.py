"""A depthwise layer goes through its rows together with the products on either side of it."""

import numpy as np
import pytest
from explained import graph, leaves, schedules, steps
from native import assert_close

import relaxc

RANDOM = np.random.default_rng(0)
LAYOUTS = 'data_layout="NHWC", kernel_layout="HWIO"'


def normal(*shape):
    return RANDOM.standard_normal(shape, "float32")


def block(shape, size=3, stride=1, dilation=1, padding=(1, 1, 1, 1), result="z"):
    """Expand to 40 channels, depthwise and project; and the same in NumPy."""
    w = {"a": normal(1, 1, shape[-1], 40), "d": normal(size, size, 1, 40), "p": normal(1, 1, 40, 8)}
    window = f"strides={stride}, dilation={dilation}, padding={padding}, groups=40"
    body = (
        f"e = R.nn.relu(R.nn.conv2d(x, a, {LAYOUTS})); "
        f"y = R.nn.relu(R.nn.conv2d(e, d, {window}, {LAYOUTS})); "
        f"z = R.nn.conv2d(y, p, {LAYOUTS}); {result}"
    )

    def expected(x):
        widths = [(0, 0), padding[0::2], padding[1::2], (0, 0)]
        e, span = np.pad(np.maximum(x @ w["a"][0, 0], 0), widths), (size - 1) * dilation + 1
        windows = np.lib.stride_tricks.sliding_window_view(e, (span, span), (1, 2))
        taps = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
        return np.maximum(np.einsum("nyxcij,ijc->nyxc", taps, w["d"][:, :, 0]), 0) @ w["p"][0, 0]

    return graph(body, x=shape, **w), expected


def bands(module):
    return [schedules(leaves([step])) for step in steps(module) if step["schedule"] == "band"]


@pytest.mark.parametrize(
    ("shape", "window", "members"),
    [
        ((1, 131, 61, 5), {}, 3),
        (("n", 131, 61, 5), {"stride": 2, "padding": (0, 0, 1, 1)}, 2),
        ((2, 211, 33, 8), {"size": 5, "padding": (2, 2, 2, 2)}, 3),
        ((1, 211, 37, 8), {"dilation": 2, "padding": (40, 0, 45, 3)}, 3),  # slices of just padding
        ((1, 211, 37, 8), {"size": 2, "stride": 3, "padding": (0, 0, 0, 0)}, 2),  # rows are skipped
    ],
)
def test_slices_compute_the_rows_that_their_windows_reach(shape, window, members):
    module, expected = block(shape, **window)
    assert bands(module) == [["product", "loops", "product"][:members]]
    x = normal(*(3 if n == "n" else n for n in shape))
    assert_close(relaxc.build(module, threads=2)["main"](x), expected(x))


@pytest.mark.parametrize(
    ("shape", "result", "found"),
    [
        ((1, 28, 28, 8), "z", []),  # it all stays in the cache
        ((1, 131, 61, 96), "z", [["loops", "product"]]),  # repeating rows would cost too much
        ((1, 131, 61, 5), "(z, e)", [["loops", "product"]]),  # all rows are needed at once
        ((1, 9, 3000, 5), "z", []),  # no slice fits in the cache
    ],
)
def test_near_misses(shape, result, found):
    assert bands(block(shape, result=result)[0]) == found
