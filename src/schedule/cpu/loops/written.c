// Loops that are no nest run as they were written: on threads where that is safe, and with their
// innermost loops in vectors where those go through memory element by element.
#include "schedule/cpu/loops/loops.h"

typedef struct {
  Scheduler *s;
  int lanes;  // of the last loop that went into vectors, or 0
} Widening;

// Whether each access either stays in place as `var` advances, or moves on by one element.
static bool runs_along(Ctx *c, Ref e, Ref var) {
  EACH (access, find_all(c, e, K_LOAD)) {
    Ref indices = access->kid[LOAD_INDICES];
    if (!indices->n || dtype_lanes(access->dtype) > 1 || access->kid[LOAD_MASK] != NONE)
      return false;
    if (mentions(c, indices, var) && (mentions(c, list_drop(c, indices, indices->n - 1), var) ||
                                      !has_unit_stride(c, last_of(indices), var)))
      return false;
  }
  return true;
}

static void emit_store(Scheduler *s, Refs *out, const Lanes *lanes, void *place_and_value) {
  Ref sides = vectorize(s, place_and_value, lanes);
  PUSH(s->c, out, assign(s->c, sides->kid[0], sides->kid[1]));
}

// Gives the list of statements that do a loop in vectors, or else the statement as it is. Right if
// the turns are independent, as the points of a nest are.
static Ref in_vectors(Widening *w, Ref loop) {
  Ctx *c = w->s->c;
  if (loop->kind != K_FOR || loop->i != SERIAL || loop->kid[FOR_STEP] != NONE ||
      !is_int(loop->kid[FOR_MIN], 0) || loop->kid[FOR_BODY]->n != 1)
    return loop;
  Ref store = loop->kid[FOR_BODY]->kid[0], var = loop->kid[FOR_VAR], extent = loop->kid[FOR_EXTENT];
  if (store->kind != K_STORE || store->kid[STORE_MASK] != NONE || var->dtype != I64 ||
      (extent->flags & HAS_LOAD) || !mentions(c, store->kid[STORE_INDICES], var))
    return loop;
  Ref place = load(c, store->kid[STORE_BUFFER], store->kid[STORE_INDICES]);
  Ref sides = LIST(c, place, store->kid[STORE_VALUE]);
  const int lanes = lanes_for(w->s->isa, place->dtype);
  if (estimate(c, extent) < lanes || dtype_lanes(place->dtype) > 1 || !runs_along(c, sides, var) ||
      !can_vectorize(c, sides, var) || !has_independent_turns(c, loop))
    return loop;
  Refs code = {0};
  emit_vector_loop(w->s, &code, var, i64(c, 0), max_of(c, extent, i64(c, 0)), lanes, emit_store,
                   (void *)sides);
  w->lanes = lanes;
  return list_of(c, &code);
}

static Ref vectorize_body(Ctx *c, Ref e, void *widening) {
  if (e->kind != K_LIST || !(e->flags & HAS_PLACE)) return e;
  Refs body = {0};
  EACH (statement, e) {
    Ref code = in_vectors(widening, statement);
    push_all(c, &body, code == statement ? LIST(c, code) : code);
  }
  return list_of(c, &body);
}

void schedule_as_written(Scheduler *s, Refs *out, const Nest *n) {
  Ctx *c = s->c;
  Widening w = {s, 0};
  Ref code = LIST(c, parallelize(c, n->statement, PARALLEL_WORK / 8.0));
  code = rewrite(c, code, vectorize_body, &w);
  push_all(c, out, code);
  begin_note(s, n, "as written");
  if (w.lanes) add_note(s, "vectors", "%d lanes", w.lanes);
  EACH (loop, find_all(c, code, K_FOR)) note_threads(s, boolean(c, loop->i == PARALLEL));
}
