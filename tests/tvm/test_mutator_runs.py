"""Runs of calls that no hook sees are rebuilt by the compiler, as they would be one by one."""

import pytest

import relaxc
from relaxc import tvm
from relaxc.ir import mutator
from relaxc.tvm import relax

SOURCE = """
@R.function
def main(x: R.Tensor(({rows}, 4), "float32"), y: R.Tensor((4,), "float32")):
    with R.dataflow():
        same = R.exp(y)
        a = R.add(x, same)
        b = R.sum(a, axis=[0])
        c = R.multiply(a, b)
        parts = R.split(c, 2, axis=1)
        d = parts[1]
        e = R.concat((d, d), axis=1)
        shape = R.shape_of(e)
        f = R.nn.relu(e)
        R.output(f, shape)
    g = R.add(f, x)
    return (g, shape)
"""


class Resize(relax.PyExprMutator):
    shape = (32, 4)

    def visit_var_def_(self, var):
        return relax.Var("x", relax.TensorType(self.shape, "float32")) if var.name == "x" else var


class OneByOne(Resize):
    def visit_binding(self, binding):
        super().visit_binding(binding)


def main(rows):
    return tvm.script.from_source(SOURCE.format(rows=rows))


@pytest.mark.parametrize("walk", [Resize, OneByOne])
def test_types_are_inferred_again(walk, monkeypatch):
    called = []

    def invoke(name, *args):
        called.append(name)
        return relaxc.ir.invoke(name, *args)

    monkeypatch.setattr(mutator, "invoke", invoke)
    old, walker = main(8), walk()
    new = walker.visit_expr(old)
    tvm.ir.assert_structural_equal(new, main(32))
    assert ("rebind_flat_calls" in called) == (walk is Resize)
    before, after = (each.body.blocks[0].bindings for each in (old, new))
    assert after[0] is before[0] and after[2].var is before[2].var
    assert [type(each.var) for each in after] == [type(each.var) for each in before]
    assert walker.get_var_remap(before[3].var) is after[3].var
    assert walker.lookup_binding(after[3].var) is after[3].value


def test_a_call_that_becomes_ill_typed_is_refused():
    walker = Resize()
    walker.shape = (8, 5)
    with pytest.raises(relaxc.Error, match="add"):
        walker.visit_expr(main(8))
