// Loops that no schedule understands run as they were written, on several threads where that is
// safe.
#include "schedule/common/scheduler.h"

// Whether each buffer that the loop writes is its own, or has an axis that only this loop's counter
// indexes, so that no two iterations meet. `names` lists what stands for the counter.
static bool iterations_are_apart(Ctx *c, Ref loop, Ref names) {
  Ref outside = free_vars(c, loop), stores = find_all(c, loop, K_STORE);
  Ref accesses = list_join(c, stores, find_all(c, loop, K_LOAD));
  EACH (write, stores) {
    Ref buffer = write->kid[STORE_BUFFER];
    bool apart = list_find(outside, buffer) < 0;
    for (int axis = 0; axis < rank_of(buffer) && !apart; axis++) {
      apart = true;
      EACH (access, accesses)
        if (access->kid[0] == buffer)
          apart &= list_find(names, access->kid[LOAD_INDICES]->kid[axis]) >= 0;
    }
    if (!apart) return false;
  }
  EACH (e, find_all(c, loop, K_INTRIN))
    if (intrinsic_info[e->i].class == EFFECT) return false;
  return !find_all(c, loop, K_BREAK)->n && !find_all(c, loop, K_CONTINUE)->n;
}

Ref parallelize(Ctx *c, Ref s, double least_work) {
  if (s->kind != K_FOR || s->i != SERIAL || s->kid[FOR_STEP] != NONE) return s;
  Ref body = s->kid[FOR_BODY];
  if (is_int(s->kid[FOR_EXTENT], 1) && body->n == 1)
    return with_kid(c, s, FOR_BODY, LIST(c, parallelize(c, body->kid[0], least_work)));
  Ref names = LIST(c, s->kid[FOR_VAR]);
  EACH (iter, find_all(c, s, K_ITER))
    if (list_find(names, iter->kid[ITER_VALUE]) >= 0)
      names = list_insert(c, names, 0, iter->kid[ITER_VAR]);
  double work = 1;
  EACH (inner, find_all(c, s, K_FOR)) work *= (double)estimate(c, inner->kid[FOR_EXTENT]);
  return work >= least_work && iterations_are_apart(c, s, names) ? with_i(c, s, PARALLEL) : s;
}

void schedule_as_written(Scheduler *s, Refs *out, Ref statement) {
  PUSH(s->c, out, parallelize(s->c, statement, PARALLEL_WORK / 8.0));
}
