// Whether nests and loops may be reordered, interleaved or run at once.
#include "analysis/access.h"

static bool calls_out(Ctx *c, Ref statement) {
  EACH (call, find_all(c, statement, K_INTRIN))
    if (intrinsic_info[call->i].class == EFFECT) return true;
  return false;
}

// A callee may write whatever it is given, and so may a view.
static Ref written_by(Ctx *c, Ref statement) {
  if (calls_out(c, statement) || find_all(c, statement, K_VIEW)->n)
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

typedef struct {
  Refs vars, extents;  // a counter from 0 for each loop
  Map values;          // the variables of loops, blocks and lets, in terms of the counters
  Refs accesses;       // as loads
} Survey;

static Ref in_counters(Ctx *c, const Survey *s, Ref e) {
  return widen_index(c, substitute_afresh(c, e, &s->values));
}

// A value that comes from data, or is unwieldy, stands as a new variable of which nothing is known.
static void name_value(Ctx *c, Survey *s, Ref var, Ref value) {
  value = substitute_afresh(c, value, &s->values);
  const bool plain = !(value->flags & HAS_LOAD) && value->height < MAX_RANK;
  map_put(c, &s->values, var,
          plain ? cast(c, var->dtype, value) : new_var(c, "data", prim_type(c, var->dtype)));
}

static void survey(Ctx *c, Ref e, Survey *s) {
  if (!(e->flags & HAS_PLACE) || e->kind == K_STORE) {
    EACH (access, e->kind == K_STORE ? list_insert(c, find_all(c, e, K_LOAD), 0, e)
                                     : find_all(c, e, K_LOAD)) {
      Refs indices = {0};
      EACH (index, access->kid[LOAD_INDICES]) PUSH(c, &indices, in_counters(c, s, index));
      PUSH(c, &s->accesses, load(c, access->kid[LOAD_BUFFER], list_of(c, &indices)));
    }
    return;
  }
  if (e->kind == K_FOR) {
    Ref var = e->kid[FOR_VAR], counter = new_sym(c, name_of(var), I64);
    PUSH(c, &s->vars, counter);
    PUSH(c, &s->extents, in_counters(c, s, e->kid[FOR_EXTENT]));
    name_value(c, s, var, add(c, counter, in_counters(c, s, e->kid[FOR_MIN])));
  }
  if (e->kind == K_LET) name_value(c, s, e->kid[LET_VAR], e->kid[LET_VALUE]);
  EACH (iter, e->kind == K_BLOCK ? e->kid[BLOCK_ITERS] : NONE)
    name_value(c, s, iter->kid[ITER_VAR], iter->kid[ITER_VALUE]);
  EACH (part, e) survey(c, part, s);
}

bool has_independent_turns(Ctx *c, Ref loop) {
  if (calls_out(c, loop) || find_all(c, loop, K_VIEW)->n || find_all(c, loop, K_BREAK)->n ||
      find_all(c, loop, K_CONTINUE)->n || find_all(c, loop, K_RETURN)->n)
    return false;
  Ref outside = free_vars(c, loop);
  Survey s = {0};
  survey(c, loop, &s);
  Refs varying = {0};
  EACH (var, used_vars(c, list_of(c, &s.accesses)))
    if (list_find(outside, var) < 0) PUSH(c, &varying, var);
  EACH (buffer, written_by(c, loop)) {
    if (list_find(outside, buffer) < 0) continue;  // each turn has its own
    Refs accesses = {0};
    for (int i = 0; i < s.accesses.n; i++)
      if (s.accesses.at[i]->kid[LOAD_BUFFER] == buffer) PUSH(c, &accesses, s.accesses.at[i]);
    const Sweep sweep = {list_of(c, &accesses), list_of(c, &s.vars), list_of(c, &s.extents),
                         s.vars.at[0]};
    if (!meet_only_in_step(c, 1, &sweep, list_of(c, &varying))) return false;
  }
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
