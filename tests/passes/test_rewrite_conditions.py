"""Programs on the edge of what a rewrite may do. Each must give NumPy's result however it is run."""

import gpu_modules
import numpy as np
import pytest
from pass_corpus import assert_same_values

import relaxc

X = np.arange(4, dtype="float32")
VECTOR = 'R.Tensor((4,), "float32")'
IMAGE = np.arange(24, dtype="float32").reshape(1, 4, 2, 3)
KERNELS = """
    @T.prim_func(private=True)
    def bump(a: T.Buffer((4,), "float32")):
        for i in range(4):
            a[i] = a[i] + T.float32(100)

    @T.prim_func(private=True)
    def copy(a: T.Buffer((2, 2), "float32"), b: T.Buffer((4,), "float32")):
        for i, j in T.grid(2, 2):
            b[i * 2 + j] = a[i, j]
"""


def program(params, *lines, others=KERNELS, pure=True):
    body = "".join(f"        {line}\n" for line in ("cls = Module", *lines))
    head = f"    @R.function(pure={pure})\n    def main({params}):\n"
    return relaxc.parse(f"@I.ir_module\nclass Module:{others}\n{head}{body}")


def bump(name):
    return f"R.call_tir_inplace(cls.bump, ({name},), [0], {VECTOR})"


def const(array):
    return f'R.const({array.tolist()}, "{array.dtype}")'


@pytest.fixture(params=[relaxc.interpret, relaxc.build], ids=["interpreted", "built"])
def load(request):
    return request.param


