"""Calls the node API, and TVM's API above it, with wrong kinds and numbers of arguments.

Each call must give a value or an exception: no crash, and no internal error.
"""

import argparse
import faulthandler
import inspect
import random
import sys
import warnings

import numpy as np

import relaxc
from relaxc import _core, ir, tvm
from relaxc.ir.node import KINDS
from relaxc.tvm import relax

SCRIPT = """
@I.ir_module
class Module:
    @T.prim_func
    def double(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.sblock("twice"):
                v = T.axis.spatial(4, i)
                b[v] = a[v] * 2

    @R.function
    def main(x: R.Tensor((4,), "float32"), y: R.Tensor(("n", 4), "float32"), c: R.Tensor((), "bool")):
        with R.dataflow():
            z = R.call_tir(Module.double, (x,), R.Tensor((4,), "float32"))
            parts = R.split(R.add(y, z), 2, axis=1)
            u = R.match_cast(parts[0], R.Tensor(("m", 2), "float32"))
            R.output(u)
        if c:
            v = R.exp(u)
        else:
            v = u
        return v, R.shape_of(y)
"""
PLAIN = [None, True, 0, 1, -1, 2**40, 0.5, "", "float32", "main", [], {}, np.ones(4, "float32")]
PLAIN += [2**63 - 1, -(2**63), float("nan"), "int64", "twice", "double", "NCHW", (2, 2), [0, 1]]
NAMESPACES = [relax, relax.op, relax.op.nn, relax.analysis, relax.transform, relax.dpl, tvm.ir]
NAMESPACES += [tvm.tirx, tvm.te, tvm.topi, tvm.topi.nn]
# These print, run the C compiler, or change the process for later calls.
LEFT_OUT = "show", "build", "register", "save", "load", "Print", "export", "apply", "alias"


def parts_of(value, found):
    found.append(value)
    children = value.values() if isinstance(value, dict) else getattr(value, "_children", value)
    if isinstance(value, list | dict | ir.Node):
        for child in children:
            parts_of(child, found)
    return found


def public_functions(owner):
    names = [name for name in dir(owner) if not name.startswith(("_", *LEFT_OUT))]
    return [
        getattr(owner, name) for name in names if callable(inspect.getattr_static(owner, name, len))
    ]


def use(node):
    """Takes a node as far through the compiler as it goes."""
    repr(node)
    module = ir.IRModule._of_node(node) if node._kind == "MODULE" else ir.IRModule.from_expr(node)
    module.script()
    relaxc.transform.LegalizeOps()(module)


def wrong_calls(seed, count):
    """Gives the number of nodes that were made, and the faults."""
    chance, module = random.Random(seed), ir.IRModule.parse(SCRIPT)
    pool = parts_of(module._as_node(), [module])
    nodes = [each for each in pool if isinstance(each, ir.Node)]
    functions, operators = _core.node_functions(), list(ir.Op.table().values())
    public = [public_functions(each) for each in NAMESPACES]

    def pick():
        if chance.random() < 0.15:
            return [pick() for _ in range(chance.randrange(3))]
        return chance.choice(chance.choice([PLAIN, pool, nodes, nodes[-30:]]))

    def mutated():
        node = chance.choice(nodes)
        children = [pick() if chance.random() < 0.3 else each for each in node._children]
        return ir.make(node._kind, *children, payload=node._integer % 3 * (node._kind != "VAR"))

    def invoked():
        name, parameters = chance.choice(functions)
        count = len(parameters.split(",")) + chance.choice([0, 0, 0, 0, 0, 0, -1, 1])
        return ir.invoke(name, *(pick() for _ in range(count)))

    def call(function):
        result = function(*(pick() for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 2, 3, 4]))))
        return result(module) if isinstance(result, tvm.transform.Pass) else result

    def scheduled():
        schedule = tvm.s_tir.Schedule(module)
        block = schedule.get_sblock("twice", "double")
        handles = [block, *schedule.get_loops(block), 0, 2, [None, 2], "global"]
        for _ in range(3):
            given = [chance.choice([*handles, pick()]) for _ in range(chance.randrange(1, 4))]
            chance.choice(public_functions(schedule))(*given)
        return schedule.mod._as_node()

    ways = [
        mutated,
        mutated,
        invoked,
        invoked,
        scheduled,
        lambda: call(chance.choice(chance.choice(public))),
        lambda: call(chance.choice(chance.choice(public))),
        lambda: call(chance.choice(public_functions(relax.BlockBuilder(module)))),
        lambda: ir.make(chance.choice(list(KINDS)), *(pick() for _ in range(chance.randrange(4)))),
        lambda: ir.Call(chance.choice(operators), [pick() for _ in range(chance.randrange(4))]),
    ]
    made, faults = 0, []
    for at in range(count):
        try:
            node = chance.choice(ways)()
            if isinstance(node, ir.Node):
                made += 1
                nodes.append(node)
                use(node)
        except (relaxc.Error, SystemError) as error:
            if isinstance(error, SystemError) or "internal error" in str(error):
                faults.append(f"seed {seed}, call {at}: {error!s:.300}")
        except Exception:  # Python's own way to refuse an argument
            pass
    return made, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, help="each makes 5,000 calls")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    args = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    faults = []
    for seed in range(args.seed, args.seed + args.seeds):
        print(f"seed {seed}", end="\r", file=sys.stderr)
        faults += wrong_calls(seed, 5000)[1]
    print(*faults, f"{args.seeds * 5000:,} calls: {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
