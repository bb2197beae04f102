"""Random ONNX graphs of products, pools, sums and moves between quantizations.

Scales are powers of two and weights are small, so nothing is rounded but by a quantization, and
every result must equal ONNX Runtime's to the last bit.
"""

import numpy as np

from search.graphs import Graph, fixed, need, product, size_of

MOST_TERMS = 600


class Quantized(Graph):
    # A sum of codes adds its zero point before it rounds, as QLinearAdd does, so an odd one
    # would send exact ties the other way.
    has_sums = False

    def __init__(self, seed):
        super().__init__(seed, large=True, steps=2 + seed % 3)

    def ranks(self):
        return 2, 3, 4, 4, 4

    def first_shape(self):
        self.most = 6000
        return super().first_shape()

    def parameters(self, sizes, dtype, exponent, spread):
        scale = 2.0 ** (exponent + self.data.integers(0, 2, sizes))
        middle = 128 if dtype == "uint8" else 0
        zero = middle + self.data.integers(-spread, spread + 1, sizes) * self.pick(0, 1)
        zero -= zero % 2 * self.has_sums
        return self.constant(np.asarray(scale, "float32")), self.constant(np.asarray(zero, dtype))

    def rounded(self, x):
        """Through codes, mostly with one scale and now and then with one per position."""
        sizes, attributes = [], {}
        if self.chance(0.15):
            attributes["axis"] = self.axis(x)
            sizes = [size_of(x.shape[attributes["axis"]])]
        how = self.parameters(sizes, self.pick("uint8", "int8"), -6, 100)
        codes = self.node("QuantizeLinear", x, *how, **attributes)
        return self.op(x.shape, "DequantizeLinear", codes, *how, **attributes)

    def weights_of(self, sizes, outputs):
        dtype, axis = self.pick("uint8", "int8"), self.pick(None, outputs, outputs, 1 - outputs)
        codes = self.data.integers(-7, 8, sizes) + (128 if dtype == "uint8" else 0)
        how = self.parameters([] if axis is None else [sizes[axis]], dtype, -6, 3)
        stored = self.constant(codes.astype(dtype))
        return self.node("DequantizeLinear", stored, *how, axis=axis or 0)

    def bias(self, width):
        codes = self.constant(self.data.integers(-999, 999, width, "int32"))
        scale = self.constant(np.float32(2.0 ** self.pick(-12, -11, -10)))
        return self.node("DequantizeLinear", codes, scale)

    def finished(self, y):
        if self.chance(0.3):
            y = self.op(y.shape, "Relu", y)
        return self.rounded(y) if self.chance(0.8) else y

    def dense(self, x):
        terms, width = size_of(x.shape[-1]), self.size()
        need(terms <= MOST_TERMS)
        shape, weights = (*x.shape[:-1], fixed(width)), self.weights_of((terms, width), 1)
        y = self.op(shape, "MatMul", self.rounded(x), weights, terms=terms)
        return self.finished(self.op(shape, "Add", y, self.bias(width)) if self.chance(0.5) else y)

    def blocks(self, x):
        terms, width = size_of(x.shape[-1]), self.size()
        need(terms <= MOST_TERMS and min(product(x.shape)))
        bits, size, level = self.pick(4, 4, 8), self.pick(16, 32, 32, 128), self.pick(0, 4)
        count, middle = -(-terms // size), 1 << bits - 1

        def codes(*sizes):
            values = self.data.integers(middle - 8, middle + 8, sizes).astype("uint8")
            return self.constant(values if bits == 8 else values[..., ::2] | values[..., 1::2] << 4)

        scales = np.float32(2.0 ** self.data.integers(-6, -4, width * count))
        operands = [codes(width, count, size), self.constant(scales)]
        if self.chance(0.5):
            operands.append(codes(width, count + count % 2 * (bits == 4)))
        # Each block's peak is 127 steps, so that rounding it to int8 changes nothing.
        step, peak = self.constant(np.float32(1 / 64)), self.constant(np.float32(127 / 64))
        data = self.node("Mul", self.node("Round", self.node("Div", x, step)), step)
        data = self.node("Clip", data, self.constant(np.float32(-127 / 64)), peak)
        data = self.node("Where", self.constant(np.arange(terms) % size == 0), peak, data)
        sizes = {"K": terms, "N": width, "bits": bits, "block_size": size, "accuracy_level": level}
        shape = (*x.shape[:-1], fixed(width))
        return self.finished(
            self.op(
                shape, "MatMulNBits", data, *operands, terms=terms, domain="com.microsoft", **sizes
            )
        )

    def convolve(self, x):
        attributes, dims = self.window(x)
        channels = size_of(x.shape[1])
        groups = self.pick(1, 1, channels, *(g for g in (2, 4) if channels % g == 0))
        width = self.size() if groups == 1 else groups * self.pick(1, 1, 2, 4)
        sizes = width, channels // groups, *attributes["kernel_shape"]
        terms = int(np.prod(sizes[1:]))
        need(terms <= MOST_TERMS)
        operands = self.rounded(x), self.weights_of(sizes, 0), self.bias(width)
        # Winograd's method rounds, and is for weights that stay floats.
        need(attributes["kernel_shape"] != [3, 3] or not self.varies_by_input(operands[1]))
        shape = (x.shape[0], fixed(width), *dims)
        y = self.op(shape, "Conv", *operands, group=groups, terms=terms, **attributes)
        return self.finished(y)

    def varies_by_input(self, weights):
        return next(n for n in self.nodes if n.output[0] == weights).attribute[0].i == 1

    def pool(self, x):
        attributes, dims = self.window(x, is_pool=True)
        return self.finished(
            self.op((*x.shape[:2], *dims), "MaxPool", self.rounded(x), **attributes)
        )

    def add(self, x):
        other = self.pick(*(value for value in self.values if value.shape == x.shape))
        terms = self.rounded(x), self.rounded(other)
        self.has_sums = True
        return self.finished(self.op(x.shape, "Add", *terms))

    def transpose(self, x):
        return self.permute(self.rounded(x), self.random.sample(range(len(x.shape)), len(x.shape)))

    STEPS = (dense, dense, blocks, blocks, convolve, convolve, convolve, pool, add, transpose)
