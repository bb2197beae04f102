"""Devices that offer no more than OpenCL promises, as PoCL can be told to."""

import re

import gpu_modules
import numpy as np
import pytest
from native import DIGITS, SEVEN, assert_close, reference, run
from test_schedules import Graph

import relaxc


def device_source(cli, path, folder):
    cli("build", path, "--target=opencl", "--emit=c", "-o", folder / "c")
    (source,) = (folder / "c").glob("*.cl")
    return source


@gpu_modules.unsanitized
def test_small_work_groups(tmp_path, cli):
    command = ["run", DIGITS, SEVEN, "--target=opencl", "-o", tmp_path]
    cli(*command, env={"POCL_MAX_WORK_GROUP_SIZE": "64"})
    assert_close(np.load(tmp_path / "output_0.npy"), reference(DIGITS, np.load(SEVEN))[0])
    message = cli(*command, status=1, env={"POCL_MAX_WORK_GROUP_SIZE": "16"}).stderr
    assert "threads, but opencl:0 can run it with at most 16" in message


CASTS = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scale(a: T.Buffer((4096,), "float32"), by: T.float32, b: T.Buffer((4096,), "float32")):
        for i in range(4096):
            b[i] = a[i] * by

    @R.function
    def main(x: R.Tensor((4096,), "float32")):
        return (
            R.call_tir(Module.scale, (x, R.prim_value(T.float32(0.1))), R.Tensor((4096,), "float32")),
            R.isnan(x), R.astype(x, "int8"), R.astype(x, "uint32"), R.astype(x, "int64"),
            R.astype(R.astype(x, "float16"), "float32"),
            R.astype(R.astype(x, "bfloat16"), "float32"),
            R.astype(R.astype(x, "float8_e4m3fn"), "float32"),
        )
"""


@gpu_modules.unsanitized
def test_a_device_without_doubles(tmp_path, cli):
    (path := tmp_path / "casts.py").write_text(CASTS)
    clang = ["clang", "--target=spir64", "-cl-std=CL1.2", "-D__OPENCL_VERSION__=120", "-w"]
    source = device_source(cli, path, tmp_path)
    run(*clang, "-fsyntax-only", "-Xclang", "-cl-ext=-cl_khr_fp64", source)
    x = np.random.default_rng(0).integers(0, 2**32, 4096, "uint32").view("float32")
    x[:8] = 0, -0.0, np.inf, -np.inf, 65519.9, 65520, 127.5, 2.0**32
    np.save(tmp_path / "x.npy", x)
    setting = {"POCL_EXTRA_BUILD_FLAGS": "-DRT_NO_DOUBLES"}
    cli("run", path, tmp_path / "x.npy", "--target=opencl", "-o", tmp_path, env=setting)
    for at, expected in enumerate(relaxc.interpret(relaxc.parse(CASTS))["main"](x)):
        np.testing.assert_array_equal(np.load(tmp_path / f"output_{at}.npy"), expected)


@gpu_modules.unsanitized
def test_a_launch_takes_at_most_1024_bytes_of_arguments(tmp_path, cli):
    g = Graph(1)
    g.output(g.op("Sum", *(g.input("n", 5) for _ in range(70))))
    g.check(tmp_path, "opencl", [{"n": 3}])
    g.save(path := tmp_path / "sum.onnx")
    source = device_source(cli, path, tmp_path)
    heads = re.findall(r"RT_KERNEL .* void \w+\((.*)\) \{", source.read_text())
    assert 500 < max(8 * (head.count(",") + 1 + head.count("RT_BUFFER")) for head in heads) <= 1024


@pytest.mark.full
@gpu_modules.unsanitized
def test_weights_over_the_largest_buffer(tmp_path, cli):
    g, x = Graph(1), np.ones((1, 2048), "float32")
    y = g.input(1, 2048)
    for i in range(18):
        y = g.op("MatMul", y, g.constant(np.full((2048, 2048), (1 + i / 64) / 2048, "float32")))
    g.output(y)
    g.save(path := tmp_path / "chain.onnx")
    np.save(tmp_path / "x.npy", x)
    setting = {"POCL_MEMORY_LIMIT": "1"}  # in GiB, of which a buffer may have a quarter
    cli("run", path, tmp_path / "x.npy", "--target=opencl", "-o", tmp_path, env=setting)
    assert_close(np.load(tmp_path / "output_0.npy"), x * np.prod(1 + np.arange(18) / 64))


SHARING = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def kernel(a: T.Buffer((4, {n}), "float32"), b: T.Buffer((4, {threads}), "float32")):
        for row in T.thread_binding(4, thread="blockIdx.x"):
            one = T.alloc_buffer(({n},), "float32", scope="shared")
            two = T.alloc_buffer(({n},), "float32", scope="shared")
            for t in T.thread_binding({threads}, thread="threadIdx.x"):
                one[t] = a[row, t]
                two[t] = a[0, t]
                T.tvm_storage_sync("shared")
                b[row, t] = one[{threads} - 1 - t] + two[t]

    @R.function
    def main(a: R.Tensor((4, {n}), "float32")):
        return R.call_tir(Module.kernel, (a,), R.Tensor((4, {threads}), "float32"))
"""


@pytest.mark.parametrize(
    ("n", "threads", "fits"), [(4096, 1024, True), (4097, 64, False), (4096, 1025, False)]
)
def test_a_block_that_no_gpu_could_run_is_not_launched(n, threads, fits):
    parsed = relaxc.parse(SHARING.format(n=n, threads=threads))
    text = relaxc.transform.ScheduleKernels("cuda")(parsed).script()
    assert (f"T.thread_binding({threads}," in text) == fits
