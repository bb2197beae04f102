"""Matrix products get tiles however they are written, and their near misses say why they do not.

Values come from interpreting the scheduled module, and small integers make them exact.
"""

import textwrap

import numpy as np
import pytest
from explained import leaves, lower, only_step, schedules, steps

import relaxc

MODULE = """
{sizes}
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def product(A: T.Buffer((M, K)), B: T.Buffer((K, N)), D: T.Buffer((M, N)), C: T.Buffer((M, N))):
{body}

    @R.function
    def main(a: R.Tensor((M, K), F), b: R.Tensor((K, N), F), d: R.Tensor((M, N), F)):
        return R.call_tir(Module.product, (a, b, d), out_ty=R.Tensor((M, N), F))
"""
M, K, N = 16, 19, 24
SIZES = {
    "static": f"F, M, K, N = 'float32', {M}, {K}, {N}",
    "symbolic": "F, M, K, N = 'float32', TypeVar('M'), TypeVar('K'), TypeVar('N')",
}

FORMS = {
    "block": """
        for i, j, k in T.grid(M, N, K):
            with T.sblock("c"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]
    """,
    "loops": """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
            for k in range(K):
                C[i, j] += A[i, k] * B[k, j]
    """,
    "rows on threads": """
        for i in T.parallel(M):
            for j in range(N):
                C[i, j] = 0.0
            for k in range(K):
                for j in range(N):
                    C[i, j] += A[i, k] * B[k, j]
    """,
    "reduction outermost": """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
        for k, i, j in T.grid(K, M, N):
            C[i, j] = A[i, k] * B[k, j] + C[i, j]
    """,
    "started under an if": """
        for i, j, k in T.grid(M, N, K):
            if k == 0:
                C[i, j] = 0.0
            C[i, j] += A[i, k] * B[k, j]
    """,
    "accumulator inside": """
        for i, j in T.grid(M, N):
            acc = T.alloc_buffer((1,), "float32", scope="local")
            acc[0] = 0.0
            for k in range(K):
                acc[0] += A[i, k] * B[k, j]
            C[i, j] = acc[0]
    """,
    "accumulator outside": """
        acc = T.alloc_buffer((), "float32")
        for i, j in T.grid(M, N):
            acc[()] = 0.0
            for k in range(K):
                acc[()] += A[i, k] * B[k, j]
            C[i, j] = acc[()]
    """,
    "lets": """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
            for k in range(K):
                x: T.let = A[i, k]
                y: T.let = x * B[k, j]
                C[i, j] += y
    """,
    "buffer that is assigned once": """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
            for k in range(K):
                term = T.alloc_buffer((1,), "float32")
                term[0] = A[i, k] * B[k, j]
                C[i, j] += term[0]
    """,
    "let outside a loop": """
        for i in range(M):
            for j in range(N):
                C[i, j] = 0.0
            for k in range(K):
                x = A[i, k]
                for j in range(N):
                    C[i, j] += x * B[k, j]
    """,
    "split with T.where": """
        for i, j, ko, ki in T.grid(M, N, (K + 6) // 7, 7):
            with T.sblock("c"):
                vi, vj = T.axis.remap("SS", [i, j])
                vk = T.axis.reduce(K, ko * 7 + ki)
                T.where(ko * 7 + ki < K)
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]
    """,
    "split with an if": """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
            for ko, ki in T.grid((K + 6) // 7, 7):
                if ko * 7 + ki < K:
                    C[i, j] += A[i, ko * 7 + ki] * B[ko * 7 + ki, j]
    """,
    "all axes split": """
        for io in T.parallel((M + 7) // 8):
          for jo, ko, ii, ki, ji in T.grid((N + 15) // 16, (K + 3) // 4, 8, 4, 16):
            with T.sblock("c"):
                vi = T.axis.spatial(M, io * 8 + ii)
                vj = T.axis.spatial(N, jo * 16 + ji)
                vk = T.axis.reduce(K, ko * 4 + ki)
                T.where(io * 8 + ii < M and jo * 16 + ji < N and ko * 4 + ki < K)
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]
    """,
    "local tile": """
        for io, jo in T.grid(M // 8, N // 8):
            L = T.alloc_buffer((8, 8), "float32", scope="local")
            for ii, ji in T.grid(8, 8):
                L[ii, ji] = 0.0
            for k, ii in T.grid(K, 8):
                for ji in T.vectorized(8):
                    L[ii, ji] += A[io * 8 + ii, k] * B[k, jo * 8 + ji]
            for ii, ji in T.grid(8, 8):
                C[io * 8 + ii, jo * 8 + ji] = L[ii, ji]
    """,
    "cache_write": """
        L = T.sblock_alloc_buffer((M, N), "float32", scope="local")
        for io, jo in T.grid(M // 8, N // 8):
            for k, ii, ji in T.grid(K, 8, 8):
                with T.sblock("c"):
                    vi = T.axis.spatial(M, io * 8 + ii)
                    vj = T.axis.spatial(N, jo * 8 + ji)
                    vk = T.axis.reduce(K, k)
                    with T.init():
                        L[vi, vj] = 0.0
                    L[vi, vj] += A[vi, vk] * B[vk, vj]
            for ii, ji in T.grid(8, 8):
                with T.sblock("w"):
                    vi = T.axis.spatial(M, io * 8 + ii)
                    vj = T.axis.spatial(N, jo * 8 + ji)
                    C[vi, vj] = L[vi, vj]
    """,
    "fused loops": """
        for f, k in T.grid(M * N, K):
            with T.sblock("c"):
                vi = T.axis.spatial(M, f // N)
                vj = T.axis.spatial(N, f % N)
                vk = T.axis.reduce(K, k)
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]
    """,
}

