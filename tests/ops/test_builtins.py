"""Host functions, closures, effects and memory operators, interpreted and compiled."""

import numpy as np
import pytest

import relaxc

SOURCE = """
@I.ir_module
class Module:
    @R.function(pure=False)
    def packed(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        a = R.call_packed("echo", x, R.shape([n, 2]), n, R.str("s"), (x, x), ty_args=R.Any)
        b = R.call_pure_packed("twice", x, ty_args=R.Tensor((n,), "float32"))
        c = R.call_py_func("twice", b, out_ty=R.Tensor((n,), "float32"))
        d = R.call_dps_packed("halves", (c,), [R.Tensor((n,), "float32"), R.Tensor((1,), "int64")])
        return (a, d)

    @R.function
    def inplace(x: R.Tensor((3,), "float32")):
        y = R.call_inplace_packed("negate", x, inplace_indices=0, ty_args=R.Tensor((3,), "float32"))
        c = R.const([1, 2, 3], "float32")
        z = R.call_inplace_packed("negate", c, inplace_indices=0, ty_args=R.Tensor((3,), "float32"))
        return (y, z)

    @R.function
    def ask(x: R.Tensor((3,), "float32")):
        return R.call_pure_packed("oracle", x, ty_args=R.Tensor((3,), "float32"))

    @R.function
    def lend():
        return R.call_pure_packed("negate", R.const([1, 2, 3], "float32"), ty_args=R.Tensor)

    @R.function(pure=False)
    def standard(x: R.Tensor((3,), "float32")):
        y = R.call_packed("vm.builtin.reshape", x + x, R.shape([3, 1]), ty_args=R.Tensor)
        return (y, x * x, R.call_packed("vm.builtin.shape_of", y, ty_args=R.Shape))

    @R.function(private=True)
    def subtract(a: R.Tensor((3,), "float32"), b: R.Tensor((3,), "float32")):
        return a - b

    @R.function
    def bind(x: R.Tensor((3,), "float32")):
        return R.make_closure(Module.subtract, (x,))

    @R.function
    def invoke(f: R.Any, x: R.Tensor((3,), "float32")):
        return R.invoke_pure_closure(f, (x,), ty_args=R.Tensor((3,), "float32"))

    @R.function
    def closure(x: R.Tensor((3,), "float32"), y: R.Tensor((3,), "float32")):
        return Module.invoke(Module.bind(x), y)

    @R.function(pure=False)
    def talk(x: R.Tensor, ok: R.Tensor((), "bool")):
        R.print(x, R.shape_of(x))
        R.print(x, ok, format="{1} {{%s}} {0}")
        R.assert_op(ok, [x], format="no good: {}")
        return R.null_value()

    @R.function
    def view(x: R.Tensor((3,), "float32"), offset: R.Prim("int64")):
        return R.memory.view(x, R.shape([2]), "int32", offset)

    @R.function
    def sizes(x: R.Tensor(("n",), "int32")):
        return R.tensor_to_shape(x)

    @R.function(pure=False)
    def storage():
        bytes = R.memory.alloc_storage(R.shape([16]), 0, "global", "float32")
        whole = R.memory.alloc_tensor(bytes, 0, R.shape([4]), "float32")
        part = R.memory.alloc_tensor(bytes, 8, R.shape([2]), "float32")
        R.call_packed("count", whole, ty_args=R.Any)
        R.memory.kill_tensor(whole)
        R.memory.kill_storage(bytes)
        return part
"""
X = np.array([1, 2.5, -3], "float32")


def halves(x, half, size):
    half[:], size[0] = x / 2, x.size


def count(x):
    x[:] = range(x.size)


HOST = {
    "echo": lambda *args: args,
    "twice": lambda x: x * 2,
    "halves": halves,
    "negate": lambda x: np.negative(x, out=x),
    "count": count,
}


@pytest.fixture(params=[relaxc.interpret, relaxc.build], ids=["interpreted", "compiled"])
def make(request):
    return lambda **options: request.param(relaxc.parse(SOURCE, filename="m.py"), **options)


def test_values_reach_the_host_and_come_back(make):
    echoed, (half, size) = make(host_functions=HOST)["packed"](X)
    np.testing.assert_equal(echoed, (X, (3, 2), 3, "s", (X, X)))
    assert isinstance(echoed[1], relaxc.Shape)
    np.testing.assert_equal((half, size), (X * 2, [3]))


def test_host_functions_work_in_place(make):
    inplace, x = make(host_functions=HOST)["inplace"], X.copy()
    np.testing.assert_equal(inplace(x), (-X, [-1, -2, -3]))
    np.testing.assert_equal(inplace(x), (X, [-1, -2, -3]))


