// ONNX Runtime's own operators, as its optimizers and quantizers write them.
#include "import/onnx/import.h"

#define MS "com.microsoft."
#define QUANTIZED_X "X, x_scale, x_zero=None, y_scale, y_zero=None"
#define MASKING "num_heads, scale=None, mask_filter_value=-10000.0, unidirectional=0"

static const OnnxOp rows[] = {
    {MS "Gelu", 1, "X", "nn.gelu(X)"},
    {MS "BiasGelu", 1, "X, bias", "nn.gelu(X + bias)"},
    {MS "FastGelu", 1, "X, bias=None", "nn.gelu_tanh(X + bias)"},
    {MS "QuickGelu", 1, "X; alpha=1.702", "Swish(X, alpha=alpha)"},
    {MS "BiasSplitGelu", 1, "X, bias", "a, b = parts(X + bias, -1, 2); a * nn.gelu(b)"},
    {MS "BiasAdd", 1, "X, bias, skip", "X + bias + skip"},
    {MS "FusedMatMul", 1, "A, B; alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0",
     "a, b = each(turned(moved(x, 0, -2) if batch else x, last), x=[A, B],"
     "            batch=[transBatchA, transBatchB], last=[transA, transB]);"
     "(a @ b) * alpha"},

    {"fused_activation", 0, "x, a=None, b=None",
     "kind = choice(activation, None, 'Clip', 'HardSigmoid', 'LeakyRelu', 'Elu', 'ThresholdedRelu',"
     "              'Relu', 'Sigmoid', 'Tanh', 'Softplus', 'Softsign');"
     "x if kind == 0 else Clip(x, a, b) if kind == 1 else "
     "HardSigmoid(x, alpha=a, beta=b) if kind == 2 else "
     "activation(x, alpha=a) if kind <= 5 else activation(x)"},
    {MS "FusedGemm", 1,
     "A, B, C=None; alpha=1.0, beta=1.0, transA=0, transB=0, activation=None, "
     "activation_alpha=None, activation_beta=None",
     "fused_activation(Gemm(A, B, C, alpha=alpha, beta=beta, transA=transA, transB=transB),"
     "                 activation_alpha, activation_beta)"},
    {MS "FusedConv", 1,
     "X, W, B=None, Z=None; activation=None, activation_params=[], " CONV_ATTRIBUTES,
     "fused_activation(convolved(X, W) + along(B, 1, X.ndim) + Z, *activation_params)"},

    // ---- Normalization. ----
    {MS "SkipLayerNormalization", 1, "X, skip, gamma, beta=None, bias=None; epsilon=1e-12",
     "x = X + bias + skip; y = LayerNormalization(x, gamma, beta, epsilon=epsilon);"
     "y if outputs == 1 else "
     "[y, mean(single(x), [-1], True), rsqrt(variance(single(x), [-1], True) + epsilon), x]"},
    {MS "SkipSimplifiedLayerNormalization", 1, "X, skip, gamma, bias=None; epsilon=1e-12",
     "x = X + bias + skip; y = RMSNormalization(x, gamma, epsilon=epsilon);"
     "y if outputs == 1 else [y, zeros(x.shape[:-1] + [1], float32),"
     "                        rsqrt(mean(square(single(x)), [-1], True) + epsilon), x]"},
    {MS "EmbedLayerNormalization", 1,
     "ids, segments=None, words, positions, kinds=None, gamma, beta, mask=None, position_ids=None; "
     "epsilon=1e-12, mask_index_type=1",
     "b, n = ids.shape;"
     "x = Gather(words, ids) + Gather(positions, position_ids or iota(n)) + "
     "    (segments and Gather(kinds, segments));"
     "[LayerNormalization(x, gamma, beta, epsilon=epsilon),"
     " sum(astype(mask == 1, int32), [1]) if mask else zeros([b], int32), x]"},
    {MS "GroupNorm", 1, "X, gamma, beta; groups, activation, epsilon=1e-05, channels_last=1",
     "y = GroupNormalization(moved(X, -1, 1) if channels_last else X, tensor(gamma, X),"
     "                       tensor(beta, X), num_groups=groups, epsilon=epsilon);"
     "y = nn.silu(y) if activation else y; moved(y, 1, -1) if channels_last else y"},

    // ---- Attention. ----
    // A vector holds each sequence's end, and perhaps then each one's start.
    {"unpadded", 0, "mask=None, b, count",
     "keys = along(iota(count), 3, 4);"
     "mask and (Unsqueeze(mask, [1, 2] if mask.ndim == 2 else [1]) > 0 if mask.ndim > 1 else "
     "          (keys < along(tensor(cut(mask, 0, 0, b)), 0, 4)) & "
     "          (keys >= along(tensor(cut(mask, 0, b, b)), 0, 4) "
     "           if surely(mask.shape[0] == 2 * b) else None))"},
    {"attended", 0, "q, k, v, mask=None, extra=None, offset",
     "count = k.shape[2]; s = scores_of(widen(q), widen(k), scale);"
     "causal = in_window(query_positions(q) + offset, count, -1, 0) if unidirectional else None;"
     "s = s + (widen(extra) + as_bias(unpadded(mask, q.shape[0], count), s, mask_filter_value) + "
     "         as_bias(causal, s));"
     "[merge_heads(tensor(mixed(nn.softmax(s), widen(v)), q)), tensor(s, q)]"},
    {"self_attended", 0, "qkv, mask=None, past=None, extra=None",
     "check(not do_rotary and not past_present_share_buffer,"
     "      'do_rotary and past_present_share_buffer are not supported');"
     "q, k, v = each(split_heads(x, num_heads), x=qkv);"
     "k = appended(past and part(past, 0, 0), k); v = appended(past and part(past, 0, 1), v);"
     "y = attended(q, k, v, mask, extra, past.shape[3] if past else 0)[0];"
     "y if outputs == 1 else [y, stack([k, v])]"},
    {MS "Attention", 1,
     "X, W, bias=None, mask=None, past=None, extra=None; qkv_hidden_sizes=None, do_rotary=0, "
     "rotary_embedding_dim=0, past_present_share_buffer=0, " MASKING,
     "sizes = qkv_hidden_sizes or [W.shape[1] // 3] * 3; x = X @ W + bias;"
     "self_attended(each(cut(x, 2, total(sizes[:i]), sizes[i]), i=range(3)), mask, past, extra)"},
    {MS "QAttention", 1,
     "X, W, bias, x_scale, w_scale, mask=None, x_zero=None, w_zero=None, past=None; do_rotary=0, "
     "past_present_share_buffer=0, " MASKING,
     "x = com.microsoft.MatMulIntegerToFloat(X, W, x_scale, w_scale, x_zero, w_zero, bias);"
     "self_attended(parts(x, 2, 3), mask, past)"},
    {MS "MultiHeadAttention", 1,
     "Q, K=None, V=None, bias=None, mask=None, extra=None, past_key=None, "
     "past_value=None; " MASKING,
     "given = [Q, K, V] if V else [Q] + unpacked(K, 2) if K else unpacked(Q, 3);"
     "size = given[0].shape[2];"
     "q, k, v = each(x if x.ndim == 4 else "
     "               split_heads(x + (bias and cut(bias, 0, i * size, x.shape[2])), num_heads),"
     "               x=given, i=range(3));"
     "k = appended(past_key, k); v = appended(past_value, v);"
     "y, s = attended(q, k, v, mask, extra, past_key.shape[2] if past_key else 0); [y, k, v, s]"},
    {"unpacked", 0, "x, count", "each(ungrouped(part(x, 3, i)), i=range(count))"},
    {"rotated_by_table", 0, "x, cos, sin, positions, interleaved",
     "rotated(x, Gather(cos, positions), Gather(sin, positions), interleaved)"},
    {MS "RotaryEmbedding", 1,
     "X, positions, cos, sin; interleaved=0, num_heads=0, rotary_embedding_dim=0, scale=1.0",
     "x = split_heads(X, num_heads or X.shape[2] // (2 * cos.shape[1])) if X.ndim == 3 else X;"
     "half = (rotary_embedding_dim or x.shape[3]) // 2;"
     "at = positions if positions.ndim == 2 else reshape(positions, [1, 1]) + iota(x.shape[2]);"
     "y = rotated_by_table(x, cut(cos, 1, 0, half), cut(sin, 1, 0, half), at, interleaved);"
     "merge_heads(y) if X.ndim == 3 else y"},
    // The caches may be longer than what they hold, which `lasts` tells for each sequence.
    {MS "GroupQueryAttention", 1,
     "Q, K=None, V=None, past_key=None, past_value=None, lasts, length, cos=None, sin=None, "
     "position_ids=None, extra=None, sink=None; num_heads, kv_num_heads, scale=None, softcap=0.0, "
     "local_window_size=-1, do_rotary=0, rotary_interleaved=0, smooth_softmax=0",
     "counts = [num_heads, kv_num_heads, kv_num_heads];"
     "packed = not K and split_heads(Q, total(counts));"
     "q, k, v = each(cut(packed, 1, total(counts[:i]), counts[i]) if packed else "
     "               split_heads(x, counts[i]), x=[Q, K, V], i=range(3));"
     "b, heads, n, size = q.shape; used = along(tensor(lasts), 0, 4) + 1;"
     "count = named([most(integer(length), past_key.shape[2] if past_key else 0)])[0];"
     "before = where(tensor(reshape(length, [])) == n, 0, used - n);"
     "at = before + query_positions(q);"
     "q, k = each(rotated_by_table(x, cos, sin, position_ids or reshape(at, [b, n]), "
     "    rotary_interleaved) if do_rotary else x, x=[q, k]);"
     "k = cached(past_key, k); v = cached(past_value, v);"
     "s = capped(scores_of(widen(q), widen(k), scale), softcap);"
     "allowed = in_window(at, count, local_window_size - 1, 0) & (along(iota(count), 3, 4) < used);"
     "s = s + (extra and Pad(widen(extra), [0, count - extra.shape[3]], 0, [3])) + "
     "    as_bias(allowed, s);"
     "rest = along(widen(sink), 1, 4) or smooth_softmax == 1 and tensor(0, s);"
     "p = cut(nn.softmax(Concat(s, broadcast_to(rest, [b, heads, n, 1]), axis=3)), 3, 0, count) "
     "    if rest else nn.softmax(s);"
     "y = where(max(allowed, [3], True), mixed(p, widen(v)), 0);"
     "[merge_heads(tensor(y, Q)), k, v]"},
    {"cached", 0, "past=None, x",
     "slot = along(iota(count), 2, 4) - before; dims = replaced(x.shape, 2, count);"
     "new = gather_elements(x, broadcast_to(bounded(slot, 0, n - 1), dims), 2);"
     "old = Pad(past, [0, count - past.shape[2]], 0, [2]) if past else 0;"
     "where(slot < 0, old, where(slot < n, new, 0))"},

    // ---- Quantized operators. ----
    {MS "QuantizeLinear", 1, "X, scale, zero=None; axis=1",
     "QuantizeLinear(X, scale, zero, axis=axis)"},
    {MS "DequantizeLinear", 1, "X, scale, zero=None; axis=1",
     "DequantizeLinear(X, scale, zero, axis=axis)"},
    {MS "MatMulIntegerToFloat", 1, "A, B, a_scale, b_scale, a_zero=None, b_zero=None, bias=None",
     "y = single(MatMulInteger(A, B, a_zero, b_zero)) * "
     "    (single(per_row(a_scale)) * single(b_scale));"
     "tensor(y, a_scale) + bias"},
    {MS "DynamicQuantizeMatMul", 1, "A, B, b_scale, b_zero=None, bias=None",
     "a, a_scale, a_zero = dynamically_quantized(A);"
     "com.microsoft.MatMulIntegerToFloat(a, B, a_scale, b_scale, a_zero, b_zero, bias)"},
    // Weights are dequantized, and the activations stay in floating point.
    {MS "DynamicQuantizeLSTM", 1,
     "X, W, R, B=None, lengths=None, h0=None, c0=None, P=None, w_scale, w_zero, r_scale, r_zero; "
     "hidden_size=None, direction='forward', activations=None, activation_alpha=[], "
     "activation_beta=[], clip=None, input_forget=0",
     "W, R = each(transposed((single(w) - single(per_way(z))) * per_way(s)), w=[W, R], "
     "    s=[w_scale, r_scale], z=[w_zero, r_zero]);"
     "layout = 0; recurrent('lstm_cell', ['Sigmoid', 'Tanh', 'Tanh'], [h0, c0])"},
    {"per_way", 0, "p", "Reshape(p, [p.shape[0], 1, -1])"},
    {MS "QGemm", 1,
     "A, a_scale, a_zero, B, b_scale, b_zero, C=None, y_scale=None, y_zero=None; alpha=1.0, "
     "transA=0, transB=0",
     "y = single(MatMulInteger(turned(A, transA), turned(B, transB), a_zero, b_zero) + C);"
     "factor = alpha * a_scale * b_scale;"
     "requantized(y * (factor / y_scale), y_zero) if y_scale else y * factor"},
    {MS "MatMulNBits", 1,
     "A, B, scales, zeros=None, groups=None, bias=None; K, N, block_size, bits=4, accuracy_level=0",
     "choice(bits, 2, 4, 8); check(not groups, 'g_idx is not supported');"
     "blocks = ceiling(K, block_size);"
     "codes = reshape(fields(B, bits, 8 // bits), [N, blocks, block_size]);"
     "zero = single(cut(block_values(zeros), 1, 0, blocks)) if zeros else two_to(bits - 1);"
     "w = (single(codes) - (Unsqueeze(zero, [2]) if zeros else zero)) * "
     "    reshape(single(scales), [N, blocks, 1]);"
     "A @ transposed(tensor(cut(ungrouped(w), 1, 0, K), A)) + bias"},
    // Each code, high half of a byte first, picks one of the levels of FP4 or of NormalFloat4.
    {MS "MatMulBnb4", 1, "A, B, scales; K, N, block_size, quant_type, transB=1, training_mode=0",
     "levels = tensor(normal_levels() if choice(quant_type, 0, 1) else float_levels(), float32);"
     "codes = flatten(flip(fields(Unsqueeze(B, [-1]), 4, 2), -1));"
     "w = take(levels, tensor(grouped(codes, block_size)), 0, 'clip') * "
     "    along(single(scales), 0, 2);"
     "A @ turned(tensor(reshape(cut(flatten(w), 0, 0, N * K), [N, K]), A), transB)"},
    {"float_levels", 0, "",
     "sizes = each(n / 12, n=[0, 0.0625, 8, 12, 4, 6, 2, 3]); sizes + each(-x, x=sizes)"},
    {"normal_levels", 0, "",
     "[-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,"
     " 0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1]"},
    {"block_values", 0, "x",
     "x = Reshape(x, [N, -1]); x if is_float(x) else fields(x, bits, 8 // bits)"},
    {MS "GatherBlockQuantized", 1,
     "data, indices, scales, zeros=None; gather_axis=0, quantize_axis=1, block_size=128, bits=4",
     "packed = data.dtype == uint8; along_axis = axis_of(quantize_axis, data.ndim);"
     "check(axis_of(gather_axis, data.ndim) != along_axis, "
     "    'gather_axis must differ from quantize_axis');"
     "later = along_axis > axis_of(gather_axis, data.ndim);"
     "axis = along_axis + (indices.ndim - 1 if later else 0);"
     "x, scale, zero = each(t and Gather(t, indices, axis=gather_axis), t=[data, scales, zeros]);"
     "x, zero = each(t and fields(t, bits, 8 // bits) if packed else t, t=[x, zero]);"
     "x = single(x) - (two_to(bits - 1) if packed and not zero else 0);"
     "DequantizeLinear(x, scale, zero and cut(zero, axis, 0, scale.shape[axis]), axis=axis,"
     "                 block_size=block_size)"},
    // These work in floating point, between a dequantization and a quantization.
    {"real_x", 0, "", "DequantizeLinear(X, x_scale, x_zero)"},
    {"quantized_y", 0, "y", "QuantizeLinear(y, y_scale, y_zero, output_dtype=X.dtype)"},
    {"pooled_y", 0, "pool",
     "x = moved(real_x(), -1, 1) if channels_last else real_x(); y = pool(x);"
     "quantized_y(moved(y, 1, -1) if channels_last else y)"},
    {"window_average", 0, "x", "averaged(x, count_include_pad)"},
    {MS "QLinearAdd", 1, "X, x_scale, x_zero=None, B, b_scale, b_zero=None, y_scale, y_zero=None",
     "quantized_y(real_x() + DequantizeLinear(B, b_scale, b_zero))"},
    {MS "QLinearMul", 1, "X, x_scale, x_zero=None, B, b_scale, b_zero=None, y_scale, y_zero=None",
     "quantized_y(real_x() * DequantizeLinear(B, b_scale, b_zero))"},
    {MS "QLinearWhere", 1, "condition, X, x_scale, x_zero, B, b_scale, b_zero, y_scale, y_zero",
     "quantized_y(where(condition, real_x(), DequantizeLinear(B, b_scale, b_zero)))"},
    {MS "QLinearSigmoid", 1, QUANTIZED_X, "quantized_y(sigmoid(real_x()))"},
    {MS "QLinearLeakyRelu", 1, QUANTIZED_X "; alpha=0.01",
     "quantized_y(nn.leakyrelu(real_x(), alpha))"},
    {MS "QLinearSoftmax", 1, QUANTIZED_X "; opset, axis=-1",
     "y = nn.softmax(real_x(), axis) if opset >= 13 else nn.softmax(Flatten(real_x(), axis=axis));"
     "quantized_y(reshape(y, X.shape))"},
    {MS "QLinearGlobalAveragePool", 1, QUANTIZED_X "; channels_last=0",
     "pooled_y('GlobalAveragePool')"},
    {MS "QLinearAveragePool", 1,
     QUANTIZED_X
     "; channels_last=0, kernel_shape, ceil_mode=0, count_include_pad=0, " WINDOW_ATTRIBUTES,
     "pooled_y('window_average')"},
    {MS "QLinearConcat", 1, "y_scale, y_zero, *inputs; axis",
     "xs = each(DequantizeLinear(*inputs[3 * i:3 * i + 3]), i=range(len(inputs) // 3));"
     "QuantizeLinear(Concat(*xs, axis=axis), y_scale, y_zero)"},
};
ONNX_FAMILY(microsoft, rows);
