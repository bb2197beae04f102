// Small tensors carry their elements as scalar expressions, so that the arithmetic that ONNX does
// on shapes happens here, and leaves symbolic dimensions in place of operators.
#include <math.h>

#include "import/onnx/import.h"

// Enough for any shape or padding, but not for weights.
enum { MAX_KNOWN_INTEGERS = 2 * MAX_RANK, MAX_KNOWN_FLOATS = 8, MAX_DIM_HEIGHT = 12 };
// Integers read from data are clamped to this, so that sums of a few cannot overflow.
#define HUGE_INTEGER (INT64_C(1) << 60)

static bool may_be_known(DType dtype, Ref dims) {
  if (!is_static(dims)) return false;
  const int limit = is_float(dtype) ? MAX_KNOWN_FLOATS : MAX_KNOWN_INTEGERS;
  int64_t count = 1;
  EACH (dim, dims) {
    if (dim->i > limit || (count *= dim->i) > limit) return false;
  }
  return dtype == I64 || dtype == I32 || dtype == BOOL || dtype == F32 || dtype == F64;
}

static Ref use_name(Ctx *c, Ref e, void *known) {
  (void)c;
  Ref name = e->kind != K_SYM && is_number(e) ? map_get(known, e) : NULL;
  return name ? name->kid[0] : e;
}

// With the symbols of name_dims() put in, a size that the graph computes by itself agrees with the
// same size in a tensor's dimensions.
Ref with_names(Importer *im, Ref e) {
  return e->flags & HAS_VAR ? rewrite(im->c, e, use_name, &im->known) : e;
}

// Integers of any width are held as int64. A symbolic one is a size, and is taken to fit.
static Ref as_element(Ctx *c, DType dtype, Ref value) {
  if (!is_integer(dtype)) return cast(c, dtype, value);
  if (value->kind == K_CAST && value->dtype != F32 && value->kid[CAST_VALUE]->dtype == I64)
    return value->kid[CAST_VALUE];
  return cast(c, I64, is_literal(value) ? cast(c, dtype, value) : value);
}

static Ref elements_of_constant(Ctx *c, Ref tensor) {
  Refs elements = {0};
  const int64_t count = element_count(c, dims_of(tensor));
  for (int64_t i = 0; i < count; i++)
    PUSH(c, &elements, as_element(c, dtype_of(tensor), constant_element(c, tensor, i)));
  return list_of(c, &elements);
}

Ref known_elements(Importer *im, Ref tensor) {
  if (tensor->kind != K_CONST) return map_get(&im->known, tensor);
  if (!may_be_known(dtype_of(tensor), dims_of(tensor))) return NULL;
  return elements_of_constant(im->c, tensor);
}

// The binding is emitted at once, and dropped at the end if only the importer needed the elements.
Ref tensor_of(Importer *im, DType dtype, Ref dims, Ref elements) {
  Ctx *c = im->c;
  Refs known = {0}, typed = {0};
  bool literal = true;
  EACH (element, elements) {
    if (!is_number(element)) fail(c, "expected a number, not %s", show(c, element));
    Ref value = simplify_dim(c, as_element(c, dtype, element));
    literal &= is_literal(value);
    PUSH(c, &known, value);
    PUSH(c, &typed, cast(c, dtype, value));
  }
  if (literal) return constant_of(c, dtype, dims, list_of(c, &typed));
  Ref tensor = OP(im->b, "relaxc.tensor_of", tuple(c, known.n, known.at), shape_value(c, dims),
                  dtype_node(c, dtype));
  if (may_be_known(dtype, dims)) map_put(c, &im->known, tensor, list_of(c, &known));
  return tensor;
}

// ---- Folding. Each rule gives the element at the indices `at`, or NULL. ----

typedef struct {
  Ctx *c;
  Importer *im;
  Ref call, dims;
  const char *formula;
} Folding;

static int64_t position_in(Ctx *c, Ref dims, Ref at) { return ravel(c, dims, at)->i; }

static Ref element_at(const Folding *f, Ref tensor, Ref at) {
  EACH (index, at)
    if (index->kind != K_INT || index->i < 0 || index->i >= dims_of(tensor)->kid[index_at]->i)
      return NULL;
  return known_elements(f->im, tensor)->kid[position_in(f->c, dims_of(tensor), at)];
}

