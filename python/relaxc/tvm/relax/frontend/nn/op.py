"""`nn.op`: the operators, on nn's tensors. Each binds its result to a variable called `name`."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from .....ir import Op, ShapeExpr, const, evaluate
from .....ir.node import WrongValue
from ...._names import absent
from ._export import io_effect
from ._tensor import Tensor, as_list, builder, emit, get_default_dtype, unwrap, wrap_nested

Function = Callable[..., Any]


def _view(operator: str, parameters: str = "x", **defaults: Any) -> Function:
    """Gives an operator under other names for its first parameters, and maybe other defaults."""
    own = Op.get(f"relax.{operator}").parameters
    renamed = dict(zip(parameters.split(), own, strict=False))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    optional = {key: each.default for key, each in renamed.items()} | defaults | {"name": None}
    signature = inspect.Signature(
        [inspect.Parameter(key, kind, default=each) for key, each in optional.items()]
    )

    def call(*args: Any, **keywords: Any) -> Any:
        given = {**defaults, **signature.bind(*args, **keywords).arguments}
        name = given.pop("name", None)
        return emit(operator, name=name, **{renamed[key].name: each for key, each in given.items()})

    vars(call).update(__signature__=signature)
    call.__doc__ = f"R.{operator}"
    return call


add = _view("add", "a b")
subtract = _view("subtract", "a b")
multiply = _view("multiply", "a b")
divide = _view("divide", "a b")
less = _view("less", "a b")
less_equal = _view("less_equal", "a b")
greater = _view("greater", "a b")
greater_equal = _view("greater_equal", "a b")
equal = _view("equal", "a b")
not_equal = _view("not_equal", "a b")
maximum = _view("maximum", "x1 x2")
minimum = _view("minimum", "x1 x2")
matmul = _view("matmul", "a b out_dtype")

exp = _view("exp")
floor = _view("floor")
log = _view("log")
negative = _view("negative")
sigmoid = _view("sigmoid")
sqrt = _view("sqrt")
square = _view("square")
tanh = _view("tanh")
relu = _view("nn.relu")
silu = _view("nn.silu")
prelu = _view("nn.prelu", "x alpha")
softmax = _view("nn.softmax", "x axis")
softplus = _view("nn.softplus", "x beta threshold")
rms_norm = _view("nn.rms_norm", "x weight axes epsilon")

sum = _view("sum", "x axis keepdims")
max = _view("max", "x axis keepdims")
min = _view("min", "x axis keepdims")
cumsum = _view("cumsum", "data axis dtype exclusive")
sort = _view("sort", "x axis descending")
argsort = _view("argsort", "data axis descending dtype")
topk = _view("topk", "data k axis ret_type largest dtype")

broadcast_to = _view("broadcast_to", "x shape")
chunk = _view("split", "x chunks dim")
concat = _view("concat", "x dim")
pad = _view("nn.pad", "x pad mode value")
permute = permute_dims = _view("permute_dims", "x axes")
repeat = _view("repeat", "x repeats axis")
reshape = _view("reshape", "x shape")
split = _view("split", "ary indices_or_sections axis")
squeeze = _view("squeeze", "x axis", axis=-1)
take = _view("take", "x indices axis")
triu = _view("triu", "x diagonal")
unsqueeze = _view("expand_dims", "x dim")

arange = _view("arange", "start end step dtype", dtype="float32")
empty = _view("builtin.alloc_tensor", "shape dtype", dtype="float32")
ones = _view("ones", "shape dtype", dtype="float32")
zeros = _view("zeros", "shape dtype", dtype="float32")

ccl_allgather = _view("ccl.allgather", "x num_workers")
ccl_allreduce = _view("ccl.allreduce", "x op_type in_group")
ccl_broadcast_from_worker0 = _view("ccl.broadcast_from_worker0")


def astype(x: Tensor, dtype: str, name: str | None = None) -> Any:
    return x.astype(dtype, name)


def relu6(x: Tensor, name: str | None = None) -> Any:
    return emit("nn.relu6", x, name=name)


def gelu(x: Tensor, approximate: str | None = None, name: str | None = None) -> Any:
    if approximate not in (None, "none", "tanh"):
        raise WrongValue(f"gelu's approximation is 'tanh' or None, not {approximate!r}")
    return emit("nn.gelu_tanh" if approximate == "tanh" else "nn.gelu", x, name=name)


def where(condition: Tensor, x1: Tensor, x2: Tensor, name: str | None = None) -> Any:
    return emit("where", condition.astype("bool"), x1, x2, name=name)


def full(shape: Any, fill_value: Any, dtype: str = "float32", name: str | None = None) -> Any:
    value = fill_value if isinstance(fill_value, Tensor) else Tensor.from_scalar(fill_value, dtype)
    return emit("full", shape, value, dtype, name=name)


# ---- Layers. ----


def _biased(result: Tensor, bias: Tensor | None, layout: str, name: str | None) -> Any:
    if bias is None:
        return result
    return add(result, bias.reshape([-1 if axis == "C" else 1 for axis in layout]), name)


def _convolution(operator: str, layout: str) -> Function:
    def convolve(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_layout: str = layout,
        name: str | None = None,
    ) -> Any:
        window = stride, padding, dilation, groups
        result = emit(operator, x, weight, *window, data_layout, name=name)
        return _biased(result, bias, data_layout, name)

    return convolve


conv1d = _convolution("nn.conv1d", "NCW")
conv2d = _convolution("nn.conv2d", "NCHW")
conv3d = _convolution("nn.conv3d", "NCDHW")


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    name: str | None = None,
) -> Any:
    window = stride, padding, output_padding, dilation, groups
    return _biased(emit("nn.conv1d_transpose", x, weight, *window, name=name), bias, "NCW", name)


def _affine(weight: Tensor | None, bias: Tensor | None, shape: Any, dtype: str) -> list[Any]:
    return [weight or ones(shape, dtype), bias or zeros(shape, dtype)]


def layer_norm(
    x: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> Any:
    shape = as_list(normalized_shape)
    affine = _affine(weight, bias, shape, x.dtype)
    return emit("nn.layer_norm", x, *affine, range(-len(shape), 0), eps, name=name)


def group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float = 1e-5,
    channel_axis: int = 1,
    axes: Any = None,
    name: str | None = None,
) -> Any:
    """By default, over all axes but the first and the channels'."""
    affine = _affine(weight, bias, [x.shape[channel_axis]], x.dtype)
    if axes is None:
        axes = [axis for axis in range(1, x.ndim) if axis != channel_axis % x.ndim]
    return emit("nn.group_norm", x, *affine, num_groups, channel_axis, axes, eps, name=name)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    name: str | None = None,
) -> Any:
    """The axes are batch, position, head and feature. The mask is added to the scores."""
    causal = "TopLeft" if is_causal else None
    return emit("nn.attention", query, key, value, attn_mask, scale, causal, name=name)


