// The schedule for matrix products and convolutions, whose operands pack.c has prepared.
//
// All axes that the packed operand does not depend on are rows, cut into tiles of nearly equal
// height. A task takes one panel through a group of tiles. A tile's rows are handed over as a table
// of addresses, one set for each tap of a window, so padding and strides cost no copy. Where rows
// are evenly spaced, one table serves many tiles. What follows the product in its nest is applied
// in registers if the sums are short, and otherwise while the tile is in the first-level cache.
#include "schedule/scheduler.h"

enum {
  ENOUGH_TASKS = 12,
  STREAMED_ROWS = 256,  // that share each panel, when the weights do not stay in the cache
  RESIDENT_ROWS = 48,
  SHORT_SUM = 256,     // terms; a longer one hides the trip of its tile through the cache
  CHEAP_EPILOGUE = 4,  // operations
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
  bool resident;      // whether the weights stay in the cache
  Ref advance;        // the bytes between rows of the source; NULL if they are uneven
  Ref stride;         // between rows of the result, if tiles are stored right there; else NULL
  TileForm form;
  Ref operands;  // for each of the form's, a load or a stride in terms of `row`
  Ref row;
  Ref tiles, low,
      tall;  // their count; the height of most, and how many come first with one row more
} Plan;

// Makes the first axis of the reduction the one over blocks, if a panel would crowd the cache.
static void choose_blocks(Plan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  Ref extents = list_slice(c, n->extents, n->n_spatial, n->vars->n);
  const int64_t limit = p->s->target->l2_bytes / 4 / (p->width->i * dtype_bytes(p->packed->dtype));
  const int64_t length = is_static(extents) ? product(c, extents)->i : 0;
  bool blocked = length > limit && extents->n > 1;
  if (bounds_of(c, &p->s->facts, p->rows).hi <= p->height)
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

// `e` at the row with this number.
static Ref at_row(const Plan *p, Ref e, Ref row) {
  Ctx *c = p->s->c;
  Ref point = unravel(c, list_of(c, &p->row_extents), row);
  return simplify(c, &p->s->facts, substitute_all(c, e, list_of(c, &p->row_vars), point));
}

// How far an access moves from row to row; NULL if that varies.
static Ref row_stride(const Plan *p, Ref access) {
  Ctx *c = p->s->c;
  Ref position = at_row(p, load_position(c, access), p->row),
      stride = stride_of(c, position, p->row);
  if (!stride || (position->flags & HAS_LOAD)) return NULL;
  EACH (var, p->n.vars)
    if (mentions(c, stride, var)) return NULL;
  return stride;
}

static void count_rows(Plan *p) {
  Ctx *c = p->s->c;
  p->rows = simplify(c, &p->s->facts, product(c, list_of(c, &p->row_extents)));
  p->row = new_counter(p->s, "row", p->rows);
  Ref stride = is_int(p->guard, 1) ? row_stride(p, p->source) : NULL;
  p->advance = stride ? mul(c, stride, i64(c, dtype_bytes(p->source->dtype))) : NULL;
}

// Rows that are uneven only from one line of a picture to the next go line by line.
static void choose_rows(Plan *p) {
  Ctx *c = p->s->c;
  count_rows(p);
  const int last = p->row_vars.n - 1;
  if (p->advance || last < 1 || !p->resident ||
      bounds_of(c, &p->s->facts, p->row_extents.at[last]).hi < 4L * p->height)
    return;
  Plan line = *p;
  line.row_vars = (Refs){&p->row_vars.at[last], 1, 1};
  line.row_extents = (Refs){&p->row_extents.at[last], 1, 1};
  count_rows(&line);
  if (!line.advance) return;
  for (int i = 0; i < last; i++) {
    PUSH(c, &line.batch_vars, p->row_vars.at[i]);
    PUSH(c, &line.batch_extents, p->row_extents.at[i]);
  }
  *p = line;
}

static double count_terms(const Plan *p) {
  Ctx *c = p->s->c;
  return (double)estimate(c, product(c, list_slice(c, p->n.extents, p->n.n_spatial, p->n.vars->n)));
}

static double weight_bytes(const Plan *p) {
  return count_terms(p) * (double)estimate(p->s->c, p->columns) * dtype_bytes(p->packed->dtype);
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

// Gives the tiles the nest's value to compute, if that is cheap and reads evenly spaced rows.
static bool fuse_epilogue(Plan *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  if (!is_int(p->blocks, 1) || count_terms(p) > SHORT_SUM * p->group ||
      bounds_of(c, &p->s->facts, p->rows).hi < RESIDENT_ROWS ||
      cost_of(c, substitute_one(c, n->value, n->total, p->packed)) > CHEAP_EPILOGUE)
    return false;
  Ref row = new_sym(c, "row", I64), column = new_sym(c, "column", I64);
  Refs own = {0}, given = {0};
  Map loads = {0};
  EACH (access, find_all(c, n->value, K_LOAD)) {
    Ref stride = row_stride(p, access), across = stride_of(c, load_position(c, access), p->column);
    if (!stride || !across || !(is_int(across, 0) || is_int(across, 1))) return false;
    // Its size is not known there, and no element is out of range.
    Ref buffer = new_buffer(c, "operand", access->dtype, INTS(c, INT32_MAX), "global"),
        step = stride;
    PUSH(c, &own, buffer);
    PUSH(c, &given, access);
    if (!is_int(stride, 0)) {
      PUSH(c, &own, step = new_sym(c, "stride", I64));
      PUSH(c, &given, stride);
    }
    map_put(c, &loads, access,
            load(c, buffer, LIST(c, add(c, mul(c, row, step), mul(c, column, across)))));
  }
  Ref value = substitute(c, n->value, &loads),
      known = list_join(c, LIST(c, n->total, row, column), list_of(c, &own));
  EACH (var, used_vars(c, value))
    if (list_find(known, var) < 0) return false;
  if (!can_vectorize(c, value, column)) return false;
  p->form.value = value;
  p->form.total = n->total;
  p->form.row = row;
  p->form.column = column;
  p->form.operands = list_of(c, &own);
  p->operands = list_of(c, &given);
  return true;
}

static void choose_epilogue(Plan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  n->value = rewrite(c, n->value, avoid_division, (void *)n->total);
  if (n->init != number(c, n->total->dtype, 0))
    n->value = substitute_one(c, n->value, n->total, add(c, n->total, n->init));
  p->form = (TileForm){n->total->dtype, p->packed->dtype, p->group > 1, .vectors = p->vectors,
                       .repeats = p->advance && bounds_of(c, &p->s->facts, p->rows).hi > p->height};
  p->operands = empty_list(c);
  Ref stride =
      divide_exactly(c, p->columns, p->width) ? row_stride(p, load(c, n->buffer, n->at)) : NULL;
  if (stride && (n->value == n->total || fuse_epilogue(p))) p->stride = stride;
}

static Plan make_plan(Scheduler *s, Nest nest) {
  Ctx *c = s->c;
  const Product *product_info = product_of(s, &nest);
  Plan p = {.s = s,
            .n = nest,
            .lanes = lanes_for(s->target, nest.total->dtype),
            .vectors = product_info->vectors,
            .height = tile_rows(s->target, product_info->vectors, product_info->bytes),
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
  p.resident = weight_bytes(&p) <= s->target->l2_bytes / 4.0;
  choose_rows(&p);
  choose_epilogue(&p);
  return p;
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
  Finish f = {at_row(p, load(c, n->buffer, n->at), row),
              at_row(p, substitute_one(c, n->value, n->total, total), row)};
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
  if (!p->crowds_cache || p->form.value || p->form.repeats) return;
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

// The heights that tiles can have. Rows that are not fixed may still be a multiple of something.
static Interval possible_heights(const Plan *p) {
  Ref rows = p->rows, factor = rows->kind == K_MUL ? rows->kid[RIGHT] : rows;
  const int64_t unit = factor->kind == K_INT ? MAX(factor->i, 1) : 1;
  Interval heights = {p->height, 0};
  for (int64_t n = unit; n <= (rows->kind == K_INT ? 1 : 64) * unit; n += unit) {
    const int64_t tiles = (n + p->height - 1) / p->height;
    heights = (Interval){MIN(heights.lo, n / tiles), MAX(heights.hi, (n + tiles - 1) / tiles)};
  }
  return heights;
}

static void emit_tile_call(const Plan *p, Refs *out, Ref height, Ref args) {
  Ctx *c = p->s->c;
  const Interval heights = possible_heights(p);
  Ref calls = NULL;
  EACH (given, args)
    args = with_kid(c, args, given_at,
                    given->kind == K_ADDRESS ? emit_let(p->s, out, "at", given) : given);
  TileForm form = p->form;
  for (form.rows = (int)heights.lo; form.rows <= heights.hi; form.rows++) {
    Ref all = list_insert(c, args, 0, tile_kernel(p->s, &form));
    Ref one = LIST(c, NODE(c, K_EVAL, 0, intrinsic(c, I_CALL, all->n, all->kid)));
    calls = calls ? LIST(c, NODE(c, K_IF, 0, arith(c, K_EQ, height, i64(c, form.rows)), one, calls))
                  : one;
  }
  push_all(c, out, calls);
}

static Ref first_row(const Plan *p, Ref tile) {
  return EXPR(p->s->c, "$0 * $1 + min($0, $2)", tile, p->low, p->tall);
}

// One task's panel, and its tiles.
typedef struct {
  Ref panel, begin, end;
  Ref sums, step;
} Task;

// `count` tiles of one height from `tile` on, for one block of the reduction.
static void emit_run(const Plan *p, Refs *out, const Task *task, Ref tile, Ref count) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const bool blocked = !is_int(p->blocks, 1);
  Ref start = mul(c, task->panel, p->width), taps = product(c, p->tap_extents),
      group = i64(c, p->group);
  Ref length = simplify(c, &s->facts, mul(c, taps, p->depth)), earlier = sub(c, tile, task->begin);
  Ref first = emit_row_number(p, out, simplify(c, &s->facts, first_row(p, tile)));
  Ref height = emit_let(s, out, "height", EXPR(c, "$0 + int64($1 < $2)", p->low, tile, p->tall));
  Ref table = emit_table(p, out, first, height), buffer = p->packed->kid[LOAD_BUFFER];
  Ref here = EXPR(c, "$0 + (($1 * $2 + $3) * $4) * $5", load_position(c, p->packed), task->panel,
                  p->blocks, blocked ? p->block : i64(c, 0), length, p->width);
  // Between them, the tiles fetch what follows this part of the panel.
  Ref ahead = EXPR(c, "$0 + $1 * $2 + $3 * $1 * $4 // $5", here, length, p->width, earlier,
                   task->step, i64(c, dtype_bytes(buffer->dtype)));
  Ref offset = blocked ? sub(c, first, first_row(p, task->begin)) : i64(c, 0);
  Refs args = {0}, prefetches = {0}, finish = {0};
  Ref corner =
      at_row(p,
             substitute_one(c, list_insert(c, p->operands, 0, load(c, p->n.buffer, p->n.at)),
                            p->column, start),
             first);
  EACH (e, corner)
    if (e->kind == K_LOAD)
      corner = with_kid(c, corner, e_at, address(c, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]));
  push_all(
      c, &args,
      LIST(c, address(c, table, NONE), taps, floordiv(c, p->depth, group),
           address(c, buffer, LIST(c, here)),
           p->stride ? corner->kid[0] : address(c, task->sums, LIST(c, mul(c, offset, p->width))),
           p->stride ? p->stride : p->width,
           blocked ? EXPR(c, "$0 > 0", p->block) : boolean(c, false),
           address(c, buffer, LIST(c, ahead)), mul(c, task->step, group), count,
           p->advance ? mul(c, p->advance, height) : i64(c, 0)));
  push_all(c, &args, list_drop(c, corner, 0));
  Ref is_last = blocked ? EXPR(c, "$0 == $1 - 1", p->block, p->blocks) : boolean(c, true),
      rows = mul(c, height, count);
  emit_prefetches(p, &prefetches, first, rows, start);
  emit_if(s, out, is_last, &prefetches);
  emit_tile_call(p, out, height, simplify(c, &s->facts, list_of(c, &args)));
  if (!p->stride) emit_finish(p, &finish, task->sums, offset, first, rows, start);
  emit_if(s, out, is_last, &finish);
}

static void emit_task(const Plan *p, Refs *out, Task task, int64_t most_rows) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const bool blocked = !is_int(p->blocks, 1);
  const bool together = p->form.repeats;
  task.sums =
      new_buffer(c, "sums", p->n.total->dtype,
                 INTS(c, (blocked || together ? most_rows : p->height) * p->width->i), "local");
  if (!p->stride) PUSH(c, out, allocate(c, ALLOC_PLAIN, task.sums));
  Ref count = emit_let(s, out, "tiles", sub(c, task.end, task.begin));
  Ref row_bytes = i64(c, p->width->i * dtype_bytes(p->packed->dtype));
  task.step = emit_let(s, out, "step", EXPR(c, "($0 + $1 - 1) // max($1, 1)", row_bytes, count));
  Refs body = {0}, work = {0}, per_block = {0};
  // Tiles that go together make two runs, of which the first has the taller ones.
  Ref runs = together ? i64(c, is_int(p->tall, 0) ? 1 : 2) : count,
      run = new_counter(s, "run", runs);
  Ref tile = add(c, task.begin, run), size = i64(c, 1);
  if (together) {
    Ref middle = is_int(runs, 1)
                     ? task.end
                     : emit_let(s, out, "middle",
                                EXPR(c, "min(max($0, $1), $2)", p->tall, task.begin, task.end));
    tile = emit_let(s, &body, "tile", EXPR(c, "$1 if $0 == 0 else $2", run, task.begin, middle));
    size = emit_let(s, &body, "count",
                    EXPR(c, "($1 if $0 == 0 else $2) - $3", run, middle, task.end, tile));
  }
  emit_run(p, &work, &task, tile, size);
  emit_if(s, &body, EXPR(c, "$0 > 0", size), &work);
  emit_for(s, &per_block, SERIAL, run, runs, &body);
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
  Ref tiles = p.tiles = emit_let(s, out, "tiles", ceildiv(c, p.rows, i64(c, p.height)));
  p.low = emit_let(s, out, "low", EXPR(c, "$0 // max($1, 1)", p.rows, tiles));
  p.tall = emit_let(s, out, "tall", EXPR(c, "$0 - $1 * $2", p.rows, p.low, tiles));
  Ref worth = is_worth_threads(s, parallel, product(c, p.n.extents), 8L * PARALLEL_WORK);
  parallel = !is_int(worth, 0);

  // Rows go in stretches that every panel passes over while they are in the cache. A stretch is cut
  // into parts as well if there would be too few tasks to keep the threads evenly busy.
  const int64_t most_tiles = (p.resident ? RESIDENT_ROWS : STREAMED_ROWS) / p.height;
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
      weight_bytes(&p) * (double)estimate(c, product(c, batches)) <= s->target->l2_bytes / 4.0;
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