static Ref broadcast_element(const Folding *f, Ref tensor, Ref at) {
  at = list_slice(f->c, at, at->n - rank_of(tensor), at->n);
  EACH (dim, dims_of(tensor))
    if (is_int(dim, 1)) at = with_kid(f->c, at, dim_at, i64(f->c, 0));
  return element_at(f, tensor, at);
}

static int axis_operand(const Folding *f, int at, int rank) {
  return (int)checked_axis(f->im, operand(f->call, at), rank)->i;
}

static Ref fold_formula(const Folding *f, Ref at) {
  Refs operands = {0};
  EACH (value, f->call->kid[CALL_ARGS])
    if (is_tensor_value(value)) PUSH(f->c, &operands, broadcast_element(f, value, at));
  Ref result = formula(f->c, f->formula, NULL, operands.n, operands.at);
  const Verdict verdict = is_bool(result->dtype) ? dims_hold(f->c, result) : MAYBE;
  return verdict == MAYBE ? result : boolean(f->c, verdict == YES);
}

static Ref fold_divide(const Folding *f, Ref at) {
  Ctx *c = f->c;
  Ref a = broadcast_element(f, operand(f->call, 0), at);
  Ref b = broadcast_element(f, operand(f->call, 1), at);
  if (a->dtype != I64) return arith(c, K_DIV, a, b);
  Ref exact = is_literal(a) || is_int(b, 0) ? NULL : divide_exactly(c, a, b);
  if (exact) return exact;
  const bool natural = dims_hold(c, EXPR(c, "$0 >= 0 and $1 >= 0", a, b)) == YES;
  return arith(c, natural ? K_FLOORDIV : K_DIV, a, b);
}

// Exporters round sizes through floats; one that is an integer already stays so.
static Ref fold_math(const Folding *f, Ref at) {
  Ref x = broadcast_element(f, operand(f->call, 0), at);
  const bool root = is_call(f->call, "sqrt");
  if (!is_float(x->dtype)) return NULL;
  if (!root && x->kind == K_CAST && x->kid[CAST_VALUE]->dtype == I64) return x;
  if (x->kind != K_FLOAT) return fold_formula(f, at);
  return float_of(f->c, x->dtype, (root ? sqrt : is_call(f->call, "floor") ? floor : ceil)(x->f));
}

static Ref fold_cast(const Folding *f, Ref at) {
  Ref x = element_at(f, operand(f->call, 0), at);
  const bool round_trip = x->kind == K_CAST && x->kid[CAST_VALUE]->dtype == I64;
  return round_trip && is_integer(operand(f->call, 1)->dtype) ? x->kid[CAST_VALUE] : x;
}

static Ref fold_reshape(const Folding *f, Ref at) {
  return known_elements(f->im, operand(f->call, 0))->kid[position_in(f->c, f->dims, at)];
}

static Ref fold_permute(const Folding *f, Ref at) {
  Ref source = at;
  if (operand(f->call, 1) == NONE) return NULL;
  EACH (axis, operand(f->call, 1))
    source = with_kid(f->c, source, (int)checked_axis(f->im, axis, at->n)->i, at->kid[axis_at]);
  return element_at(f, operand(f->call, 0), source);
}

static Ref fold_concat(const Folding *f, Ref at) {
  const int axis = axis_operand(f, 1, at->n);
  int64_t index = at->kid[axis]->i;
  EACH (part, operand(f->call, 0)) {
    const int64_t length = dims_of(part)->kid[axis]->i;
    if (index < length) return element_at(f, part, with_kid(f->c, at, axis, i64(f->c, index)));
    index -= length;
  }
  return NULL;
}

static Ref fold_take(const Folding *f, Ref at) {
  Ctx *c = f->c;
  Ref x = operand(f->call, 0), indices = operand(f->call, 1);
  const int axis = axis_operand(f, 2, rank_of(x)), end = axis + rank_of(indices);
  Ref index = element_at(f, indices, list_slice(c, at, axis, end));
  if (index->kind == K_INT && index->i < 0) index = add(c, index, dims_of(x)->kid[axis]);
  Ref others = list_join(c, list_slice(c, at, 0, axis), list_slice(c, at, end, at->n));
  return element_at(f, x, list_insert(c, others, axis, index));
}

