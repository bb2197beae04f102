"""relax.dpl: matching values and graphs, and rewriting by patterns."""

import random

import numpy as np
import pytest

import relaxc
from relaxc import tvm
from relaxc.ir import invoke
from relaxc.tvm import relax, tirx
from relaxc.tvm.relax import dpl
from relaxc.tvm.relax.dpl import PatternContext, is_const, is_op, rewrite_call, wildcard
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R
from relaxc.tvm.script import tirx as T

add, multiply, relu, exp = (is_op(f"relax.{n}") for n in ("add", "multiply", "nn.relu", "exp"))


def tensor(name, *shape, dtype="float32"):
    return relax.Var(name, relax.TensorType(list(shape), dtype))


def operators(function):
    values = [binding.value for block in function.body.blocks for binding in block.bindings]
    return [
        value.op.name.removeprefix("relax.") for value in values if isinstance(value, relax.Call)
    ]


def run(function, *arrays):
    module = tvm.IRModule({"main": function.with_attr("global_symbol", "main")})
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    return machine["main"](*map(tvm.runtime.tensor, arrays)).numpy()


def test_a_pattern_used_twice_matches_one_value():
    x, y, p = tensor("x", 4), tensor("y", 4), wildcard()
    assert add(p, p).extract_matched_expr(x + x)[p] is x
    assert not add(p, p).match(x + y)
    assert not add(p).match(x + y)
    assert add(p, varg_default_wildcard=True).match(x + y)


def test_only_add_and_multiply_commute():
    x, one = tensor("x", 4), relax.const(1.0)
    assert multiply(wildcard(), is_const()).match(one * x)
    assert not is_op("relax.subtract")(wildcard(), is_const()).match(one - x)


def test_a_late_failure_revises_an_early_choice():
    x, y, p, q = tensor("x", 4), tensor("y", 4), wildcard(), wildcard()
    found = is_op("relax.subtract")(add(p, q), p).extract_matched_expr((x + y) - y)
    assert (found[p], found[q]) == (y, x)


def test_conditions():
    x = tensor("x", 2, 3, dtype="float16")
    summed = is_op("relax.sum")(wildcard())
    assert (wildcard().has_shape([2, 3]) & dpl.has_dtype("float16")).match(x + x)
    assert not (~dpl.is_var("x")).match(x)
    assert (~dpl.is_var("y") & ~dpl.is_dfv()).match(x)
    assert summed.has_attr({"axis": [1]}).match(R.sum(x, axis=[1]))
    assert not summed.has_attr({"axis": [0]}).match(R.sum(x, axis=[1]))
    assert not summed.has_attr({"axis": None}).match(R.sum(x, axis=[]))
    assert not summed.has_attr({"colour": 1}).match(R.sum(x))
    either_order = dpl.is_tuple([is_const(), dpl.is_dfv()], unordered=True)
    assert either_order.match(relax.Tuple([relax.DataflowVar("d"), relax.const(1)]))
    assert not either_order.match(relax.Tuple([x, relax.const(1)]))


def test_a_symbol_stands_for_one_dimension_throughout():
    n = tirx.Var("n", "int64")
    halves = [wildcard().has_ty(relax.TensorType([dim], "float32")) for dim in (n * 2, n)]
    assert dpl.is_tuple(halves).match(relax.Tuple([tensor("a", 6), tensor("b", 3)]))
    assert not dpl.is_tuple(halves).match(relax.Tuple([tensor("a", 6), tensor("b", 4)]))


def test_a_match_looks_only_into_the_variables_that_it_is_given():
    x, a, b = tensor("x", 4), tensor("a", 4), tensor("b", 4)
    pattern = relu(exp(wildcard()))
    assert not pattern.match(R.nn.relu(b))
    assert pattern.match(R.nn.relu(b), {b: a, a: R.exp(x)})
    assert not pattern.match(R.nn.relu(b), {b: a, a: b})


