"""The TVMScript reader and printer."""

# ruff: noqa: E501

import base64
import json
import random
import re
import struct
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
from native import build_flags

import relaxc

CASES = Path(__file__).parents[1] / "cases"
SAMPLE = """\
from tvm.script import ir as I
from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        '''Two
        lines.'''
        with R.dataflow():
            y = R.add(
                x, x)
            R.output(y)
        return y
"""


def relax(body, params='x: R.Tensor((2, 4), "float32")', top="", flags=""):
    return f"{top}\n@R.function({flags})\ndef main({params}):\n" + textwrap.indent(body, "    ")


def kernel(body, params='A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "int32")', top=""):
    return f"{top}\n@T.prim_func\ndef main({params}):\n" + textwrap.indent(body, "    ")


def reads_back(module):
    text = module.script()
    compile(text, "printed", "exec")
    again = relaxc.parse(text)
    relaxc.assert_structural_equal(module, again)
    assert again.script() == text
    return text


def value_of(expression, top=""):
    """What the reader makes of a Python expression."""
    text = relaxc.parse(relax(f'R.func_attr({{"v": {expression}}})\nreturn x', top=top)).script()
    return eval(re.search(r"R.func_attr\((.*)\)", text)[1])["v"]


# ---- Files as people save them. ----

