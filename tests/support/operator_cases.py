"""Calls of every tensor operator, each with the value it should give.

A case is a Relax expression over `a`, `b`, `c`..., the operands' descriptions and a reference.
"f[n,3]" describes random floats of that shape; see KINDS. The sizes `n`, `m` and `k` are constants
in one form of a case and symbols in the other. A NumPy array describes itself.
"""

import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SIZES = {"n": 3, "m": 5, "k": 4}
KINDS = {
    "f": ("float32", -3, 3),
    "p": ("float32", 0.1, 0.9),
    "u": ("float32", -1.3, 1.3),
    "g": ("float32", 1.1, 4),
    "h": ("float16", -3, 3),
    "d": ("float64", -3, 3),
    "i": ("int32", -9, 10),
    "q": ("int8", -128, 128),
    "z": ("int32", 1, 4),
    "x": ("int64", -3, 3),
    "y": ("int64", 0, 3),
    "b": ("bool", 0, 2),
    "l": ("int64", -(2**40), 2**40),
    "w": ("uint8", 0, 256),
}
TVM = "what TVM's own build gave; see record_operator_results.py"
RECORDED = Path(__file__).parents[1] / "data" / "operator_results.npz"
NAN, INF = float("nan"), float("inf")


@dataclass
class Case:
    call: str
    operands: tuple
    reference: object
    # Why TVM cannot read the call or gives it another type; see docs/reference/tvm-differences.md.
    unlike_tvm: str = ""

    @property
    def operators(self):
        return re.findall(r"R\.([\w.]+)\(", self.call)

    @property
    def forms(self):
        """Those that can be built: some results' ranks depend on the operands' dimensions."""
        needs_dimensions = self.call == "R.squeeze(a)" or "gather_nd" in self.call
        return ("static", "symbolic") if needs_dimensions else ("static", "symbolic", "rank")

    @property
    def key(self):
        return f"{self.call} on " + " ".join(
            t + str(dims).replace("'", "") for t, dims in self.described()
        )

    def described(self):
        """The dtype and the dimensions, as text, of each operand."""
        for operand in self.operands:
            if isinstance(operand, str):
                yield KINDS[operand[0]][0], [d for d in operand[2:-1].split(",") if d]
            else:
                yield str(operand.dtype), [str(d) for d in operand.shape]

    def inputs(self, sizes=SIZES):
        random = np.random.RandomState(zlib.crc32(self.call.encode()))
        arrays = []
        for operand, (dtype, dims) in zip(self.operands, self.described(), strict=False):
            if isinstance(operand, str):
                draw = random.uniform if "float" in dtype else random.randint
                operand = draw(*KINDS[operand[0]][1:], [eval(d, dict(sizes)) for d in dims])
            arrays.append(np.array(operand, dtype))
        return arrays

    def function(self, name, form, sizes):
        """`form` is "static", "symbolic", "rank" (dimensions unknown) or "unknown" (rank too)."""
        params, symbols = [], set()
        for letter, (dtype, dims) in zip("abcdefg", self.described(), strict=False):
            symbols |= set(dims) & set(SIZES) if form == "symbolic" else set()
            shape = [d if set(re.findall("[a-z]", d)) & set(SIZES) else int(d) for d in dims]
            if form == "static":
                shape = [eval(d, dict(sizes)) for d in dims]
            known = {"rank": f"ndim={len(dims)}", "unknown": "ndim=-1"}
            size = known[form] if form in known else f"shape={tuple(shape)!r}"
            params.append(f'{letter}: R.Tensor({size}, dtype="{dtype}")')
        call = re.sub(
            r'(?<![\w"])[nmk](?![\w="])',
            lambda found: found[0] if found[0] in symbols else str(sizes[found[0]]),
            self.call,
        )
        lines = [f"{s} = T.int64()" for s in sorted(symbols)] + [f"out = {call}", "return out"]
        body = "".join(f"        {line}\n" for line in lines)
        return f"    @R.function\n    def {name}({', '.join(params)}):\n{body}"


def flattened(value):
    if isinstance(value, (tuple, list)):
        return [np.asarray(field) for field in value]
    return [np.asarray(value)]


def module(cases, form, sizes=SIZES):
    functions = [case.function(f"f{i}", form, sizes) for i, case in enumerate(cases)]
    return "@I.ir_module\nclass Module:\n" + "\n".join(functions)


CASES = []


def case(call, operands, reference, unlike_tvm=""):
    operands = operands.split() if isinstance(operands, str) else operands
    CASES.append(Case("R." + call, tuple(operands), reference, unlike_tvm))


def f32(values):
    return np.array(values, "float32")


def i64(values):
    return np.array(values, "int64")


def wide(function):
    """The function, worked out in float64."""
    return lambda *xs: np.asarray(function(*(x.astype("float64") for x in xs))).astype(xs[0].dtype)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


# ---- Element by element. ----

EDGES = f32([NAN, INF, -INF, 0.0, -0.0, 0.5, 1.5, -2.5, 100, -100])
erf = np.vectorize(math.erf)

for (
    name
) in "cos cosh exp sin sinh tan tanh abs negative square sign ceil floor round trunc".split():
    case(f"{name}(a)", "f[n,m]", getattr(np, name))
