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
  const char *scope;  // of what is allocated here
} Surroundings;

static Ref place_within(Ctx *c, Ref e, void *surroundings) {
  Surroundings *s = surroundings;
  if (!(e->flags & HAS_PLACE)) return e;
  const char *outer = s->scope;
  if (grid_axis(e) >= 0 && !same(outer, "local"))
    s->scope = grid_axis(e) < THREAD_X ? "shared" : "local";
  if (e->kind == K_FOR && is_int(e->kid[FOR_MIN], 0) && !(e->kid[FOR_EXTENT]->flags & HAS_LOAD))
    assume_range(c, &s->facts, e->kid[FOR_VAR], e->kid[FOR_EXTENT]);
  for (int at = 0; e->kind == K_LIST && at < e->n; at++)
    if (e->kid[at]->kind == K_ALLOC && e->kid[at]->i != ALLOC_SCALAR)
      e = shrink(c, &s->facts, e, at, s->scope);
  e = map_kids(c, e, place_within, s);
  s->scope = outer;
  return e;
}

Ref place_temporaries(Ctx *c, Ref kernel) {
  if (hides_its_accesses(c, kernel) || find_all(c, kernel, K_ADDRESS)->n) return kernel;
  return place_within(c, kernel, &(Surroundings){.scope = "global"});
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