SAVED = {
    "crlf": SAMPLE.replace("\n", "\r\n"),
    "cr": SAMPLE.replace("\n", "\r"),
    "bom": "\ufeff" + SAMPLE,
    "utf-16": SAMPLE.encode("utf-16"),
    "utf-16-be": ("\ufeff" + SAMPLE).encode("utf-16-be"),
    "latin-1 comment": ("# caf\xe9\n" + SAMPLE).encode("latin-1"),
    "tabs": SAMPLE.replace("    ", "\t"),
    "two spaces": SAMPLE.replace("    ", "  "),
    "no-break spaces": SAMPLE.replace(" ", "\xa0").replace('"float32"', "'float32'"),
    "trailing space": SAMPLE.replace("\n", " \t\n"),
    "no last newline": SAMPLE.rstrip(),
    "indented": textwrap.indent(SAMPLE, "      "),
    "indented but the first line": textwrap.indent(SAMPLE[SAMPLE.index("@") :], "    ").lstrip(),
    "coloured": re.sub(r"(def|return|with)", "\x1b[92;01m\\1\x1b[39;00m", SAMPLE),
    "fenced": f"```python\n{SAMPLE}```\n",
    "no imports": SAMPLE[SAMPLE.index("@") :],
    "commented imports": SAMPLE.replace("from", "# from"),
    "other imports": SAMPLE.replace("as R", "as rx").replace("R.", "rx."),
    "dotted import": "import tvm.script.relax as rx\n" + SAMPLE.replace("R.", "rx."),
    "non-ascii": re.sub(r"\by\b", "größe_和", SAMPLE) + "# ∑ 🙂\n",
    "no class decorator": SAMPLE.replace("@I.ir_module\n", ""),
    "lone function": textwrap.dedent(SAMPLE[SAMPLE.index("    @R") :]),
    "under main guard": 'if __name__ == "__main__":\n' + textwrap.indent(SAMPLE, "    "),
    "in a string": f'mod = tvm.script.from_source("""\n{SAMPLE}""")\n',
    "notebook": f"!pip install apache-tvm\n%matplotlib inline\n{SAMPLE}",
    "continuation": SAMPLE.replace("y = R", "y = \\\n  R"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_form(form, tmp_path):
    path = tmp_path / "model.py"
    path.write_bytes(SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode())
    module = relaxc.load(path)
    relaxc.assert_structural_equal(module, relaxc.parse(SAMPLE))
    reads_back(module)


def test_several_modules(cli, tmp_path):
    path = tmp_path / "two.py"
    other = SAMPLE.replace("R.add", "R.multiply")
    nested = "def test_a():\n" + textwrap.indent(SAMPLE.replace("R.add", "R.divide"), "    ")
    path.write_text(SAMPLE + other.replace("class Module", "class After") + other + nested)
    message = cli("check", path, status=1).stderr
    assert "(Module, After, Module.2, test_a.Module); choose one with --module" in message
    for name, operator in [
        ("Module", "add"),
        ("After", "multiply"),
        ("Module.2", "multiply"),
        ("test_a.Module", "divide"),
    ]:
        assert f"R.{operator}(" in cli("opt", path, "--module", name).stdout
    assert "did you mean 'After'" in cli("check", path, "--module", "Aftr", status=1).stderr


# ---- Python. ----


@pytest.mark.parametrize(
    "expression",
    [
        "[7 // 2, -7 // 2, 7 % -2, -7 % 2, 7 / 2, 2**10, 2**-1, -2**2, 1 << 40, -9 >> 1, ~5]",
        "[0x1F, 0o17, 0b11, 1_000, 1e3, .5, 5., 1e-7, 0.1 + 0.2, -2**63, 6 & 3 | 8 ^ 1]",
        "[1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, not 0, 0 or 5, 2 and 3, 2 in (1, 2), None is None]",
        "[len([1, 2]), min(3, 1), max([1, 4]), sum(range(5)), abs(-2), int(2.9), round(2.5)]",
        "[[1, 2, 3, 4][1:], [1, 2, 3][::-1], [1, 2, 3][-1], [0] * 3 + [1], [1, 2][5:]]",
        "[i * j for i in range(1, 4) for j in (1, 10) if i != 2]",
        "[[a, b] for a, b in zip(reversed([1, 2]), range(9, 0, -4))]",
        "(lambda a, *rest, k=2: [a, len(rest), k])(*[1, 2, 3], **{'k': 5})",
        r"""['a' "b", '\x41\u00e9\n\\\'', r'\n', f"{2 * 4}x{{}}", "é" + str(3), {"k": 1}["k"]]""",
    ],
)
def test_python_expression(expression):
    assert repr(value_of(expression)) == repr(eval(expression))


@pytest.mark.parametrize(
    "expression",
    [
        "np.ones((2, 3), 'float32') * 2 - 0.5",
        "1 / (np.arange(6).reshape(2, 3) + 1)",
        "np.arange(4, dtype='int8') // 2 * np.arange(4, dtype='int8')",
        "np.eye(2, 3, k=1) > 0",
    ],
)
def test_numpy_expression(expression):
    expected = eval(expression)
    module = relaxc.parse(relax("a = R.const(w, w.dtype)\nreturn a", "", f"w = {expression}"))
    np.testing.assert_array_equal(relaxc.interpret(module)["main"](), expected, strict=True)


@pytest.mark.parametrize("annotation", ["R.Tensor", "R.Tensor((2, 5), 'int16')"])
def test_a_tensors_fields_are_read_at_run_time_if_need_be(annotation):
    fields = "x.ndim, x.shape[1], x.shape[k], x.strides[0], x.dtype.bits, x.elem_offset"
    module = relaxc.parse(relax(f"return {fields}", f"x: {annotation}, k: T.int64"))
    assert relaxc.interpret(module)["main"](np.zeros((2, 5), "int16"), 0) == (2, 5, 2, 5, 16, 0)


def test_names_have_the_value_that_they_had_at_the_module():
    assert value_of("[a, b]", top="a = 1\nb = a + 1\na = b * 5") == [10, 2]


@pytest.mark.parametrize(
    "top",
    [
        "n = 1\nif fast:\n    n = 2",
        "n = [1]\nn.append(2)",
        "n = [1]\nn[0] = 2",
        "n = [1]\nm = n\nm.append(2)",
        "n = 1\nfor n in sizes:\n    pass",
    ],
)
def test_a_name_that_skipped_code_may_change_has_no_value(top):
    with pytest.raises(relaxc.Error, match="'n' gets its value from Python code at"):
        value_of("n", top=top)


def test_captured_values():
    weights = np.arange(4, dtype="float32")
    text = relax("return R.add(x, R.const(weights))", params="x: R.Tensor(shape, dtype)")
    module = relaxc.parse(text, {"weights": weights, "shape": (1, 4), "dtype": "float32"})
    result = relaxc.interpret(module)["main"](np.ones((1, 4), "float32"))
    np.testing.assert_array_equal(result, [[1, 2, 3, 4]])


# ---- Spellings that mean the same. ----

DOUBLED = relax("return R.reshape(x, (n * 2,))", 'x: R.Tensor(("n", 2), "float32")')


@pytest.mark.parametrize(
    "a, b",
    [
        (DOUBLED, DOUBLED.replace('"n"', "n").replace("main(", "main[n](")),
        (DOUBLED, 'n = TypeVar("n")' + DOUBLED.replace('"n"', "n")),
        (DOUBLED, 'n = tvm.tir.Var("n", "int64")' + DOUBLED.replace('"n"', "n")),
        (DOUBLED, DOUBLED.replace("return", "k = I.meta_var(n * 2)\n    return").replace("(n * 2,)", "[k]")),
        (DOUBLED, "from tvm.script import tir as T" + DOUBLED.replace("return", "k = n * 2\n    return").replace("(n * 2,)", "[k]")),
        (DOUBLED, DOUBLED.replace("(n * 2,)", "(x.struct_info.shape[0] * 2,)")),
        (relax("return x", "x: R.Object"), relax("return x", "x: R.Any")),
        (relax("return x", 'x: R.Prim("int64")'), relax("return x", "x: T.int64")),
        (relax("return x", 'x: R.Tensor("int8")'), relax("return x", 'x: R.Tensor(dtype="int8", ndim=-1)')),
        (relax("return x", 'x: R.Tensor([1], "e4m3_float8")'), relax("return x", 'x: R.Tensor([1], "float8_e4m3fn")')),
        (relax("return x").replace("):", ") -> R.Tensor:"), relax("return x")),
        (relax("R.func_ret_ty(R.Any)\nreturn x"), relax("R.func_ret_struct_info(R.Object)\nreturn x")),
        (relax("return R.prim_value(1)"), relax("return 1")),
        (relax("y = 1\nreturn y"), relax('y = R.const(1, "int32")\nreturn y')),
        (relax("return -x < x / x"), relax("a = R.negative(x)\nb = R.divide(x, x)\nreturn R.less(a, b)")),
        (relax("a, b = R.split(x, 2)\nreturn b"), relax("t = R.split(x, 2)\na = t[0]\nb = t[-1]\nreturn b")),
        (relax("return R.linear(x, x, out_dtype='void')"), relax("return R.matmul(x, R.permute_dims(x))")),
        (relax("return x.astype('int8')"), relax("return R.astype(x, dtype='int8')")),
        (relax("return R.hint_on_device(x, R.device(dev_type=2, dev_id=1))"), relax("return R.hint_on_device(x, tvm.cuda(1), 'global')")),
        (relax("return R.layout_transform(x, lambda i, j: (j, i), axis_separators=[])"), relax("return R.layout_transform(x, T.index_map(lambda a, b: [b, a]))")),
        (relax("return R.layout_transform(x, lambda *i: i[::-1])"), relax("return R.layout_transform(x, lambda a, b: [b, a])")),
        (relax("return twice(x)", top="@R.macro\ndef twice(v):\n    w = v + v\n    return w * v"), relax("return (x + x) * x")),
        (relax("n = T.int64()\nR.match_cast(p, R.Prim(value=n))\nreturn R.zeros([n], 'int8')", "p: R.Object"), relax("n = R.match_cast(p, R.Prim('int64'))\nreturn R.zeros([n], 'int8')", "p: R.Any")),
        (relax("return f", "f: R.Callable(..., R.Any)"), relax("return f", "f: R.Callable")),
        (relax("return R.builtin.alloc_tensor([2], 'int8', 0, ty_args=R.Tensor([2], 'int8'))"), relax("return R.builtin.alloc_tensor([2], 'int8', 0)")),
        (DOUBLED, 'n = te.var("n", "int64")' + DOUBLED.replace('"n"', "n")),
        (relax("return R.nn.relu6(x)"), relax("return R.clip(x, 0, 6)")),
        (relax("t = relax.Tuple([x, x])\nreturn t"), relax("t = (x, x)\nreturn t")),
        (relax("return relax.Call(tvm.ir.Op.get('relax.add'), [x, x])"), relax("return x + x")),
        (relax("t: R.Tuple\nreturn t"), relax("t = R.tuple()\nreturn t")),
        (relax("return R.nn.pad(x, R.const(2, 'float32'), pad_width=[0, 0, 1, 1], pad_mode='constant')"), relax("return R.nn.pad(x, [0, 0, 1, 1], pad_value=2.0)")),
        (relax("return R.call_pure_packed('relax.run.nonzero', x, sinfo_args=R.Tensor(ndim=2))"), relax("return R.nonzero(x)")),
        (relax("return R.call_pure_packed('relax.run.unique', x, R.prim_value(False), False, False, True, ty_args=R.Any)"), relax("return R.unique(x, False, return_counts=True)")),
        (kernel("with T.sblock('b'):\n    C = T.Buffer(4)\n    T.sblock_attr({'layout_free_placeholders': [C]})\n    A[0] = 1"), kernel("with T.sblock('b'):\n    A[0] = 1")),
        (kernel("B[0] = T.reinterpret(A[0], dtype='int32')"), kernel("B[0] = T.reinterpret('int32', A[0])")),
        (kernel("for *i, in T.grid(8):\n    B[*i] = B[i]"), kernel("for i in range(8):\n    B[i] = B[i]")),
        (kernel("k = T.allocate_const([7], 'int32', [1])\nK = T.Buffer(1, 'int32', data=k)"), kernel("k = T.decl_buffer(1, 'int32')\nk[T.int64(0)] = 7\nK = T.Buffer(1, 'int32', data=k.data)")),
        (kernel("A[0] = T.f32(1)"), kernel("A[0] = 1")),
        (kernel("x = A[0]\nA[1] = x"), kernel("x: T.let[T.float32] = A[0]\nA[1] = x")),
        (kernel("x = T.bind(A[0])\nA[1] = x"), kernel("x: T.let = A[0]\nA[1] = x")),
        (kernel("A[0:4] = A[4:8]"), kernel("A.vstore([0], A.vload([4], 'float32x4'))")),
        (kernel("t = T.env_thread('threadIdx.x')\nT.launch_thread(t, 8)\nB[t] = t"), kernel("for t in T.thread_binding(8, 'threadIdx.x'):\n    B[t] = t")),
        (kernel("C = A.view(2, 4)\nC[0, 0] = 0"), kernel("C = T.Buffer((2, 4), data=A.data)\nC[0, 0] = 0")),
        (kernel("A[0] = T.min_value('float32')"), kernel("A[0] = -3.4028234663852886e38")),
        (kernel("put(A, 3)", top="@T.inline\ndef put(buf, i):\n    buf[i] = 1"), kernel("A[3] = 1")),
        (kernel("T.func_attr({'target': T.target('cuda -arch=sm_80')})"), kernel("T.func_attr({'target': T.target({'kind': 'cuda', 'arch': 'sm_80'})})")),
    ],
)  # fmt: skip
def test_same_meaning(a, b):
    relaxc.assert_structural_equal(relaxc.parse(a), relaxc.parse(b))
    reads_back(relaxc.parse(a))


# ---- Messages. `@@` marks where the caret belongs. ----


@pytest.mark.parametrize(
    "text, message",
    [
        (relax("return @@R.nn.sofmax(x)"), "did you mean 'R.nn.softmax'"),
        (relax("return @@R.relu(x)"), "did you mean 'R.nn.relu'"),
        (relax("return @@R.sum(x, axsi=0)"), "did you mean 'axis'"),
        (relax("value = x\nreturn @@valeu"), "did you mean 'value'"),
        (relax("return x", 'x: @@R.Tensor((2,), "flaot32")'), "did you mean 'float32'"),
        (relax("return x", 'x: @@R.Tensor((1), "float32")'), "(n,)"),
        (relax("return x", "@@x"), "needs a type"),
        (relax("return x", flags="@@privat=True"), "did you mean 'private'"),
        (relax("return @@x + 1"), "R.const"),
        (relax("@@y: R.Tensor\nreturn y"), "a type but no value"),
        (relax("return R.const(@@np.ones(2) + np.ones(3))"), "one shape and type"),
        (relax("@@R.add(x, x)\nreturn x"), "is lost"),
        (relax("@@if x:\n    y = x\nreturn y"), "needs an else"),
        (relax("with R.dataflow():\n    y = x + x\n@@return y"), "R.output"),
        (relax("@@for i in range(2):\n    x = x + x\nreturn x"), "'for' cannot be used"),
        (relax("return @@metadata['relax.expr.Constant'][0]"), "show_meta=True"),
        (relax("return R.const(w)", top="w = @@np.random.rand(2)"), "runs no Python"),
        (relax("return @@R.to_vdevice(x, 'cuda:1')"), "not declared"),
        (relax("return R.add@@(x, x"), "never closed"),
        (relax("return R.astype(x, @@“int8”)"), "typographic"),
        (relax("y = x\n  @@return y"), "indent"),
        (relax("return @@R.const([[1], [2, 3]])"), "differ in length"),
        (relax("return @@R.const(300, 'int8')"), "does not fit"),
        (SAMPLE.replace("@R.function", "@@@R.funtion"), "did you mean 'R.function'"),
        (kernel("A[0] = @@T.expp(A[0])"), "did you mean 'T.exp'"),
        (kernel("@@A[0, 0] = 1"), "1 dimensions"),
        (kernel("for i in range(8):\n    v = @@T.axis.remap('SS', [i])"), "for each of its 1 loops"),
        (kernel("@@T.where(True)"), "T.sblock"),
        (kernel("@@for i in range(8, 0, -1):\n    B[i] = 0"), "step must be positive"),
    ],
)  # fmt: skip
def test_message(text, message):
    before, _, after = text.rpartition("@@")
    with pytest.raises(relaxc.Error) as caught:
        relaxc.parse(before + after, filename="f.py")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    assert str(caught.value).startswith(f"f.py:{line}:{column}: error: ")
    assert message in str(caught.value).splitlines()[0]


# ---- Printing loses nothing. ----


def returned_constant(array):
    text = relax("return R.const(array, dtype)", params="")
    return relaxc.parse(text, {"array": array, "dtype": str(array.dtype)})


@pytest.mark.parametrize("dtype", "bool int8 uint16 int64 uint64 float16 float32 float64".split())
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 12), (3, 700)])
def test_constants_keep_every_bit(dtype, shape, tmp_path):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    noise = np.random.default_rng(0).integers(2 if dtype == "bool" else 256, size=size)
    array = noise.astype("uint8").view(dtype).reshape(shape)
    module = returned_constant(array)
    module.save(tmp_path / "m.py")
    assert (tmp_path / "m.constants.safetensors").exists() == (size > 1024)
    for again in relaxc.parse(reads_back(module)), relaxc.load(tmp_path / "m.py"):
        assert np.asarray(relaxc.interpret(again)["main"]()).tobytes() == array.tobytes()


