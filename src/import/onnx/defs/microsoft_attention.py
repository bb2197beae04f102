"""ONNX Runtime's own operators for attention and rotary embeddings."""


def unpadded_keys(mask, batch, count):
    """The keys that a mask allows. A vector holds each sequence's end, then perhaps each start."""
    if not mask:
        return None
    if mask.ndim > 1:
        return Unsqueeze(mask, [1, 2] if mask.ndim == 2 else [1]) > 0
    keys = key_positions(count)
    allowed = keys < vector_on_axis(as_tensor(slice_axis(mask, 0, 0, batch)), 0, 4)
    if provably(mask.shape[0] == 2 * batch):
        return allowed & (
            keys >= vector_on_axis(as_tensor(slice_axis(mask, 0, batch, batch)), 0, 4)
        )
    return allowed


def masked_attention(q, k, v, mask, extra, n_past, options):
    """Gives the result and the scores. `extra` is added to the scores."""
    count = k.shape[2]
    scores = attention_scores(widen(q), widen(k), options.scale)
    causal = keys_in_window(query_positions(q) + n_past, count, -1, 0) if options.causal else None
    extra = widen(extra)
    padding = mask_to_bias(unpadded_keys(mask, q.shape[0], count), scores, options.penalty)
    scores = add_given(scores, add_given(add_given(extra, padding), mask_to_bias(causal, scores)))
    y = weigh_values(R.nn.softmax(scores), widen(v))
    return [merge_heads(as_tensor(y, q)), as_tensor(scores, q)]


def self_attention(qkv, heads, mask, past, extra, options):
    q, k, v = [split_heads(x, heads) for x in qkv]
    k = append_to_past(past and index_axis(past, 0, 0), k)
    v = append_to_past(past and index_axis(past, 0, 1), v)
    y, _ = masked_attention(q, k, v, mask, extra, past.shape[3] if past else 0, options)
    return y if output_count == 1 else [y, R.stack([k, v])]


def refuse_rotary_and_shared_buffer(do_rotary, shared):
    assert not do_rotary and not shared, "do_rotary and past_present_share_buffer are not supported"


