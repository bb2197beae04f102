// The schedule for any nest: threads outside, vectors inside, and a few points side by side.
#include "schedule/common/scheduler.h"

enum {
  ENOUGH_TASKS = 32,
  CHUNK = 512,   // elements of the vector axis in one task, when other axes give too few
  MAX_TINY = 4,  // an innermost axis this short is unrolled if it is not in vectors
  MAX_COPIES = 64,
  MAX_STRIP = 8,     // neighbouring outputs of a window that are computed together
  STRIPS_AHEAD = 4,  // how early their pixels are prefetched
  MAX_WINDOW = 7,    // the longest innermost reduction that is unrolled
  CHAINS = 4,        // independent accumulators, to hide the latency of adding
};

typedef struct {
  Nest n;
  int lanes;
  Ref vector;   // the axis in vectors, which may be the last of the reduction; or NULL
  bool across;  // ... and then the lanes are combined at the end
  Ref inner;    // an axis that runs inside the vector axis, or NULL
  Ref strip;    // an axis that advances by `strip_size` points at a time, or NULL
  int strip_size;
  Ref first;  // of the strip's points
  Refs unrolled;
  Ref copies;  // the nest's parts for each point that one step computes
} Plan;

static Ref extent_of(const Nest *n, Ref var) { return n->extents->kid[list_find(n->vars, var)]; }

// ---- Choosing. ----

static void choose_vector(Scheduler *s, Plan *p) {
  Ctx *c = s->c;
  Nest *n = &p->n;
  const int lanes = lanes_for(s->target, n->combiner ? n->total->dtype : F32),
            axis = contiguous_axis(c, n);
  int runs = 0, jumps = 0;
  Ref var = axis < 0 ? NULL : n->vars->kid[axis];
  const int64_t length = var ? estimate(c, n->extents->kid[axis]) : 1;
  if (var) count_strides(c, n->combiner ? n->term : n->value, var, &runs, &jumps);
  const bool possible =
      var && !mentions(c, n->where, var) && can_vectorize(c, nest_parts(c, n), var);
  const bool reorders = may_reorder(n) && !is_bool(n->total->dtype);
  if (reorders && n->n_spatial < n->vars->n && (!possible || jumps || length < lanes / 2)) {
    int along = 0, across = 0;
    count_strides(c, n->term, last_of(n->vars), &along, &across);
    p->across = along && !across && estimate(c, last_of(n->extents)) >= lanes / 2 &&
                can_vectorize(c, n->term, last_of(n->vars));
  }
  if (p->across || (possible && length >= (jumps ? lanes : 3))) {
    p->vector = p->across ? last_of(n->vars) : var;
    p->lanes = lanes;
  }
  if (var) move_axis(c, n, axis, n->n_spatial - 1);
  // A transpose reads whole cache lines if the axis that is contiguous in its source goes inside.
  for (int i = 0; p->vector && jumps && !n->combiner && i < n->n_spatial - 1; i++) {
    int along = 0, across = 0;
    count_strides(c, n->value, n->vars->kid[i], &along, &across);
    if (along) p->inner = n->vars->kid[i];
  }
}

static void choose_unrolling(Scheduler *s, Plan *p) {
  Ctx *c = s->c;
  const Nest *n = &p->n;

  int64_t copies = 1;
  for (int i = n->n_spatial - 1; i >= 0; i--) {
    Ref var = n->vars->kid[i], extent = n->extents->kid[i];
    const bool tiny =
        !p->vector && i == n->n_spatial - 1 && extent->kind == K_INT && extent->i <= MAX_TINY;
    if (!(tiny || is_switch(c, n, var)) || var == p->vector || var == p->inner ||
        copies * extent->i > MAX_COPIES)
      continue;
    copies *= extent->i;
    PUSH(c, &p->unrolled, var);
  }
  // A strip's last step may repeat points, so nothing may be updated in place.
  if (!n->combiner || p->across || !p->vector || n->n_spatial < 2 || copies > 1 ||
      mentions(c, nest_parts(c, n), n->buffer))
    return;
  Ref var = n->vars->kid[n->n_spatial - 2], extent = extent_of(n, var);
  // Strips of one size cover any extent that is no shorter, and an odd size suits halved pictures.
  const int64_t length = extent->kind == K_INT ? extent->i : MAX_STRIP - 1;
  if (length < 2) return;
  const int64_t steps = (length + MAX_STRIP - 1) / MAX_STRIP;
  p->strip = var;
  p->strip_size = (int)((length + steps - 1) / steps);
}