def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Any:
    if recompute_scale_factor or antialias:
        raise WrongValue("interpolate offers neither recompute_scale_factor nor antialias")
    if (size is None) == (scale_factor is None):
        raise WrongValue("interpolate takes one of size and scale_factor")
    if size is None:
        scales = as_list(scale_factor, 2)
        dims = [dim for dim, axis in zip(x.shape, data_layout, strict=True) if axis not in "NC"]
        size = [_scaled(dim, scale) for dim, scale in zip(dims, scales, strict=True)]
    if mode.startswith("nearest"):
        method, coordinates = "nearest_neighbor", "asymmetric"
    else:
        method = mode.removeprefix("bi")
        coordinates = "align_corners" if align_corners else "half_pixel"
    return emit("image.resize2d", x, size, 0.0, data_layout, method, coordinates, name=name)


def _scaled(dim: Any, scale: float) -> Any:
    if isinstance(dim, int):
        return int(dim * scale)
    above, below = float(scale).as_integer_ratio()
    if below > 1024:  # the product might overflow
        raise WrongValue(f"the symbolic size {dim} cannot be scaled by {scale}; give the size")
    return dim * above // below


def get_timestep_embedding(
    x: Tensor,
    embedding_dim: int,
    flip_sin_to_cos: bool = False,
    downscale_freq_shift: float = 1,
    scale: float = 1,
    max_period: int = 10000,
    name: str | None = None,
) -> Any:
    """Gives a row for each time in `x`: sines, then cosines, of falling frequencies."""
    half = embedding_dim // 2
    times = unsqueeze(emit("astype", x, "float32"), 1)
    falling = multiply(const(-math.log(max_period), "float32"), arange(0, half))
    angles = times * unsqueeze(exp(falling / (half - downscale_freq_shift)), 0)
    angles = angles if scale == 1 else angles * scale
    waves = [emit(wave, angles) for wave in (("cos", "sin") if flip_sin_to_cos else ("sin", "cos"))]
    rows = concat(waves, -1)
    rows = pad(rows, [0, 0, 0, 1]) if embedding_dim % 2 else rows
    return emit("astype", rows, get_default_dtype(), name=name)


# ---- Sampling. Probabilities are rows, and each other operand is one column. ----


def _own_rows(samples: Tensor) -> Any:
    return unsqueeze(arange(samples.shape[0], dtype="int64"), 1)


