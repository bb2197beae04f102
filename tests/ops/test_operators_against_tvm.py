"""TVM and relaxc read each other's operator calls, and give them the same types."""

import re
from types import SimpleNamespace

import pytest
from operator_cases import CASES, module

import relaxc

tvm = pytest.importorskip("tvm")

SAMPLE_SIZES = ({"n": 3, "m": 5, "k": 4}, {"n": 8, "m": 12, "k": 10})
# Without dimensions, TVM crashes on the first two and gives the others a wrong type.
NEED_DIMENSIONS = r"attention|all_class|cumsum\(a\)|median\(a, \[|einsum"
SHARED = [case for case in CASES if not case.unlike_tvm]
ONE_PER_OPERATOR = list({case.operators[0]: case for case in reversed(SHARED)}.values())


def select(condition, then, otherwise):
    return then if condition else otherwise


SCALARS = SimpleNamespace(int64=int, min=min, max=max, Select=select, if_then_else=select)


def value_at(dim, sizes):
    return eval(str(dim), {"T": SCALARS, **sizes})


def facts_of(ty, path=""):
    """What a type says, with symbolic dimensions tried at two sets of sizes."""
    if hasattr(ty, "fields"):
        facts = {path + "fields": len(ty.fields)}
        for i, field in enumerate(ty.fields):
            facts |= facts_of(field, f"{path}{i}.")
        return facts
    facts = {path + "dtype": str(ty.dtype)} if ty.dtype else {}
    if ty.ndim >= 0:
        facts[path + "rank"] = ty.ndim
    if isinstance(ty.shape, tvm.relax.ShapeExpr):
        facts[path + "shape"] = [[value_at(d, sizes) for d in ty.shape] for sizes in SAMPLE_SIZES]
    return facts


def last_binding(mod):
    return mod["f0"].body.blocks[-1].bindings[-1]


def compare(case, form):
    source = module([case], form)
    theirs = tvm.script.from_source(source)
    ours = relaxc.parse(source)
    ours_in_tvm = tvm.script.from_source(ours.script())
    expected, found = (facts_of(last_binding(mod).var.ty) for mod in (theirs, ours_in_tvm))
    # Where dimensions are unknown, relaxc may know more than TVM.
    assert {key: found.get(key) for key in expected} == expected, f"{expected} {found}"
    if form == "static":
        assert found == expected
        if "attention_var_len" not in case.call:  # TVM misreads its own form of this one
            relaxc.assert_structural_equal(relaxc.parse(theirs.script()), ours)
    else:
        relaxc.parse(theirs.script())


@pytest.mark.parametrize("case", ONE_PER_OPERATOR, ids=lambda case: case.key)
def test_each_operator(case):
    compare(case, "static")
    compare(case, "symbolic")


@pytest.mark.full
@pytest.mark.parametrize("form", ["static", "symbolic", "rank", "unknown"])
@pytest.mark.parametrize("case", SHARED, ids=lambda case: case.key)
def test_each_case(case, form):
    if form in ("rank", "unknown") and re.search(NEED_DIMENSIONS, case.call):
        pytest.skip("TVM is no oracle here")
    if form in ("rank", "unknown"):
        try:
            tvm.script.from_source(module([case], form))
        except Exception:
            relaxc.parse(module([case], form))
            return
    compare(case, form)
