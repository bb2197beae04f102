"""Elementwise operators and casts."""


@operator(1)
def Abs(X):
    return R.abs(X)


@operator(1)
def Acos(X):
    return R.acos(X)


@operator(1)
def Acosh(X):
    return R.acosh(X)


@operator(1)
def Asin(X):
    return R.asin(X)


@operator(1)
def Asinh(X):
    return R.asinh(X)


@operator(1)
def Atan(X):
    return R.atan(X)


@operator(1)
def Atanh(X):
    return R.atanh(X)


@operator(1)
def BitwiseNot(X):
    return R.bitwise_not(X)


@operator(1)
def Ceil(X):
    return R.ceil(X)


@operator(1)
def Cos(X):
    return R.cos(X)


@operator(1)
def Cosh(X):
    return R.cosh(X)


@operator(1)
def Erf(X):
    return R.erf(X) if is_float(X) else as_tensor(R.erf(to_wide_float(X)), X)


@operator(1)
def Exp(X):
    return R.exp(X)


@operator(1)
def Expm1(X):
    return R.relaxc.expm1(X)


@operator(1)
def Floor(X):
    return R.floor(X)


@operator(1)
def Identity(X):
    return X


@operator(1)
def IsNaN(X):
    return R.isnan(X)


@operator(1)
def Log(X):
    return R.log(X)


@operator(1)
def Log1p(X):
    return R.relaxc.log1p(X)


@operator(1)
def Neg(X):
    return -X


@operator(1)
def Not(X):
    return ~X


@operator(1)
def Reciprocal(X):
    return 1 / X


@operator(1)
def Round(X):
    return R.round(X)


@operator(1)
def Sign(X):
    return R.sign(X)


@operator(1)
def Sin(X):
    return R.sin(X)


@operator(1)
def Sinh(X):
    return R.sinh(X)


@operator(1)
def Sqrt(X):
    return R.sqrt(X)


@operator(1)
def Tan(X):
    return R.tan(X)


@operator(1)
def Tanh(X):
    return R.tanh(X)


@operator(10)
def IsInf(X, *, detect_negative=1, detect_positive=1):
    x = widen(X)
    if detect_negative and detect_positive:
        return R.isinf(x)
    if detect_negative:
        return x == -inf
    return x == inf if detect_positive else R.full(x.shape, False)


# ---- Activations.


@operator(1)
def Relu(X):
    return R.nn.relu(X)


@operator(1)
def Sigmoid(X):
    return R.sigmoid(X)


@operator(1)
def Softplus(X):
    return R.nn.softplus(X)


@operator(1)
def Softsign(X):
    return X / (1 + R.abs(X))


@operator(1)
def HardSwish(X):
    return X * HardSigmoid(X, alpha=1 / 6)


@operator(1)
def Mish(X):
    return X * R.tanh(R.nn.softplus(X))


@operator(1)
def LeakyRelu(X, *, alpha=0.01):
    return R.nn.leakyrelu(X, alpha)


@operator(1)
def PRelu(X, slope):
    return PRelu(X, vector_on_axis(slope, 1, X.ndim) if slope.ndim == 1 and X.ndim > 1 else slope)


@operator(7)
def PRelu(X, slope):
    return R.where(X < 0, X * slope, X)


@operator(1)
def Elu(X, *, alpha=1.0):
    return R.where(X < 0, alpha * R.relaxc.expm1(X), X)


@operator(12)
def Celu(X, *, alpha=1.0):
    x = widen(X)
    return as_tensor(R.nn.relu(x) + R.minimum(alpha * R.relaxc.expm1(x / alpha), 0), X)


@operator(1)
def Selu(X, *, alpha=1.6732, gamma=1.0507):
    return gamma * Elu(X, alpha=alpha)


@operator(6)
def Selu(X, *, alpha=1.67326319217681884765625, gamma=1.05070102214813232421875):
    return gamma * Elu(X, alpha=alpha)


@operator(1)
def HardSigmoid(X, *, alpha=0.2, beta=0.5):
    return R.clip(X * alpha + beta, 0.0, 1.0)


@operator(10)
def ThresholdedRelu(X, *, alpha=1.0):
    return R.where(X > alpha, X, 0)


@operator(9)
def Shrink(X, *, bias=0.0, lambd=0.5):
    x = to_wide_float(X)
    return as_tensor(R.where(x < -lambd, x + bias, R.where(x > lambd, x - bias, 0)), X)


@operator(20)
def Gelu(X, *, approximate="none"):
    return R.nn.gelu_tanh(X) if option_index(approximate, "none", "tanh") else R.nn.gelu(X)


@operator(24)
def Swish(X, *, alpha=1.0):
    return R.nn.silu(X) if alpha == 1 else X * R.sigmoid(X * alpha)


@operator(28)
def SwiGLU(A, B, *, alpha=1.0):
    return Swish(A, alpha=alpha) * B


@operator(29)
def GeGLU(A, B, *, approximate="none"):
    return Gelu(A, approximate=approximate) * B


def activation_by_name(name, x, alpha, beta):
    """For the operators that name an activation in an attribute. None is a parameter's default."""
    op = operator_named(name)
    if name in ["HardSigmoid", "Affine", "ScaledTanh", "ParametricSoftplus"]:
        return op(x, alpha=alpha, beta=beta)
    return op(x, alpha=alpha) if name in ["LeakyRelu", "Elu", "Celu", "ThresholdedRelu"] else op(x)


@operator(1)
def Clip(X, min=None, max=None):
    low = scalar(min)
    high = scalar(max)
    return R.clip(X, low, high) if is_static([low, high]) else clamp(X, low, high)


# ---- Two or more operands.


