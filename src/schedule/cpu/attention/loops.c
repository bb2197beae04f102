// The schedule for attention. A task takes a few rows, among them all the heads that share a key
// head, through the keys that those rows can see. If there are few tasks, as when a decoder has one
// new token, the keys are cut into chunks as well.
//
//   for task in batches * row groups * chunks, on threads:
//     first, length = the chunk's share of the keys that the rows see
//     for block of keys, tile of rows: scores[row, key] = sum(query * keys)
//     for row: scores[row, key] = exp(score - peak); keep the peak and the sum
//     for block of keys, tile of rows: mixed[task, row, feature] += scores * values
//   for row, on threads:
//     result[row, feature] = the chunks' mixed values, weighed by their peaks and sums
//
// The count of chunks depends on the shapes alone, so the result does not depend on the threads.
#include <float.h>

#include "schedule/cpu/attention/attention.h"

enum {
  ROWS_PER_TASK =
      12,  // about so many pass over a block of keys while it is in the first-level cache
  KEYS_PER_BLOCK = 64,
  LEAST_CHUNK = 128,
  MOST_CHUNKS = 16,
  ENOUGH_GROUPS = 64,  // of rows, for the keys to stay whole
};

typedef struct {
  AttentionTask t;
  Ref rows, group_rows, groups, chunks;
  Ref peaks, sums;  // [task, row]
} Plan;

Ref attention_flops(Ctx *c, const Nest *nest) {
  const Attention *a = nest->attention;
  Ref rows = product(c, list_join(c, a->batch_extents, a->row_extents));
  return simplify_dim(c, EXPR(c, "2 * rows * n_keys * (n_depth + n_features)", rows, a->n_keys,
                              a->n_depth, a->n_features));
}

// As many as have registers for their dots and queries, or fewer that fit the heads with no waste.
static int choose_tile_rows(const Isa *isa, int64_t heads) {
  const int most = (isa->registers - 1) / (KEYS_AT_ONCE + 1);
  for (int rows = most; rows > 1; rows--)
    if (heads % rows == 0) return rows;
  return most;
}

static Attention with_flat_accesses(Scheduler *s, Attention a) {
  Ctx *c = s->c;
  a.result.term = LIST(c, a.query, a.keys, a.values, a.score, a.first_seen, a.last_seen);
  flatten_accesses(s, &a.result);
  Ref *const parts[] = {&a.query, &a.keys, &a.values, &a.score, &a.first_seen, &a.last_seen};
  EACH (part, a.result.term) *parts[part_at] = part;
  return a;
}

static Ref new_floats(Scheduler *s, Refs *out, const char *name, Ref size) {
  Ref buffer = new_buffer(s->c, name, F32, LIST(s->c, simplify(s->c, &s->facts, size)), "local");
  PUSH(s->c, out, allocate(s->c, ALLOC_PLAIN, buffer));
  return buffer;
}

// Lets the coordinates of a point, and gives `e` at that point.
static Ref at_point(Scheduler *s, Refs *out, Ref e, Ref vars, Ref extents, Ref position) {
  return substitute_all(s->c, e, vars, emit_coordinates(s, out, extents, position));
}

typedef struct {
  Ref place, value;
  Kind combiner;  // if set, the values are also gathered in `total`
  Ref total;
} Sweeping;

static void sweep_vector(Scheduler *s, Refs *out, const Lanes *lanes, void *sweeping) {
  Ctx *c = s->c;
  const Sweeping *w = sweeping;
  Ref vectors = vectorize(s, LIST(c, w->place, w->value), lanes);
  Ref value = emit_let(s, out, "value", vectors->kid[1]);
  PUSH(c, out, assign(c, vectors->kid[0], value));
  if (!w->combiner) return;
  if (lanes->count)
    value = select_of(c, false, lane_mask(c, lanes), value,
                      broadcast(c, identity_of(c, w->combiner, F32), lanes->lanes));
  PUSH(c, out, assign(c, w->total, binary(c, w->combiner, w->total, value)));
}

// Stores `value` at `place` along an axis. With a combiner, gives the reduction of those values.
static Ref emit_sweep(const Plan *p, Refs *out, Ref var, Ref start, Ref extent, Sweeping w) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  if (w.combiner)
    w.total = new_local(s, out, "total", broadcast(c, identity_of(c, w.combiner, F32), p->t.lanes));
  emit_vector_loop(s, out, var, start, extent, p->t.lanes, sweep_vector, &w);
  return w.combiner ? INTRIN(c, w.combiner == K_MAX ? I_REDUCE_MAX : I_REDUCE_ADD, w.total) : NULL;
}

