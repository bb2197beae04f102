"""Gradients against finite differences, and a training step against NumPy."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import relaxc
from relaxc import transform

SIZES = {"n": 2, "m": 5}
UNARY = """acos asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan tanh
    square sign floor ceil round trunc relaxc.expm1 relaxc.log1p flatten nn.batch_flatten
    permute_dims tril triu zeros_like nn.softmax nn.log_softmax cumsum"""
SIGNED = "abs negative nn.relu nn.leakyrelu nn.gelu nn.gelu_tanh nn.silu nn.selu nn.softplus"
BINARY = "add subtract multiply divide floor_divide mod floor_mod power atan2 log_add_exp maximum"
PICKS = "R.const([[1, 0], [1, 1]], 'int64')"
# An expression in x, y and z, whose elements lie between 0.1 and 0.9, and their shapes.
CASES = [
    *((f"R.{name}(x)", "n,3") for name in UNARY.split()),
    *((f"R.{name}(x - y)", "n,3 n,3") for name in SIGNED.split()),
    *((f"R.{name}(x, y)", "n,1,3 m,1") for name in [*BINARY.split(), "minimum"]),
    *(
        (f"R.{name}(x{how})", "n,3,m")
        for name in ("sum", "mean", "variance", "std", "prod", "min", "max")
        for how in ("", ", axis=[-1, 0]", ", axis=1, keepdims=True")
    ),
    *(
        ("R.matmul(x, y)", shapes)
        for shapes in ("n,3 3,m", "m m", "3 n,3,m", "n,m,3 3", "n,m,3 3,2", "n,1,2,3 4,3,m")
    ),
    ("R.acosh(R.exp(x))", "n"),
    ("R.log_add_exp(x, x)", "n"),
    ("R.nn.softplus(x, beta=2000.0)", "n,3"),
    ("R.clip(x, 0.3, 0.6)", "n,m"),
    ("R.ewise_fma(x, y, z)", "n,3 n,3 n,3"),
    ("R.where(x > y, x, z)", "n,3 3 n,1"),
    ("R.nn.prelu(x - y, z)", "n,3,2 n,3,2 3"),
    ("R.nn.dropout(x)[0]", "n,3"),
    ("R.full_like(x, y)", "n,3 ,"),
    ("R.full((n, 2), y)", "n ,"),
    ("R.reshape(x, (m, n))", "n,m"),
    ("R.squeeze(R.expand_dims(x, [0, -1]), 0)", "n,3"),
    ("R.permute_dims(x, [1, -1, 0])", "n,3,m"),
    ("R.broadcast_to(x, (2, n, 3))", "n,1"),
    ("R.collapse_sum_like(x, y)", "2,n,3 n,1"),
    ("R.flip(x, 1)", "n,m"),
    ("R.repeat(x, 2, axis=0)", "n,3"),
    ("R.repeat(x, 2)", "n,3"),
    ("R.tile(x, [2, 1, 3])", "n,2"),
    ("R.concat((x, y, x), axis=-1)", "2,n 2,m"),
    ("R.stack((x, y), axis=1)", "n,3 n,3"),
    ("R.split(x, [1, 3], axis=1)[1]", "n,4"),
    ("R.strided_slice(x, [1, 0], [-1, 1], [0, 9], [-2, 1])", "n,m"),
    ("R.nn.pad(x, [1, 0, 2, 1])", "n,m"),
    ("R.nn.pad(x, [0, 0, 2, 1], 'reflect')", "n,m"),
    (f"R.take(x, {PICKS}, axis=1)", "n,m"),
    (f"R.gather_elements(x, {PICKS}, axis=1)", "2,m"),
    ("R.cumsum(x, axis=1, exclusive=True)", "n,m"),
    ("R.nn.layer_norm(x, y, z, axes=[-1])", "n,m m m"),
    ("R.nn.layer_norm(x, y, z, axes=[0, 2], center=False)", "n,2,3 n,3 n,3"),
    ("R.nn.group_norm(x, y, z, 2, 1, [2])", "n,4,m 4 4"),
    ("R.nn.group_norm(x, y, z, 2, -1, [1], scale=False)", "n,m,4 4 4"),
    ("R.nn.instance_norm(x, y, z, 1, [2, 3])", "2,n,m,2 n n"),
    ("R.relaxc.place(x, [1, -1], (n + 2, m), R.const(1, 'float64'))", "n,m"),
    ("R.nn.rms_norm(x, y)", "n,m m"),
    ("R.nn.batch_norm(x, y, z, y, z, axis=1)[0]", "n,3,2 3 3"),
    ("R.nn.batch_norm(x, y, z, y, z, axis=1)[2]", "n,3,2 3 3"),
    ("R.nn.batch_norm(x, y, z, y, z, axis=1, training=False)[0]", "n,3,2 3 3"),
    ("R.nn.attention(x, y, z)", "n,2,2,3 n,m,2,3 n,m,2,2"),
    ("R.nn.cross_entropy_with_logits(x, y)", "n,m n,m"),
    (f"R.nn.nll_loss(x, {PICKS})", "2,m,2"),
    ("R.nn.conv1d(x, y, strides=2, padding=[2, 1], dilation=2)", "n,2,m 3,2,2"),
    ("R.nn.conv2d(x, y, strides=[2, 1], padding=1, groups=2)", "n,4,4,m 2,2,3,2"),
    ("R.nn.conv2d(x, y, strides=3, data_layout='NHWC', kernel_layout='HWIO')", "n,m,4,2 2,2,2,3"),
    ("R.nn.conv3d(x, y, padding=1)", "n,1,2,2,2 2,1,2,1,2"),
    ("R.nn.conv1d_transpose(x, y, strides=2, padding=1, output_padding=1)", "n,2,m 2,3,3"),
    ("R.nn.conv2d_transpose(x, y, strides=2, dilation=2, groups=2)", "n,4,2,3 4,1,2,2"),
    ("R.nn.max_pool2d(x, 3, strides=2, padding=1)", "n,2,m,4"),
    ("R.nn.avg_pool2d(x, 2, strides=2, ceil_mode=True)", "n,2,m,4"),
    ("R.nn.adaptive_avg_pool2d(x, [1, 2])", "n,2,m,4"),
    ("R.nn.adaptive_avg_pool2d(x, [2, 3])", "n,2,m,4"),
    ("R.nn.adaptive_avg_pool1d(x, 3, layout='WNC')", "m,n,2"),
    ("R.nn.max_pool1d(x, 3, strides=2, padding=1)", "n,2,m"),
    ("R.nn.avg_pool1d(x, 3, strides=2, padding=1)", "n,2,m"),
    ("R.nn.max_pool3d(x, 2, layout='NDHWC')", "n,3,m,2,2"),
    ("R.nn.avg_pool3d(x, 2, strides=2, ceil_mode=True)", "n,1,3,m,2"),
    ("R.image.resize2d(x, (2 * m, 3))", "n,2,m,4"),
    ("R.image.resize2d(x, (3, 7), method='nearest_neighbor', layout='NHWC')", "n,m,3,2"),
    ("R.image.resize2d(x, (7, 2), method='cubic', cubic_exclude=1)", "1,n,m,3"),
    (
        "R.image.resize2d(x, (4, 3), [-0.3, 0.2, 0.9, 1.4], extrapolation_value=2.0, "
        "coordinate_transformation_mode='tf_crop_and_resize')",
        "1,n,m,3",
    ),
    ("R.image.resize3d(x, (3, 2, 4), coordinate_transformation_mode='align_corners')", "n,1,2,m,2"),
    ("R.einsum((x, y), 'ij,kj')", "n,3 m,3"),
    ("R.einsum((x, y, z), '...ij,...jk,l->...ki')", "n,1,2,3 m,3,2 4"),
    ("R.einsum((x, y), 'iij,j->j')", "m,m,n 1"),
    ("R.einsum((x, x), 'ij,ik->')", "n,m"),
    (f"R.take(x, {PICKS} + {PICKS}, axis=0, mode='wrap')", "n,m"),
    (f"R.gather_nd(x, {PICKS})", "n,m,3"),
    (f"R.gather_nd(x, {PICKS}, batch_dims=1)", "2,n,m,3"),
    (f"R.index_tensor(x, ({PICKS}, {PICKS}))", "n,m,3"),
    *(
        (f"R.{call}, reduction='{how}')", shapes)
        for how in ("update", "add")
        for call, shapes in [
            (f"scatter_elements(x, {PICKS}, y, axis=1", "2,m 2,2"),
            (f"scatter_nd(x, R.reshape({PICKS}, (4, 1)), y", "m,n 4,n"),
        ]
    ),
    *((f"R.index_put(x, ({PICKS},), y, {adds})", "m,n 2,n") for adds in (False, True)),
    ("R.slice_scatter(x, y, 1, 4, 2, axis=1)", "n,4 n,2"),
    ("R.grad.end_checkpoint(R.sin(R.exp(R.grad.start_checkpoint(x)))) * x", "n,3"),
]


def module_for(expression, shapes, symbolic=True):
    """The sine gives each element of the expression an adjoint of its own."""
    dims = [[word for word in shape.split(",") if word] for shape in shapes.split()]
    if not symbolic:
        dims = [[SIZES.get(word, word) for word in shape] for shape in dims]
    spelled = [[word if word in SIZES else int(word) for word in shape] for shape in dims]
    params = ", ".join(
        f"{x}: R.Tensor({tuple(s)}, 'float64')" for x, s in zip("xyz", spelled, strict=False)
    )
    if not symbolic:
        expression = re.sub(r"\b[nm]\b", lambda name: str(SIZES[name[0]]), expression)
    symbols = [f"{name} = T.int64()" for name in SIZES if symbolic and name in shapes]
    module = relaxc.parse(f"""
