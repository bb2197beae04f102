"""`nn.TransformerEncoderLayer` runs inference as one operator, which PyTorch cannot decompose."""

from typing import Any

import torch.nn.functional as F


def decompose(x: Any, width: int, heads: int, *args: Any) -> Any:
    qkv, projection, (uses_gelu, norm_first, eps) = args[0:2], args[2:4], args[4:7]
    first_norm, second_norm, up, down = args[7:9], args[9:11], args[11:13], args[13:15]
    hidden, mask_type = (*args[15:], None, None)[:2]
    if hidden is not None and mask_type == 1:  # a row for each sequence, and not for each query
        hidden = hidden[:, None, None]

    def attend(x: Any) -> Any:
        q, k, v = (
            y.unflatten(2, (heads, -1)).transpose(1, 2) for y in F.linear(x, *qkv).chunk(3, 2)
        )
        y = F.scaled_dot_product_attention(q, k, v, None if hidden is None else hidden == 0)
        return F.linear(y.transpose(1, 2).flatten(2), *projection)

    def feed_forward(x: Any) -> Any:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps)
    return x
