// The schedule for matrix products and convolutions, whose operands pack.c has prepared.
//
// All axes that the packed operand does not depend on are rows, cut into tiles of nearly equal
// height. A task takes one panel through a group of tiles. A tile's rows are handed over as a table
// of addresses, one set for each tap of a window, so padding and strides cost no copy. Where rows
// are evenly spaced, one table serves many tiles. What follows the product in its nest is applied
// in registers if the sums are short, and otherwise while the tile is in the first-level cache.
//
//   for task in stretches of rows * batches * panels * parts, on threads:
//     for block of the reduction:
//       for run of tiles in the task's rows:
//         table[tap, row] = the address of that row of the source, or of padding
//         tile(table, panel, ...)                       sums into the result, or into `sums`
//         after the last block: for row, vector: result = value(sums)
#include "schedule/cpu/product/product.h"

enum { ENOUGH_TASKS = 12 };

Ref emit_row_number(const ProductPlan *p, Refs *out, Ref value) {
  Ref row = new_counter(p->s, "row", p->rows);
  PUSH(p->s->c, out, let(p->s->c, row, value));
  return row;
}

static Ref emit_table(const ProductPlan *p, Refs *out, Ref first, Ref height) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  // Scaled parts lie end to end, so the first stands for all.
  Ref taps = p->n.scaled ? list_repeat(c, i64(c, 1), p->tap_vars->n) : p->tap_extents;
  Ref size = simplify(c, &s->facts, mul(c, product(c, taps), i64(c, MAX_TILE_ROWS)));
  Ref table = new_buffer(c, "table", HANDLE, LIST(c, size), "local"),
      i = new_counter(s, "i", height);
  Ref entry =
      address(c, p->source->kid[LOAD_BUFFER],
              substitute_one(c, p->source->kid[LOAD_INDICES], last_of(p->n.vars), i64(c, 0)));
  if (p->filled) entry = select_of(c, true, p->guard, entry, address(c, p->filled, NONE));
  Refs per_row = {0}, body = {0};
  Ref row = emit_row_number(p, &per_row, add(c, first, i));
  Ref slot = EXPR(c, "$0 * $1 + $2", ravel(c, taps, p->tap_vars), i64(c, MAX_TILE_ROWS), i);
  // Divisions by a variable stay out of the loops over taps.
  Ref extents = list_of(c, &p->row_extents);
  if (!p->advance && !is_static(extents))
    entry = substitute_all(c, entry, list_of(c, &p->row_vars),
                           emit_coordinates(s, &per_row, extents, row));
  PUSH(c, &body, store(c, table, LIST(c, slot), at_row(p, entry, row)));
  prefetch_window(p, &body, row);
  for (int axis = p->tap_vars->n - 1; axis >= 0; axis--) {
    Refs outer = {0};
    emit_for(s, &outer, SERIAL, p->tap_vars->kid[axis], taps->kid[axis], &body);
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

// Takes the sums in `sums`, from its row `offset` on, through the rest of the nest.
static void emit_finish(const ProductPlan *p, Refs *out, Ref sums, Ref offset, Ref first,
                        Ref height, Ref start) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const Nest *n = &p->n;
  Refs body = {0};
  Ref i = new_counter(s, "i", height), row = emit_row_number(p, &body, add(c, first, i));
  Ref count = divide_exactly(c, p->columns, p->width)
                  ? p->width
                  : simplify(c, &s->facts, min_of(c, sub(c, p->columns, start), p->width));
  Ref total = EXPR(c, "sums[(offset + i) * width + column - start]", sums, offset, i, p->width,
                   p->column, start);
  Finish f = {at_row(p, nest_place(c, n), row),
              at_row(p, substitute_one(c, n->value, n->total, total), row)};
  const int lanes = can_vectorize(c, LIST(c, f.place, f.value), p->column) ? p->lanes : 1;
  emit_vector_loop(s, &body, p->column, start, count, lanes, finish_vector, &f);
  emit_for(s, out, SERIAL, i, height, &body);
}

