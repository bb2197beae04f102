// The primitives that add a buffer, or change where and how one is stored.
#include "schedule/primitives/tree.h"

static Ref element_at(Ctx *c, Ref at, Ref buffer) { return load(c, buffer, at); }

static Ref new_cache(Ctx *c, Ref kernel, Ref buffer, const char *scope) {
  const char *name = unused_block_name(c, kernel, format(c, "%s_%s", name_of(buffer), scope));
  return new_buffer(c, name, buffer->dtype, dims_of(buffer), scope);
}

// The blocks that are named, or else all that only read the buffer.
static Ref find_readers(Ctx *c, Ref kernel, Ref buffer, Ref names) {
  Refs readers = {0};
  EACH (reader, names->n ? names : child_blocks(c, kernel, NONE)) {
    Ref block = find_statement(c, kernel, reader);
    const bool only_reads = list_find(buffers_in(c, block, READS), buffer) >= 0 &&
                            !writes_any(c, block, LIST(c, buffer));
    if (names->n && !only_reads)
      fail(c, "%s must read '%s' and not write it", describe(c, reader), name_of(buffer));
    if (only_reads && refs_find(&readers, reader) < 0) PUSH(c, &readers, reader);
  }
  if (!readers.n) fail(c, "no block reads '%s' without writing it", name_of(buffer));
  return list_of(c, &readers);
}

// The copy goes ahead of the first reader, in the outermost body in which nothing writes the buffer
// from there to the last.
Step cache_read(Ctx *c, Ref kernel, Ref buffer, const char *scope, Ref names) {
  Ref readers = find_readers(c, kernel, buffer, names), cache = new_cache(c, kernel, buffer, scope);
  EACH (name, readers) {
    Ref block = find_statement(c, kernel, name);
    kernel = replace_statement(c, kernel, block, LIST(c, substitute_one(c, block, buffer, cache)));
  }
  const Site site = find_in_loops(c, kernel, readers->kid[0]);
  const int home = list_find(site.bodies, allocating_body(c, kernel, buffer));
  for (int depth = home; home >= 0 && depth < site.bodies->n; depth++) {
    Ref body = site.bodies->kid[depth];
    int first = 0, end = body->n;
    while (!mentions(c, body->kid[first], cache)) first++;
    while (!mentions(c, body->kid[end - 1], cache)) end--;
    Ref users = list_slice(c, body, first, end);
    if (writes_any(c, users, LIST(c, buffer))) {
      // Other threads would be writing what the copy of one thread may read.
      if (users->n > 1 || users->kid[0]->kind != K_FOR ||
          (users->kid[0]->i != SERIAL && users->kid[0]->i != UNROLLED))
        break;
      continue;
    }
    Facts facts = facts_within(c, kernel, list_slice(c, site.loops, 0, depth));
    Ref copy =
        loops_over_box(c, &facts, filling_block(c, name_of(cache), cache, element_at, buffer),
                       touched_box(c, &facts, users, cache, READS), boolean(c, true), false);
    kernel = allocate_before(c, kernel, body, cache, users->kid[0]);
    return (Step){replace_statement(c, kernel, users->kid[0], LIST(c, copy, users->kid[0])),
                  LIST(c, str(c, name_of(cache)))};
  }
  fail(c, "'%s' is written between its readers; name those that may share a copy", name_of(buffer));
}

