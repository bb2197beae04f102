// The builtins that ../defs/builtins.py declares and describes.
#include <math.h>

#include "import/onnx/language/language.h"

static Ref builtin_len(Use *u) { return i64(u->c, given_list(u, "items")->n); }

static Ref builtin_range(Use *u) {
  const bool from_zero = given(u, "end") == NONE;
  const int64_t first = from_zero ? 0 : given_int(u, "first");
  const int64_t end = given_int(u, from_zero ? "first" : "end");
  if (first < 0 || end > UINT16_MAX) fail(u->c, "a count or an axis is out of range");
  Refs items = {0};
  for (int64_t i = first; i < end; i++) PUSH(u->c, &items, i64(u->c, i));
  return list_of(u->c, &items);
}

static Ref builtin_zip(Use *u) {
  Ctx *c = u->c;
  Ref lists = given(u, "lists"), first = lists->kid[0];
  EACH (items, lists)
    if (items->kind != K_LIST || items->n != first->n)
      fail_with_stack(u, format(c, "%s expected lists of one length, not %s and %s",
                                operator_name(u), show(c, first), show(c, items)));
  Refs rows = {0};
  for (int i = 0; i < first->n; i++) {
    Refs row = {0};
    EACH (items, lists) PUSH(c, &row, items->kid[i]);
    PUSH(c, &rows, list_of(c, &row));
  }
  return list_of(c, &rows);
}

static Ref builtin_record(Use *u) { return given(u, "fields"); }

static Ref builtin_operator_named(Use *u) {
  const char *name = given_string(u, "name");
  const Definition *op = find_definition(u->im, str(u->c, name), LATEST_OPSET);
  if (!op || !op->since) fail(u->c, "there is no operator '%s'", name);
  return function_value(u->im, (Callee){.definition = op});
}

static Ref builtin_option_index(Use *u) {
  Ref value = given(u, "value"), choices = given_list(u, "choices");
  if (list_find(choices, value) < 0)
    fail(u->c, "expected one of %s, not %s", show(u->c, choices), show(u->c, value));
  return i64(u->c, list_find(choices, value));
}

static Ref given_number(const Use *u, const char *name) {
  Ref value = given(u, name);
  if (!is_number(value)) fail(u->c, "expected a number, not %s", show(u->c, value));
  return value;
}

static Ref builtin_min(Use *u) {
  return simplify_dim(u->c, min_of(u->c, given_number(u, "a"), given_number(u, "b")));
}

static Ref builtin_max(Use *u) {
  return simplify_dim(u->c, max_of(u->c, given_number(u, "a"), given_number(u, "b")));
}

static Ref builtin_sqrt(Use *u) {
  Ref x = cast(u->c, F64, given_number(u, "x"));
  return x->kind == K_FLOAT ? f64(u->c, sqrt(x->f)) : INTRIN(u->c, I_SQRT, x);
}

static Ref builtin_provably(Use *u) {
  return boolean(u->c, is_int(as_condition(u->c, given(u, "condition")), 1));
}

static Ref builtin_provably_unless_empty(Use *u) {
  Ctx *c = u->c;
  Facts facts = {.sizes = true};
  Ref cond = as_condition(c, given(u, "condition"));
  EACH (size, given(u, "x") == NONE ? used_vars(c, cond) : dims_of(given_tensor(u, "x")))
    if (size->kind == K_SYM && !map_get(&u->im->data_symbols, size))
      assume_bounds(c, &facts, size, i64(c, 1), NULL);
  return boolean(c, prove(c, &facts, cond));
}

static Ref builtin_is_static(Use *u) {
  Ref value = given(u, "value");
  bool fixed = true;
  EACH (x, value->kind == K_LIST ? value : LIST(u->c, value)) fixed &= is_literal(x);
  return boolean(u->c, fixed);
}

static Ref builtin_is_input_size(Use *u) {
  return boolean(u->c, map_get(&u->im->input_sizes, given(u, "dim")) != NULL);
}

static Ref builtin_symbols_in(Use *u) { return used_vars(u->c, given(u, "value")); }

static Ref widened(Ctx *c, Ref literal) {
  return cast(c, is_float(literal->dtype) ? F64 : I64, literal);
}

static Ref builtin_number_if_constant(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  if (x->kind != K_CONST || element_count(c, dims_of(x)) != 1 || dtype_of(x) == U64) return x;
  return widened(c, constant_element(c, x, 0));
}

static Ref builtin_constant_numbers(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  if (x->kind != K_CONST || element_count(c, dims_of(x)) > 2L * MAX_RANK) return NONE;
  Refs numbers = {0};
  for (int64_t i = 0; i < element_count(c, dims_of(x)); i++)
    PUSH(c, &numbers, widened(c, constant_element(c, x, i)));
  return list_of(c, &numbers);
}

static Ref builtin_exact_integer(Use *u) {
  Ref x = given(u, "x");
  if (x->kind != K_FLOAT) return x->kind == K_INT ? x : NONE;
  return fabs(x->f) < INT32_MAX && x->f == floor(x->f) ? i64(u->c, (int64_t)x->f) : NONE;
}