// The heights that tiles can have. Rows that are not fixed may still be a multiple of something.
static Interval possible_heights(const ProductPlan *p) {
  Ref rows = p->rows, factor = rows->kind == K_MUL ? rows->kid[RIGHT] : rows;
  const int64_t unit = factor->kind == K_INT ? MAX(factor->i, 1) : 1;
  Interval heights = {p->height, 0};
  for (int64_t n = unit; n <= (rows->kind == K_INT ? 1 : 64) * unit; n += unit) {
    const int64_t tiles = (n + p->height - 1) / p->height;
    heights = (Interval){MIN(heights.lo, n / tiles), MAX(heights.hi, (n + tiles - 1) / tiles)};
  }
  return heights;
}

static void emit_tile_call(const ProductPlan *p, Refs *out, Ref height, Ref args) {
  Ctx *c = p->s->c;
  const Interval heights = possible_heights(p);
  Ref calls = NULL;
  EACH (given, args)
    args = with_kid(c, args, given_at,
                    given->kind == K_ADDRESS ? emit_let(p->s, out, "at", given) : given);
  TileForm form = p->form;
  for (form.rows = (int)heights.lo; form.rows <= heights.hi; form.rows++) {
    Ref panels = address(c, p->packed->kid[LOAD_BUFFER], NONE);
    Ref own = fetches_in_streams(&form) ? with_kid(c, args, TILE_ARGUMENT_ahead, panels) : args;
    Ref all = list_insert(c, own, 0, tile_kernel(p->s, &form));
    Ref one = LIST(c, NODE(c, K_EVAL, 0, intrinsic(c, I_CALL, all->n, all->kid)));
    calls = calls ? LIST(c, NODE(c, K_IF, 0, arith(c, K_EQ, height, i64(c, form.rows)), one, calls))
                  : one;
  }
  push_all(c, out, calls);
}

static Ref first_row(const ProductPlan *p, Ref tile) {
  return EXPR(p->s->c, "$0 * $1 + min($0, $2)", tile, p->least_height, p->taller_tiles);
}

// One task's panel, and its tiles.
typedef struct {
  Ref panel, begin, end;
  Ref sums, step;
} Task;

// `count` tiles of one height from `tile` on, for one block of the reduction.
static void emit_run(const ProductPlan *p, Refs *out, const Task *task, Ref tile, Ref count) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const bool blocked = !is_int(p->blocks, 1);
  Ref start = mul(c, task->panel, p->width), taps = product(c, p->tap_extents),
      unit = i64(c, terms_per_load(&p->form.multiplier)),
      fields = i64(c, p->form.multiplier.fields);
  Ref first = emit_row_number(p, out, simplify(c, &s->facts, first_row(p, tile)));
  Ref height = emit_let(s, out, "height",
                        EXPR(c, "$0 + int64($1 < $2)", p->least_height, tile, p->taller_tiles));
  Ref table = emit_table(p, out, first, height), buffer = p->packed->kid[LOAD_BUFFER];
  Ref first_panel = load_position(c, p->packed), block = blocked ? p->block : i64(c, 0);
  Ref here = EXPR(c, "first_panel + (panel * terms + block * block_terms) * width // fields",
                  first_panel, task->panel, p->terms, block, p->block_terms, p->width, fields);
  const Fetch fetch = p->streamed ? fetch_rows(p, task->panel, first, height, count)
                                  : fetch_weights(p, here, sub(c, tile, task->begin), task->step);
  Ref offset = blocked ? sub(c, first, first_row(p, task->begin)) : i64(c, 0);
  Refs prefetches = {0}, finish = {0};
  Ref corner =
      at_row(p,
             substitute_one(c, list_insert(c, list_of(c, &p->operands), 0, nest_place(c, &p->n)),
                            p->column, start),
             first);
  EACH (e, corner)
    if (e->kind == K_LOAD)
      corner = with_kid(c, corner, e_at, address(c, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]));
  const TileArguments arguments = {
      .rows = address(c, table, NONE),
      .taps = taps,
      .depth = floordiv(c, p->own_depth, unit),
      .panel = address(c, buffer, LIST(c, here)),
      .result =
          p->stride ? corner->kid[0] : address(c, task->sums, LIST(c, mul(c, offset, p->width))),
      .stride = p->stride ? p->stride : p->width,
      .adds = EXPR(c, "block > 0", block),
      .ahead = fetch.start,
      .step = mul(c, fetch.step, unit),
      .count = count,
      .advance = p->advance ? mul(c, p->advance, height) : i64(c, 0)};
  Ref is_last = blocked ? EXPR(c, "$0 == $1 - 1", p->block, p->blocks) : boolean(c, true),
      rows = mul(c, height, count);
  prefetch_finish(p, &prefetches, first, rows, start);
  emit_if(s, out, is_last, &prefetches);
  emit_tile_call(p, out, height,
                 simplify(c, &s->facts, tile_arguments(c, &arguments, list_drop(c, corner, 0))));
  if (!p->stride) emit_finish(p, &finish, task->sums, offset, first, rows, start);
  emit_if(s, out, is_last, &finish);
}

