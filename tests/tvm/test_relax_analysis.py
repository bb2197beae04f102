"""relax.analysis, the relations between types, and changes to a lone function."""

import contextlib
import random

import numpy as np
import pytest

import relaxc
from relaxc import tvm
from relaxc.tvm import relax
from relaxc.tvm.relax import analysis
from relaxc.tvm.relax.binding_rewrite import DataflowBlockRewrite

parse, same = tvm.script.from_source, tvm.ir.assert_structural_equal
Tensor = relax.TensorType

SOURCE = """
@I.ir_module
class Module:
    @R.function(private=True)
    def twice(v: R.Tensor(("k",), "float32")):
        return R.add(v, v)

    @R.function(private=True)
    def main(x: R.Tensor(("n",), "float32"), w: R.Tensor(("n",), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            a = R.exp(w)
            unused = R.negative(x)
            b = R.add(x, a)
            c = Module.twice(b)
            R.output(c)
        return c
"""


@pytest.fixture
def main():
    return parse(SOURCE)["main"]


def names(variables):
    return " ".join(var.name_hint for var in variables)


def test_variables(main):
    assert names(analysis.all_vars(main)) == names(analysis.bound_vars(main)) == "x w a unused b c"
    assert isinstance(analysis.bound_vars(main)[2], relax.DataflowVar)
    assert (names(analysis.free_vars(main)), names(analysis.free_vars(main.body))) == ("", "w x")
    assert names(analysis.all_global_vars(main)) == "twice"
    assert names(analysis.defined_symbolic_vars(main)) == "n"
    assert names(analysis.free_symbolic_vars(main.body)) == "n"
    assert names(analysis.udchain(main.body.blocks[0])[main.params[0]]) == "unused b"
    assert names(analysis.computable_at_compile_time(main)) == "w a"
    (binding,) = analysis.name_to_binding(main)["a"]
    assert analysis.get_var2val(main)[binding.var].op.name == "relax.exp"


def test_a_lone_function_knows_its_callees(main):
    assert analysis.well_formed(main)
    assert not analysis.contains_impure_call(main)
    assert analysis.contains_impure_call(relax.Tuple([relax.op.print(format="")]))
    assert names(analysis.bound_vars(analysis.remove_all_unused(main))) == "x w a b c"


def test_recursion():
    calls = {"a": "b", "b": "a", "c": "c", "d": "a"}
    module = tvm.IRModule(
        {name: relax.Function([], relax.GlobalVar(callee)) for name, callee in calls.items()}
    )
    groups = [sorted(names(group).split()) for group in analysis.detect_recursion(module)]
    assert sorted(groups) == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    "index, expected",
    [
        ("i // 12, i % 12 // 4, i % 4", True),
        ("i // 12, i // 4 % 3, i % 4", True),
        ("i % 2, i % 12 // 4, i % 4", False),
        ("i // 12, i % 3, i % 4", False),
        ("i // 12, i % 8 // 4, i % 4", False),
    ],
)
def test_reshape_pattern(index, expected):
    kernel = parse(f"""
@T.prim_func
def f(a: T.Buffer((2, 3, 4), "float32"), b: T.Buffer((24,), "float32")):
    for i in range(24):
        b[i] = a[{index}]
""")
    assert analysis.has_reshape_pattern(kernel) == expected


def test_type_relations():
    n, m = tvm.tir.Var("n", "int64"), tvm.tir.Var("m", "int64")
    exact, ranked = Tensor([n, m + 1]), Tensor(ndim=2)
    derived = [Tensor([2]), Tensor(), ranked, exact]
    assert [analysis.type_base_check(exact, each) for each in derived] == [0, 1, 2, 3]
    assert ranked.is_base_of(exact) and not exact.is_base_of(ranked)
    assert analysis.get_static_type(relax.TupleType([exact])) == relax.TupleType([ranked])
    assert analysis.type_lca(exact, Tensor([n, 3], "int8")) == Tensor(ndim=2, dtype=None)
    assert analysis.erase_to_well_defined(exact, {n: n}) == ranked
    assert analysis.erase_to_well_defined(exact, {n: 2, m: 4}) == Tensor([2, 5])
    assert names(analysis.tir_vars_in_type(exact)) == "n m"
    assert names(analysis.definable_tir_vars_in_type(exact)) == "n"
    call = relax.GlobalVar("f")(relax.Var("x", Tensor([5])))
    signature = relax.FuncType([Tensor([n])], Tensor([n * 2]))
    assert analysis.derive_call_ret_type(signature, call, None) == Tensor([10])
    with pytest.raises(ValueError, match="negative"):
        analysis.erase_to_well_defined(exact, {n: -1, m: 1})


