"""The functions that are written in C, in ../language/builtins.c."""

# ---- Lists and records.


@builtin
def len(items):
    """The length of a list."""


@builtin
def range(first, end=None):
    """Python's, as a list."""


@builtin
def zip(*lists):
    """Python's, as a list. The lengths must agree."""


@builtin
def record(**fields):
    """A value that has these attributes."""


@builtin
def operator_named(name):
    """The latest version of an ONNX operator, as a function."""


@builtin
def option_index(value, *choices):
    """The position of an attribute's value among the choices. Any other value is an error."""


# ---- Numbers, which may be symbolic.


@builtin
def min(a, b):
    """The smaller number."""


@builtin
def max(a, b):
    """The larger number."""


@builtin
def sqrt(x):
    """The square root of a number."""


@builtin
def provably(condition):
    """Whether a condition holds for every value of the symbols in it."""


@builtin
def provably_unless_empty(condition, x=None):
    """Whether it holds if the tensor `x` is not empty or, without one, if no size is 0."""


@builtin
def is_static(value):
    """Whether a number, or each one in a list, is known before the model runs."""


@builtin
def is_input_size(dim):
    """Whether this is a symbol in the shape of one of the model's inputs."""


@builtin
def symbols_in(value):
    """The list of the symbols in a number or a list."""


@builtin
def exact_integer(x):
    """The constant integer that a number equals, or None."""


@builtin
def as_dims(dims):
    """integers(dims), with a symbol of its own for each that is too intricate to reason about."""


@builtin
def broadcast_dim(a, b):
    """What two dimensions broadcast to."""


@builtin
def axes_of(axes, rank):
    """A list of distinct axes, checked and counted from the front."""


# ---- Between tensors and numbers.


@builtin
def as_tensor(x, like=int64):
    """A scalar from a number, a vector from a list, or a converted tensor. None stays None."""


@builtin
def integers(x):
    """The list of the integers in a tensor, a list or a number. None stays None."""


@builtin
def number_if_constant(x):
    """The number in a constant of one element. Anything else comes back as it is."""


@builtin
def constant_numbers(x):
    """The list of the numbers in a short constant; None for anything else."""


@builtin
def is_tensor(x):
    """Whether this is a tensor, as against a number, a sequence or None."""


@builtin
def rounded(x):
    """`x`. If it holds 16-bit floats, what follows sees those, not the float32 they came from."""


@builtin
def seed_bits(seed):
    """An integer for a seed, which may be a float. None stays None."""


# ---- Element types. Each of these takes a dtype, a tensor or one of ONNX's codes.


@builtin
def dtype_of(x):
    """The element type."""


@builtin
def is_float(x):
    """Whether it is a floating-point type."""


@builtin
def bit_width(x):
    """The bits in an element."""


@builtin
def lowest(x):
    """The least value, which may be minus infinity."""


@builtin
def highest(x):
    """The greatest value, which may be infinity."""


@builtin
def largest_finite(x):
    """The greatest finite value of a float of at most 8 bits."""
