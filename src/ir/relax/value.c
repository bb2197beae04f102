// Relax expressions, constants and function attributes.
#include "ir/core/tables.h"

enum { SMALL_CONSTANT = 512 };  // bytes; these are interned, so equal ones are one node

bool is_atom(Ref e) {
  if (e->kind == K_TUPLE || e->kind == K_LIST) {
    EACH (field, e)
      if (!is_atom(field)) return false;
  }
  return has_trait(e, ATOM) || !has_trait(e, RELAX);
}

Ref tuple(Ctx *c, int n, const Ref *fields) { return node(c, K_TUPLE, VOID, 0, n, fields); }
Ref item(Ctx *c, Ref tuple, int field) { return NODE(c, K_ITEM, field, tuple); }
Ref global(Ctx *c, const char *name) { return NODE(c, K_GLOBAL, 0, str(c, name)); }
Ref call(Ctx *c, Ref callee, Ref args) { return NODE(c, K_CALL, 0, callee, args); }
Ref match_cast(Ctx *c, Ref value, Ref type) { return NODE(c, K_MATCH_CAST, 0, value, type); }

static Ref as_dimension(Ctx *c, Ref dim, void *unused) {
  (void)unused;
  if (!has_trait(dim, SCALAR) || !is_integer(dim->dtype) || dtype_lanes(dim->dtype) > 1)
    fail(c, "a dimension must be an integer, not %s", show(c, dim));
  return cast(c, I64, dim);
}

Ref shape_value(Ctx *c, Ref dims) {
  return NODE(c, K_SHAPE, 0, map_kids(c, list(c, dims->n, dims->kid), as_dimension, NULL));
}

static size_t constant_size(Ctx *c, DType dtype, Ref dims) {
  return element_count(c, dims) * dtype_bytes(dtype);
}

Ref constant(Ctx *c, DType dtype, Ref dims, const void *data) {
  const size_t size = constant_size(c, dtype, dims);
  const Bytes *bytes = size <= SMALL_CONSTANT ? intern_bytes(c, data, size)
                                              : memcpy(alloc_collected(c, 1, sizeof *bytes),
                                                       &(Bytes){data, size}, sizeof *bytes);
  return NODE(c, K_CONST, (intptr_t)bytes, tensor_type(c, dtype, dims));
}

Ref constant_copy(Ctx *c, DType dtype, Ref dims, const void *data) {
  const size_t size = constant_size(c, dtype, dims);
  return constant(c, dtype, dims, size <= SMALL_CONSTANT ? data : copy_collected(c, data, size));
}

// Elements are little-endian, as on every target.
Ref constant_of(Ctx *c, DType dtype, Ref dims, Ref literals) {
  if (literals->n != element_count(c, dims) || dtype_lanes(dtype) != 1)
    fail(c, "a constant of shape %s cannot hold %d values", show(c, dims), literals->n);
  const size_t size = dtype_bytes(dtype);
  char *data = alloc(c, literals->n, size);
  EACH (given, literals) {
    if (!is_literal(given)) fail(c, "a constant holds numbers, not %s", show(c, given));
    Ref value = cast(c, dtype, given);
    const float single = dtype == F32 ? (float)value->f : 0;
    const int64_t bits = is_narrow_float(dtype) ? rt_narrow(dtype_code(dtype), value->f) : value->i;
    memcpy(data + given_at * size, dtype == F32 ? (const void *)&single : &bits, size);
  }
  return constant_copy(c, dtype, dims, data);
}

Ref scalar_constant(Ctx *c, DType dtype, double value) {
  return constant_of(c, dtype, empty_list(c), LIST(c, f64(c, value)));
}

Ref constant_element(Ctx *c, Ref constant, int64_t at) {
  const DType dtype = dtype_of(constant);
  const size_t size = dtype_bytes(dtype);
  if (at < 0 || size > sizeof(int64_t) || (size_t)at >= constant->bytes->size / size)
    fail(c, "%s has no element %lld", show(c, constant), (long long)at);
  union {
    int64_t bits;
    float single;
    double real;
  } value = {0};
  memcpy(&value, constant->bytes->data + at * size, size);
  if (!is_float(dtype)) return int_of(c, dtype, value.bits);
  if (is_narrow_float(dtype)) return float_of(c, dtype, rt_widen(dtype_code(dtype), value.bits));
  return float_of(c, dtype, dtype == F32 ? value.single : value.real);
}

_Static_assert((int)FUNC_ATTRS == (int)KERNEL_ATTRS, "functions and kernels keep attributes alike");

Ref attrs_of(Ref function) {
  return function->kind == K_FUNC || function->kind == K_KERNEL ? function->kid[FUNC_ATTRS] : NONE;
}

Ref attr(Ref function, const char *key) { return dict_get(attrs_of(function), key); }

bool has_flag(Ref function, const char *key) {
  Ref value = attr(function, key);
  return value && value != NONE && !is_int(value, 0);
}

Ref with_attr(Ctx *c, Ref function, const char *key, Ref value) {
  if (attr(function, key) == value) return function;
  return with_kid(c, function, FUNC_ATTRS, dict_set(c, attrs_of(function), key, value));
}

bool is_public(Ref function) { return attr(function, "global_symbol") != NULL; }