def multinomial_from_uniform(
    prob: Tensor,
    uniform_sample: Tensor,
    sample_indices: Tensor | None = None,
    dtype: str = "int64",
    name: str | None = None,
) -> Any:
    rows = sample_indices or _own_rows(uniform_sample)
    return emit("multinomial_from_uniform", prob, uniform_sample, rows, dtype, name=name)


def _nucleus(sorted_prob: Tensor, top_p: Tensor, top_k: Tensor) -> Any:
    """Marks the first of each row, and those before which neither limit is reached."""
    rank = arange(sorted_prob.shape[1], dtype=top_k.dtype)
    within = emit("logical_and", cumsum(sorted_prob, 1, exclusive=True) < top_p, rank < top_k)
    return emit("logical_or", within, rank < 1)


def _renormalized(prob: Tensor, kept: Tensor) -> Any:
    prob = prob * kept.astype(prob.dtype)
    return prob / sum(prob, 1, keepdims=True)


def renormalize_top_p_top_k_prob(
    prob: Tensor, sorted_prob: Tensor, top_p: Tensor, top_k: Tensor
) -> Any:
    kept = where(_nucleus(sorted_prob, top_p, top_k), sorted_prob, prob._like(math.inf))
    return _renormalized(prob, prob >= min(kept, 1, keepdims=True))


def sample_top_p_top_k_from_sorted_prob(
    sorted_prob: Tensor,
    sorted_index: Tensor,
    top_p: Tensor,
    top_k: Tensor,
    uniform_sample: Tensor,
    sample_indices: Tensor | None = None,
) -> Any:
    rows, kept = sample_indices or _own_rows(uniform_sample), _nucleus(sorted_prob, top_p, top_k)
    ranks = multinomial_from_uniform(_renormalized(sorted_prob, kept), uniform_sample, rows)
    # Rounding may leave a row's total below the sample.
    ranks = ranks.minimum(take(sum(kept.astype("int64"), 1), rows, 0) - 1)
    return emit("gather_elements", take(sorted_index, rows.reshape(-1), 0), ranks, 1)


# ---- Kernels and external functions. `out` is a placeholder, or several, for the result. ----


def _operands(args: Any) -> list[Any]:
    listed = unwrap(as_list(args))
    return [each for arg in listed for each in (arg if isinstance(arg, ShapeExpr) else [arg])]


def _types(out: Any) -> list[Any]:
    return [each.ty for each in _operands(out)]


def tensor_expr_op(
    tensor_expr_func: Function, name_hint: str, args: Sequence[Any], *, attrs: Any = None
) -> Any:
    """Calls the kernel that a function on tensor expressions describes."""
    operands = [unwrap(arg) if isinstance(arg, Tensor) else arg for arg in args]
    call = builder().call_te(
        tensor_expr_func, *operands, primfunc_name_hint=name_hint, primfunc_attrs=attrs
    )
    return wrap_nested(call, name_hint)


def tensor_ir_op(func: Any, name_hint: str, args: Any, out: Any) -> Any:
    kernel = builder().add_func(func, name_hint)
    return emit("call_tir", kernel, _operands(args), _types(out), name=name_hint)


def tensor_ir_inplace_op(
    func: Any, name_hint: str, args: Any, inplace_indices: Any, out: Any
) -> Any:
    kernel, operands = builder().add_func(func, name_hint), _operands(args)
    return emit("call_tir_inplace", kernel, operands, inplace_indices, _types(out), name=name_hint)


def _packed(value: Any) -> Any:
    """Gives an argument of an external function. A float keeps all of its precision."""
    if isinstance(value, list | tuple):
        return [_packed(each) for each in value]
    return evaluate("T.float64($0)", value) if isinstance(value, float) else unwrap(value)


def extern(name: str, args: Sequence[Any], out: Any) -> Any:
    """Calls a registered function, which gets the outputs after the arguments."""
    return emit("call_dps_packed", name, _packed(args), _types(out), name=name.replace(".", "_"))


def _debug(function: str, args: Sequence[Any]) -> None:
    io = io_effect.get()
    if io is None:
        raise WrongValue("debug_func and print_ need debug=True, and cannot be in a subroutine")
    caller = inspect.stack(context=0)[2]
    io.call(function, f"{caller.filename}:{caller.lineno}", *_packed(args))


def debug_func(name: str, *args: Any) -> None:
    """Has the model call a registered function with "file:line" and then the arguments."""
    _debug(name, args)


def print_(tensor: Tensor) -> None:
    _debug("vm.builtin.debug_print", [tensor])


__all__ = [
    name
    for name, value in globals().items()
    if name[0] != "_" and getattr(value, "__module__", None) == __name__
]
__getattr__ = absent(__name__)
