// Matrix products and convolutions on a GPU.
//
// The axes that only one factor has are the rows or the columns, whatever their number, and the
// others are a batch. A block computes a square of the result. Its threads fetch a slab of each
// factor into shared memory, and each sums a few rows by a few columns in registers. Padding and
// strides are just part of the factor's expression, and what follows the sum is applied to it
// there.
//
//   for block in batches * row squares * column squares:
//     for thread in side * side:
//       for slab in terms / depth:
//         all threads copy rows[depth, width] and columns[depth, width] to shared memory
//         for k in depth: sums[each, each] += rows[k, own rows] * columns[k, own columns]
//       result[own rows, own columns] = value(sums)
#include "schedule/gpu/product.h"

enum { FEWEST = 8, SHALLOWEST = 4, DEPTH = 16, SHORTEST_PART = 256 };

void size_tiles(Ctx *c, const Nest *n, Tiling *t, int each, int depth) {
  t->each = each;
  t->depth = depth;
  for (int side = ROWS; side <= COLUMNS; side++)
    t->count[side] = count_points(c, n, t->k.axes[side]);
  Ref size = i64(c, (int64_t)each * t->side);
  t->grid =
      simplify_dim(c, LIST(c, count_points(c, n, t->k.batch), ceildiv(c, t->count[ROWS], size),
                           ceildiv(c, t->count[COLUMNS], size)));
}

static bool plan(const Scheduler *s, const Nest *n, Tiling *t) {
  Ctx *c = s->c;
  if (!is_sum_of_products(n) || !may_reorder_terms(n) || !is_int(n->where, 1)) return false;
  *t = (Tiling){contraction_of(c, n), .side = block_side(s)};
  int64_t least = INT64_MAX;
  for (int side = ROWS; side <= COLUMNS; side++)
    least = MIN(least, estimate(c, count_points(c, n, t->k.axes[side])));
  const int64_t terms = estimate(c, count_points(c, n, t->k.reduced));
  // The largest tile that is mostly filled and, unless the sum can be split, gives enough blocks.
  for (int each = 8; each; each /= 2) {
    size_tiles(c, n, t, each,
               each > 4                     ? DEPTH / 2
               : each > 2 || terms <= DEPTH ? DEPTH
                                            : 2 * DEPTH);
    const int64_t parts = each > 4 ? 1 : MAX(terms / SHORTEST_PART, 1);
    if (3L * each * t->side <= 4 * least &&
        estimate(c, product(c, t->grid)) * parts >= ENOUGH_BLOCKS / 2)
      break;
  }
  return least >= FEWEST && terms >= SHALLOWEST;
}

int64_t product_blocks(const Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  Tiling t;
  return plan(s, n, &t) ? MAX(estimate(c, product(c, t.grid)), 1) : 0;
}

// All threads copy the slab from `start` and `first_term` on, neighbours reading neighbours.
static void emit_fetch(Scheduler *s, Refs *out, const Nest *n, const Tiling *t, int side, Ref slab,
                       Ref start, Ref first_term) {
  Ctx *c = s->c;
  int runs = 0, jumps = 0;
  count_strides(c, n->term->kid[side], last_of(n->vars), &runs, &jumps);
  Ref width = i64(c, (int64_t)t->each * t->side), depth = i64(c, t->depth),
      rounds = i64(c, width->i * t->depth / block_threads(s));
  Ref thread = new_counter(s, "thread", i64(c, block_threads(s))),
      round = new_counter(s, "round", rounds);
  Ref place = unravel(c, runs ? LIST(c, width, depth) : LIST(c, depth, width),
                      EXPR(c, "$0 * $1 + $2", round, i64(c, block_threads(s)), thread));
  Ref across = place->kid[!runs], along = place->kid[runs > 0];
  Ref position = add(c, start, across), term = add(c, first_term, along);
  Refs step = {0}, inside = {0}, body = {0};
  Ref element = new_local(s, &step, "element", number(c, slab->dtype, 0));
  Ref value = at_position(s, &inside, n, t->k.axes[side], position, n->term->kid[side]);
  value = at_position(s, &inside, n, t->k.reduced, term, value);
  emit_shared(s, &inside, LIST(c, assign(c, element, value)));
  emit_if(s, &step,
          both(c, arith(c, K_LT, position, t->count[side]),
               arith(c, K_LT, term, count_points(c, n, t->k.reduced))),
          &inside);
  PUSH(c, &step, store(c, slab, simplify(c, &s->facts, LIST(c, along, across)), element));
  emit_for(s, &body, UNROLLED, round, rounds, &step);
  PUSH(c, out, bound_loop(c, THREAD_X, thread, i64(c, block_threads(s)), &body));
}

// A thread's sums, and the loops over them.
typedef struct {
  Ref index[2], sum;
} Square;

static Square begin_square(Scheduler *s, Ref sums) {
  Square q;
  for (int i = ROWS; i <= COLUMNS; i++) q.index[i] = new_counter(s, "i", dims_of(sums)->kid[i]);
  q.sum = load(s->c, sums, list(s->c, 2, q.index));
  return q;
}

static void end_square(Scheduler *s, Refs *out, const Square *q, const Refs *body) {
  Refs row = {0};
  Ref each = dims_of(q->sum->kid[LOAD_BUFFER])->kid[0];
  emit_for(s, &row, UNROLLED, q->index[COLUMNS], each, body);
  emit_for(s, out, UNROLLED, q->index[ROWS], each, &row);
}

