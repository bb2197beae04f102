"""Random hand-written kernels of several stages, which transpose, patch, scan, multiply and
overwrite their own buffers and their in-place operands.

Every value is a whole number that its type holds exactly, so no order of summing changes a result.
A dimension is a formula in n and m, and a loop nest maps its variables to their extents.
"""

import functools
import math
import random
import re
from dataclasses import dataclass

import numpy as np

from search.graphs import Unsuitable, need

SIZES = [1, 2, 3, 4, 5, 7, 8, 8, 9, 12, 16, 16, 17, 24, 33]
THREADED_SIZES = [(190, 190), (192, 192), (33, 1024), (1030, 32)]
MOST_POINTS = 80_000
LARGEST_INPUT = 3
# Integers wrap, which is exact too.
LARGEST_EXACT = {"float32": 2**24, "float64": 2**53, "int32": math.inf}
# Indices into a dimension d by a loop variable v. Only those that stay inside are used.
ONE_TO_ONE = ["{v}", "{v} + 1", "{v} + 2", "{d} - 1 - {v}", "({v} + 1) % {d}", "{v} * 2"]
ONE_TO_ONE += ["{v} * 2 + 1", "{v} + {d} // 2"]
MANY_TO_ONE = ["{v} // 2", "{v} % {d}", "T.max({v} - 1, 0)", "T.min({v} + 1, {d} - 1)", "0"]
MANY_TO_ONE += ["{d} - 1", "(i + j) % {d}", "i + j", "{v} * {d} // {e}"]
PARTS = ["{}", "{}", "{} - 1", "{} // 2", "({} + 1) // 2"]
GUARDS = ["i < j", "j % 2 == 0", "i + j > 2", "i != 1", "j < 5"]
compiled = functools.cache(lambda text: compile(re.sub(r"T\.(min|max)", r"\1", text), "", "eval"))


@dataclass
class Memory:
    largest: float  # no element's magnitude is above this


@dataclass(eq=False)
class Buffer:
    name: str
    shape: tuple  # of the part that holds values
    memory: Memory


def spelled(shape):
    return "(" + "".join(f"{d}, " for d in shape) + ")"