for name in "abs negative square sign".split():
    case(f"{name}(a)", "i[n,m]", getattr(np, name))
for name in "ceil floor round trunc".split():
    case(f"{name}(a)", "i[n]", lambda a: a)
for name in "isnan isinf isfinite sign round abs tanh".split():
    case(f"{name}(a)", [EDGES], getattr(np, name))
for name in "cos sin tan sinh tanh".split():
    case(f"a{name}(a)", "p[n,m]", getattr(np, "arc" + name))
case("acosh(a)", "g[n]", np.arccosh)
case("log(a)", "g[n]", np.log)
case("sqrt(a)", "g[n]", np.sqrt)
case("rsqrt(a)", "g[n]", lambda a: 1 / np.sqrt(a))
case("exp(a)", "h[n,m]", wide(np.exp))
case("exp(a)", "d[n,m]", np.exp)
case("erf(a)", "f[n,m]", wide(erf))
case("sigmoid(a)", [EDGES], wide(lambda a: 1 / (1 + np.exp(-a))))
case("bitwise_not(a)", "i[n]", np.invert)
case("bitwise_not(a)", "b[m]", np.invert)
case("logical_not(a)", "b[m]", np.logical_not)
case("clip(a, -1, 1.5)", [EDGES], lambda a: np.clip(a, -1, 1.5))
case("clip(a, -2, n)", "i[n,m]", lambda a: np.clip(a, -2, 3))
for dtype in "int32 float16 float64 bool".split():
    case(f'astype(a, "{dtype}")', "f[n,m]", lambda a, t=dtype: a.astype(t))
case('wrap_param(a, "float64")', "f[n]", lambda a: a.astype("float64"))

for name in "add subtract multiply maximum minimum".split():
    case(f"{name}(a, b)", "f[n,1,m] f[k,1]", getattr(np, name))
    case(f"{name}(a, b)", "q[n,m] q[m]", getattr(np, name))
    case(f"{name}(a, b)", [EDGES, EDGES[:, None]], getattr(np, name))
for name in "equal not_equal less less_equal greater greater_equal".split():
    case(f"{name}(a, b)", "z[n,m] z[m]", getattr(np, name))
    case(f"{name}(a, b)", [EDGES, EDGES[:, None]], getattr(np, name))
for name in "and or xor".split():
    case(f"logical_{name}(a, b)", "b[n,m] b[m]", getattr(np, "logical_" + name))
    case(f"bitwise_{name}(a, b)", "b[n,m] b[m]", getattr(np, "bitwise_" + name))
    case(f"bitwise_{name}(a, b)", "i[n,m] i[m]", getattr(np, "bitwise_" + name))
case("logical_and(a, b)", "x[n,m] x[m]", lambda a, b: np.logical_and(a, b).astype("int64"))
case("add(a, b)", "h[n,m] h[]", wide(np.add))
case("add(a, b)", "f[0,m] f[m]", np.add)
case("divide(a, b)", "f[n,m] g[m]", np.divide)
case("divide(a, b)", "i[n,m] z[m]", lambda a, b: np.trunc(a / b).astype("int32"))
for operands in ("f[n,m] g[m]", "i[n,m] z[m]"):
    case("floor_divide(a, b)", operands, np.floor_divide)
    case("mod(a, b)", operands, np.fmod)
    case("floor_mod(a, b)", operands, np.mod)
for name, oracle in ("floor_divide", np.floor_divide), ("floor_mod", np.mod):
    # A constant power of two becomes a shift or a mask.
    case(f"{name}(a, R.const(4, 'int32'))", "i[n,m]", lambda a, oracle=oracle: oracle(a, 4))
case("power(a, b)", "g[n,m] f[m]", np.power)
case("power(a, b)", "i[n,m] z[m]", np.power)
case("atan2(a, b)", "f[n,m] f[m]", np.arctan2)
case("log_add_exp(a, b)", [EDGES, EDGES[:, None]], np.logaddexp)
case("left_shift(a, b)", "i[n,m] z[m]", np.left_shift)
case("right_shift(a, b)", "i[n,m] z[m]", np.right_shift)
case("ewise_fma(a, b, c)", "f[n,m] f[n,m] f[n,m]", lambda a, b, c: a * b + c)
case("where(a, b, c)", "b[n,1] f[m] f[]", np.where)
case("where(a, b, c)", "b[n,m] h[m] h[n,m]", np.where)