// ---- One step: all the copies, for one vector. ----

static Ref part_of_each(Ctx *c, Ref copies, int part) {
  Refs parts = {0};
  EACH (copy, copies) PUSH(c, &parts, copy->kid[part]);
  return list_of(c, &parts);
}

// Takes the conditions that `rows` alone decide out of a term that is the identity without them.
static Ref hoist_guard(Scheduler *s, const Plan *p, Ref *terms) {
  Ctx *c = s->c;
  Ref term = p->n.term, guard = boolean(c, true);
  Ref choice = p->n.combiner == K_ADD && term->kind == K_MUL ? term->kid[LEFT] : term;
  if (choice->kind != K_SELECT || last_of(choice) != identity_of(c, p->n.combiner, choice->dtype))
    return guard;
  Ref first = (*terms)->kid[0] == term ? choice
              : choice == term         ? (*terms)->kid[0]
              : (*terms)->kid[0]->n    ? (*terms)->kid[0]->kid[LEFT]
                                       : NONE;
  Map settled = {0};
  for (Ref rest = first->kind == K_SELECT ? first->kid[SELECT_IF] : NULL; rest;
       rest = rest->kind == K_AND ? rest->kid[LEFT] : NULL) {
    Ref test = rest->kind == K_AND ? rest->kid[RIGHT] : rest;
    bool common = !mentions(c, test, last_of(p->n.vars)) &&
                  !(p->vector && mentions(c, test, p->vector)) && !(test->flags & HAS_LOAD);
    EACH (other, *terms) common &= mentions(c, other, test);
    if (!common) continue;
    guard = both(c, test, guard);
    map_put(c, &settled, test, boolean(c, true));
  }
  *terms = simplify(c, &s->facts, substitute(c, *terms, &settled));
  return guard;
}

static void emit_updates(Scheduler *s, Refs *out, Kind combiner, Ref totals, Ref terms) {
  EACH (term, emit_shared(s, out, terms)) {
    Ref total = totals->kid[term_at % totals->n];
    PUSH(s->c, out, assign(s->c, total, binary(s->c, combiner, total, term)));
  }
}

// A strip reads a picture a vector from each pixel at a time, in which the hardware sees no stream.
// Between them, its vectors ask for the pixels of a later strip, in order.
static void prefetch_strip(Scheduler *s, Refs *out, const Plan *p, Ref accesses,
                           const Lanes *lanes) {
  Ctx *c = s->c;
  Ref channels = p->strip ? extent_of(&p->n, p->vector) : NONE;
  EACH (access, channels->kind == K_INT && !lanes->count ? accesses : NONE) {
    Ref buffer = access->kid[LOAD_BUFFER], position = load_position(c, access);
    Ref stride = stride_of(c, position, p->strip);
    if (!may_exceed(c, access, s->target->l2_bytes) || (position->flags & HAS_LOAD) || !stride ||
        stride->kind != K_INT || !has_unit_stride(c, position, p->vector))
      continue;
    const int64_t span = stride->i * p->strip_size / channels->i;  // in pixels
    if (span > 2L * MAX_STRIP) continue;
    Ref start = substitute_all(c, position, LIST(c, p->strip, p->vector, last_of(p->n.vars)),
                               LIST(c, p->first, i64(c, 0), i64(c, 0)));
    start = EXPR(c, "$0 + $1 + $2 * $3", start, i64(c, stride->i * p->strip_size * STRIPS_AHEAD),
                 lanes->start, i64(c, span));
    for (int64_t at = 0; at < span * lanes->lanes; at += CACHE_LINE / dtype_bytes(access->dtype))
      PUSH(c, out, prefetch(c, buffer, simplify(c, &s->facts, add(c, start, i64(c, at)))));
  }
}

