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

import relaxc.backend

SHARDS = 64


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


def assert_similar(expected, actual, case):
    """Walks sequences itself, since ONNX's runner cannot compare one that holds a scalar."""
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple) and len(actual) == len(expected)
        for wanted, got in zip(expected, actual, strict=True):
            assert_similar(wanted, got, case)
    else:
        Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)


def outcome(case, interpret):
    """Gives "passes", "refused" or "differs", and the details."""
    model, data_sets = contents(case)
    try:
        prepared = relaxc.backend.prepare(model, interpret=interpret)
        for inputs, outputs in data_sets:
            actual = prepared.run([as_value(x) for x in inputs])
            expected = [as_value(x) for x in outputs]
            assert_similar(expected, actual, case)
    except relaxc.Error as error:
        return "refused", str(error)
    except AssertionError as error:
        return "differs", str(error)
    return "passes", ""


def check(cases, interpret):
    surprises = []
    for case in cases:
        listed = (how for name, how, _ in known_failures() if fnmatch.fnmatchcase(case.name, name))
        wanted, (found, details) = next(listed, "passes"), outcome(case, interpret)
        if wanted == "unbuilt":
            wanted = "passes" if interpret else "refused"
        # Whether rounding goes beyond the tolerance depends on the processor.
        if found != wanted and (wanted != "rounding" or found == "refused"):
            surprises.append(f"{case.name}: expected '{wanted}', but it {found}. {details}")
    assert cases
    assert not surprises, "\n".join(surprises)


def shard(number, count):
    return [case for case in all_cases() if zlib.crc32(case.name.encode()) % count == number]


pytestmark = pytest.mark.filterwarnings("ignore")


def test_sample_compiled():
    check(shard(0, SHARDS), interpret=False)


def test_sample_interpreted():
    check(shard(1, 4), interpret=True)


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
