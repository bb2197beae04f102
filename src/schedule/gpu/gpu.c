// Nests on a GPU: a thread for each point, or several that share a reduction and combine their
// totals in a tree. A block that reduces one row goes on to the nests that read only that row's
// results, so a softmax or a norm is one launch.
//
//   for block in blocks:
//     for thread in threads: totals[thread] = the terms of its lane, combined
//     for thread in threads / 4: totals[thread] = four totals, combined        (and so on)
//     for thread in points: result[block, thread] = value(totals[thread])
#include "schedule/gpu/gpu.h"

enum {
  WARP = 32,
  RADIX = 4,              // totals that a thread combines in one step of the tree
  MANY_POINTS = 1 << 15,  // enough for a thread each
  SHORTEST_PART = 128,    // of a reduction that is split among blocks
};

Ref bound_loop(Ctx *c, int axis, Ref var, Ref extent, const Refs *body) {
  return with_kid(c, loop(c, THREAD_BOUND, var, extent, list_of(c, body)), FOR_THREAD,
                  str(c, grid_axis_name(axis)));
}

Ref at_position(Scheduler *s, Refs *out, const Nest *n, Ref axes, Ref position, Ref e) {
  Ctx *c = s->c;
  Ref index = new_counter(s, "point", count_points(c, n, axes));
  if (axes->n) PUSH(c, out, let(c, index, simplify(c, &s->facts, position)));
  Ref point = emit_coordinates(s, out, list_pick(c, n->extents, axes), index);
  return simplify(c, &s->facts, substitute_all(c, e, list_pick(c, n->vars, axes), point));
}

Ref point_value(Ctx *c, const Nest *n, Ref parts, Ref terms) {
  Ref value = parts->kid[PART_VALUE], init = parts->kid[PART_INIT];
  if (!n->combiner) return value;
  return substitute_one(c, value, n->total,
                        !terms ? init
                        : init == identity_of(c, n->combiner, init->dtype)
                            ? terms
                            : binary(c, n->combiner, init, terms));
}

void emit_result(Scheduler *s, Refs *out, const Nest *n, Ref parts, Ref terms) {
  Ctx *c = s->c;
  emit_shared(s, out,
              LIST(c, store(c, n->buffer, parts->kid[PART_AT], point_value(c, n, parts, terms))));
}

static void emit_update(Scheduler *s, Refs *out, const Nest *n, Ref total, Ref term) {
  Ctx *c = s->c;
  term = emit_shared(s, out, LIST(c, term))->kid[0];
  PUSH(c, out, assign(c, total, binary(c, n->combiner, total, term)));
}

static Ref reduced_axes(Ctx *c, const Nest *n) { return axis_range(c, n->n_spatial, n->vars->n); }
static int64_t terms_of(Ctx *c, const Nest *n) {
  return estimate(c, count_points(c, n, reduced_axes(c, n)));
}

// ---- The threads of one block. The nest's first `first` axes are settled already. ----

// Each thread takes `rounds` points from `start` on, whole.
static void emit_points(Scheduler *s, Refs *out, const Nest *n, int first, Ref start, Ref rounds,
                        int threads) {
  Ctx *c = s->c;
  Ref axes = axis_range(c, first, n->n_spatial), size = i64(c, threads);
  Ref thread = new_counter(s, "thread", size), round = new_counter(s, "round", rounds);
  Ref position = EXPR(c, "start + round * size + thread", start, round, size, thread);
  Refs point = {0}, work = {0}, guarded = {0}, body = {0};
  Ref parts = at_position(s, &point, n, axes, position, nest_parts(c, n));
  if (n->combiner) {
    Refs terms = {0};
    Ref total = new_local(s, &work, "total", parts->kid[PART_INIT]);
    emit_update(s, &terms, n, total, parts->kid[PART_TERM]);
    wrap_in_reduction(s, &work, n, n->vars->n, terms);
    parts = with_kid(c, parts, PART_INIT, total);
  }
  emit_result(s, &work, n, parts, NULL);
  emit_if(s, &point, parts->kid[PART_WHERE], &work);
  emit_if(s, &guarded, arith(c, K_LT, position, count_points(c, n, axes)), &point);
  emit_for(s, &body, SERIAL, round, rounds, &guarded);
  PUSH(c, out, bound_loop(c, THREAD_X, thread, size, &body));
}

