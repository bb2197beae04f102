// Winograd: 3 x 3 convolutions with constant weights take fewer multiplications.
#include "ops/winograd.h"

#include "analysis/constants.h"
#include "passes/pass.h"
#include "target/dot.h"

enum {
  MIN_CHANNELS = 16,   // with fewer, the transforms cost more than they save
  TILES_PER_READ = 8,  // reading a weight from memory costs about as much as using it this often
};

typedef struct {
  const Isa *isa;
  Map written, stages;
} Converter;

// Pictures are larger than the typical unknown size.
static int64_t side_of(Ctx *c, Ref dim) {
  return dim->kind == K_INT ? dim->i : 4 * MAX(estimate(c, dim), 1);
}

// NULL if the direct form is the cheapest. One multiplication here costs `handicap` of its own.
static const Winograd *choose_form(Ctx *c, Ref dims, double handicap, double largest_sum) {
  const int64_t batch = dims->kid[0]->kind == K_INT ? dims->kid[0]->i : 1;
  const int64_t height = side_of(c, dims->kid[1]), width = side_of(c, dims->kid[2]);
  double least = 0.8 * WINOGRAD_TAPS * WINOGRAD_TAPS *
                 ((double)batch * (double)height * (double)width + TILES_PER_READ);
  const Winograd *best = NULL;
  for (const Winograd *f = winograd_forms; f < winograd_forms + COUNT(winograd_forms); f++) {
    const double tiles =
        (double)batch * ceil((double)height / f->outputs) * ceil((double)width / f->outputs);
    const double cost = handicap * f->size * f->size * (tiles + TILES_PER_READ);
    if (cost < least && largest_sum < ldexp(1, 31 - winograd_lost_bits(f))) least = cost, best = f;
  }
  return best;
}

// A bound on the sums of any bytes times these weights. Weights of opposite signs leave each other
// room, so it is far lower if they can be read.
static double bound_on_sums(Builder *b, Ref weight) {
  Ctx *c = b->c;
  Ref dims = dims_of(weight), source = value_of(b, weight);
  int64_t axis = 3;
  for (; is_call(source, "permute_dims") && operand(source, 1) != NONE;
       source = value_of(b, operand(source, 0)))
    axis = (operand(source, 1)->kid[axis]->i + 4) % 4;
  const int64_t outputs = last_of(dims)->i, count = element_count(c, dims);
  if (source->kind != K_CONST) return 256.0 * 128 * (double)count / (double)outputs;
  const int64_t run = element_count(c, list_slice(c, dims_of(source), (int)axis + 1, 4));
  const int8_t *codes = (const int8_t *)source->bytes->data;
  int64_t *sums = NEW(c, int64_t, 2 * outputs), largest = 0;
  for (int64_t start = 0; start < count; start += run) {
    int64_t *by_sign = sums + 2 * (start / run % outputs);
    for (int64_t i = start; i < start + run; i++) by_sign[codes[i] < 0] += codes[i];
    largest = MAX(largest, MAX(by_sign[0], -by_sign[1]));
  }
  return 256.0 * (double)largest;
}

// Transformed bytes are int16. A dot instruction takes half as many of those, and the transforms
// weigh more beside it. Without one for bytes, the direct form widens them too.
static double handicap_for_bytes(const Isa *isa, DType data) {
  return !has_dot(isa, data, I8) ? 1 : has_dot(isa, I16, I16) ? 3 : 6;
}

// Both axes of a window are transformed by one matrix product.
static Ref emit_transformed(Builder *b, const Winograd *f, Ref weight) {
  Ctx *c = b->c;
  const int64_t size = f->size, taps = WINOGRAD_TAPS;
  const DType dtype = dtype_of(weight) == I8 ? I16 : F32;
  Refs factors = {0};
  for (int64_t row = 0; row < size * size; row++)
    for (int64_t tap = 0; tap < taps * taps; tap++) {
      const double factor = f->weights[row / size][tap / taps] * f->weights[row % size][tap % taps];
      const int multiple = f->multiples[row / size] * f->multiples[row % size];
      PUSH(c, &factors, dtype == F32 ? f64(c, factor) : i64(c, lround(factor * multiple)));
    }
  Ref channels = list_slice(c, dims_of(weight), 2, 4);
  Ref flat = OP(b, "reshape", weight, LIST(c, i64(c, taps * taps), product(c, channels)));
  Ref spread = OP(b, "matmul",
                  constant_of(c, dtype, INTS(c, size * size, taps * taps), list_of(c, &factors)),
                  flat, dtype_node(c, dtype));
  return OP(b, "reshape", spread, list_join(c, INTS(c, size, size), channels));
}

