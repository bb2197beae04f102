// QuantizeWeights: large float weights become integer codes, with a scale for each block of 32.
//
//   matmul(x, w)  ->  matmul(round_blocks(x), permute_dims(dequantize(codes, scales)))
//   take(w, i)    ->  take(dequantize(codes, scales), i)
//
// The codes and scales are written as operators on `w`, which HoistConstants moves to build time.
// They always have the reduction last, so a table that is also a product's weight gets one set.
#include "analysis/constants.h"
#include "base/file.h"
#include "passes/quantize/balance.h"
#include "passes/quantize/drift.h"

enum {
  BLOCK = 32,
  MIN_SIDE = 32,         // padding to whole blocks and panels would undo the saving
  MIN_ELEMENTS = 16384,  // smaller weights stay in the cache, and are not worth an error
};

typedef struct {
  DType code;
  bool print_drift;
  Map written, stages;
  Balancer balancer;
} Quantizer;

// ---- Which weights ----

// The largest and the least peak, zeros aside, of the rows and columns of a matrix. A NaN counts
// as infinite.
typedef struct {
  double largest, least;
} Peaks;

// The bits of a float without its sign are in the order of its magnitude, with NaN last. A loop
// over those is several times as fast as one that converts each element.
#define MEASURE_ROW(name, Bits, MAGNITUDE)                                     \
  static uint32_t name(const char *row, int64_t n, uint32_t *restrict peaks) { \
    uint32_t peak = 0;                                                         \
    for (int64_t i = 0; i < n; i++) {                                          \
      Bits bits;                                                               \
      memcpy(&bits, row + i * sizeof bits, sizeof bits);                       \
      const uint32_t size = bits & (MAGNITUDE);                                \
      peaks[i] = MAX(peaks[i], size);                                          \
      peak = MAX(peak, size);                                                  \
    }                                                                          \
    return peak;                                                               \
  }
MEASURE_ROW(measure_halves, uint16_t, INT16_MAX)
MEASURE_ROW(measure_floats, uint32_t, INT32_MAX)

static Peaks measure_constant(Ctx *c, Ref matrix) {
  const int64_t rows = dims_of(matrix)->kid[0]->i, columns = dims_of(matrix)->kid[1]->i;
  const DType dtype = dtype_of(matrix);
  uint32_t *lines = NEW(c, uint32_t, rows + columns);
  for (int64_t row = 0; row < rows; row++)
    lines[row] = (dtype == F32 ? measure_floats : measure_halves)(
        matrix->bytes->data + row * columns * dtype_bytes(dtype), columns, lines + rows);
  forget_mapped_pages(c);
  Peaks peaks = {0, INFINITY};
  for (int64_t i = 0; i < rows + columns; i++) {
    float size = 0;
    memcpy(&size, &lines[i], sizeof size);
    if (dtype != F32) size = rt_widen(dtype_code(dtype), (uint16_t)lines[i]);
    if (isnan(size)) size = INFINITY;
    if (size > 0) peaks = (Peaks){MAX(peaks.largest, size), MIN(peaks.least, size)};
  }
  return peaks;
}

// False unless `matrix` is a constant, which may have been transposed or widened.
static bool measure(Builder *b, Ref matrix, Peaks *peaks, int depth) {
  enum { DEEPEST = 4 };
  const DType dtype = dtype_of(matrix);
  if (rank_of(matrix) != 2 || depth > DEEPEST) return false;
  if (dtype != F32 && dtype != F16 && dtype != BF16) return false;
  Ref value = value_of(b, matrix);
  if (value->kind == K_CONST) {
    *peaks = measure_constant(b->c, value);
    return true;
  }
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
  const double least = ldexp(peaks.least, 1 - dtype_bits(q->code));
  if (peaks.largest > 0x1p120 || least < 0x1p-120) return VOID;  // at the ends of float32 itself
  const double largest = ldexp(peaks.largest * MOST_BALANCE, 1 - dtype_bits(q->code));
  return largest < 0x1p14 && least >= 0x1p-17 ? F16 : F32;
}

// ---- The codes ----

static Ref emit_transposed(Builder *b, Ref matrix) {
  Ctx *c = b->c;
  Ref value = value_of(b, matrix);
  Ref axes = is_call(value, "permute_dims") ? call_arg(c, value, "axes") : NULL;
  if (axes == NONE || axes == INTS(c, 1, 0)) return operand(value, 0);
  return OP(b, "permute_dims", matrix, INTS(c, 1, 0));
}

// What a matrix becomes when blocks of its rows are rounded. 16-bit floats are read as they lie.
static Ref emit_rounded(Builder *b, const Quantizer *q, Ref matrix, DType dtype, Ref divisors) {
  Ctx *c = b->c;
  Ref dims = dims_of(matrix), value = value_of(b, matrix), block = i64(c, BLOCK), axis = i64(c, 1);
  Ref both = OP(b, "relaxc.quantize_blocks", is_call(value, "astype") ? operand(value, 0) : matrix,
                block, dtype_node(c, q->code), dtype_node(c, dtype), divisors);
  Ref codes = emit_item(b, both, 0), scales = emit_item(b, both, 1);
  codes = OP(b, "reshape", codes, with_kid(c, dims, 1, mul(c, last_of(dims_of(scales)), block)));
  if (dims_of(codes) != dims)
    codes = OP(b, "strided_slice", codes, LIST(c, axis), INTS(c, 0), LIST(c, dims->kid[1]));
  return OP(b, "dequantize", codes, scales, scalar_constant(c, q->code, 0), axis,
            dtype_node(c, F32), block);
}

// Changes results by design. A weight is replaced only for the use at hand, so any other use of it
// still sees the float values.
static Ref convert(Builder *b, Ref binding, Ref value, void *quantizer) {
  Ctx *c = b->c;
  Quantizer *q = quantizer;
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
    // At 8 bits the weights' error is no larger than the data's, which uneven factors would raise.
    Ref factors =
        q->code != I8 && dtype == F16 ? input_factors(&q->balancer, operand(old, 0)) : NONE;
    Ref columns =
        emit_transposed(b, emit_rounded(b, q, emit_transposed(b, weight), dtype, factors));
    if (factors != NONE) other = OP(b, "multiply", other, factors);
    rounded = CALL_OP(c, "matmul", OP(b, "relaxc.round_blocks", other, i64(c, BLOCK)), columns);
  } else {
    rounded = with_arg(c, value, "x", emit_rounded(b, q, weight, dtype, NONE));
  }
  return q->print_drift ? emit_with_drift(b, value, rounded) : rounded;
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *quantizer) {
  (void)name;
  if (is_region(func)) return func;
  Quantizer *q = quantizer;
  q->stages = find_stages_of_constants(m, &q->written, func);
  q->balancer = begin_balancing(m->c, func);
  return rewrite_function(m, func, convert, q);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  const char *name = str_of(pass_arg(c, args, "dtype"));
  Quantizer q = {.print_drift = pass_arg(c, args, "print_drift")->i,
                 .written = find_written(mod_open(c, module))};
  if (!word_in("int8 int4", name) || !parse_dtype(name, &q.code))
    fail(c, "QuantizeWeights takes 'int8' or 'int4', not '%s'", name);
  return map_functions(c, module, convert_function, &q);
}

const Pass quantize_weights_pass = {
    "QuantizeWeights", "dtype: str = 'int8', print_drift: bool = False",
    "Rounds large weights of products and embeddings to int8 or int4, by blocks", run};
