"""The type stubs of `relax.op` follow the operator table. RELAXC_UPDATE=1 rewrites them."""

import os
import types

from conftest import ROOT

from relaxc.ir import Op
from relaxc.ir.operators import signature_of
from relaxc.tvm.relax import op

STUBS = ROOT / "python/relaxc/tvm/relax/op.pyi"
HEAD = """# Generated from the operator table by tests/tvm/test_stubs.py.
# ruff: noqa: E501
# fmt: off
from typing import Any

"""


def stubs_of(module, prefix):
    """A submodule is written as a class of static functions."""
    for name, value in sorted(vars(module).items()):
        if isinstance(value, types.ModuleType) and value.__name__ == f"{module.__name__}.{name}":
            yield f"class {name}:"
            yield from (f"    {line}" for line in stubs_of(value, f"{prefix}{name}."))
        elif (
            getattr(value, "__module__", None) == signature_of.__module__ and name == value.__name__
        ):
            row = Op.table().get(f"relax.{prefix}{name}")
            if row is None and name in ("function_for", "signature_of"):
                continue
            yield from ["@staticmethod"] if prefix else []
            yield f"def {name}({signature_of(row) if row else '*args: Any, **keywords: Any'}) -> Any: ..."


def test_the_stubs_are_current():
    text = HEAD + "".join(f"{line}\n" for line in stubs_of(op, ""))
    if os.environ.get("RELAXC_UPDATE"):
        STUBS.write_text(text)
    assert "def conv2d(data: Any, weight: Any, strides: Any = ..." in text
    assert STUBS.read_text() == text
