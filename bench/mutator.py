"""Times visitors and mutators written in Python, on relaxc and on TVM.

    python bench/mutator.py [--bindings N] [--rounds N]

Each runs the same code in a process of its own. TVM must be installed.
"""

import argparse
import json
import subprocess
import sys
import time
from typing import Any

from tables import Table


def measure(bindings: int, rounds: int) -> dict[str, float]:
    """Gives the best time of each walk, in seconds, over a function that it has not seen."""
    import tvm
    from tvm import relax

    def chain() -> Any:
        builder = relax.BlockBuilder()
        x = value = relax.Var("x", relax.TensorType([8, 16], "float32"))
        with builder.function("main", [x]):
            with builder.dataflow():
                for at in range(bindings):
                    value = builder.emit(
                        relax.op.nn.relu(value) if at % 2 else relax.op.add(value, x)
                    )
                value = builder.emit_output(value)
            builder.emit_func_output(value)
        return builder.get()

    relu = tvm.ir.Op.get("relax.nn.relu")

    @relax.expr_functor.visitor
    class CountCalls(relax.PyExprVisitor):  # type: ignore[misc]
        count = 0

        def visit_call_(self, call: Any) -> None:
            self.count += call.op == relu

    @relax.expr_functor.mutator
    class NoHooks(relax.PyExprMutator):  # type: ignore[misc]
        pass

    @relax.expr_functor.mutator
    class LookAtCalls(relax.PyExprMutator):  # type: ignore[misc]
        def visit_call_(self, call: Any) -> Any:
            call = self.visit_expr_post_order(call)
            return call.args[0] if call.op.name == "relax.negative" else call

    @relax.expr_functor.mutator
    class ReluToGelu(relax.PyExprMutator):  # type: ignore[misc]
        def visit_call_(self, call: Any) -> Any:
            call = self.visit_expr_post_order(call)
            return relax.op.nn.gelu(call.args[0]) if call.op == relu else call

    @relax.expr_functor.mutator
    class ExpandRelu(relax.PyExprMutator):  # type: ignore[misc]
        def visit_call_(self, call: Any) -> Any:
            call = self.visit_expr_post_order(call)
            if call.op != relu:
                return call
            return relax.op.multiply(call.args[0], relax.op.sigmoid(call.args[0]))

    @relax.expr_functor.mutator
    class Widen(relax.PyExprMutator):  # type: ignore[misc]
        def visit_var_def_(self, var: Any) -> Any:
            return relax.Var("x", relax.TensorType([32, 16], "float32")) if var.name == "x" else var

    walks = {
        "count calls": lambda module: CountCalls(),
        "no hooks": NoHooks,
        "look at each call": LookAtCalls,
        "replace half of the calls": ReluToGelu,
        "replace half by two calls": ExpandRelu,
        "change every type": Widen,
    }
    best = dict.fromkeys(walks, float("inf"))
    for name in [*walks] * rounds:
        module = chain()
        start = time.process_time()
        walks[name](module).visit_expr(module["main"])
        best[name] = min(best[name], time.process_time() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bindings", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["relaxc", "tvm"], help="measure here, and print JSON")
    args = parser.parse_args()
    if args.only == "relaxc":
        import relaxc.tvm

        relaxc.tvm.install()
    if args.only:
        print(json.dumps(measure(args.bindings, args.rounds)))
        return
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, *sys.argv, "--only", engine]))
        for engine in ("relaxc", "tvm")
    )
    table = Table()
    for name, seconds in ours.items():
        table.add(
            {"Walk": name, "ms": f"{seconds * 1e3:.0f}", "relaxc": f"{theirs[name] / seconds:.2f}"}
        )


if __name__ == "__main__":
    main()
