// Scalar and vector expressions in C. Vectors use the GNU extension that gcc and clang share.
#include <inttypes.h>

#include "emit/writer.h"

static int lanes_of(Ref e) { return dtype_lanes(e->dtype); }

static const char *element_type(Ctx *c, DType t) {
  if (t == HANDLE) return "rt_handle";
  if (t == F32 || t == F64) return t == F32 ? "float" : "double";
  return format(c, "%sint%d_t", is_signed(t) ? "" : "u", 8 * dtype_bytes(t));
}

static bool is_power_of_two(int n) { return (n & (n - 1)) == 0; }

// A vector type has a twin, with "_at" after its name, for memory of any alignment.
const char *stored_type(Emitter *e, DType dtype) {
  Ctx *c = e->c;
  const char *element = element_type(c, element_of(dtype));
  int lanes = dtype_lanes(dtype);
  if (lanes <= 1) return element;
  while (!is_power_of_two(lanes)) lanes++;
  Ref name = str(c, format(c, "%s_x%d", element, lanes));
  if (!map_get(&e->vector_types, name))
    put(c, &e->types,
        "typedef %s %s __attribute__((vector_size(%d)));\ntypedef %s %s_at "
        "__attribute__((aligned(1)));\n",
        element, str_of(name), lanes * dtype_bytes(element_of(dtype)), str_of(name), str_of(name));
  return str_of(map_put(c, &e->vector_types, name, name));
}

static DType computed_as(DType t) {
  const int lanes = dtype_lanes(t);
  return is_narrow_float(t)        ? with_lanes(F32, lanes)
         : is_bool(t) && lanes > 1 ? with_lanes(I32, lanes)
                                   : t;
}

const char *value_type(Emitter *e, DType dtype) { return stored_type(e, computed_as(dtype)); }

static const char *type_for(Writer *w, Ref e) { return value_type(w->emitter, e->dtype); }
static const char *float_suffix(DType t) { return element_of(t) == F64 ? "" : "f"; }

// runtime/vector.h has fast functions for vectors of float32 in these widths.
static bool has_fast_width(DType t) {
  return dtype_lanes(t) == 4 || dtype_lanes(t) == 8 || dtype_lanes(t) == 16;
}
static bool is_fast_vector(DType t) { return element_of(t) == F32 && has_fast_width(t); }

// Brings the result of a C operation back into its scalar type.
static const char *confined(Writer *w, DType t, const char *code) {
  Ctx *c = w->c;
  if (is_narrow_float(t))
    return format(c, "rt_widen(%d, rt_narrow(%d, %s))", dtype_code(t), dtype_code(t), code);
  if (is_bool(t)) return format(c, "(%s != 0)", code);
  return format(c, "((%s)%s)", value_type(w->emitter, t), code);
}