// Each lane reduces its own point. Gives the totals.
static Ref reduce_points(Scheduler *s, Refs *out, const Plan *p, Ref copies, const Lanes *lanes) {
  Ctx *c = s->c;
  const Nest *n = &p->n;
  Refs totals = {0}, updates = {0}, body = {0}, terms = {0};
  EACH (init, vectorize(s, part_of_each(c, copies, PART_INIT), lanes))
    PUSH(c, &totals, new_local(s, out, "total", init));
  Ref each = part_of_each(c, copies, PART_TERM), guard = boolean(c, true),
      window = last_of(n->extents);
  const bool unrolls =
      n->n_spatial < n->vars->n && window->kind == K_INT && window->i <= MAX_WINDOW;
  if (unrolls) {
    guard = hoist_guard(s, p, &each);
    prefetch_strip(s, &updates, p, find_all(c, n->term, K_LOAD), lanes);
    prefetch_strip(s, out, p, LIST(c, load(c, n->buffer, n->at)), lanes);
  }
  for (int i = 0; i < (unrolls ? window->i : 1); i++)
    push_all(c, &terms,
             unrolls ? simplify(c, &s->facts, substitute_one(c, each, last_of(n->vars), i64(c, i)))
                     : each);
  emit_updates(s, &updates, n->combiner, list_of(c, &totals),
               vectorize(s, list_of(c, &terms), lanes));
  emit_if(s, &body, guard, &updates);
  wrap_in_reduction(s, out, n, n->vars->n - unrolls, body);
  return list_of(c, &totals);
}

typedef struct {
  Kind combiner;
  Ref term, total;
} Chain;

static void step_chain(Scheduler *s, Refs *out, const Lanes *lanes, void *chain) {
  Ctx *c = s->c;
  const Chain *ch = chain;
  Ref term = vectorize(s, LIST(c, ch->term), lanes)->kid[0];
  if (lanes->count)
    term =
        select_of(c, false, lane_mask(c, lanes), term, identity_of(c, ch->combiner, term->dtype));
  emit_updates(s, out, ch->combiner, LIST(c, ch->total), LIST(c, term));
}

// The lanes share one point's reduction. Gives its total.
static Ref reduce_across(Scheduler *s, Refs *out, const Plan *p, Ref copy) {
  static const Intrinsic folds[] = {[K_ADD] = I_REDUCE_ADD,
                                    [K_MUL] = I_REDUCE_MUL,
                                    [K_MIN] = I_REDUCE_MIN,
                                    [K_MAX] = I_REDUCE_MAX};
  Ctx *c = s->c;
  const Nest *n = &p->n;
  Ref extent = last_of(n->extents),
      identity = identity_of(c, n->combiner, with_lanes(n->total->dtype, p->lanes));
  const int chains = estimate(c, extent) >= (int64_t)CHAINS * p->lanes ? CHAINS : 1;
  Ref width = i64(c, (int64_t)chains * p->lanes),
      rounds = simplify(c, &s->facts, chains > 1 ? floordiv(c, extent, width) : i64(c, 0));
  Ref round = new_counter(s, "round", rounds), sum = NULL;
  Refs step = {0}, body = {0};
  Chain chain = {n->combiner, copy->kid[PART_TERM], NULL};
  for (int i = 0; i < chains; i++) {
    chain.total = new_local(s, out, "total", identity);
    sum = sum ? binary(c, n->combiner, sum, chain.total) : chain.total;
    step_chain(s, &step,
               &(Lanes){p->vector, add(c, mul(c, round, width), i64(c, (int64_t)i * p->lanes)),
                        NULL, p->lanes},
               &chain);
  }
  emit_for(s, &body, SERIAL, round, rounds, &step);
  emit_vector_loop(s, &body, p->vector, mul(c, rounds, width),
                   chains > 1 ? floormod(c, extent, width) : extent, p->lanes, step_chain, &chain);
  wrap_in_reduction(s, out, n, n->vars->n - 1, body);
  return emit_let(s, out, "total",
                  binary(c, n->combiner, copy->kid[PART_INIT], INTRIN(c, folds[n->combiner], sum)));
}

// Turns rows of a square block into its columns: each round interleaves row i with row i + n / 2.
static void transpose_vectors(Scheduler *s, Refs *out, Refs *rows) {
  Ctx *c = s->c;
  const int n = rows->n;
  for (int round = 1; round < n; round *= 2) {
    Refs next = {0};
    for (int i = 0; i < n; i++) {
      Refs order = {0};
      for (int lane = 0; lane < n; lane++)
        PUSH(c, &order, int_of(c, I32, i % 2 * (n / 2) + lane / 2 + lane % 2 * n));
      Ref pair = LIST(c, rows->at[i / 2], rows->at[i / 2 + n / 2]);
      PUSH(c, &next,
           emit_let(s, out, "mixed",
                    node(c, K_SHUFFLE, rows->at[0]->dtype, 0, REFS(pair, list_of(c, &order)))));
    }
    *rows = next;
  }
}

