"""What single passes do, beyond the properties that all share and the agreement with TVM."""

import numpy as np
import pytest
from pass_corpus import WRITTEN, assert_same_values, make_input

import relaxc
from relaxc import transform


def module(text):
    return relaxc.parse("@I.ir_module\nclass Module:\n" + text.lstrip("\n"))


def function(params, *lines, name="main", attrs=None):
    """A function of one dataflow block that returns its last variable."""
    result = lines[-1].partition(" = ")[0]
    head = f"    @R.function\n    def {name}({params}):\n"
    head += f"        R.func_attr({attrs})\n" if attrs else ""
    body = "".join(f"            {line}\n" for line in (*lines, f"R.output({result})"))
    return f"{head}        with R.dataflow():\n{body}        return {result}\n"


def tensor(*shape):
    return f'R.Tensor({shape}, "float32")'


def inputs_of(mod, name="main"):
    chance = np.random.default_rng(0)
    return [make_input(port, chance) for port in relaxc.interpret(mod)[name].inputs]


def assert_same_results(before, after, name="main"):
    found, expected = (relaxc.interpret(m)[name](*inputs_of(before, name)) for m in (after, before))
    assert_same_values(found, expected)


def body_of(mod, name):
    return mod.script().partition(f"def {name}(")[2].partition("    @")[0]


# ---- HoistConstants ----


def test_hoisting_shares_work_and_leaves_fills_and_broadcasts():
    hoisted = transform.HoistConstants()(relaxc.parse(WRITTEN["constants"]))
    once, main = body_of(hoisted, "prepare_weights"), body_of(hoisted, "main")
    assert once.count("R.split(") == once.count("R.multiply(") == 1
    assert "broadcast_to" not in once and "R.zeros" not in once
    assert "R.broadcast_to" in main and "R.zeros" in main and "R.split" not in main
    assert (
        main.count("prepare_weights()") == body_of(hoisted, "other").count("prepare_weights()") == 1
    )


def test_hoisting_again_extends_the_function_and_drops_unused_items():
    source = function(
        f"x: {tensor(2)}",
        'a = R.negative(R.const([1, 2], "float32"))',
        "b = R.builtin.stop_lift_params(a)",
        "c = R.exp(b)",
        "d = R.add(x, c)",
    )
    first = transform.HoistConstants()(module(source))
    assert "R.negative" in body_of(first, "prepare_weights") and "R.exp" in body_of(first, "main")
    freed = relaxc.parse(first.script().replace("R.builtin.stop_lift_params", "R.abs"))
    second = transform.HoistConstants()(freed)
    once = body_of(second, "prepare_weights")
    assert second.script().count("def ") == 2 and "R.exp" in once
    assert '-> R.Tuple(R.Tensor((2,), dtype="float32")):' in once
    assert_same_results(freed, second)


def test_hoisting_takes_kernels():
    lowered = transform.LegalizeOps()(relaxc.parse(WRITTEN["constants"]))
    assert "R.call_tir" in body_of(transform.HoistConstants()(lowered), "prepare_weights")


# ---- FoldConstant ----


def test_like_calls_share_a_kernel_and_unlike_ones_do_not():
    pairs = ["x, x", "x, y", "y, x", 'x, R.const(2.0, "float32")', 'x, R.const(3.0, "float32")']
    lines = [f"v{at} = R.tanh(R.subtract({pair}))" for at, pair in enumerate(pairs)]
    mod = module(function(f"x: {tensor(4)}, y: {tensor(4)}", *lines, "all = (v0, v1, v2, v3, v4)"))
    fused = mod.apply("LegalizeOps").apply("FuseOps").apply("FuseTIR")
    assert fused.script().count("@T.prim_func") == 4
    x, y = inputs_of(mod)
    wanted = [np.tanh(a - b) for a, b in [(x, x), (x, y), (y, x), (x, 2), (x, 3)]]
    assert np.allclose(relaxc.interpret(fused)["main"](x, y), wanted)


def test_folding_respects_its_limit_and_leaves_errors_to_run_time():
    mod = module(
        function(
            "",
            'small = R.negative(R.const([1, 2], "float32"))',
            'large = R.exp(R.const([1, 2, 3, 4, 5], "float32"))',
            'wrong = R.take(small, R.const([7], "int64"), axis=0)',
            "all = (small, large, wrong)",
        )
    )
    text = transform.FoldConstant(max_elements=4)(mod).script()
    assert "R.negative" not in text and "R.exp" in text and "R.take" in text
    assert "R.exp" not in transform.FoldConstant()(mod).script()


# ---- FoldBatchnormToConv2D ----

