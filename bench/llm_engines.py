"""One language model engine in a process of its own, so that its memory and threads are its own.

It is started with [engine, arguments] in JSON. It then answers each line of [method, arguments]
with a line of JSON.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

CHUNK = 512


class Engine:
    position = 0

    def run(self, ids: list[int]) -> np.ndarray:
        """Reads `ids` as the tokens from self.position on, and gives the last one's logits."""
        raise NotImplementedError

    def forward(self, ids: list[int]) -> np.ndarray:
        for start in range(0, len(ids), CHUNK):
            logits = self.run(ids[start : start + CHUNK])
            self.position += len(ids[start : start + CHUNK])
        return logits

    def prompt(self, count: int) -> float:
        """Tokens a second."""
        ids, self.position = np.random.default_rng(0).integers(100, 40000, count).tolist(), 0
        start = time.perf_counter()
        self.forward(ids).argmax()
        return count / (time.perf_counter() - start)

    def decode(self, position: int, count: int) -> float:
        """Tokens a second, after `position` tokens and one more that wakes the threads."""
        if self.position < position:
            self.prompt(position)
        self.position = position
        token = int(self.forward([100]).argmax())
        start = time.perf_counter()
        for _ in range(count):
            token = int(self.forward([token]).argmax())
        return count / (time.perf_counter() - start)

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    def quality(self, reference: str) -> list[float]:
        """The mean KL divergence from the reference, and how often the likeliest token is its."""

        def log_softmax(logits: np.ndarray) -> np.ndarray:
            shifted = logits.astype(np.float64) - logits.max()
            return np.asarray(shifted - np.log(np.exp(shifted).sum()))

        self.position, figures = 0, []
        ids, logits = np.load(f"{reference}/ids.npy"), np.load(f"{reference}/logits.npy", "r")
        for token, wanted in zip(ids.tolist(), logits, strict=True):
            p, q = log_softmax(wanted), log_softmax(self.forward([token]))
            figures.append([np.sum(np.exp(p) * (p - q)), p.argmax() == q.argmax()])
        return list(map(float, np.mean(figures, 0)))


class Relaxc(Engine):
    def __init__(self, path: str, threads: int, context: int, bits: int) -> None:
        import relaxc.llm

        self.model = relaxc.llm.load(path, f"int{bits}", threads=threads, context=context)

    def run(self, ids: list[int]) -> np.ndarray:
        self.model.reset(self.position)
        return self.model.forward(ids)


class Session(Engine):
    """An onnxruntime-genai export, with each present bound to its past's buffer."""

    def __init__(self, path: str, threads: int, context: int, package: str) -> None:
        runtime = importlib.import_module(package)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.binding, self.caches = self.session.io_binding(), []
        model = json.loads(Path(path).with_name("genai_config.json").read_text())["model"]
        shape = 1, model["decoder"]["num_key_value_heads"], context, model["decoder"]["head_size"]
        for port in self.session.get_inputs():
            if port.name.startswith("past_key_values"):
                cache = runtime.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32))
                self.caches.append(cache)
                self.binding.bind_ortvalue_input(port.name, cache)
                present = port.name.replace("past_key_values", "present")
                self.binding.bind_ortvalue_output(present, cache)
        self.logits = np.zeros((1, 1, model["vocab_size"]), np.float32)
        self.binding.bind_ortvalue_output(
            "logits", runtime.OrtValue.ortvalue_from_numpy(self.logits)
        )

    def run(self, ids: list[int]) -> np.ndarray:
        tokens, mask = np.array([ids], np.int64), np.ones((1, self.position + len(ids)), np.int64)
        self.binding.bind_cpu_input("input_ids", tokens)
        self.binding.bind_cpu_input("attention_mask", mask)
        self.session.run_with_iobinding(self.binding)
        return self.logits.reshape(-1)


class LlamaCpp(Engine):
    def __init__(self, path: str, threads: int, context: int, flash: bool, mapped: bool) -> None:
        import llama_cpp as api

        self.api = api
        api._logger.set_verbose(False)
        api.llama_backend_init()
        loading, running = api.llama_model_default_params(), api.llama_context_default_params()
        loading.load_mode = api.LLAMA_LOAD_MODE_MMAP if mapped else api.LLAMA_LOAD_MODE_NONE
        running.n_ctx, running.n_batch, running.n_ubatch = context, CHUNK, CHUNK
        running.n_threads = running.n_threads_batch = threads
        running.flash_attn_type = (
            api.LLAMA_FLASH_ATTN_TYPE_ENABLED if flash else api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        model = api.llama_model_load_from_file(path.encode(), loading)
        if not model:
            raise RuntimeError(f"llama.cpp could not load {path}")
        self.context = api.llama_init_from_model(model, running)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def run(self, ids: list[int]) -> np.ndarray:
        api, tokens = self.api, (ctypes.c_int32 * len(ids))(*ids)
        api.llama_memory_seq_rm(api.llama_get_memory(self.context), 0, self.position, -1)
        if api.llama_decode(self.context, api.llama_batch_get_one(tokens, len(ids))):
            raise RuntimeError("llama_decode failed")
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self.context, -1), [self.vocabulary])


def main() -> None:
    name, arguments = json.loads(sys.argv[1])
    engines: dict[str, Any] = {each.__name__: each for each in Engine.__subclasses__()}
    engine = engines[name](**arguments)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(engine, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
