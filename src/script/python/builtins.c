// The few of Python's own functions that scripts use for their sizes.
#include <math.h>
#include <stdlib.h>

#include "script/read/reader.h"

static BUILTIN(length) { return python_int(r, items_of(r, a[0]).n); }

static Val to_sequence(Reader *r, const Val *a, int reversed) {
  const Vals items = a[0] ? items_of(r, a[0]) : (Vals){0};
  Vals result = {0};
  for (int i = 0; i < items.n; i++) PUSH(r->c, &result, items.at[reversed ? items.n - 1 - i : i]);
  return sequence(r, result.n, result.at);
}

static BUILTIN(zip) {
  Vals *columns = NEW(r->c, Vals, a[0]->n), rows = {0};
  int size = a[0]->n ? INT32_MAX : 0;
  for (int i = 0; i < a[0]->n; i++) {
    columns[i] = items_of(r, a[0]->items[i]);
    size = MIN(size, columns[i].n);
  }
  for (int at = 0; at < size; at++) {
    Vals row = {0};
    for (int i = 0; i < a[0]->n; i++) PUSH(r->c, &row, settle(r, columns[i].at[at]));
    PUSH(r->c, &rows, sequence(r, row.n, row.at));
  }
  return sequence(r, rows.n, rows.at);
}

static BUILTIN(enumerate) {
  Vals items = items_of(r, a[0]);
  for (int i = 0; i < items.n; i++)
    items.at[i] = sequence(r, 2, (Val[]){python_int(r, i), settle(r, items.at[i])});
  return sequence(r, items.n, items.at);
}

static Val accumulate(Reader *r, const Val *a, int multiply) {
  const Vals items = items_of(r, a[0]);
  Val total = python_int(r, multiply);
  for (int i = 0; i < items.n; i++)
    total = settle(r, apply_binary(r, multiply ? "*" : "+", total, settle(r, items.at[i])));
  return total;
}

static Val extreme(Reader *r, const Val *a, int kind) {
  const Vals items = items_of(r, a[0]->n == 1 ? a[0]->items[0] : a[0]);
  if (!items.n) fail(r->c, "there are no values to choose from");
  Val best = items.at[0];
  for (int i = 1; i < items.n; i++) {
    Ref left = NULL, right = NULL;
    to_operands(r, best, items.at[i], &left, &right);
    if (best->kind != V_NUMBER || items.at[i]->kind != V_NUMBER)
      best = node_value(r, arith(r->c, kind, left, right));
    else if (truth_of(r, apply_binary(r, kind == K_MIN ? "<" : ">", items.at[i], best)))
      best = items.at[i];
  }
  return best;
}

double to_double(Reader *r, Val v) {
  if (is_node(v, K_STR)) {
    const char *text = str_of(v->node), *word = text + (*text == '-' || *text == '+');
    const double sign = *text == '-' ? -1 : 1;
    if (word_in("inf Inf INF infinity Infinity", word)) return sign * INFINITY;
    if (word_in("nan NaN NAN", word)) return copysign(NAN, sign);
    if (text[strspn(text, "0123456789+-.eE")]) mismatch(r, "a number", v);
    v = eval_text(r, text, false);
  }
  if (is_node(v, K_CONST) && rank_of(v->node) == 0)
    return number_of(constant_element(r->c, v->node, 0));
  if (v->kind > V_NUMBER || !is_literal(v->node)) mismatch(r, "a number", v);
  return number_of(v->node);
}

enum { AS_IS, SQRT, LOG, LOG2, EXP, TRUNCATE, FLOOR, CEIL, ROUND };

static Val math_function(Reader *r, const Val *a, int which) {
  static double (*const functions[])(double) = {NULL,  sqrt,  log,  log2,     exp,
                                                trunc, floor, ceil, nearbyint};
  if (which >= TRUNCATE && a[0]->kind <= V_NUMBER && a[0]->node->kind == K_INT)
    return python_int(r, a[0]->node->i);
  const double x = to_double(r, a[0]), y = which ? functions[which](x) : x;
  if (which < TRUNCATE) return python_float(r, y);
  if (!(fabs(y) < 0x1p63)) fail(r->c, "%g is not an integer of 64 bits", y);
  return python_int(r, (int64_t)y);
}

static BUILTIN(absolute) { return to_double(r, a[0]) < 0 ? apply_unary(r, "-", a[0]) : a[0]; }

static BUILTIN(string) { return as_text(r, a[0]); }
static BUILTIN(truth) { return python_bool(r, truth_of(r, a[0])); }

static BUILTIN(alias) { return container(r, V_ALIAS, 1, a); }

static Val named_symbol(Reader *r, const Val *a, int fallback) {
  const Ref dtype = dtype_node(r->c, a[1] ? to_dtype(r, a[1]) : (DType)fallback);
  return new_value(r, (Value){.kind = V_FRESH, .node = dtype, .text = to_text(r, a[0])});
}

const Builtin python_builtins[] = {
    {"len", "items", length, 0},
    {"list tuple", "items?", to_sequence, false},
    {"reversed", "items", to_sequence, true},
    {"zip", "*columns", zip, 0},
    {"enumerate", "items", enumerate, 0},
    {"sum", "items", accumulate, false},
    {"np.prod", "items", accumulate, true},
    {"min", "*values", extreme, K_MIN},
    {"max", "*values", extreme, K_MAX},
    {"abs", "x", absolute, 0},
    {"float", "x", math_function, AS_IS},
    {"int", "x", math_function, TRUNCATE},
    {"round", "x", math_function, ROUND},
    {"np.sqrt", "x", math_function, SQRT},
    {"np.log", "x", math_function, LOG},
    {"np.log2", "x", math_function, LOG2},
    {"np.exp", "x", math_function, EXP},
    {"np.floor", "x", math_function, FLOOR},
    {"np.ceil", "x", math_function, CEIL},
    {"str", "x", string, 0},
    {"bool", "x", truth, 0},
    {"I.meta_var T.meta_var", "value", alias, 0},
    {"TypeVar", "name dtype? bound?", named_symbol, I64},
    {"T.Var T.SizeVar T.size_var", "name dtype?", named_symbol, I32},
    {0},
};
