"""Front ends reach the ONNX reader's definitions through the builder."""

import numpy as np
import pytest

import relaxc
from relaxc.ir import BlockBuilder, Symbol, TensorType, Var


def test_a_definition_with_a_loop_joins_the_module():
    builder, x = BlockBuilder(), Var("x", TensorType([Symbol("n", "int64"), 1, 1]))
    one = np.ones((1, 1, 1), "float32")
    with builder.function("main", [x]):
        for _ in range(2):
            y, _ = builder.emit_definition("RNN", x, one, one, activations=["Relu"])
            x = builder.emit_definition("index_axis", y, 1, 0)
        builder.emit_func_output(x)
    data = np.arange(4, dtype="float32").reshape(4, 1, 1)
    got = relaxc.interpret(builder.get())["main"](data)
    np.testing.assert_array_equal(got, data.cumsum(0).cumsum(0))


@pytest.mark.parametrize(
    "name, args, keywords, message",
    [
        ("Nothing", [], {}, "no definition 'Nothing'"),
        ("run_graph", [], {}, "no definition 'run_graph'"),
        ("Loop", [], {"body": {"graph": 0}}, "a definition takes tensors"),
        ("Relu", [Var("x", TensorType(ndim=2))], {}, "tensors of known shape"),
        ("prod", [1], {}, "prod expected a list"),
    ],
)
def test_wrong_calls_are_refused(name, args, keywords, message):
    builder = BlockBuilder()
    with builder.testing_scope([]), pytest.raises(relaxc.Error, match=message):
        builder.emit_definition(name, *args, **keywords)