def test_constants_file_has_a_version(tmp_path):
    path = tmp_path / "m.py"
    returned_constant(np.zeros(999, "float32")).save(path)
    text = path.read_text()
    assert 'relaxc.load_constants("m.constants.safetensors", version=1)' in text
    for old, new, message in [("=1)", "=2)", "version 2"), ('"m.', '"../m.', "beside the script")]:
        path.write_text(text.replace(old, new))
        with pytest.raises(relaxc.Error, match=message):
            relaxc.load(path)


def test_old_metadata():
    blob = struct.pack("<QQiiiBBHqq", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 2, 32, 1, 2, 8)
    graph = {
        "root": 1,
        "nodes": [
            {"type_key": ""},
            {"type_key": "Map", "keys": ["relax.expr.Constant"], "data": [2]},
            {"type_key": "Array", "data": [3]},
            {"type_key": "relax.expr.Constant", "attrs": {"data": "0", "span": "0"}},
        ],
        "b64ndarrays": [base64.b64encode(blob + struct.pack("<ff", 1.5, -2)).decode()],
    }
    top = f'metadata = tvm.ir.load_json("""{json.dumps(graph, indent=2)}""")'
    module = relaxc.parse(relax('return metadata["relax.expr.Constant"][0]', "", top))
    np.testing.assert_array_equal(relaxc.interpret(module)["main"](), [1.5, -2])


