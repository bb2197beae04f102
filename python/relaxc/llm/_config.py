"""What config.json says, in the same terms for every family."""

import math
from dataclasses import dataclass
from typing import Any

from .._core import Error
from ._fields import Fields
from ._rotary import Rotary, read_rotary

_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
_GEMMA = {"head_dim": 256, "tie_word_embeddings": True, "max_position_embeddings": 8192}
_GEMMA2 = {**_GEMMA, "query_pre_attn_scalar": 256, "sliding_window": 4096}
# By model_type: what a family's config.json means by leaving a field out.
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": {**_QWEN, "head_dim": 128},
    "gemma": _GEMMA,
    "gemma2": {**_GEMMA2, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
    "gemma3_text": {**_GEMMA2, "max_position_embeddings": 131072, "rope_theta": 1e6},
    "phi3": {"max_position_embeddings": 4096, "rms_norm_eps": 1e-5},
}
_ACTIVATIONS = {
    "silu": "silu",
    "swish": "silu",
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
_FULL, _SLIDING = "full_attention", "sliding_attention"
_MOST_LAYERS = 4096


@dataclass(frozen=True)
class Layer:
    window: int | None  # how many positions a query sees, its own included
    rotary: Rotary


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    hidden: int  # of the feed-forward part
    heads: int
    kv_heads: int
    head_size: int
    positions: int  # that the model was made for
    layers: tuple[Layer, ...]
    activation: str
    epsilon: float
    is_tied: bool
    score_scale: float
    score_cap: float | None
    logit_cap: float | None
    embedding_scale: float
    norm_offset: float  # added to each norm's weight
    biased: tuple[str, ...]  # the projections that have a bias
    has_head_norms: bool  # of queries and keys
    has_output_norms: bool  # after attention and after the feed-forward part
    has_joined_projections: bool


def _family(fields: Fields) -> str:
    family, classes = fields.get("model_type", str), fields.get("architectures", list, [])
    is_causal = all(str(name).endswith("ForCausalLM") for name in classes)
    if family not in FAMILIES or not is_causal or fields.values.get("use_bidirectional_attention"):
        name = f"'{family}'" + "".join(f" ({each})" for each in classes)
        known = ", ".join(FAMILIES)
        raise fields.error(
            f"the architecture {name} is not supported; causal models of {known} are"
        )
    if fields.values.get("quantization_config"):
        raise fields.error("the weights are quantized already; use the model's float weights")
    return str(family)


def _layer_kinds(fields: Fields, family: str) -> list[str]:
    count = fields.size("num_hidden_layers")
    if count > _MOST_LAYERS:
        raise fields.error(f"num_hidden_layers is {count}, which is more than {_MOST_LAYERS}")
    if family.startswith("qwen"):
        used = fields.get("use_sliding_window", bool, False)
        first = fields.get("max_window_layers", int) if used else count
        slides = [at >= first for at in range(count)]
    elif family in ("gemma2", "gemma3_text"):
        period = 2 if family == "gemma2" else fields.size("sliding_window_pattern", 6)
        slides = [(at + 1) % period != 0 for at in range(count)]
    elif family == "mistral":
        slides = [True] * count
    else:
        return [_SLIDING if family == "phi3" else _FULL] * count
    kinds: list[str] = fields.get("layer_types", list, [_SLIDING if s else _FULL for s in slides])
    if len(kinds) != count or any(kind not in (_FULL, _SLIDING) for kind in kinds):
        raise fields.error(f"layer_types must give '{_FULL}' or '{_SLIDING}' for each layer")
    return kinds


def _rotary_fields(fields: Fields, family: str, kind: str) -> Fields:
    """transformers 5 gathers these in rope_parameters. Older files spread them out."""
    given = fields.get("rope_scaling", dict, None) or fields.get("rope_parameters", dict, {})
    values = fields.values
    if _FULL in given or _SLIDING in given:
        given = Fields(fields.path, given).get(kind, dict)
    elif family == "gemma3_text" and kind == _SLIDING:
        given = {"rope_theta": fields.number("rope_local_base_freq", 1e4)}
    method = given.get("rope_type") or given.get("type") or "default"
    if family == "phi3" and method in ("su", "yarn"):
        method = "longrope"
    trained = "original_max_position_embeddings"  # here alone, the outer value wins
    length = values.get(trained) or given.get(trained) or values["max_position_embeddings"]
    return Fields(fields.path, {**values, **given, "rope_type": method, trained: length})


def _activation(fields: Fields, family: str) -> str:
    if family.startswith("gemma"):  # whose first files say "gelu" and mean its approximation
        name = fields.get("hidden_activation", str, "gelu_pytorch_tanh")
    else:
        name = fields.get("hidden_act", str, "silu")
    if name not in _ACTIVATIONS:
        raise fields.error(f"the activation '{name}' is not supported")
    return _ACTIVATIONS[name]


def _biased(fields: Fields, family: str) -> tuple[str, ...]:
    names = ["q_proj", "k_proj", "v_proj"] if family == "qwen2" else []
    if family not in ("qwen2", "mistral", "phi3") and fields.get("attention_bias", bool, False):
        names += ["q_proj", "k_proj", "v_proj", "o_proj"]
    if family == "llama" and fields.get("mlp_bias", bool, False):
        names += ["gate_proj", "up_proj", "down_proj"]
    return tuple(names)


def read_config(path: str, values: dict[str, Any]) -> Config:
    family = _family(Fields(path, values))
    fields = Fields(path, {**FAMILIES[family], **values})
    width, heads = fields.size("hidden_size"), fields.size("num_attention_heads")
    kv_heads = fields.size("num_key_value_heads", heads)
    if heads % kv_heads:
        raise Error(f"{path}: {heads} attention heads cannot share {kv_heads} key heads equally")
    head_size = fields.size("head_dim", max(width // heads, 1))
    positions, kinds = fields.size("max_position_embeddings"), _layer_kinds(fields, family)
    window = fields.size("sliding_window", None) if _SLIDING in kinds else None
    layers = {
        kind: Layer(
            window if kind == _SLIDING else None,
            read_rotary(_rotary_fields(fields, family, kind), head_size),
        )
        for kind in set(kinds)
    }
    is_gemma = family.startswith("gemma")
    return Config(
        vocabulary=fields.size("vocab_size"),
        width=width,
        hidden=fields.size("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        positions=positions,
        layers=tuple(layers[kind] for kind in kinds),
        activation=_activation(fields, family),
        epsilon=fields.number("rms_norm_eps", 1e-6),
        is_tied=fields.get("tie_word_embeddings", bool, False),
        score_scale=fields.number("query_pre_attn_scalar", head_size) ** -0.5,
        score_cap=fields.number("attn_logit_softcapping", None) if family == "gemma2" else None,
        logit_cap=fields.number("final_logit_softcapping", None),
        embedding_scale=math.sqrt(width) if is_gemma else 1.0,
        norm_offset=1.0 if is_gemma else 0.0,
        biased=_biased(fields, family),
        has_head_norms=family in ("qwen3", "gemma3_text"),
        has_output_norms=family in ("gemma2", "gemma3_text"),
        has_joined_projections=family == "phi3",
    )
