"""Random functions that sum hundreds of thousands of values, and NumPy's results in float64.

The values are alike and of one sign, so the errors of a running float32 total do not cancel.
"""

import math
import random

import numpy as np


def softmax(x, axis, keepdims):
    powers = np.exp(x - x.max())
    return powers / powers.sum(axis[-1], keepdims=True)


# A function of x and the axes, in Relax and in NumPy.
FORMS = [
    ("R.sum(x, {axes}, keepdims={keep})", np.sum),
    ("R.mean(x, {axes}, keepdims={keep})", np.mean),
    ("R.sum(R.multiply(x, x), {axes}, keepdims={keep})", lambda x, **at: np.sum(x * x, **at)),
    ("R.sqrt(R.mean(R.abs(x), {axes}, keepdims={keep}))", lambda x, **at: np.mean(x, **at) ** 0.5),
    (
        "R.divide(x, R.sum(x, {axes}, keepdims=True))",
        lambda x, axis, keepdims: x / x.sum(axis, keepdims=True),
    ),
    ("R.nn.softmax(x, {last})", softmax),
]
# Where the summed axes (*) lie among the others.
LAYOUTS = ["*", "*", ".*", "*.", ".*.", "**", ".**", "**.", ".**.", "*.*"]
MOST_ELEMENTS = 2_000_000


class Sum:
    def __init__(self, seed):
        self.name, pick = f"s{seed}", random.Random(seed).choice
        self.data, layout = np.random.default_rng(seed), pick(LAYOUTS)
        self.axes = tuple(at for at, mark in enumerate(layout) if mark == "*")
        self.shape = [
            pick([1, 2, 3, 4] if "." in layout[1:-1] else [1, 2, 3, 8, 17]) for _ in layout
        ]
        kept = math.prod(size for at, size in enumerate(self.shape) if at not in self.axes)
        terms = min(pick([100_000, 262_144, 500_009, 1_000_000]), MOST_ELEMENTS // kept)
        for axis in self.axes:
            self.shape[axis] = pick([3, 64, 509]) if axis != self.axes[-1] else terms
            terms //= self.shape[axis]
        if pick([False, True]):
            self.shape[self.axes[0]], self.shape[self.axes[-1]] = (
                self.shape[self.axes[-1]],
                self.shape[self.axes[0]],
            )
        self.dims = tuple(pick([size, size, f"n{at}"]) for at, size in enumerate(self.shape))
        (self.form, self.function), self.keep = pick(FORMS), pick([False, True])
        self.level, self.spread = pick([0.1, 0.7, 1.3, 57.3]), pick([0, 0, 1e-3, 0.5])

    def text(self):
        value = self.form.format(axes=list(self.axes), last=self.axes[-1], keep=self.keep)
        return (
            f'    @R.function\n    def {self.name}(x: R.Tensor({self.dims}, "float32")):\n'
            f"        return {value}\n"
        )

    def calls(self):
        noise = self.data.random(self.shape, "float32") * np.float32(self.spread)
        yield self.name, [np.float32(self.level) * (1 + noise)]

    def expected(self, x):
        return np.float32(self.function(np.float64(x), axis=self.axes, keepdims=self.keep))
