"""Tensors, devices, targets, builds and the virtual machine, under TVM's names."""

import os
import platform
import threading

import ml_dtypes
import numpy as np
import pytest

import relaxc
from relaxc import tvm
from relaxc.tvm import ffi, relax
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R
from relaxc.tvm.script import tirx as T
from relaxc.tvm.target import Target

SOURCE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("n",), "float32")):
        return R.subtract(x, y)

    @R.function
    def nested(pair: R.Tuple(R.Tensor((3,), "float32"), R.Shape(["m"])), k: R.Prim("int64")):
        m = T.int64()
        return (pair[0], (R.shape([m * 2]), k))

    @R.function(pure=False)
    def each(x: R.Tensor((3,), "float32"), f: R.Callable([R.Tensor((3,), "float32")], R.Tensor((3,), "float32"), purity=False)):
        y = f(x)
        return f(R.negative(y))

    @R.function
    def packed(x: R.Tensor(dtype="float32")):
        return R.call_dps_packed("running.fill", (x,), R.Tensor((3,), "float32"))

    @R.function(private=True)
    def scaled(x: R.Tensor((3,), "float32"), by: R.Tensor((3,), "float32")):
        return R.multiply(x, by)

    @R.function
    def scaler(by: R.Tensor((3,), "float32")):
        return R.make_closure(Module.scaled, (by,))

    @R.function(private=True)
    def uncalled():
        return R.const(7, "int32")

    @R.function(pure=False)
    def check(fine: R.Tensor((), "bool")):
        R.assert_op(fine, format="not fine")
        return fine
"""
KERNEL = """
@T.prim_func
def double(a: T.Buffer((3,), "float32"), b: T.Buffer((3,), "float32")):
    for i in range(3):
        b[i] = a[i] * T.float32(2)
