"""Modules that are built by hand: nodes, the builder and tensor expressions."""

import gc
import pickle
import threading

import numpy as np
import pytest

import relaxc
from relaxc import ir, tvm
from relaxc.tvm import relax, te, tirx, topi
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R

DATA = np.random.default_rng(0).standard_normal((5, 8)).astype("float32")
WEIGHT = np.random.default_rng(1).standard_normal((8, 3)).astype("float32")


def rows():
    return relax.Var("x", relax.TensorType([tirx.Var("n", "int64"), 8], "float32"))


def module_of(body):
    builder, x = relax.BlockBuilder(), rows()
    with builder.function("main", [x]):
        with builder.dataflow():
            result = builder.emit_output(body(builder, x))
        builder.emit_func_output(result)
    return builder.get()


def test_a_built_module_equals_its_script_and_runs():
    weight = relax.const(WEIGHT)
    built = module_of(lambda builder, x: relax.op.nn.relu(relax.op.matmul(x, weight)))

    @I.ir_module
    class Written:
        @R.function
        def main(x: R.Tensor(("n", 8), "float32")):  # noqa: F821
            with R.dataflow():
                y = R.nn.relu(R.matmul(x, weight))
                R.output(y)
            return y

    tvm.ir.assert_structural_equal(built, Written)
    expected = np.maximum(DATA @ WEIGHT, 0)
    np.testing.assert_allclose(relaxc.build(built)["main"](DATA), expected, atol=1e-5)
    tvm.ir.assert_structural_equal(pickle.loads(pickle.dumps(built)), built)


def test_fields_are_those_of_tvm():
    function = module_of(lambda builder, x: relax.op.sum(relax.op.exp(x), axis=[1]))["main"]
    (block,) = function.body.blocks
    first, second = block.bindings
    assert isinstance(block, relax.DataflowBlock) and isinstance(first.var, relax.DataflowVar)
    assert not isinstance(second.var, relax.DataflowVar) and function.body.body is second.var
    assert second.value.op.name == "relax.sum" and second.value.args == [first.var]
    assert second.value.attrs.axis == [1] and second.value.attrs.keepdims is False
    assert second.var.ty.shape[0] is function.params[0].struct_info.shape[0]


def test_a_function_of_nested_calls_is_normalized_when_it_is_used():
    x = rows()
    shared = relax.op.exp(x)
    for _ in range(60):  # as a tree, this has 2**60 leaves
        shared = relax.op.maximum(shared, shared)
    halves = relax.op.concat(relax.op.split(shared, 2, axis=1), axis=0)
    function = relax.Function([x], halves).with_attr("global_symbol", "main")
    found = relaxc.interpret(tvm.IRModule.from_expr(function))["main"](DATA)
    np.testing.assert_allclose(found, np.concatenate(np.split(np.exp(DATA), 2, 1)), rtol=1e-6)


def test_a_loaded_module_shares_the_object_model():
    module = relaxc.parse('@R.function\ndef main(x: R.Tensor((2,), "int32")): return x + x')
    assert module["main"].ret_ty == R.Tensor((2,), "int32")
    changed = ir.IRModule.of(module)
    changed["other"] = changed["main"].with_attr("global_symbol", "other")
    assert list(relaxc.interpret(relaxc.transform.LegalizeOps()(changed))) == ["main", "other"]
    assert "other" not in module.script()


def test_free_variables_count_unless_they_are_mapped():
    x, y = rows(), rows()
    assert not tvm.ir.structural_equal(x + x, y + y)
    assert tvm.ir.structural_equal(x + x, y + y, map_free_vars=True)
    assert not tvm.ir.structural_equal(x + x, x + y, map_free_vars=True)


def test_errors_have_pythons_classes():
    builder, x = relax.BlockBuilder(), rows()
    with pytest.raises(TypeError, match="one dtype"):
        builder.normalize(x + relax.const(1, "int32"))
    with pytest.raises(ValueError, match="broadcast"):
        builder.normalize(x + relax.const(np.ones(7, "float32")))
    with pytest.raises(AttributeError, match="does not offer tvm.relax.BlockBilder.*BlockBuilder"):
        relax.BlockBilder()


def test_nodes_outlive_collections_on_any_thread():
    kept, faults = [], []

    def work():
        for size in range(1, 150):
            constant = relax.const(np.full(20000, size, "int32"))
            kept.append((size, relax.op.exp(relax.op.astype(constant, "float32")).args[0]))
            del kept[:-5]
            faults.extend(n for n, call in kept[:] if call.args[0].data.numpy()[-1] != n)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    gc.collect()
    for thread in threads:
        thread.join()
    assert kept and not faults


def softmax_by_hand(x):
    k, j = te.reduce_axis((0, 8), "k"), te.reduce_axis((0, 8), "j")
    top = te.compute(x.shape[:1], lambda i: te.max(x[i, k], axis=k))
    powers = te.compute(x.shape, lambda i, c: te.exp(x[i, c] - top[i]))
    total = te.compute(x.shape[:1], lambda i: te.sum(powers[i, j], axis=j))
    return te.compute(x.shape, lambda i, c: powers[i, c] / total[i])


SOFTMAX = np.exp(DATA) / np.exp(DATA).sum(1, keepdims=True)


@pytest.mark.parametrize(
    "compute, expected",
    [
        (softmax_by_hand, SOFTMAX),
        (topi.nn.softmax, SOFTMAX),
        (lambda x: x, DATA),
        (lambda x: 1 - topi.nn.relu(x) * 2, 1 - np.maximum(DATA, 0) * 2),
        (lambda x: topi.nn.dense(x, x), DATA @ DATA.T),
        (lambda x: topi.concatenate(topi.split(x, 2, 1)), np.concatenate(np.split(DATA, 2, 1))),
        (lambda x: topi.sum(topi.transpose(x), axis=1), DATA.sum(0)),
        (lambda x: te.compute((x.shape[0] * 2,), lambda i: x[i // 2, 0]), DATA[:, 0].repeat(2)),
    ],
)
def test_tensor_expressions(compute, expected):
    module = module_of(lambda builder, x: builder.call_te(compute, x, primfunc_name_hint="kernel"))
    assert isinstance(module["kernel"], tirx.PrimFunc)
    np.testing.assert_allclose(relaxc.interpret(module)["main"](DATA), expected, atol=1e-5)


def test_a_placeholder_must_be_an_argument():
    a, b = te.placeholder((4,), name="a"), te.placeholder((4,), name="b")
    with pytest.raises(ValueError, match="'b' is not among"):
        te.create_prim_func([a, a + b])
