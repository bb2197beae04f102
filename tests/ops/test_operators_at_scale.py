"""Compiled operators against the interpreter, at sizes that reach the vector loops, their remainders
and the threads, and with neighbours to fuse with."""

import dataclasses
import re

import numpy as np
import pytest
from operator_cases import CASES, flattened, module

import relaxc

pytestmark = pytest.mark.full

BATCH = 24
LARGE = {"n": 7, "m": 67, "k": 36}
OTHER_SIZES = [{"n": 1, "m": 1, "k": 1}, {"n": 0, "m": 16, "k": 2}, {"n": 33, "m": 8, "k": 17}]
SIZED = [case for case in CASES if re.search(r"[\[ ][nmk]\b", case.key.split(" on ")[1])]
TOLERANCES = {"float16": 4e-3, "float32": 2e-4, "float64": 1e-10}


def between_neighbours(case):
    """The same call on a computed operand, with a computation after it if it gives one tensor."""
    call = re.sub(r"(?<=[(\[])a\b", "R.maximum(a, R.minimum(a, a))", case.call, count=1)
    fused = dataclasses.replace(case, call=call)
    if "-> R.Tuple" in relaxc.parse(module([fused], "static")).script():
        return fused
    return dataclasses.replace(case, call=f"R.maximum(R.minimum({call}, {call}), {call})")


def outcome(function, inputs):
    try:
        return flattened(function(*inputs))
    except relaxc.Error:
        return None


def compare_case(compiled, interpreted, case, all_sizes):
    for sizes in all_sizes:
        inputs, where = case.inputs(sizes), f"{case.key} at {sizes}"
        results, expected = outcome(compiled, inputs), outcome(interpreted, inputs)
        assert (results is None) == (expected is None), where
        for result, wanted in zip(results or [], expected or [], strict=True):
            assert result.shape == wanted.shape, where
            tolerance = TOLERANCES.get(str(wanted.dtype), 0)
            np.testing.assert_allclose(result, wanted, tolerance, tolerance, err_msg=where)


def compare(cases, form, all_sizes):
    parsed = relaxc.parse(module(cases, form, LARGE))
    compiled, interpreted = relaxc.build(parsed), relaxc.interpret(parsed)
    for i, case in enumerate(cases):
        compare_case(compiled[f"f{i}"], interpreted[f"f{i}"], case, all_sizes)


@pytest.mark.parametrize("start", range(0, len(SIZED), BATCH))
def test_static(start):
    compare([between_neighbours(case) for case in SIZED[start : start + BATCH]], "static", [LARGE])


@pytest.mark.parametrize("start", range(0, len(SIZED), BATCH))
def test_symbolic(start):
    cases = [between_neighbours(case) for case in SIZED[start : start + BATCH]]
    compare(cases, "symbolic", [LARGE, *OTHER_SIZES])


def with_kind(old, new):
    """The cases whose operands of one kind may be of another."""
    for case in SIZED:
        operands = [re.sub(f"^[{old}]", new, x) if isinstance(x, str) else x for x in case.operands]
        changed = dataclasses.replace(case, operands=tuple(operands))
        try:
            relaxc.parse(module([changed], "static"))
        except relaxc.Error:
            continue
        if changed.key != case.key:
            yield changed


@pytest.mark.parametrize("old, new", [("f", "h"), ("f", "d"), ("fiq", "l"), ("fiq", "w")])
def test_other_dtypes(old, new):
    cases = list({case.operators[0]: case for case in with_kind(old, new)}.values())
    for start in range(0, len(cases), BATCH):
        compare(cases[start : start + BATCH], "static", [LARGE])
