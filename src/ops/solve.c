// Linear algebra on each small matrix of a batch: inverses, determinants and a quadratic program.
#include "ops/code.h"

// An element of the matrix that the stage `s` is at.
#define CELL(matrix, row, column) load(c, matrix, list_join(c, s.at, LIST(c, row, column)))

// The dimensions of `x` before its last two, which must be equal.
static Ref batch_of_squares(Call *k, Ref x) {
  if (rank_of(x) < 2) refuse(k, "the operand must have at least two dimensions");
  require_equal(k, dim_at(x, rank_of(x) - 2), last_of(dims_of(x)), "the number of rows");
  return list_slice(k->c, dims_of(x), 0, rank_of(x) - 2);
}

// Opens a loop over the rows after row `i`, of `n` in all, and gives the row.
static Ref for_rows_below(Code *code, Ref n, Ref i) {
  Ctx *c = code->c;
  return EXPR(c, "$0 + 1 + $1", i, code_for(code, EXPR(c, "$0 - $1 - 1", n, i)));
}

// The row, from `i` on, whose element in column `i` has the greatest magnitude.
static Ref find_pivot(Code *code, Stage s, Ref matrices, Ref i) {
  Ctx *c = code->c;
  Ref pivot = code_variable(code, "pivot", i);
  Ref row = for_rows_below(code, last_of(dims_of(matrices)), i);
  Ref candidate = CELL(matrices, row, i), best = CELL(matrices, pivot, i);
  code_set(code, pivot,
           EXPR(c, "select(abs(candidate) > abs(best), row, pivot)", candidate, best, row, pivot));
  code_end(code);
  return pivot;
}

// Gauss-Jordan elimination on [x | I], each column's largest element being its pivot.
static Ref lower_inverse(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  Ref batch = batch_of_squares(k, x), n = last_of(dims_of(x));
  Ref work = copy_stage(k, x);
  Stage s = stage(k, "inverse", dims_of(x));
  Ref result = yield(&s, cast(c, dtype_of(x), arith(c, K_EQ, s.at->kid[batch->n], last_of(s.at))));
  Ref halves = LIST(c, work, result);
  s = stage(k, "eliminate", batch);
  Code code = {.c = c};
  Ref i = code_for(&code, n);
  Ref pivot = find_pivot(&code, s, work, i);
  Ref divisor = code_let(&code, "divisor", CELL(work, pivot, i)), column = code_for(&code, n);
  EACH (half, halves) {
    Ref held = code_let(&code, "held", CELL(half, pivot, column));
    code_set(&code, CELL(half, pivot, column), CELL(half, i, column));
    code_set(&code, CELL(half, i, column), arith(c, K_DIV, held, divisor));
  }
  code_end(&code);
  Ref row = code_for(&code, n);
  code_if(&code, arith(c, K_NE, row, i));
  Ref factor = code_let(&code, "factor", CELL(work, row, i));
  column = code_for(&code, n);
  EACH (half, halves)
    code_set(&code, CELL(half, row, column),
             EXPR(c, "$0 - $1 * $2", CELL(half, row, column), factor, CELL(half, i, column)));
  yield_code(&s, &code);
  return result;
}

// Gaussian elimination on a copy, each column's largest element being its pivot.
static Ref lower_determinant(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  Ref batch = batch_of_squares(k, x), n = last_of(dims_of(x));
  Ref work = copy_stage(k, x), result = temporary(k, "determinant", dtype_of(x), batch);
  Stage s = stage(k, "determinant", batch);
  Code code = {.c = c};
  Ref total = load(c, result, s.at);
  code_set(&code, total, number(c, dtype_of(x), 1));
  Ref i = code_for(&code, n);
  Ref pivot = find_pivot(&code, s, work, i);
  Ref column = code_for(&code, n);
  Ref held = code_let(&code, "held", CELL(work, i, column));
  code_set(&code, CELL(work, i, column), CELL(work, pivot, column));
  code_set(&code, CELL(work, pivot, column), held);
  code_end(&code);
  Ref diagonal = CELL(work, i, i);
  code_set(&code, total,
           EXPR(c, "select(pivot == i, total, -total) * diagonal", pivot, i, total, diagonal));
  code_if(&code, EXPR(c, "$0 != 0", CELL(work, i, i)));
  Ref row = for_rows_below(&code, n, i);
  Ref factor = code_let(&code, "factor", EXPR(c, "$0 / $1", CELL(work, row, i), CELL(work, i, i)));
  column = code_for(&code, n);
  code_set(&code, CELL(work, row, column),
           EXPR(c, "$0 - $1 * $2", CELL(work, row, column), factor, CELL(work, i, column)));
  yield_code(&s, &code);
  return result;
}

