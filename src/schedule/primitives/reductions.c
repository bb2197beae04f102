// The primitives that take a reduction apart.
#include "schedule/primitives/tree.h"

// A reduction, with its loops from some depth on sorted by the axes that they feed.
typedef struct {
  Block b;
  Ref spatial_loops, reduction_loops;
  Ref spatial_iters;
  Ref spatial_guard, term_guard;  // the block's predicate, in two parts
} Reduction;

static void sort_loops(Ctx *c, Reduction *r, int depth) {
  Refs loops[2] = {{0}}, iters = {0};
  EACH (s, list_slice(c, r->b.site.loops, depth, r->b.site.loops->n))
    PUSH(c, &loops[axes_fed_by(c, r->b.block, var_of(s)) == FEEDS_REDUCTION], s);
  r->spatial_loops = list_of(c, &loops[0]);
  r->reduction_loops = list_of(c, &loops[1]);
  EACH (iter, r->b.iters)
    if (iter->i == SPATIAL) PUSH(c, &iters, iter);
  r->spatial_iters = list_of(c, &iters);
  r->spatial_guard = r->term_guard = boolean(c, true);
  Ref where = r->b.block->kid[BLOCK_WHERE];
  EACH (test, where == NONE ? NONE : conjuncts(c, where)) {
    bool of_terms = false;
    EACH (s, r->reduction_loops) of_terms |= mentions(c, test, var_of(s));
    Ref *guard = of_terms ? &r->term_guard : &r->spatial_guard;
    *guard = both(c, *guard, test);
  }
}

static Ref renamed(Ctx *c, Ref kernel, Ref block, const char *suffix) {
  return with_kid(c, block, BLOCK_NAME,
                  str(c, unused_block_name(c, kernel, format(c, "%s_%s", name_of(block), suffix))));
}

// A block with these axes, which runs where the spatial axes are valid.
static Ref with_axes(Ctx *c, const Reduction *r, Ref block, Ref iters) {
  return with_kid(c, with_kid(c, block, BLOCK_ITERS, iters), BLOCK_WHERE,
                  is_int(r->spatial_guard, 1) ? NONE : r->spatial_guard);
}

// A copy of the block in copies of the loops, with variables of its own.
static Ref copy_in_loops(Ctx *c, Ref loops, Ref block, const char *suffix) {
  Map copies = {0};
  for (int i = loops->n - 1; i >= 0; i--) {
    Ref var = var_of(loops->kid[i]);
    map_put(c, &copies, var, new_sym(c, format(c, "%s%s", name_of(var), suffix), var->dtype));
    block = with_kid(c, loops->kid[i], FOR_BODY, LIST(c, block));
  }
  return clone_bound(c, block, &copies);
}

static void check_alone(Ctx *c, const Block *b, Ref top) {
  Ref others = replace_statement(c, LIST(c, top), b->block, empty_list(c));
  if (mentions(c, others, b->buffer) || writes_any(c, others, buffers_in(c, b->init, READS)))
    fail(c, "%s holds another use of what %s starts or starts from", describe(c, top),
         describe(c, b->block));
}

// Right if each sum is started once within the loop, and nothing there looks at it meanwhile.
Step decompose_reduction(Ctx *c, Ref kernel, Ref name, Ref var) {
  Reduction r = {.b = read_block(c, kernel, name)};
  const Block *b = &r.b;
  Ref top = find_statement(c, kernel, var);
  const int depth = list_find(b->site.loops, top);
  if (b->init == NONE) fail(c, "%s has no init", describe(c, name));
  if (depth < 0) fail(c, "%s is not around %s", describe(c, var), describe(c, name));
  const int summed_from = check_whole_sums(c, b, depth);
  if (summed_from < depth)
    fail(c, "%s, which is outside %s, is part of the reduction",
         describe(c, b->site.loops->kid[summed_from]), describe(c, var));
  check_alone(c, b, top);
  sort_loops(c, &r, depth);
  Ref start = with_store(c, with_axes(c, &r, renamed(c, kernel, b->block, "init"), r.spatial_iters),
                         NONE, b->block->kid[BLOCK_INIT]->kid[0]);
  Ref update = with_kid(c, renamed(c, kernel, b->block, "update"), BLOCK_INIT, NONE);
  kernel = replace_statement(c, kernel, top,
                             LIST(c, copy_in_loops(c, r.spatial_loops, start, "_init"), top));
  return (Step){replace_statement(c, kernel, b->block, LIST(c, update)),
                LIST(c, start->kid[BLOCK_NAME], update->kid[BLOCK_NAME])};
}

