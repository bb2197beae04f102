"""InferenceSession against ONNX Runtime's, and the arrays that it takes and gives."""

import gc
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import relaxc
import relaxc.backend

RNG = np.random.default_rng(0)
W = RNG.normal(size=(64, 48)).astype("float32")
X = RNG.normal(size=(300, 64)).astype("float32")
FEED = {"x": X, "shift": np.array([2], "int64")}
TEXT = """
<ir_version: 9, opset_import: ["": 18], producer_name: "tests", domain: "d", model_version: 3,
 doc_string: "about", metadata_props: ["labels": "a,b"]>
net (float[batch, 64] x, int64[1] shift) => (float[batch, 48] y, int64[1] doubled) {
    product = MatMul(x, w)
    y = Relu(product)
    doubled = Add(shift, shift)
}
"""


@pytest.fixture(scope="module")
def proto():
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


@pytest.fixture(scope="module")
def path(proto, tmp_path_factory):
    path = tmp_path_factory.mktemp("session") / "net.onnx"
    onnx.save(proto, path)
    return path


@pytest.fixture(scope="module")
def session(path):
    options = relaxc.SessionOptions()
    options.intra_op_num_threads = 2
    return relaxc.InferenceSession(path, options)


def check(y, x=X):
    np.testing.assert_allclose(y, np.maximum(np.asarray(x) @ W, 0), atol=1e-4)


def ordinary_program(ort, source):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(source, sess_options=options, providers=["CPUExecutionProvider"])
    meta = session.get_modelmeta()
    facts = [(a.name, a.type, a.shape) for a in session.get_inputs() + session.get_outputs()]
    facts += [meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version]
    facts += [meta.custom_metadata_map, session.get_providers(), ort.get_device()]
    facts += ["CPUExecutionProvider" in ort.get_available_providers()]
    outputs = session.run(None, FEED) + session.run([], FEED, ort.RunOptions())
    outputs += session.run(["doubled", "y"], {"x": X[:1].tolist(), "shift": [5]})
    return facts, outputs


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_only_the_import_changes(path, form):
    facts, outputs = ordinary_program(relaxc, form(path))
    their_facts, their_outputs = ordinary_program(onnxruntime, form(path))
    assert facts == their_facts
    for ours, theirs in zip(outputs, their_outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X}, r"\['shift'\] are missing"),
        (None, {**FEED, "z": X}, "no input 'z'"),
        (["z"], FEED, "no output 'z'"),
        (None, {**FEED, "x": X.astype("float64")}, "'x'.* float32 .* float64"),
        (None, {**FEED, "x": X[:, :5]}, "must be 64, but is 5"),
        (None, {**FEED, "x": X.astype("complex64")}, "complex64, which is not supported"),
        (None, {**FEED, "x": [[1], [1, 2]]}, "x cannot be a list"),
        (None, {**FEED, "x": None}, "but is None"),
    ],
)
def test_bad_calls(session, names, feed, message):
    with pytest.raises(relaxc.Error, match=message):
        session.run(names, feed)
    check(session.run(None, FEED)[0])


def test_other_providers_warn_and_dimensions_can_be_fixed(path):
    options = relaxc.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 300)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session = relaxc.InferenceSession(path, options, [("CUDAExecutionProvider", {})])
    assert session.get_inputs()[0].shape == [300, 64]


class Exported:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def record_field(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("tag", "u1")])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "x",
    [
        X[::-2],
        X[:0],
        np.asfortranarray(X),
        np.broadcast_to(X[0], (5, 64)),
        X.astype(">f4"),
        unaligned(X),
        record_field(X),
    ],
    ids=["reversed", "empty", "fortran", "broadcast", "big-endian", "unaligned", "field"],
)
def test_any_layout(session, x):
    check(session.run(["y"], {**FEED, "x": x})[0], x)


def test_dlpack(session):
    for x in (X, X[::3]):
        (y,) = session.run(["y"], {**FEED, "x": Exported(x)})
        check(np.from_dlpack(y), x)


def test_outputs_are_the_callers_own(path):
    session = relaxc.InferenceSession(path)
    outputs = [session.run(["y"], {**FEED, "x": X[at:]})[0] for at in range(4)]
    del session
    gc.collect()
    for at, y in enumerate(outputs):
        check(y, X[at:])
        y[:] = -1


def test_calls_leak_no_references(session):
    x = Exported(X.copy())
    counted = (X, x, x.__dlpack__.__self__, X.dtype)
    before = list(map(sys.getrefcount, counted))
    for _ in range(20):
        session.run(None, FEED)
        session.run(None, {**FEED, "x": x})
    assert list(map(sys.getrefcount, counted)) == before


def test_many_threads(session):
    with ThreadPoolExecutor(6) as pool:
        ys = list(pool.map(lambda at: session.run(["y"], {**FEED, "x": X[at:]})[0], range(120)))
    for at, y in enumerate(ys):
        check(y, X[at:])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork(session):
    check(session.run(None, FEED)[0])
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: check(session.run(None, FEED)[0]))
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_pickle_needs_no_compiler_cache_or_model_file(session, tmp_path, monkeypatch):
    monkeypatch.setenv("RELAXC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", "false")
    program = (
        "import pickle, sys; session, feed = pickle.load(sys.stdin.buffer); "
        "pickle.dump(session.run(None, feed), sys.stdout.buffer)"
    )
    monkeypatch.setattr("builtins.print", lambda *args: None)  # as Ray does
    # A sanitizer that this Python was started with must come first in the next one too.
    sanitizers = re.findall(r"/\S*/libasan\.so\S*", Path("/proc/self/maps").read_text())
    if sanitizers:
        monkeypatch.setenv("LD_PRELOAD", f"{sanitizers[0]} libstdc++.so.6")
    given = pickle.dumps((session, FEED))
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    check(pickle.loads(done.stdout)[0])


def test_sequences_and_optionals_are_lists_and_none():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (seq(float[2]) items, float[2] x, optional(float[2]) maybe)
          => (seq(float[2]) longer, bool has) {
            longer = SequenceInsert(items, x)
            has = OptionalHasElement(maybe)
        }""").SerializeToString()
    x = np.ones(2, "float32")
    sessions = relaxc.InferenceSession(model), onnxruntime.InferenceSession(model)
    for feed in ({"items": [x * 2], "x": x, "maybe": x}, {"items": [x, x], "x": x}):
        ours, theirs = (session.run(None, feed) for session in sessions)
        assert type(ours[0]) is list
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("interpret", [False, True])
def test_onnx_backend(proto, interpret):
    outputs = relaxc.backend.prepare(proto, interpret=interpret).run(list(FEED.values()))
    check(outputs[0])
    assert outputs["doubled"] == [4]
    node = onnx.helper.make_node("Neg", ["a"], ["b"])
    np.testing.assert_equal(relaxc.backend.run_node(node, [X], interpret=interpret)[0], -X)
    assert not relaxc.backend.supports_device("CUDA")
