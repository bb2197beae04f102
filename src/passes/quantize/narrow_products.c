// NarrowProducts, which `--precision fast` runs: large float32 products with constant weights are
// computed in int16, by relaxc.block_matmul. Results move by about what TF32 would move them.
#include "analysis/constants.h"
#include "ops/winograd.h"
#include "passes/quantize/drift.h"
#include "target/dot.h"

enum {
  LONGEST_BLOCK = 512,  // longer ones would be less accurate, and shorter ones slower
  // Below these, rounding the data and scaling the sums cost what the products save.
  FEWEST_TERMS = 64,
  FEWEST_COLUMNS = 64,
  MOST_PIXELS = 256,  // in so few, Winograd's method waits for its larger weights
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

// Whether it is channels-last and ungrouped, and Winograd's method would not save more.
static bool suits_convolution(Ctx *c, Ref conv, Ref result_dims) {
  const int space = result_dims->n - 2;
  const char *letters = &"DHW"[3 - space];
  Ref layout = str(c, format(c, "N%sC", letters)), out_layout = call_arg(c, conv, "out_layout");
  if (call_arg(c, conv, "data_layout") != layout || (out_layout != NONE && out_layout != layout) ||
      call_arg(c, conv, "kernel_layout") != str(c, format(c, "%sIO", letters)) ||
      !is_int(call_arg(c, conv, "groups"), 1))
    return false;
  Ref ones = INTS(c, 1, 1), batch = result_dims->kid[0];
  if (list_slice(c, dims_of(operand(conv, 1)), 0, space) != INTS(c, WINOGRAD_TAPS, WINOGRAD_TAPS) ||
      call_arg(c, conv, "strides") != ones || call_arg(c, conv, "dilation") != ones)
    return true;
  Ref pixels = product(c, list_slice(c, result_dims, batch->kind != K_INT, space + 1));
  return pixels->kind == K_INT && pixels->i <= MOST_PIXELS;
}

// Right, to int16's accuracy, for float32 operands and finite weights that are known ahead.
static Ref narrow(Builder *b, Ref binding, Ref value, void *narrower) {
  Ctx *c = b->c;
  const Narrower *z = narrower;
  if (!op_of(value) || !word_in("matmul nn.conv1d nn.conv2d nn.conv3d", op_of(value)->name))
    return value;
  const bool convolves = !is_call(value, "matmul");
  Ref x = operand(value, 0), w = operand(value, 1), dims = dims_of(w);
  Ref result = infer(b->mod, value);
  if (!is_static(dims) || (!convolves && dims->n != 2) || !dims_of(x) || !dims_of(result) ||
      dtype_of(x) != F32 || dtype_of(w) != F32 || dtype_of(result) != F32 ||
      !is_known_ahead(&z->stages, operand(bound_value(binding), 1)) ||
      is_known_ahead(&z->stages, operand(bound_value(binding), 0)) ||
      (convolves && !suits_convolution(c, value, dims_of(result))))
    return value;
  // Equal blocks, of whole pairs. None may span two taps, which lie apart in the data.
  Ref inputs = dims->kid[dims->n - 2], terms = product(c, list_drop(c, dims, dims->n - 1));
  if (inputs->i < FEWEST_TERMS || last_of(dims)->i < FEWEST_COLUMNS ||
      last_of(dims_of(x)) != inputs)
    return value;
  const int64_t blocks = (inputs->i + LONGEST_BLOCK - 1) / LONGEST_BLOCK;
  Ref size = i64(c, (inputs->i + 2 * blocks - 1) / (2 * blocks) * 2);
  if ((terms != inputs && inputs->i % size->i) || !comes_from_finite_numbers(b, w, &(Map){0}))
    return value;
  if (convolves) {
    x = OP(b, "relaxc.windows", x, list_slice(c, dims, 0, dims->n - 2),
           call_arg(c, value, "strides"), call_arg(c, value, "padding"),
           call_arg(c, value, "dilation"));
    w = OP(b, "reshape", w, LIST(c, terms, last_of(dims)));
  }
  Ref pair = OP(b, "relaxc.int16_blocks", w, size);
  Ref codes = emit_item(b, pair, 0), scales = emit_item(b, pair, 1);
  Ref rounded = CALL_OP(c, "relaxc.block_matmul", x, codes, scales, NONE, size, i64(c, 16),
                        dtype_node(c, I16), i64(c, dims->n - 1));
  return z->print_drift ? emit_with_drift(b, value, rounded) : rounded;
}

static Ref narrow_function(Mod *m, Ref name, Ref func, void *narrower) {
  (void)name;
  if (is_region(func)) return func;
  Narrower *z = narrower;
  z->stages = find_stages_of_constants(m, &z->written, func);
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
