"""What must hold for every registered pass, on every module of the corpus."""

import copy
import re

import numpy as np
import pytest
from pass_corpus import (
    WRITTEN,
    assert_same_values,
    make_input,
    random_heads,
    random_network,
    random_program,
)

import relaxc
from relaxc import transform
from relaxc.script import ir

WEIGHT = np.linspace(-1, 1, 4, dtype="float32")
PATTERNS = [
    ("npu.dense", "nn.relu(add(matmul(x, w), b)) | add(matmul(x, w), b) | matmul(x, w)"),
    ("npu.unary", "tanh(x) | negative(x)"),
    ("dsp.product", "multiply(x, y)"),
]
# The arguments to try, for the passes that take any.
ARGUMENTS = {
    "AlterOpImpl": [({},)],
    "BindParams": [("main", {"p2": WEIGHT})],
    "BindSymbolicVars": [({"n": 3},)],
    "CallTIRRewrite": [(), (True,)],
    "CombineParallelMatmul": [(), (None, True)],
    "ConvertLayout": [({"relax.nn.conv2d": ["NHWC", "OHWI"]},)],
    "DecomposeOpsForInference": [(), (None, True)],
    "FoldConstant": [(), (8,)],
    "FuseOpsByPattern": [(PATTERNS,), (PATTERNS, False, True), ("blas",)],
    "RewriteDataflowReshape": [(), (True,)],
    "TopologicalSort": [
        (order, direction)
        for order in ("depth-first", "breadth-first")
        for direction in ("from-inputs", "from-outputs")
    ],
    "UpdateParamType": [({},)],
    "UpdateVDevice": [(ir.vdevice("llvm", 3), 0)],
}
# What a pass may say of a module that it does not apply to, as docs/reference/passes.md lists.
REFUSALS = {
    "BindParams": "there is no parameter|no Relax function 'main'|may be written to|but its value",
    "BindSymbolicVars": "there is no symbolic dimension",
    "UpdateVDevice": "there is no vdevice",
}
# A second run of these does more: it bundles the bundle, sorts ties by the new order, or moves a
# transpose past the padding that the first run made.
COMPOSING = {"ChannelsLast", "BundleModelParams", "TopologicalSort"}
# These make functions call back, and test_lazy_passes.py runs their results.
CALLING_BACK = {"LazyGetInput", "LazySetOutput"}
# These need a loss, or change the values. test_gradient.py and test_to_mixed_precision.py run them.
TRAINING = {"AppendLoss", "Gradient", "ToMixedPrecision"}
# These act on what others make.
PREPARATION = {
    "FuseTIR": ["LegalizeOps", "AnnotateTIROpPattern", "FuseOps"],
    "MergeCompositeFunctions": [f"FuseOpsByPattern({PATTERNS})"],
    "RewriteDataflowReshape": ["LegalizeOps"],
    "RunCodegen": [f"FuseOpsByPattern({PATTERNS}, annotate_codegen=True)"],
}
TWO_NORMS = 7  # the seed of a network with one batch norm after another
STRANGER = """
    @R.function
    def aaa_stranger(lone: R.Tensor((7,), "int32")):
        return lone
"""


def pass_variants():
    built = {step.spelling.partition("(")[0]: step for step in transform.pipeline().passes}
    for name, make in transform.PASSES.items():
        if name in TRAINING:
            continue
        if name in CALLING_BACK or (name != "Normalize" and "Changes nothing" in make.__doc__):
            continue
        if name not in ARGUMENTS and name in built:
            yield pytest.param(name, built[name], id=name)
            continue
        for at, arguments in enumerate(ARGUMENTS.get(name, [()])):
            yield pytest.param(name, make(*arguments), id=f"{name}-{at}")