// The importer's slices have their bounds in range.
static Ref fold_slice(const Folding *f, Ref at) {
  Ref begin = call_arg(f->c, f->call, "begin"), strides = call_arg(f->c, f->call, "strides");
  EACH (axis, call_arg(f->c, f->call, "axes")) {
    Ref step = mul(f->c, at->kid[axis->i], strides->kid[axis_at]);
    at = with_kid(f->c, at, (int)axis->i, add(f->c, begin->kid[axis_at], step));
  }
  return element_at(f, operand(f->call, 0), at);
}

static Ref fold_arange(const Folding *f, Ref at) {
  return add(f->c, operand(f->call, 0), mul(f->c, at->kid[0], operand(f->call, 2)));
}

static Ref fold_reduction(const Folding *f, Ref at) {
  (void)at;
  const bool multiplies = is_call(f->call, "prod");
  const bool picks = !multiplies && !is_call(f->call, "sum");  // and so does not round
  Ref total = picks ? NULL : i64(f->c, multiplies);
  if (element_count(f->c, f->dims) != 1) return NULL;
  EACH (x, known_elements(f->im, operand(f->call, 0))) {
    if (x->dtype != I64 && !(picks && is_float(x->dtype))) return NULL;
    total = total ? simplify_dim(f->c, formula(f->c, f->formula, NULL, REFS(total, x))) : x;
  }
  return total;
}

static const struct {
  const char *name;
  Ref (*rule)(const Folding *, Ref at);
  const char *formula;
} foldings[] = {
    {"add", fold_formula, "$0 + $1"},
    {"subtract", fold_formula, "$0 - $1"},
    {"multiply", fold_formula, "$0 * $1"},
    {"divide", fold_divide, NULL},
    {"floor_divide", fold_formula, "$0 // $1"},
    {"floor_mod", fold_formula, "$0 % $1"},
    {"minimum", fold_formula, "min($0, $1)"},
    {"maximum", fold_formula, "max($0, $1)"},
    {"negative", fold_formula, "-$0"},
    {"abs", fold_formula, "abs($0)"},
    {"equal", fold_formula, "$0 == $1"},
    {"not_equal", fold_formula, "$0 != $1"},
    {"less", fold_formula, "$0 < $1"},
    {"less_equal", fold_formula, "$0 <= $1"},
    {"greater", fold_formula, "$0 > $1"},
    {"greater_equal", fold_formula, "$0 >= $1"},
    {"logical_and", fold_formula, "$0 and $1"},
    {"logical_or", fold_formula, "$0 or $1"},
    {"logical_not", fold_formula, "not $0"},
    {"where", fold_formula, "select($0, $1, $2)"},
    {"broadcast_to", fold_formula, "$0"},
    {"full", fold_formula, "$0"},
    {"floor", fold_math, "floor($0)"},
    {"ceil", fold_math, "ceil($0)"},
    {"sqrt", fold_math, "sqrt($0)"},
    {"astype", fold_cast, NULL},
    {"reshape", fold_reshape, NULL},
    {"expand_dims", fold_reshape, NULL},
    {"squeeze", fold_reshape, NULL},
    {"permute_dims", fold_permute, NULL},
    {"concat", fold_concat, NULL},
    {"take", fold_take, NULL},
    {"strided_slice", fold_slice, NULL},
    {"arange", fold_arange, NULL},
    {"sum", fold_reduction, "$0 + $1"},
    {"prod", fold_reduction, "$0 * $1"},
    {"min", fold_reduction, "min($0, $1)"},
    {"max", fold_reduction, "max($0, $1)"},
};

static bool all_known(Importer *im, Ref values) {
  EACH (value, values) {
    if (value->kind == K_TUPLE && !all_known(im, value)) return false;
    if ((value->kind == K_VAR || value->kind == K_CONST) && !known_elements(im, value))
      return false;
  }
  return true;
}

Ref fold_call(Importer *im, Ref call) {
  Ctx *c = im->c;
  int row = 0;
  while (row < COUNT(foldings) && !is_call(call, foldings[row].name)) row++;
  if (row == COUNT(foldings) || !all_known(im, call->kid[CALL_ARGS])) return NULL;
  Ref type = infer(im->b->mod, call);
  if (!may_be_known(dtype_of(type), dims_of(type))) return NULL;
  const Folding f = {c, im, call, dims_of(type), foldings[row].formula};
  Refs elements = {0};
  for (int64_t i = 0; i < element_count(c, f.dims); i++) {
    Ref element = foldings[row].rule(&f, unravel(c, f.dims, i64(c, i)));
    if (!element || element->height > 4 * MAX_DIM_HEIGHT) return NULL;
    PUSH(c, &elements, element);
  }
  return tensor_of(im, dtype_of(type), f.dims, list_of(c, &elements));
}

