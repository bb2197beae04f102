"""Offloading as a user of TVM writes it: pattern objects, checks, and a back end in Python."""

import numpy as np
import pytest

from relaxc import tvm
from relaxc.tvm import relax
from relaxc.tvm.relax.backend.cuda.cublas import partition_for_cublas
from relaxc.tvm.relax.backend.pattern_registry import get_patterns_with_prefix, register_patterns
from relaxc.tvm.relax.backend.patterns import make_matmul_pattern
from relaxc.tvm.relax.backend.utils import has_leaking_intermediate_variables
from relaxc.tvm.relax.dpl import is_op, wildcard
from relaxc.tvm.relax.transform import FuseOpsByPattern, FusionPattern, RunCodegen
from relaxc.tvm.script import ir as I
from relaxc.tvm.script import relax as R


@I.ir_module
class Layers:
    @R.function
    def main(
        x: R.Tensor(("n", 4), "float32"),
        w: R.Tensor((4, 4), "float32"),
        v: R.Tensor((4, 2), "float32"),
    ):
        with R.dataflow():
            a = R.nn.relu(R.matmul(x, w))
            b = R.nn.relu(R.matmul(a, w))
            c = R.matmul(b, v)
            y = R.nn.relu(c) + R.exp(c)
            R.output(y)
        return y


def check_layers(module):
    x, w, v = (
        np.random.default_rng(1).normal(size=s).astype("float32") for s in ((3, 4), (4, 4), (4, 2))
    )
    machine = relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    result = machine["main"](*map(tvm.runtime.tensor, (x, w, v))).numpy()
    c = np.maximum(np.maximum(x @ w, 0) @ w, 0) @ v
    np.testing.assert_allclose(result, np.maximum(c, 0) + np.exp(c), rtol=1e-4)


def with_attribute(module, name):
    return [function for function in module.functions.values() if name in function.attrs]


def test_a_back_end_in_python_runs_the_matches_that_its_check_accepts():
    def is_closed(context):
        return not has_leaking_intermediate_variables(context)

    register_patterns([("toy.dense", *make_matmul_pattern(activation="relax.nn.relu"), is_closed)])
    shown, calls = [], []

    def dense(x, w, out):
        calls.append(out.shape)
        out.copyfrom(np.maximum(x.numpy() @ w.numpy(), 0))

    @tvm.register_global_func("relax.ext.toy", override=True)
    def compile_regions(regions, options, constant_names):
        shown.append((len(regions), options))
        return [{region.attrs["global_symbol"]: dense} for region in regions]

    steps = [
        FuseOpsByPattern(get_patterns_with_prefix("toy"), annotate_codegen=True),
        RunCodegen({"toy": {"speed": 3}}),
    ]
    check_layers(tvm.transform.Sequential(steps)(Layers))
    assert shown == [(1, {"speed": 3})]  # equal matches share a region
    assert calls == [(3, 4), (3, 4)]


def test_a_declined_region_is_compiled_natively():
    tvm.register_global_func(
        "relax.ext.shy", lambda regions, *_: [None] * len(regions), override=True
    )
    module = FuseOpsByPattern([("shy.exp", is_op("relax.exp")(wildcard()))], annotate_codegen=True)(
        Layers
    )
    with pytest.warns(Warning, match="compiled natively"):
        check_layers(RunCodegen()(module))


def test_a_match_whose_inner_value_is_needed_outside_gives_both():
    module = FuseOpsByPattern([("toy.dense", make_matmul_pattern(activation="relax.nn.relu")[0])])(
        Layers
    )
    results = [function.ret_ty for function in with_attribute(module, "Composite")]
    assert sorted(isinstance(each, relax.TupleType) for each in results) == [False, True]
    check_layers(module)


def test_checks_see_annotations_and_objects_mix_with_text():
    narrow = FusionPattern(
        "toy.narrow",
        *make_matmul_pattern(),
        check=lambda context: context.annotated_expr["rhs"].name == "v",
        attrs_getter=lambda found: {"columns": found["root"].ty.shape[1]},
    )
    module = FuseOpsByPattern([narrow, ("toy.other", "matmul(_, _)")])(Layers)
    composites = with_attribute(module, "Composite")
    columns = {each.attrs["Composite"]: each.attrs.get("columns") for each in composites}
    assert columns == {"toy.narrow": 2, "toy.other": None}
    check_layers(module)


def test_what_a_check_raises_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        FuseOpsByPattern([("toy.product", *make_matmul_pattern(), lambda context: 1 / 0)])(Layers)


def test_a_value_that_stays_within_its_arm_does_not_leak():
    @I.ir_module
    class Branching:
        @R.function
        def main(x: R.Tensor((4, 4), "float32"), flag: R.Prim("bool")):
            if flag:
                with R.dataflow():
                    y = R.matmul(x, R.permute_dims(x))
                    R.output(y)
            else:
                y = x
            return y

    assert "fused_relax_permute_dims_relax_matmul_cublas" in partition_for_cublas(Branching)


def test_partitioning_for_cublas():
    assert tvm.get_global_func("relax.ext.cublas", True)
    regions = with_attribute(partition_for_cublas(Layers), "Codegen")
    assert [region.attrs["Codegen"] for region in regions] == ["cublas", "cublas"]
