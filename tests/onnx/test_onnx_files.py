"""Odd, damaged and split ONNX files."""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_support import assert_agrees, assert_same, ints, make_model, normal, parse_model

import relaxc
import relaxc.backend

X, W = normal(2, 3), normal(3) + 2


def scaled(**options):
    nodes = [helper.make_node("Mul", ["x", "w"], ["t"]), helper.make_node("Relu", ["t"], ["y"])]
    return make_model(nodes, {"x": X}, ["y"], constants={"w": W}, **options)


def run(model, *inputs):
    return relaxc.backend.prepare(model, interpret=True).run(list(inputs))


def works(model):
    assert_same(run(model, X), [np.maximum(X * W, 0)])


def refused(model, message):
    with pytest.raises(relaxc.Error, match=message):
        relaxc.parse(model if isinstance(model, bytes) else model.SerializeToString())


def saved(model, folder):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


# ---- What the checker refuses, but people have.


def test_unsorted_nodes():
    model = scaled()
    model.graph.node.reverse()
    works(model)


def test_a_subgraph_may_capture_a_later_node():
    text = """g (bool c, float[2] x) => (float[] y) {
      t = Neg(x)
      y = If(c) <then_branch = a () => (float[] r) { r = Abs(t) },
          else_branch = b () => (float[] r) { r = Exp(t) }>
    }"""
    model = parse_model(text)
    model.graph.node.reverse()
    assert_agrees(model, {"c": np.array(False), "x": normal(2)}, interpret=True)


def test_cycles_and_undefined_names():
    model = scaled()
    model.graph.node[0].input[0] = "y"
    refused(model, "cycle")
    model.graph.node[0].input[0] = "nothing"
    refused(model, r"node 't' \(Mul\).*'nothing' is not defined")


@pytest.mark.parametrize("dims", [[-1, 3], ["?", "?"], ["a + b", "a + b"], [None, None], ["", ""]])
def test_each_unknown_dimension_is_its_own(dims):
    works(scaled(shapes={"x": dims}))


def test_a_shared_dimension_name_is_checked():
    with pytest.raises(relaxc.Error, match="x must be n = 2"):
        run(scaled(shapes={"x": ["n", "n"]}), X)


@pytest.mark.parametrize("dims", [None, [0, 3], ["n", "n"]])
def test_a_shape_can_be_supplied(dims, cli, tmp_path):
    path = saved(scaled(shapes={"x": dims}), tmp_path)
    if dims is None:
        assert "--shape x=" in cli("check", path, status=1).stderr
    np.save(tmp_path / "x.npy", X)
    cli("run", path, "--interpret", "--shape", "x=2,3", tmp_path / "x.npy", "-o", tmp_path)
    assert_same(np.load(tmp_path / "output_0.npy"), np.maximum(X * W, 0))


def test_misspelt_overrides(cli, tmp_path):
    path = saved(scaled(shapes={"x": ["batch", 3]}), tmp_path)
    assert "did you mean 'batch'" in cli("check", path, "--dim", "bacth=1", status=1).stderr
    assert "no input named 'z'" in cli("check", path, "--shape", "z=1", status=1).stderr


def test_stale_shapes_are_inferred_afresh():
    model = scaled()
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [9]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [7, 3]))
    with pytest.warns(match="declares the shape"):
        works(model)


def test_an_initializer_listed_as_an_input_is_constant_unless_asked(cli, tmp_path):
    model = scaled()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    works(model)
    assert "w: R.Tensor((3,)" in cli("opt", saved(model, tmp_path), "--shape", "w=3").stdout


def test_the_last_duplicate_initializer_wins():
    model = scaled()
    model.graph.initializer.insert(0, numpy_helper.from_array(-W, "w"))
    with pytest.warns(match="used twice"):
        works(model)


def test_domains_and_operator_sets():
    for opset in 6, 27:
        model = scaled(opset=opset)
        model.opset_import.append(helper.make_opsetid("never.used", 3))
        model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
        for node in model.graph.node:
            node.name = "same"
        works(model)
    model = make_model(
        [helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")], {"x": X}, ["y"]
    )
    del model.opset_import[1]
    assert_agrees(model, {"x": X}, interpret=True)


def test_broadcasting_before_operator_set_7():
    node = helper.make_node("Add", ["x", "b"], ["y"], broadcast=1, axis=0)
    model = make_model([node], {"x": X}, ["y"], opset=6, constants={"b": normal(2)})
    assert_same(run(model, X), [X + normal(2)[:, None]])


def test_inputs_constants_and_repeats_as_outputs():
    model = scaled()
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in "xyw")
    y = np.maximum(X * W, 0)
    assert_same(
        relaxc.InferenceSession(model.SerializeToString()).run(None, {"x": X}), [y, X, y, W]
    )


