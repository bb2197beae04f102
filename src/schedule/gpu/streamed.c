// A large product whose result only feeds reductions along its columns, as attention's scores do.
//
// The result is never stored. Each reduction is a launch that computes the product's tiles afresh
// as it goes along them, so attention takes three: the rows' peaks, their totals, and the mixed
// values.
//
//   for block in batches * row squares:                       a reduction of each row
//     for square in columns:
//       partial[row, thread's column] combines the terms of the square, made from its sums
//     result[row] = value(partial[row, :], combined)
//
// A second product takes each square as a slab of its own rows, in shared memory.
#include "schedule/gpu/product.h"

enum {
  LEAST_BYTES = 8 << 20,  // a smaller result stays in a GPU's cache, and is better stored
  LEAST_ROWS = 16,
  EACH_THREAD = 4,
  DEPTH = 16,
};

typedef struct {
  Nest product;
  Tiling tiling;
} Streamed;

static Ref vars_of(Ctx *c, const Nest *n, Ref axes) { return list_pick(c, n->vars, axes); }

// For each of the source's spatial axes, the number of the reader's that it is read along. NULL
// unless each is read once and whole, and the columns are just what the reader reduces.
static Ref match_axes(Ctx *c, const Streamed *source, const Nest *reader) {
  const Nest *p = &source->product;
  Ref loads = nest_loads(c, reader, p->buffer), columns = source->tiling.k.axes[COLUMNS];
  if (!reader->combiner || !may_reorder_terms(reader) || !is_int(reader->where, 1) ||
      loads->n != 1 || reader->total->dtype != F32 ||
      reader->vars->n - reader->n_spatial != columns->n ||
      mentions(c, LIST(c, reader->init, reader->at, reader->value), p->buffer))
    return NULL;
  Refs axes = {0};
  for (int axis = 0; axis < p->n_spatial; axis++) {
    Ref index = loads->kid[0]->kid[LOAD_INDICES]->kid[list_find(p->at, p->vars->kid[axis])];
    const int own = list_find(reader->vars, index);
    if (own < 0 || refs_find(&axes, i64(c, own)) >= 0 ||
        (own >= reader->n_spatial) != (list_find(columns, i64(c, axis)) >= 0) ||
        dims_equal(c, reader->extents->kid[own], p->extents->kid[axis]) != YES)
      return NULL;
    PUSH(c, &axes, i64(c, own));
  }
  return list_of(c, &axes);
}

// The source, with `e` of the reader as its value.
static Nest computing(Ctx *c, const Streamed *source, const Nest *reader, Ref axes, Ref e) {
  Nest n = source->product;
  Map own = {0};
  EACH (axis, axes) map_put(c, &own, reader->vars->kid[axis->i], n.vars->kid[axis_at]);
  map_put(c, &own, nest_loads(c, reader, n.buffer)->kid[0], n.value);
  n.value = substitute(c, e, &own);
  return n;
}

// ---- A reduction of each row. ----

typedef struct {
  Ref partial;
  Kind combiner;
} Combining;

static void combine_point(Scheduler *s, Refs *out, const Tile *tile, const TilePoint *point) {
  Ctx *c = s->c;
  const Combining *how = tile->arg;
  Ref column = floormod(c, point->thread, i64(c, tile->tiling->side));
  Ref place = load(c, how->partial, LIST(c, point->place[ROWS], column));
  Ref term = point_value(c, &tile->nest, point->parts, point->sum);
  emit_shared(s, out, LIST(c, assign(c, place, binary(c, how->combiner, place, term))));
}

