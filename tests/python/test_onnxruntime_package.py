"""relaxc.onnxruntime against ONNX Runtime's package."""

import ctypes
import inspect
import json
import logging
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime.backend
import pytest
from onnx_support import assert_same, normal, parse_model

import relaxc
import relaxc.onnxruntime
import relaxc.onnxruntime.backend
from relaxc import _session_source

PACKAGES = relaxc.onnxruntime, onnxruntime
MODEL = parse_model("""
g (float[n, 4] x, float[n, 4] past, int64[1] at) => (float[n, 4] y, float[n, 4] present, float[1, 4] row) {
    y = Relu(x)
    present = Add(past, x)
    row = Gather(x, at)
}""").SerializeToString()
FEED = {"x": normal(3, 4), "past": normal(3, 4), "at": np.int64([1])}
EXPECTED = [np.maximum(FEED["x"], 0), FEED["past"] + FEED["x"], FEED["x"][1:2]]


def absent_names():
    """The table of what is absent, in the manual."""
    manual = (Path(__file__).parents[2] / "docs/reference/sessions.md").read_text()
    return set(manual.split("## Absent")[1].split("`")[1::2])


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def test_each_public_name_is_offered_or_listed_as_absent():
    ours, theirs = PACKAGES
    names = {n for n in public(theirs) if not inspect.ismodule(getattr(theirs, n))}
    missing = {name for name in names - {"import_capi_exception"} if not hasattr(ours, name)}
    for name in names - missing - {"import_capi_exception"}:
        if inspect.isclass(real := getattr(theirs, name)):
            offered = getattr(ours, name)
            members = public(offered).union(
                *(getattr(offered, key, ()) for key in ("__annotations__", "__members__"))
            )
            missing |= public(real) - members - {"name", "value"}
    assert missing == absent_names()
    assert ours.__version__ == ours.get_version_string() == theirs.__version__
    for name, real in vars(theirs.capi.onnxruntime_pybind11_state).items():
        if inspect.isclass(real) and issubclass(real, Exception):
            assert issubclass(getattr(ours.capi.onnxruntime_pybind11_state, name), relaxc.Error)


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    return options


def quiet(ort, model=MODEL):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return ort.InferenceSession(model, options)


UNKNOWN = parse_model("g (float[2] x) => (float[2] y) { y = Foo(x) }").SerializeToString()
ADDED = parse_model(
    "g (float[a] x, float[b] z) => (float[c] y) { y = Add(x, z) }"
).SerializeToString()
FAILURES = {
    "no file": lambda ort: quiet(ort, "missing.onnx"),
    "no model": lambda ort: quiet(ort, b"not a model"),
    "cut off": lambda ort: quiet(ort, MODEL[:50]),
    "unknown operator": lambda ort: quiet(ort, UNKNOWN),
    "missing input": lambda ort: quiet(ort).run(None, {}),
    "unknown input": lambda ort: quiet(ort).run(None, FEED | {"z": FEED["x"]}),
    "unknown output": lambda ort: quiet(ort).run(["z"], FEED),
    "type": lambda ort: quiet(ort).run(None, FEED | {"at": np.int32([1])}),
    "rank": lambda ort: quiet(ort).run(None, FEED | {"x": normal(4)}),
    "size": lambda ort: quiet(ort).run(None, FEED | {"x": normal(3, 5)}),
    "index": lambda ort: quiet(ort).run(None, FEED | {"at": np.int64([9])}),
    "broadcast": lambda ort: quiet(ort, ADDED).run(None, {"x": normal(2), "z": normal(3)}),
    "terminate": lambda ort: quiet(ort).run(None, FEED, terminated(ort)),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_failures_have_the_same_class(failure):
    with pytest.raises(Exception) as theirs:  # noqa: B017
        FAILURES[failure](onnxruntime)
    with pytest.raises(relaxc.Error) as ours:
        FAILURES[failure](relaxc.onnxruntime)
    assert theirs.type.__name__ in [each.__name__ for each in ours.type.__mro__]


def test_declared_types_names_and_metadata():
    model = parse_model("""
    g (seq(int32[2]) items, optional(float16[2]) maybe, float[n] x)
      => (seq(int32[2]) same, bool has, float[m] twice) {
        same = Identity(items)
        has = OptionalHasElement(maybe)
        twice = Concat<axis = 0>(x, x)
    }""")
    model.graph.output[2].type.tensor_type.shape.dim[0].dim_param = "n + n"
    onnx.helper.set_model_props(model, {"version": "8.3", "description": "", "custom:a": '"\n'})
    facts = []
    for ort in PACKAGES:
        session = quiet(ort, model.SerializeToString())
        meta = session.get_modelmeta()
        args = session.get_inputs() + session.get_outputs()
        facts.append([meta.version, meta.custom_metadata_map, [(a.type, a.shape) for a in args]])
    assert facts[0] == facts[1]


def use_values(ort):
    x = FEED["x"].copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    value.update_inplace(2 * x)
    blank = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], onnx.TensorProto.INT16)
    lent = ort.OrtValue.from_dlpack(x.__dlpack__())
    facts = [value.data_ptr() == lent.data_ptr() == x.ctypes.data]
    for v in value, blank:
        facts += [v.shape(), v.data_type(), v.element_type(), v.device_name(), v.is_tensor()]
        facts += [v.tensor_size_in_bytes(), v.has_value(), v.is_tensor_sequence()]
    feed = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    session = quiet(ort)
    arrays = [v.numpy().copy() for v in session.run_with_ort_values(["row", "y"], feed)]
    return facts, [x, *arrays, *session.run(None, feed), *ort.backend.run(MODEL, [*FEED.values()])]


