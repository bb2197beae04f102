// The schedule for any nest: threads outside, vectors inside, and a few points side by side.
//
//   for task in outer axes, on threads:
//     for the other outer axes:
//       for strip in axis / strip_size:              only for windows
//         for vector in contiguous axis / lanes:     the last one is masked
//           totals[copies] = reduce(...)             reduce.c
//           buffer[at] = value                       for each copy: points of the strip, or
//           unrolled
#include "schedule/cpu/loops/loops.h"

enum {
  ENOUGH_TASKS = 32,
  CHUNK = 512,  // elements of the vector axis in one task, when other axes give too few
};

// ---- One step: all the copies, for one vector. ----

Ref part_of_each(Ctx *c, Ref copies, int part) {
  Refs parts = {0};
  EACH (copy, copies) PUSH(c, &parts, copy->kid[part]);
  return list_of(c, &parts);
}

static void emit_step(Scheduler *s, Refs *out, const Lanes *lanes, void *plan) {
  Ctx *c = s->c;
  const LoopPlan *p = plan;
  const Nest *n = &p->n;
  Refs body = {0}, stores = {0}, work = {0}, places = {0};
  // What a point that does not exist would read may not exist either.
  Ref guards = part_of_each(c, p->copies, PART_WHERE), any = guards->kid[0];
  const bool one_guard = guards == list_repeat(c, any, guards->n);
  EACH (guard, one_guard ? NONE : guards) any = either(c, any, guard);
  Ref totals = n->combiner ? emit_totals(s, &work, p, lanes) : empty_list(c);
  Refs values = {0};
  EACH (copy, p->copies) {
    Ref value = copy->kid[PART_VALUE];
    if (n->combiner) value = vectorize_given(s, value, lanes, n->total, totals->kid[copy_at]);
    PUSH(c, &values, value);
    PUSH(c, &places, load(c, n->buffer, copy->kid[PART_AT]));
  }
  Ref results = n->combiner ? list_of(c, &values) : vectorize(s, list_of(c, &values), lanes);
  Ref targets = vectorize(s, list_of(c, &places), lanes);
  if (p->interleaves && !lanes->count) {
    results = interleave_vectors(s, &work, results);
    Ref first = targets->kid[0]->kid[LOAD_INDICES]->kid[0]->kid[RAMP_BASE];
    EACH (place, targets) {
      Ref run = ramp(c, add(c, first, i64(c, (int64_t)place_at * p->lanes)), i64(c, 1), p->lanes);
      targets = with_kid(c, targets, place_at, with_kid(c, place, LOAD_INDICES, LIST(c, run)));
    }
  }
  EACH (place, targets) {
    Ref cond = one_guard ? boolean(c, true) : p->copies->kid[place_at]->kid[PART_WHERE];
    Ref statement = assign(c, place, results->kid[place_at]);
    if (!is_int(cond, 0)) PUSH(c, &stores, is_int(cond, 1) ? statement : when(c, cond, statement));
  }
  if (stores.n) emit_shared(s, &work, list_of(c, &stores));
  emit_if(s, &body, any, &work);
  if (p->inner)
    emit_for(s, out, SERIAL, p->inner, extent_of(n, p->inner), &body);
  else
    push_all(c, out, list_of(c, &body));
}

// ---- The loops around it. ----

static Ref innermost_axis(const LoopPlan *p) {
  return p->across ? NULL : p->vector ? p->vector : p->row;
}

static bool is_inner_axis(const LoopPlan *p, Ref var) {
  return var == p->vector || var == p->row || var == p->inner || var == p->strip ||
         refs_find(&p->unrolled, var) >= 0;
}

static Ref copies_along(Scheduler *s, Ref copies, Ref var, Ref start, int64_t count) {
  Refs all = {0};
  for (int64_t i = 0; i < count; i++)
    push_all(s->c, &all,
             simplify(s->c, &s->facts,
                      substitute_one(s->c, copies, var, add(s->c, start, i64(s->c, i)))));
  return list_of(s->c, &all);
}

// Appends the steps that take several vectors, and gives the number of points that they cover.
static Ref emit_wide_steps(Scheduler *s, Refs *out, LoopPlan p, Ref start, Ref length) {
  Ctx *c = s->c;
  Refs copies = {0}, body = {0};
  for (int64_t i = 0; i < p.width; i++)
    push_all(c, &copies,
             substitute_one(c, p.copies, p.vector, add(c, p.vector, i64(c, i * p.lanes))));
  p.copies = list_of(c, &copies);
  Ref size = i64(c, (int64_t)p.width * p.lanes), count = floordiv(c, length, size);
  Ref step = new_counter(s, "columns", count);
  emit_step(s, &body, &(Lanes){p.vector, add(c, start, mul(c, step, size)), NULL, p.lanes}, &p);
  emit_for(s, out, SERIAL, step, count, &body);
  return simplify(c, &s->facts, mul(c, count, size));
}

