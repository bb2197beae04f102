// Choosing a schedule for each nest of a kernel that runs on the CPU.
#include "schedule/cpu/cpu.h"

static void schedule_nest(Scheduler *s, Refs *out, const Nest *n, bool parallel) {
  if (n->pos) s->c->pos = n->pos;
  if (n->attention)
    schedule_attention(s, out, n, parallel);
  else if (n->statement)
    schedule_as_written(s, out, n);
  else if (list_find(spatial_extents(s->c, n), i64(s->c, 0)) < 0)
    (n->product ? schedule_product : schedule_loops)(s, out, *n, parallel);
}

// Tables are the nests that are far smaller than the last, and come from the kernel's operands or
// from other tables. A band that took one in could be sliced only along the table's few axes.
static bool *find_tables(Scheduler *s) {
  enum { READS_OF_TABLE = 64 };
  Ctx *c = s->c;
  const Nest *nests = s->k.nests.at;
  bool *tables = NEW(c, bool, s->k.nests.n);
  for (int i = 0, last = s->k.nests.n - 1; i < last && !nests[last].statement; i++) {
    tables[i] =
        !nests[i].statement && READS_OF_TABLE * estimate(c, product(c, nests[i].extents)) <=
                                   estimate(c, product(c, spatial_extents(c, &nests[last])));
    for (int j = 0; j < i && tables[i]; j++)
      tables[i] =
          tables[j] || (!nests[j].statement && !reads_buffer(c, &nests[i], nests[j].buffer));
  }
  return tables;
}

// A copy of planes into pixels of a few channels. A band could share only the channels with the
// planes' producers, and that would be a single slice.
static bool makes_pixels(Ctx *c, const Nest *n) {
  enum { FEW_CHANNELS = 4 };
  const int axis = n->statement || n->combiner ? -1 : contiguous_axis(c, n);
  int runs = 0, jumps = 0;
  if (axis >= 0 && estimate(c, n->extents->kid[axis]) <= FEW_CHANNELS)
    count_strides(c, n->value, n->vars->kid[axis], &runs, &jumps);
  return jumps && peel_guard(c, n->value).value->kind == K_LOAD;
}

static void schedule_copy(Scheduler *s, Refs *out, const Nest *n, bool parallel) {
  Ctx *c = s->c;
  Refs copy = {0};
  schedule_nest(s, &copy, n, parallel);
  if (s->notes.n) add_note(s, "copy", "left out if its input is donated");
  Ref distance = INTRIN(c, I_DISTANCE, address(c, n->unless_at, NONE), address(c, n->buffer, NONE));
  emit_if(s, out, EXPR(c, "$0 != 0", distance), &copy);
}

// From the end, since a band is named by its last nest.
void schedule_nests(Scheduler *s, Refs *out, Allowed allowed) {
  Ctx *c = s->c;
  Ref code = empty_list(c), notes = empty_list(c);
  bool *taken = find_tables(s), *tables = find_tables(s);
  for (int i = s->k.nests.n - 1; i >= 0; i--) {
    if (taken[i] && !tables[i]) continue;
    Refs part = {0};
    s->notes = (Refs){0};
    if (s->k.nests.at[i].unless_at)
      schedule_copy(s, &part, &s->k.nests.at[i], allowed.threads);
    else if (makes_pixels(c, &s->k.nests.at[i]) ||
             (!(allowed.bands_with_products &&
                schedule_band(s, &part, i, taken, true, allowed.threads)) &&
              !(allowed.bands && schedule_band(s, &part, i, taken, false, allowed.threads))))
      schedule_nest(s, &part, &s->k.nests.at[i], allowed.threads);
    code = list_join(c, list_of(c, &part), code);
    notes = list_join(c, list_of(c, &s->notes), notes);
  }
  s->notes = (Refs){0};
  push_all(c, &s->notes, notes);
  emit_with_temps(s, out, code);
}
