// Loops that are marked as vectorized, in a kernel that was scheduled by hand.
#include "analysis/survey.h"
#include "schedule/cpu/cpu.h"

static Ref widen_indices(Ctx *c, Ref e, void *unused) {
  (void)unused;
  if (e->kind != K_LOAD) return e;
  Refs indices = {0};
  EACH (index, e->kid[LOAD_INDICES]) PUSH(c, &indices, widen_index(c, index));
  return with_kid(c, e, LOAD_INDICES, list_of(c, &indices));
}

// Reads a store, or a block that holds one, into a nest over `var`. An init becomes a choice of the
// value that the block goes on from.
static bool read_turn(Ctx *c, Ref s, Ref var, Nest *n) {
  Ref block = s->kind == K_BLOCK ? s : NULL, init = block ? block->kid[BLOCK_INIT] : NONE;
  if (block && block->kid[BLOCK_BODY]->n == 1) s = block->kid[BLOCK_BODY]->kid[0];
  if (s->kind != K_STORE || s->kid[STORE_MASK] != NONE ||
      dtype_lanes(s->kid[STORE_VALUE]->dtype) > 1)
    return false;
  Ref place = load(c, s->kid[STORE_BUFFER], s->kid[STORE_INDICES]), value = s->kid[STORE_VALUE];
  Ref where = block && block->kid[BLOCK_WHERE] != NONE ? block->kid[BLOCK_WHERE] : boolean(c, true);
  Ref first = boolean(c, true);
  Map values = {0};
  EACH (iter, block ? block->kid[BLOCK_ITERS] : NONE) {
    Ref axis = iter->kid[ITER_VAR];
    map_put(c, &values, axis, cast(c, axis->dtype, iter->kid[ITER_VALUE]));
    if (iter->i == REDUCE) first = both(c, first, arith(c, K_EQ, axis, iter->kid[ITER_MIN]));
  }
  if (init != NONE) {
    init = init->n == 1 ? init->kid[0] : NONE;
    if (init->kind != K_STORE ||
        load(c, init->kid[STORE_BUFFER], init->kid[STORE_INDICES]) != place)
      return false;
    EACH (access, find_all(c, value, K_LOAD))
      if (access != place && access->kid[LOAD_BUFFER] == place->kid[LOAD_BUFFER]) return false;
    value = substitute_one(c, value, place, if_then_else(c, first, init->kid[STORE_VALUE], place));
  }
  Ref lane = n->vars->kid[0];
  Ref parts = substitute_one(c, substitute(c, LIST(c, place, value, where), &values), var,
                             cast(c, var->dtype, lane));
  parts = widen_tests(c, rewrite(c, parts, widen_indices, NULL));
  *n = plain_nest(c, block ? name_of(block) : "compute", n->vars, n->extents, parts->kid[0],
                  parts->kid[1]);
  n->where = parts->kid[2];
  return true;
}

// Takes the tests of `where` that bound the axis from above into its extent. False if others use
// it.
static bool shorten(Ctx *c, Nest *n) {
  Ref lane = n->vars->kid[0], extent = n->extents->kid[0], tests = conjuncts(c, n->where);
  n->where = boolean(c, true);
  EACH (test, tests) {
    if (!mentions(c, test, lane)) {
      n->where = both(c, n->where, test);
      continue;
    }
    Ref left = test->kind == K_LT && !(test->flags & HAS_LOAD)
                   ? sub(c, test->kid[RIGHT], test->kid[LEFT])
                   : NULL;
    Ref stride = left ? stride_of(c, left, lane) : NULL;
    if (!stride || !is_int(stride, -1)) return false;
    extent = min_of(c, extent, substitute_one(c, left, lane, i64(c, 0)));
  }
  n->extents = LIST(c, simplify(c, NULL, max_of(c, extent, i64(c, 0))));
  return true;
}

static void store_lanes(Scheduler *s, Refs *out, const Lanes *lanes, void *nest) {
  const Nest *n = nest;
  Ref vectors = vectorize(s, LIST(s->c, nest_place(s->c, n), n->value), lanes);
  PUSH(s->c, out, assign(s->c, vectors->kid[0], vectors->kid[1]));
}

// NULL if the loop must stay a scalar one.
static Ref in_vectors(Scheduler *s, Ref marked) {
  Ctx *c = s->c;
  Ref body = marked->kid[FOR_BODY], lane = new_sym(c, name_of(marked->kid[FOR_VAR]), I64);
  Ref extent = widen_index(c, marked->kid[FOR_EXTENT]);
  Nest n = {.vars = LIST(c, lane), .extents = LIST(c, extent)};
  if (body->n != 1 || !is_int(marked->kid[FOR_MIN], 0) || (extent->flags & HAS_LOAD) ||
      !read_turn(c, body->kid[0], marked->kid[FOR_VAR], &n) || !shorten(c, &n))
    return NULL;
  Ref buffers = find_all(c, LIST(c, nest_place(c, &n), n.value), K_BUFFER), where = n.where;
  n.where = boolean(c, true);
  s->views = (Map){0};
  flatten_accesses(s, &n);
  if (!has_unit_stride(c, n.at->kid[0], lane) ||
      !can_vectorize(c, LIST(c, nest_place(c, &n), n.value), lane))
    return NULL;
  int lanes = lanes_for(s->isa, n.value->dtype);
  while (extent->kind == K_INT && lanes > 2 && lanes / 2 >= extent->i) lanes /= 2;
  Refs code = {0};
  EACH (buffer, buffers) emit_view(s, &code, buffer);
  emit_vector_loop(s, &code, lane, i64(c, 0), n.extents->kid[0], lanes, store_lanes, &n);
  add_note(s, format(c, "loop %s", name_of(lane)), "%d lanes", lanes);
  return when(c, where, list_of(c, &code));
}

static Ref vectorize_loop(Ctx *c, Ref e, void *scheduler) {
  if (e->kind != K_FOR || e->i != VECTORIZED) return e;
  Ref vectors = in_vectors(scheduler, e);
  if (!vectors)
    add_note(scheduler, format(c, "loop %s", name_of(e->kid[FOR_VAR])),
             "scalar; vectors need one store, to neighbouring elements, with no index to check");
  return vectors ? vectors : e;
}

Ref vectorize_marked_loops(Scheduler *s, Ref body) {
  return rewrite(s->c, body, vectorize_loop, s);
}