@operator(1, "com.microsoft")
def Attention(
    X,
    W,
    bias=None,
    mask=None,
    past=None,
    extra=None,
    *,
    qkv_hidden_sizes=None,
    do_rotary=0,
    rotary_embedding_dim=0,
    past_present_share_buffer=0,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    refuse_rotary_and_shared_buffer(do_rotary, past_present_share_buffer)
    qkv = split_by_sizes(add_given(X @ W, bias), 2, qkv_hidden_sizes or [W.shape[1] // 3] * 3)
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    return self_attention(qkv, num_heads, mask, past, extra, options)


@operator(1, "com.microsoft")
def QAttention(
    X,
    W,
    bias,
    x_scale,
    w_scale,
    mask=None,
    x_zero=None,
    w_zero=None,
    past=None,
    *,
    do_rotary=0,
    past_present_share_buffer=0,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    refuse_rotary_and_shared_buffer(do_rotary, past_present_share_buffer)
    x = com.microsoft.MatMulIntegerToFloat(X, W, x_scale, w_scale, x_zero, w_zero, bias)
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    return self_attention(split_equally(x, 2, 3), num_heads, mask, past, None, options)


@operator(1, "com.microsoft")
def MultiHeadAttention(
    Q,
    K=None,
    V=None,
    bias=None,
    mask=None,
    extra=None,
    past_key=None,
    past_value=None,
    past_length=None,
    cache_indirection=None,
    *,
    num_heads,
    scale=None,
    mask_filter_value=-10000.0,
    unidirectional=0,
):
    def unpack(x, count):
        return [merge_last_axes(index_axis(x, 3, i)) for i in range(count)]

    qkv = [Q, K, V] if V else [Q] + unpack(K, 2) if K else unpack(Q, 3)

    def with_heads(i, x):
        if x.ndim == 4:
            return x
        if bias:
            x = x + slice_axis(bias, 0, i * qkv[0].shape[2], x.shape[2])
        return split_heads(x, num_heads)

    q, k, v = [with_heads(i, x) for i, x in enumerate(qkv)]
    options = record(scale=scale, penalty=mask_filter_value, causal=unidirectional)
    assert not cache_indirection, "cache_indirection is not supported"
    if past_key and past_length:
        # The caches keep their size, and hold `past_length` positions.
        n_past = integer(past_length)
        total = n_past + k.shape[2]
        assert n_past >= 0 and total <= past_key.shape[2], "the past's length exceeds the cache"
        starts = as_tensor([n_past])
        caches = [TensorScatter(past_key, k, starts), TensorScatter(past_value, v, starts)]
        k, v = [Slice(x, [0], [total], [2]) for x in caches]
        y, scores = masked_attention(q, k, v, mask, extra, n_past, options)
        return [y, *caches, scores]
    k = append_to_past(past_key, k)
    v = append_to_past(past_value, v)
    y, scores = masked_attention(
        q, k, v, mask, extra, past_key.shape[2] if past_key else 0, options
    )
    return [y, k, v, scores]


def rotate_by_table(x, cos, sin, positions, interleaved):
    return rotate_features(x, Gather(cos, positions), Gather(sin, positions), interleaved)


@operator(1, "com.microsoft")
def RotaryEmbedding(
    X,
    positions,
    cos,
    sin,
    *,
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    scale=1.0,
    is_packed_batching=0,
):
    """`is_packed_batching` only lifts a check of ONNX Runtime's on the sequence's length."""
    x = split_heads(X, num_heads or X.shape[2] // (2 * cos.shape[1])) if X.ndim == 3 else X
    half = (rotary_embedding_dim or x.shape[3]) // 2
    at = positions if positions.ndim == 2 else R.reshape(positions, [1, 1]) + arange(x.shape[2])
    y = rotate_by_table(
        x, slice_axis(cos, 1, 0, half), slice_axis(sin, 1, 0, half), at, interleaved
    )
    return merge_heads(y) if X.ndim == 3 else y


@operator(1, "com.microsoft")
def GroupQueryAttention(
    Q,
    K=None,
    V=None,
    past_key=None,
    past_value=None,
    lasts=required,
    length=required,
    cos=None,
    sin=None,
    position_ids=None,
    extra=None,
    sink=None,
    *,
    num_heads,
    kv_num_heads,
    scale=None,
    softcap=0.0,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=0,
    causal=1,
    qk_output=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=0,
):
    """The caches may be longer than what they hold, which `lasts` tells for each sequence."""
    assert qk_output == 0, "the scores cannot be an output"
    assert k_quant_type == "NONE" and v_quant_type == "NONE", "the caches cannot be quantized"
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if K:
        q, k, v = [split_heads(x, count) for x, count in zip([Q, K, V], counts)]
    else:
        q, k, v = split_by_sizes(split_heads(Q, sum(counts)), 1, counts)
    batch, heads, n, _ = q.shape
    used = vector_on_axis(as_tensor(lasts), 0, 4) + 1
    capacity = as_dim(max(integer(length), past_key.shape[2] if past_key else 0))
    is_first_prompt = as_tensor(R.reshape(length, [])) == n
    n_past = R.where(is_first_prompt, 0, used - n)
    positions = n_past + query_positions(q)
    if do_rotary:
        at = R.reshape(positions, [batch, n])
        if position_ids:
            first = slice_axis(slice_axis(position_ids, 0, 0, 1), 1, 0, 1)
            at = R.where(is_first_prompt, first + at, position_ids)
        q, k = [rotate_by_table(x, cos, sin, at, rotary_interleaved) for x in [q, k]]
    starts = R.reshape(n_past, [batch])
    k = R.relaxc.append_to_cache(k, starts, capacity, past_key)
    v = R.relaxc.append_to_cache(v, starts, capacity, past_value)

    scores = soft_cap(attention_scores(widen(q), widen(k), scale), softcap)
    allowed = keys_in_window(positions, capacity, local_window_size - 1, 0 if causal else -1)
    allowed = and_given(allowed, key_positions(capacity) < used)
    if extra:
        scores = scores + Pad(widen(extra), [0, capacity - extra.shape[3]], 0, [3])
    scores = scores + mask_to_bias(allowed, scores)
    # A sink is one more score, which takes a share of the softmax and has no value.
    sink = vector_on_axis(widen(sink), 1, 4) or (smooth_softmax == 1 and as_tensor(0, scores))
    if sink:
        scores = Concat(scores, R.broadcast_to(sink, [batch, heads, n, 1]), axis=3)
    p = R.nn.softmax(scores)
    y = weigh_values(slice_axis(p, 3, 0, capacity) if sink else p, widen(v))
    oldest = R.maximum(positions - local_window_size + 1, 0) if local_window_size > 0 else 0
    y = R.where((positions >= oldest) & (used > oldest), y, 0)
    return [merge_heads(as_tensor(y, Q)), k, v]
