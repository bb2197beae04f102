"""The modules that the passes are tested on: generated ones, and those in tests/cases/passes."""

import random
from pathlib import Path

import numpy as np

import relaxc

WRITTEN = {
    path.stem: path.read_text()
    for path in sorted((Path(__file__).parents[1] / "cases" / "passes").glob("*.py"))
}

UNARY = ["R.nn.relu", "R.tanh", "R.negative", "R.sigmoid", "R.abs"]
BINARY = ["R.add", "R.subtract", "R.multiply", "R.maximum"]
DOUBLE_IN_PLACE = """\
    @T.prim_func(private=True, s_tir=True)
    def double(a: T.handle):
        rows = T.int64()
        A = T.match_buffer(a, (rows, T.int64(4)), "float32")
        for i, j in T.grid(rows, T.int64(4)):
            with T.sblock("double"):
                vi, vj = T.axis.remap("SS", [i, j])
                A[vi, vj] = A[vi, vj] * T.float32(2)
"""


class Writer:
    """Writes one random module. Its values are `rows` (n x 4), `square` (4 x 4), `line` (4) and
    `pair` (two rows). With `effects` it prints and writes in place too."""

    def __init__(self, seed, effects):
        self.random = random.Random(seed)
        self.effects = effects
        self.symbolic = self.random.random() < 0.6
        # TVM's printer numbers a local function's array constants apart, so those do not mix.
        self.nested = self.random.random() < 0.3
        self.lines = []
        self.count = 0
        self.helpers = []
        self.earlier = []

    def type(self, kind, quoted=False):
        rows = ('"n"' if quoted else "n") if self.symbolic else "3"
        if kind == "pair":
            return f"R.Tuple({self.type('rows', quoted)}, {self.type('rows', quoted)})"
        shape = {"rows": f"({rows}, 4)", "square": "(4, 4)", "line": "(4,)"}[kind]
        return f'R.Tensor({shape}, "float32")'

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def put(self, depth, text):
        self.lines.append("    " * depth + text)

    def bind(self, depth, scope, kind, value):
        name = self.name()
        self.put(depth, f"{name} = {value}")
        scope.append((name, kind))
        return name

    def pick(self, scope, kind):
        names = [name for name, has in scope if has == kind]
        if kind == "pair" and not (names and self.random.random() < 0.7):
            return f"({self.pick(scope, 'rows')}, {self.pick(scope, 'rows')})"
        if kind in ("square", "line") and self.nested and not names:
            return f'R.ones({(4,) if kind == "line" else (4, 4)}, "float32")'
        if (
            kind in ("square", "line")
            and not self.nested
            and (not names or self.random.random() < 0.25)
        ):
            line = lambda: [self.random.randint(-4, 4) / 4 for _ in range(4)]  # noqa: E731
            data = line() if kind == "line" else [line() for _ in range(4)]
            return f'R.const({data}, "float32")'
        return self.random.choice(names[-5:] if self.random.random() < 0.7 else names)

    def pure_step(self, depth, scope):
        choose, pick = self.random.choice, lambda kind: self.pick(scope, kind)

        def bind(kind, value):
            return self.bind(depth, scope, kind, value)

        step = choose(
            "unary binary bias matmul weight fill alias pair item repeat cast call heads".split()
        )
        pairs = [name for name, kind in scope if kind == "pair"]
        repeats = [value for value, needs in self.earlier if set(needs) <= set(scope)]
        if step == "binary":
            a, b = pick("rows"), pick("rows")
            value = f"{choose(BINARY)}({a}, {b})"
            self.earlier.append((value, [(a, "rows"), (b, "rows")]))
            bind("rows", value)
        elif step == "bias":
            bind("rows", f"R.add({pick('rows')}, {pick('line')})")
        elif step == "matmul":
            bind("rows", f"R.matmul({pick('rows')}, {pick('square')})")
        elif step == "weight":
            kind = choose(["square", "line"])
            other = choose([pick(kind), 'R.const(0.5, "float32")'])
            value = choose([f"R.permute_dims({pick(kind)})", f"R.multiply({pick(kind)}, {other})"])
            bind(kind, value)
        elif step == "fill":
            bind("square", 'R.ones((4, 4), "float32")')
        elif step == "alias":
            bind("rows", pick("rows"))
        elif step == "pair":
            bind("pair", pick("pair"))
        elif step == "item" and pairs:
            bind("rows", f"{choose(pairs)}[{choose([0, 1])}]")
        elif step == "repeat" and repeats:
            bind("rows", choose(repeats))
        elif step == "cast":
            bind("rows", f"R.match_cast({pick('rows')}, {self.type('rows')})")
        elif step == "call" and self.helpers:
            name, kinds, result = choose(self.helpers)
            called = bind(result, f"Module.{name}({', '.join(pick(kind) for kind in kinds)})")
            if result == "pair":
                bind("rows", f"{called}[{choose([0, 1])}]")
        elif step == "heads":
            shared, biased, activated = pick("rows"), choose([0, 1]), choose([0, 1])
            for _ in range(choose([2, 3])):
                head = self.bind(depth, [], "rows", f"R.matmul({shared}, {pick('square')})")
                if biased:
                    head = self.bind(depth, [], "rows", f"R.add({head}, {pick('line')})")
                if activated:
                    head = self.bind(depth, [], "rows", f"R.nn.relu({head})")
                scope.append((head, "rows"))
        else:
            bind("rows", f"{choose(UNARY)}({pick('rows')})")

    def step(self, depth, scope):
        if self.effects and self.random.random() < 0.1:
            victim = self.pick(scope, "rows")
            call = f"R.call_tir_inplace(Module.double, ({victim},), [0], {self.type('rows')})"
            self.bind(depth, scope, "rows", call)
        else:
            self.pure_step(depth, scope)

    def block(self, depth, scope):
        self.put(depth, "with R.dataflow():")
        inner = list(scope)
        for _ in range(self.random.randint(2, 9)):
            self.step(depth + 1, inner)
        self.bind(depth + 1, inner, "rows", f"R.add({', '.join(self.two(inner))})")
        made = inner[len(scope) :]
        outputs = [each for each in made[:-1] if self.random.random() < 0.25] + made[-1:]
        self.put(depth + 1, f"R.output({', '.join(name for name, _ in outputs)})")
        scope += outputs

    def two(self, scope):
        return self.pick(scope, "rows"), self.pick(scope, "rows")

    def branch(self, depth, scope):
        name = self.name()
        for opening in ("if flag:", "else:"):
            self.put(depth, opening)
            inner = list(scope)
            for _ in range(self.random.randint(0, 3)):
                self.step(depth + 1, inner)
            self.put(depth + 1, f"{name} = R.subtract({', '.join(self.two(inner))})")
        scope.append((name, "rows"))

    def local_function(self, depth, scope):
        name, param = self.name(), self.name()
        self.put(depth, "@R.function")
        self.put(depth, f"def {name}({param}: {self.type('rows')}) -> {self.type('rows')}:")
        inner = (list(scope) if self.random.random() < 0.6 else []) + [(param, "rows")]
        for _ in range(self.random.randint(1, 3)):
            self.step(depth + 1, inner)
        self.put(depth + 1, f"return {self.pick(inner, 'rows')}")
        self.bind(depth, scope, "rows", f"{name}({self.pick(scope, 'rows')})")

    def function(self, name, kinds, result, public):
        scope = [(f"p{at}", kind) for at, kind in enumerate(kinds)]
        params = [f"{param}: {self.type(kind, True)}" for param, kind in scope]
        self.earlier = []
        impure = public and self.effects
        if public:
            params.insert(1, 'flag: R.Tensor((), "bool")')
        self.put(1, f"@R.function(private={not public}, pure={not impure})")
        self.put(1, f"def {name}({', '.join(params)}):")
        if public:
            self.put(2, 'R.func_attr({"num_input": 2})')
        if self.symbolic:
            self.put(2, "n = T.int64()")
        parts = [self.block, self.block, self.step, self.step]
        parts += [self.branch] * public + [self.local_function] * 2 * (public and self.nested)
        for _ in range(self.random.randint(2, 5) if public else self.random.randint(1, 2)):
            self.random.choice(parts)(2, scope)
            if impure and self.random.random() < 0.2:
                self.put(2, f'R.print({self.pick(scope, "rows")}, format="{{}}")')
        self.put(2, f"return {self.pick(scope, result)}")
        self.put(0, "")

    def module(self):
        choose = self.random.choice
        for name in ("first", "second")[: choose([0, 1, 2])]:
            kinds = ["rows"] + [choose(["rows", "pair", "line"]) for _ in range(choose([0, 1, 2]))]
            result = choose(["rows", "pair"])
            self.function(name, kinds, result, False)
            self.helpers.append((name, kinds, result))
        for name in ("main", "other")[: choose([1, 1, 2])]:
            self.function(name, ["rows", "square", "line"], choose(["rows", "pair"]), True)
        kernel = DOUBLE_IN_PLACE if self.effects else ""
        return "@I.ir_module\nclass Module:\n" + kernel + "\n".join(self.lines)


