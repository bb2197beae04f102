#include "ops/winograd.h"

const Winograd winograd_forms[2] = {
    {2,
     4,
     {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
     {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
     {{1, 1, 1, 0}, {0, 1, -1, -1}},
     {2, 2, 2, 2}},
    {4,
     6,
     {{4, 0, -5, 0, 1, 0},
      {0, -4, -4, 1, 1, 0},
      {0, 4, -4, -1, 1, 0},
      {0, -2, -1, 2, 1, 0},
      {0, 2, -1, -2, 1, 0},
      {0, 4, 0, -5, 0, 1}},
     {{1. / 4, 0, 0},
      {-1. / 6, -1. / 6, -1. / 6},
      {-1. / 6, 1. / 6, -1. / 6},
      {1. / 24, 1. / 12, 1. / 6},
      {1. / 24, -1. / 12, 1. / 6},
      {0, 0, 1}},
     {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
     {24, 24, 24, 24, 24, 12}},
};

// sum + factor * x, where `sum` may be NULL.
static Ref accumulate(Ctx *c, Ref sum, double factor, Ref x) {
  if (factor == 0) return sum;
  if (!sum) return mul(c, x, number(c, x->dtype, factor));
  return arith(c, factor > 0 ? K_ADD : K_SUB, sum, mul(c, x, number(c, x->dtype, fabs(factor))));
}

// Neighbours with factors of one size are added or subtracted first, which rows then share.
static Ref combine(Ctx *c, const double *factors, int n, const Ref *x) {
  double scales[WINOGRAD_MAX_SIZE] = {0};
  Ref terms[WINOGRAD_MAX_SIZE] = {0}, sum = NULL;
  for (int i = n - 1; i >= 0; i--) {
    const bool paired = i % 2 == 0 && i > 0 && fabs(factors[i]) == fabs(factors[i - 1]);
    Ref term =
        paired ? arith(c, factors[i] == factors[i - 1] ? K_ADD : K_SUB, x[i - 1], x[i]) : x[i];
    i -= paired;
    terms[i] = term;
    scales[i] = factors[i];
  }
  // Starting from a term that needs no scaling leaves one multiply-add for each other.
  for (int plain = 1; plain >= 0; plain--)
    for (int i = 0; i < n; i++)
      if (terms[i] && (scales[i] == 1) == plain) sum = accumulate(c, sum, scales[i], terms[i]);
  return sum;
}

// Row `which` of the matrix times x. A schedule unrolls `which`, and the choice disappears.
static Ref transform(Ctx *c, const double (*matrix)[WINOGRAD_MAX_SIZE], int rows, int n, Ref which,
                     const Ref *x) {
  Ref result = combine(c, matrix[rows - 1], n, x);
  for (int row = rows - 2; row >= 0; row--)
    result =
        if_then_else(c, arith(c, K_EQ, which, i64(c, row)), combine(c, matrix[row], n, x), result);
  return result;
}

// Around the products, each position within a tile has a matrix of its own: [row, column, tile,
// channel].
static Ref by_position(Ctx *c, Ref items) { return list_pick(c, items, INTS(c, 1, 2, 0, 3)); }

static void store_by_position(Stage *s, DType dtype) {
  s->target = temporary(s->k, s->name, dtype, by_position(s->k->c, s->shape));
  s->target_at = by_position(s->k->c, s->at);
}

// A stage over [tile, row, column, channel] that transforms `source` along one of the middle axes.
static Ref transform_along(const Stage *s, const double (*matrix)[WINOGRAD_MAX_SIZE], Ref source,
                           int axis, bool from_products) {
  Ctx *c = s->k->c;
  const int n = (int)dims_of(source)->kid[axis - from_products]->i;
  Ref x[WINOGRAD_MAX_SIZE] = {0};
  for (int i = 0; i < n; i++) {
    Ref at = with_kid(c, s->at, axis, i64(c, i));
    x[i] = load(c, source, from_products ? by_position(c, at) : at);
  }
  return transform(c, matrix, (int)s->shape->kid[axis]->i, n, s->at->kid[axis], x);
}

// The form with the A that suits weights which were made whole.
static const Winograd *for_whole_weights(Ctx *c, const Winograd *f) {
  Winograd *whole = NEW(c, Winograd, 1);
  *whole = *f;
  for (int row = 0; row < f->outputs; row++)
    for (int i = 0; i < f->size; i++)
      whole->results[row][i] *= (double)f->multiples[0] / f->multiples[i];
  return whole;
}

// An odd factor is divided out exactly by its inverse modulo 2^32, and the rest by a shift.
static Ref without_multiple(Ctx *c, const Winograd *f, Ref sum) {
  const int shift = winograd_lost_bits(f);
  const uint32_t odd = (uint32_t)(f->multiples[0] * f->multiples[0]) >> shift;
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;  // Newton's method
  return INTRIN(c, I_SHIFT_RIGHT, mul(c, sum, int_of(c, I32, (int32_t)inverse)),
                int_of(c, I32, shift));
}

// The data is NHWC, and the weight is [size, size, inputs per group, outputs], already transformed.
// Bytes go with an int16 weight. Their transform is at most 100 * 255, and so is an int16 too.
static Ref lower_winograd(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), u = input(k, 1), padding = arg(k, "padding"), groups = arg(k, "groups");
  const Ref *dx = dims_of(x)->kid, *du = dims_of(u)->kid;
  const Winograd *f = &winograd_forms[is_int(du[0], winograd_forms[1].size)];
  const bool bytes = x->dtype == U8 || x->dtype == I8;
  const DType total = bytes ? I32 : F32;
  if (!is_int(du[0], f->size) || du[1] != du[0] || groups->i < 1 ||
      (bytes ? u->dtype != I16 : x->dtype != F32 || u->dtype != F32))
    refuse(k,
           "it takes float32 data and weights, or bytes and int16 weights, "
           "and the weights transformed to 4 x 4 or 6 x 6");
  if (bytes) f = for_whole_weights(c, f);
  require_equal(k, dx[3], mul(c, du[2], groups),
                "the channels of the data and those that the weight takes");
  require(k, EXPR(c, "$0 % $1 == 0", du[3], groups), "the groups must divide the outputs");
  Ref m = i64(c, f->outputs),
      height = EXPR(c, "$0 + $1 + $2 - 2", dx[1], padding->kid[0], padding->kid[2]);
  Ref width = EXPR(c, "$0 + $1 + $2 - 2", dx[2], padding->kid[1], padding->kid[3]);
  require(k, EXPR(c, "$0 > 0 and $1 > 0", height, width),
          "the window is larger than the padded data");
  Ref grid = simplify_dim(c, LIST(c, dx[0], ceildiv(c, height, m), ceildiv(c, width, m))),
      tiles = product(c, grid);

  Stage s = stage(k, "columns", LIST(c, tiles, du[0], du[0], dx[3]));
  const Ref *corner = unravel(c, grid, s.at->kid[0])->kid;
  Ref window[WINOGRAD_MAX_SIZE] = {0};
  Ref tile_column = corner[2], across = s.at->kid[2], left = padding->kid[1];
  Ref column = EXPR(c, "tile_column * m + across - left", tile_column, m, across, left);
  for (int i = 0; i < f->size; i++) {
    Ref tile_row = corner[1], down = i64(c, i), top = padding->kid[0];
    Ref row = EXPR(c, "tile_row * m + down - top", tile_row, m, down, top);
    Ref image = corner[0], depth = last_of(s.at), rows = dx[1], columns = dx[2];
    window[i] = EXPR(c,
                     "x[image, row, column, depth] if 0 <= column and column < columns and 0 <= "
                     "row and row < rows else 0",
                     x, image, row, column, depth, rows, columns);
    window[i] = cast(c, u->dtype, window[i]);
  }
  Ref half = yield(&s, transform(c, f->inputs, f->size, f->size, s.at->kid[1], window));
  s = stage(k, "spread", dims_of(half));
  store_by_position(&s, u->dtype);
  Ref spread = yield(&s, transform_along(&s, f->inputs, half, 2, false));

  s = stage(k, "products", LIST(c, tiles, du[0], du[0], du[3]));
  store_by_position(&s, total);
  Ref inputs = du[2], outputs = du[3], output = last_of(s.at);
  Ref r = reduce_axis(&s, inputs), channel = r;
  if (groups->i > 1)
    channel =
        EXPR(c, "output // (outputs // groups) * inputs + r", output, outputs, groups, inputs, r);
  Ref place = list_slice(c, s.target_at, 0, 3), tap = list_slice(c, s.at, 1, 3);
  Ref data = cast(c, total, EXPR(c, "spread[place, channel]", spread, place, channel));
  Ref weight = cast(c, total, EXPR(c, "u[tap, r, output]", u, tap, r, output));
  Ref products = reduce(&s, K_ADD, mul(c, data, weight));

  s = stage(k, "rows", LIST(c, tiles, m, du[0], du[3]));
  half = yield(&s, transform_along(&s, f->results, products, 1, true));
  s = stage(k, "winograd", LIST(c, tiles, m, m, du[3]));
  corner = unravel(c, grid, s.at->kid[0])->kid;
  s.target = temporary(k, "conv", total, LIST(c, dx[0], height, width, du[3]));
  s.target_at = LIST(c, corner[0], EXPR(c, "$0 * $1 + $2", corner[1], m, s.at->kid[1]),
                     EXPR(c, "$0 * $1 + $2", corner[2], m, s.at->kid[2]), last_of(s.at));
  Ref out_row = s.target_at->kid[1], out_column = s.target_at->kid[2];
  s.where = EXPR(c, "out_row < height and out_column < width", out_row, height, out_column, width);
  Ref sum = transform_along(&s, f->results, half, 2, false);
  return yield(&s, bytes ? without_multiple(c, f, sum) : sum);
}

static const Op rows[] = {
    {"relaxc.winograd",
     "data: numeric[4], weight: numeric[4], padding: padding[4] = 0, groups: int = 1",
     .lower = lower_winograd},
};
const OpTable winograd_ops = {rows, COUNT(rows)};
