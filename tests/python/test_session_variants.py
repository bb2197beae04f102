"""Feeds that a file's declarations do not describe, which a session meets with further builds."""

import pickle

import numpy as np
import onnxruntime
import pytest
from onnx_support import assert_same, normal, parse_model

import relaxc
from relaxc._session_source import Source

SCALED = (
    "g (float[2] x, float[n] gain) => (float[2] y) <float[2] gain = {3, 3}> { y = Mul(x, gain) }"
)
SCORES = "g (float[seq, 4] q, float[seq, 4] k) => (float[?, ?] y) { y = Gemm<transB = 1>(q, k) }"
SHAPELESS = "g (float[] x) => (float[] y) { y = Softmax(x) }"
POOLED = "g (float x) => (float[] y) { y = MaxPool<kernel_shape = [2]>(x) }"


def data(text):
    model = parse_model(text)
    return model if isinstance(model, bytes) else model.SerializeToString()


@pytest.fixture
def builds(monkeypatch):
    """The sizes that each build was given."""
    asked, build = [], Source.build

    def noted(source, options, is_quiet):
        asked.append(options["shape"] | options["dim"])
        return build(source, options, is_quiet)

    monkeypatch.setattr(Source, "build", noted)
    return asked


def agree(text, *feeds):
    ours, theirs = (engine.InferenceSession(data(text)) for engine in (relaxc, onnxruntime))
    for listing in ("get_inputs", "get_overridable_initializers"):
        listed = [
            [(a.name, a.type, a.shape) for a in getattr(s, listing)()] for s in (ours, theirs)
        ]
        assert listed[0] == listed[1]
    for shapes in feeds:
        feed = {name: normal(*shape) for name, shape in shapes.items()}
        assert_same(ours.run(None, feed), theirs.run(None, feed))
    return ours


def test_sizes_are_compiled_in_until_they_vary(builds):
    agree(SHAPELESS, *({"x": shape} for shape in [(2, 3), (2, 3), (5, 3), (4,), (7, 3), (4,)]))
    assert builds == [{}, {"x": (2, 3)}, {"x": ("?", 3)}, {"x": (4,)}]


def test_an_empty_shape_takes_scalars_and_tensors():
    agree("g (float x) => (float[] y) { y = Relu(x) }", {"x": ()}, {"x": (2, 3)}, {"x": ()})


def test_an_empty_shape_that_no_scalar_could_have_waits_for_the_feed():
    session = relaxc.InferenceSession(data(POOLED))
    assert session.run(None, {"x": np.float32([[[1, 3, 2]]])})[0].tolist() == [[[3, 3]]]


def test_an_initializer_is_a_constant_until_it_is_fed(builds):
    agree(SCALED, {"x": (2,)}, {"x": (2,), "gain": (2,)}, {"x": (2,)}, {"x": (2,), "gain": (1,)})
    assert builds[:2] == [{}, {"gain": (2,)}]


def test_old_files_list_every_initializer_and_offer_none():
    model = parse_model(SCALED, opset=8)
    model.ir_version = 3
    assert relaxc.InferenceSession(model.SerializeToString()).get_overridable_initializers() == []


def test_one_name_on_two_sizes(builds):
    agree(
        SCORES, {"q": (2, 4), "k": (2, 4)}, {"q": (1, 4), "k": (6, 4)}, {"q": (5, 4), "k": (3, 4)}
    )
    assert builds == [{}, {"seq": "?"}]


def test_a_bad_feed_gets_no_variant(builds):
    session = relaxc.InferenceSession(data(SCORES))
    for k, said in (normal(2, 5), "must be 4"), (normal(2, 4, 1), "must have the shape"):
        with pytest.raises(relaxc.Error, match=said):
            session.run(None, {"q": normal(2, 4), "k": k})
    assert builds == [{}]


def test_variants_outlive_the_file_and_travel_in_pickles(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(data(SCALED))
    session = relaxc.InferenceSession(path)
    path.unlink()
    x = normal(2)
    for each in pickle.loads(pickle.dumps(session)), session:
        assert_same(each.run(None, {"x": x, "gain": x}), [x * x])


def test_a_rewritten_file_is_not_mixed_with_the_old_one(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(data(SHAPELESS))
    session = relaxc.InferenceSession(path)
    path.write_bytes(data(SCORES))
    with pytest.raises(relaxc.Error, match="has changed"):
        session.run(None, {"x": normal(2)})


@pytest.mark.parametrize(
    ("text", "flags", "inputs"),
    [
        (SHAPELESS, ["--shape", "x=?,3"], {"x": (5, 3)}),
        (POOLED, ["--shape", "x=1,1,?"], {"x": (1, 1, 4)}),
        (SCALED, ["--shape", "gain=?"], {"x": (2,), "gain": (2,)}),
        (SCORES, ["--dim", "seq=?"], {"q": (1, 4), "k": (6, 4)}),
    ],
    ids=["shapeless", "empty", "initializer", "names"],
)
def test_the_command_names_the_flag_that_mends_it(cli, tmp_path, text, flags, inputs):
    (path := tmp_path / "model.onnx").write_bytes(data(text))
    feed = {name: normal(*shape) for name, shape in inputs.items()}
    np.savez(tmp_path / "feed.npz", **feed)
    command = ["run", path, tmp_path / "feed.npz", "--interpret"]
    assert flags[0] in cli(*command, status=1).stderr
    cli(*command, *flags, "-o", tmp_path)
    assert_same([np.load(tmp_path / "output_0.npy")], relaxc.InferenceSession(path).run(None, feed))