// Minimises p'Qp over the p that sum to 1, a coordinate at a time (Wu, Lin and Weng, 2004). It
// stops where LIBSVM does, since models were fitted and checked with that.
static Ref lower_simplex_minimum(Call *k) {
  Ctx *c = k->c;
  Ref q = input(k, 0), n = dim_at(q, 1), shape = LIST(c, dim_at(q, 0), n);
  require_equal(k, dim_at(q, 2), n, "the number of columns");
  Ref zero = number(c, dtype_of(q), 0), size = cast(c, dtype_of(q), n);
  Ref p = fill_stage(k, "point", shape, EXPR(c, "1 / $0", size));
  Ref slopes = temporary(k, "slopes", dtype_of(q), shape);
  Stage s = stage(k, "descend", LIST(c, dim_at(q, 0)));
#define ITEM(vector, at_) load(c, vector, LIST(c, s.at->kid[0], at_))
  Code code = {.c = c};
  Ref left = code_variable(&code, "rounds_left", i64(c, 100));
  code_while(&code, EXPR(c, "$0 > 0", left));
  Ref value = code_variable(&code, "value", zero);
  Ref error = code_variable(&code, "error", zero);
  Ref i = code_for(&code, n);
  code_set(&code, ITEM(slopes, i), zero);
  Ref j = code_for(&code, n);
  code_set(&code, ITEM(slopes, i),
           EXPR(c, "$0 + $1 * $2", ITEM(slopes, i), CELL(q, i, j), ITEM(p, j)));
  code_end(&code);
  code_set(&code, value, EXPR(c, "$0 + $1 * $2", value, ITEM(p, i), ITEM(slopes, i)));
  code_end(&code);
  i = code_for(&code, n);
  code_set(&code, error, EXPR(c, "max($0, abs($1 - $2))", error, ITEM(slopes, i), value));
  code_end(&code);
  Ref done = code_let(&code, "done", EXPR(c, "$0 < 0.005 / $1", error, size));
  code_set(&code, left, EXPR(c, "select($0, 0, $1 - 1)", done, left));
  code_if(&code, negate(c, done));
  i = code_for(&code, n);
  Ref slope = ITEM(slopes, i), curve = CELL(q, i, i);
  Ref step = code_let(&code, "step", EXPR(c, "(value - slope) / curve", value, slope, curve));
  code_set(&code, ITEM(p, i), add(c, ITEM(p, i), step));
  code_set(&code, value,
           EXPR(c, "(value + step * (step * curve + 2 * slope)) / (1 + step) / (1 + step)", value,
                step, curve, slope));
  j = code_for(&code, n);
  code_set(&code, ITEM(slopes, j),
           EXPR(c, "($0 + $1 * $2) / (1 + $1)", ITEM(slopes, j), step, CELL(q, i, j)));
  code_set(&code, ITEM(p, j), EXPR(c, "$0 / (1 + $1)", ITEM(p, j), step));
#undef ITEM
  yield_code(&s, &code);
  return p;
}

static const Op rows[] = {
    {"relaxc.determinant", "x: floating", .lower = lower_determinant},
    {"relaxc.inverse", "x: floating", .lower = lower_inverse},
    {"relaxc.simplex_minimum", "q: floating[3]", .lower = lower_simplex_minimum},
};
const OpTable solve_ops = {rows, COUNT(rows)};