NEAR_MISSES = {
    "running accumulator": (
        """
        acc = T.alloc_buffer((1,), "float32")
        for i in range(M):
            acc[0] = 0.0
            for j in range(N):
                for k in range(K):
                    acc[0] += A[i, k] * B[k, j]
                C[i, j] = acc[0]
        """,
        lambda a, b, d: np.cumsum(a @ b, axis=1),
        "one turn of a loop uses what another has written",
    ),
    "starts from the row above": (
        """
        for i, j in T.grid(M, N):
            C[i, j] = T.if_then_else(i > 0, C[i - 1, j], 0.0)
            for k in range(K):
                C[i, j] += A[i, k] * B[k, j]
        """,
        lambda a, b, d: np.cumsum(a @ b, axis=0),
        "reads other elements of the buffer that it writes",
    ),
    "let of an overwritten element": (
        """
        for i, j in T.grid(M, N):
            C[i, j] = D[i, j]
            old: T.let = C[i, j]
            for k in range(K):
                C[i, j] += A[i, k] * B[k, j]
            C[i, j] = C[i, j] - old
        """,
        lambda a, b, d: a @ b,
        "a variable keeps a value that the loops then overwrite",
    ),
    "triangular": (
        """
        for i, j in T.grid(M, N):
            C[i, j] = 0.0
            for k in range(T.min(i + 1, K)):
                C[i, j] += A[i, k] * B[k, j]
        """,
        lambda a, b, d: np.tril(a) @ b,
        "use a fixed range",
    ),
    "restarted midway": (
        """
        for i, j in T.grid(M, N):
            C[i, j] = D[i, j]
        for i, j, k in T.grid(M, N, K):
            if k == 3:
                C[i, j] = 0.0
            C[i, j] += A[i, k] * B[k, j]
        """,
        lambda a, b, d: a[:, 3:] @ b[3:],
        "written again and again",
    ),
    "accumulator read afterwards": (
        """
        acc = T.alloc_buffer((), "float32")
        for i, j in T.grid(M, N):
            acc[()] = 0.0
            for k in range(K):
                acc[()] += A[i, k] * B[k, j]
            C[i, j] = acc[()]
        C[0, 0] = acc[()]
        """,
        lambda a, b, d: np.r_[(a @ b)[-1, -1], (a @ b).flat[1:]].reshape(d.shape),
        "written again and again",
    ),
}


