"""Attention over a cache: the schedule that it gets from each spelling, and its results."""

import numpy as np
import pytest
from explained import explain, graph, lower

import relaxc

HIDDEN = np.finfo("float32").min


def attention_steps(module):
    steps = [step for kernel in explain(module)["kernels"] for step in kernel["steps"]]
    return [step for step in steps if step["schedule"] == "attention"]


def reference(q, k, v, bias, cap=None):
    """All are [batch, head, position, feature]."""
    k, v = (np.repeat(each.astype("float64"), q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    scores = ((np.tanh(scores / cap) * cap if cap else scores) + bias).astype("float32")
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return powers / powers.sum(3, keepdims=True) @ v


def normal(rng, *shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("heads", "shared", "depth", "features", "dtype", "window"),
    [(9, 3, 64, 64, "float16", None), (4, 1, 20, 44, "float32", 50), (2, 2, 8, 3, "float32", None)],
)
def test_the_operator_over_a_cache(heads, shared, depth, features, dtype, window):
    module = graph(
        "keys = R.astype(k, 'float32'); values = R.astype(v, 'float32'); "
        f"R.nn.attention(q, keys, values, causal_mask='BottomRight', window_size={window})",
        q=(2, "n", heads, depth),
        k=(2, "m", shared, depth, dtype),
        v=(2, "m", shared, features, dtype),
    )
    [step] = attention_steps(module)
    assert step["heads"].startswith(f"{heads // shared} for each pass")
    assert step["keys"] == f"{dtype}, only those that the mask shows"
    built, rng = relaxc.build(module)["main"], np.random.default_rng(0)
    for n, m in [(1, 1), (1, 3), (1, 130), (1, 2100), (5, 700), (37, 37), (150, 333), (0, 4)]:
        q = normal(rng, 2, n, heads, depth)
        k, v = (normal(rng, 2, m, shared, size, dtype=dtype) for size in (depth, features))
        behind = np.arange(n)[:, None] + m - n - np.arange(m)
        bias = np.where((behind >= 0) & (behind < (window or m)), 0, -np.inf)
        expected = reference(*(each.swapaxes(1, 2) for each in (q, k, v)), bias)
        np.testing.assert_allclose(built(q, k, v).swapaxes(1, 2), expected, atol=2e-5)


def test_a_decoding_step_fetches_keys_into_the_first_cache():
    module = graph("R.nn.attention(q, k, v)", q=(1, 1, 4, 64), k=(1, "m", 2, 64), v=(1, "m", 2, 64))
    assert "prefetch_near" in lower(module).script()


SPELLED_OUT = (
    "wide_k = R.repeat(k, 2, 1); wide_v = R.repeat(v, 2, 1); "
    "turned = R.permute_dims(wide_k, [0, 1, 3, 2]); dots = R.matmul(q, turned); "
    "small = R.multiply(dots, R.const(0.25 / 3)); bent = R.tanh(small); "
    "capped = R.multiply(bent, R.const(3.0)); scores = R.add(capped, bias); "
    "weights = R.nn.softmax(scores); R.matmul(weights, wide_v)"
)
SHAPES = {
    "q": (1, 4, "n", 16),
    "k": (1, 2, "m", 16),
    "v": (1, 2, "m", 16),
    "bias": (1, 1, "n", "m"),
}


def test_any_mask_gives_what_the_whole_softmax_does():
    module = graph(SPELLED_OUT, **SHAPES)
    assert attention_steps(module)
    built, rng = relaxc.build(module)["main"], np.random.default_rng(1)
    for n, m in [(7, 600), (3, 0), (40, 9)] * 4:
        q, k, v = normal(rng, 1, 4, n, 16), normal(rng, 1, 2, m, 16), normal(rng, 1, 2, m, 16)
        # Each row sees a stretch with holes in it. Some see nothing, and give NaN or a mean.
        first, last = np.sort(rng.integers(0, m + 1, (2, n, 1)), 0)
        seen = (np.arange(m) >= first) & (np.arange(m) < last) & (rng.random((n, m)) < 0.7)
        seen &= rng.random((n, 1)) < 0.8
        bias = np.where(seen, normal(rng, n, m), rng.choice([HIDDEN, -np.inf], (n, 1)))
        bias = bias.astype("float32")[None, None]
        np.testing.assert_allclose(built(q, k, v, bias), reference(q, k, v, bias, 3), atol=2e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("R.nn.softmax(scores)", "R.nn.softmax(scores, 2)"),
        ("R.nn.softmax(scores)", "R.nn.log_softmax(scores)"),
        ("R.matmul(weights,", "squares = R.multiply(weights, weights); R.matmul(squares,"),
    ],
)
def test_near_misses_are_left_alone(old, new):
    module = graph(SPELLED_OUT.replace(old, new), **SHAPES)
    assert not attention_steps(module)


def test_an_encoder_keeps_its_packed_tiles():
    shape = (1, "n", 4, 32)
    assert not attention_steps(graph("R.nn.attention(q, k, v)", q=shape, k=shape, v=shape))
