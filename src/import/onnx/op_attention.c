// Attention and rotary embeddings. Inside, tensors are [batch, head, position, feature].
#include "import/onnx/import.h"

static const OnnxOp rows[] = {
    {"split_heads", 0, "x, heads",
     "b, n, features = x.shape;"
     "permute_dims(reshape(x, [b, n, heads, features // heads]), [0, 2, 1, 3])"},
    {"merge_heads", 0, "x",
     "b, heads, n, size = x.shape; reshape(permute_dims(x, [0, 2, 1, 3]), [b, n, heads * size])"},
    {"repeat_heads", 0, "x, heads",
     "b, few, n, size = x.shape; check(heads % few == 0, 'the numbers of heads do not divide');"
     "x if surely(few == heads) else "
     "reshape(broadcast_to(reshape(x, [b, few, 1, n, size]), [b, few, heads // few, n, size]),"
     "        [b, heads, n, size])"},
    {"appended", 0, "past=None, x", "Concat(past, x, axis=2) if past else x"},
    {"scores_of", 0, "q, k, scale=None",
     "(q @ transposed(repeat_heads(k, q.shape[1]))) * (scale or 1 / root(q.shape[3]))"},
    {"capped", 0, "x, cap", "cap * tanh(x / cap) if cap > 0 else x"},
    {"mixed", 0, "p, v", "p @ repeat_heads(v, p.shape[1])"},
    {"as_bias", 0, "allowed=None, like, penalty=None",
     "allowed and where(allowed, tensor(0, like), -inf if penalty == None else penalty)"},
    // The keys, of `count`, that lie within a window around each query. -1 leaves a side open.
    {"in_window", 0, "positions, count, left, right",
     "keys = along(iota(count), 3, 4);"
     "(keys >= positions - left if left >= 0 else None) & "
     "    (keys <= positions + right if right >= 0 else None)"},
    {"query_positions", 0, "q", "along(iota(q.shape[2]), 2, 4)"},

    {"Attention", 23,
     "Q, K, V, mask=None, past_key=None, past_value=None, lengths=None; is_causal=0, scale=None, "
     "q_num_heads=None, kv_num_heads=None, softcap=0.0, softmax_precision=None, "
     "qk_matmul_output_mode=0, left_window_size=-1, right_window_size=-1",
     "q = split_heads(Q, q_num_heads) if Q.ndim == 3 else Q;"
     "k = appended(past_key, split_heads(K, kv_num_heads) if K.ndim == 3 else K);"
     "v = appended(past_value, split_heads(V, kv_num_heads) if V.ndim == 3 else V);"
     "count = k.shape[2]; raw = scores_of(widen(q), widen(k), scale); soft = capped(raw, softcap);"
     "offset = past_key.shape[2] if past_key else lengths and along(lengths, 0, 4) - q.shape[2];"
     "allowed = in_window(query_positions(q) + offset, count, left_window_size,"
     "                    0 if is_causal else right_window_size) & "
     "          (lengths and along(iota(count), 3, 4) < along(lengths, 0, 4));"
     "given = mask and (as_bias(mask, raw) if mask.dtype == bool else tensor(mask, raw));"
     "given = given and (Pad(given, [0, count - given.shape[-1]], -inf, [-1]) "
     "                   if lengths or surely(given.shape[-1] < count) else given);"
     "bias = given + as_bias(allowed, raw); biased = soft + bias;"
     "p = tensor(nn.softmax(widen(tensor(biased, softmax_precision or biased))), raw);"
     "blind = (mask or lengths or left_window_size >= 0) and max(bias, [-1], True) == -inf;"
     "y = tensor(mixed(p, tensor(v, p)), Q); y = where(blind, 0, y) if blind else y;"
     "shown = [raw, soft, biased, where(blind, 0, p) if blind else p];"
     "[merge_heads(y) if Q.ndim == 3 else y, k, v,"
     " tensor(shown[choice(qk_matmul_output_mode, 0, 1, 2, 3)], Q)]"},
    {"ai.onnx.preview.FlexAttention", 1,
     "Q, K, V; scale=None, score_mod=None, prob_mod=None, softmax_precision=None",
     "s = scores_of(widen(Q), widen(K), scale); s = tensor(s, softmax_precision or s);"
     "p = nn.softmax(graph(score_mod, s)[0] if score_mod else s);"
     "p = widen(graph(prob_mod, p)[0] if prob_mod else p);"
     "tensor(mixed(p, tensor(V, p)), Q)"},

    // `cos` and `sin` are [batch, position, half of the rotated features].
    {"rotated", 0, "x, cos, sin, interleaved",
     "half = cos.shape[2]; c = Unsqueeze(cos, [1]); s = Unsqueeze(sin, [1]);"
     "step = 2 if interleaved else 1;"
     "a = cut(x, 3, 0, half, step); b = cut(x, 3, 1 if interleaved else half, half, step);"
     "axis = 4 if interleaved else 3;"
     "pairs = Concat(Unsqueeze(a * c - b * s, [axis]), Unsqueeze(a * s + b * c, [axis]), "
     "    axis=axis);"
     "Concat(ungrouped(pairs), cut(x, 3, 2 * half, x.shape[3] - 2 * half), axis=3)"},
    {"RotaryEmbedding", 23,
     "X, cos, sin, positions=None; interleaved=0, num_heads=None, rotary_embedding_dim=0",
     "x = split_heads(X, num_heads) if X.ndim == 3 else X;"
     "half = (rotary_embedding_dim or x.shape[3]) // 2;"
     "cos, sin = each(cut(take(t, positions, 0, 'raise') if positions else t, -1, 0, half), "
     "    t=[cos, sin]);"
     "y = rotated(x, cos, sin, interleaved); merge_heads(y) if X.ndim == 3 else y"},
    {"GroupedMatMul", 29, "X, weights, groups, bias=None; transB=0",
     "w = take(widen(weights), groups, 0, 'raise');"
     "y = Squeeze(Unsqueeze(widen(X), [1, 2]) @ (transposed(w) if transB else w), [2]);"
     "tensor(y + (bias and take(widen(bias), groups, 0, 'raise')), X)"},
};
ONNX_FAMILY(attention, rows);
