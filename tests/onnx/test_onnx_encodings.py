"""Other ways to store a model or its inputs: each is read, or named as what it is."""

import bz2
import gzip
import lzma

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_support import assert_same, normal, parse_model

import relaxc

TEXT = "g (float[2] x, float[2] z) => (float[2] y) <float[2] w = {1, 2}> { s = Sub(x, z)  y = Add(s, w) }"
MODEL = parse_model(TEXT)
PLAIN = MODEL.SerializeToString()
X, Z = normal(2), normal(2)
Y = X - Z + np.float32([1, 2])


def in_two_parts():
    first, second = onnx.load_from_string(PLAIN), onnx.ModelProto()
    second.graph.node.append(first.graph.node.pop())
    second.graph.initializer.append(first.graph.initializer.pop())
    return first.SerializeToString() + second.SerializeToString()


@pytest.mark.parametrize("data", [PLAIN[2:] + PLAIN[:2], in_two_parts()], ids=["order", "parts"])
def test_protobuf_allows_any_order_and_parts(data):
    assert_same(onnxruntime.InferenceSession(data).run(None, {"x": X, "z": Z}), [Y])
    assert_same([relaxc.interpret(relaxc.parse(data))["main"](X, Z)], [Y])


def test_external_data_of_length_0_is_the_whole_tensor(tmp_path):
    model = onnx.load_from_string(PLAIN)
    tensor = model.graph.initializer[0]
    tensor.ClearField("float_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value="w")
    tensor.external_data.add(key="length", value="0")
    np.float32([1, 2]).tofile(tmp_path / "w")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_same([relaxc.interpret(relaxc.load(tmp_path / "model.onnx"))["main"](X, Z)], [Y])


@pytest.mark.parametrize(("packer", "name"), [(gzip, "gzip"), (bz2, "bzip2"), (lzma, "xz")])
def test_compressed_files_are_named(packer, name):
    with pytest.raises(relaxc.Error, match=f"this is an? {name} file"):
        relaxc.parse(packer.compress(PLAIN))


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_text_is_named_with_its_format(tmp_path, form):
    onnx.save(MODEL, tmp_path / "model", format=form)
    with pytest.raises(relaxc.Error, match=f'written as text.*"{form}"'):
        relaxc.load(tmp_path / "model")


def test_onnx_runtimes_own_files_are_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 3, str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(PLAIN, options)
    with pytest.raises(relaxc.Error, match="ONNX Runtime's own .ort format"):
        relaxc.InferenceSession(tmp_path / "model.ort")
    blocked = parse_model(
        "g (float[2] x) => (float[2] y) { y = com.microsoft.nchwc.ReorderInput(x) }"
    )
    with pytest.raises(relaxc.Error, match="optimized this file for one kind of CPU"):
        relaxc.parse(blocked.SerializeToString())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.onnx").write_bytes(PLAIN)
    np.savez(tmp_path / "named.npz", z=Z, x=X)
    np.savez_compressed(tmp_path / "packed.npz", z=Z, x=X)
    np.savez(tmp_path / "ordered.npz", X, Z)
    np.savez(tmp_path / "misspelt.npz", x=X, zz=Z)
    for file, array, name in ("x.pb", X, "x"), ("z.pb", Z, "z"), ("nameless.pb", X, ""):
        onnx.save_tensor(numpy_helper.from_array(array, name), tmp_path / file)
    return tmp_path


@pytest.mark.parametrize(
    "inputs",
    [
        "named.npz",
        "packed.npz",
        "ordered.npz",
        "z.pb x.pb",
        "nameless.pb z=named.npz",
        "z.pb x=x.pb",
    ],
)
def test_inputs_in_npz_and_pb_files(cli, folder, inputs):
    cli("run", "model.onnx", *inputs.split(), "--interpret", "-o", "out", cwd=folder)
    assert_same([np.load(folder / "out/output_0.npy")], [Y])


@pytest.mark.parametrize(
    ("inputs", "said"),
    [("misspelt.npz", "'zz', which is no input"), ("x.pb z=ordered.npz", "no tensor named 'z'")],
)
def test_inputs_with_wrong_names(cli, folder, inputs, said):
    assert (
        said
        in cli("run", "model.onnx", *inputs.split(), "--interpret", cwd=folder, status=1).stderr
    )


@pytest.mark.parametrize("name", ["packed.npz", "named.npz", "x.pb"])
def test_damaged_inputs_end_in_a_result_or_a_message(cli, folder, name):
    whole, rng = (folder / name).read_bytes(), np.random.default_rng(0)
    for at in rng.integers(len(whole), size=6):
        for data in whole[:at], whole[:at] + b"\xff" + whole[at + 1 :]:
            (folder / name).write_bytes(data)
            done = cli("run", "model.onnx", name, "--interpret", cwd=folder, status=None)
            assert done.returncode == 0 or (done.returncode == 1 and "error" in done.stderr)
