// Fourier transforms, windows and random numbers.
#include "import/onnx/import.h"

#define WINDOW "size; periodic=1, output_datatype=1"
#define RANDOM(name, attributes, definition)                                                \
  {name, 1, "; shape, dtype=1, seed=None, " attributes, "tensor(" definition ", dtype)"}, { \
    name "Like", 1, "X; dtype=None, seed=None, " attributes,                                \
        "shape = X.shape; tensor(" definition ", dtype or X)"                               \
  }

// Gives each random operator a stream of its own.
static Ref helper_stream(Use *u) {
  Ref seed = given(u, "seed");
  if (seed != NONE && !is_literal(seed)) fail(u->c, "the seed must be a number");
  const double value = seed == NONE ? (double)u->im->n_nodes + 0.5 : number_of(seed);
  if (!u->im->warned_of_random)
    warn(u->c, "random operators give the same numbers on every call, and in every step of a loop");
  u->im->warned_of_random = true;
  return i64(u->c, (int64_t)(hash_bytes(0, &value, sizeof value) >> 2));
}

static const OnnxOp rows[] = {
    {"cosine_window", 0, "a0, a1, a2",
     "n = named([integer(size)])[0];"
     "angle = iota(n, float64) * (2 * pi) / (n if periodic else n - 1);"
     "tensor(a0 - a1 * cos(angle) + (a2 * cos(2 * angle) if a2 else None), output_datatype)"},
    {"HannWindow", 17, WINDOW, "cosine_window(0.5, 0.5, 0)"},
    {"BlackmanWindow", 17, WINDOW, "cosine_window(0.42, 0.5, 0.08)"},
    {"HammingWindow", 17, WINDOW, "cosine_window(25 / 46, 21 / 46, 0)"},
    {"HammingWindow", 29, WINDOW ", alpha=0.54, beta=0.46", "cosine_window(alpha, beta, 0)"},

    {"DFT", 17, "X, length=None; axis=1, inverse=0, onesided=0",
     "DFT(X, length, axis, inverse=inverse, onesided=onesided)"},
    // A product with the matrix of the transform. The last axis holds real and imaginary parts.
    {"DFT", 20, "X, length=None, axis=-2; inverse=0, onesided=0",
     "at = axis_of(axis, X.ndim); signal = X.shape[:-1]; positions = range(X.ndim - 1);"
     "given = lookup(at, positions, signal, 1); to_real = inverse and onesided;"
     "n = named([integer(length) if length else 2 * (given - 1) if to_real else given])[0];"
     "used, made = named([least(given, n // 2 + 1 if to_real else n),"
     "                    n // 2 + 1 if onesided and not inverse else n]);"
     "channels = X.shape[-1];"
     "check(channels == 1 or channels == 2, 'the last axis must have length 1 or 2');"
     "x = around(widen(X), at);"
     "x = reshape(x, x.shape[:2] + [volume(each(d if i > at else 1, d=signal, i=positions)), "
     "    channels]);"
     "x = ungrouped(moved(cut(x, 1, 0, used), 1, 2));"
     "y = x @ tensor(fourier_matrix(), x); kept = 1 if to_real else 2;"
     "y = moved(reshape(y, y.shape[:2] + [made, kept]), 2, 1);"
     "tensor(reshape(y, replaced(signal, at, made) + [kept]), X)"},
    {"fourier_matrix", 0, "",
     "j = along(iota(used), 0, 4); turn = j * along(iota(made), 2, 4) % n;"
     "angle = astype(turn, float64) * (2 * pi if inverse else -2 * pi) / n;"
     "weight = where((j == 0) | (2 * j == n), tensor(1, float64), 2) if to_real else None;"
     "c = cos(angle) * weight; s = sin(angle) * weight;"
     "m = Concat(Concat(c, s, axis=3), Concat(-s, c, axis=3), axis=1);"
     "kept = 1 if to_real else 2; m = cut(cut(m, 1, 0, channels), 3, 0, kept);"
     "reshape(m / n if inverse else m, [used * channels, made * kept])"},
    {"STFT", 17, "X, frame_step, window=None, frame_length=None; onesided=1",
     "x = X if X.ndim == 3 else Unsqueeze(X, [2]);"
     "step, n = named([integer(frame_step), integer(frame_length) if frame_length else "
     "                 window.shape[0] if window else x.shape[1]]);"
     "at = along(iota((x.shape[1] - n) // step + 1) * step, 0, 2) + iota(n);"
     "DFT(take(x, at, 1, 'raise') * along(window, 2, 4), None, 2, onesided=onesided)"},
    {"MelWeightMatrix", 17, "bins, length, rate, lowest_hz, highest_hz; output_datatype=1",
     "bins, n = named([integer(bins), integer(length)]);"
     "low, high = each(log(1 + tensor(f, float64) / 700), f=[lowest_hz, highest_hz]);"
     "hertz = 700 * (exp(low + iota(bins + 2, float64) * (high - low) / (bins + 2)) - 1);"
     "edges = floor((n + 1) * hertz / tensor(rate, float64));"
     "left, peak, right = each(cut(edges, 0, i, bins), i=range(3));"
     "at = along(iota(n // 2 + 1, float64), 0, 2);"
     "slope = where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak));"
     "tensor(where(at == peak, 1, where((at > left) & (at < right), slope, 0)), output_datatype)"},

    {"stream", 0, "seed=None", .import = helper_stream},
    {"uniform", 0, "shape, offset=0", "relaxc.uniform(shape, stream(seed) + offset)"},
    RANDOM("RandomUniform", "low=0.0, high=1.0", "uniform(shape) * (high - low) + low"),
    RANDOM("RandomNormal", "mean=0.0, scale=1.0",
           "sqrt(-2 * log(1 - uniform(shape))) * cos(2 * pi * uniform(shape, 1)) * scale + mean"),
    {"Bernoulli", 15, "X; dtype=None, seed=None",
     "tensor(uniform(X.shape) < single(X), dtype or X)"},
    {"Multinomial", 7, "X; dtype=6, sample_size=1, seed=None",
     "bounds = Unsqueeze(cumsum(nn.softmax(single(X)), 1), [1]);"
     "passed = tensor(bounds <= uniform([X.shape[0], sample_size, 1]), dtype);"
     "minimum(sum(passed, [2]), X.shape[1] - 1)"},
    // Before operator set 10 the mask has the data's type.
    {"Dropout", 1, "X; ratio=0.5, is_test=0", "[X, ones(X.shape, X.dtype)]"},
    {"Dropout", 10, "X, ratio=0.5, training=False; seed=None",
     "training = scalar(training); ratio = scalar(ratio);"
     "dropped(where(tensor(training, bool), single(ratio), 0)) "
     "    if training and (is_tensor(ratio) or ratio > 0) else [X, full(X.shape, True)]"},
    {"dropped", 0, "share",
     "kept = uniform(X.shape) >= share; [where(kept, X / tensor(1 - share, X), 0), kept]"},
};
ONNX_FAMILY(signal, rows);
