"""PyExprVisitor and PyExprMutator, used as TVM's users do."""

import gc
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from native import build_flags

import relaxc
from relaxc import tvm
from relaxc.ir import Op, evaluate
from relaxc.ir.operators import function_for
from relaxc.tvm import relax
from relaxc.tvm.relax.expr_functor import mutator, visitor

parse = tvm.script.from_source

BEFORE = """
@I.ir_module
class Module:
    @R.function(private=True)
    def helper(a: R.Tensor(("k", 4), "float32")):
        return R.nn.relu(a)

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), c: R.Tensor((), "bool")):
        n = T.int64()
        with R.dataflow():
            a = R.nn.relu(x)
            b = R.concat((a, x), axis=1)
            d = Module.helper(a)
            R.output(b, d)
        if c:
            e = R.nn.relu(d)
        else:
            e = R.match_cast(x, R.Tensor((n, 4), "float32"))
        return (b, e)
"""


@mutator
class ReluToSilu(relax.PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        if call.op != tvm.ir.Op.get("relax.nn.relu"):
            return call
        return call.args[0] * relax.op.sigmoid(call.args[0])


@tvm.transform.module_pass(opt_level=0, name="ReluToSilu")
class ReluToSiluPass:
    def transform_module(self, mod, ctx):
        rewriter = ReluToSilu(mod)
        for name, func in mod.functions_items():
            rewriter.builder_.update_func(name, rewriter.visit_expr(func))
        return rewriter.builder_.get()


@pytest.mark.parametrize("taken", [True, False])
def test_a_mutator_pass_computes_what_it_says(taken):
    after = ReluToSiluPass()(parse(BEFORE))
    assert "relu" not in after.script()
    x = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)

    def silu(v):
        return v / (1 + np.exp(-v))

    machine = relax.VirtualMachine(relax.build(after, "llvm"), tvm.cpu())
    b, e = machine["main"](tvm.nd.array(x), tvm.nd.array(np.array(taken)))
    np.testing.assert_allclose(b.numpy(), np.concatenate([silu(x), x], 1), rtol=1e-5)
    np.testing.assert_allclose(e.numpy(), silu(silu(silu(x))) if taken else x, rtol=1e-5)


class Everything(ReluToSilu):
    """Overrides the hooks whose absence lets a mutator take short cuts."""

    def visit_expr(self, expr):
        return super().visit_expr(expr)

    def visit_binding(self, binding):
        return super().visit_binding(binding)

    def visit_var_def(self, var):
        return super().visit_var_def(var)


def test_short_cuts_change_nothing():
    main = parse(BEFORE)["main"]
    tvm.ir.assert_structural_equal(Everything().visit_expr(main), ReluToSilu().visit_expr(main))


def test_what_is_unchanged_is_the_same_object_and_costs_no_work(monkeypatch):
    function = parse(BEFORE)["helper"]
    walker = relax.PyExprMutator()
    monkeypatch.setattr(relaxc._core, "call_with_nodes", None)
    assert walker.visit_expr(function) is function


def test_new_types_reach_every_use():
    source = """
@R.function(private=True)
def f(x: R.Tensor(({0}, 4), "float32")):
    y = R.exp(x)
    z = (y, R.permute_dims(y))
    return z[1]
"""

    class Resize(relax.PyExprMutator):
        def visit_var_def_(self, var):
            return relax.Var("x", relax.TensorType([7, 4])) if var.name_hint == "x" else var

    after = Resize().visit_expr(parse(source.format(2)))
    tvm.ir.assert_structural_equal(after, parse(source.format(7)))


def test_a_remapped_symbol_changes_types_shapes_and_attributes():
    source = """
@R.function(private=True)
def f(x: R.Tensor(({0}, 4), "float32")):
    n = T.int64()
    y = R.reshape(x, ({1} * 4,))
    return R.strided_slice(y, [0], [0], [{1}], assume_inbound=True)
"""
    before, walker = parse(source.format('"n"', "n")), relax.PyExprMutator()
    walker.set_var_remap(before.params[0].ty.shape[0], tvm.tir.IntImm("int64", 3))
    tvm.ir.assert_structural_equal(walker.visit_expr(before), parse(source.format(3, 3)))


def test_hooks_may_look_up_emit_and_drop_bindings():
    class CancelNegations(relax.PyExprMutator):
        def visit_var_binding_(self, binding):
            value = self.visit_expr(binding.value)
            inner = self.lookup_binding(value.args[0])
            if inner is not None and inner.op.name == value.op.name == "relax.negative":
                self.set_var_remap(binding.var.vid, self.builder_.emit(relax.op.abs(inner.args[0])))
            else:
                super().visit_var_binding_(binding)

    source = '@R.function\ndef f(x: R.Tensor((2,), "int32")):\n    return R.square({})'
    after = CancelNegations().visit_expr(parse(source.format("R.negative(R.negative(x))")))
    expected = parse(source.format("R.abs(x)"))
    tvm.ir.assert_structural_equal(relax.analysis.remove_all_unused(after), expected)


def test_a_hook_that_gives_nothing_is_named():
    class Forgetful(relax.PyExprMutator):
        def visit_call_(self, call):
            pass

    with pytest.raises(TypeError, match="visit_call_ must give an expression"):
        Forgetful().visit_expr(parse(BEFORE)["main"])


def test_a_visitor_sees_calls_and_definitions_in_order():
    @visitor
    class Log(relax.PyExprVisitor):
        def __init__(self):
            self.seen = []

        def visit_op_(self, op):
            self.seen.append(op.name.rpartition(".")[2])

        def visit_global_var_(self, op):
            self.seen.append(op.name_hint)

        def visit_dataflow_var_def_(self, var):
            self.seen.append(var.name_hint)

    log, main = Log(), parse(BEFORE)["main"]
    assert main.body.blocks
    gc.collect()
    log.visit_expr(main)
    assert log.seen == ["relu", "a", "concat", "helper", "relu"]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_calls_made_without_the_script_reader_are_the_same(count):
    x = relax.Var("x", relax.TensorType([2, 2]))
    operands = [x, relax.op.exp(x), relax.const(1.0)][:count]

    def outcome(function, *args):
        try:
            return function(*args)
        except relaxc.Error:
            return None

    for op in Op.table().values():
        expected = outcome(evaluate, f"R.{op._text}(*$0)", operands)
        assert outcome(function_for(op._text), *operands) is expected, op
    assert relaxc.ir.invoke("tensor_call", Op.get("relax.add"), [x, x]) is x + x


@pytest.mark.skipif(bool(build_flags()), reason="a sanitizer holds on to freed memory")
def test_many_passes_do_not_grow_memory():
    program = textwrap.dedent(
        """
        import resource
        from relaxc import tvm
        from relaxc.tvm import relax

        class Swap(relax.PyExprMutator):
            def visit_call_(self, call):
                call = self.visit_expr_post_order(call)
                return (relax.op.cos if call.op.name == "relax.sin" else relax.op.sin)(*call.args)

        @relax.transform.function_pass(opt_level=0)
        def swap(func, mod, ctx):
            return Swap(mod).visit_expr(relax.utils.copy_with_new_vars(func))

        passes = tvm.transform.Sequential([swap, relax.transform.DeadCodeElimination()])
        x = relax.Var("x", relax.TensorType([4]))
        main = relax.Function([x], relax.op.sin(relax.op.cos(x)), attrs={"global_symbol": "main"})
        module = tvm.IRModule({"main": main})
        for rounds in (2000, 5000):
            for _ in range(rounds):
                module = passes(module)
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        """
    )
    settled, later = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert later - settled < 1024  # KiB, after 10,000 more passes
