// The schedule for matrix products and convolutions, whose operands pack.c has prepared.
//
// All axes that the packed operand does not depend on are rows, cut into tiles of nearly equal
// height. A task takes one panel through a group of tiles. A tile's rows are handed over as a table
// of addresses, one set for each tap of a window, so padding and strides cost no copy. What follows
// the product in its nest is applied to each tile while that is in the first-level cache.
#include "schedule/scheduler.h"

enum {
  ENOUGH_TASKS = 12,
  STREAMED_ROWS = 256,  // that share each panel, when the weights do not stay in the cache
  RESIDENT_ROWS = 48,
};

typedef struct {
  Scheduler *s;
  Nest n;
  int lanes, vectors, height;
  int group;  // the steps of the reduction that a tile takes at once
  Ref column, columns, width;
  Refs row_vars, row_extents, batch_vars, batch_extents;
  Ref rows;                   // their count
  Ref block, blocks;          // the part of the reduction that one call of a tile does
  Ref tap_vars, tap_extents;  // its outer axes
  Ref depth;                  // the extent of its last
  Ref source, guard, packed;  // loads, and when the first is not zero
  Ref zeros;
  bool crowds_cache;  // the result does
} Plan;

// Makes the first axis of the reduction the one over blocks, if a panel would crowd the cache.
static void choose_blocks(Plan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  Ref extents = list_slice(c, n->extents, n->n_spatial, n->vars->n);
  const int64_t limit = p->s->target->l2_bytes / 4 / (p->width->i * dtype_bytes(p->packed->dtype));
  const int64_t length = is_static(extents) ? product(c, extents)->i : 0;
  bool blocked = length > limit && extents->n > 1;
  if (estimate(c, p->rows) <= p->height)
    blocked = false;
  else if (length > limit && extents->n == 1)
    for (int64_t parts = (length + limit - 1) / limit; !blocked && parts <= 4 * length / limit;
         parts++) {
      blocked = length % (parts * p->group) == 0;
      if (blocked) split_axis(c, n, n->n_spatial, i64(c, length / parts));
    }
  p->blocks = blocked ? n->extents->kid[n->n_spatial] : i64(c, 1);
  p->block = blocked ? n->vars->kid[n->n_spatial] : new_sym(c, "block", I64);
  EACH (var, n->vars) assume_range(c, &p->s->facts, var, n->extents->kid[var_at]);
  p->tap_vars = list_slice(c, n->vars, n->n_spatial + blocked, n->vars->n - 1);
  p->tap_extents = list_slice(c, n->extents, n->n_spatial + blocked, n->vars->n - 1);
  p->depth = last_of(n->extents);
}

static Plan make_plan(Scheduler *s, Nest nest) {
  Ctx *c = s->c;
  const Product *product_info = product_of(s, &nest);
  Plan p = {.s = s,
            .n = nest,
            .lanes = lanes_for(s->target, nest.total->dtype),
            .vectors = product_info->vectors,
            .height = tile_rows(s->target, product_info->vectors),
            .group = product_info->bytes ? BYTE_GROUP : 1,
            .column = product_info->column};
  Nest *n = &p.n;
  flatten_accesses(s, n);
  merge_axes(s, n, n->n_spatial, n->vars->n);
  p.packed =
      n->term->kid[RIGHT]->kind == K_CAST ? n->term->kid[RIGHT]->kid[0] : n->term->kid[RIGHT];
  p.width = i64(c, (int64_t)p.lanes * p.vectors);
  p.columns = n->extents->kid[list_find(n->vars, p.column)];
  for (int i = 0; i < n->n_spatial; i++) {
    const bool batch = mentions(c, p.packed, n->vars->kid[i]);
    if (n->vars->kid[i] == p.column) continue;
    PUSH(c, batch ? &p.batch_vars : &p.row_vars, n->vars->kid[i]);
    PUSH(c, batch ? &p.batch_extents : &p.row_extents, n->extents->kid[i]);
  }
  p.rows = simplify(c, &s->facts, product(c, list_of(c, &p.row_extents)));
  choose_blocks(&p);

  p.source = peel_guard(c, p.group > 1 ? bytes_in(c, n->term->kid[LEFT], U8) : n->term->kid[LEFT],
                        &p.guard);
  return p;
}

// `e` at the row with this number.
static Ref at_row(const Plan *p, Ref e, Ref row) {
  Ctx *c = p->s->c;
  Ref point = unravel(c, list_of(c, &p->row_extents), row);
  return simplify(c, &p->s->facts, substitute_all(c, e, list_of(c, &p->row_vars), point));
}

static Ref emit_row_number(const Plan *p, Refs *out, Ref value) {
  Ref row = new_counter(p->s, "row", p->rows);
  PUSH(p->s->c, out, let(p->s->c, row, value));
  return row;
}

