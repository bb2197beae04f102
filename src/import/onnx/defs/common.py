"""The helpers that definitions of every family use."""

# ---- Numbers and lists. Positions and keys may be symbolic.


def integer(x):
    values = integers(x)
    assert len(values) == 1, "expected a single integer"
    return values[0]


def as_dim(size):
    return as_dims([size])[0]


def axis_of(axis, rank):
    return axes_of([integer(axis)], rank)[0]


def scalar(x):
    """A number if `x` is constant, else a tensor without dimensions. None stays None."""
    x = number_if_constant(x)
    return R.reshape(x, []) if is_tensor(x) else x


def sum(items):
    total = 0
    for x in items:
        total = total + x
    return total


def prod(items):
    product = 1
    for x in items:
        product = product * x
    return product


def power_of_two(n):
    return prod([2] * n)


def ceildiv(a, b):
    return (a + b - 1) // b


def enumerate(items):
    return zip(range(len(items)), items)


def interleave(first, second):
    return [x for pair in zip(first, second) for x in pair]


def lookup(key, keys, values, otherwise):
    """The value for `key` in parallel lists."""
    found = otherwise
    for candidate, value in zip(keys, values):
        found = value if candidate == key else found
    return found


def with_item(items, at, value):
    return [value if i == at else x for i, x in enumerate(items)]


# ---- Arithmetic that leaves out the operands that are None.


def add_given(x, *terms):
    for term in terms:
        if term is not None:
            x = term if x is None else x + term
    return x


def subtract_given(x, term):
    return x if term is None else x - term


def multiply_given(x, factor):
    return x if factor is None else x * factor


def and_given(a, b):
    return a & b if a and b else a or b


def clamp(x, low, high):
    if low is not None:
        x = R.maximum(x, low)
    return x if high is None else R.minimum(x, high)


# ---- Element types.


def to_float32(x):
    return as_tensor(x, float32)


def widen(x):
    """Floats of 16 bits or fewer as float32, for work of several steps. None stays None."""
    return R.astype(x, float32) if x and is_float(x) and bit_width(x) < 32 else x


def to_wide_float(x):
    """As widen(), and integers become float64."""
    return widen(x) if is_float(x) else R.astype(x, float64)


# ---- Making and rearranging tensors.


def arange(n, like=int64):
    n = as_dim(n)
    return as_tensor(R.arange(0, n, 1, int64) if provably(n >= 0) else R.relaxc.positions(n), like)


def vector_on_axis(x, axis, rank):
    """The elements of `x`, shaped to broadcast along one axis. None stays None."""
    return x and R.reshape(x, with_item([1] * rank, axis, prod(x.shape)))


def move_axis(x, source, target):
    source = axis_of(source, x.ndim)
    target = axis_of(target, x.ndim)
    rest = range(source) + range(source + 1, x.ndim)
    return R.permute_dims(x, rest[:target] + [source] + rest[target:])


def matrix_transpose(x):
    return move_axis(x, -1, -2)


def transpose_if(x, wanted):
    return matrix_transpose(x) if wanted and x.ndim > 1 else x


def slice_axis(x, axis, first, length, step=1):
    """`length` elements from `first` on. All exist, unless this is in a loop of no steps."""
    axis = axis_of(axis, x.ndim)
    length = as_dim(length)
    if provably(first == 0 and step == 1 and length == x.shape[axis]):
        return x
    if provably(x.shape[axis] == 0):
        return R.zeros(with_item(x.shape, axis, length), x.dtype)
    if is_static(step):
        return R.strided_slice(x, [axis], [first], [first + length * step], [step], True)
    return R.take(x, arange(length) * step + first, axis, "raise")


def index_axis(x, axis, at):
    """The elements at one position of an axis, without that axis."""
    axis = axis_of(axis, x.ndim)
    return R.reshape(slice_axis(x, axis, at, 1), x.shape[:axis] + x.shape[axis + 1 :])


def split_equally(x, axis, count):
    size = x.shape[axis] // count
    return [slice_axis(x, axis, i * size, size) for i in range(count)]


def split_by_sizes(x, axis, sizes):
    return [slice_axis(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def collapse_around(x, axis):
    """The same elements with three axes: all before `axis`, that one, and all after it."""
    before = prod([d if i < axis else 1 for i, d in enumerate(x.shape)])
    after = prod([d if i > axis else 1 for i, d in enumerate(x.shape)])
    return R.reshape(x, [before, lookup(axis, range(x.ndim), x.shape, 1), after])


def merge_last_axes(x):
    return R.reshape(x, x.shape[:-2] + [prod(x.shape[-2:])])
