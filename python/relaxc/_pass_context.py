"""The settings under which passes run, and the instruments that watch them, as in TVM."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class PassInfo:
    opt_level: int
    name: str
    required: Sequence[str] = ()
    traceable: bool = False


class PassContext:
    """Applies to the passes that this thread runs in a `with` block.

    An instrument is any object with some of the methods `enter_pass_ctx`, `exit_pass_ctx`,
    `should_run`, `run_before_pass` and `run_after_pass`. Only passes in Python read `config`.
    """

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Iterable[Any] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if any(isinstance(names, str) for names in (required_pass, disabled_pass)):
            raise TypeError("required_pass and disabled_pass are lists of names")
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())
        self.instruments = list(instruments or ())
        self.config = dict(config or {})

    @staticmethod
    def current() -> "PassContext":
        return _open.contexts[-1]

    def __enter__(self) -> "PassContext":
        self._tell("enter_pass_ctx")
        _open.contexts.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _open.contexts.pop()
        self._tell("exit_pass_ctx")

    def override_instruments(self, instruments: Iterable[Any] | None) -> None:
        self._tell("exit_pass_ctx")
        self.instruments = list(instruments or ())
        self._tell("enter_pass_ctx")

    def _tell(self, event: str, *arguments: Any) -> list[Any]:
        listeners = [each for each in self.instruments if hasattr(each, event)]
        return [getattr(each, event)(*arguments) for each in listeners]

    def _enables(self, info: PassInfo) -> bool:
        """Tells whether a Sequential applies the pass. One that is called directly always runs."""
        wanted = info.name in self.required_pass or info.opt_level <= self.opt_level
        return wanted and info.name not in self.disabled_pass


class _Open(threading.local):
    def __init__(self) -> None:
        self.contexts = [PassContext()]


_open = _Open()
