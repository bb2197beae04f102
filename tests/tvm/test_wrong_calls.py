"""No call on nodes, however wrong, ends the process: each gives a value or an exception."""

import contextlib
import random

import numpy as np
import pytest

import relaxc
from relaxc import _core, ir
from relaxc.ir.node import KINDS

SCRIPT = """
@I.ir_module
class Module:
    @T.prim_func
    def double(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32")):
        for i in range(4):
            b[i] = a[i] * 2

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


def parts_of(value, found):
    found.append(value)
    children = value.values() if isinstance(value, dict) else getattr(value, "_children", value)
    if isinstance(value, list | dict | ir.Node):
        for child in children:
            parts_of(child, found)
    return found


def use(node):
    """Takes a node as far through the compiler as it goes."""
    repr(node)
    module = ir.IRModule._of_node(node) if node._kind == "MODULE" else ir.IRModule.from_expr(node)
    module.script()
    relaxc.transform.LegalizeOps()(module)


def wrong_calls(seed, count):
    chance = random.Random(seed)
    pool = parts_of(ir.IRModule.parse(SCRIPT)._as_node(), [])
    nodes = [each for each in pool if isinstance(each, ir.Node)]
    functions, operators = _core.node_functions(), list(ir.Op.table().values())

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
        return ir.invoke(name, *(pick() for each in parameters.split(",") if each))

    ways = [
        mutated,
        mutated,
        invoked,
        invoked,
        lambda: ir.make(chance.choice(list(KINDS)), *(pick() for _ in range(chance.randrange(4)))),
        lambda: ir.Call(chance.choice(operators), [pick() for _ in range(chance.randrange(4))]),
    ]
    made = 0
    for _ in range(count):
        with contextlib.suppress(relaxc.Error, TypeError):
            node = chance.choice(ways)()
            if isinstance(node, ir.Node):
                made += 1
                nodes.append(node)
                use(node)
    return made


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 100), marks=pytest.mark.full)], ids=["few", "many"]
)
def test_wrong_calls(seeds):
    for seed in seeds:
        assert wrong_calls(seed, 5000) > 200
