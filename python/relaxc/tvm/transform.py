"""Passes in general: `tvm.transform` and `tvm.ir.transform`."""

from typing import Any

from ..ir.passes import ModulePass
from ..transform import Pass, PassContext, PassInfo, Sequential
from ._names import absent

module_pass = ModulePass.decorator


def PrintIR(header: str = "") -> Pass:
    def show(module: Any, context: PassContext) -> Any:
        print(f"PrintIR({header}):\n{module}")
        return module

    return ModulePass(show, PassInfo(0, "PrintIR"))


__getattr__ = absent(__name__)
