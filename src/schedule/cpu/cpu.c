// Choosing a schedule for each nest of a kernel that runs on the CPU.
#include "schedule/cpu/cpu.h"

// Loops that no schedule understands run as they were written, on threads where that is safe.
static void schedule_as_written(Scheduler *s, Refs *out, const Nest *n) {
  Ref statement = parallelize(s->c, n->statement, PARALLEL_WORK / 8.0);
  PUSH(s->c, out, statement);
  begin_note(s, n, "as written");
  EACH (loop, find_all(s->c, statement, K_FOR)) note_threads(s, boolean(s->c, loop->i == PARALLEL));
}

static void schedule_nest(Scheduler *s, Refs *out, const Nest *n, bool parallel) {
  if (n->pos) s->c->pos = n->pos;
  if (n->statement)
    schedule_as_written(s, out, n);
  else if (list_find(spatial_extents(s->c, n), i64(s->c, 0)) < 0)
    (n->product ? schedule_product : schedule_loops)(s, out, *n, parallel);
}

// From the end, since a band is named by its last nest.
void schedule_nests(Scheduler *s, Refs *out, Allowed allowed) {
  Ctx *c = s->c;
  Ref code = empty_list(c), notes = empty_list(c);
  bool *taken = NEW(c, bool, s->k.nests.n);
  for (int i = s->k.nests.n - 1; i >= 0; i--) {
    if (taken[i]) continue;
    Refs part = {0};
    s->notes = (Refs){0};
    if (!(allowed.bands_with_products &&
          schedule_band(s, &part, i, taken, true, allowed.threads)) &&
        !(allowed.bands && schedule_band(s, &part, i, taken, false, allowed.threads)))
      schedule_nest(s, &part, &s->k.nests.at[i], allowed.threads);
    code = list_join(c, list_of(c, &part), code);
    notes = list_join(c, list_of(c, &s->notes), notes);
  }
  s->notes = (Refs){0};
  push_all(c, &s->notes, notes);
  emit_with_temps(s, out, code);
}
