// Splitting, merging and moving the axes of a nest.
#include "schedule/common/scheduler.h"

void count_strides(Ctx *c, Ref e, Ref var, int *runs, int *jumps) {
  EACH (access, find_all(c, e, K_LOAD)) {
    Ref stride = stride_of(c, load_position(c, access), var);
    *runs += stride && is_int(stride, 1);
    *jumps += !stride || (!is_int(stride, 0) && !is_int(stride, 1));
  }
}

bool is_switch(Ctx *c, const Nest *n, Ref var) {
  enum { MAX_CASES = 8 };
  Ref extent = extent_of(n, var);
  if (extent->kind != K_INT || extent->i > MAX_CASES) return false;
  EACH (test, find_all(c, n->value, K_EQ))
    if (test->kid[LEFT] == var && test->kid[RIGHT]->kind == K_INT) return true;
  return false;
}

void move_axis(Ctx *c, Nest *n, int from, int to) {
  n->vars = list_insert(c, list_drop(c, n->vars, from), to, n->vars->kid[from]);
  n->extents = list_insert(c, list_drop(c, n->extents, from), to, n->extents->kid[from]);
}

void split_axis(Ctx *c, Nest *n, int axis, Ref factor) {
  Ref var = n->vars->kid[axis], outer = fresh_copy(c, var), inner = fresh_copy(c, var);
  Ref count = simplify_dim(c, floordiv(c, n->extents->kid[axis], factor));
  set_nest_parts(n, substitute_one(c, nest_parts(c, n), var, add(c, mul(c, outer, factor), inner)));
  n->vars = list_insert(c, with_kid(c, n->vars, axis, inner), axis, outer);
  n->extents = list_insert(c, with_kid(c, n->extents, axis, factor), axis, count);
  n->n_spatial += axis < n->n_spatial;
  simplify_nest(c, n);
}

static bool split_one(Ctx *c, Nest *n) {
  Refs positions = {0};
  PUSH(c, &positions, store_position(c, n));
  EACH (e, nest_loads(c, n, NULL)) PUSH(c, &positions, load_position(c, e));
  Facts facts = nest_facts(c, n);
  Ref all = simplify(c, &facts, list_of(c, &positions));
  EACH (e, list_join(c, find_all(c, all, K_FLOORDIV), find_all(c, all, K_FLOORMOD))) {
    const int axis = list_find(n->vars, e->kid[LEFT]);
    Ref factor = e->kid[RIGHT];
    if (axis < 0 || factor->kind != K_INT || factor->i < 2 ||
        !divide_exactly(c, n->extents->kid[axis], factor))
      continue;
    split_axis(c, n, axis, factor);
    return true;
  }
  return false;
}

void split_divided_axes(Ctx *c, Nest *n) {
  while (n->vars->n < MAX_RANK && split_one(c, n)) continue;
}

static Ref flat_view(Scheduler *s, Ref buffer) {
  Ctx *c = s->c;
  if (rank_of(buffer) == 1) return buffer;
  if (map_get(&s->views, buffer)) return map_get(&s->views, buffer);
  Ref view = new_buffer(c, name_of(buffer), buffer->dtype,
                        LIST(c, simplify_dim(c, product(c, dims_of(buffer)))), "global");

  return map_put(c, &s->views, buffer, view);
}

static Ref flatten_load(Ctx *c, Ref e, void *scheduler) {
  return e->kind == K_LOAD
             ? load(c, flat_view(scheduler, e->kid[LOAD_BUFFER]), LIST(c, load_position(c, e)))
             : e;
}

void flatten_accesses(Scheduler *s, Nest *n) {
  Ctx *c = s->c;
  n->at = LIST(c, store_position(c, n));
  n->buffer = flat_view(s, n->buffer);
  Ref parts = rewrite(c, nest_parts(c, n), flatten_load, s);
  EACH (var, n->vars) assume_range(c, &s->facts, var, n->extents->kid[var_at]);
  set_nest_parts(n, simplify(c, &s->facts, parts));
}

void merge_axes(Scheduler *s, Nest *n, int first, int last) {
  Ctx *c = s->c;
  for (int axis = last - 2; axis >= first; axis--) {
    Ref outer = n->vars->kid[axis], inner = n->vars->kid[axis + 1],
        size = n->extents->kid[axis + 1];
    Ref extent = simplify_dim(c, mul(c, n->extents->kid[axis], size)),
        joined = new_counter(s, name_of(inner), extent);
    // They run as one if `outer` drops out when `inner` is written as joined - outer * size.
    Ref parts =
        simplify(c, &s->facts,
                 substitute_one(c, nest_parts(c, n), inner, sub(c, joined, mul(c, outer, size))));
    if (mentions(c, parts, outer)) continue;
    set_nest_parts(n, parts);
    n->vars = with_kid(c, list_drop(c, n->vars, axis), axis, joined);
    n->extents = with_kid(c, list_drop(c, n->extents, axis), axis, extent);
    n->n_spatial -= axis < n->n_spatial;
  }
}
