// QuantizeWeights: large float weights become integer codes, with a scale for each block of 32.
//
//   matmul(x, w)  ->  matmul(round_blocks(x), permute_dims(dequantize(codes, scales)))
//   take(w, i)    ->  take(dequantize(codes, scales), i)
//
// The codes and scales are written as operators on `w`, which HoistConstants moves to build time.
// They always have the reduction last, so a table that is also a product's weight gets one set.
#include "analysis/constants.h"
#include "passes/quantize/drift.h"

enum {
  BLOCK = 32,
  MIN_SIDE = 32,         // padding to whole blocks and panels would undo the saving
  MIN_ELEMENTS = 16384,  // smaller weights stay in the cache, and are not worth an error
  CANDIDATES = 16,
};

// Codes run from -2^(bits-1) to 2^(bits-1) - 1. A block's scale is its peak, the element farthest
// from zero, over -reach: the sign puts the peak on the longer side. The search tries the reaches
// `first`, `first + step` and so on, among which are both ends of the codes.
typedef struct {
  const char *name;
  int bits;
  double first, step;
} Format;
static const Format formats[] = {{"int8", 8, 113, 1}, {"int4", 4, 6.2, 0.2}};

typedef struct {
  const Format *format;
  bool print_drift;
  Ref reaches;  // a constant of [CANDIDATES]
  Map written, stages;
} Quantizer;

// ---- Which weights ----

// The largest and the least peak, zeros aside, of the rows and columns of a matrix.
typedef struct {
  double largest, least;
} Peaks;

// False if an element is not finite.
static bool measure_constant(Ctx *c, Ref matrix, Peaks *peaks) {
  const int64_t rows = dims_of(matrix)->kid[0]->i, columns = dims_of(matrix)->kid[1]->i;
  const DType dtype = dtype_of(matrix);
  const char *data = matrix->bytes->data;
  float *lines = NEW(c, float, rows + columns);
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column++, data += dtype_bytes(dtype)) {
      float size = 0;
      uint16_t half = 0;
      if (dtype == F32) {
        memcpy(&size, data, sizeof size);
      } else {
        memcpy(&half, data, sizeof half);
        size = rt_widen(dtype_code(dtype), half);
      }
      if (!isfinite(size)) return false;
      lines[row] = MAX(lines[row], fabsf(size));
      lines[rows + column] = MAX(lines[rows + column], fabsf(size));
    }
  for (int64_t i = 0; i < rows + columns; i++)
    if (lines[i] > 0) *peaks = (Peaks){MAX(peaks->largest, lines[i]), MIN(peaks->least, lines[i])};
  return true;
}

// False unless `matrix` is a finite constant, which may have been transposed or widened.
static bool measure(Builder *b, Ref matrix, Peaks *peaks, int depth) {
  enum { DEEPEST = 4 };
  const DType dtype = dtype_of(matrix);
  if (rank_of(matrix) != 2 || depth > DEEPEST) return false;
  if (dtype != F32 && dtype != F16 && dtype != BF16) return false;
  Ref value = value_of(b, matrix);
  if (value->kind == K_CONST) return measure_constant(b->c, value, peaks);
  return (is_call(value, "permute_dims") || (is_call(value, "astype") && dtype == F32)) &&
         measure(b, operand(value, 0), peaks, depth + 1);
}

// The type of a weight's scales; VOID if it stays as it is. float16 must hold the largest scale,
// and keep 8 bits of the largest scale of every row and column.
static DType scale_dtype(Builder *b, const Quantizer *q, Ref weight) {
  Ref dims = dims_of(weight);
  if (dtype_of(weight) != F32 || !is_static(dims) || dims->n != 2 ||
      MIN(dims->kid[0]->i, dims->kid[1]->i) < MIN_SIDE || element_count(b->c, dims) < MIN_ELEMENTS)
    return VOID;
  Peaks peaks = {0, INFINITY};
  if (!measure(b, weight, &peaks, 0)) return VOID;
  const double least = ldexp(peaks.least, 1 - q->format->bits);
  if (peaks.largest > 0x1p120 || least < 0x1p-120) return VOID;  // at the ends of float32 itself
  return peaks.largest / q->format->first < 0x1p15 && least >= 0x1p-17 ? F16 : F32;
}

// ---- The codes ----

static Ref emit_transposed(Builder *b, Ref matrix) {
  Ctx *c = b->c;
  Ref value = value_of(b, matrix);
  Ref axes = is_call(value, "permute_dims") ? call_arg(c, value, "axes") : NULL;
  if (axes == NONE || axes == INTS(c, 1, 0)) return operand(value, 0);
  return OP(b, "permute_dims", matrix, INTS(c, 1, 0));
}

// 1 in place of 0, which only a block of zeros has, or one that is as good as that.
static Ref emit_divisor(Builder *b, Ref x) {
  Ref is_zero = OP(b, "equal", x, scalar_constant(b->c, dtype_of(x), 0));
  return OP(b, "where", is_zero, scalar_constant(b->c, dtype_of(x), 1), x);
}