@I.ir_module
class Module:
    @R.function
    def main({params}):
        {(chr(10) + " " * 8).join(symbols)}
        with R.dataflow():
            loss = R.sum(R.sin({expression}))
            R.output(loss)
        return loss
""")
    chance = np.random.default_rng(0)
    return module, [chance.uniform(0.1, 0.9, [SIZES.get(n, n) for n in s]) for s in spelled]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("expression, shapes", CASES)
def test_rule_matches_finite_differences(expression, shapes, symbolic):
    module, inputs = module_for(expression, shapes, symbolic)
    model = relaxc.interpret(transform.Gradient("main")(module))
    loss, gradients = model["main_adjoint"](*inputs)
    np.testing.assert_allclose(loss, model["main"](*inputs), rtol=1e-12)
    chance, step = np.random.default_rng(1), 1e-6
    for at, (x, gradient) in enumerate(zip(inputs, gradients, strict=True)):
        assert gradient.shape == x.shape
        for _ in range(2):
            direction = chance.normal(size=x.shape)
            ahead, behind = (
                model["main"](*inputs[:at], np.asarray(x + h * direction), *inputs[at + 1 :])
                for h in (step, -step)
            )
            slope = (ahead - behind) / (2 * step)
            np.testing.assert_allclose(np.sum(gradient * direction), slope, rtol=1e-5, atol=1e-7)


def test_an_operator_with_no_rule_is_refused_only_on_the_path():
    module, (x, y) = module_for("x * R.cumprod(y, 0)", "n n")
    with pytest.raises(relaxc.Error, match=r"R\.cumprod: this operator has no gradient rule"):
        transform.Gradient("main")(module)
    _, (gradient,) = relaxc.interpret(transform.Gradient("main", "x")(module))["main_adjoint"](x, y)
    np.testing.assert_allclose(gradient, np.cos(x * y.cumprod()) * y.cumprod())


def test_a_product_with_zeros_has_a_gradient():
    module, _ = module_for("R.prod(x, axis=1)", "n,3")
    x = np.array([[2.0, 0, 3], [0, 5, 0]])
    _, (gradient,) = relaxc.interpret(transform.Gradient("main")(module))["main_adjoint"](x)
    np.testing.assert_array_equal(gradient, [[0, 6, 0], [0, 0, 0]])


def test_a_gradient_passes_through_a_conversion():
    module, (x,) = module_for("R.astype(x, 'float32')", "n,3")
    _, (gradient,) = relaxc.interpret(transform.Gradient("main")(module))["main_adjoint"](x)
    assert gradient.dtype == x.dtype
    np.testing.assert_allclose(gradient, np.cos(x), rtol=1e-6)


def test_no_grad_stops_a_gradient():
    module, (x,) = module_for("x * R.grad.no_grad(x)", "n")
    _, (gradient,) = relaxc.interpret(transform.Gradient("main")(module))["main_adjoint"](x)
    np.testing.assert_allclose(gradient, np.cos(x * x) * x)


@pytest.mark.parametrize("expression, shapes", [case for case in CASES if "_norm" in case[0]])
def test_decomposing_for_training_keeps_the_meaning(expression, shapes):
    module, inputs = module_for(expression, shapes)
    decomposed = transform.DecomposeOpsForTraining()(module)
    assert "batch_norm" not in decomposed.script()
    before, after = (relaxc.interpret(each)["main"](*inputs) for each in (module, decomposed))
    np.testing.assert_allclose(after, before, rtol=1e-9)


def test_a_built_training_step_matches_numpy():
    from relaxc import tvm
    from relaxc.tvm.relax import TensorType, VirtualMachine, training

    backbone = tvm.script.from_source("""
