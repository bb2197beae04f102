"""Every function that the reader knows, given arguments at random: read back, or refused."""

import random
import re
from pathlib import Path

import relaxc

SOURCES = "".join(p.read_text() for p in (Path(__file__).parents[2] / "src/script").rglob("*.c"))
ROWS = re.findall(r'\{"([\w. ]+)",\s*(?:"[^"]*"\s*|[A-Z_]+\s*)+,\s*[a-z_]+,', SOURCES)
NAMES = sorted({name for row in ROWS for name in row.split()})
NAMES += "T.Add T.And T.LT T.exp T.pow T.shift_left T.int8 T.float16 T.float32x4 T.likely".split()
NAMES += "R.add R.call_tir R.call_packed R.print R.reshape R.layout_transform R.to_vdevice".split()
PLAIN = """0|1|-1|4|2**40|1.5|True|None|()|[]|(4,)|(2, 2)|[0, 1]|{}|{"k": 1}|""|"n"|"SS"|"int32"|"void"
"float32"|"handle"|"bool"|"int8x4"|"llvm"|T.int64|T.int64()|T.int8(1)|T.float32(2)|R.Tensor|range(2)
lambda i: i|R.const([1, 2])|R.shape([2])|M|M.k|M.f|I.meta_var(1)|I.vdevice("llvm")|R.dtype("int8")"""
KERNEL = """
    @T.prim_func
    def k(A: T.Buffer((4,), "float32"), B: T.Buffer((2, 2), "int64"), h: T.handle, n: T.int32):
        s: T.int32
        for i in range(4):
            with T.sblock("b"):
                {}
"""
FUNCTION = """
    @R.function(pure=False)
    def f(x: R.Tensor(("n",), "float32"), t: R.Tuple(R.Tensor, R.Any), s: R.Shape, p: T.int64):
        {}
        return x
"""
LANGUAGES = [
    (
        "A|B|h|n|i|s|A[0]|A[0:4]|B[i, :]|A.data|n < 1|T.Ramp(0, 1, 4)|(i, n)",
        ["{}", "y = {}", "A[0] = {}", "for j in {}: A[0] = 1", "with {} as y: A[0] = 1"]
        + ["y: T.let = {}", "T.evaluate({})", "if {}: A[0] = 1", "return {}", "T.reads({})"],
        lambda line: KERNEL.format(line) + FUNCTION.format("pass"),
    ),
    (
        "x|t|s|p|n|(x, n)|t[0]|n * 2|R.Tensor((n,), 'float32')|R.Prim('int64')|R.tuple()",
        ["{}", "y = {}", "x = {}", "y: {} = t[1]", "R.func_attr({{'k': {}}})", "a, b = {}"],
        lambda line: KERNEL.format("pass") + FUNCTION.format(line),
    ),
]


def random_module(rng):
    own, statements, wrap = rng.choice(LANGUAGES)
    values = re.split(r"[|\n]", PLAIN) + own.split("|") * 2

    def value(depth):
        if not depth or rng.random() < 0.1:
            return f"({rng.choice(values)})"
        if rng.random() < 0.15:
            symbol = rng.choice("+ * // ** < == and in & @".split())
            form = rng.choice([f"({{}} {symbol} {{}})", "{}[{}]", "(-{})", "{}({})", "{}[{}:]"])
            return form.format(value(depth - 1), value(0))
        name = rng.choice(NAMES)
        arguments = [value(rng.random() < 0.1) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4]))]
        return f"{value(0) if name[0] == '.' else ''}{name}({', '.join(arguments)})"

    header = rng.choice(["@I.ir_module", "@I.ir_module(check_well_formed=False)"])
    return f"{header}\nclass M:" + wrap(rng.choice(statements).format(value(rng.randint(1, 2))))


def fault_in(text):
    """Gives None if the text is refused, "" if it reads back, and otherwise what went wrong."""
    try:
        module = relaxc.parse(text)
    except relaxc.Error as error:
        return (
            None if re.match(r"<string>:\d+:\d+: error: (?!internal)", str(error)) else str(error)
        )
    try:
        return relaxc.diff(module, relaxc.parse(module.script()))
    except relaxc.Error as error:
        return str(error)


def test_random_calls(full):
    rng = random.Random(0)
    texts = [random_module(rng) for _ in range(200000 if full else 5000)]
    faults = {text: fault_in(text) for text in texts}
    assert len(NAMES) > 200 and list(faults.values()).count("") > 200
    assert {text: fault for text, fault in faults.items() if fault} == {}