// The copy back follows the block's loops. It must write no element that the block does not, unless
// nothing else gives the buffer's elements a value.
Step cache_write(Ctx *c, Ref kernel, Ref name, const char *scope) {
  const Block b = read_block(c, kernel, name);
  const int depth = list_find(b.site.bodies, allocating_body(c, kernel, b.buffer));
  if (depth < 0 || is_update(c, &b))
    fail(c, "%s goes on from what '%s' holds", describe(c, name), name_of(b.buffer));
  Ref top = b.site.statements->kid[depth], cache = new_cache(c, kernel, b.buffer, scope);
  if (mentions(c, replace_statement(c, LIST(c, top), b.block, empty_list(c)), b.buffer))
    fail(c, "%s shares its loops with another use of '%s'", describe(c, name), name_of(b.buffer));
  if (b.combiner) check_whole_sums(c, &b, depth);
  Facts facts = facts_within(c, kernel, list_slice(c, b.site.loops, 0, depth));
  Ref copy = filling_block(c, name_of(cache), b.buffer, element_at, cache);
  const Box box = touched_box(c, &facts, top, b.buffer, WRITES);
  if (!allocation_of(c, kernel, b.buffer) ||
      writes_any(c, replace_statement(c, kernel, b.block, empty_list(c)), LIST(c, b.buffer))) {
    Ref extents = point_with_indices(c, &b, b.place, box.extents);
    bool exact =
        count_visits(c, list_slice(c, b.site.loops, depth, b.site.loops->n), b.block).whole_domain;
    EACH (extent, extents)
      exact &=
          extent == NONE ||
          dims_equal(c, extent, widen_index(c, b.iters->kid[extent_at]->kid[ITER_EXTENT])) == YES;
    if (!exact)
      fail(c, "cannot show which elements of '%s' %s writes", name_of(b.buffer), describe(c, name));
  }
  kernel = allocate_before(c, kernel, b.site.bodies->kid[depth], cache, top);
  Ref statements = LIST(c, substitute_one(c, top, b.buffer, cache),
                        loops_over_box(c, &facts, copy, box, boolean(c, true), false));
  return (Step){replace_statement(c, kernel, top, statements), LIST(c, str(c, name_of(cache)))};
}

Ref change_scope(Ctx *c, Ref kernel, Ref buffer, const char *scope) {
  if (!allocation_of(c, kernel, buffer))
    fail(c, "'%s' is a parameter of the kernel", name_of(buffer));
  return substitute_one(c, kernel, buffer, with_kid(c, buffer, BUFFER_SCOPE, str(c, scope)));
}

// ---- Layouts. ----

typedef struct {
  Ref from, to, map;
} Layout;

static Ref mapped(Ctx *c, Ref map, Ref indices) {
  Refs wide = {0}, results = {0};
  Ref vars = map->kid[INDEX_MAP_VARS];
  EACH (index, indices) PUSH(c, &wide, cast(c, vars->kid[index_at]->dtype, index));
  EACH (result, substitute_all(c, map->kid[INDEX_MAP_INDICES], vars, list_of(c, &wide)))
    PUSH(c, &results,
         narrow_index(c, widen_index(c, result), indices->n ? indices->kid[0]->dtype : I64));
  return list_of(c, &results);
}

static Ref move_access(Ctx *c, Ref e, void *layout) {
  const Layout *l = layout;
  if (e->kind == K_ALLOC && e->kid[ALLOC_BUFFER] == l->from)
    return with_kid(c, e, ALLOC_BUFFER, l->to);
  if ((e->kind != K_LOAD && e->kind != K_STORE) || e->kid[LOAD_BUFFER] != l->from) return e;
  Ref at = mapped(c, l->map, e->kid[LOAD_INDICES]);
  return e->kind == K_LOAD
             ? load_masked(c, l->to, at, e->kid[LOAD_MASK])
             : with_kids(c, e, (Ref[]){l->to, at, e->kid[STORE_MASK], e->kid[STORE_VALUE]});
}

// The shape that holds all that the map gives. Fails unless it gives each element a place of its
// own.
static Ref mapped_shape(Ctx *c, Facts *facts, Ref buffer, Ref map) {
  Ref vars = map->kid[INDEX_MAP_VARS], results = map->kid[INDEX_MAP_INDICES];
  if (vars->n != rank_of(buffer))
    fail(c, "'%s' has %d dimensions, but the map takes %d", name_of(buffer), rank_of(buffer),
         vars->n);
  EACH (index, list_join(c, vars, results))
    if ((index->dtype != I32 && index->dtype != I64) || (index->flags & HAS_LOAD) ||
        results->n > MAX_RANK)
      fail(c, "an index map must be integer arithmetic on at most %d indices", MAX_RANK);
  Ref unknown = new_var(c, "unknown", prim_type(c, I64));
  Ref places = new_buffer(c, "places", BOOL, list_repeat(c, unknown, results->n), NULL);
  Ref nest = store(c, places, results, boolean(c, true));
  EACH (var, vars)
    nest = loop(c, SERIAL, var, cast(c, var->dtype, dims_of(buffer)->kid[var_at]), nest);
  EACH (var, vars)
    if (!stays_within_turns(c, nest, var, places))
      fail(c, "cannot show that the map gives each element a place of its own");
  const Box box = touched_box(c, facts, nest, places, WRITES);
  Refs shape = {0};
  EACH (start, box.starts) {
    Ref end = simplify(c, facts, add(c, start, box.extents->kid[start_at]));
    if (mentions(c, end, unknown) || bounds_of(c, facts, start).lo < 0)
      fail(c, "cannot find the range of %s, or it may be negative",
           show(c, results->kid[start_at]));
    PUSH(c, &shape, narrow_index(c, end, vars->n ? dims_of(buffer)->kid[0]->dtype : I64));
  }
  return list_of(c, &shape);
}

