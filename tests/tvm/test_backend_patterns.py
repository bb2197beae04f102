"""The patterns that `relax.backend` makes, and those of the back ends that it knows."""

import re

import numpy as np
import pytest

import relaxc
from relaxc.tvm import relax, script
from relaxc.tvm.relax.backend import get_patterns_with_prefix, patterns
from relaxc.tvm.relax.backend.contrib import example_npu, tensorrt  # noqa: F401

HEADS = "(1, 4, 2, 3)"


def module(shape, *lines):
    body = "\n            ".join(lines)
    return script.from_source(f"""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor({shape}, "float32")):
        with R.dataflow():
            {body}
            R.output(y)
        return y
""")


def composites(mod):
    return sorted(re.findall(r'"Composite": "([\w.]+)"', mod.script()))


@pytest.mark.parametrize(
    ("made", "shape", "lines"),
    [
        (patterns.make_attention_pattern(), HEADS, ["y = R.nn.attention(x, x, x)"]),
        (patterns.make_layer_norm_pattern(), "(3,)", ["y = R.nn.layer_norm(x, x, x, [0])"]),
        (
            patterns.make_stacked_attention_pattern("split"),
            "(1, 4, 18)",
            [
                "s = R.split(x, 3, axis=2)",
                f"y = R.nn.attention(*[R.reshape(s[i], {HEADS}) for i in range(3)])",
            ],
        ),
        (
            patterns.make_stacked_attention_pattern("strided_slice", layout="SBN3H"),
            "(4, 1, 2, 9)",
            [
                *(
                    f"{e} = R.strided_slice(x, [3], [{3 * i}], [{3 * i + 3}])"
                    for i, e in enumerate("qkv")
                ),
                "a = R.nn.attention(*[R.permute_dims(e, [1, 0, 2, 3]) for e in (q, k, v)])",
                "y = R.permute_dims(a, [1, 0, 2, 3])",
            ],
        ),
    ],
)
def test_a_made_pattern_matches(made, shape, lines):
    fuse = relax.transform.FuseOpsByPattern([("my.all", *made)])
    assert composites(fuse(module(shape, *lines))) == ["my.all"]
    assert composites(fuse(module(shape, "y = R.exp(x)"))) == []


def test_partitions_keep_the_meaning():
    mod = module("(2, 2)", "y = R.sign(R.nn.relu(R.matmul(x, x)) - x)")
    npu = relax.transform.FuseOpsByPattern(get_patterns_with_prefix("example_npu"))(mod)
    assert composites(npu) == ["example_npu.matmul_relu_fused", "example_npu.subtract"]
    regions = tensorrt.partition_for_tensorrt(mod)
    assert len(composites(regions)) == 3 and regions.script().count('"Codegen": "tensorrt"') == 1
    x = np.array([[1, -2], [3, 0.5]], "float32")
    for each in (npu, regions):
        got = relaxc.interpret(each)["main"](x)
        np.testing.assert_array_equal(got, np.sign(np.maximum(x @ x, 0) - x))
