"""Fourier transforms, windows and random numbers."""


def cosine_window(size, periodic, dtype, a0, a1, a2):
    n = as_dim(integer(size))
    angle = arange(n, float64) * (2 * pi) / (n if periodic else n - 1)
    y = a0 - a1 * R.cos(angle)
    return as_tensor(y + a2 * R.cos(2 * angle) if a2 else y, dtype)


@operator(17)
def HannWindow(size, *, periodic=1, output_datatype=1):
    return cosine_window(size, periodic, output_datatype, 0.5, 0.5, 0)


@operator(17)
def BlackmanWindow(size, *, periodic=1, output_datatype=1):
    return cosine_window(size, periodic, output_datatype, 0.42, 0.5, 0.08)


@operator(17)
def HammingWindow(size, *, periodic=1, output_datatype=1):
    return cosine_window(size, periodic, output_datatype, 25 / 46, 21 / 46, 0)


@operator(29)
def HammingWindow(size, *, periodic=1, output_datatype=1, alpha=0.54, beta=0.46):
    return cosine_window(size, periodic, output_datatype, alpha, beta, 0)


@operator(17)
def DFT(X, length=None, *, axis=1, inverse=0, onesided=0):
    return DFT(X, length, axis, inverse=inverse, onesided=onesided)


@operator(20)
def DFT(X, length=None, axis=-2, *, inverse=0, onesided=0):
    """The last axis holds real and imaginary parts."""
    at = axis_of(axis, X.ndim)
    signal = X.shape[:-1]
    positions = range(X.ndim - 1)
    given = lookup(at, positions, signal, 1)
    to_real = inverse and onesided
    n = as_dim(integer(length) if length else 2 * (given - 1) if to_real else given)
    used, made = as_dims(
        [min(given, n // 2 + 1 if to_real else n), n // 2 + 1 if onesided and not inverse else n]
    )
    channels = X.shape[-1]
    assert channels == 1 or channels == 2, "the last axis must have length 1 or 2"
    x = collapse_around(widen(X), at)
    x = R.reshape(
        x, x.shape[:2] + [prod([d if i > at else 1 for d, i in zip(signal, positions)]), channels]
    )
    x = move_axis(slice_axis(x, 1, 0, used), 1, 2)
    rows = R.reshape(x, [x.shape[0] * x.shape[1], used, channels])
    kept = 1 if to_real else 2
    if to_real:  # half of a real signal's spectrum stands for its mirror image too
        j = vector_on_axis(arange(used), 1, 3)
        rows = rows * R.where((j == 0) | (2 * j == n), as_tensor(1, rows), 2)
    y = fourier_transform(rows, n, made, kept, 1 if inverse else -1)
    y = move_axis(R.reshape(y / n if inverse else y, x.shape[:2] + [made, kept]), 2, 1)
    return as_tensor(R.reshape(y, with_item(signal, at, made) + [kept]), X)


def fourier_transform(x, n, made, kept, sign):
    """Takes x[rows, samples, parts], padded to `n` samples, to y[rows, made, kept]."""
    rows = x.shape[0]
    size = power_of_two_from(n)
    entries = prod(x.shape[1:]) * made * kept
    # A product runs at many times the rate of a fast transform, and any other length takes two.
    if is_static([n, entries]) and entries <= (0x8000 if size == n else 0x80000):
        matrix = fourier_matrix(n, x.shape[1], x.shape[2], made, kept, sign)
        return R.reshape(merge_last_axes(x) @ as_tensor(matrix, x), [rows, made, kept])
    if is_static(n):
        y = fft(x, n, sign) if size == n else chirp_transform(x, n, sign)
    else:
        # All the rows go one way, and the other way has none, of no length.
        fits = as_dim(1 if size == n else 0)
        direct, other = as_dims([rows * fits, rows - rows * fits])
        first = fft(slice_axis(x, 0, 0, direct), as_dim(n * fits), sign)
        second = chirp_transform(slice_axis(x, 0, 0, other), as_dim(n - n * fits), sign)
        y = Concat(with_samples(first, made), with_samples(second, made), axis=0)
    return slice_axis(slice_axis(slice_axis(y, 0, 0, rows), 1, 0, made), 2, 0, kept)


def power_of_two_from(n):
    """The least that is not below `n`."""
    powers = [power_of_two(i) for i in range(48)]
    if is_static(n):
        return [p for p in powers if p >= n][0]
    powers = as_tensor(powers)
    return as_dim(integer(R.min(R.where(powers >= n, powers, power_of_two(48)))))


def with_samples(x, n):
    """Cut, or padded with zeros."""
    return R.relaxc.place(x, [0, 0, 0], with_item(x.shape, 1, n), as_tensor(0, x))


def unit_roots(turns, n, sign, like):
    """exp(sign * 2 pi i * turns / n), with the two parts along a new last axis."""
    angle = as_tensor(R.astype(turns % n, float64) * (sign * 2 * pi) / n, like)
    angle = R.reshape(angle, angle.shape + [1])
    return Concat(R.cos(angle), R.sin(angle), axis=-1)


def fourier_matrix(n, used, channels, made, kept, sign):
    """Takes `used` samples of `channels` parts to `made` results of `kept` parts."""
    turns = vector_on_axis(arange(used), 0, 3) * vector_on_axis(arange(made), 2, 3)
    cos, sin = split_equally(unit_roots(turns, n, sign, float64), 3, 2)
    matrix = Concat(Concat(cos, sin, axis=3), Concat(-sin, cos, axis=3), axis=1)
    matrix = slice_axis(slice_axis(matrix, 1, 0, channels), 3, 0, kept)
    return R.reshape(matrix, [used * channels, made * kept])


def fft(x, n, sign):
    return R.relaxc.fft(with_samples(x, n), unit_roots(arange(n // 2), n, sign, x))


def complex_product(x, w):
    if provably(x.shape[-1] == 1):
        return x * w
    a, b = split_equally(R.relaxc.place(x, [0, 0, 0], x.shape[:2] + [2], as_tensor(0, x)), -1, 2)
    c, d = split_equally(w, -1, 2)
    return Concat(a * c - b * d, a * d + b * c, axis=-1)


def chirp_transform(X, n, sign):
    """Bluestein's: j * k is (j^2 + k^2 - (k - j)^2) / 2, which makes the sum a convolution.

    It works in float64, since three transforms and their chirps would leave noise in exact zeros.
    """
    x = as_tensor(X, float64)
    size = power_of_two_from(2 * n - 1)

    def chirp(j, way):
        return Unsqueeze(unit_roots(j * j, max(2 * n, 1), way, x), [0])

    outer = chirp(arange(n), sign)
    at = arange(size)
    taps = fft(chirp(R.minimum(at, size - at), -sign), size, -1) / size
    spectrum = fft(complex_product(with_samples(x, n), outer), size, -1)
    y = with_samples(fft(complex_product(spectrum, taps), size, 1), n)
    return as_tensor(complex_product(y, outer), X)


@operator(17)
def STFT(X, frame_step, window=None, frame_length=None, *, onesided=1):
    x = X if X.ndim == 3 else Unsqueeze(X, [2])
    step, n = as_dims(
        [
            integer(frame_step),
            integer(frame_length) if frame_length else window.shape[0] if window else x.shape[1],
        ]
    )
    at = vector_on_axis(arange((x.shape[1] - n) // step + 1) * step, 0, 2) + arange(n)
    frames = multiply_given(R.take(x, at, 1, "raise"), vector_on_axis(window, 2, 4))
    return DFT(frames, None, 2, onesided=onesided)


@operator(17)
def MelWeightMatrix(bins, length, rate, lowest_hz, highest_hz, *, output_datatype=1):
    bins, n = as_dims([integer(bins), integer(length)])
    low, high = [R.log(1 + as_tensor(f, float64) / 700) for f in [lowest_hz, highest_hz]]
    hertz = 700 * (R.exp(low + arange(bins + 2, float64) * (high - low) / (bins + 2)) - 1)
    edges = R.floor((n + 1) * hertz / as_tensor(rate, float64))
    left, peak, right = [slice_axis(edges, 0, i, bins) for i in range(3)]
    at = vector_on_axis(arange(n // 2 + 1, float64), 0, 2)
    slope = R.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    return as_tensor(
        R.where(at == peak, 1, R.where((at > left) & (at < right), slope, 0)), output_datatype
    )


def uniform(shape, seed):
    """Numbers from [0, 1), which are others each time that the model comes here."""
    return R.relaxc.uniform(shape, key=R.relaxc.next_key(seed_bits(seed)))


def standard_normal(shape, seed):
    """By the Box-Muller transform."""
    return R.sqrt(-2 * R.log(1 - uniform(shape, seed))) * R.cos(2 * pi * uniform(shape, seed))


@operator(1)
def RandomUniform(*, shape, dtype=1, seed=None, low=0.0, high=1.0):
    return as_tensor(uniform(shape, seed) * (high - low) + low, dtype)


@operator(1)
def RandomUniformLike(X, *, dtype=None, seed=None, low=0.0, high=1.0):
    shape = X.shape
    return as_tensor(uniform(shape, seed) * (high - low) + low, dtype or X)


@operator(1)
def RandomNormal(*, shape, dtype=1, seed=None, mean=0.0, scale=1.0):
    return as_tensor(standard_normal(shape, seed) * scale + mean, dtype)


@operator(1)
def RandomNormalLike(X, *, dtype=None, seed=None, mean=0.0, scale=1.0):
    shape = X.shape
    return as_tensor(standard_normal(shape, seed) * scale + mean, dtype or X)


@operator(15)
def Bernoulli(X, *, dtype=None, seed=None):
    return as_tensor(uniform(X.shape, seed) < to_float32(X), dtype or X)


@operator(7)
def Multinomial(X, *, dtype=6, sample_size=1, seed=None):
    bounds = Unsqueeze(R.cumsum(R.nn.softmax(to_float32(X)), 1), [1])
    passed = as_tensor(bounds <= uniform([X.shape[0], sample_size, 1], seed), dtype)
    return R.minimum(R.sum(passed, [2]), X.shape[1] - 1)


@operator(1)
def Dropout(X, *, ratio=0.5, is_test=0):
    """Before operator set 10 the mask has the data's type."""
    return [X, R.ones(X.shape, X.dtype)]


@operator(10)
def Dropout(X, ratio=0.5, training=False, *, seed=None):
    training = scalar(training)
    ratio = scalar(ratio)
    if not training or not (is_tensor(ratio) or ratio > 0):
        return [X, R.full(X.shape, True)]
    share = R.where(as_tensor(training, bool), to_float32(ratio), 0)
    kept = uniform(X.shape, seed) >= share
    return [R.where(kept, X / as_tensor(1 - share, X), 0), kept]
