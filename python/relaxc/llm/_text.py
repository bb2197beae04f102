"""Between text and tokens: the model's own tokenizer and chat template."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from .._core import Error
from ._files import Checkpoint, optional_package

Message = Mapping[str, Any]
_MESSAGES = 'messages are a list of {"role": ..., "content": ...}'
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"
# transformers' tags for the parts that a model is trained on. They add nothing to the text.
_TRAINING_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def stop_tokens(checkpoint: Checkpoint) -> list[int]:
    tokens: list[int] = []
    for name in ("generation_config.json", "config.json"):
        given = checkpoint.json(name).get("eos_token_id")
        tokens += given if isinstance(given, list) else [] if given is None else [given]
        if any(type(token) is not int for token in tokens):
            raise Error(f"{checkpoint.folder / name}: 'eos_token_id' must hold integers")
    return sorted(set(tokens))


def _text_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    names = "special_tokens_map.json", "tokenizer_config.json"
    return {key: each for name in names for key, each in checkpoint.json(name).items()}


def _token_text(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def tokenizer_end(checkpoint: Checkpoint) -> list[int]:
    """The id of `eos_token`, which a model tuned for chat often names only here."""
    text = _token_text(_text_settings(checkpoint).get("eos_token"))
    added = checkpoint.json("tokenizer.json").get("added_tokens") if text else None
    tokens = [each for each in added if isinstance(each, dict)] if isinstance(added, list) else []
    return [
        each["id"] for each in tokens if _token_text(each) == text and type(each.get("id")) is int
    ]


def checked_messages(messages: Any) -> list[Message]:
    """A template takes a missing field as empty, and the model would answer nothing asked."""
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    is_list = isinstance(messages, Iterable) and not isinstance(messages, Mapping)
    listed = list(messages) if is_list else []
    if not listed:
        raise Error(f"{_MESSAGES}, not {messages!r:.60}")
    return [_checked_message(each) for each in listed]


def _checked_message(message: Any) -> Message:
    if not isinstance(message, Mapping) or "role" not in message:
        raise Error(f"{_MESSAGES}, and one is {message!r:.60}")
    content = message.get("content")
    if content is None and "tool_calls" not in message and "function_call" not in message:
        raise Error(f"{_MESSAGES}, and one has no content: {message!r:.60}")
    # Most templates take only a string, and would print a list of parts as Python does, or drop it.
    if isinstance(content, list) and content and all(map(_is_text_part, content)):
        return {**message, "content": "".join(part["text"] for part in content)}
    if isinstance(content, list) and message["role"] == "user":
        for part in content:
            if not isinstance(part, Mapping) or part.get("type") != "text":
                raise Error(f"the parts of a message can only be text, not {part!r:.60}")
    return message


def _is_text_part(part: Any) -> bool:
    text = part.get("text") if isinstance(part, Mapping) else None
    return isinstance(text, str) and part == {"type": "text", "text": text}


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes for HTML, which no model was trained on."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        path = checkpoint.folder / "tokenizer.json"
        if not path.is_file():
            raise Error(f"'{path}' is missing; without it the model takes only token ids")
        tokenizers = optional_package("tokenizers")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
            # A file may ask for padding or truncation. Version 1 of the package changed its API.
            if hasattr(tokenizer, "compile"):
                tokenizer.padding = tokenizer.truncation = None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
        except Exception as error:  # the package raises nothing more precise
            raise Error(f"'{path}' is not a valid tokenizer: {error}") from None
        self._tokenizer = tokenizer

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        # Python reads bytes of a terminal or of arguments that are not UTF-8 as these.
        if broken := re.search("[\ud800-\udfff]", text):
            raise Error(f"the text is not valid Unicode: it has {broken[0]!r}")
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=True))

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """Gives text once its characters are whole. A token's spaces depend on those before it."""
        # With a token for each byte, a tail that starts inside a character spoils those after it.
        tails = [list(after[-length:]) for length in range(8, 12)]
        shown = next((t for t in tails if not self.decode(t).startswith(_UNFINISHED)), tails[0])
        waiting: list[int] = []
        for token in ids:
            waiting.append(token)
            piece = self.decode(shown + waiting)[len(self.decode(shown)) :]
            if piece and not piece.endswith(_UNFINISHED):
                yield piece
                shown, waiting = waiting, []
        if piece := self.decode(shown + waiting)[len(self.decode(shown)) :]:
            yield piece

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return _text_settings(self._checkpoint)

    @functools.cached_property
    def special_tokens(self) -> dict[str, str]:
        """Such as "eos_token"."""
        texts = {key: _token_text(each) for key, each in self._settings.items()}
        return {k: text for k, text in texts.items() if k.endswith("_token") and type(text) is str}

    def end_tokens(self, stops: Sequence[str]) -> list[int]:
        """The end of a text, and those of `stops` that are special tokens, which no text shows."""
        ends = [each for each in stops if not self.decode(self.encode(each, False))]
        ends.append(self.special_tokens.get("eos_token", ""))
        return [token for token in map(self._tokenizer.token_to_id, ends) if token is not None]

    def _template_source(self) -> str:
        path = self._checkpoint.folder / "chat_template.jinja"
        if path.is_file():
            return path.read_text(encoding="utf-8")
        source = self._settings.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not isinstance(source, str):
            raise Error(f"'{path.parent}' has no chat template, so it can only continue a text")
        return source

    def render(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        """A template is code that came with the model, so it runs in Jinja's sandbox."""
        sandbox = optional_package("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        usual = {**self.special_tokens, "add_generation_prompt": True, "tools": None}
        try:
            template = sandbox.from_string(_TRAINING_TAG.sub(r"\1\2with", self._template_source()))
            return str(template.render({**usual, **variables, "messages": messages}))
        except Error:
            raise
        except Exception as error:  # whatever its expressions raise
            folder = self._checkpoint.folder
            raise Error(f"the chat template of '{folder}' failed: {error}") from None


def until_any(pieces: Iterator[str], ends: Sequence[str]) -> Iterator[str]:
    """Stops before the first of `ends`, and holds text back while it may be the start of one."""
    held = ""
    for piece in pieces:
        held += piece
        if found := [held.index(end) for end in ends if end in held]:
            held = held[: min(found)]
            break
        starts = (at for at in range(len(held)) if any(end.startswith(held[at:]) for end in ends))
        safe = next(starts, len(held))
        if safe:
            yield held[:safe]
            held = held[safe:]
    if held:
        yield held
