"""Bad operator calls are refused when read, and bad data or sizes when run."""

import numpy as np
import pytest
from operator_cases import Case, f32, i64, module

import relaxc

REFUSED = [
    ("add(a, b)", "f[2] f[3]", "cannot broadcast"),
    ("add(a, b)", "f[2] i[2]", "one dtype"),
    ("exp(a)", "i[2]", "floats"),
    ("reshape(a, (4,))", "f[6]", "cannot reshape"),
    ("reshape(a, (4, -1))", "f[6]", "cannot reshape"),
    ("reshape(a, (-1, -1))", "f[6]", "only one dimension"),
    ("reshape(a, (-2, -3))", "f[6]", "negative"),
    ("permute_dims(a, [0, 0])", "f[2,2]", "twice"),
    ("permute_dims(a, [0])", "f[2,2]", "cannot order"),
    ("expand_dims(a, 3)", "f[2]", "out of range"),
    ("broadcast_to(a, (3,))", "f[2]", "cannot broadcast"),
    ("tile(a, [-1])", "f[2]", "negative"),
    ("tile(a, [2**62])", "f[4]", "32 bits"),
    ("nn.pad(a, [2**63 - 1, 2**63 - 1])", "f[4]", "32 bits"),
    ("nn.max_pool1d(a, 2, 2**63 - 1)", "f[1,1,4]", "32 bits"),
    ("vision.roi_align(a, b, 1, 1.0, 2**31)", "f[1,1,2,2] f[1,5]", "sample_ratio"),
    ("concat(())", "", "at least one"),
    ("concat((a, b))", "f[2,3] f[2,4]", "shape"),
    ("concat((a, b))", "f[2,3] f[2]", "dimensions"),
    ("split(a, 0)", "f[4]", "sections"),
    ("strided_slice(a, [0], [0], [2], [0])", "f[4]", "stride"),
    ("strided_slice(a, [0], [0], [9], assume_inbound=True)", "f[4]", "leaves the tensor"),
    ("strided_slice(a, [0], [0, 1], [2])", "f[4]", "same length"),
    ("nn.pad(a, [1, 1])", "f[2,2]", "two numbers per dimension"),
    ('nn.pad(a, [1, 1], "mirror")', "f[2]", "must be one of"),
    ("arange(0, 4, 0)", "", "step"),
    ("take(a, b, 0)", "f[2] f[2]", "integers"),
    ("gather_nd(a, b)", "f[2] y[1,2]", "at most 1"),
    ("gather_elements(a, b)", "f[2,2] y[1,3]", "larger than the data"),
    ("scatter_nd(a, b, c)", "f[4,2] y[1,1] f[1,3]", "updates"),
    ("argmax(a, 0)", "f[0]", "empty"),
    ("topk(a, 3)", "f[2]", "exceed"),
    ('einsum((a,), "ij->k")', "f[2,2]", "no operand"),
    ('einsum((a,), "i")', "f[2,2]", "do not suit"),
    ('einsum((a,), "i,j")', "f[2]", "more subscripts"),
    ("nn.max_pool2d(a, 2, 0)", "f[1,1,4,4]", "positive"),
    ("nn.max_pool2d(a, 9)", "f[1,1,4,4]", "negative"),
    ('nn.max_pool2d(a, layout="NCW")', "f[1,1,4,4]", "layout"),
    ("nn.layer_norm(a, b, b, -1)", "f[2,3] f[2]", "gamma"),
    ("nn.group_norm(a, b, b, 2, 1, [2])", "f[1,3,2] f[3]", "equal groups"),
    ("nn.attention(a, b, b)", "f[1,2,3,4] f[1,2,2,4]", "heads"),
    ("vision.get_valid_counts(a, score_index=6)", "f[1,2,6]", "score_index"),
]


@pytest.mark.parametrize("call, operands, message", REFUSED)
def test_refused_when_read(call, operands, message):
    case = Case("R." + call, tuple(operands.split()), None)
    with pytest.raises(relaxc.Error, match=rf":\d+:\d+: error: .*{message}"):
        relaxc.parse(module([case], "static"))


def bad_indices():
    for index in (3, -4, 2**40, 2**63 - 1, -(2**63)):
        yield "take(a, b, 0)", ("f[n,2]", i64([0, index]))
    for index in (3, -(2**63)):
        yield "gather_elements(a, b)", ("f[n]", i64([index]))
        yield "gather_nd(a, b)", ("f[n]", i64([[index]]))
        yield "index_tensor(a, (b,))", ("f[n]", i64([index]))
        yield "scatter_elements(a, b, c)", ("f[n]", i64([index]), "f[1]")
        yield "scatter_nd(a, b, c)", ("f[n]", i64([[index]]), "f[1]")
        yield "index_put(a, (b,), c)", ("f[n]", i64([index]), "f[1]")
        yield "nn.nll_loss(a, b)", ("f[1,n]", i64([index]))
    yield "multinomial_from_uniform(a, b, c)", ("p[n,2]", "p[1,1]", i64([[3]]))
    yield "dynamic_strided_slice(a, b, b, b)", ("f[n]", i64([0]))
    yield "vision.roi_pool(a, b, 1, 1.0)", ("f[n,1,2,2]", f32([[3, 0, 0, 1, 1]]))
    yield "vision.roi_align(a, b, 1, 1.0)", ("f[n,1,2,2]", f32([[0, 0, 0, np.inf, 1]]))


BAD_SIZES = [
    ("add(a, b)", "f[n] f[m]"),
    ("reshape(a, (m,))", "f[n] f[m]"),
    ("squeeze(a, 0)", "f[n]"),
    ("concat((a, b))", "f[1,n] f[1,m]"),
    ("split(a, 4)", "f[m]"),
    ("strided_slice(a, [0], [0], [m], assume_inbound=True)", "f[n] f[m]"),
    ("gather_elements(a, b)", "f[3,n] y[1,m]"),
    ("nn.layer_norm(a, b, b, -1)", "f[2,m] f[n]"),
    ("nn.batch_norm(a, b, b, b, b, 1)", "f[2,m] f[n]"),
    ("nn.max_pool1d(a, 9)", "f[1,1,n]"),
    ("topk(a, 4)", "f[n]"),
]
FAILING = [Case("R." + call, operands, None) for call, operands in bad_indices()]
FAILING += [Case("R." + call, tuple(operands.split()), None) for call, operands in BAD_SIZES]


@pytest.mark.parametrize("make", [relaxc.interpret, relaxc.build])
def test_refused_when_run(make):
    model = make(relaxc.parse(module(FAILING, "symbolic")))
    for i, case in enumerate(FAILING):
        with pytest.raises(relaxc.Error):
            model[f"f{i}"](*case.inputs())
            pytest.fail(case.key)


def test_an_operator_between_workers_needs_a_launcher():
    parsed = relaxc.parse(module([Case("R.ccl.allgather(a, 2)", ("f[3,4]",), None)], "static"))
    assert "R.Tensor((6, 4)" in parsed.script()
    with pytest.raises(relaxc.Error, match="several workers"):
        relaxc.interpret(parsed)["f0"](np.ones((3, 4), "float32"))