case("nn.relu(a)", [EDGES], lambda a: np.maximum(a, 0))
case("nn.relu(a)", "i[n,m]", lambda a: np.maximum(a, 0))
case("nn.leakyrelu(a, 0.2)", "f[n,m]", wide(lambda a: np.where(a > 0, a, 0.2 * a)))
case("nn.gelu(a)", "f[n,m]", wide(lambda a: a / 2 * (1 + erf(a / 2**0.5))))
case(
    "nn.gelu_tanh(a)",
    "f[n,m]",
    wide(lambda a: a / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)))),
)
case("nn.silu(a)", "f[n,m]", wide(lambda a: a / (1 + np.exp(-a))))
case("nn.selu(a)", "f[n,m]", TVM)
case("nn.softplus(a)", [EDGES], wide(lambda a: np.logaddexp(a, 0)))
case("nn.softplus(a, 2.0, 3.0)", "f[n,m]", TVM)
case("nn.prelu(a, b)", "f[n,m,2] f[m]", lambda a, b: np.where(a > 0, a, a * b[:, None]))
case("nn.dropout(a)", "f[n,m]", lambda a: (a, np.ones_like(a)))
case(
    "quantize(a, b, c, axis=0)",
    ["f[3,m]", f32([0.01, 0.1, 0.5]), np.array([3, -7, 0], "int8")],
    lambda a, b, c: np.clip(np.round(a / b[:, None]) + c[:, None], -128, 127).astype("int8"),
)
case("dequantize(a, b, c)", "q[n,m] p[] q[]", lambda a, b, c: (a.astype("float32") - c) * b)
case("dequantize(a, b, c)", "q[n,m] p[m] q[m]", lambda a, b, c: (a.astype("float32") - c) * b)
case(
    "dequantize(a, b, c, block_size=2)",
    ["q[n,5]", "p[n,3]", "q[n,3]"],
    lambda a, b, c: (a.astype("float32") - c.repeat(2, 1)[:, :5]) * b.repeat(2, 1)[:, :5],
    unlike_tvm="TVM has no such form",
)
case(
    "quantize(a, b, c, axis=0, block_size=2)",
    ["f[3,m]", "p[2,m]", "q[]"],
    lambda a, b, c: np.clip(np.round(a / b[[0, 0, 1]]) + c, -128, 127).astype("int8"),
    unlike_tvm="TVM has no such form",
)
case(
    "relaxc.unpack_bits(a, 2)",
    [np.array([[0b11100100, 0b00011011]], "uint8")],
    lambda a: np.array([[0, 1, 2, 3, 3, 2, 1, 0]], "uint8"),
    unlike_tvm="TVM has no such form",
)
case(
    "relaxc.quantize_blocks(a, 2, 'int8', 'float32')",
    [f32([[-62.5, 31, 0, 0], [246, 2, 0.5, -30.75]])],
    lambda a: (
        np.array([[[-125, 62], [0, 0]], [[-123, -1], [2, -123]]], "int8"),
        f32([[0.5, 0], [-2, 0.25]]),
    ),
    unlike_tvm="TVM has no such form",
)
case(
    "relaxc.round_blocks(a, 2)",
    [f32([[127, 2.4, 0, 0, -5], [3.1, -254, 0.26, 12.7, 0]])],
    lambda a: f32([[127, 2, 0, 0, -5], [4, -254, 0.3, 12.7, 0]]),
    unlike_tvm="TVM has no such form",
)
case(
    "relaxc.windows(a, [2], [2], [1, 0], [1])",
    ["f[n,5,m]"],
    lambda a: np.pad(a, [(0, 0), (1, 0), (0, 0)]).reshape(len(a), 3, 2, -1),
    unlike_tvm="TVM has no such form",
)
case(
    "relaxc.weighted_sum(a, b, 0.5, 0.25, 3.0)",
    "q[n,m] q[m]",
    lambda a, b: (a * 0.5 + b * 0.25 + 3).astype("float32"),
    unlike_tvm="TVM has no such form",
)

# ---- Making tensors. ----

case("full((n, 2), b)", "f[n] f[]", lambda a, b: np.full((3, 2), b))
case('full((n, 2), b, "int32")', "f[n] f[]", lambda a, b: np.full((3, 2), b).astype("int32"))
case('zeros((n, 2), "int8")', "f[n]", lambda a: np.zeros((3, 2), "int8"))
case('ones((n * 2,), "float16")', "f[n]", lambda a: np.ones(6, "float16"))
case("full_like(a, b)", "f[n,m] f[]", np.full_like)
case("zeros_like(a)", "i[n,m]", np.zeros_like)
case('ones_like(a, "bool")', "f[n,m]", lambda a: np.ones_like(a, "bool"))
case("eye(n)", "f[n]", lambda a: np.eye(3, dtype="float32"))
case('eye(n, m, 1, "int32")', "f[n,m]", lambda a: np.eye(3, 5, 1, "int32"))
case("eye_like(a, -1)", "f[n,m]", lambda a: np.eye(3, 5, -1, "float32"))
case("arange(m)", "f[m]", lambda a: np.arange(5))
case('arange(1, m * 2, 3, "float32")', "f[m]", lambda a: f32([1, 4, 7]))
case("arange(10, 2, -3)", "", lambda: np.arange(10, 2, -3), "TVM counts one too many")
case("arange(0.5, 3.0, 0.75)", "", lambda: np.arange(0.5, 3, 0.75, "float32"))
case('hamming_window(7, False, 0.54, 0.46, "float32")', "", lambda: f32(np.hamming(7)))
case('hamming_window(7, True, 0.54, 0.46, "float64")', "", lambda: np.hamming(8)[:7])
case("tril(a)", "f[2,n,m]", np.tril)
case("triu(a, -1)", "i[m,n]", lambda a: np.triu(a, -1))
case(
    "one_hot(a, T.float32(2), T.float32(-1), 3, 1)",
    "x[n,m]",
    lambda a: f32(np.where(a[:, None] == np.arange(3)[:, None], 2, -1)),
)
case("shape_to_tensor(R.shape([m, 7, n * m]))", "f[n,m]", lambda a: i64([5, 7, 15]))
case("size(a)", "f[n,m]", lambda a: i64(15))

