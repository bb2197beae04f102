"""Random programs must give the same results however they are transformed, built and run.

FAMILIES lists the generators, and what judges each one's programs.
"""

import argparse
import copy
import faulthandler
import functools
import multiprocessing
import os
import random
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from native import TARGETS
from onnx_support import reference
from pass_corpus import leaves

import relaxc
from search import (
    gradients,
    graphs,
    kernels,
    modules,
    moves,
    narrowed,
    quantized,
    ranks,
    rounding,
    states,
    sums,
)

TOLERANCE = {"float32": 1e-4, "float64": 1e-10}
MOST_INTERPRETED_WORK = 100_000
SEQUENCES_PER_PROGRAM = 10
FEATURES = Path("/proc/cpuinfo").read_text().split()
# The x86 levels that this processor runs. Each has SSE2.
LEVELS = [
    target
    for feature, target in TARGETS.items()
    if target.startswith("x86-64") and (feature or "sse2") in FEATURES
]
PIPELINE = [step.spelling for step in relaxc.transform.pipeline().passes]
PATTERNS = [("npu.dense", "add(matmul(x, w), b) | matmul(x, w)"), ("dsp.sum", "add(x, y)")]
# These change a function's signature, or need what only some modules have.
LEFT_OUT = {"BindParams", "BindSymbolicVars", "UpdateVDevice", "ConvertLayout", "FuseOpsByPattern"}
LEFT_OUT |= {
    "AlterOpImpl",
    "AppendLoss",
    "Gradient",
    "UpdateParamType",
    "LazyGetInput",
    "LazySetOutput",
    "LazyTransformParams",
}
LEFT_OUT |= {"DecomposeOpsForTraining", "ToMixedPrecision"}  # these change results
LEFT_OUT |= {
    name for name, make in relaxc.transform.PASSES.items() if "Changes nothing" in make.__doc__
}
PASSES = sorted(
    (set(relaxc.transform.PASSES) - LEFT_OUT - {step.partition("(")[0] for step in PIPELINE})
    | set(PIPELINE)
) + [
    "FoldConstant",
    "CombineParallelMatmul",
    "CallTIRRewrite",
    "RewriteDataflowReshape",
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


def assert_close(found, expected):
    assert_within(found, expected, lambda b: TOLERANCE.get(b.dtype.name, 0) * largest(b, least=1))


def assert_equal(found, expected):
    assert_within(found, expected, lambda b: 0)


def assert_narrowly_close(found, expected):
    assert_within(found, expected, lambda b: 2e-3 * largest(b, least=1))


def assert_accurate(found, expected):
    assert_within(found, expected, lambda b: 1e-5 * largest(b))


def largest(values, least=0):
    return np.abs(values, dtype="float64").max(initial=least)


def assert_within(found, expected, allowed):
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected), f"{len(found)} results, not {len(expected)}"
    for at, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"result {at} is {a.dtype}{a.shape}"
        error = largest(a.astype("float64") - b)
        assert error <= allowed(b), f"result {at} is off by {error} in {largest(b)}"


class Program:
    def __init__(self, seed, written, compare):
        self.seed, self.written, self.compare = seed, written, compare

    @functools.cached_property
    def module(self):
        return self.join([self])

    def check(self, model):
        self.compare(self.observe([self], model)[0], self.expected)


