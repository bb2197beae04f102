"""CUDA without a GPU: the real toolkit compiles it, and fake_cuda/ runs it on the CPU."""

import ctypes
import gc
import shutil
import struct
import sys
from pathlib import Path

import gpu_modules
import numpy as np
import pytest
from conftest import ROOT
from native import (
    DIGITS,
    SEVEN,
    STRICT,
    assert_close,
    needs,
    random,
    reference,
    run,
    save_convnet,
    save_matmul,
)
from operator_cases import module
from test_gpu_algorithms import attention
from test_operators import ONE_PER_OPERATOR

import relaxc
from relaxc._model import compile_library

FAKE = ROOT / "tests/gpu/fake_cuda"


@needs("nvcc")
def test_our_declarations_are_cudas():
    include = Path(shutil.which("nvcc")).resolve().parent.parent / "include"
    flags = ["-DWITH_CUDA", f"-I{ROOT}/src", "-isystem", include]
    run("gcc", "-fsyntax-only", *STRICT, *flags, ROOT / "tests/gpu/driver_api.c")


@needs("nvcc")
def test_nvcc_compiles_operators_and_written_threads(tmp_path, cli, full):
    (tmp_path / "operators.py").write_text(
        module(ONE_PER_OPERATOR[:: 1 if full else 8], "symbolic")
    )
    (tmp_path / "threaded.py").write_text(gpu_modules.THREADED)
    for name in "operators", "threaded":
        cli("build", tmp_path / f"{name}.py", "--target=cuda", "-o", tmp_path / f"{name}.so")
        assert "libcuda" not in run("readelf", "-d", tmp_path / f"{name}.so")


@needs("nvcc")
@gpu_modules.unsanitized
@pytest.mark.parametrize("name", ["resnet", "encoder", "mixed"])
def test_nvcc_compiles_whole_models(tmp_path, cli, name):
    path = tmp_path / "model.onnx"
    if name == "mixed":
        gpu_modules.mixed("cuda").save(path := tmp_path / "model.py")
    else:
        gpu_modules.MODELS[name]().save(path)
    cli("build", path, "--target=cuda", "--cuda-arch=sm_75,sm_90", "-o", tmp_path / "model.so")


@needs("nvcc")
@pytest.mark.full
def test_nvcc_compiles_long_attention_and_sorts(tmp_path, cli):
    attention(1024, 1024, "R.cumsum(R.sort(R.nn.attention(q, k, v)))").save(tmp_path / "m.py")
    cli("build", tmp_path / "m.py", "--target=cuda", "--cuda-arch=sm_75", "-o", tmp_path / "m.so")


@needs("nvcc")
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine without a GPU")
def test_no_gpu(cli):
    message = cli("run", DIGITS, SEVEN, "--target=cuda", status=1).stderr
    assert "libcuda.so.1, cannot be loaded" in message or "cannot open the GPU" in message


def test_bad_settings(tmp_path, cli):
    build = ["build", DIGITS, "--target=cuda", "-o", tmp_path / "m.so"]
    assert "needs the CUDA toolkit" in cli(*build, status=1, env={"NVCC": "/none"}).stderr
    assert "such as sm_80" in cli(*build, "--cuda-arch=sm_80,--run", status=1).stderr


def test_what_nvcc_is_given_and_that_the_cache_knows_which_it_was(tmp_path, monkeypatch):
    for name in "old", "new":
        nvcc = tmp_path / name
        nvcc.write_text('#!/bin/sh\necho "$@" >$0.log\nshift $(($# - 2))\ncp $2 $0.cu\necho >$1\n')
        nvcc.chmod(0o755)
        monkeypatch.setenv("NVCC", str(nvcc))
        compile_library(DIGITS, {"target": "cuda"})
        assert "code=sm_75" in nvcc.with_suffix(".log").read_text()
    assert "RT_KERNEL RT_BLOCKS_UP_TO(256) void" in nvcc.with_suffix(".cu").read_text()


@gpu_modules.unsanitized
def test_with_a_fake_driver(tmp_path):
    """In a process of its own, since a driver cannot be unloaded."""
    compile = ["g++", "-std=c++17", "-shared", "-fPIC", *STRICT, FAKE / "driver.cc"]
    run(*compile, "-o", tmp_path / "libcuda.so.1")
    (tmp_path / "libcublas.so.13").symlink_to("libcuda.so.1")
    setting = [f"LD_LIBRARY_PATH={tmp_path}", f"NVCC={sys.executable} {FAKE}/nvcc.py"]
    run("env", *setting, f"RELAXC_CACHE_DIR={tmp_path}/cache", sys.executable, __file__, tmp_path)


class Counters:
    """What the fake driver has been asked for since the last look."""

    def __init__(self):
        self.driver, self.seen = ctypes.CDLL("libcuda.so.1"), {}

    def __call__(self, *names):
        now = {name: ctypes.c_long.in_dll(self.driver, name).value for name in names}
        changes = [now[name] - self.seen.get(name, 0) for name in names]
        self.seen |= now
        return changes


def check_sessions_and_graphs(folder, since):
    path, x = save_convnet(folder / "net.onnx"), random(1, 3, 12, 12)
    session = relaxc.InferenceSession(path, providers=relaxc.get_available_providers())
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    since("uploads")
    for turn in range(4):  # memory settles in the first, and the second is the one to recognise
        assert_close(session.run(None, {"x": x + turn})[0], reference(path, x + turn)[0])
        launches, replays, *copies = since("launches", "replays", "uploads", "downloads")
        assert copies == [1, 1]
        assert turn < 2 or (launches, replays) == (0, 1)


