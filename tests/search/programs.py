"""Random programs must give the same results however they are transformed, built and run.

An even seed makes a Relax module, which the interpreter judges, and an odd one an ONNX graph, which
ONNX Runtime judges.
"""

import argparse
import copy
import faulthandler
import os
import random
import sys
import time
import warnings

import numpy as np
from onnx_support import reference
from pass_corpus import leaves

import relaxc
from search import graphs, modules

TOLERANCE = {"float32": 1e-4, "float64": 1e-10}
MOST_INTERPRETED_WORK = 100_000
SEQUENCES_PER_PROGRAM = 10
PROGRAMS_PER_BUILD = 25
PIPELINE = [step.spelling for step in relaxc.transform.pipeline().passes]
PATTERNS = [("npu.dense", "add(matmul(x, w), b) | matmul(x, w)"), ("dsp.sum", "add(x, y)")]
# These change a function's signature, or need what only some modules have.
LEFT_OUT = {"BindParams", "BindSymbolicVars", "UpdateVDevice", "ConvertLayout", "FuseOpsByPattern"}
PASSES = sorted(
    (set(relaxc.transform.PASSES) - LEFT_OUT - {step.partition("(")[0] for step in PIPELINE})
    | set(PIPELINE)
) + [
    "FoldConstant",
    "CombineParallelMatmul",
    "TopologicalSort('breadth-first', 'from-outputs')",
    "ConvertLayout({'relax.nn.conv2d': ['NHWC', 'OHWI']})",
    f"FuseOpsByPattern({PATTERNS})",
    f"FuseOpsByPattern({PATTERNS}, False, True)",
]
# Passes that do little until another has run.
RUNS = [
    ["LegalizeOps", "AnnotateTIROpPattern", "FuseOps"],
    ["ConvertToDataflow", "LegalizeOps", "FuseOps", "FuseTIR"],
    ["ConvertToDataflow", "DataflowUseInplaceCalls"],
    ["LegalizeOps", "CallTIRRewrite", "StaticPlanBlockMemory"],
]


def assert_same(found, expected):
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected), f"{len(found)} results, not {len(expected)}"
    for at, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"result {at} is {a.dtype}{a.shape}"
        error = np.abs(a.astype("float64") - b).max(initial=0)
        allowed = TOLERANCE.get(b.dtype.name, 0) * np.abs(b.astype("float64")).max(initial=1)
        assert error <= allowed, f"result {at} is off by {error}"


class RelaxProgram:
    def __init__(self, seed, alone):
        self.seed, self.written = seed, modules.Module(seed, alone)
        self.module = self.join([self])
        model = relaxc.interpret(self.module)
        self.calls = [(*call, self.observe(model, *call)) for call in self.written.calls()]

    @staticmethod
    def observe(model, name, inputs):
        inputs = copy.deepcopy(inputs)
        return model[name](*inputs), inputs

    @staticmethod
    def join(programs):
        return relaxc.parse(modules.script_of([each.written for each in programs]))

    @staticmethod
    def check(programs, model):
        for each in programs:
            for name, inputs, expected in each.calls:
                assert_same(each.observe(model, name, inputs), expected)


class OnnxProgram:
    def __init__(self, seed, alone):
        self.seed, self.graph = seed, graphs.Graph(seed, large=not alone and seed % 8 != 1)
        self.module = self.join([self])
        session = reference(graphs.model_of([self.graph]))
        self.expected = [session.run(None, self.graph.arguments(run)) for run in range(graphs.RUNS)]
        if self.graph.work <= MOST_INTERPRETED_WORK:
            self.check([self], relaxc.interpret(self.module))

    @staticmethod
    def join(programs):
        return relaxc.parse(graphs.model_of([each.graph for each in programs]).SerializeToString())

    @staticmethod
    def check(programs, model):
        for run in range(graphs.RUNS):
            inputs = [x for each in programs for x in each.graph.arguments(run).values()]
            assert_same(model["main"](*inputs), [each.expected[run] for each in programs])


def make_program(seed, alone):
    """One that is `alone` is small, and is not meant to share a module."""
    return (OnnxProgram if seed % 2 else RelaxProgram)(seed, alone)