// Where one of a thread's sums lies in the tile. Rows are adjacent, to be read together, and
// columns interleaved, so that neighbouring threads write neighbouring elements.
static Ref place_in_tile(Ctx *c, const Tiling *t, const Square *q, Ref thread, int side) {
  Ref threads = i64(c, t->side), each = i64(c, t->each), index = q->index[side];
  return side == ROWS ? EXPR(c, "thread // threads * each + index", thread, threads, each, index)
                      : EXPR(c, "thread % threads + index * threads", thread, threads, index);
}

void emit_tile(Scheduler *s, Refs *out, Tile tile) {
  Ctx *c = s->c;
  const Tiling t = *tile.tiling;
  Nest n = tile.nest;
  n.term = binary(c, K_MUL, t.k.factor[ROWS], t.k.factor[COLUMNS]);
  Refs work = {0}, per_slab = {0}, per_term = {0};
  Ref slabs[2];
  set_nest_parts(&n, at_position(s, out, &n, t.k.batch, tile.batch, nest_parts(c, &n)));
  const DType dtype = n.total->dtype;
  const int64_t width = (int64_t)t.each * t.side;
  Ref depth = i64(c, t.depth),
      rounds = simplify_dim(c, ceildiv(c, count_points(c, &n, t.k.reduced), depth));
  Ref thread = new_counter(s, "thread", i64(c, block_threads(s))),
      round = new_counter(s, "slab", rounds);
  for (int side = ROWS; side <= COLUMNS; side++) {
    // The odd row length spreads a column over the banks, and still aligns vectors of rows.
    slabs[side] =
        new_buffer(c, "slab", dtype, INTS(c, t.depth, width + (side == ROWS ? 4 : 1)), "shared");
    PUSH(c, out, allocate(c, ALLOC_PLAIN, slabs[side]));
    if (side == ROWS && tile.compute_rows)
      tile.compute_rows(s, &per_slab, &tile, slabs[side], mul(c, round, depth));
    else
      emit_fetch(s, &per_slab, &n, &t, side, slabs[side], tile.start[side], mul(c, round, depth));
  }
  Ref sums = new_buffer(c, "sums", dtype, INTS(c, t.each, t.each), "local");
  PUSH(c, &work, allocate(c, ALLOC_PLAIN, sums));
  Square q = begin_square(s, sums);
  end_square(s, &work, &q, &(Refs){&(Ref){assign(c, q.sum, number(c, dtype, 0))}, 1, 1});

  q = begin_square(s, sums);
  Ref k = new_counter(s, "k", depth);
  Ref factors[2];
  for (int side = ROWS; side <= COLUMNS; side++)
    factors[side] = load(c, slabs[side], LIST(c, k, place_in_tile(c, &t, &q, thread, side)));
  Ref update = assign(c, q.sum, add(c, q.sum, mul(c, factors[ROWS], factors[COLUMNS])));
  end_square(s, &per_term, &q, &(Refs){&update, 1, 1});
  emit_for(s, &per_slab, UNROLLED, k, depth, &per_term);
  emit_for(s, &work, SERIAL, round, rounds, &per_slab);

  q = begin_square(s, sums);
  Refs finish = {0}, guarded = {0};
  TilePoint point = {thread, .parts = nest_parts(c, &n), .sum = q.sum};
  Ref inside = boolean(c, true);
  for (int side = ROWS; side <= COLUMNS; side++) {
    point.place[side] = place_in_tile(c, &t, &q, thread, side);
    Ref position = add(c, tile.start[side], point.place[side]);
    point.parts = at_position(s, &finish, &n, t.k.axes[side], position, point.parts);
    inside = both(c, inside, arith(c, K_LT, position, t.count[side]));
  }
  if (tile.padded)
    PUSH(c, &guarded,
         store(c, tile.padded, LIST(c, point.place[COLUMNS], point.place[ROWS]),
               number(c, dtype, 0)));
  if (tile.finish)
    tile.finish(s, &finish, &tile, &point);
  else
    emit_result(s, &finish, &n, point.parts, q.sum);
  emit_if(s, &guarded, inside, &finish);
  end_square(s, &work, &q, &guarded);
  PUSH(c, out, bound_loop(c, THREAD_X, thread, i64(c, block_threads(s)), &work));
}

void launch_tiles(Scheduler *s, Refs *out, Tile tile) {
  Ctx *c = s->c;
  const Tiling *t = tile.tiling;
  const int width = t->each * t->side;
  add_note(s, "tile", "%dx%d %s", width, width, dtype_name(c, tile.nest.total->dtype));
  Refs body = {0};
  Ref blocks = product(c, t->grid), block = new_counter(s, "block", blocks);
  Ref where = emit_coordinates(s, &body, t->grid, block);
  tile.batch = where->kid[0];
  for (int side = ROWS; side <= COLUMNS; side++)
    tile.start[side] = mul(c, where->kid[1 + side], i64(c, width));
  emit_tile(s, &body, tile);
  PUSH(c, out, bound_loop(c, BLOCK_X, block, blocks, &body));
}

void launch_product(Scheduler *s, Refs *out, Nest n) {
  Tiling t;
  flatten_accesses(s, &n);
  plan(s, &n, &t);
  launch_tiles(s, out, (Tile){n, .tiling = &t});
}
