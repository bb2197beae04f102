// Operators that work element by element.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

static Ref lower_astype(Call *k) {
  Ref x = input(k, 0);
  Stage s = stage(k, "astype", dims_of(x));
  return yield(&s, cast(k->c, arg_dtype(k, "dtype", dtype_of(x)), load(k->c, x, s.at)));
}

static Ref infer_astype(Call *k) {
  return retyped(k->c, type_of_first(k), arg_dtype(k, "dtype", dtype_of(input(k, 0))));
}

// The element of `values` (one in all, or one per position along `axis`) for a stage's point.
static Ref load_per_axis(const Stage *s, Ref values, const char *what) {
  Call *k = s->k;
  Ref dims = dims_of(values);
  if (is_int(product(k->c, dims), 1))
    return load(k->c, values, list_repeat(k->c, i64(k->c, 0), dims->n));
  const int axis = wrap_axis(k, arg_int(k, "axis"), s->shape->n);
  require_shape(k, dims, LIST(k->c, s->shape->kid[axis]), what);
  return load(k->c, values, LIST(k->c, s->at->kid[axis]));
}

static Ref lower_prelu(Call *k) {
  Ref x = input(k, 0);
  require_same_dtype(k, x, input(k, 1));
  Stage s = stage(k, "prelu", dims_of(x));
  Ref alpha = load_per_axis(&s, input(k, 1), "alpha");
  return yield(&s, EXPR(k->c, "select($0 < 0, $0 * $1, $0)", load(k->c, x, s.at), alpha));
}

// Nothing is dropped at inference: the result is the data and a mask of ones.
static Ref expand_dropout(Call *k) {
  Ref mask = OP(k->b, "ones_like", input(k, 0));
  return TUPLE(k->c, input(k, 0), mask);
}

static Ref infer_dropout(Call *k) {
  return tuple_type(k->c, REFS(type_of_first(k), type_of_first(k)));
}

