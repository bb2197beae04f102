// Constants: from nested lists, and from the plainest of NumPy's constructors.
#include <math.h>

#include "script/read/reader.h"

static void flatten(Reader *r, Val v, const Refs *dims, int axis, Refs *literals) {
  spend(r, 1);
  if (axis < dims->n) {
    if (v->kind != V_SEQUENCE || v->n != dims->at[axis]->i)
      fail(r->c, "the rows of this constant differ in length");
    for (int i = 0; i < v->n; i++) flatten(r, v->items[i], dims, axis + 1, literals);
  } else if (v->kind <= V_NUMBER && is_literal(v->node)) {
    PUSH(r->c, literals, v->node);
  } else {
    PUSH(r->c, literals, f64(r->c, to_double(r, v)));
  }
}

static Ref from_literals(Reader *r, DType dtype, Ref dims, Refs *literals) {
  if (dtype_lanes(dtype) != 1 || dtype == HANDLE)
    fail(r->c, "a constant cannot be of type %s", dtype_name(r->c, dtype));
  for (int i = 0; i < literals->n; i++) {
    const Ref given = literals->at[i];
    literals->at[i] =
        is_float(dtype) ? float_of(r->c, dtype, number_of(given)) : cast(r->c, dtype, given);
  }
  return constant_of(r->c, dtype, dims, list_of(r->c, literals));
}

// As NumPy's array() does.
static Ref to_array(Reader *r, Val v, DType dtype) {
  Ctx *c = r->c;
  Refs dims = {0}, literals = {0};
  if (is_node(v, K_CONST)) {
    if (!dtype || dtype == dtype_of(v->node)) return v->node;
    const int64_t count = element_count(c, dims_of(v->node));
    spend(r, count);
    for (int64_t i = 0; i < count; i++) PUSH(c, &literals, constant_element(c, v->node, i));
    return from_literals(r, dtype, dims_of(v->node), &literals);
  }
  if (v->kind == V_FRAME)
    v = call_value(r, path_value(r, "list"), &(Arguments){.n = 1, .values = &v});
  for (Val row = v; row->kind == V_SEQUENCE; row = row->n ? row->items[0] : &none_value)
    PUSH(c, &dims, i64(c, row->n));
  flatten(r, v, &dims, 0, &literals);
  DType widest = literals.n ? BOOL : F64;
  for (int i = 0; i < literals.n; i++) {
    const Ref literal = literals.at[i];
    if (!is_float(widest) && !is_bool(literal->dtype)) widest = literal->dtype;
    if (is_integer(dtype) && literal->kind == K_INT &&
        int_of(c, dtype, literal->i)->i != literal->i)
      fail(c, "%s does not fit in %s", show(c, literal), dtype_name(c, dtype));
  }
  return from_literals(r, dtype ? dtype : widest, list_of(c, &dims), &literals);
}

Ref to_constant(Reader *r, Val v, DType dtype) {
  const Ref array = to_array(r, v, dtype);
  const DType found = dtype_of(array);
  if (dtype || v->text || (found != I64 && found != F64)) return array;
  return to_array(r, v, found == I64 ? I32 : F32);
}

static DType dtype_or(Reader *r, Val given, DType fallback) {
  return given ? to_dtype(r, given) : fallback;
}

static BUILTIN(array) { return node_value(r, to_array(r, a[0], dtype_or(r, a[1], VOID))); }

// R.const narrows a NumPy array's 64-bit type, but not that of TVM's own tensors.
Val exact_constant(Reader *r, Ref constant) {
  return new_value(r, (Value){.kind = V_NODE, .node = constant, .text = "exact"});
}

static BUILTIN(tensor) { return exact_constant(r, to_array(r, a[0], VOID)); }

static Ref array_shape(Reader *r, Val v) {
  const Vals items = one_or_many(r, v);
  Refs dims = {0};
  for (int i = 0; i < items.n; i++) PUSH(r->c, &dims, i64(r->c, to_int(r, items.at[i])));
  return list_of(r->c, &dims);
}

static int64_t count_of(Reader *r, Ref dims) {
  int64_t count = 1;
  EACH (dim, dims)
    if (dim->i < 0 || __builtin_mul_overflow(count, dim->i, &count))
      fail(r->c, "%s is not an array's shape", show(r->c, dims));
  return count;
}

static Val filled(Reader *r, Val shape, Val fill, DType dtype) {
  const Ref dims = array_shape(r, shape), one = to_array(r, fill, dtype);
  if (rank_of(one)) mismatch(r, "a number", fill);
  const int64_t count = count_of(r, dims);
  const size_t size = one->bytes->size;
  spend(r, count / 16);
  char *data = alloc_collected(r->c, count, size);
  for (int64_t i = 0; i < count; i++) memcpy(data + i * size, one->bytes->data, size);
  return node_value(r, constant(r->c, dtype_of(one), dims, data));
}

static Val uniform(Reader *r, const Val *a, int value) {
  return filled(r, a[0], python_int(r, value), dtype_or(r, a[1], F64));
}
static BUILTIN(full) { return filled(r, a[0], a[1], dtype_or(r, a[2], VOID)); }

