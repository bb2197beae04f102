"""How TVM's names are found: `import tvm`, other names for a module, and names that we lack."""

from .._stand_in import StandIn, absent, alias

__all__ = ["absent", "alias", "install"]


def install() -> None:
    """Makes `import tvm` and `import tvm_ffi` give this package, here and in spawned workers."""
    StandIn({"tvm": "relaxc.tvm", "tvm_ffi": "relaxc.tvm.ffi"}, "TVM").install()
