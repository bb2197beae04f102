#include "analysis/survey.h"

// ---- Collecting accesses. ----

typedef struct {
  Ref buffer;
  Uses uses;
  Refs counters, extents, accesses, guards, varying;
  Map values;  // the variables of loops, blocks and lets, in terms of the counters
} Collector;

static Ref widen_test(Ctx *c, Ref e, void *unused) {
  (void)unused;
  if (e->kind == K_INTRIN && e->i == I_LIKELY) return e->kid[0];
  if (!has_trait(e, COMPARE) || (e->flags & HAS_LOAD)) return e;
  if (e->kid[LEFT]->dtype != I32 && e->kid[LEFT]->dtype != I64) return e;
  return binary(c, e->kind, widen_index(c, e->kid[LEFT]), widen_index(c, e->kid[RIGHT]));
}

Ref widen_tests(Ctx *c, Ref cond) { return rewrite(c, cond, widen_test, NULL); }

static Ref in_counters(Ctx *c, const Collector *k, Ref e) {
  return widen_index(c, substitute_afresh(c, e, &k->values));
}

static void name_value(Ctx *c, Collector *k, Ref var, Ref value) {
  value = substitute_afresh(c, value, &k->values);
  if ((value->flags & HAS_LOAD) || value->height >= MAX_RANK) {
    value = new_var(c, "data", prim_type(c, var->dtype));
    PUSH(c, &k->varying, value);
  }
  map_put(c, &k->values, var, cast(c, var->dtype, value));
}

static void collect_access(Ctx *c, Collector *k, Ref access, Ref guards) {
  if (access->kid[LOAD_BUFFER] != k->buffer ||
      !(k->uses & (access->kind == K_LOAD ? READS : WRITES)))
    return;
  Refs indices = {0};
  EACH (index, access->kid[LOAD_INDICES]) PUSH(c, &indices, in_counters(c, k, index));
  PUSH(c, &k->accesses, load(c, k->buffer, list_of(c, &indices)));
  PUSH(c, &k->guards, guards);
}

static void collect(Ctx *c, Collector *k, Ref e, Ref guards) {
  if (!(e->flags & HAS_PLACE) || e->kind == K_STORE) {
    if (e->kind == K_STORE) collect_access(c, k, e, guards);
    EACH (access, find_all(c, e, K_LOAD)) collect_access(c, k, access, guards);
    return;
  }
  if (e->kind == K_FOR) {
    Ref var = e->kid[FOR_VAR], counter = new_sym(c, name_of(var), I64);
    PUSH(c, &k->counters, counter);
    PUSH(c, &k->extents, in_counters(c, k, e->kid[FOR_EXTENT]));
    name_value(c, k, var, add(c, counter, in_counters(c, k, e->kid[FOR_MIN])));
  }
  if (e->kind == K_LET) name_value(c, k, e->kid[LET_VAR], e->kid[LET_VALUE]);
  EACH (iter, e->kind == K_BLOCK ? e->kid[BLOCK_ITERS] : NONE)
    name_value(c, k, iter->kid[ITER_VAR], iter->kid[ITER_VALUE]);
  Ref where = e->kind == K_BLOCK ? e->kid[BLOCK_WHERE] : NONE, inner = guards;
  if (where != NONE)
    inner =
        list_join(c, guards, conjuncts(c, widen_tests(c, substitute_afresh(c, where, &k->values))));
  EACH (part, e) collect(c, k, part, part == where ? guards : inner);
}

Survey survey_buffer(Ctx *c, Ref scope, Ref buffer, Uses uses, Ref var) {
  Collector k = {.buffer = buffer, .uses = uses};
  collect(c, &k, scope, empty_list(c));
  Ref counters = list_of(c, &k.counters);
  return (Survey){counters,
                  list_of(c, &k.extents),
                  list_of(c, &k.accesses),
                  list_of(c, &k.guards),
                  var == NONE ? NONE : in_counters(c, &k, var),
                  list_join(c, counters, list_of(c, &k.varying))};
}

static bool varies(Ctx *c, const Survey *s, Ref e) {
  EACH (var, used_vars(c, e))
    if (list_find(s->varying, var) >= 0) return true;
  return e->flags & HAS_LOAD;
}

// ---- Untangling. Each step gives whether it changed anything. ----

// All that depends on the counters, but for `turn`.
static Ref parts_of(Ctx *c, const Survey *s) { return LIST(c, s->accesses, s->guards, s->extents); }

static void put_in_place(Ctx *c, Survey *s, Facts *facts, Ref counter, Ref value) {
  Ref parts = simplify(c, facts, substitute_one(c, parts_of(c, s), counter, value));
  s->accesses = parts->kid[0];
  s->guards = parts->kid[1];
  s->extents = parts->kid[2];
  s->turn = simplify(c, facts, substitute_one(c, s->turn, counter, value));
}

static void drop_counter(Ctx *c, Survey *s, Ref counter) {
  const int at = list_find(s->counters, counter);
  s->counters = list_drop(c, s->counters, at);
  s->extents = list_drop(c, s->extents, at);
}