static Ref emit_table(const Plan *p, Refs *out, Ref first, Ref height) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  Ref size = simplify(c, &s->facts, mul(c, product(c, p->tap_extents), i64(c, MAX_TILE_ROWS)));
  Ref table = new_buffer(c, "table", HANDLE, LIST(c, size), "local"),
      i = new_counter(s, "i", height);
  Ref entry =
      address(c, p->source->kid[LOAD_BUFFER],
              substitute_one(c, p->source->kid[LOAD_INDICES], last_of(p->n.vars), i64(c, 0)));
  if (p->zeros) entry = select_of(c, true, p->guard, entry, address(c, p->zeros, NONE));
  Refs per_row = {0}, body = {0};
  Ref row = emit_row_number(p, &per_row, add(c, first, i));
  Ref slot =
      EXPR(c, "$0 * $1 + $2", ravel(c, p->tap_extents, p->tap_vars), i64(c, MAX_TILE_ROWS), i);
  PUSH(c, &body, store(c, table, LIST(c, slot), at_row(p, entry, row)));
  for (int axis = p->tap_vars->n - 1; axis >= 0; axis--) {
    Refs outer = {0};
    emit_for(s, &outer, SERIAL, p->tap_vars->kid[axis], p->tap_extents->kid[axis], &body);
    body = outer;
  }
  push_all(c, &per_row, list_of(c, &body));
  PUSH(c, out, allocate(c, ALLOC_PLAIN, table));
  emit_for(s, out, SERIAL, i, height, &per_row);
  return table;
}

typedef struct {
  Ref place, value;
} Finish;

static void finish_vector(Scheduler *s, Refs *out, const Lanes *lanes, void *finish) {
  const Finish *f = finish;
  Ref both_sides = vectorize(s, LIST(s->c, f->place, f->value), lanes);
  emit_shared(s, out, LIST(s->c, assign(s->c, both_sides->kid[0], both_sides->kid[1])));
}

// A sum's last bit already depends on its order, so a reciprocal may stand in for a divisor.
static Ref avoid_division(Ctx *c, Ref e, void *total) {
  if (e->kind != K_DIV || e->dtype != F32 || e->kid[RIGHT]->kind != K_FLOAT ||
      !mentions(c, e, total))
    return e;
  Ref reciprocal = EXPR(c, "1 / $0", e->kid[RIGHT]);
  return reciprocal->kind == K_FLOAT && isnormal((float)reciprocal->f)
             ? mul(c, e->kid[LEFT], reciprocal)
             : e;
}

// Takes the sums in `sums`, from its row `offset` on, through the rest of the nest.
static void emit_finish(const Plan *p, Refs *out, Ref sums, Ref offset, Ref first, Ref height,
                        Ref start) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const Nest *n = &p->n;
  Refs body = {0};
  Ref i = new_counter(s, "i", height), row = emit_row_number(p, &body, add(c, first, i));
  Ref count = divide_exactly(c, p->columns, p->width)
                  ? p->width
                  : simplify(c, &s->facts, min_of(c, sub(c, p->columns, start), p->width));
  Ref total = EXPR(c, "$0[($1 + $2) * $3 + $4 - $5]", sums, offset, i, p->width, p->column, start);
  if (n->init != number(c, total->dtype, 0)) total = add(c, total, n->init);
  Finish f = {at_row(p, load(c, n->buffer, n->at), row),
              at_row(p,
                     substitute_one(c, rewrite(c, n->value, avoid_division, (void *)n->total),
                                    n->total, total),
                     row)};
  const int lanes = can_vectorize(c, LIST(c, f.place, f.value), p->column) ? p->lanes : 1;
  emit_vector_loop(s, &body, p->column, start, count, lanes, finish_vector, &f);
  emit_for(s, out, SERIAL, i, height, &body);
}

// Asks for the lines that finishing a tile will read and write, so that they arrive while it is
// being summed.
static void emit_prefetches(const Plan *p, Refs *out, Ref first, Ref height, Ref start) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const Nest *n = &p->n;
  if (!p->crowds_cache) return;
  Refs body = {0};
  Ref i = new_counter(s, "i", height), row = emit_row_number(p, &body, add(c, first, i));
  EACH (access, list_insert(c, find_all(c, n->value, K_LOAD), 0, load(c, n->buffer, n->at))) {
    Ref position = at_row(p, access->kid[LOAD_INDICES]->kid[0], row);
    if ((position->flags & HAS_LOAD) || !mentions(c, position, row) ||
        !has_unit_stride(c, position, p->column))
      continue;
    for (int64_t column = 0; column < p->width->i;
         column += CACHE_LINE / dtype_bytes(access->dtype)) {
      Ref at = simplify(c, &s->facts,
                        substitute_one(c, position, p->column, add(c, start, i64(c, column))));
      PUSH(c, &body, prefetch(c, access->kid[LOAD_BUFFER], at));
    }
  }
  emit_for(s, out, SERIAL, i, height, &body);
}