// A plain transpose goes in square blocks through registers. The last block may overlap the one
// before it. Gives false if the nest is anything else.
static bool emit_transpose(Scheduler *s, Refs *out, const Plan *p, const Lanes *lanes) {
  Ctx *c = s->c;
  const Nest *n = &p->n;
  Ref extent = p->inner ? extent_of(n, p->inner) : NONE, size = i64(c, p->lanes);
  Ref guard = NULL, source = peel_guard(c, n->value, &guard);
  if (extent->kind != K_INT || extent->i < p->lanes || source->kind != K_LOAD ||
      source->dtype != F32 || p->copies->n > 1 || !is_int(n->where, 1) ||
      mentions(c, guard, p->inner) || (source->kid[LOAD_INDICES]->flags & HAS_LOAD) ||
      source->kid[LOAD_BUFFER] == n->buffer)
    return false;
  Refs body = {0}, rows = {0};
  Ref steps = ceildiv(c, extent, size), step = new_counter(s, "block", steps);
  Ref first = emit_let(s, &body, "first", EXPR(c, "min($0 * $1, $2 - $1)", step, size, extent));
  for (int i = 0; i < p->lanes; i++) {
    Ref row = lanes->count ? EXPR(c, "$0 if $1 < $2 else 0", n->value, i64(c, i), lanes->count)
                           : n->value;
    row =
        simplify(c, &s->facts, substitute_one(c, row, p->vector, add(c, lanes->start, i64(c, i))));
    PUSH(c, &rows,
         emit_let(s, &body, "row",
                  vectorize(s, LIST(c, row), &(Lanes){p->inner, first, NULL, p->lanes})->kid[0]));
  }
  transpose_vectors(s, &body, &rows);
  for (int i = 0; i < p->lanes; i++) {
    Ref place = substitute_one(c, load(c, n->buffer, n->at), p->inner, add(c, first, i64(c, i)));
    PUSH(c, &body, assign(c, vectorize(s, LIST(c, place), lanes)->kid[0], rows.at[i]));
  }
  emit_for(s, out, SERIAL, step, steps, &body);
  return true;
}

static void emit_step(Scheduler *s, Refs *out, const Lanes *lanes, void *plan) {
  if (emit_transpose(s, out, plan, lanes)) return;
  Ctx *c = s->c;
  const Plan *p = plan;
  const Nest *n = &p->n;
  Refs body = {0}, stores = {0}, work = {0}, places = {0}, marks = {0};
  // What a point that does not exist would read may not exist either.
  Ref first = p->copies->kid[0]->kid[PART_WHERE];
  const bool one_guard =
      part_of_each(c, p->copies, PART_WHERE) == list_repeat(c, first, p->copies->n);
  Refs totals = {0};
  if (p->across)
    EACH (copy, p->copies) PUSH(c, &totals, reduce_across(s, &work, p, copy));
  if (n->combiner && !p->across) push_all(c, &totals, reduce_points(s, &work, p, p->copies, lanes));
  Refs values = {0};
  EACH (copy, p->copies) {
    Ref value = copy->kid[PART_VALUE];
    if (n->combiner) {  // a stand-in that varies with the lanes, until it is a vector
      PUSH(c, &marks,
           load(c, new_buffer(c, "total", n->total->dtype, INTS(c, 1), NULL),
                LIST(c, lanes->var ? lanes->var : i64(c, 0))));
      value = substitute_one(c, value, n->total, marks.at[copy_at]);
    }
    PUSH(c, &values, value);
    PUSH(c, &places, load(c, n->buffer, copy->kid[PART_AT]));
  }
  Ref results = vectorize(s, list_of(c, &values), lanes);
  results =
      substitute_all(c, results, vectorize(s, list_of(c, &marks), lanes), list_of(c, &totals));
  EACH (place, vectorize(s, list_of(c, &places), lanes)) {
    Ref cond = one_guard ? boolean(c, true) : p->copies->kid[place_at]->kid[PART_WHERE];
    Ref statement = assign(c, place, results->kid[place_at]);
    if (!is_int(cond, 0)) PUSH(c, &stores, is_int(cond, 1) ? statement : when(c, cond, statement));
  }
  if (stores.n) emit_shared(s, &work, list_of(c, &stores));
  emit_if(s, &body, one_guard ? first : boolean(c, true), &work);
  if (p->inner)
    emit_for(s, out, SERIAL, p->inner, extent_of(n, p->inner), &body);
  else
    push_all(c, out, list_of(c, &body));
}