CONV_PARAMS = (
    f"x: {tensor(1, 3, 3, 3)}, w: {tensor(3, 3, 1, 1)}, g: {tensor(3)}, b: {tensor(3)}, "
    f"m: {tensor(3)}, bias: {tensor(3, 1, 1)}"
)


@pytest.mark.parametrize(
    ("source", "options", "extra", "folds"),
    [
        ("y", "axis=1, training=False", "x", True),
        ("R.add(y, bias)", "axis=-3, training=False, scale=False, center=False", "x", True),
        ("y", "axis=1, training=True", "x", False),
        ("y", "axis=2, training=False", "x", False),
        ("y", "axis=1, training=False", "y", False),
        ("R.add(y, x)", "axis=1, training=False", "x", False),
    ],
)
def test_batch_norm_folds_only_where_it_may(source, options, extra, folds):
    mod = module(
        function(
            CONV_PARAMS,
            "y = R.nn.conv2d(x, w)",
            f"n = R.nn.batch_norm({source}, g, b, m, R.abs(m), {options})",
            f"z = R.add(n[0], {extra})",
            attrs={"num_input": 1},
        )
    )
    folded = transform.FoldBatchnormToConv2D()(mod)
    assert ("batch_norm" not in folded.script()) == folds
    assert_same_results(mod, folded)


# ---- CombineParallelMatmul ----


def test_matmuls_combine_when_their_weights_are_computed_later():
    lines = []
    for name in "qkv":
        lines += [f"t{name} = R.permute_dims(w{name})", f"{name} = R.add(b, R.matmul(x, t{name}))"]
    weights = ", ".join(f"w{name}: {tensor(5, 4)}" for name in "qkv")
    params = f"x: {tensor(2, 'n', 4)}, {weights}, b: {tensor(5)}"
    for attrs, count in (({"num_input": 1}, 1), (None, 3)):
        mod = module(function(params, *lines, "all = (q, k, v)", attrs=attrs))
        combined = transform.CombineParallelMatmul(weights_only=True)(mod)
        assert combined.script().count("R.matmul") == combined.script().count("R.add") == count
        assert_same_results(mod, combined)


def test_a_matmul_is_not_combined_with_one_that_makes_its_weight():
    mod = module(function(f"x: {tensor(4, 4)}", "a = R.matmul(x, x)", "b = R.matmul(x, a)"))
    relaxc.assert_structural_equal(transform.CombineParallelMatmul()(mod), mod)


# ---- DataflowUseInplaceCalls ----


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["a = R.exp(x)", "b = R.add(a, a)", "c = R.multiply(x, b)"], 2),
        (["a = R.exp(x)", "b = R.abs(a)", "c = (a, b)"], 0),
        (["a = R.exp(x)", "v = R.reshape(a, (4,))", "b = R.abs(a)", "c = (v, b)"], 0),
        (["v = R.reshape(x, (4,))", "b = R.abs(v)"], 0),
        (["a = R.sum(x, axis=[0])", "b = R.add(a, x)"], 0),
    ],
)
def test_only_dead_intermediates_are_overwritten(lines, count):
    mod = module(function(f"x: {tensor(2, 2)}", *lines))
    result = transform.DataflowUseInplaceCalls()(mod)
    assert result.script().count("R.call_tir_inplace") == count
    assert_same_results(mod, result)


# ---- LiftTransformParams ----


def two_models(second_weight=(4, 3)):
    common = ["t = R.permute_dims(w)"]
    return module(
        function(
            f"x: {tensor(2, 3)}, w: {tensor(4, 3)}, b: {tensor(4)}",
            *common,
            "y = R.add(R.matmul(x, t), R.exp(b))",
            name="first",
            attrs={"num_input": 1},
        )
        + function(
            f"x: {tensor(5, 3)}, w: {tensor(*second_weight)}, b: {tensor(4)}",
            *common,
            "y = R.add(R.sum(R.matmul(x, t)), R.abs(b))",
            name="second",
            attrs={"num_input": 1},
        )
    )


@pytest.mark.parametrize("shared", [True, ["second", "first"]])
def test_a_shared_transform_holds_the_common_work(shared):
    mod = two_models()
    lift = transform.LiftTransformParams(shared)
    lifted = lift(mod)
    common = body_of(lifted, "transform_params")
    assert "permute_dims" in common and "R.exp" not in common and "R.abs" not in common
    relaxc.assert_structural_equal(lift(lifted), lifted)
    model = relaxc.interpret(lifted)
    for name in ("first", "second"):
        x, *weights = inputs_of(mod, name)
        found = model[name](x, *model["transform_params"](tuple(weights)))
        assert_same_values(found, relaxc.interpret(mod)[name](x, *weights))


