"""Generates text with GPT-2 from one build, while the cache grows from nothing.

    python bench/models.py gpt2
    python examples/generate_text.py bench/models/gpt2.onnx "The compiler" --compare

Needs the transformers package for the tokenizer, and onnxruntime for --compare.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from transformers import AutoTokenizer

import relaxc


def generate(session: Any, prompt: list[int], count: int) -> Iterator[int]:
    """Takes the likeliest token each time. The model reads one token per call."""
    ids, *caches = session.get_inputs()
    empty = [[d if isinstance(d, int) else 0 for d in port.shape] for port in caches]
    past = [np.zeros(shape, np.float32) for shape in empty]
    tokens = list(prompt)
    for at in range(len(prompt) + count - 1):
        feed = {port.name: cache for port, cache in zip(caches, past, strict=True)}
        logits, *past = session.run(None, {ids.name: np.array([[tokens[at]]]), **feed})
        if at + 1 == len(tokens):
            tokens.append(int(logits[0, -1].argmax()))
            yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate text with GPT-2.")
    parser.add_argument("model")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--compare", action="store_true", help="check against ONNX Runtime")
    arguments = parser.parse_args()
    tokenizer: Any = AutoTokenizer.from_pretrained("openai-community/gpt2")
    prompt = tokenizer.encode(arguments.prompt) or [tokenizer.bos_token_id]

    print(arguments.prompt, end="", flush=True)
    tokens = []
    for token in generate(relaxc.InferenceSession(arguments.model), prompt, arguments.tokens):
        tokens.append(token)
        print(tokenizer.decode([token]), end="", flush=True)
    print()

    if arguments.compare:
        import onnxruntime

        peer = onnxruntime.InferenceSession(arguments.model)
        if list(generate(peer, prompt, arguments.tokens)) != tokens:
            raise SystemExit("ONNX Runtime generates other tokens")
        print(f"ONNX Runtime generates the same {len(tokens)} tokens.")


if __name__ == "__main__":
    main()