static BUILTIN(arange) {
  Val start = a[1] ? a[0] : python_int(r, 0), stop = a[1] ? a[1] : a[0],
      step = a[2] ? a[2] : python_int(r, 1);
  const double count = ceil((to_double(r, stop) - to_double(r, start)) / to_double(r, step));
  if (!(count < INT32_MAX)) fail(r->c, "this range has too many elements");
  Vals items = {0};
  for (int i = 0; i < count; i++) {
    spend(r, 4);
    PUSH(r->c, &items, apply_binary(r, "+", start, apply_binary(r, "*", python_int(r, i), step)));
  }
  const DType natural = is_float(stop->node->dtype) ? F64 : items.n ? VOID : I64;
  return node_value(r, to_array(r, sequence(r, items.n, items.at), dtype_or(r, a[3], natural)));
}

static BUILTIN(reshape) {
  Ctx *c = r->c;
  if (!is_node(a[0], K_CONST)) mismatch(r, "a NumPy array; for a tensor, use R.reshape", a[0]);
  const Ref old = a[0]->node;
  Ref dims = array_shape(r, a[1]->n == 1 ? a[1]->items[0] : a[1]);
  const int64_t count = element_count(c, dims_of(old));
  const int free_axis = list_find(dims, i64(c, -1));
  if (free_axis >= 0)
    dims = with_kid(c, dims, free_axis,
                    i64(c, count / MAX(1, count_of(r, list_drop(c, dims, free_axis)))));
  if (count_of(r, dims) != count)
    fail(c, "an array of shape %s cannot take the shape %s", show(c, dims_of(old)), show(c, dims));
  return node_value(r, constant(c, dtype_of(old), dims, old->bytes->data));
}

static BUILTIN(astype) {
  if (is_node(a[0], K_CONST)) return array(r, a, 0);
  if (is_scalar_value(a[0]))
    return node_value(r, cast(r->c, to_dtype(r, a[1]), to_scalar(r, a[0])));
  return apply_operator(r, "astype", a[0], a[1]);
}

static BUILTIN(identity) {
  const Ref dims = INTS(r->c, to_int(r, a[0]), to_int(r, a[1] ? a[1] : a[0]));
  const int64_t count = count_of(r, dims), width = dims->kid[1]->i,
                shift = a[2] ? to_int(r, a[2]) : 0;
  Refs literals = {0};
  spend(r, count);
  for (int64_t i = 0; i < count; i++)
    PUSH(r->c, &literals, i64(r->c, i % width - i / width == shift));
  return node_value(r, from_literals(r, dtype_or(r, a[3], F64), dims, &literals));
}

static bool is_numpy_array(Val v) { return is_node(v, K_CONST) && !v->text; }

bool are_numpy_operands(Val a, Val b) {
  return is_numpy_array(a) ? is_numpy_array(b) || b->kind == V_NUMBER
                           : is_numpy_array(b) && a->kind == V_NUMBER;
}

static Val element_or_number(Reader *r, Val v, int64_t at) {
  if (v->kind == V_NUMBER) return v;
  const Ref element = constant_element(r->c, v->node, at);
  return tagged(r, V_NUMBER, cast(r->c, is_float(element->dtype) ? F64 : I64, element));
}

// The result keeps the array's type, unless that is of another sort, as with `integers / 2`.
Val combine_arrays(Reader *r, const char *symbol, Val a, Val b) {
  Ctx *c = r->c;
  const Ref array = is_numpy_array(a) ? a->node : b->node;
  if (is_numpy_array(b) && type_of(c, array) != type_of(c, b->node))
    fail(c, "NumPy arrays are combined only if they have one shape and type; use R.const on each");
  const int64_t count = element_count(c, dims_of(array));
  DType dtype = dtype_of(array);
  Refs literals = {0};
  if (is_bool(dtype)) fail(c, "NumPy arrays of bools cannot be combined; use R.const on each");
  spend(r, 4 * count);
  for (int64_t i = 0; i < count; i++) {
    const Ref result =
        apply_binary(r, symbol, element_or_number(r, a, i), element_or_number(r, b, i))->node;
    if (is_bool(result->dtype) || is_float(result->dtype) > is_float(dtype)) dtype = result->dtype;
    PUSH(c, &literals, result);
  }
  return node_value(r, from_literals(r, dtype, dims_of(array), &literals));
}

static BUILTIN(relax_constant) {
  return exact_constant(r, to_constant(r, a[0], dtype_or(r, a[1], VOID)));
}

const Builtin array_builtins[] = {
    {"R.const", "value dtype?", relax_constant, 0},
    {"R.Constant tvm.array tvm.tensor", "arr device?", tensor, 0},
    {"np.array np.asarray", "object dtype?", array, 0},
    {"np.zeros", "shape dtype?", uniform, 0},
    {"np.ones", "shape dtype?", uniform, 1},
    {"np.full", "shape fill_value dtype?", full, 0},
    {"np.eye", "N M? k? dtype?", identity, 0},
    {"np.arange", "start stop? step? dtype?", arange, 0},
    {".reshape np.reshape", "array *shape", reshape, 0},
    {".astype", "value dtype", astype, 0},
    {"tvm.load_json", "json_str", load_json, 0},
    {"tvm.load_constants", "path version", load_constants, 0},
    {0},
};
