"""Run this after changing a case whose reference is TVM: it builds those cases with apache-tvm and
stores the results, so that the tests need neither the wheel nor the time it takes."""

import numpy as np
from operator_cases import CASES, RECORDED, TVM, module


def results_from_tvm():
    import tvm

    results = {}
    for case in CASES:
        if case.reference is TVM:
            built = tvm.compile(tvm.script.from_source(module([case], "static")), "llvm")
            function = tvm.relax.VirtualMachine(built, tvm.cpu())["f0"]
            value = function(*map(tvm.runtime.tensor, case.inputs()))
            for i, field in enumerate([value] if hasattr(value, "numpy") else value):
                results[f"{case.key} #{i}"] = field.numpy()
    return results


if __name__ == "__main__":
    np.savez_compressed(RECORDED, **results_from_tvm())
