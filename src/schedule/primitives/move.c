// The primitives that compute a block somewhere else: within another, or within another's loop.
#include "ir/tir/threads.h"
#include "schedule/primitives/tree.h"

static Ref without(Ctx *c, Ref e, Ref statement) {
  return replace_statement(c, e, statement, empty_list(c));
}

static bool reads(Ctx *c, Ref e, Ref buffer) {
  return list_find(buffers_in(c, e, READS), buffer) >= 0;
}

// The formula with the block's axes at a point. An axis that the point leaves open has one value.
static Ref at_point(Ctx *c, const Block *b, Ref formula, Ref point) {
  Refs values = {0};
  Ref vars = axis_variables(c, b->block);
  EACH (var, vars)
    PUSH(c, &values,
         cast(c, var->dtype, point->kid[var_at] == NONE ? i64(c, 0) : point->kid[var_at]));
  return substitute_all(c, formula, vars, list_of(c, &values));
}

// ---- Producers. ----

// An element of a temporary that nothing has written has no value that matters. So if one block
// writes the temporary, and its inputs do not change while the temporary is in use, then each read
// may be given that block's formula, wherever and however often that is computed.
static void check_is_function(Ctx *c, Ref kernel, const Block *b) {
  const char *name = name_of(b->buffer);
  if (!allocation_of(c, kernel, b->buffer))
    fail(c, "%s writes '%s', which is a parameter of the kernel", describe(c, b->block), name);
  if (is_update(c, b) || writes_any(c, without(c, kernel, b->block), LIST(c, b->buffer)))
    fail(c, "%s does not compute '%s' alone", describe(c, b->block), name);
  Ref home = allocating_body(c, kernel, b->buffer);
  int first = home->n, last = 0;
  EACH (s, home)
    if (s->kind != K_ALLOC && mentions(c, s, b->buffer)) {
      first = MIN(first, s_at);
      last = s_at;
    }
  EACH (input, b->inputs)
    if (writes_any(c, list_slice(c, home, first, last + 1), LIST(c, input)))
      fail(c, "%s reads '%s', which is written while '%s' is in use", describe(c, b->block),
           name_of(input), name);
}

static Ref inline_load(Ctx *c, Ref e, void *block) {
  const Block *b = block;
  if (e->kind != K_LOAD || e->kid[LOAD_BUFFER] != b->buffer) return e;
  if (e->kid[LOAD_MASK] != NONE) fail(c, "'%s' is read under a mask", name_of(b->buffer));
  return at_point(c, b, b->value, point_with_indices(c, b, b->place, e->kid[LOAD_INDICES]));
}

static Ref without_buffer(Ctx *c, Ref kernel, Ref buffer) {
  Ref allocation = allocation_of(c, kernel, buffer);
  return allocation ? without(c, kernel, allocation) : kernel;
}

Ref compute_inline(Ctx *c, Ref kernel, Ref name) {
  Block b = read_block(c, kernel, name);
  if (b.combiner) fail(c, "%s is a reduction", describe(c, name));
  check_is_function(c, kernel, &b);
  return without_buffer(c, rewrite(c, without(c, kernel, b.block), inline_load, &b), b.buffer);
}

// The box of the block's axes in which `access` stays within a box of its buffer.
static void restrict_axes(Ctx *c, const Block *b, Ref access, Box elements, Box *axes) {
  EACH (index, access->kid[LOAD_INDICES]) {
    const int axis = axis_indexing(b, index);
    if (axis < 0 || elements.extents->kid[index_at] ==
                        widen_index(c, dims_of(access->kid[LOAD_BUFFER])->kid[index_at]))
      continue;
    axes->starts = with_kid(c, axes->starts, axis, elements.starts->kid[index_at]);
    axes->extents = with_kid(c, axes->extents, axis, elements.extents->kid[index_at]);
  }
}

static Facts facts_in_loop(Ctx *c, Ref kernel, const Site *target) {
  return facts_within(c, kernel, list_append(c, target->loops, target->node));
}

