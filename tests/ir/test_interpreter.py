"""What Relax and TensorIR mean: the interpreter, and in places compiled code, against NumPy."""

import textwrap

import ml_dtypes
import numpy as np
import pytest

import relaxc

ENGINES = pytest.mark.parametrize("engine", [relaxc.interpret, relaxc.build])


def module(*functions):
    body = "\n".join(textwrap.indent(textwrap.dedent(text), "    ") for text in functions)
    return relaxc.parse(f"@I.ir_module\nclass Module:\n{body}", filename="m.py")


def kernel(body, dtype="float32", out=None, size=8):
    """A function of vectors A and B, whose kernel fills the vector C."""
    out = out or dtype
    head = f"""
        @T.prim_func(private=True)
        def k(A: T.Buffer(({size},), "{dtype}"), B: T.Buffer(({size},), "{dtype}"),
              C: T.Buffer(({size},), "{out}")):
    """
    main = f"""
        @R.function
        def main(a: R.Tensor(({size},), "{dtype}"), b: R.Tensor(({size},), "{dtype}")):
            return R.call_tir(Module.k, (a, b), R.Tensor(({size},), "{out}"))
    """
    text = textwrap.dedent(head) + textwrap.indent(textwrap.dedent(body), "    ")
    return relaxc.interpret(module(text, main))["main"]


def elementwise(expression, a, b, out=None):
    body = f"for i in range({len(a)}):\n    C[i] = {expression}"
    return kernel(body, a.dtype.name, out, len(a))(a, b)


INTEGER_FORMULAS = {
    "A[i] + B[i]": np.add,
    "A[i] - B[i]": np.subtract,
    "A[i] * B[i]": np.multiply,
    "A[i] // B[i]": np.floor_divide,
    "A[i] % B[i]": np.mod,
    "T.truncmod(A[i], B[i])": np.fmod,
    "T.min(A[i], B[i])": np.minimum,
    "T.max(A[i], B[i])": np.maximum,
    "A[i] ^ B[i]": np.bitwise_xor,
    "~A[i] & B[i]": lambda a, b: ~a & b,
    "A[i] << B[i]": np.left_shift,
    "A[i] >> B[i]": np.right_shift,
    "T.Select(A[i] < B[i], A[i], ~B[i])": lambda a, b: np.where(a < b, a, ~b),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integers_wrap_and_never_trap(dtype):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.max, 0, 1, 3, 7, info.max - 1, -1 if info.min else 70], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    for formula, oracle in INTEGER_FORMULAS.items():
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(elementwise(formula, a, b), oracle(a, b), formula)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_floats_round_after_each_operation(dtype):
    a, b = np.random.default_rng(0).normal(0, 9, (2, 200)).astype(dtype)
    a[:3], b[2:5] = [np.nan, np.inf, 0], [0, np.nan, -np.inf]
    with np.errstate(all="ignore"):
        expected = {"(A[i] * B[i] + A[i]) / B[i]": (a * b + a) / b}
        expected["T.max(A[i], B[i])"] = np.maximum(a, b)
        expected["T.sqrt(T.abs(A[i]))"] = np.sqrt(np.abs(a))
    for formula, value in expected.items():
        np.testing.assert_array_equal(elementwise(formula, a, b).astype("f8"), value.astype("f8"))


def test_casts_saturate_and_reinterpretation_keeps_bits():
    x = np.array([np.nan, np.inf, -np.inf, 300, -300, 1.9, -1.9], "float32")
    assert list(elementwise('T.Cast("int8", A[i])', x, x, "int8")) == [
        0,
        127,
        -128,
        127,
        -128,
        1,
        -1,
    ]
    bits = np.array([0x7F800001, 0xFFC12345, 0x3F800000], "uint32")
    floats = elementwise('T.reinterpret("float32", A[i])', bits, bits, "float32")
    np.testing.assert_array_equal(floats.view("uint32"), bits)


A = np.arange(8, dtype="float32")
B = A[::-1] * 10
STATEMENTS = {
    "vectors": ("C[0:8] = A[T.Ramp(7, -1, 8)] * T.Broadcast(B[0], 8)", A[::-1] * B[0]),
    "lanes are read before any is written": (
        "C[0:8] = A[0:8]\nC[0:8] = C[T.Ramp(7, -1, 8)]",
        A[::-1],
    ),
    "shuffle": (
        "C[0:8] = T.Shuffle([A[0:8], B[0:8]], [0, 8, 1, 9, 2, 10, 7, 15])",
        np.concatenate([A, B])[[0, 8, 1, 9, 2, 10, 7, 15]],
    ),
    "only the chosen arm is evaluated": (
        "for i in range(8):\n    C[i] = T.if_then_else(i > 0, A[i - 1], T.float32(-1))",
        A - 1,
    ),
    "break and continue": (
        """
        C[0:8] = B[0:8]
        for i in range(1, 8):
            if i == 2:
                continue
            if i == 5:
                break
            C[i] = A[i]
        """,
        np.where(np.isin(A, [1, 3, 4]), A, B),
    ),
    "while": (
        """
        for i in range(8):
            C[i] = B[i]
            while C[i] > A[i]:
                C[i] = C[i] - T.float32(1)
        """,
        np.minimum(A, B),
    ),
    "a reduction starts afresh for each output": (
        """
        for i, j in T.grid(8, 9):
            with T.block("sum"):
                T.where(j < 8)
                vi, vj = T.axis.remap("SR", [i, j])
                with T.init():
                    C[vi] = B[vi]
                C[vi] = C[vi] + A[vj]
        """,
        B + A.sum(),
    ),
    "views": (
        """
        M = T.decl_buffer((2, 4), "float32", data=A.data)
        for i in range(4):
            with T.block("column"):
                vi = T.axis.spatial(4, i)
                column = T.match_buffer(M[0:2, vi : vi + 1], (2, 1), "float32")
                C[2 * vi] = column[0, 0]
                C[2 * vi + 1] = column[1, 0]
        """,
        A.reshape(2, 4).T.ravel(),
    ),
    "libm by name": (
        'for i in range(8):\n    C[i] = T.call_extern("float32", "sqrtf", A[i])',
        np.sqrt(A),
    ),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements(name):
    body, expected = STATEMENTS[name]
    np.testing.assert_array_equal(kernel(body)(A, B), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(9):\n    C[i] = A[0]", r"m.py:8:.*index 8 is out of range .* 'C'"),
        ('C[0] = A[T.Cast("int32", A[0]) - 1]', "index -1 is out of range"),
        ('M = T.decl_buffer((9,), "float32", data=A.data)\nC[0] = M[8]', "reaches outside"),
        ('assert A[0] > B[0], "too small"', "too small"),
    ],
)
def test_kernels_are_checked(body, message):
    with pytest.raises(relaxc.Error, match=message):
        kernel(body)(A, B)