def lined_up(A, B, broadcast, axis):
    """Before operator set 7, the second operand is lined up with the first at `axis`."""
    if not broadcast or axis is None:
        return B
    return R.reshape(B, B.shape + [1] * (A.ndim - B.ndim - axis_of(axis, A.ndim)))


@operator(1)
def Add(A, B, *, broadcast=0, axis=None):
    return Add(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Add(A, B):
    return R.add(A, B)


@operator(1)
def Sub(A, B, *, broadcast=0, axis=None):
    return Sub(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Sub(A, B):
    return R.subtract(A, B)


@operator(1)
def Mul(A, B, *, broadcast=0, axis=None):
    return Mul(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Mul(A, B):
    return R.multiply(A, B)


@operator(1)
def Div(A, B, *, broadcast=0, axis=None):
    return Div(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Div(A, B):
    return R.divide(A, B)


@operator(1)
def And(A, B, *, broadcast=0, axis=None):
    return And(A, lined_up(A, B, broadcast, axis))


@operator(7)
def And(A, B):
    return R.logical_and(A, B)


@operator(1)
def Or(A, B, *, broadcast=0, axis=None):
    return Or(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Or(A, B):
    return R.logical_or(A, B)


@operator(1)
def Xor(A, B, *, broadcast=0, axis=None):
    return Xor(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Xor(A, B):
    return R.logical_xor(A, B)


@operator(1)
def Equal(A, B, *, broadcast=0, axis=None):
    return Equal(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Equal(A, B):
    return R.equal(A, B)


@operator(1)
def Less(A, B, *, broadcast=0, axis=None):
    return Less(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Less(A, B):
    return R.less(A, B)


@operator(1)
def Greater(A, B, *, broadcast=0, axis=None):
    return Greater(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Greater(A, B):
    return R.greater(A, B)


@operator(1)
def Pow(A, B, *, broadcast=0, axis=None):
    return Pow(A, lined_up(A, B, broadcast, axis))


@operator(7)
def Pow(A, B):
    n = exact_integer(number_if_constant(B)) if B.ndim <= A.ndim else None
    if n == 2:
        return A * A
    if n == 3:
        return A * A * A
    if is_float(A) or not is_float(B):
        return R.power(A, as_tensor(B, A))
    return as_tensor(R.power(to_wide_float(A), R.astype(B, float64)), A)


@operator(12)
def LessOrEqual(A, B):
    return R.less_equal(A, B)


@operator(12)
def GreaterOrEqual(A, B):
    return R.greater_equal(A, B)


@operator(10)
def Mod(A, B, *, fmod=0):
    return R.mod(A, B) if fmod else R.floor_mod(A, B)


@operator(18)
def BitwiseAnd(A, B):
    return R.bitwise_and(A, B)


@operator(18)
def BitwiseOr(A, B):
    return R.bitwise_or(A, B)


@operator(18)
def BitwiseXor(A, B):
    return R.bitwise_xor(A, B)


@operator(11)
def BitShift(X, Y, *, direction):
    return R.right_shift(X, Y) if option_index(direction, "LEFT", "RIGHT") else R.left_shift(X, Y)


@operator(9)
def Where(condition, X, Y):
    return R.where(condition, X, Y)


def combine_all(op, result, rest):
    for x in rest:
        result = op(result, x)
    return result


@operator(1)
def Sum(first, *rest):
    return combine_all(R.add, first, rest)


@operator(1)
def Min(first, *rest):
    return combine_all(R.minimum, first, rest)


@operator(1)
def Max(first, *rest):
    return combine_all(R.maximum, first, rest)


@operator(1)
def Mean(*inputs):
    return Sum(*inputs) / len(inputs)


# ---- Casts.


@operator(1)
def Cast(X, *, to, saturate=1, round_mode="up"):
    if is_text(X):
        assert to == 8 or to == X.dtype, "strings cannot be turned into numbers"
        return X
    to = dtype_of(to)
    if X.dtype == to:
        return rounded(X)
    if to == float8_e8m0fnu:
        return to_exponent(R.astype(X, float32), saturate, round_mode)
    if saturate and is_float(to) and bit_width(to) <= 8:
        X = clamp(to_wide_float(X), -largest_finite(to), largest_finite(to))
    elif is_float(X) and not is_float(to) and to != bool and bit_width(to) < 32:
        # As in ONNX Runtime, a float reaches a narrow integer by way of int32. Out of range the
        # result is undefined; ONNX's tests have 0 for types narrower than a byte.
        X = R.astype(X, int32)
        if bit_width(to) < 8:
            X = R.where((X < lowest(to)) | (X > highest(to)), 0, X)
    return rounded(R.astype(X, to))


def to_exponent(x, saturate, round_mode):
    """float32 to float8_e8m0fnu, which keeps only the exponent's bits."""
    word = R.relaxc.bitcast(R.abs(x), int32)
    half, infinity = 0x400000, 0x7F800000
    carry = [2 * half - 1, 0, half][option_index(round_mode, "up", "down", "nearest")]
    exponent = R.right_shift(R.minimum(word, infinity) + carry, 23)
    exponent = R.where(word <= half, 0, R.minimum(exponent, 254) if saturate else exponent)
    invalid = R.isnan(x) if saturate else R.isnan(x) | (word < half)
    return R.relaxc.bitcast(R.astype(R.where(invalid, 255, exponent), uint8), float8_e8m0fnu)


@operator(15)
def CastLike(X, like, *, saturate=1, round_mode="up"):
    assert is_text(X) or not is_text(like), "numbers cannot be turned into strings"
    return Cast(X, to=dtype_of(like), saturate=saturate, round_mode=round_mode)


@operator(26)
def BitCast(X, *, to):
    return R.relaxc.bitcast(X, dtype_of(to))