def random_program(seed, effects=False):
    return Writer(seed, effects).module()


def random_network(seed):
    """A chain of convolutions and of the operators that layouts pass through."""
    chance = random.Random(seed)
    steps = [
        "R.nn.conv2d({a}, p1, padding=[1, 1])",
        "R.nn.conv2d({a}, p1, padding=[1, 1])",
        "R.nn.batch_norm(R.nn.conv2d({a}, p1, padding=[1, 1]), p2, p3, p2, R.abs(p3), axis=1,"
        " training=False)[0]",
        "R.nn.batch_norm({a}, p2, p3, p2, R.abs(p3), axis=1, training=False, scale=False)[0]",
        "R.nn.relu({a})",
        "R.add({a}, {b})",
        "R.multiply({a}, R.const(0.5, 'float32'))",
        "R.add({a}, R.reshape(p2, (4, 1, 1)))",
        "R.nn.softmax({a}, axis=1)",
        "R.nn.max_pool2d({a}, pool_size=[3, 3], padding=[1, 1])",
        "R.nn.avg_pool2d({a}, pool_size=[3, 3], padding=[1, 1])",
        "R.add({b}, R.nn.adaptive_avg_pool2d({a}, output_size=[1, 1]))",
        "R.subtract({a}, R.mean({a}, axis=[2, 3], keepdims=True))",
        "R.add({b}, R.expand_dims(R.sum({a}, axis=[2]), axis=[2]))",
        "R.add({b}, R.squeeze(R.max({a}, axis=[0], keepdims=True), axis=[0]))",
        "R.split(R.concat(({a}, {b}), axis=1), 2, axis=1)[1]",
        "R.strided_slice(R.concat(({a}, {b}), axis=3), [3], [2], [7])",
        "R.permute_dims(R.permute_dims({a}, [0, 1, 3, 2]), [0, 1, 3, 2])",
        "R.reshape({a}, (2, 4, 3, 5))",
        "R.nn.layer_norm({a}, p2, p3, axes=[1])",
        "R.nn.group_norm({a}, p2, p3, num_groups=2, channel_axis=1, axes=[2, 3])",
        "R.clip({a}, -1.0, 1.0)",
        "R.astype(R.astype({a}, 'float64'), 'float32')",
        "R.flip({a}, axis=3)",
        "R.image.resize2d({a}, (3, 5))",
    ]
    names, lines = ["p0"], []
    for at in range(chance.randint(3, 8)):
        step = chance.choice(steps if at else steps[:3])
        lines.append(f"v{at} = " + step.format(a=names[-1], b=chance.choice(names)))
        names.append(f"v{at}")
    outputs = ", ".join(dict.fromkeys([chance.choice(names[1:]), names[-1]]))
    shapes = [(2, 4, 3, 5), (4, 4, 3, 3), (4,), (4,)]
    params = [f"p{at}: R.Tensor({shape}, 'float32')" for at, shape in enumerate(shapes)]
    return single_block(params, lines, outputs)