COUNTDOWN = """
    @R.function
    def main(n: R.Tensor((), "int64"), total: R.Tensor((), "int64")) -> R.Tensor((), "int64"):
        if n > R.const(0, "int64"):
            result = {}
        else:
            result = total
        return result
"""


@ENGINES
def test_tail_calls_take_no_stack(engine):
    main = engine(module(COUNTDOWN.format('Module.main(n - R.const(1, "int64"), total + n)')))[
        "main"
    ]
    assert main(np.int64(50000), np.int64(0)) == 50000 * 50001 // 2


@ENGINES
def test_other_recursion_has_a_limit(engine):
    main = engine(module(COUNTDOWN.format('Module.main(n - R.const(1, "int64"), total) + n')))[
        "main"
    ]
    assert main(np.int64(300), np.int64(0)) == 300 * 301 // 2
    with pytest.raises(relaxc.Error, match="nest too deeply"):
        main(np.int64(10**9), np.int64(0))


@ENGINES
def test_local_functions_capture_values_and_symbols(engine):
    source = """
        @R.function
        def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")):
            n = T.int64()

            @R.function
            def spread(z: R.Tensor(("k",), "float32")):
                k = T.int64()
                return R.reshape(z, (k, 1)) + R.reshape(x, (1, n))

            return (spread(x), spread(y))
    """
    first, second = engine(module(source))["main"](A, B[:3])
    np.testing.assert_array_equal(first, A[:, None] + A)
    np.testing.assert_array_equal(second, B[:3, None] + A)


@ENGINES
def test_arguments_and_casts_are_checked(engine):
    source = """
        @R.function
        def main(x: R.Tensor(("2 * n",), "float32"), y: R.Tensor(("n",), "float32"), z: R.Any):
            n = T.int64()
            w = R.match_cast(z, R.Shape([n, 3]))
            return R.shape([n + 1])
    """
    main = engine(module(source))["main"]
    assert main(A, B[:4], relaxc.Shape([4, 3])) == (5,)
    for args, message in [
        ((A, B[:3], None), "dimension 0 of .*x.* = 6, but is 8"),
        (
            (A, B[:4].astype("int32"), None),
            "must be a tensor of float32 with rank 1, but is .*int32",
        ),
        ((A, B[:4], None), "m.py:7:.*must be a shape with rank 2, but is None"),
        ((A, B[:4], relaxc.Shape([4, 2])), "m.py:7:.*dimension 1 .* must be 3, but is 2"),
        ((A,), "takes 3 inputs, but was given 1"),
    ]:
        with pytest.raises(relaxc.Error, match=message):
            main(*args)


def test_operators_run_on_types_known_only_at_run_time():
    source = "@R.function\ndef main(x: R.Tensor, y: R.Tensor):\n    return R.add(x, y)"
    main = relaxc.interpret(module(source))["main"]
    for a, b in [(A, B), (np.eye(2, dtype="int8"), np.array([3, 4], "int8"))]:
        np.testing.assert_array_equal(main(a, b), a + b, strict=True)
    with pytest.raises(relaxc.Error, match="m.py:5:.*R.add"):
        main(A, B[:3])


INCREMENT = """
    @T.prim_func(private=True)
    def increment(A: T.Buffer((2,), "float32")):
        for i in range(2):
            A[i] = A[i] + T.float32(1)

    @R.function
    def main(x: R.Tensor((2,), "float32")):
        y = R.call_tir_inplace(Module.increment, (x,), 0, R.Tensor((2,), "float32"))
        c = R.const([5, 6], "float32")
        z = R.call_tir_inplace(Module.increment, (c,), 0, R.Tensor((2,), "float32"))
        return (y, z)
"""


@ENGINES
def test_in_place_calls_change_arguments_but_never_constants(engine):
    main = engine(module(INCREMENT))["main"]
    x = np.zeros(4, "float32")
    for view in (x[:2], x[::3]):
        y, z = main(view)
        assert list(y) == list(view) and list(z) == [6, 7] and not np.shares_memory(x, y)
    assert list(x) == [2, 1, 0, 1]
    frozen = np.frombuffer(bytes(8), "float32")
    assert list(main(frozen)[0]) == [1, 1] and list(frozen) == [0, 0]
