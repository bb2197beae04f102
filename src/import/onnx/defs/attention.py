"""Attention and rotary embeddings. Inside, tensors are [batch, head, position, feature]."""


def split_heads(x, heads):
    batch, n, features = x.shape
    return R.permute_dims(R.reshape(x, [batch, n, heads, features // heads]), [0, 2, 1, 3])


def merge_heads(x):
    batch, heads, n, size = x.shape
    return R.reshape(R.permute_dims(x, [0, 2, 1, 3]), [batch, n, heads * size])


def repeat_heads(x, heads):
    """Gives each of `heads` query heads the key or value head of its group."""
    batch, groups, n, size = x.shape
    assert heads % groups == 0, "the numbers of heads do not divide"
    if provably(groups == heads):
        return x
    x = R.reshape(x, [batch, groups, 1, n, size])
    x = R.broadcast_to(x, [batch, groups, heads // groups, n, size])
    return R.reshape(x, [batch, heads, n, size])


def append_to_past(past, x):
    return Concat(past, x, axis=2) if past else x


def attention_scores(q, k, scale):
    return (q @ matrix_transpose(repeat_heads(k, q.shape[1]))) * (scale or 1 / sqrt(q.shape[3]))


def soft_cap(x, cap):
    return cap * R.tanh(x / cap) if cap > 0 else x


def weigh_values(probabilities, v):
    return probabilities @ repeat_heads(v, probabilities.shape[1])


def mask_to_bias(allowed, like, penalty=-inf):
    return allowed and R.where(allowed, as_tensor(0, like), penalty)


def query_positions(q):
    return vector_on_axis(arange(q.shape[2]), 2, 4)


def key_positions(count):
    return vector_on_axis(arange(count), 3, 4)


def keys_in_window(positions, count, left, right):
    """Which of `count` keys lie near each query; -1 leaves a side open. None if all do."""
    keys = key_positions(count)
    return and_given(
        keys >= positions - left if left >= 0 else None,
        keys <= positions + right if right >= 0 else None,
    )


@operator(23)
def Attention(
    Q,
    K,
    V,
    mask=None,
    past_key=None,
    past_value=None,
    lengths=None,
    *,
    is_causal=0,
    scale=None,
    q_num_heads=None,
    kv_num_heads=None,
    softcap=0.0,
    softmax_precision=None,
    qk_matmul_output_mode=0,
    left_window_size=-1,
    right_window_size=-1,
):
    q = split_heads(Q, q_num_heads) if Q.ndim == 3 else Q
    k = append_to_past(past_key, split_heads(K, kv_num_heads) if K.ndim == 3 else K)
    v = append_to_past(past_value, split_heads(V, kv_num_heads) if V.ndim == 3 else V)
    count = k.shape[2]
    raw = attention_scores(widen(q), widen(k), scale)
    capped = soft_cap(raw, softcap)

    offset = (
        past_key.shape[2] if past_key else lengths and vector_on_axis(lengths, 0, 4) - q.shape[2]
    )
    positions = add_given(query_positions(q), offset)
    allowed = keys_in_window(
        positions, count, left_window_size, 0 if is_causal else right_window_size
    )
    if lengths:
        allowed = and_given(allowed, key_positions(count) < vector_on_axis(lengths, 0, 4))
    bias = mask and (mask_to_bias(mask, raw) if mask.dtype == bool else as_tensor(mask, raw))
    if bias and (lengths or provably(bias.shape[-1] < count)):
        bias = Pad(bias, [0, count - bias.shape[-1]], -inf, [-1])
    bias = add_given(bias, mask_to_bias(allowed, raw))
    biased = add_given(capped, bias)

    p = as_tensor(R.nn.softmax(widen(as_tensor(biased, softmax_precision or biased))), raw)
    sees_no_key = (mask or lengths or left_window_size >= 0) and R.max(bias, [-1], True) == -inf
    y = as_tensor(weigh_values(p, as_tensor(v, p)), Q)
    if sees_no_key:
        y = R.where(sees_no_key, 0, y)
        p = R.where(sees_no_key, 0, p)
    shown = [raw, capped, biased, p][option_index(qk_matmul_output_mode, 0, 1, 2, 3)]
    return [merge_heads(y) if Q.ndim == 3 else y, k, v, as_tensor(shown, Q)]


@operator(1, "ai.onnx.preview")
def FlexAttention(Q, K, V, *, scale=None, score_mod=None, prob_mod=None, softmax_precision=None):
    scores = attention_scores(widen(Q), widen(K), scale)
    scores = as_tensor(scores, softmax_precision or scores)
    p = R.nn.softmax(run_graph(score_mod, scores)[0] if score_mod else scores)
    p = widen(run_graph(prob_mod, p)[0] if prob_mod else p)
    return as_tensor(weigh_values(p, as_tensor(V, p)), Q)


def rotate_features(x, cos, sin, interleaved):
    """`cos` and `sin` are [batch, position, half of the rotated features]."""
    half = cos.shape[2]
    cos = Unsqueeze(cos, [1])
    sin = Unsqueeze(sin, [1])
    step, second, axis = [2, 1, 4] if interleaved else [1, half, 3]
    a = slice_axis(x, 3, 0, half, step)
    b = slice_axis(x, 3, second, half, step)
    pairs = Concat(
        Unsqueeze(a * cos - b * sin, [axis]), Unsqueeze(a * sin + b * cos, [axis]), axis=axis
    )
    return Concat(merge_last_axes(pairs), slice_axis(x, 3, 2 * half, x.shape[3] - 2 * half), axis=3)


@operator(23)
def RotaryEmbedding(
    X, cos, sin, positions=None, *, interleaved=0, num_heads=None, rotary_embedding_dim=0
):
    x = split_heads(X, num_heads) if X.ndim == 3 else X
    half = (rotary_embedding_dim or x.shape[3]) // 2
    cos, sin = [
        slice_axis(R.take(table, positions, 0, "raise") if positions else table, -1, 0, half)
        for table in [cos, sin]
    ]
    y = rotate_features(x, cos, sin, interleaved)
    return merge_heads(y) if X.ndim == 3 else y


@operator(29)
def GroupedMatMul(X, weights, groups, bias=None, *, transB=0):
    w = R.take(widen(weights), groups, 0, "raise")
    y = Squeeze(Unsqueeze(widen(X), [1, 2]) @ transpose_if(w, transB), [2])
    if bias:
        y = y + R.take(widen(bias), groups, 0, "raise")
    return as_tensor(y, X)
