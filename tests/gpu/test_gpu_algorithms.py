"""What a GPU does in its own way: scans, sorts, scatters, attention and quantized weights."""

import re

import numpy as np
import pytest
from gpu_modules import unsanitized
from native import assert_close, random, save_matmul
from operator_cases import CASES
from operator_cases import module as module_of
from test_opencl import check_on_opencl
from test_operators import check

import relaxc
from relaxc import transform

PARALLEL = {
    "nonzero",
    "cumsum",
    "cumprod",
    "sort",
    "argsort",
    "topk",
    "scatter_elements",
    "scatter_nd",
    "index_put",
}


def function(params, result):
    return relaxc.parse(f"""
@I.ir_module
class Module:
    @R.function
    def main({params}):
        return {result}
""")


def host_code(cli, module, folder):
    module.save(folder / "model.py")
    done = cli(
        "build", folder / "model.py", "--target=opencl", "--emit=c", "--explain", "-o", folder
    )
    return (folder / "model.c").read_text(), done.stdout + done.stderr


def has_a_lone_thread(code):
    return "(rt_grid){{1L, 1L, 1L, 1L, 1L, 1L" in code.replace("LL", "L")


@unsanitized
def test_scans_and_sorts(full):
    module = function(
        'x: R.Tensor((2, "n"), "float32"), i: R.Tensor(("n", 3), "int32")',
        """(R.cumsum(i, 0, exclusive=True), R.cumsum(x, 1), R.argsort(x),
            R.topk(i, 1, axis=0, ret_type="indices"))""",
    )
    main = relaxc.build(module, "opencl")["main"]
    for n in [1, 2, 65, 9001] if full else [331]:
        x = np.round(random(2, n, seed=n) * 50)  # with ties, and exact sums
        x[1, 1::7] = np.nan
        i = np.random.default_rng(n).integers(-99, 99, (n, 3), "int32")
        expected = i.cumsum(0) - i, x.cumsum(1), x.argsort(kind="stable"), i.argmax(0)[None]
        for got, want in zip(main(x, i), expected, strict=True):
            np.testing.assert_array_equal(got, want)


def test_no_launch_has_one_thread(tmp_path, cli):
    line = function('x: R.Tensor((50257,), "float32")', "R.nonzero(R.cumsum(R.sort(x)))")
    assert not has_a_lone_thread(host_code(cli, line, tmp_path)[0])
    serial = function('x: R.Tensor((50257,), "bool")', "R.unique(x)")
    assert has_a_lone_thread(host_code(cli, serial, tmp_path)[0])


@unsanitized
def test_scatters_apply_updates_that_meet_in_order(tmp_path, cli):
    module = function(
        """x: R.Tensor((40, 3), "float32"), at: R.Tensor(("n", 1), "int64"),
           new: R.Tensor(("n", 3), "float32")""",
        '(R.scatter_nd(x, at, new), R.scatter_nd(x, at, new, "add"))',
    )
    assert not has_a_lone_thread(host_code(cli, module, tmp_path)[0])
    main, x = relaxc.build(module, "opencl")["main"], random(40, 3)
    for n in 0, 1, 333:
        at, new = np.random.default_rng(n).integers(-40, 40, (n, 1)), random(n, 3, seed=1)
        last, total = x.copy(), x.copy()
        for (row,), values in zip(at, new, strict=True):
            last[row] = values
            total[row] += values
        for got, want in zip(main(x, at, new), (last, total), strict=True):
            np.testing.assert_array_equal(got, want)
    at[200] = 40
    with pytest.raises(relaxc.Error, match="index 40 is out of range"):
        main(x, at, new)


def test_the_parallel_forms_mean_the_same():
    cases = [case for case in CASES if PARALLEL & set(case.operators)]
    assert {name for case in cases for name in case.operators} >= PARALLEL
    for case in cases:
        for form in case.forms:
            parsed = relaxc.parse(module_of([case], form))
            lowered = transform.LegalizeForGpu("opencl")(transform.ExpandOps()(parsed))
            check(relaxc.interpret(relaxc.parse(lowered.script()))["f0"], case)
    relaxc.assert_structural_equal(transform.LegalizeForGpu("x86-64-v3")(parsed), parsed)


@pytest.mark.full
@unsanitized
def test_the_parallel_forms_on_a_device():
    cases = [case for case in CASES if PARALLEL & set(case.operators) and "symbolic" in case.forms]
    check_on_opencl(cases, "symbolic")


def attention(n, m, result='R.nn.attention(q, k, v, causal_mask="BottomRight")'):
    shapes = f"(1, {n}, 4, 8)", f"(1, {m}, 2, 8)", f"(1, {m}, 2, 40)"
    params = (
        f'{name}: R.Tensor({shape}, "float32")' for name, shape in zip("qkv", shapes, strict=True)
    )
    return function(", ".join(params), result)


@unsanitized
def test_attention_of_any_length():
    main = relaxc.build(attention('"n"', '"m"'), "opencl")["main"]
    for n, m in (5, 9), (515, 1031):  # the second has over 8 MiB of scores
        q, k, v = random(1, n, 4, 8) * 3, random(1, m, 2, 8, seed=1), random(1, m, 2, 40, seed=2)
        scores = np.einsum("nhd,mhd->hnm", q[0], k[0].repeat(2, 1)) / 8**0.5
        weights = np.exp(scores - scores.max(-1, keepdims=True)) * np.tri(n, m, m - n)
        weights /= weights.sum(-1, keepdims=True)
        assert_close(main(q, k, v)[0], (weights @ v[0].repeat(2, 1).swapaxes(0, 1)).swapaxes(0, 1))


def largest_scratch(code):
    sizes = re.findall(r"rt_device_scratch\(t, 0, base \+ \d+, (\d+)LL\)", code)
    return max(map(int, sizes), default=0)


def test_only_large_scores_are_not_stored(tmp_path, cli):
    code, notes = host_code(cli, attention(1024, 1024), tmp_path)
    assert notes.count("gpu streamed") == 3 and largest_scratch(code) < 1024 * 1024
    code, notes = host_code(cli, attention(64, 64), tmp_path)
    assert "gpu streamed" not in notes and largest_scratch(code) == 4 * 64 * 64 * 4
    # A softmax down the columns needs all the rows.
    square = 'R.Tensor((2048, 2048), "float32")'
    across = function(f"a: {square}", "R.matmul(R.nn.softmax(R.matmul(a, a), 0), a)")
    assert "gpu streamed" not in host_code(cli, across, tmp_path)[1]


def test_quantized_weights_stay_packed(tmp_path, cli):
    weight = random(512, 256)
    path = save_matmul(tmp_path / "product.onnx", weight)
    for dims in [], ["--dim", "n=1"]:
        flags = ["--target=opencl", "--quantize=int4", "--emit=c", *dims]
        cli("build", path, *flags, "-o", tmp_path)
        code = (tmp_path / "model.c").read_text()
        assert int(re.search(r"\.weight_bytes = (\d+)", code)[1]) < 0.6 * weight.size
        assert largest_scratch(code) < weight.size


@pytest.mark.full
@unsanitized
def test_quantized_weights_give_the_cpus_result(tmp_path):
    path, x = save_matmul(tmp_path / "product.onnx", random(512, 256)), random(9, 512, seed=1)
    on_cpu, on_gpu = (
        relaxc.build(path, target, quantize="int4")["main"](x) for target in ("native", "opencl")
    )
    assert_close(on_gpu, on_cpu)