static Ref axis_for_loop(Ctx *c, Ref s, IterKind kind) {
  Ref var = var_of(s);
  if (!is_int(s->kid[FOR_MIN], 0)) fail(c, "%s must start at 0", describe(c, s));
  Ref axis = new_sym(c, format(c, "v%s", name_of(var)), var->dtype);
  return NODE(c, K_ITER, kind, var, int_of(c, var->dtype, 0),
              cast(c, var->dtype, s->kid[FOR_EXTENT]), axis);
}

// The block that sums, for each turn of the chosen loop, the terms of that turn into `parts`.
static Ref partial_sums(Ctx *c, const Reduction *r, Ref block, Ref chosen, Ref parts, int axis) {
  const Block *b = &r->b;
  Ref identity = identity_of(c, b->combiner, b->term->dtype), term = b->term,
      iters = r->spatial_iters, at = NULL;
  EACH (iter, b->iters)
    if (iter->i == REDUCE)
      term = substitute_one(c, term, iter->kid[ITER_VAR],
                            cast(c, iter->kid[ITER_VAR]->dtype, iter->kid[ITER_VALUE]));
  term = if_then_else(c, r->term_guard, term, identity);
  EACH (s, r->reduction_loops) {
    Ref iter = axis_for_loop(c, s, s == chosen ? SPATIAL : REDUCE);
    iters = list_append(c, iters, iter);
    term = substitute_one(c, term, var_of(s), iter->kid[ITER_VAR]);
    if (s == chosen) at = list_insert(c, b->place->kid[LOAD_INDICES], axis, iter->kid[ITER_VAR]);
  }
  block = with_axes(c, r, block, iters);
  if (r->reduction_loops->n == 1) return with_store(c, block, NONE, store(c, parts, at, term));
  return with_store(c, block, store(c, parts, at, identity),
                    store(c, parts, at, binary(c, b->combiner, load(c, parts, at), term)));
}

// Right if the loops hold the reduction alone, and visit each of its terms once.
Step rfactor(Ctx *c, Ref kernel, Ref var, int axis) {
  Ref chosen = find_loop(c, kernel, var).node, names = child_blocks(c, kernel, var);
  if (names->n != 1) fail(c, "%s must hold one block", describe(c, var));
  Reduction r = {.b = read_block(c, kernel, names->kid[0])};
  const Block *b = &r.b;
  if (b->init == NONE || axes_fed_by(c, b->block, var) != FEEDS_REDUCTION)
    fail(c, "%s is not part of a reduction with an init", describe(c, var));
  const int rank = rank_of(b->buffer);
  if (axis < -rank - 1 || axis > rank)
    fail(c, "factor_axis must be from %d to %d", -rank - 1, rank);
  if (axis < 0) axis += rank + 1;
  int depth = b->site.loops->n;
  while (depth && b->site.bodies->kid[depth]->n == 1) depth--;
  if (check_whole_sums(c, b, depth) < depth)
    fail(c, "%s shares the loops of its reduction", describe(c, b->block));
  sort_loops(c, &r, depth);
  Ref top = b->site.statements->kid[depth], extent = chosen->kid[FOR_EXTENT];
  EACH (s, b->site.loops)
    EACH (inner, r.reduction_loops)
      if (mentions(c, inner->kid[FOR_EXTENT], var_of(s)))
        fail(c, "the range of %s depends on %s", describe(c, inner), describe(c, s));
  Ref first = renamed(c, kernel, b->block, "rf");
  Ref parts = new_buffer(c, format(c, "%s_rf", name_of(b->buffer)), b->buffer->dtype,
                         list_insert(c, dims_of(b->buffer), axis, extent),
                         str_of(b->buffer->kid[BUFFER_SCOPE]));
  Ref turn = axis_for_loop(c, chosen, REDUCE), at = b->place->kid[LOAD_INDICES];
  Ref total = binary(c, b->combiner, b->place,
                     load(c, parts, list_insert(c, at, axis, turn->kid[ITER_VAR])));
  Ref second = with_store(c, with_axes(c, &r, b->block, list_append(c, r.spatial_iters, turn)),
                          store(c, b->buffer, at, b->init), store(c, b->buffer, at, total));
  second = copy_in_loops(c, list_append(c, r.spatial_loops, chosen), second, "");
  kernel = allocate_before(c, kernel, b->site.bodies->kid[depth], parts, top);
  kernel = replace_statement(c, kernel, top, LIST(c, top, second));
  return (Step){replace_statement(c, kernel, b->block,
                                  LIST(c, partial_sums(c, &r, first, chosen, parts, axis))),
                LIST(c, first->kid[BLOCK_NAME])};
}