static void emit_vectors(Scheduler *s, Refs *out, LoopPlan *p, Ref start, Ref length) {
  Ctx *c = s->c;
  if (p->width > 1) {
    start = add(c, start, emit_wide_steps(s, out, *p, start, length));
    length = simplify(c, &s->facts, floormod(c, length, i64(c, (int64_t)p->width * p->lanes)));
  }
  const VectorBody step = p->transposes ? emit_transpose : emit_step;
  if (!p->overlaps || length->kind != K_INT || length->i < p->lanes || length->i % p->lanes == 0) {
    emit_vector_loop(s, out, p->vector, start, length, p->lanes, step, p);
    return;
  }
  Refs body = {0};
  Ref size = i64(c, p->lanes), count = ceildiv(c, length, size),
      vector = new_counter(s, "vector", count);
  Ref first =
      emit_let(s, &body, "first",
               EXPR(c, "start + min(vector * size, length - size)", start, vector, size, length));
  step(s, &body, &(Lanes){p->vector, first, NULL, p->lanes}, p);
  emit_for(s, out, SERIAL, vector, count, &body);
}

// The C compiler would leave such a division in the innermost loop, since it can trap.
static bool is_slow_division(Ref e) {
  return (e->kind == K_FLOORDIV || e->kind == K_FLOORMOD) && e->dtype == I64 &&
         e->kid[RIGHT]->kind != K_INT;
}

typedef struct {
  Scheduler *s;
  Refs *out;
  Ref moving;  // the variables that change within the loop
  Map named;
} RowIndices;

static bool name_row_index(Ctx *c, Ref e, void *row_indices) {
  RowIndices *r = row_indices;
  if (has_trait(e, VARIABLE)) return false;
  bool fixed = is_slow_division(e) || (e->kind == K_INTRIN && e->i == I_CHECKED);
  EACH (var, fixed ? r->moving : NONE) fixed &= !mentions(c, e, var);
  if (fixed) {
    if (!map_get(&r->named, e)) map_put(c, &r->named, e, emit_let(r->s, r->out, "index", e));
    return false;
  }
  const bool lazy = (e->kind == K_SELECT && e->i) || e->kind == K_AND || e->kind == K_OR;
  if (lazy) walk(c, e->kid[0], name_row_index, r);
  return !lazy;
}

// Lets the divisions and the checks of indices that are the same all along the innermost loop.
// Right if that has a turn: they are those that each of its points evaluates, and no point reads
// what another writes.
static void name_row_indices(Scheduler *s, Refs *out, LoopPlan *p, Ref var) {
  Ctx *c = s->c;
  if (!is_int(p->n.where, 1) || p->inner) return;
  RowIndices r = {s, out, LIST(c, var, p->n.combiner ? p->n.total : var), {0}};
  walk(c, part_of_each(c, p->copies, PART_VALUE), name_row_index, &r);
  p->copies = substitute(c, p->copies, &r.named);
}

static void emit_row(Scheduler *s, Refs *out, LoopPlan *p, Ref start, Ref length) {
  Refs body = {0};
  Ref step = new_counter(s, name_of(p->row), length);
  PUSH(s->c, &body, let(s->c, p->row, add(s->c, start, step)));
  emit_step(s, &body, &(Lanes){.lanes = 1}, p);
  emit_for(s, out, SERIAL, step, length, &body);
}

// The strip and the vector axis or row, for the `length` points of that from `start`.
static void emit_innermost(Scheduler *s, Refs *out, LoopPlan *p, Ref start, Ref length) {
  Ctx *c = s->c;
  Refs body = {0};
  Ref steps = i64(c, 1), step = NULL;
  p->copies = LIST(c, nest_parts(c, &p->n));
  for (int i = 0; i < p->unrolled.n; i++)
    p->copies = copies_along(s, p->copies, p->unrolled.at[i], i64(c, 0),
                             extent_of(&p->n, p->unrolled.at[i])->i);
  if (p->strip) {
    Ref extent = extent_of(&p->n, p->strip), size = i64(c, p->strip_size);
    step = new_counter(s, "strip", steps = ceildiv(c, extent, size));
    p->first = emit_let(s, &body, "first", EXPR(c, "min($0 * $1, $2 - $1)", step, size, extent));
    if (extent->kind != K_INT && p->first != step)  // emit_strips sees to it that a strip fits
      assume_bounds(c, &s->facts, p->first, i64(c, 0), sub(c, extent, size));
    p->copies = copies_along(s, p->copies, p->strip, p->first, p->strip_size);
  }
  if (innermost_axis(p)) {
    Refs row = {0};
    name_row_indices(s, &row, p, innermost_axis(p));
    Ref runs = row.n ? EXPR(c, "$0 > 0", length) : boolean(c, true);
    (p->row ? emit_row : emit_vectors)(s, &row, p, start, length);
    emit_if(s, &body, runs, &row);
  } else {
    emit_step(s, &body, &(Lanes){.lanes = 1}, p);
  }
  if (step)
    emit_for(s, out, SERIAL, step, steps, &body);
  else
    push_all(c, out, list_of(c, &body));
}

