// What an operator's functions use to read their call and to object to it.
#include "ir/op/op.h"

static const char *prefixed(const Call *k, const char *fmt, va_list args) {
  Text text = {0};
  if (!is_at_named_place(k->c)) put(k->c, &text, "R.%s: ", k->op->name);
  put_va(k->c, &text, fmt, args);
  return text_of(&text);
}

_Noreturn void refuse(const Call *k, const char *fmt, ...) {
  va_list args;
  va_start(args, fmt);
  const char *message = prefixed(k, fmt, args);
  va_end(args);
  fail(k->c, "%s", message);
}

void require(Call *k, Ref cond, const char *fmt, ...) {
  Ctx *c = k->c;
  cond = simplify_dim(c, cond);
  if (is_int(cond, 1)) return;
  va_list args;
  va_start(args, fmt);
  const char *message = prefixed(k, fmt, args);
  va_end(args);
  if (is_int(cond, 0)) fail(c, "%s", message);
  PUSH(c, &k->checks, assertion(c, cond, message));
}

void require_equal(Call *k, Ref a, Ref b, const char *what) {
  if (a == b) return;
  require(k, arith(k->c, K_EQ, a, b), "%s must be equal, but are %s and %s", what, show(k->c, a),
          show(k->c, b));
}

void require_same_dtype(const Call *k, Ref a, Ref b) {
  if (dtype_of(a) && dtype_of(b) && dtype_of(a) != dtype_of(b))
    WRONG_TYPE(k->c, refuse(k, "the operands must have one dtype, not %s and %s%s",
                            dtype_name(k->c, dtype_of(a)), dtype_name(k->c, dtype_of(b)),
                            is_at_named_place(k->c) ? "" : "; convert one with R.astype"));
}

Ref input(const Call *k, int at) { return k->args->kid[at]; }

Ref arg(const Call *k, const char *name) {
  const int at = find_param(k->signature, name);
  if (at < 0) refuse(k, "internal error: there is no parameter '%s'", name);
  return input(k, at);
}

void set_arg(Call *k, const char *name, Ref value) {
  k->args = with_kid(k->c, k->args, find_param(k->signature, name), value);
}

bool has_arg(const Call *k, const char *name) {
  return find_param(k->signature, name) >= 0 && arg(k, name) != NONE;
}

static Ref literal_arg(const Call *k, const char *name) {
  Ref value = arg(k, name);
  if (!is_literal(value)) refuse(k, "'%s' must be a constant, not %s", name, show(k->c, value));
  return value;
}

int64_t arg_int(const Call *k, const char *name) {
  return cast(k->c, I64, literal_arg(k, name))->i;
}
double arg_float(const Call *k, const char *name) { return number_of(literal_arg(k, name)); }

const char *arg_str(const Call *k, const char *name) {
  Ref value = arg(k, name);
  if (value->kind != K_STR) refuse(k, "'%s' must be a string, not %s", name, show(k->c, value));
  return str_of(value);
}

int arg_choice(const Call *k, const char *name, const char *choices) {
  const char *given = arg_str(k, name), *choice = choices;
  for (int position = 0;; position++) {
    const size_t size = strcspn(choice, "|");
    if (size == strlen(given) && !strncmp(choice, given, size)) return position;
    if (!choice[size]) refuse(k, "'%s' must be one of %s, not \"%s\"", name, choices, given);
    choice += size + 1;
  }
}

DType arg_dtype(const Call *k, const char *name, DType fallback) {
  return has_arg(k, name) ? arg(k, name)->dtype : fallback;
}

int wrap_axis(const Call *k, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    refuse(k, "axis %lld is out of range for %d dimensions", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

static int first_rank(const Call *k) {
  EACH (given, k->args) {
    Ref first = given->kind == K_TUPLE || given->kind == K_VAR ? type_of(k->c, given) : given;
    if (first->kind == K_TUPLE_TYPE && first->n) first = first->kid[0];
    if (is_tensor(first)) return rank_of(first);
  }
  return 0;
}

int arg_axis(const Call *k, const char *name) {
  return wrap_axis(k, arg_int(k, name), first_rank(k));
}

Ref arg_axes(const Call *k, const char *name) {
  Ref given = arg(k, name);
  const int rank = first_rank(k);
  Refs axes = {0};
  for (int i = 0; i < (given == NONE ? rank : given->n); i++) {
    Ref axis = i64(k->c, given == NONE ? i : wrap_axis(k, given->kid[i]->i, rank));
    if (refs_find(&axes, axis) >= 0) refuse(k, "'%s' names axis %d twice", name, (int)axis->i);
    PUSH(k->c, &axes, axis);
  }
  return list_of(k->c, &axes);
}
