"""`relaxc-chat`: talks with a language model in a terminal, or exports it as a library."""

import argparse
import contextlib
import io
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from .._core import Error
from ._build import export, load_for_chat
from ._model import ContextFull, LanguageModel
from ._sampling import Sampler, check_count


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="relaxc-chat",
        description="Chats with a language model. /reset forgets the conversation, Ctrl-C stops "
        "an answer, and /exit or Ctrl-D leaves.",
    )
    add = parser.add_argument
    add(
        "model", help="a folder with config.json and safetensors, or a name on the Hugging Face hub"
    )
    add("--quantize", choices=["int8", "int4", "none"], default="int8", help="(default: int8)")
    add("--threads", type=int, metavar="N", help="(default: one for each CPU)")
    add("--context", type=int, metavar="N", help="the most tokens to hold (default: up to 4096)")
    add("-p", "--prompt", metavar="TEXT", help="answer this and leave")
    add("--system", metavar="TEXT", help="the system message")
    add("--max-tokens", type=int, metavar="N", help="the longest answer")
    add("--temperature", type=float, default=0.7, metavar="T", help="0 is greedy (default: 0.7)")
    add("--top-k", type=int, default=40, metavar="K", help="0 keeps all (default: 40)")
    add("--top-p", type=float, default=0.95, metavar="P", help="(default: 0.95)")
    add("--seed", type=int, metavar="N")
    add("--export", metavar="FILE", help="write a library (.so or .a) and its header, and leave")
    add("--target", default="native", help="the processor to build for (default: native)")
    return parser


def _note(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


@contextlib.contextmanager
def _progress(what: str) -> Iterator[None]:
    """Counts the seconds in a terminal. Anywhere else it writes two plain lines."""
    start, done = time.perf_counter(), threading.Event()

    def count() -> None:
        while not done.wait(0.5) and sys.stderr.isatty():
            _note(f"{time.perf_counter() - start:.0f} s\r", end="")

    _note(what)
    counter = threading.Thread(target=count)
    counter.start()
    try:
        yield
    finally:
        done.set()
        counter.join()
    _note(f"Done in {time.perf_counter() - start:.1f} s")


def _speeds(model: LanguageModel) -> str:
    seen = model.statistics
    read = f"read {seen.prompt_tokens} at {seen.prompt_tokens / seen.prompt_seconds:.0f} tokens/s"
    if not seen.new_seconds:
        return f"[{read}]"
    speed = (seen.new_tokens - 1) / seen.new_seconds
    return f"[{read}, wrote {seen.new_tokens} at {speed:.1f} tokens/s]"


def _is_interactive(args: Any) -> bool:
    return args.prompt is None and sys.stdin is not None and sys.stdin.isatty()


def _answer(model: LanguageModel, messages: list[dict[str, str]], args: Any) -> str:
    how = {name: getattr(args, name) for name in ("temperature", "top_k", "top_p", "seed")}
    answer, text = model.chat(messages, args.max_tokens, **how), ""
    try:
        for piece in answer:
            print(piece, end="", flush=True)
            text += piece
    except KeyboardInterrupt:
        if not _is_interactive(args):
            raise
    finally:
        print(flush=True)
    if model.statistics.prompt_seconds:
        _note(_speeds(model))
    return text


def _questions() -> Iterator[str]:
    if sys.stdin is None:
        return
    with contextlib.suppress(EOFError):
        while (line := input("> " if sys.stdin.isatty() else "").strip()) != "/exit":
            if line:
                yield line


def _report(error: object) -> None:
    _note(f"relaxc-chat: error: {str(error).removeprefix('error: ')}")


def _converse(args: Any, quantize: str | None) -> None:
    # A build takes a while, so whatever can be refused without it is refused first.
    check_count("max_tokens", args.max_tokens)
    Sampler(args.temperature, args.top_k, args.top_p, args.seed)
    opening = [{"role": "system", "content": args.system}] if args.system else []
    first = [*opening, {"role": "user", "content": args.prompt or "Hello"}]
    how = {name: getattr(args, name) for name in ("threads", "context", "target")}
    with _progress(f"Loading {args.model}; the first time, it is built for this machine"):
        model = load_for_chat(args.model, first, quantize, **how)
    if args.prompt is not None:
        _answer(model, [*opening, {"role": "user", "content": args.prompt}], args)
        return
    messages = opening
    for question in _questions():
        if question == "/reset":
            messages = opening
            continue
        asked = [*messages, {"role": "user", "content": question}]
        try:
            messages = [*asked, {"role": "assistant", "content": _answer(model, asked, args)}]
        except ContextFull:
            _note(f"The context of {model.context} tokens is full. Type /reset, or use --context.")
        except Error as error:
            if not _is_interactive(args):
                raise
            _report(error)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    quantize = None if args.quantize == "none" else args.quantize
    # Bytes that are not text reach the tokenizer, which names them.
    for stream, errors in ((sys.stdin, "surrogateescape"), (sys.stdout, "replace")):
        if isinstance(stream, io.TextIOWrapper):
            with contextlib.suppress(io.UnsupportedOperation):  # if a caller has read from it
                stream.reconfigure(errors=errors)
    try:
        if args.export is not None:
            with _progress(f"Building {args.export}"):
                export(args.model, args.export, quantize, target=args.target)
        else:
            _converse(args, quantize)
    except Error as error:
        _report(error)
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has had enough
            _report(error)
        try:
            print(end="", flush=True)
        except OSError:  # Python would try again as it leaves, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