// The stride between rows of the result if tiles can be computed right there; else NULL.
static Ref direct_stride(const Plan *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  if (n->value != n->total || n->init != number(c, n->total->dtype, 0) ||
      !divide_exactly(c, p->columns, p->width))
    return NULL;
  Ref row = new_counter(p->s, "row", p->rows);
  return stride_of(c, at_row(p, n->at->kid[0], row), row);
}

static void emit_tile_call(const Plan *p, Refs *out, Ref tiles, Ref height, Ref args) {
  Ctx *c = p->s->c;
  const bool fixed = p->rows->kind == K_INT;
  const int least = fixed ? (int)(p->rows->i / MAX(tiles->i, 1)) : 1;
  const int most = fixed ? least + (p->rows->i % MAX(tiles->i, 1) != 0) : p->height;
  Ref calls = NULL;
  EACH (given, args)
    args = with_kid(c, args, given_at,
                    given->kind == K_ADDRESS ? emit_let(p->s, out, "at", given) : given);
  for (int rows = MAX(least, 1); rows <= most; rows++) {
    Ref all = list_insert(
        c, args, 0,
        tile_kernel(p->s, p->n.total->dtype, p->packed->dtype, p->group > 1, rows, p->vectors));
    Ref one = LIST(c, NODE(c, K_EVAL, 0, intrinsic(c, I_CALL, all->n, all->kid)));
    calls =
        calls ? LIST(c, NODE(c, K_IF, 0, arith(c, K_EQ, height, i64(c, rows)), one, calls)) : one;
  }
  if (calls) push_all(c, out, calls);
}

// One panel, for the tiles from `begin` to `end`.
static void emit_task(const Plan *p, Refs *out, Ref panel, Ref tiles, Ref begin, Ref end,
                      int64_t most_rows) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  Ref stride = direct_stride(p), start = mul(c, panel, p->width), taps = product(c, p->tap_extents);
  const bool blocked = !is_int(p->blocks, 1);
  Ref sums = new_buffer(c, "sums", p->n.total->dtype,
                        INTS(c, (blocked ? most_rows : p->height) * p->width->i), "local");
  if (!stride) PUSH(c, out, allocate(c, ALLOC_PLAIN, sums));
  Ref count = emit_let(s, out, "tiles", sub(c, end, begin)),
      length = simplify(c, &s->facts, mul(c, taps, p->depth));
  Ref row_bytes = i64(c, p->width->i * dtype_bytes(p->packed->dtype));
  Ref step = emit_let(s, out, "step", EXPR(c, "($0 + $1 - 1) // max($1, 1)", row_bytes, count));

  Refs body = {0}, finish = {0}, per_block = {0};
  Ref t = new_counter(s, "tile", count), tile = add(c, begin, t);
  Ref first = emit_let(s, &body, "first", part_start(s, p->rows, tiles, tile));
  Ref height = emit_let(s, &body, "height",
                        sub(c, part_start(s, p->rows, tiles, add(c, tile, i64(c, 1))),
                            part_start(s, p->rows, tiles, tile)));
  Ref table = emit_table(p, &body, first, height), buffer = p->packed->kid[LOAD_BUFFER];
  Ref here = EXPR(c, "$0 + (($1 * $2 + $3) * $4) * $5", load_position(c, p->packed), panel,
                  p->blocks, blocked ? p->block : i64(c, 0), length, p->width);
  // Between them, the tiles fetch what follows this part of the panel.
  Ref ahead = EXPR(c, "$0 + $1 * $2 + $3 * $1 * $4 // $5", here, length, p->width, t, step,
                   i64(c, dtype_bytes(buffer->dtype)));
  Ref group = i64(c, p->group);
  Ref offset = blocked ? mul(c, t, i64(c, p->height)) : i64(c, 0);
  Ref place = stride ? address(c, p->n.buffer,
                               at_row(p, substitute_one(c, p->n.at, p->column, start),
                                      emit_row_number(p, &body, first)))
                     : address(c, sums, LIST(c, mul(c, offset, p->width)));
  Ref args = LIST(c, address(c, table, NONE), taps, floordiv(c, p->depth, group),
                  address(c, buffer, LIST(c, here)), place, stride ? stride : p->width,
                  blocked ? EXPR(c, "$0 > 0", p->block) : boolean(c, false),
                  address(c, buffer, LIST(c, ahead)), mul(c, step, group));
  Ref is_last = blocked ? EXPR(c, "$0 == $1 - 1", p->block, p->blocks) : boolean(c, true);
  Refs prefetches = {0};
  emit_prefetches(p, &prefetches, first, height, start);
  emit_if(s, &body, is_last, &prefetches);
  emit_tile_call(p, &body, tiles, height, simplify(c, &s->facts, args));
  if (!stride) emit_finish(p, &finish, sums, offset, first, height, start);
  emit_if(s, &body, is_last, &finish);
  emit_for(s, &per_block, SERIAL, t, count, &body);
  emit_for(s, out, SERIAL, p->block, p->blocks, &per_block);
}