#define MATH_ROW(name) \
  { #name, "x: floating", .scalar = #name "(x)" }
#define ANY_PAIR "x1: tensor, x2: tensor"
#define BITS_PAIR "x1: integral, x2: integral"

static const Op rows[] = {
    MATH_ROW(acos),
    MATH_ROW(acosh),
    MATH_ROW(asin),
    MATH_ROW(asinh),
    MATH_ROW(atan),
    MATH_ROW(atanh),
    MATH_ROW(cos),
    MATH_ROW(cosh),
    MATH_ROW(erf),
    MATH_ROW(exp),
    MATH_ROW(log),
    MATH_ROW(rsqrt),
    MATH_ROW(sigmoid),
    MATH_ROW(sin),
    MATH_ROW(sinh),
    MATH_ROW(sqrt),
    MATH_ROW(tan),
    MATH_ROW(tanh),
    {"abs", "x: numeric", .scalar = "abs(x)"},
    {"negative", "x: numeric", .scalar = "-x"},
    {"square", "x: numeric", .scalar = "x * x"},
    {"sign", "x: numeric", .scalar = "select(x > 0, cast(1, x), select(x < 0, cast(-1, x), x))"},
    {"ceil", "x: numeric", .scalar = "ceil(x)"},
    {"floor", "x: numeric", .scalar = "floor(x)"},
    {"round", "x: numeric", .scalar = "round(x)"},
    {"trunc", "x: numeric", .scalar = "trunc(x)"},
    {"isnan", "x: tensor", .scalar = "isnan(x)"},
    {"isinf", "x: tensor", .scalar = "isinf(x)"},
    {"isfinite", "x: tensor", .scalar = "not (isnan(x) or isinf(x))"},
    {"bitwise_not", "x: integral", .scalar = "bitwise_not(x)"},
    {"logical_not", "x: tensor", .scalar = "cast(not bool(x), x)"},
    {"clip", "x: numeric, min: prim, max: prim", .scalar = "min(max(x, $1), $2)"},
    {"astype", "x: tensor, dtype: dtype", .lower = lower_astype, .infer = infer_astype,
     .flags = MOVES | ELEMENTWISE, .gradient = identity_gradient},
    {"wrap_param", "data: tensor, dtype: dtype = 'float32'", .lower = lower_astype,
     .infer = infer_astype, .flags = MOVES | ELEMENTWISE, .gradient = identity_gradient},

    {"add", ANY_PAIR, .scalar = "x1 + x2"},
    {"subtract", ANY_PAIR, .scalar = "x1 - x2"},
    {"multiply", ANY_PAIR, .scalar = "x1 * x2"},
    {"divide", ANY_PAIR, .scalar = "truncdiv(x1, x2)"},
    {"floor_divide", ANY_PAIR, .scalar = "x1 // x2"},
    {"mod", ANY_PAIR, .scalar = "truncmod(x1, x2)"},
    {"floor_mod", ANY_PAIR, .scalar = "x1 % x2"},
    {"power", "x1: numeric, x2: numeric", .scalar = "pow(x1, x2)"},
    {"atan2", "x1: floating, x2: floating", .scalar = "atan2(x1, x2)"},
    {"log_add_exp", "x1: floating, x2: floating",
     .scalar = "max(x1, x2) + log1p(exp(select(x1 == x2, cast(0, x1), -abs(x1 - x2))))",
     .gradient = log_add_exp_gradient},
    {"maximum", ANY_PAIR, .scalar = "max(x1, x2)"},
    {"minimum", ANY_PAIR, .scalar = "min(x1, x2)"},
    {"equal", ANY_PAIR, .scalar = "x1 == x2"},
    {"not_equal", ANY_PAIR, .scalar = "x1 != x2"},
    {"less", ANY_PAIR, .scalar = "x1 < x2"},
    {"less_equal", ANY_PAIR, .scalar = "x1 <= x2"},
    {"greater", ANY_PAIR, .scalar = "x1 > x2"},
    {"greater_equal", ANY_PAIR, .scalar = "x1 >= x2"},
    {"logical_and", ANY_PAIR, .scalar = "cast(bool(x1) and bool(x2), x1)"},
    {"logical_or", ANY_PAIR, .scalar = "cast(bool(x1) or bool(x2), x1)"},
    {"logical_xor", ANY_PAIR, .scalar = "cast(bool(x1) != bool(x2), x1)"},
    {"bitwise_and", BITS_PAIR, .scalar = "bitwise_and(x1, x2)"},
    {"bitwise_or", BITS_PAIR, .scalar = "bitwise_or(x1, x2)"},
    {"bitwise_xor", BITS_PAIR, .scalar = "bitwise_xor(x1, x2)"},
    {"left_shift", "x1: integer, x2: integer", .scalar = "shift_left(x1, x2)"},
    {"right_shift", "x1: integer, x2: integer", .scalar = "shift_right(x1, x2)"},
    {"ewise_fma", "x1: numeric, x2: numeric, x3: numeric", .scalar = "x1 * x2 + x3"},
    {"where", "condition: boolean, " ANY_PAIR, .scalar = "select(condition, x1, x2)",
     .flags = MOVES},

    {"nn.relu", "data: numeric", .scalar = "max(data, 0)"},
    {"nn.leakyrelu", "data: floating, alpha: float = 0.01",
     .scalar = "select(data < 0, data * alpha, data)"},
    {"nn.gelu", "data: floating", .scalar = "data * (0.5 + 0.5 * erf(data * 0.7071067811865476))"},
    // 0.5 + 0.5 * tanh(u) is sigmoid(2 * u), which is cheaper and keeps its precision in the tail.
    {"nn.gelu_tanh", "data: floating",
     .scalar = "data * sigmoid(data * (1.5957691216057308 + 0.07135481627260025 * (data * data)))"},
    {"nn.silu", "data: floating", .scalar = "data * sigmoid(data)"},
    {"nn.selu", "data: floating",
     .scalar = "1.0507009873554805 * select(data > 0, data, 1.6732632423543772 * expm1(data))"},
    {"nn.softplus", "data: floating, beta: float = 1.0, threshold: float = 20.0",
     .scalar = "select(data * beta > threshold, data, log1p(exp(data * beta)) / beta)"},
    {"nn.prelu", "data: floating, alpha: floating[1], axis: int = 1", .lower = lower_prelu,
     .order = BY_AXES, .gradient = prelu_gradient},
    {"nn.dropout", "data: tensor, rate: float = 0.5", .expand = expand_dropout,
     .infer = infer_dropout, .flags = MOVES, .order = BY_AXES},
};
const OpTable elementwise_ops = {rows, COUNT(rows)};
