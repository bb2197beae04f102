"""The compiler's context, its options, and files that travel in a pickle."""

import os
import shutil
import sys
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _core

FilePath = str | os.PathLike[str]
T = TypeVar("T")


class Context:
    """Owns a module and those derived from it, and serves one thread at a time."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._log: list[tuple[bool, str]] = []
        self._handle = _core.new_context(self._log)

    def call(self, function: Callable[..., T], *args: object) -> T:
        """Calls a function of the core, and passes on what it has logged."""
        with self.lock:
            try:
                return function(self._handle, *args)
            finally:
                if self._log:
                    self._pass_on_log()

    def _pass_on_log(self) -> None:
        log, self._log[:] = self._log[:], []
        for is_warning, text in log:
            if is_warning:
                warnings.warn(text, stacklevel=4)
            else:
                print(text, file=sys.stderr)


def option_words(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Spells keyword arguments as the command line's long options."""

    def spell(value: Any) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)

    words = []
    for keyword, value in options.items():
        name = keyword.replace("_", "-")
        if isinstance(value, Mapping):
            words += [f"{name}={key}={spell(item)}" for key, item in value.items()]
        elif value is True:
            words.append(name)
        elif value is not None and value is not False:
            words.append(f"{name}={spell(value)}")
    return tuple(words)


def collect_files(write: Callable[[Path], None]) -> dict[str, bytes]:
    """Gives the files that `write` puts into an empty folder."""
    with tempfile.TemporaryDirectory(prefix="relaxc-") as folder:
        write(Path(folder))
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


class Folder:
    """Holds files for as long as it lives. A forked child leaves them to its parent."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="relaxc-"))
        weakref.finalize(self, self._remove, self.path, os.getpid())
        for name, data in files.items():
            (self.path / name).write_bytes(data)

    @staticmethod
    def _remove(path: Path, owner: int) -> None:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)
