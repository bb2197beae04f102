"""`relax.frontend.onnx.from_onnx` and `detach_params`."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import relaxc
from relaxc import tvm
from relaxc.tvm import relax
from relaxc.tvm.relax.frontend.onnx import from_onnx

W = np.arange(6, dtype="float32").reshape(3, 2) - 2
X = np.arange(12, dtype="float32").reshape(4, 3)
EXPECTED = (X @ W * 0.5).reshape(-1)


def model_of(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')


@pytest.fixture
def model():
    model = model_of("""g (float[batch, 3] x, float[3, 2] w) => (float[size] y)
        <float half = {0.5}, int64[1] flat = {-1}>
        { a = MatMul(x, w)  b = Mul(a, half)  y = Reshape(b, flat) }""")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    model.graph.input[0].name = model.graph.node[0].input[0] = "0.x"
    return model


def test_weights_are_constants_and_dimensions_symbols(model):
    before = model.SerializeToString()
    module = from_onnx(model)
    [param] = module["main"].params
    assert param.name_hint == "input_0_x" and param.ty.shape[0].name == "batch"
    assert model.SerializeToString() == before
    vm = relax.VirtualMachine(tvm.compile(module), tvm.cpu())
    vm.set_input("main", input_0_x=tvm.nd.array(X))
    vm.invoke_stateful("main")
    tvm.testing.assert_allclose(vm.get_outputs("main").numpy(), EXPECTED)
    assert from_onnx(model, sanitize_input_names=False)["main"].params[0].name_hint == "0.x"


def test_weights_as_inputs(model):
    module = from_onnx(model, {"0.x": [4, 3], "other": [1]}, keep_params_in_input=True)
    detached, params = relax.frontend.detach_params(module)
    main = detached["main"]
    assert "params" in module["main"].attrs and "params" not in main.attrs
    assert [param.name_hint for param in main.params] == ["input_0_x", "w"]
    assert main.attrs["num_input"] == 1 and main.ret_ty == relax.TensorType((8,), "float32")
    result = relaxc.interpret(detached)["main"](X, *params["main"])
    tvm.testing.assert_allclose(result, EXPECTED)


@pytest.mark.parametrize("size", ["rows", tvm.tirx.Var("rows", "int64")])
def test_a_given_shape_may_be_symbolic(size):
    model = model_of("g (float[2, 3] x, float s) => (float[2, 3] y) { y = Mul(x, s) }")
    x, s = from_onnx(model, {"x": (size, 3), "s": ()}, {"x": "int32", "s": "int32"})["main"].params
    assert (x.ty.shape[0].name, x.ty.dtype, s.ty.ndim) == ("rows", "int32", 0)


def test_the_operator_set_can_be_overridden():
    """Before set 13, a softmax spans every axis from the second."""
    model = model_of("g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }")
    for opset, each in (None, 0.5), (11, 0.25):
        result = relaxc.interpret(from_onnx(model, opset=opset))["main"](np.ones((1, 2, 2), "f"))
        assert (result == each).all()


def test_params_must_be_tensors(model):
    module = from_onnx(model)
    module["main"] = module["main"].with_attr("params", [1])
    with pytest.raises(ValueError, match="list of tensors"):
        relax.frontend.detach_params(module)
