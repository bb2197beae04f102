// Values and their types as text, for messages and R.print.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/instance.h"

RT_API void rt_put(rt_text *text, const char *fmt, ...) {
  va_list args;
  va_start(args, fmt);
  const size_t room = text->size - text->used;
  const int length = vsnprintf(text->at + text->used, room, fmt, args);
  va_end(args);
  if (length > 0) text->used += (size_t)length < room ? (size_t)length : room - 1;
}

static const char *rt_element_name(rx_dtype dtype) {
#define RT_RETURN_NAME(name, own_code, own_bits, ...) \
  if (dtype.code == (own_code) && dtype.bits == (own_bits)) return name;
  RT_ELEMENT_TYPES(RT_RETURN_NAME)
  return NULL;
}

static void rt_put_dtype(rt_text *text, rx_dtype dtype) {
  const char *name = rt_element_name(dtype);
  if (name)
    rt_put(text, "%s", name);
  else
    rt_put(text, "dtype(code %d, %d bits)", dtype.code, dtype.bits);
  if (dtype.lanes > 1) rt_put(text, "x%d", dtype.lanes);
}

RT_API void rt_put_kind(rt_text *text, int32_t kind, rx_dtype dtype) {
  static const char *const names[] = {
      [RX_VALUE_NONE] = "None",          [RX_VALUE_TENSOR] = "a tensor",
      [RX_VALUE_SHAPE] = "a shape",      [RX_VALUE_INT] = "an integer",
      [RX_VALUE_FLOAT] = "a float",      [RX_VALUE_TUPLE] = "a tuple",
      [RX_VALUE_STRING] = "a string",    [RX_VALUE_DTYPE] = "a dtype",
      [RX_VALUE_CLOSURE] = "a function",
  };
  const bool known = (size_t)kind < sizeof names / sizeof *names && names[kind];
  rt_put(text, "%s", known ? names[kind] : "of no known kind");
  if (kind != RX_VALUE_TENSOR || !dtype.bits) return;
  rt_put(text, " of ");
  rt_put_dtype(text, dtype);
}

static void rt_put_dims(rt_text *text, int64_t ndim, const int64_t *dims) {
  rt_put(text, "(");
  for (int64_t i = 0; i < ndim; i++) rt_put(text, "%s%lld", i ? ", " : "", (long long)dims[i]);
  rt_put(text, "%s", ndim == 1 ? ",)" : ")");
}

RT_API void rt_put_type(rt_text *text, const rx_value *value) {
  const bool tensor = value->kind == RX_VALUE_TENSOR;
  rt_put_kind(text, value->kind, tensor ? value->as.tensor.dtype : (rx_dtype){0});
  if (tensor) {
    rt_put(text, " with shape ");
    rt_put_dims(text, value->as.tensor.ndim, value->as.tensor.shape);
  } else if (value->kind == RX_VALUE_SHAPE) {
    rt_put(text, " ");
    rt_put_dims(text, value->as.shape.ndim, value->as.shape.dims);
  } else if (value->kind == RX_VALUE_TUPLE) {
    rt_put(text, " of %lld", (long long)value->as.tuple.count);
  }
}

RT_API int rt_misfit(rt_thread *t, const char *rule, const rx_value *value) {
  char buffer[200];
  rt_text text = {buffer, 0, sizeof buffer};
  rt_put_type(&text, value);
  return rt_fail(t, "%s, but is %s", rule, buffer);
}

