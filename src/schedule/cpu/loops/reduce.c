// The reductions of one step. Either each lane has a point of its own,
//
//   total = init
//   for reduction axes: total = combine(total, term)
//
// or the lanes share one point, and take neighbouring terms of the last axis:
//
//   for other reduction axes, round: total0, ..., total3 = each combined with a vector of terms
//   total = combine(init, the lanes of all four)
//
// A long float32 sum runs either form on a part of its terms at a time, and adds the parts in
// float64, so that its error does not grow with its length.
#include "schedule/cpu/loops/loops.h"

enum {
  STRIPS_AHEAD = 4,  // how early their pixels are prefetched
  MAX_WINDOW = 7,    // the longest innermost reduction that is unrolled
};

// Takes the conditions that `rows` alone decide out of a term that is the identity without them.
static Ref hoist_guard(Scheduler *s, const LoopPlan *p, Ref *terms) {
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
static void prefetch_strip(Scheduler *s, Refs *out, const LoopPlan *p, Ref accesses,
                           const Lanes *lanes) {
  Ctx *c = s->c;
  Ref channels = p->strip ? extent_of(&p->n, p->vector) : NONE;
  EACH (access, channels->kind == K_INT && !lanes->count ? accesses : NONE) {
    Ref buffer = access->kid[LOAD_BUFFER], position = load_position(c, access);
    Ref stride = stride_of(c, position, p->strip);
    if (!may_exceed(c, access, s->isa->l2_bytes) || (position->flags & HAS_LOAD) || !stride ||
        stride->kind != K_INT || !has_unit_stride(c, position, p->vector))
      continue;
    const int64_t span = stride->i * p->strip_size / channels->i;  // in pixels
    if (span > 2L * MAX_STRIP) continue;
    Ref start = substitute_all(c, position, LIST(c, p->strip, p->vector, last_of(p->n.vars)),
                               LIST(c, p->first, i64(c, 0), i64(c, 0)));
    start = add(c, start, i64(c, stride->i * p->strip_size * STRIPS_AHEAD));
    start = add(c, start, mul(c, lanes->start, i64(c, span)));
    for (int64_t at = 0; at < span * lanes->lanes; at += CACHE_LINE / dtype_bytes(access->dtype))
      PUSH(c, out, prefetch(c, buffer, simplify(c, &s->facts, add(c, start, i64(c, at)))));
  }
}

// Each lane reduces its own point. Gives the totals.
static Ref reduce_points(Scheduler *s, Refs *out, const LoopPlan *p, const Lanes *lanes) {
  Ctx *c = s->c;
  Ref copies = p->copies;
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
static Ref reduce_across(Scheduler *s, Refs *out, const LoopPlan *p, Ref copy) {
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

static Ref reduce_copies(Scheduler *s, Refs *out, const LoopPlan *p, const Lanes *lanes) {
  if (!p->across) return reduce_points(s, out, p, lanes);
  Refs totals = {0};
  EACH (copy, p->copies) PUSH(s->c, &totals, reduce_across(s, out, p, copy));
  return list_of(s->c, &totals);
}

// The plan for the `length` steps of the cut axis from `start` on, within the axes before it.
static LoopPlan plan_for_run(Ctx *c, const LoopPlan *p, Ref start, Ref length) {
  const Nest *n = &p->n;
  LoopPlan run = *p;
  Ref var = n->vars->kid[p->cut_axis];
  run.n.n_spatial = p->cut_axis;
  run.n.extents = with_kid(c, n->extents, p->cut_axis, length);
  run.n.term = substitute_one(c, n->term, var, add(c, start, var));
  EACH (copy, substitute_one(c, p->copies, var, add(c, start, var)))
    run.copies = with_kid(c, run.copies, copy_at, with_kid(c, copy, PART_INIT, number(c, F32, 0)));
  return run;
}

Ref emit_totals(Scheduler *s, Refs *out, const LoopPlan *p, const Lanes *lanes) {
  Ctx *c = s->c;
  if (p->cut_axis < 0) return reduce_copies(s, out, p, lanes);
  Refs wide = {0}, totals = {0}, per_run = {0}, runs = {0};
  const DType wide_type = with_lanes(F64, lanes->lanes);
  EACH (init, vectorize(s, part_of_each(c, p->copies, PART_INIT), lanes)) {
    PUSH(c, &wide, new_local(s, out, "wide", cast(c, wide_type, init)));
    PUSH(c, &totals, cast(c, init->dtype, wide.at[init_at]));
  }
  Ref extent = p->n.extents->kid[p->cut_axis], size = i64(c, p->run);
  Ref count = ceildiv(c, extent, size), number = new_counter(s, "run", count);
  Ref start = mul(c, number, size);
  Ref length = divide_exactly(c, extent, size)
                   ? size
                   : emit_let(s, &per_run, "length", min_of(c, sub(c, extent, start), size));
  const LoopPlan run = plan_for_run(c, p, start, length);
  EACH (part, reduce_copies(s, &per_run, &run, lanes))
    PUSH(c, &per_run,
         assign(c, wide.at[part_at], add(c, wide.at[part_at], cast(c, wide_type, part))));
  emit_for(s, &runs, SERIAL, number, count, &per_run);
  wrap_in_reduction(s, out, &p->n, p->cut_axis, runs);
  return list_of(c, &totals);
}