static Ref add_counter(Ctx *c, Survey *s, Ref extent) {
  Ref counter = new_sym(c, "counter", I64);
  s->counters = list_append(c, s->counters, counter);
  s->extents = list_append(c, s->extents, simplify_dim(c, extent));
  s->varying = list_insert(c, s->varying, 0, counter);
  return counter;
}

static bool drop_single_turns(Ctx *c, Survey *s) {
  EACH (counter, s->counters) {
    if (!is_int(s->extents->kid[counter_at], 1)) continue;
    drop_counter(c, s, counter);
    put_in_place(c, s, NULL, counter, i64(c, 0));
    return true;
  }
  return false;
}

// `counter < end`, if it guards every access that depends on the counter, is that counter's extent.
static bool shorten_by_guard(Ctx *c, Survey *s, Ref test) {
  const int at = test->kind == K_LT ? list_find(s->counters, test->kid[LEFT]) : -1;
  if (at < 0 || varies(c, s, test->kid[RIGHT]) ||
      dims_hold(c, arith(c, K_LE, test->kid[RIGHT], s->extents->kid[at])) != YES)
    return false;
  Refs rest = {0};
  EACH (guards, s->guards) {
    const int found = list_find(guards, test);
    if (found < 0 && mentions(c, LIST(c, guards, s->accesses->kid[guards_at]), test->kid[LEFT]))
      return false;
    PUSH(c, &rest, found < 0 ? guards : list_drop(c, guards, found));
  }
  s->guards = list_of(c, &rest);
  s->extents = with_kid(c, s->extents, at, test->kid[RIGHT]);
  return true;
}

static bool use_a_guard(Ctx *c, Survey *s) {
  Facts facts = nest_facts(c, &(Nest){.vars = s->counters, .extents = s->extents});
  EACH (guards, s->guards)
    EACH (test, guards) {
      if (shorten_by_guard(c, s, test)) return true;
      if (!prove(c, &facts, test)) continue;
      s->guards = with_kid(c, s->guards, guards_at, list_drop(c, guards, test_at));
      return true;
    }
  return false;
}

// Two counters that appear only as `outer * size + inner` are one. The test is that `outer` drops
// out when `inner` is written as `joined - outer * size`.
static bool join_two(Ctx *c, Survey *s) {
  Ref parts = parts_of(c, s);
  EACH (inner, s->counters)
    EACH (outer, mentions(c, parts, inner) ? s->counters : NONE) {
      Ref size = s->extents->kid[inner_at], count = s->extents->kid[outer_at];
      if (outer == inner || !mentions(c, parts, outer) || varies(c, s, LIST(c, size, count)))
        continue;
      Survey trial = *s;
      Ref joined = add_counter(c, &trial, mul(c, count, size));
      trial.turn = substitute_all(c, s->turn, LIST(c, outer, inner),
                                  LIST(c, floordiv(c, joined, size), floormod(c, joined, size)));
      put_in_place(c, &trial, NULL, inner, sub(c, joined, mul(c, outer, size)));
      if (mentions(c, parts_of(c, &trial), outer)) continue;
      drop_counter(c, &trial, outer);
      drop_counter(c, &trial, inner);
      *s = trial;
      return true;
    }
  return false;
}

// A counter that is divided by a factor of its extent is two.
static bool split_one(Ctx *c, Survey *s) {
  Ref parts = parts_of(c, s);
  EACH (division, list_join(c, find_all(c, parts, K_FLOORMOD), find_all(c, parts, K_FLOORDIV))) {
    Ref counter = division->kid[LEFT], size = division->kid[RIGHT];
    const int at = list_find(s->counters, counter);
    if (at < 0 || varies(c, s, size) || (size->kind == K_INT && size->i < 2)) continue;
    Ref count = divide_exactly(c, s->extents->kid[at], size);
    if (!count) continue;
    drop_counter(c, s, counter);
    Ref outer = add_counter(c, s, count), inner = add_counter(c, s, size);
    // The ranges of the other counters would let the simplifier hide how they were split.
    Facts facts =
        nest_facts(c, &(Nest){.vars = LIST(c, outer, inner), .extents = LIST(c, count, size)});
    put_in_place(c, s, &facts, counter, add(c, mul(c, outer, size), inner));
    return true;
  }
  return false;
}

void untangle(Ctx *c, Survey *s) {
  enum { MOST_STEPS = 100 };
  put_in_place(c, s, NULL, NONE, NONE);
  for (int step = 0; step < MOST_STEPS; step++)
    if (!drop_single_turns(c, s) && !use_a_guard(c, s) && !join_two(c, s) && !split_one(c, s))
      break;
}

// ---- Ranges of indices. ----

typedef struct {
  Ref least, most;  // NULL if unknown
} Range;

