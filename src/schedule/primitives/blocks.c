// Reading a block as a formula over its axes, and writing loops for one.
#include "schedule/primitives/tree.h"

Ref axis_variables(Ctx *c, Ref block) {
  Refs vars = {0};
  EACH (iter, block->kid[BLOCK_ITERS]) PUSH(c, &vars, iter->kid[ITER_VAR]);
  return list_of(c, &vars);
}

static Ref only_store(Ref body) {
  const bool plain =
      body->n == 1 && body->kid[0]->kind == K_STORE && body->kid[0]->kid[STORE_MASK] == NONE;
  return plain ? body->kid[0] : NULL;
}

// Whether the place is one for each point of the spatial axes, whatever the others are.
static bool has_a_place_for_each_point(Ctx *c, const Block *b) {
  Ref nest = only_store(b->block->kid[BLOCK_BODY]);
  EACH (iter, b->iters)
    if (iter->i == SPATIAL)
      nest = loop(c, SERIAL, iter->kid[ITER_VAR], iter->kid[ITER_EXTENT], nest);
    else if (mentions(c, LIST(c, b->place, b->init), iter->kid[ITER_VAR]))
      return false;
  EACH (iter, b->iters)
    if (iter->i == SPATIAL && !stays_within_turns(c, nest, iter->kid[ITER_VAR], b->buffer))
      return false;
  return true;
}

static const char *read_reduction(Ctx *c, Block *b) {
  const int self = has_trait(b->value, ASSOCIATIVE) ? list_find(b->value, b->place) : -1;
  if (self < 0 || mentions(c, LIST(c, b->value->kid[!self], b->init), b->buffer))
    return "reduces, but not as `x = x + term` (or *, min, max, and, or)";
  b->combiner = b->value->kind;
  b->term = b->value->kid[!self];
  return NULL;
}

const char *try_reading_block(Ctx *c, Ref kernel, Ref name, Block *b) {
  *b = (Block){.site = find_site(c, kernel, name), .init = NONE};
  b->block = b->site.node;
  b->iters = b->block->kid[BLOCK_ITERS];
  if (b->site.statements->n != b->site.loops->n + 1)
    return "lies within a condition or another block";
  Ref statement = only_store(b->block->kid[BLOCK_BODY]), init = b->block->kid[BLOCK_INIT];
  if (!statement) return "must hold one store and nothing else";
  b->buffer = statement->kid[STORE_BUFFER];
  b->place = load(c, b->buffer, statement->kid[STORE_INDICES]);
  b->value = statement->kid[STORE_VALUE];
  if (init != NONE) {
    init = only_store(init);
    if (!init || load(c, init->kid[STORE_BUFFER], init->kid[STORE_INDICES]) != b->place)
      return "must start just the element that it updates";
    b->init = init->kid[STORE_VALUE];
  }
  b->inputs = buffers_in(c, b->block, READS);
  if (list_find(b->inputs, b->buffer) >= 0)
    b->inputs = list_drop(c, b->inputs, list_find(b->inputs, b->buffer));
  Ref formula = LIST(c, b->place, b->value, b->init);
  bool reduces = init != NONE;
  EACH (iter, b->iters) {
    if ((iter->i != SPATIAL && iter->i != REDUCE) || !is_int(iter->kid[ITER_MIN], 0) ||
        (iter->flags & HAS_LOAD))
      return "must have spatial and reduction axes that start at 0, and that no data decides";
    formula = list_insert(c, formula, 0, iter->kid[ITER_EXTENT]);
    reduces |= iter->i == REDUCE;
  }
  EACH (s, b->site.loops)
    if (mentions(c, formula, var_of(s)))
      return "uses the variable of a loop; give it an axis for that";
  EACH (access, find_all(c, formula, K_LOAD))
    if (access->kid[LOAD_BUFFER] == b->buffer && access != b->place)
      return "reads other elements of the buffer that it writes";
  if (!has_a_place_for_each_point(c, b))
    return "may write one element from two points of its spatial axes";
  return reduces ? read_reduction(c, b) : NULL;
}

Block read_block(Ctx *c, Ref kernel, Ref name) {
  Block b;
  const char *obstacle = try_reading_block(c, kernel, name, &b);
  if (obstacle) fail(c, "%s %s", describe(c, name), obstacle);
  return b;
}

bool is_update(Ctx *c, const Block *b) {
  return b->init == NONE && mentions(c, b->value, b->buffer);
}

int axis_indexing(const Block *b, Ref index) {
  if (index->kind == K_CAST && index->dtype == I64) index = index->kid[CAST_VALUE];
  EACH (iter, b->iters)
    if (iter->i == SPATIAL && iter->kid[ITER_VAR] == index) return iter_at;
  return -1;
}

