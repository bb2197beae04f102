"""A built language model, with the cache of the text that it has read."""

import functools
import itertools
import operator
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, overload

import numpy as np

from .._core import Error
from .._model import Model
from .._values import Shape
from ._config import Config
from ._files import Checkpoint
from ._sampling import Sampler, check_count
from ._text import Message, Tokenizer, checked_messages, stop_tokens, until_any

Array = np.ndarray[Any, Any]
Stop = str | int | Iterable[str | int]
# A long prompt is read this many tokens at a time, which bounds the workspace.
CHUNK = 256


class ContextFull(Error):
    """The model holds as many tokens as its context allows."""


@dataclass
class Statistics:
    """Of the latest answer, so far. Tokens that the cache held already are not counted."""

    prompt_tokens: int = 0
    prompt_seconds: float = 0.0
    new_tokens: int = 0
    new_seconds: float = 0.0  # for all but the first, which comes with the prompt


def _split_stops(stop: Any) -> tuple[list[str], list[int]]:
    stops: Any = [] if stop is None else [stop] if isinstance(stop, str | bytes) else stop
    try:
        stops = list(stops) if isinstance(stops, Iterable) else [stops]
        ids = [operator.index(each) for each in stops if not isinstance(each, str)]
    except TypeError:
        raise Error(f"`stop` takes strings and token ids, not {stop!r:.60}") from None
    return [each for each in stops if isinstance(each, str)], ids