# ---- Shapes and order. ----

case("reshape(a, (m, n))", "f[n,m]", lambda a: a.reshape(5, 3))
case("reshape(a, (n, m, 2, 3))", "f[n,m,6]", lambda a: a.reshape(3, 5, 2, 3))
case("reshape(a, (1, -1, 6, 1))", "h[n,1,m,2,3]", lambda a: a.reshape(1, -1, 6, 1))
case("reshape(a, (0, -1))", "f[n,m,2]", lambda a: a.reshape(3, -1))
case("reshape(a, ())", "f[1,1]", lambda a: a.reshape(()))
case("reshape(a, R.shape([2, 0]))", "f[0,m]", lambda a: a.reshape(2, 0), "0 in a new shape")
case("flatten(a)", "f[n,2,m]", np.ravel)
case("flatten(a)", "f[]", np.ravel)
case("nn.batch_flatten(a)", "f[n,2,m]", lambda a: a.reshape(3, -1))
case("expand_dims(a, [0, -1, 2])", "f[n,m]", lambda a: np.expand_dims(a, (0, -1, 2)))
case("squeeze(a)", "f[1,3,1]", np.squeeze)
case("squeeze(a, [-2])", "f[1,n,1,m]", lambda a: a.squeeze(-2))
case("permute_dims(a)", "f[n,2,m]", np.transpose)
case("permute_dims(a, [1, -1, 0])", "b[n,2,m]", lambda a: a.transpose(1, 2, 0))
case("broadcast_to(a, (2, n, m))", "f[n,1] f[m]", lambda a, b: np.broadcast_to(a, (2, 3, 5)))
case("collapse_sum_to(a, (n, 1))", "f[2,n,m]", lambda a: a.sum((0, 2))[:, None])
case("collapse_sum_like(a, b)", "f[n,m] f[m]", lambda a, b: a.sum(0))
case("flip(a, -1)", "f[n,m]", lambda a: a[:, ::-1])
case("reverse_sequence(a, b)", "f[n,m,2] z[n]", TVM)
case("repeat(a, 2)", "f[n,m]", lambda a: a.repeat(2))
case("repeat(a, 3, 0)", "f[n,m]", lambda a: a.repeat(3, 0))
case("tile(a, [2, 1, 3])", "f[n,m]", lambda a: np.tile(a, (2, 1, 3)))
case("tile(a, 2)", "f[n,m]", lambda a: np.tile(a, 2))
case(
    "nn.pixel_shuffle(a, 2)",
    "f[n,8,m,k]",
    lambda a: a.reshape(3, 2, 2, 2, 5, 4).transpose(0, 1, 4, 2, 5, 3).reshape(3, 2, 10, 8),
)
case("layout_transform(a, lambda i, j: (j, i))", "f[n,m]", np.transpose)
case("layout_transform(a, lambda i, j: (i * 4 + j,))", "f[n,4]", np.ravel)
case(
    "layout_transform(a, lambda i, j: (j // 2, i, j % 2), pad_value=7)",
    "f[n,m]",
    lambda a: np.pad(a, [(0, 0), (0, 1)], constant_values=7).reshape(3, 3, 2).transpose(1, 0, 2),
)

# ---- Cutting and joining. ----

case("concat((a, b, a), -1)", "f[n,m] f[n,k]", lambda a, b: np.concatenate((a, b, a), -1))
case("concat((a, b))", "h[0,m] h[n,m]", lambda a, b: np.concatenate((a, b)))
case("concat((a, b), None)", "i[n] i[m]", lambda a, b: np.concatenate((a, b)))
case("stack((a, b), 1)", "f[n,m] f[n,m]", lambda a, b: np.stack((a, b), 1))
case("meshgrid((a, b))", "f[n] f[m]", lambda a, b: np.meshgrid(a, b, indexing="ij"))
case('meshgrid((a, b), "xy")', "f[n] f[m]", np.meshgrid, "meshgrid's xy shape")
case("strided_slice(a, [1, 0], [1, -2], [4, 99])", "f[n,m]", lambda a: a[-2:, 1:4])
case("strided_slice(a, [-1], [0], [2**63 - 1], [2])", "f[n,m]", lambda a: a[:, ::2])
case("strided_slice(a, [1], [-1], [-99], [-2])", "f[n,m]", lambda a: a[:, ::-2])
case("strided_slice(a, [1], [n], [m], assume_inbound=True)", "f[n,m]", lambda a: a[:, 3:])
case("strided_slice(a, [0], [2], [1])", "f[n,m]", lambda a: a[2:1], "an empty slice")
case(
    "dynamic_strided_slice(a, b, c, d)",
    ["f[n,m,k]", i64([1, -1, 0]), i64([2**63 - 1, -(2**63), -1]), i64([1, -2, 2])],
    lambda a, *_: a[1:, ::-2, :-1:2],
)
case("split(a, 2, 1)", "f[n,k]", lambda a: np.split(a, 2, 1))
case("split(a, 2, 1)", "f[n,m]", lambda a: np.split(a, [3], 1))
case("split(a, [1, 3, 9], -1)", "f[n,m]", lambda a: np.split(a, [1, 3, 9], -1))
case("split(a, 1)", "f[n]", lambda a: a)
case("slice_scatter(a, b, 1, 5, 2, 1)", "f[n,6] f[n,2]", TVM)
for ours, numpys in (("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")):
    for width in (2, 7):
        case(
            f'nn.pad(a, [0, 1, {width}, 1], "{ours}")',
            "f[n,m]",
            lambda a, mode=numpys, width=width: np.pad(a, [(0, 1), (width, 1)], mode),
        )