// With the fewest digits that read back the same.
static void rt_put_real(rt_text *text, double x, bool single) {
  char digits[32];
  for (int count = 6; count <= 17; count++) {
    (void)snprintf(digits, sizeof digits, "%.*g", count, x);
    const double back = strtod(digits, NULL);
    if (single ? (float)back == (float)x : back == x) break;
  }
  rt_put(text, "%s%s", x != x ? "nan" : digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void rt_put_elements(rt_text *text, const rx_tensor *tensor, int32_t axis, int64_t at,
                            bool abridged) {
  enum { EDGE = 3 };
  const rx_dtype dtype = tensor->dtype;
  if (axis < tensor->ndim) {
    const int64_t size = tensor->shape[axis];
    rt_put(text, "[");
    for (int64_t i = 0; i < size && text->used + 1 < text->size; i++) {
      if (abridged && i == EDGE && size > 2 * (int64_t)EDGE) {
        rt_put(text, " ...");
        i = size - EDGE;
      }
      if (i) rt_put(text, " ");
      rt_put_elements(text, tensor, axis + 1, at * size + i, abridged);
    }
    rt_put(text, "]");
  } else if (rt_is_float(dtype.code)) {
    rt_put_real(text, rt_real_at(tensor, at), dtype.bits <= 32);
  } else if (dtype.code == RX_BOOL) {
    rt_put(text, "%s", rt_integer_at(tensor, at) ? "True" : "False");
  } else if (dtype.code == RX_INT) {
    rt_put(text, "%lld", (long long)rt_integer_at(tensor, at));
  } else {
    rt_put(text, "%llu", (unsigned long long)rt_integer_at(tensor, at));
  }
}

static void rt_put_value(rt_text *text, const rx_value *value, int depth);

static void rt_put_fields(rt_text *text, const rx_value *tuple, const char *separator, int depth) {
  for (int64_t i = 0; i < tuple->as.tuple.count && text->used + 1 < text->size; i++) {
    if (i) rt_put(text, "%s", separator);
    rt_put_value(text, &tuple->as.tuple.fields[i], depth + 1);
  }
}

static void rt_put_value(rt_text *text, const rx_value *value, int depth) {
  const rx_tensor *tensor = &value->as.tensor;
  switch (value->kind) {
    case RX_VALUE_TENSOR:
      rt_put_elements(text, tensor, 0, 0,
                      rt_tensor_bytes(tensor) > 1000 * rt_element_bytes(tensor->dtype));
      break;
    case RX_VALUE_SHAPE:
      rt_put_dims(text, value->as.shape.ndim, value->as.shape.dims);
      break;
    case RX_VALUE_INT:
      rt_put(text, "%lld", (long long)value->as.integer);
      break;
    case RX_VALUE_FLOAT:
      rt_put_real(text, value->as.real, false);
      break;
    case RX_VALUE_TUPLE:
      rt_put(text, "%s", depth < 32 ? "(" : "(...");
      if (depth < 32) rt_put_fields(text, value, ", ", depth);
      rt_put(text, ")");
      break;
    case RX_VALUE_STRING:
      rt_put(text, "%s", value->as.string);
      break;
    case RX_VALUE_DTYPE:
      rt_put_dtype(text, value->as.dtype);
      break;
    default:
      rt_put_type(text, value);
  }
}

RT_API int rt_put_formatted(rt_thread *t, rt_text *text, const char *pattern, const rx_value *tuple,
                            const char *separator) {
  text->at[text->used] = '\0';
  if (!*pattern) rt_put_fields(text, tuple, separator, 0);
  int64_t next = 0;
  for (const char *at = pattern; *at; at++) {
    if (*at != '{' || at[1] == '{') {
      rt_put(text, "%c", *at);
      at += (*at == '{' || *at == '}') && at[1] == *at;
      continue;
    }
    const size_t digits = strspn(at + 1, "0123456789");
    const int64_t field = digits ? strtoll(at + 1, NULL, 10) : next++;
    at += digits + 1;
    if (*at != '}') return rt_fail(t, "the format \"%s\" may only hold {} and {number}", pattern);
    if (field >= tuple->as.tuple.count)
      return rt_fail(t, "the format \"%s\" needs more values than it was given", pattern);
    rt_put_value(text, &tuple->as.tuple.fields[field], 0);
  }
  return 0;
}