@pytest.mark.parametrize("name", ["123", "/a.b:0 */", 'q"\\\n??/', "class", "é"])
def test_odd_names_stay_in_the_interface(name):
    node = helper.make_node("Add", [name, name], [name + "!"], name=name)
    model = make_model([node], {name: X}, [name + "!"], shapes={name: [name, 3]})
    session = relaxc.InferenceSession(model.SerializeToString())
    assert [port.name for port in session.get_inputs() + session.get_outputs()] == [
        name,
        name + "!",
    ]
    assert_same(session.run([name + "!"], {name: X}), [2 * X])


def test_metadata():
    model = scaled(producer_name="maker", model_version=7)
    helper.set_model_props(model, {"labels": "a,b"})
    meta = relaxc.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("maker", "test", 7)
    assert meta.custom_metadata_map == {"labels": "a,b"}


# ---- Tensors.


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("code", [*range(1, 8), *range(9, 14), *range(16, 27)])
def test_every_element_type(code, raw):
    values = np.array([1, -2, 0, 1, 1]).astype(helper.tensor_dtype_to_np_dtype(code))
    model = make_model([helper.make_node("Cast", ["w"], ["y"], to=TensorProto.DOUBLE)], {}, ["y"])
    tensor = (
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [5], values)
    )
    model.graph.initializer.append(tensor)
    assert_same(run(model), [numpy_helper.to_array(tensor).astype(np.float64)])


def test_integers_narrower_than_a_byte_as_inputs():
    codes = [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT2, TensorProto.UINT2]
    feed = {
        f"x{code}": np.arange(-9, 28).astype(helper.tensor_dtype_to_np_dtype(code))
        for code in codes
    }
    nodes = [helper.make_node("Cast", [x], [f"y{x}"], to=TensorProto.FLOAT) for x in feed]
    model = relaxc.backend.prepare(make_model(nodes, feed, [f"y{x}" for x in feed]))
    assert_same(model.run(feed), [x.astype(np.float32) for x in feed.values()])


@pytest.mark.parametrize("indices", [ints(1, 5), ints(0, 1, 1, 2).reshape(2, 2)])
def test_sparse_initializers(indices):
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"])
    parts = numpy_helper.from_array(normal(2), "w"), numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_agrees(model, {"x": X}, interpret=True)
    model.graph.sparse_initializer[0].dims[1] = 2
    refused(model, "index out of range")


def test_tensors_of_the_wrong_size():
    model = scaled()
    model.graph.initializer[0].dims[0] = 4
    refused(model, "initializer 'w'.*needs 16 bytes, but has 12")
    model.graph.initializer[0].dims[:] = [2**40, 2**40]
    refused(model, "too large")


# ---- Refusals.


def test_all_unsupported_operators_are_in_one_message():
    text = """g (bool c, float[2] x) => (float[] y) {
      a = Foo(x)
      b = Foo(a)
      s = StringSplit(b)
      y = If(c) <then_branch = p () => (float[] r) { r = ai.onnx.ml.Sorter(b) },
                 else_branch = q () => (float[] r) { r = total(b) }>
    }"""
    pattern = r"(?s)4 unsupported operators.*Foo.*1 more.*StringSplit.*text.*ml.Sorter.*total"
    refused(parse_model(text), pattern)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Softmax<axsi = 1>(x)", "attribute 'axsi' .* did you mean 'axis'"),
        ("Softmax<axis = 2>(x)", "out of range"),
        ('Flatten<axis = "a">(x)', "Flatten"),
        ("Concat(x, x)", "needs the attribute 'axis'"),
        ("Add(x)", "needs the input 'B'"),
        ("Relu(x, x)", "at most 1 input"),
        ("MatMul(x, x)", "MatMul"),
        ("Cast<to = 8>(x)", "string"),
    ],
)
def test_bad_nodes(node, message):
    refused(parse_model(f"g (float[2, 3] x) => (float[] y) {{ y = {node} }}"), message)


