// Elementwise operators, casts, reductions and products.
#include "import/onnx/import.h"

#define UNARY(name, definition) \
  { name, 1, "X", definition }
// Before operator set 7, the second operand is lined up with the first at `axis`.
#define BINARY(name, definition)                                           \
  {name, 1, "A, B; broadcast=0, axis=None", name "(A, lined_up(A, B))"}, { \
    name, 7, "A, B", definition                                            \
  }
#define VARIADIC_OP(name, definition) \
  { name, 1, "first, *rest", "fold(" definition ", a=first, b=rest)" }
#define REDUCTION(name, definition)                                 \
  {                                                                 \
    name, 1, "data, axes=None; keepdims=1, noop_with_empty_axes=0", \
        "axes = integers(axes);" definition                         \
  }
#define POSITION_OF(name, op) \
  { name, 1, "data; axis=0, keepdims=1, select_last_index=0", "position_of('" op "')" }
#define RUNNING(name, op) \
  { name, 1, "x, axis; exclusive=0, reverse=0", "running('" op "')" }

static const OnnxOp rows[] = {
    UNARY("Abs", "abs(X)"),
    UNARY("Acos", "acos(X)"),
    UNARY("Acosh", "acosh(X)"),
    UNARY("Asin", "asin(X)"),
    UNARY("Asinh", "asinh(X)"),
    UNARY("Atan", "atan(X)"),
    UNARY("Atanh", "atanh(X)"),
    UNARY("BitwiseNot", "bitwise_not(X)"),
    UNARY("Ceil", "ceil(X)"),
    UNARY("Cos", "cos(X)"),
    UNARY("Cosh", "cosh(X)"),
    UNARY("Erf", "erf(X) if is_float(X) else tensor(erf(real(X)), X)"),
    UNARY("Exp", "exp(X)"),
    UNARY("Expm1", "relaxc.expm1(X)"),
    UNARY("Floor", "floor(X)"),
    UNARY("Identity", "X"),
    UNARY("IsNaN", "isnan(X)"),
    UNARY("Log", "log(X)"),
    UNARY("Log1p", "relaxc.log1p(X)"),
    UNARY("Neg", "-X"),
    UNARY("Not", "~X"),
    UNARY("Reciprocal", "1 / X"),
    UNARY("Round", "round(X)"),
    UNARY("Sign", "sign(X)"),
    UNARY("Sin", "sin(X)"),
    UNARY("Sinh", "sinh(X)"),
    UNARY("Sqrt", "sqrt(X)"),
    UNARY("Tan", "tan(X)"),
    UNARY("Tanh", "tanh(X)"),
    {"IsInf", 10, "X; detect_negative=1, detect_positive=1",
     "x = widen(X);"
     "isinf(x) if detect_negative and detect_positive else x == -inf if detect_negative else "
     "x == inf if detect_positive else full(x.shape, False)"},

    // ---- Activations. ----
    UNARY("Relu", "nn.relu(X)"),
    UNARY("Sigmoid", "sigmoid(X)"),
    UNARY("Softplus", "nn.softplus(X)"),
    UNARY("Softsign", "X / (1 + abs(X))"),
    UNARY("HardSwish", "X * HardSigmoid(X, alpha=1 / 6)"),
    UNARY("Mish", "X * tanh(nn.softplus(X))"),
    {"LeakyRelu", 1, "X; alpha=0.01", "nn.leakyrelu(X, alpha)"},
    {"PRelu", 1, "X, slope",
     "PRelu(X, along(slope, 1, X.ndim) if slope.ndim == 1 and X.ndim > 1 else slope)"},
    {"PRelu", 7, "X, slope", "where(X < 0, X * slope, X)"},
    {"Elu", 1, "X; alpha=1.0", "where(X < 0, alpha * relaxc.expm1(X), X)"},
    {"Celu", 12, "X; alpha=1.0",
     "x = widen(X); tensor(nn.relu(x) + minimum(alpha * relaxc.expm1(x / alpha), 0), X)"},
    {"Selu", 1, "X; alpha=1.6732, gamma=1.0507", "gamma * Elu(X, alpha=alpha)"},
    {"Selu", 6, "X; alpha=1.67326319217681884765625, gamma=1.05070102214813232421875",
     "gamma * Elu(X, alpha=alpha)"},
    {"HardSigmoid", 1, "X; alpha=0.2, beta=0.5", "clip(X * alpha + beta, 0.0, 1.0)"},
    {"ThresholdedRelu", 10, "X; alpha=1.0", "where(X > alpha, X, 0)"},
    {"Shrink", 9, "X; bias=0.0, lambd=0.5",
     "x = real(X); tensor(where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)), X)"},
    {"Gelu", 20, "X; approximate='none'",
     "nn.gelu_tanh(X) if choice(approximate, 'none', 'tanh') else nn.gelu(X)"},
    {"Swish", 24, "X; alpha=1.0", "nn.silu(X) if alpha == 1 else X * sigmoid(X * alpha)"},
    {"SwiGLU", 28, "A, B; alpha=1.0", "Swish(A, alpha=alpha) * B"},
    {"GeGLU", 29, "A, B; approximate='none'", "Gelu(A, approximate=approximate) * B"},
    {"Clip", 1, "X, min=None, max=None",
     "low = scalar(min); high = scalar(max);"
     "clip(X, low, high) if fixed([low, high]) else bounded(X, low, high)"},

    // ---- Two or more operands. ----
    {"lined_up", 0, "A, B",
     "B if not broadcast or axis == None else "
     "reshape(B, B.shape + [1] * (A.ndim - B.ndim - axis_of(axis, A.ndim)))"},
    BINARY("Add", "add(A, B)"),
    BINARY("Sub", "subtract(A, B)"),
    BINARY("Mul", "multiply(A, B)"),
    BINARY("Div", "divide(A, B)"),
    BINARY("And", "logical_and(A, B)"),
    BINARY("Or", "logical_or(A, B)"),
    BINARY("Xor", "logical_xor(A, B)"),
    BINARY("Equal", "equal(A, B)"),
    BINARY("Less", "less(A, B)"),
    BINARY("Greater", "greater(A, B)"),
    BINARY("Pow",
           "n = whole(plain(B)) if B.ndim <= A.ndim else None;"
           "A * A if n == 2 else A * A * A if n == 3 else "
           "power(A, tensor(B, A)) if is_float(A) or not is_float(B) else "
           "tensor(power(real(A), astype(B, float64)), A)"),
    {"LessOrEqual", 12, "A, B", "less_equal(A, B)"},
    {"GreaterOrEqual", 12, "A, B", "greater_equal(A, B)"},
    {"Mod", 10, "A, B; fmod=0", "mod(A, B) if fmod else floor_mod(A, B)"},
    {"BitwiseAnd", 18, "A, B", "bitwise_and(A, B)"},
    {"BitwiseOr", 18, "A, B", "bitwise_or(A, B)"},
    {"BitwiseXor", 18, "A, B", "bitwise_xor(A, B)"},
    {"BitShift", 11, "X, Y; direction",
     "right_shift(X, Y) if choice(direction, 'LEFT', 'RIGHT') else left_shift(X, Y)"},
    {"Where", 9, "condition, X, Y", "where(condition, X, Y)"},
    VARIADIC_OP("Sum", "add(a, b)"),
    VARIADIC_OP("Min", "minimum(a, b)"),
    VARIADIC_OP("Max", "maximum(a, b)"),
    {"Mean", 1, "*inputs", "Sum(*inputs) / len(inputs)"},

    // ---- Casts. As in ONNX Runtime, a float reaches a narrow integer by way of int32. ----
    {"Cast", 1, "X; to, saturate=1, round_mode='up'", .import = import_cast},
    {"cast_of", 0, "",
     "to = type(to); wraps = is_float(X) and not is_float(to) and to != bool and width(to) < 32;"
     "X if X.dtype == to else to_exponent(astype(X, float32)) if to == float8_e8m0fnu else "
     "astype(saturated(real(X), to), to) if saturate and is_float(to) and width(to) <= 8 else "
     "astype(narrowed(astype(X, int32)) if wraps else X, to)"},
    // Out of range the result is undefined. ONNX's tests have 0 for types narrower than a byte.
    {"narrowed", 0, "x",
     "x if width(to) >= 8 else where((x < lowest(to)) | (x > highest(to)), 0, x)"},
    {"saturated", 0, "x, to", "bounded(x, -largest(to), largest(to))"},
    {"to_exponent", 0, "x",
     "word = relaxc.bitcast(abs(x), int32);"
     "carry = [8388607, 0, 4194304][choice(round_mode, 'up', 'down', 'nearest')];"
     "exponent = right_shift(minimum(word, 2139095040) + carry, 23);"
     "exponent = where(word <= 4194304, 0, minimum(exponent, 254) if saturate else exponent);"
     "invalid = isnan(x) if saturate else isnan(x) | (word < 4194304);"
     "relaxc.bitcast(astype(where(invalid, 255, exponent), uint8), float8_e8m0fnu)"},
    {"CastLike", 15, "X, like; saturate=1, round_mode='up'",
     "Cast(X, to=type(like), saturate=saturate, round_mode=round_mode)"},
    {"BitCast", 26, "X; to", "relaxc.bitcast(X, type(to))"},

    // ---- Reductions. ----
    {"reduced", 0, "op, x, keep",
     "x if not axes and noop_with_empty_axes else "
     "reduced_over(axes_of(axes, x.ndim) if axes else range(x.ndim))"},
    {"reduced_over", 0, "over", "op(x, over, keep) if fixed(over) else reduced_by_data(over)"},
    // Splits each axis into one that is kept and one that is reduced; one of them has length 1.
    {"reduced_by_data", 0, "over",
     "at = range(x.ndim);"
     "kept = named(each(1 if among(i, over) else d, i=at, d=x.shape));"
     "gone = named(each(d if among(i, over) else 1, i=at, d=x.shape));"
     "pairs = reshape(x, fold(dims + [k, g], dims=[], k=kept, g=gone));"
     "y = op(pairs, each(2 * i + 1, i=at), False);"
     "y if keep else Squeeze(y, over)"},
    REDUCTION("ReduceSum", "reduced('sum', data, keepdims)"),
    REDUCTION("ReduceMean", "reduced('mean', data, keepdims)"),
    REDUCTION("ReduceProd", "reduced('prod', data, keepdims)"),
    REDUCTION("ReduceMin", "reduced('min', data, keepdims)"),
    REDUCTION("ReduceMax", "reduced('max', data, keepdims)"),
    REDUCTION("ReduceL1", "reduced('sum', abs(data), keepdims)"),
    REDUCTION("ReduceSumSquare", "x = widen(data); tensor(reduced('sum', x * x, keepdims), data)"),
    REDUCTION("ReduceL2", "x = real(data); tensor(sqrt(reduced('sum', x * x, keepdims)), data)"),
    REDUCTION("ReduceLogSum", "tensor(log(reduced('sum', real(data), keepdims)), data)"),
    REDUCTION("ReduceLogSumExp",
              "x = real(data); peak = reduced('max', x, True);"
              "peak = where(isfinite(peak), peak, 0);"
              "y = log(reduced('sum', exp(x - peak), keepdims));"
              "tensor(y + reshape(peak, y.shape), data)"),
    {"position_of", 0, "op",
     "data.shape[axis] - 1 - op(flip(data, axis), axis, keepdims) if select_last_index else "
     "op(data, axis, keepdims)"},
    POSITION_OF("ArgMax", "argmax"),
    POSITION_OF("ArgMin", "argmin"),
    {"running", 0, "op",
     "at = axis_of(axis, x.ndim); y, at = [x, at] if fixed(at) else [around(x, at), 1];"
     "y = op(flip(y, at) if reverse else y, at, x.dtype, exclusive);"
     "reshape(flip(y, at) if reverse else y, x.shape)"},
    RUNNING("CumSum", "cumsum"),
    RUNNING("CumProd", "cumprod"),
    {"LogCumSumExp", 29, "X; axis=-1",
     "y = relaxc.log_cumsum_exp(around(widen(X), axis_of(axis, X.ndim)));"
     "tensor(reshape(y, X.shape), X)"},

    // ---- Products. ----
    {"MatMul", 1, "A, B", "multiplied_bytes(A, B) or A @ B"},
    {"Gemm", 1, "A, B, C=None; alpha=1.0, beta=1.0, transA=0, transB=0, broadcast=0",
     "check(B.ndim == 2, 'B must be a matrix');"
     "A = turned(A, transA); y = multiplied_bytes(A, B, transB) or A @ turned(B, transB);"
     "C = None if beta == 0 else C;"
     "y * alpha + (C and C * beta) if is_float(y) or alpha == 1 and beta == 1 else "
     "tensor(real(y) * alpha + (C and real(C) * beta), y)"},
    {"Einsum", 12, "*inputs; equation", "einsum(inputs, equation)"},
    {"Det", 11, "X", "tensor(relaxc.determinant(widen(X)), X)"},
};
ONNX_FAMILY(math, rows);
