"""The model that a session was given, from which it builds."""

import json
import logging
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from . import _core
from ._context import Context, FilePath
from ._core import Error
from ._model import compile_library
from ._module import parse
from ._session_errors import Fail, InvalidProtobuf, NoSuchFile

LOG = logging.getLogger("relaxc")
QUIET_SECONDS = 2.0


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Source:
    """Holds a file open, since programs delete theirs as soon as they have a session."""

    def __init__(self, path_or_bytes: FilePath | bytes) -> None:
        self._data = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self.name = "<bytes>"
        if isinstance(path_or_bytes, bytes):
            return
        self.name = os.fspath(path_or_bytes)
        self._absolute = os.path.abspath(self.name)
        try:
            self._file = os.open(self.name, os.O_RDONLY)
        except OSError as error:
            raise NoSuchFile(f"cannot open '{self.name}': {error.strerror}") from None
        weakref.finalize(self, os.close, self._file)
        self._stamp = _stamp(os.fstat(self._file))

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "_data": self.contents()}

    def contents(self) -> bytes:
        if self._data is not None:
            return self._data
        if _stamp(status := os.fstat(self._file)) != self._stamp:
            raise Fail(f"'{self.name}' has changed since the session was made")
        return os.pread(self._file, status.st_size, 0)

    def _path(self) -> str | None:
        """A path that still leads to the file."""
        for path in (self.name, self._absolute) if self._data is None else ():
            if os.path.exists(path) and _stamp(os.stat(path)) == self._stamp:
                return path
        return None

    def declarations(self) -> Mapping[str, Any] | None:
        """What rx_onnx_interface gives: None unless this is ONNX."""
        try:
            if path := self._path():
                text = Context().call(_core.file_interface, path)
            else:
                text = Context().call(_core.bytes_interface, self.name, self.contents())
        except Error as error:
            raise InvalidProtobuf(str(error)) from None
        declared: Mapping[str, Any] | None = json.loads(text)
        return declared

    def build(self, options: Mapping[str, Any], is_quiet: bool) -> object:
        """Gives a library's handle."""
        notice = "relaxc is compiling %s. Later sessions will find it in the cache."
        timer = threading.Timer(QUIET_SECONDS, LOG.warning, (notice, self.name))
        if not is_quiet:
            timer.start()
        try:
            source = self._path() or parse(self.contents(), filename=self.name, **options)
            return compile_library(source, options)
        finally:
            timer.cancel()
            if not is_quiet:
                timer.join()