static const char *c_literal(Writer *w, Ref e) {
  Ctx *c = w->c;
  if (e->kind == K_FLOAT) {
    if (isfinite(e->f))
      return format(c, signbit(e->f) ? "(%a%s)" : "%a%s", e->f, float_suffix(e->dtype));
    return confined(w, computed_as(e->dtype),
                    isnan(e->f) ? "NAN"
                    : e->f < 0  ? "-INFINITY"
                                : "INFINITY");
  }
  if (e->dtype == I64 && e->i == INT64_MIN) return "INT64_MIN";
  const char *wide = w->launch ? "L" : "LL";  // OpenCL's long long has 128 bits
  if (e->dtype == I64) return format(c, e->i < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", e->i, wide);
  return format(c, "((%s)%" PRIu64 "U%s)", type_for(w, e), (uint64_t)e->i, wide);
}

// ---- Any vector operation can be done lane by lane. ----

// Declares a vector operand in `text`, and gives a scalar that stands for its lane `lane`.
static Ref lane_of(Writer *w, Text *text, Ref e, const char *lane) {
  Ctx *c = w->c;
  if (!has_trait(e, SCALAR) || lanes_of(e) <= 1) return e;
  if (e->kind == K_BROADCAST) return e->kid[0];
  Ref element = new_sym(c, "lane", element_of(e->dtype));
  if (e->kind == K_RAMP) {
    map_put(c, &w->names, element, confined(w, element->dtype, lane));
    return add(c, e->kid[RAMP_BASE], mul(c, element, e->kid[RAMP_STRIDE]));
  }
  const char *name = new_name(w, "lanes"), *value = c_expr(w, e);
  put(c, text, "const %s %s = %s; ", type_for(w, e), name, value);
  map_put(c, &w->names, element,
          format(c, is_bool(e->dtype) ? "(%s[%s] != 0)" : "%s[%s]", name, lane));
  return element;
}

static Ref lane_indices(Writer *w, Text *text, Ref indices, const char *lane) {
  return with_kid(w->c, indices, indices->n - 1, lane_of(w, text, last_of(indices), lane));
}

static const char *lane_by_lane(Writer *w, Ref e) {
  Ctx *c = w->c;
  Text text = {0};
  const char *lane = new_name(w, "l"), *result = new_name(w, "r");
  Refs kids = {0};
  EACH (kid, e)
    PUSH(c, &kids,
         kid->kind == K_LIST ? lane_indices(w, &text, kid, lane) : lane_of(w, &text, kid, lane));
  const char *value =
      c_expr(w, e->kind == K_RAMP ? lane_of(w, &text, e, lane)
                                  : node(c, e->kind, element_of(e->dtype), e->i, kids.n, kids.at));
  return format(c, "({ %s%s %s = {0}; for (int %s = 0; %s < %d; %s++) %s[%s] = %s%s; %s; })",
                text_of(&text), type_for(w, e), result, lane, lane, lanes_of(e), lane, result, lane,
                is_bool(e->dtype) ? "-(int)" : "", value, result);
}

// ---- Memory. ----

const char *c_element(Writer *w, Ref buffer, Ref indices) {
  Ctx *c = w->c;
  Ref position = flat_index(c, buffer, indices);
  if (dtype_lanes(buffer->dtype) > 1)
    position = mul(c, position, i64(c, dtype_lanes(buffer->dtype)));
  const char *pointer = c_expr(w, buffer);
  return format(c, "%s[%s]", pointer, c_expr(w, position));
}

// An element of a buffer of vectors is a run of its scalars.
static void as_scalar_buffer(Writer *w, Ref *buffer, Ref *indices) {
  Ctx *c = w->c;
  const int lanes = dtype_lanes((*buffer)->dtype);
  if (lanes == 1) return;
  Ref flat = new_buffer(c, "flat", element_of((*buffer)->dtype), INTS(c, 1), NULL);
  map_put(c, &w->names, flat, c_expr(w, *buffer));
  *indices =
      LIST(c, ramp(c, mul(c, flat_index(c, *buffer, *indices), i64(c, lanes)), i64(c, 1), lanes));
  *buffer = flat;
}

// The address of a vector whose lanes lie side by side; else NULL.
static const char *run_address(Writer *w, Ref buffer, Ref indices) {
  Ref index = last_of(indices), strides = buffer->kid[BUFFER_STRIDES];
  if (index->kind != K_RAMP || !is_int(index->kid[RAMP_STRIDE], 1) ||
      !is_power_of_two(lanes_of(index)) || (strides->n && !is_int(last_of(strides), 1)))
    return NULL;
  return format(
      w->c, "&%s",
      c_element(w, buffer, with_kid(w->c, indices, indices->n - 1, index->kid[RAMP_BASE])));
}

static bool has_fast_mask(Ref mask, DType dtype) {
  return mask != NONE && dtype_bits(dtype) == 32 && has_fast_width(dtype);
}

static const char *c_load(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref buffer = e->kid[LOAD_BUFFER], indices = e->kid[LOAD_INDICES], mask = e->kid[LOAD_MASK];
  if (lanes_of(e) == 1) {
    const char *value = c_element(w, buffer, indices);
    if (is_narrow_float(e->dtype))
      value = format(c, "rt_widen(%d, %s)", dtype_code(e->dtype), value);
    if (is_bool(e->dtype)) value = confined(w, BOOL, value);
    return mask == NONE ? value : format(c, "(%s ? %s : 0)", c_expr(w, mask), value);
  }
  as_scalar_buffer(w, &buffer, &indices);
  const char *run = run_address(w, buffer, indices), *type = type_for(w, e);
  if (run && has_fast_mask(mask, e->dtype))
    return format(c, "((%s)rt_load_masked_x%d(%s, %s))", type, lanes_of(e), run, c_expr(w, mask));
  if (run && mask == NONE && element_of(e->dtype) == BF16) {
    const char *halves = stored_type(w->emitter, e->dtype),
               *words = stored_type(w->emitter, with_lanes(U32, lanes_of(e)));
    return format(c, "((%s)(__builtin_convertvector(*(const %s_at *)%s, %s) << 16))", type, halves,
                  run, words);
  }
  if (run && mask == NONE && element_of(e->dtype) == F16 && has_fast_width(e->dtype))
    return format(c, "rt_load_halves_x%d(%s)", lanes_of(e), run);
  if (!run || mask != NONE || is_narrow_float(e->dtype))
    return lane_by_lane(w, load_masked(c, buffer, indices, mask));
  const char *value = format(c, "(*(const %s_at *)%s)", stored_type(w->emitter, e->dtype), run);
  return is_bool(e->dtype) ? format(c, "__builtin_convertvector(%s != 0, %s)", value, type) : value;
}

void write_store(Writer *w, Ref s) {
  Ctx *c = w->c;
  Ref buffer = s->kid[STORE_BUFFER], indices = s->kid[STORE_INDICES], mask = s->kid[STORE_MASK];
  Ref value = s->kid[STORE_VALUE];
  const DType t = value->dtype;
  if (dtype_lanes(t) == 1) {
    const char *guard = mask == NONE ? "" : format(c, "if (%s) ", c_expr(w, mask)),
               *code = c_expr(w, value);
    if (is_narrow_float(t)) code = format(c, "rt_narrow(%d, %s)", dtype_code(t), code);
    line(w, "%s%s = %s;", guard, c_element(w, buffer, indices), code);
    return;
  }
  as_scalar_buffer(w, &buffer, &indices);
  const char *run = is_narrow_float(t) ? NULL : run_address(w, buffer, indices);
  const char *type = stored_type(w->emitter, t);
  if (run && has_fast_mask(mask, t)) {
    const char *kept = c_expr(w, mask);
    line(w, "rt_store_masked_x%d(%s, (rt_f32x%d)%s, %s);", dtype_lanes(t), run, dtype_lanes(t),
         c_expr(w, value), kept);
  } else if (run && mask == NONE) {
    const char *code = c_expr(w, value);
    line(w, "*(%s_at *)%s = %s;", type, run,
         is_bool(t) ? format(c, "__builtin_convertvector(-%s, %s)", code, type) : code);
  } else {
    Text text = {0};
    const char *lane = new_name(w, "l");
    indices = lane_indices(w, &text, indices, lane);
    mask = lane_of(w, &text, mask, lane);
    value = lane_of(w, &text, value, lane);
    line(w, "%sfor (int %s = 0; %s < %d; %s++)", text_of(&text), lane, lane, dtype_lanes(t), lane);
    write_store(w, NODE(c, K_STORE, 0, buffer, indices, mask, value));
  }
}

// ---- Operations. ----

static const char *c_operator(Kind kind) {
  return kind == K_AND ? "&&" : kind == K_OR ? "||" : binary_spelling(kind);
}

static const char *c_division(Writer *w, Ref e, const char *a, const char *b) {
  Ctx *c = w->c;
  const bool rest = e->kind == K_MOD || e->kind == K_FLOORMOD, floors = e->kind >= K_FLOORDIV;
  const char *word = rest ? "mod" : "div";
  if (is_float(e->dtype)) {
    if (!floors && !rest) return format(c, "(%s / %s)", a, b);
    return format(c, "%s%s%s(%s, %s)", floors ? "rt_real_floor" : "f", word, float_suffix(e->dtype),
                  a, b);
  }
  const bool natural = !is_signed(e->dtype) || (bounds_of(c, &w->facts, e->kid[LEFT]).lo >= 0 &&
                                                bounds_of(c, &w->facts, e->kid[RIGHT]).lo >= 0);
  // A GPU has no 64-bit division, and makes do with many instructions.
  if (w->launch && natural && is_signed(e->dtype) &&
      bounds_of(c, &w->facts, e->kid[LEFT]).hi <= UINT32_MAX && e->kid[RIGHT]->kind == K_INT &&
      e->kid[RIGHT]->i > 0 && e->kid[RIGHT]->i <= UINT32_MAX)
    return format(c, "((uint32_t)%s %c (uint32_t)%s)", a, rest ? '%' : '/', b);
  if (natural && e->kid[RIGHT]->kind == K_INT && e->kid[RIGHT]->i > 0)
    return format(c, "((uint64_t)%s %c %s)", a, rest ? '%' : '/', b);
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
  if (e->kind > K_MUL) return confined(w, t, c_division(w, e, a, b));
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
  const bool direct =
      logical || (has_trait(e, COMPARE) && !is_bool(t)) ||
      (computed_as(t) == t && (e->kind <= K_MUL || (e->kind == K_DIV && is_float(t))));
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

// The name of a constant that holds a broadcast number.
static const char *c_vector_literal(Writer *w, Ref e) {
  Ctx *c = w->c;
  Emitter *em = w->emitter;
  if (map_get(&em->vector_literals, e)) return map_get(&em->vector_literals, e);
  const char *type = type_for(w, e), *name = format(c, "all%zu", em->vector_literals.n);
  put(c, &em->types, "RT_UNUSED static const %s %s = {", type, name);
  for (int i = 0; i < lanes_of(e); i++) put(c, &em->types, "%s, ", c_expr(w, e->kid[0]));
  put(c, &em->types, "};\n");
  return map_put(c, &em->vector_literals, e, name);
}

// A vector from memory or else a constant, as at the border of a window, needs no branch.
static const char *c_padded_load(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref then = e->kid[SELECT_THEN], fill = e->kid[SELECT_ELSE];
  if (e->kid[SELECT_IF]->dtype != BOOL || !is_fast_vector(e->dtype) || then->kind != K_LOAD ||
      (last_of(then) != NONE) || (then->kid[LOAD_INDICES]->flags & HAS_LOAD) ||
      fill->kind != K_BROADCAST || !is_literal(fill->kid[0]) ||
      dtype_lanes(then->kid[LOAD_BUFFER]->dtype) > 1)
    return NULL;
  const char *run = run_address(w, then->kid[LOAD_BUFFER], then->kid[LOAD_INDICES]);
  if (!run) return NULL;
  const char *type = type_for(w, e), *name = c_vector_literal(w, fill);
  return format(c, "(*(const %s_at *)rt_pick(%s, %s, &%s))", type, c_expr(w, e->kid[SELECT_IF]),
                run, name);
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

static bool is_short_integer(DType t) {
  return is_integer(t) && (dtype_bits(t) == 8 || dtype_bits(t) == 16);
}

// gcc converts lane by lane between elements of very different sizes, but knows these forms. NULL
// for any other conversion.
static const char *c_stepped_cast(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref x = e->kid[0];
  const DType to = e->dtype, from = x->dtype, words = with_lanes(I32, lanes_of(e));
  if (!has_fast_width(to)) return NULL;
  if (is_fast_vector(from) && (is_short_integer(to) || to == words)) {
    Ref whole = new_sym(c, "whole", words);
    const char *value = c_expr(w, x);
    map_put(c, &w->names, whole,
            to == words ? format(c, "rt_to_words_x%d(%s)", lanes_of(e), value)
                        : format(c, "rt_to_int_x%d(%s, %lld, %lld)", lanes_of(e), value,
                                 (long long)lowest(c, element_of(to))->i,
                                 (long long)highest(c, element_of(to))->i));
    return c_expr(w, cast(c, to, whole));
  }
  if (from == words && is_integer(to) && dtype_bits(to) == 8)
    return c_expr(w, with_kid(c, e, 0, node(c, K_CAST, with_lanes(I16, lanes_of(e)), 0, REFS(x))));
  if (!is_short_integer(from) || (to != words && !is_fast_vector(to))) return NULL;
  const char *name = new_name(w, "narrow"), *value = c_expr(w, x);
  Text lanes = {0};
  for (int i = 0; i < lanes_of(e); i++) put(c, &lanes, "%s[%d], ", name, i);
  return format(c, "({ const %s %s = %s; __builtin_convertvector((%s){%s}, %s); })", type_for(w, x),
                name, value, value_type(w->emitter, words), lanes.at, type_for(w, e));
}

static const char *c_cast(Writer *w, Ref e) {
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
  static const Kind combiners[] = {K_ADD, K_MUL, K_MIN, K_MAX};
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
    total = total ? binary(c, combiners[e->i - I_REDUCE_ADD], total, lane) : lane;
  }
  return format(c, "({ const %s %s = %s; %s%s; })", type_for(w, vector), name, value,
                text_of(&text), c_expr(w, total));
}

static const char *c_vector_intrinsic(Writer *w, Ref e) {
  static const bool fast[N_INTRINSICS] = {
      [I_EXP] = true,  [I_ERF] = true,   [I_TANH] = true, [I_SIGMOID] = true,
      [I_SQRT] = true, [I_RSQRT] = true, [I_FABS] = true, [I_ROUND] = true};
  if (e->i == I_ISNAN) return c_expr(w, binary(w->c, K_NE, e->kid[0], e->kid[0]));
  if (e->i == I_DOT && element_of(e->dtype) == I32 && is_fast_vector(with_lanes(F32, lanes_of(e))))
    return format(w->c, "rt_add_byte_products_x%d(%s)", lanes_of(e), c_arguments(w, e, 0));
  if (!fast[e->i] || !is_fast_vector(e->dtype)) return lane_by_lane(w, e);
  return format(w->c, "rt_%s_x%d(%s)", intrinsic_info[e->i].name, lanes_of(e),
                c_expr(w, e->kid[0]));
}

static const char *c_intrinsic(Writer *w, Ref e) {
  // The text before, between and after the operands.
  static const char *const forms[N_INTRINSICS][3] = {
      [I_BIT_AND] = {"(", " & ", ")"},
      [I_BIT_OR] = {"(", " | ", ")"},
      [I_BIT_XOR] = {"(", " ^ ", ")"},
      [I_BIT_NOT] = {"(~", "", ")"},
      [I_SHIFT_LEFT] = {"rt_shift_left(", ", ", ")"},
      [I_SHIFT_RIGHT] = {"rt_shift_right(", ", ", ")"},
      [I_IPOW] = {"rt_integer_pow(", ", ", ")"},
      [I_ISNAN] = {"isnan((double)", "", ")"},
      [I_CHECKED] = {"rt_checked_index(t, ", ", ", ")"},
      [I_PREFETCH] = {"__builtin_prefetch(", "", ", 0, 2)"},
  };
  Ctx *c = w->c;
  const IntrinsicInfo *info = &intrinsic_info[e->i];
  const DType t = e->dtype;
  if (e->i == I_CALL) return c_kernel_call(w, e);
  if (e->i == I_LIKELY) return c_expr(w, e->kid[0]);
  if (e->i == I_REINTERPRET) return c_reinterpret(w, e);
  if (e->i >= I_REDUCE_ADD && e->i <= I_REDUCE_MAX) return c_lane_reduction(w, e);
  if (info->class == EFFECT && e->i != I_PREFETCH) fail(c, "T.%s cannot be compiled", info->name);
  const bool bitwise = e->i >= I_BIT_AND && e->i <= I_BIT_NOT;
  if (dtype_lanes(t) > 1 && !bitwise) return c_vector_intrinsic(w, e);
  if (e->i == I_BIT_NOT && is_bool(t)) return c_expr(w, negate(c, e->kid[0]));
  const char *const *form = forms[e->i], *code = NULL;
  if (info->class == MATH)
    code = format(c, "%s%s(%s)", info->libm, float_suffix(t), c_arguments(w, e, 0));
  else if (e->i == I_CHECKED && w->launch)
    code = format(c, "rt_checked_index(t, %d, %s)", message_number(w, ""), c_arguments(w, e, 0));
  else if (e->i == I_DOT)
    code = format(c, "(%s + rt_byte_products(%s))", c_expr(w, e->kid[0]), c_arguments(w, e, 1));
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