@R.function(private=True)
def forked(
    x: R.Tensor((2, 4), "float32"), u: R.Tensor((4, 3), "float32"), v: R.Tensor((3, 4), "float32")
):
    with R.dataflow():
        a = R.matmul(x, u)
        t = R.permute_dims(v)
        b = R.matmul(x, t)
        y = R.subtract(a, b)
        R.output(y)
    return y


def test_constraints_on_uses():
    block = forked.body.blocks[0]
    for link, matches in ((dpl.DFPattern.used_by, True), (dpl.DFPattern.only_used_by, False)):
        with PatternContext() as context:
            link(dpl.is_var("x"), wildcard())
        assert bool(context.match_dfb(block)) == matches
    with PatternContext() as context:
        second = wildcard()
        is_op("relax.subtract")(wildcard(), second)
        assert context.match_dfb(block)[second].name == "b"
        with PatternContext(incremental=True) as inner:
            dpl.is_var("u") ^ second
            assert inner.match_dfb(block) is None


def test_rewrite_bindings_moves_up_what_the_replacement_needs():
    with PatternContext() as context:
        x, u, v = wildcard(), wildcard(), wildcard()
        first, second = is_op("relax.matmul")(x, u), is_op("relax.matmul")(x, v)

    def merge(found, values):
        both = R.split(R.matmul(found[x], R.concat([found[u], found[v]], axis=1)), 2, axis=1)
        return {found[first]: both[0], found[second]: both[1]}

    merged = dpl.rewrite_bindings(context, merge, forked)
    assert operators(merged) == ["permute_dims", "concat", "matmul", "split", "subtract"]
    a, b, c = (np.random.default_rng(0).random(s, "float32") for s in ((2, 4), (4, 3), (3, 4)))
    np.testing.assert_allclose(run(merged, a, b, c), a @ b - a @ c.T, atol=1e-6)


def test_a_replacement_that_needs_itself_is_refused():
    with PatternContext() as context:
        used, user = is_op("relax.permute_dims")(wildcard()), wildcard()
        used ^ user
    with pytest.raises(ValueError, match="computed from itself"):
        dpl.rewrite_bindings(context, lambda found, _: {found[used]: R.exp(found[user])}, forked)


@pytest.mark.parametrize("seed", range(3))
def test_distributing_products_keeps_the_values(seed):
    chooser, x = random.Random(seed), tensor("x", 5)
    array = np.linspace(-1, 1, 5, dtype="float32")
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            pairs = [(x, array)]
            for _ in range(12):
                (a, m), (b, n) = pairs[-1], chooser.choice(pairs)
                value, expected = chooser.choice([(a + b, m + n), (a * relax.const(0.5), m * 0.5)])
                pairs.append((builder.emit(value), expected))
            result = builder.emit_output(pairs[-1][0])
        builder.emit_func_output(result)
    p, q, k = wildcard(), wildcard(), is_const()
    pattern = multiply(add(p, q), k)
    after = rewrite_call(pattern, lambda _, m: m[p] * m[k] + m[q] * m[k], builder.get()["main"])
    values = {binding.var: binding.value for binding in after.body.blocks[0].bindings}
    assert not any(pattern.match(value, values) for value in values.values())
    np.testing.assert_allclose(run(after, array), pairs[-1][1], rtol=1e-5)


def test_a_declined_alternative_gives_the_next_its_chance():
    p = wildcard()
    declined, taken = (
        is_op("relax.subtract")(wildcard(), wildcard()),
        is_op("relax.subtract")(p, wildcard()),
    )
    after = rewrite_call(declined | taken, lambda value, m: m[p] if taken in m else value, forked)
    assert operators(after) == ["matmul"]


def test_a_rewrite_that_never_ends_is_an_error():
    p, q = wildcard(), wildcard()
    with pytest.raises(ValueError, match="does not end"):
        rewrite_call(is_op("relax.subtract")(p, q), lambda _, m: m[q] - m[p], forked)