// A block has `points` points, and `lanes` threads for each. Neighbouring threads are lanes of one
// point if there is just that; otherwise they are neighbouring points.
typedef struct {
  int points, lanes;
} Teams;

static void emit_teams(Scheduler *s, Refs *out, const Nest *n, int first, Ref start, Teams teams) {
  Ctx *c = s->c;
  Ref axes = axis_range(c, first, n->n_spatial), count = count_points(c, n, axes);
  Ref points = i64(c, teams.points), lanes = i64(c, teams.lanes), size = mul(c, points, lanes);
  Ref totals = new_buffer(c, "totals", n->total->dtype, LIST(c, size), "shared");
  PUSH(c, out, allocate(c, ALLOC_PLAIN, totals));

  Refs body = {0}, point = {0}, round = {0}, term = {0};
  Ref length = count_points(c, n, reduced_axes(c, n)), rounds = ceildiv(c, length, lanes);
  Ref thread = new_counter(s, "thread", size), step = new_counter(s, "round", rounds);
  Ref position = add(c, start, floormod(c, thread, points));
  Ref k = EXPR(c, "step * lanes + thread // points", step, lanes, thread, points);
  Ref total = new_local(s, &body, "total", identity_of(c, n->combiner, totals->dtype));
  Ref at_point = at_position(s, &point, n, axes, position, n->term);
  emit_update(s, &term, n, total, at_position(s, &term, n, reduced_axes(c, n), k, at_point));
  emit_if(s, &round, arith(c, K_LT, k, length), &term);
  emit_for(s, &point, SERIAL, step, rounds, &round);
  emit_if(s, &body, arith(c, K_LT, position, count), &point);
  PUSH(c, &body, store(c, totals, LIST(c, thread), total));
  PUSH(c, out, bound_loop(c, THREAD_X, thread, size, &body));

  for (int left = teams.lanes; left > 1;) {
    const int ways = MIN(left, RADIX);
    left /= ways;
    Refs combine = {0};
    Ref active = i64(c, (int64_t)left * teams.points), sum = NULL;
    thread = new_counter(s, "thread", active);
    for (int i = 0; i < ways; i++) {
      Ref part = EXPR(c, "$0[$1 + $2]", totals, thread, i64(c, i * active->i));
      sum = sum ? binary(c, n->combiner, sum, part) : part;
    }
    if (left > 1) {
      PUSH(c, &combine, store(c, totals, LIST(c, thread), sum));
    } else {
      Refs last = {0};
      position = add(c, start, thread);
      emit_result(s, &last, n, at_position(s, &last, n, axes, position, nest_parts(c, n)), sum);
      emit_if(s, &combine, arith(c, K_LT, position, count), &last);
    }
    PUSH(c, out, bound_loop(c, THREAD_X, thread, active, &combine));
  }
}

// ---- Choosing. ----

static int power_of_two_within(int64_t value, int least, int most) {
  while (least < most && 2L * least <= value) least *= 2;
  return least;
}

// One lane means a thread for each point.
static Teams choose_teams(const Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  const int threads = block_threads(s), lanes = block_side(s) / 2;
  const int64_t length = terms_of(c, n);
  const int64_t points = estimate(c, count_points(c, n, axis_range(c, 0, n->n_spatial)));
  if (!may_reorder_terms(n) || !is_int(n->where, 1) || length < WARP) return (Teams){threads, 1};
  int runs = 0, jumps = 0;
  count_strides(c, n->term, last_of(n->vars), &runs, &jumps);
  if ((runs && !jumps) || points < WARP / 4)
    return (Teams){1, power_of_two_within(length / 2, WARP, threads)};
  return points >= MANY_POINTS ? (Teams){threads, 1} : (Teams){threads / lanes, lanes};
}