def corpus(count):
    return {
        **WRITTEN,
        **{f"program {seed}": random_program(seed) for seed in range(count)},
        **{f"effects {seed}": random_program(1000 + seed, True) for seed in range(count)},
        **{f"network {seed}": random_network(seed) for seed in (*range(count // 2), TWO_NORMS)},
        **{f"heads {seed}": random_heads(seed) for seed in range(count // 4)},
    }


def observe(module, name, inputs, adapt=lambda model, name, inputs: inputs, load=relaxc.interpret):
    """All that a caller can see: the result, the inputs afterwards and how often it printed."""
    lines = []
    model = load(module, on_print=lines.append, host_functions={"triple": triple})
    inputs = copy.deepcopy(inputs)
    result = model[name](*adapt(model, name, inputs))
    printed = [
        float(word) for line in lines for word in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", line)
    ]
    return result, inputs, np.array(printed, "float32")


def triple(x):
    return x * 3


def adapter(pass_name, function):
    """Gives the arguments for the function as the pass leaves it."""

    def adapt(model, name, inputs):
        ports = model[name].inputs
        if pass_name == "BindParams" and name == "main":
            return [x for x, port in zip(inputs, function.inputs, strict=True) if port.name != "p2"]
        if pass_name == "BundleModelParams" and ports and ports[-1].name == "model_params":
            return [*inputs[: len(ports) - 1], tuple(inputs[len(ports) - 1 :])]
        if pass_name == "LiftTransformParams" and f"{name}_transform_params" in model:
            lift = model[f"{name}_transform_params"]
            first = len(inputs) - len(lift.inputs[0].fields)
            return [*inputs[:first], *lift(tuple(inputs[first:]))]
        return inputs

    return adapt


class Subject:
    def __init__(self, source):
        self.module = relaxc.parse(source)
        self.text = self.module.script()
        self.renamed = relaxc.parse(rename(self.text))
        self.extended = relaxc.parse(self.text.rstrip() + "\n" + STRANGER)
        self.calls = []
        chance = np.random.default_rng(0)
        for name, function in relaxc.interpret(self.module).items():
            for _ in range(2):
                inputs = [
                    WEIGHT if port.name == "p2" else make_input(port, chance)
                    for port in function.inputs
                ]
                self.calls.append((function, inputs, observe(self.module, name, inputs)))


def rename(text):
    return re.sub(r"(?<![a-z])main(?![a-z])", "mainly", text)


@pytest.fixture(scope="module")
def subjects(full):
    return {label: Subject(source) for label, source in corpus(150 if full else 8).items()}


def check_pass(name, step, subject):
    def prepared(module):
        return transform.Sequential(map(transform.Pass, PREPARATION.get(name, [])))(module)

    before = prepared(subject.module)
    text = before.script()
    try:
        after = step(before)
    except relaxc.Error as error:
        if not re.search(REFUSALS.get(name, "^$"), str(error)):
            raise
        return
    assert before.script() == text, "the input changed"
    after.verify()
    relaxc.assert_structural_equal(relaxc.parse(after.script()), after)
    relaxc.assert_structural_equal(transform.Sequential([step])(before), after)
    for function, inputs, expected in subject.calls:
        assert_same_values(observe(after, function.name, inputs, adapter(name, function)), expected)

    try:
        again = step(after)
        again.verify()
        if name not in COMPOSING:
            relaxc.assert_structural_equal(again, after)
    except relaxc.Error as error:
        if not re.search(REFUSALS.get(name, "^$"), str(error)):
            raise AssertionError(f"the second run: {error}") from None

    renamed = transform.Pass(rename(step.spelling), *step.values)(prepared(subject.renamed))
    relaxc.assert_structural_equal(renamed, relaxc.parse(rename(after.script())))
    extended = step(prepared(subject.extended)).script()
    extended = re.sub(
        r"    @R\.function\n    def aaa_stranger.*?return lone\n", "", extended, flags=re.S
    )
    relaxc.assert_structural_equal(relaxc.parse(extended), after)


@pytest.mark.filterwarnings("ignore:.*there is no back end")
@pytest.mark.parametrize(("name", "step"), list(pass_variants()))
def test_properties(name, step, subjects):
    for label, subject in subjects.items():
        try:
            check_pass(name, step, subject)
        except Exception as error:
            raise AssertionError(f"{label}: {error}") from None


@pytest.mark.filterwarnings("ignore:.*there is no back end")
def test_random_sequences_keep_the_meaning(subjects):
    reshaping = {"BindParams", "BundleModelParams", "LiftTransformParams", *REFUSALS}
    steps = [each.values[1] for each in pass_variants() if each.values[0] not in reshaping]
    chance = np.random.default_rng(1)
    for label, subject in subjects.items():
        for _ in range(3):
            sequence = transform.Sequential(steps[at] for at in chance.integers(len(steps), size=6))
            try:
                after = sequence(subject.module)
                after.verify()
                for function, inputs, expected in subject.calls:
                    assert_same_values(observe(after, function.name, inputs), expected)
            except Exception as error:
                raise AssertionError(f"{label}, {sequence}: {error}") from None


def test_builds_agree_with_the_interpreter(subjects, full):
    for label in subjects if full else ("closures", "writes", "constants", "effects 0"):
        subject = subjects[label]
        for function, inputs, expected in subject.calls:
            found = observe(subject.module, function.name, inputs, load=relaxc.build)
            try:
                assert_same_values(found, expected)
            except AssertionError as error:
                raise AssertionError(f"{label}: {error}") from None
