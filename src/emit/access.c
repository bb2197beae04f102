// Loads and stores in C.
#include "emit/expr.h"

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

static bool has_masked_bytes(Ref mask, DType dtype) {
  return mask != NONE && is_integer(dtype) && dtype_bits(dtype) == 8 && has_fast_width(dtype);
}

// Lanes that lie a few elements apart are picked from whole vectors. The last of those ends at the
// last lane, so nothing beyond is read. NULL for any other load.
static const char *c_interleaved_load(Writer *w, Ref e, Ref buffer, Ref indices) {
  enum { FARTHEST = 4 };
  Ctx *c = w->c;
  Ref index = last_of(indices), stride = index->kind == K_RAMP ? index->kid[RAMP_STRIDE] : NONE;
  if (stride->kind != K_INT || stride->i < 2 || stride->i > FARTHEST || e->kid[LOAD_MASK] != NONE ||
      !has_fast_width(e->dtype) || computed_as(e->dtype) != e->dtype || dtype_bits(e->dtype) > 32)
    return NULL;
  const char *run =
      run_address(w, buffer,
                  with_kid(c, indices, indices->n - 1,
                           with_kid(c, index, RAMP_STRIDE, int_of(c, stride->dtype, 1))));
  if (!run) return NULL;
  const int lanes = lanes_of(e), step = (int)stride->i;
  const char *type = type_for(w, e), *from = new_name(w, "from");
  const char *picker = stored_type(
      w->emitter, with_lanes(DTYPE(RX_INT, 8 * dtype_bytes(element_of(e->dtype))), lanes));
  const char *value = format(c, "*(const %s_at *)%s", type, from);
  for (int part = 1; part < step; part++) {
    const int start = MIN(part * lanes, (lanes - 1) * (step - 1));
    Text order = {0};
    for (int lane = 0; lane < lanes; lane++) {
      const int at = lane * step - start;
      put(c, &order, ", %d",
          at >= 0 && at < lanes ? lanes + at
          : part == 1 && at < 0 ? lane * step
                                : lane);
    }
    value = format(c, "RT_SHUFFLE(%s, %s, *(const %s_at *)(%s + %d)%s)", picker, value, type, from,
                   start, text_of(&order));
  }
  return format(c, "({ const %s *%s = %s; %s; })", stored_type(w->emitter, element_of(e->dtype)),
                from, run, value);
}

const char *c_load(Writer *w, Ref e) {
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
  const char *picked = c_interleaved_load(w, e, buffer, indices);
  if (picked) return picked;
  const char *run = run_address(w, buffer, indices), *type = type_for(w, e);
  if (run && has_fast_mask(mask, e->dtype))
    return format(c, "((%s)rt_load_masked_x%d(%s, %s))", type, lanes_of(e), run, c_expr(w, mask));
  if (run && has_masked_bytes(mask, e->dtype))
    return format(c, "((%s)rt_load_masked_bytes_x%d(%s, %s))", type, lanes_of(e), run,
                  c_expr(w, mask));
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
  if (!is_bool(e->dtype)) return value;
  return has_fast_width(e->dtype)
             ? format(c, "(rt_words_from_uint8_x%d(%s) != 0)", lanes_of(e), value)
             : format(c, "__builtin_convertvector(%s != 0, %s)", value, type);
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
  const bool halves = element_of(t) == F16 && has_fast_width(t) && mask == NONE;
  const char *run = is_narrow_float(t) && !halves ? NULL : run_address(w, buffer, indices);
  const char *type = stored_type(w->emitter, t);
  if (run && has_fast_mask(mask, t)) {
    const char *kept = c_expr(w, mask);
    line(w, "rt_store_masked_x%d(%s, (rt_f32x%d)%s, %s);", dtype_lanes(t), run, dtype_lanes(t),
         c_expr(w, value), kept);
  } else if (run && has_masked_bytes(mask, t)) {
    const char *kept = c_expr(w, mask);
    line(w, "rt_store_masked_bytes_x%d(%s, (rt_uint8x%d)%s, %s);", dtype_lanes(t), run,
         dtype_lanes(t), c_expr(w, value), kept);
  } else if (run && halves) {
    const bool rounds = value->kind == K_CAST && is_fast_vector(value->kid[CAST_VALUE]->dtype);
    line(w, "rt_store_halves_x%d(%s, %s);", dtype_lanes(t), run,
         c_expr(w, rounds ? value->kid[CAST_VALUE] : value));
  } else if (run && mask == NONE && is_bool(t) && has_fast_width(t)) {
    line(w, "*(%s_at *)%s = rt_uint8_from_words_x%d(-%s);", type, run, dtype_lanes(t),
         c_expr(w, value));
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

// A vector from memory or else a constant, as at the border of a window, needs no branch.
const char *c_padded_load(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref then = e->kid[SELECT_THEN], fill = e->kid[SELECT_ELSE];
  if (e->kid[SELECT_IF]->dtype != BOOL || !has_fast_width(e->dtype) ||
      computed_as(e->dtype) != e->dtype || then->kind != K_LOAD || (last_of(then) != NONE) ||
      (then->kid[LOAD_INDICES]->flags & HAS_LOAD) || fill->kind != K_BROADCAST ||
      !is_literal(fill->kid[0]) || dtype_lanes(then->kid[LOAD_BUFFER]->dtype) > 1)
    return NULL;
  const char *run = run_address(w, then->kid[LOAD_BUFFER], then->kid[LOAD_INDICES]);
  if (!run) return NULL;
  const char *type = type_for(w, e), *name = c_vector_literal(w, fill);
  return format(c, "(*(const %s_at *)rt_pick(%s, %s, &%s))", type, c_expr(w, e->kid[SELECT_IF]),
                run, name);
}