static void emit_task(const ProductPlan *p, Refs *out, Task task, int64_t most_rows) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const bool blocked = !is_int(p->blocks, 1);
  const bool together = p->form.repeats;
  task.sums =
      new_buffer(c, "sums", p->n.total->dtype,
                 INTS(c, (blocked || together ? most_rows : p->height) * p->width->i), "local");
  if (!p->stride) PUSH(c, out, allocate(c, ALLOC_PLAIN, task.sums));
  Ref count = emit_let(s, out, "tiles", sub(c, task.end, task.begin));
  Ref row_bytes = panel_bytes(p, i64(c, 1));
  task.step = emit_let(s, out, "step", EXPR(c, "($0 + $1 - 1) // max($1, 1)", row_bytes, count));
  Refs body = {0}, work = {0}, per_block = {0};
  // Tiles that go together make two runs, of which the first has the taller ones.
  Ref runs = together ? i64(c, is_int(p->taller_tiles, 0) ? 1 : 2) : count,
      run = new_counter(s, "run", runs);
  Ref tile = add(c, task.begin, run), size = i64(c, 1);
  if (together) {
    Ref middle =
        is_int(runs, 1)
            ? task.end
            : emit_let(s, out, "middle",
                       EXPR(c, "min(max($0, $1), $2)", p->taller_tiles, task.begin, task.end));
    tile = emit_let(s, &body, "tile", EXPR(c, "$1 if $0 == 0 else $2", run, task.begin, middle));
    size = emit_let(s, &body, "count",
                    EXPR(c, "(middle if run == 0 else end) - tile", run, middle, task.end, tile));
  }
  emit_run(p, &work, &task, tile, size);
  emit_if(s, &body, EXPR(c, "$0 > 0", size), &work);
  emit_for(s, &per_block, SERIAL, run, runs, &body);
  emit_for(s, out, SERIAL, p->block, p->blocks, &per_block);
}

static Ref emit_filled_row(const ProductPlan *p, Refs *out) {
  Ctx *c = p->s->c;
  Ref row = new_buffer(c, "filled", p->source->dtype, LIST(c, p->depth), "global"),
      i = new_counter(p->s, "i", p->depth);
  PUSH(c, out, allocate(c, ALLOC_PLAIN, row));
  PUSH(c, out, loop(c, SERIAL, i, p->depth, store(c, row, LIST(c, i), p->fill)));
  return row;
}

