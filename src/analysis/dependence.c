// Whether nests and loops may be reordered, interleaved or run at once.
#include "analysis/access.h"
#include "analysis/survey.h"

bool has_effect_call(Ctx *c, Ref e) {
  EACH (call, find_all(c, e, K_INTRIN))
    if (intrinsic_info[call->i].class == EFFECT) return true;
  return false;
}

// A callee may write whatever it is given, and so may a view.
static Ref written_by(Ctx *c, Ref statement) {
  if (has_effect_call(c, statement) || find_all(c, statement, K_VIEW)->n)
    return find_all(c, statement, K_BUFFER);
  Refs buffers = {0};
  EACH (s, find_all(c, statement, K_STORE))
    if (refs_find(&buffers, s->kid[STORE_BUFFER]) < 0) PUSH(c, &buffers, s->kid[STORE_BUFFER]);
  return list_of(c, &buffers);
}

static Ref written_buffers(Ctx *c, const Nest *n) {
  return n->statement ? written_by(c, n->statement) : LIST(c, n->buffer);
}

bool reads_buffer(Ctx *c, const Nest *n, Ref buffer) {
  return mentions(c, nest_parts(c, n), buffer);
}

bool writes_buffer(Ctx *c, const Nest *n, Ref buffer) {
  return n->statement ? list_find(written_by(c, n->statement), buffer) >= 0 : n->buffer == buffer;
}

bool updates_in_place(Ctx *c, const Nest *n) { return reads_buffer(c, n, n->buffer); }

bool is_unchanged_by(Ctx *c, Ref e, const Nest *first, const Nest *end) {
  Ref read = find_all(c, e, K_BUFFER);
  for (const Nest *n = first; n < end; n++)
    EACH (buffer, written_buffers(c, n))
      if (list_find(read, buffer) >= 0) return false;
  return true;
}

static bool touches(Ctx *c, const Nest *n, Ref buffer) {
  return n->buffer == buffer || reads_buffer(c, n, buffer);
}

bool may_swap(Ctx *c, const Nest *a, const Nest *b) {
  EACH (buffer, written_buffers(c, a))
    if (touches(c, b, buffer)) return false;
  EACH (buffer, written_buffers(c, b))
    if (touches(c, a, buffer)) return false;
  return true;
}

static Sweep sweep_of(Ctx *c, const Nest *n, Ref var, Ref buffer) {
  Ref loads = nest_loads(c, n, buffer);
  return (Sweep){n->buffer == buffer ? list_insert(c, loads, 0, nest_place(c, n)) : loads, n->vars,
                 n->extents, var};
}

static bool writes_in_step(Ctx *c, const Nest *writer, Ref var, const Nest *other, Ref other_var) {
  const Sweep sweeps[] = {sweep_of(c, writer, var, writer->buffer),
                          sweep_of(c, other, other_var, writer->buffer)};
  return !sweeps[1].accesses->n || meet_only_in_step(c, COUNT(sweeps), sweeps, NONE);
}

bool may_interleave(Ctx *c, const Nest *a, Ref a_var, const Nest *b, Ref b_var) {
  return !a->statement && !b->statement &&
         dims_equal(c, extent_of(a, a_var), extent_of(b, b_var)) == YES &&
         writes_in_step(c, a, a_var, b, b_var) && writes_in_step(c, b, b_var, a, a_var);
}

// ---- Loops of any form. ----

static bool meets_in_step(Ctx *c, const Survey *s) {
  Ref digits = used_vars(c, s->turn);
  EACH (counter, s->counters)
    if (list_find(digits, counter) >= 0 &&
        !meet_only_in_step(c, 1, &(Sweep){s->accesses, s->counters, s->extents, counter},
                           s->varying))
      return false;
  return true;
}

bool stays_within_turns(Ctx *c, Ref scope, Ref var, Ref buffer) {
  Survey s = survey_buffer(c, scope, buffer, READS_AND_WRITES, var);
  EACH (part, used_vars(c, s.turn))
    if (list_find(s.varying, part) >= 0 && list_find(s.counters, part) < 0) return false;
  if (!s.accesses->n || meets_in_step(c, &s)) return true;
  untangle(c, &s);
  return meets_in_step(c, &s);
}

Ref written_outside(Ctx *c, Ref statement) {
  Ref outside = free_vars(c, statement);
  Refs buffers = {0};
  EACH (buffer, written_by(c, statement))
    if (list_find(outside, buffer) >= 0) PUSH(c, &buffers, buffer);
  return list_of(c, &buffers);
}

bool hides_its_accesses(Ctx *c, Ref statement) {
  return has_effect_call(c, statement) || find_all(c, statement, K_VIEW)->n ||
         find_all(c, statement, K_BREAK)->n || find_all(c, statement, K_CONTINUE)->n ||
         find_all(c, statement, K_RETURN)->n;
}

bool has_independent_turns(Ctx *c, Ref loop) {
  if (hides_its_accesses(c, loop)) return false;
  EACH (buffer, written_outside(c, loop))
    if (!stays_within_turns(c, loop, loop->kid[FOR_VAR], buffer)) return false;
  return true;
}

Ref operands_overlap(Ctx *c, Ref kernel, int n_operands) {
  Ref operands = list_slice(c, kernel->kid[KERNEL_PARAMS], 0, n_operands);
  Ref written = written_by(c, kernel->kid[KERNEL_BODY]), overlap = boolean(c, false);
  EACH (first, operands)
    EACH (second, list_slice(c, operands, 0, first_at)) {
      if (first->kind != K_BUFFER || second->kind != K_BUFFER ||
          (list_find(written, first) < 0 && list_find(written, second) < 0))
        continue;
      Ref distance = INTRIN(c, I_DISTANCE, address(c, first, NONE), address(c, second, NONE));
      overlap = either(
          c, overlap,
          EXPR(c, "$0 < $1 and -$0 < $2", distance, byte_size(c, first), byte_size(c, second)));
    }
  return overlap;
}
