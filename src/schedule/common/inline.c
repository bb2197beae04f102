// Inlining: removing a kernel's buffers by computing their elements where they are used.
#include "schedule/common/scheduler.h"

enum { MAX_INLINED_HEIGHT = 120, CHEAP_OPERATIONS = 2, MIN_RUN = 16 };

bool is_plain_temp(Scheduler *s, Ref buffer) {
  bool read = false;
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *n = &s->k.nests.at[i];
    const bool reads = reads_buffer(s->c, n, buffer);
    read |= reads;
    if (n->statement ? reads : read && n->buffer == buffer) return false;
  }
  return refs_find(&s->k.temps, buffer) >= 0;
}

Guarded peel_guard(Ctx *c, Ref e) {
  Guarded g = {e, boolean(c, true), e->kind == K_SELECT ? last_of(e) : NONE};
  for (; g.value->kind == K_SELECT && is_literal(g.fill) && last_of(g.value) == g.fill;
       g.value = g.value->kid[SELECT_THEN])
    g.guard = both(c, g.guard, g.value->kid[SELECT_IF]);
  return g;
}

static int count_writers(const Scheduler *s, Ref buffer) {
  int count = 0;
  for (int i = 0; i < s->k.nests.n; i++) count += s->k.nests.at[i].buffer == buffer;
  return count;
}

// Whether two nests made one would still fit a launch. OpenCL promises 1024 bytes of arguments, and
// a buffer takes 16 of them and a size 8.
static bool fit_one_launch(const Scheduler *s, const Nest *a, const Nest *b) {
  enum { MOST_VARIABLES = 56 };
  Ctx *c = s->c;
  if (!s->device || b->statement) return true;
  Ref both_nests = LIST(c, nest_parts(c, a), nest_parts(c, b));
  return used_vars(c, both_nests)->n - a->vars->n - b->vars->n <= MOST_VARIABLES;
}

// ---- Forward: a producer's value replaces the loads of its buffer. ----

static bool add_cost(Ctx *c, Ref e, void *cost) {
  (void)c;
  if (e->kind == K_LOAD || !(e->flags & HAS_LOAD)) return false;
  const bool is_slow = e->kind == K_DIV || (e->kind == K_INTRIN && e->i != I_ROUND);
  *(int *)cost += is_slow ? 10 : e->kind != K_SELECT || !e->i;
  return true;
}

int cost_of(Ctx *c, Ref e) {
  int cost = 0;
  walk(c, e, add_cost, &cost);
  return cost;
}

// Whether the producer's rows are long runs of another buffer, so a product can read them there.
static bool keeps_runs(Ctx *c, const Nest *p) {
  const Guarded g = peel_guard(c, p->value);
  Ref guard = g.guard, source = g.value;
  const int axis = contiguous_axis(c, p);
  if (source->kind != K_LOAD || axis < 0) return source->kind == K_LOAD;
  return has_unit_stride(c, load_position(c, source), p->vars->kid[axis]) &&
         (is_int(guard, 1) || (!mentions(c, guard, p->vars->kid[axis]) &&
                               estimate(c, p->extents->kid[axis]) >= MIN_RUN));
}

// A window that reads whole vectors of bytes does better to widen them anew, than to read them from
// a buffer of four times the size.
static bool widens_vectors(Ctx *c, const Nest *p, const Nest *reader) {
  Ref source = p->value->kind == K_CAST ? p->value->kid[CAST_VALUE] : NONE;
  const int axis = contiguous_axis(c, reader);
  if (source->kind != K_LOAD || !is_integer(source->dtype) || dtype_bits(source->dtype) != 8 ||
      axis < 0)
    return false;
  EACH (access, nest_loads(c, reader, p->buffer))
    if (!has_unit_stride(c, load_position(c, access), reader->vars->kid[axis])) return false;
  return true;
}

// Whether the producer blends rows that data picks, and the reader goes across those rows. Together
// they would have no axis to put in vectors.
static bool crosses_picked_rows(Ctx *c, const Nest *p, const Nest *reader) {
  const int own = p->statement ? -1 : contiguous_axis(c, p), axis = contiguous_axis(c, reader);
  int picked = 0, runs = 0, jumps = 0;
  EACH (access, own < 0 || axis < 0 ? NONE : nest_loads(c, p, NULL))
    picked += (access->kid[LOAD_INDICES]->flags & HAS_LOAD) &&
              has_unit_stride(c, load_position(c, access), p->vars->kid[own]);
  if (picked > 1)
    count_strides(c, nest_loads(c, reader, p->buffer), reader->vars->kid[axis], &runs, &jumps);
  return jumps > 0;
}

// Coordinates that are worked out in floats, as a resize's are. A GPU has the arithmetic to spare.
static bool is_coordinate_table(const Scheduler *s, const Nest *p) {
  EACH (quotient,
        s->device || (p->value->flags & HAS_LOAD) ? NONE : find_all(s->c, p->value, K_DIV))
    if (is_float(quotient->dtype)) return true;
  return false;
}

