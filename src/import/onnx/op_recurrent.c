// Recurrent layers: one product for the inputs of all steps, then a loop over the steps.
#include "import/onnx/import.h"

#define LAYER "X, W, R, B=None, lengths=None, h0=None"
#define OPTIONS                                                                    \
  "hidden_size=None, direction='forward', activations=None, activation_alpha=[], " \
  "activation_beta=[], clip=None, layout=0, output_sequence=0"

static const OnnxOp rows[] = {
    {"RNN", 1, LAYER "; " OPTIONS, "recurrent('rnn_cell', ['Tanh'], [h0])"},
    {"rnn_cell", 0, "x, h", "[activated(0, x + h @ weights(0, 1) + recurrent_bias(0, 1))]"},
    {"GRU", 1, LAYER "; linear_before_reset=0, " OPTIONS,
     "recurrent('gru_cell', ['Sigmoid', 'Tanh'], [h0])"},
    {"gru_cell", 0, "x, h",
     "gates = 3 if linear_before_reset else 2;"
     "xs = parts(x, 1, 3); hs = parts(h @ weights(0, gates) + recurrent_bias(0, gates), 1, gates);"
     "z = activated(0, xs[0] + hs[0]); r = activated(0, xs[1] + hs[1]);"
     "old = r * hs[2] if linear_before_reset else (r * h) @ weights(2, 1) + recurrent_bias(2, 1);"
     "[(1 - z) * activated(1, xs[2] + old) + z * h]"},
    {"LSTM", 1, LAYER ", c0=None, P=None; input_forget=0, " OPTIONS,
     "recurrent('lstm_cell', ['Sigmoid', 'Tanh', 'Tanh'], [h0, c0])"},
    {"lstm_cell", 0, "x, h, c",
     "i, o, f, g = parts(x + h @ weights(0, 4) + recurrent_bias(0, 4), 1, 4);"
     "pi, po, pf = parts(part(P, 0, way), 0, 3) if P else [None] * 3;"
     "i = activated(0, i + (P and pi * c));"
     "f = 1 - i if input_forget else activated(0, f + (P and pf * c));"
     "c = f * c + i * activated(1, g);"
     "[activated(0, o + (P and po * c)) * function_of(2, c), c]"},

    // These are called inside the loop, where the weights are still constants that can be packed.
    {"weights", 0, "first, count",
     "transposed(cut(part(R, 0, way), 0, first * hidden, count * hidden))"},
    {"recurrent_bias", 0, "first, count",
     "B and cut(part(B, 0, way), 0, R.shape[1] + first * hidden, count * hidden)"},
    {"activated", 0, "which, x",
     "function_of(which, x if clip == None else bounded(x, -clip, clip))"},
    // Each function that has parameters takes the next of activation_alpha and activation_beta.
    {"function_of", 0, "which, x",
     "at = way * len(defaults) + which; name = names[at];"
     "with_beta = ['Affine', 'ScaledTanh', 'HardSigmoid'];"
     "with_alpha = with_beta + ['LeakyRelu', 'ThresholdedRelu', 'Elu'];"
     "choice(name, *(with_alpha + ['Sigmoid', 'Tanh', 'Relu', 'Softsign', 'Softplus']));"
     "a = next_of(activation_alpha, with_alpha); b = next_of(activation_beta, with_beta);"
     "x * a + b if name == 'Affine' else a * tanh(x * b) if name == 'ScaledTanh' else "
     "name(x, alpha=a, beta=b) if among(name, with_beta) else "
     "name(x, alpha=a) if among(name, with_alpha) else name(x)"},
    {"next_of", 0, "values, takers",
     "(values[total(each(1 if among(n, takers) else 0, n=names[:at])):] + [None])[0]"},

    {"recurrent", 0, "cell, defaults, initial",
     "kind = choice(direction, 'forward', 'reverse', 'bidirectional');"
     "ways = 2 if kind == 2 else 1;"
     "names = activations or defaults * ways; hidden = R.shape[2];"
     "check(W.shape[0] == ways and R.shape[0] == ways, 'the weights do not match the direction');"
     "check(hidden_size == None or hidden_size == hidden, 'the weights do not match hidden_size');"
     "sequence = moved(X, layout, 0); count, batch, features = sequence.shape;"
     "runs = each(one_way(w, kind == 1 or w == 1), w=range(ways));"
     "y = stacked(len(initial), 1);"
     "[moved(y, 2, 0) if layout else y] + each(stacked(i, layout), i=range(len(initial)))"},
    {"stacked", 0, "which, axis", "Concat(*each(Unsqueeze(r[which], [axis]), r=runs), axis=axis)"},
    {"one_way", 0, "way, backward",
     "inputs = sequence @ transposed(part(W, 0, way)) + "
     "    (B and cut(part(B, 0, way), 0, 0, R.shape[1]));"
     "start = each(broadcast_to(part(s, layout, way) if s else tensor(0, X), [batch, hidden]), "
     "    s=initial);"
     "run = steps(one_step(count - 1 - t if backward else t, state), t=count, state=start);"
     "each(where(along(lengths, 0, 2) > 0, s, 0) if lengths else s, s=run[:-1]) + "
     "    [flip(run[-1], 0) if backward else run[-1]]"},
    // Beyond a sequence's length its state stands still and its output is zero.
    {"one_step", 0, "t, state",
     "next = cell(part(inputs, 0, t), *state); live = lengths and along(lengths, 0, 2) > t;"
     "each(where(live, n, s), n=next, s=state) + [where(live, next[0], 0)] if live else "
     "    next + next[:1]"},

    {"LinearAttention", 27,
     "query, key, value, past=None, decay=None, beta=None; q_num_heads, kv_num_heads, "
     "v_num_heads=0, scale=0.0, update_rule='gated_delta', chunk_size=64",
     "rule = choice(update_rule, 'linear', 'gated', 'delta', 'gated_delta');"
     "check((1 if decay else 0) + (2 if beta else 0) == rule, "
     "    'decay and beta do not match update_rule');"
     "heads = v_num_heads or kv_num_heads; b, count, unused = query.shape;"
     "q = split_heads(single(query), q_num_heads); q = repeat_heads(q, most(heads, q_num_heads));"
     "k = repeat_heads(split_heads(single(key), kv_num_heads), heads);"
     "v = split_heads(single(value), heads); size = k.shape[3];"
     "g = decay and exp(split_heads(single(decay), heads));"
     "rate = beta and split_heads(single(beta), beta.shape[2]);"
     "run = steps(linear_step(t, state[0]), t=count,"
     "            state=[single(past) or zeros([b, heads, size, v.shape[3]], float32)]);"
     "y = reshape(moved(run[1], 0, 1), [b, count, q.shape[1] * v.shape[3]]) * "
     "    (scale or 1 / root(size));"
     "[tensor(y, query), tensor(run[0], past or query)] + "
     "    each(tensor(moved(s, 0, 1), past or query), s=run[2:])"},
    {"linear_step", 0, "t, s",
     "kt = cut(k, 2, t, 1); u = cut(v, 2, t, 1); s = s * (g and transposed(cut(g, 2, t, 1)));"
     "u = cut(rate, 2, t, 1) * (u - kt @ s) if rate else u; s = s + transposed(kt) * u;"
     "[s, reshape(part(q, 2, t), [b, heads, q.shape[1] // heads, size]) @ s] + [s] * (outputs - "
     "2)"},
    {"CausalConvWithState", 27, "X, W, B=None, past=None; activation='none', dilation=1",
     "b, channels, count = X.shape; reach = (W.shape[2] - 1) * dilation;"
     "x = Concat(past or zeros([b, channels, reach], X.dtype), X, axis=2);"
     "y = X if surely(count == 0) else "
     "    Conv(widen(x), widen(W), widen(B), group=channels, dilations=[dilation]);"
     "[tensor(nn.silu(y) if choice(activation, 'none', 'silu', 'swish') else y, X),"
     " cut(x, 2, count, reach)]"},
};
ONNX_FAMILY(recurrent, rows);