class RelaxProgram(Program):
    """The interpreter gives its results, and its arguments' values after each call."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.calls = list(self.written.calls())
        self.expected = self.judge()

    def judge(self):
        return self.results(relaxc.interpret(self.module))

    def results(self, model):
        return [(model[name](*inputs), inputs) for name, inputs in copy.deepcopy(self.calls)]

    @staticmethod
    def join(programs):
        return relaxc.parse(modules.script_of([each.written for each in programs]))

    @staticmethod
    def observe(programs, model):
        return [each.results(model) for each in programs]


class DonatingProgram(RelaxProgram):
    """Its first two inputs are given as outputs too, in each order, and the results must not change."""

    ORDERS = [(0, 1, None), (1, 0, None), (None, None, 0), (None, 0, 1)]

    def judge(self):
        model = relaxc.interpret(self.module)
        return [model[name](*inputs) for name, inputs in self.calls for _ in self.ORDERS]

    def results(self, model):
        def donating(name, inputs, order):
            return model[name](*inputs, out=tuple(at if at is None else inputs[at] for at in order))

        return [
            donating(*copy.deepcopy(call), order) for call in self.calls for order in self.ORDERS
        ]


class NumpyProgram(RelaxProgram):
    def judge(self):
        return [self.written.expected(*inputs) for _, inputs in self.calls]

    def results(self, model):
        return [model[name](*inputs) for name, inputs in self.calls]


class GradientProgram(NumpyProgram):
    """The interpreter gives its results in float64, and finite differences confirm them."""

    def judge(self):
        network, ((name, inputs),) = self.written, self.calls
        precise = relaxc.parse("@I.ir_module\nclass Module:\n" + network.text("float64"))
        model = relaxc.interpret(precise.apply(f"Gradient({network.name!r})"))
        inputs = [np.float64(each) for each in inputs]
        results = model[name](*inputs)
        network.check_slopes(model[network.name], inputs, results[1])
        return [[np.float32(each) for each in leaves(results)]]

    @staticmethod
    def join(programs):
        passes = [f"Gradient({each.written.name!r})" for each in programs]
        return transformed(RelaxProgram.join(programs), passes)


class OnnxProgram(Program):
    """ONNX Runtime gives its results, which the interpreter must give too."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        session = reference(graphs.model_of([self.written]))
        self.expected = [
            session.run(None, self.written.arguments(run)) for run in range(graphs.RUNS)
        ]
        if self.written.work <= MOST_INTERPRETED_WORK:
            self.check(relaxc.interpret(self.module))

    @staticmethod
    def join(programs):
        model = graphs.model_of([each.written for each in programs])
        return relaxc.parse(model.SerializeToString())

    @staticmethod
    def observe(programs, model):
        found = [[] for _ in programs]
        for run in range(graphs.RUNS):
            inputs = [x for each in programs for x in each.written.arguments(run).values()]
            outputs = iter(leaves(model["main"](*inputs)))
            for each, own in zip(programs, found, strict=True):
                own.append([next(outputs) for _ in each.written.outputs])
        return found


class NarrowedProgram(OnnxProgram):
    @staticmethod
    def join(programs):
        passes = "ExpandOps", "CanonicalizeBindings", "ChannelsLast", "NarrowProducts('x86-64')"
        return transformed(OnnxProgram.join(programs), passes)


@dataclass(frozen=True)
class Family:
    write: Callable  # takes a seed
    kind: type
    compare: Callable
    share: int  # of every hundred programs in a long search
    per_build: int = 50
    left_out: tuple = ()  # passes

    def program(self, seed):
        return self.kind(seed, self.write(seed), self.compare)


FAMILIES = {
    "modules": Family(modules.Module, RelaxProgram, assert_close, 13),
    "graphs": Family(lambda seed: graphs.Graph(seed, seed % 4 > 0), OnnxProgram, assert_close, 16),
    "narrowed": Family(narrowed.Narrowed, NarrowedProgram, assert_narrowly_close, 3),
    "moves": Family(moves.Moves, OnnxProgram, assert_close, 13),
    "ranks": Family(ranks.Ranks, OnnxProgram, assert_close, 3, per_build=10),
    "rounding": Family(rounding.Rounding, OnnxProgram, assert_equal, 8),
    "quantized": Family(quantized.Quantized, OnnxProgram, assert_equal, 6),
    "kernels": Family(kernels.Kernel, RelaxProgram, assert_equal, 16),
    "overlaps": Family(kernels.Overlaps, RelaxProgram, assert_equal, 4),
    "aliases": Family(lambda seed: kernels.Kernel(seed, True), RelaxProgram, assert_equal, 8),
    "states": Family(states.State, DonatingProgram, assert_close, 4),
    "gradients": Family(gradients.Network, GradientProgram, assert_close, 4, per_build=10),
    # A kernel that is called directly runs as written, and so adds its terms one by one.
    "sums": Family(sums.Sum, NumpyProgram, assert_accurate, 2, 20, left_out=("CallTIRRewrite",)),
}


def small_program(seed):
    """One for the interpreter, with names that could not share a module with another's."""
    if seed % 2:
        return OnnxProgram(seed, graphs.Graph(seed, large=False), assert_close)
    return RelaxProgram(seed, modules.Module(seed, alone=True), assert_close)


def random_passes(chance, most):
    passes = []
    for _ in range(chance.randint(1, most)):
        passes += chance.choice(RUNS) if chance.random() < 0.15 else [chance.choice(PASSES)]
    return passes


def transformed(module, passes):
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


def make_programs(make, seeds, faults):
    programs = []
    for seed in seeds:
        if fault := fault_of(lambda seed: programs.append(make(seed)), seed):
            faults.append(f"seed {seed}: {fault}")
    return programs


def interpret_after(program, passes):
    module = transformed(program.module, passes)
    program.check(relaxc.interpret(module))
    relaxc.assert_structural_equal(relaxc.parse(module.script()), module)


