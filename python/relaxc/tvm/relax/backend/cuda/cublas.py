"""TVM's names for what the built-in "cublas" back end runs."""

import itertools
from typing import Any

from ....runtime._functions import register_global_func
from ...transform._offload import FuseOpsByPattern, PatternCheckContext
from ..pattern_registry import get_patterns_with_prefix, register_patterns
from ..patterns import make_matmul_pattern
from ..utils import has_leaking_intermediate_variables

_EPILOGUES = {"": None, "_bias": None, "_bias_relu": "relax.nn.relu", "_bias_gelu": "relax.nn.gelu"}


def _is_supported(context: PatternCheckContext) -> bool:
    """RunCodegen compiles a float16 product natively, as cuBLAS is called for the wider ones."""
    dtypes = {context.annotated_expr[name].ty.dtype for name in ("lhs", "rhs")}
    is_float = dtypes in ({"float16"}, {"float32"}, {"float64"})
    return is_float and not has_leaking_intermediate_variables(context)


register_patterns(
    (
        f"cublas.matmul{'_transposed' * transposed}{epilogue}",
        *make_matmul_pattern(bool(epilogue), _EPILOGUES[epilogue], transposed),
        _is_supported,
    )
    for transposed, epilogue in itertools.product((False, True), _EPILOGUES)
)
# Programs look for this to learn whether there is cuBLAS. It leaves all to the built-in back end.
register_global_func("relax.ext.cublas", lambda regions, *_: [None] * len(regions))


def partition_for_cublas(mod: Any, bind_constants: bool = False) -> Any:
    patterns = get_patterns_with_prefix("cublas")
    return FuseOpsByPattern(patterns, bind_constants, annotate_codegen=True)(mod)
