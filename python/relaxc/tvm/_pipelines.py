"""`relax.pipeline`: sequences of passes, by name."""

from collections.abc import Callable
from typing import Any

from ..ir.node import WrongValue
from ..transform import PASSES, Sequential


def zero_pipeline(*, enable_warning: bool = False) -> Sequential:
    names = "LegalizeOps AnnotateTIROpPattern FoldConstant FuseOps FuseTIR"
    return Sequential([PASSES[name]() for name in names.split()], name="zero")


def default_build_pipeline(*unused: Any, **options: Any) -> Sequential:
    """Changes nothing: a build lowers and schedules by itself, and does best from operators."""
    return Sequential(name="default_build")


get_default_pipeline = static_shape_tuning_pipeline = default_build_pipeline

PIPELINE_MAP: dict[str, Callable[..., Any]] = {
    "zero": zero_pipeline,
    "default": default_build_pipeline,
    "default_build": default_build_pipeline,
    "static_shape_tuning": default_build_pipeline,
}


def get_pipeline(name: str = "zero", **options: Any) -> Any:
    if name not in PIPELINE_MAP:
        raise WrongValue(f"no pipeline is named {name!r}; there are {list(PIPELINE_MAP)}")
    return PIPELINE_MAP[name](**options)


def register_pipeline(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a function that takes `get_pipeline`'s options and gives a pass."""
    if name in PIPELINE_MAP:
        raise WrongValue(f"the pipeline '{name}' is registered already")
    return lambda make: PIPELINE_MAP.setdefault(name, make)