def search_sequences(seed):
    """Gives the faults of one program. The last sequence goes on into the passes of a build."""
    chance, faults = random.Random(seed), []
    sequences = [random_passes(chance, 7) for _ in range(SEQUENCES_PER_PROGRAM)]
    sequences[-1] += PIPELINE[: chance.choice([None, chance.randrange(len(PIPELINE))])]
    for program in make_programs(small_program, [seed], faults):
        for passes in sequences:
            if fault_of(interpret_after, program, passes):
                least = shortened(
                    passes, lambda rest, p=program: fault_of(interpret_after, p, rest)
                )
                faults.append(f"seed {seed}, {least}: {fault_of(interpret_after, program, least)}")
    return faults


def in_a_child(work):
    """Gives what `work` gives. Code that writes outside its buffers harms only the child."""
    processes = multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)
    child = processes.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    with receiver:
        try:
            result = receiver.recv()
        except EOFError:
            result = None
    child.join()
    assert child.exitcode == 0, f"the process ended with status {child.exitcode}"
    return result


def wrong_results(programs, passes, options):
    """Builds one library, and maps the seeds of its wrong programs to their faults."""
    kind = type(programs[0])
    module = transformed(kind.join(programs), passes)
    relaxc.build(module, threads=1, **options)  # the child finds it in the cache
    wrong = {}

    def compare_all():
        for threads in (1, 2):
            model = relaxc.build(module, threads=threads, **options)
            for each, found in zip(programs, kind.observe(programs, model), strict=True):
                if fault := fault_of(each.compare, found, each.expected):
                    wrong.setdefault(each.seed, fault)

    refusal, found = in_a_child(lambda: (fault_of(compare_all), wrong))
    assert not refusal, refusal
    return found


def blame(programs, passes, options):
    """A library that fails as a whole is halved until single programs fail."""
    wrong = {}
    fault = fault_of(lambda: wrong.update(wrong_results(programs, passes, options)))
    if not fault:
        return [f"seed {seed}, {passes}, {options}: {what}" for seed, what in wrong.items()]
    half = len(programs) // 2
    parts = [programs[:half], programs[half:]] if half else []
    found = [each for part in parts for each in blame(part, passes, options)]
    return found or [f"seeds {[each.seed for each in programs]}, {passes}, {options}: {fault}"]


def search_builds(family, first, count, vary=True, **options):
    """Gives the faults of one library. With `vary`, its passes and its target are random."""
    chance, faults = random.Random(first), []
    programs = make_programs(FAMILIES[family].program, range(first, first + count), faults)
    passes = random_passes(chance, 3) if vary and chance.random() < 0.5 else []
    passes = [each for each in passes if each.partition("(")[0] not in FAMILIES[family].left_out]
    if vary and LEVELS and chance.random() < 0.4:
        options["target"] = chance.choice(LEVELS)
    faults += blame(programs, passes, options) if programs else []
    return [f"{family} from {first}: {fault}" for fault in faults]


def libraries(total, first, names):
    """Deals `total` seeds to the families, and gives each library's family, first seed and count."""
    shares, sofar, start = sum(FAMILIES[name].share for name in names), 0, first
    for name in names:
        sofar += FAMILIES[name].share
        end, step = first + total * sofar // shares, FAMILIES[name].per_build
        yield from ((name, seed, min(step, end - seed)) for seed in range(start, end, step))
        start = end


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=0, help="how many to interpret")
    parser.add_argument("--builds", type=int, default=0, help="how many programs to compile")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="default: all")
    parser.add_argument("--show", action="store_true", help="print the first program of a family")
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--cflags", default="")
    args = parser.parse_args()
    faulthandler.enable()
    warnings.filterwarnings("ignore", ".*there is no back end")
    names = args.family or list(FAMILIES)
    if args.show:
        print(FAMILIES[names[0]].program(args.seed).module.script())
        return False
    jobs = [
        functools.partial(search_sequences, args.seed + at)
        for at in range(args.sequences // SEQUENCES_PER_PROGRAM)
    ]
    jobs += [
        functools.partial(search_builds, *library, cc=args.cc, cflags=args.cflags)
        for library in libraries(args.builds, args.seed, names)
    ]
    faults, start = 0, time.monotonic()
    for at, job in enumerate(jobs):
        if sys.stderr.isatty():
            print(f"{at} of {len(jobs)}", end="\r", file=sys.stderr)
        for fault in job():
            print(fault, flush=True)
            faults += 1
    print(
        f"{args.sequences:,} pass sequences and {args.builds:,} programs built with "
        f"{args.cc} {args.cflags} in {(time.monotonic() - start) / 60:.1f} minutes "
        f"({sum(os.times()[:4]) / 60:.1f} of CPU): {faults} faults"
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
