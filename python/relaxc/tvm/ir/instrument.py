"""`tvm.ir.instrument`: objects that a PassContext tells about each pass."""

import time
from collections.abc import Container
from typing import Any

from ...transform import PassContext, PassInfo
from .._names import absent


class PassInstrument:
    """The methods that an instrument may have."""

    def enter_pass_ctx(self) -> None:
        pass

    def exit_pass_ctx(self) -> None:
        pass

    def should_run(self, mod: Any, info: PassInfo) -> bool:
        return True

    def run_before_pass(self, mod: Any, info: PassInfo) -> None:
        pass

    def run_after_pass(self, mod: Any, info: PassInfo) -> None:
        pass


def pass_instrument(pi_cls: Any = None) -> Any:
    """Decorates a class, which needs nothing added to be an instrument."""
    return pass_instrument if pi_cls is None else pi_cls


class PrintBeforeAll(PassInstrument):
    def run_before_pass(self, mod: Any, info: PassInfo) -> None:
        print(f"Before {info.name}:\n{mod}")


class PrintAfterAll(PassInstrument):
    def run_after_pass(self, mod: Any, info: PassInfo) -> None:
        print(f"After {info.name}:\n{mod}")


class PassPrintingInstrument(PrintBeforeAll, PrintAfterAll):
    def __init__(
        self, print_before_pass_names: Container[str], print_after_pass_names: Container[str]
    ) -> None:
        self._before, self._after = print_before_pass_names, print_after_pass_names

    def run_before_pass(self, mod: Any, info: PassInfo) -> None:
        if info.name in self._before:
            super().run_before_pass(mod, info)

    def run_after_pass(self, mod: Any, info: PassInfo) -> None:
        if info.name in self._after:
            super().run_after_pass(mod, info)


class PassTimingInstrument(PassInstrument):
    def enter_pass_ctx(self) -> None:
        self._lines: list[str] = []
        self._running: list[tuple[int, float]] = []  # each open pass's line, and when it began

    def run_before_pass(self, mod: Any, info: PassInfo) -> None:
        self._lines.append("\t" * len(self._running) + info.name)
        self._running.append((len(self._lines) - 1, time.perf_counter()))

    def run_after_pass(self, mod: Any, info: PassInfo) -> None:
        line, start = self._running.pop()
        self._lines[line] += f": {(time.perf_counter() - start) * 1e6:.0f}us"

    @staticmethod
    def render() -> str:
        """Gives the times of the passes that have run in the current context."""
        instruments = PassContext.current().instruments
        timers = [each for each in instruments if isinstance(each, PassTimingInstrument)]
        return "".join(f"{line}\n" for timer in timers for line in timer._lines)


__getattr__ = absent(__name__)