def test_a_function_that_calls_itself():
    text = """g (float[2] x) => (float[] y) { y = local.f(x) }
    <domain: "local", opset_import: ["": 18, "local": 1]> f (x) => (y) { y = local.f(x) }"""
    refused(parse_model(text), "nested too deeply")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (b"PK\3\4 and so on", "zip archive"),
        (scaled().SerializeToString()[:40], "cut off"),
    ],
)
def test_what_is_not_a_model_is_named(content, message):
    refused(content, message)


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_end_in_a_module_or_a_message():
    text = """g (int64 n, float[b, 2, 4] x) => (float[] y)
        <int64[2] s = {0, -1}, float[1, 2, 1] w = {1, 2}> {
      c = Conv<pads = [1, 1], strides = [2]>(x, w)
      r = Reshape(c, s)
      y = Loop(n, , r) <body = b (int64 i, bool go, float[] u) => (bool again, float[] v) {
        again = Identity(go)
        v = Concat<axis = 1>(u, r)
      }>
    }"""
    data, rng, read = parse_model(text).SerializeToString(), random.Random(0), 0
    for _ in range(2000):
        damaged = bytearray(data)
        damaged[rng.randrange(1, len(data))] = rng.choice([0, 1, 2, 255, rng.randrange(256)])
        try:
            read += relaxc.parse(bytes(damaged)) is not None
        except relaxc.Error as error:
            assert "error: " in str(error)
    assert 0 < read < 2000


# ---- External data.


def split_model(folder, location="data", **entries):
    model = scaled()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    return saved(model, folder)


def loads(path, w=W, **options):
    session = relaxc.InferenceSession(path, relaxc.SessionOptions(build_options=options))
    assert_same(session.run(None, {"x": X}), [np.maximum(X * w, 0)])


def test_external_data_as_onnx_saves_it(tmp_path):
    onnx.save(
        scaled(), tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    loads(tmp_path / "m.onnx")
    (tmp_path / "data").write_bytes((W * 2).tobytes())
    loads(tmp_path / "m.onnx", W * 2)  # and not the cached build


def test_an_unaligned_offset_beyond_4_gb(tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.seek(2**32 + 1)  # leaves a hole
        file.write(W.tobytes())
    loads(split_model(tmp_path, offset=2**32 + 1, length=12))


def test_the_hugging_face_cache_and_hard_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    model = split_model(blobs)
    snapshot.mkdir()
    (blobs / "hash").write_bytes(W.tobytes())
    (snapshot / "model.onnx").symlink_to(model)
    (snapshot / "data").symlink_to("../blobs/hash")
    loads(snapshot / "model.onnx")
    (blobs / "data").hardlink_to(blobs / "hash")
    loads(model)


def test_external_data_cannot_leave_the_folder(tmp_path):
    outside, folder = tmp_path / "model-sibling", tmp_path / "model"
    outside.mkdir()
    folder.mkdir()
    (outside / "data").write_bytes(W.tobytes())
    (folder / "link").symlink_to(outside / "data")
    (folder / "door").symlink_to(outside)
    for location in outside / "data", "../model-sibling/data", "door/../model-sibling/data":
        with pytest.raises(relaxc.Error, match="relative path without"):
            relaxc.load(split_model(folder, location))
    for location in "link", "door/data":
        with pytest.raises(relaxc.Error, match="outside the model's folder.*--data-dir"):
            relaxc.load(split_model(folder, location))
    loads(folder / "model.onnx", data_dir=str(outside))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent"}, "cannot open"),
        ({"location": "pipe"}, "not a regular file"),
        ({"offset": -1}, "not a size"),
        ({"offset": 1}, "cut off"),
        ({"offset": 2**64 - 4}, "cut off"),
        ({"length": 8}, "needs 12 bytes"),
        ({"colour": "red"}, "unknown key"),
    ],
)
def test_bad_external_data(entries, message, tmp_path):
    (tmp_path / "data").write_bytes(W.tobytes())
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(relaxc.Error, match=message):
        relaxc.load(split_model(tmp_path, **entries))


def test_a_model_in_memory_reads_no_files(tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(W.tobytes())
    monkeypatch.chdir(tmp_path)
    refused(split_model(tmp_path).read_bytes(), "loaded by its path")