Ref point_with_indices(Ctx *c, const Block *b, Ref access, Ref indices) {
  Ref point = list_repeat(c, NONE, b->iters->n);
  bool plain = true;
  EACH (index, access->kid[LOAD_INDICES]) {
    const int axis = axis_indexing(b, index);
    plain &= axis < 0
                 ? is_int(index, 0) && is_int(dims_of(access->kid[LOAD_BUFFER])->kid[index_at], 1)
                 : point->kid[axis] == NONE;
    if (axis >= 0) point = with_kid(c, point, axis, indices->kid[index_at]);
  }
  EACH (iter, b->iters)
    plain &= iter->i == REDUCE || point->kid[iter_at] != NONE || is_int(iter->kid[ITER_EXTENT], 1);
  if (!plain)
    fail(c, "%s must index '%s' by its spatial axes, each of them once, and not as %s",
         describe(c, b->block), name_of(access->kid[LOAD_BUFFER]), show(c, access));
  return point;
}

int axes_fed_by(Ctx *c, Ref block, Ref var) {
  int sorts = 0;
  EACH (iter, block->kid[BLOCK_ITERS])
    if (mentions(c, iter->kid[ITER_VALUE], var))
      sorts |= iter->i == REDUCE ? FEEDS_REDUCTION : FEEDS_SPATIAL;
  return sorts;
}

static int first_reduction_loop(Ctx *c, const Block *b) {
  EACH (s, b->site.loops)
    if (axes_fed_by(c, b->block, var_of(s)) & FEEDS_REDUCTION) return s_at;
  return b->site.loops->n;
}

bool has_whole_sums(Ctx *c, const Block *b, int depth) {
  Ref loops = b->site.loops;
  EACH (s, loops)
    if (axes_fed_by(c, b->block, var_of(s)) == (FEEDS_SPATIAL | FEEDS_REDUCTION)) return false;
  for (int first = MIN(depth, first_reduction_loop(c, b)); first >= 0; first--)
    if (count_visits(c, list_slice(c, loops, first, loops->n), b->block).whole_sums) return true;
  return false;
}

int check_whole_sums(Ctx *c, const Block *b, int depth) {
  if (!has_whole_sums(c, b, depth))
    fail(c,
         "cannot show that the loops of %s visit each term once, with no loop over both a spatial "
         "and a reduction axis",
         describe(c, b->block));
  return first_reduction_loop(c, b);
}

Ref with_store(Ctx *c, Ref block, Ref init, Ref statement) {
  return with_kid(c, with_kid(c, block, BLOCK_INIT, init == NONE ? NONE : LIST(c, init)),
                  BLOCK_BODY, LIST(c, statement));
}

Box whole_domain(Ctx *c, Ref block) {
  Refs extents = {0};
  EACH (iter, block->kid[BLOCK_ITERS]) PUSH(c, &extents, widen_index(c, iter->kid[ITER_EXTENT]));
  return (Box){list_repeat(c, i64(c, 0), extents.n), list_of(c, &extents)};
}

Ref loops_over_box(Ctx *c, Facts *outside, Ref block, Box box, Ref guard, bool keep_unit_loops) {
  Refs iters = {0}, loops = {0};
  EACH (iter, block->kid[BLOCK_ITERS]) {
    const DType dtype = iter->kid[ITER_VAR]->dtype;
    Ref value = narrow_index(c, box.starts->kid[iter_at], dtype),
        extent = narrow_index(c, box.extents->kid[iter_at], dtype);
    if (keep_unit_loops || !is_int(extent, 1)) {
      Ref var = new_sym(c, format(c, "ax%d", loops.n), dtype);
      PUSH(c, &loops, loop(c, SERIAL, var, extent, empty_list(c)));
      assume_range(c, outside, var, extent);
      value = add(c, value, var);
    }
    EACH (test, LIST(c, EXPR(c, "0 <= $0", value), arith(c, K_LT, value, iter->kid[ITER_EXTENT])))
      if (!prove(c, outside, test)) guard = both(c, guard, test);
    PUSH(c, &iters, with_kid(c, iter, ITER_VALUE, value));
  }
  Ref nest = with_kid(c, with_kid(c, block, BLOCK_ITERS, list_of(c, &iters)), BLOCK_WHERE,
                      is_int(guard, 1) ? NONE : guard);
  for (int i = loops.n - 1; i >= 0; i--) nest = with_kid(c, loops.at[i], FOR_BODY, LIST(c, nest));
  return nest;
}

Ref filling_block(Ctx *c, const char *name, Ref buffer, Ref (*value)(Ctx *, Ref, Ref), Ref arg) {
  Refs vars = {0}, iters = {0};
  EACH (dim, dims_of(buffer)) {
    Ref var = new_sym(c, format(c, "v%d", dim_at), dim->dtype), zero = int_of(c, dim->dtype, 0);
    PUSH(c, &vars, var);
    PUSH(c, &iters, NODE(c, K_ITER, SPATIAL, zero, zero, dim, var));
  }
  Ref at = list_of(c, &vars);
  return NODE(c, K_BLOCK, 0, str(c, name), list_of(c, &iters), NONE, NONE, NONE, empty_dict(c),
              NONE, LIST(c, store(c, buffer, at, value(c, at, arg))));
}