def test_awkward_names_and_strings():
    body = 'R.func_name("a.b/c")\nR.func_attr({"k\\"\\n": ["\\x00\\\\", b"\\xff"]})\n'
    body += "cls = R.add(x, x)\nrange = cls\n__y = range\nreturn __y"
    assert 'R.func_name("a.b/c")' in reads_back(relaxc.parse(relax(body)))


def random_expression(rng, depth, kind):
    """Exact constructors only, so that every tree the printer could meet is made."""

    def sub(kind):
        return random_expression(rng, depth - rng.randint(1, 2), kind)

    if depth <= 0:
        leaves = {
            "int": ["B[0]", "B[1]", "0", "1", "-3"],
            "float": [
                "A[0]",
                "T.float32(1)",
                "T.float32(-0.0)",
                "T.float32('nan')",
                "T.float32(1e-40)",
            ],
            "bool": ["T.bool(True)", "T.LT(B[0], 1)"],
        }
        return rng.choice(leaves[kind])
    if rng.random() < 0.15:
        return (
            f"T.{rng.choice(['Select', 'if_then_else'])}({sub('bool')}, {sub(kind)}, {sub(kind)})"
        )
    if kind == "bool":
        name = rng.choice("EQ NE LT LE GT GE And Or Not".split())
        of = "bool" if name in ("And", "Or") else rng.choice(["int", "float", "bool"])
        return f"T.Not({sub('bool')})" if name == "Not" else f"T.{name}({sub(of)}, {sub(of)})"
    if rng.random() < 0.1:
        return f"T.Cast('{kind}32', {sub(rng.choice(['int', 'float']))})"
    names = "Add Sub Mul Div Min Max" + (
        " Mod FloorDiv FloorMod shift_left" if kind == "int" else " pow"
    )
    return f"T.{rng.choice(names.split())}({sub(kind)}, {sub(kind)})"


