"""Random ONNX graphs whose layers are wide enough for --precision fast to narrow them."""

from search.graphs import LARGE, Graph, fixed, need, product, size_of

WIDE = [64, 64, 65, 66, 80, 96, 130, 520]


class Narrowed(Graph):
    def __init__(self, seed):
        super().__init__(seed, large=True, steps=2 + seed % 4)

    def ranks(self):
        return 1, 2, 3, 3, 4, 4, 4

    def first_shape(self):
        shape = list(super().first_shape())
        shape[self.pick(-1, min(1, len(shape) - 1))] = fixed(self.pick(*WIDE))
        return tuple(shape) if max(product(shape)) <= self.most // 10 else self.first_shape()

    def widely(self, step, x, axis):
        need(len(x.shape) > max(axis, 0) and size_of(x.shape[axis]) >= min(WIDE))
        self.sizes = WIDE
        try:
            return step(x)
        finally:
            self.sizes = LARGE

    def wide_dense(self, x):
        return self.widely(self.dense, x, -1)

    def wide_conv(self, x):
        return self.widely(self.conv, x, 1)

    STEPS = Graph.STEPS + [wide_dense, wide_conv] * len(Graph.STEPS)
