"""A model is a tree of modules, whose leaves are parameters and effects."""

from collections.abc import Iterator, Mapping
from typing import Any

from .....ir.node import WrongValue
from ._effects import Effect
from ._export import call_as_subroutine, export
from ._jit import Jitted
from ._tensor import Parameter
from .spec import ModuleSpec


class Module:
    """Its children are those of its attributes that are modules, parameters or effects."""

    # Whether `forward` becomes a function of its own. With effects, it is inlined all the same.
    define_subroutine = False

    def _named_members(self) -> dict[Any, Any]:
        return vars(self)

    def _replace_child(self, key: Any, child: Any) -> None:
        setattr(self, key, child)

    def _named_children(self) -> list[tuple[Any, Any]]:
        members = self._named_members().items()
        return [pair for pair in members if isinstance(pair[1], Module | Parameter | Effect)]

    def _descendants(self, kind: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, child in self._named_children():
            if isinstance(child, kind):
                yield f"{prefix}{key}", child
            elif isinstance(child, Module):
                yield from child._descendants(kind, f"{prefix}{key}.")

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        return self._descendants(Parameter, prefix)

    def parameters(self) -> Iterator[Parameter]:
        return (weight for _, weight in self.named_parameters())

    def state_dict(self, *, prefix: str = "", destination: Any = None) -> Any:
        destination = {} if destination is None else destination
        destination.update(self.named_parameters(prefix))
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Takes parameters or arrays. Gives the names that are missing, and those unexpected."""
        own = self.state_dict()
        missing = [name for name in own if name not in state_dict]
        unexpected = [name for name in state_dict if name not in own]
        if strict and (missing or unexpected):
            raise KeyError(f"the state lacks {missing}, and the model lacks {unexpected}")
        for name in (name for name in own if name in state_dict):
            value = state_dict[name]
            data = value.data if isinstance(value, Parameter) else value
            if data is None:
                raise WrongValue(f"the state's parameter '{name}' has no data")
            own[name].data = data
        return missing, unexpected

    def to(self, dtype: str | None = None) -> None:
        """Changes the element type of all parameters and caches."""
        for _, child in self._named_children():
            child.to(dtype=dtype)
        if dtype and isinstance(getattr(self, "dtype", None), str):
            self.dtype = dtype

    def _trace_forward(self, /, *args: Any, **keywords: Any) -> Any:
        if not hasattr(self, "forward"):
            raise NotImplementedError(f"{type(self).__name__} has no method 'forward'")
        if self.define_subroutine and not any(self._descendants(Effect)):
            return call_as_subroutine(self, args, keywords)
        return self.forward(*args, **keywords)

    __call__ = _trace_forward

    def export_tvm(self, spec: Any, debug: bool = False, allow_extern: bool = False) -> Any:
        """Gives a module with a function for each method in `spec`, and the named parameters."""
        model = ModuleSpec.from_raw(spec, self)
        exported = export(model, debug), list(model.module.named_parameters())
        return (*exported, []) if allow_extern else exported

    def jit(
        self,
        spec: Any,
        device: Any = "cpu",
        pipeline: Any = "default_build",
        out_format: str = "torch",
        debug: bool = False,
    ) -> Jitted:
        """Builds the methods in `spec`. Their results are of `out_format`: "torch" or "numpy"."""
        return Jitted(ModuleSpec.from_raw(spec, self), device, pipeline, out_format, debug)
