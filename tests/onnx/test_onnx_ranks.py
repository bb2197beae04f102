"""Ranks, lengths and branches that only the call knows, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_support import assert_agrees, ints, normal, parse_model

import relaxc
import relaxc.backend

COMPILED = pytest.param(False, id="compiled", marks=pytest.mark.full)
pytestmark = pytest.mark.filterwarnings("ignore:.*the file declares")


def xs(*shapes, **others):
    return [{"x": normal(*shape), **others} for shape in shapes]


def script(text):
    return relaxc.parse(parse_model(text).SerializeToString()).script()


def squeeze(x, y, axis="one"):
    """What PyTorch exports for y = x.squeeze(axis)."""
    return f"""
      {y}_shape = Shape({x})
      {y}_size = Gather({y}_shape, {axis})
      {y}_is_one = Equal({y}_size, one)
      {y} = If({y}_is_one) <
        then_branch = drop () => (float[] {y}_a) {{ {y}_a = Squeeze({x}, {axis}) }},
        else_branch = keep () => (float[] {y}_b) {{ {y}_b = Identity({x}) }}>"""


def graph(inputs, body, outputs="float[] y"):
    constants = "int64[1] one = {1}, int64[1] last = {-1}, int64 end = {-1}, float zero = {0}"
    return f"g ({inputs}) => ({outputs}) <{constants}> {{ {body} }}"


def loop(body, start="zero", outputs="y", stacked=""):
    return f"""
      {outputs} = Loop(steps, "", {start}) <body = step (int64 i, bool go, float[] sum)
        => (bool again, float[] next{stacked}) {{ again = Identity(go) {body} }}>"""


def steps(*counts):
    return [{"x": normal(3, 4), "steps": np.array(n)} for n in counts]


def lists(*values):
    return [{"x": normal(2, 3, 4), "v": ints(*v)} for v in values]


BY_DATA = """
  z = If(flag) <then_branch = a () => (float[] p) { p = ReduceSum<keepdims = 0>(x, one) },
                else_branch = b () => (float[] q) { q = Neg(x) }>"""
FLAGS = [{"x": normal(2, 3), "flag": np.array(flag)} for flag in (True, False)]
LIST = "float[2, 3, 4] x, int64[k] v"
CASES = {
    "concat_of_a_sequence_of_any_rank": (
        graph("seq(float[]) s", "y = ConcatFromSequence<axis = -1, new_axis = 1>(s)"),
        [{"s": [normal(*shape), normal(*shape)]} for shape in [(), (3,), (2, 3)]],
    ),
    "squeeze_then_more": (
        graph("float[n, m, 4] x", squeeze("x", "z") + " r = Relu(z) y = Softmax<axis = 1>(r)"),
        xs((2, 1, 4), (2, 3, 4)),
    ),
    "two_squeezes": (
        graph("float[n, m, k] x", squeeze("x", "z") + squeeze("z", "y", "last")),
        xs((2, 1, 1), (2, 3, 1), (2, 1, 3), (2, 3, 4)),
    ),
    "squeeze_of_all_after_one_is_decided": (
        graph("float[n, m, k] x", squeeze("x", "z", "last") + " y = Squeeze(z)"),
        xs((2, 1, 1), (2, 3, 1), (1, 1, 3), (2, 1, 3), (2, 3, 4)),
    ),
    "shape_of_either": (
        graph("float[n, m] x", squeeze("x", "z") + " s = Shape(z) y = ConstantOfShape(s)"),
        xs((2, 1), (2, 3)),
    ),
    "data_decides": (graph("float[2, 3] x, bool flag", BY_DATA + " y = Transpose(z)"), FLAGS),
    "sequence_of_ranks": (
        graph(
            "float[2, 3] x, int64 at",
            "s = ReduceSum<keepdims = 0>(x, one) q = SequenceConstruct(x, s) "
            "z = SequenceAt(q, at) y = Relu(z)",
        ),
        [{"x": normal(2, 3), "at": np.array(at)} for at in (0, 1)],
    ),
    "loop_from_a_scalar": (
        graph("float[t, 4] x, int64 steps", loop("row = Gather(x, i) next = Add(sum, row)")),
        steps(0, 1, 3),
    ),
    "loop_that_adds_axes": (
        graph("float[3, 4] x, int64 steps", loop("next = Unsqueeze(sum, one)", "x")),
        steps(0, 1, 4),
    ),
    "squeeze_in_a_loop": (
        graph(
            "float[n, m] x, int64 steps",
            loop(squeeze("x", "z") + " t = ReduceL1<keepdims = 0>(z) next = Add(sum, t)"),
        ),
        xs((2, 1), (2, 3), steps=np.array(2)),
    ),
    "stack_of_either": (
        graph(
            "float[n, m] x, int64 steps",
            loop(squeeze("x", "z") + " next = Identity(sum)", "zero", "s, y", ", float[] z"),
        ),
        xs((2, 1), (2, 3), steps=np.array(2)),
    ),
    "squeeze_all": (graph("float[n, 1, 5] x", "y = Squeeze(x)"), xs((3, 1, 5), (1, 1, 5))),
    "squeeze_all_of_many": (
        graph("float[a, b, 2, c, d] x", "z = Squeeze(x) y = Neg(z)"),
        xs((1, 1, 2, 1, 1), (3, 1, 2, 0, 1), (1, 3, 2, 1, 4), (2, 3, 2, 4, 5)),
    ),
    "reshape": (graph(LIST, "z = Reshape(x, v) y = Neg(z)"), lists([24], [0, -1], [1, 2, 3, 4])),
    "reduce": (graph(LIST, "y = ReduceSum(x, v)"), lists([], [1], [0, -1])),
    "reduce_and_drop": (graph(LIST, "y = ReduceMax<keepdims = 0>(x, v)"), lists([1], [2, 0])),
    "unsqueeze": (graph(LIST, "y = Unsqueeze(x, v)"), lists([1], [0, -1])),
    "expand": (graph(LIST, "y = Expand(x, v)"), lists([4], [2, 1, 1, 1])),
    "resize": (
        graph(
            "float[1, 1, 3, 4] x, float[r] roi, float[k] scales",
            'y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, scales)',
        ),
        xs(
            (1, 1, 3, 4),
            roi=np.float32([0, 0, 0, 0, 1, 1, 1, 1]),
            scales=np.float32([1, 1, 2, 1.5]),
        ),
    ),
    "split": (
        graph(LIST, "y, z = Split<axis = -1>(x, v)", "float[] y, float[] z"),
        lists([1, 3], [4, 0]),
    ),
    "split_to_sequence": (
        graph(LIST, "parts = SplitToSequence<axis = -1>(x, v) y = SequenceAt(parts, end)"),
        lists([1, 3], [4], [1, 0, 1, 2]),
    ),
    "zero_from_a_size": (
        graph(
            "float[n, 6] x, float[k] z",
            "k = Shape(z) s = Concat<axis = 0>(k, last) y = Reshape(x, s)",
        ),
        [{"x": normal(2, 6), "z": normal(k)} for k in (3, 0)],
    ),
    "concat_with_empty": (
        graph("float[a, b] x, float[c, d] z", "y = Concat<axis = 0>(x, z)"),
        [
            {"x": normal(*x), "z": normal(*z)}
            for x, z in [((0, 0), (2, 3)), ((2, 3), (0, 5)), ((1, 3), (2, 3))]
        ],
    ),
    "concat_of_one_broadcasts": (
        graph("float[p] a, float[s] b, float[m] x", "z = Concat<axis = 0>(a, b) y = Add(z, x)"),
        xs((4,), (1,), a=normal(0), b=normal(1)),
    ),
}


@pytest.mark.parametrize("interpret", [COMPILED, pytest.param(True, id="interpreted")])
@pytest.mark.parametrize("name", CASES)
def test_one_build_serves_each_case(name, interpret):
    text, feeds = CASES[name]
    assert_agrees(parse_model(text), *feeds, interpret=interpret)


@pytest.mark.parametrize("name", ["squeeze_then_more", "loop_from_a_scalar", "split_to_sequence"])
def test_sample_compiled(name):
    text, feeds = CASES[name]
    assert_agrees(parse_model(text), *feeds)


def test_cases_meet_again_when_their_ranks_agree():
    text = script(
        graph("float[n, m] x", squeeze("x", "z") + " r = Relu(z) f = Flatten(r) y = Exp(f)")
    )
    assert (text.count("R.nn.relu"), text.count("R.exp(")) == (2, 1)


def test_many_open_choices_do_not_multiply():
    n = 12
    inputs = ", ".join(f"float[2, m{i}] x{i}" for i in range(n))
    body = "".join(squeeze(f"x{i}", f"z{i}") for i in range(n))
    body += "".join(f" y{i} = Relu(z{i})" for i in range(n))
    text = graph(inputs, body, ", ".join(f"float[] y{i}" for i in range(n)))
    assert script(text).count("R.nn.relu") < 16 * n
    feed = {f"x{i}": normal(2, 1 + i % 3) for i in range(n)}
    assert_agrees(parse_model(text), feed, interpret=True)


@pytest.mark.parametrize("interpret", [False, True], ids=["compiled", "interpreted"])
def test_a_branch_that_cannot_fit_is_an_error_when_it_is_taken(interpret):
    text = graph(
        "float[2, 3] x, bool flag",
        """y = If(flag) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
                         else_branch = b () => (float[] q) { q = Neg(x) }>""",
    )
    assert " if " not in script(text)
    model = relaxc.backend.prepare(parse_model(text), interpret=interpret)
    np.testing.assert_array_equal(model.run(FLAGS[1])[0], -FLAGS[1]["x"])
    with pytest.raises(relaxc.Error, match=r"'p' \(Squeeze\).*only axes of length 1"):
        model.run(FLAGS[0])


def test_a_model_that_fits_in_no_case_is_refused():
    with pytest.raises(relaxc.Error, match=r"'y' \(Softmax\)"):
        script(graph("float[2, 3] x, bool flag", BY_DATA + " y = Softmax<axis = 2>(z)"))


@pytest.mark.parametrize(
    ("name", "feed", "message"),
    [
        ("reshape", lists([1] * 8 + [24])[0], "--shape"),
        ("split_to_sequence", lists([5, -1])[0], "do not add up"),
        ("loop_that_adds_axes", steps(9)[0], "over 8 dimensions"),
        ("concat_with_empty", {"x": normal(1, 2), "z": normal(2, 3)}, "Concat"),
    ],
)
def test_a_call_outside_the_cases_is_an_error(name, feed, message):
    with pytest.raises(relaxc.Error, match=message):
        relaxc.backend.prepare(parse_model(CASES[name][0]), interpret=True).run(feed)


@pytest.mark.parametrize(
    "node",
    [
        "Add(x, one)",
        "MatMul(x, x)",
        "Reshape(x, one)",
        "Concat<axis = 0>(x, zero)",
        "SequenceAt(x, end)",
        "Gather(x, x)",
        "Where(x, x, x)",
        "Add(x, z)",
        "MatMul(x, z)",
    ],
)
def test_messages_use_no_words_of_scripts(node):
    model = parse_model(graph("float[2, 3] x, float[n, m] z", f"y = {node}"))
    with pytest.raises(relaxc.Error, match="node 'y'") as caught:
        relaxc.backend.prepare(model).run({"x": normal(2, 3), "z": normal(5, 5)})
    assert not [word for word in ("R.", "T.", "Relax", "match_cast") if word in str(caught.value)]