def test_random_expressions_read_back():
    rng = random.Random(0)
    for _ in range(300):
        lines = [
            f"B[2] = {random_expression(rng, 5, 'int')}",
            f"A[2] = {random_expression(rng, 5, 'float')}",
        ]
        reads_back(relaxc.parse(kernel("\n".join(lines))))


# ---- Limits. ----


def on_small_stack(function):
    outcome = []

    def run():
        try:
            outcome.append(function())
        except relaxc.Error as error:
            outcome.append(str(error))

    # The sanitizers make frames several times larger.
    previous = threading.stack_size(8 << 20 if build_flags() else 512 << 10)
    thread = threading.Thread(target=run)
    thread.start()
    threading.stack_size(previous)
    thread.join()
    return outcome[0]


def nested(header, depth, last):
    return "".join(f"{' ' * i}{header}\n" for i in range(depth)) + " " * depth + last


@pytest.mark.parametrize(
    "text",
    [
        kernel("A[0] = " + "(" * 10**5 + "1" + ")" * 10**5),
        kernel("A[0] = " + "-" * 10**5 + "1"),
        kernel("A[0] = " + "A[0] + " * 10**4 + "1"),
        kernel("A[0] = " + "T.exp(" * 590 + "A[0]" + ")" * 590),
        kernel(nested("for i in range(2):", 290, "A[0] = 1")),
        kernel(nested("if B[0]:", 2000, "A[0] = 1")),
        kernel("T.attr(0, 'k', 1)\n" * 2000),
        kernel("f(0)", top="@T.macro\ndef f(i):\n    f(i)"),
        relax("return f(x)", top="f = lambda v: f(v)"),
        relax("return f(x)", top="@R.macro\ndef f(v):\n    return f(v)"),
        relax("return a", top="a = b\nb = a"),
        relax("return a", top="a = 1\n" + "a = (a, a)\n" * 300),
        relax("return R.const([0] * 10**12)"),
        relax("return R.const(np.zeros((10**6, 10**6)))"),
        relax("return [0 for i in range(10**4) for j in range(10**4)]"),
    ],
    ids=lambda text: str(len(text)),
)
def test_runaway_scripts_end_in_a_message(text):
    assert re.search("nested|too many steps", on_small_stack(lambda: relaxc.parse(text)))


