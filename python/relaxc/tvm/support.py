"""`tvm.support.utils`, once `tvm.contrib.utils`: a folder to export a library into."""

import os
import shutil
from pathlib import Path

from .._context import Folder
from ._names import absent, alias


class TempDirectory:
    """Lasts until it is removed, its `with` ends, or nothing refers to it."""

    def __init__(self) -> None:
        self._folder = Folder({})
        self.path: Path = self._folder.path
        self.temp_dir = str(self.path)

    def relpath(self, name: str) -> str:
        return str(self / name)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def listdir(self) -> list[str]:
        return os.listdir(self.path)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self) -> "TempDirectory":
        return self

    def __exit__(self, *unused: object) -> None:
        self.remove()


tempdir = TempDirectory
alias(__name__, "utils")
__getattr__ = absent(__name__)
