"""The Python interface for TVM's users: decorators, passes, modules and models."""

import linecache
import pickle
import re
import runpy
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import relaxc

ROOT = Path(__file__).resolve().parents[2]
IMPORTS = "import numpy as np\nfrom relaxc.script import ir as I, relax as R, tir as T\n"
X = np.arange(6, dtype="float32").reshape(2, 3)
SCALE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3,), "float32")):
        return x * w
"""


@pytest.fixture
def execute(tmp_path):
    def run(text):
        path = tmp_path / "program.py"
        path.write_text(IMPORTS + textwrap.dedent(text))
        return runpy.run_path(str(path))

    return run


def test_a_decorated_class_is_the_module_that_its_text_is(execute):
    relaxc.assert_structural_equal(execute(SCALE)["Module"], relaxc.parse(SCALE))


def test_captured_values_and_helpers(execute):
    made = execute("""
        import math, types
        from typing import TypeVar
        from relaxc.script import relax as Rx
        config = types.SimpleNamespace(width=3, dtype=np.float32)
        rows = TypeVar("rows")
        x = "a global that the parameter hides"

        def matrix(columns):
            return R.Tensor((rows, columns), config.dtype)

        def affine(value, scale):
            return value * R.const(scale, "float32") + value

        def make(offset):
            weights = np.arange(3, dtype="float32")

            @I.ir_module
            class Module:
                I.module_attrs({"größe": config.width})

                @Rx.function
                def main(x: matrix(config.width)) -> R.Tensor((rows, weights.shape[0]), "float32"):
                    y = affine(x, math.sqrt(
                        16))
                    z = y + R.const(weights) + R.const(np.ones(3, "float32") * offset)
                    return R.maximum(z, R.const(-math.inf, "float32"))

            return Module

        first, second = make(1), make(-2)
    """)
    for name, offset in [("first", 1), ("second", -2)]:
        np.testing.assert_equal(relaxc.interpret(made[name])["main"](X), X * 5 + X[0] + offset)


def test_kernels_macros_and_lone_functions(execute):
    made = execute("""
        N, STEP = 3, 2.0

        @T.macro
        def bump(source, target, i):
            target[i] = source[i] + T.float32(STEP)

        @I.ir_module(check_well_formed=True)
        class Module:
            @T.prim_func(private=True)
            def kernel(A: T.Buffer((N,), "float32"), B: T.Buffer((N,), "float32")):
                for i in range(N):
                    bump(A, B, i)

            @R.function
            def main(x: R.Tensor((N,), "float32")):
                cls = Module
                return R.call_tir(cls.kernel, (x,), out_sinfo=R.Tensor((N,), "float32"))

        @R.function
        def lone(x: R.Tensor((N,), "float32")):
            return x + x
    """)
    np.testing.assert_equal(relaxc.interpret(made["Module"])["main"](X[1]), X[1] + 2)
    np.testing.assert_equal(relaxc.interpret(made["lone"])["lone"](X[1]), X[1] * 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("R.mutliply(x, w)", "did you mean"), ("R.const(np.nothing)", "cannot evaluate np.nothing")],
)
def test_errors_point_into_the_file(execute, mistake, message):
    with pytest.raises(relaxc.Error, match=rf"program.py:8:\d+: error: .*{message}"):
        execute(SCALE.replace("x * w", mistake))


@pytest.mark.parametrize("make", [relaxc.build, relaxc.interpret])
def test_a_module_of_kernels_alone_can_be_called(make):
    model = make(
        relaxc.parse("""
        @I.ir_module
        class Module:
            @T.prim_func
            def add_product(a: T.handle, b: T.handle, c: T.handle):
                m, n = T.int32(), T.int32()
                A, B = T.match_buffer(a, (m, n)), T.match_buffer(b, (n, m))
                C = T.match_buffer(c, (m, m))
                for i, j, k in T.grid(m, m, n):
                    with T.block("C"):
                        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                        C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]

            @T.prim_func
            def fill(n: T.int32, a: T.handle, value: T.float32):
                A = T.match_buffer(a, (n * 2,))
                row = T.match_buffer(A[n : n * 2], (n,))
                for i in range(n):
                    row[i] = value

            @T.prim_func
            def check(A: T.Buffer((4,), "float32")):
                assert A[0] > 0, "not positive"
        """)
    )
    total, row = np.ones((2, 2), "float32"), np.zeros(4, "float32")
    np.testing.assert_equal(model["add_product"](X, X.T, total), X @ X.T + 1)
    np.testing.assert_equal(total, X @ X.T + 1)
    model["fill"](2, row, 1.5)
    assert list(row) == [0, 0, 1.5, 1.5]
    with pytest.raises(relaxc.Error, match="not positive"):
        model["check"](row)


def test_notebook_cells(monkeypatch):
    """A notebook keeps each cell's text in linecache, under a name that is no file."""
    scope = {}
    exec(IMPORTS, scope)
    cell = SCALE.replace("return x * w", "cls = Module\n        return x * w").lstrip()
    with pytest.raises(relaxc.Error, match="cannot find the source"):
        exec(compile(cell, "<cell 1>", "exec"), scope)
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, cell.splitlines(True), "<cell 1>"))
    for _ in range(2):
        exec(compile(cell, "<cell 1>", "exec"), scope)
        assert relaxc.structural_equal(scope["Module"], relaxc.parse(SCALE))


