// Gradients of elementwise operators. A row's formula is differentiated as a scalar expression, and
// each operation of the derivative then becomes a call on tensors.
#include "ops/gradient/gradient.h"

// The adjoints of the operands `a` and `b` of a function whose result `y` has the adjoint `g`. NULL
// is zero. At a tie, the first operand of a minimum or maximum takes all.
typedef struct {
  const char *op;  // the operator that applies it to tensors
  const char *adjoints[2];
} Derivative;

static const Derivative of_kinds[N_KINDS] = {
    [K_ADD] = {"add", {"g", "g"}},
    [K_SUB] = {"subtract", {"g", "-g"}},
    [K_MUL] = {"multiply", {"g * b", "g * a"}},
    [K_DIV] = {"divide", {"g / b", "-g * y / b"}},
    [K_MOD] = {"mod", {"g", "-g * trunc(a / b)"}},
    [K_FLOORDIV] = {.op = "floor_divide"},
    [K_FLOORMOD] = {"floor_mod", {"g", "-g * floor(a / b)"}},
    [K_MIN] = {"minimum", {"select(a > b, cast(0, g), g)", "select(a > b, g, cast(0, g))"}},
    [K_MAX] = {"maximum", {"select(a < b, cast(0, g), g)", "select(a < b, g, cast(0, g))"}},
    [K_EQ] = {.op = "equal"},
    [K_NE] = {.op = "not_equal"},
    [K_LT] = {.op = "less"},
    [K_LE] = {.op = "less_equal"},
    [K_GT] = {.op = "greater"},
    [K_GE] = {.op = "greater_equal"},
    [K_SELECT] = {.op = "where"},
};

static const Derivative of_intrinsics[N_INTRINSICS] = {
    [I_EXP] = {"exp", {"g * y"}},
    [I_EXPM1] = {"relaxc.expm1", {"g * exp(a)"}},
    [I_LOG] = {"log", {"g / a"}},
    [I_LOG1P] = {"relaxc.log1p", {"g / (1 + a)"}},
    [I_SQRT] = {"sqrt", {"0.5 * g / y"}},
    [I_RSQRT] = {"rsqrt", {"-0.5 * g * y / a"}},
    [I_ERF] = {"erf", {"g * 1.1283791670955126 * exp(-a * a)"}},
    [I_SIGMOID] = {"sigmoid", {"g * y * (1 - y)"}},
    [I_SIN] = {"sin", {"g * cos(a)"}},
    [I_COS] = {"cos", {"-g * sin(a)"}},
    [I_TAN] = {"tan", {"g * (1 + y * y)"}},
    [I_ASIN] = {"asin", {"g * rsqrt(1 - a * a)"}},
    [I_ACOS] = {"acos", {"-g * rsqrt(1 - a * a)"}},
    [I_ATAN] = {"atan", {"g / (1 + a * a)"}},
    [I_SINH] = {"sinh", {"g * cosh(a)"}},
    [I_COSH] = {"cosh", {"g * sinh(a)"}},
    [I_TANH] = {"tanh", {"g * (1 - y * y)"}},
    [I_ASINH] = {"asinh", {"g * rsqrt(a * a + 1)"}},
    [I_ACOSH] = {"acosh", {"g * rsqrt(a * a - 1)"}},
    [I_ATANH] = {"atanh", {"g / (1 - a * a)"}},
    [I_FABS] = {"abs", {"select(a < 0, -g, g)"}},
    [I_FLOOR] = {.op = "floor"},
    [I_CEIL] = {.op = "ceil"},
    [I_TRUNC] = {.op = "trunc"},
    [I_ROUND] = {.op = "round"},
    [I_ATAN2] = {"atan2", {"g * b / (a * a + b * b)", "-g * a / (a * a + b * b)"}},
    [I_POW] = {"power", {"g * b * pow(a, b - 1)", "select(y == 0, y, g * y * log(a))"}},
    [I_FMOD] = {"mod", {"g", "-g * trunc(a / b)"}},
};

static const Derivative *derivative_of(const Call *k, Ref e) {
  const Derivative *row = e->kind == K_INTRIN ? &of_intrinsics[e->i] : &of_kinds[e->kind];
  if (!row->op) refuse(k, "%s has no derivative", show(k->c, e));
  return row;
}