void schedule_product(Scheduler *s, Refs *out, Nest nest, bool parallel) {
  Ctx *c = s->c;
  ProductPlan p = plan_product(s, nest);
  if (parallel) plan_prefetches(&p);  // what a band computes is in the cache
  if (!is_int(p.guard, 1)) p.filled = emit_filled_row(&p, out);
  Ref panels = simplify(c, &s->facts, ceildiv(c, p.columns, p.width)),
      batches = list_of(c, &p.batch_extents);
  Ref tiles = p.tiles = emit_let(s, out, "tiles", ceildiv(c, p.rows, i64(c, p.height)));
  p.least_height = emit_let(s, out, "low", EXPR(c, "$0 // max($1, 1)", p.rows, tiles));
  p.taller_tiles = emit_let(s, out, "tall", EXPR(c, "$0 - $1 * $2", p.rows, p.least_height, tiles));
  Ref worth = is_worth_threads(s, parallel, product(c, p.n.extents), 8L * PARALLEL_WORK);
  parallel = !is_int(worth, 0);
  note_threads(s, worth);

  // Rows go in stretches that every panel passes over while they are in the cache. A stretch is cut
  // into parts as well if there would be too few tasks to keep the threads evenly busy.
  const int64_t most_tiles = (p.resident ? RESIDENT_ROWS : STREAMED_ROWS) / p.height;
  const bool short_enough = bounds_of(c, &s->facts, tiles).hi <= most_tiles && !parallel;
  Ref stretches = short_enough
                      ? i64(c, 1)
                      : emit_let(s, out, "stretches", ceildiv(c, tiles, i64(c, most_tiles)));
  Ref uncut = mul(c, mul(c, panels, stretches), product(c, batches));
  const int64_t sure = MAX(bounds_of(c, &s->facts, uncut).lo, 1);
  const int64_t known = panels->kind == K_INT ? MAX(sure, panels->i) : sure;
  const int64_t wanted = !parallel || known >= 2L * ENOUGH_TASKS || (known >= 4 && known % 2 == 0)
                             ? 1
                         : known >= 5 ? 2
                                      : 4;
  Ref parts = i64(c, tiles->kind == K_INT ? MAX(MIN(wanted, tiles->i / 2), 1) : wanted);
  if (parts->i > 1)
    parts = EXPR(c, "$2 if $0 < $1 else 1", uncut, i64(c, 2L * ENOUGH_TASKS), parts);
  if (parallel)
    parts = max_of(c, parts,
                   pieces_for_threads(s, uncut, EXPR(c, "$0 // max($1, 1)", tiles, stretches)));
  parts = emit_let(s, out, "parts", parts);
  Ref groups = mul(c, stretches, parts);

  Refs body = {0}, work = {0};
  // The groups of a convolution lie side by side in each row, so they take turns within a stretch.
  const bool all_resident =
      weight_bytes(&p) * (double)estimate(c, product(c, batches)) <= s->isa->l2_bytes / 4.0;
  const int outermost = all_resident ? 0 : batches->n;
  Ref extents = list_insert(c, list_join(c, batches, LIST(c, panels, parts)), outermost, stretches);
  Ref tasks = product(c, extents), task = new_counter(s, "task", tasks);
  Ref point = emit_coordinates(s, &body, extents, task), stretch = point->kid[outermost];
  point = list_drop(c, point, outermost);
  for (int i = 0; i < p.batch_vars.n; i++)
    PUSH(c, &body, let(c, p.batch_vars.at[i], point->kid[i]));
  Ref group = EXPR(c, "$0 * $1 + $2", stretch, parts, last_of(point));
  Ref begin = emit_let(s, &body, "begin", part_start(s, tiles, groups, group));
  Ref end = emit_let(s, &body, "end", part_start(s, tiles, groups, add(c, group, i64(c, 1))));
  emit_task(&p, &work, (Task){point->kid[batches->n], .begin = begin, .end = end},
            most_tiles * p.height);
  push_all(c, &body, list_of(c, &work));
  emit_tasks(s, out, worth, task, tasks, &body);
}