static Ref insert_in_loop(Ctx *c, Ref kernel, Ref s, int at, Ref nest) {
  return replace_statement(
      c, kernel, s, LIST(c, with_kid(c, s, FOR_BODY, list_insert(c, s->kid[FOR_BODY], at, nest))));
}

static void check_not_within(Ctx *c, Ref kernel, const Block *b, Ref var) {
  if (list_find(b->site.loops, find_in_loops(c, kernel, var).node) >= 0)
    fail(c, "%s is within %s already", describe(c, b->block), describe(c, var));
}

Ref compute_at(Ctx *c, Ref kernel, Ref name, Ref var, bool keep_unit_loops) {
  const Block b = read_block(c, kernel, name);
  check_not_within(c, kernel, &b, var);
  check_is_function(c, kernel, &b);
  point_with_indices(c, &b, b.place, b.place->kid[LOAD_INDICES]);
  const int summed_from = b.combiner ? check_whole_sums(c, &b, b.site.loops->n) : b.site.loops->n;
  if (summed_from < b.site.loops->n &&
      reads(c, without(c, b.site.loops->kid[summed_from], b.block), b.buffer))
    fail(c, "'%s' is read before its reduction has ended", name_of(b.buffer));
  kernel = without(c, kernel, b.block);
  const Site target = find_site(c, kernel, var);
  Ref body = target.node->kid[FOR_BODY];
  if (!reads(c, body, b.buffer) ||
      reads(c,
            replace_statement(c, kernel, target.node,
                              LIST(c, with_kid(c, target.node, FOR_BODY, empty_list(c)))),
            b.buffer))
    fail(c, "%s must hold all that reads '%s'", describe(c, var), name_of(b.buffer));
  Facts facts = facts_in_loop(c, kernel, &target);
  Box axes = whole_domain(c, b.block);
  // A shared buffer holds what all threads read, so that they can fill it together.
  Ref readers = body, around = list_append(c, target.loops, target.node);
  for (int i = around->n - 1; i >= 0 && is_shared(b.buffer); i--)
    if (grid_axis(around->kid[i]) >= THREAD_X)
      readers = LIST(c, with_kid(c, around->kid[i], FOR_BODY, readers));
  restrict_axes(c, &b, b.place, touched_box(c, &facts, readers, b.buffer, READS), &axes);
  int first_reader = 0;
  while (!reads(c, body->kid[first_reader], b.buffer)) first_reader++;
  Ref nest = loops_over_box(c, &facts, b.block, axes, boolean(c, true), keep_unit_loops);
  return move_allocation(c, insert_in_loop(c, kernel, target.node, first_reader, nest), b.buffer,
                         var);
}

// ---- Consumers. ----

static int fork_depth(const Site *a, const Site *b) {
  int depth = 0;
  while (depth + 1 < MIN(a->statements->n, b->statements->n) &&
         a->statements->kid[depth] == b->statements->kid[depth])
    depth++;
  return depth;
}

static void check_whole_domain(Ctx *c, const Block *b, int depth, const char *when) {
  if (!count_visits(c, list_slice(c, b->site.loops, depth, b->site.loops->n), b->block)
           .whole_domain)
    fail(c, "cannot show that %s is computed exactly once at each point %s", describe(c, b->block),
         when);
}

// Fails unless the block may run before these statements, which are now ahead of it.
static void check_may_precede(Ctx *c, const Block *b, Ref statements) {
  statements = without(c, statements, b->block);
  EACH (input, b->inputs)
    if (writes_any(c, statements, LIST(c, input)))
      fail(c, "%s would run before '%s' is finished", describe(c, b->block), name_of(input));
  EACH (buffer, buffers_in(c, statements, READS_AND_WRITES))
    if (buffer == b->buffer)
      fail(c, "%s would write '%s' ahead of another use of it", describe(c, b->block),
           name_of(buffer));
}