// What `e`, whose adjoint is `g`, adds to the adjoint of the variable `x`; NULL if nothing.
static Ref differentiate(const Call *k, Ref e, Ref g, Ref x) {
  Ctx *c = k->c;
  if (e == x) return g;
  if (!is_float(e->dtype) || !mentions(c, e, x)) return NULL;
  if (e->kind == K_CAST) return differentiate(k, e->kid[CAST_VALUE], g, x);
  if (e->kind == K_SELECT) {
    // The choice comes last, since the arm that is not taken may have no finite derivative.
    Ref then = differentiate(k, e->kid[SELECT_THEN], g, x), zero = number(c, g->dtype, 0);
    Ref otherwise = differentiate(k, e->kid[SELECT_ELSE], g, x);
    if (!then && !otherwise) return NULL;
    return choose(c, e->kid[SELECT_IF], then ? then : zero, otherwise ? otherwise : zero);
  }
  static const char *const names[] = {"g", "y", "a", "b"};
  Ref total = NULL;
  EACH (part, e) {
    const char *text = derivative_of(k, e)->adjoints[part_at];
    if (!text) continue;
    Ref share =
        differentiate(k, part, formula(c, text, names, REFS(g, e, e->kid[0], last_of(e))), x);
    if (share) total = total ? add(c, total, share) : share;
  }
  return total;
}

// `tensors` gives the tensor that each variable, and each part that is already computed, stands
// for.
static Ref emit_on_tensors(Call *k, Ref e, Map *tensors) {
  Ctx *c = k->c;
  if (map_get(tensors, e)) return map_get(tensors, e);
  if (is_literal(e)) return emit_scalar(k->b, e->dtype, e);
  Refs operands = {0};
  EACH (part, e) PUSH(c, &operands, emit_on_tensors(k, part, tensors));
  return map_put(c, tensors, e, emit_op(k->b, derivative_of(k, e)->op, operands.n, operands.at));
}

static Ref gradient_of_formula(Call *k, const Backward *back, const char *text) {
  Ctx *c = k->c;
  const DType real = dtype_of(back->result);
  const char **names = NEW(c, const char *, k->args->n);
  Refs values = {0};
  Map tensors = {0};
  EACH (given, k->args) {
    names[given_at] = k->signature->params[given_at].name;
    Ref tensor = is_tensor(given) ? given : emit_scalar(k->b, real, given);
    Ref element = new_var(c, names[given_at], prim_type(c, dtype_of(tensor)));
    PUSH(c, &values, element);
    map_put(c, &tensors, element, tensor);
  }
  Ref g = new_var(c, "g", prim_type(c, real)), y = formula(c, text, names, values.n, values.at);
  map_put(c, &tensors, g, back->adjoint);
  map_put(c, &tensors, y, back->result);
  Ref share = differentiate(k, y, g, values.at[back->at]);
  return share ? emit_on_tensors(k, share, &tensors) : NULL;
}

GRADIENT_RULE(formula) { return gradient_of_formula(k, back, k->op->scalar); }

// The row's formula has a kink where the operands are equal, and the function has none.
GRADIENT_RULE(log_add_exp) {
  Ref lead = OP(k->b, "subtract", input(k, back->at), input(k, 1 - back->at));
  return OP(k->b, "multiply", back->adjoint, OP(k->b, "sigmoid", lead));
}

GRADIENT_RULE(prelu) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref x = input(k, 0), alpha = input(k, 1), g = back->adjoint;
  Ref column = shape_value(
      c, with_kid(c, list_repeat(c, i64(c, 1), rank_of(x)), arg_axis(k, "axis"), dim_at(alpha, 0)));
  Ref zero = scalar_constant(c, dtype_of(x), 0), below = OP(b, "less", x, zero);
  if (back->at == 0)
    return OP(b, "where", below, OP(b, "multiply", g, OP(b, "reshape", alpha, column)), g);
  Ref terms = OP(b, "where", below, OP(b, "multiply", g, x), zero);
  return OP(b, "reshape", OP(b, "collapse_sum_to", terms, column), shape_like(c, alpha));
}
