// Conversions in C. Those between floats and small integers decide the speed of quantized models,
// so vectors of them go through int32 "words", by runtime/integers.h.
#include "emit/expr.h"

static bool is_short_integer(DType t) {
  return is_integer(t) && (dtype_bits(t) == 8 || dtype_bits(t) == 16);
}

static bool is_whole_and_small(Ref e) {
  if (e->kind == K_BROADCAST) e = e->kid[BROADCAST_VALUE];
  if (e->kind == K_CAST) return is_short_integer(e->kid[CAST_VALUE]->dtype);
  return e->kind == K_FLOAT && e->f == floor(e->f) && fabs(e->f) <= UINT16_MAX;
}

// The words for the saturating conversion of `round(y) + zero`, which is how tensors are quantized.
// Clamping first leaves the rounding to the conversion. NULL for any other value.
static const char *c_quantized(Writer *w, Ref x, DType to) {
  Ctx *c = w->c;
  const bool shifts = x->kind == K_ADD && is_whole_and_small(x->kid[RIGHT]);
  Ref rounded = shifts ? x->kid[LEFT] : x, zero = shifts ? x->kid[RIGHT] : number(c, x->dtype, 0);
  if (rounded->kind != K_INTRIN || rounded->i != I_ROUND) return NULL;
  const int lanes = lanes_of(x);
  Ref each = zero->kind == K_BROADCAST ? zero->kid[BROADCAST_VALUE] : zero;
  Ref limits[] = {lowest(c, element_of(to)), highest(c, element_of(to))};
  const char *codes[2], *y = new_name(w, "y"),
                        *words = value_type(w->emitter, with_lanes(I32, lanes));
  for (int i = 0; i < 2; i++)
    codes[i] = c_expr(w, cast(c, x->dtype, sub(c, cast(c, F32, limits[i]), each)));
  const char *shift =
      c_expr(w, cast(c, with_lanes(I32, lanes), each->kind == K_CAST ? each->kid[0] : each));
  const char *value = c_expr(w, rounded->kid[0]);
  // NaN becomes the lower limit, and must become 0.
  return format(c, "({ const %s %s = %s; (%s)(rt_nearest_x%d(%s, %s, %s) + %s)%s; })",
                type_for(w, x), y, value, words, lanes, y, codes[0], codes[1], shift,
                is_signed(to) ? format(c, " & (%s == %s)", y, y) : "");
}

// The words that hold a vector of small integers, or a vector of floats saturated to those.
static const char *c_words(Writer *w, Ref e) {
  Ctx *c = w->c;
  const DType t = element_of(e->dtype);
  Ref x = e->kind == K_CAST && !map_get(&w->names, e) ? e->kid[CAST_VALUE] : NONE;
  if (!is_fast_vector(x->dtype))
    return format(c, "rt_words_from_%s_x%d(%s)", dtype_name(c, t), lanes_of(e), c_expr(w, e));
  const char *quantized = c_quantized(w, x, t);
  return quantized ? quantized
                   : format(c, "rt_to_int_x%d(%s, %lld, %lld)", lanes_of(e), c_expr(w, x),
                            (long long)lowest(c, t)->i, (long long)highest(c, t)->i);
}

// Floats that become int64 nearly always fit in words.
static const char *c_longs(Writer *w, Ref e) {
  Ctx *c = w->c;
  const int lanes = lanes_of(e);
  Ref real = new_sym(c, "real", e->kid[CAST_VALUE]->dtype);
  const char *value = c_expr(w, e->kid[CAST_VALUE]), *name = name_variable(w, real);
  const char *any = lane_by_lane(w, with_kid(c, e, CAST_VALUE, real));
  return format(c,
                "({ const %s %s = %s; rt_any_x%d(rt_fabs_x%d(%s) >= 0x1p31F) ? %s : "
                "__builtin_convertvector(rt_to_words_x%d(%s), %s); })",
                type_for(w, real), name, value, lanes, lanes, name, any, lanes, name,
                type_for(w, e));
}

// NULL for a conversion that does not go through words.
static const char *c_stepped_cast(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref x = e->kid[CAST_VALUE];
  const int lanes = lanes_of(e);
  const DType to = e->dtype, from = x->dtype, words = with_lanes(I32, lanes);
  if (element_of(to) == I16 && is_integer(from) && dtype_bits(from) == 8 &&
      (lanes == 16 || lanes == 32))
    return format(c, "RT_SHORTS_x%d(%s, \"vpmov%cxbw\", %s)", lanes, type_for(w, e),
                  is_signed(from) ? 's' : 'z', c_expr(w, x));
  if (!has_fast_width(to)) return NULL;
  if (from == words && element_of(to) == F64)
    return format(c, "RT_DOUBLES(%s, %s)", type_for(w, e), c_expr(w, x));
  if (is_fast_vector(from) && element_of(to) == F16)
    return format(c, "rt_as_halves_x%d(%s)", lanes, c_expr(w, x));
  if (is_fast_vector(from) && element_of(to) == I64) return c_longs(w, e);
  if (is_fast_vector(from) && to == words)
    return format(c, "rt_to_words_x%d(%s)", lanes, c_expr(w, x));
  if (is_short_integer(to) && is_fast_vector(from))
    return format(c, "rt_%s_from_words_x%d(%s)", dtype_name(c, element_of(to)), lanes,
                  c_words(w, e));
  // Bytes that are widened fit; words that are narrowed wrap, which gcc does well in two steps.
  if (element_of(to) == I16 && is_short_integer(from) && dtype_bits(from) == 8)
    return format(c, "rt_int16_from_words_x%d(%s)", lanes, c_words(w, x));
  if (from == words && is_integer(to) && dtype_bits(to) == 8)
    return c_expr(w, with_kid(c, e, 0, node(c, K_CAST, with_lanes(I16, lanes), 0, REFS(x))));
  if (!is_short_integer(from) || (to != words && !is_fast_vector(to))) return NULL;
  return format(c, "__builtin_convertvector(%s, %s)", c_words(w, x), type_for(w, e));
}

const char *c_cast(Writer *w, Ref e) {
  Ctx *c = w->c;
  const DType to = e->dtype, from = e->kid[0]->dtype;
  const bool saturates = is_float(from) && is_integer(to);
  const char *stepped = c_stepped_cast(w, e);
  if (stepped) return stepped;
  if (lanes_of(e) > 1 && (saturates || is_narrow_float(to))) return lane_by_lane(w, e);
  if (lanes_of(e) > 1 && is_bool(to))
    return c_expr(w, binary(c, K_NE, e->kid[0], number(c, from, 0)));
  const char *value = c_expr(w, e->kid[0]);
  if (lanes_of(e) > 1)
    return format(c, "__builtin_convertvector(%s%s, %s)", is_bool(from) ? "-" : "", value,
                  type_for(w, e));
  if (saturates)
    value = format(c, "rt_to_%sint(%s, %d)", is_signed(to) ? "" : "u", value, dtype_bits(to));
  return confined(w, to, value);
}