def test_passes_take_python_values():
    module, transform = relaxc.parse(SCALE), relaxc.transform
    steps = [
        transform.BindSymbolicVars({"n": np.int64(2)}),
        transform.BindParams("main", {"w": X[1]}),
    ]
    bound = transform.Sequential(steps)(module)
    main = relaxc.interpret(bound)["main"]
    assert [(port.name, port.dtype, port.shape) for port in main.inputs] == [
        ("x", "float32", (2, 3))
    ]
    np.testing.assert_equal(main(X), X * X[1])
    assert relaxc.structural_equal(module, relaxc.parse(SCALE)) and relaxc.diff(module, bound)
    np.testing.assert_equal(
        relaxc.interpret(transform.pipeline()(module))["main"](X, X[1]), main(X)
    )
    with pytest.raises(AttributeError, match="did you mean 'FoldConstant'"):
        transform.FoldConstants()
    with pytest.raises(relaxc.Error, match="cannot be part of"):
        transform.BindSymbolicVars(object())


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (
            SCALE.replace("x * w", "x * w - w"),
            "in 'main':\n  a:5:5: nothing\n  b:6:9: gv = R.subtract",
        ),
        (SCALE.replace("main", "another"), "in 'another':\n  nothing\n  b:5:5: a function of x, w"),
    ],
)
def test_diff_names_the_first_difference(other, said):
    assert said in relaxc.diff(relaxc.parse(SCALE, filename="a"), relaxc.parse(other, filename="b"))


def test_modules_print_and_pickle(capsys):
    big = np.arange(30000, dtype="float32")
    module = relaxc.parse("@R.function\ndef main():\n    return R.const(big)", {"big": big})
    module.show()
    assert capsys.readouterr().out.strip() == module.script().strip()
    np.testing.assert_equal(relaxc.interpret(pickle.loads(pickle.dumps(module)))["main"](), big)


def test_models_export_and_take_outputs(tmp_path):
    relaxc.build(relaxc.parse(SCALE), target="llvm").export_library(tmp_path / "scale.so")
    model = relaxc.load_library(tmp_path / "scale.so")
    assert list(model) == ["main"] and "other" not in model
    out = np.zeros((2, 6), "float32")
    for place in (out[:, ::2], out.reshape(4, 3)[:2]):
        assert model["main"](X, w=X[1], out=place) is place
        np.testing.assert_equal(place, X * X[1])
    with pytest.raises(relaxc.Error, match="must be a writable array"):
        model["main"](X, X[1], out=np.broadcast_to(X, X.shape))
    with pytest.raises(relaxc.Error, match="needs the inputs"):
        model["main"](X, y=X[1])


def test_inputs_are_not_copied_and_the_gil_is_released():
    """The kernel ends only once another Python thread has seen it start, and has answered."""
    module = relaxc.parse("""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def wait(A: T.Buffer((2,), "int32")):
                A[0] = 1
                while A[1] == 0:
                    A[0] = 1

            @R.function
            def main(x: R.Tensor((2,), "int32")):
                return R.call_tir_inplace(Module.wait, (x,), 0, R.Tensor((2,), "int32"))
    """)
    flags = np.zeros(2, "int32")

    def answer():
        while not flags[0]:
            pass
        flags[1] = 7

    threading.Thread(target=answer, daemon=True).start()
    assert list(relaxc.interpret(module)["main"](flags)) == [1, 7]


@pytest.mark.parametrize(
    "page",
    [
        "../README.md",
        "guides/from-onnxruntime.md",
        "guides/from-tvm.md",
        "reference/modules-in-python.md",
        "reference/nodes.md",
        "reference/python.md",
        "reference/schedules.md",
        "reference/sessions.md",
        "reference/tvm-package.md",
    ],
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    runpy.run_path("page.py")


def test_an_index_map_is_captured_and_a_dtype_is_named(execute):
    scope = execute("""
        turn = lambda i, j: (j, i)

        @I.ir_module
        class Module:
            @R.function
            def main(x: R.Tensor((2, 3), "float32")):
                dtype = R.dtype("int32")
                return R.astype(R.layout_transform(x, turn), dtype)
    """)
    result = relaxc.interpret(scope["Module"])["main"](X)
    np.testing.assert_array_equal(result, X.T.astype("int32"), strict=True)