def written(body, sizes):
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    return relaxc.parse(MODULE.format(sizes=SIZES[sizes], body=body))


def check(module, expected, depth=K):
    rng = np.random.default_rng(0)
    shapes = (M, depth), (depth, N), (M, N)
    operands = [rng.integers(-3, 4, shape).astype("float32") for shape in shapes]
    with np.errstate(invalid="ignore", divide="ignore"):
        wanted = expected(*operands)
    np.testing.assert_array_equal(relaxc.interpret(lower(module))["main"](*operands), wanted)


def has_tiles(module):
    return "product" in schedules(leaves(steps(module)))


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gets_tiles(form, sizes):
    module = written(FORMS[form], sizes)
    assert has_tiles(module) or (form, sizes) == ("fused loops", "symbolic")
    check(module, lambda a, b, d: a @ b)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_nothing_but_a_product(form):
    step = only_step(written(FORMS[form], "static"))
    assert step["schedule"] == "product" and "epilogue" not in step


def with_scalar(start, update, result):
    return f"""
        for i, j in T.grid(M, N):
            t: T.float32 = {start}
            for k in range(K):
                t = {update}
            C[i, j] = {result}
    """


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(
    "start, update, result, expected",
    [
        ("0.0", "t + 2.0 * A[i, k] * B[k, j]", "t", lambda a, b, d: 2 * a @ b),
        ("0.0", "A[i, k] * B[k, j] / 4.0 + t", "t", lambda a, b, d: a @ b / 4),
        ("0.0", "t + A[i, k] * D[i, j] * B[k, j]", "t", lambda a, b, d: a @ b * d),
        ("0.0", "t + A[i, k] * B[k, j]", "2.0 * t + D[i, j]", lambda a, b, d: 2 * a @ b + d),
        ("D[i, j]", "t + 2.0 * A[i, k] * B[k, j]", "t", lambda a, b, d: 2 * a @ b + d),
        ("D[i, j]", "t - A[i, k] * B[k, j]", "t", lambda a, b, d: d - a @ b),
    ],
)
def test_factors_and_starts_keep_the_tiles(start, update, result, expected, sizes):
    module = written(with_scalar(start, update, result), sizes)
    assert has_tiles(module)
    check(module, expected)
    if sizes == "symbolic":
        check(module, expected, depth=0)


@pytest.mark.parametrize("scale", ['* T.float32("inf")', "/ T.float32(0)"])
def test_an_infinite_factor_stays_with_its_terms(scale):
    module = written(with_scalar("0.0", f"t + A[i, k] * B[k, j] {scale}", "t"), "static")
    check(module, lambda a, b, d: (a[:, :, None] * b * np.inf).sum(axis=1))


def test_a_total_that_is_subtracted_from_its_term_is_no_sum():
    module = written(with_scalar("0.0", "A[i, k] * B[k, j] - t", "t"), "static")
    assert "written again and again" in only_step(module)["why"]
    check(module, lambda a, b, d: (a * (-1) ** np.arange(K)) @ b)


def test_a_start_under_an_if_does_not_run_for_an_empty_sum():
    body = """
        for i, j in T.grid(M, N):
            C[i, j] = D[i, j]"""
    check(written(body + FORMS["started under an if"], "symbolic"), lambda a, b, d: d, depth=0)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("form", NEAR_MISSES)
def test_a_near_miss_runs_as_written_and_says_why(form, sizes):
    body, expected, why = NEAR_MISSES[form]
    module = written(body, sizes)
    (step,) = [step for step in steps(module) if step["schedule"] == "as written"]
    assert why in step["why"]
    check(module, expected)