def check_providers(folder, since):
    assert relaxc.get_available_providers()[0] == "CUDAExecutionProvider"
    assert since("inits") == [0]  # or no forked child could use CUDA
    path, x = save_convnet(folder / "net.onnx"), random(1, 3, 12, 12)
    load_error = ctypes.c_long.in_dll(since.driver, "load_error")
    for load_error.value, hint in (209, "--cuda-arch"), (222, "driver older"):
        with pytest.warns(UserWarning, match=f"uses the CPU.*{hint}"):
            session = relaxc.InferenceSession(path, providers=["CUDAExecutionProvider"])
        assert session.get_providers() == ["CPUExecutionProvider"]
        assert_close(session.run(None, {"x": x})[0], reference(path, x)[0])
    load_error.value = 0


def check_shared_weights(folder, since):
    weight, x = random(16, 16), random(9, 16, seed=1)
    path = save_matmul(folder / "product.onnx", weight)
    relaxc.build(path, "cuda").export_library(folder / "product.so")
    since("uploads")
    first = relaxc.load_library(folder / "product.so")
    assert since("uploads") == [2]  # the weights, and the record of errors
    second = relaxc.load_library(folder / "product.so")
    assert since("uploads") == [1]
    del first
    gc.collect()
    assert_close(second["main"](x), x @ weight)


def check_copies(since):
    model = relaxc.build(gpu_modules.mixed("cuda"))
    since("uploads", "downloads")
    gpu_modules.check_mixed(model)
    assert since("uploads", "downloads") == [2, 1]


NARROW_CASTS = """
@I.ir_module
class Module:
    @R.function
    def narrow(x: R.Tensor((1, 3), "float32")):
        return R.astype(x, "float4_e2m1fn")

    @R.function
    def widen(x: R.Tensor((1, 3), "float4_e2m1fn")):
        return R.astype(x, "float32")
"""


def check_tensors_on_the_device(folder, since):
    weight, x = random(16, 16), random(9, 16, seed=1)
    function = relaxc.build(save_matmul(folder / "product.onnx", weight), "cuda")["main"]
    foreign = ForeignTensor(since.driver, x)
    since("uploads", "downloads")
    twice = function(function(foreign))
    assert since("uploads", "downloads") == [0, 0]
    assert (twice.shape, twice.dtype, twice.__dlpack_device__()) == ((9, 16), "float32", (2, 0))
    function(twice, out=foreign)
    assert_close(function(foreign, out=np.empty_like(x)), x @ np.linalg.matrix_power(weight, 4))
    with pytest.raises(relaxc.Error, match="nor on a CUDA device that the model uses"):
        relaxc.build(folder / "product.onnx")["main"](twice)
    del function
    gc.collect()
    assert since("live_buffers") == [2]  # a result outlives its model

    session = relaxc.InferenceSession(folder / "product.onnx", providers=["CUDAExecutionProvider"])
    binding, ends = session.io_binding(), [ForeignTensor(since.driver, x) for _ in range(2)]
    (given,), (taken,) = session.get_inputs(), session.get_outputs()
    binding.bind_input(given.name, "cuda", 0, np.float32, x.shape, ends[0].address.value)
    binding.bind_output(taken.name, "cuda", 0, np.float32, x.shape, ends[1].address.value)
    session.run_with_iobinding(binding)
    back = session._latest.model["main"](ends[1], out=np.empty_like(x))
    assert_close(back, x @ weight @ weight)

    # DLPack would pack these, so only a model can take them.
    casts = relaxc.build(relaxc.parse(NARROW_CASTS), "cuda")
    narrow = casts["narrow"](ForeignTensor(since.driver, np.array([[0.5, -3, 6]], "float32")))
    with pytest.raises(BufferError, match="DLPack packs 4-bit elements"):
        narrow.__dlpack__()
    assert casts["widen"](narrow, out=np.empty((1, 3), "float32")).tolist() == [[0.5, -3, 6]]


class ForeignTensor:
    """A matrix on the device, as another library would lend it."""

    def __init__(self, driver, array):
        word, self.address = ctypes.c_int64, ctypes.c_void_p()
        context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxPushCurrent_v2(context)
        driver.cuMemAlloc_v2(ctypes.byref(self.address), word(array.nbytes))
        driver.cuMemcpyAsync(self.address, word(array.ctypes.data), word(array.nbytes), None)
        driver.cuCtxPopCurrent_v2(None)
        self.shape = (word * 2)(*array.shape)
        fields = self.address.value, 2, 0, 2, 2, 32, 1, ctypes.addressof(self.shape), 0, 0
        self.tensor = ctypes.create_string_buffer(struct.pack("PiiiBBHPPQ", *fields))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=-1):
        assert stream == 1  # PyTorch's default would not wait for the stream that makes the tensor
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(self.tensor, b"dltensor", None)


def check_cublas(folder, since):
    weight, x = random(12, 7), random(5, 12, seed=1)
    for target in "cuda", "native":
        model = relaxc.build(save_matmul(folder / "blas.onnx", weight), target, offload="cublas")
        assert_close(model["main"](x), x @ weight)
        assert since("products") == [1]


if __name__ == "__main__":
    folder, since = Path(sys.argv[1]), Counters()
    check_providers(folder, since)
    check_sessions_and_graphs(folder, since)
    check_shared_weights(folder, since)
    check_copies(since)
    gpu_modules.check_threaded(relaxc.build(relaxc.parse(gpu_modules.THREADED), "cuda"))
    gpu_modules.check_effects("cuda")
    check_cublas(folder, since)
    check_tensors_on_the_device(folder, since)
