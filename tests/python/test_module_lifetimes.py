"""Dropped modules are freed, and freeing them disturbs no module that is kept."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native import DIGITS, build_flags, run

import relaxc

PRODUCT = """
@R.function
def main(x: R.Tensor((1, 512), "float32"), w: R.Tensor((512, 512), "float32")):
    return R.matmul(x, w)
"""


def with_weight(module, value):
    return relaxc.transform.BindParams("main", {"w": np.full((512, 512), value, "float32")})(module)


@pytest.mark.skipif(bool(build_flags()), reason="a sanitizer holds on to freed memory")
def test_dropped_modules_are_freed():
    # A child of this process would inherit its ru_maxrss.
    program = f"""
import re, numpy as np, relaxc
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
module = relaxc.parse({PRODUCT!r})
before = peak()
for i in range(200):
    relaxc.transform.BindParams("main", {{"w": np.full((512, 512), i, "float32")}})(module)
print((peak() - before) >> 10)
"""
    assert int(run(sys.executable, "-c", program)) < 50  # MiB, of the 200 that were bound


def test_kept_modules_and_models_outlive_those_around_them():
    module = relaxc.parse(PRODUCT)
    kept, model = with_weight(module, 2), relaxc.interpret(with_weight(module, 3))
    for i in range(30):
        with_weight(module, i)
    del module
    x = np.ones((1, 512), "float32")
    assert (relaxc.interpret(kept)["main"](x) == 1024).all()
    assert (model["main"](x) == 1536).all()


def test_a_pipeline_gives_the_same_after_each_collection():
    """A cache that is keyed by a freed node would answer for whatever takes that node's place."""
    module = relaxc.load(DIGITS)
    first = module.explain(target="x86-64-v3")
    for _ in range(80):
        assert module.explain(target="x86-64-v3") == first


def test_threads_make_and_drop_modules_of_one_family():
    module = relaxc.parse(PRODUCT)

    def work(value):
        lowered = with_weight(module, value).apply("LegalizeOps")
        return relaxc.structural_equal(lowered, with_weight(module, value).apply("LegalizeOps"))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(40)))