@I.ir_module
class Module:
    I.module_attrs({"param_num": 2, "state_num": 0})
    @R.function
    def backbone(x: R.Tensor(("n", 6), "float32"), w: R.Tensor((6, 3), "float32"),
                 b: R.Tensor((3,), "float32")):
        with R.dataflow():
            y = R.tanh(R.matmul(x, w) + b)
            R.output(y)
        return y
""")
    rows = TensorType((tvm.tirx.Var("rows", "int64"), 3), "float32")
    setup = training.SetupTrainer(training.loss.MSELoss(), training.optimizer.SGD(0.5), [rows] * 2)
    module = setup(backbone)
    trainer = training.Trainer(module, VirtualMachine(tvm.compile(module), tvm.cpu()), tvm.cpu())
    chance = np.random.default_rng(0)
    w, b = np.zeros((6, 3)), np.zeros(3)
    for batch in (4, 9, 1):
        x, wanted = (chance.normal(size=(batch, n)).astype("float32") for n in (6, 3))
        y = np.tanh(x @ w + b)
        loss = trainer.update(x, wanted).numpy()
        np.testing.assert_allclose(loss, np.mean((y - wanted) ** 2), rtol=1e-5)
        slope = 2 * (y - wanted) / y.size * (1 - y * y)
        w, b = w - 0.5 * x.T @ slope, b - 0.5 * slope.sum(0)
    np.testing.assert_allclose(trainer.export_params()["w"].numpy(), w, atol=1e-6)


def test_the_example_learns_digits(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "train_digits.py"
    said = subprocess.check_output(
        [sys.executable, script, "--steps=800", "-o", tmp_path], text=True
    )
    assert float(re.search(r"([\d.]+)%", said)[1]) > 85
    model = relaxc.interpret(relaxc.load(tmp_path / "digits.onnx"))
    assert model["main"](np.load(tmp_path / "seven.npy"))[0] == 7
