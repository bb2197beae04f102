"""Graphs of several ONNX nodes against ONNX Runtime: shape arithmetic, control flow, functions."""

import re

import numpy as np
import pytest
from onnx import helper
from onnx_support import assert_agrees, ints, normal, parse_model

import relaxc
import relaxc.backend


@pytest.fixture(params=[False, True], ids=["compiled", "interpreted"])
def agrees(request):
    def check(text, *feeds, opset=18, **tolerances):
        assert_agrees(parse_model(text, opset), *feeds, interpret=request.param, **tolerances)

    return check


def script(text):
    return relaxc.parse(parse_model(text).SerializeToString()).script()


def xs(*shapes):
    return [{"x": normal(*shape)} for shape in shapes]


SPLIT_HEADS = """
g (float[batch, seq, 8] x) => (float[] y)
    <int64 zero = {0}, int64[1] front = {0}, int64[2] tail = {-1, 4}> {
  s = Shape(x)
  b = Gather(s, zero)
  b1 = Unsqueeze(b, front)
  n = Shape<start = 1, end = 2>(x)
  narrow = Cast<to = 6>(n)
  wide = Cast<to = 7>(narrow)
  target = Concat<axis = 0>(b1, wide, tail)
  y = Reshape(x, target)
}"""

POSITIONS = """
g (float[batch, seq] x) => (float[] y)
    <float[1, 4] table = {1, 2, 3, 4}, int64[1] zero = {0}, int64[1] one = {1}> {
  n = Shape<start = 1>(x)
  rows = Slice(table, zero, n, one)
  y = Add(x, rows)
}"""


def test_shape_arithmetic_leaves_no_operators(agrees):
    text = script(SPLIT_HEADS)
    assert "R.shape([batch, seq, 2, 4])" in text
    assert not any(name in text for name in ["take", "concat", "astype", "match_cast"])
    agrees(SPLIT_HEADS, *xs((2, 3, 8), (1, 1, 8)))


def test_a_clamped_slice_keeps_the_shape(agrees):
    assert '-> R.Tensor((batch, seq), dtype="float32")' in script(POSITIONS).replace(
        '"batch"', "batch"
    ).replace('"seq"', "seq")
    agrees(POSITIONS, *xs((2, 3), (1, 1), (1, 4), (2, 0)))


def test_a_sequence_longer_than_the_table_is_an_error():
    with pytest.raises(relaxc.Error, match="Add"):
        relaxc.backend.prepare(parse_model(POSITIONS)).run(normal(1, 5))


def test_dimensions_that_may_be_one_broadcast(agrees):
    text = "g (float[a, 3] x, float[b, 3] z) => (float[] y) { y = Mul(x, z) }"
    agrees(
        text, *({"x": normal(a, 3), "z": normal(b, 3)} for a, b in [(1, 4), (4, 1), (2, 2), (0, 1)])
    )


def test_a_mask_as_long_as_a_cache_keeps_the_shape(agrees):
    text = """
    g (float[2, past] old, float[2, n] new, float[1, total] mask) => (float[] y) {
      keys = Concat<axis = 1>(old, new)
      query = Constant<value = float[1, 2] {1, 2}>()
      scores = MatMul(query, keys)
      scaled = Neg(scores)
      y = Add(scaled, mask)
    }"""
    assert "ndim" not in script(text)
    sizes = [(3, 1, 4), (0, 1, 1), (2, 2, 1)]
    agrees(
        text,
        *({"old": normal(2, a), "new": normal(2, b), "mask": normal(1, c)} for a, b, c in sizes),
    )


def test_a_bound_that_turns_negative_counts_from_the_end(agrees):
    text = """
    g (float[5] x, float[past] old) => (float[] y) <int64[1] one = {1}, int64[1] end = {5}> {
      n = Shape(old)
      start = Sub(n, one)
      y = Slice(x, start, end)
    }"""
    agrees(text, *({"x": normal(5), "old": normal(n)} for n in [0, 1, 3, 9]))


