"""Generated code has assembly and builtins for some processors, and clang must take them too."""

import platform

import numpy as np
import pytest
from conftest import ROOT
from explained import graph
from native import needs, run

import relaxc

AVX2 = ["--target=x86_64-linux-gnu", "-march=haswell"]
AVX512 = ["--target=x86_64-linux-gnu", "-march=icelake-server"]


@needs("clang")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's C headers")
@pytest.mark.parametrize("flags", [AVX2, AVX512], ids=["avx2", "avx512"])
def test_clang_assembles_every_vector_helper(flags, tmp_path):
    # Assembly is checked only in functions that are kept.
    words = ["-c", "-O1", "-w", "-Dunused=used", f"-I{ROOT}/include", f"-I{ROOT}/src", "-xc"]
    run("clang", *flags, *words, ROOT / "src/runtime/integers.h", "-o", tmp_path / "helpers.o")
    assert "rt_uint8_from_words_x8" in run("nm", tmp_path / "helpers.o")


@needs("clang")
def test_clang_narrows_and_widens_integers():
    kinds = ["uint8", "int8", "uint16", "int16"]
    narrowed = [f'R.quantize(x, R.const(0.5), R.const(3, "{k}"), out_dtype="{k}")' for k in kinds]
    widened = [f'R.astype({k}, "float32")' for k in kinds]
    module = graph(f"({', '.join(narrowed + widened)})", x=(67,), **{k: (67, k) for k in kinds})
    rng = np.random.default_rng(0)
    x = np.float32(rng.integers(-99, 99, 67) * rng.choice([1, 500], 67))
    limits = [np.iinfo(k) for k in kinds]
    codes = [rng.integers(limit.min, limit.max + 1, 67, limit.dtype) for limit in limits]
    expected = [np.clip(2 * x + 3, limit.min, limit.max) for limit in limits] + codes
    found = relaxc.build(module, cc="clang")["main"](x, *codes)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