def check(model, inputs, *expected):
    found = model["main"](*[np.copy(x) for x in inputs])
    for a, b in zip(found if len(expected) > 1 else [found], expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


# ---- Memory that is written to ----


@pytest.mark.parametrize(
    "value",
    [
        "R.nn.dropout(x)[0]",
        "R.split(x, 1)",
        "R.nn.batch_norm(R.reshape(x, (1, 4)), x, x, x, x, axis=1, training=False)[1]",
        "R.reshape(x, (4,))",
        "R.permute_dims(x)",
        'R.astype(x, "float32")',
        "R.squeeze(x)",
        "R.concat((x,))",
    ],
)
@pytest.mark.parametrize("target", ["x", "y"])
def test_an_operator_that_changes_nothing_still_gives_a_tensor_of_its_own(load, value, target):
    mod = program(
        f"p: {VECTOR}", "x = R.abs(p)", f"y = {value}", f"z = {bump(target)}", "return (x, y)"
    )
    check(load(mod), [X], *((X + 100, X) if target == "x" else (X, X + 100)))


def test_a_folded_batch_norm_gives_statistics_of_its_own(load):
    ones = const(np.ones(4, "float32"))
    mod = program(
        f'x: R.Tensor((1, 4, 2, 3), "float32"), w: R.Tensor((4, 4, 1, 1), "float32"), m: {VECTOR}',
        'R.func_attr({"num_input": 1})',
        f"n = R.nn.batch_norm(R.nn.conv2d(x, w), {ones}, m, m, m, axis=1, training=False)",
        f"z = {bump('n[1]')}",
        "return (z, R.abs(m))",
    )
    check(load(mod), [IMAGE, np.ones((4, 4, 1, 1), "float32"), X], X + 100, X)


def test_a_transpose_keeps_the_values_from_before_a_write_to_a_retyped_variable(load):
    mod = program(
        f"p: {VECTOR}",
        "same = R.permute_dims(p)",
        'x: R.Tensor(ndim=1, dtype="float32") = R.abs(same)',
        "t = R.permute_dims(x)",
        f"known = R.match_cast(x, {VECTOR})",
        f"z = {bump('known')}",
        "u = R.permute_dims(t)",
        f"return R.match_cast(u, {VECTOR})",
    )
    check(load(mod), [X], X)
    check(load(mod.apply("ChannelsLast")), [X], X)


def test_a_host_function_that_is_called_through_a_variable_may_write():
    mod = program(
        f"x: {VECTOR}",
        "before = R.abs(x)",
        'f = R.ExternFunc("bump")',
        "_ = f(x)",
        "after = R.abs(x)",
        "return (before, after)",
        pure=False,
    )
    host = {"bump": lambda a: np.add(a, 100, out=a)}
    for version in mod, mod.apply("EliminateCommonSubexpr"):
        check(relaxc.interpret(version, host_functions=host), [X], X, X + 100)


def test_a_product_in_a_region_reads_a_transpose_from_before_a_write():
    region = f"""
    @R.function
    def region(x: R.Tensor((2, 2), "float32"), p: {VECTOR}):
        R.func_attr({{"Codegen": "blas"}})
        cls = Module
        w = R.memory.view(p, R.shape([2, 2]))
        t = R.permute_dims(w)
        z = {bump("p")}
        return R.matmul(x, t)
"""
    mod = program(
        f'x: R.Tensor((2, 2), "float32"), p: {VECTOR}',
        "return cls.region(x, p)",
        others=KERNELS + region,
    )
    square = X.reshape(2, 2)
    check(relaxc.interpret(mod.apply("RunCodegen")), [square, X], square @ square.T)


# ---- Checks that the program makes ----


def test_a_cast_that_only_checks_outlives_a_change_of_layout(load):
    mod = program(
        'x: R.Tensor((1, 4, 2, 3), "float32"), other: R.Tensor(("n",), "float32")',
        f"unused = R.match_cast(other, {VECTOR})",
        "return R.nn.max_pool2d(x)",
    )
    model = load(mod)
    check(model, [IMAGE, X], IMAGE)
    with pytest.raises(relaxc.Error):
        model["main"](IMAGE, X[:3])


def test_a_copying_kernel_checks_its_operands_shape(load):
    mod = program(
        'x: R.Tensor(("m", "n"), "float32")', f"return R.call_tir(cls.copy, (x,), {VECTOR})"
    )
    model = load(mod)
    check(model, [X.reshape(2, 2)], X)
    with pytest.raises(relaxc.Error):
        model["main"](X.reshape(1, 4))


@pytest.mark.parametrize("axis", [4, 7, -5, -9])
@pytest.mark.parametrize("operator", ["softmax", "log_softmax"])
def test_a_change_of_layout_does_not_wrap_an_axis_that_is_out_of_range(load, operator, axis):
    with pytest.raises(relaxc.Error, match="out of range"):
        line = f"return R.nn.{operator}(R.nn.max_pool2d(x), {axis})"
        load(program('x: R.Tensor((1, 4, 2, 3), "float32")', line))["main"](IMAGE)


def test_batch_norm_checks_its_symbolic_channels(load):
    mod = program(
        f'x: R.Tensor((2, "n"), "float32"), m: {VECTOR}',
        "return R.nn.batch_norm(x, m, m, m, m, axis=1, training=False)[0]",
    )
    with pytest.raises(relaxc.Error):
        load(mod)["main"](np.ones((2, 1), "float32"), X)


def test_a_bound_number_must_fit_its_parameter():
    with pytest.raises(relaxc.Error, match="300"):
        program('k: R.Tensor((), "uint8")', "return k").apply('BindParams("main", {"k": 300})')


# ---- Work that must not be done ahead ----


def test_a_failing_call_on_constants_fails_only_if_its_branch_is_taken(load):
    mod = program(
        f'taken: R.Tensor((), "bool"), x: {VECTOR}',
        "if taken:",
        f"    y = R.add(x, R.take({const(X)}, {const(np.array([0, 1, 2, 9]))}, axis=0))",
        "else:",
        "    y = x",
        "return y",
    )
    model = load(mod)
    check(model, [False, X], X)
    with pytest.raises(relaxc.Error):
        model["main"](np.array(True), X)


@pytest.mark.parametrize(
    "call", ["call_tir(cls.outer, (c,), {})", 'call_tir_with_grad(cls.outer, (c,), {}, "g")']
)
def test_a_kernel_that_reaches_the_host_through_another_runs_at_run_time(call):
    kernels = """
    @T.prim_func(private=True)
    def inner():
        T.call_packed("ping")

    @T.prim_func(private=True)
    def outer(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32")):
        Module.inner()
        for i in range(4):
            b[i] = a[i]
"""
    mod = program("", f"c = {const(X)}", "return R." + call.format(VECTOR), others=kernels)
    assert "prepare_weights" not in mod.apply("HoistConstants").script()


def test_a_call_that_could_fail_but_does_not_is_hoisted_out_of_a_branch():
    mod = program(
        f'taken: R.Tensor((), "bool"), x: {VECTOR}',
        "if taken:",
        f"    y = R.add(x, R.take(R.negative({const(X)}), {const(np.array([3, 2, 1, 0]))}, axis=0))",
        "else:",
        "    y = x",
        "return y",
    ).apply("HoistConstants")
    assert "R.take" in mod.script().partition("def prepare_weights")[2].partition("def ")[0]
    check(relaxc.interpret(mod), [True, X], X - X[::-1])


# ---- Sizes and number formats ----


@pytest.mark.parametrize(
    ("shape", "value", "expected"),
    [
        ((2, 3, 0), "R.add(R.permute_dims(x, [1, 0, 2]), R.sum(x, axis=[0, 1]))", (3, 2, 0)),
        ((0, 2, 3, 4), "R.reshape(R.permute_dims(x, [1, 2, 0, 3]), (6, -1, 4))", (6, 0, 4)),
        ((2, 3, 0, 4), "R.reshape(R.permute_dims(x, [2, 0, 1, 3]), (0, 6, 4))", (0, 6, 4)),
        ((0, 3), "R.expand_dims(x, 0)", (1, 0, 3)),
        ((3, 0), "R.flatten(x)", (0,)),
        ((1, 0, 3), "R.squeeze(x, 0)", (0, 3)),
        ((2, 0), "R.stack((x, x))", (2, 2, 0)),
        ((2, 3, 0), "R.nn.batch_flatten(x)", (2, 0)),
    ],
)
def test_a_size_of_zero_is_not_taken_for_a_copied_dimension(load, shape, value, expected):
    mod = program(f'x: R.Tensor({shape}, "float32")', f"return {value}")
    check(load(mod), [np.zeros(shape, "float32")], np.zeros(expected, "float32"))


def test_a_half_batch_norm_is_computed_in_float32(load):
    params = ", ".join(f'{name}: R.Tensor((1,), "float16")' for name in "gbmv")
    mod = program(
        f'x: R.Tensor((1, 1), "float16"), {params}',
        "return R.nn.batch_norm(x, g, b, m, v, axis=1, training=False)[0]",
    )
    inputs = [np.array(v, "float16") for v in ([[49152]], [1], [0], [-49152], [4096])]
    check(load(mod), inputs, np.array([[2 * 49152 / 64]], "float16"))


# ---- Layouts ----

VALUES = const(np.array([0.5, 1, 2, 3], "float32"))
REGION = const(np.array([[0, 0, 0, 2, 1]], "float32"))
REORDERED = [
    *(f"R.nn.{name}(y, 2)" for name in ("softmax", "log_softmax")),
    *(f"R.{name}(y, [-1, 1])" for name in ("sum", "prod", "min", "max", "mean", "std")),
    "R.variance(y, [2], keepdims=True)",
    "R.sum(y)",
    "R.squeeze(y, 0)",
    "R.expand_dims(y, [1, -1])",
    "R.concat((y, x), -1)",
    "R.split(y, [1], 1)[1]",
    "R.strided_slice(y, [3, 1], [1, 3], [3, 0], [1, -2])",
    "R.flip(y, 3)",
    "R.repeat(y, 2, 2)",
    "R.repeat(y, 2)",
    "R.tile(y, [2, 1, 3])",
    "R.tile(y, [2, 1, 1, 1, 2])",
    'R.nn.pad(y, [0, 0, 1, 0, 0, 1, 2, 1], "reflect")',
    "R.gather_elements(y, R.astype(R.greater(x, R.mean(x)), 'int64'), 2)",
    f"R.nn.prelu(R.negative(y), {VALUES})",
    f"R.nn.layer_norm(y, {VALUES}, {VALUES}, [1])",
    f"R.nn.rms_norm(y, {VALUES}, [1])",
    f"R.nn.group_norm(y, {VALUES}, {VALUES}, 2, 1, [2, 3])",
    f"R.nn.instance_norm(y, {VALUES}, {VALUES}, 1, [3])",
    f"R.nn.batch_norm(y, {VALUES}, {VALUES}, {VALUES}, {VALUES}, 1)[0]",
    "R.add(y, R.sum(x, [0, 1, 2]))",
    *(
        f"{call}, layout='{layout}')"
        for layout in ("NCHW", "NCWH", "HWNC")
        for call in (
            "R.nn.max_pool2d(y, (1, 2), (2, 1), (0, 1, 0, 0)",
            "R.nn.avg_pool2d(y, (1, 2), out_layout='CNWH'",
            "R.nn.adaptive_avg_pool2d(y, (1, 2)",
            "R.image.resize2d(y, (3, 5)",
        )
    ),
    f"R.vision.roi_align(y, {REGION}, (1, 2), 1.0)",
    f"R.vision.roi_pool(y, {REGION}, (1, 2), 1.0)",
    "R.nn.conv2d(y, y, padding=(1, 0, 0, 2), data_layout='NCWH', kernel_layout='OIWH')",
    "R.nn.conv2d_transpose(y, w, (2, 1), (1, 0), groups=2, out_layout='NWCH')",
]


@pytest.mark.parametrize("value", REORDERED)
def test_an_operator_means_the_same_in_another_layout(value):
    mod = program(
        'x: R.Tensor((1, 4, 2, 3), "float32"), w: R.Tensor((4, 4, 2, 2), "float32")',
        "with R.dataflow():",
        "    y = R.nn.conv2d(x, w, padding=(1, 1, 0, 0))",
        f"    z = {value}",
        "    R.output(z)",
        "return z",
    )
    chance = np.random.default_rng(0)
    inputs = [chance.random(shape, "float32") for shape in (IMAGE.shape, (4, 4, 2, 2))]
    expected = relaxc.interpret(mod)["main"](*inputs)
    for spelling in "ChannelsLast", 'ConvertLayout({"relax.nn.conv2d": ["WCNH", "OHWI"]})':
        assert_same_values(relaxc.interpret(mod.apply(spelling))["main"](*inputs), expected)


# ---- Devices ----


@gpu_modules.unsanitized
def test_each_write_on_a_device_reaches_the_callers_array():
    mod = program(f"x: {VECTOR}", f"y = {bump('x')}", f"z = {bump('y')}", "return R.abs(z)")
    x = X.copy()
    np.testing.assert_array_equal(relaxc.build(mod, "opencl")["main"](x), X + 200)
    np.testing.assert_array_equal(x, X + 200)


@gpu_modules.unsanitized
@pytest.mark.parametrize("target", ["native", "opencl"])
def test_a_constant_is_never_written_to(target):
    mod = program("", f"p = {const(X)}", f"q = {bump('p')}", "return R.add(p, q)")
    model = relaxc.build(mod, target)
    for _ in range(2):
        check(model, [], 2 * X + 100)