// A value from memory, of which the simplifier knows only that it is a size.
static Ref emit_size(Scheduler *s, Refs *out, const char *name, Ref value) {
  Ref var = new_sym(s->c, name, I64);
  PUSH(s->c, out, let(s->c, var, value));
  return var;
}

// Sets the task's run of keys. A row that sees no key takes all, as its softmax does.
static void find_run(Plan *p, Refs *out, Ref first_row, Ref count, Ref chunk) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  const Attention *a = &p->t.a;
  Ref begin = i64(c, 0), end = a->n_keys;
  if (a->first_seen != NONE) {
    Refs body = {0};
    begin = new_local(s, out, "begin", a->n_keys);
    end = new_local(s, out, "end", i64(c, 0));
    Ref row = new_counter(s, "row", count);
    Ref seen = at_point(s, &body, LIST(c, a->first_seen, a->last_seen), a->row_vars, a->row_extents,
                        add(c, first_row, row));
    Ref first = cast(c, I64, seen->kid[0]), last = cast(c, I64, seen->kid[1]);
    PUSH(c, &body,
         assign(c, begin, EXPR(c, "min(begin, select(last < 0, 0, first))", begin, last, first)));
    PUSH(c, &body,
         assign(c, end,
                EXPR(c, "max(end, select(last < 0, n_keys, last + 1))", end, last, a->n_keys)));
    emit_for(s, out, SERIAL, row, count, &body);
  }
  Ref least = i64(c, LEAST_CHUNK);
  Ref share = emit_size(
      s, out, "share",
      EXPR(c, "max((end - begin + chunks - 1) // chunks, least)", end, begin, p->chunks, least));
  p->t.first = emit_size(s, out, "first", EXPR(c, "begin + chunk * share", begin, chunk, share));
  p->t.length = emit_size(s, out, "length",
                          EXPR(c, "max(min(end - first, share), 0)", end, p->t.first, share));
}

static void emit_tiles(const Plan *p, Refs *out, Ref tiles,
                       void (*emit_tile)(const AttentionTask *, Refs *, Ref, Ref, Ref)) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  Ref size = i64(c, KEYS_PER_BLOCK), blocks = ceildiv(c, p->t.length, size);
  Ref block = new_counter(s, "block", blocks), tile = new_counter(s, "tile", tiles),
      start = mul(c, block, size);
  Refs per_block = {0}, per_tile = {0};
  Ref count = emit_size(s, &per_block, "count", min_of(c, sub(c, p->t.length, start), size));
  emit_tile(&p->t, &per_tile, mul(c, tile, i64(c, p->t.tile_rows)), start, count);
  emit_for(s, &per_block, SERIAL, tile, tiles, &per_tile);
  emit_for(s, out, SERIAL, block, blocks, &per_block);
}

// The rows that only fill up a tile repeat the last one.
static void begin_rows(const Plan *p, Refs *out, Ref first_row, Ref count, Ref padded) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  const AttentionTask *t = &p->t;
  const Attention *a = &t->a;
  Refs body = {0};
  Ref row = new_counter(s, "row", padded),
      own = EXPR(c, "first_row + min(row, count - 1)", first_row, row, count);
  Ref query =
      at_point(s, &body, a->query, a->row_vars, a->row_extents, emit_size(s, &body, "own", own));
  Ref packed = EXPR(c, "queries[row * n_depth + depth]", t->queries, row, a->n_depth, a->depth);
  Ref mixed = EXPR(c, "mixed[mixed_at + row * n_features + feature]", t->mixed, t->mixed_at, row,
                   a->n_features, a->feature);
  emit_sweep(p, &body, a->depth, i64(c, 0), a->n_depth,
             (Sweeping){.place = packed, .value = query});
  emit_sweep(p, &body, a->feature, i64(c, 0), a->n_features,
             (Sweeping){.place = mixed, .value = number(c, F32, 0)});
  emit_for(s, out, SERIAL, row, padded, &body);
}

