"""Random operators: their distributions, fresh draws, and seeds."""

import numpy as np
import pytest
from onnx_support import parse_model

import relaxc
import relaxc.backend

ALL = """
g (int64 steps) => (float[] u, float[] twin, float[] n, float[] b, int32[] m, float[] d, float[] s)
  <float[1, 3] logits = {0, 0, 0.693147}, float ratio = {0.25}, bool on = {1}> {
  u = RandomUniform<shape = [20000], low = 1.0, high = 3.0>()
  twin = RandomUniform<shape = [20000], low = 1.0, high = 3.0>()
  n = RandomNormalLike<mean = 5.0, scale = 2.0>(u)
  p = Expand(ratio, size)
  size = Shape(u)
  b = Bernoulli(p)
  m = Multinomial<sample_size = 20000>(logits)
  d = Dropout(p, ratio, on)
  s = Loop(steps, "") <body = step (int64 i, bool go) => (bool again, float[16] noise) {
    again = Identity(go)
    noise = RandomUniform<shape = [16]>()
  }>
}"""
STEPS = np.array(3)


def module(text):
    return relaxc.parse(parse_model(text).SerializeToString())


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("random") / "model.so"
    relaxc.build(module(ALL)).export_library(path)
    return path


def test_distributions(library):
    u, twin, n, b, m, d, _ = relaxc.load_library(library, seed=0)["main"](STEPS)
    assert 1 <= u.min() < 1.01 and 2.99 < u.max() <= 3
    np.testing.assert_allclose([u.mean(), n.mean(), n.std()], [2, 5, 2], atol=0.05)
    np.testing.assert_allclose([b.mean(), (d == 0).mean(), d.mean()], 0.25, atol=0.015)
    np.testing.assert_allclose(np.bincount(m[0]) / m.size, [0.25, 0.25, 0.5], atol=0.015)
    assert np.abs(np.corrcoef([u, twin, n, b, d]) - np.eye(5)).max() < 0.03


@pytest.mark.parametrize("seed", [None, 0])
def test_each_call_and_each_step_draws_afresh(library, seed):
    main = relaxc.load_library(library, seed=seed)["main"]
    first, second = main(STEPS), main(STEPS)
    assert not any(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
    assert len(np.unique(first[-1], axis=0)) == STEPS


def test_only_the_same_seed_repeats(library):
    seeds = [None, None, 0, 1, 1]
    draws = [relaxc.load_library(library, seed=seed)["main"](STEPS)[0] for seed in seeds]
    np.testing.assert_array_equal(draws[-1], draws[-2])
    assert len(np.unique(draws, axis=0)) == 4


def test_a_seed_in_the_file_repeats_in_each_instance_and_in_the_interpreter():
    seeded = module("g () => (float[] y) { y = RandomUniform<shape = [16], seed = 3.0>() }")
    built, interpreted = relaxc.build(seeded)["main"], relaxc.interpret(seeded)["main"]
    first, second = built(), built()
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal([interpreted(), interpreted()], [first, second])


def test_set_seed_makes_new_sessions_repeat(monkeypatch):
    monkeypatch.setattr("relaxc._session._seed", None)  # and restores that afterwards
    model = parse_model("g () => (float[16] y) { y = RandomNormal<shape = [16]>() }")
    relaxc.set_seed(7)
    first, second = (relaxc.InferenceSession(model.SerializeToString()) for _ in range(2))
    np.testing.assert_array_equal(first.run(None, {}), second.run(None, {}))


def test_set_seed_reaches_the_interpreting_backend(monkeypatch):
    monkeypatch.setattr("relaxc._session._seed", 7)
    model = parse_model("g () => (float[16] y) { y = RandomNormal<shape = [16]>() }")
    first, second = (relaxc.backend.prepare(model, interpret=True) for _ in range(2))
    np.testing.assert_array_equal(first.run([]), second.run([]))


def test_the_builds_of_a_seeded_session_draw_different_numbers(monkeypatch):
    monkeypatch.setattr("relaxc._session._seed", 7)
    model = parse_model("g (float x) => (float[] y) { y = RandomUniformLike(x) }")

    def draws():
        session = relaxc.InferenceSession(model.SerializeToString())
        return [session.run(None, {"x": np.zeros(n, "float32")})[0].flat[0] for n in [(), 2]]

    first = draws()
    assert first[0] != first[1]
    assert draws() == first