static Ref emit_zeros(const Plan *p, Refs *out) {
  Ctx *c = p->s->c;
  Ref zeros = new_buffer(c, "zeros", p->source->dtype, LIST(c, p->depth), "global"),
      i = new_counter(p->s, "i", p->depth);
  PUSH(c, out, allocate(c, ALLOC_PLAIN, zeros));
  PUSH(c, out,
       loop(c, SERIAL, i, p->depth, store(c, zeros, LIST(c, i), number(c, zeros->dtype, 0))));
  return zeros;
}

void schedule_product(Scheduler *s, Refs *out, Nest nest, bool parallel) {
  Ctx *c = s->c;
  Plan p = make_plan(s, nest);
  p.crowds_cache = parallel && estimate(c, byte_size(c, p.n.buffer)) > s->target->l2_bytes / 4;
  if (!is_int(p.guard, 1)) p.zeros = emit_zeros(&p, out);
  Ref panels = simplify(c, &s->facts, ceildiv(c, p.columns, p.width)),
      batches = list_of(c, &p.batch_extents);
  Ref tiles = emit_let(s, out, "tiles", ceildiv(c, p.rows, i64(c, p.height)));
  const double length =
      (double)estimate(c, product(c, list_slice(c, p.n.extents, p.n.n_spatial, p.n.vars->n)));
  const double weights = length * (double)estimate(c, p.columns) * dtype_bytes(p.packed->dtype);
  parallel &= (double)estimate(c, product(c, p.n.extents)) >= 8.0 * PARALLEL_WORK;

  // Rows go in stretches that every panel passes over while they are in the cache. A stretch is cut
  // into parts as well if there would be too few tasks to keep the threads evenly busy.
  const int64_t most_tiles =
      (weights <= s->target->l2_bytes / 4.0 ? RESIDENT_ROWS : STREAMED_ROWS) / p.height;
  const bool short_enough = bounds_of(c, &s->facts, tiles).hi <= most_tiles && !parallel;
  Ref stretches = short_enough
                      ? i64(c, 1)
                      : emit_let(s, out, "stretches", ceildiv(c, tiles, i64(c, most_tiles)));
  const int64_t sure =
      MAX(bounds_of(c, &s->facts, mul(c, mul(c, panels, stretches), product(c, batches))).lo, 1);
  const int64_t known = panels->kind == K_INT ? MAX(sure, panels->i) : sure;
  const int64_t wanted = !parallel || known >= 2L * ENOUGH_TASKS || (known >= 4 && known % 2 == 0)
                             ? 1
                         : known >= 5 ? 2
                                      : 4;
  Ref parts = i64(c, tiles->kind == K_INT ? MAX(MIN(wanted, tiles->i / 2), 1) : wanted),
      groups = mul(c, stretches, parts);

  Refs body = {0}, work = {0};
  // The groups of a convolution lie side by side in each row, so they take turns within a stretch.
  const bool all_resident =
      weights * (double)estimate(c, product(c, batches)) <= s->target->l2_bytes / 4.0;
  const int outermost = all_resident ? 0 : batches->n;
  Ref extents = list_insert(c, list_join(c, batches, LIST(c, panels, parts)), outermost, stretches);
  Ref tasks = product(c, extents), task = new_counter(s, "task", tasks);
  Ref point = emit_coordinates(s, &body, extents, task), stretch = point->kid[outermost];
  point = list_drop(c, point, outermost);
  for (int i = 0; i < p.batch_vars.n; i++)
    PUSH(c, &body, let(c, p.batch_vars.at[i], point->kid[i]));
  Ref group = EXPR(c, "$0 * $1 + $2", stretch, parts, last_of(point));
  Ref begin = emit_let(s, &body, "begin", part_start(s, tiles, groups, group));
  emit_task(&p, &work, point->kid[batches->n], tiles, begin,
            part_start(s, tiles, groups, add(c, group, i64(c, 1))), most_tiles * p.height);
  push_all(c, &body, list_of(c, &work));
  emit_for(s, out, parallel ? PARALLEL : SERIAL, task, tasks, &body);
}
