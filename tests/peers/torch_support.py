"""What the tests of the PyTorch front end share."""

import torch
from torch.utils._pytree import tree_leaves

from relaxc.torch.table import as_array

# Of the largest element. The 16-bit types get two units in their last place.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def export(model, args, dynamic=None):
    if not isinstance(model, torch.nn.Module):
        model, dynamic = Function(model), dynamic and (tuple(dynamic),)
    with torch.no_grad():
        return torch.export.export(model, tuple(args), dynamic_shapes=dynamic)


def run(main, args):
    def as_tensor(array):
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.astype("float32")).bfloat16()
        return torch.from_numpy(array)

    results = main(*(as_array(x) if isinstance(x, torch.Tensor) else x for x in args))
    return [as_tensor(y) for y in tree_leaves(results)]


def assert_matches(got, wanted):
    for at, (a, b) in enumerate(zip(tree_leaves(got), tree_leaves(wanted), strict=True)):
        b = torch.as_tensor(b).detach()
        finite = b[b.isfinite()].abs() if b.is_floating_point() else b.new_zeros(0)
        bound = TOLERANCES.get(b.dtype, 1e-4) * float(finite.max()) if finite.numel() else 0
        torch.testing.assert_close(
            torch.as_tensor(a),
            b,
            rtol=0,
            atol=bound,
            equal_nan=True,
            msg=lambda text, at=at: f"output {at}: {text}",
        )
