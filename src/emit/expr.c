// Scalar and vector expressions in C. Vectors use the GNU extension that gcc and clang share.
#include "emit/expr.h"

static const char *c_operator(Kind kind) {
  return kind == K_AND ? "&&" : kind == K_OR ? "||" : binary_spelling(kind);
}

static const char *c_division(Writer *w, Ref e, const char *a, const char *b) {
  Ctx *c = w->c;
  const bool rest = e->kind == K_MOD || e->kind == K_FLOORMOD,
             floors = e->kind == K_FLOORDIV || e->kind == K_FLOORMOD;
  const char *word = rest ? "mod" : "div";
  if (is_float(e->dtype)) {
    if (!floors && !rest) return format(c, "(%s / %s)", a, b);
    return format(c, "%s%s%s(%s, %s)", floors ? "rt_real_floor" : "f", word, float_suffix(e->dtype),
                  a, b);
  }
  const bool natural = !is_signed(e->dtype) || (bounds_of(c, &w->facts, e->kid[LEFT]).lo >= 0 &&
                                                bounds_of(c, &w->facts, e->kid[RIGHT]).lo >= 0);
  const int64_t by = e->kid[RIGHT]->kind == K_INT ? e->kid[RIGHT]->i : 0;
  if (natural && by > 0) {
    // A GPU has no 64-bit division, and makes do with many instructions.
    const bool small = w->launch && is_signed(e->dtype) && by <= UINT32_MAX &&
                       bounds_of(c, &w->facts, e->kid[LEFT]).hi <= UINT32_MAX;
    return format(c, small ? "((uint32_t)%s %c (uint32_t)%s)" : "((uint64_t)%s %c %s)", a,
                  rest ? '%' : '/', b);
  }
  if (floors && by > 0 && (by & (by - 1)) == 0)
    return rest ? format(c, "(%s & (%s - 1))", a, b)
                : format(c, "(%s >> %d)", a, __builtin_ctzll(by));
  return format(c, "rt_%s%s(%s, %s)", natural ? "u" : floors ? "floor" : "", word, a, b);
}

static const char *c_binary(Writer *w, Ref e) {
  Ctx *c = w->c;
  const DType t = e->kid[LEFT]->dtype;
  const char *a = c_expr(w, e->kid[LEFT]), *b = c_expr(w, e->kid[RIGHT]);
  // Conditions on indices are cheaper to evaluate than to branch around.
  const bool eager = (e->kind == K_AND || e->kind == K_OR) && !(e->flags & HAS_LOAD) &&
                     !find_all(c, e, K_INTRIN)->n;
  const char *plain = format(c, "(%s %.*s %s)", a, eager ? 1 : 2, c_operator(e->kind), b);
  if (has_trait(e, COMPARE) || e->kind == K_AND || e->kind == K_OR) return plain;
  if (e->kind == K_MIN || e->kind == K_MAX) {
    const char *family = is_float(t) ? "" : is_signed(t) ? "i" : "u";
    plain = format(c, "rt_%s%s%s(%s, %s)", family, binary_spelling(e->kind),
                   is_float(t) ? float_suffix(t) : "", a, b);
    return confined(w, computed_as(t), plain);
  }
  if (has_trait(e, DIVIDES)) return confined(w, t, c_division(w, e, a, b));
  // Only the host's compiler can be told that signed integers wrap.
  if (w->launch && is_integer(t) && (e->flags & HAS_LOAD || t != I64))
    return confined(w, t, format(c, "((uint64_t)%s %s (uint64_t)%s)", a, c_operator(e->kind), b));
  return t == I64 || t == F32 || t == F64 ? plain : confined(w, t, plain);
}

static const char *c_vector_binary(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref left = e->kid[LEFT], right = e->kid[RIGHT];
  const DType t = left->dtype;
  const bool extreme = e->kind == K_MIN || e->kind == K_MAX,
             logical = e->kind == K_AND || e->kind == K_OR;
  if (extreme && is_integer(t))
    return c_expr(w, select_of(c, false, binary(c, e->kind == K_MIN ? K_LT : K_GT, left, right),
                               left, right));
  if (e->kind == K_DIV && element_of(t) == I32 && has_fast_width(t)) {
    const char *dividend = c_expr(w, left);
    return format(c, "rt_div_words_x%d(%s, %s)", lanes_of(e), dividend, c_expr(w, right));
  }
  const bool direct =
      logical || (has_trait(e, COMPARE) && !(is_bool(t) && has_trait(e, ORDERS))) ||
      (computed_as(t) == t && (has_trait(e, POLYNOMIAL) || (e->kind == K_DIV && is_float(t))));
  if (!direct && !(extreme && is_fast_vector(t))) return lane_by_lane(w, e);
  const char *a = c_expr(w, left), *b = c_expr(w, right);
  if (extreme) {
    // Against a limit that is a number, one instruction does it and keeps NaN.
    const bool limit =
        right->kind == K_BROADCAST && is_literal(right->kid[0]) && !isnan(right->kid[0]->f);
    const char *name = !limit             ? binary_spelling(e->kind)
                       : e->kind == K_MIN ? "at_most"
                                          : "at_least";
    return format(c, "rt_%s_x%d(%s, %s)", name, lanes_of(e), a, b);
  }
  const char *plain = format(c, "(%s %.*s %s)", a, logical ? 1 : 2, c_operator(e->kind), b);
  return has_trait(e, COMPARE) ? format(c, "__builtin_convertvector(%s, %s)", plain, type_for(w, e))
                               : plain;
}