// From [rows, blocks, BLOCK, 1] to [rows, blocks, 1, 1]: the candidate of least squared error.
static Ref emit_scales(Builder *b, const Quantizer *q, Ref blocks) {
  Ctx *c = b->c;
  Ref within = INTS(c, 2), keep = boolean(c, true);
  Ref high = OP(b, "max", blocks, within, keep);
  Ref low = OP(b, "min", blocks, within, keep);
  Ref high_wins = OP(b, "greater", high, OP(b, "negative", low));
  Ref minus_peak = OP(b, "negative", OP(b, "where", high_wins, high, low));
  // With the peak at -1, no square overflows or vanishes.
  Ref unit = OP(b, "divide", blocks, emit_divisor(b, minus_peak));
  const int64_t half = 1 << (q->format->bits - 1);
  Ref nearest = OP(b, "round", OP(b, "multiply", unit, q->reaches));
  Ref codes = OP(b, "clip", nearest, i64(c, -half), i64(c, half - 1));
  Ref misses = OP(b, "subtract", OP(b, "divide", codes, q->reaches), unit);
  Ref errors = OP(b, "sum", OP(b, "square", misses), within, keep);
  Ref best = OP(b, "astype", OP(b, "argmin", errors, i64(c, 3), keep), dtype_node(c, F32));
  Ref steps = OP(b, "multiply", best, scalar_constant(c, F32, q->format->step));
  return OP(b, "divide", minus_peak,
            OP(b, "add", steps, scalar_constant(c, F32, q->format->first)));
}

// What a matrix becomes when blocks of its rows are rounded.
static Ref emit_rounded(Builder *b, const Quantizer *q, Ref matrix, DType dtype) {
  Ctx *c = b->c;
  const int64_t rows = dims_of(matrix)->kid[0]->i, depth = dims_of(matrix)->kid[1]->i;
  const int64_t count = (depth + BLOCK - 1) / BLOCK;
  Ref padded = matrix;
  if (depth % BLOCK) padded = OP(b, "nn.pad", matrix, INTS(c, 0, 0, 0, count * BLOCK - depth));
  Ref scales = emit_scales(b, q, OP(b, "reshape", padded, INTS(c, rows, count, BLOCK, 1)));
  scales = OP(b, "astype", OP(b, "reshape", scales, INTS(c, rows, count)), dtype_node(c, dtype));
  const DType code = DTYPE(RX_INT, q->format->bits);
  Ref zero = scalar_constant(c, code, 0), axis = i64(c, 1), block = i64(c, BLOCK);
  Ref codes =
      OP(b, "quantize", matrix, emit_divisor(b, scales), zero, axis, dtype_node(c, code), block);
  return OP(b, "dequantize", codes, scales, zero, axis, dtype_node(c, F32), block);
}

// Changes results by design. A weight is replaced only for the use at hand, so any other use of it
// still sees the float values.
static Ref convert(Builder *b, Ref binding, Ref value, void *quantizer) {
  Ctx *c = b->c;
  const Quantizer *q = quantizer;
  const bool is_product = is_call(value, "matmul");
  if (!is_product && !is_call(value, "take")) return value;
  const int at = is_product;
  Ref weight = operand(value, at), other = operand(value, 1 - at), old = bound_value(binding);
  if (!is_known_ahead(&q->stages, operand(old, at)) || !is_tensor(other) || !dims_of(other) ||
      is_known_ahead(&q->stages, operand(old, 1 - at)) || dtype_of(bound_var(binding)) != F32)
    return value;
  Ref axis = is_product ? NONE : call_arg(c, value, "axis");
  if (is_product ? dtype_of(other) != F32 : axis == NONE || axis->i % 2 != 0) return value;
  const DType dtype = scale_dtype(b, q, weight);
  if (!dtype) return value;
  Ref rounded = NULL;
  if (is_product) {
    Ref columns = emit_transposed(b, emit_rounded(b, q, emit_transposed(b, weight), dtype));
    rounded = CALL_OP(c, "matmul", OP(b, "relaxc.round_blocks", other, i64(c, BLOCK)), columns);
  } else {
    rounded = with_arg(c, value, "x", emit_rounded(b, q, weight, dtype));
  }
  return q->print_drift ? emit_with_drift(b, value, rounded) : rounded;
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *quantizer) {
  (void)name;
  if (is_region(func)) return func;
  Quantizer *q = quantizer;
  q->stages = find_stages(m, &q->written, with_attr(m->c, func, "num_input", NULL));
  return rewrite_function(m, func, convert, q);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  const char *name = str_of(pass_arg(c, args, "dtype"));
  Quantizer q = {.print_drift = pass_arg(c, args, "print_drift")->i,
                 .written = find_written(mod_open(c, module))};
  for (int i = 0; i < COUNT(formats); i++)
    if (same(formats[i].name, name)) q.format = &formats[i];
  if (!q.format) fail(c, "QuantizeWeights takes 'int8' or 'int4', not '%s'", name);
  Refs reaches = {0};
  for (int i = 0; i < CANDIDATES; i++)
    PUSH(c, &reaches, f64(c, q.format->first + i * q.format->step));
  q.reaches = constant_of(c, F32, INTS(c, CANDIDATES), list_of(c, &reaches));
  return map_functions(c, module, convert_function, &q);
}

const Pass quantize_weights_pass = {
    "QuantizeWeights", "dtype: str = 'int8', print_drift: bool = False",
    "Rounds large weights of products and embeddings to int8 or int4, by blocks", run};