static void launch_reduction(Scheduler *s, Refs *out, const Streamed *source, const Nest *reader,
                             Ref axes) {
  Ctx *c = s->c;
  const Tiling *t = &source->tiling;
  Ref width = i64(c, (int64_t)t->each * t->side), side = i64(c, t->side);
  Ref grid = list_slice(c, t->grid, 0, 2), blocks = product(c, grid),
      block = new_counter(s, "block", blocks);
  Refs body = {0}, clear = {0}, square = {0}, last = {0}, guarded = {0};
  Ref where = emit_coordinates(s, &body, grid, block), first_row = mul(c, where->kid[1], width);
  Combining how = {new_buffer(c, "partial", F32, LIST(c, width, side), "shared"), reader->combiner};
  PUSH(c, &body, allocate(c, ALLOC_PLAIN, how.partial));
  Ref row = new_counter(s, "thread", width);
  for (int i = 0; i < t->side; i++)
    PUSH(c, &clear,
         store(c, how.partial, LIST(c, row, i64(c, i)), identity_of(c, how.combiner, F32)));
  PUSH(c, &body, bound_loop(c, THREAD_X, row, width, &clear));

  Ref along = new_counter(s, "square", t->grid->kid[2]);
  const Tile tile = {computing(c, source, reader, axes, reader->term),
                     t,
                     where->kid[0],
                     {first_row, mul(c, along, width)},
                     .finish = combine_point,
                     .arg = &how};
  emit_tile(s, &square, tile);
  emit_for(s, &body, SERIAL, along, t->grid->kid[2], &square);

  row = new_counter(s, "thread", width);
  Ref position = add(c, first_row, row), total = NULL;
  for (int i = 0; i < t->side; i++) {
    Ref part = load(c, how.partial, LIST(c, row, i64(c, i)));
    total = total ? binary(c, how.combiner, total, part) : part;
  }
  Ref parts = at_position(s, &last, reader, list_pick(c, axes, t->k.batch), where->kid[0],
                          nest_parts(c, reader));
  parts = at_position(s, &last, reader, list_pick(c, axes, t->k.axes[ROWS]), position, parts);
  emit_result(s, &last, reader, parts, total);
  emit_if(s, &guarded, arith(c, K_LT, position, t->count[ROWS]), &last);
  PUSH(c, &body, bound_loop(c, THREAD_X, row, width, &guarded));
  PUSH(c, out, bound_loop(c, BLOCK_X, block, blocks, &body));
}

// ---- A second product. ----

// Its batches, rows and terms are the source's batches, rows and columns, in the same order.
static bool contract(Ctx *c, const Streamed *source, const Nest *reader, Ref axes, Contraction *k) {
  const Contraction *own = &source->tiling.k;
  if (!is_sum_of_products(reader)) return false;
  const int side = mentions(c, reader->term->kid[RIGHT], source->product.buffer);
  *k = (Contraction){{reader->term->kid[side], reader->term->kid[!side]},
                     {list_pick(c, axes, own->axes[ROWS]), empty_list(c)},
                     list_pick(c, axes, own->batch),
                     list_pick(c, axes, own->axes[COLUMNS]),
                     -1};
  EACH (axis, axis_range(c, 0, reader->n_spatial))
    if (list_find(axes, axis) < 0)
      k->axes[COLUMNS] = list_insert(c, k->axes[COLUMNS], k->axes[COLUMNS]->n, axis);
  for (int own_side = ROWS; own_side <= COLUMNS; own_side++)
    EACH (var, vars_of(c, reader, k->axes[!own_side]))
      if (mentions(c, k->factor[own_side], var)) return false;
  return !mentions(c, k->factor[COLUMNS], source->product.buffer);
}

static void put_in_slab(Scheduler *s, Refs *out, const Tile *tile, const TilePoint *point) {
  Ctx *c = s->c;
  Ref value = point_value(c, &tile->nest, point->parts, point->sum);
  emit_shared(
      s, out,
      LIST(c, store(c, tile->arg, LIST(c, point->place[COLUMNS], point->place[ROWS]), value)));
}

static void compute_rows(Scheduler *s, Refs *out, const Tile *outer, Ref slab, Ref first_term) {
  const Streamed *source = outer->arg;
  emit_tile(s, out,
            (Tile){source->product,
                   &source->tiling,
                   outer->batch,
                   {outer->start[ROWS], first_term},
                   .finish = put_in_slab,
                   .padded = slab,
                   .arg = slab});
}