def test_lifting_passes_on_the_symbols_that_would_be_lost():
    lifted = transform.LiftTransformParams()(relaxc.parse(WRITTEN["symbols"]))
    assert "R.Shape([k, m, q])" in body_of(lifted, "main")
    assert "R.unique" in body_of(lifted, "main_transform_params")


def test_lifted_weights_are_stored_and_run_from_the_command_line(cli, tmp_path):
    mod = two_models()
    transform.LiftTransformParams()(mod).save(tmp_path / "lifted.py")
    inputs = inputs_of(mod, "first")
    files = [tmp_path / f"{name}.npy" for name in "xwb"]
    for file, array in zip(files, inputs, strict=True):
        np.save(file, array)
    library, stored = tmp_path / "model.so", tmp_path / "weights.safetensors"
    cli("build", tmp_path / "lifted.py", "-o", library)
    cli("run", library, "--func", "first_transform_params", *files[1:], "-o", stored)
    cli("run", library, "--func", "first", "--params", stored, files[0], "-o", tmp_path)
    x, w, b = inputs
    assert_same_values(np.load(tmp_path / "output_0.npy"), x @ w.T + np.exp(b))


# ---- Devices ----

DEVICES = '    I.module_global_infos({"vdevice": [I.vdevice("llvm", 0), I.vdevice("llvm", 1)]})\n'


def test_a_device_conflict_names_both_places():
    mod = module(
        DEVICES
        + function(
            f"x: {tensor(2)}",
            "a = R.hint_on_device(x, tvm.cpu(0))",
            "b = R.hint_on_device(x, tvm.cpu(1))",
            "c = R.add(a, b)",
        )
    )
    with pytest.raises(relaxc.Error, match="to_vdevice") as error:
        transform.RealizeVDevice()(mod)
    assert "<string>:7:" in str(error.value) and "<string>:8:" in str(error.value)


def test_updating_a_device_reaches_types_and_copies():
    placed = transform.RealizeVDevice()(relaxc.parse(WRITTEN["devices"]))
    text = placed.apply('UpdateVDevice(VDevice("cuda", 0), 1)').script()
    assert 'dst_vdevice="cuda:0' in text and "llvm:1" not in text and "llvm:0" in text


# ---- Refusals ----


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ('BindParams("frist", {})', "did you mean 'first'"),
        ('BindParams("first", {"bb": 1})', "no parameter 'bb'"),
        ('BindParams("first", {"b": 1})', "but its value is"),
        ('BindSymbolicVars({"n": 1})', "no symbolic dimension 'n'"),
        ('BindSymbolicVars({"n": -1})', "not negative"),
        ("BindSymbolicVars(3)", "must be a dict"),
        ('DeadCodeElimination(["third"])', "no Relax function 'third'"),
        ("DeadCodeElimination([1])", "must hold strings"),
        ("LiftTransformParams(True)", "weights' types differ"),
        ('TopologicalSort("sideways")', "depth-first"),
        ('ConvertLayout({"conv2d": ["NHWC", "OHWI"]})', "not an operator's name"),
        ('ConvertLayout({"relax.nn.conv2d": ["NHWC"]})', "its kernel"),
        ("UpdateVDevice(1, 0)", "must be a vdevice"),
        ('UpdateVDevice(VDevice("llvm"), 0)', "declares 0"),
    ],
)
def test_bad_arguments_are_explained(spelling, message):
    with pytest.raises(relaxc.Error, match=message):
        two_models((6, 3)).apply(spelling)


# ---- Size ----


def test_long_chains_do_not_exhaust_the_stack(full):
    count = 50000 if full else 5000
    steps = ["R.add(v{0}, w)", "R.matmul(v{0}, w)", "v{0}", "R.nn.relu(v{0})"]
    lines = [f"v{at + 1} = " + steps[at % 4].format(at) for at in range(count)]
    mod = module(function(f"v0: {tensor(2, 2)}, w: {tensor(2, 2)}", *lines, attrs={"num_input": 1}))
    for spelling in (
        "CanonicalizeBindings EliminateCommonSubexpr DeadCodeElimination TopologicalSort "
        "FoldConstant HoistConstants LiftTransformParams CombineParallelMatmul ConvertLayout({}) "
        "RealizeVDevice FuseOpsByPattern('blas') MergeCompositeFunctions RunCodegen "
        "InlinePrivateFunctions"
    ).split():
        mod = mod.apply(spelling)
    assert body_of(mod, "main").count("blas_matmul") == count // 4