def single_block(params, lines, outputs):
    return f"""\
@I.ir_module
class Module:
    @R.function
    def main({", ".join(params)}):
        R.func_attr({{"num_input": 1}})
        with R.dataflow():
            {(chr(10) + " " * 12).join(lines)}
            R.output({outputs})
        return ({outputs})
"""


def random_heads(seed):
    """Parallel matrix products, each with weights of its own."""
    chance = random.Random(seed)
    batch = chance.choice([(), (2,)])
    params = [f"x: R.Tensor({(*batch, chance.choice([3, 'n']), 4)}, 'float32')"]
    lines, heads = [], []
    biased, activation = chance.random() < 0.7, chance.choice(["relu", "gelu", "silu", None])
    for at in range(chance.randint(2, 4)):
        width = chance.randint(1, 5)
        params += [
            f"w{at}: R.Tensor((4, {width}), 'float32')",
            f"b{at}: R.Tensor(({width},), 'float32')",
        ]
        head = f"R.matmul(x, w{at})"
        if biased and chance.random() < 0.9:
            head = f"R.add({head}, b{at})"
        if activation and chance.random() < 0.9:
            head = f"R.nn.{activation}({head})"
        lines.append(f"h{at} = {head}")
        heads.append(f"h{at}")
    return single_block(params, [*lines, f"y = R.concat(({', '.join(heads)}), axis=-1)"], "y")


def make_input(port, chance, size=3):
    """A value for a parameter. Every symbolic dimension is `size`."""
    shape = tuple(dim if isinstance(dim, int) else size for dim in port.shape or ())
    if port.kind == "tuple":
        return tuple(make_input(field, chance, size) for field in port.fields)
    if port.kind == "shape":
        return relaxc.Shape(shape)
    if port.kind in ("int", "float"):
        return size if port.kind == "int" else 0.5
    if port.dtype and "float" not in port.dtype:
        return chance.integers(0, 2 if port.dtype == "bool" else 4, shape).astype(port.dtype)
    return chance.uniform(-1, 1, shape).astype(port.dtype or "float32")


def leaves(value):
    if isinstance(value, tuple | list) and not isinstance(value, relaxc.Shape):
        return [leaf for field in value for leaf in leaves(field)]
    return [np.asarray(value)]


def assert_same_values(found, expected):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        scale = max(1.0, float(np.abs(b.astype("float64")).max(initial=0)))
        np.testing.assert_allclose(a.astype("float64"), b.astype("float64"), 0, 2e-5 * scale)
