"""The back end of `torch.compile`: it must give what eager PyTorch gives, whatever the caller does."""

import copy
import warnings

import pytest
import torch
from torch import nn
from torch_support import assert_matches

import relaxc
from relaxc.torch import compiled_graph


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """The modules that are built. Falling back is an error, unless a test expects it."""
    modules = []

    def build(module, **options):
        modules.append(module)
        return relaxc.build(module, **options)

    torch.compiler.reset()
    monkeypatch.setattr(compiled_graph, "build", build)
    monkeypatch.setattr(compiled_graph, "_warned", set())
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "relaxc leaves")
        yield modules


def compiled(function, **options):
    return torch.compile(function, backend="relaxc", **options)


def through_data(layer):
    layer.weight.data[-1, -1] += 1


def replace(layer):
    layer.weight = nn.Parameter(torch.randn_like(layer.weight))


def replace_data(layer):
    layer.weight.data = torch.randn_like(layer.weight)


@pytest.mark.parametrize("change", [through_data, replace, replace_data])
def test_weights_are_constants_but_never_stale(builds, change):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(layer)
    for _ in range(4):
        assert_matches([fast(x), fast(x)], [layer(x)] * 2)
        change(layer)
    assert [len(module["main"].params) for module in builds] == [1, 1, 2]


def test_weights_that_are_only_looked_at_cause_no_build(builds):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(layer)
    fast(x)
    shared = layer.weight.detach().numpy()
    assert_matches(fast(x), layer(x))
    assert len(builds) == 1
    shared *= 2
    assert_matches(fast(x), layer(x))
    layer.weight[-1, -1] = 5
    assert_matches(fast(x), layer(x))


def test_mutation_aliases_and_strides(builds):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x):
            x[0].mul_(2)
            y = self.norm(x)
            return y, y.T, x[1], (x.T + 1)

    model, x = Model(), torch.randn(4, 3)
    twin, other = copy.deepcopy(model), x.clone()
    fast = compiled(model)
    for _ in range(3):
        got, wanted = fast(x), twin(other)
        assert_matches([got, x, model.state_dict()], [wanted, other, twin.state_dict()])
    assert [y.stride() for y in got] == [y.stride() for y in wanted]
    assert got[0].data_ptr() == got[1].data_ptr() and got[2].data_ptr() == x[1].data_ptr()
    assert len(builds) == 1


def test_a_negation_that_pytorch_has_put_off():
    x = torch.randn(3, dtype=torch.complex64).conj().imag
    assert x.is_neg()
    assert_matches(compiled(lambda x: x + 1)(x), x + 1)
    script = "@R.function\ndef main(x: R.Tensor((3,), 'float32')):\n    return R.add(x, x)"
    assert relaxc.interpret(relaxc.parse(script))["main"](x).tolist() == (x + x).tolist()


def test_sizes_and_numbers_that_vary(builds):
    def function(x, shift, factor):
        return x.reshape(-1).softmax(0) * factor + shift, x.shape[0] + 1

    fast = compiled(function, dynamic=True)
    for args in [(torch.randn(3, 5), 4, 0.5), (torch.randn(7, 2).T, -3, 1.5)]:
        assert_matches(fast(*args), function(*args))
    assert builds


def test_unsupported_operators_are_left_to_pytorch_with_one_warning(builds):
    layer = nn.Linear(4, 4)

    def function(x):
        y = torch.lgamma(layer(x).T).T.reshape(-1)
        return torch.fft.rfft(y + torch.rand(y.shape)).abs() + 1

    fast = compiled(function, dynamic=True)
    with pytest.warns(UserWarning, match=r"(?s)aten.lgamma.*torch.lgamma\(layer.*_fft_r2c") as seen:
        for x in (torch.randn(2, 4), torch.randn(3, 4)):
            torch.manual_seed(0)
            got = fast(x)
            torch.manual_seed(0)
            assert_matches(got, function(x))
    assert len(seen) == 1 and "matmul" in builds[0].script()


def test_a_call_that_needs_gradients_is_left_to_pytorch(builds):
    layer, x = nn.Linear(4, 2), torch.randn(3, 4)
    fast = compiled(layer)
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs gradients"):
        got, wanted = (
            torch.autograd.grad(f(x).square().sum(), layer.weight) for f in (fast, layer)
        )
    assert_matches(got, wanted)
    assert not builds
    with torch.inference_mode():
        assert_matches(fast(x), layer(x))
    assert len(builds) == 1


def test_branches_and_autocast():
    layer = nn.Linear(4, 4)

    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = layer(x)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [y])

    fast, x = compiled(function, fullgraph=True), torch.rand(2, 4)
    assert_matches([fast(x), fast(-x)], [function(x), function(-x)])


@pytest.mark.full
@pytest.mark.parametrize("norm_first, activation", [(False, "relu"), (True, "gelu")])
def test_the_fused_encoder_layer(builds, norm_first, activation):
    options = {"activation": activation, "norm_first": norm_first, "batch_first": True}
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, **options).eval(), torch.randn(2, 3, 8)
    padding = torch.tensor([[False, False, True], [False] * 3])
    masks = [torch.ones(3, 3).triu(1).bool() if norm_first else None, padding]
    assert_matches(compiled(layer)(x, *masks), layer(x, *masks))
    assert "matmul" in builds[0].script()


def test_options_reach_the_build():
    layer, x = nn.Linear(256, 64), torch.randn(4, 256)
    error = (compiled(layer, options={"quantize": "int8"})(x) - layer(x)).abs().max()
    assert 1e-4 < error < 0.05
    with pytest.raises(relaxc.Error, match="no-such-flag"):
        compiled(layer, options={"no_such_flag": True})(x)