static void emit_softmax(const Plan *p, Refs *out, Ref first_row, Ref count, Ref slot) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  const AttentionTask *t = &p->t;
  const Attention *a = &t->a;
  Refs body = {0};
  Ref row = new_counter(s, "row", count);
  Ref place =
      EXPR(c, "scores[row * stride + key - first]", t->scores, row, t->stride, a->key, t->first);
  Ref score = at_point(s, &body, substitute_one(c, a->score, a->dot, place), a->row_vars,
                       a->row_extents, add(c, first_row, row));
  Ref peak = emit_sweep(p, &body, a->key, t->first, t->length,
                        (Sweeping){.place = place, .value = score, .combiner = K_MAX});
  // A chunk in which the row sees nothing must give zeros, and not NaN.
  peak = emit_let(s, &body, "peak", max_of(c, peak, number(c, F32, -FLT_MAX)));
  Ref sum = emit_sweep(
      p, &body, a->key, t->first, t->length,
      (Sweeping){
          .place = place, .value = EXPR(c, "exp(place - peak)", place, peak), .combiner = K_ADD});
  PUSH(c, &body, store(c, p->peaks, LIST(c, add(c, slot, row)), peak));
  PUSH(c, &body, store(c, p->sums, LIST(c, add(c, slot, row)), sum));
  emit_for(s, out, SERIAL, row, count, &body);
}

static void emit_task(Plan p, Refs *out, Ref task) {
  Scheduler *s = p.t.s;
  Ctx *c = s->c;
  AttentionTask *t = &p.t;
  Attention *a = &t->a;
  Ref point =
      emit_coordinates(s, out, list_join(c, a->batch_extents, LIST(c, p.groups, p.chunks)), task);
  Ref *const parts[] = {&a->query, &a->keys, &a->values, &a->score, &a->first_seen, &a->last_seen};
  for (int i = 0; i < COUNT(parts); i++)
    *parts[i] = substitute_all(c, *parts[i], a->batch_vars, point);
  Ref first_row = mul(c, point->kid[point->n - 2], p.group_rows), slot = mul(c, task, p.group_rows);
  Ref count = emit_let(s, out, "rows", min_of(c, sub(c, p.rows, first_row), p.group_rows));
  find_run(&p, out, first_row, count, last_of(point));
  Refs nothing = {0}, work = {0};
  Ref row = new_counter(s, "row", count);
  PUSH(c, &nothing, store(c, p.peaks, LIST(c, add(c, slot, row)), number(c, F32, -FLT_MAX)));
  PUSH(c, &nothing, store(c, p.sums, LIST(c, add(c, slot, row)), number(c, F32, 0)));
  emit_for(s, out, SERIAL, row, count, &nothing);

  Ref tiles = ceildiv(c, count, i64(c, t->tile_rows));
  t->stride = emit_size(s, &work, "stride", EXPR(c, "($0 + 15) // 16 * 16", t->length));
  t->queries = new_floats(s, &work, "queries", mul(c, p.group_rows, a->n_depth));
  t->scores = new_floats(s, &work, "scores", mul(c, p.group_rows, t->stride));
  t->mixed_at = mul(c, slot, a->n_features);
  begin_rows(&p, &work, first_row, count, mul(c, tiles, i64(c, t->tile_rows)));
  emit_tiles(&p, &work, tiles, emit_dots);
  emit_softmax(&p, &work, first_row, count, slot);
  emit_tiles(&p, &work, tiles, emit_mixing);
  emit_if(s, out, EXPR(c, "$0 > 0", t->length), &work);
}