// The load by which a consumer reads the one temporary that it is merged with.
static Ref find_merged_load(Ctx *c, Ref kernel, const Block *consumer) {
  Ref found = NULL;
  EACH (access, find_all(c, consumer->value, K_LOAD)) {
    if (!writes_any(c, kernel, LIST(c, access->kid[LOAD_BUFFER]))) continue;
    if (found)
      fail(c, "%s must read one element that the kernel computes, not both %s and %s",
           describe(c, consumer->block), show(c, found), show(c, access));
    found = access;
  }
  if (!found || !allocation_of(c, kernel, found->kid[LOAD_BUFFER]))
    fail(c, "%s reads no temporary of the kernel", describe(c, consumer->block));
  return found;
}

// Right if the consumer visits each element of the temporary once, and nothing else reads it.
Ref reverse_compute_inline(Ctx *c, Ref kernel, Ref name) {
  const Block consumer = read_block(c, kernel, name);
  if (consumer.combiner) fail(c, "%s is a reduction", describe(c, name));
  Ref access = find_merged_load(c, kernel, &consumer), between = access->kid[LOAD_BUFFER];
  Ref producers = neighbour_blocks(c, kernel, name, true);
  if (producers->n != 1) fail(c, "'%s' must be computed by one block", name_of(between));
  const Block producer = read_block(c, kernel, producers->kid[0]);
  if (producer.combiner)
    fail(c, "%s is a reduction; use reverse_compute_at", describe(c, producer.block));
  check_is_function(c, kernel, &producer);
  if (reads(c, without(c, kernel, consumer.block), between))
    fail(c, "%s is not alone in reading '%s'", describe(c, name), name_of(between));
  const int depth = fork_depth(&producer.site, &consumer.site);
  const int from = position_at(&producer.site, depth), to = position_at(&consumer.site, depth);
  Ref body = consumer.site.bodies->kid[depth];
  if (from > to || allocating_body(c, kernel, between) != body)
    fail(c, "%s must follow %s, in loops of its own", describe(c, name),
         describe(c, producer.block));
  check_whole_domain(c, &consumer, depth, "now");
  Ref dims = point_with_indices(c, &consumer, access, dims_of(between));
  EACH (dim, dims)
    if (dim != NONE &&
        dims_equal(c, widen_index(c, dim),
                   widen_index(c, consumer.iters->kid[dim_at]->kid[ITER_EXTENT])) != YES)
      fail(c, "%s reads only part of '%s'", describe(c, name), name_of(between));
  Block moved = consumer;
  moved.inputs = list_drop(c, consumer.inputs, list_find(consumer.inputs, between));
  check_may_precede(c, &moved, list_slice(c, body, from, to + 1));
  Ref point = point_with_indices(c, &consumer, access, producer.place->kid[LOAD_INDICES]);
  Ref statement =
      substitute_one(c, consumer.block->kid[BLOCK_BODY]->kid[0], access, producer.value);
  Ref merged = with_store(c, producer.block, NONE, at_point(c, &consumer, statement, point));
  kernel =
      replace_statement(c, without(c, kernel, consumer.block), producer.block, LIST(c, merged));
  return without_buffer(c, kernel, between);
}

// Fails unless, in each of the block's loops from `depth` to `end`, what it reads is written only
// earlier in the same turn. It then sees final values.
static void check_inputs_are_final(Ctx *c, const Block *b, int depth, int end) {
  for (; depth < end; depth++) {
    Ref s = b->site.loops->kid[depth], body = s->kid[FOR_BODY];
    Ref later = list_slice(c, body, position_at(&b->site, depth + 1) + 1, body->n);
    EACH (input, b->inputs)
      if (writes_any(c, s, LIST(c, input)) &&
          (writes_any(c, later, LIST(c, input)) ||
           !is_kept_to_turns(c, list_slice(c, b->site.loops, 0, depth), s, var_of(s), input)))
        fail(c, "%s would read elements of '%s' that one turn of %s does not finish",
             describe(c, b->block), name_of(input), describe(c, s));
  }
}

