// Products with weights that have a scale for each block of the sum, and each column:
//
//   weight[k, n] = (codes[k, n] - zero_points[k // block_size, n]) * scales[k // block_size, n]
//
// k runs over the data's last `summed_axes` axes. Each block is summed before it is scaled. The
// data stays float32, or is rounded to integers with a scale for each row and block, so that those
// sums are integer ones.
#include "ops/axes.h"
#include "ops/ops.h"

// A block of data and one of weights in int16 have at most these lengths, as vectors. Rounding adds
// under 25 to each, so by Cauchy and Schwarz no sum of their products reaches 2^31.
#define DATA_LENGTH 32700.0
#define WEIGHT_LENGTH 65000.0
enum { MOST_INT16_TERMS = 512 };

typedef struct {
  Call *k;
  Ref x, codes, scales, zeros;
  Ref rows, summed;  // the two parts of the data's shape
  Ref terms, blocks, size, columns;
  int bits;
} Blocks;

// 0 where the last block is not full.
static Ref or_zero(Ctx *c, Ref value, Ref term, Ref terms, Ref padded_terms) {
  if (dims_hold(c, arith(c, K_GE, terms, padded_terms)) == YES) return value;
  return EXPR(c, "$0 if $1 < $2 else 0", value, term, terms);
}

static Ref weight_or_zero(Ctx *c, Ref matrix, Ref at, Ref padded_terms) {
  return or_zero(c, load(c, matrix, at), at->kid[0], dim_at(matrix, 0), padded_terms);
}

// `at` is a row's indices and then a block.
static Ref data_at(const Blocks *b, Ref at, Ref member) {
  Ctx *c = b->k->c;
  Ref term = EXPR(c, "$0 * $1 + $2", last_of(at), b->size, member);
  Ref indices = list_join(c, list_drop(c, at, at->n - 1), unravel(c, b->summed, term));
  return or_zero(c, load(c, b->x, indices), term, b->terms, mul(c, b->blocks, b->size));
}

static Ref code_at(const Blocks *b, Ref block, Ref member, Ref column) {
  Ctx *c = b->k->c;
  Ref term = EXPR(c, "$0 * $1 + $2", block, b->size, member);
  Ref code = weight_or_zero(c, b->codes, LIST(c, term, column), mul(c, b->blocks, b->size));
  return b->bits < 8 ? EXPR(c, "$0 & cast($1, $0)", code, i64(c, (1 << b->bits) - 1)) : code;
}

static Ref zero_point_at(const Blocks *b, Ref at) {
  Ctx *c = b->k->c;
  if (b->zeros != NONE) return cast(c, F32, load(c, b->zeros, at));
  return number(c, F32, is_signed(b->codes->dtype) ? 0 : 1 << (b->bits - 1));
}

static Stage block_stage(const Blocks *b, const char *name) {
  return stage(b->k, name, list_append(b->k->c, b->rows, b->blocks));
}

// The data times a factor for each row and block, rounded.
static Ref steps_at(const Blocks *b, Ref factors, Ref at, Ref member) {
  return EXPR(b->k->c, "round($0 * $1[$2])", data_at(b, at, member), factors, at);
}

static Ref round_data(const Blocks *b, Ref factors, DType dtype) {
  Ctx *c = b->k->c;
  Stage s = stage(b->k, "rounded", list_append(c, dims_of(factors), b->size));
  return yield(
      &s, cast(c, dtype, steps_at(b, factors, list_drop(c, s.at, s.at->n - 1), last_of(s.at))));
}

// The sums [row..., block, column] of `data`, which is in blocks unless it is NULL, times the
// codes.
static Ref sum_blocks(const Blocks *b, Ref data) {
  Ctx *c = b->k->c;
  Stage s = stage(b->k, "block_sums", list_join(c, b->rows, LIST(c, b->blocks, b->columns)));
  Ref member = reduce_axis(&s, b->size), at = list_drop(c, s.at, s.at->n - 1);
  Ref code = code_at(b, last_of(at), member, last_of(s.at));
  if (data)
    return reduce(&s, K_ADD,
                  binary(c, K_MUL, cast(c, I32, load(c, data, list_append(c, at, member))),
                         cast(c, I32, code)));
  Ref zero = zero_point_at(b, LIST(c, last_of(at), last_of(s.at)));
  return reduce(&s, K_ADD,
                binary(c, K_MUL, data_at(b, at, member), sub(c, cast(c, F32, code), zero)));
}