// One row's result, from its slot in each chunk.
static void emit_merge(const Plan *p, Refs *out, Ref position) {
  Scheduler *s = p->t.s;
  Ctx *c = s->c;
  const Attention *a = &p->t.a;
  Ref batch = floordiv(c, position, p->rows),
      row = emit_size(s, out, "row", floormod(c, position, p->rows));
  Ref first = emit_size(
      s, out, "slot",
      EXPR(c, "(batch * groups + row // group_rows) * chunks * group_rows + row % group_rows",
           batch, p->groups, row, p->group_rows, p->chunks));
  Ref peak = new_local(s, out, "peak", number(c, F32, -FLT_MAX)),
      sum = new_local(s, out, "sum", number(c, F32, 0));
  Ref totals = load(c, new_floats(s, out, "totals", a->n_features), LIST(c, a->feature)),
      zero = i64(c, 0);
  emit_sweep(p, out, a->feature, zero, a->n_features,
             (Sweeping){.place = totals, .value = number(c, F32, 0)});
  for (int pass = 0; pass < 2; pass++) {
    Refs body = {0}, weighing = {0};
    Ref chunk = new_counter(s, "chunk", p->chunks),
        slot = add(c, first, mul(c, chunk, p->group_rows));
    Ref own_peak = load(c, p->peaks, LIST(c, slot)), own_sum = load(c, p->sums, LIST(c, slot));
    if (pass) {
      Ref weight = emit_let(s, &weighing, "weight",
                            EXPR(c, "1 if $0 == $1 else exp($0 - $1)", own_peak, peak));
      Ref part = EXPR(c, "mixed[slot * n_features + feature]", p->t.mixed, slot, a->n_features,
                      a->feature);
      PUSH(c, &weighing, assign(c, sum, add(c, sum, mul(c, weight, own_sum))));
      emit_sweep(p, &weighing, a->feature, zero, a->n_features,
                 (Sweeping){.place = totals, .value = add(c, totals, mul(c, weight, part))});
      emit_if(s, &body, EXPR(c, "$0 != 0", own_sum), &weighing);
    } else {
      PUSH(c, &body, assign(c, peak, max_of(c, peak, own_peak)));
    }
    emit_for(s, out, SERIAL, chunk, p->chunks, &body);
  }
  Ref factor = emit_let(s, out, "factor", EXPR(c, "1 / $0 if $1 > 0 else 0", sum, a->n_keys));
  Ref stored = LIST(c, nest_place(c, &a->result),
                    substitute_one(c, a->result.value, a->result.total, mul(c, totals, factor)));
  stored = at_point(s, out, at_point(s, out, stored, a->row_vars, a->row_extents, row),
                    a->batch_vars, a->batch_extents, batch);
  emit_sweep(p, out, a->feature, zero, a->n_features,
             (Sweeping){.place = stored->kid[0], .value = stored->kid[1]});
}

void schedule_attention(Scheduler *s, Refs *out, const Nest *nest, bool parallel) {
  Ctx *c = s->c;
  Plan p = {.t = {.s = s,
                  .a = with_flat_accesses(s, *nest->attention),
                  .tile_rows = choose_tile_rows(s->isa, nest->attention->heads),
                  .lanes = lanes_for(s->isa, F32)}};
  const Attention *a = &p.t.a;
  int64_t unit = a->heads;  // the fewest rows that are whole positions and whole tiles
  while (unit % p.t.tile_rows) unit += a->heads;
  p.group_rows = i64(c, unit * MAX(ROWS_PER_TASK / unit, 1));
  p.rows = simplify(c, &s->facts, product(c, a->row_extents));
  p.groups = emit_let(s, out, "groups", ceildiv(c, p.rows, p.group_rows));
  Ref batches = product(c, a->batch_extents), uncut = mul(c, batches, p.groups);
  Ref most =
      EXPR(c, "max(min($0 // $1, $2), 1)", a->n_keys, i64(c, LEAST_CHUNK), i64(c, MOST_CHUNKS));
  p.chunks = emit_let(s, out, "chunks",
                      EXPR(c, "$0 if $1 < $2 else 1", most, uncut, i64(c, ENOUGH_GROUPS)));
  Ref tasks = mul(c, uncut, p.chunks), slots = mul(c, tasks, p.group_rows);
  p.peaks = new_floats(s, out, "peaks", slots);
  p.sums = new_floats(s, out, "sums", slots);
  p.t.mixed = new_floats(s, out, "mixed", mul(c, slots, a->n_features));

  Refs per_task = {0}, per_row = {0};
  Ref task = new_counter(s, "task", tasks), all_rows = mul(c, batches, p.rows),
      row = new_counter(s, "row", all_rows);
  Ref worth = is_worth_threads(s, parallel, attention_flops(c, nest), 4L * PARALLEL_WORK);
  emit_task(p, &per_task, task);
  emit_tasks(s, out, worth, task, tasks, &per_task);
  emit_merge(&p, &per_row, row);
  emit_tasks(s, out, is_worth_threads(s, parallel, mul(c, all_rows, a->n_features), PARALLEL_WORK),
             row, all_rows, &per_row);

  begin_note(s, nest, "attention");
  add_note(s, "tile", "%dx%d float32", p.t.tile_rows, KEYS_AT_ONCE);
  add_note(s, "heads", "%d for each pass over the keys", (int)a->heads);
  add_note(s, "keys", "%s, %s", dtype_name(c, find_all(c, a->keys, K_LOAD)->kid[0]->dtype),
           a->first_seen == NONE ? "all" : "only those that the mask shows");
  note_threads(s, worth);
}