case(
    "nn.pad(a, [1, 0, 2, 3], pad_value=4.0)",
    "f[n,m]",
    lambda a: np.pad(a, [(1, 0), (2, 3)], constant_values=4),
)

# ---- Indices from data. ----


def updated(ufunc, x, where, values):
    x = x.copy()
    if ufunc:
        ufunc.at(x, where, values)
    else:
        x[where] = values
    return x


case("take(a, b, 1)", "f[n,m,2] x[k,2]", lambda a, b: a.take(b, 1))
case("take(a, b)", "h[m] y[]", np.take)
case("take(a, R.prim_value(1), 0)", "f[n,m]", lambda a: a[1])
for mode in ("wrap", "clip"):
    case(f'take(a, b, 0, "{mode}")', "f[n,2] i[m]", lambda a, b, mode=mode: a.take(b, 0, mode=mode))
case('take(a, b, 0, "nan")', [f32([1, 2]), i64([-1, 1, 2])], lambda a, b: f32([NAN, 2, NAN]))
case("gather_elements(a, b, 1)", "f[n,m] x[n,k]", lambda a, b: np.take_along_axis(a, b, 1))
case("gather_nd(a, b)", "f[n,m,2] x[k,2]", lambda a, b: a[b[:, 0], b[:, 1]])
case("gather_nd(a, b, 1)", "f[n,m,2] x[n,1]", lambda a, b: a[range(3), b[:, 0]])
case("index_tensor(a, (b, c))", "f[n,m,2] x[k,1] x[2]", lambda a, b, c: a[b, c])
UFUNCS = {"update": None, "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
for name, ufunc in UFUNCS.items():
    case(
        f'scatter_elements(a, b, c, 0, "{name}")',
        "f[n,m] x[k,m] f[k,m]",
        lambda a, b, c, u=ufunc: updated(u, a, (b, np.arange(5)), c),
    )
    case(
        f'scatter_nd(a, b, c, "{name}")',
        "f[n,m,2] x[k,2] f[k,2]",
        lambda a, b, c, u=ufunc: updated(u, a, (b[:, 0], b[:, 1]), c),
    )
case(
    'scatter_elements(a, b, c, 0, "mean")',
    "f[n] y[m] f[m]",
    lambda a, b, c: updated(np.add, a, b, c) / updated(np.add, np.ones_like(a), b, 1),
)
case("scatter_nd(a, b, c)", "f[0] x[0,1] f[0]", lambda a, b, c: a)
case(
    "index_put(a, (b, c), d)",
    "f[n,m] x[k] x[k] f[k]",
    lambda a, b, c, d: updated(None, a, (b, c), d),
)
case(
    "index_put(a, (b, c), d, True)",
    "f[n,m] x[k] x[k] f[k]",
    lambda a, b, c, d: updated(np.add, a, (b, c), d),
)

# ---- Reductions. ----

REDUCTIONS = {name: getattr(np, name) for name in "sum prod min max mean std".split()}
for name, function in {**REDUCTIONS, "variance": np.var}.items():
    case(f"{name}(a)", "u[n,m]", function)
    case(f"{name}(a, [-1, 0], True)", "f[n,2,m]", lambda a, f=function: f(a, (0, 2), keepdims=True))
case("sum(a, 1)", "h[n,300]", wide(lambda a: a.sum(1)))
case("sum(a, 0)", "f[0,m]", lambda a: a.sum(0))
case("sum(a, 0)", "i[n,m]", lambda a: a.sum(0, "int32"))
case("max(a, 1)", "b[n,2]", lambda a: a.any(1))
case("max(a, 1)", [EDGES.reshape(5, 2)], lambda a: a.max(1))
case("mean(a, 1)", [np.int8([[-3, -4], [100, 101]])], lambda a: np.int8([-3, 100]))
case("mean(a, 1)", "q[n,m]", lambda a: np.trunc(a.mean(1)).astype("int8"))
for name in ("argmax", "argmin"):
    function = getattr(np, name)
    case(f"{name}(a)", "f[n,m]", function)
    case(f"{name}(a, 0, True)", "z[m,n]", lambda a, f=function: f(a, 0, keepdims=True))
    case(f"{name}(a, -1)", [f32([[1, NAN, 9, NAN], [-INF] * 4])], lambda a, f=function: f(a, -1))
case("cumsum(a)", "f[n,m]", np.cumsum)
case("cumsum(a, 1)", "h[n,300]", wide(lambda a: a.cumsum(1)))
case('cumsum(a, 0, "int64", True)', "i[n,m]", lambda a: a.cumsum(0, "int64") - a)
case("cumprod(a, -1)", "f[n,m]", lambda a: a.cumprod(-1))
for subscripts, operands in {
    "ij,jk->ik": "f[n,m] f[m,k]",
    "ii": "f[n,n]",
    "ii->i": "f[n,n]",
    "ji": "f[n,m]",
    "...ij,...jk": "f[2,1,n,m] f[k,m,2]",
    "i,ij,j->": "f[n] f[n,m] f[m]",
}.items():
    names = "".join(f"{letter}, " for letter in "abc"[: operands.count("[")])
    case(
        f'einsum(({names}), "{subscripts}")', operands, lambda *xs, s=subscripts: np.einsum(s, *xs)
    )
case("outer(a, b)", "f[n] f[m]", np.outer)

# ---- Sorting and searching. ----


def ranking(x, axis):
    return np.argsort(x, axis, kind="stable").astype("int32")


def in_arrival_order(x):
    values, first, inverse, counts = np.unique(x, True, True, True)
    order = first.argsort()
    return values[order], first[order], order.argsort()[inverse], counts[order]


case("sort(a)", "f[n,37]", np.sort)
case("sort(a)", [EDGES], np.sort)
case("sort(a, 0, True)", "i[m,n]", lambda a: np.sort(a, 0)[::-1])
case("argsort(a)", "z[n,20]", lambda a: ranking(a, -1))
case("argsort(a, 0, True)", "z[m,n]", lambda a: ranking(-a, 0))
case("argsort(a)", "f[n,0]", lambda a: ranking(a, -1))
case("topk(a, 3)", "z[n,20]", lambda a: (-np.sort(-a)[:, :3], ranking(-a, 1)[:, :3]))
case('topk(a, 2, 0, "values", False)', "f[m,n]", lambda a: np.sort(a, 0)[:2])
case('topk(a, 0, ret_type="indices", dtype="int64")', "f[m]", lambda a: np.argsort(-a))
case("median(a)", "f[n,m]", np.median)
case("median(a, 1)", "f[n,k]", lambda a: (np.sort(a)[:, 1], a.argsort()[:, 1]))
case("median(a, [0, 2], True)", "f[n,2,m]", lambda a: np.median(a, (0, 2), keepdims=True))
BOUNDS = np.array([-4, 0, 1, 2, 7], "int32")
case("bucketize(a, b)", ["i[n,m]", BOUNDS], lambda a, b: np.searchsorted(b, a))
case(
    "bucketize(a, b, True, True)",
    ["i[n,m]", BOUNDS],
    lambda a, b: np.searchsorted(b, a, "right").astype("int32"),
)
case("unique(a)", "i[n,m]", np.unique)
case("unique(a, True, True, True, True)", "i[20]", lambda a: np.unique(a, True, True, True))
case("unique(a, False, True, True, True)", "i[20]", in_arrival_order)
case(
    "unique(a, return_counts=True, axis=1)", "b[2,9]", lambda a: np.unique(a, False, False, True, 1)
)
case("unique(a)", "f[0]", np.unique)
case("nonzero(a)", "y[n,m]", lambda a: np.array(np.nonzero(a)))
case("nonzero(a)", [f32([0, 0])], lambda a: np.array(np.nonzero(a)))
case(
    "multinomial_from_uniform(a, b, c)",
    [
        f32([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]]),
        f32([[0.4], [0.4], [1], [0]]),
        i64([[0], [1], [1], [0]]),
    ],
    lambda *_: i64([[1], [0], [2], [0]]),
)

