"""Random ONNX graphs in which shifts, crops, rolls and strides lie between costly operators.

A costly value is not computed again for each reader, so the scheduler has to move the reader to it.
"""

from search.graphs import Graph, fixed

COSTLY = ["Tanh", "Sigmoid", "Erf", "Softplus"]


class Moves(Graph):
    def __init__(self, seed):
        super().__init__(seed, large=seed % 4 == 0, steps=1 + seed % 3)

    def ranks(self):
        return 1, 2, 2, 2, 3, 3, 4

    def size(self):
        return max(super().size(), 2)

    def costly(self, x):
        if self.chance(0.55):
            return self.op(x.shape, self.pick(*COSTLY), x)
        return self.pick(self.dense, self.dense, self.conv, self.softmax, self.reduce, self.pool)(x)

    def moved(self, x):
        x = self.costly(x)
        for _ in range(self.pick(1, 1, 1, 2)):
            x = self.pick(*self.MOVES, *self.MOVES, Graph.transpose, Graph.reshape)(self, x)
        if self.chance(0.2):
            return self.op(
                x.shape, "Add", x, self.operand([self.pick(d, fixed(1)) for d in x.shape])
            )
        return x

    STEPS = (moved,)
