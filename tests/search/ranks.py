"""Random ONNX graphs in which a tensor's rank depends on the call.

Only the shapes of each run are followed, as plain tuples. A step that fits every run is kept.
"""

import numpy as np
from onnx import TensorProto, helper

from search.graphs import RUNS, UNARY, Graph, Value, need

MOST_RANK = 5


class Ranks(Graph):
    """Here a value's `shape` holds one shape for each run."""

    def __init__(self, seed):
        self.changes = 0
        super().__init__(seed, large=False)

    def first_shape(self):
        rank = self.pick(1, 2, 3)
        return tuple(tuple(self.pick(1, 1, 2, 3) for _ in range(RUNS)) for _ in range(rank))

    def input(self, shape):
        return Value(super().input(shape).name, tuple(zip(*shape, strict=True)))

    def given(self, arrays, dtype):
        """An input with another value in each run, and for a list another length."""
        name, arrays = self.name(), [np.array(each, dtype) for each in arrays]
        kind = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        self.inputs.append(
            helper.make_tensor_value_info(name, kind, [f"{name}_n"] * arrays[0].ndim)
        )
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = array
        return name

    def result(self, shapes, kind, *operands, **attributes):
        shapes = tuple(map(tuple, shapes))
        need(max(map(len, shapes)) <= MOST_RANK)
        return Value(self.node(kind, *operands, **attributes), shapes)

    def count_change(self):
        """The cases of a node multiply, and the reader limits them."""
        self.changes += 1
        need(self.changes <= 2)

    def subgraph(self, write, inputs=()):
        outer, self.nodes = self.nodes, []
        try:
            outputs = write()
        finally:
            nodes, self.nodes = self.nodes, outer
        ports = [helper.make_value_info(name, helper.TypeProto()) for name in outputs]
        return helper.make_graph(nodes, self.name(), list(inputs), ports)

    def branch(self, condition, shapes, *writers):
        then, otherwise = (self.subgraph(lambda w=w: [w()]) for w in writers)
        return self.result(shapes, "If", condition, then_branch=then, else_branch=otherwise)

    # ---- Steps after which the rank may differ between runs.

    def squeeze_all(self, x):
        self.count_change()
        return self.result([[n for n in s if n != 1] for s in x.shape], "Squeeze", x)

    def squeeze_if_one(self, x):
        """As PyTorch exports x.squeeze(axis)."""
        axis = self.pick(0, -1)
        # ONNX Runtime refuses a branch that it can tell to be impossible.
        need(all(x.shape) and any(s[axis] == 1 for s in x.shape))
        self.count_change()
        size = self.node("Gather", self.node("Shape", x), self.ints([axis]))
        return self.branch(
            self.node("Equal", size, self.ints([1])),
            [np.delete(s, axis).tolist() if s[axis] == 1 else s for s in x.shape],
            lambda: self.node("Squeeze", x, self.ints([axis])),
            lambda: self.node("Identity", x),
        )

    def branch_on_data(self, x):
        self.count_change()
        flags = [self.chance(0.5) for _ in x.shape]
        return self.branch(
            self.given(flags, bool),
            [(*s, 1) if flag else s for s, flag in zip(x.shape, flags, strict=True)],
            lambda: self.node("Unsqueeze", x, self.ints([-1])),
            lambda: self.node("Neg", x),
        )

    def reshape_by_list(self, x):
        self.count_change()
        shapes = [self.pick(s[::-1] or [1], [np.prod(s, dtype=int)], [1, *s]) for s in x.shape]
        return self.result(shapes, "Reshape", x, self.given(shapes, "int64"))

    def reduce_by_list(self, x):
        need(all(x.shape))
        self.count_change()
        axes = [self.random.sample(range(len(s)), self.pick(1, len(s))) for s in x.shape]
        shapes = [np.delete(s, each).tolist() for s, each in zip(x.shape, axes, strict=True)]
        return self.result(shapes, "ReduceSum", x, self.given(axes, "int64"), keepdims=0)

    def loop_that_adds_axes(self, x):
        self.count_change()
        counts = [self.pick(0, 1, 2) for _ in x.shape]
        turn, go, state = (self.name() for _ in range(3))
        kinds = (
            (turn, TensorProto.INT64, []),
            (go, TensorProto.BOOL, []),
            (state, TensorProto.FLOAT, None),
        )
        body = self.subgraph(
            lambda: [self.node("Identity", go), self.node("Unsqueeze", state, self.ints([0]))],
            [helper.make_tensor_value_info(*each) for each in kinds],
        )
        shapes = [(1,) * count + s for s, count in zip(x.shape, counts, strict=True)]
        return self.result(shapes, "Loop", self.given(counts, "int64"), "", x, body=body)

    # ---- Steps that take any rank.

    def elementwise(self, x):
        return self.result(x.shape, self.pick(*UNARY), x)

    def combine(self, x):
        y = self.pick(*self.values)
        pairs = list(zip(x.shape, y.shape, strict=True))
        need(
            all(
                1 in n or n[0] == n[1]
                for a, b in pairs
                for n in zip(a[::-1], b[::-1], strict=False)
            )
        )
        return self.result([np.broadcast_shapes(*p) for p in pairs], self.pick("Add", "Mul"), x, y)

    def reverse_axes(self, x):
        return self.result([s[::-1] for s in x.shape], "Transpose", x)

    def along_an_end(self, x):
        need(all(x.shape))
        return self.result(x.shape, "Softmax", x, axis=self.pick(0, -1))

    def double(self, x):
        need(all(x.shape))
        return self.result([(*s[:-1], 2 * s[-1]) for s in x.shape], "Concat", x, x, axis=-1)

    def flatten(self, x):
        return self.result(
            [[np.prod(s, dtype=int)] for s in x.shape], "Reshape", x, self.ints([-1])
        )

    def widen(self, x):
        column = self.node("Unsqueeze", x, self.ints([-1]))
        return self.result([(*s, 2) for s in x.shape], "MatMul", column, self.weight(1, 2))

    def add_the_rank(self, x):
        rank = self.node("Cast", self.node("Size", self.node("Shape", x)), to=TensorProto.FLOAT)
        return self.result(x.shape, "Add", x, rank)

    STEPS = (
        [squeeze_all, squeeze_if_one, branch_on_data, reshape_by_list, reduce_by_list]
        + [loop_that_adds_axes, elementwise, combine, combine, reverse_axes, along_an_end, double, flatten]
        + [widen, add_the_rank]
    )  # fmt: skip
