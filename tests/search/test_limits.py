"""Past each limit of docs/reference/limits.md comes a refusal, in little memory, stack and time."""

import resource

import onnx
import pytest
from native import build_flags
from onnx_support import parse_model

import relaxc
from search import scale
from search.programs import PIPELINE, transformed


def confine():
    # A sanitizer needs terabytes of addresses, and larger frames.
    if not build_flags():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
        resource.setrlimit(resource.RLIMIT_STACK, (scale.STACK_BYTES, scale.STACK_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def function(*lines, param='R.Tensor(("n",), "float32")'):
    body = "".join(f"    {line}\n" for line in lines)
    return f'@R.function\ndef main(x: {param}, flag: R.Tensor((), "bool")):\n{body}'


def kernel(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"""@I.ir_module\nclass Module:\n    @T.prim_func(private=True)
    def k(A: T.Buffer((1,), "int64"), B: T.Buffer((1,), "int64")):\n{body}
    @R.function\n    def main():
        return R.call_tir(Module.k, (R.const([1], "int64"),), R.Tensor((1,), "int64"))\n"""


def branches(depth):
    lines = ["y = R.abs(x)"]
    for _ in range(depth):
        lines = ["if flag:", *(" " + line for line in lines), "else:", " y = x"]
    return function(*lines, "return y")


def subgraphs(depth):
    text = "y = Relu(x)"
    for _ in range(depth):
        arms = [f"g () => (float[1] y) {{ {body} }}" for body in (text, "y = Neg(x)")]
        text = f"y = If<then_branch = {arms[0]}, else_branch = {arms[1]}>(flag)"
    # Python's protobuf could not hold the deeper ones.
    text = f'<ir_version: 10, opset_import: ["": 18]> g (float[1] x, bool flag) => (float[1] y) {{ {text} }}'
    return onnx.onnx_cpp2py_export.parser.parse_model(text)[2]


def onnx_functions(depth, calls=1):
    def body(at):
        return " ".join(f"v{i + 1} = local.f{at + 1}(v{i})" for i in range(calls))

    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = "g (float[1] x) => (float[1] y) { y = local.f1(x) }"
    text += "".join(f"{header} f{at} (v0) => (v{calls}) {{ {body(at)} }}" for at in range(1, depth))
    return parse_model(
        f"{text} {header} f{depth} (x) => (y) {{ y = Identity(x) }}"
    ).SerializeToString()


def doubling(first, step, count):
    return [f"v0 = {first}", *(f"v{i + 1} = {step.format(f'v{i}')}" for i in range(count))]


def loops(depth):
    lines = [" " * i + f"for i{i} in range(1):" for i in range(depth)]
    return kernel(*lines, " " * depth + "B[0] = A[0]")


# How to make an input of a given size, the largest size tried that works, and the refusal beyond.
LIMITS = {
    "brackets": (lambda n: function(f"return {'(' * n}x{')' * n}"), 90, "nested"),
    "calls": (lambda n: function(f"return {'R.abs(' * n}x{')' * n}"), 90, "nested"),
    "a sum": (lambda n: kernel("B[0] = " + " + ".join(["A[0]"] * n)), 300, "nested"),
    "tuples": (lambda n: function(*doubling("x", "({},)", n), f"return v{n}"), 50, "nested"),
    "branches": (branches, 50, "nested"),
    "loops": (loops, 50, "nested"),
    "rank": (
        lambda n: function("return R.abs(x)", param=f'R.Tensor({(1,) * n}, "int8")'),
        32,
        "at most 32",
    ),
    "subgraphs": (subgraphs, 16, "nested"),
    "functions": (onnx_functions, 60, "deep"),
}
BEYOND = {
    "subgraphs": [33],
    "functions": [100],
    "rank": [33, 1000],
    "branches": [1000],
    "loops": [1000],
}


@pytest.fixture
def lower(cli, tmp_path):
    def run(source, status, passes=PIPELINE):
        path = tmp_path / "input"
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        steps = [word for spelling in passes for word in ("-p", spelling)]
        done = cli("opt", path, *steps, status=status, preexec_fn=confine)
        return done.stderr if status else done.stdout

    return run


@pytest.mark.parametrize("name", LIMITS)
def test_within_and_beyond(lower, name):
    make, largest, message = LIMITS[name]
    assert "def main" in lower(make(largest), 0)
    for size in BEYOND.get(name, [1000, 20_000]):
        assert message in lower(make(size), 1)


@pytest.mark.parametrize("name", ["brackets", "calls", "a sum", "tuples", "branches", "loops"])
def test_the_deepest_input_that_is_read_fits_the_stack(lower, name):
    make, low, _ = LIMITS[name]
    high = 1000
    while high - low > 1:
        try:
            relaxc.parse(make(middle := (low + high) // 2))
            low = middle
        except relaxc.Error:
            high = middle
    assert "def main" in lower(make(low), 0, ["Normalize"])
    lower(make(low), None)


@pytest.mark.parametrize(
    "source, message",
    [
        (function("return x", param='R.Tensor((2**24, 2**24), "int8")'), "too large"),
        (function("return x", param='R.Tensor((0, "n", 2**31, 2**62), "int8")'), "too large"),
        (function('return R.zeros((2**40, 2**40), "int8")'), "too large"),
        (function("return R.split(x, 10**9)"), "65536"),
        (function("return R.const([0] * 10**12)"), "error"),
        (function(*doubling("[0]", "{0} + {0}", 60), "return x"), "error"),
        (function(*doubling("x", "({0}, {0})", 60), "return v60"), "262144 fields"),
    ],
    ids=range(7),
)
def test_a_small_file_cannot_ask_for_much(lower, source, message):
    refusal = lower(source, 1)
    assert message in refusal and "out of memory" not in refusal


@pytest.mark.skipif(bool(build_flags()), reason="a sanitizer cannot run in limited memory")
def test_a_concat_of_many_symbolic_lengths_takes_little_memory(lower):
    inputs = ", ".join(f"float[n{i}, 8] x{i}" for i in range(120))
    names = ", ".join(f"x{i}" for i in range(120))
    model = parse_model(f"g ({inputs}) => (float[] y) {{ y = Concat<axis = 0>({names}) }}")
    assert "def main" in lower(model.SerializeToString(), 0)


def test_functions_that_double_at_each_step_are_refused(lower):
    # Which limit comes first depends on the memory that the process is allowed.
    refusal = lower(onnx_functions(40, 2), 1)
    assert "error: out of memory" in refusal or "expands to over a million nodes" in refusal


@pytest.mark.parametrize(
    "lines",
    [
        ['y = R.ones((2**20, 2**20), "float32")', "return R.sum(R.exp(y))"],
        ['return R.broadcast_to(R.const(1, "int8"), (2**20, 2**20))'],
    ],
)
def test_a_build_leaves_large_constants_to_run_time(cli, tmp_path, lines):
    (tmp_path / "m.py").write_text(function(*lines))
    cli("build", "m.py", "--emit=c", "-o", "out", cwd=tmp_path, preexec_fn=confine)
    assert sum(path.stat().st_size for path in (tmp_path / "out").iterdir()) < 1 << 20


@pytest.mark.parametrize(
    "lines",
    [
        ["for i in range(T.int64(2**60)):", " B[0] = A[0] + i"],
        ["B[0] = 0", "while B[0] < A[0]:", " B[0] = B[0] * 2"],
        ['C = T.alloc_buffer((2**44,), "int64")', "C[0] = A[0]", "B[0] = C[0]"],
    ],
)
def test_limited_folding_gives_up_on_a_costly_kernel(lower, lines):
    assert "R.call_tir" in lower(kernel(*lines), 0, ["FoldConstant(max_elements=4096)"])


@pytest.mark.parametrize("shape", scale.SHAPES)
def test_a_long_function_fits_a_small_stack(shape):
    def work():
        return transformed(relaxc.parse(scale.SHAPES[shape](3000)), PIPELINE[:23]).script()

    assert scale.on_small_stack(work).count("\n") > 2000
