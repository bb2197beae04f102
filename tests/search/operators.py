"""Single operators at the edges.

Each Relax case is built with symbolic sizes, and called at sizes such as 0 and 1 and with extreme
values: it must agree with the interpreter, or both must refuse. Each ONNX case is given other
operator sets, element types and special values: where ONNX Runtime runs it, it must agree.
"""

import argparse
import dataclasses
import faulthandler
import random
import sys
import warnings

import numpy as np
import operator_cases
import test_onnx_operators
from onnx_support import assert_same, reference

import relaxc
import relaxc.backend
from search.programs import fault_of

CASES_PER_BUILD = 32
SIZES = [0, 1, 1, 2, 3, 4, 5, 8, 17]
SPECIAL = [np.nan, np.inf, -np.inf, -0.0]
# What ONNX leaves open is not compared. ONNX Runtime's kernels for these, and for quantizing, drop
# a NaN or spread it differently, depending on the element type...
NO_SPECIAL_VALUES = """LogSoftmax Hardmax Upsample Resize ReduceMax ReduceMin MaxPool GlobalMaxPool
    LRN RNN GRU LSTM Cast CastLike""".split()
# ... and these round or overflow in the middle, in other types than float32.
ONLY_FLOAT32 = "Pow ReduceLogSumExp QuantizeLinear".split()
# It clips an infinity even on a side that has no bound, and takes a distance as a difference of
# squares, which makes an infinite one NaN.
NO_INFINITY = "Clip", "CDist"


def with_extremes(chance, array, special=SPECIAL):
    array = array.copy()
    if array.size and array.dtype.kind in "iuf":
        limits = array.dtype.kind != "f" and np.iinfo(array.dtype)
        values = [limits.min, limits.max, limits.max // 2, 0, 17] if limits else special
        array.flat[chance.randrange(array.size)] = chance.choice(values)
    return array


def outcome(function, inputs):
    try:
        return operator_cases.flattened(function(*(x.copy() for x in inputs)))
    except relaxc.Error:
        return None


def compare_call(built, interpreted, inputs):
    found, expected = outcome(built, inputs), outcome(interpreted, inputs)
    assert (found is None) == (expected is None), "only one of the two refuses it"
    for a, b in zip(found or [], expected or [], strict=True):
        tolerance = 4e-3 if b.dtype == "float16" else 1e-4
        assert_same(
            a, b, tolerance, tolerance * np.abs(b[np.isfinite(b)], dtype="f8").max(initial=1)
        )


def search_relax(cases, seed, calls, **options):
    chance, faults = random.Random(seed), []
    module = relaxc.parse(operator_cases.module(cases, "symbolic"))
    built, interpreted = relaxc.build(module, **options), relaxc.interpret(module)
    for at, case in enumerate(cases):
        for call in range(calls):
            sizes = (
                {name: chance.choice(SIZES) for name in "nmk"} if call % 2 else operator_cases.SIZES
            )
            inputs = case.inputs(sizes)
            # A build turns a batch norm into a scale and a shift, which spreads infinities otherwise.
            if inputs and call % 4 != 1 and "nn.batch_norm" not in case.operators:
                victim = chance.randrange(len(inputs))
                # A factor that all terms share is applied to their total; see accuracy.md.
                shared = "einsum" in case.operators and len(inputs) > 2
                special = [np.nan, -0.0] if shared else SPECIAL
                inputs[victim] = with_extremes(chance, inputs[victim], special)
            if fault := fault_of(compare_call, built[f"f{at}"], interpreted[f"f{at}"], inputs):
                faults.append(
                    f"{case.key} at {sizes}, call {call}: {' '.join(fault.split())[:250]}"
                )
                break
    return faults


def compare_variant(case, constant):
    model, feed = test_onnx_operators.build(case, constant)
    try:
        expected = reference(model).run(None, feed)
    except Exception:  # it has no such version or kernel
        return
    found = relaxc.backend.prepare(model, interpret=True).run(feed)
    half = any(x is not None and x.dtype == "float16" for x in case.inputs)
    assert_same(found, expected, *((2e-2, 2e-2) if half else (1e-4, case.atol)))


def search_onnx(cases, seed, variants):
    chance, faults = random.Random(seed), []
    for case in cases:
        for _ in range(variants):
            dtype = chance.choice(["float32", "float32", "float64", "float16", "int32", "int64"])
            name = case.op.rpartition(".")[2]
            dtype = "float32" if name in ONLY_FLOAT32 else dtype
            inputs = [
                x if x is None or x.dtype != "float32" else x.astype(dtype) for x in case.inputs
            ]
            special = "float" in inputs[0].dtype.name and chance.random() < 0.3
            special &= name not in NO_SPECIAL_VALUES and "Quantize" not in name
            values = [np.nan] if name in NO_INFINITY else SPECIAL
            inputs[0] = with_extremes(chance, inputs[0], values) if special else inputs[0]
            opset = chance.choice([case.opset, chance.randint(7, 22)])
            variant = dataclasses.replace(case, inputs=tuple(inputs), opset=opset)
            if fault := fault_of(compare_variant, variant, chance.random() < 0.5):
                faults.append(
                    f"{case.op}-{opset} {case.attributes} on {dtype}, special={special}: {' '.join(fault.split())[:250]}"
                )
                break
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=40, help="of each Relax case")
    parser.add_argument("--variants", type=int, default=40, help="of each ONNX case")
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cc", default="cc")
    args = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    relax, onnx = operator_cases.CASES[:: args.every], test_onnx_operators.CASES[:: args.every]
    faults = search_onnx(onnx, args.seed, args.variants)
    for start in range(0, len(relax) if args.calls else 0, CASES_PER_BUILD):
        faults += search_relax(
            relax[start : start + CASES_PER_BUILD], args.seed, args.calls, cc=args.cc
        )
    print(*faults, sep="\n")
    print(
        f"{len(relax) * args.calls:,} calls and {len(onnx) * args.variants:,} variants: {len(faults)} faults"
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
