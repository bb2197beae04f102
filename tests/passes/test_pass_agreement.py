"""The passes that promise TVM's structural results, against the apache-tvm wheel."""

import re
from collections import Counter

import numpy as np
import pytest
from pass_corpus import WRITTEN, random_heads, random_network, random_program

import relaxc

tvm = pytest.importorskip("tvm")
from tvm import relax  # noqa: E402
from tvm.script import from_source  # noqa: E402
from tvm_ffi import structural_equal  # noqa: E402

WEIGHT = np.linspace(-1, 1, 4, dtype="float32")
PASSES = [
    ("Normalize",),
    ("CanonicalizeBindings",),
    ("DeadCodeElimination",),
    ("EliminateCommonSubexpr",),
    ("EliminateCommonSubexpr", True),
    ("FoldConstant",),
    ("BindParams", "main", {"p2": WEIGHT}),
    ("BindSymbolicVars", {"n": 3}),
    ("BundleModelParams",),
    ("ConvertToDataflow",),
    ("ToNonDataflow",),
    ("TopologicalSort", "depth-first", "from-inputs"),
    ("TopologicalSort", "depth-first", "from-outputs"),
    ("TopologicalSort", "breadth-first", "from-inputs"),
    ("TopologicalSort", "breadth-first", "from-outputs"),
    ("InlinePrivateFunctions",),
    ("LambdaLift",),
    ("RemoveUnusedParameters",),
    ("RemoveUnusedOutputs",),
    ("ExpandTupleArguments",),
    ("RemovePurityChecking",),
    ("AttachGlobalSymbol",),
    ("DecomposeOpsForInference",),
    ("CombineParallelMatmul",),
    ("ConvertLayout", {"relax.nn.conv2d": ["NHWC", "OHWI"]}),
]
# One run of these does what takes TVM several.
SETTLING = {
    "CanonicalizeBindings",
    "ConvertToDataflow",
    "RemoveUnusedParameters",
    "RemoveUnusedOutputs",
    "ExpandTupleArguments",
}
# TVM's also tidies functions that it has no other reason to change, or aliases that are alike; or it
# leaves some dead code.
TIDYING = {
    "DeadCodeElimination",
    "FoldConstant",
    "InlinePrivateFunctions",
    "RemoveUnusedParameters",
    "EliminateCommonSubexpr",
    "CombineParallelMatmul",
}
ONCE_DIFFERED = (128, 178)


def sources(count):
    seeds = sorted({*range(count), *ONCE_DIFFERED})
    return {
        **{label: text for label, text in WRITTEN.items() if "# not for TVM" not in text},
        **{f"program {seed}": random_program(seed) for seed in seeds},
        **{f"network {seed}": random_network(seed) for seed in range(count // 3)},
        **{f"heads {seed}": random_heads(seed) for seed in range(count // 3)},
    }


def printed(module):
    """TVM's script with its constants written in. Its own show_meta=True crashes on them."""
    constants = []

    def note(node):
        if isinstance(node, tvm.ir.GenericConst) and getattr(node.value, "shape", ()):
            if not any(node.same_as(other) for other in constants):
                constants.append(node)

    def spell(match):
        data = constants[int(match[1])].value.numpy()
        return f'R.const({data.tolist()}, "{data.dtype}")'

    text = module.script()
    for name in re.findall(r"^    def (\w+)", text, re.M):
        if isinstance(module[name], relax.Function):
            relax.analysis.post_order_visit(module[name], note)
    return re.sub(r'metadata\["[\w.]+"\]\[(\d+)\]', spell, text)


def tvm_results(step, module):
    """TVM's result, and what repeating the pass makes of it; none if it fails or is ill-formed."""
    results = []
    try:
        for _ in range(4):
            result = getattr(relax.transform, step[0])(*step[1:])(module)
            relax.analysis.well_formed(result)
            if results and structural_equal(result, module):
                break
            results.append(printed(module := result))
            if step[0] not in SETTLING:
                break
    except Exception:
        pass
    return results


def comparable(name, text):
    """False where docs/reference/tvm-differences.md says that the results may differ."""
    branches, nests = " if " in text, "        @R.function" in text
    if name == "TopologicalSort":
        return not branches and not nests
    if name == "CombineParallelMatmul":
        weights = re.findall(r"R\.matmul\(\w+, ([\w.]+)", text)
        if "R.const" in weights or len(set(weights)) < len(weights):
            return False
    forgets_shapes = name in (
        "RemovePurityChecking",
        "CombineParallelMatmul",
        "InlinePrivateFunctions",
    )
    return not (forgets_shapes and branches and '"n"' in text)


def verdict(step, ours, results):
    """Gives "equal", "equal once tidied" or the first difference."""
    found = getattr(relaxc.transform, step[0])(*step[1:])(ours)
    expected = [relaxc.parse(text) for text in results]
    if any(relaxc.structural_equal(found, each) for each in expected):
        return "equal"
    tidy = f"[CanonicalizeBindings, DeadCodeElimination, {step[0]}, CanonicalizeBindings]"
    if step[0] in TIDYING and relaxc.structural_equal(found.apply(tidy), expected[-1].apply(tidy)):
        return "equal once tidied"
    return relaxc.diff(found, expected[-1])


@pytest.fixture(scope="module")
def modules(full):
    texts = sources(240 if full else 6)
    return {label: (text, relaxc.parse(text), from_source(text)) for label, text in texts.items()}


@pytest.mark.parametrize("step", PASSES, ids=lambda step: step[0])
def test_results_agree(step, modules):
    verdicts = {
        label: verdict(step, ours, results)
        for label, (text, ours, theirs) in modules.items()
        if comparable(step[0], text) and (results := tvm_results(step, theirs))
    }
    print(step[0], Counter(verdicts.values()))
    assert not {label: said for label, said in verdicts.items() if not said.startswith("equal")}
    assert list(verdicts.values()).count("equal") >= len(modules) // 5
