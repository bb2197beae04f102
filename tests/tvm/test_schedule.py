"""Scheduling by hand: what is accepted, what is refused and why, and what a build makes of it."""

import numpy as np
import pytest
from search import schedules

import relaxc
from relaxc import tvm
from relaxc.ir import IRModule
from relaxc.tvm.s_tir import Schedule, ScheduleError, dlight, meta_schedule

MATMUL = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(a: T.handle, b: T.handle, c: T.handle):
        n, depth = T.{size}(), T.{size}()
        A = T.match_buffer(a, ({n}, {depth}), "float32")
        B = T.match_buffer(b, ({depth}, 44), "float32")
        C = T.match_buffer(c, ({n}, 44), "float32")
        X = T.sblock_alloc_buffer(({n}, {depth}), "float32")
        Y = T.sblock_alloc_buffer(({n}, 44), "float32")
        for i, k in T.grid({n}, {depth}):
            with T.sblock("X"):
                vi, vk = T.axis.remap("SS", [i, k])
                X[vi, vk] = A[vi, vk] + T.float32(1)
        for i, j, k in T.grid({n}, 44, {depth}):
            with T.sblock("Y"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    Y[vi, vj] = T.float32(0)
                Y[vi, vj] = Y[vi, vj] + X[vi, vk] * B[vk, vj]
        for i, j in T.grid({n}, 44):
            with T.sblock("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = T.max(Y[vi, vj], T.float32(0))
"""
SIZES = {
    "static": {"size": "int64", "n": 21, "depth": 30},
    "int64": {"size": "int64", "n": "n", "depth": "depth"},
    "int32": {"size": "int32", "n": "n", "depth": "depth"},
}


def matmul(sizes="static"):
    return Schedule(IRModule.parse(MATMUL.format(**SIZES[sizes])))


def check(mod, target="llvm", n=21, depth=30):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in [(n, depth), (depth, 44)])
    c = tvm.runtime.tensor(np.full((n, 44), -1, "float32"))
    tvm.compile(mod, target)(tvm.runtime.tensor(a), tvm.runtime.tensor(b), c)
    np.testing.assert_array_equal(c.numpy(), np.maximum((a + 1) @ b, 0))


def tile_for_a_cpu(sch):
    sch.compute_inline("X")
    i, j, k = sch.get_loops("Y")
    i0, i1 = sch.split(i, [None, 4])
    j0, j1 = sch.split(j, [None, 16])
    sch.reorder(i0, j0, k, i1, j1)
    sch.reverse_compute_at("C", j0)
    sch.parallel(sch.fuse(i0, j0))
    sch.unroll(i1)
    sch.vectorize(j1)
    sch.vectorize(sch.get_loops("C")[-1])
    sch.decompose_reduction("Y", k)


def tile_for_a_gpu(sch):
    i, j, k = sch.get_loops("Y")
    i0, i1 = sch.split(i, [None, 8])
    j0, j1 = sch.split(j, [None, 8])
    sch.reorder(i0, j0, i1, j1, k)
    sch.reverse_compute_at("C", j1)
    sch.compute_at("X", j0)
    sch.set_scope("X", 0, "shared")
    for loop, axis in [
        (i0, "blockIdx.y"),
        (j0, "blockIdx.x"),
        (i1, "threadIdx.y"),
        (j1, "threadIdx.x"),
    ]:
        sch.bind(loop, axis)
    sch.bind(sch.get_loops("X")[2], "threadIdx.y")


def fetch_together(sch, threads=16, bind_first=True):
    i, j, k = sch.get_loops("Y")
    i0, i1, i2 = sch.split(i, [None, 4, 2])
    j0, j1, j2 = sch.split(j, [None, 4, 2])
    k0, k1 = sch.split(k, [None, 4])
    sch.reorder(i0, j0, i1, j1, k0, k1, i2, j2)
    sch.reverse_compute_at("C", j1)
    sch.bind(i0, "blockIdx.y")
    sch.bind(j0, "blockIdx.x")
    thread = sch.fuse(i1, j1)
    if bind_first:
        sch.bind(thread, "threadIdx.x")
    for operand in "XB":
        cache = sch.cache_read("Y", operand, "shared")
        sch.compute_at(cache, k0)
        _, turn, lanes = sch.split(sch.fuse(*sch.get_loops(cache)[-2:]), [None, threads, 2])
        sch.vectorize(lanes)
        sch.bind(turn, "threadIdx.x")
        sch.storage_align(cache, 0, -2, 32, 8)
    sch.bind(thread, "threadIdx.x")
    sch.decompose_reduction("Y", k0)


def spread_over_threads(sch):
    for block in "XYC":
        blocks, threads = sch.split(sch.fuse(*sch.get_loops(block)[:2]), [None, 32])
        sch.bind(blocks, "blockIdx.x")
        sch.bind(threads, "threadIdx.x")


def sum_across_threads(sch):
    i, j, k = sch.get_loops("Y")
    _, k1 = sch.split(k, [None, 8])
    i, j, k0, k1 = sch.get_loops(sch.rfactor(k1, 0))
    sch.reorder(k1, k0)
    sch.reverse_compute_at("Y", j)
    sch.bind(sch.fuse(i, j), "blockIdx.x")
    sch.bind(k1, "threadIdx.x")
    sch.bind(sch.get_loops("Y")[-1], "threadIdx.x")


def factor_the_sum(sch):
    k0, k1 = sch.split(sch.get_loops("Y")[2], [None, 8])
    sch.rfactor(k1, -1)
    sch.vectorize(k1)


def cache_both_sides(sch):
    i, j, k = sch.get_loops("Y")
    k0, _ = sch.split(k, [None, 4])
    sch.reorder(i, k0, j)
    sch.compute_at(sch.cache_read("Y", "B", "local"), k0)
    sch.reverse_compute_at(sch.cache_write("Y", 0, "local"), i)
    sch.transform_layout("X", ("write", 0), lambda i, k: (k // 4, i, k % 4))
    sch.parallel(i)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(
    "steps", [tile_for_a_cpu, tile_for_a_gpu, spread_over_threads, factor_the_sum, cache_both_sides]
)
def test_usual_schedules_are_accepted_and_right(steps, sizes):
    sch = matmul(sizes)
    steps(sch)
    check(sch.mod)


@pytest.mark.parametrize("steps", [tile_for_a_gpu, spread_over_threads, sum_across_threads])
def test_bound_loops_run_on_a_device(steps):
    sch = matmul()
    steps(sch)
    check(sch.mod, "opencl")


def scheduled_text(sch):
    passes = [
        relaxc.transform.PASSES[name]()
        for name in ["ExposeKernels", "CheckIndices", "ScheduleKernels"]
    ]
    return relaxc.transform.Sequential(passes)(sch.mod).script()


@pytest.mark.parametrize(
    ("options", "together"), [({}, True), ({"threads": 32}, False), ({"bind_first": False}, False)]
)
def test_threads_fetch_a_tile_together_if_each_would_fetch_the_same(options, together):
    sch = matmul()
    fetch_together(sch, **options)
    assert scheduled_text(sch).count('scope="shared"') == 2 * together
    check(sch.mod, "opencl")
    if together:
        check(sch.mod)


def test_a_row_of_threads_sees_all_of_its_temporary():
    sch = matmul()
    i, j, _ = sch.get_loops("Y")
    sch.compute_at("X", i)
    sch.bind(i, "threadIdx.y")
    sch.bind(j, "threadIdx.x")
    sch.bind(sch.get_loops("X")[-1], "threadIdx.x")
    check(sch.mod, "opencl")


def test_statements_have_tvms_fields():
    sch = matmul()
    (last,) = sch.get_output_blocks(sch.get_sblock("root"))
    assert sch.get(last).name_hint == "C"
    i, _ = sch.split(sch.get_loops("Y")[0], [None, 7], True)
    sch.parallel(i)
    sch.annotate(i, "stages", [0, 1])
    loop = sch.get(i)
    assert (loop.kind, loop.annotations) == (tvm.tirx.ForKind.PARALLEL, {"stages": [0, 1]})
    assert loop.loop_var.name == "i_0"
    axes = [(each.iter_type, int(each.dom.extent)) for each in sch.get("Y").iter_vars]
    assert axes == [(0, 21), (0, 44), (tvm.tirx.IterVar.CommReduce, 30)]
    kernel = sch.mod["main"]
    assert str(loop).startswith("for i_0 in T.parallel(") and 'T.sblock("Y")' in str(sch.get("Y"))
    assert "T.axis.reduce(" in str(sch.get("Y").iter_vars[2])
    assert str(kernel.params[1]).startswith("B: T.Buffer(")
    assert kernel.buffer_map[kernel.params[1]].shape == [30, 44]


def test_a_build_keeps_the_loops_and_makes_vectors():
    sch = matmul()
    tile_for_a_cpu(sch)
    text = scheduled_text(sch)
    assert "T.parallel(18)" in text and "T.unroll(4)" in text
    assert "tile" not in text and "T.vectorized" not in text and "T.Ramp" in text
    assert "Y = T.alloc_buffer((T.int64(4), T.int64(16))" in text


def test_indices_stay_checked():
    sch = Schedule(
        IRModule.parse("""
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer(8, "float32"), At: T.Buffer(8, "int32"), B: T.Buffer(8, "float32")):
        for i in range(8):
            with T.sblock("B"):
                vi = T.axis.remap("S", [i])
                B[vi] = A[At[vi]]
""")
    )
    sch.vectorize(sch.get_loops("B")[0])
    kernel = tvm.compile(sch.mod["main"].with_attr("tirx.is_scheduled", True))
    given = [np.zeros(8, "float32"), np.full(8, 8, "int32"), np.zeros(8, "float32")]
    with pytest.raises(relaxc.Error, match="index"):
        kernel(*map(tvm.runtime.tensor, given))


def test_a_sum_of_nothing_is_an_error_until_it_is_decomposed():
    sch = matmul("int64")
    i, _, k = sch.get_loops("Y")
    sch.split(k, [None, 4])
    with pytest.raises(relaxc.Error, match="no terms"):
        check(sch.mod, depth=0)
    sch.decompose_reduction("Y", i)
    check(sch.mod, depth=0)


REFUSALS = {
    "two of its turns may touch one element of 'Y'": lambda s, i, j, k: s.parallel(k),
    "cannot be vectorized": lambda s, i, j, k: s.vectorize(s.fuse(j, k)),
    "may be less than the extent": lambda s, i, j, k: s.split(i, [4, 4]),
    "only one factor may be None": lambda s, i, j, k: s.split(i, [None, None]),
    "positive integer": lambda s, i, j, k: s.split(i, [None, 0]),
    "is not all that loop 'i' holds": lambda s, i, j, k: s.fuse(i, k),
    "no longer": lambda s, i, j, k: (s.split(i, [None, 2]), s.unroll(i)),
    "did you mean 'Y'": lambda s, i, j, k: s.get_sblock("Yy"),
    "is a reduction": lambda s, i, j, k: s.compute_inline("Y"),
    "use reverse_compute_at": lambda s, i, j, k: s.reverse_compute_inline("C"),
    "a parameter of the kernel": lambda s, i, j, k: s.compute_inline("C"),
    "one turn of loop 'k' does not finish": lambda s, i, j, k: s.reverse_compute_at("C", k),
    "must hold all that reads 'X'": lambda s, i, j, k: s.compute_at("X", s.get_loops("C")[0]),
    "is part of the reduction": lambda s, i, j, k: (s.reorder(k, j), s.decompose_reduction("Y", j)),
    "not part of a reduction": lambda s, i, j, k: s.rfactor(j, 0),
    "a place of its own": lambda s, i, j, k: s.transform_layout("Y", "Y", lambda a, b: (a + b,)),
    "give a pad_value": lambda s, i, j, k: s.transform_layout(
        "C", "C", lambda a, b: (a, b // 8, b % 8)
    ),
    "no axis of blocks or threads": lambda s, i, j, k: s.bind(i, "thread"),
    "bound to threadIdx.x already": lambda s, i, j, k: (
        s.bind(i, "threadIdx.x"),
        s.bind(j, "threadIdx.x"),
    ),
    "must be a side": lambda s, i, j, k: s.cache_read("Y", ("x", 0), "local"),
    "cannot be the value": lambda s, i, j, k: s.annotate(i, "key", [j]),
    "no buffer 5": lambda s, i, j, k: s.cache_read("Y", 5, "local"),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals_say_why_and_change_nothing(reason):
    sch = matmul()
    with pytest.raises(ScheduleError, match=reason):
        REFUSALS[reason](sch, *sch.get_loops("Y"))
    check(sch.mod)


def test_an_output_is_padded():
    sch = matmul()
    sch.transform_layout("C", "C", lambda i, j: (i, j // 8, j % 8), pad_value=5)
    given = [np.zeros(shape, "float32") for shape in [(21, 30), (30, 44), (21, 6, 8)]]
    given = [tvm.runtime.tensor(each) for each in given]
    tvm.compile(sch.mod)(*given)
    np.testing.assert_array_equal(given[2].numpy().reshape(21, 48), [[0] * 44 + [5] * 4] * 21)


@pytest.mark.parametrize("steps", [tile_for_a_cpu, cache_both_sides])
def test_a_trace_repeats_the_schedule(steps):
    sch, replayed, retyped = matmul(), matmul(), matmul()
    before = sch.mod
    steps(sch)
    sch.trace.apply_to_schedule(replayed)
    exec("\n".join(sch.trace.as_python()), {"sch": retyped})
    tvm.ir.assert_structural_equal(sch.mod, replayed.mod)
    tvm.ir.assert_structural_equal(sch.mod, retyped.mod)
    tvm.ir.assert_structural_equal(before, matmul().mod)


def test_dlight_applies_a_users_rule_and_leaves_the_rest_to_the_build():
    @dlight.ScheduleRule.from_callable("Mine")
    def mine(kernel, target, tunable):
        sch = Schedule(kernel)
        tile_for_a_cpu(sch)
        return sch

    mod = matmul().mod
    assert dlight.ApplyDefaultSchedule(dlight.gpu.Matmul())(mod)["main"] is mod["main"]
    scheduled = dlight.ApplyDefaultSchedule(dlight.gpu.Fallback(), mine)(mod)
    assert "T.parallel" in scheduled.script()
    check(scheduled)
    database = meta_schedule.tune_tir(mod, "llvm", "unused", max_trials_global=8)
    check(meta_schedule.tir_integration.compile_tir(database, mod, "llvm").mod)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_sequences(first):
    for seed in range(first, first + 50):
        schedules.check(seed, {0: "native", 25: "opencl"}.get(seed % 50))
