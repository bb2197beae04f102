// NarrowProducts, which `--precision fast` runs: large float32 products with constant weights are
// computed in int16, by relaxc.block_matmul. Results move by about what TF32 would move them.
#include "analysis/constants.h"
#include "passes/quantize/drift.h"
#include "target/dot.h"

enum {
  LONGEST_BLOCK = 512,  // longer ones would be less accurate, and shorter ones slower
  // Below these, rounding the data and scaling the sums cost what the products save.
  FEWEST_TERMS = 128,
  FEWEST_COLUMNS = 64,
};

typedef struct {
  bool print_drift;
  Map written, stages;
} Narrower;

// Codes cannot hold NaN or infinity. `seen` holds the values that need no second look.
static bool comes_from_finite_numbers(const Builder *b, Ref e, Map *seen) {
  Ctx *c = b->c;
  e = value_of(b, e);
  if (map_get(seen, e)) return true;
  map_put(c, seen, e, e);
  EACH (part, e->kind == K_CONST ? NONE : e)
    if (e->kind != K_VAR && !has_trait(part, TYPE) && !comes_from_finite_numbers(b, part, seen))
      return false;
  if (e->kind != K_CONST || !is_float(dtype_of(e))) return true;
  const int64_t count = element_count(c, dims_of(e));
  for (int64_t at = 0; at < count; at++) {
    float x = 0;
    if (dtype_of(e) == F32)
      memcpy(&x, e->bytes->data + at * sizeof x, sizeof x);
    else
      x = (float)constant_element(c, e, at)->f;
    if (!isfinite(x)) return false;
  }
  return true;
}

// The data of a convolution that is a matrix product over its last axis; NULL for any other.
static Ref pointwise_data(Builder *b, Ref conv) {
  Ctx *c = b->c;
  Ref x = operand(conv, 0), layout = str(c, "NHWC"), strides = call_arg(c, conv, "strides");
  Ref out_layout = call_arg(c, conv, "out_layout");
  if (call_arg(c, conv, "data_layout") != layout || (out_layout != NONE && out_layout != layout) ||
      call_arg(c, conv, "kernel_layout") != str(c, "HWIO") ||
      !is_int(call_arg(c, conv, "groups"), 1) ||
      list_slice(c, dims_of(operand(conv, 1)), 0, 2) != INTS(c, 1, 1) ||
      call_arg(c, conv, "padding") != INTS(c, 0, 0, 0, 0))
    return NULL;
  if (strides == INTS(c, 1, 1)) return x;
  return OP(b, "strided_slice", x, INTS(c, 1, 2), INTS(c, 0, 0), list_slice(c, dims_of(x), 1, 3),
            strides);
}

// Right, to int16's accuracy, for float32 operands and finite weights that are known ahead.
static Ref narrow(Builder *b, Ref binding, Ref value, void *narrower) {
  Ctx *c = b->c;
  const Narrower *z = narrower;
  const bool convolves = is_call(value, "nn.conv2d");
  if (!convolves && !is_call(value, "matmul")) return value;
  Ref x = operand(value, 0), w = operand(value, 1), dims = dims_of(w);
  if (!is_static(dims) || dims->n != (convolves ? 4 : 2) || !dims_of(x) || dtype_of(x) != F32 ||
      dtype_of(w) != F32 || dtype_of(bound_var(binding)) != F32 ||
      !is_known_ahead(&z->stages, operand(bound_value(binding), 1)) ||
      is_known_ahead(&z->stages, operand(bound_value(binding), 0)))
    return value;
  Ref matrix = list_slice(c, dims, dims->n - 2, dims->n);
  const int64_t terms = matrix->kid[0]->i, blocks = (terms + LONGEST_BLOCK - 1) / LONGEST_BLOCK;
  if (terms < FEWEST_TERMS || matrix->kid[1]->i < FEWEST_COLUMNS ||
      last_of(dims_of(x)) != matrix->kid[0] || !comes_from_finite_numbers(b, w, &(Map){0}) ||
      (convolves && !(x = pointwise_data(b, value))))
    return value;
  Ref size = i64(c, (terms + 2 * blocks - 1) / (2 * blocks) * 2);  // equal blocks, of whole pairs
  Ref pair = OP(b, "relaxc.int16_blocks", convolves ? OP(b, "reshape", w, matrix) : w, size);
  Ref codes = emit_item(b, pair, 0), scales = emit_item(b, pair, 1);
  Ref rounded = CALL_OP(c, "relaxc.block_matmul", x, codes, scales, NONE, size, i64(c, 16),
                        dtype_node(c, I16));
  return z->print_drift ? emit_with_drift(b, value, rounded) : rounded;
}

static Ref narrow_function(Mod *m, Ref name, Ref func, void *narrower) {
  (void)name;
  if (is_region(func)) return func;
  Narrower *z = narrower;
  z->stages = find_stages(m, &z->written, with_attr(m->c, func, "num_input", NULL));
  return rewrite_function(m, func, narrow, z);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  const Target *target = find_target(c, str_of(pass_arg(c, args, "target")));
  if (target->device || !has_dot(target->isa, I16, I16)) return module;
  Narrower z = {pass_arg(c, args, "print_drift")->i, .written = find_written(mod_open(c, module))};
  return map_functions(c, module, narrow_function, &z);
}

const Pass narrow_products_pass = {
    "NarrowProducts", "target: str = 'native', print_drift: bool = False",
    "Computes large float32 products with constant weights in int16", run};
