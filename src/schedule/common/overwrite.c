// Finding the input that a kernel's output may take the place of. A caller that donates that input
// then saves a copy of it, which for a cache is most of the work.
#include "schedule/common/scheduler.h"

static bool is_padding(Ref e) { return e->kind == K_INTRIN && e->i == I_PADDING; }

// The load that a nest copies, but for padding; else NONE.
static Ref copied_load(const Nest *n) {
  Ref value = n->value;
  if (value->kind == K_SELECT && is_padding(value->kid[SELECT_ELSE]))
    value = value->kid[SELECT_THEN];
  return value->kind == K_LOAD ? value : NONE;
}

// Right if just one nest reads the input, each point at the element that it writes, and no nest
// touches the output before.
static bool may_overwrite(Scheduler *s, const Nest *writer, Ref input) {
  Ctx *c = s->c;
  if (input->kind != K_BUFFER || input->dtype != writer->buffer->dtype ||
      list_find(s->options->weights, input) >= 0)
    return false;
  Ref loads = nest_loads(c, writer, input);
  if (loads->n != 1 || loads->kid[0]->kid[LOAD_INDICES] != writer->at) return false;
  for (const Nest *n = s->k.nests.at; n < s->k.nests.at + s->k.nests.n; n++)
    if (n != writer && reads_buffer(c, n, input)) return false;
  return true;
}

Ref find_overwritable(Scheduler *s) {
  Ctx *c = s->c;
  Ref output = s->k.params->n == s->options->n_operands + 1 ? last_of(s->k.params) : NULL;
  Nest *first = s->k.nests.at, *end = first + s->k.nests.n;
  while (output && first < end && first->buffer != output && !reads_buffer(c, first, output))
    first++;
  if (!output || s->device || first == end || first->statement || first->combiner ||
      !is_int(first->where, 1) || reads_buffer(c, first, output) ||
      !is_indexed_by_axes(c, first, nest_place(c, first)))
    return NULL;
  EACH (input, list_drop(c, s->k.params, s->options->n_operands)) {
    if (!may_overwrite(s, first, input)) continue;
    if (copied_load(first) == load(c, input, first->at)) first->unless_at = input;
    return input;
  }
  return NULL;
}

Ref without_padding_marks(Ctx *c, Ref e, void *unused) {
  (void)c, (void)unused;
  return is_padding(e) ? e->kid[0] : e;
}
