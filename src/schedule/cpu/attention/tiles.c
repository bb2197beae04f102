// The two products of attention, for a tile of rows. Both read each key or value once for all the
// rows, along its features, so neither needs a packed or converted copy.
#include "schedule/cpu/attention/attention.h"

enum { VECTORS_AT_ONCE = 4, KEYS_AHEAD = 16, MOST_UNROLLED = 16 };

static Ref in_vector(const AttentionTask *t, Ref e, const Lanes *lanes) {
  return vectorize(t->s, LIST(t->s->c, e), lanes)->kid[0];
}

// Asks for the row of the keys or of the values at `key`, along `var`.
static void prefetch_row(const AttentionTask *t, Refs *out, Ref e, Ref var, Ref extent, Ref key) {
  Ctx *c = t->s->c;
  Ref access = find_all(c, e, K_LOAD)->kid[0];
  for (int64_t at = 0; at < extent->i; at += CACHE_LINE / dtype_bytes(access->dtype)) {
    Ref position = substitute_all(c, load_position(c, access), LIST(c, t->a.key, var),
                                  LIST(c, key, i64(c, at)));
    PUSH(c, out, prefetch_near(c, access->kid[LOAD_BUFFER], simplify(c, &t->s->facts, position)));
  }
}

// ---- Dots: totals[row, key] += queries[row, depth...] * keys[key, depth...], and then across
// lanes. ----

typedef struct {
  const AttentionTask *t;
  Ref row, keys[KEYS_AT_ONCE];
  Refs totals;  // by row and key
} Dots;

static void add_dots(Scheduler *s, Refs *out, const Lanes *lanes, void *dots) {
  Ctx *c = s->c;
  const Dots *d = dots;
  const Attention *a = &d->t->a;
  Refs queries = {0};
  for (int i = 0; i < d->t->tile_rows; i++) {
    Ref row = add(c, d->row, i64(c, i));
    Ref query = EXPR(c, "queries[row * n_depth + depth]", d->t->queries, row, a->n_depth, a->depth);
    PUSH(c, &queries, emit_let(s, out, "query", in_vector(d->t, query, lanes)));
  }
  for (int j = 0; j < KEYS_AT_ONCE; j++) {
    Ref key = emit_let(s, out, "key",
                       in_vector(d->t, substitute_one(c, a->keys, a->key, d->keys[j]), lanes));
    for (int i = 0; i < queries.n; i++) {
      Ref total = d->totals.at[i * KEYS_AT_ONCE + j];
      PUSH(c, out, assign(c, total, add(c, total, mul(c, queries.at[i], key))));
    }
  }
}

static Ref picked(Ctx *c, Ref vectors, int count, const int *lanes) {
  Refs order = {0};
  for (int i = 0; i < count; i++) PUSH(c, &order, int_of(c, I32, lanes[i]));
  return node(c, K_SHUFFLE, with_lanes(F32, count), 0, REFS(vectors, list_of(c, &order)));
}

// In each four lanes: the sums of the two pairs of `a`, and then those of `b`.
static Ref add_neighbours(Scheduler *s, Refs *out, Ref a, Ref b) {
  Ctx *c = s->c;
  const int count = dtype_lanes(a->dtype);
  int *even = NEW(c, int, count), *odd = NEW(c, int, count);
  for (int lane = 0; lane < count; lane++) {
    even[lane] = lane / 4 * 4 + lane % 2 * 2 + lane % 4 / 2 * count;
    odd[lane] = even[lane] + 1;
  }
  return emit_let(
      s, out, "pairs",
      add(c, picked(c, LIST(c, a, b), count, even), picked(c, LIST(c, a, b), count, odd)));
}

// The sums of four vectors, as four lanes.
static Ref sum_each(Scheduler *s, Refs *out, const Ref *vectors) {
  Ctx *c = s->c;
  Ref low = add_neighbours(s, out, vectors[0], vectors[1]),
      high = add_neighbours(s, out, vectors[2], vectors[3]);
  Ref sums = add_neighbours(s, out, low, high);
  for (int half = dtype_lanes(sums->dtype) / 2; half >= KEYS_AT_ONCE; half /= 2) {
    int *lanes = NEW(c, int, 2L * half);
    for (int lane = 0; lane < 2 * half; lane++) lanes[lane] = lane;
    sums = emit_let(s, out, "halves",
                    add(c, picked(c, LIST(c, sums), half, lanes),
                        picked(c, LIST(c, sums), half, lanes + half)));
  }
  return sums;
}