// Makes `factor` neighbouring groups one, with zeros between them, so that they fill a vector.
static Ref emit_widened(Builder *b, Ref weight, int64_t groups, int64_t factor) {
  Ctx *c = b->c;
  const int64_t inputs = dims_of(weight)->kid[2]->i, outputs = dims_of(weight)->kid[3]->i;
  Refs mask = {0};
  for (int64_t part = 0; part < factor; part++)
    for (int64_t output = 0; output < outputs; output++)
      PUSH(c, &mask, i64(c, output / (outputs / groups) % factor == part));
  Ref split = OP(b, "reshape", weight, INTS(c, WINOGRAD_TAPS, WINOGRAD_TAPS, 1, inputs, outputs));
  Ref masked =
      OP(b, "multiply", split, constant_of(c, F32, INTS(c, factor, 1, outputs), list_of(c, &mask)));
  return OP(b, "reshape", masked, INTS(c, WINOGRAD_TAPS, WINOGRAD_TAPS, factor * inputs, outputs));
}

// Such weights stay codes in the build, so they would be transformed at each call.
static bool is_dequantized(Builder *b, Ref weight) {
  Ref source = value_of(b, weight);
  while (is_call(source, "permute_dims")) source = value_of(b, operand(source, 0));
  return expands_codes(b->c, source, type_of(b->c, weight));
}

// The same sums, but for rounding and the spread of NaN and infinity, if the window is 3 x 3 with
// no stride or dilation. The transforms' fractions need float32 throughout, and bytes give
// exactly the same sums if those are small enough. Any padding and any groups will do. The weights
// must be known ahead only so that transforming them is free.
static Ref convert(Builder *b, Ref binding, Ref value, void *converter) {
  Ctx *c = b->c;
  const Converter *v = converter;
  if (!is_call(value, "nn.conv2d")) return value;
  Ref type = infer(b->mod, value), weight = operand(value, 1), taps = dims_of(weight),
      ones = INTS(c, 1, 1);
  Ref out_layout = call_arg(c, value, "out_layout"), layout = str(c, "NHWC");
  const DType data = dtype_of(operand(value, 0));
  const bool floats = type->dtype == F32 && data == F32 && dtype_of(weight) == F32,
             bytes = type->dtype == I32 && (data == U8 || data == I8) && dtype_of(weight) == I8;
  if (!is_known_ahead(&v->stages, operand(bound_value(binding), 1)) || !is_static(taps) ||
      !dims_of(type) || !(floats || bytes) || call_arg(c, value, "data_layout") != layout ||
      (out_layout != NONE && out_layout != layout) ||
      call_arg(c, value, "kernel_layout") != str(c, "HWIO") ||
      list_slice(c, taps, 0, 2) != INTS(c, WINOGRAD_TAPS, WINOGRAD_TAPS) ||
      call_arg(c, value, "strides") != ones || call_arg(c, value, "dilation") != ones)
    return value;
  const int64_t groups = call_arg(c, value, "groups")->i,
                narrowest = MIN(taps->kid[2]->i, taps->kid[3]->i / groups);
  const int64_t factor =
      narrowest >= MIN_CHANNELS / 4 ? (MIN_CHANNELS + narrowest - 1) / narrowest : 0;
  const double handicap = bytes ? handicap_for_bytes(v->isa, data) : 1;
  if (!factor || groups % factor ||
      (bytes && narrowest < (handicap > 1 ? 4 : 2) * (int64_t)MIN_CHANNELS))
    return value;
  const Winograd *form =
      choose_form(c, dims_of(type), handicap, bytes ? bound_on_sums(b, weight) : 0);
  if (!form || is_dequantized(b, weight)) return value;
  if (factor > 1) weight = emit_widened(b, weight, groups, factor);
  weight = emit_transformed(b, form, weight);
  return CALL_OP(c, "relaxc.winograd", operand(value, 0), weight, call_arg(c, value, "padding"),
                 i64(c, groups / factor));
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *converter) {
  (void)name;
  Converter *v = converter;
  if (is_offloaded(func)) return func;
  v->stages = find_stages_of_constants(m, &v->written, func);
  return rewrite_function(m, func, convert, v);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Ref name = pass_arg(c, args, "target");
  Converter v = {.isa = find_target(c, name == NONE ? "native" : str_of(name))->isa,
                 .written = find_written(mod_open(c, module))};
  return map_functions(c, module, convert_function, &v);
}

const Pass winograd_pass = {"Winograd", "target: str = None",
                            "Computes channels-last 3 x 3 convolutions by Winograd's method", run};
