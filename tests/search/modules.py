"""Random Relax modules: functions that call each other at other sizes, nested tuples, branches,
recursion, closures, aliases, views and in-place calls."""

import functools
import random
import re
from dataclasses import dataclass, field

import numpy as np

# Names that passes and the emitter like to make for themselves.
NAMES = "main add fused_add matmul reshape main_v1 lv transform tile_1 rt_call int main1".split()
SIZES = [1, 2, 3, 4, 4, 5, 9]
UNARY = ["R.negative({})", "R.abs({})", "R.nn.relu({})", "R.flip({}, 0)", "R.cumsum({}, -1)"]
BINARY = ["R.add({}, {})", "R.subtract({}, {})", "R.multiply({}, {})", "R.maximum({}, {})"]
# Floats get only continuous functions, so that rounding stays small. Integers are exact.
FLOAT_UNARY = ["R.tanh({})", "R.sigmoid({})", "R.nn.softmax({})", "R.nn.gelu({})"]
INTEGER_UNARY = ["R.bitwise_not({})", "R.sort({})", "R.sign({})"]
INTEGER_BINARY = ["R.floor_divide({}, {})", "R.mod({}, {})", "R.where(R.less({0}, {1}), {1}, {0})"]
KERNELS = """\
    @T.prim_func(private=True)
    def {name}_write(a: T.handle, b: T.handle):
        n, m = T.int64(), T.int64()
        A, B = T.match_buffer(a, (n, m), "{dtype}"), T.match_buffer(b, (n, m), "{dtype}")
        for i, j in T.grid(n, m):
            with T.sblock("write"):
                vi, vj = T.axis.remap("SS", [i, j])
                A[vi, vj] = T.{dtype}(1) - A[vi, vj] + B[vi, vj]

    @T.prim_func(private=True)
    def {name}_both(a: T.handle, b: T.handle, c: T.handle):
        n, m = T.int64(), T.int64()
        A, B = T.match_buffer(a, (n, m), "{dtype}"), T.match_buffer(b, (m, n), "{dtype}")
        C = T.match_buffer(c, (n,), "{dtype}")
        for i, j in T.grid(n, m):
            with T.sblock("turn"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vj, vi] = A[vi, vj] + T.{dtype}(1)
        for i in range(n):  # a block's T.init() would not run if m is 0
            C[i] = T.{dtype}(0)
            for j in range(m):
                C[i] = C[i] + B[j, i]
"""


# Pairs of n and m, so large that no dimension that has one of them stays below 1000.
PROBES = [(1_000_003 + at, 100_000_007 + at * at) for at in range(8)]


@dataclass(frozen=True)
class Dim:
    """A formula in n and m. Two are equal if they agree at the probes."""

    text: str = field(compare=False)
    values: tuple

    @property
    def key(self):
        return self.values[0]

    def at(self, n, m):
        return eval(self.text, {"n": n, "m": m})


@functools.cache
def dim(text):
    values = tuple(eval(str(text), {"n": n, "m": m}) for n, m in PROBES)
    return Dim(str(text if len(set(values)) > 1 else values[0]), values)


N, M, ONE = dim("n"), dim("m"), dim(1)


# A tensor's type is a tuple of dimensions, and a tuple's is a list of types.
def substituted(kind, sizes):
    if isinstance(kind, list):
        return [substituted(each, sizes) for each in kind]
    return tuple(dim(re.sub("[nm]", lambda s: f"({sizes[s[0]].text})", d.text)) for d in kind)


def spelled(shape):
    return "(" + "".join(f"{d.text}, " for d in shape) + ")"


def is_small(shape):
    return np.prod([d.at(3, 3) for d in shape]) <= 150


@dataclass
class Function:
    name: str
    params: list  # the first is a matrix, which defines the symbols
    result: object
    counted: bool  # takes a further integer: how deep to recurse, or which branches to take


