"""ONNX's own backend suite, at its own tolerances.

A fixed sample is compiled; --full compiles and interprets every case. Those that fail are listed,
each with its reason, in onnx_backend_failures.txt.
"""

import fnmatch
import functools
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx_support import reference

import relaxc.backend

SHARDS = 64


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """With fresh draws, a random case of ten elements can share none with the suite's."""
    monkeypatch.setattr("relaxc._session._seed", 0)


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [*load_model_tests(kind="node"), *load_model_tests(kind="simple")]


@functools.cache
def known_failures():
    lines = (Path(__file__).parent / "onnx_backend_failures.txt").read_text().splitlines()
    return [line.split(maxsplit=2) for line in lines if line and not line.startswith("#")]


def as_value(x):
    if isinstance(x, onnx.TensorProto):
        return numpy_helper.to_array(x)
    return np.asarray(x) if isinstance(x, np.generic) else x


def stored_values(folder, stem, ports):
    values = []
    for at in range(len(list(folder.glob(f"{stem}_*.pb")))):
        data = (folder / f"{stem}_{at}.pb").read_bytes()
        if ports[at].type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(data)))
        elif ports[at].type.HasField("optional_type"):
            values.append(numpy_helper.to_optional(onnx.OptionalProto.FromString(data)))
        else:
            values.append(onnx.TensorProto.FromString(data))
    return values


def contents(case):
    if case.model is not None:
        return case.model, case.data_sets
    model = onnx.load(Path(case.model_dir) / "model.onnx")
    return model, [
        (
            stored_values(d, "input", model.graph.input),
            stored_values(d, "output", model.graph.output),
        )
        for d in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]


def assert_similar(expected, actual, rtol, atol):
    """Walks sequences itself, since ONNX's runner cannot compare one that holds a scalar."""
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple) and len(actual) == len(expected)
        for wanted, got in zip(expected, actual, strict=True):
            assert_similar(wanted, got, rtol, atol)
    else:
        Runner.assert_similar_outputs([expected], [actual], rtol, atol)


def with_zeros_of(other, x):
    result = np.where(other == 0, other, x)
    assert result.any(), "the draws have nothing in common"
    return result.astype(x.dtype)


def excuse_for(case):
    listed = (how for name, how, _ in known_failures() if fnmatch.fnmatchcase(case.name, name))
    return next(listed, "")


def run_case(case, interpret, excuse):
    model, data_sets = contents(case)
    prepared = relaxc.backend.prepare(model, interpret=interpret)
    for inputs, outputs in data_sets:
        inputs, expected = [as_value(x) for x in inputs], [as_value(x) for x in outputs]
        actual = prepared.run(inputs)
        if excuse == "onnxruntime":
            names = [port.name for port in model.graph.input]
            expected = reference(model).run(None, dict(zip(names, inputs, strict=True)))
        if excuse == "random":
            assert [x.shape for x in actual] == [x.shape for x in expected]
            pairs = list(zip(expected, actual, strict=True))
            expected = [with_zeros_of(got, wanted) for wanted, got in pairs]
            actual = [with_zeros_of(wanted, got) for wanted, got in pairs]
        assert_similar(
            expected, actual, case.rtol, float(excuse) if excuse[:1].isdigit() else case.atol
        )


def check(cases, interpret):
    surprises = []
    for case in cases:
        excuse = excuse_for(case)
        refused = excuse == "refused"
        try:
            run_case(case, interpret, excuse)
            assert not refused, "it is listed as refused, but passes"
        except (relaxc.Error, AssertionError) as error:
            if not (refused and isinstance(error, relaxc.Error)):
                surprises.append(f"{case.name}: {error}")
    assert cases
    assert not surprises, "\n".join(surprises)


def shard(number, count):
    return [case for case in all_cases() if zlib.crc32(case.name.encode()) % count == number]


pytestmark = pytest.mark.filterwarnings("ignore")


def test_sample_compiled():
    check(shard(0, SHARDS), interpret=False)


def test_sample_interpreted():
    check(shard(1, 4), interpret=True)


def test_excused_values_stay_within_their_own_bounds():
    check(
        [case for case in all_cases() if excuse_for(case) not in ("", "refused")],
        interpret=True,
    )


@pytest.mark.full
@pytest.mark.parametrize("interpret", [False, True], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("number", range(SHARDS))
def test_all(number, interpret):
    check(shard(number, SHARDS), interpret)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["pytorch-converted", "pytorch-operator"])
def test_exports_of_old_pytorch(kind):
    if not (Path(onnx.backend.test.__file__).parent / "data" / kind).is_dir():
        pytest.skip("needs a release of onnx that ships these, such as 1.22")
    check(load_model_tests(kind=kind), interpret=False)


def test_each_listed_failure_names_a_case():
    names = [case.name for case in all_cases()]
    assert [name for name, _, _ in known_failures() if not fnmatch.filter(names, name)] == []