// An extent that turns out too short for a strip, or for a transpose's block, goes point by point.
static void emit_strips(Scheduler *s, Refs *out, LoopPlan p, Ref start, Ref length) {
  Ctx *c = s->c;
  Ref fits = boolean(c, true);
  if (p.strip) fits = arith(c, K_GE, extent_of(&p.n, p.strip), i64(c, p.strip_size));
  if (p.transposes && extent_of(&p.n, p.inner)->kind != K_INT)
    fits = arith(c, K_GE, extent_of(&p.n, p.inner), i64(c, p.lanes));
  fits = simplify(c, &s->facts, fits);
  Refs strips = {0}, points = {0};
  emit_innermost(s, &strips, &p, start, length);
  emit_if(s, out, fits, &strips);
  if (is_int(fits, 1)) return;
  p.strip_size = 1;
  p.transposes = false;
  emit_innermost(s, &points, &p, start, length);
  Ref own = clone_bound(c, list_of(c, &points), &(Map){0});
  emit_if(s, out, negate(c, fits), &(Refs){(Ref *)own->kid, own->n, own->n});
}

static bool add_work(Ctx *c, Ref e, void *work) {
  (void)c;
  *(int64_t *)work += e->kind == K_INTRIN ? 8 : e->kind == K_LOAD;
  return e->flags & HAS_LOAD;
}

// A batch or a sequence may be a single item, but a side that was padded or strided is long.
static int64_t likely_least(Ref extent) {
  if (extent->kind == K_INT) return extent->i;
  return extent->kind == K_SYM || extent->kind == K_MUL ? 2 : ENOUGH_TASKS;
}

// The nest's condition, if the innermost loops do not change it: it is then tested outside them.
static Ref take_outer_condition(Ctx *c, LoopPlan *p) {
  Ref where = p->n.where;
  EACH (var, p->n.vars)
    if (is_inner_axis(p, var) && mentions(c, where, var)) return boolean(c, true);
  p->n.where = boolean(c, true);
  return where;
}

static Refs under(Scheduler *s, Ref *pending, Refs body) {
  Refs guarded = {0};
  emit_if(s, &guarded, *pending, &body);
  *pending = boolean(s->c, true);
  return guarded;
}

void schedule_loops(Scheduler *s, Refs *out, Nest nest, bool parallel) {
  Ctx *c = s->c;
  if (parallel) split_divided_axes(c, &nest);
  flatten_accesses(s, &nest);
  merge_axes(s, &nest, nest.n_spatial, nest.vars->n);
  merge_axes(s, &nest, 0, nest.n_spatial);
  const bool joined = join_bytes(s, out, &nest);
  hoist_invariants(s, out, &nest, is_slow_division);
  LoopPlan p = plan_loops(s, nest);
  if (joined) add_note(s, "stores", "four bytes as a word");
  const Nest *n = &p.n;
  int64_t work = 1;
  walk(c, n->combiner ? n->term : n->value, add_work, &work);
  Ref worth =
      is_worth_threads(s, parallel, product(c, n->extents), 2L * PARALLEL_WORK / MIN(work, 16));
  parallel = !is_int(worth, 0);
  note_threads(s, worth);

  // The outer axes make up the tasks until there are surely enough; the others stay loops.
  Refs shared = {0}, sizes = {0}, serial = {0}, task = {0}, body = {0};
  int64_t tasks = 1;
  for (int i = 0; i < n->n_spatial; i++) {
    Ref var = n->vars->kid[i], extent = n->extents->kid[i];
    if (is_inner_axis(&p, var)) continue;
    PUSH(c, parallel && tasks < ENOUGH_TASKS ? &shared : &serial, var);
    if (shared.n == sizes.n) continue;
    PUSH(c, &sizes, extent);
    tasks *= likely_least(extent);
  }
  Ref start = i64(c, 0), length = innermost_axis(&p) ? extent_of(n, innermost_axis(&p)) : NULL;
  if (parallel && length && tasks < ENOUGH_TASKS / 4) {
    Ref chunk = i64(c, !n->combiner && !p.inner ? CHUNK : p.row ? 1 : MAX(p.width, 2) * p.lanes);
    PUSH(c, &sizes, simplify(c, &s->facts, ceildiv(c, length, chunk)));
    PUSH(c, &shared, new_counter(s, "chunk", sizes.at[sizes.n - 1]));
    start = mul(c, shared.at[shared.n - 1], chunk);
    length = divide_exactly(c, length, chunk)
                 ? chunk
                 : simplify(c, &s->facts, min_of(c, sub(c, length, start), chunk));
  }
  Ref pending = take_outer_condition(c, &p);
  emit_strips(s, &body, p, start, length);
  for (int i = serial.n - 1; i >= 0; i--) {
    if (mentions(c, pending, serial.at[i])) body = under(s, &pending, body);
    Refs outer = {0};
    emit_for(s, &outer, SERIAL, serial.at[i], extent_of(n, serial.at[i]), &body);
    body = outer;
  }
  body = under(s, &pending, body);
  Ref count = product(c, list_of(c, &sizes)), index = new_counter(s, "task", count);
  EACH (digit, unravel(c, list_of(c, &sizes), index))
    PUSH(c, &task, let(c, shared.at[digit_at], simplify(c, &s->facts, digit)));
  push_all(c, &task, list_of(c, &body));
  emit_tasks(s, out, worth, index, count, &task);
}
