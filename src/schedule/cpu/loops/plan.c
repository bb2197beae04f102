// Choosing a nest's vector axis, the points that one step computes, and how a long sum is cut.
#include "schedule/cpu/loops/loops.h"

enum {
  MAX_TINY = 4,  // an innermost axis this short is unrolled if it is not in vectors
  MAX_COPIES = 64,
  LONG_COLUMN = 32,
  MOST_LANES = 16,  // that the runtime has fast conversions for
  // The terms that one float32 accumulator takes. Its error grows with their count, to about 4e-6
  // here if all have one sign.
  LONGEST_RUN = 128,
};

// The bits of the narrowest and of the widest value that a nest computes from what it reads.
static bool note_bits(Ctx *c, Ref e, void *interval) {
  (void)c;
  Interval *bits = interval;
  if (has_trait(e, SCALAR) && (e->flags & HAS_LOAD) && !is_bool(e->dtype))
    *bits = (Interval){MIN(bits->lo, dtype_bits(e->dtype)), MAX(bits->hi, dtype_bits(e->dtype))};
  return e->kind != K_LOAD;
}

// Small integers fill a register only with more lanes, and few processors can mask them.
static void suit_small_integers(Scheduler *s, LoopPlan *p) {
  Ctx *c = s->c;
  const Nest *n = &p->n;
  if (!p->vector || p->across) return;
  Interval bits = {dtype_bits(n->value->dtype), dtype_bits(n->value->dtype)};
  walk(c, LIST(c, n->value, n->combiner ? n->term : NONE), note_bits, &bits);
  Ref extent = extent_of(n, p->vector);
  if (bits.lo > 16 || extent->kind != K_INT || updates_in_place(c, n)) return;
  p->overlaps = true;
  if (bits.hi <= 16 && is_integer(n->value->dtype) && !p->inner && 2 * p->lanes <= MOST_LANES &&
      extent->i >= 2L * p->lanes)
    p->lanes *= 2;
}

// gcc compares vectors that are wider than a register lane by lane, so a nest that compares 64-bit
// data takes half as many.
static void suit_wide_comparisons(Scheduler *s, LoopPlan *p) {
  Ctx *c = s->c;
  static const Kind kinds[] = {K_EQ, K_NE, K_LT, K_LE, K_GT, K_GE, K_MIN, K_MAX};
  for (int i = 0; p->vector && i < COUNT(kinds); i++)
    EACH (test, find_all(c, nest_parts(c, &p->n), kinds[i]))
      EACH (access, dtype_bits(test->kid[LEFT]->dtype) == 64 ? find_all(c, test, K_LOAD) : NONE)
        if (mentions(c, access, p->vector)) p->lanes = lanes_for(s->isa, I64);
}