def test_a_match_does_not_cross_a_write():
    @R.function(pure=False)
    def main(x: R.Tensor((4,), "float32")):
        a = R.negative(x)
        R.call_packed("overwrite", x, ty_args=R.Tuple())
        b = R.negative(a)
        return b

    p, negative = wildcard(), is_op("relax.negative")
    tvm.ir.assert_structural_equal(
        rewrite_call(negative(negative(p)), lambda _, m: m[p], main), main
    )


def test_a_function_that_calls_others_of_its_module_is_rewritten_alone():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def copy(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            for i in range(4):
                B[i] = A[i]

        @R.function(private=True)
        def inner(x: R.Tensor((4,), "float32")):
            return R.call_tir(Module.copy, (x,), R.Tensor((4,), "float32"))

        @R.function
        def main(x: R.Tensor((4,), "float32")) -> R.Tuple:
            a = Module.inner(x)
            b = R.call_tir(Module.copy, (a,), R.Tensor((4,), "float32"))
            return (a, b)

    p = wildcard()
    Module["main"] = rewrite_call(
        dpl.is_call_tir("copy", [p]), lambda _, m: R.exp(m[p]), Module["main"]
    )
    assert Module["main"].body.blocks[0].bindings[1].value.op.name == "relax.exp"
    assert relax.analysis.well_formed(Module)


@R.rewriter
class Softplus:
    @R.function
    def pattern(x: R.Tensor(("n", 2), "float32")):
        return R.log(R.sum(R.exp(x), axis=[1]))

    @R.function
    def replacement(x: R.Tensor(("n", 2), "float32")):
        return Softplus.helper(x)

    @R.function(private=True)
    def helper(x: R.Tensor(("n", 2), "float32")):
        return R.log_add_exp(R.take(x, R.const(0), axis=1), R.take(x, R.const(1), axis=1))


def test_a_rewriter_matches_types_and_attributes_and_brings_its_helpers():
    def rewritten(shape, axis):
        x = tensor("x", *shape)
        main = relax.Function([x], R.log(R.sum(R.exp(x), axis=[axis])))
        other = relax.Function([y := tensor("y", 1)], y)
        return Softplus(
            tvm.IRModule({"main": main.with_attr("global_symbol", "main"), "helper": other})
        )

    assert "helper_1" not in rewritten((3, 2), 0)
    assert "helper_1" not in rewritten((3, 4), 1)
    after = rewritten((3, 2), 1)
    assert "helper_1" in after
    array = np.arange(6, dtype="float32").reshape(3, 2)
    machine = relax.VirtualMachine(relax.build(after, "llvm"), tvm.cpu())
    result = machine["main"](tvm.runtime.tensor(array)).numpy()
    np.testing.assert_allclose(result, np.log(np.exp(array).sum(1)), rtol=1e-5)


def test_a_tuple_pattern_joins_bindings_unless_one_is_needed_first():
    @R.rewriter
    class Both:
        @R.function
        def pattern(x: R.Tensor((4,), "float32"), y: R.Tensor((4,), "float32")):
            return (R.exp(x), R.exp(y))

        @R.function
        def replacement(x: R.Tensor((4,), "float32"), y: R.Tensor((4,), "float32")):
            return R.split(R.exp(R.concat([x, y])), 2)

    x, y = tensor("x", 4), tensor("y", 4)
    joined = Both(relax.Function([x, y], R.exp(x) - R.exp(y)))
    assert operators(joined) == ["concat", "exp", "split", "subtract"]
    assert operators(Both(relax.Function([x], R.exp(R.exp(x))))) == ["exp", "exp"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "at least one part"),
        ([["anything"]], r"\[kind, parts, detail\]"),
        ([["something", [], None]], "no kind of pattern"),
        ([["not", [0], None]], "must come before"),
        ([["or", [], None]], "cannot have 0 parts"),
        ([["variable", [], 3]], "cannot take 3"),
        ([["anything", [], None], ["tuple", [0] * 5000, None]], "too large"),
    ],
)
def test_a_malformed_table_is_refused(table, message):
    with pytest.raises(relaxc.Error, match=message):
        invoke("match", table, tensor("x", 1), [], [], None)
