"""Every tensor operator: its values, in the interpreter and compiled, and its printed form."""

import functools

import numpy as np
import pytest
from operator_cases import CASES, RECORDED, TVM, flattened, module

import relaxc

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}
BATCH = 32
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.key)


@functools.cache
def recorded():
    with np.load(RECORDED) as file:
        return dict(file)


def expected_of(case):
    if case.reference is TVM:
        return [value for key, value in recorded().items() if key.startswith(case.key + " #")]
    with np.errstate(all="ignore"):
        return flattened(case.reference(*case.inputs()))


def check(function, case):
    results, expected = flattened(function(*case.inputs())), expected_of(case)
    assert len(results) == len(expected), case.key
    for result, wanted in zip(results, expected, strict=False):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), case.key
        tolerance = TOLERANCES.get(str(wanted.dtype), 0)
        np.testing.assert_allclose(result, wanted, tolerance, tolerance / 4, err_msg=case.key)


@each_case
def test_interpreted_and_read_back(case):
    for form in case.forms:
        parsed = relaxc.parse(module([case], form))
        relaxc.assert_structural_equal(relaxc.parse(parsed.script()), parsed)
        check(relaxc.interpret(parsed)["f0"], case)


@each_case
def test_the_kernels_read_back(case):
    lowered = relaxc.transform.LegalizeOps()(relaxc.parse(module([case], "symbolic")))
    again = relaxc.parse(lowered.script())
    relaxc.assert_structural_equal(again, lowered)
    check(relaxc.interpret(again)["f0"], case)


def check_compiled(cases, form):
    model = relaxc.build(relaxc.parse(module(cases, form)))
    for i, case in enumerate(cases):
        check(model[f"f{i}"], case)


ONE_PER_OPERATOR = list({case.operators[0]: case for case in reversed(CASES)}.values())


@pytest.mark.parametrize("start", range(0, len(ONE_PER_OPERATOR), BATCH))
def test_each_operator_compiled(start):
    check_compiled(ONE_PER_OPERATOR[start : start + BATCH], "symbolic")


@pytest.mark.full
@pytest.mark.parametrize("form", ["static", "symbolic", "rank"])
@pytest.mark.parametrize("start", range(0, len(CASES), BATCH))
def test_each_case_compiled(start, form):
    check_compiled([case for case in CASES[start : start + BATCH] if form in case.forms], form)


@pytest.mark.full
def test_the_recorded_results_are_tvms():
    pytest.importorskip("tvm")
    from record_operator_results import results_from_tvm

    fresh = results_from_tvm()
    assert fresh.keys() == recorded().keys()
    for key, value in fresh.items():
        np.testing.assert_allclose(recorded()[key], value, 1e-5, 1e-6, err_msg=key)