static Ref builtin_integers(Use *u) {
  return given(u, "x") == NONE ? NONE : integers_of(u->im, given(u, "x"));
}

static Ref builtin_axes_of(Use *u) {
  const int rank = (int)MIN(given_int(u, "rank"), UINT16_MAX);
  Refs axes = {0};
  if (rank > MAX_RANK) fail(u->c, "a tensor would have more than %d dimensions", MAX_RANK);
  EACH (value, integers_of(u->im, given(u, "axes"))) {
    if (value_at >= rank && value->kind != K_INT) fail(u->c, "there are more axes than dimensions");
    Ref axis = checked_axis(u->im, value, rank);
    for (int i = 0; i < axes.n; i++)
      demand(u->im, arith(u->c, K_NE, axis, axes.at[i]), "an axis is given twice");
    PUSH(u->c, &axes, axis);
  }
  return list_of(u->c, &axes);
}

static Ref builtin_as_dims(Use *u) {
  return name_dims(u->im, integers_of(u->im, given(u, "dims")));
}

static Ref builtin_broadcast_dim(Use *u) {
  return broadcast_dim(u->c, given_number(u, "a"), given_number(u, "b"));
}

// ---- Element types. ----

static DType given_dtype(const Use *u, const char *name) {
  Ref value = given(u, name);
  if (value->kind == K_DTYPE) return value->dtype;
  return is_tensor_value(value) ? dtype_of(value) : onnx_dtype(u->c, given_int(u, name));
}

static Ref builtin_dtype_of(Use *u) { return dtype_node(u->c, given_dtype(u, "x")); }
static Ref builtin_is_float(Use *u) { return boolean(u->c, is_float(given_dtype(u, "x"))); }
static Ref builtin_bit_width(Use *u) { return i64(u->c, dtype_bits(given_dtype(u, "x"))); }
static Ref builtin_is_tensor(Use *u) { return boolean(u->c, is_tensor_value(given(u, "x"))); }

static Ref builtin_lowest(Use *u) { return widened(u->c, lowest(u->c, given_dtype(u, "x"))); }
static Ref builtin_highest(Use *u) { return widened(u->c, highest(u->c, given_dtype(u, "x"))); }

static Ref builtin_largest_finite(Use *u) {
  const DType dtype = given_dtype(u, "x");
  double largest = 0;
  for (uint32_t bits = 0; bits < 1U << MIN(dtype_bits(dtype), 8); bits++) {
    const double value = rt_widen(dtype_code(dtype), bits);
    if (isfinite(value)) largest = MAX(largest, value);
  }
  return f64(u->c, largest);
}

static Ref builtin_as_tensor(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  const DType dtype = given_dtype(u, "like");
  if (x == NONE) return x;
  if (x->kind == K_CONST && dtype == I32 && is_integer(dtype_of(x)) && rank_of(x) <= 1 &&
      element_count(c, dims_of(x)) <= UINT16_MAX)
    return tensor_of(u->im, dtype, dims_of(x), integers_of(u->im, x));
  if (is_tensor_value(x)) return APPLY(u->im, "astype", x, dtype_node(c, dtype));
  if (x->kind == K_LIST) return tensor_of(u->im, dtype, INTS(c, x->n), x);
  return tensor_of(u->im, dtype, empty_list(c), LIST(c, x));
}

static Ref builtin_rounded(Use *u) { return forget_unrounded(u->im, given(u, "x")); }

static Ref builtin_seed_bits(Use *u) {
  Ref seed = given(u, "seed");
  if (seed == NONE) return NONE;
  if (!is_literal(seed)) fail(u->c, "the seed must be a number");
  const double value = number_of(seed);
  return i64(u->c, (int64_t)(hash_bytes(0, &value, sizeof value) >> 2));
}

const Builtin onnx_builtins[] = {
    {"len", builtin_len},
    {"range", builtin_range},
    {"zip", builtin_zip},
    {"record", builtin_record},
    {"operator_named", builtin_operator_named},
    {"option_index", builtin_option_index},
    {"min", builtin_min},
    {"max", builtin_max},
    {"sqrt", builtin_sqrt},
    {"provably", builtin_provably},
    {"provably_unless_empty", builtin_provably_unless_empty},
    {"is_static", builtin_is_static},
    {"is_input_size", builtin_is_input_size},
    {"symbols_in", builtin_symbols_in},
    {"number_if_constant", builtin_number_if_constant},
    {"constant_numbers", builtin_constant_numbers},
    {"exact_integer", builtin_exact_integer},
    {"integers", builtin_integers},
    {"axes_of", builtin_axes_of},
    {"as_dims", builtin_as_dims},
    {"broadcast_dim", builtin_broadcast_dim},
    {"dtype_of", builtin_dtype_of},
    {"is_float", builtin_is_float},
    {"bit_width", builtin_bit_width},
    {"is_tensor", builtin_is_tensor},
    {"lowest", builtin_lowest},
    {"highest", builtin_highest},
    {"largest_finite", builtin_largest_finite},
    {"as_tensor", builtin_as_tensor},
    {"rounded", builtin_rounded},
    {"seed_bits", builtin_seed_bits},
    {NULL, NULL},
};
