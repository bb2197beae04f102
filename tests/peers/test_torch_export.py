"""`relaxc.from_torch` and TVM's spelling of it: signatures, sizes, branches, state and refusals."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch_support import assert_matches, export, run

import relaxc
from relaxc.torch import UnsupportedOperators
from relaxc.tvm import relax
from relaxc.tvm.relax.frontend.torch import from_exported_program, from_fx


def interpreted(program):
    return relaxc.interpret(relaxc.from_torch(program))["main"]


def test_one_module_serves_all_sizes_in_range():
    table = torch.randn(8, 2)

    def function(x, twice):
        y = (x + table[: x.shape[1]] + twice[:, 1::2]).flatten(1) / x.shape[1]
        return y, torch.arange(y.shape[1]), x[:, -1], x.shape[0] * 2

    def inputs(batch, length):
        return torch.randn(batch, length, 2), torch.randn(batch, 2 * length, 2)

    batch, length = Dim("batch", max=5), Dim("length", max=7)
    main = interpreted(
        export(function, inputs(2, 3), [{0: batch, 1: length}, {0: batch, 1: 2 * length}])
    )
    for args in (inputs(1, 1), inputs(5, 7)):
        assert_matches(run(main, args), function(*args))
    with pytest.raises(relaxc.Error, match=r"exported for s\d+ <= 5"):
        run(main, inputs(6, 2))


@pytest.mark.full
def test_images_of_any_size():
    model = nn.Sequential(nn.Conv2d(2, 2, 3, 2, 1), nn.MaxPool2d(2), nn.Upsample(scale_factor=2))
    main = interpreted(
        export(model, [torch.randn(1, 2, 16, 20)], [{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}])
    )
    x = torch.randn(1, 2, 11, 9)
    assert_matches(run(main, [x]), model(x))


def test_branches_and_sizes_that_depend_on_data():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin() @ x.T, lambda x: (x @ x.T).relu(), [x])
        return y, x[x > 0] * 2

    x = torch.rand(3, 4) - 0.2
    main = relaxc.build(relaxc.from_torch(export(function, [x], [{0: Dim.DYNAMIC}])))["main"]
    for each in (x, -x[:2]):
        assert_matches(run(main, [each]), function(each))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("step", torch.full([3], 2.0), persistent=False)

    def forward(self, x):
        self.total += x * self.step
        x[0] = 0
        return self.total * 2


def test_what_is_changed_goes_in_and_comes_out():
    model, x = Counter(), torch.randn(3)
    program = export(Counter(), [x.clone()])
    model.total += 1
    got = run(interpreted(program), [x, model.total])
    assert_matches(got, [model(x), x, model.total])
    with pytest.warns(UserWarning, match="changes to .*total.* are dropped"):
        assert len(from_exported_program(program)["main"].params) == 1


def test_unsupported_operators_are_listed_together():
    class Model(nn.Module):
        def forward(self, x):
            y = torch.lgamma(x) + torch.lgamma(-x)
            return F.scaled_dot_product_attention(y, y, y.digamma(), dropout_p=0.5)

    with pytest.raises(UnsupportedOperators) as caught:
        relaxc.from_torch(export(Model(), [torch.randn(2, 2)]))
    head, lgamma, digamma, attention = str(caught.value).splitlines()
    assert head == "3 unsupported operators:"
    assert "aten.lgamma.default, 2 times" in lgamma and "y = torch.lgamma(x)" in lgamma
    assert f"{__file__}:" in digamma and "its dropout is random" in attention
    with pytest.raises(relaxc.Error, match="not a Model"):
        relaxc.from_torch(Model())


def test_options_of_tvm():
    model, x = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), torch.randn(2, 4)

    def as_tanh(node, importer):
        return importer.block_builder.emit(relax.op.tanh(importer.retrieve_args(node)[0]))

    module = from_exported_program(
        export(model, [x]),
        keep_params_as_input=True,
        custom_convert_map={"sigmoid.default": as_tanh},
    )
    module, params = relax.frontend.detach_params(module)
    assert module["main"].attrs["num_input"] == 1
    (y,) = relaxc.interpret(module)["main"](x, *(p.numpy() for p in params["main"]))
    assert_matches(y, model[0](x).tanh())

    module = from_fx(torch.fx.symbolic_trace(model), [((2, 4), "float32")])
    y = relaxc.interpret(module)["main"](x)
    assert isinstance(y, np.ndarray)
    assert_matches(y, model(x))


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/from-pytorch.md").read_text()
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    monkeypatch.chdir(tmp_path)
    runpy.run_path("page.py")
    assert relaxc.load_library("model.so")["main"](torch.randn(1, 8)).shape == (1, 4)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
        self.norm, self.project = nn.LayerNorm(64), nn.Linear(64, 192)
        self.mlp = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64))

    def forward(self, image, mask):
        x = self.stem(image).flatten(2).transpose(1, 2)
        q, k, v = (
            y.unflatten(2, (2, 32)).transpose(1, 2) for y in self.project(self.norm(x)).chunk(3, 2)
        )
        x = x + F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        return self.mlp(x)


def test_layers_get_the_schedules_that_they_get_through_onnx(tmp_path):
    def schedules(module):
        """The steps of the kernels that hold products or several nests, without their names."""

        def described(step):
            inner = [described(nest) for nest in step.get("nests", [])]
            return [step.get(key) for key in ("schedule", "tile", "epilogue", "panels")], inner

        kernels = module.explain(target="x86-64-v3")["kernels"]
        steps = [step for kernel in kernels for step in kernel["steps"]]
        return sorted(str(described(s)) for s in steps if s["schedule"] in ("product", "band"))

    model, args = Layers().eval(), (torch.randn(1, 32, 16, 16), torch.randn(1, 1, 256, 256))
    program = export(model, args)
    torch.onnx.export(program, f=tmp_path / "model.onnx", opset_version=23, verbose=False)
    ours = schedules(relaxc.from_torch(program))
    assert ours == schedules(relaxc.load(tmp_path / "model.onnx")) and len(ours) >= 5
