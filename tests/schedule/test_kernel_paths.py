"""Each fast path within a kernel is taken where it should be, and not by its near misses."""

import json
import re

import pytest
from explained import (
    TARGET,
    explain,
    graph,
    leaves,
    lower,
    only_step,
    schedules,
    steps,
    weight,
)
from native import DIGITS

SQUARE = (512, 512)


def nests(module):
    return [step["nest"] for step in leaves(steps(module))]


# ---- Inlining and bands. ----


@pytest.mark.parametrize(
    "body, expected",
    [
        ("R.sum(R.exp(x), axis=1)", ["sum"]),
        ("R.negative(row) + x", ["add"]),
        ("R.exp(row) + x", ["exp", "add"]),  # it would be computed for each row
    ],
)
def test_forward_inlining(body, expected):
    assert nests(graph(body, x=SQUARE, row=(512,))) == expected


@pytest.mark.parametrize(
    "body, expected",
    [
        ("R.sqrt(R.sum(x, axis=1))", ["sum"]),
        ("R.nn.relu(R.matmul(x, x))", ["matmul"]),
        ("x - R.sum(x, axis=1, keepdims=True)", ["sum", "subtract"]),  # each sum is read often
    ],
)
def test_backward_inlining(body, expected):
    assert nests(graph(body, x=SQUARE)) == expected


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [SQUARE, ("m", "n")])
def test_softmax_is_a_band(shape, axis):
    band = only_step(graph(f"R.nn.softmax(x, axis={axis})", x=shape))
    assert band["schedule"] == "band" and "threads" in band
    assert not any("threads" in step for step in band["nests"])


def test_nests_that_share_no_axis_make_no_band():
    assert schedules(steps(graph("x - R.sum(x)", x=SQUARE))) == ["loops", "loops"]


def test_a_product_joins_the_band_of_its_rows():
    band = only_step(graph("R.matmul(R.exp(x), w)", x=SQUARE, w=weight(512, 64)))
    assert schedules(band["nests"]) == ["loops", "product"]


def test_a_product_that_needs_all_of_its_producer_joins_no_band():
    module = graph("y = R.exp(x); R.matmul(y, y)", x=SQUARE)
    assert schedules(steps(module))[1:] == ["product"]


# ---- Threads. ----


@pytest.mark.parametrize("size, threads", [(512, "yes"), (8, None), ("n", "if large enough")])
@pytest.mark.parametrize(
    "body, schedule",
    [("R.matmul(x, x)", "product"), ("R.exp(x)", "loops"), ("R.nn.softmax(x)", "band")],
)
def test_threads_take_enough_work(body, schedule, size, threads):
    step = only_step(graph(body, x=(size, size)))
    assert (step["schedule"], step.get("threads")) == (schedule, threads)
    assert ("T.parallel" in lower(graph(body, x=(size, size))).script()) == bool(threads)


@pytest.mark.parametrize("shape, threads", [(SQUARE, "yes"), ((8, 8), None), ((1, 1 << 18), None)])
def test_written_loops_take_threads_where_their_turns_are_independent(shape, threads):
    step = only_step(graph("R.cumsum(x, axis=1)", x=shape))
    assert (step["schedule"], step.get("threads")) == ("as written", threads)
    assert step["why"]


# ---- Loops. ----


@pytest.mark.parametrize(
    "body, shape, vectors",
    [
        ("R.exp(x)", SQUARE, "8 lanes"),
        ("R.exp(x)", ("n",), "8 lanes"),
        ("R.sum(x, axis=0)", SQUARE, "8 lanes"),
        ("R.sum(x, axis=1)", SQUARE, "8 lanes, along the reduction"),
        ("R.exp(x)", (2,), None),
    ],
)
def test_vectors(body, shape, vectors):
    module = graph(body, x=shape)
    script = lower(module).script()
    assert only_step(module).get("vectors") == vectors
    assert ("T.Ramp" in script or "float32x8" in script) == bool(vectors)