static Range range_of(Ctx *c, const Survey *s, Facts *outside, Ref e) {
  if (!varies(c, s, e)) return (Range){e, e};
  const int at = list_find(s->counters, e);
  if (at >= 0) {
    Ref count = range_of(c, s, outside, s->extents->kid[at]).most;
    return count ? (Range){i64(c, 0), sub(c, count, i64(c, 1))} : (Range){0};
  }
  if (!has_trait(e, BINARY) || e->dtype != I64 || (e->flags & HAS_LOAD)) return (Range){0};
  const bool swapped = e->kind == K_MUL && varies(c, s, e->kid[RIGHT]);
  Ref by = e->kid[!swapped];
  const Range a = range_of(c, s, outside, e->kid[swapped]), b = range_of(c, s, outside, by);
  const Interval sign = varies(c, s, by) ? (Interval){-1, 1} : bounds_of(c, outside, by);
  if (e->kind == K_FLOORMOD && sign.lo >= 0) {
    const bool one_period =
        a.least &&
        prove(c, outside, arith(c, K_EQ, floordiv(c, a.least, by), floordiv(c, a.most, by)));
    if (!one_period) return (Range){i64(c, 0), sub(c, by, i64(c, 1))};
  }
  const bool scales = e->kind == K_MUL || e->kind == K_FLOORDIV || e->kind == K_FLOORMOD;
  if (!a.least || !b.least) return (Range){0};
  if (e->kind == K_SUB) return (Range){sub(c, a.least, b.most), sub(c, a.most, b.least)};
  if (e->kind == K_MUL && sign.hi < 0) return (Range){mul(c, a.most, by), mul(c, a.least, by)};
  if (scales ? sign.lo < 0 : !has_trait(e, ASSOCIATIVE)) return (Range){0};
  return (Range){arith(c, e->kind, a.least, b.least), arith(c, e->kind, a.most, b.most)};
}

Box touched_box(Ctx *c, Facts *outside, Ref scope, Ref buffer, Uses uses) {
  const Survey all = survey_buffer(c, scope, buffer, uses, NONE);
  Range *ranges = NEW(c, Range, rank_of(buffer));
  EACH (access, all.accesses) {
    Survey one = all;
    one.accesses = LIST(c, access);
    one.guards = LIST(c, all.guards->kid[access_at]);
    untangle(c, &one);
    EACH (index, one.accesses->kid[0]->kid[LOAD_INDICES]) {
      Range next = range_of(c, &one, outside, index), *so_far = &ranges[index_at];
      if (access_at && next.least && so_far->least)
        next = (Range){min_of(c, so_far->least, next.least), max_of(c, so_far->most, next.most)};
      if (!access_at || so_far->least) *so_far = next;
    }
  }
  Refs starts = {0}, extents = {0};
  EACH (dim, dims_of(buffer)) {
    const Range r = ranges[dim_at];
    Ref whole = widen_index(c, dim);
    Ref extent =
        r.least ? simplify(c, outside, EXPR(c, "most - least + 1", r.most, r.least)) : whole;
    const bool is_whole = prove(c, outside, arith(c, K_GE, extent, whole));
    PUSH(c, &starts, is_whole ? i64(c, 0) : simplify(c, outside, r.least));
    PUSH(c, &extents, is_whole ? whole : extent);
  }
  return (Box){list_of(c, &starts), list_of(c, &extents)};
}

// ---- The points of a block that loops visit. ----

Visits count_visits(Ctx *c, Ref loops, Ref block) {
  Ref iters = block->kid[BLOCK_ITERS];
  Refs axes = {0}, sizes = {0};
  EACH (iter, iters) {
    PUSH(c, &axes, sub(c, iter->kid[ITER_VAR], iter->kid[ITER_MIN]));
    PUSH(c, &sizes, widen_index(c, iter->kid[ITER_EXTENT]));
  }
  // A block that marks its own point in a buffer of all points.
  Ref points = new_buffer(c, "points", BOOL, list_of(c, &sizes), NULL);
  Ref nest = with_kid(c, with_kid(c, block, BLOCK_INIT, NONE), BLOCK_BODY,
                      LIST(c, store(c, points, list_of(c, &axes), boolean(c, true))));
  for (int i = loops->n - 1; i >= 0; i--)
    nest = with_kid(c, loops->kid[i], FOR_BODY, LIST(c, nest));
  Survey s = survey_buffer(c, nest, points, WRITES, NONE);
  untangle(c, &s);
  Ref point = s.accesses->kid[0]->kid[LOAD_INDICES], guards = s.guards->kid[0], unused = s.counters;
  Visits visits = {true, true, !guards->n};
  EACH (value, point) {
    Ref counter = NULL;
    EACH (candidate, unused)
      if (!counter && mentions(c, value, candidate)) {
        counter = candidate;
        unused = list_drop(c, unused, candidate_at);
      }
    Ref start = counter ? simplify_dim(c, sub(c, value, counter)) : value;
    Ref count = counter ? s.extents->kid[list_find(s.counters, counter)] : i64(c, 1);
    const bool whole = is_int(start, 0) && dims_equal(c, count, sizes.at[value_at]) == YES &&
                       !(counter && mentions(c, guards, counter));
    visits.once &= !varies(c, &s, LIST(c, start, count));
    visits.whole_domain &= whole;
    visits.whole_sums &= whole || iters->kid[value_at]->i == SPATIAL;
  }
  visits.once &= !unused->n;
  visits.whole_sums &= visits.once && !(guards->flags & HAS_LOAD);
  visits.whole_domain &= visits.once;
  return visits;
}
