// Inlining: removing a kernel's buffers by computing their elements where they are used.
#include "schedule/common/scheduler.h"

enum { MAX_INLINED_HEIGHT = 120, CHEAP_OPERATIONS = 2, MIN_RUN = 16 };

static void remove_nest(Scheduler *s, int at) {
  memmove(&s->k.nests.at[at], &s->k.nests.at[at + 1], (--s->k.nests.n - at) * sizeof(Nest));
}

// Whether every write of the buffer comes before every read, and none is hidden in a statement.
static bool is_settled(Scheduler *s, Ref buffer) {
  bool read = false;
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *n = &s->k.nests.at[i];
    if (n->statement && mentions(s->c, n->statement, buffer)) return false;
    read |= mentions(s->c, nest_parts(s->c, n), buffer);
    if (read && n->buffer == buffer) return false;
  }
  return true;
}

bool is_plain_temp(Scheduler *s, Ref buffer) {
  return refs_find(&s->k.temps, buffer) >= 0 && is_settled(s, buffer);
}

static bool can_run_later(Scheduler *s, const Nest *n) {
  EACH (e, nest_loads(s->c, n, NULL))
    if (!is_settled(s, e->kid[LOAD_BUFFER])) return false;
  return true;
}

static int count_writers(const Scheduler *s, Ref buffer) {
  int count = 0;
  for (int i = 0; i < s->k.nests.n; i++) count += s->k.nests.at[i].buffer == buffer;
  return count;
}

// ---- Forward: a producer's value replaces the loads of its buffer. ----

static bool writes_by_axes(Ctx *c, const Nest *n) {
  int axes = 0;
  EACH (index, n->at) {
    const int axis = list_find(n->vars, index);
    Ref extent = axis < 0 ? i64(c, 1) : n->extents->kid[axis];
    if ((axis < 0 ? !is_int(index, 0) : list_find(n->at, index) != index_at) ||
        dims_equal(c, extent, dims_of(n->buffer)->kid[index_at]) != YES)
      return false;
    axes += axis >= 0;
  }
  return axes == n->n_spatial && is_int(n->where, 1);
}

static bool add_cost(Ctx *c, Ref e, void *cost) {
  (void)c;
  if (e->kind == K_LOAD || !(e->flags & HAS_LOAD)) return false;
  *(int *)cost += e->kind == K_INTRIN || e->kind == K_DIV ? 10 : e->kind != K_SELECT || !e->i;
  return true;
}

int cost_of(Ctx *c, Ref e) {
  int cost = 0;
  walk(c, e, add_cost, &cost);
  return cost;
}

// Whether the producer's rows are long runs of another buffer, so a product can read them there.
static bool keeps_runs(Ctx *c, const Nest *p) {
  Ref guard = NULL, source = peel_guard(c, p->value, &guard);
  const int axis = contiguous_axis(c, p);
  if (source->kind != K_LOAD || axis < 0) return source->kind == K_LOAD;
  return has_unit_stride(c, load_position(c, source), p->vars->kid[axis]) &&
         (is_int(guard, 1) || (!mentions(c, guard, p->vars->kid[axis]) &&
                               estimate(c, p->extents->kid[axis]) >= MIN_RUN));
}

static bool is_worth_inlining(Ctx *c, const Nest *p, const Nest *reader, int n_readers) {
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
  const int axis = contiguous_axis(c, reader);
  if (is_sum_of_products(reader) && axis >= 0 && n_readers == 1)  // the packed side is read once
    for (int side = LEFT; side <= RIGHT; side++) {
      Ref other = reader->term->kid[!side], column = reader->vars->kid[axis];
      if (!mentions(c, other, column) && !mentions(c, other, p->buffer)) return true;
    }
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

static bool inline_forward(Scheduler *s, int at) {
  Ctx *c = s->c;
  Nest *p = &s->k.nests.at[at];
  if (p->statement || p->combiner || !writes_by_axes(c, p) || count_writers(s, p->buffer) != 1 ||
      !is_plain_temp(s, p->buffer) || !can_run_later(s, p))
    return false;
  VEC(Nest *) readers = {0};
  for (Nest *n = p + 1; n < s->k.nests.at + s->k.nests.n; n++)
    if (mentions(c, nest_parts(c, n), p->buffer)) PUSH(c, &readers, n);
  for (int i = 0; i < readers.n; i++)
    if (!is_worth_inlining(c, p, readers.at[i], readers.n)) return false;
  for (int i = 0; i < readers.n; i++) {
    set_nest_parts(readers.at[i], rewrite(c, nest_parts(c, readers.at[i]), put_producer, p));
    simplify_nest(c, readers.at[i]);
  }
  remove_nest(s, at);
  return true;
}

// ---- Backward: a consumer becomes the last step of the nests that feed it. ----

// If the nest's points read each element of the load's buffer once, gives the point that reads the
// element at `indices`; else NULL.
static Ref reading_point(Ctx *c, const Nest *n, Ref access, Ref indices) {
  Ref buffer = access->kid[LOAD_BUFFER], own = access->kid[LOAD_INDICES];
  if (dims_equal(c, product(c, n->extents), product(c, dims_of(buffer))) != YES) return NULL;
  Refs point = {0};
  EACH (var, n->vars)
    if (list_find(own, var) >= 0) PUSH(c, &point, indices->kid[list_find(own, var)]);
  if (point.n == n->vars->n) return list_of(c, &point);
  // Otherwise the axes must be the digits of the position, in some order.
  Facts facts = nest_facts(c, n);
  Ref position = simplify(c, &facts, load_position(c, access)),
      rest = flat_index(c, buffer, indices), unit = i64(c, 1);
  Ref *digits = NEW(c, Ref, n->vars->n);
  for (int found = 0; found < n->vars->n; found++) {
    int axis = 0;
    for (; axis < n->vars->n; axis++) {
      Ref stride = digits[axis] ? NULL : stride_of(c, position, n->vars->kid[axis]);
      if (stride && dims_equal(c, stride, unit) == YES) break;
    }
    if (axis == n->vars->n) return NULL;
    digits[axis] = found + 1 == n->vars->n ? rest : floormod(c, rest, n->extents->kid[axis]);
    rest = floordiv(c, rest, n->extents->kid[axis]);
    unit = mul(c, unit, n->extents->kid[axis]);
  }
  return list(c, n->vars->n, digits);
}

static bool append_consumer(Ctx *c, Nest *p, const Nest *consumer, Ref access) {
  Ref point = reading_point(c, consumer, access, p->at);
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

static bool inline_backward_through(Scheduler *s, int at, Ref access) {
  Ctx *c = s->c;
  const Nest consumer = s->k.nests.at[at];
  Ref buffer = access->kid[LOAD_BUFFER];
  if (!is_plain_temp(s, buffer) || nest_loads(c, &consumer, buffer)->n != 1 ||
      !count_writers(s, buffer))
    return false;
  NestList kept = {0}, moved = {0};
  for (int i = 0; i < s->k.nests.n; i++) {
    Nest n = s->k.nests.at[i];
    if (i != at && mentions(c, nest_parts(c, &n), buffer)) return false;
    if (n.buffer == buffer && (!can_run_later(s, &n) || !append_consumer(c, &n, &consumer, access)))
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
  if (n->statement || n->combiner || !is_int(n->where, 1) || mentions(s->c, n->value, n->buffer))
    return false;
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