static Ref constant_value(Ctx *c, Ref at, Ref value) {
  (void)c, (void)at;
  return value;
}

// Padding is written by filling the whole buffer first, so the kernel must not need what it held.
static void check_may_be_filled(Ctx *c, Ref kernel, Ref buffer) {
  if (allocation_of(c, kernel, buffer)) return;
  EACH (name, child_blocks(c, kernel, NONE)) {
    Block b;
    if (try_reading_block(c, kernel, name, &b) || b.buffer != buffer || is_update(c, &b)) continue;
    Ref before = list_slice(c, kernel->kid[KERNEL_BODY], 0, position_at(&b.site, 0) + 1);
    bool overwrites = count_visits(c, b.site.loops, b.block).whole_domain &&
                      !mentions(c, replace_statement(c, before, b.block, empty_list(c)), buffer);
    EACH (dim, point_with_indices(c, &b, b.place, dims_of(buffer)))
      overwrites &=
          dim == NONE || dims_equal(c, widen_index(c, dim),
                                    widen_index(c, b.iters->kid[dim_at]->kid[ITER_EXTENT])) == YES;
    if (overwrites) return;
  }
  fail(c, "'%s' can be padded only if one block overwrites all of it", name_of(buffer));
}

Ref transform_layout(Ctx *c, Ref kernel, Ref buffer, Ref map, Ref padding) {
  Facts facts = facts_within(c, kernel, NONE);
  Ref shape = mapped_shape(c, &facts, buffer, map), params = kernel->kid[KERNEL_PARAMS];
  Layout layout = {buffer, with_kid(c, buffer, BUFFER_SHAPE, shape), map};
  const bool pads = !prove(c, &facts,
                           arith(c, K_EQ, widen_index(c, product(c, shape)),
                                 widen_index(c, product(c, dims_of(buffer)))));
  const bool is_parameter = list_find(params, buffer) >= 0;
  if (pads && padding == NONE && is_parameter)
    fail(c, "the shape %s has room for more than '%s' holds; give a pad_value", show(c, shape),
         name_of(buffer));
  if (padding != NONE && !is_literal(padding)) fail(c, "pad_value must be a number");
  const bool fills = pads && padding != NONE && writes_any(c, kernel, LIST(c, buffer));
  if (fills) check_may_be_filled(c, kernel, buffer);
  if (is_parameter)
    kernel = with_kid(c, kernel, KERNEL_PARAMS,
                      with_kid(c, params, list_find(params, buffer), layout.to));
  kernel = rewrite(c, kernel, move_access, &layout);
  if (!fills) return kernel;
  const char *name = unused_block_name(c, kernel, format(c, "%s_padding", name_of(buffer)));
  Ref fill = filling_block(c, name, layout.to, constant_value, cast(c, buffer->dtype, padding));
  Ref home = allocating_body(c, kernel, layout.to);
  int first = 0;
  while (home->kid[first]->kind == K_ALLOC || !mentions(c, home->kid[first], layout.to)) first++;
  fill = loops_over_box(c, &facts, fill, whole_domain(c, fill), boolean(c, true), false);
  return replace_statement(c, kernel, home->kid[first], LIST(c, fill, home->kid[first]));
}
