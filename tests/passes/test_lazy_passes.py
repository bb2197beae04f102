"""Functions that fetch their weights and hand over their results one by one."""

import re

import numpy as np
import pytest

import relaxc
from relaxc import transform

MODEL = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, "n"), "float32"), w: R.Tensor((4, "n"), "float32"),
             b: R.Tensor((4,), "float32"), scale: R.Tensor((4,), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            y = (R.matmul(x, R.permute_dims(w)) + R.exp(b)) * scale
            R.output(y)
        return y
"""
X, W, B, SCALE = (
    np.random.default_rng(0).normal(size=shape).astype("float32")
    for shape in [(2, 3), (4, 3), (4,), (4,)]
)
SQUARE = 'R.Tensor((2, 2), "float32")'
BUMP = """
    @T.prim_func(private=True)
    def bump(a: T.Buffer((2, 2), "float32")):
        for i, j in T.grid(2, 2):
            a[i, j] = a[i, j] + T.float32(100)
"""


def function(params, *lines, pure=True):
    body = "".join(f"        {line}\n" for line in lines)
    head = f"    @R.function(pure={pure})\n    def transform_params({params}):\n"
    return relaxc.parse(f"@I.ir_module\nclass Module:{BUMP}\n{head}{body}")


def run_lazily(module, name, weights, load=relaxc.interpret):
    """The results, and the order of the calls."""
    results, events = {}, []

    def get_item(index):
        events.append(f"get {index}")
        return np.copy(weights[index])

    def set_item(index, value):
        events.append(f"set {index}")
        results[index] = np.copy(value)

    lazy = transform.LazyTransformParams()(module)
    lazy.verify()
    relaxc.assert_structural_equal(relaxc.parse(lazy.script()), lazy)
    load(lazy, host_functions={"get_item": get_item, "set_item": set_item})[name]()
    return [results[index] for index in range(len(results))], events


@pytest.mark.parametrize("load", [relaxc.interpret, relaxc.build])
def test_a_lifted_transform_holds_one_weight_at_a_time(load):
    lifted = transform.LiftTransformParams()(relaxc.parse(MODEL))
    weights, events = run_lazily(lifted, "main_transform_params", [W, B, SCALE], load)
    assert [event[:3] for event in events] == ["get", "set"] * 3
    found = relaxc.interpret(lifted)["main"](X, *weights)
    np.testing.assert_allclose(found, (X @ W.T + np.exp(B)) * SCALE, rtol=1e-5)


def test_every_result_is_set_with_its_final_value():
    module = function(
        f"a: {SQUARE}, b: {SQUARE}, unused: {SQUARE}",
        "y = R.negative(a)",
        "view = y",
        f"z = R.call_tir_inplace(Module.bump, (view,), [0], {SQUARE})",
        'return (y, b, R.const(1, "int32"), b)',
    )
    a = np.eye(2, dtype="float32")
    results, events = run_lazily(module, "transform_params", [a, 2 * a, None])
    for found, expected in zip(results, [100 - a, 2 * a, 1, 2 * a], strict=True):
        np.testing.assert_array_equal(found, expected)
    assert [event for event in events if "get" in event] == ["get 0", "get 1"]


def test_a_weight_is_fetched_for_the_symbol_that_it_defines():
    module = function(
        'params: R.Tuple(R.Tensor(("n * 2",), "float32"), R.Tensor(("n",), "float32"))',
        "n = T.int64()",
        "y = R.reshape(params[0], (2, n))",
        "return (y,)",
    )
    data = np.arange(6, dtype="float32")
    results, events = run_lazily(module, "transform_params", [data, data[:3]])
    np.testing.assert_array_equal(results[0], data.reshape(2, 3))
    assert events == ["get 1", "get 0", "set 0"]


def test_extra_parameters_come_first_in_the_calls():
    step = transform.LazyTransformParams("read", "write", ["source"], ["sink"])
    text = step(function(f"a: {SQUARE}", "return (R.exp(a),)")).script()
    assert re.search(r'"read", source, \S*0', text)
    assert re.search(r'"write", sink, \S*0', text)


def test_callbacks_as_parameters():
    before = function(f"a: {SQUARE}, b: {SQUARE}", "y = R.exp(a)", "z = y + b", "return (z, y)")
    expected = function(
        'get: R.Callable([R.Prim("int64"), R.Any], R.Any), '
        'put: R.Callable([R.Prim("int64"), R.Any], R.Tuple([]), purity=False)',
        'R.func_attr({"num_input": 2})',
        f'y = R.exp(R.match_cast(get(R.prim_value(0), R.str("a")), {SQUARE}))',
        "put(R.prim_value(1), y)",
        f'z = y + R.match_cast(get(R.prim_value(1), R.str("b")), {SQUARE})',
        "put(R.prim_value(0), z)",
        "return R.tuple()",
        pure=False,
    )
    after = transform.LazySetOutput()(transform.LazyGetInput()(before))
    relaxc.assert_structural_equal(after, expected)


@pytest.mark.parametrize("name", ["LazyGetInput", "LazySetOutput"])
def test_the_corpus_stays_well_formed(name):
    from pass_corpus import WRITTEN, random_program

    changed = 0
    for text in [*WRITTEN.values(), *(random_program(seed, seed % 2) for seed in range(20))]:
        try:
            after = transform.PASSES[name]()(relaxc.parse(text))
        except relaxc.Error as error:
            assert "cannot change the signature" in str(error)
            continue
        after.verify()
        relaxc.assert_structural_equal(relaxc.parse(after.script()), after)
        changed += 1
    assert changed > 20


def test_an_input_whose_type_needs_a_weight_is_refused():
    module = function(
        'x: R.Tensor(("n * 2",), "float32"), w: R.Tensor(("n",), "float32")',
        'R.func_attr({"num_input": 1})',
        "return x",
    )
    with pytest.raises(relaxc.Error, match="an input's type needs their 'n'"):
        transform.LazyGetInput()(module)