// What the blocks that write `buffer` within the target require of the loops outside alone.
static Ref outer_guard(Ctx *c, const Site *target, Ref buffer) {
  Ref guard = boolean(c, true), body = target->node->kid[FOR_BODY], outside = free_vars(c, body);
  EACH (block, find_all(c, body, K_BLOCK)) {
    if (block->kid[BLOCK_WHERE] == NONE || !writes_any(c, block, LIST(c, buffer))) continue;
    EACH (test, conjuncts(c, block->kid[BLOCK_WHERE])) {
      bool wanted = !(test->flags & HAS_LOAD) && list_find(conjuncts(c, guard), test) < 0;
      EACH (var, used_vars(c, test)) wanted &= list_find(outside, var) >= 0;
      if (wanted) guard = both(c, guard, test);
    }
  }
  return guard;
}

// Puts the block after the last statement of the target that it reads from, over what that wrote.
static Ref place_after_producers(Ctx *c, Ref kernel, const Block *b, Ref var,
                                 bool keep_unit_loops) {
  const Site target = find_site(c, kernel, var);
  Ref body = target.node->kid[FOR_BODY], guard = NULL;
  Facts facts = facts_in_loop(c, kernel, &target);
  Box axes = whole_domain(c, b->block);
  EACH (access, find_all(c, b->value, K_LOAD)) {
    Ref input = access->kid[LOAD_BUFFER];
    if (!writes_any(c, body, LIST(c, input))) continue;
    restrict_axes(c, b, access, touched_box(c, &facts, body, input, WRITES), &axes);
    guard = outer_guard(c, &target, input);
  }
  if (!guard) fail(c, "%s computes nothing that %s reads", describe(c, var), describe(c, b->block));
  int end = body->n;
  while (!writes_any(c, body->kid[end - 1], b->inputs)) end--;
  return insert_in_loop(c, kernel, target.node, end,
                        loops_over_box(c, &facts, b->block, axes, guard, keep_unit_loops));
}

// The new loops are a guess, which is then checked: the block must still visit each of its points
// once, and see the same values.
Ref reverse_compute_at(Ctx *c, Ref kernel, Ref name, Ref var, bool keep_unit_loops) {
  const Block old = read_block(c, kernel, name);
  check_not_within(c, kernel, &old, var);
  const Site target = find_site(c, kernel, var);
  const int fork = fork_depth(&target, &old.site);
  if (position_at(&old.site, fork) < position_at(&target, fork))
    fail(c, "%s comes before %s", describe(c, name), describe(c, var));
  // Shared loops that the block does not depend on just repeat all of this.
  int depth = 0;
  while (depth < fork && !axes_fed_by(c, old.block, var_of(old.site.loops->kid[depth]))) depth++;
  check_whole_domain(c, &old, depth, "now");
  if (old.combiner) check_whole_sums(c, &old, depth);
  check_inputs_are_final(c, &old, depth, fork);
  check_may_precede(c, &old,
                    list_slice(c, target.bodies->kid[fork], position_at(&target, fork) + 1,
                               position_at(&old.site, fork) + 1));
  Block output_only = old;
  output_only.inputs = NONE;
  check_may_precede(c, &output_only, LIST(c, target.statements->kid[depth]));

  kernel = place_after_producers(c, without(c, kernel, old.block), &old, var, keep_unit_loops);
  const Block moved = read_block(c, kernel, name);
  check_inputs_are_final(c, &moved, depth, target.loops->n + 1);
  check_whole_domain(c, &moved, depth, "within that loop");
  // A temporary that is now touched in one turn only need not outlive it.
  EACH (input, moved.inputs) {
    const Site site = find_site(c, kernel, var);
    if (allocation_of(c, kernel, input) &&
        list_find(site.bodies, allocating_body(c, kernel, input)) >= depth &&
        writes_any(c, site.node, LIST(c, input)) &&
        list_find(buffers_in(c, without(c, kernel, site.node), READS_AND_WRITES), input) < 0)
      kernel = move_allocation(c, kernel, input, var);
  }
  return kernel;
}
