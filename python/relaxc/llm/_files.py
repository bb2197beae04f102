"""A model's folder, on disk or on the Hugging Face hub."""

import contextlib
import importlib
import json
import os
import re
from pathlib import Path
from typing import Any

from .._context import FilePath
from .._core import Error

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
_LFS_POINTER = b"version https://git-lfs"
_TEXT_FILES = ["*config.json", "tokenizer.json", "special_tokens_map.json", "chat_template.jinja"]


def optional_package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(f"this needs {name}; install relaxc with `pip install '.[llm]'`") from error


def download(name: str, patterns: list[str]) -> Path:
    hub = optional_package("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # the hub's errors, and its HTTP client's, have no common base
        reason = str(error).strip().partition("\n")[0]
        raise Error(f"'{name}' is no folder, and the hub does not give it: {reason}") from error


def _fetched(path: Path) -> Path:
    """A clone made without Git LFS has a few lines of text in place of each large file."""
    with contextlib.suppress(OSError), path.open("rb") as file:  # its reader reports those
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise Error(f"'{path}' is only a Git LFS pointer; run `git lfs pull` in its folder")
    return path


class Checkpoint:
    """Weights are downloaded only when they are asked for, so a refusal comes before that."""

    def __init__(self, source: FilePath) -> None:
        self.folder = Path(os.path.expanduser(source))
        self._hub_name: str | None = None
        if self.folder.is_dir():
            return
        is_name = isinstance(source, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)
        if self.folder.exists() or not is_name:
            raise Error(f"'{source}' is not a folder; give the one that holds config.json")
        self._hub_name = os.fspath(source)
        self.folder = download(self._hub_name, _TEXT_FILES)

    def json(self, name: str, *, required: bool = False) -> dict[str, Any]:
        path = self.folder / name
        if not required and not path.exists():
            return {}
        try:
            contents = json.loads(path.read_bytes())
        except OSError as error:
            raise Error(f"cannot read '{path}': {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise Error(f"'{path}' is not valid JSON: {error}") from None
        if not isinstance(contents, dict):
            raise Error(f"'{path}' must hold a JSON object")
        return contents

    def weight_files(self) -> list[Path]:
        if self._hub_name:
            self.folder = download(self._hub_name, ["model*.safetensors", INDEX])
        if (self.folder / WEIGHTS).exists():
            return [_fetched(self.folder / WEIGHTS)]
        if not (self.folder / INDEX).exists():
            raise Error(f"'{self.folder}' has no {WEIGHTS} or {INDEX}; no other format is read")
        files = self.json(INDEX).get("weight_map")
        if not isinstance(files, dict) or not all(
            isinstance(name, str) and name == Path(name).name for name in files.values()
        ):
            raise Error(f"'{self.folder / INDEX}' must map weights to files in its own folder")
        paths = [self.folder / name for name in sorted(set(files.values()))]
        if not paths:
            raise Error(f"'{self.folder / INDEX}' lists no weights")
        for path in paths:
            if not path.is_file():
                raise Error(f"'{path}' is missing, and {INDEX} lists it")
        return [_fetched(path) for path in paths]
