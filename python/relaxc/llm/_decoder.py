"""The one definition of all the families. Weights go by their names in the checkpoint."""

from typing import Any

import numpy as np

from ..tvm.relax.frontend import nn
from ..tvm.relax.frontend.nn import op
from ..tvm.relax.frontend.nn._tensor import Tensor, emit
from ._config import Config
from ._rotary import Rotary
from ._weights import Weights


def _capped(x: Any, cap: float | None) -> Any:
    return op.tanh(x / cap) * cap if cap else x


def _slice(x: Any, axis: int, start: Any, end: Any) -> Any:
    return emit("strided_slice", x, [axis], [start], [end], assume_inbound=True)


def _waves(rotary: Rotary, position: Any, count: Any, context: Any) -> list[Any]:
    """Gives the cosines and the sines, as [count, pairs]."""
    frequencies = Tensor.from_const(np.array(rotary.frequencies, np.float32))
    if rotary.short_length:
        is_long = op.arange(context, context + 1, dtype="int64") > rotary.short_length
        long = Tensor.from_const(np.array(rotary.long_frequencies, np.float32))
        frequencies = op.where(is_long, long, frequencies)
    positions = op.arange(position, position + count, dtype="int64").astype("float32")
    angles = positions.reshape(count, 1) * frequencies
    return [emit(wave, angles) * rotary.gain for wave in ("cos", "sin")]


def _turned(x: Any, cos: Any, sin: Any) -> Any:
    """Feature i of a head turns with feature i + pairs. Any beyond those stay."""
    pairs, size = cos.shape[1], x.shape[3]
    first, second = _slice(x, 3, 0, pairs), _slice(x, 3, pairs, 2 * pairs)
    rest = [_slice(x, 3, 2 * pairs, size)] if size > 2 * pairs else []
    return op.concat([first * cos - second * sin, second * cos + first * sin, *rest], 3)


class Decoder(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.weights = config, weights

    def weight(self, name: str, *shape: int) -> Any:
        return Tensor(_expr=self.weights.get(name, list(shape))).astype("float32")

    def linear(self, x: Any, name: str, width: int) -> Any:
        y = x @ op.permute_dims(self.weight(f"{name}.weight", width, x.shape[-1]))
        has_bias = name.rpartition(".")[2] in self.config.biased
        return y + self.weight(f"{name}.bias", width) if has_bias else y

    def projections(self, x: Any, name: str, joined: str, **widths: int) -> Any:
        if not self.config.has_joined_projections:
            return [self.linear(x, f"{name}.{part}_proj", width) for part, width in widths.items()]
        *cuts, total = np.cumsum(list(widths.values())).tolist()
        return op.split(self.linear(x, f"{name}.{joined}_proj", total), cuts, -1)

    def norm(self, x: Any, name: str) -> Any:
        weight = self.weight(f"{name}.weight", x.shape[-1]) + self.config.norm_offset
        return op.rms_norm(x, weight, -1, self.config.epsilon)

    def attend(self, q: Any, k: Any, v: Any, cache: Any, position: Any, window: int | None) -> Any:
        """All are [1, heads, positions, features]. Gives the mixed values and the new cache."""
        config, count = self.config, q.shape[2]
        end = position + count
        cache = [
            emit("slice_scatter", old, new.astype(old.dtype), position, end, 1, 2)
            for old, new in zip(cache, (k, v), strict=True)
        ]
        k, v = (op.unsqueeze(_slice(each, 2, 0, end).astype("float32"), 2) for each in cache)
        grouped = q.reshape(1, config.kv_heads, config.heads // config.kv_heads, count, -1)
        scores = grouped @ k.permute_dims(0, 1, 2, 4, 3) * config.score_scale
        mask = emit(
            "relaxc.attention_mask", [count, end], None, None, "float32", "BottomRight", window
        )
        return (op.softmax(_capped(scores, config.score_cap) + mask) @ v).reshape(q.shape), cache

    def attention(self, x: Any, at: int, waves: Any, cache: Any, position: Any) -> Any:
        config, name, count = self.config, f"model.layers.{at}.self_attn", x.shape[1]
        size, shared = config.head_size, config.kv_heads * config.head_size
        parts = self.projections(x, name, "qkv", q=config.heads * size, k=shared, v=shared)
        q, k, v = (each.reshape(1, count, each.shape[2] // size, size) for each in parts)
        if config.has_head_norms:
            q, k = self.norm(q, f"{name}.q_norm"), self.norm(k, f"{name}.k_norm")
        q, k, v = (each.permute_dims(0, 2, 1, 3) for each in (q, k, v))
        q, k = _turned(q, *waves), _turned(k, *waves)
        mixed, cache = self.attend(q, k, v, cache, position, config.layers[at].window)
        mixed = mixed.permute_dims(0, 2, 1, 3).reshape(1, count, config.heads * size)
        return self.linear(mixed, f"{name}.o_proj", config.width), cache

    def feed_forward(self, x: Any, name: str) -> Any:
        config = self.config
        gate, up = self.projections(x, name, "gate_up", gate=config.hidden, up=config.hidden)
        hidden = emit(f"nn.{config.activation}", gate) * up
        return self.linear(hidden, f"{name}.down_proj", config.width)

    def forward(self, ids: Any, position: Any, caches: Any) -> Any:
        """Reads `ids` as the tokens from `position` on. `caches` is keys, values, keys..."""
        config, count, context = self.config, ids.shape[1], caches[0].shape[2]
        embedding, head = self.weights.tables(config.is_tied)
        table = self.weight(f"{embedding}.weight", config.vocabulary, config.width)
        x = op.take(table, ids, 0) * config.embedding_scale
        rotaries = dict.fromkeys(layer.rotary for layer in config.layers)
        waves = {rotary: _waves(rotary, position, count, context) for rotary in rotaries}
        updated = []
        for at, layer in enumerate(config.layers):
            name, cache = f"model.layers.{at}", caches[2 * at : 2 * at + 2]
            y = self.norm(x, f"{name}.input_layernorm")
            y, cache = self.attention(y, at, waves[layer.rotary], cache, position)
            updated += cache
            if at == len(config.layers) - 1:  # from here on, no other position matters
                x, y = (
                    _slice(each, 1, count - 1, count).reshape(1, config.width) for each in (x, y)
                )
            if config.has_output_norms:
                x = x + self.norm(y, f"{name}.post_attention_layernorm")
                y = self.norm(x, f"{name}.pre_feedforward_layernorm")
                y = self.feed_forward(y, f"{name}.mlp")
                x = x + self.norm(y, f"{name}.post_feedforward_layernorm")
            else:
                x = x + y
                y = self.norm(x, f"{name}.post_attention_layernorm")
                x = x + self.feed_forward(y, f"{name}.mlp")
        x = self.norm(x, "model.norm")
        logits = self.linear(x, head, config.vocabulary)
        return _capped(logits, config.logit_cap), updated

    main = forward


def trace(config: Config, weights: Weights, cache_dtype: str) -> Any:
    """Gives a module whose `main` serves any number of tokens, and caches of any length."""
    cache = nn.spec.Tensor([1, config.kv_heads, "context", config.head_size], cache_dtype)
    inputs = {
        "ids": nn.spec.Tensor([1, "count"], "int64"),
        "position": int,
        "caches": [cache] * (2 * len(config.layers)),
    }
    module = Decoder(config, weights).export_tvm({"main": inputs})[0]
    weights.check_layers_are_used()
    return module