// The sum over blocks of (sums * steps - zero point * totals) * scale. The two may be NULL.
static Ref scale_blocks(const Blocks *b, Ref sums, Ref steps, Ref totals) {
  Ctx *c = b->k->c;
  Stage s = stage(b->k, "block_matmul", list_append(c, b->rows, b->columns));
  Ref block = reduce_axis(&s, b->blocks), of_row = with_kid(c, s.at, s.at->n - 1, block);
  Ref of_column = LIST(c, block, last_of(s.at));
  Ref part = cast(c, F32, load(c, sums, list_append(c, of_row, last_of(s.at))));
  if (steps) part = mul(c, part, load(c, steps, of_row));
  if (totals) {
    Ref total = load(c, totals, of_row);
    part = sub(c, part, b->zeros == NONE ? total : mul(c, zero_point_at(b, of_column), total));
  }
  return reduce(&s, K_ADD, mul(c, part, cast(c, F32, load(c, b->scales, of_column))));
}

// The data as relaxc.round_blocks gives it.
static Ref lower_in_int8(const Blocks *b) {
  Ctx *c = b->k->c;
  Stage s = block_stage(b, "largest");
  Ref largest = reduce(&s, K_MAX, EXPR(c, "abs($0)", data_at(b, s.at, reduce_axis(&s, b->size))));
  s = block_stage(b, "factors");
  Ref factors = yield(&s, EXPR(c, "select($0 > 0, 127 / $0, 0)", load(c, largest, s.at)));
  s = block_stage(b, "steps");
  Ref steps = yield(&s, EXPR(c, "$0 / 127", load(c, largest, s.at)));
  s = block_stage(b, "counts");
  Ref counts = reduce(&s, K_ADD, steps_at(b, factors, s.at, reduce_axis(&s, b->size)));
  s = block_stage(b, "totals");
  Ref total = mul(c, load(c, counts, s.at), load(c, steps, s.at));
  Ref totals = yield(&s, b->zeros == NONE ? mul(c, total, zero_point_at(b, NONE)) : total);
  return scale_blocks(b, sum_blocks(b, round_data(b, factors, I8)), steps, totals);
}

// A row with a block whose length is no ordinary float, such as one with NaN, infinity or 1e20, or
// with nothing above 1e-16, has NaN for a step. It is done again in float32.
static Ref lower_in_int16(const Blocks *b) {
  Ctx *c = b->k->c;
  Stage s = block_stage(b, "squares");
  // No square vanishes, or a block of tiny numbers would pass for zeros.
  Ref x = data_at(b, s.at, reduce_axis(&s, b->size));
  Ref squares = reduce(&s, K_ADD, EXPR(c, "select($0 == 0, 0, $0 * $0 + 1e-37)", x));
  s = block_stage(b, "steps");
  Ref length = number(c, F32, 1 / DATA_LENGTH);
  Ref steps = yield(&s, EXPR(c, "select($0 == 0 or 1e-30 < $0 and $0 < 1e37, sqrt($0) * $1, nan)",
                             load(c, squares, s.at), length));
  s = block_stage(b, "factors");
  Ref factors = yield(&s, EXPR(c, "select($0 > 0, 1 / $0, 0)", load(c, steps, s.at)));
  Ref result = scale_blocks(b, sum_blocks(b, round_data(b, factors, I16)), steps, NULL);

  s = stage(b->k, "unfit", b->rows);
  Ref unfit = reduce(
      &s, K_OR,
      EXPR(c, "isnan($0)", load(c, steps, list_append(c, s.at, reduce_axis(&s, b->blocks)))));
  s = stage(b->k, "in_float32", dims_of(result));
  s.target = result;
  s.where = load(c, unfit, list_drop(c, s.at, s.at->n - 1));
  Ref block = reduce_axis(&s, b->blocks), member = reduce_axis(&s, b->size), column = last_of(s.at);
  Ref weight = EXPR(c, "float32($0) * float32($1)", code_at(b, block, member, column),
                    load(c, b->scales, LIST(c, block, column)));
  return reduce(&s, K_ADD,
                mul(c, data_at(b, with_kid(c, s.at, s.at->n - 1, block), member), weight));
}

static Ref block_size_of(Call *k, int64_t most) {
  const int64_t size = arg_int(k, "block_size");
  if (size < 1 || size > most) refuse(k, "block_size must be from 1 to %lld", (long long)most);
  return i64(k->c, size);
}

