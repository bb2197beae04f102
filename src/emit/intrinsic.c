// Intrinsics in C.
#include "emit/expr.h"

static const char *c_arguments(Writer *w, Ref e, int first) {
  Text text = {0};
  for (int i = first; i < e->n; i++)
    put(w->c, &text, "%s%s", i > first ? ", " : "", c_expr(w, e->kid[i]));
  return text_of(&text);
}

static const char *c_kernel_call(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref kernel = mod_get(w->emitter->mod, e->kid[0]);
  if (implicit_symbols(c, kernel)->n)
    fail(c, "kernel '%s' has buffers of unknown size, so another kernel cannot call it",
         name_of(e->kid[0]));
  EACH (param, kernel->kid[KERNEL_PARAMS]) {
    Ref given = e->kid[param_at + 1];
    if ((param->kind == K_BUFFER || param->dtype == HANDLE) !=
        (given->kind == K_BUFFER || given->dtype == HANDLE))
      fail(c, "argument %d does not suit kernel '%s'", param_at, name_of(e->kid[0]));
  }
  const int number = kernel_number(w->emitter, e->kid[0]);
  const char *head = format(c, "%s(t%s%s", w->emitter->program.kernels.at[number].symbol,
                            e->n > 1 ? ", " : "", c_arguments(w, e, 1));
  if (!kernel->dtype) return format(c, "({ if (%s)) %s; 0; })", head, w->on_failure);
  const char *result = new_name(w, "r");
  return format(c, "({ %s %s = {0}; if (%s, &%s)) %s; %s; })",
                value_type(w->emitter, kernel->dtype), result, head, result, w->on_failure, result);
}

static const char *c_reinterpret(Writer *w, Ref e) {
  Ctx *c = w->c;
  const DType to = e->dtype, from = e->kid[0]->dtype;
  if (lanes_of(e) > 1 && (computed_as(to) != to || computed_as(from) != from))
    return lane_by_lane(w, e);
  const char *value = c_expr(w, e->kid[0]), *source = stored_type(w->emitter, from);
  if (is_narrow_float(from)) value = format(c, "rt_narrow(%d, %s)", dtype_code(from), value);
  value = format(c, "RT_REINTERPRET(%s, %s, %s)", source, stored_type(w->emitter, to), value);
  return is_narrow_float(to) ? format(c, "rt_widen(%d, %s)", dtype_code(to), value) : value;
}

static const char *c_lane_reduction(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref vector = e->kid[0];
  if (is_fast_vector(vector->dtype))
    return format(c, "rt_%s_x%d(%s)", intrinsic_info[e->i].name, lanes_of(vector),
                  c_expr(w, vector));
  Text text = {0};
  Ref whole = new_sym(c, "whole", vector->dtype), total = NULL;
  const char *name = name_variable(w, whole), *value = c_expr(w, vector);
  for (int i = 0; i < lanes_of(vector); i++) {
    Ref lane = lane_of(w, &text, whole, format(c, "%d", i));
    total = total ? binary(c, intrinsic_info[e->i].folds, total, lane) : lane;
  }
  return format(c, "({ const %s %s = %s; %s%s; })", type_for(w, vector), name, value,
                text_of(&text), c_expr(w, total));
}

