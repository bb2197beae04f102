"""The passes that take Python objects, and TVM's other ways of making and keeping a function."""

import numpy as np
import pytest

import relaxc
from relaxc import tvm
from relaxc.tvm import relax
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R
from relaxc.tvm.script import tirx as T
from relaxc.tvm.script.ir_builder import IRBuilder
from relaxc.tvm.script.ir_builder import relax as relax_builder


@I.ir_module
class Dense:
    @R.function
    def main(x: R.Tensor((4,), "float32"), w: R.Tensor((3, 4), "float32")):
        with R.dataflow():
            y = R.nn.relu(R.matmul(w, x))
            R.output(y)
        return y


@pytest.mark.parametrize("shape", [(5, 4), None])
def test_a_new_parameter_type_reaches_the_result(shape):
    wanted = relax.TensorType(shape, "float32", ndim=-1 if shape else 2)
    after = relax.transform.UpdateParamType(lambda var: wanted if var.name == "w" else None)(Dense)
    assert after["main"].ret_ty == relax.TensorType(
        shape and (5,), "float32", ndim=-1 if shape else 1
    )
    x, w = np.ones(4, "float32"), np.ones((5, 4), "float32")
    np.testing.assert_array_equal(relaxc.interpret(after)["main"](x, w), w @ x)


def test_a_parameter_type_that_the_body_contradicts_is_refused():
    with pytest.raises(relaxc.Error, match="matmul"):
        Dense.apply('UpdateParamType({"w": R.Tensor((3, 5), "float32")})')


@I.ir_module
class Doubling:
    @T.prim_func(private=True)
    def double(a: T.Buffer((7,), "float32"), b: T.Buffer((7,), "float32")):
        T.func_attr({"operator_name": "my.double"})
        for i in range(7):
            b[i] = a[i] * T.float32(2)

    @R.function
    def main(x: R.Tensor((7,), "float32")):
        return R.call_tir(Doubling.double, (x,), R.Tensor((7,), "float32"))


@T.prim_func
def double_tiles(a: T.Buffer((2, 4), "float32"), b: T.Buffer((4, 2), "float32")):
    for i, j in T.grid(2, 4):
        b[j, i] = a[i, j] + a[i, j]


@pytest.mark.parametrize("load", [relaxc.interpret, relaxc.build])
def test_a_kernel_is_replaced_by_one_with_padded_layouts(load):
    layouts = [lambda i: (i // 4, i % 4), lambda i: (i % 4, i // 4)]
    after = relax.transform.AlterOpImpl({"my.double": double_tiles}, {"my.double": layouts})(
        Doubling
    )
    assert "my_double_replacement" in after and "double" not in after
    x = np.arange(7, dtype="float32")
    np.testing.assert_array_equal(load(after)["main"](x), 2 * x)


@pytest.mark.parametrize(
    ("layouts", "message"),
    [([lambda i: i], "a list of 2 index maps"), ([], "my_double_replacement")],
)
def test_a_replacement_that_does_not_fit_is_refused(layouts, message):
    with pytest.raises(relaxc.Error, match=message):
        relax.transform.AlterOpImpl({"my.double": double_tiles}, {"my.double": layouts})(Doubling)


@pytest.mark.parametrize(("skipped", "expected"), [(None, 4), (["relax.nn.relu"], 0)])
def test_a_custom_legalization_comes_before_the_built_in_one(skipped, expected):
    custom = {"relax.nn.relu": lambda builder, call: relax.op.abs(call.args[0])}
    after = relax.transform.LegalizeOps(custom, skipped)(Dense)
    assert after.script().count("R.call_tir(") == (1 if skipped else 2)
    found = relaxc.interpret(after)["main"](np.ones(4, "float32"), np.full((3, 4), -1, "float32"))
    assert found.tolist() == [expected] * 3


def test_only_tvms_name_folds_a_norm_that_is_marked_for_training():
    one, weight = np.ones(2, "float32"), np.ones((2, 2, 1, 1), "float32")
    stats = [relax.const(each) for each in (one, one, one, 4 * one)]
    x = relax.Var("x", R.Tensor((1, 2, 1, 1), "float32"))
    norm = R.nn.batch_norm(R.nn.conv2d(x, relax.const(weight)), *stats, axis=1, training=True)
    before = tvm.IRModule.from_expr(relax.Function([x], norm[0]).with_attr("global_symbol", "main"))
    assert "batch_norm" in relaxc.transform.FoldBatchnormToConv2D()(before).script()
    after = relax.transform.FoldBatchnormToConv2D()(before)
    found = relaxc.interpret(after)["main"](np.ones((1, 2, 1, 1), "float32"))
    np.testing.assert_allclose(found, (2 - 1) / np.sqrt(4 + 1e-5) + 1, rtol=1e-6)


def test_variables_are_keys_as_names_are():
    n, namesake = tvm.tirx.Var("n", "int64"), tvm.tirx.Var("n", "int64")
    x, w = relax.Var("x", R.Tensor((n,), "float32")), relax.Var("x", R.Tensor((namesake,), "int32"))
    before = tvm.IRModule.from_expr(relax.Function([x, w], relax.Tuple([x, w])))
    sized = relax.transform.BindSymbolicVars({n: 3})(before)["main"]
    assert [str(param.ty.shape[0]) for param in sized.params] == [
        str(tvm.tirx.const(3, "int64")),
        str(namesake),
    ]
    bound = relax.transform.BindParams("main", {w: np.zeros(2, "int32")})(before)
    assert bound["main"].params == [x] and len(before["main"].params) == 2
    with pytest.raises(ValueError, match="no symbolic dimension"):
        relax.transform.BindSymbolicVars({tvm.tirx.Var("n", "int64"): 3})(before)


def test_a_lazy_function_calls_the_callbacks_that_it_is_given():
    lazy = relax.transform.LazySetOutput()(relax.transform.LazyGetInput()(Dense))
    given = {"x": np.ones(4, "float32"), "w": np.ones((3, 4), "float32")}
    results = {}
    machine = relax.VirtualMachine(relax.build(lazy, "llvm"), tvm.cpu())
    machine["main"](
        lambda index, name: tvm.runtime.tensor(given[name]),
        lambda index, value: results.update({index: value.numpy().tolist()}),
    )
    assert results == {0: [4, 4, 4]}


def test_an_ir_builder_makes_what_a_script_does():
    with IRBuilder() as builder, relax_builder.function():
        R.func_name("main")
        x = R.arg("x", R.Tensor((4,), "float32"))
        with R.dataflow() as block:
            w = R.arg("w", R.Tensor((3, 4), "float32"))
            R.output(R.emit(R.nn.relu(R.matmul(w, x))))
        R.func_ret_value(block.output_vars[0])
    tvm.ir.assert_structural_equal(builder.get(), Dense["main"])


@pytest.mark.parametrize("node", [Doubling, Dense["main"], double_tiles, Dense["main"].ret_ty])
def test_json_reads_back(node):
    tvm.ir.assert_structural_equal(tvm.ir.load_json(tvm.ir.save_json(node)), node)


def test_a_parameter_names_a_device_that_its_module_declares():
    @I.ir_module
    class Placed:
        I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

        @R.function
        def main(x: R.Tensor((4,), "float32", "llvm")) -> R.Tuple(R.Tensor(vdevice="llvm")):
            return (x,)

    assert Placed["main"].params[0].ty.vdevice == Placed.global_infos["vdevice"][0]
