// Gives the temporaries of a kernel that was scheduled by hand their real size and memory.
#include "analysis/survey.h"
#include "schedule/common/scheduler.h"

typedef struct {
  Ref from, to, starts;
} Window;

static Ref into_window(Ctx *c, Ref e, void *window) {
  const Window *w = window;
  if ((e->kind != K_LOAD && e->kind != K_STORE) || e->kid[LOAD_BUFFER] != w->from) return e;
  Refs indices = {0};
  EACH (index, e->kid[LOAD_INDICES])
    PUSH(c, &indices, sub(c, widen_index(c, index), w->starts->kid[index_at]));
  return with_kid(c, with_kid(c, e, LOAD_INDICES, list_of(c, &indices)), LOAD_BUFFER, w->to);
}

// A buffer holds just the box that the statements after its allocation touch, along each dimension
// where that has a fixed size. An index that is checked may be anything, so its dimension stays
// whole.
static Ref shrink(Ctx *c, Facts *facts, Ref body, int at, const char *scope) {
  Ref buffer = body->kid[at]->kid[ALLOC_BUFFER], rest = list_slice(c, body, at + 1, body->n);
  Box box = touched_box(c, facts, rest, buffer, READS_AND_WRITES);
  EACH (extent, box.extents) {
    if (extent->kind == K_INT && extent->i > 0) continue;
    box.starts = with_kid(c, box.starts, extent_at, i64(c, 0));
    box.extents = with_kid(c, box.extents, extent_at, dims_of(buffer)->kid[extent_at]);
  }
  Window window = {buffer, new_buffer(c, name_of(buffer), buffer->dtype, box.extents, scope),
                   box.starts};
  Ref head = list_insert(c, list_slice(c, body, 0, at), at,
                         with_kid(c, body->kid[at], ALLOC_BUFFER, window.to));
  return list_join(c, head, rewrite(c, rest, into_window, &window));
}

typedef struct {
  Facts facts;
  Ref path;      // the statements around the one at hand, outermost first
  Map together;  // the set of buffers that a block's threads fill together
} Surroundings;

static Ref outermost(Ref path, int first_axis) {
  EACH (s, path)
    if (grid_axis(s) >= first_axis) return s;
  return NULL;
}

static bool writes(Ctx *c, Ref e, Ref buffer) {
  return list_find(written_outside(c, e), buffer) >= 0;
}

// Whether all threads of a block reach a place, and equally often.
static bool is_reached_in_step(Ctx *c, Ref path) {
  EACH (s, path) {
    if (s->kind != K_FOR) return false;
    Ref range = LIST(c, s->kid[FOR_MIN], s->kid[FOR_EXTENT]);
    if (range->flags & HAS_LOAD) return false;
    EACH (other, grid_loops(c, outermost(path, BLOCK_X)))
      if (grid_axis(other) >= THREAD_X && (mentions(c, range, other->kid[FOR_VAR]) ||
                                           (grid_axis(other) == grid_axis(s) &&
                                            dims_equal(c, widen_index(c, other->kid[FOR_EXTENT]),
                                                       widen_index(c, s->kid[FOR_EXTENT])) != YES)))
        return false;
  }
  return true;
}

// As written, each thread fills a buffer of its own. One serves them all if they would fill it
// alike, in loops over threads, around which they meet.
static bool is_filled_together(Ctx *c, Ref path, Ref body, Ref buffer) {
  Ref team = outermost(path, THREAD_X), outside = free_vars(c, team);
  if (!is_shared(buffer) || !is_reached_in_step(c, path)) return false;
  EACH (s, body) {
    if (!writes(c, s, buffer)) continue;
    Ref loops = find_all(c, s, K_FOR), stores = find_all(c, s, K_STORE);
    if (stores->n != 1 || mentions(c, stores->kid[0]->kid[STORE_VALUE], buffer)) return false;
    Ref inner = s;
    while (inner->kind == K_FOR && grid_axis(inner) < THREAD_X && inner->kid[FOR_BODY]->n == 1)
      inner = inner->kid[FOR_BODY]->kid[0];
    if (grid_axis(inner) < THREAD_X || !is_reached_in_step(c, list_join(c, path, loops)))
      return false;
    EACH (var, free_vars(c, s)) {
      bool alike = var == buffer || (list_find(outside, var) >= 0 && !writes(c, team, var));
      EACH (around, path) alike |= around->kid[FOR_VAR] == var && grid_axis(around) < THREAD_X;
      if (!alike) return false;
    }
  }
  return true;
}