static void choose_vector(Scheduler *s, LoopPlan *p) {
  Ctx *c = s->c;
  Nest *n = &p->n;
  const int lanes = lanes_for(s->isa, n->combiner ? n->total->dtype : F32),
            axis = contiguous_axis(c, n);
  int runs = 0, jumps = 0;
  Ref var = axis < 0 ? NULL : n->vars->kid[axis];
  const int64_t length = var ? estimate(c, n->extents->kid[axis]) : 1;
  if (var) count_strides(c, n->combiner ? n->term : n->value, var, &runs, &jumps);
  const bool possible =
      var && !mentions(c, n->where, var) && can_vectorize(c, nest_parts(c, n), var);
  const bool reorders = may_reorder_terms(n) && !is_bool(n->total->dtype);
  if (reorders && n->n_spatial < n->vars->n && (!possible || jumps || length < lanes / 2)) {
    int along = 0, across = 0;
    count_strides(c, n->term, last_of(n->vars), &along, &across);
    p->across = along && !across && estimate(c, last_of(n->extents)) >= MAX(lanes / 2, MAX_TINY) &&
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

// A tiny contiguous axis fills no vector. If its runs lie end to end along another axis, the
// vectors go along that, one for each position of the tiny axis, and are shuffled into order.
static void choose_interleaving(Scheduler *s, LoopPlan *p) {
  Ctx *c = s->c;
  const Nest *n = &p->n;
  const int axis = contiguous_axis(c, n), lanes = lanes_for(s->isa, F32);
  Ref tiny = axis < 0 ? NONE : n->extents->kid[axis];
  if (n->combiner || tiny->kind != K_INT || tiny->i > MAX_TINY || n->value->dtype != F32 ||
      !is_int(n->where, 1))
    return;
  EACH (var, n->vars) {
    int runs = 0, jumps = 0;
    count_strides(c, n->value, var, &runs, &jumps);
    if (stride_of(c, n->at->kid[0], var) != tiny || jumps ||
        estimate(c, extent_of(n, var)) < lanes || !can_vectorize(c, n->value, var))
      continue;
    *p = (LoopPlan){.n = *n, .lanes = lanes, .vector = var, .width = 1, .interleaves = true};
    PUSH(c, &p->unrolled, p->n.vars->kid[axis]);
    return;
  }
}

static void choose_unrolling(Scheduler *s, LoopPlan *p) {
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
      updates_in_place(c, n))
    return;
  Ref var = n->vars->kid[n->n_spatial - 2], extent = extent_of(n, var);
  // Strips of one size cover any extent that is no shorter, and an odd size suits halved pictures.
  const int64_t length = extent->kind == K_INT ? extent->i : MAX_STRIP - 1;
  if (length < 2) return;
  const int64_t steps = (length + MAX_STRIP - 1) / MAX_STRIP;
  p->strip = var;
  p->strip_size = (int)((length + steps - 1) / steps);
}

// A long reduction down the columns of a matrix takes several vectors from each row that it visits,
// and so whole cache lines.
static void choose_width(Scheduler *s, LoopPlan *p) {
  Ctx *c = s->c;
  const Nest *n = &p->n;
  if (!n->combiner || p->across || !p->vector || p->strip || p->unrolled.n || p->overlaps ||
      estimate(c, product(c, reduction_extents(c, n))) < LONG_COLUMN)
    return;
  while (p->width < MAX_STRIP && estimate(c, extent_of(n, p->vector)) >= 2L * p->width * p->lanes)
    p->width *= 2;
}

typedef struct {
  Ref where, copied;
} Guarding;

static Ref guard_load(Ctx *c, Ref e, void *guarding) {
  const Guarding *g = guarding;
  EACH (var, e->kind == K_LOAD ? g->copied : NONE)
    if (mentions(c, e, var)) return if_then_else(c, g->where, e, number(c, e->dtype, 0));
  return e;
}

// The copies of a step are computed together, though `where` may hold for only some. What the
// others would read need not exist.
static void guard_copies(Ctx *c, LoopPlan *p) {
  Nest *n = &p->n;
  Refs copied = {0};
  EACH (var, n->vars)
    if ((var == p->strip || refs_find(&p->unrolled, var) >= 0) && mentions(c, n->where, var))
      PUSH(c, &copied, var);
  if (!copied.n) return;
  Ref parts = rewrite(c, nest_parts(c, n), guard_load, &(Guarding){n->where, list_of(c, &copied)});
  set_nest_parts(n, with_kid(c, parts, PART_WHERE, n->where));
}

static bool is_plain_transpose(Ctx *c, const LoopPlan *p) {
  const Nest *n = &p->n;
  Ref extent = p->inner ? extent_of(n, p->inner) : NONE;
  const Guarded g = peel_guard(c, n->value);
  Ref guard = g.guard, source = g.value;
  // Loads that skip only a few elements are shuffled as they come.
  Ref stride =
      p->inner && source->kind == K_LOAD ? stride_of(c, load_position(c, source), p->vector) : NULL;
  if (stride && stride->kind == K_INT && stride->i > 0 && stride->i <= MAX_TINY && is_int(guard, 1))
    return false;
  // Bytes are so slow to gather that blocks pay even if they are masked.
  const bool bytes = is_byte(source->dtype);
  return p->inner && (extent->kind != K_INT || extent->i >= p->lanes / (bytes ? 4 : 1)) &&
         source->kind == K_LOAD &&
         (bytes || (source->dtype == F32 && !mentions(c, guard, p->inner))) && !p->unrolled.n &&
         is_int(n->where, 1) && !(source->kid[LOAD_INDICES]->flags & HAS_LOAD) &&
         can_vectorize(c, n->value, p->inner) && !updates_in_place(c, n);
}

// From the innermost axis outward, as long as the terms are surely few.
static void choose_runs(LoopPlan *p) {
  const Nest *n = &p->n;
  int64_t room = p->across ? (int64_t)LONGEST_RUN * CHAINS * p->lanes : LONGEST_RUN;
  p->cut_axis = -1;
  for (int axis = n->vars->n - 1;
       n->combiner == K_ADD && n->total->dtype == F32 && axis >= n->n_spatial; axis--) {
    Ref extent = n->extents->kid[axis];
    if (extent->kind != K_INT || extent->i > 2 * room) {
      p->cut_axis = axis;
      p->run = MAX(room, 1);
      return;
    }
    room /= MAX(extent->i, 1);
  }
}

LoopPlan plan_loops(Scheduler *s, Nest nest) {
  LoopPlan p = {.n = nest, .lanes = 1, .width = 1};
  choose_vector(s, &p);
  choose_interleaving(s, &p);
  suit_wide_comparisons(s, &p);
  suit_small_integers(s, &p);
  if (!p.interleaves) choose_unrolling(s, &p);
  choose_width(s, &p);
  for (int i = 0; i < p.n.n_spatial && !p.vector; i++)
    if (refs_find(&p.unrolled, p.n.vars->kid[i]) < 0) p.row = p.n.vars->kid[i];
  guard_copies(s->c, &p);
  p.transposes = is_plain_transpose(s->c, &p);
  choose_runs(&p);
  begin_note(s, &nest, p.transposes ? "transpose" : "loops");
  if (p.vector)
    add_note(s, "vectors", "%d lanes%s", p.lanes, p.across ? ", along the reduction" : "");
  if (p.interleaves) add_note(s, "stores", "interleaved");
  if (p.width > 1) add_note(s, "width", "%d vectors", p.width);
  if (p.strip) add_note(s, "strip", "%d points", p.strip_size);
  if (p.cut_axis >= 0) add_note(s, "sum", "in runs, which are added in float64");
  return p;
}