"""
X, Y = np.array([1, 2, 4], "float32"), np.array([8, 16, 32], "float32")
x, y = tvm.runtime.tensor(X), tvm.nd.array(Y)


@pytest.fixture(scope="module")
def executable():
    return tvm.compile(tvm.script.from_source(SOURCE), target="llvm")


@pytest.fixture
def vm(executable):
    return relax.VirtualMachine(executable, tvm.cpu())


def equal(tensor, expected):
    return isinstance(tensor, tvm.runtime.Tensor) and np.array_equal(tensor.numpy(), expected)


# ---- Values. ----


def test_a_tensor_owns_its_elements():
    source = np.arange(6, dtype="int16").reshape(2, 3).T
    tensor = tvm.nd.array(source, tvm.cuda(1))
    assert (tensor.shape, tensor.dtype, tensor.device) == ((3, 2), "int16", tvm.device("cuda:1"))
    assert not np.shares_memory(source, tensor) and not np.shares_memory(tensor.numpy(), tensor)
    other = tensor.copyto(tvm.cpu())
    tensor[:] = np.ones((3, 2))
    assert equal(other, source) and equal(tensor, np.ones((3, 2))) and other.device == tvm.cpu(0)
    with pytest.raises(ValueError, match=r"shape \(2,\) into the shape \(3, 2\)"):
        tensor.copyfrom([1, 2])
    with pytest.raises(TypeError, match="complex128"):
        tvm.nd.array([1j])


def test_views_and_dlpack_share_memory():
    array = np.arange(6, dtype="int32")
    tensor = tvm.runtime.from_dlpack(array)
    tensor._create_view((2,), relative_byte_offset=8).copyfrom([-1, -2])
    assert list(array) == list(np.from_dlpack(tensor)) == [0, 1, -1, -2, 4, 5]
    with pytest.raises(ValueError, match="24 bytes"):
        tensor._create_view((6,), relative_byte_offset=4)


@pytest.mark.parametrize("dtype", ["float32", "bool", ml_dtypes.bfloat16])
def test_a_tensor_can_be_a_constant(dtype):
    array = X.astype(dtype)
    tensor = tvm.runtime.empty([3], dtype).copyfrom(array)

    @R.function
    def main():
        return R.const(tensor)

    for constant in relax.const(tensor), relax.Constant(tensor), main.body.body:
        assert constant.ty.dtype == array.dtype.name
        assert np.array_equal(constant.data.numpy(), array)


def test_a_tensor_of_64_bits_is_not_narrowed():
    constant = relax.const(tvm.nd.array(np.array([2**40])))
    assert constant.data[0] == relax.const(constant.data).data[0] == 2**40


def test_devices():
    assert tvm.device("llvm -mcpu=haswell") == tvm.device(1) == tvm.cpu() != tvm.cpu(1)
    assert tvm.device_from_target("opencl", 2) == tvm.opencl(2) and tvm.opencl().device_type == 4
    assert tvm.cpu().exist and not tvm.metal().exist
    with pytest.raises(ValueError, match="no device 'abacus'"):
        tvm.device("abacus")


def test_the_spellings_of_a_target_agree():
    target = Target("cuda -arch=sm_80 -max_num_threads=256", host="llvm")
    spelled = {"kind": "cuda", "arch": "sm_80", "max_num_threads": 256, "host": "llvm"}
    assert target == Target(spelled) == Target(str(target)) == Target(target) != Target("cuda")
    assert (target.kind.name, target.arch, target.host.kind.name) == ("cuda", "sm_80", "llvm")
    assert target.attrs["max_num_threads"] == 256 and "gpu" in target.keys
    assert Target("nvidia/nvidia-a100").kind.name == "cuda"
    with pytest.raises(ValueError, match="abacus"):
        Target("abacus")


def test_targets_nest():
    with Target("cuda") as outer:
        with Target("llvm"):
            assert Target.current().kind.name == "llvm"
        assert Target.current() is outer
    assert Target.current() is None
    with pytest.raises(ValueError, match="no target"):
        Target.current(allow_none=False)


def test_targets_and_devices_in_scripts():
    target, device = Target("cuda -arch=sm_80"), tvm.cuda(0)

    @I.ir_module
    class Module:
        I.module_global_infos({"vdevice": [I.vdevice(target, 0)]})

        @T.prim_func
        def kernel(a: T.Buffer((1,), "int32")):
            T.func_attr({"target": target})
            a[0] = 0

        @R.function
        def main(a: R.Tensor((3,), "float32")):
            b = R.hint_on_device(a, device)
            return b

    placed = relax.transform.RealizeVDevice()(Module)["main"].params[0].ty.vdevice
    assert placed.same_as(tvm.ir.VDevice(target)) and placed.target == target
    assert Target(Module["kernel"].attrs["target"]) == target
    hint = Module["main"].body.blocks[0].bindings[0].value
    assert relax.op.hint_on_device(Module["main"].params[0], device).same_as(hint)


# ---- Calls. ----


def test_values_of_each_kind(vm):
    assert equal(vm["main"](x, y), X - Y)
    tensor, (shape, number) = vm["nested"]([x, ffi.Shape([5])], 9)
    assert equal(tensor, X) and isinstance(shape, tvm.runtime.ShapeTuple)
    assert (shape, number) == ((10,), 9)


def test_a_private_function_is_offered_only_if_nothing_calls_it(vm):
    assert equal(vm["uncalled"](), 7)
    with pytest.raises(relaxc.Error, match="no public function is named 'scaled'"):
        vm["scaled"]


def test_failures_have_tvms_classes(vm):
    with pytest.raises(ValueError, match="'y' of main"):
        vm["main"](x, tvm.nd.array(Y[:2]))
    with pytest.raises(TypeError, match="'y' of main"):
        vm["main"](x, None)
    with pytest.raises(AssertionError, match="not fine"):
        vm["check"](tvm.nd.array(False))
    with pytest.raises(TypeError, match="expected a device"):
        relax.VirtualMachine(tvm.compile(tvm.script.from_source(KERNEL)), "cpu")


def test_stateful_calls(vm):
    with pytest.raises(ValueError, match="set_input first"):
        vm.invoke_stateful("main")
    with pytest.raises(ValueError, match=r"takes \['x', 'y'\]"):
        vm.set_input("main", x, z=y)
    vm.set_input("main", x, x=y)
    with pytest.raises(ValueError, match="invoke_stateful first"):
        vm.get_outputs("main")
    vm.invoke_stateful("main")
    assert equal(vm.get_outputs("main"), Y - X)


def test_saved_functions(vm):
    vm.save_function("main", "saved", y=y, x=x)
    vm.save_function("main", "silent", x, y, include_return=False)
    assert equal(vm["saved"](), X - Y) and vm["silent"]() is None


def test_time_evaluator_calls_as_often_as_asked(vm):
    calls = []
    timer = vm.time_evaluator("each", tvm.cpu(), number=4, repeat=3)
    result = timer(x, lambda value: calls.append(value) or value)
    assert len(calls) == 2 * (1 + 4 * 3) and len(result.results) == 3
    assert result.min <= result.median <= result.max and "mean" in str(result)


def test_closures(vm):
    closure = vm["scaler"](y)
    assert equal(vm.invoke_closure(closure, x), X * Y)
    with pytest.raises(relaxc.Error, match="takes 1"):
        vm.invoke_closure(closure, x, x)
    with pytest.raises(relaxc.Error, match="must be a function"):
        vm.invoke_closure(x, x)


def test_a_callable_may_be_an_argument_and_call_the_model(vm):
    assert equal(vm["each"](x, lambda value: vm["main"](value, y)), -(X - Y) - Y)


def test_what_a_callable_raises_reaches_the_caller(vm):
    with pytest.raises(ZeroDivisionError):
        vm["each"](x, lambda value: 1 // 0)


def test_a_registered_function_is_found_when_it_is_called(vm):
    with pytest.raises(ValueError, match="no global function is named 'running.fill'"):
        vm["packed"](x)

    @tvm.register_global_func("running.fill")
    def fill(source, out):
        out[:] = source.numpy().sum(0)

    assert equal(vm["packed"](tvm.nd.array([X, Y])), X + Y)
    assert tvm.get_global_func("running.fill") is fill
    with pytest.raises(ValueError, match="override=True"):
        tvm.register_func("running.fill", print)
    tvm.register_func("running.fill", lambda source, out: source.copyto(out), override=True)
    assert equal(vm["packed"](y), Y)
    ffi.remove_global_func("running.fill")
    assert tvm.get_global_func("running.fill", allow_missing=True) is None


@pytest.mark.parametrize("make", [relaxc.build, relaxc.interpret])
def test_a_host_function_for_all_names(make):
    module = relaxc.parse("""