def test_shapes_as_outputs_and_through_floats(agrees):
    text = """
    g (float[1, 1, h, w] x) => (float[] y, int64[] sizes, float[] root)
        <float[4] factor = {1, 1, 1.5, 0.5}> {
      s = Shape(x)
      f = Cast<to = 1>(s)
      scaled = Mul(f, factor)
      rounded = Ceil(scaled)
      sizes = Cast<to = 7>(rounded)
      root = Sqrt(f)
      y = Resize<mode = "linear">(x, , , sizes)
    }"""
    agrees(text, *xs((1, 1, 3, 5), (1, 1, 4, 1)))


def test_a_chain_of_computed_sizes_stays_short(agrees):
    """Each step pads to a multiple, as windowed attention does, and so uses its size twice."""
    steps = "".join(
        f"""
      n{i} = Shape(x{i})
      minus{i} = Neg(n{i})
      k{i} = Constant<value_ints = [{i + 2}]>()
      extra{i} = Mod(minus{i}, k{i})
      pads{i} = Concat<axis = 0>(zero, extra{i})
      x{i + 1} = Pad(x{i}, pads{i})"""
        for i in range(8)
    )
    text = f"g (float[n] x0) => (float[] x8) <int64[1] zero = {{0}}> {{ {steps} }}"
    lowered = relaxc.transform.pipeline()(relaxc.parse(parse_model(text).SerializeToString()))
    shapes = re.findall(r"R\.shape\((.*?\])\)", lowered.script())
    assert shapes and max(map(len, shapes)) < 100
    agrees(text, *({"x0": normal(n)} for n in (1, 11)))


def test_float16_is_computed_in_float32(agrees):
    text = """
    g (float16[n] x, bool flag) => (float16[] y, float[] rounded, float16[] z) {
      big = Mul(x, x)
      y = Div(big, x)
      wide = Cast<to = 1>(x)
      inverse = Reciprocal(wide)
      narrow = Cast<to = 10>(inverse)
      rounded = Cast<to = 1>(narrow)
      z = If(flag) <then_branch = a () => (float16[] t) { t = Add(y, narrow) },
                    else_branch = b () => (float16[] e) { e = Sub(y, narrow) }>
    }"""
    x = np.array([3, 300], np.float16)  # whose square float16 cannot hold
    model = relaxc.backend.prepare(parse_model(text), interpret=True)
    y, rounded, _ = model.run([x, np.array(True)])
    np.testing.assert_array_equal(y, x, strict=True)
    np.testing.assert_array_equal(rounded, (1 / x).astype(np.float32), strict=True)
    assert not re.search(r'"float16"\) = R.(multiply|divide|add|subtract)', script(text))
    agrees(text, *({"x": x, "flag": np.array(flag)} for flag in (True, False)), rtol=1e-3)


