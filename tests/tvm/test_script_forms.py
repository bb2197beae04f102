"""Forms that TVM reads, each beside a plainer spelling of the same function."""

import numpy as np
import pytest

import relaxc
import relaxc.ir

TYPE = 'R.Tensor((4,), "float32")'
FORMS = {
    "return in a dataflow block": (
        "with R.dataflow():\n  y = R.exp(x)\n  return y + x",
        "with R.dataflow():\n  y = R.exp(x)\n  z = y + x\n  R.output(z)\nreturn z",
    ),
    "an if with no value": (
        "if c:\n  R.print(x)\nelse:\n  R.print(c)\nreturn x",
        "if c:\n  y = R.print(x)\nelse:\n  y = R.print(c)\nreturn x",
    ),
    "an external function with a type": (
        f'f = R.ExternFunc("f", R.Callable(ret={TYPE}, purity=True))\nreturn f(x)',
        f'return R.call_pure_packed("f", x, ty_args={TYPE})',
    ),
    "a scalar as an operand": (
        "return R.multiply(x, R.prim_value(T.float32(2)))",
        "return R.multiply(x, T.float32(2))",
    ),
    "scalars as both": (
        "return R.equal(R.prim_value(1), R.prim_value(0))",
        "return R.equal(T.int64(1), T.int64(0))",
    ),
    "R.Call": (
        'return R.Call(tvm.ir.Op.get("relax.sum"), [x], {"keepdims": True})',
        "return R.sum(x, keepdims=True)",
    ),
    "R.emit_with_ty": (
        f'return R.emit_with_ty("relax.call_dps_packed", ("f", (x,)), ({TYPE},))',
        f'return R.call_dps_packed("f", (x,), {TYPE})',
    ),
}


def function(body, result=""):
    head = f'@R.function(pure=False)\ndef main(x: {TYPE}, c: R.Tensor((), "bool")){result}:\n'
    return relaxc.parse(head + "".join(f"  {line}\n" for line in body.splitlines()))


@pytest.mark.parametrize("form", FORMS)
def test_form(form):
    module, plain = map(function, FORMS[form])
    relaxc.assert_structural_equal(module, plain)
    relaxc.assert_structural_equal(relaxc.parse(module.script()), module)


def test_a_bare_tuple_type_takes_any_fields():
    relaxc.assert_structural_equal(function("return x, c", " -> R.Tuple"), function("return x, c"))
    with pytest.raises(relaxc.Error, match="declared to return"):
        function("return x", " -> R.Tuple")


def test_a_weight_whose_size_only_the_inputs_define_is_lifted_as_it_is():
    module = relaxc.parse("""
@R.function
def main(x: R.Tensor(("a", "b"), "int32"), w: R.Tensor(("a * b",), "int32")):
    R.func_attr({"num_input": 1})
    with R.dataflow():
        y = R.flatten(x) * (w * w)
        R.output(y)
    return y""")
    model = relaxc.interpret(relaxc.transform.LiftTransformParams()(module))
    x, w = np.arange(6, dtype="int32").reshape(3, 2), np.arange(6, dtype="int32")
    np.testing.assert_array_equal(model["main"](x, *model["main_transform_params"]((w,))), w**3)


def test_the_parts_of_a_function_print_as_statements():
    text = f"""
@R.function
def main(x: {TYPE}, c: R.Tensor((), "bool")):
    if c:
        y = R.exp(x)
    else:
        y = x
    return y
"""
    body = relaxc.ir.IRModule.parse(text)["main"].body
    binding = body.blocks[0].bindings[0]
    assert repr(binding).startswith("if c:\n") and repr(body) == f"{binding!r}\ny"
    assert repr(binding.value).endswith("else:\n    x")
    assert "R.exp(x)" in repr(binding.value.true_branch)
