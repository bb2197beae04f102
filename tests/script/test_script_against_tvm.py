"""We read what TVM prints, and TVM reads what we print."""

# ruff: noqa: E501

import importlib.metadata
import re
from pathlib import Path

import numpy as np
import pytest

import relaxc

tvm = pytest.importorskip("tvm")
from tvm.script import from_source  # noqa: E402

CASES = Path(__file__).parents[1] / "cases"
# With later releases of its FFI package, the pinned TVM crashes as it writes JSON.
WRITES_JSON = importlib.metadata.version("apache-tvm-ffi").startswith("0.1.14")


def wrap(body, params):
    return (
        f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n        {body}\n"
    )


def source_of(case):
    return re.sub(r'(?m)^(from|import| *""").*', "", case.read_text())


def is_well_formed(case):
    return "# expect: ok" in case.read_text() and "check_well_formed" not in case.read_text()


@pytest.mark.parametrize(
    "case", list(filter(is_well_formed, sorted(CASES.glob("*.py")))), ids=lambda case: case.stem
)
def test_through_tvm_and_back(case):
    ours = relaxc.load(case)
    theirs = from_source(ours.script())
    if "metadata" in ours.script() and not WRITES_JSON:
        pytest.skip("needs the pinned apache-tvm-ffi")
    back = relaxc.parse(theirs.script(show_meta=WRITES_JSON))
    if "I.vdevice" not in ours.script():  # TVM fills in a target's defaults
        relaxc.assert_structural_equal(ours, back)
    tvm.ir.assert_structural_equal(from_source(back.script()), theirs)


@pytest.mark.parametrize("name", ["script_relax_forms", "script_statements"])
def test_both_readers_agree(name):
    text = source_of(CASES / f"{name}.py")
    relaxc.assert_structural_equal(relaxc.parse(text), relaxc.parse(from_source(text).script()))


@pytest.mark.skipif(not WRITES_JSON, reason="needs the pinned apache-tvm-ffi")
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "float32"])
@pytest.mark.parametrize("size", [3, 1000])
def test_constants_travel_both_ways(dtype, size):
    array = (np.random.default_rng(0).normal(size=(2, size)) * 3).astype(dtype)
    theirs = tvm.IRModule.from_expr(tvm.relax.Function([], tvm.relax.const(array, dtype)))
    theirs["main"] = theirs["main"].with_attr("global_symbol", "main")
    ours = relaxc.parse(theirs.script(show_meta=True))
    np.testing.assert_array_equal(relaxc.interpret(ours)["main"](), array, strict=True)
    np.testing.assert_array_equal(from_source(ours.script())["main"].body.body.value.numpy(), array)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), axis=(-2, -1))


def normalised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