def test_ort_values():
    (facts, arrays), (their_facts, their_arrays) = map(use_values, PACKAGES)
    assert facts == their_facts
    assert_same(arrays, their_arrays)


@pytest.mark.parametrize("ort", PACKAGES, ids=["ours", "theirs"])
def test_a_binding_mixes_given_allocated_and_shared_outputs(ort):
    session = quiet(ort)
    state, y = FEED["past"].copy(), np.zeros((3, 4), "float32")
    shared = ort.OrtValue.ortvalue_from_numpy(state)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, (3, 4), FEED["x"].ctypes.data)
    binding.bind_cpu_input("at", FEED["at"])
    binding.bind_ortvalue_input("past", shared)
    binding.bind_output("row")
    binding.bind_ortvalue_output("present", shared)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    for step in 1, 2:
        session.run_with_iobinding(binding)
        expected = [EXPECTED[2], FEED["past"] + step * FEED["x"], EXPECTED[0]]
        assert_same(binding.copy_outputs_to_cpu(), expected)
        assert_same([state, y], expected[1:])
    assert binding.get_outputs()[2].data_ptr() == y.ctypes.data
    binding.clear_binding_outputs()
    binding.bind_output("y", "cpu", 0, np.float32, (2, 4), y.ctypes.data)
    with pytest.raises(Exception, match="(?i)output"):
        session.run_with_iobinding(binding)


def test_kernels_write_straight_into_a_bound_output():
    y, seen = np.zeros((3, 4), "float32"), []
    library = relaxc._model.compile_library(relaxc.parse(MODEL), {})
    settings = relaxc._model.Settings(on_kernel=lambda *kernel: seen.append(y.copy()))
    outputs = relaxc.Model(library, settings)["main"](**FEED, out=(y, None, None))
    assert outputs[0] is y
    assert_same([seen[-1], *outputs[1:]], EXPECTED)


def test_run_async():
    done = queue.Queue()
    session = quiet(relaxc)
    session.run_async(None, FEED, lambda *told: done.put(told), "first")
    outputs, *rest = done.get(timeout=60)
    assert rest == ["first", ""]
    assert_same(outputs, EXPECTED)
    session.run_async(["z"], FEED, lambda *told: done.put(told), None)
    assert "no output 'z'" in done.get(timeout=60)[2]


def test_terminate_ends_a_running_loop():
    model = parse_model("""g (int64 n, float[64] x) => (float[64] y) {
      y = Loop(n, , x) <body = b (int64 i, bool go, float[64] u) => (bool again, float[64] v) {
        again = Identity(go)
        v = Sin(u)
      }>}""")
    session, options = quiet(relaxc, model.SerializeToString()), relaxc.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(relaxc.Error, match="terminate"):
        session.run(None, {"n": np.array(2**62), "x": normal(64)}, options)
    options.terminate = False
    x = normal(64)
    assert_same(session.run(None, {"n": np.array(1), "x": x}, options), [np.sin(x)])


def test_a_profile_has_each_kernel_within_its_run(tmp_path):
    options = relaxc.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = relaxc.InferenceSession(MODEL, options)
    session.run(None, FEED)
    loading, *kernels, run = json.loads(Path(session.end_profiling()).read_text())
    assert (loading["name"], run["name"]) == ("session_initialization", "model_run")
    assert {event["cat"] for event in kernels} == {"Node"} and len(kernels) == 3
    assert all(run["ts"] <= event["ts"] <= run["ts"] + run["dur"] + 1 for event in kernels)
    assert session.end_profiling() == quiet(relaxc).end_profiling() == ""


def test_a_slow_build_says_so_once(monkeypatch, caplog):
    def slowly(*arguments):
        while not caplog.records:
            time.sleep(0.01)
        return relaxc._model.compile_library(*arguments)

    monkeypatch.setattr(_session_source, "QUIET_SECONDS", 0)
    quiet(relaxc)
    assert not caplog.records
    monkeypatch.setattr(_session_source, "compile_library", slowly)
    relaxc.InferenceSession(MODEL).run(None, FEED)
    assert [(r.name, r.levelno) for r in caplog.records] == [("relaxc", logging.WARNING)]


def test_pinned_memory_is_the_cpus():
    class Pinned:
        def __dlpack__(self):
            capsule = FEED["x"].__dlpack__()
            kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = kind(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_int32.from_address(tensor + 8).value = 3  # kDLCUDAHost
            return capsule

    assert_same(quiet(relaxc).run(None, FEED | {"x": Pinned()}), EXPECTED)


PROGRAM = """
import importlib.metadata, multiprocessing, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.capi._pybind_state import RuntimeException
from onnxruntime.datasets import get_example

def report():
    session = ort.InferenceSession(get_example("sigmoid.onnx"))
    version = importlib.metadata.version("onnxruntime")
    print(type(session).__module__, session.get_inputs()[0].shape, version == ort.__version__, flush=True)

if __name__ == "__main__":
    print(sys.argv[1:])
    report()
    worker = multiprocessing.get_context("spawn").Process(target=report)
    worker.start()
    worker.join()
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"]], ids=["script", "module"])
def test_a_program_and_its_workers_run_unchanged(tmp_path, program):
    (tmp_path / "app.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "relaxc.onnxruntime", *program, "-x"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    expected = "['-x']\n" + 2 * "relaxc._session [3, 4, 5] True\n"
    assert (done.returncode, done.stdout) == (3, expected), done.stderr


def test_installing_too_late_is_an_error():
    with pytest.raises(ImportError, match="imported already"):
        relaxc.onnxruntime.install()
