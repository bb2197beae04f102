"""Random functions that update two tensors, read their old and new values, and return some of each."""

import random

import numpy as np

# Over tensors x and y of R rows and C columns, and `row`, which has one.
STEPS = [
    "R.slice_scatter({x}, row, {at}, {at} + 1, 1, 0)",
    "R.slice_scatter({x}, R.strided_slice({y}, [0], [0], [1]), {at}, {at} + 1, 1, 0)",
    "R.scatter_nd({x}, R.const([[{at}]], 'int64'), row, 'add')",
    "R.scatter_elements({x}, R.const([[{at}] * {C}], 'int64'), row)",
    "R.subtract({x}, row)",
    "R.add({x}, {y})",
    "R.maximum({x}, R.flip({y}, 0))",
    "R.subtract({x}, R.max({y}, 0, keepdims=True))",
    "R.reshape(R.reshape({x}, [-1]), R.shape_of({y}))",
    "R.add({x}, R.matmul(R.nn.softmax(R.matmul(row, R.permute_dims({y}))), {x}))",
]


class State:
    def __init__(self, seed):
        self.name, pick = f"u{seed}", random.Random(seed).choice
        self.data = np.random.default_rng(seed)
        self.rows, self.columns = pick([2, 3, 9, 40]), pick([2, 8, 13, 32])
        self.dims = pick([self.rows, "n"]), self.columns
        names, self.lines = ["a", "b"], []
        for step in range(pick([1, 1, 2, 3, 4])):
            value = pick(STEPS).format(
                x=pick(names), y=pick(names), at=pick([0, 1]), C=self.columns
            )
            self.lines.append(f"v{step} = {value}")
            names.append(f"v{step}")
        self.result = f"({names[-1]}, {pick(names)}, {pick(names[2:])})"

    def text(self):
        tensor = f'R.Tensor({self.dims}, "float32")'
        return (
            f"    @R.function\n    def {self.name}(a: {tensor}, b: {tensor}, "
            f'row: R.Tensor((1, {self.columns}), "float32")):\n'
            + "".join(f"        {line}\n" for line in [*self.lines, f"return {self.result}"])
        )

    def calls(self):
        shapes = [(self.rows, self.columns)] * 2 + [(1, self.columns)]
        yield self.name, [self.data.standard_normal(shape).astype("float32") for shape in shapes]
