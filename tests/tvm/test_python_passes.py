"""Passes written in Python, pass contexts and instruments."""

import pytest

import relaxc
from relaxc import tvm
from relaxc.tvm import relax

SOURCE = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def kernel(a: T.Buffer((1,), "float32")):
        a[0] = T.float32(0)

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            unused = R.exp(x)
            y = R.add(x, x)
            R.output(y)
        return y
"""


@pytest.fixture
def module():
    return tvm.script.from_source(SOURCE)


@tvm.instrument.pass_instrument
class Log:
    def __init__(self, skip=""):
        self.events, self.skip = [], skip

    def should_run(self, mod, info):
        return info.name != self.skip

    def run_before_pass(self, mod, info):
        self.events.append(f"<{info.name}")

    def run_after_pass(self, mod, info):
        self.events.append(f"{info.name}>")


@tvm.transform.module_pass(opt_level=3)
def drop_kernel(mod, ctx):
    del mod["kernel"]
    return mod


def test_a_module_pass_leaves_its_input_alone(module):
    assert "kernel" not in drop_kernel(module)
    assert "kernel" in module
    assert "kernel" not in drop_kernel(relaxc.parse(SOURCE))


@pytest.mark.parametrize(
    "settings, runs",
    [
        ({}, False),
        ({"opt_level": 3}, True),
        ({"required_pass": ["drop_kernel"]}, True),
        ({"opt_level": 3, "disabled_pass": ["drop_kernel"]}, False),
    ],
)
def test_the_context_chooses_the_passes_of_a_sequence(module, settings, runs):
    with tvm.transform.PassContext(**settings):
        assert ("kernel" not in tvm.transform.Sequential([drop_kernel])(module)) == runs
    assert tvm.transform.PassContext.current().opt_level == 2


def test_instruments_see_passes_and_may_skip_them(module):
    log, timing = Log(skip="DeadCodeElimination"), tvm.instrument.PassTimingInstrument()
    passes = [relax.transform.DeadCodeElimination(), relax.transform.ToNonDataflow()]
    with tvm.transform.PassContext(instruments=[log, timing]):
        after = tvm.transform.Sequential(passes, name="both")(module)
        assert "\tToNonDataflow: " in timing.render()
    assert log.events == ["<both", "<ToNonDataflow", "ToNonDataflow>", "both>"]
    assert "R.exp" in after.script()


def test_function_passes_take_their_own_sort_of_function(module):
    @relax.transform.function_pass(opt_level=0)
    class Mark:
        def __init__(self, value):
            self.value = value

        def transform_function(self, func, mod, ctx):
            return func.with_attr("mark", self.value)

    mark_kernels = tvm.tir.transform.prim_func_pass(lambda f, m, c: f.with_attr("mark", 2), 0)
    after = mark_kernels(Mark(1)(module))
    assert (after["main"].attrs["mark"], after["kernel"].attrs["mark"]) == (1, 2)
    assert (Mark(5).value, Mark(5).info.name) == (5, "Mark")


def test_a_block_pass(module):
    @relax.transform.dataflowblock_pass(opt_level=0)
    def drop_first(block, mod, ctx):
        return relax.DataflowBlock(block.bindings[1:])

    after = drop_first(module)
    assert relax.analysis.well_formed(after)
    assert "R.exp" not in after.script()


def test_a_pass_that_gives_nothing_is_refused(module):
    with pytest.raises(TypeError, match="must give a Function, not a NoneType"):
        relax.transform.function_pass(lambda f, m, c: None, opt_level=0)(module)


def test_well_formed_in_both_contracts():
    stray = relax.Function([], relax.Var("stray", relax.TensorType([1])))
    assert not relax.analysis.check_well_formed(stray)
    assert not relax.analysis.well_formed(stray, check_struct_info=True)
    with pytest.raises(relaxc.Error, match="'stray' is not defined"):
        relax.analysis.well_formed(stray)