# ---- Softmax, norms, attention and losses. ----


def attend(q, k, v, bias=0, scale=None, seen=True):
    k, v = (x.repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bshd,bthd->bhst", q, k) * (scale or q.shape[3] ** -0.5) + bias
    return np.einsum("bhst,bthd->bshd", softmax(np.where(seen, scores, -np.inf)), v)


def batch_norm(x, gamma, beta, mean, variance):
    return (x - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5) * gamma[:, None] + beta[:, None]


case("nn.softmax(a)", "f[n,m]", softmax)
case("nn.softmax(a, 1)", "h[n,m,k]", wide(lambda a: softmax(a, 1)))
case("nn.softmax(a)", [f32([[1000, 1001, -INF]])], softmax)
case("nn.log_softmax(a, 0)", "f[n,m]", lambda a: np.log(softmax(a, 0)))
case("nn.layer_norm(a, b, c, -1)", "f[n,m] f[m] f[m]", lambda a, b, c: standardized(a, -1) * b + c)
case(
    "nn.layer_norm(a, b, c, [1, 2], 0.1, center=False)",
    "h[n,m,k] h[m,k] h[m,k]",
    wide(lambda a, b, c: standardized(a, (1, 2), 0.1) * b),
)
case(
    "nn.rms_norm(a, b)",
    "f[n,m] f[m]",
    lambda a, b: a / np.sqrt((a * a).mean(-1, keepdims=True) + 1e-5) * b,
)
case(
    "nn.instance_norm(a, b, c, 1, [2])",
    "f[n,m,k] f[m] f[m]",
    lambda a, b, c: standardized(a, 2) * b[:, None] + c[:, None],
)
case(
    "nn.group_norm(a, b, c, 2, -1, [1])",
    "f[n,m,6] f[6] f[6]",
    lambda a, b, c: standardized(a.reshape(3, 5, 2, 3), (1, 3)).reshape(a.shape) * b + c,
)
STATISTICS = "f[n,m,k] f[m] f[m] f[m] g[m]"
case(
    "nn.batch_norm(a, b, c, d, e, 1, training=False)",
    STATISTICS,
    lambda *x: (batch_norm(*x), *x[3:]),
)
case(
    "nn.batch_norm(a, b, c, d, e, 1)",
    STATISTICS,
    lambda a, b, c, d, e: (
        batch_norm(a, b, c, a.mean((0, 2)), a.var((0, 2))),
        0.9 * d + 0.1 * a.mean((0, 2)),
        0.9 * e + 0.1 * a.var((0, 2)),
    ),
)
QKV = "f[2,n,2,k] f[2,m,2,k] f[2,m,2,3]"
case("nn.attention(a, b, c)", QKV, attend)
case("nn.attention(a, b, c)", "h[1,n,4,8] h[1,m,2,8] h[1,m,2,8]", wide(attend))
case(
    "nn.attention_bias(a, b, c, d, T.float32(0.25))",
    QKV + " f[2,1,n,m]",
    lambda *x: attend(*x, 0.25),
)
for corner, shift in (("TopLeft", 0), ("BottomRight", 2)):
    case(
        f'nn.attention(a, b, c, causal_mask="{corner}")',
        QKV,
        lambda *x, shift=shift: attend(*x, seen=np.tri(3, 5, shift)),
    )
case(
    'nn.attention(a, b, c, causal_mask="TopLeft", window_size=T.int32(2))',
    QKV,
    lambda *x: attend(*x, seen=np.tri(3, 5) - np.tri(3, 5, -2)),
)
case(
    'nn.attention_var_len(a, b, c, d, e, causal_mask="TopLeft")',
    ["f[1,m,2,k]"] * 3 + [np.array([0, 2, 5], "int32"), np.array(3, "int32")],
    lambda a, b, c, *_: attend(a, b, c, seen=np.tri(5) * np.equal.outer(*[[0, 0, 1, 1, 1]] * 2)),
)
case("nn.cross_entropy_with_logits(a, b)", "f[n,m] p[n,m]", lambda a, b: -(a * b).sum() / 3)
case("nn.nll_loss(a, b)", "f[m,n] y[m]", lambda a, b: -a[range(5), b].mean())
for reduction, gradient in (("mean", "f[]"), ("sum", "f[]"), ("none", "f[m,2]")):
    case(f'nn.nll_loss(a, b, c, "{reduction}", 1)', "f[m,n,2] y[m,2] p[n]", TVM)
    case(
        f'grad.nll_loss_backward(a, b, c, d, "{reduction}")',
        gradient + " f[m,n,2] y[m,2] p[n]",
        TVM,
    )
case(
    "grad.take_backward(a, b, c, 0)",
    "f[m,2] f[n,2] y[m]",
    lambda a, b, c: updated(np.add, np.zeros_like(b), c, a),
)
for name in ("no_grad", "start_checkpoint", "end_checkpoint"):
    case(f"grad.{name}(a)", "f[n]", lambda a: a)
case("ccl.allgather(a, 1)", "f[n]", lambda a: a)
case("ccl.scatter_from_worker0(a, 1)", "f[n]", lambda a: a)

# ---- Images. ----

for kind in ("max", "avg"):
    case(f"nn.{kind}_pool1d(a, 3, 2, 1)", "f[n,2,m]", TVM)
    case(f"nn.{kind}_pool2d(a, 2, 2)", "f[n,2,m,k]", TVM)
    case(f"nn.{kind}_pool2d(a, (3, 2), (2, 1), (1, 0, 1, 1), (1, 2))", "f[n,2,m,k]", TVM)
    case(f'nn.{kind}_pool2d(a, 3, 2, 1, ceil_mode=True, layout="NHWC")', "f[n,m,k,2]", TVM)
    case(f'nn.{kind}_pool2d(a, 2, layout="NCHW4c")', "f[n,2,m,k,4]", TVM)
    case(f"nn.{kind}_pool3d(a, 2, 2, 1)", "f[1,2,n,m,k]", TVM)
    case(
        f"grad.{kind}_pool2d_backward(a, b, (3, 3), (2, 2), (1, 1, 1, 1))",
        "f[n,2,3,2] f[n,2,5,4]",
        TVM,
    )
case("nn.avg_pool2d(a, 3, 2, 1, ceil_mode=True, count_include_pad=True)", "f[n,2,m,k]", TVM)
case("nn.max_pool1d(a, 1, 2, ceil_mode=True)", "q[n,2,k]", lambda a: a[:, :, ::2])
case('nn.max_pool2d(a, out_layout="NHWC")', "f[n,2,m,k]", lambda a: a.transpose(0, 2, 3, 1))
case("nn.adaptive_avg_pool1d(a, 3)", "f[n,2,m]", TVM)
case("nn.adaptive_avg_pool2d(a, 1)", "f[n,2,m,k]", lambda a: a.mean((2, 3), keepdims=True))
case('nn.adaptive_avg_pool2d(a, (7, 2), "NHWC")', "f[n,m,k,2]", TVM)
case("nn.adaptive_avg_pool2d(a)", "f[n,2,m,k]", lambda a: a)
case("nn.adaptive_avg_pool3d(a, 2)", "f[1,2,n,m,k]", TVM)

IMAGE = "f[n,2,m,k]"
for mode in "half_pixel align_corners asymmetric pytorch_half_pixel".split():
    for method in ("nearest_neighbor", "linear", "cubic"):
        options = f'method="{method}", coordinate_transformation_mode="{mode}"'
        case(f"image.resize2d(a, (8, 3), {options}, rounding_method='floor')", IMAGE, TVM)
NEAREST = 'method="nearest_neighbor"'
for rounding in "round round_prefer_floor round_prefer_ceil ceil".split():
    case(f'image.resize2d(a, (3, 2), {NEAREST}, rounding_method="{rounding}")', IMAGE, TVM)
case(
    f"image.resize2d(a, (m * 2, k * 3), {NEAREST})",
    "q[n,2,m,k]",
    lambda a: a.repeat(2, 2).repeat(3, 3),
)
case('image.resize2d(a, 7, layout="NHWC", method="cubic", cubic_exclude=1)', "f[n,m,k,2]", TVM)
case(
    "image.resize2d(a, 4, (0.1, 0.2, 0.9, 1.2), extrapolation_value=9.0, "
    'coordinate_transformation_mode="tf_crop_and_resize")',
    IMAGE,
    TVM,
)
case("image.resize3d(a, (4, 3, 6))", "f[1,2,n,m,k]", TVM)
for method in ("nearest", "bilinear", "bicubic"):
    for padding, corners in (("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)):
        options = f'"{method}", padding_mode="{padding}", align_corners={bool(corners)}'
        case(f"image.grid_sample(a, b, {options})", IMAGE + " u[n,2,3,4]", TVM)
case('image.grid_sample(a, b, layout="NCDHW")', "f[1,2,n,m,k] u[1,3,2,3,2]", TVM)
case("image.affine_grid(a, (3, 4))", "f[n,2,3]", TVM)
case("image.affine_grid(a, (2, 3, 4), False)", "f[n,3,4]", TVM)

# ---- Detection. ----

ROIS = f32([[0, 0.5, 1, 6, 7.2], [2, 2, 0, 2.6, 3], [1, -4, 3, 12, 14]])
case("vision.roi_align(a, b, 2, 0.5)", [IMAGE, ROIS], TVM)
case('vision.roi_align(a, b, (2, 3), 0.5, 2, True, "NHWC", "max")', ["f[n,m,k,2]", ROIS], TVM)
case("vision.roi_pool(a, b, 2, 0.5)", [IMAGE, ROIS], TVM)
case("vision.get_valid_counts(a, 0.2)", "f[n,m,6]", TVM)
DETECTIONS = f32(
    [
        [0, 0.6, 0, 0, 10, 10],
        [0, 0.9, 1, 1, 10, 11],
        [1, 0.8, 0, 1, 10, 10],
        [0, 0.3, 5, 5, 15, 15],
        [0, 0.5, 30, 30, 20, 20],
        [1, 0.95, 0, 0, 9, 9],
    ]
)[None].repeat(2, 0)
for options in (
    "",
    "force_suppress=True, max_output_size=2",
    "top_k=3, return_indices=False",
    "return_indices=False, invalid_to_bottom=True",
    "soft_nms_sigma=0.5, iou_threshold=0.9, score_threshold=0.25",
):
    case(
        f"vision.non_max_suppression(a, b, c, {options})",
        [DETECTIONS, np.array([5, 6], "int32"), np.arange(12, dtype="int32").reshape(2, 6)],
        TVM,
    )
SCORES = f32([[DETECTIONS[0, :, 1], [0.9, 0.1, 0.1, 0.7, 0.1, 0.1]]])
NMS = [DETECTIONS[:1, :, 2:].copy(), SCORES, i64(2), f32(0.5), f32(0.2)]
case(
    "vision.all_class_non_max_suppression(a, b, c, d, e)",
    NMS,
    lambda *_: (i64([[0, 0, 5], [0, 0, 4], [0, 1, 0], [0, 1, 3]] + [[0] * 3] * 8), i64([4])),
)
case(
    'vision.all_class_non_max_suppression(a, b, c, d, e, "tensorflow")',
    NMS,
    lambda *_: (
        i64([[[0, 5], [0, 4], [1, 0], [1, 3]] + [[0, 0]] * 8]),
        f32([[0.95, 0.5, 0.9, 0.7] + [0] * 8]),
        i64([4]),
    ),
)
for options in ("", "True, 0.3, (0.1, 0.2, 0.3, 0.4), False"):
    case(f"vision.multibox_transform_loc(a, b, c, {options})", "f[n,k,m] u[n,4*m] p[1,m,4]", TVM)