// ---- Between data and dimensions. ----

static Ref new_sizes(Importer *im, Ref shape, int count) {
  Refs sizes = {0};
  for (int i = 0; i < count; i++) PUSH(im->c, &sizes, new_sym(im->c, "size", I64));
  Ref dims = list_of(im->c, &sizes);
  emit(im->b, match_cast(im->c, shape, shape_type(im->c, dims)), NULL);
  return dims;
}

// A symbol is never negative, so each integer is the difference of two.
static Ref read_integers(Importer *im, Ref tensor, int count) {
  Ctx *c = im->c;
  if (!count) return empty_list(c);
  Ref key = LIST(c, tensor, i64(c, count));
  if (map_get(&im->known, key)) return map_get(&im->known, key);
  Ref zero = i64(c, 0), flat = APPLY(im, "reshape", tensor, INTS(c, count));
  flat = APPLY(im, "astype", flat, dtype_node(c, I64));
  flat = APPLY(im, "maximum", flat, i64(c, -HUGE_INTEGER));
  flat = APPLY(im, "minimum", flat, i64(c, HUGE_INTEGER));
  Ref above = new_sizes(im, APPLY(im, "tensor_to_shape", APPLY(im, "maximum", flat, zero)), count);
  flat = APPLY(im, "negative", flat);
  Ref below = new_sizes(im, APPLY(im, "tensor_to_shape", APPLY(im, "maximum", flat, zero)), count);
  EACH (size, above) map_put(c, &im->data_symbols, size, size);
  Refs integers = {0};
  EACH (size, above) PUSH(c, &integers, sub(c, size, below->kid[size_at]));
  return map_put(c, &im->known, key, list_of(c, &integers));
}

static int decide_length(Importer *im, Ref length) {
  for (int n = 0; n <= MAX_OPEN_RANK; n++)
    if (decide(im, arith(im->c, K_EQ, length, i64(im->c, n)))) return n;
  fail(im->c,
       "a list of over %d sizes or axes must have a length that is known before the model runs; "
       "fix it with --shape or --dim",
       MAX_OPEN_RANK);
}

Ref integers_of(Importer *im, Ref value) {
  Ctx *c = im->c;
  if (is_number(value)) value = LIST(c, value);
  if (value->kind == K_LIST) {
    EACH (x, value)
      if (!is_number(x) || x->dtype != I64) fail(c, "expected integers, not %s", show(c, value));
    return value;
  }
  Ref dims = dims_of(shaped_tensor(im, value, "a list of integers"));
  if (!is_integer(dtype_of(value)))
    fail(c, "expected a tensor of integers, not of %s", dtype_name(c, dtype_of(value)));
  if (value->kind == K_CONST && element_count(c, dims) <= UINT16_MAX)
    return elements_of_constant(c, value);
  if (known_elements(im, value)) return with_names(im, known_elements(im, value));
  if (!is_static(dims)) return read_integers(im, value, decide_length(im, product(c, dims)));
  if (element_count(c, dims) > MAX_RANK)
    fail(c, "a list of sizes or axes has the shape %s, which is too long", show(c, dims));
  return read_integers(im, value, (int)element_count(c, dims));
}

bool depends_on_data(Importer *im, Ref e) {
  EACH (var, used_vars(im->c, e))
    if (map_get(&im->data_symbols, var)) return true;
  return false;
}

static bool is_intricate(Importer *im, Ref dim) {
  Ctx *c = im->c;
  return depends_on_data(im, dim) || dim->height > MAX_DIM_HEIGHT ||
         find_all(c, dim, K_FLOORMOD)->n || find_all(c, dim, K_SELECT)->n ||
         find_all(c, dim, K_CAST)->n;
}

Ref name_dims(Importer *im, Ref dims) {
  Ctx *c = im->c;
  dims = with_names(im, dims);
  EACH (dim, dims) {
    if (!is_intricate(im, dim)) continue;
    // One symbol per expression, so that equal dimensions stay equal.
    Ref size = map_get(&im->known, dim);
    if (!size) size = map_put(c, &im->known, dim, new_sizes(im, shape_value(c, LIST(c, dim)), 1));
    dims = with_kid(c, dims, dim_at, size->kid[0]);
  }
  return dims;
}
