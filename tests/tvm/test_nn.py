"""`relax.frontend.nn`: models traced, built and compared with NumPy."""

import numpy as np
import pytest

from relaxc import tvm
from relaxc.tvm import relax, te
from relaxc.tvm.relax.frontend import nn
from relaxc.tvm.relax.frontend.nn import op, spec

RANDOM = np.random.default_rng(0)


def random(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def filled(model):
    weights = {name: random(*each.shape) for name, each in model.named_parameters()}
    model.load_state_dict(weights)
    return weights


def run(function, *arrays, model=None):
    """Builds a function of tensors, whose first dimensions are symbolic, and calls it."""
    holder = nn.Module()
    holder.model, holder.main = model, lambda xs: function(*xs)
    specs = [spec.Tensor([f"n{len(x)}", *x.shape[1:]], x.dtype.name) for x in arrays]
    return holder.jit({"main": {"xs": specs}}, out_format="numpy")["main"](arrays)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


class Block(nn.Module):
    def __init__(self):
        self.linear = nn.Linear(4, 4)

    def forward(self, x, gain=1.0):
        return op.relu(self.linear(x)) * gain


@pytest.mark.parametrize("mode", ["plain", "packed"])
@pytest.mark.parametrize("subroutines", [False, True])
def test_a_model_takes_its_weights_in_each_mode(mode, subroutines):
    class Model(nn.Module):
        def __init__(self):
            self.blocks = nn.ModuleList(Block() for _ in range(3))

        def forward(self, x):
            return self.blocks[2](self.blocks[1](self.blocks[0](x)), gain=2.0)

    model = Model()
    for block in model.blocks:
        block.define_subroutine = subroutines
    weights, x = filled(model), random(5, 4)
    methods = {"forward": {"x": spec.Tensor(["n", 4], "float32"), "$": {"param_mode": mode}}}
    module, named = model.export_tvm(methods)
    assert [name for name, _ in named][:2] == ["blocks.0.linear.weight", "blocks.0.linear.bias"]
    assert len(module["forward"].params) == (7 if mode == "plain" else 2)
    assert len(module.functions) == (3 if subroutines else 1)  # the last block has another gain
    actual = model.jit(methods, out_format="numpy")["forward"](x)
    for at in range(3):
        x = x @ weights[f"blocks.{at}.linear.weight"].T + weights[f"blocks.{at}.linear.bias"]
        x = np.maximum(x, 0)
    close(actual, 2 * x)


@pytest.mark.parametrize("mode", ["plain", "packed"])
def test_a_cache_grows_between_calls_and_debugging_sees_it(mode):
    class Model(nn.Module):
        def __init__(self):
            self.cache = nn.KVCache(2, [3])

        def step(self, x, total):
            self.cache.append(x)
            op.debug_func("test_nn.note", total, 0.1, "text")
            return self.cache.view(total)

    notes = []
    tvm.register_global_func("test_nn.note", lambda *args: notes.append(args), override=True)
    arguments = {"x": spec.Tensor(["n", 3], "float32"), "total": int, "$": {"effect_mode": mode}}
    step = Model().jit({"step": arguments}, out_format="numpy", debug=True)["step"]
    rows = random(9, 3)
    for start, end in [(0, 1), (1, 3), (3, 9)]:
        np.testing.assert_array_equal(step(rows[start:end], end), rows[:end])
    assert [note[1:] for note in notes] == [(end, 0.1, "text") for end in (1, 3, 9)]
    assert notes[0][0].startswith(__file__)
    with pytest.raises(ValueError, match="the cache holds"):
        step(rows, 4)


def test_equal_caches_are_distinct_and_a_view_keeps_its_place():
    model = nn.Module()
    model.keys, model.values = nn.KVCache(4, [3]), nn.KVCache(4, [3])

    def step(x):
        model.keys.append(x)
        model.values.append(-x)
        before = model.keys.view(2)
        model.keys.append(x + 1)
        return before * 2, model.keys.view(4), model.values.view(2)

    x = random(2, 3)
    results = run(step, x, model=model)
    for actual, expected in zip(results, [2 * x, np.vstack([x, x + 1]), -x], strict=True):
        close(actual, expected)


def test_a_subroutine_is_told_the_symbols_that_its_tensors_do_not_define():
    block = Block()
    block.define_subroutine = True
    weights, x = filled(block), random(3, 4)
    once = np.maximum(x @ weights["linear.weight"].T + weights["linear.bias"], 0)
    close(run(lambda x: block(op.concat([x, x], 0)), x, model=block), np.vstack([once, once]))


def test_operators():
    x, y = random(3, 4), random(3, 4)
    cases = [
        (lambda x, y: 1 - x / 2 + 3 / (y * y + 1), 1 - x / 2 + 3 / (y * y + 1)),
        (lambda x, y: np.float32(2) * -x @ y.permute_dims(), -2 * x @ y.T),
        (lambda x, y: op.where(x > y, x, y.minimum(0)), np.where(x > y, x, np.minimum(y, 0))),
        (lambda x, y: op.concat(op.chunk(x, 2, dim=1)[::-1], dim=1), np.roll(x, 2, 1)),
        (lambda x, y: op.squeeze(op.max(x, axis=1, keepdims=True)), x.max(1)),
        (lambda x, y: op.layer_norm(x, 4), standard(x, 1)),
        (lambda x, y: op.full(x.shape, 2) + op.arange(4), np.full((3, 4), 2) + np.arange(4)),
        (lambda x, y: op.tensor_expr_op(lambda a: te.compute(a.shape, lambda i, j: a[i, 3 - j]), "flip", [x]), x[:, ::-1]),
        (lambda x, y: op.tensor_expr_op(lambda a: 1 - a / 4, "shift", [x]), 1 - x / 4),
        (lambda x, y: op.tensor_expr_op(lambda a: a / 2, "halve", [op.arange(-3, 3, dtype="int32")]), np.trunc(np.arange(-3, 3) / 2)),
        (lambda x, y: op.interpolate(x.reshape(1, 1, -1, 4), scale_factor=[1, 0.5]), x[None, None, :, ::2]),
    ]  # fmt: skip
    results = run(lambda x, y: [case(x, y) for case, _ in cases], x, y)
    for actual, (_, expected) in zip(results, cases, strict=True):
        close(actual, expected)


def test_layers():
    layers = nn.ModuleDict(
        {
            "conv": nn.Conv3D(4, 2, 1, groups=2),
            "norm": nn.GroupNorm(2, 4, affine=False),
            "table": nn.Embedding(5, 3),
            "times": nn.Timesteps(5),
            "attend": nn.Attention(4, heads=1, dim_head=4, out_bias=False, scale_qk=False),
        }
    )
    w, x, ids = filled(layers), random(2, 4, 4), np.array([[4, 0], [1, 1]], "int32")

    def apply(x, ids):
        inputs = x.reshape(-1, 4, 4, 1, 1), x, ids, ids.reshape(-1), x
        return [layer(each) for layer, each in zip(layers, inputs, strict=True)]

    conv, norm, table, times, attended = run(apply, x, ids, model=layers)
    grouped = np.einsum("ngcd,gc->ngd", x.reshape(2, 2, 2, 4), w["conv.weight"].reshape(2, 2))
    close(conv[..., 0, 0], grouped + w["conv.bias"][:, None])
    close(norm, standard(x.reshape(2, 2, 8), 2).reshape(x.shape))
    close(table, w["table.weight"][ids])
    angles = ids.reshape(-1, 1) * np.array([1, 1e-4])
    close(times, np.hstack([np.sin(angles), np.cos(angles), np.zeros((4, 1))]))
    q, k, v = (x @ w[f"attend.to_{each}.weight"].T for each in "qkv")
    scores = np.exp((q @ k.transpose(0, 2, 1)).astype("float64"))
    close(attended, scores / scores.sum(2, keepdims=True) @ v @ w["attend.to_out.0.weight"].T)


def test_sampling_keeps_to_the_nucleus():
    prob = np.array([[0.1, 0.5, 0.4], [0.3, 0.2, 0.5], [0.2, 0.7, 0.1]], "float32")
    top_p, top_k = np.array([[0.6], [1], [0]], "float32"), np.array([[3], [2], [3]])

    def sample(prob, top_p, top_k, uniform):
        ordered, order = op.sort(prob, descending=True), op.argsort(prob, descending=True)
        return (
            op.renormalize_top_p_top_k_prob(prob, ordered, top_p, top_k),
            op.sample_top_p_top_k_from_sorted_prob(ordered, order, top_p, top_k, uniform),
        )

    kept, drawn = run(sample, prob, top_p, top_k, np.array([[1], [0.6], [0.9]], "float32"))
    close(kept, [[0, 5 / 9, 4 / 9], [3 / 8, 0, 5 / 8], [0, 1, 0]])
    assert drawn.tolist() == [[2], [2], [1]]


def test_kernels_and_external_functions():
    data = te.placeholder((3, 4))
    kernel = te.create_prim_func([data, te.compute((3, 4), lambda i, j: data[i, j] + 1)])

    @tvm.register_global_func("test_nn.scale", override=True)
    def scale(x, factor, out):
        out.copyfrom(x.numpy() * factor)

    class Model(nn.Module):
        def forward(self, x):
            x = op.tensor_ir_op(kernel.without_attr("global_symbol"), "add_one", x, out=x)
            return op.extern("test_nn.scale", [x, 0.5], out=x)

    module, _ = Model().export_tvm({"forward": {"x": spec.Tensor([3, 4], "float32")}})
    x = random(3, 4)
    close(relax.VirtualMachine(tvm.compile(module), tvm.cpu())["forward"](x).numpy(), (x + 1) / 2)


def test_a_mutator_replaces_children_by_name():
    class Halve(nn.Mutator):
        def visit_param(self, name, node):
            return nn.Parameter(node.shape, "float16") if name == "a.0.linear.bias" else node

    model = Halve().visit("", nn.ModuleDict({"a": nn.ModuleList([Block(), Block()])}))
    assert [each.dtype[5:] for each in model.parameters()] == ["32", "16", "32", "32"]
    model.to("float64")
    assert {each.dtype for each in model.parameters()} == {"float64"}


def test_mistakes_are_named():
    x = spec.Tensor([1, 4], "float32")
    for mistake, message in [
        (lambda: Block().export_tvm({"forward": {"y": x}}), "does not fit forward"),
        (lambda: Block().export_tvm({"forward": {"x": 3}}), "the spec of 'x'"),
        (lambda: Block().export_tvm({"forward": {"x": spec.Tensor([1, 3], "float32")}}), "matmul"),
        (lambda: Block().jit({"forward": {"x": x}}, out_format="numpy"), "linear.weight"),
        (lambda: setattr(Block().linear.bias, "data", random(3)), "does not fit"),
        (lambda: op.relu(nn.Parameter([2])), "export_tvm"),
        (lambda: run(op.print_, random(1)), "debug=True"),
        (lambda: run(lambda x: x.astype("int32") * 0.5, random(1)), "0.5 is no int32"),
        (lambda: run(lambda x: None, random(1)), "must return tensors"),
    ]:
        with pytest.raises(tvm.TVMError, match=message):
            mistake()
