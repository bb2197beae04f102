"""Tiny language models with random weights, in folders as Hugging Face lays them out."""

import json

import ml_dtypes
import numpy as np
from conftest import ROOT
from safetensors.numpy import save_file

# transformers' logits for TEXT, which tests/peers/test_llm_families.py records.
RECORDED = ROOT / "tests" / "data" / "llm_logits.npz"
TEXT = np.random.default_rng(0).integers(0, 260, 40).tolist()
ENDS = 1, 14, 15, 16, 17, 39, 40  # of the pieces that it is read in

SIZES = {
    "vocab_size": 260,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 256,
    "eos_token_id": 257,
}
_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_TRAINED = {"original_max_position_embeddings": 16}
_FACTORS = {
    "short_factor": [1.0, 1.1, 1.2, 1.3, 1.5, 2.0],
    "long_factor": [1.0, 2.0, 3.0, 5.0, 8.0, 13.0],
}
_GEMMA2 = {"head_dim": 8, "query_pre_attn_scalar": 12, "sliding_window": 6}
CONFIGS = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True, "max_position_embeddings": 512},
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": {"rope_type": "llama3", **_LLAMA3, **_TRAINED}},
    "llama_biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "llama_dynamic": {"model_type": "llama", "hidden_act": "gelu", "rope_scaling": {"type": "dynamic", "factor": 2.0}},
    "mistral": {"model_type": "mistral", "sliding_window": 5, "head_dim": 24},
    "qwen2": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    "qwen2_yarn": {"model_type": "qwen2", "sliding_window": 7, "rope_scaling": {"type": "yarn", "factor": 4.0, **_TRAINED}},
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "rope_theta": 1e6},
    "gemma": {"model_type": "gemma", "head_dim": 32, "num_key_value_heads": 1, "hidden_act": "gelu"},
    "gemma2": {"model_type": "gemma2", **_GEMMA2, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3": {"model_type": "gemma3_text", **_GEMMA2, "sliding_window_pattern": 2, "rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": {"model_type": "phi3", "sliding_window": 9},
    "phi3_long": {"model_type": "phi3", "partial_rotary_factor": 0.75, **_TRAINED, "rope_scaling": {"type": "longrope", **_FACTORS}},
}  # fmt: skip


def shapes_of(config):
    family, width, hidden = config["model_type"], config["hidden_size"], config["intermediate_size"]
    size = config.get("head_dim", width // config["num_attention_heads"])
    q, kv = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    attention = {"q": (q, width), "k": (kv, width), "v": (kv, width), "o": (width, q)}
    mlp = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    if family == "phi3":
        attention = {"qkv": (q + 2 * kv, width), "o": (width, q)}
        mlp = {"gate_up": (2 * hidden, width), "down": (width, hidden)}
    layer = {}
    for block, parts in ("self_attn", attention), ("mlp", mlp):
        for name, shape in parts.items():
            layer[f"{block}.{name}_proj.weight"] = shape
            if config.get("mlp_bias") or (family == "qwen2" and name in "qkv"):
                layer[f"{block}.{name}_proj.bias"] = shape[:1]
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] * (family in ("gemma2", "gemma3_text"))
    layer |= {f"{name}_layernorm.weight": (width,) for name in norms}
    if family in ("qwen3", "gemma3_text"):
        layer |= {f"self_attn.{name}_norm.weight": (size,) for name in "qk"}
    table = config["vocab_size"], width
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    for at in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{at}.{name}": shape for name, shape in layer.items()}
    if not config.get("tie_word_embeddings", family.startswith("gemma")):
        shapes["lm_head.weight"] = table
    return shapes


def write_model(folder, name="llama", dtype=ml_dtypes.bfloat16, shards=1, seed=0, **changes):
    config, random = {**SIZES, **CONFIGS[name], **changes}, np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    weights = {}
    for key, shape in shapes_of(config).items():
        values = random.standard_normal(shape)
        values = 1 + values / 4 if len(shape) == 1 else values * 1.5 / shape[1] ** 0.5
        weights[key] = values.astype(ml_dtypes.bfloat16).astype(dtype)
    if shards == 1:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        return folder
    files = {key: f"model-{at % shards}.safetensors" for at, key in enumerate(weights)}
    for file in set(files.values()):
        part = {key: each for key, each in weights.items() if files[key] == file}
        save_file(part, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def logits_by_pieces(model):
    model.reset()
    return np.array([model.forward(TEXT[model.position : end]) for end in ENDS])


TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)


def write_tokenizer(folder, template=TEMPLATE):
    """A token for each byte, with its value; then <s>, </s> and <end>."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    letters = {byte: chr(byte) for byte in plain} | {b: chr(256 + i) for i, b in enumerate(others)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": 256 + at, "content": text, "special": True, **flags}
            for at, text in enumerate(["<s>", "</s>", "<end>"])
        ],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": {v: k for k, v in letters.items()}, "merges": []},
    }
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