def test_tall_and_long_modules():
    tall = kernel("A[0] = " + "T.exp(" * 380 + "A[0]" + ")" * 380)
    deep = kernel(nested("if B[0]:", 190, "A[0] = 1"))
    long = relax("x = R.add(x, x)\n" * 20000 + "return x")
    calls = "".join(
        f"    @R.function\n    def f{i}(x: R.Tensor):\n        return M.f{i + 1}(x)\n"
        for i in range(2000)
    )
    chain = f"@I.ir_module\nclass M:\n{calls}" + textwrap.indent(
        relax("return x", "x: R.Tensor"), "    "
    )

    def round_trip(text):
        module = relaxc.parse(text)
        return relaxc.diff(module, relaxc.parse(module.script()))

    for text in tall, deep, long, chain.replace("M.f2000", "M.main"):
        assert on_small_stack(lambda text=text: round_trip(text)) == ""


def test_mutated_scripts_are_read_or_refused(full):
    rng = random.Random(0)
    texts = [path.read_text() for path in sorted(CASES.glob("*.py"))]
    pieces = [re.findall(r'\w+|"[^"\n]*"|\s+|.', re.sub("(?m)^#.*", "", text)) for text in texts]
    spare = sorted({piece for text in pieces for piece in text} | {"None", "()", "[]", "-1", "\0"})
    read = 0
    for _ in range(100000 if full else 3000):
        text = list(rng.choice(pieces))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            alike = [piece for piece in spare if piece[0].isalnum() == text[at][:1].isalnum()]
            text[at] = rng.choice(["", rng.choice(spare), *rng.choices(alike, k=4)])
        try:
            module = relaxc.parse("".join(text), filename="f.py")
        except relaxc.Error as error:
            assert re.match(r"f\.py(:\d+:\d+)?: error: (?!internal)", str(error)), "".join(text)
        else:
            reads_back(module)
            read += 1
    assert read > 50
