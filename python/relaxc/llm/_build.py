"""From a folder to a built model."""

import hashlib
import json
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import _core
from .._context import Context, FilePath, option_words
from .._core import Error
from .._model import Model, Settings
from ._config import Config, read_config
from ._files import Checkpoint
from ._model import LanguageModel
from ._text import Message, Tokenizer, stop_tokens, tokenizer_end
from ._weights import Weights

DEFAULT_CONTEXT = 4096


def _read_config(checkpoint: Checkpoint) -> Config:
    values = checkpoint.json("config.json", required=True)
    return read_config(str(checkpoint.folder / "config.json"), values)


def _check_precision(quantize: str | None) -> None:
    if quantize not in (None, "int8", "int4"):
        raise Error(f"quantize is None, 'int8' or 'int4', not {quantize!r}")


def _context(config: Config, asked: int | None) -> int:
    context = min(config.positions, DEFAULT_CONTEXT) if asked is None else operator.index(asked)
    if context < 1:
        raise Error(f"the context must hold at least one token, not {context}")
    for layer in config.layers:
        if context > (layer.rotary.longest or context):
            raise Error(f"this rotary scaling is supported up to {layer.rotary.longest} tokens")
    return context


def _trace(config: Config, weights: Weights, quantize: str | None) -> Any:
    from ._decoder import trace  # a build from the cache does without the front end

    return trace(config, weights, "float16" if quantize else "float32")


def _options(weights: Weights, quantize: str | None, given: dict[str, Any]) -> dict[str, Any]:
    return {"quantize": quantize, "weight_dtype": weights.exact_dtype(), **given}


def _cache_name(config: Config, files: list[Path]) -> str:
    """Changes whenever the module would, and takes no reading of the weights."""
    definition = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        definition.update(source.read_bytes())
    stamps = [
        (each.st_dev, each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns)
        for each in map(Path.stat, files)
    ]
    return json.dumps([definition.hexdigest(), repr(config), stamps])


def load(
    model: FilePath,
    quantize: str | None = None,
    *,
    threads: int | None = None,
    context: int | None = None,
    **options: Any,
) -> LanguageModel:
    """Builds the model in a folder, or of a name on the hub, or finds that build in the cache.

    `context` is the most tokens that it holds. `options` are `relaxc.build`'s.
    """
    _check_precision(quantize)
    return _load(Checkpoint(model), quantize, threads, context, **options)


def load_for_chat(
    model: FilePath, opening: Sequence[Message], quantize: str | None, **how: Any
) -> LanguageModel:
    """Refuses a model that cannot answer `opening` before it fetches and builds the weights."""
    checkpoint = Checkpoint(model)
    _read_config(checkpoint)
    tokenizer = Tokenizer(checkpoint)
    tokenizer.encode(tokenizer.render(opening, {}))
    loaded = _load(checkpoint, quantize, **how)
    loaded.tokenizer = tokenizer
    return loaded


def _load(
    checkpoint: Checkpoint,
    quantize: str | None,
    /,
    threads: int | None,
    context: int | None,
    **options: Any,
) -> LanguageModel:
    config = _read_config(checkpoint)
    length, files = _context(config, context), checkpoint.weight_files()
    name, weights = _cache_name(config, files), Weights(files)
    words = option_words(_options(weights, quantize, options))
    try:
        library = Context().call(_core.find_named, name, words)
    except Error:
        library = None
    if library is None:
        module = _trace(config, weights, quantize)._for_building()
        library = module._context.call(_core.build_named, name, module._handle, words)
    return LanguageModel(Model(library, Settings(threads or 0)), config, checkpoint, length)


def export(model: FilePath, path: FilePath, quantize: str | None = None, **options: Any) -> None:
    """Writes a library and its header, as `relaxc build -o` does. It needs no Python."""
    _check_precision(quantize)
    checkpoint = Checkpoint(model)
    config, weights = _read_config(checkpoint), Weights(checkpoint.weight_files())
    ends = sorted({*stop_tokens(checkpoint), *tokenizer_end(checkpoint)})
    metadata = {"stop_tokens": " ".join(map(str, ends))}
    module = _trace(config, weights, quantize).with_attr("metadata", metadata)
    module.export(path, **_options(weights, quantize, options))
