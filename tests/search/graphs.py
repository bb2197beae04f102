"""Random ONNX graphs, made to meet fusion and the schedules at awkward sizes.

A dimension is a tuple of its sizes in each of the graph's runs; it is fixed if they are all equal.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

RUNS = 3
END = 2**63 - 1
SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9]
LARGE = SMALL + [6, 12, 13, 15, 16, 16, 17, 23, 24, 31, 32, 32, 33, 48, 49, 64, 67, 96, 130]
UNARY = "Relu Tanh Sigmoid Erf Abs Neg Softplus LeakyRelu HardSwish Elu Softsign Identity".split()
BINARY = "Add Add Add Sub Mul Mul Max Min".split()
REDUCTIONS = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2".split()
# A small epsilon would let a norm magnify rounding errors, and so hide real ones.
EPSILON = 0.25


class Unsuitable(Exception):
    """This step does not fit its operand."""


def need(condition):
    if not condition:
        raise Unsuitable


def fixed(size):
    return (size,) * RUNS


def size_of(dim):
    need(len(set(dim)) == 1)
    return dim[0]


def each(function, *dims):
    return tuple(function(*sizes) for sizes in zip(*dims, strict=True))


def product(dims):
    return each(lambda *sizes: math.prod(sizes), fixed(1), *dims)


def replaced(shape, axis, *dims):
    return (*shape[:axis], *dims, *shape[axis + 1 :])


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple


class Graph:
    """Names start with the seed, so that many graphs can share one model."""

    def __init__(self, seed, large, steps=None):
        self.seed, self.random = seed, random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.sizes, self.most = (LARGE, 150_000) if large else (SMALL, 400)
        self.nodes, self.weights, self.inputs, self.values = [], [], [], []
        self.feeds, self.count, self.work = [{} for _ in range(RUNS)], 0, 0
        self.values.append(self.input(self.first_shape()))
        length = self.random.randint(2, 7)
        while len(self.values) <= (steps or length):
            if not any(self.try_step() for _ in range(50)):  # perhaps nothing fits these values
                self.values[-1] = self.input(self.first_shape())
        kept = [value for value in self.values[1:-1] if self.chance(0.15)]
        self.outputs = [value.name for value in [*kept, self.values[-1]]]

    # ---- Pieces.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def size(self):
        return self.random.choice(self.sizes)

    def name(self):
        self.count += 1
        return f"g{self.seed}_{self.count}"

    def ranks(self):
        return 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5

    def first_shape(self):
        rank, symbolic = self.pick(*self.ranks()), self.chance(0.5)
        while True:
            shape = [fixed(self.size()) for _ in range(rank)]
            if rank > 3:
                shape[0] = fixed(self.pick(1, 1, 2, 3))
            for axis in range(rank):
                if symbolic and self.chance(0.6 if axis == 0 else 0.25):
                    least = self.pick(0, 1, 1) if axis == 0 else self.pick(1, self.size())
                    shape[axis] = (shape[axis][0], self.size(), least)
            if max(product(shape)) <= self.most // 2:
                return tuple(shape)

    def input(self, shape):
        need(max(product(shape)) <= self.most)
        name = self.name()
        dims = [
            dim[0] if len(set(dim)) == 1 else f"d{self.seed}_" + "_".join(map(str, dim))
            for dim in shape
        ]
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims))
        for run, feed in enumerate(self.feeds):
            feed[name] = np.asarray(self.data.uniform(-1, 1, [dim[run] for dim in shape]), "f4")
        return Value(name, tuple(shape))

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), self.name()))
        return self.weights[-1].name

    def ints(self, values):
        return self.constant(np.array(values, "int64"))

    def weight(self, *sizes, terms=1):
        need(math.prod(sizes) <= self.most)
        return self.constant(np.float32(self.data.uniform(-1.5, 1.5, sizes) / math.sqrt(terms)))

    def node(self, kind, *operands, outputs=1, **attributes):
        names = [x.name if isinstance(x, Value) else x for x in operands]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def op(self, shape, kind, *operands, terms=1, **attributes):
        elements = max(product(shape))
        need(elements <= self.most and elements * terms <= self.most * 100 and len(shape) <= 6)
        self.work += elements * terms
        return Value(self.node(kind, *operands, **attributes), tuple(shape))

    def axis(self, x, nonempty=False):
        need(x.shape)
        axis = self.pick(len(x.shape) - 1, self.random.randrange(len(x.shape)))
        need(not nonempty or min(product(x.shape)))
        return axis

    def operand(self, shape):
        """An earlier value, a weight or an input of this shape."""
        earlier = [value for value in self.values if value.shape == tuple(shape)]
        if earlier and self.chance(0.75):
            return self.pick(*earlier)
        if all(len(set(dim)) == 1 for dim in shape) and self.chance(0.6):
            return self.weight(*map(size_of, shape))
        return self.input(shape)

    def broadcast_operand(self, x):
        shape = x.shape
        if self.chance(0.5):
            shape = [
                self.pick(dim, fixed(1)) for dim in shape[self.random.randint(0, len(shape)) :]
            ]
        return self.operand(shape)

    def dim_of(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.ints([axis]))

    def regroup(self, x, groups):
        """Reshapes. Each new dimension is a size, or a list of the axes that it merges."""
        shape, parts = [], []
        for group in groups:
            is_size = isinstance(group, int)
            shape.append(fixed(group) if is_size else product([x.shape[axis] for axis in group]))
            parts.append(self.ints([group if is_size else 1]))
            for axis in [] if is_size else group:
                parts[-1] = self.node("Mul", parts[-1], self.dim_of(x, axis))
        return self.op(shape, "Reshape", x, self.node("Concat", *parts, axis=0), allowzero=1)

    def permute(self, x, order):
        return self.op([x.shape[axis] for axis in order], "Transpose", x, perm=order)

    def window(self, x, is_pool=False):
        """Gives the attributes of a sliding window, and the spatial dimensions of its result."""
        need(3 <= len(x.shape) <= 5 and min(product(x.shape)))
        n = len(x.shape) - 2
        size, stride = self.pick(1, 1, 2, 3, 3, 3, 3, 5, 7), self.pick(1, 1, 1, 2)
        sizes, strides, dilations, pads = [size] * n, [stride] * n, [1] * n, [size // 2] * 2 * n
        if self.chance(0.35):
            sizes, strides = ([self.pick(1, 2, 3) for _ in range(n)] for _ in range(2))
            dilations = [1 if is_pool else self.pick(1, 1, 2) for _ in range(n)]
            pads = [self.random.randrange(size + (not is_pool)) for size in sizes * 2]
        dims = [
            each(
                lambda d, at=at: d + pads[at] + pads[n + at] - dilations[at] * (sizes[at] - 1), dim
            )
            for at, dim in enumerate(x.shape[2:])
        ]
        need(min(map(min, dims)) > 0)
        dims = [tuple(-(-d // step) for d in dim) for dim, step in zip(dims, strides, strict=True)]
        attributes = {"kernel_shape": sizes, "strides": strides, "pads": pads}
        return attributes | ({} if is_pool else {"dilations": dilations}), dims

    # ---- Steps: each takes a value and gives a new one.

    def unary(self, x):
        if self.chance(0.15):
            low, high = (self.constant(np.float32(bound)) for bound in (-0.25, 0.5))
            return self.op(x.shape, "Clip", x, low, high)
        return self.op(x.shape, self.pick(*UNARY), x)

    def binary(self, x):
        operands = self.random.sample([x, self.broadcast_operand(x)], 2)
        return self.op(x.shape, self.pick(*BINARY), *operands)

    def divide(self, x):
        divisor = self.node("Abs", self.broadcast_operand(x))
        return self.op(x.shape, "Div", x, self.node("Add", divisor, self.constant(np.float32(1))))

    def where(self, x):
        # Only inputs are compared: anything computed could round to either side.
        mask = self.input([self.pick(dim, fixed(1)) for dim in x.shape])
        condition = self.node("Less", mask, self.constant(np.float32(0)))
        return self.op(x.shape, "Where", condition, x, self.broadcast_operand(x))

    def dense(self, x):
        need(x.shape)
        terms, width = size_of(x.shape[-1]), self.pick(self.size(), size_of(x.shape[-1]))
        shape = (*x.shape[:-1], fixed(width))
        if len(shape) == 2 and self.chance(0.3):
            weights = self.weight(width, terms, terms=terms), self.weight(width)
            return self.op(shape, "Gemm", x, *weights, transB=1, alpha=0.5, terms=terms)
        return self.op(shape, "MatMul", x, self.weight(terms, width, terms=terms), terms=terms)

    def matmul(self, x):
        need(len(x.shape) >= 2 and min(product(x.shape)))
        *batch, rows, columns = x.shape
        others = self.pick(batch, batch, batch[1:], [], [self.pick(d, fixed(1)) for d in batch])
        free = self.pick(fixed(self.size()), rows, columns)
        if self.chance(0.3):
            operands, shape, terms = (self.operand([*others, free, rows]), x), (free, columns), rows
        elif self.chance(0.3):
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            operands, shape, terms = (x, self.permute(x, order)), (rows, rows), columns
        else:
            operands, shape, terms = (
                (x, self.operand([*others, columns, free])),
                (rows, free),
                columns,
            )
        y = self.op([*batch, *shape], "MatMul", *operands, terms=max(terms))
        return self.op(y.shape, "Mul", y, self.constant(np.float32(max(terms) ** -0.5)))

    def attention(self, x):
        need(len(x.shape) == 3 and min(product(x.shape)))
        heads, width, terms = self.pick(1, 2, 3), self.size(), size_of(x.shape[2])

        def project(order):
            weight = self.weight(terms, heads * width, terms=terms)
            y = self.op((*x.shape[:2], fixed(heads * width)), "MatMul", x, weight, terms=terms)
            return self.permute(self.regroup(y, [[0], [1], heads, width]), order)

        q, k, v = project([0, 2, 1, 3]), project([0, 2, 3, 1]), project([0, 2, 1, 3])
        scores = self.op((*q.shape[:3], x.shape[1]), "MatMul", q, k, terms=width)
        scores = self.op(scores.shape, "Div", scores, self.constant(np.float32(width)))
        scores = self.pick(self.binary, self.where, lambda same: same)(scores)
        weights = self.op(scores.shape, "Softmax", scores, axis=self.pick(-1, -1, -1, 2))
        mixed = self.op(q.shape, "MatMul", weights, v, terms=max(x.shape[1]))
        return self.regroup(self.permute(mixed, [0, 2, 1, 3]), [[0], [1], [2, 3]])

    def conv(self, x):
        attributes, dims = self.window(x)
        channels = size_of(x.shape[1])
        group = self.pick(1, 1, channels, self.pick(*divisors(channels)))
        width = group * self.pick(channels // group, max(self.size() // group, 1))
        terms = channels // group * math.prod(attributes["kernel_shape"])
        weights = [self.weight(width, channels // group, *attributes["kernel_shape"], terms=terms)]
        weights += [self.weight(width)] if self.chance(0.7) else []
        shape = (x.shape[0], fixed(width), *dims)
        return self.op(shape, "Conv", x, *weights, group=group, terms=terms, **attributes)

    def conv_transpose(self, x):
        need(len(x.shape) in (3, 4) and min(product(x.shape)))
        n, channels = len(x.shape) - 2, size_of(x.shape[1])
        size, stride, group = self.pick(1, 2, 3, 4), self.pick(1, 2, 2, 3), self.pick(1, channels)
        pad, extra = self.random.randint(0, (size - 1) // 2), self.random.randrange(stride)
        width, terms = max(self.size() // group, 1), channels // group * size**n
        dims = [
            tuple((d - 1) * stride + size - 2 * pad + extra for d in dim) for dim in x.shape[2:]
        ]
        attributes = {"strides": [stride] * n, "pads": [pad] * 2 * n, "output_padding": [extra] * n}
        weight = self.weight(channels, width, *[size] * n, terms=terms)
        shape = (x.shape[0], fixed(width * group), *dims)
        return self.op(shape, "ConvTranspose", x, weight, group=group, terms=terms, **attributes)

    def pool(self, x):
        attributes, dims = self.window(x, is_pool=True)
        kind = self.pick("MaxPool", "AveragePool", "GlobalAveragePool")
        if kind == "GlobalAveragePool":
            return self.op((*x.shape[:2], *[fixed(1)] * len(dims)), kind, x)
        if kind == "AveragePool":
            attributes["count_include_pad"] = self.pick(0, 1)
        terms = math.prod(attributes["kernel_shape"])
        return self.op((*x.shape[:2], *dims), kind, x, terms=terms, **attributes)

    def resize(self, x):
        need(len(x.shape) == 4 and min(product(x.shape)))
        scales = [1, 1, self.pick(1, 2), 2]
        shape = [tuple(d * by for d in dim) for dim, by in zip(x.shape, scales, strict=True)]
        mode = self.pick("nearest", "linear")
        return self.op(
            shape, "Resize", x, "", self.constant(np.float32(scales)), mode=mode, terms=9
        )

    def reduce(self, x):
        axes = sorted({self.axis(x, nonempty=True) for _ in range(self.pick(1, 1, 2, 3))})
        kind, keep = self.pick(*REDUCTIONS), self.pick(0, 1, 1)
        shape = [fixed(1) if axis in axes else dim for axis, dim in enumerate(x.shape)]
        shape = [dim for axis, dim in enumerate(shape) if keep or axis not in axes]
        y = self.op(shape, kind, x, self.ints(axes), keepdims=keep)
        if kind in ("ReduceSum", "ReduceL1", "ReduceL2"):
            terms = max(product([x.shape[axis] for axis in axes]))
            y = self.op(shape, "Div", y, self.constant(np.float32(terms)))
        return self.op(x.shape, self.pick(*BINARY), x, y) if keep and self.chance(0.5) else y

    def softmax(self, x):
        axis = self.axis(x, nonempty=True)
        return self.op(x.shape, self.pick("Softmax", "LogSoftmax"), x, axis=axis, terms=4)

    def layer_norm(self, x):
        axis = self.axis(x, nonempty=True)
        need(max(product(x.shape[axis:])) <= 4096)  # ONNX Runtime's variance of more is too coarse
        weights = [self.weight(*map(size_of, x.shape[axis:])) for _ in range(self.pick(1, 2))]
        return self.op(x.shape, "LayerNormalization", x, *weights, axis=axis, epsilon=EPSILON)

    def channel_norm(self, x):
        need(len(x.shape) >= 3 and min(product(x.shape)))
        channels = size_of(x.shape[1])
        weights = [self.weight(channels) for _ in range(2)]
        if self.chance(0.3):
            return self.op(x.shape, "InstanceNormalization", x, *weights, epsilon=EPSILON)
        weights += (
            self.weight(channels),
            self.constant(np.float32(self.data.uniform(1, 2, channels))),
        )
        return self.op(x.shape, "BatchNormalization", x, *weights)

    def cumulative_sum(self, x):
        axis, flags = self.axis(x), {"exclusive": self.pick(0, 1), "reverse": self.pick(0, 1)}
        y = self.op(x.shape, "CumSum", x, self.ints(axis), **flags)
        return self.op(x.shape, "Div", y, self.constant(np.float32(max(x.shape[axis]))))

    def transpose(self, x):
        need(x.shape)
        return self.permute(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        axis, groups = self.axis(x), [[axis] for axis in range(len(x.shape))]
        if axis and self.chance(0.5):
            groups[axis - 1 : axis + 1] = [[axis - 1, axis]]
        elif self.chance(0.2):
            groups.insert(axis, 1)
        else:
            part = self.pick(*divisors(size_of(x.shape[axis])))
            groups[axis : axis + 1] = part, size_of(x.shape[axis]) // part
        return self.regroup(x, groups)

    def concat(self, x):
        axis = self.pick(self.axis(x), min(1, len(x.shape) - 1))
        dims = [self.pick(x.shape[axis], fixed(self.size())) for _ in range(self.pick(1, 1, 2))]
        parts = [x, *(self.operand(replaced(x.shape, axis, dim)) for dim in dims)]
        shape = replaced(x.shape, axis, each(lambda *sizes: sum(sizes), x.shape[axis], *dims))
        return self.op(shape, "Concat", *self.random.sample(parts, len(parts)), axis=axis)

    def split(self, x):
        axis = self.axis(x)
        half = size_of(x.shape[axis]) // 2
        need(half and half * 2 == size_of(x.shape[axis]))
        a, b = self.node("Split", x, self.ints([half, half]), axis=axis, outputs=2)
        return self.op(replaced(x.shape, axis, fixed(half)), "Mul", self.node("Sigmoid", a), b)

    def slice(self, x):
        axis, step = self.axis(x), self.pick(1, 1, 1, 2, 3, -1, -2)
        start, end = self.pick(0, 0, 1, 2, -3), self.pick(-1, 3, 17, 2**63 - 1)
        start, end = (start, end) if step > 0 else (-1, self.pick(0, -(2**63)))
        dim = tuple(len(range(d)[start:end:step]) for d in x.shape[axis])
        need(dim[0])
        bounds = (self.ints([bound]) for bound in (start, end, axis, step))
        return self.op(replaced(x.shape, axis, dim), "Slice", x, *bounds)

    def pad(self, x):
        axis, mode = (
            self.axis(x, nonempty=True),
            self.pick("constant", "constant", "edge", "reflect"),
        )
        before, after = self.pick(0, 1, 2), self.pick(0, 1, 3)
        need(mode != "reflect" or max(before, after) < min(x.shape[axis]))
        shape = replaced(x.shape, axis, tuple(d + before + after for d in x.shape[axis]))
        value = self.constant(np.float32(self.pick(0, 0, 0.5)))
        return self.op(
            shape, "Pad", x, self.ints([before, after]), value, self.ints([axis]), mode=mode
        )

    def gather(self, x):
        axis = self.axis(x, nonempty=True)
        least, sizes = min(x.shape[axis]), self.pick([], [self.size()], [2, self.size()])
        indices = self.ints(self.data.integers(-least, least, sizes))
        return self.op(replaced(x.shape, axis, *map(fixed, sizes)), "Gather", x, indices, axis=axis)

    def repeat(self, x):
        axis, times = self.axis(x), self.pick(2, 3, 5)
        shape = replaced(x.shape, axis, tuple(d * times for d in x.shape[axis]))
        counts = self.ints(replaced([1] * len(x.shape), axis, times))
        return self.op(shape, "Expand" if x.shape[axis] == fixed(1) else "Tile", x, counts)

    def cut(self, x, axis, start, end, step=1):
        dim = tuple(len(range(d)[start:end:step]) for d in x.shape[axis])
        need(min(dim))
        bounds = (self.ints([bound]) for bound in (start, end, axis, step))
        return self.op(replaced(x.shape, axis, dim), "Slice", x, *bounds)

    def widen(self, x, margins):
        """Adds a pair of margins to each of some axes. A negative one crops."""
        pads = [margins.get(axis, (0, 0)) for axis in range(len(x.shape))]
        for dim, pair in zip(x.shape, pads, strict=True):
            need(min(dim) + sum(min(margin, 0) for margin in pair) > 0)
        shape = [tuple(d + sum(pair) for d in dim) for dim, pair in zip(x.shape, pads, strict=True)]
        value = self.constant(np.float32(self.pick(0, 0, 0.5)))
        return self.op(shape, "Pad", x, self.ints(np.transpose(pads).ravel()), value)

    def shift(self, x):
        axis, by = self.axis(x, nonempty=True), self.pick(1, 1, 2, 3, -1, -1, -2)
        if self.chance(0.5):
            return self.widen(x, {axis: (by, -by)})
        kept = self.cut(x, axis, 0, -by) if by > 0 else self.cut(x, axis, -by, END)
        return self.widen(kept, {axis: (max(by, 0), max(-by, 0))})

    def crop(self, x):
        axes = {self.axis(x, nonempty=True) for _ in range(2)}
        return self.widen(x, {at: (self.pick(-2, -1, 0, 1), self.pick(-1, 0, 2)) for at in axes})

    def crop_and_pad(self, x):
        """One axis shrinks and another grows, which keeps the number of elements."""
        need(len(x.shape) >= 2)
        shrunk, grown = self.random.sample(range(len(x.shape)), 2)
        a, b = size_of(x.shape[shrunk]), size_of(x.shape[grown])
        need(a > 1)
        left = self.pick(*[part for part in divisors(a * b) if part < a])
        margins = {}
        for axis, change in (shrunk, left - a), (grown, a * b // left - b):
            before = self.pick(0, 0, change, int(change / 2))
            margins[axis] = before, change - before
        return self.widen(x, margins)

    def roll(self, x):
        axis, by = self.axis(x, nonempty=True), self.pick(1, 2, 3, -1, -4)
        parts = self.cut(x, axis, by, END), self.cut(x, axis, 0, by)
        return self.op(x.shape, "Concat", *parts, axis=axis)

    def stride(self, x):
        """Takes every second or third element, and may pad or repeat that to the old length."""
        axis, step = self.axis(x, nonempty=True), self.pick(2, 2, 3, -1, -2)
        y = self.cut(x, axis, *((self.pick(0, 1), END) if step > 0 else (-1, -END)), step)
        if self.chance(0.4):
            lost = size_of(x.shape[axis]) - size_of(y.shape[axis])
            return self.widen(y, {axis: self.pick((0, lost), (lost, 0))})
        if self.chance(0.3):
            shape = replaced(y.shape, axis, tuple(2 * d for d in y.shape[axis]))
            return self.op(shape, "Concat", y, y, axis=axis)
        return y

    def part(self, x):
        """Keeps the start of an axis: its length is divided by a number or by another dimension."""
        axis, other = self.axis(x, nonempty=True), self.axis(x)
        by, divisor = self.pick((fixed(2), self.ints([2])), (x.shape[other], self.dim_of(x, other)))
        dim = each(lambda d, by: (d + by - 1) // by, x.shape[axis], by)
        last = self.node("Sub", self.node("Add", self.dim_of(x, axis), divisor), self.ints([1]))
        bounds = self.ints([0]), self.node("Div", last, divisor), self.ints([axis])
        return self.op(replaced(x.shape, axis, dim), "Slice", x, *bounds)

    def fold(self, x):
        """Reshapes to one of the dimensions and -1, which divides the count by that dimension."""
        axis, turn = self.axis(x, nonempty=True), self.pick(1, -1)
        shape = [x.shape[axis], product(replaced(x.shape, axis))][::turn]
        parts = [self.dim_of(x, axis), self.ints([-1])][::turn]
        return self.op(shape, "Reshape", x, self.node("Concat", *parts, axis=0))

    MOVES = (shift, shift, crop, crop_and_pad, crop_and_pad, roll, stride, part, fold)
    STEPS = (
        [unary] * 5 + [binary] * 6 + [conv] * 9 + [dense, matmul, reduce, transpose, reshape] * 3
        + [attention, pool, concat, slice, channel_norm, softmax] * 2
        + [divide, where, conv_transpose, resize, layer_norm, cumulative_sum, split, pad, gather, repeat]
        + list(MOVES)
    )  # fmt: skip

    def try_step(self):
        lists = self.nodes, self.weights, self.inputs
        marks, work = [len(items) for items in lists], self.work
        x = self.values[-1] if self.chance(0.8) else self.pick(*self.values)
        try:
            self.values.append(self.pick(*self.STEPS)(self, x))
        except Unsuitable:
            self.work = work
            for items, mark in zip(lists, marks, strict=True):
                del items[mark:]
            return False
        return True

    def arguments(self, run):
        return {port.name: self.feeds[run][port.name] for port in self.inputs}


def divisors(number):
    return [part for part in range(1, number + 1) if number % part == 0]


def model_of(graphs):
    nodes, inputs, names, weights = (
        [item for graph in graphs for item in getattr(graph, part)]
        for part in ("nodes", "inputs", "outputs", "weights")
    )
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
