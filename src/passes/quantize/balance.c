// A block's step is set by its largest weight, and in trained models the weights of some inputs are
// many times those of their neighbours. Dividing each input's weights by their typical size, and
// multiplying that input by it, leaves the product as it was and the steps finer.
#include "passes/quantize/balance.h"

#include "base/file.h"

// The constant matrix that `x` only transposes or converts, or NULL.
static Ref matrix_behind(const Balancer *s, Ref x, bool *transposed) {
  while (x && x->kind == K_VAR) {
    Ref value = map_get(&s->values, x);
    const bool permutes = value && is_call(value, "permute_dims");
    if (permutes && operand(value, 1) != INTS(s->c, 0, 1)) *transposed = !*transposed;
    x = permutes || (value && is_call(value, "astype")) ? operand(value, 0) : value;
  }
  const bool is_matrix = x && x->kind == K_CONST && rank_of(x) == 2;
  return is_matrix && (dtype_of(x) == F32 || dtype_of(x) == F16 || dtype_of(x) == BF16) ? x : NULL;
}

Balancer begin_balancing(Ctx *c, Ref func) {
  Balancer s = {.c = c};
  EACH (binding, find_all(c, func, K_BIND)) {
    Ref value = map_put(c, &s.values, bound_var(binding), bound_value(binding));
    const bool takes = is_call(value, "take");
    Ref matrix = takes || is_call(value, "matmul")
                     ? matrix_behind(&s, operand(value, !takes), &(bool){false})
                     : NULL;
    if (matrix && takes) map_put(c, &s.tables, matrix, NONE);
    if (!matrix || takes) continue;
    Ref others = map_get(&s.weights, operand(value, 0)), own = LIST(c, operand(value, 1));
    map_put(c, &s.weights, operand(value, 0), others ? list_join(c, others, own) : own);
  }
  return s;
}

static void widen_row(DType dtype, const char *row, int64_t n, float *out) {
  if (dtype == F32) memcpy(out, row, n * sizeof *out);
  for (int64_t i = 0; dtype != F32 && i < n; i++) {
    uint16_t half = 0;
    memcpy(&half, row + i * sizeof half, sizeof half);
    out[i] = dtype == BF16 ? rt_widen(RX_BFLOAT, half) : rt_widen(RX_FLOAT, half);
  }
}

// Adds the squares of each input's weights.
static void add_squares(Ctx *c, Ref matrix, bool inputs_last, double *squares) {
  const int64_t rows = dims_of(matrix)->kid[0]->i, columns = dims_of(matrix)->kid[1]->i;
  const DType dtype = dtype_of(matrix);
  float *x = NEW(c, float, columns);
  for (int64_t row = 0; row < rows; row++) {
    widen_row(dtype, matrix->bytes->data + row * columns * dtype_bytes(dtype), columns, x);
    for (int64_t i = 0; i < columns; i++) squares[inputs_last ? i : row] += (double)x[i] * x[i];
  }
  forget_mapped_pages(c);
}

static Ref measure_inputs(const Balancer *s, Ref weights) {
  Ctx *c = s->c;
  const int64_t n = dims_of(weights->kid[0])->kid[0]->i;
  double *sizes = NEW(c, double, n), mean = 0;
  EACH (weight, weights) {
    bool transposed = false;
    Ref matrix = matrix_behind(s, weight, &transposed);
    if (map_get(&s->tables, matrix) || dims_of(matrix)->kid[transposed]->i != n) return NONE;
    add_squares(c, matrix, transposed, sizes);
  }
  for (int64_t i = 0; i < n; i++) mean += sizes[i] = sqrt(sizes[i]);
  mean /= (double)n;
  if (!isnormal(mean)) return NONE;
  float *factors = NEW(c, float, n);
  for (int64_t i = 0; i < n; i++)
    factors[i] = (float)MIN(MAX(sizes[i] / mean, 1.0 / MOST_BALANCE), (double)MOST_BALANCE);
  return constant_copy(c, F32, INTS(c, n), factors);
}

Ref input_factors(Balancer *s, Ref data) {
  Ref known = map_get(&s->factors, data), weights = map_get(&s->weights, data);
  if (known || !weights) return known ? known : NONE;
  return map_put(s->c, &s->factors, data, measure_inputs(s, weights));
}
