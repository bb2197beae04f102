"""Each fast path that spans operators is taken where it should be, and not by its near misses."""

import pytest
from explained import explain, graph, leaves, only_step, operators, schedules, steps, weight

PICTURE = (1, 32, 32, 32)


def all_operators(module, **options):
    return [name for kernel in operators(module, **options) for name in kernel]


def test_convolutions_run_channels_last_between_two_transposes():
    module = graph(
        "R.nn.conv2d(R.nn.max_pool2d(R.nn.relu(R.nn.conv2d(x, w)), 2, 2), v)",
        x=PICTURE,
        w=weight(32, 32, 1, 1),
        v=weight(64, 32, 1, 1),
    )
    first, *between, last = all_operators(module)
    assert first == last == "permute_dims"
    assert between == ["conv2d", "relu", "max_pool2d", "conv2d"]
    assert schedules(leaves(steps(module))).count("product") == 2


def test_a_channels_last_convolution_needs_no_transpose():
    call = 'R.nn.conv2d(x, w, data_layout="NHWC", kernel_layout="HWIO")'
    assert operators(graph(call, x=PICTURE, w=weight(1, 1, 32, 32))) == [["conv2d"]]


def test_winograd_stores_transformed_weights():
    w = weight(32, 32, 3, 3)
    module = graph("R.nn.conv2d(x, w, padding=1)", x=PICTURE, w=w)
    assert "winograd" in all_operators(module)
    assert explain(module)["weight_bytes"] in (w.nbytes // 9 * 16, w.nbytes // 9 * 36)
    assert "winograd" not in all_operators(module, no_winograd=True)
    assert explain(module, no_winograd=True)["weight_bytes"] == w.nbytes


@pytest.mark.parametrize(
    "more, x, w",
    [
        ("strides=2", PICTURE, weight(32, 32, 3, 3)),
        ("dilation=2", PICTURE, weight(32, 32, 3, 3)),
        ("", PICTURE, weight(32, 32, 3, 5)),
        ("", PICTURE, (32, 32, 3, 3)),
        ("groups=32", PICTURE, weight(32, 1, 3, 3)),
        ("", (1, 3, 32, 32), weight(32, 3, 3, 3)),
        ("", (1, 32, 2, 2), weight(32, 32, 3, 3)),
        ("", (*PICTURE, "float64"), weight(32, 32, 3, 3, dtype="float64")),
    ],
    ids="strided dilated 3x5 variable depthwise few-channels tiny float64".split(),
)
def test_other_convolutions_are_direct(more, x, w):
    found = all_operators(graph(f"R.nn.conv2d(x, w, padding=1, {more})", x=x, w=w))
    assert "conv2d" in found and "winograd" not in found


HEADS = {"q": (4, 128, 32), "k": (4, 32, 128), "v": (4, 128, 32), "mask": (128, 128)}


@pytest.mark.parametrize("scores", ["R.matmul(q, k)", "R.matmul(q, k) * R.const(0.2) + mask"])
def test_attention_is_one_band_of_products(scores):
    module = graph(f"R.matmul(R.nn.softmax({scores}), v)", **HEADS)
    assert len(operators(module)) == 1
    band = only_step(module)
    assert schedules(band["nests"]) == ["product", "band", "product"]
    assert band["threads"] == "yes"


def test_attention_keeps_its_band_when_all_heads_share_long_keys():
    body = "R.matmul(R.nn.softmax(R.matmul(q, k)), v)"
    band = only_step(graph(body, q=(4, 900, 64), k=(64, 900), v=(900, 64)))
    assert schedules(band["nests"]) == ["product", "band", "product"]


def test_attention_keeps_its_band_when_queries_are_scaled_before_they_split_into_heads():
    q = "R.permute_dims(R.reshape((x + b) * R.const(0.2), (600, 4, 64)), (1, 0, 2))"
    body = f"R.matmul(R.nn.softmax(R.matmul({q}, k)), v)"
    module = graph(body, x=(600, 256), b=(256,), k=(4, 64, 600), v=(4, 600, 64))
    assert schedules(steps(module)[-1]["nests"]) == ["product", "band", "product"]


@pytest.mark.parametrize(
    "body",
    [
        "R.matmul(R.nn.softmax(R.matmul(q, k), axis=1), v)",
        "R.matmul(k, R.nn.softmax(R.matmul(q, k)))",
        "R.matmul(R.nn.relu(R.matmul(q, k)), v)",
        "p = R.nn.softmax(R.matmul(q, k)); (R.matmul(p, v), p)",
    ],
    ids=["down-columns", "on-the-right", "no-softmax", "scores-are-returned"],
)
def test_what_is_not_attention_keeps_its_products_apart(body):
    assert [k.count("matmul") for k in operators(graph(body, **HEADS)) if "matmul" in k] == [1, 1]


@pytest.mark.parametrize(
    "other, b, products",
    [("x", weight(32, 32), 1), ("y", weight(32, 32), 2), ("x", (32, 32), 2)],
    ids=["shared", "two-inputs", "variable"],
)
def test_products_of_one_input_and_two_weights_merge(other, b, products):
    body = f"R.nn.relu(R.matmul(x, a)) * R.matmul({other}, b)"
    module = graph(body, x=(64, 32), y=(64, 32), a=weight(32, 32), b=b)
    assert all_operators(module).count("matmul") == products


@pytest.mark.parametrize(
    "source, mean, folds",
    [("y", weight(32), True), ("R.nn.relu(y)", weight(32), False), ("y", (32,), False)],
    ids=["direct", "after-relu", "variable"],
)
def test_a_batch_norm_folds_into_its_convolution(source, mean, folds):
    w, gamma = weight(32, 32, 1, 1), weight(32)
    module = graph(
        f"y = R.nn.conv2d(x, w); R.nn.batch_norm({source}, g, b, m, v, axis=1, training=False)[0]",
        **{"x": PICTURE, "w": w, "g": gamma, "b": weight(32), "m": mean, "v": weight(32)},
    )
    assert (set(all_operators(module)) == {"permute_dims", "conv2d", "add"}) == folds
    assert (explain(module)["weight_bytes"] == w.nbytes + gamma.nbytes) == folds


@pytest.mark.parametrize(
    "body, expected",
    [
        ("R.nn.relu(R.matmul(x, w) + x)", [["matmul", "add", "relu"]]),
        ("R.tanh(R.exp(x) + x)", [["exp", "add", "tanh"]]),
        ("x / R.sqrt(R.sum(x, axis=1, keepdims=True))", [["sum", "sqrt", "divide"]]),
        ("y = R.matmul(x, w); (y, R.nn.relu(y))", [["matmul"], ["relu"]]),
        ("R.permute_dims(R.matmul(x, w))", [["matmul"], ["permute_dims"]]),
        ("R.exp(R.cumsum(x, axis=1))", [["cumsum"], ["exp"]]),
    ],
)
def test_fusion(body, expected):
    assert operators(graph(body, x=(64, 64), w=weight(64, 64))) == expected


@pytest.mark.parametrize(
    "call, kernels",
    [
        ("R.reshape(y, (32, 128))", 0),
        ("R.flatten(y)", 0),
        ("R.expand_dims(y, 1)", 0),
        ("R.permute_dims(y)", 1),
        ("R.strided_slice(y, [1], [0], [32])", 1),
    ],
)
def test_a_copy_in_order_is_a_view(call, kernels):
    assert len(operators(graph(f"y = R.cumsum(x, axis=1); {call}", x=(64, 64)))) == 1 + kernels


@pytest.mark.parametrize("result, copies", [("joined", 0), ("(joined, p)", 1)])
def test_products_write_into_their_concatenation(result, copies):
    module = graph(
        f"p = R.matmul(x, a); joined = R.concat((p, R.matmul(y, b)), axis=1); {result}",
        **{"x": (64, 32), "y": (64, 32), "a": weight(32, 32), "b": weight(32, 32)},
    )
    assert len(operators(module)) == 1 + copies
    assert sorted(schedules(steps(module))) == ["loops"] * copies + ["product"] * 2


def test_work_on_weights_is_done_at_build_time():
    w = weight(128, 256)
    module = graph("x + R.exp(R.permute_dims(w))", x=(256, 128), w=w)
    assert operators(module) == [["add"]]
    assert explain(module)["weight_bytes"] == w.nbytes