def random_passes(chance, most):
    passes = []
    for _ in range(chance.randint(1, most)):
        passes += chance.choice(RUNS) if chance.random() < 0.15 else [chance.choice(PASSES)]
    return passes


def transformed(module, passes):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*there is no back end")
        for spelling in passes:
            module = module.apply(spelling)
            module.verify()
    return module


def fault_of(work, *arguments):
    try:
        work(*arguments)
    except (AssertionError, relaxc.Error) as error:
        return str(error)[:600] or repr(error)
    return None


def shortened(passes, fails):
    for at in reversed(range(len(passes))):
        if fails(passes[:at] + passes[at + 1 :]):
            passes = passes[:at] + passes[at + 1 :]
    return passes


def make_programs(seeds, alone, faults):
    programs = []
    for seed in seeds:
        if fault := fault_of(lambda seed: programs.append(make_program(seed, alone)), seed):
            faults.append(f"seed {seed}: {fault}")
    return programs


def interpret_after(program, passes):
    module = transformed(program.module, passes)
    program.check([program], relaxc.interpret(module))
    relaxc.assert_structural_equal(relaxc.parse(module.script()), module)


def search_sequences(seed):
    """Gives the faults of one program. The last sequence goes on into the passes of a build."""
    chance, faults = random.Random(seed), []
    sequences = [random_passes(chance, 7) for _ in range(SEQUENCES_PER_PROGRAM)]
    sequences[-1] += PIPELINE[: chance.choice([None, chance.randrange(len(PIPELINE))])]
    for program in make_programs([seed], True, faults):
        for passes in sequences:
            if fault_of(interpret_after, program, passes):
                least = shortened(
                    passes, lambda rest, p=program: fault_of(interpret_after, p, rest)
                )
                faults.append(f"seed {seed}, {least}: {fault_of(interpret_after, program, least)}")
    return faults


def build_after(programs, passes, options):
    kind = type(programs[0])
    module = transformed(kind.join(programs), passes)
    for threads in (1, 2):
        kind.check(programs, relaxc.build(module, threads=threads, **options))


def blame(programs, passes, options):
    """Halves a failing batch until single programs fail."""
    fault = fault_of(build_after, programs, passes, options)
    if not fault:
        return []
    half = len(programs) // 2
    parts = [programs[:half], programs[half:]] if half else []
    found = [each for part in parts for each in blame(part, passes, options)]
    return found or [f"seeds {[each.seed for each in programs]}, {passes}, {options}: {fault}"]


def search_builds(first, count=PROGRAMS_PER_BUILD, **options):
    """Gives the faults of one library, which holds programs of the same kind as `first`."""
    chance, faults = random.Random(first), []
    programs = make_programs(range(first, first + 2 * count, 2), False, faults)
    passes = random_passes(chance, 3) if chance.random() < 0.5 else []
    if os.uname().machine == "x86_64" and chance.random() < 0.2:
        options["target"] = "x86-64"
    return faults + blame(programs, passes, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=0, help="how many to interpret")
    parser.add_argument("--builds", type=int, default=0, help="how many programs to compile")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--cc", default="cc")
    args = parser.parse_args()
    faulthandler.enable()
    jobs = [(search_sequences, at, {}) for at in range(args.sequences // SEQUENCES_PER_PROGRAM)]
    jobs += [
        (search_builds, at // 2 * 2 * PROGRAMS_PER_BUILD + at % 2, {"cc": args.cc})
        for at in range(args.builds // PROGRAMS_PER_BUILD)
    ]
    faults, start = 0, time.monotonic()
    for search, offset, options in jobs:
        if sys.stderr.isatty():
            print(f"seed {args.seed + offset}", end="\r", file=sys.stderr)
        for fault in search(args.seed + offset, **options):
            print(fault, flush=True)
            faults += 1
    print(
        f"{args.sequences:,} pass sequences and {args.builds:,} programs built with {args.cc} in "
        f"{(time.monotonic() - start) / 60:.1f} minutes ({sum(os.times()[:4]) / 60:.1f} of CPU): "
        f"{faults} faults"
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
