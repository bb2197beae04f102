// Python's operators on the values of definitions.
#include "import/onnx/language/language.h"

enum { MAX_LIST = 1 << 16 };

void fail_expecting(const Use *u, const char *wanted, Ref value) {
  Ctx *c = u->c;
  fail_with_stack(u, format(c, "%s expected %s, not %s", operator_name(u), wanted, show(c, value)));
}

Ref as_condition(Ctx *c, Ref value) {
  if (!is_number(value)) return boolean(c, value->kind == K_LIST ? value->n > 0 : value != NONE);
  Ref cond = is_bool(value->dtype) ? value : EXPR(c, "$0 != 0", value);
  const Verdict verdict = dims_hold(c, cond);
  return verdict == MAYBE ? cond : boolean(c, verdict == YES);
}

static const struct {
  const char *spelling, *on_tensors;
  Kind on_numbers;
} operators[] = {
    {"+", "add", K_ADD},
    {"-", "subtract", K_SUB},
    {"*", "multiply", K_MUL},
    {"/", "divide", K_DIV},
    {"//", "floor_divide", K_FLOORDIV},
    {"%", "floor_mod", K_FLOORMOD},
    {"==", "equal", K_EQ},
    {"!=", "not_equal", K_NE},
    {"<", "less", K_LT},
    {"<=", "less_equal", K_LE},
    {">", "greater", K_GT},
    {">=", "greater_equal", K_GE},
    {"&", "logical_and", K_AND},
    {"|", "logical_or", K_OR},
    {"@", "matmul", K_NONE},
    {"**", "power", K_NONE},
};

static Ref combine_numbers(Ctx *c, Kind kind, Ref a, Ref b) {
  if (kind == K_DIV) return arith(c, kind, cast(c, F64, a), cast(c, F64, b));
  if (kind == K_FLOORDIV && is_int(b, 0)) fail(c, "a size is divided by zero");
  if (kind == K_AND || kind == K_OR) return arith(c, kind, as_condition(c, a), as_condition(c, b));
  Ref exact = kind == K_FLOORDIV && a->dtype == I64 && b->dtype == I64 && !is_literal(b)
                  ? divide_exactly(c, a, b)
                  : NULL;
  Ref result = exact ? exact : arith(c, kind, a, b);
  return is_bool(result->dtype) ? as_condition(c, result) : simplify_dim(c, result);
}

static Ref combine_lists(const Use *u, Kind kind, Ref a, Ref b) {
  Ctx *c = u->c;
  if (kind == K_ADD && b->kind == K_LIST) return list_join(c, a, b);
  if (kind != K_MUL || b->kind != K_INT || b->i > MAX_LIST / MAX(a->n, 1))
    fail_expecting(u, "a number or a tensor", a);
  Refs items = {0};
  for (int64_t i = 0; i < b->i; i++) push_all(c, &items, a);
  return list_of(c, &items);
}

static bool is_neutral(Kind kind, Ref value) {
  const bool adds = kind == K_ADD || kind == K_SUB, scales = kind == K_MUL || kind == K_DIV;
  return (adds || scales) && is_literal(value) && number_of(value) == scales;
}

// A disjunction, which is symbolic if the numbers in it are.
static Ref contains(const Use *u, Ref items, Ref wanted) {
  Ctx *c = u->c;
  if (items->kind != K_LIST) fail_expecting(u, "a list", items);
  Ref found = boolean(c, false);
  EACH (item, items)
    found =
        as_condition(c, either(c, found, as_condition(c, binary_on_values(u, "==", item, wanted))));
  return found;
}

Ref binary_on_values(const Use *u, const char *spelling, Ref a, Ref b) {
  Ctx *c = u->c;
  if (same(spelling, "is") || same(spelling, "is not"))
    return boolean(c, (a == b) == same(spelling, "is"));
  if (same(spelling, "in")) return contains(u, b, a);
  if (same(spelling, "not in")) return negate(c, contains(u, b, a));
  int at = 0;
  while (at < COUNT(operators) && !same(operators[at].spelling, spelling)) at++;
  if (at == COUNT(operators)) fail_with_stack(u, format(c, "there is no operator %s", spelling));
  const Kind kind = operators[at].on_numbers;
  if (is_number(a) && is_number(b) && kind != K_NONE) return combine_numbers(c, kind, a, b);
  const bool arithmetic =
      (is_number(a) || is_tensor_value(a)) && (is_number(b) || is_tensor_value(b));
  if (!arithmetic && (kind == K_EQ || kind == K_NE)) return boolean(c, (a == b) == (kind == K_EQ));
  if (a->kind == K_LIST) return combine_lists(u, kind, a, b);
  if (!arithmetic)
    fail_expecting(u, "a number or a tensor", is_number(a) || is_tensor_value(a) ? b : a);
  if (is_neutral(kind, b)) return a;
  if (is_neutral(kind, a) && kind != K_SUB && kind != K_DIV) return b;
  return APPLY(u->im, operators[at].on_tensors, a, b);
}

Ref unary_on_value(const Use *u, const char *spelling, Ref value) {
  Ctx *c = u->c;
  if (same(spelling, "not")) return negate(c, as_condition(c, value));
  if (value->kind == K_FLOAT) return float_of(c, value->dtype, -value->f);
  if (is_number(value)) return combine_numbers(c, K_SUB, i64(c, 0), value);
  return APPLY(u->im, same(spelling, "~") ? "logical_not" : "negative", value);
}