# x is (n, 4, 6), with n = 2 at run time; w is (6, 6); v is (6,).
LEGALIZED = {
    "R.matmul(x, w) + v": lambda x, w, v: x @ w + v,
    "R.nn.softmax(x)": lambda x, w, v: softmax(x),
    "R.nn.log_softmax(x)": lambda x, w, v: np.log(softmax(x)),
    "R.nn.layer_norm(x, v, v, axes=[-1])": lambda x, w, v: normalised(x) * v + v,
    "R.nn.rms_norm(x, v, axes=[-1])": lambda x, w, v: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * v,
    "R.nn.silu(R.nn.leakyrelu(x, 0.5))": lambda x, w, v: (y := np.maximum(x, x / 2)) / (1 + np.exp(-y)),
    "R.mean(x, axis=[0, 2])": lambda x, w, v: x.mean((0, 2)),
    "R.variance(x, axis=[1])": lambda x, w, v: x.var(1),
    "R.max(x, axis=[1]) - R.min(x)": lambda x, w, v: x.max(1) - x.min(),
    "R.argmax(x, axis=2)": lambda x, w, v: x.argmax(2),
    "R.flatten(R.permute_dims(x, [2, 0, 1]))": lambda x, w, v: x.transpose(2, 0, 1).ravel(),
    "R.concat([x, R.exp(x)], axis=0)": lambda x, w, v: np.concatenate([x, np.exp(x)]),
    "R.split(x, 3, axis=2)[1]": lambda x, w, v: x[..., 2:4],
    "R.strided_slice(x, [1, 2], [3, 0], [0, 6], [-2, 4])": lambda x, w, v: x[:, 3:0:-2, ::4],
    "R.take(x, R.argmin(w, axis=0), axis=2)": lambda x, w, v: x[..., w.argmin(0)],
    "R.where(x > v, R.abs(x), R.sign(x))": lambda x, w, v: np.where(x > v, abs(x), np.sign(x)),
    "R.clip(R.floor(x) + R.round(x), -1, 1)": lambda x, w, v: np.clip(np.floor(x) + np.round(x), -1, 1),
    "R.tril(R.tile(R.flip(w, 0), [1, 2]), 1)": lambda x, w, v: np.tril(np.tile(w[::-1], (1, 2)), 1),
    "R.repeat(x, 2, axis=1)": lambda x, w, v: x.repeat(2, 1),
    "R.nn.pad(x, [0, 0, 1, 2, 2, 0], 'reflect')": lambda x, w, v: np.pad(x, [(0, 0), (1, 2), (2, 0)], "reflect"),
    "R.einsum((x, w), 'abc,cd->bd')": lambda x, w, v: np.einsum("abc,cd->bd", x, w),
    "R.astype(x * v, 'int32') // R.const(2)": lambda x, w, v: (x * v).astype("int32") // 2,
    "R.logical_or(R.isnan(R.sqrt(x)), R.isinf(x))": lambda x, w, v: x < 0,
    "R.power(R.abs(x), v)": lambda x, w, v: abs(x) ** v,
    "R.nn.max_pool2d(R.expand_dims(x, 1), (2, 2))": lambda x, w, v: windows(x[:, None], 2).max((-1, -2)),
    "R.nn.avg_pool2d(R.expand_dims(x, 1), (3, 3))": lambda x, w, v: windows(x[:, None], 3).mean((-1, -2)),
    "R.nn.adaptive_avg_pool2d(R.expand_dims(x, 1), (2, 2))": lambda x, w, v: x.reshape(2, 1, 2, 2, 2, 3).mean((3, 5)),
    "R.nn.conv2d(R.expand_dims(x, 1), R.reshape(w, (4, 1, 3, 3)), padding=1)": lambda x, w, v: np.einsum(
        "nhwij,oij->nohw", windows(np.pad(x, [(0, 0), (1, 1), (1, 1)]), 3), w.reshape(4, 3, 3)
    ),
    "R.image.resize2d(R.expand_dims(x, 1), (8, 12), method='nearest_neighbor')": lambda x, w, v: x[:, None].repeat(2, 2).repeat(2, 3),
    "R.scatter_elements(w, R.argmax(w, 1, keepdims=True), R.expand_dims(v, 1), axis=1)": lambda x, w, v: np.where(w == w.max(1, keepdims=True), v[:, None], w),
    "R.cumsum(x, axis=1)": lambda x, w, v: x.cumsum(1),
    "R.sort(x, axis=1)": lambda x, w, v: np.sort(x, 1),
}  # fmt: skip
PARAMS = 'x: R.Tensor(("n", 4, 6), "float32"), w: R.Tensor((6, 6), "float32"), v: R.Tensor((6,), "float32")'


@pytest.mark.parametrize("fused", [False, True], ids=["legalized", "fused"])
def test_kernels_from_tvm(fused):
    """TVM's own TensorIR for each operator gives NumPy's values, interpreted and built."""
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype("float32") for shape in [(2, 4, 6), (6, 6), (6,)]]
    lines = [f"    y{i} = {call}" for i, call in enumerate(LEGALIZED)]
    results = ", ".join(f"y{i}" for i in range(len(lines)))
    body = ["with R.dataflow():", *lines, f"    R.output({results})", f"return {results}"]
    theirs = from_source(wrap("\n        ".join(body), PARAMS))
    passes = ["LegalizeOps"] + ["AnnotateTIROpPattern", "FuseOps", "FuseTIR"] * fused
    for name in passes:
        theirs = getattr(tvm.relax.transform, name)()(theirs)
    ours = relaxc.parse(theirs.script())
    relaxc.assert_structural_equal(ours, relaxc.parse(ours.script()))
    from_source(ours.script())
    for make in relaxc.interpret, relaxc.build:
        for (call, reference), got in zip(
            LEGALIZED.items(), make(ours)["main"](*inputs), strict=True
        ):
            np.testing.assert_allclose(got, reference(*inputs), rtol=1e-4, atol=1e-5, err_msg=call)


def test_tvm_reads_our_kernels():
    body = "return " + ", ".join(LEGALIZED)
    ours = relaxc.parse(wrap(body, PARAMS)).apply("LegalizeOps")
    relaxc.assert_structural_equal(ours, relaxc.parse(ours.script()))
    assert {var.name_hint for var in from_source(ours.script()).get_global_vars()} == set(
        re.findall(r"(?m)^    def (\w+)", ours.script())
    )