// If too few blocks would do a long reduction, several do a part each. Then `n` becomes the nest of
// the parts, and `rest` the one that combines them.
static bool split_reduction(Scheduler *s, Nest *n, Nest *rest) {
  Ctx *c = s->c;
  const Teams teams = choose_teams(s, n);
  if (teams.lanes == 1) return false;
  const int64_t tiled = product_blocks(s, n);
  const int64_t blocks =
      tiled ? tiled
            : estimate(c, count_points(c, n, axis_range(c, 0, n->n_spatial))) / teams.points;
  int axis = n->n_spatial;
  for (int i = axis; i < n->vars->n; i++)
    if (estimate(c, n->extents->kid[i]) > estimate(c, n->extents->kid[axis])) axis = i;
  int parts =
      power_of_two_within(MIN(ENOUGH_BLOCKS / MAX(blocks, 1),
                              terms_of(c, n) / SHORTEST_PART / (tiled ? 1 : teams.lanes / 4)),
                          1, WARP / 2);
  Ref extent = n->extents->kid[axis];
  while (parts > 1 && (extent->kind != K_INT || extent->i % parts || extent->i == parts))
    parts /= 2;
  if (parts == 1) return false;
  *rest = *n;
  split_axis(c, n, axis, i64(c, extent->i / parts));
  move_axis(c, n, axis, 0);
  n->n_spatial++;
  n->at = list_slice(c, n->vars, 0, n->n_spatial);
  n->buffer =
      new_buffer(c, "parts", n->total->dtype, list_slice(c, n->extents, 0, n->n_spatial), "global");
  n->init = identity_of(c, n->combiner, n->total->dtype);
  n->value = n->total;
  PUSH(c, &s->k.temps, n->buffer);
  rest->vars = list_insert(c, list_slice(c, n->at, 1, n->at->n), rest->n_spatial, n->vars->kid[0]);
  rest->extents = list_insert(c, list_slice(c, rest->extents, 0, rest->n_spatial), rest->n_spatial,
                              i64(c, parts));
  rest->term = load(c, n->buffer, n->at);
  return true;
}

// ---- Rows. ----

// Whether both nests have the same first `rows` axes, and each row of the two can go its own way.
static bool keeps_to_row(Ctx *c, const Nest *a, const Nest *b, int rows) {
  for (int axis = 0; axis < rows; axis++)
    if (!may_interleave(c, a, a->vars->kid[axis], b, b->vars->kid[axis])) return false;
  return true;
}

static bool joins_rows(const Scheduler *s, const Nest *first, const Nest *next) {
  Ctx *c = s->c;
  const int rows = first->n_spatial;
  if (next->statement || next->n_spatial < rows || product_blocks(s, next) ||
      estimate(c, count_points(c, next, axis_range(c, rows, next->vars->n))) >
          8 * terms_of(c, first))
    return false;
  for (const Nest *member = first; member < next; member++)
    if (!keeps_to_row(c, member, next, rows)) return false;
  return true;
}

// A block for each point of the first nest.
static void launch_rows(Scheduler *s, Refs *out, const Nest *first, const Nest *end, Teams teams) {
  Ctx *c = s->c;
  const int rows = first->n_spatial;
  Ref axes = axis_range(c, 0, rows), blocks = count_points(c, first, axes);
  Ref block = new_counter(s, "block", blocks);
  Refs body = {0};
  for (const Nest *member = first; member < end; member++) {
    Nest n = *member;
    flatten_accesses(s, &n);
    merge_axes(s, &n, n.n_spatial, n.vars->n);
    set_nest_parts(&n, at_position(s, &body, &n, axes, block, nest_parts(c, &n)));
    Ref points = count_points(c, &n, axis_range(c, rows, n.n_spatial));
    if (n.n_spatial == rows && choose_teams(s, &n).lanes > 1)
      emit_teams(s, &body, &n, rows, i64(c, 0), teams);
    else
      emit_points(s, &body, &n, rows, i64(c, 0), ceildiv(c, points, i64(c, teams.lanes)),
                  teams.lanes);
  }
  PUSH(c, out, bound_loop(c, BLOCK_X, block, blocks, &body));
}

