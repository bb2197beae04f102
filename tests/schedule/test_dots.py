"""Every row of the table of dot instructions, in a product whose sums must be exact."""

import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from explained import graph
from native import TARGETS, run

import relaxc

TABLE = (ROOT / "src/target/dot.c").read_text()
ROWS = re.findall(r'{(\w+), (\w+), (\w+), \d+, \d+, "(\w+)", "(\w*)", .*?\("(?:%\S+ )?(\w+)', TABLE)
DTYPES = {"U8": "uint8", "I8": "int8", "I16": "int16"}
NOT_IN_QEMU = {"avx_vnni", "avx512bw", "avx512_vnni"}
PIXELS = np.arange(432).reshape(9, 48) % 7 - 3  # four times what call_model.c passes


def checked_product(a, b, saturates):
    """A module for call_model.c, and the ten checksums of a product that it must give."""
    rng = np.random.default_rng(0)

    def extreme(dtype, *shape):
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min * 2, limits.max * 2, shape) - (limits.min == 0) * 128
        return np.clip(values, limits.min, limits.max).astype(dtype)

    # An instruction that saturates is taken only for small factors, such as 4-bit codes.
    rows, w = extreme(b if saturates else a, 9, 48), extreme(a if saturates else b, 48, 80)
    mix = rng.integers(1, 99, (9, 8, 10), "int32")
    module = graph(
        'p = R.astype(R.reshape(x, (9, 48)) * R.const(4.0), "int32"); '
        f'r = R.astype(R.astype(rows, "int32") * R.maximum(p, R.const(1)), "{rows.dtype}"); '
        + ('v = R.bitwise_and(w, R.const(15, "uint8")); ' if saturates else "v = w; ")
        + 'y = R.matmul(r, v, out_dtype="int32"); '
        "s = R.sum(R.reshape(y, (9, 8, 10)) * mix, axis=[0, 1]); "
        'R.reshape(R.astype(R.floor_mod(s, R.const(65521)), "float32"), (1, 10))',
        x=(1, 3, 12, 12),
        rows=rows,
        w=w,
        mix=mix,
    )
    y = (rows * np.maximum(PIXELS, 1)).astype(rows.dtype).astype("int32") @ (
        w & 15 if saturates else w
    )
    return module, (y.reshape(9, 8, 10) * mix).sum((0, 1), "int32") % 65521


def launcher(architecture, feature):
    """What goes before a program that uses the feature; None if nothing here can run it."""
    here = architecture == platform.machine()
    if here and (not feature or feature in Path("/proc/cpuinfo").read_text().split()):
        return []
    if feature in NOT_IN_QEMU or not shutil.which(f"qemu-{architecture}"):
        return None
    libraries = [] if here else ["-L", f"/usr/{architecture}-linux-gnu"]
    return [f"qemu-{architecture}", "-cpu", "max", *libraries]


def test_the_whole_table_was_read():
    assert len(ROWS) == len(re.findall(r'"__\w+", [A-Z]+\(', TABLE)) > 0


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row[-1]}-{TARGETS[row[-2]]}")
def test_a_row(row, cli, tmp_path, monkeypatch):
    a, b, total, architecture, feature, instruction = row
    target, tools = TARGETS[feature], f"{architecture}-linux-gnu-"
    module, expected = checked_product(DTYPES[a], DTYPES[b], total == "I16")
    for name in "LegalizeOps", "FuseOps", "FuseTIR", f'ScheduleKernels("{target}")':
        module = module.apply(name)
    assert "relaxc.dot" in module.script()
    x = (PIXELS / 4).astype("float32").reshape(1, 3, 12, 12)
    np.testing.assert_array_equal(relaxc.build(module, target="generic")["main"](x)[0], expected)

    if not shutil.which(f"{tools}gcc"):
        return
    monkeypatch.chdir(tmp_path)
    module.save("a.py")
    cli("build", "a.py", f"--target={target}", f"--cc={tools}gcc", "-o", "a.so")
    assert re.search(rf"\s{instruction}\s", run(f"{tools}objdump", "-d", "a.so"))
    if (before := launcher(architecture, feature)) is not None:
        program = "-include", "a.h", "-DMODELS=&rx_built_a", ROOT / "tests/runtime/call_model.c"
        run(f"{tools}gcc", f"-I{ROOT}/include", *program, "./a.so", "-o", "a")
        np.testing.assert_array_equal(np.array(run(*before, "./a").split(), float), expected)


def test_the_older_name_for_products_of_bytes_still_reads():
    module = relaxc.parse("""
@I.ir_module
class Module:
    @T.prim_func
    def dot(a: T.Buffer((16,), "int32"), b: T.Buffer((16,), "int32"), c: T.Buffer((16,), "int32")):
        c[0:16] = T.call_pure_extern(
            "int32x16", "relaxc.add_byte_products", T.Broadcast(5, 16), a[0:16], b[0:16]
        )

    @R.function
    def main(a: R.Tensor((16,), "int32"), b: R.Tensor((16,), "int32")):
        return R.call_tir(Module.dot, (a, b), R.Tensor((16,), "int32"))
""")
    a, b = np.random.default_rng(1).integers(0, 256, (2, 16, 4), "uint8")
    expected = 5 + (a.astype("int32") * b.view("int8")).sum(1)
    found = relaxc.build(module)["main"](a.view("int32")[:, 0], b.view("int32")[:, 0])
    np.testing.assert_array_equal(found, expected)