@pytest.mark.parametrize(
    "body, strips",
    [("R.sum(x, axis=1)", True), ("R.sum(x, axis=2)", False), ("R.sum(x, axis=[0, 1])", False)],
)
def test_neighbouring_reductions_go_in_strips(body, strips):
    assert ("strip" in only_step(graph(body, x=(32, 16, 64)))) == strips


@pytest.mark.parametrize(
    "body, shape, schedule",
    [
        ("R.permute_dims(x)", (64, 64), "transpose"),
        ("R.permute_dims(x)", (64, 64, "int32"), "loops"),
        ("R.permute_dims(x)", (64, 4), "loops"),
        ("R.permute_dims(x, [1, 0, 2])", (16, 16, 16), "loops"),
    ],
)
def test_transposes_in_registers(body, shape, schedule):
    assert only_step(graph(body, x=shape))["schedule"] == schedule


@pytest.mark.parametrize(
    "body, shape, runs",
    [
        ("R.sum(x)", (1 << 20,), True),
        ("R.sum(x, axis=0)", (4096, 16), True),
        ("R.sum(x)", ("n",), True),
        ("R.sum(x, axis=0)", (64, 16), False),
        ("R.max(x)", (1 << 20,), False),
        ("R.sum(x)", (1 << 20, "int32"), False),
        ("R.sum(x)", (1 << 20, "float64"), False),
    ],
)
def test_long_float32_sums_go_in_runs(body, shape, runs):
    assert only_step(graph(body, x=shape)).get("sum", "").startswith("in runs") == runs


# ---- Products. ----


@pytest.mark.parametrize(
    "body, x, w, why",
    [
        ("R.matmul(x, w)", (64, 64, "int64"), (64, 64, "int64"), "cast the factors"),
        ("R.matmul(x, w)", (2, 64), (64, 64), "too few rows"),
        ("R.matmul(x, w)", (64, 1, 64), (64, 64, 1), "tiles would reuse nothing"),
    ],
)
def test_a_product_without_tiles_says_why(body, x, w, why):
    step = only_step(graph(body, x=x, w=w))
    assert step["schedule"] == "loops" and why in step["why"]


@pytest.mark.parametrize(
    "body, depth, epilogue",
    [
        ("R.nn.relu(R.matmul(x, w) + bias)", 64, "in registers"),
        ("R.tanh(R.matmul(x, w))", 64, "in the cache"),
        ("R.nn.relu(R.matmul(x, w) + bias)", 2048, "in the cache"),
        ("R.matmul(x, w)", 64, None),
    ],
)
def test_a_cheap_epilogue_of_a_short_sum_stays_in_registers(body, depth, epilogue):
    module = graph(body, x=(512, depth), w=weight(depth, 192), bias=(192,))
    assert only_step(module).get("epilogue") == epilogue


@pytest.mark.parametrize("rows", [1, 64, "n"])
def test_weights_are_packed_at_build_time_and_stored_once(rows):
    w = weight(256, 192)
    report = explain(graph("R.matmul(x, w)", x=(rows, 256), w=w))
    ((step,),) = [kernel["steps"] for kernel in report["kernels"]]
    assert step["panels"].endswith("at build time")
    assert report["weight_bytes"] == w.nbytes


def test_an_input_is_packed_at_run_time():
    report = explain(graph("R.matmul(x, w)", x=(64, 256), w=(256, 192)))
    packing, product = report["kernels"][0]["steps"]
    assert packing["nest"] == "packed" and product["panels"].endswith("at run time")
    assert report["weight_bytes"] == 0


def test_weights_may_be_stored_in_16_bits():
    w = weight(256, 192)
    module = graph("R.matmul(x, w)", x=(64, 256), w=w)
    assert explain(module, weight_dtype="bfloat16")["weight_bytes"] == w.nbytes // 2


def test_bytes_are_multiplied_as_bytes():
    def report(dtype):
        w = weight(256, 192, dtype="int8")
        module = graph('R.matmul(x, w, out_dtype="int32")', x=(64, 256, dtype), w=w)
        options = {"target": "x86-64-v4-vnni"}
        assert explain(module, **options)["weight_bytes"] == w.nbytes
        return only_step(module, **options)["tile"].split()[-1]

    assert report("uint8") != report("int32")


