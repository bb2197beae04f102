"""An input that is given as an output too is updated in place, where that is right."""

import numpy as np
import onnxruntime
import pytest
from explained import explain, graph, operators
from onnx import TensorProto, helper

import relaxc
import relaxc.onnxruntime


def updates_in_place(module):
    return "alloc_over" in relaxc.transform.pipeline()(module).script()


def state(**more):
    return {"cache": (6, 8), "row": (1, 8), **more}


UPDATE = "new = R.slice_scatter(cache, row, 2, 3, 1, 0)"
UPDATES = {
    "slice_scatter": (f"{UPDATE}; (new,)", True),
    "scatter_nd": ("new = R.scatter_nd(cache, R.const([[2]], 'int64'), row); (new,)", True),
    "scatter_elements": (
        "new = R.scatter_elements(cache, R.const([[2] * 8], 'int64'), row); (new,)",
        True,
    ),
    "elementwise": ("new = R.subtract(cache, row); (new,)", True),
    "read before": (f"top = R.max(cache, 0); {UPDATE}; (new, top)", True),
    "new one read": (f"{UPDATE}; top = R.max(new, 0); (new, top)", True),
    "read after": (
        f"{UPDATE}; product = R.matmul(cache, R.permute_dims(new)); (new, product)",
        False,
    ),
    "returned too": (f"{UPDATE}; (new, cache)", False),
    "viewed": (f"flat = R.reshape(cache, [48]); {UPDATE}; (new, flat)", False),
    "reads other rows": ("new = R.add(cache, R.flip(cache, 0)); (new,)", False),
    "updates from itself": (
        "new = R.slice_scatter(cache, R.strided_slice(cache, [0], [0], [3]), 1, 4, 1, 0); (new,)",
        False,
    ),
}


@pytest.mark.parametrize("name", UPDATES)
def test_donating_changes_no_result(name):
    body, in_place = UPDATES[name]
    module = graph(body, **state())
    assert updates_in_place(module) == in_place
    rng = np.random.default_rng(0)
    cache, row = (rng.standard_normal(shape).astype("float32") for shape in state().values())
    expected, built = relaxc.interpret(module)["main"](cache, row), relaxc.build(module)["main"]
    before = cache.copy()
    for result, wanted in zip(built(cache, row), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5)
    np.testing.assert_array_equal(cache, before)
    results = built(cache, row, out=(cache, *[None] * (len(expected) - 1)))
    assert results[0] is cache
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5)


def test_only_the_new_rows_are_written(tmp_path):
    # The other rows are in pages of a file, which any write would make dirty or fill.
    module = graph("R.slice_scatter(cache, row, 0, 1, 1, 0)", cache=(4096, 1024), row=(1, 1024))
    cache = np.memmap(tmp_path / "cache", "float32", "w+", shape=(4096, 1024))
    built = relaxc.build(module)["main"]
    built(np.asarray(cache), np.ones((1, 1024), "float32"), out=np.asarray(cache))
    cache.flush()
    assert cache[0].all() and (tmp_path / "cache").stat().st_blocks * 512 < cache.nbytes // 4


def test_memory_that_is_another_input_too_is_not_overwritten_early():
    built = relaxc.build(graph("R.add(a, R.flip(b, 0))", a=(64,), b=(64,)))["main"]
    x = np.arange(64, dtype="float32")
    built(x, x, out=x)
    np.testing.assert_array_equal(x, np.full(64, 63))


@pytest.mark.parametrize("view", [np.transpose, np.flipud])
def test_an_output_may_overlap_a_strided_input(view):
    built = relaxc.build(graph("R.add(a, a)", a=(4, 4)))["main"]
    x = np.arange(16, dtype="float32").reshape(4, 4)
    wanted = 2 * view(x)
    built(view(x), out=x)
    np.testing.assert_array_equal(x, wanted)


def test_a_write_in_place_leaves_the_work_after_it_fused():
    module = relaxc.parse("""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def write(cache: T.Buffer((64, 16), "float32"), row: T.Buffer((1, 16), "float32")):
        for i in range(16):
            cache[9, i] = row[0, i]

    @R.function
    def main(cache: R.Tensor((64, 16), "float32"), row: R.Tensor((1, 16), "float32")):
        with R.dataflow():
            early = R.sum(cache)
            new = R.call_tir_inplace(Module.write, (cache, row), [0], R.Tensor((64, 16), "float32"))
            keys = R.strided_slice(new, [0], [0], [10])
            weights = R.nn.softmax(R.matmul(row, R.permute_dims(keys)))
            y = R.add(R.matmul(weights, R.strided_slice(new, [0], [1], [11])), early)
            R.output(y)
        return y
""")
    assert len(operators(module)) == 3
    rng = np.random.default_rng(0)
    cache, row = (rng.standard_normal((n, 16)).astype("float32") for n in (64, 1))
    expected = relaxc.interpret(module)["main"](cache.copy(), row)
    np.testing.assert_allclose(relaxc.build(module)["main"](cache, row), expected, atol=1e-4)


def test_group_query_attention_with_shared_buffers(tmp_path):
    def port(name, shape, dtype=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, dtype, shape)

    inputs = [port(x, [1, "n", width]) for x, width in [("q", 64), ("k", 32), ("v", 32)]]
    inputs += [port(x, [1, 2, "past", 16]) for x in ("past_k", "past_v")]
    inputs += [port("last", [1], TensorProto.INT32), port("total", [], TensorProto.INT32)]
    outputs = [port("y", [1, "n", 64]), *(port(x, [1, 2, "all", 16]) for x in ("new_k", "new_v"))]
    names = [[each.name for each in ports] for ports in (inputs, outputs)]
    node = helper.make_node(
        "GroupQueryAttention", *names, domain="com.microsoft", num_heads=4, kv_num_heads=2
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph([node], "g", inputs, outputs), opset_imports=opsets, ir_version=9
    )

    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    module = relaxc.load(tmp_path / "model.onnx")
    assert updates_in_place(module)
    assert "attention" in [
        step["schedule"] for kernel in explain(module)["kernels"] for step in kernel["steps"]
    ]

    def decode(engine):
        session, rng = engine.InferenceSession(model.SerializeToString()), np.random.default_rng(0)
        caches = [
            engine.OrtValue.ortvalue_from_numpy(np.ones((1, 2, 20, 16), "float32")) for _ in "kv"
        ]
        total, results = 0, []
        for n in [5, 1, 1]:
            total += n
            binding = session.io_binding()
            for name, width in [("q", 64), ("k", 32), ("v", 32)]:
                binding.bind_cpu_input(name, rng.standard_normal((1, n, width)).astype("float32"))
            binding.bind_cpu_input("last", np.array([total - 1], "int32"))
            binding.bind_cpu_input("total", np.array(total, "int32"))
            binding.bind_output("y")
            for name, cache in zip("kv", caches, strict=True):
                binding.bind_ortvalue_input(f"past_{name}", cache)
                binding.bind_ortvalue_output(f"new_{name}", cache)
            session.run_with_iobinding(binding)
            results.append(binding.copy_outputs_to_cpu()[0])
        return results + [cache.numpy().copy() for cache in caches]

    for ours, theirs in zip(decode(relaxc.onnxruntime), decode(onnxruntime), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