class Module:
    """With `alone`, it has names that could not share a module with another's."""

    def __init__(self, seed, alone=False):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.pick("float32", "float32", "float64", "int32", "int32", "int8")
        self.is_float, self.writes = "float" in self.dtype, self.chance(0.5)
        self.prefix, self.count, self.lines, self.functions = f"p{seed}", 0, [], []
        names = self.random.sample(NAMES, 5)
        for name in names[: self.pick(0, 1, 1, 2)]:
            self.function(name if alone else f"{self.prefix}_{name}", public=False)
        self.entries = [
            self.function(name if alone else f"{self.prefix}_{name}", public=True)
            for name in names[3 : 3 + self.pick(1, 1, 1, 2)]
        ]

    # ---- Pieces.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def put(self, text):
        self.lines.append("    " * self.depth + text)

    def type(self, kind, quoted=False):
        if isinstance(kind, list):
            return f"R.Tuple({', '.join(self.type(each, quoted) for each in kind)})"
        shape = repr(tuple(d.text if d.key > 1000 else d.key for d in kind))
        return f'R.Tensor({shape if quoted else spelled(kind)}, "{self.dtype}")'

    def bind(self, kind, value):
        name = self.name()
        self.put(f"{name} = {value}")
        self.scope.append((name, kind))
        return name

    def recent(self, wanted):
        found = [each for each in self.scope if wanted(each[1])]
        return self.pick(*found[-3:] if self.chance(0.7) else found) if found else None

    def tensor(self, rank=None):
        return self.recent(lambda kind: isinstance(kind, tuple) and rank in (None, len(kind)))

    def array(self, shape):
        values = (
            self.data.uniform(-1, 1, shape) if self.is_float else self.data.integers(-9, 9, shape)
        )
        return np.asarray(values, self.dtype)

    def value(self, kind):
        """An expression of this type."""
        found = self.recent(lambda other: other == kind)
        if found and self.chance(0.85):
            return found[0]
        if isinstance(kind, list):
            return "(" + "".join(f"{self.value(each)}, " for each in kind) + ")"
        sizes = [d.key if d.key < 1000 else 1 for d in kind]
        constant = f'R.const({self.array(sizes).tolist()}, "{self.dtype}")'
        # TVM's printer numbers a local function's array constants apart, and `[]` has no shape.
        if self.is_local or 0 in sizes:
            return f'R.ones({spelled(kind)}, "{self.dtype}")'
        is_static = all(d.key < 1000 for d in kind)
        return constant if is_static else f"R.broadcast_to({constant}, {spelled(kind)})"

    def some_type(self, depth=2):
        if depth and self.chance(0.4):
            return [self.some_type(depth - 1) for _ in range(self.pick(1, 2, 2, 3))]
        return self.tensor()[1]

    # ---- Steps.

    def unary(self):
        x, shape = self.tensor()
        form = self.pick(*UNARY, *(FLOAT_UNARY if self.is_float else INTEGER_UNARY))
        self.bind(shape, form.format(x))

    def binary(self):
        x, shape = self.tensor()
        other = self.pick(shape, shape, shape, shape[-1:], (), (*shape[:-1], ONE))
        form = self.pick(*BINARY, *([] if self.is_float else INTEGER_BINARY))
        value = form.format(*self.random.sample([x, self.value(other)], 2))
        for _ in range(self.pick(1, 1, 1, 2)):
            self.bind(shape, value)

    def matmul(self):
        x, (rows, terms) = self.tensor(2)
        for _ in range(self.pick(1, 1, 2)):
            width = self.pick(terms, dim(self.pick(*SIZES)))
            if is_small((rows, width)) and is_small((terms, width)):
                self.bind((rows, width), f"R.matmul({x}, {self.value((terms, width))})")

    def rearrange(self):
        x, (a, b) = self.tensor(2)
        both, twice = dim(f"({a.text}) * ({b.text})"), dim(f"2 * ({a.text})")
        shape, value = self.pick(
            ((b, a), f"R.permute_dims({x})"),
            ((a, b), f"R.permute_dims({x}, [0, 1])"),
            ((a, b), f"R.reshape({x}, R.shape_of({x}))"),
            ((a, b), f'R.astype({x}, "{self.dtype}")'),
            *[(to, f"R.reshape({x}, {spelled(to)})") for to in [(b, a), (both,), (both, ONE)]],
            ((twice, b), f"R.concat(({x}, {self.value((a, b))}))"),
            ((twice, b), f"R.repeat({x}, 2, 0)"),
            ((a, dim(f"{b.text} + 1")), f"R.concat(({self.value((a, ONE))}, {x}), 1)"),
            ((a, b), f"R.split(R.concat(({x}, {self.value((a, b))}), 1), 2, 1)[1]"),
            ((a, ONE), f"R.sum({x}, [1], keepdims=True)"),
            ((b,), f"R.sum({x}, [0])"),
            ((a,), f'R.take({x}, R.const(0, "int64"), 1)'),
        )
        # Only the first axis of an argument may be empty.
        if is_small(shape) and not ("R.take" in value and not b.at(0, 1)):
            self.bind(shape, value)

    def move(self):
        """Shifts, rolls, crops and strides, after a costly operator. Some divide a dimension."""
        x, (a, b) = self.tensor(2)
        x = self.bind((a, b), self.pick(*FLOAT_UNARY[:2] if self.is_float else UNARY).format(x))
        half, rest = dim(f"({a.text}) // 2"), dim(f"({a.text} + 1) // 2")

        def rows(start, end, step=1, of=x):
            return f"R.strided_slice({of}, [0], [{start}], [{end}], [{step}])"

        def margins(before, after):
            return f"R.nn.pad({x}, [{before}, {after}, 0, 0])"

        shape, value = self.pick(
            ((a, b), rows(0, a.text, of=margins(1, 0))),
            ((a, b), rows(2, f"{a.text} + 2", of=margins(0, 2))),
            ((a, b), f"R.concat(({rows(half.text, a.text)}, {rows(0, half.text)}))"),
            ((half, b), rows(0, half.text)),
            ((half, b), rows(1, a.text, 2)),
            ((rest, b), rows(0, a.text, 2)),
            ((b, a), f"R.reshape({x}, ({b.text}, -1))" if b.at(0, 1) else f"R.permute_dims({x})"),
        )
        self.bind(shape, f"R.match_cast({value}, {self.type(shape)})")

    def alias(self):
        x, kind = self.recent(lambda kind: True)
        forms = [x, f"R.match_cast({x}, {self.type(kind)})"]
        self.bind(kind, self.pick(*forms, *[f"R.memory.view({x})"] * isinstance(kind, tuple)))

    def forget_shape(self):
        x, shape = self.tensor()
        vague = f'R.Tensor(ndim={len(shape)}, dtype="{self.dtype}")'
        name = self.name()
        self.put(f"{name} = R.match_cast({x}, {vague})")
        self.bind(shape, f"R.match_cast({self.pick(*UNARY).format(name)}, {self.type(shape)})")

    def pack(self):
        kind = [self.some_type(1), self.some_type(1)]
        self.bind(kind, self.value(kind))

    def unpack(self, found=None):
        x, kind = found or self.recent(lambda kind: isinstance(kind, list)) or self.tensor()
        while isinstance(kind, list):
            at = self.random.randrange(len(kind))
            x, kind = f"{x}[{at}]", kind[at]
        self.bind(kind, x)

    def call(self):
        if not self.functions:
            return
        callee, (x, shape) = self.pick(*self.functions), self.tensor(2)
        pairs = list(zip(callee.params[0], shape, strict=True))
        sizes = {"n": shape[0], "m": shape[1]}
        params, result = substituted(callee.params, sizes), substituted(callee.result, sizes)
        if not all(map(is_small, leaves([params, result]))) or not shape[1].at(0, 1):
            return
        fits = all(wanted in (N, M, given) for wanted, given in pairs)
        arguments = [x if fits else self.value(params[0]), *map(self.value, params[1:])]
        arguments += [f'R.const({self.pick(0, 1, 2)}, "int32")'] * callee.counted
        self.unpack((self.bind(result, f"Module.{callee.name}({', '.join(arguments)})"), result))

    def kernel(self):
        x, (a, b) = self.tensor(2)
        if self.writes and self.chance(0.75):
            operands = f"({x}, R.negative({self.value((a, b))}))"
            call = f"Module.{self.prefix}_write, {operands}, [0], {self.type((a, b))}"
            self.bind((a, b), f"R.call_tir_inplace({call})")
        else:
            types = f"[{self.type((b, a))}, {self.type((a,))}]"
            self.bind([(b, a), (a,)], f"R.call_tir(Module.{self.prefix}_both, ({x},), {types})")
            self.unpack()

    STEPS = [unary, binary, binary, matmul, rearrange, rearrange, call, call, kernel, kernel]
    STEPS += [unary, alias, alias, forget_shape, pack, unpack, move, move]

    def steps(self, least=1, most=4):
        for _ in range(self.random.randint(least, most)):
            self.pick(*self.STEPS)(self)

    # ---- Control.

    def enter(self, opening):
        self.put(opening)
        self.depth += 1
        return len(self.scope)

    def leave(self, mark):
        made, self.scope = self.scope[mark:], self.scope[:mark]
        self.depth -= 1
        return made

    def dataflow(self):
        mark = self.enter("with R.dataflow():")
        self.steps(1, 5)
        self.binary()
        kept = [each for each in self.scope[mark:-1] if self.chance(0.25)] + self.scope[-1:]
        self.put(f"R.output({', '.join(name for name, _ in kept)})")
        self.leave(mark)
        self.scope += kept

    def branch(self, kind=None, finish=None):
        name, kind = self.name(), kind or self.some_type()
        for opening in ('if R.greater(count, R.const(0, "int32")):', "else:"):
            mark = self.enter(opening)
            self.steps(0, 2)
            value = finish() if finish and opening != "else:" else self.value(kind)
            self.put(f"{name} = {value}")
            self.leave(mark)
        self.scope.append((name, kind))

    def closure(self):
        name, param, (x, shape) = self.name(), self.name(), self.tensor()
        self.put("@R.function")
        mark = self.enter(f"def {name}({param}: {self.type(shape)}) -> {self.type(shape)}:")
        self.scope.append((param, shape))
        self.is_local = True
        self.steps(1, 2)
        self.put(f"return {self.value(shape)}")
        self.is_local = False
        self.leave(mark)
        self.bind(shape, f"{name}({x})")

    def function(self, name, public):
        first = tuple(self.pick(symbol, dim(self.pick(*SIZES))) for symbol in (N, M))
        self.depth, self.scope, self.is_local = 1, [("x", first)], False
        for _ in range(self.pick(0, 1, 1, 2)):
            self.scope.append((self.name(), self.pick(self.some_type(), first[1:], first[::-1])))
        made = Function(name, [kind for _, kind in self.scope], first, self.chance(0.5))
        params = [f"{param}: {self.type(kind, True)}" for param, kind in self.scope]
        params += ['count: R.Tensor((), "int32")'] * made.counted
        recursive = made.counted and self.chance(0.3)
        result = f" -> {self.type(first, True)}" if recursive else ""
        self.put(f"@R.function(private={not public})")
        self.enter(f"def {name}({', '.join(params)}){result}:")
        for symbol in (N, M):
            if symbol in first:
                self.put(f"{symbol.text} = T.int64()")

        def recurse():
            less = 'R.subtract(count, R.const(1, "int32"))'
            return f"Module.{name}({', '.join(map(self.value, made.params))}, {less})"

        parts = [self.dataflow] * 4 + [self.steps] * 3 + [self.closure]
        for _ in range(self.pick(1, 2, 3) if public else 1):
            self.pick(*parts, *[self.branch] * 3 * made.counted)()
        if recursive:
            self.branch(first, recurse)
            self.put(f"return {self.scope[-1][0]}\n")
        else:
            results = [self.scope[-1], *(self.pick(*self.scope) for _ in range(self.pick(0, 1, 2)))]
            names, made.result = (list(column) for column in zip(*results, strict=True))
            made.result = made.result if len(names) > 1 else made.result[0]
            self.put(f"return {', '.join(names)}\n")
        self.functions.append(made)
        return made

    def text(self):
        return KERNELS.format(name=self.prefix, dtype=self.dtype) + "\n" + "\n".join(self.lines)

    def argument(self, kind, sizes):
        if isinstance(kind, list):
            return tuple(self.argument(each, sizes) for each in kind)
        return self.array([d.at(*sizes) for d in kind])

    def calls(self):
        """Pairs of a public function's name and its arguments."""
        for entry in self.entries:
            for count, sizes in [(2, (3, 2)), (0, self.pick((0, 2), (1, 1), (2, 5), (9, 1)))]:
                arguments = self.argument(entry.params, sizes)
                yield entry.name, [*arguments, *[np.array(count, "int32")] * entry.counted]


def leaves(kind):
    return [leaf for each in kind for leaf in leaves(each)] if isinstance(kind, list) else [kind]


def script_of(parts):
    return "@I.ir_module\nclass Module:\n" + "\n".join(each.text() for each in parts)