@pytest.mark.parametrize("depth, blocks", [(100_000, True), ("k", True), (256, False)])
def test_a_long_product_is_summed_in_blocks(depth, blocks):
    assert ("sum" in only_step(graph("R.matmul(x, w)", x=(64, depth), w=(depth, 64)))) == blocks


# ---- Prefetching. ----


def prefetched(module):
    """The names of the buffers, less the numbers that tell views apart."""
    return set(re.findall(r"prefetch.*?address_of\(([a-z]+)", lower(module).script()))


def test_tiles_prefetch():
    assert "prefetch" in lower(graph("R.matmul(x, w)", x=(64, 512), w=weight(512, 192))).script()


@pytest.mark.parametrize("rows, mentions", [(65536, 2), (64, 1)])
def test_tiles_fetch_the_next_rows_of_a_large_input_and_otherwise_the_next_panel(rows, mentions):
    script = lower(graph("R.matmul(x, w)", x=(rows, 64), w=weight(64, 64))).script()
    assert script.count("address_of(x1") == mentions
    assert script.count("address_of(packed") == 3 - mentions


def test_a_tile_with_an_epilogue_also_prefetches_its_results():
    plain, finished = (
        prefetched(graph(body, x=(512, 64), w=weight(64, 192)))
        for body in ("R.matmul(x, w)", "R.nn.relu(R.matmul(x, w))")
    )
    assert plain < finished


@pytest.mark.parametrize("side, buffers", [(256, {"data", "conv"}), (16, set())])
def test_a_grouped_convolution_prefetches_large_windows_and_results(side, buffers):
    call = 'R.nn.conv2d(x, w, 2, 1, groups=2, data_layout="NHWC", kernel_layout="HWIO")'
    module = graph(call, x=(1, side, side, 32), w=weight(3, 3, 16, 32))
    assert prefetched(module) & {"data", "conv"} == buffers


@pytest.mark.parametrize("side, prefetches", [(256, True), (16, False)])
def test_strips_prefetch_a_picture_that_outgrows_the_cache(side, prefetches):
    call = 'R.nn.conv2d(x, w, groups=32, data_layout="NHWC", kernel_layout="HWIO")'
    module = graph(call, x=(1, side, side, 32), w=weight(3, 3, 1, 32))
    assert ("prefetch" in lower(module).script()) == prefetches


# ---- GPUs. ----


@pytest.mark.parametrize("target", ["cuda", "opencl"])
@pytest.mark.parametrize(
    "body, expected",
    [
        ("R.nn.relu(R.matmul(x, x))", ["gpu product"]),
        ("R.tanh(R.exp(x))", ["gpu points"]),
        ("R.nn.softmax(x)", ["gpu rows"]),  # one launch for its four nests
        ("R.cumsum(x, axis=1)", ["gpu rows", "as written"]),  # the totals of parts, then the parts
        ("R.matmul(row, x)", ["gpu points"] * 2),  # too few results for tiles: the sum is split
    ],
)
def test_gpu_schedules(body, expected, target):
    assert schedules(steps(graph(body, x=SQUARE, row=(1, 512)), target=target)) == expected


# ---- The report. ----


def test_the_command_reports_as_text_and_as_json(cli):
    command = "build", DIGITS, "--explain", "--target", TARGET, "--cc", "false"
    report, text = json.loads(cli(*command, "--json").stdout), cli(*command).stdout
    assert set(report) == {"version", "target", "weight_bytes", "kernels"}
    assert (report["version"], report["target"]) == (1, TARGET)
    for kernel in report["kernels"]:
        assert set(kernel) == {"name", "calls", "place", "operators", "steps"}
        assert f"{kernel['name']} ({', '.join(kernel['operators'])}), 1 call at " in text
    assert f"4 kernels and {report['weight_bytes']} bytes of weights, for {TARGET}" in text