static void launch_second_product(Scheduler *s, Refs *out, const Streamed *source,
                                  const Nest *reader, Ref axes, Contraction k) {
  Ctx *c = s->c;
  Tiling t = {k, .side = source->tiling.side};
  size_tiles(c, reader, &t, EACH_THREAD, EACH_THREAD * t.side);
  const Streamed rows = {computing(c, source, reader, axes, k.factor[ROWS]), source->tiling};
  launch_tiles(s, out, (Tile){*reader, &t, .compute_rows = compute_rows, .arg = &rows});
}

// ---- Finding it. ----

// Whether the nest alone writes a buffer of the kernel's own, whole, from what stays as it is.
static bool can_be_recomputed(Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  const Nest *end = s->k.nests.at + s->k.nests.n;
  for (const Nest *other = s->k.nests.at; other < end; other++)
    if (other != n && other->buffer == n->buffer) return false;
  return is_int(n->where, 1) && is_plain_temp(s, n->buffer) &&
         is_indexed_by_axes(c, n, nest_place(c, n)) &&
         is_unchanged_by(c, LIST(c, n->init, n->term, n->value), n + 1, end);
}

// The nests after the source, with the elementwise work on its result moved into their readers.
static bool gather_readers(Scheduler *s, const Nest *source, NestList *later) {
  Ctx *c = s->c;
  NestList moved = {0};
  for (const Nest *written = source + 1; written < s->k.nests.at + s->k.nests.n; written++) {
    Nest n = *written;
    for (int i = 0; i < moved.n; i++) inline_into(c, &n, &moved.at[i]);
    const bool moves = !n.combiner && reads_buffer(c, &n, source->buffer);
    if (moves && !can_be_recomputed(s, written)) return false;
    if (is_sum_of_products(&n) && reads_buffer(c, &n, source->buffer)) factor_out_invariants(c, &n);
    PUSH(c, moves ? &moved : later, n);
  }
  return true;
}

static bool launch_around(Scheduler *s, Refs *out, const Nest *first) {
  Ctx *c = s->c;
  Streamed source = {*first, {contraction_of(c, first), .side = block_side(s)}};
  size_tiles(c, first, &source.tiling, EACH_THREAD, DEPTH);
  NestList later = {0};
  if (!gather_readers(s, first, &later)) return false;
  Ref *axes = NEW(c, Ref, later.n);
  Contraction *products = NEW(c, Contraction, later.n);
  int n_products = 0;
  for (int i = 0; i < later.n; i++) {
    const Nest *n = &later.at[i];
    if (!reads_buffer(c, n, first->buffer)) continue;
    if (!(axes[i] = match_axes(c, &source, n))) return false;
    if (n->vars->n == axes[i]->n) continue;
    if (!contract(c, &source, n, axes[i], &products[i])) return false;
    n_products++;
  }
  if (n_products != 1) return false;
  launch_nests(s, out, s->k.nests.at, first);
  for (int i = 0; i < later.n; i++) {
    const Nest *n = &later.at[i];
    if (!axes[i]) {
      launch_nests(s, out, n, n + 1);
      continue;
    }
    begin_note(s, n, "gpu streamed");
    add_note(s, "recomputes", "%s, if that has %d MiB or more", first->name, LEAST_BYTES >> 20);
    if (products[i].batch)
      launch_second_product(s, out, &source, n, axes[i], products[i]);
    else
      launch_reduction(s, out, &source, n, axes[i]);
  }
  return true;
}

Ref launch_streamed(Scheduler *s, Refs *out) {
  Ctx *c = s->c;
  const Nest *first = s->k.nests.at, *end = first + s->k.nests.n;
  for (const Nest *n = first; n < end; n++)
    if (n->statement || list_find(n->extents, i64(c, 0)) >= 0) return boolean(c, false);
  for (const Nest *n = first; n < end; n++) {
    if (!product_blocks(s, n) || n->total->dtype != F32 || !can_be_recomputed(s, n)) continue;
    Ref rows = count_points(c, n, contraction_of(c, n).axes[ROWS]);
    Ref large = simplify(c, &s->facts,
                         both(c, arith(c, K_GE, byte_size(c, n->buffer), i64(c, LEAST_BYTES)),
                              arith(c, K_GE, rows, i64(c, LEAST_ROWS))));
    if (!is_int(large, 0) && launch_around(s, out, n)) return large;
  }
  return boolean(c, false);
}