@pytest.mark.parametrize("interpret", [False, True], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("code", [10, 16], ids=["float16", "bfloat16"])
def test_a_cast_to_16_bits_rounds(code, interpret):
    text = f"""
    g (float[n] x, float16[n] h) => (bool[] overflows, float[] doubled, float[] square) {{
      narrow = Cast<to = {code}>(x)
      overflows = IsInf(narrow)
      like = CastLike(x, narrow)
      twice = Add(narrow, like)
      doubled = Cast<to = 1>(twice)
      product = Mul(h, h)
      again = Cast<to = {code}>(product)
      negated = Neg(again)
      square = Cast<to = 1>(negated)
    }}"""
    x, h = np.float32([1e5, 3.4e38, 1.0001, 0.1]), np.float16([300, 3, 1.001, 0.1])
    dtype = helper.tensor_dtype_to_np_dtype(code)
    with np.errstate(over="ignore"):
        narrow, square = (v.astype(dtype).astype("f") for v in (x, h.astype("f") ** 2))
    got = relaxc.backend.prepare(parse_model(text, 20), interpret=interpret).run([x, h])
    for actual, wanted in zip(got, [np.isinf(narrow), 2 * narrow, -square], strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


LONG = 2**31 + 8


@pytest.mark.parametrize("length", ["n", LONG])
@pytest.mark.parametrize(
    "start, end, step",
    [
        (0, 2**63 - 1, 2**31 + 2),
        (2**31 - 1, 2**63 - 1, 1),
        (2**31 - 1, 2**31 - 4, -1),
        (-1, -(2**63), -(2**31) - 2),
        (2**31 + 2, 2**63 - 1, 2**63 - 1),
        (2**31 + 2, -(2**63), -(2**63)),
    ],
)
def test_slices_of_an_axis_longer_than_2_to_the_31(length, start, end, step):
    text = f"""
    g (int8[{length}] x) => (int8[] y)
        <int64[1] start = {{{start}}}, int64[1] end = {{{end}}}, int64[1] step = {{{step}}}> {{
      y = Slice(x, start, end, "", step)
    }}"""
    x = np.zeros(LONG, np.int8)  # takes memory only where it is written
    x[:16], x[-16:] = np.arange(1, 17), np.arange(17, 33)
    (y,) = relaxc.backend.prepare(parse_model(text)).run([x])
    np.testing.assert_array_equal(y, x[start:end:step], strict=True)


def test_sizes_that_come_from_data(agrees):
    text = """
    g (float[n] x) => (float[] y) <float zero = {0}> {
      positive = Greater(x, zero)
      at = NonZero(positive)
      rows = Transpose(at)
      picked = GatherND(x, rows)
      s = Shape(picked)
      ones = ConstantOfShape<value = float[1] {1}>(s)
      y = Add(picked, ones)
    }"""
    agrees(text, *xs((9,), (1,), (0,)), {"x": -np.ones(3, np.float32)})


def test_if_with_captures_and_different_shapes(agrees):
    text = """
    g (bool c, float[n, 3] x) => (float[] y) {
      doubled = Add(x, x)
      z = If(c) <
        then_branch = a () => (float[] r) { r = Concat<axis = 0>(x, doubled) },
        else_branch = b () => (float[] r) { r = Neg(doubled) }>
      y = Softmax(z)
    }"""
    agrees(text, *({"c": np.array(c), "x": normal(2, 3)} for c in [True, False]))


def test_if_on_a_size(agrees):
    text = """
    g (float[n] x) => (float[] y) <int64 two = {2}> {
      size = Size(x)
      c = Greater(size, two)
      y = If(c) <then_branch = a () => (float[] r) { r = Abs(x) },
                 else_branch = b () => (float[] r) { r = Neg(x) }>
    }"""
    agrees(text, *xs((2,), (3,)))
    assert " if " not in script(text.replace("[n]", "[5]"))


def test_a_loop_whose_state_grows(agrees):
    text = """
    g (int64 n, float[1, w] x) => (float[] y, float[] sums) {
      y, sums = Loop(n, , x)
          <body = b (int64 i, bool go, float[] s) => (bool again, float[] t, float[] sum) {
        again = Identity(go)
        f = Cast<to = 1>(i)
        row = Mul(x, f)
        t = Concat<axis = 0>(s, row)
        sum = ReduceSum<keepdims = 0>(t)
      }>
    }"""
    agrees(text, *({"n": np.array(n), "x": normal(1, w)} for n, w in [(4, 3), (1, 2), (0, 2)]))


def test_nested_loops_with_a_condition(agrees):
    text = """
    g (float x, int64 n) => (float y, float[] trace) <bool yes = {1}, float limit = {100}> {
      y, trace = Loop(, yes, x)
          <body = b (int64 i, bool go, float s) => (bool again, float t, float seen) {
        t = Loop(n, yes, s) <body = c (int64 j, bool on, float u) => (bool more, float v) {
          more = Identity(on)
          v = Add(u, s)
        }>
        again = Less(t, limit)
        seen = Identity(s)
      }>
    }"""
    agrees(text, *({"x": np.array(x, np.float32), "n": np.array(2)} for x in [1, 500]))


def test_a_long_loop_runs_in_constant_stack(agrees):
    text = """
    g (int64 n) => (int64 y) <int64 zero = {0}> {
      y = Loop(n, , zero) <body = b (int64 i, bool go, int64 s) => (bool again, int64 t) {
        again = Identity(go)
        t = Add(s, i)
      }>
    }"""
    agrees(text, {"n": np.array(30000)})


def test_scan_along_other_axes_and_backward(agrees):
    text = """
    g (float[2] start, float[2, n] x) => (float[] y, float[] all) {
      y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1],
          scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[2] s, float[2] e) => (float[2] t, float[2] o) {
        t = Add(s, e)
        o = Mul(t, e)
      }>
    }"""
    agrees(text, *({"start": normal(2), "x": normal(2, n)} for n in [1, 5]))


def test_sequences_built_in_a_loop(agrees):
    text = """
    g (float[n, 3] x, int64 at) => (float[] y, float[] picked, int64 count, seq(float[]) rest) {
      rows = SplitToSequence(x)
      count = SequenceLength(rows)
      none = SequenceEmpty()
      all = Loop(count, , none)
          <body = b (int64 i, bool go, seq(float[]) s) => (bool again, seq(float[]) t) {
        again = Identity(go)
        row = SequenceAt(rows, i)
        front = Constant<value_int = 0>()
        t = SequenceInsert(s, row, front)
      }>
      y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
      picked = SequenceAt(all, at)
      rest = SequenceErase(all, at)
    }"""
    agrees(text, *({"x": normal(n, 3), "at": np.array(at)} for n, at in [(4, -3), (1, 0)]))
    with pytest.raises(relaxc.Error, match="position 7 is out of range"):
        relaxc.backend.prepare(parse_model(text)).run([normal(2, 3), np.array(7)])


def test_functions_with_attribute_references(agrees):
    text = """
    g (float[n, 3] x) => (float[] y) {
      a = local.outer<slope = 0.5>(x)
      y = local.inner(a)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    outer <slope> (x) => (y) {
      a = local.inner<alpha: float = @slope>(x)
      y = Neg(a)
    }
    <domain: "local", opset_import: ["": 18]>
    inner <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }"""
    agrees(text, *xs((4, 3)))


def test_a_function_has_its_own_operator_set():
    text = """
    g (float[2, 3, 4] x) => (float[] y) { y = local.old(x) }
    <domain: "local", opset_import: ["": 11]> old (x) => (y) { y = Softmax(x) }"""
    x = normal(2, 3, 4)
    (y,) = relaxc.backend.prepare(parse_model(text), interpret=True).run(x)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_an_index_out_of_range_is_an_error(index):
    model = parse_model("g (float[3] x, int64[1] i) => (float[] y) { y = Gather(x, i) }")
    with pytest.raises(relaxc.Error, match="out of range"):
        relaxc.backend.prepare(model).run([normal(3), ints(index)])


@pytest.mark.parametrize(
    ("node", "operand"),
    [
        ("Reshape(x, i)", [5, -1]),
        ("Reshape(x, i)", [-1, -1]),
        ("Reshape(x, i)", [-2, -3]),
        ("Expand(x, i)", [4, 3]),
        ("Expand(x, i)", [-2, 3]),
        ("Tile(x, i)", [-1, 1]),
        ("ReduceSum(x, i)", [0, 2]),
        ("Unsqueeze(x, i)", [1, 1]),
        ("Squeeze(x, i)", [0, 1]),
        ("Slice(x, i, i, , i)", [0, 0]),
        ("ConstantOfShape(i)", [2**40, 2**40]),
    ],
)
def test_bad_run_time_operands_are_errors(node, operand):
    model = parse_model(f"g (float[2, 3] x, int64[2] i) => (float[] y) {{ y = {node} }}")
    with pytest.raises(relaxc.Error):
        relaxc.backend.prepare(model).run([normal(2, 3), ints(*operand)])


@pytest.mark.parametrize("target", ["native", "generic"])
def test_integer_products_are_exact_at_the_extremes(target):
    text = """
    g (uint8[n, 1028] a, int8[1028, 37] b, uint8 zero) => (int32[] y) {
      y = MatMulInteger(a, b, zero)
    }"""
    rng = np.random.default_rng(0)
    a = rng.choice(np.array([0, 1, 254, 255], np.uint8), (13, 1028))
    b = rng.choice(np.array([-128, -1, 126, 127], np.int8), (1028, 37))
    (y,) = relaxc.backend.prepare(parse_model(text), target=target).run([a, b, np.uint8(3)])
    np.testing.assert_array_equal(y, (a.astype(np.int64) - 3) @ b)