class LanguageModel:
    """Get one from `load`. It holds one text, and serves one thread at a time."""

    def __init__(self, built: Model, config: Config, checkpoint: Checkpoint, context: int) -> None:
        self.context = context
        self.vocabulary_size = config.vocabulary
        self.stop_tokens = stop_tokens(checkpoint)
        self.statistics = Statistics()
        self._main, self._checkpoint = built["main"], checkpoint
        # The built function takes its long rotary frequencies if the caches are longer than this.
        self._short = min(context, *(each.rotary.short_length or context for each in config.layers))
        self._tokens: list[int] = []
        self._caches: Sequence[Array] = ()
        self._edits = 0

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._checkpoint)

    @property
    def position(self) -> int:
        """How many tokens the cache holds."""
        return len(self._tokens)

    def reset(self, keep: int = 0) -> None:
        """Forgets the text, but for its first `keep` tokens."""
        if not isinstance(keep, SupportsIndex) or not 0 <= keep <= self.position:
            raise Error(f"the model holds {self.position} tokens, so it cannot keep {keep!r}")
        del self._tokens[keep:]
        self._edits += 1

    def forward(self, ids: Any) -> Array:
        """Appends tokens to the text. Gives the logits of the next one, as [vocabulary]."""
        tokens = self._checked(ids, self.position)
        self._edits += 1
        length = self._cache_length(self.position + len(tokens))
        if not self._caches or self._caches[0].shape[2] != length:
            self._caches = self._new_caches(length)
            tokens, self._tokens = self._tokens + tokens, []
        chunks = -(-len(tokens) // CHUNK)
        size = -(-len(tokens) // chunks)
        for start in range(0, len(tokens), size):
            logits = self._run(tokens[start : start + size])
        return logits

    def _run(self, tokens: list[int]) -> Array:
        ids = np.array([tokens], np.int64)
        # The caches are donated, so only their new rows are written.
        logits, _ = self._main(ids, Shape([self.position]), self._caches, out=(None, self._caches))
        self._tokens += tokens
        return logits[0]  # type: ignore[no-any-return]

    def _cache_length(self, tokens: int) -> int:
        return self._short if tokens <= self._short else self.context

    def _new_caches(self, length: int) -> Sequence[Array]:
        ports = self._main.inputs[2].fields
        shape: Any = [length if size == "context" else size for size in ports[0].shape or ()]
        try:
            return tuple(np.zeros(shape, port.dtype) for port in ports)
        except (MemoryError, ValueError):
            raise Error(f"there is no memory for a context of {length} tokens") from None

    def _checked(self, ids: Any, position: int) -> list[int]:
        try:
            array = np.asarray(ids)
        except ValueError:
            raise Error(f"token ids are one row of integers, not {ids!r:.60}") from None
        if not array.size:
            raise Error("the model needs at least one token")
        if array.dtype.kind not in "iu" or array.shape[:-1] not in ((), (1,)):
            raise Error(f"token ids are one row of integers, not {array.dtype}{list(array.shape)}")
        tokens: list[int] = array.reshape(-1).tolist()
        for token in (min(tokens), max(tokens)):
            if not 0 <= token < self.vocabulary_size:
                raise Error(
                    f"the token {token} is outside the vocabulary of {self.vocabulary_size}"
                )
        if position + len(tokens) > self.context:
            raise ContextFull(
                f"the context of {self.context} tokens is full: the text would have "
                f"{position + len(tokens)}; shorten it, or load the model with a larger context"
            )
        return tokens

    @overload
    def generate(self, prompt: str, max_tokens: int | None = ..., **how: Any) -> Iterator[str]: ...
    @overload
    def generate(self, prompt: Any, max_tokens: int | None = ..., **how: Any) -> Iterator[int]: ...
    def generate(self, prompt: Any, max_tokens: int | None = None, **how: Any) -> Iterator[Any]:
        """Continues a text in pieces of text, or token ids in token ids.

        `how` is `temperature` (0, which takes the likeliest token), `top_k`, `top_p`, `seed` and
        `stop`: token ids and strings that end the answer, beside `stop_tokens`.
        """
        if not isinstance(prompt, str):
            return self._answer(prompt, max_tokens, None, **how)
        ids = self.tokenizer.encode(prompt)
        return self._answer(ids, max_tokens, ids, **how)

    def chat(
        self,
        messages: str | Sequence[Message],
        max_tokens: int | None = None,
        *,
        variables: Mapping[str, Any] | None = None,
        **how: Any,
    ) -> Iterator[str]:
        """Answers a question, or a list of {"role": ..., "content": ...}, as `generate` does.

        `variables` go to the model's chat template.
        """
        text = self.tokenizer.render(checked_messages(messages), variables or {})
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        return self._answer(ids, max_tokens, [], **how)

    def _answer(
        self,
        ids: Any,
        max_tokens: int | None,
        text_after: list[int] | None,
        /,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: Stop | None = None,
        **unknown: Any,
    ) -> Iterator[Any]:
        """Checks everything before the first token is asked for."""
        if unknown:
            known = "max_tokens, temperature, top_k, top_p, seed and stop"
            raise Error(f"there is no keyword '{min(unknown)}'; there are {known}")
        check_count("max_tokens", max_tokens)
        strings, stop_ids = _split_stops(stop)
        if "" in strings or (strings and text_after is None):
            raise Error("a string in `stop` must not be empty, and needs a prompt of text")
        ends = {*self.stop_tokens, *stop_ids}
        sampler = Sampler(temperature or 0, top_k, 1 if top_p is None else top_p, seed)
        if text_after is not None:
            ends.update(self.tokenizer.end_tokens(strings))
        most = None if max_tokens is None or max_tokens > self.context else max_tokens
        tokens = itertools.islice(self._sample(self._checked(ids, 0), sampler, ends), most)
        self.statistics = Statistics()
        if text_after is None:
            return tokens
        return until_any(self.tokenizer.stream(tokens, text_after), strings)

    def _sample(self, prompt: list[int], sampler: Sampler, ends: set[int]) -> Iterator[int]:
        # What the cache shares with the prompt is not read again: in a chat, all earlier turns.
        pairs = enumerate(zip(self._tokens, prompt[:-1], strict=False))
        shared = next((at for at, (a, b) in pairs if a != b), min(self.position, len(prompt) - 1))
        self.reset(shared)
        start = time.perf_counter()
        token = sampler(self.forward(prompt[shared:]))
        seen = self.statistics = Statistics(len(prompt) - shared, time.perf_counter() - start, 1)
        while token not in ends:
            edits = self._edits
            yield token
            if edits != self._edits:
                raise Error("the model was given another text while this answer was under way")
            start = time.perf_counter()
            token = sampler(self.forward([token]))
            seen.new_tokens += 1
            seen.new_seconds += time.perf_counter() - start