def test_binding_and_inlining_keep_the_result(main):
    x, w = np.float32([1, 2, 3]), np.float32([0, -1, 1])
    inlined = main.inline_functions({"twice": parse(SOURCE)["twice"]})
    assert not analysis.all_global_vars(inlined)
    bound = inlined.bind_params({main.params[1]: w})
    assert bound.params[0].ty == bound.ret_ty == Tensor([3])
    module = tvm.IRModule({"main": bound.with_attr("global_symbol", "main")})
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    np.testing.assert_allclose(machine["main"](tvm.nd.array(x)).numpy(), 2 * (x + np.exp(w)), 1e-6)


def test_binding_symbols(main):
    assert main.bind_symbolic_vars({"n": 6}).ret_ty == Tensor([6])
    for values, message in [
        ({"m": 1}, "no symbolic dimension 'm'"),
        ({"n": -1}, "negative"),
        ({"n": 1.5}, "cannot stand for 'n'"),
        ({"n": tvm.tir.Var("k", "int64") * 2}, "'k' is not defined"),
    ]:
        with pytest.raises(relaxc.Error, match=message):
            main.bind_symbolic_vars(values)


def test_a_copy_shares_no_variable(main):
    copy = relax.utils.copy_with_new_vars(main)
    same(copy, main)
    for listed in (analysis.all_vars, analysis.defined_symbolic_vars):
        assert not set(listed(copy)) & set(listed(main))


def test_editing_a_block(main):
    var = {each.name_hint: each for each in analysis.all_vars(main)}
    editor = DataflowBlockRewrite(main.body.blocks[0], main)
    with pytest.raises(relaxc.Error, match="'a' is used by 1"):
        editor.remove_unused(var["a"])
    with pytest.raises(relaxc.Error, match="'c' is the function's result"):
        editor.remove_unused(var["c"])
    editor.replace_all_uses(var["a"], var["w"])
    editor.add(relax.op.abs(var["b"]), "extra", is_dfvar=True)
    assert names(analysis.bound_vars(editor.mutated_root_fn())) == "x w a unused b extra c"
    editor.remove_all_unused()
    expected = SOURCE.replace("a = R.exp(w)", "a = w").replace("R.add(x, a)", "R.add(x, w)")
    same(editor.mutated_root_fn(), analysis.remove_all_unused(parse(expected)["main"]))