static Ref lower_block_matmul(Call *k) {
  enum { MOST_INT8_TERMS = 1 << 16 };
  Ctx *c = k->c;
  const DType compute = arg_dtype(k, "compute", F32);
  Blocks b = {k,           input(k, 0), input(k, 1),
              input(k, 2), input(k, 3), .bits = (int)arg_int(k, "bits")};
  const int64_t summed_axes = arg_int(k, "summed_axes");
  if (b.x->dtype != F32) refuse(k, "the data must be float32");
  if (summed_axes < 1 || summed_axes > rank_of(b.x))
    refuse(k, "summed_axes must be from 1 to the rank of the data");
  if (compute == I16
          ? b.codes->dtype != I16 || b.bits != 16 || b.zeros != NONE
          : (compute != I8 && compute != F32) || b.codes->dtype != U8 || b.bits < 1 || b.bits > 8)
    refuse(k,
           "it computes in float32 or int8 from uint8 codes of up to 8 bits, or in int16 from "
           "int16 codes without zero points");
  b.rows = list_slice(c, dims_of(b.x), 0, rank_of(b.x) - (int)summed_axes);
  b.summed = list_slice(c, dims_of(b.x), b.rows->n, rank_of(b.x));
  b.terms = simplify_dim(c, product(c, b.summed));
  b.size = block_size_of(k, compute == I16  ? MOST_INT16_TERMS
                            : compute == I8 ? MOST_INT8_TERMS
                                            : INT32_MAX);
  b.blocks = simplify_dim(c, ceildiv(c, b.terms, b.size));
  b.columns = last_of(dims_of(b.codes));
  require(
      k,
      EXPR(c, "$0 == $1 or $0 == $2", dims_of(b.codes)->kid[0], b.terms, mul(c, b.blocks, b.size)),
      "the codes need a row for each term of the sum, or of its whole blocks");
  EACH (values, b.zeros == NONE ? LIST(c, b.scales) : LIST(c, b.scales, b.zeros))
    require_shape(k, dims_of(values), LIST(c, b.blocks, b.columns), "the scales and zero points");
  if (compute == F32) return scale_blocks(&b, sum_blocks(&b, NULL), NULL, NULL);
  return compute == I8 ? lower_in_int8(&b) : lower_in_int16(&b);
}

// The codes and scales of a finite float32 matrix, for a product in int16. No weight but 0 becomes
// 0, so that an infinity times it keeps its sign.
static Ref lower_int16_blocks(Call *k) {
  Ctx *c = k->c;
  Ref w = input(k, 0), size = block_size_of(k, MOST_INT16_TERMS), columns = last_of(dims_of(w));
  if (w->dtype != F32) refuse(k, "the weights must be float32");
  Ref blocks = simplify_dim(c, ceildiv(c, dims_of(w)->kid[0], size)), terms = mul(c, blocks, size);
  Ref reductions[2] = {0};
  for (int squares = 0; squares <= 1; squares++) {
    Stage s = stage(k, squares ? "squares" : "largest", LIST(c, blocks, columns));
    Ref term = EXPR(c, "$0 * $1 + $2", s.at->kid[0], size, reduce_axis(&s, size));
    Ref x = weight_or_zero(c, w, with_kid(c, s.at, 0, term), terms);
    if (squares) x = cast(c, F64, x);  // which holds the square of any float32
    reductions[squares] =
        reduce(&s, squares ? K_ADD : K_MAX, squares ? mul(c, x, x) : EXPR(c, "abs($0)", x));
  }
  Stage s = stage(k, "scales", LIST(c, blocks, columns));
  Ref scales = yield(&s, EXPR(c, "max(max($0, 1e-30) / 32767, float32(sqrt($1) / $2))",
                              load(c, reductions[0], s.at), load(c, reductions[1], s.at),
                              number(c, F64, WEIGHT_LENGTH)));
  s = stage(k, "codes", LIST(c, terms, columns));
  Ref x = weight_or_zero(c, w, s.at, terms);
  Ref steps =
      EXPR(c, "$0 / $1", x, load(c, scales, with_kid(c, s.at, 0, floordiv(c, s.at->kid[0], size))));
  Ref codes =
      yield(&s, EXPR(c, "int16(round(select($0 > 0, max($1, 1), select($0 < 0, min($1, -1), 0))))",
                     x, steps));
  return TUPLE(c, codes, scales);
}

static const Op rows[] = {
    {"relaxc.block_matmul",
     "data: floating, codes: integer[2], scales: floating[2], zero_points: numeric[2] = None, "
     "block_size: int = 32, bits: int = 4, compute: dtype = 'float32', "
     "summed_axes: int = 1",
     .lower = lower_block_matmul, .flags = MOVES},
    {"relaxc.int16_blocks", "weight: floating[2], block_size: int = 512",
     .lower = lower_int16_blocks},
};
const OpTable block_matmul_ops = {rows, COUNT(rows)};