static bool is_worth_inlining(const Scheduler *s, const Nest *p, const Nest *reader,
                              int n_readers) {
  Ctx *c = s->c;
  if (crosses_picked_rows(c, p, reader)) return false;
  Ref loads = nest_loads(c, reader, p->buffer);
  const int cost = cost_of(c, p->value);
  if (p->value->height + nest_parts(c, reader)->height > MAX_INLINED_HEIGHT) return false;
  // Values that are shared inside a conditional arm could not be computed just once.
  EACH (choice, find_all(c, nest_parts(c, reader), K_SELECT))
    if (choice->i && cost > CHEAP_OPERATIONS &&
        (mentions(c, choice->kid[SELECT_THEN], p->buffer) ||
         mentions(c, last_of(choice), p->buffer)))
      return false;
  const bool reused = loads->n > 1 || estimate(c, product(c, reader->extents)) >
                                          estimate(c, product(c, p->extents));
  if (!reused) return n_readers == 1 || cost <= CHEAP_OPERATIONS;
  if (is_coordinate_table(s, p)) return false;
  const int axis = contiguous_axis(c, reader);
  if (is_sum_of_products(reader) && axis >= 0 && n_readers == 1)  // the packed side is read once
    for (int side = LEFT; side <= RIGHT; side++) {
      Ref other = reader->term->kid[!side], column = reader->vars->kid[axis];
      if (!mentions(c, other, column) && !mentions(c, other, p->buffer)) return true;
    }
  if (reader->combiner && widens_vectors(c, p, reader)) return true;
  if (reader->combiner || loads->n > 1) return !(p->value->flags & HAS_LOAD) || keeps_runs(c, p);
  return cost <= CHEAP_OPERATIONS;
}

static Ref put_producer(Ctx *c, Ref e, void *producer) {
  const Nest *p = producer;
  if (e->kind != K_LOAD || e->kid[LOAD_BUFFER] != p->buffer) return e;
  Map indices = {0};
  EACH (var, p->at)
    if (var->kind == K_SYM) map_put(c, &indices, var, e->kid[LOAD_INDICES]->kid[var_at]);
  return substitute(c, p->value, &indices);
}

void inline_into(Ctx *c, Nest *reader, const Nest *producer) {
  set_nest_parts(reader, rewrite(c, nest_parts(c, reader), put_producer, (void *)producer));
  simplify_nest(c, reader);
}

// Right if the producer alone writes each element, once, and what it reads has not changed by the
// time that the last reader ends.
static bool inline_forward(Scheduler *s, int at) {
  Ctx *c = s->c;
  Nest *p = &s->k.nests.at[at];
  if (p->statement || p->combiner || !is_int(p->where, 1) ||
      !is_indexed_by_axes(c, p, nest_place(c, p)) || count_writers(s, p->buffer) != 1 ||
      !is_plain_temp(s, p->buffer))
    return false;
  VEC(Nest *) readers = {0};
  for (Nest *n = p + 1; n < s->k.nests.at + s->k.nests.n; n++)
    if (reads_buffer(c, n, p->buffer)) PUSH(c, &readers, n);
  if (readers.n && !is_unchanged_by(c, p->value, p + 1, readers.at[readers.n - 1] + 1))
    return false;
  for (int i = 0; i < readers.n; i++)
    if (!is_worth_inlining(s, p, readers.at[i], readers.n) || !fit_one_launch(s, p, readers.at[i]))
      return false;
  for (int i = 0; i < readers.n; i++) inline_into(c, readers.at[i], p);
  remove_nest(&s->k.nests, at);
  return true;
}

// ---- Backward: a consumer becomes the last step of the nests that feed it. ----

static bool append_consumer(Ctx *c, Nest *p, const Nest *consumer, Ref access) {
  Ref point = point_touching(c, consumer, access, p->at);
  if (!point || p->value->height + consumer->value->height > MAX_INLINED_HEIGHT) return false;
  Map replacements = {0};
  EACH (var, consumer->vars) map_put(c, &replacements, var, point->kid[var_at]);
  map_put(c, &replacements, access, p->value);
  p->buffer = consumer->buffer;
  p->at = substitute(c, consumer->at, &replacements);
  p->value = substitute(c, consumer->value, &replacements);
  simplify_nest(c, p);
  return true;
}

// Right if the consumer reads each element of the buffer exactly once, and is the only one to, and
// if what the producers read does not change up to its end: they move down to its place.
static bool inline_backward_through(Scheduler *s, int at, Ref access) {
  Ctx *c = s->c;
  const Nest consumer = s->k.nests.at[at];
  Ref buffer = access->kid[LOAD_BUFFER];
  if (!is_plain_temp(s, buffer) || nest_loads(c, &consumer, buffer)->n != 1 ||
      !count_writers(s, buffer))
    return false;
  // Producers may write an element twice, and the consumer then runs twice for it.
  if (updates_in_place(c, &consumer) && count_writers(s, buffer) > 1) return false;
  NestList kept = {0}, moved = {0};
  for (int i = 0; i < s->k.nests.n; i++) {
    Nest n = s->k.nests.at[i];
    if (i != at && reads_buffer(c, &n, buffer)) return false;
    if (n.buffer == buffer &&
        (!is_unchanged_by(c, nest_parts(c, &n), s->k.nests.at + i + 1, s->k.nests.at + at + 1) ||
         !fit_one_launch(s, &n, &consumer) || crosses_picked_rows(c, &n, &consumer) ||
         !append_consumer(c, &n, &consumer, access)))
      return false;
    if (s->k.nests.at[i].buffer == buffer)
      PUSH(c, &moved, n);
    else if (i != at)
      PUSH(c, &kept, n);
    for (int j = 0; i == at && j < moved.n; j++) PUSH(c, &kept, moved.at[j]);
  }
  s->k.nests = kept;
  return true;
}

static bool inline_backward(Scheduler *s, int at) {
  const Nest *n = &s->k.nests.at[at];
  if (n->statement || n->combiner || !is_int(n->where, 1)) return false;
  EACH (access, nest_loads(s->c, n, NULL))
    if (inline_backward_through(s, at, access)) return true;
  return false;
}

void inline_nests(Scheduler *s) {
  // From the end, so that both arms of a diamond are in one reader before their source is judged.
  for (int i = s->k.nests.n - 1; i >= 0; i--) inline_forward(s, i);
  for (int i = 0; i < s->k.nests.n; i++)
    if (inline_backward(s, i)) i--;
}