def test_analyzer():
    i, j = tvm.tir.Var("i", "int32"), tvm.tir.Var("j", "int32")
    analyzer = tvm.arith.Analyzer()
    assert analyzer.can_prove_equal(i // 4 * 4 + i % 4, i)
    assert not analyzer.can_prove(i >= 0)
    analyzer.update(i, tvm.arith.ConstIntBound(0, 7))
    analyzer.bind(j, i + 8)
    assert analyzer.simplify(j // 8).value == 1
    assert analyzer.const_int_bound(j) == tvm.arith.ConstIntBound(8, 15)


def random_tree(rng):
    """Gives a function that is most likely nested, ill typed and out of scope."""
    n, shape = tvm.tir.Var("n", "int64"), relax.Var("s", relax.ShapeType(ndim=1))
    types = [Tensor([n]), Tensor(shape), Tensor([n * 2, 3]), None, "int64", relax.TupleType([])]
    variables = [rng.choice([relax.Var, relax.DataflowVar])("v", each) for each in types]
    leaves = [*variables, n, n + 1, shape, relax.const(1.0), relax.GlobalVar("f")]

    def seq(depth):
        bindings = [
            relax.MatchCast(rng.choice(variables), value(depth), Tensor([n]))
            if rng.random() < 0.2
            else relax.VarBinding(rng.choice(variables), value(depth))
            for _ in range(rng.randrange(3))
        ]
        block = rng.choice([relax.BindingBlock, relax.DataflowBlock])(bindings)
        return relax.SeqExpr([block], value(depth))

    def function(depth):
        params = rng.sample(variables, rng.randrange(6))
        return relax.Function(params, seq(depth), is_pure=False, attrs={"num_input": 1})

    def value(depth):
        makers = [
            lambda: relax.op.add(value(depth - 1), value(depth - 1)),
            lambda: relax.op.concat(value(depth - 1)),
            lambda: relax.Tuple([value(depth - 1)]),
            lambda: relax.TupleGetItem(value(depth - 1), 0),
            lambda: relax.Call(value(depth - 1), [value(depth - 1)]),
            lambda: relax.If(value(depth - 1), seq(depth - 1), seq(depth - 1)),
            lambda: relax.call_tir_inplace(leaves[-1], value(depth - 1), 0, Tensor([n])),
            lambda: seq(depth - 1),
            lambda: function(depth - 1),
        ]
        with contextlib.suppress(relaxc.Error):
            if depth and rng.random() < 0.6:
                return rng.choice(makers)()
        return rng.choice(leaves)

    return function(2), variables


def test_ill_formed_trees_give_answers_or_errors(request):
    class Rename(relax.PyExprMutator):
        def visit_var_def_(self, var):
            return relax.Var("w", var.ty)

    asked = """all_vars free_vars free_symbolic_vars udchain get_var2val contains_impure_call
        remove_all_unused computable_at_compile_time check_well_formed""".split()
    answered = set()
    for seed in range(3000 if request.config.getoption("--full") else 150):
        function, variables = random_tree(random.Random(seed))
        questions = [getattr(analysis, name) for name in asked] + [
            relax.utils.copy_with_new_vars,
            Rename().visit_expr,
            relax.PyExprVisitor().visit_expr,
            lambda f: f.bind_params({f.params[0]: np.float32([1])} if f.params else {}),
            lambda f: f.bind_symbolic_vars({"n": 2}),
            lambda f: f.inline_functions({"f": f}),
        ]
        for at, question in enumerate(questions):
            with contextlib.suppress(relaxc.Error):
                question(function)
                answered.add(at)
    assert len(answered) == len(questions)


def test_normalize_infers_only_the_types_that_are_missing():
    x = relax.Var("x", Tensor([2]))
    y, z, kept = relax.Var("y"), relax.Var("z"), relax.Var("kept", relax.AnyType())
    assert y.ty.is_missing() and not kept.ty.is_missing() and y.ty == kept.ty
    values = {y: x + x, z: relax.Tuple([y]), kept: x}
    block = relax.BindingBlock(relax.VarBinding(*pair) for pair in values.items())
    module = tvm.IRModule({"f": relax.Function([x], relax.SeqExpr([block], kept))})
    types = [var.ty for var in analysis.bound_vars(relax.transform.Normalize()(module)["f"])]
    assert types == [x.ty, x.ty, relax.TupleType([x.ty]), relax.AnyType()]


def test_json_keeps_symbols_of_one_name_apart():
    a, b = tvm.tir.Var("n", "int64"), tvm.tir.Var("n", "int64")
    for node in (Tensor([a, b, a + 1]), relax.ShapeExpr([a, b]), relax.StringImm("s")):
        same(tvm.ir.load_json(tvm.ir.save_json(node)), node, map_free_vars=True)


def test_normalize_does_not_hide_an_impure_call():
    y = relax.Var("y")
    block = relax.BindingBlock([relax.VarBinding(y, relax.op.print(format=""))])
    module = tvm.IRModule({"f": relax.Function([], relax.SeqExpr([block], y), is_pure=True)})
    assert not analysis.check_well_formed(relax.transform.Normalize()(module))


def test_a_script_binds_a_captured_call():
    source = "@R.function\ndef f():\n    a = {0}\n    return R.add(a, {0})"
    captured = parse(source.format("zeros"), {"zeros": relax.op.zeros([2], "int32")})
    same(captured, parse(source.format('R.zeros([2], "int32")')))