class Kernel:
    """One kernel and the function that calls it. With `aliased`, two operands share memory."""

    def __init__(self, seed, aliased=False):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.name, self.dtype = f"k{seed}", self.pick(*["float32"] * 4, "int32", "int32", "float64")
        self.choose_sizes()
        first = self.pick(*[(self.n, self.m)] * 3, (self.m, self.n))
        self.params = [Buffer("A", first, Memory(2 * LARGEST_INPUT))]
        for name in "BC"[: self.pick(1, 1, 2)]:
            shape = self.pick(first, first, first[::-1])
            shared = aliased and name == "B"
            memory = self.params[0].memory if shared else Memory(2 * LARGEST_INPUT)
            self.params.append(Buffer(name, shape, memory))
        self.in_place = self.params[: self.pick(1, 1, 1, 2) if aliased else self.pick(0, 1, 1, 2)]
        self.readable, self.temps, self.results = list(self.params), [], []
        self.body, self.count, self.aliased = [], 0, aliased
        for _ in range(self.pick(0, 0, 1, 2) if aliased else self.pick(1, 2, 2, 3, 4)):
            self.attempt(lambda: self.pick(*self.STAGES)(self))
        self.attempt(self.finish)
        self.lines = self.kernel_lines() + self.caller_lines()

    # ---- Pieces.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def fresh_name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def choose_sizes(self):
        sizes = [(self.pick(*SIZES), self.pick(*SIZES)) for _ in range(2)]
        if self.chance(0.12):
            sizes[0] = self.pick(*THREADED_SIZES)
        self.runs = [{"n": n, "m": m} for n, m in sizes]
        self.n, self.m = (self.pick(name, *[str(self.runs[0][name])] * 2) for name in "nm")
        if self.chance(0.4):
            self.m = self.n = min(self.n, self.m, key=lambda d: self.sizes(d)[0])
        self.symbols = sorted({self.n, self.m} & {"n", "m"})
        self.runs = self.runs[: 2 if self.symbols else 1]

    def sizes(self, dim):
        return [eval(compiled(dim), dict(run)) for run in self.runs]

    def dim(self, form, *dims):
        text = form.format(*dims)
        need(min(self.sizes(text)) > 0)
        if not re.search("[nm]", text):
            return str(self.sizes(text)[0])
        return text if form == "{}" else f"({text})"

    def points(self, loops):
        return max(map(math.prod, zip(*map(self.sizes, loops.values()), strict=True)))

    def number(self, *choices):
        return f"T.{self.dtype}({self.pick(*choices)})"

    def is_inside(self, index, dim, loops):
        for run in self.runs:
            counts = [np.arange(eval(compiled(extent), dict(run))) for extent in loops.values()]
            names = dict(zip(loops, np.ix_(*counts), strict=True), min=np.minimum, max=np.maximum)
            values = np.asarray(eval(compiled(index), run | names))
            if values.min() < 0 or values.max() >= eval(compiled(dim), dict(run)):
                return False
        return True

    def index(self, var, dim, loops, plain):
        forms = self.random.sample(ONE_TO_ONE * 2 + MANY_TO_ONE, 6) + ["{v} % {d}"]
        for form in ["{v}", "0"][: 1 + (dim == "1")] * self.chance(plain) + forms:
            if self.is_inside(index := form.format(v=var, d=dim, e=loops[var]), dim, loops):
                return index
        raise Unsuitable

    def element(self, buffer, loops, order="ij", plain=0.65):
        pairs = zip(order, buffer.shape, strict=True)
        return f"{buffer.name}[{', '.join(self.index(v, d, loops, plain) for v, d in pairs)}]"

    def read(self, buffer, loops):
        (rows, columns), own = buffer.shape, (loops["i"], loops["j"])
        if self.chance(0.08):  # in the order of memory
            at = f"(i * {own[1]} + j + {self.pick(0, 0, 1)})"
            return f"{buffer.name}[{at} // {columns} % {rows}, {at} % {columns}]"
        if self.chance(0.12) and own == buffer.shape:  # shifted, with a border
            guard, at = self.pick(
                ("i > 0", "i - 1, j"), ("j > 1", "i, j - 2"), (f"j + 1 < {columns}", "i, j + 1")
            )
            return f"T.if_then_else({guard}, {buffer.name}[{at}], {self.number(0, 1)})"
        fitting = [at for at in ("ij", "ji") if (loops[at[0]], loops[at[1]]) == buffer.shape]
        return self.element(buffer, loops, self.pick(*fitting or ["ij", "ji"]))

    def source(self):
        return self.readable[-1] if self.chance(0.6) else self.pick(*self.readable)

    def writable(self):
        own = [buffer for buffer in self.readable if buffer not in self.params]
        need(self.in_place or own)
        return self.pick(*self.in_place * 2, *own)

    def temp(self, shape):
        """Some are larger than the part that is written."""
        buffer = Buffer(self.fresh_name("U"), shape, Memory(0))
        allocated = spelled(f"{d} + 1" if self.chance(0.1) else d for d in shape)
        self.temps.append(f'{buffer.name} = T.sblock_alloc_buffer({allocated}, "{self.dtype}")')
        return buffer

    def wrote(self, buffer, largest):
        need(largest <= LARGEST_EXACT[self.dtype])
        buffer.memory.largest = max(buffer.memory.largest, largest)
        self.readable = [each for each in self.readable if each is not buffer] + [buffer]

    def value(self, target, loops, first):
        """A formula that reads `first`, and a bound on what the nest leaves in `target`."""
        sources = [first, *(self.source() for _ in range(self.pick(0, 0, 1, 1, 2)))]
        text, largest = self.read(first, loops), first.memory.largest
        feedback = [each for each in sources if each.memory is target.memory]
        for other in sources[1:]:
            form = self.pick("{} + {}", "{} - {}", "T.max({}, {})", *["({}) * {}"] * (not feedback))
            text, size = form.format(text, self.read(other, loops)), other.memory.largest
            largest = largest * size if "*" in form else largest + size
        if self.chance(0.6):
            text, largest = f"{text} + {self.number(1, 2, -3)}", largest + 3
        if self.chance(0.3):  # costly, so that it is not computed twice
            text = f"T.floor(T.abs({text}))" if "float" in self.dtype else f"T.abs({text})"
        if feedback:  # each point may add to what the last wrote
            own = target.memory.largest
            largest = own + (largest - own) * self.points(loops) if len(feedback) == 1 else math.inf
        return text, largest

    def nest(self, loops, statements, guard=None, init=None, block=None):
        """Writes the loops, in any order. Those named k... are reduced."""
        need(self.points(loops) <= MOST_POINTS)
        names = list(loops) if self.chance(0.75) else self.random.sample(list(loops), len(loops))
        self.body.append(f"for {', '.join(names)} in T.grid({', '.join(map(loops.get, names))}):")
        if not (init or (self.chance(0.6) if block is None else block)):
            inner = [f"if {guard}:", *indented(statements)] if guard else statements
            self.body += indented(inner)
            return
        kinds = "".join("R" if name[0] == "k" else "S" for name in loops)
        inner = [f'v{", v".join(loops)} = T.axis.remap("{kinds}", [{", ".join(loops)}])']
        inner += [f"T.where({guard})"] * bool(guard)
        statements = ["with T.init():", f"    {init}"] * bool(init) + statements
        inner += [re.sub(rf"\b({'|'.join(loops)})\b", r"v\1", line) for line in statements]
        self.body += indented([f'with T.sblock("{self.fresh_name("s")}"):', *indented(inner)])

    def assign(self, target, element, loops, first, guard=None):
        value, largest = self.value(target, loops, first)
        statements = [f"{element} = {value}"]
        if self.chance(0.15):
            let = self.fresh_name("t")
            statements = [f"{let} = {value}", f"{element} = {let}"]
        self.nest(loops, statements, guard)
        self.wrote(target, largest)

    def fill(self, target, first):
        """Writes every element, at once or in two parts."""
        loops, axis = dict(zip("ij", target.shape, strict=True)), self.pick("i", "j")
        parts, element = [(loops[axis], axis)], f"{target.name}[i, j]"
        if self.chance(0.15):
            cut = self.dim(self.pick(*PARTS[2:]), loops[axis])
            parts = [(cut, axis), (self.dim("{} - {}", loops[axis], cut), f"{axis} + {cut}")]
        elif self.chance(0.1):
            parts = [(loops[axis], f"{loops[axis]} - 1 - {axis}")]
        readable = self.readable
        for extent, index in parts:
            self.readable = readable  # a new buffer holds values only after its last part
            self.assign(target, element.replace(axis, index), loops | {axis: extent}, first)

    # ---- Stages.

    def derive(self):
        source = self.source()
        a, b = source.shape
        forms = [("{0}", "{1}")] * 5 + [("{1}", "{0}")] * 3 + [("{0} // 2", "{1} * 2")]
        forms += [("{0} - 1", "{1}"), ("{0}", "({1} + 1) // 2"), ("{0} // {1} + 1", "{1}")]
        shape = [{"{0}": a, "{1}": b}.get(f) or self.dim(f, a, b) for f in self.pick(*forms)]
        self.fill(self.temp(tuple(shape)), source)

    def overwrite(self):
        self.fill(self.writable(), self.source())

    def update(self):
        """A buffer's new values go through a temporary."""
        target = self.writable()
        self.fill(between := self.temp(target.shape), target)
        self.fill(target, between)

    def patch(self):
        """Writes part of a buffer, and some elements more than once."""
        target = self.writable()
        loops = {v: self.dim(self.pick(*PARTS), d) for v, d in zip("ij", target.shape, strict=True)}
        guard = self.pick(*GUARDS) if self.chance(0.3) else None
        self.assign(target, self.element(target, loops, plain=0.3), loops, self.source(), guard)

    def scatter(self):
        """Many points write each element, or add to it, as in a transposed convolution."""
        target, source = self.writable(), self.source()
        need(source.memory is not target.memory)
        loops, (a, b) = dict(zip("ij", source.shape, strict=True)), target.shape
        pairs = [("i // 2", "j"), ("i", "j // 2"), ("i + j", "j // 4"), ("i // 3", "i + j")]
        row, column = self.pick(*pairs, ("i % 2", "j"), ("j", "i // 2"), ("i // 2 + j // 2", "0"))
        if not self.is_inside(row, a, loops):
            row = f"({row}) % {a}"
        if not self.is_inside(column, b, loops):
            column = f"({column}) % {b}"
        element, term = f"{target.name}[{row}, {column}]", f"{source.name}[i, j]"
        self.nest(loops, [f"{element} = {self.pick(term, *[f'{element} + {term}'] * 2)}"])
        self.wrote(target, target.memory.largest + source.memory.largest * self.points(loops))

    def scan(self):
        target, axis = self.writable(), self.pick("i", "j")
        source = self.pick(target, self.source())
        loops = dict(zip("ij", target.shape, strict=True))
        steps = loops[axis] = self.dim("{} - 1", loops[axis])
        pair = self.pick((f"{axis} + 1", axis), (f"{steps} - 1 - {axis}", f"{steps} - {axis}"))
        here, before = (f"{target.name}[i, j]".replace(axis, index) for index in pair)
        need(source is target or source.memory is not target.memory)
        term = here if source is target else self.read(source, loops)
        self.nest(loops, [f"{here} = {before} + {term}"])
        self.wrote(target, target.memory.largest + source.memory.largest * max(self.sizes(steps)))

    def swap(self):
        target, let = self.writable(), self.fresh_name("t")
        loops = {v: self.dim(self.pick(*PARTS), d) for v, d in zip("ij", target.shape, strict=True)}
        a, b = self.element(target, loops), self.element(target, loops, self.pick("ij", "ji"), 0.3)
        self.nest(loops, [f"{let} = {a}", f"{a} = {b}", f"{b} = {let}"])
        self.wrote(target, 0)

    def accumulate(self, target, loops, term, largest, combine="{} + {}"):
        """Combines `term` over the loop k, in one of the ways that people write that."""
        element, start = f"{target.name}[i, j]", self.number(0, 0, 0, 1)
        outer, terms = {name: loops[name] for name in "ij"}, loops["k"]
        reduced, guard, lets = {"k": terms}, None, []
        if self.chance(0.3):
            step = self.pick(2, 4, 4, 8)
            reduced = {"ko": self.dim(f"({{}} + {step - 1}) // {step}", terms), "ki": str(step)}
            term = re.sub(r"\bk\b", f"(ko * {step} + ki)", term)
            if any(size % step for size in self.sizes(terms)):
                guard = f"ko * {step} + ki < {terms}"
        if self.chance(0.25):
            let = self.fresh_name("t")
            lets, term = [f"{let} = {term}"], let

        def add_to(total):
            return [*lets, f"{total} = {combine.format(*self.random.sample([total, term], 2))}"]

        form = self.pick("init", "init", "two nests", "inner loop", "local")
        if target in self.readable and self.chance(0.5):
            self.nest(outer | reduced, add_to(element), guard)
        elif form == "init":
            self.nest(outer | reduced, add_to(element), guard, init=f"{element} = {start}")
        elif form == "two nests":
            self.nest(outer, [f"{element} = {start}"])
            self.nest(outer | reduced, add_to(element), guard)
        else:
            need(self.points(loops) <= MOST_POINTS)
            local = self.fresh_name("total")
            total = f"{local}[0]" if form == "local" else element
            inner = [f"if {guard}:", *indented(add_to(total))] if guard else add_to(total)
            for name, extent in reversed(reduced.items()):
                inner = [f"for {name} in range({extent}):", *indented(inner)]
            inner = [f"{total} = {start}", *inner]
            if form == "local":
                inner.append(f"{element} = {total}")
                allocation = f'{local} = T.alloc_buffer((1,), "{self.dtype}", scope="local")'
                self.pick(inner, inner, self.temps).insert(0, allocation)
            self.nest(outer, inner, block=False)
        self.wrote(target, target.memory.largest + 1 + largest * max(self.sizes(terms)))

    def reduce(self):
        source, along_rows = self.source(), self.chance(0.7)
        a, b = source.shape
        loops = {"i": a, "j": "1", "k": b} if along_rows else {"i": "1", "j": b, "k": a}
        term = self.element(source, loops, "ik" if along_rows else "kj", plain=0.85)
        target, combine = self.temp((loops["i"], loops["j"])), self.pick("{} + {}", "T.max({}, {})")
        self.accumulate(target, loops, term, source.memory.largest, combine)
        if self.chance(0.7):  # as a norm does
            centred = self.pick(self.temp(source.shape), *[source] * (source in self.in_place))
            total = f"{target.name}[{'i, 0' if along_rows else '0, j'}]"
            self.nest({"i": a, "j": b}, [f"{centred.name}[i, j] = {source.name}[i, j] - {total}"])
            self.wrote(centred, source.memory.largest + target.memory.largest)

    def matmul(self):
        left, right = self.source(), self.pick(*self.readable)
        first, second = self.pick("ik", "ik", "ki"), self.pick("kj", "kj", "jk")
        loops = dict(zip(second + first, right.shape + left.shape, strict=True))
        loops = {name: loops[name] for name in "ijk"}
        a, b = self.element(left, loops, first, 0.9), self.element(right, loops, second, 0.9)
        form = self.pick(
            *["{0} * {1}"] * 3, "{0} * {1} * {2}", "{2} * {0} * {1}", "{0} * ({1} * {2})"
        )
        shape = loops["i"], loops["j"]
        apart = [
            each
            for each in self.in_place
            if each.shape == shape and all(each.memory is not x.memory for x in (left, right))
        ]
        target = self.pick(*apart) if apart and self.chance(0.5) else self.temp(shape)
        largest = 3 * left.memory.largest * right.memory.largest
        self.accumulate(target, loops, form.format(a, b, self.number(2, -1, 3)), largest)

    STAGES = (derive, update, patch, matmul) * 2 + (overwrite, scatter, scan, swap, reduce)

    def finish(self):
        """What the last stage wrote reaches a result."""
        last = self.readable[-1]
        if self.aliased:
            self.fill(self.params[0], self.pick(self.params[1], self.params[1], last))
        elif self.in_place and self.chance(0.6):
            if last not in self.in_place:
                self.fill(self.pick(*self.in_place), last)
        else:
            shape = last.shape if self.chance(0.8) else self.params[0].shape
            self.fill(result := Buffer("Y", shape, Memory(0)), last)
            self.results.append(result)

    def attempt(self, stage):
        for _ in range(100):
            before = list(self.body), list(self.temps), list(self.readable)
            try:
                return stage()
            except Unsuitable:
                self.body, self.temps, self.readable = before
        raise AssertionError(f"no stage fits {self.name}")

    # ---- The functions.

    def type(self, buffer, quoted=False):
        dims = [f'"{d}"' if quoted and not d.isdigit() else d for d in buffer.shape]
        return f'R.Tensor({spelled(dims)}, "{self.dtype}")'

    def declarations(self):
        return [f"{symbol} = T.int64()" for symbol in self.symbols]

    def kernel_lines(self):
        buffers = self.params + self.results
        handles = ", ".join(f"{each.name.lower()}: T.handle" for each in buffers)
        matches = [
            f'{x.name} = T.match_buffer({x.name.lower()}, {spelled(x.shape)}, "{self.dtype}")'
            for x in buffers
        ]
        body = self.declarations() + matches + self.temps + self.body
        return [
            "@T.prim_func(private=True)",
            f"def {self.name}_kernel({handles}):",
            *indented(body),
        ]

    def function(self, name, params, body, private=False):
        listed = ", ".join(f"{each.name}: {self.type(each, quoted=True)}" for each in params)
        body = indented(self.declarations() + body)
        return [f"@R.function(private={private})", f"def {name}({listed}):", *body]

    def aliases(self, first):
        """Bindings of `a` and `b` that share memory, made from the tensor `first`."""
        a, b = self.params[:2]
        forms = [f"R.memory.view(a, R.shape([{', '.join(b.shape)}]))"]
        forms += ["a", "a", f"R.match_cast(a, {self.type(a)})", "(a, a)[1]"] * (a.shape == b.shape)
        if self.chance(0.7):
            return [f"a = {first}", f"b = {self.pick(*forms)}"]
        offsets = self.random.sample([0, self.pick(1, 3, 16)], 2)
        flat = f'(R.reshape({first}, (-1,)), R.ones((16,), "{self.dtype}"))'
        return [f"whole = R.concat({flat})"] + [
            f"{x.name.lower()} = R.memory.view(whole, R.shape([{', '.join(x.shape)}]), "
            f"relative_byte_offset={offset * np.dtype(self.dtype).itemsize})"
            for x, offset in zip((a, b), offsets, strict=True)
        ]

    def caller_lines(self):
        def call(names):
            kernel = f"Module.{self.name}_kernel, {spelled(names)}"
            types = f"[{', '.join(map(self.type, self.in_place + self.results))}]"
            places = [*range(len(self.in_place)), *[-1] * len(self.results)]
            if self.in_place:
                return f"R.call_tir_inplace({kernel}, {places}, {types})"
            return f"R.call_tir({kernel}, {types})"

        given = [self.pick(x.name, f"R.add({x.name}, {x.name})") for x in self.params]
        names, lines = [x.name.lower() for x in self.params], []
        body = [f"{name} = {value}" for name, value in zip(names, given, strict=True)]
        if self.aliased:
            body[:2] = self.aliases(given[0])
        if self.chance(0.25):  # the function that calls the kernel does not see what is shared
            inner = [f"y = {call(x.name for x in self.params)}", "return y"]
            lines = self.function(f"{self.name}_inner", self.params, inner, private=True)
            body.append(f"y = Module.{self.name}_inner{spelled(names)}")
        else:
            body.append(f"y = {call(names)}")
        last = "y[0]" if len(self.in_place + self.results) > 1 else "y"
        body.append(f"return {self.pick('y', 'y', f'(y, R.negative({last}))')}")
        return lines + self.function(self.name, self.params, body)

    def text(self):
        return "\n".join(indented(self.lines)) + "\n"

    def calls(self):
        """Pairs of the function's name and its arguments."""
        for sizes in zip(
            *(zip(*map(self.sizes, x.shape), strict=True) for x in self.params), strict=True
        ):
            values = (self.data.integers(-LARGEST_INPUT, LARGEST_INPUT + 1, each) for each in sizes)
            yield self.name, [each.astype(self.dtype) for each in values]


class Overlaps(Kernel):
    """Mostly nests whose points write the same elements, whatever their blocks' axes claim."""

    STAGES = (Kernel.scatter, Kernel.scatter, Kernel.scatter, Kernel.patch, Kernel.derive)


def indented(lines):
    return ["    " + line for line in lines]
