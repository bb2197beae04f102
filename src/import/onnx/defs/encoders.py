"""The operators of ai.onnx.ml that prepare features and name results.

The builtins are in ../language/builtins_edge.c.
"""


@builtin
def strings(items):
    """A vector of the codes that stand for these strings."""


@builtin
def is_text(x):
    """Whether a tensor holds the codes of strings."""


@builtin
def map_dtypes(x):
    """The types of the keys and of the values of an input that is a map."""


@builtin
def as_maps(x, keys):
    """`x`, marked so that a session gives each of its rows as a map with these keys."""


# ---- Tables.


def list_of_labels(numbers, texts):
    assert numbers or texts, "a list of integers or of strings must be given"
    return strings(texts) if texts else as_tensor(numbers)


def exact_key(x):
    """Integers that are equal where the elements are. One NaN equals another."""
    if not is_float(x):
        return as_tensor(x)
    bits = R.relaxc.bitcast(as_tensor(x, float64), int64)
    return R.where(R.isnan(x), -1, R.where(x == 0, 0, bits))


def find(x, keys):
    """Whether each element is among the keys, and if so where it first is."""
    assert is_text(x) == is_text(keys), "strings cannot be compared with numbers"
    x = exact_key(x)
    keys = exact_key(keys)
    order = R.argsort(keys, 0, False, int64)
    ordered = R.take(keys, order, 0, "clip")
    at = R.bucketize(x, ordered)
    return [R.take(ordered, at, 0, "clip") == x, R.take(order, at, 0, "clip")]


def translate(x, keys, values, default):
    assert keys.shape == values.shape, "the keys and the values differ in number"
    found, at = find(x, keys)
    return R.where(found, R.take(values, at, 0, "clip"), R.reshape(as_tensor(default, values), []))


@operator(1, "ai.onnx.ml")
def CategoryMapper(X, *, cats_strings, cats_int64s, default_string="_Unused", default_int64=-1):
    """Of equal keys, the last counts."""
    texts, numbers = [R.flip(x, 0) for x in [strings(cats_strings), as_tensor(cats_int64s)]]
    if is_text(X):
        return translate(X, texts, numbers, default_int64)
    return translate(X, numbers, texts, strings([default_string]))


@operator(1, "ai.onnx.ml")
def LabelEncoder(X, *, classes_strings, **defaults):
    positions = range(len(classes_strings))
    return ai.onnx.ml.CategoryMapper(
        X, cats_strings=classes_strings, cats_int64s=positions, **defaults
    )


@operator(2, "ai.onnx.ml")
def LabelEncoder(
    X,
    *,
    keys_tensor=None,
    keys_floats=None,
    keys_int64s=None,
    keys_strings=None,
    values_tensor=None,
    values_floats=None,
    values_int64s=None,
    values_strings=None,
    default_tensor=None,
    default_float=-0.0,
    default_int64=-1,
    default_string="_Unused",
):
    def column(tensor, floats, numbers, texts):
        return tensor or (to_float32(floats) if floats else list_of_labels(numbers, texts))

    keys = column(keys_tensor, keys_floats, keys_int64s, keys_strings)
    values = column(values_tensor, values_floats, values_int64s, values_strings)
    default = default_float if is_float(values) else default_int64
    default = default_tensor or (strings([default_string]) if is_text(values) else default)
    return translate(X, keys, values, default)


@operator(1, "ai.onnx.ml")
def OneHotEncoder(X, *, cats_int64s=None, cats_strings=None, zeros=1):
    categories = list_of_labels(cats_int64s, cats_strings)
    columns = arange(categories.shape[0], int32)
    x = X if is_text(X) else as_tensor(X)
    column = translate(x, R.flip(categories, 0), R.flip(columns, 0), -1)
    if not zeros:
        assert integer(R.sum(as_tensor(column < 0))) == 0, (
            "a value is in no category, and 'zeros' is 0"
        )
    return R.where(Unsqueeze(column, [X.ndim]) == columns, to_float32(1), 0)


# ---- Numbers.


@operator(1, "ai.onnx.ml")
def ArrayFeatureExtractor(X, Y):
    """A vector gives one row."""
    y = R.take(X, R.flatten(Y), X.ndim - 1, "raise")
    return Unsqueeze(y, [0]) if X.ndim == 1 else y


@operator(1, "ai.onnx.ml")
def Binarizer(X, *, threshold=0.0):
    return as_tensor(to_wide_float(X) > threshold, X)


@operator(1, "ai.onnx.ml")
def FeatureVectorizer(*inputs, inputdimensions):
    """Each input is cut or padded to its width."""
    parts = [feature_rows(x) for x in inputs]
    widths = zip(parts, inputdimensions)
    return Concat(*[Pad(x, [0, width - x.shape[1]], 0, [1]) for x, width in widths], axis=1)


def per_feature(numbers, x, like):
    """Shaped to broadcast against `x`, whose features repeat with the length of its second axis."""
    values = as_tensor(numbers, like)
    if len(numbers) == 1 or x.ndim <= 2:
        return values
    positions = R.reshape(arange(prod(x.shape[1:])), x.shape[1:])
    return R.take(values, positions, 0, "wrap")


@operator(1, "ai.onnx.ml")
def Imputer(
    X,
    *,
    imputed_value_floats=None,
    imputed_value_int64s=None,
    replaced_value_float=0.0,
    replaced_value_int64=0,
):
    old = as_tensor(replaced_value_float if is_float(X) else replaced_value_int64, X)
    new = imputed_value_floats if is_float(X) else imputed_value_int64s
    assert new, "there are no imputed values of the input's type"
    missing = (X == old) | (R.isnan(X) & R.isnan(old)) if is_float(X) else X == old
    return R.where(missing, per_feature(new, X, X), X)


