"""The common layers. Their weights have PyTorch's names and shapes."""

from typing import Any

from .....ir.node import WrongValue
from ...._names import absent
from . import op
from ._containers import ModuleList
from ._effects import Effect, IOEffect, KVCache
from ._module import Module
from ._tensor import Parameter, Tensor, as_dims, as_list


class Identity(Module):
    def forward(self, x: Tensor) -> Any:
        return x


class ReLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.relu(x)


class SiLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.silu(x)


class GELU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.gelu(x)


class Linear(Module):
    def __init__(
        self,
        in_features: Any,
        out_features: Any,
        bias: bool = True,
        dtype: str | None = None,
        out_dtype: str | None = None,
    ) -> None:
        self.in_features, self.out_features, self.out_dtype = in_features, out_features, out_dtype
        self.weight = Parameter([out_features, in_features], dtype)
        self.bias = Parameter([out_features], out_dtype or dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        product = op.matmul(x, op.permute_dims(self.weight), self.out_dtype)
        return product + self.bias if self.bias else product

    def to(self, dtype: str | None = None) -> None:
        """The bias stays of `out_dtype`, if there is one."""
        self.weight.to(dtype)
        if self.bias:
            self.bias.to(self.out_dtype or dtype)


class _Convolution(Module):
    data_layout: str

    def __init__(
        self,
        in_channels: Any,
        out_channels: Any,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: str | None = None,
        data_layout: str | None = None,
    ) -> None:
        self.in_channels, self.out_channels = as_dims([in_channels, out_channels])
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.data_layout = data_layout or self.data_layout
        rank = len(self.data_layout) - 2
        window = as_list(kernel_size, rank)
        self.kernel_size = window if rank > 1 else kernel_size
        self.weight = Parameter([*self._channels(), *window], dtype)
        self.bias = Parameter([out_channels], dtype) if bias else None

    def _channels(self) -> list[Any]:
        return [self.out_channels, self.in_channels // self.groups]

    def forward(self, x: Tensor) -> Any:
        convolve = (op.conv1d, op.conv2d, op.conv3d)[self.weight.ndim - 3]
        window = self.stride, self.padding, self.dilation, self.groups
        return convolve(x, self.weight, self.bias, *window, self.data_layout)


class Conv1D(_Convolution):
    data_layout = "NCW"


class Conv2D(_Convolution):
    data_layout = "NCHW"


class Conv3D(_Convolution):
    data_layout = "NCDHW"


class ConvTranspose1D(_Convolution):
    data_layout = "NCW"

    def __init__(
        self,
        in_channels: Any,
        out_channels: Any,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        *others: Any,
        **named: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, *others, **named)
        self.output_padding = output_padding

    def _channels(self) -> list[Any]:
        return [self.in_channels, self.out_channels // self.groups]

    def forward(self, x: Tensor) -> Any:
        window = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return op.conv1d_transpose(x, self.weight, self.bias, *window)


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.normalized_shape, self.eps = normalized_shape, eps
        self.elementwise_affine = elementwise_affine
        shape = as_list(normalized_shape)
        self.weight = Parameter(shape, dtype) if elementwise_affine else None
        self.bias = Parameter(shape, dtype) if elementwise_affine else None

    def forward(self, x: Tensor) -> Any:
        return op.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    def __init__(
        self,
        hidden_size: Any,
        axes: Any,
        epsilon: float = 1e-5,
        bias: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.axes, self.epsilon = axes, epsilon
        self.weight = Parameter([hidden_size], dtype)
        self.bias = Parameter([hidden_size], dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        normal = op.rms_norm(x, self.weight, self.axes, self.epsilon)
        return normal + self.bias if self.bias else normal


class GroupNorm(Module):
    def __init__(
        self,
        num_groups: int,
        num_channels: Any,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight = Parameter([num_channels], dtype) if affine else None
        self.bias = Parameter([num_channels], dtype) if affine else None

    def forward(self, x: Tensor, channel_axis: int = 1, axes: Any = None) -> Any:
        affine = self.weight, self.bias
        return op.group_norm(x, self.num_groups, *affine, self.eps, channel_axis, axes)


class Embedding(Module):
    def __init__(self, num: Any, dim: Any, dtype: str | None = None) -> None:
        self.num, self.dim = num, dim
        self.weight = Parameter([num, dim], dtype)

    def forward(self, x: Tensor) -> Any:
        if x.ndim == 1:
            return op.take(self.weight, x, 0)
        return op.take(self.weight, x.reshape(-1), 0).reshape(*x.shape, self.weight.shape[1])


# ---- The parts of diffusion models. ----


class Timesteps(Module):
    def __init__(
        self, num_channels: int, flip_sin_to_cos: bool = False, downscale_freq_shift: float = 1
    ) -> None:
        self.num_channels, self.flip_sin_to_cos = num_channels, flip_sin_to_cos
        self.downscale_freq_shift = downscale_freq_shift

    def forward(self, x: Tensor) -> Any:
        options = self.flip_sin_to_cos, self.downscale_freq_shift
        return op.get_timestep_embedding(x, self.num_channels, *options)


def _activation(name: str | None) -> Module:
    known = {None: Identity, "silu": SiLU, "relu": ReLU, "gelu": GELU}
    if name not in known:
        raise WrongValue(f"an activation is one of {list(known)}, not {name!r}")
    return known[name]()


class TimestepEmbedding(Module):
    def __init__(
        self,
        in_channels: int,
        time_embed_dim: int,
        act_fn: str = "silu",
        out_dim: int | None = None,
        post_act_fn: str | None = None,
        cond_proj_dim: int | None = None,
    ) -> None:
        self.linear_1 = Linear(in_channels, time_embed_dim)
        self.cond_proj = Linear(cond_proj_dim, in_channels, bias=False) if cond_proj_dim else None
        self.act = _activation(act_fn)
        self.linear_2 = Linear(time_embed_dim, out_dim or time_embed_dim)
        self.post_act = _activation(post_act_fn)

    def forward(self, sample: Tensor, condition: Tensor | None = None) -> Any:
        if condition is not None:
            if self.cond_proj is None:
                raise WrongValue("a TimestepEmbedding needs cond_proj_dim to take a condition")
            sample = sample + self.cond_proj(condition)
        return self.post_act(self.linear_2(self.act(self.linear_1(sample))))


class Attention(Module):
    """Attention over the input itself, or over an encoder's states."""

    def __init__(
        self,
        query_dim: int,
        cross_attention_dim: int | None = None,
        heads: int = 8,
        dim_head: int = 64,
        bias: bool = False,
        norm_num_groups: int | None = None,
        out_bias: bool = True,
        scale_qk: bool = True,
    ) -> None:
        self.heads, self.dim_head, self.scale_qk = heads, dim_head, scale_qk
        self.query_dim, self.inner_dim = query_dim, heads * dim_head
        self.cross_attention_dim = cross_attention_dim or query_dim
        self.to_q = Linear(query_dim, self.inner_dim, bias)
        self.to_k = Linear(self.cross_attention_dim, self.inner_dim, bias)
        self.to_v = Linear(self.cross_attention_dim, self.inner_dim, bias)
        self.group_norm = GroupNorm(norm_num_groups, query_dim) if norm_num_groups else None
        self.to_out = ModuleList([Linear(self.inner_dim, query_dim, out_bias)])

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
    ) -> Any:
        x = self.group_norm(hidden_states, channel_axis=2) if self.group_norm else hidden_states
        context = encoder_hidden_states or x
        projected = self.to_q(x), self.to_k(context), self.to_v(context)
        q, k, v = (each.reshape(*each.shape[:2], self.heads, self.dim_head) for each in projected)
        scale = None if self.scale_qk else 1.0
        mixed = op.scaled_dot_product_attention(q, k, v, attention_mask, scale=scale)
        return self.to_out(mixed.reshape(*x.shape[:2], self.inner_dim))


__all__ = [
    name
    for name, value in globals().items()
    if name[0] != "_" and getattr(value, "__module__", None) == __name__
]
__getattr__ = absent(__name__)