@R.function(pure=False)
def main(x: R.Tensor((3,), "float32"), f: R.Callable([R.Tensor], R.Any, purity=False)):
    return (f(x), R.call_packed("own", x), R.call_packed("vm.builtin.shape_of", x))
""")
    functions = {"*": lambda name, value: (name, value.size), "own": lambda value: "mine"}
    assert make(module, host_functions=functions)["main"](X, "f") == (("f", 3), "mine", (3,))


# ---- Builds. ----


def test_a_library_can_be_exported_and_loaded(executable):
    with tvm.support.utils.tempdir() as folder:
        executable.export_library(folder.relpath("model.so"))
        loaded = tvm.runtime.load_module(folder.relpath("model.so"))
    assert not folder.path.exists()
    assert equal(relax.VirtualMachine(loaded, [tvm.cpu()])["each"](x, lambda value: value), -X)


@pytest.mark.parametrize("private", [False, True])
def test_a_library_of_one_kernel_can_be_called(private):
    kernel = tvm.script.from_source(KERNEL)
    library = tvm.tirx.build(kernel.without_attr("global_symbol") if private else kernel)
    out = tvm.nd.empty((3,))
    library(x, out)
    assert equal(out, X * 2)


def test_the_kernels_of_a_mixed_module():
    module = tvm.script.from_source(SOURCE)
    module["double"] = tvm.script.from_source(KERNEL)
    out = tvm.nd.empty((3,))
    tvm.tirx.build(module)["double"](x, out)
    assert equal(out, X * 2)


def test_only_shared_libraries_are_exported(executable, tmp_path):
    with pytest.raises(ValueError, match="only a shared library"):
        executable.export_library(tmp_path / "model.tar")
    assert not list(tmp_path.iterdir())


def test_targets_that_cannot_be_built():
    kernel = tvm.script.from_source(KERNEL)
    with Target("metal"), pytest.raises(ValueError, match="not for metal"):
        tvm.build(kernel)
    with pytest.raises(ValueError, match="this machine is no riscv64"):
        tvm.build(kernel, "llvm -mtriple=riscv64-linux-gnu")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64")
def test_a_processor_chooses_the_instructions(tmp_path):
    tvm.build(tvm.script.from_source(KERNEL), "llvm -mcpu=nehalem").export_library(
        tmp_path / "k.so"
    )
    assert relaxc.load_library(tmp_path / "k.so").target == "x86-64-v2"


def test_pipelines():
    seen = []

    @relax.register_pipeline("running.watch")
    def watch(then="zero"):
        def step(module):
            seen.append((Target.current(), module := relax.get_pipeline(then)(module)))
            return module

        return step

    @R.function
    def main(a: R.Tensor((3,), "float32")):
        with R.dataflow():
            b = R.negative(R.add(a, a))
            R.output(b)
        return b

    built = relax.build(tvm.IRModule({"main": main}), "c", relax_pipeline="running.watch")
    [(target, module)] = seen
    assert target == Target("c") and len(module.functions) == 2 and "R.call_tir" in module.script()
    assert equal(built["main"](x), -2 * X)
    with pytest.raises(ValueError, match="registered already"):
        relax.register_pipeline("zero")
    with pytest.raises(ValueError, match="no pipeline is named 'one'"):
        relax.get_pipeline("one")


@pytest.mark.parametrize("how", ["build", "export"])
def test_nodes_can_be_made_while_a_c_compiler_runs(how, tmp_path):
    """The compiler that is given waits on a pipe until another thread has made a node."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    cc = f"sh -c 'cat {pipe}; exit 1'"
    made = []

    def meanwhile():
        with open(pipe, "w"):
            pipe.unlink()
            maker = threading.Thread(target=lambda: made.append(relax.Var("v")))
            maker.start()
            maker.join(10)
            made.append("the compiler ends")

    thread = threading.Thread(target=meanwhile, daemon=True)
    thread.start()
    module = tvm.IRModule.from_expr(tvm.script.from_source(KERNEL))
    with pytest.raises(relaxc.Error):
        relaxc.build(module, cc=cc) if how == "build" else module.export(tmp_path / "m.so", cc=cc)
    assert isinstance(made[0], relax.Var)


def test_layers_of_the_testing_package():
    nn, builder = relax.testing.nn, relax.BlockBuilder()
    with builder.function("main"):
        model, data = nn.Sequential(nn.Linear(3, 2), nn.ReLU()), nn.Placeholder((1, 3))
        builder.emit_func_output(model(data), params=[data, *model.parameters()])
    weight, bias = nn.init_params(builder.get())
    weight[:], bias[:] = np.stack([X, -X], 1), [1, 2]
    vm = relax.VirtualMachine(relax.build(builder.get()), tvm.cpu())
    result = relax.testing.vm.check_saved_func(vm, "main", tvm.nd.array([Y]), weight, bias)
    assert equal(result, [[X @ Y + 1, 0]])


def test_assert_allclose_does_not_broadcast():
    tvm.testing.assert_allclose(x, X + 1e-3, atol=2e-3)
    with pytest.raises(AssertionError, match="Mismatched"):
        tvm.testing.assert_allclose(x, X + 1e-3)
    with pytest.raises(AssertionError, match="shapes"):
        tvm.testing.assert_allclose([1, 1], 1)
