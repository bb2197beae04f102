"""The files that bench/language_models.py runs: one set of weights in each engine's format."""

from __future__ import annotations

import ctypes
import json
import pydoc_data.topics
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

SMALL, LARGE = "SmolLM2-135M-Instruct", "Llama-1B-random"
# The sizes of Llama 3.2 1B.
LARGE_SIZES = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{name}_proj": f"attn_{name}" for name in "qkv"},
    **{f"mlp.{name}_proj": f"ffn_{name}" for name in ("gate", "up", "down")},
}


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes a file or folder unless it is there. An interruption leaves nothing by its name."""
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            make(Path(work) / path.name)
            (Path(work) / path.name).rename(path)
    return path


def checkpoint(root: Path, name: str) -> Path:
    def download(folder: Path) -> None:
        from huggingface_hub import snapshot_download

        patterns = ["*.json", "model.safetensors"]
        snapshot_download(f"HuggingFaceTB/{name}", allow_patterns=patterns, local_dir=folder)

    def randomize(folder: Path) -> None:
        import torch
        import transformers

        small = checkpoint(root, SMALL)
        config = transformers.LlamaConfig(
            **json.loads((small / "config.json").read_text()) | LARGE_SIZES
        )
        with torch.device("meta"):
            model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
        model.to_empty(device="cpu").requires_grad_(False).tie_weights()
        torch.manual_seed(0)
        pool = (torch.randn(10_000_019) * 0.02).to(torch.bfloat16)  # drawing them all is slow
        for weight in model.parameters():
            for part in weight.view(-1).split(len(pool)):
                part.copy_(pool[: len(part)]) if weight.ndim == 2 else part.fill_(1)
        model.save_pretrained(folder, max_shard_size="1000GB")
        for file in small.glob("tokenizer*.json"):  # which the ONNX exporter asks for
            shutil.copy(file, folder)

    return made(root / name, randomize if name == LARGE else download)


def onnx_export(folder: Path, bits: int) -> Path:
    """What onnxruntime-genai's builder writes, with the last position's logits only."""

    def export(out: Path) -> None:
        builder = sys.executable, "-m", "onnxruntime_genai.models.builder"
        files = "-i", str(folder), "-o", str(out), "-c", str(out.parent / "cache")
        options = "--extra_options", "prune_lm_head=true", "hf_token=false"
        command = [*builder, *files, "-p", f"int{bits}", "-e", "cpu", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return made(folder.with_name(f"{folder.name}-onnx-int{bits}"), export) / "model.onnx"


def write_gguf(folder: Path, path: Path) -> None:
    """A Llama in float16, with no tokenizer."""
    import gguf
    from safetensors import safe_open

    config = json.loads((folder / "config.json").read_text())
    heads, width = config["num_attention_heads"], config["hidden_size"]
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(width)
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    out.add_vocab_size(config["vocab_size"])
    out.add_tokenizer_model("none")
    with safe_open(folder / "model.safetensors", "pt") as weights:
        for name in weights.keys():
            weight = weights.get_tensor(name)
            array = (weight.half() if weight.ndim == 2 else weight.float()).numpy()
            if re.search("[qk]_proj", name):  # llama.cpp turns neighbouring features
                halves = array.reshape(-1, 2, width // heads // 2, width)
                array = halves.swapaxes(1, 2).reshape(array.shape)
            for theirs, own in GGUF_NAMES.items():
                name = name.replace(theirs, own)
            out.add_tensor(name, array)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def gguf_file(folder: Path, bits: int, pure: bool = True) -> Path:
    """Q4_0 or Q8_0. Unless it is pure, llama.cpp gives the last layer's weights more bits."""

    def quantize(out: Path) -> None:
        import llama_cpp

        source = made(folder.with_name(f"{folder.name}-F16.gguf"), lambda p: write_gguf(folder, p))
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype, options.pure = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_Q{bits}_0"), pure
        if llama_cpp.llama_model_quantize(bytes(source), bytes(out), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp could not quantize {source}")

    return made(folder.with_name(f"{folder.name}-Q{bits}_0{'-pure' * pure}.gguf"), quantize)


def reference_logits(folder: Path, count: int) -> Path:
    """A folder with the first tokens of Python's reference manual, and float32 logits for each."""

    def compute(out: Path) -> None:
        import torch
        import transformers

        topics = "objects", "execmodel", "exceptions", "types"
        text = "\n".join(pydoc_data.topics.topics[name] for name in topics)
        text = "\n\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
        ids = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids[:count]
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        out.mkdir()
        np.save(out / "ids.npy", ids)
        with torch.no_grad():
            np.save(out / "logits.npy", model(torch.tensor([ids])).logits[0].numpy())

    return made(folder.with_name(f"{folder.name}-logits-{count}"), compute)