@operator(1, "ai.onnx.ml")
def Normalizer(X, *, norm="MAX"):
    x = to_float32(X)
    if option_index(norm, "MAX", "L1", "L2") == 0:
        size = R.max(x, [-1], True)
    else:
        size = R.sum(R.abs(x), [-1], True) if norm == "L1" else ReduceL2(x, [-1])
    return R.where(size == 0, x, x / size)


@operator(1, "ai.onnx.ml")
def Scaler(X, *, offset=[0.0], scale=[1.0]):
    x = X if X.dtype == float64 else to_float32(X)
    return to_float32((x - per_feature(offset, x, x)) * per_feature(scale, x, x))


# ---- Maps.


@operator(1, "ai.onnx.ml")
def ZipMap(X, *, classlabels_int64s=None, classlabels_strings=None):
    keys = classlabels_strings or classlabels_int64s
    x = feature_rows(X)
    assert keys, "a list of integers or of strings must be given"
    assert x.shape[1] == len(keys), "the labels and the columns differ in number"
    return as_maps(R.reshape(x, [x.shape[0], len(keys)]), keys)


def map_values(x, wanted, like=None):
    """A row of the values that a map has for the keys `wanted`. The others are 0 or empty."""
    key_type, value_type = map_dtypes(x)
    values = index_axis(x, 0, 1)
    values = R.relaxc.bitcast(values, float64) if is_float(value_type) else values
    values = as_tensor(values, value_type)
    values = values if like is None else Cast(values, to=like)
    # Keys that are not wanted go to one more place, which is dropped.
    count = wanted.shape[0]
    found, at = find(as_tensor(index_axis(x, 0, 0), key_type), wanted)
    blank = strings([""]) if is_text(values) else as_tensor([0], values)
    row = R.scatter_elements(R.broadcast_to(blank, [count + 1]), R.where(found, at, count), values)
    return Unsqueeze(slice_axis(row, 0, 0, count), [0])


@operator(1, "ai.onnx.ml")
def DictVectorizer(X, *, int64_vocabulary=None, string_vocabulary=None):
    return map_values(X, list_of_labels(int64_vocabulary, string_vocabulary))


@operator(1, "ai.onnx.ml")
def CastMap(X, *, cast_to="TO_FLOAT", map_form="DENSE", max_map=1):
    assert cast_to != "TO_STRING", "numbers cannot be turned into strings"
    like = [float32, int64][option_index(cast_to, "TO_FLOAT", "TO_INT64")]
    assert map_dtypes(X)[0] == int64, "the keys must be integers"
    if option_index(map_form, "DENSE", "SPARSE"):
        return map_values(X, arange(max_map), like)
    return map_values(X, R.sort(index_axis(X, 0, 0)), like)


# ---- Counting runs of tokens.


@operator(9)
def TfIdfVectorizer(
    X,
    *,
    mode,
    min_gram_length,
    max_gram_length,
    max_skip_count,
    ngram_counts,
    ngram_indexes,
    pool_int64s=None,
    pool_strings=None,
    weights=None,
):
    """A run is looked up as one integer, whose digits are its tokens' places in the pool."""
    pool = list_of_labels(pool_int64s, pool_strings)
    tokens = feature_rows(X, pool if is_text(X) else int64)
    radix = pool.shape[0] + 1
    found, at = find(tokens, pool)
    digits = R.where(found, at + 1, 0)
    pool_digits = find(pool, pool)[1] + 1
    width = exact_integer(extremes(ngram_indexes)[1]) + 1
    # Runs that are not in the pool are counted in one more column, which is dropped.
    counts = R.zeros([tokens.shape[0], width + 1], float32)
    done = 0
    ends = ngram_counts[1:] + [pool.shape[0]]
    for n, start, end in zip(range(1, len(ends) + 1), ngram_counts, ends):
        size = (end - start) // n
        columns = as_tensor(ngram_indexes[done : done + size])
        done = done + size
        if size and min_gram_length <= n <= max_gram_length:
            assert prod([radix / 1] * n) < 9e18, "the pool is too large for runs this long"
            keys = run_numbers(pool_digits, 0, start, size, n, 1, n, radix)
            for gap in range(1, 2 if n == 1 else max_skip_count + 2):
                padded = Pad(digits, [0, (n - 1) * gap], 0, [1])
                runs = run_numbers(padded, 1, 0, tokens.shape[1], n, gap, 1, radix)
                places = translate(runs, keys, columns, width)
                counts = R.scatter_elements(counts, places, R.ones(runs.shape, float32), 1, "add")
    y = slice_axis(counts, 1, 0, width)
    y = R.minimum(y, 1) if mode == "IDF" else y
    if option_index(mode, "TF", "TFIDF", "IDF") and weights:
        ones = R.ones([width], float32)
        y = y * R.scatter_elements(ones, as_tensor(ngram_indexes), to_float32(weights))
    return index_axis(y, 0, 0) if X.ndim == 1 else y


def run_numbers(digits, axis, start, count, length, gap, step, radix):
    """The numbers that `count` runs spell. Digits are `gap` apart, and runs `step`."""
    number = 0
    for i in range(length):
        number = number * radix + slice_axis(digits, axis, start + i * gap, count, step)
    return number