static void launch_points(Scheduler *s, Refs *out, Nest n, Teams teams) {
  Ctx *c = s->c;
  const int contiguous = contiguous_axis(c, &n);
  if (contiguous >= 0) move_axis(c, &n, contiguous, n.n_spatial - 1);
  flatten_accesses(s, &n);
  merge_axes(s, &n, n.n_spatial, n.vars->n);
  merge_axes(s, &n, 0, n.n_spatial);
  Ref count = count_points(c, &n, axis_range(c, 0, n.n_spatial)), size = i64(c, teams.points);
  Ref blocks = simplify_dim(c, ceildiv(c, count, size)), block = new_counter(s, "block", blocks);
  Refs body = {0};
  if (teams.lanes > 1)
    emit_teams(s, &body, &n, 0, mul(c, block, size), teams);
  else
    emit_points(s, &body, &n, 0, mul(c, block, size), i64(c, 1), teams.points);
  PUSH(c, out, bound_loop(c, BLOCK_X, block, blocks, &body));
}

void launch_nests(Scheduler *s, Refs *out, const Nest *first, const Nest *last) {
  Ctx *c = s->c;
  NestList nests = {0};
  for (const Nest *given = first; given < last; given++) {
    Nest n = *given, rest = {0};
    if (!n.statement && list_find(spatial_extents(c, &n), i64(c, 0)) >= 0) continue;
    if (is_sum_of_products(&n)) split_divided_axes(c, &n);
    const bool splits = !n.statement && split_reduction(s, &n, &rest);
    PUSH(c, &nests, n);
    if (splits) PUSH(c, &nests, rest);
  }
  for (const Nest *n = nests.at, *end = NULL; n && n < nests.at + nests.n; n = end) {
    if (n->pos) c->pos = n->pos;
    end = n + 1;
    const Teams teams = n->statement ? (Teams){0} : choose_teams(s, n);
    begin_note(s, n,
               n->statement           ? "as written"
               : product_blocks(s, n) ? "gpu product"
               : teams.points > 1     ? "gpu points"
                                      : "gpu rows");
    if (n->statement) {
      push_all(c, out, launch_as_written(s, LIST(c, n->statement)));
    } else if (product_blocks(s, n)) {
      launch_product(s, out, *n);
    } else if (teams.points > 1) {
      launch_points(s, out, *n, teams);
    } else {
      while (end < nests.at + nests.n && joins_rows(s, n, end)) end++;
      add_note(s, "joins", "%d nests", (int)(end - n));
      launch_rows(s, out, n, end, teams);
    }
  }
}

static Ref with_temps(Scheduler *s, Refs launches) {
  Ctx *c = s->c;
  // Nests share their axes' variables here and there, and each launch needs its own.
  for (int i = 0; i < launches.n; i++) launches.at[i] = clone_bound(c, launches.at[i], &(Map){0});
  Refs code = {0};
  emit_with_temps(s, &code, list_of(c, &launches));
  return list_of(c, &code);
}

void schedule_launches(Scheduler *s, Refs *out) {
  Ctx *c = s->c;
  Refs streaming = {0}, storing = {0};
  Ref large = launch_streamed(s, &streaming);
  Ref code = is_int(large, 0) ? NULL : with_temps(s, streaming);
  if (!is_int(large, 1)) {
    launch_nests(s, &storing, s->k.nests.at, s->k.nests.at + s->k.nests.n);
    Ref stored = with_temps(s, storing);
    code =
        code ? LIST(c, NODE(c, K_IF, 0, large, clone_bound(c, code, &(Map){0}), stored)) : stored;
  }
  push_all(c, out, code);
}