// The last step may repeat the last key, into the room that each row of scores has to spare.
void emit_dots(const AttentionTask *t, Refs *out, Ref row, Ref start, Ref count) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const Attention *a = &t->a;
  Ref steps = ceildiv(c, count, i64(c, KEYS_AT_ONCE)), step = new_counter(s, "step", steps);
  Ref offset = add(c, start, mul(c, step, i64(c, KEYS_AT_ONCE)));
  Dots dots = {.t = t, .row = row};
  Refs body = {0}, fetches = {0};
  for (int j = 0; j < KEYS_AT_ONCE; j++) {
    Ref at = add(c, offset, i64(c, j)), key = add(c, t->first, at);
    dots.keys[j] = j ? emit_let(s, &body, "key",
                                EXPR(c, "first + min(at, length - 1)", t->first, at, t->length))
                     : key;
    prefetch_row(t, &fetches, a->keys, a->depth, a->n_depth, add(c, key, i64(c, KEYS_AHEAD)));
    prefetch_row(t, &fetches, a->values, a->feature, a->n_features, key);
  }
  emit_if(s, &body, EXPR(c, "$0 == 0", row), &fetches);
  for (int i = 0; i < t->tile_rows * KEYS_AT_ONCE; i++)
    PUSH(c, &dots.totals, new_local(s, &body, "total", number(c, with_lanes(F32, t->lanes), 0)));
  emit_vector_loop(s, &body, a->depth, i64(c, 0), a->n_depth, t->lanes, add_dots, &dots);
  for (int i = 0; i < body.n && a->n_depth->i <= (int64_t)MOST_UNROLLED * t->lanes; i++)
    if (body.at[i]->kind == K_FOR) body.at[i] = with_i(c, body.at[i], UNROLLED);
  for (int i = 0; i < t->tile_rows; i++) {
    Ref sums = sum_each(s, &body, dots.totals.at + (ptrdiff_t)i * KEYS_AT_ONCE);
    Ref at = add(c, mul(c, add(c, row, i64(c, i)), t->stride), offset);
    PUSH(c, &body, store(c, t->scores, LIST(c, ramp(c, at, i64(c, 1), KEYS_AT_ONCE)), sums));
  }
  emit_for(s, out, SERIAL, step, steps, &body);
}

// ---- Mixing: totals[row, feature...] += scores[row, key] * values[key, feature...]. ----

// `width` features from `first` on.
static void mix_features(const AttentionTask *t, Refs *out, Ref row, Ref start, Ref count,
                         Ref first, int width) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const Attention *a = &t->a;
  const int vectors = (width + t->lanes - 1) / t->lanes;
  Ref step = new_counter(s, "step", count), offset = add(c, start, step);
  Refs body = {0}, weights = {0}, stores = {0};
  for (int i = 0; i < t->tile_rows; i++) {
    Ref own = add(c, row, i64(c, i)),
        weight = EXPR(c, "scores[own * stride + offset]", t->scores, own, t->stride, offset);
    PUSH(c, &weights, emit_let(s, &body, "weight", broadcast(c, weight, t->lanes)));
  }
  for (int v = 0; v < vectors; v++) {
    const int left = width - v * t->lanes;
    const Lanes lanes = {a->feature, add(c, first, i64(c, (int64_t)v * t->lanes)),
                         left < t->lanes ? i64(c, left) : NULL, t->lanes};
    Ref value = substitute_one(c, a->values, a->key, add(c, t->first, offset));
    value = emit_let(s, &body, "value", in_vector(t, value, &lanes));
    for (int i = 0; i < t->tile_rows; i++) {
      Ref own = add(c, row, i64(c, i));
      Ref place = in_vector(t,
                            EXPR(c, "mixed[mixed_at + own * n_features + feature]", t->mixed,
                                 t->mixed_at, own, a->n_features, a->feature),
                            &lanes);
      Ref total = new_local(s, out, "total", place);
      PUSH(c, &body, assign(c, total, add(c, total, mul(c, weights.at[i], value))));
      PUSH(c, &stores, assign(c, place, total));
    }
  }
  emit_for(s, out, SERIAL, step, count, &body);
  push_all(c, out, list_of(c, &stores));
}

void emit_mixing(const AttentionTask *t, Refs *out, Ref row, Ref start, Ref count) {
  Ctx *c = t->s->c;
  const int width = VECTORS_AT_ONCE * t->lanes, features = (int)t->a.n_features->i;
  Ref parts = i64(c, features / width), part = new_counter(t->s, "part", parts);
  Refs body = {0};
  mix_features(t, &body, row, start, count, mul(c, part, i64(c, width)), width);
  emit_for(t->s, out, SERIAL, part, parts, &body);
  if (features % width)
    mix_features(t, out, row, start, count, i64(c, features - features % width), features % width);
}