static const char *c_select(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref cond = e->kid[SELECT_IF];
  const char *padded = c_padded_load(w, e);
  if (padded) return padded;
  const char *test = c_expr(w, cond), *a = c_expr(w, e->kid[SELECT_THEN]),
             *b = c_expr(w, e->kid[SELECT_ELSE]);
  if (lanes_of(cond) == 1) return format(c, "(%s ? %s : %s)", test, a, b);
  const DType bits = with_lanes(DTYPE(RX_INT, dtype_bits(computed_as(e->dtype))), lanes_of(e));
  const char *whole = stored_type(w->emitter, bits), *mask = new_name(w, "mask");
  return format(
      c,
      "({ const %s %s = __builtin_convertvector(%s, %s); (%s)((%s & (%s)%s) | (~%s & (%s)%s)); })",
      whole, mask, test, whole, type_for(w, e), mask, whole, a, mask, whole, b);
}

static const char *c_broadcast(Writer *w, Ref e) {
  if (e->kid[0]->kind == K_FLOAT) return c_vector_literal(w, e);
  const char *value = c_expr(w, e->kid[0]), *type = type_for(w, e);
  if (is_bool(e->dtype)) return format(w->c, "((%s){0} - %s)", type, value);
  // Subtracting zero keeps a minus zero, which adding it would not.
  return format(w->c, "((%s)%s - (%s){0})", type_for(w, e->kid[0]), value, type);
}

static const char *c_ramp(Writer *w, Ref e) {
  if (!is_integer(e->dtype)) return lane_by_lane(w, e);
  Text steps = {0};
  for (int i = 0; i < lanes_of(e); i++) put(w->c, &steps, "%d, ", i);
  const char *base = c_expr(w, e->kid[RAMP_BASE]), *stride = c_expr(w, e->kid[RAMP_STRIDE]);
  const char *element = type_for(w, e->kid[0]);
  return format(w->c, "((%s)%s + (%s)%s * (%s){%s})", element, base, element, stride,
                type_for(w, e), text_of(&steps));
}

static const char *c_shuffle(Writer *w, Ref e) {
  Ctx *c = w->c;
  Text head = {0}, picked = {0};
  VEC(const char *) lanes = {0};
  EACH (vector, e->kid[SHUFFLE_VECTORS]) {
    const char *name = new_name(w, "part"), *value = c_expr(w, vector);
    put(c, &head, "const %s %s = %s; ", type_for(w, vector), name, value);
    for (int i = 0; i < lanes_of(vector); i++)
      PUSH(c, &lanes, lanes_of(vector) > 1 ? format(c, "%s[%d]", name, i) : name);
  }
  EACH (lane, e->kid[SHUFFLE_LANES]) {
    if (lane->kind != K_INT || lane->i < 0 || lane->i >= lanes.n)
      fail(c, "a shuffle picks lanes by constants below %d", lanes.n);
    put(c, &picked,
        !is_bool(e->dtype) ? "%s, "
        : lanes_of(e) > 1  ? "-!!%s, "
                           : "!!%s, ",
        lanes.at[lane->i]);
  }
  Ref sources = e->kid[SHUFFLE_VECTORS];
  if (sources->n == 2 && is_fast_vector(e->dtype) && sources->kid[0]->dtype == e->dtype &&
      sources->kid[1]->dtype == e->dtype) {
    Text order = {0};
    EACH (lane, e->kid[SHUFFLE_LANES]) put(c, &order, ", %d", (int)lane->i);
    const char *first = c_expr(w, sources->kid[0]);
    return format(c, "RT_SHUFFLE(rt_i32x%d, %s, %s%s)", lanes_of(e), first,
                  c_expr(w, sources->kid[1]), text_of(&order));
  }
  return format(c, "({ %s(%s){%s}; })", text_of(&head), type_for(w, e), text_of(&picked));
}

static const char *c_operation(Writer *w, Ref e) {
  Ctx *c = w->c;
  if (has_trait(e, BINARY)) return lanes_of(e) > 1 ? c_vector_binary(w, e) : c_binary(w, e);
  switch (e->kind) {
    // clang-format off
    case K_INT: case K_FLOAT: return c_literal(w, e);
    case K_NOT: return format(c, "(%s%s)", lanes_of(e) > 1 ? "~" : "!", c_expr(w, e->kid[0]));
    case K_CAST: return c_cast(w, e);
    case K_SELECT: return c_select(w, e);
    case K_RAMP: return c_ramp(w, e);
    case K_BROADCAST: return c_broadcast(w, e);
    case K_SHUFFLE: return c_shuffle(w, e);
    case K_LOAD: return c_load(w, e);
    case K_INTRIN: return c_intrinsic(w, e);
    case K_ADDRESS:
      if (w->launch) return last_of(e) == NONE ? c_expr(w, e->kid[0]) : format(c, "&%s", c_element(w, e->kid[0], last_of(e)));
      if (last_of(e) == NONE) return format(c, "((rt_handle)%s)", c_expr(w, e->kid[0]));
      return format(c, "((rt_handle)&%s)", c_element(w, e->kid[0], last_of(e)));
    default: fail(c, "%s has no value here", show(c, e));
      // clang-format on
  }
}

const char *c_expr(Writer *w, Ref e) {
  const char *code = map_get(&w->names, e);
  if (code) return code;
  code = c_operation(w, e);
  const int spare = is_integer(e->dtype) && e->kind != K_INT ? 8 - dtype_bits(e->dtype) : 0;
  if (spare <= 0) return code;
  // An integer narrower than its byte is the low bits, whatever the others hold.
  const char *type = type_for(w, e);
  return format(w->c, "((%s)((%s)(%s * %d) >> %d))", type, type, code, 1 << spare, spare);
}