// ---- The loops around it. ----

static Ref copies_along(Scheduler *s, Ref copies, Ref var, Ref start, int64_t count) {
  Refs all = {0};
  for (int64_t i = 0; i < count; i++)
    push_all(s->c, &all,
             simplify(s->c, &s->facts,
                      substitute_one(s->c, copies, var, add(s->c, start, i64(s->c, i)))));
  return list_of(s->c, &all);
}

// The strip and the vector axis, for the `length` points of that from `start`.
static void emit_innermost(Scheduler *s, Refs *out, Plan *p, Ref start, Ref length) {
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
  if (p->vector && !p->across)
    emit_vector_loop(s, &body, p->vector, start, length, p->lanes, emit_step, p);
  else
    emit_step(s, &body, &(Lanes){.lanes = 1}, p);
  if (step)
    emit_for(s, out, SERIAL, step, steps, &body);
  else
    push_all(c, out, list_of(c, &body));
}

// An extent that turns out too short for a strip goes point by point.
static void emit_strips(Scheduler *s, Refs *out, Plan p, Ref start, Ref length) {
  Ctx *c = s->c;
  Ref fits = p.strip ? simplify(c, &s->facts,
                                arith(c, K_GE, extent_of(&p.n, p.strip), i64(c, p.strip_size)))
                     : boolean(c, true);
  Refs strips = {0}, points = {0};
  emit_innermost(s, &strips, &p, start, length);
  emit_if(s, out, fits, &strips);
  if (is_int(fits, 1)) return;
  p.strip_size = 1;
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

void schedule_loops(Scheduler *s, Refs *out, Nest nest, bool parallel) {
  Ctx *c = s->c;
  Plan p = {.n = nest, .lanes = 1};
  Nest *n = &p.n;
  if (parallel) split_divided_axes(c, n);
  flatten_accesses(s, n);
  merge_axes(s, n, n->n_spatial, n->vars->n);
  merge_axes(s, n, 0, n->n_spatial);
  hoist_divisions(s, out, n);
  choose_vector(s, &p);
  choose_unrolling(s, &p);
  int64_t work = 1;
  walk(c, n->combiner ? n->term : n->value, add_work, &work);
  Ref worth =
      is_worth_threads(s, parallel, product(c, n->extents), 2L * PARALLEL_WORK / MIN(work, 16));
  parallel = !is_int(worth, 0);

  // The outer axes make up the tasks until there are surely enough; the others stay loops.
  Refs shared = {0}, sizes = {0}, serial = {0}, task = {0}, body = {0};
  int64_t tasks = 1;
  for (int i = 0; i < n->n_spatial; i++) {
    Ref var = n->vars->kid[i], extent = n->extents->kid[i];
    if (var == p.vector || var == p.inner || var == p.strip || refs_find(&p.unrolled, var) >= 0)
      continue;
    PUSH(c, parallel && tasks < ENOUGH_TASKS ? &shared : &serial, var);
    if (shared.n == sizes.n) continue;
    PUSH(c, &sizes, extent);
    tasks *= likely_least(extent);
  }
  Ref start = i64(c, 0), length = p.vector ? extent_of(n, p.vector) : NULL;
  if (parallel && p.vector && !p.across && tasks < ENOUGH_TASKS / 4) {
    Ref chunk = i64(c, n->combiner || p.inner ? 2 * p.lanes : CHUNK);
    PUSH(c, &sizes, simplify(c, &s->facts, ceildiv(c, length, chunk)));
    PUSH(c, &shared, new_counter(s, "chunk", sizes.at[sizes.n - 1]));
    start = mul(c, shared.at[shared.n - 1], chunk);
    length = divide_exactly(c, length, chunk)
                 ? chunk
                 : simplify(c, &s->facts, min_of(c, sub(c, length, start), chunk));
  }
  emit_strips(s, &body, p, start, length);
  for (int i = serial.n - 1; i >= 0; i--) {
    Refs outer = {0};
    emit_for(s, &outer, SERIAL, serial.at[i], extent_of(n, serial.at[i]), &body);
    body = outer;
  }
  Ref count = product(c, list_of(c, &sizes)), index = new_counter(s, "task", count);
  EACH (digit, unravel(c, list_of(c, &sizes), index))
    PUSH(c, &task, let(c, shared.at[digit_at], simplify(c, &s->facts, digit)));
  push_all(c, &task, list_of(c, &body));
  emit_tasks(s, out, worth, index, count, &task);
}
