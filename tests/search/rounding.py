"""Random ONNX graphs that round, compare and cast the results of products.

Operands are whole numbers, so a sum is the same in any order. What follows is rounded once, as IEEE
arithmetic has it, and every result must equal ONNX Runtime's to the last bit.
"""

import numpy as np
from onnx import TensorProto

from search.graphs import Graph, fixed, need, size_of

# In float32, k * d * (1 / d) falls short of k for some small k with each of the first five.
DIVISORS = [41, 47, 55, 61, 82, 3, 7, 10, 49, 64, 255]
LARGEST = 3


class Rounding(Graph):
    def __init__(self, seed):
        super().__init__(seed, large=True, steps=1)

    def ranks(self):
        return 2, 2, 2, 3, 4

    def first_shape(self):
        self.most = 6000
        return super().first_shape()

    def whole(self, sizes, dtype, times=1):
        return self.constant(
            (self.data.integers(-LARGEST, LARGEST + 1, sizes) * times).astype(dtype)
        )

    def number(self, *choices):
        return self.constant(np.float32(self.pick(*choices)))

    def cast(self, x, *types):
        for to in types:
            x = self.node("Cast", x, to=to)
        return x

    def multiply(self, x, times):
        """Gives float32 sums, which are multiples of `times`, and their shape."""
        integers = self.chance(0.5)
        left = self.node("Mul", self.node("Abs", x), self.number(LARGEST))
        left = self.node("Mul", self.node("Round", left), self.number(times if times < 85 else 1))
        left = self.cast(left, TensorProto.UINT8) if integers else left
        dtype, times = ("int8", 1) if integers else ("float32", 1 if times < 85 else times)
        width = self.size()
        if len(x.shape) > 2 and self.chance(0.6):
            attributes, dims = self.window(x)
            sizes = width, size_of(x.shape[1]), *attributes["kernel_shape"]
            need(np.prod(sizes[1:]) <= 2000)
            kind, shape = "ConvInteger" if integers else "Conv", (x.shape[0], fixed(width), *dims)
        else:
            attributes, sizes = {}, (size_of(x.shape[-1]), width)
            kind, shape = "MatMulInteger" if integers else "MatMul", (*x.shape[:-1], fixed(width))
        operands = [left, self.whole(sizes, dtype, times)]
        if kind == "ConvInteger":  # ONNX Runtime has this for unsigned weights
            weights = self.data.integers(0, 2 * LARGEST + 1, sizes).astype("uint8")
            operands[1:] = self.constant(weights), "", self.constant(np.uint8(LARGEST))
        return self.cast(self.op(shape, kind, *operands, **attributes), TensorProto.FLOAT), shape

    def step_function(self, y):
        form = self.pick("round", "round", "compare", "cast", "cast", "quantize", "none")
        if form == "round":
            return self.node(self.pick("Floor", "Floor", "Ceil", "Round"), y)
        if form == "compare":
            kind = self.pick("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
            return self.node(kind, y, self.number(1, 1, 2, -1, 3, 4))
        if form == "cast":
            narrow = self.node("Clip", y, self.number(-100), self.number(100))
            return self.cast(
                narrow, self.pick(TensorProto.INT32, TensorProto.INT64, TensorProto.INT8)
            )
        if form == "quantize":
            return self.node("QuantizeLinear", y, self.number(2, 4), self.constant(np.uint8(128)))
        return y

    def rounded(self, x):
        divisor = self.pick(*DIVISORS)
        y, shape = self.multiply(x, self.pick(divisor, divisor, 1))
        if self.chance(0.3):
            y = self.node("Add", y, self.whole([], "float32", divisor))
        if self.chance(0.2):
            y = self.node("Relu", y)
        if self.chance(0.15):
            y = self.node("Div", self.cast(y, TensorProto.INT32), self.constant(np.int32(divisor)))
            y = self.cast(y, TensorProto.FLOAT)
        else:
            y = self.node("Div", y, self.number(divisor, divisor, -divisor, 2 * divisor))
        return self.op(shape, "Cast", self.step_function(y), to=TensorProto.FLOAT)

    STEPS = (rounded,)
