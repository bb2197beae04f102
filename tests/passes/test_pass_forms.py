"""Results whose form, and not just meaning, programs written for TVM rely on."""

import re

import numpy as np
import pytest
from test_passes import assert_same_results, body_of, function, module, tensor

import relaxc
from relaxc import transform

VECTOR = tensor(4)
ONE = 'R.const(1, "float32")'


def composite(name, backend, params, result):
    attrs = f'{{"Composite": "{backend}.{name}", "Primitive": True}}'
    text = function(params, f"y = {result}", name=f"fused_{name}", attrs=attrs)
    return text.replace("@R.function", "@R.function(private=True)")


COMPOSITES = (
    composite("split", "npu", f"x: {VECTOR}", "R.split(x, 2)")
    + composite("add", "npu", f"a: {tensor(2)}, b: {tensor(2)}", "R.add(a, b)")
    + composite("exp", "dsp", f"a: {tensor(2)}", "R.exp(a)")
)


def regions(*lines):
    before = module(COMPOSITES + function(f"x: {VECTOR}", "t = Module.fused_split(x)", *lines))
    after = transform.MergeCompositeFunctions()(before)
    assert_same_results(before, after)
    return re.findall(r"\.(fused\w+)\(", body_of(after, "main"))


def test_a_region_takes_in_the_items_between_its_calls():
    lines = "u = (t[1], t[0])", "y = Module.fused_add(u[0], u[1])", "z = y"
    assert regions(*lines) == ["fused_split_add_npu"]


def test_a_tuple_that_is_needed_elsewhere_ends_its_region():
    found = regions("y = Module.fused_add(t[0], t[1])", "z = (t, y)")
    assert found == ["fused_split1_npu", "fused_add1_npu"]


def test_equal_regions_share_a_function():
    found = regions("a = Module.fused_exp(t[0])", "b = Module.fused_exp(t[1])", "z = (a, b)")
    assert found == ["fused_split1_npu", "fused_exp1_dsp", "fused_exp1_dsp"]


def test_aliases_and_casts_of_a_constant_go():
    lines = f"a = {ONE}", "b = a", f"c = R.match_cast(b, {tensor()})", "y = x + c"
    after = transform.CanonicalizeBindings()(module(function(f"x: {VECTOR}", *lines)))
    expected = module(function(f"x: {VECTOR}", f"a = {ONE}", f"y = x + {ONE}"))
    relaxc.assert_structural_equal(after, expected)


def test_an_output_that_names_a_constant_stays_a_variable():
    after = transform.CanonicalizeBindings()(module(function("", f"a = {ONE}", "b = a")))
    relaxc.assert_structural_equal(after, module(function("", f"b = {ONE}")))


def test_a_transform_takes_each_weight_where_it_needs_it():
    params = ", ".join(f"{name}: {VECTOR}" for name in "xuvw")
    lines = "idle = R.abs(x)", "y = x * R.exp(w) + R.tanh(v) + u"
    after = transform.LiftTransformParams()(
        module(function(params, *lines, attrs={"num_input": 1}))
    )
    steps = re.findall(r"params\[\d\]|exp|tanh", body_of(after, "main_transform_params"))
    assert steps == ["params[2]", "exp", "params[1]", "tanh", "params[0]"]
    assert "R.abs" in body_of(after, "main")


def test_a_weight_whose_shape_is_another_weight_goes_into_a_tuple():
    params = f'x: {tensor(1)}, n: R.Prim("int64"), w: {tensor("n", "m")}'
    before = module(function(params, "y = x + R.negative(w)", attrs={"num_input": 1}))
    x, w = np.ones(1, "float32"), np.arange(6, dtype="float32").reshape(2, 3)
    bundled = transform.BundleModelParams()(before)
    lifted = transform.LiftTransformParams()(before)
    bundled.verify()
    lifted.verify()
    np.testing.assert_array_equal(relaxc.interpret(bundled)["main"](x, (2, w)), x - w)
    model = relaxc.interpret(lifted)
    np.testing.assert_array_equal(model["main"](x, *model["main_transform_params"]((2, w))), x - w)


def test_one_product_of_symbolic_width_is_combined_and_comes_last():
    params = f"x: {tensor(2, 4)}, u: {tensor(4, 'n')}, v: {tensor(4, 5)}, w: {tensor(4, 'm')}"
    before = module(function(params, "y = (R.matmul(x, u), R.matmul(x, v), R.matmul(x, w))"))
    after = transform.CombineParallelMatmul()(before)
    after.verify()
    assert after.script().count("R.matmul(") == 2 and "R.concat((v, u)" in after.script()
    assert_same_results(before, after)


def test_a_copying_kernel_becomes_a_reshape_or_a_view():
    lines = "a = R.expand_dims(x, 0)", "b = R.exp(a)", "y = R.flatten(b)"
    before = transform.LegalizeOps()(module(function(f"x: {VECTOR}", *lines)))
    for to_views, name, count in (False, "R.reshape(", 1), (True, "R.relaxc.view(", 2):
        after = transform.RewriteDataflowReshape(to_views)(before)
        assert after.script().count(name) == count
        assert_same_results(before, after)


def test_private_kernels_take_the_system_library_prefix():
    text = '    I.module_attrs({"system_lib_prefix": "lib_"})\n' + function(
        f"x: {VECTOR}", "y = R.exp(x)"
    )
    before = transform.LegalizeOps()(module(text))
    after = transform.AttachGlobalSymbol()(before)
    assert re.findall(r"def (\w+)", after.script()) == ["lib_exp", "main"]
    assert_same_results(before, after)


@pytest.mark.parametrize("load", [relaxc.interpret, relaxc.build])
def test_a_host_function_fills_outputs_that_are_allocated_for_it(load):
    def halves(x, low, high):
        low[:], high[:] = x[:2], x[2:]

    line = f'y = R.call_dps_packed("halves", (x,), [{tensor(2)}, {tensor(2)}])'
    after = transform.CallTIRRewrite()(module(function(f"x: {VECTOR}", line)))
    assert after.script().count("alloc_tensor") == 2
    x = np.arange(4, dtype="float32")
    found = load(after, host_functions={"halves": halves})["main"](x)
    np.testing.assert_array_equal(found, x.reshape(2, 2))