static const char *c_vector_intrinsic(Writer *w, Ref e) {
  static const bool fast[N_INTRINSICS] = {
      [I_EXP] = true,   [I_ERF] = true,  [I_TANH] = true,  [I_SIGMOID] = true, [I_SQRT] = true,
      [I_RSQRT] = true, [I_FABS] = true, [I_ROUND] = true, [I_FLOOR] = true,   [I_CEIL] = true,
      [I_TRUNC] = true, [I_LOG] = true,  [I_LOG1P] = true, [I_EXPM1] = true,   [I_SIN] = true,
      [I_COS] = true,   [I_TAN] = true,  [I_ASIN] = true,  [I_ACOS] = true,    [I_ATAN] = true};
  if (e->i == I_ISNAN) return c_expr(w, binary(w->c, K_NE, e->kid[0], e->kid[0]));
  // C shifts as the IR does if the count is below the width.
  Ref count = last_of(e)->kind == K_BROADCAST ? last_of(e)->kid[BROADCAST_VALUE] : NONE;
  if ((e->i == I_SHIFT_LEFT || e->i == I_SHIFT_RIGHT) && count->kind == K_INT && count->i >= 0 &&
      count->i < dtype_bits(e->dtype) && dtype_bits(e->dtype) >= 8 && is_integer(e->dtype))
    return format(w->c, "(%s %s %d)", c_expr(w, e->kid[0]), e->i == I_SHIFT_LEFT ? "<<" : ">>",
                  (int)count->i);
  if (!fast[e->i] || !is_fast_vector(e->dtype)) return lane_by_lane(w, e);
  return format(w->c, "rt_%s_x%d(%s)", intrinsic_info[e->i].name, lanes_of(e),
                c_expr(w, e->kid[0]));
}

const char *c_intrinsic(Writer *w, Ref e) {
  // The text before, between and after the operands.
  static const char *const forms[N_INTRINSICS][3] = {
      [I_BIT_AND] = {"(", " & ", ")"},
      [I_BIT_OR] = {"(", " | ", ")"},
      [I_BIT_XOR] = {"(", " ^ ", ")"},
      [I_BIT_NOT] = {"(~", "", ")"},
      [I_SHIFT_LEFT] = {"rt_shift_left(", ", ", ")"},
      [I_SHIFT_RIGHT] = {"rt_shift_right(", ", ", ")"},
      [I_IPOW] = {"rt_integer_pow(", ", ", ")"},
      [I_ISNAN] = {"isnan((rt_real)", "", ")"},
      [I_CHECKED] = {"rt_checked_index(t, ", ", ", ")"},
      [I_THREADS] = {"rt_thread_count(t, ", "", ")"},
      [I_DISTANCE] = {"(0 - (uint64_t)(uintptr_t)", " + (uint64_t)(uintptr_t)", ")"},
      [I_PREFETCH] = {"__builtin_prefetch(", "", ", 0, 2)"},
      [I_PREFETCH_NEAR] = {"__builtin_prefetch(", "", ", 0, 3)"},
  };
  Ctx *c = w->c;
  const IntrinsicInfo *info = &intrinsic_info[e->i];
  const DType t = e->dtype;
  if (e->i == I_CALL) return c_kernel_call(w, e);
  if (e->i == I_DOT) return c_dot(w, e);
  if (e->i == I_LIKELY || e->i == I_PADDING) return c_expr(w, e->kid[0]);
  if (e->i == I_REINTERPRET) return c_reinterpret(w, e);
  if (info->folds) return c_lane_reduction(w, e);
  if (info->class == EFFECT && !forms[e->i][0]) fail(c, "T.%s cannot be compiled", info->name);
  if (dtype_lanes(t) > 1 && !(info->flags & BITWISE)) return c_vector_intrinsic(w, e);
  if (e->i == I_BIT_NOT && is_bool(t)) return c_expr(w, negate(c, e->kid[0]));
  const char *const *form = forms[e->i], *code = NULL;
  if (info->class == MATH)
    code = format(c, "%s%s(%s)", info->libm, float_suffix(t), c_arguments(w, e, 0));
  else if (e->i == I_CHECKED && w->launch)
    code = format(c, "rt_checked_index(t, %d, %s)", message_number(w, ""), c_arguments(w, e, 0));
  else if (e->i == I_SHIFT_RIGHT && !is_signed(t))
    code = format(c, "rt_ushift_right(%s)", c_arguments(w, e, 0));
  else if (!form[0])
    code = format(c, "rt_%s(%s, %d)", info->name, c_arguments(w, e, 0), dtype_bits(t));
  if (!code) {
    const char *first = c_expr(w, e->kid[0]);
    code = format(c, "%s%s%s%s%s", form[0], first, form[1], c_arguments(w, e, 1), form[2]);
  }
  return dtype_lanes(t) == 1 ? confined(w, t, code) : code;
}
