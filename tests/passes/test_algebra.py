"""The passes that apply an algebraic identity: where they do, where they must not, and the values."""

import itertools
import re

import numpy as np
import pytest

import relaxc
from relaxc import transform

BUMP = """
    @T.prim_func(private=True)
    def bump(a: T.Buffer((4, 4), "float32")):
        for i, j in T.grid(4, 4):
            a[i, j] = a[i, j] + T.float32(100)
"""


def bump(name):
    return f'R.call_tir_inplace(Module.bump, ({name},), [0], R.Tensor((4, 4), "float32"))'


def module(shapes, body, dtype="float32"):
    """Parameters named `i` are indices. Statements are separated by semicolons."""
    params = ", ".join(
        f'{name}: R.Tensor({shape}, "{"int64" if name == "i" else dtype}")'
        for name, shape in shapes.items()
    )
    lines = "".join(f"        {line.strip()}\n" for line in body.split(";"))
    head = f"@I.ir_module\nclass Module:{BUMP}\n    @R.function\n    def main({params}):\n"
    return relaxc.parse(head + lines)


def assert_same_results(before, after, shapes, dtype="float32"):
    """Small whole numbers make every order of summation exact."""
    chance = np.random.default_rng(0)
    inputs = [
        chance.integers(-2, 2, [3 if isinstance(d, str) else d for d in shape]).astype(
            "int64" if name == "i" else dtype
        )
        for name, shape in shapes.items()
    ]
    results = [relaxc.interpret(m)["main"](*map(np.copy, inputs)) for m in (before, after)]
    for a, b in zip(*(r if isinstance(r, tuple) else [r] for r in results), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


LORA = {"x": (16,), "a": (16, 2), "b": (2, 32)}
SQUARES = dict.fromkeys("xab", (4, 4))
WEIGHTS = 'R.func_attr({"num_input": 1});'
BOUNDS = 'R.func_attr({"tir_var_upper_bound": {"n": 4, "r": 4}});'
OPEN = {"x": ("n", 16), "a": (16, "r"), "b": ("r", 16)}
ROUTED = {"x": ("n", 2, 4), "w": (5, 4, 6), "i": ("n",)}
# The pass, the parameters, a body, and what it becomes: None if it stays.
CASES = [
    ("AdjustMatmulOrder", LORA, "return mm(x, mm(a, b))", "return mm(mm(x, a), b)"),
    ("AdjustMatmulOrder", LORA, WEIGHTS + "return mm(x, mm(a, b))", None),
    (
        "AdjustMatmulOrder",
        LORA,
        WEIGHTS + "return mm(mm(x, a), b)",
        WEIGHTS + "return mm(x, mm(a, b))",
    ),
    ("AdjustMatmulOrder", LORA, "w = mm(a, b); return (mm(x, w), w)", None),
    ("AdjustMatmulOrder", LORA, 'return mm(x, mm(a, b), out_dtype="float64")', None),
    ("AdjustMatmulOrder", OPEN, "return mm(x, mm(a, b))", None),
    (
        "AdjustMatmulOrder",
        OPEN,
        BOUNDS + "return mm(x, mm(a, b))",
        BOUNDS + "return mm(mm(x, a), b)",
    ),
    (
        "AdjustMatmulOrder",
        {"x": (32,), "a": (16, 2), "b": (2, 32)},
        "return mm(x, tr(mm(a, b)))",
        "return mm(mm(x, tr(b)), tr(a))",
    ),
    (
        "AdjustMatmulOrder",
        {"x": (1, 4), "a": (4, 4), "b": (4, 4)},
        f"w = mm(a, b); z = {bump('a')}; return mm(x, w)",
        None,
    ),
    ("ExpandMatmulOfSum", SQUARES, "return mm(x, a + b)", "return mm(x, a) + mm(x, b)"),
    ("ExpandMatmulOfSum", SQUARES, "return mm(x, tr(a + b))", "return mm(x, tr(a)) + mm(x, tr(b))"),
    (
        "ExpandMatmulOfSum",
        SQUARES,
        "return mm(x, a + b + x)",
        "return mm(x, a) + mm(x, b) + mm(x, x)",
    ),
    ("ExpandMatmulOfSum", SQUARES, WEIGHTS + "return mm(x, a + b)", None),
    ("ExpandMatmulOfSum", {**SQUARES, "b": (1, 4)}, "return mm(x, a + b)", None),
    ("ExpandMatmulOfSum", SQUARES, f"w = a + b; z = {bump('w')}; return mm(x, w)", None),
    (
        "ReorderTakeAfterMatmul",
        {"x": ("n", 2, 4), "w": (4, 5), "i": (7,)},
        "return mm(x, R.take(w, i, axis=-1))",
        "return R.take(mm(x, w), i, axis=2)",
    ),
    (
        "ReorderTakeAfterMatmul",
        ROUTED,
        "return mm(x, R.take(w, i, axis=0))",
        "n = T.int64(); y = R.reshape(mm(x, R.reshape(tr(w, [1, 0, 2]), (4, 30))), (n, 2, 5, 6));"
        'return R.einsum([R.take(y, i, axis=2)], "ijik->ijk")',
    ),
    ("ReorderTakeAfterMatmul", {**ROUTED, "i": (1,)}, "return mm(x, R.take(w, i, axis=0))", None),
    (
        "ReorderTakeAfterMatmul",
        {**ROUTED, "w": (1, 4, 6), "i": (4,)},
        "return mm(x, R.take(w, i, axis=1))",
        None,
    ),
    (
        "ReorderPermuteDimsAfterConcat",
        SQUARES,
        "return R.concat([tr(a), tr(b, [-1, 0])], axis=-1)",
        "return tr(R.concat([a, b], axis=0))",
    ),
    (
        "ReorderPermuteDimsAfterConcat",
        {"a": (2, 3, 4), "b": (2, 5, 4)},
        "return R.concat([tr(a, [1, 2, 0]), tr(b, [1, 2, 0])], axis=0)",
        "return tr(R.concat([a, b], axis=1), [1, 2, 0])",
    ),
    ("ReorderPermuteDimsAfterConcat", SQUARES, "return R.concat([tr(a), tr(b, [0, 1])])", None),
    ("ReorderPermuteDimsAfterConcat", SQUARES, "return R.concat([tr(a), b])", None),
    ("ReorderPermuteDimsAfterConcat", SQUARES, "return R.concat([tr(a), tr(b)], axis=None)", None),
    (
        "RemoveRedundantReshape",
        SQUARES,
        "return R.reshape(R.reshape(R.reshape(x, (16,)), (8, 2)), (2, -1))",
        "return R.reshape(x, (2, 8))",
    ),
    (
        "RemoveRedundantReshape",
        SQUARES,
        "return R.reshape(R.reshape(x, (16,)), (4, 4))",
        "return x",
    ),
    (
        "RemoveRedundantReshape",
        SQUARES,
        f"y = R.reshape(x, (4, 4)); z = {bump('y')}; return (x, z)",
        None,
    ),
]


def spelled(body):
    return re.sub(r"\btr\(", "R.permute_dims(", body.replace("mm(", "R.matmul("))


@pytest.mark.parametrize(("name", "shapes", "body", "becomes"), CASES)
def test_rewrites(name, shapes, body, becomes):
    before = module(shapes, spelled(body))
    after = transform.PASSES[name]()(before)
    relaxc.assert_structural_equal(after, module(shapes, spelled(becomes or body)))
    assert_same_results(before, after, shapes)


def test_a_sum_that_may_wrap_is_not_expanded_into_a_wider_product():
    before = module(SQUARES, 'return R.matmul(x, a + b, out_dtype="int32")', "int8")
    relaxc.assert_structural_equal(transform.ExpandMatmulOfSum()(before), before)


@pytest.mark.parametrize("body", ["return mm(mm(x, a), b)", "return mm(x, mm(a, b))"])
def test_chains_of_vectors_matrices_and_batches_keep_their_values(body):
    changed = 0
    sizes = [(1, 3, 3, 3), (3, 3, 3, 1), (3, 1, 3, 3), (3, 3, 1, 3), (3, 3, 3, 3)]
    for ranks, dims in itertools.product(itertools.product((1, 2, 3), repeat=3), sizes):
        shapes = {
            name: (3, *dims[at : at + 2])[-rank:] if rank > 1 else (dims[1 + (at == 2)],)
            for at, (name, rank) in enumerate(zip("xab", ranks, strict=True))
        }
        try:
            before = module(shapes, spelled(body))
        except relaxc.Error:
            continue
        after = transform.AdjustMatmulOrder()(before)
        changed += not relaxc.structural_equal(before, after)
        assert_same_results(before, after, shapes)
    assert changed > 10


def test_the_accepted_names_change_nothing():
    before = module(LORA, spelled("return mm(x, mm(a, b))"))
    steps = [
        transform.MetaScheduleTuneIRMod({}, "logs", 100, op_names=["matmul"]),
        transform.MetaScheduleApplyDatabase(work_dir="logs"),
        transform.VMShapeLower(emit_err_ctx=False),
        *(make() for make in transform.PASSES.values() if "Changes nothing" in make.__doc__),
    ]
    assert len(steps) > 20
    assert transform.Sequential(steps)(before).script() == before.script()