def test_a_host_function_cannot_change_a_constant(make):
    lend = make(host_functions=HOST)["lend"]
    np.testing.assert_equal([lend(), lend()], [[-1, -2, -3]] * 2)


def test_tvms_own_functions_need_no_registering(make):
    np.testing.assert_equal(make()["standard"](X), (2 * X[:, None], X * X, (3, 1)))


def test_the_host_may_keep_its_arguments_and_call_the_model(make):
    seen = []
    model = make(host_functions={"oracle": lambda x: seen.append(x) or model["closure"](x, x * 3)})
    np.testing.assert_equal([model["ask"](X), model["ask"](X + 1)], [2 * X, 2 * X + 2])
    np.testing.assert_equal(seen, [X, X + 1])


def test_host_failures_become_errors(make):
    with pytest.raises(relaxc.Error, match="m.py:.*no function named 'oracle'"):
        make()["ask"](X)
    with pytest.raises(relaxc.Error, match="must be 3, but is 2"):
        make(host_functions={"oracle": lambda x: x[:2]})["ask"](X)
    with pytest.raises(relaxc.Error, match="oracle: ZeroDivisionError") as raised:
        make(host_functions={"oracle": lambda x: 1 / 0})["ask"](X)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_closures(make):
    model = make()
    np.testing.assert_equal(model["closure"](X, X * 3), X * 2)
    with pytest.raises(relaxc.Error, match="must be a function, but is an integer"):
        model["invoke"](1, X)


def test_a_closure_serves_only_the_compiled_model_that_made_it():
    module = relaxc.parse(SOURCE)
    model, x = relaxc.build(module), X.copy()
    closure = model["bind"](x)
    x[:] = 0
    np.testing.assert_equal(model["invoke"](closure, X * 3), X * 2)
    with pytest.raises(relaxc.Error, match="function of another model"):
        relaxc.interpret(module)["invoke"](closure, X)


def test_print_and_assert(make):
    lines = []
    talk = make(on_print=lines.append)["talk"]
    assert talk(X, np.True_) is None
    assert lines == ["[1.0 2.5 -3.0] (3,)", "True {%s} [1.0 2.5 -3.0]"]
    with pytest.raises(relaxc.Error, match=r"m.py:.*no good: \[0 1 2 ... 1997 1998 1999\]"):
        talk(np.arange(2000), np.False_)


def test_views_and_storage(make):
    model = make(host_functions=HOST)
    np.testing.assert_equal(model["view"](X, 4), X.view("int32")[1:])
    for offset, message in [(8, "does not fit"), (-4, "does not fit"), (1, "not aligned")]:
        with pytest.raises(relaxc.Error, match=message):
            model["view"](X, offset)
    assert model["sizes"](np.array([4, 0], "int32")) == (4, 0)
    assert list(model["storage"]()) == [2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('R.call_inplace_packed("f", x, inplace_indices=1, ty_args=R.Any)', "neither -1 nor"),
        ('R.call_inplace_packed("f", x, inplace_indices=-1, ty_args=R.Any)', "at least one"),
        ('R.call_inplace_packed("f", x, inplace_indices=[0, 0], ty_args=R.Any)', "twice"),
        ('R.call_inplace_packed("f", x, inplace_indices=0, ty_args=R.Shape)', "but its operand"),
        ('R.call_dps_packed("f", (x,), R.Tensor)', "with a shape and a dtype"),
        ("R.call_packed(x)", "must be a name"),
        ("R.assert_op(x)", "boolean scalar"),
        ("R.tensor_to_shape(x)", "vector of integers"),
        ("R.memory.view(x, R.shape([4]))", "does not fit"),
    ],
)
def test_misuse_is_refused_when_read(call, message):
    with pytest.raises(relaxc.Error, match=f"<string>:3:.*{message}"):
        relaxc.parse(
            f'@R.function(pure=False)\ndef f(x: R.Tensor((3,), "float32")):\n  return {call}'
        )


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        (
            'R.call_py_func("f", x, x, out_ty=R.Tensor)',
            'R.call_py_func(R.str("f"), (x, x), ty_args=(R.Tensor,))',
        ),
        (
            'R.memory.view(x, dtype="int32")',
            'R.memory.view(x, R.tuple(), R.dtype("int32"), R.tuple())',
        ),
    ],
)
def test_what_tvm_prints_is_what_was_written(written, printed):
    head = '@R.function\ndef f(x: R.Tensor((3,), "float32")):\n  return '
    relaxc.assert_structural_equal(relaxc.parse(head + written), relaxc.parse(head + printed))