// Whether each thread must take all turns of a loop over threads: because it writes a buffer of
// that thread's own, or because its axis is in use for something else.
static bool runs_in_each_thread(Ctx *c, const Surroundings *s, Ref loop) {
  bool in_use = false;
  EACH (around, s->path) in_use |= grid_axis(around) == grid_axis(loop);
  EACH (buffer, written_outside(c, loop))
    if (is_local(buffer) || (in_use && !map_get(&s->together, buffer))) return true;
  return false;
}

static Ref place_buffer(Ctx *c, Surroundings *s, Ref body, int at) {
  const bool in_thread = outermost(s->path, THREAD_X);
  if (!in_thread)
    return shrink(c, &s->facts, body, at, outermost(s->path, BLOCK_X) ? "shared" : "global");
  if (!is_filled_together(c, s->path, body, body->kid[at]->kid[ALLOC_BUFFER]))
    return shrink(c, &s->facts, body, at, "local");
  body = shrink(c, &s->facts, body, at, "shared");
  map_put(c, &s->together, body->kid[at]->kid[ALLOC_BUFFER], body);
  return body;
}

static Ref place_within(Ctx *c, Ref e, void *surroundings) {
  Surroundings *s = surroundings;
  if (!(e->flags & HAS_PLACE)) return e;
  if (grid_axis(e) >= THREAD_X && runs_in_each_thread(c, s, e))
    e = with_i(c, with_kid(c, e, FOR_THREAD, NONE), SERIAL);
  Ref outer = s->path;
  if (has_trait(e, STATEMENT)) s->path = list_append(c, outer, e);
  if (e->kind == K_FOR && is_int(e->kid[FOR_MIN], 0) && !(e->kid[FOR_EXTENT]->flags & HAS_LOAD))
    assume_range(c, &s->facts, e->kid[FOR_VAR], e->kid[FOR_EXTENT]);
  for (int at = 0; e->kind == K_LIST && at < e->n; at++)
    if (e->kid[at]->kind == K_ALLOC && e->kid[at]->i != ALLOC_SCALAR) e = place_buffer(c, s, e, at);
  e = map_kids(c, e, place_within, s);
  s->path = outer;
  return e;
}

Ref place_temporaries(Ctx *c, Ref kernel) {
  if (hides_its_accesses(c, kernel) || find_all(c, kernel, K_ADDRESS)->n) return kernel;
  return place_within(c, kernel, &(Surroundings){.path = empty_list(c)});
}

Ref require_terms(Ctx *c, Ref kernel) {
  Ref body = kernel->kid[KERNEL_BODY], sizes = used_vars(c, kernel->kid[KERNEL_PARAMS]);
  EACH (block, find_all(c, body, K_BLOCK))
    EACH (iter, block->kid[BLOCK_INIT] == NONE ? NONE : block->kid[BLOCK_ITERS]) {
      Ref has_terms = EXPR(c, "$0 > 0", iter->kid[ITER_EXTENT]);
      bool needed =
          iter->i == REDUCE && !(has_terms->flags & HAS_LOAD) && !prove(c, NULL, has_terms);
      EACH (var, used_vars(c, has_terms)) needed &= list_find(sizes, var) >= 0;
      if (needed)
        body = list_insert(
            c, body, 0,
            assertion(
                c, has_terms,
                format(
                    c,
                    "block '%s' has no terms to start with; schedule it with decompose_reduction",
                    name_of(block))));
    }
  return with_kid(c, kernel, KERNEL_BODY, body);
}
