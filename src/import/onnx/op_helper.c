// The helpers that definitions of every family use.
#include <math.h>

#include "import/onnx/import.h"

static Ref helper_len(Use *u) { return i64(u->c, given_list(u, "items")->n); }

static Ref helper_range(Use *u) {
  const bool from_zero = given(u, "end") == NONE;
  const int64_t first = from_zero ? 0 : given_int(u, "first");
  const int64_t end = given_int(u, from_zero ? "first" : "end");
  if (first < 0 || end > UINT16_MAX) fail(u->c, "a count or an axis is out of range");
  Refs items = {0};
  for (int64_t i = first; i < end; i++) PUSH(u->c, &items, i64(u->c, i));
  return list_of(u->c, &items);
}

static Ref helper_check(Use *u) {
  demand(u->im, as_condition(u->c, given(u, "condition")), given_string(u, "message"));
  return NONE;
}

static Ref helper_warn(Use *u) {
  warn(u->c, "%s", given_string(u, "message"));
  return NONE;
}

// The position of an attribute's value among the `choices`.
static Ref helper_choice(Use *u) {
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

static Ref helper_least(Use *u) {
  return simplify_dim(u->c, min_of(u->c, given_number(u, "a"), given_number(u, "b")));
}

static Ref helper_most(Use *u) {
  return simplify_dim(u->c, max_of(u->c, given_number(u, "a"), given_number(u, "b")));
}

static Ref helper_root(Use *u) {
  Ref x = cast(u->c, F64, given_number(u, "x"));
  return x->kind == K_FLOAT ? f64(u->c, sqrt(x->f)) : INTRIN(u->c, I_SQRT, x);
}

static Ref helper_surely(Use *u) {
  return boolean(u->c, is_int(as_condition(u->c, given(u, "condition")), 1));
}

// Whether a condition holds if the tensor `x` is not empty or, without one, if no size is 0.
static Ref helper_likely(Use *u) {
  Ctx *c = u->c;
  Facts facts = {.sizes = true};
  Ref cond = as_condition(c, given(u, "condition"));
  EACH (size, given(u, "x") == NONE ? used_vars(c, cond) : dims_of(given_tensor(u, "x")))
    if (size->kind == K_SYM && !map_get(&u->im->data_symbols, size))
      assume_bounds(c, &facts, size, i64(c, 1), NULL);
  return boolean(c, prove(c, &facts, cond));
}

// Whether a number, or every one in a list, is known before the model runs.
static Ref helper_fixed(Use *u) {
  Ref value = given(u, "value");
  bool fixed = true;
  EACH (x, value->kind == K_LIST ? value : LIST(u->c, value)) fixed &= is_literal(x);
  return boolean(u->c, fixed);
}

static Ref widened(Ctx *c, Ref literal) {
  return cast(c, is_float(literal->dtype) ? F64 : I64, literal);
}

// The number in a constant of one element. Anything else comes back as it is.
static Ref helper_plain(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  if (x->kind != K_CONST || element_count(c, dims_of(x)) != 1 || dtype_of(x) == U64) return x;
  return widened(c, constant_element(c, x, 0));
}

// The numbers in a short constant; None for anything else.
static Ref helper_numbers(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  if (x->kind != K_CONST || element_count(c, dims_of(x)) > 2L * MAX_RANK) return NONE;
  Refs numbers = {0};
  for (int64_t i = 0; i < element_count(c, dims_of(x)); i++)
    PUSH(c, &numbers, widened(c, constant_element(c, x, i)));
  return list_of(c, &numbers);
}

static Ref helper_is_zero(Use *u) {
  Ref x = given(u, "x");
  bool zero = x->kind == K_CONST;
  for (size_t i = 0; zero && i < x->bytes->size; i++) zero = !x->bytes->data[i];
  return boolean(u->c, zero);
}

// The integer that a number equals, or None.
static Ref helper_whole(Use *u) {
  Ref x = given(u, "x");
  if (x->kind != K_FLOAT) return x->kind == K_INT ? x : NONE;
  return fabs(x->f) < INT32_MAX && x->f == floor(x->f) ? i64(u->c, (int64_t)x->f) : NONE;
}

static Ref helper_integers(Use *u) {
  return given(u, "x") == NONE ? NONE : integers_of(u->im, given(u, "x"));
}

static Ref helper_axes(Use *u) {
  const int rank = (int)MIN(given_int(u, "rank"), UINT16_MAX);
  Refs axes = {0};
  if (rank > MAX_RANK) fail(u->c, "a tensor would have more than %d dimensions", MAX_RANK);
  EACH (value, integers_of(u->im, given(u, "axes"))) {
    Ref axis = checked_axis(u->im, value, rank);
    for (int i = 0; i < axes.n; i++)
      demand(u->im, arith(u->c, K_NE, axis, axes.at[i]), "an axis is given twice");
    PUSH(u->c, &axes, axis);
  }
  return list_of(u->c, &axes);
}

static Ref helper_named(Use *u) { return name_dims(u->im, integers_of(u->im, given(u, "dims"))); }

static Ref helper_broadcast_dim(Use *u) {
  return broadcast_dim(u->c, given_number(u, "a"), given_number(u, "b"));
}

// ---- Element types. ----

static DType given_dtype(const Use *u, const char *name) {
  Ref value = given(u, name);
  if (value->kind == K_DTYPE) return value->dtype;
  return is_tensor_value(value) ? dtype_of(value) : onnx_dtype(u->c, given_int(u, name));
}

static Ref helper_type(Use *u) { return dtype_node(u->c, given_dtype(u, "x")); }
static Ref helper_is_float(Use *u) { return boolean(u->c, is_float(given_dtype(u, "x"))); }
static Ref helper_is_signed(Use *u) { return boolean(u->c, is_signed(given_dtype(u, "x"))); }
static Ref helper_bits(Use *u) { return i64(u->c, dtype_bits(given_dtype(u, "x"))); }
static Ref helper_is_tensor(Use *u) { return boolean(u->c, is_tensor_value(given(u, "x"))); }

static Ref helper_lowest(Use *u) { return widened(u->c, lowest(u->c, given_dtype(u, "x"))); }
static Ref helper_highest(Use *u) { return widened(u->c, highest(u->c, given_dtype(u, "x"))); }

// The largest finite value of a float of at most 8 bits.
static Ref helper_largest(Use *u) {
  const DType dtype = given_dtype(u, "x");
  double largest = 0;
  for (uint32_t bits = 0; bits < 1U << MIN(dtype_bits(dtype), 8); bits++) {
    const double value = rt_widen(dtype_code(dtype), bits);
    if (isfinite(value)) largest = MAX(largest, value);
  }
  return f64(u->c, largest);
}

// A scalar from a number, or a vector from a list. A tensor is converted; zero points stay
// constant.
static Ref helper_tensor(Use *u) {
  Ctx *c = u->c;
  Ref x = given(u, "x");
  const DType dtype = given_dtype(u, "like");
  if (x == NONE) return x;
  if (x->kind == K_CONST && dtype == I32 && is_integer(dtype_of(x)) && rank_of(x) <= 1 &&
      element_count(c, dims_of(x)) <= UINT16_MAX)
    return tensor_of(u->im, dtype, dims_of(x), integers_of(u->im, x));
  if (is_tensor_value(x)) return EVALUATE(u, "astype(x, $0)", dtype_node(c, dtype));
  if (x->kind == K_LIST) return tensor_of(u->im, dtype, INTS(c, x->n), x);
  return tensor_of(u->im, dtype, empty_list(c), LIST(c, x));
}

static const OnnxOp rows[] = {
    {"len", 0, "items", .import = helper_len},
    {"range", 0, "first, end=None", .import = helper_range},
    {"check", 0, "condition=None, message", .import = helper_check},
    {"warn", 0, "message", .import = helper_warn},
    {"choice", 0, "value, *choices", .import = helper_choice},
    {"least", 0, "a, b", .import = helper_least},
    {"most", 0, "a, b", .import = helper_most},
    {"root", 0, "x", .import = helper_root},
    {"surely", 0, "condition=None", .import = helper_surely},
    {"likely", 0, "condition, x=None", .import = helper_likely},
    {"fixed", 0, "value=None", .import = helper_fixed},
    {"plain", 0, "x=None", .import = helper_plain},
    {"numbers", 0, "x=None", .import = helper_numbers},
    {"is_zero", 0, "x=None", .import = helper_is_zero},  // a constant, all through
    {"whole", 0, "x=None", .import = helper_whole},
    {"integers", 0, "x=None", .import = helper_integers},
    {"axes_of", 0, "axes, rank", .import = helper_axes},
    {"named", 0, "dims", .import = helper_named},
    {"broadcast_dim", 0, "a, b", .import = helper_broadcast_dim},
    {"type", 0, "x", .import = helper_type},  // of a tensor, or for one of ONNX's codes
    {"is_float", 0, "x", .import = helper_is_float},
    {"is_signed", 0, "x", .import = helper_is_signed},
    {"is_tensor", 0, "x=None", .import = helper_is_tensor},
    {"width", 0, "x", .import = helper_bits},
    {"lowest", 0, "x", .import = helper_lowest},
    {"highest", 0, "x", .import = helper_highest},
    {"largest", 0, "x", .import = helper_largest},
    {"tensor", 0, "x=None, like=7", .import = helper_tensor},

    {"integer", 0, "x",
     "values = integers(x); check(len(values) == 1, 'expected a single integer'); values[0]"},
    {"axis_of", 0, "axis, rank", "axes_of([integer(axis)], rank)[0]"},
    // A number, or a tensor without dimensions.
    {"scalar", 0, "x=None", "x = plain(x); reshape(x, []) if is_tensor(x) else x"},
    {"total", 0, "items", "fold(sum + x, sum=0, x=items)"},
    {"volume", 0, "items", "fold(product * x, product=1, x=items)"},
    {"two_to", 0, "n", "volume([2] * n)"},
    {"ceiling", 0, "a, b", "(a + b - 1) // b"},
    // The value for `key` in parallel lists. Here and below, positions may be symbolic.
    {"lookup", 0, "key, keys, values, otherwise=None",
     "fold(v if k == key else found, found=otherwise, k=keys, v=values)"},
    {"among", 0, "key, keys", "fold(found or k == key, found=False, k=keys)"},
    {"replaced", 0, "items, at, value=None",
     "each(value if i == at else x, x=items, i=range(len(items)))"},
    // Floats of 16 bits or fewer are widened for work of several steps.
    {"widen", 0, "x=None", "astype(x, float32) if x and is_float(x) and width(x) < 32 else x"},
    {"single", 0, "x=None", "tensor(x, float32)"},
    {"real", 0, "x", "widen(x) if is_float(x) else astype(x, float64)"},
    {"iota", 0, "n, like=7",
     "n = named([n])[0];"
     "tensor(arange(0, n, 1, int64) if surely(n >= 0) else relaxc.positions(n), like)"},
    // A vector that broadcasts along one axis.
    {"along", 0, "x=None, axis, rank",
     "x and reshape(x, replaced([1] * rank, axis, volume(x.shape)))"},
    {"moved", 0, "x, source, target",
     "source = axis_of(source, x.ndim); target = axis_of(target, x.ndim);"
     "rest = range(source) + range(source + 1, x.ndim);"
     "permute_dims(x, rest[:target] + [source] + rest[target:])"},
    {"transposed", 0, "x", "moved(x, -1, -2)"},
    {"turned", 0, "x, wanted", "transposed(x) if wanted and x.ndim > 1 else x"},
    // `length` elements from `first` on, all of which exist, unless this is in a loop of no steps.
    {"cut", 0, "x, axis, first, length, step=1",
     "axis = axis_of(axis, x.ndim); length = named([length])[0];"
     "x if surely(first == 0 and step == 1 and length == x.shape[axis]) else "
     "zeros(replaced(x.shape, axis, length), x.dtype) if surely(x.shape[axis] == 0) else "
     "strided_slice(x, [axis], [first], [first + length * step], [step], True) if fixed(step) else "
     "take(x, iota(length) * step + first, axis, 'raise')"},
    {"part", 0, "x, axis, at",
     "axis = axis_of(axis, x.ndim);"
     "reshape(cut(x, axis, at, 1), x.shape[:axis] + x.shape[axis + 1:])"},
    {"parts", 0, "x, axis, count",
     "size = x.shape[axis] // count; each(cut(x, axis, i * size, size), i=range(count))"},
    // The same elements as [before, along, after].
    {"around", 0, "x, axis",
     "at = range(x.ndim);"
     "reshape(x, [volume(each(d if i < axis else 1, d=x.shape, i=at)), "
     "    lookup(axis, at, x.shape, 1), volume(each(d if i > axis else 1, d=x.shape, i=at))])"},
    {"bounded", 0, "x, low=None, high=None",
     "x = x if low == None else maximum(x, low); x if high == None else minimum(x, high)"},
};
ONNX_FAMILY(helper, rows);
