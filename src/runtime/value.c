// Making, sharing and checking values.
#include "runtime/instance.h"

RT_API void rt_share(const rx_value *value, rx_value *out) {
  if (value->owner) atomic_fetch_add_explicit(&rt_block_of(value)->refs, 1, memory_order_relaxed);
  *out = *value;
}

RT_API void rt_release_all(rx_value *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) rx_release(&values[i]);
}

RT_API int64_t rt_count_bytes(rx_dtype dtype, int32_t ndim, const int64_t *shape) {
  int64_t bytes = rt_element_bytes(dtype);
  bool empty = false;
  for (int32_t i = 0; i < ndim; i++) {
    empty |= shape[i] == 0;
    if (shape[i] < 0 || (shape[i] && __builtin_mul_overflow(bytes, shape[i], &bytes))) return -1;
  }
  return empty ? 0 : bytes;
}

static int rt_impossible_shape(rt_thread *t, int32_t ndim, const int64_t *shape) {
  for (int32_t i = 0; i < ndim; i++)
    if (shape[i] < 0)
      return rt_fail(t, "dimension %d of a tensor would be negative (%lld)", (int)i,
                     (long long)shape[i]);
  return rt_fail(t, "the size of a tensor overflows");
}

static void rt_fill_tensor(rt_block *block, int64_t *dims, const void *data, rx_dtype dtype,
                           int32_t ndim, const int64_t *shape, rx_value *out) {
  for (int32_t i = 0; i < ndim; i++) dims[i] = shape[i];
  out->kind = RX_VALUE_TENSOR;
  out->owner = &block->owner;
  out->as.tensor = (rx_tensor){(void *)data, {RX_CPU, 0}, ndim, dtype, dims, NULL, 0};
}

RT_API int rt_new_tensor(rt_thread *t, rx_dtype dtype, int32_t ndim, const int64_t *shape,
                         rx_value *out) {
  const int64_t head = ((int64_t)ndim * 8 + RT_ALIGNMENT - 1) & -RT_ALIGNMENT;
  const int64_t bytes = rt_count_bytes(dtype, ndim, shape);
  if (bytes < 0 || bytes > INT64_MAX - head) return rt_impossible_shape(t, ndim, shape);
  rt_block *block = rt_new_block(t, 0, head + bytes);
  if (!block) return 1;
  rt_fill_tensor(block, rt_contents(block), (char *)rt_contents(block) + head, dtype, ndim, shape,
                 out);
  return 0;
}

RT_API bool rt_has_type(const rx_tensor *tensor, rx_dtype dtype, int32_t ndim,
                        const int64_t *shape) {
  if (!rt_same_dtype(tensor->dtype, dtype) || tensor->ndim != ndim) return false;
  for (int32_t i = 0; i < ndim; i++)
    if (tensor->shape[i] != shape[i]) return false;
  return true;
}

RT_API int rt_new_result_over(rt_thread *t, const void *input, const rx_value *destination,
                              int64_t leaf, rx_dtype dtype, int32_t ndim, const int64_t *shape,
                              rx_value *out) {
  const int64_t count = destination ? destination->as.tuple.count : 0, at = leaf < 0 ? 0 : leaf;
  const rx_value *place = at < count ? &destination->as.tuple.fields[at] : NULL;
  if (place && place[count].kind == RX_VALUE_TENSOR && place[count].as.tensor.data == input)
    place += count;
  if (!place || place->kind != RX_VALUE_TENSOR ||
      !rt_has_type(&place->as.tensor, dtype, ndim, shape))
    return rt_new_tensor(t, dtype, ndim, shape, out);
  *out = rx_tensor_value(place->as.tensor.data, 0, 0, ndim, place->as.tensor.shape);
  out->as.tensor.dtype = dtype;
  return 0;
}

RT_API int rt_new_result(rt_thread *t, const rx_value *destination, int64_t leaf, rx_dtype dtype,
                         int32_t ndim, const int64_t *shape, rx_value *out) {
  return rt_new_result_over(t, NULL, destination, leaf, dtype, ndim, shape, out);
}

RT_API int rt_new_view(rt_thread *t, const rx_value *parent, const void *data, rx_dtype dtype,
                       int32_t ndim, const int64_t *shape, rx_value *out) {
  if (rt_count_bytes(dtype, ndim, shape) < 0) return rt_impossible_shape(t, ndim, shape);
  rt_block *over = parent ? rt_block_of(parent) : NULL;
  const rt_home home = !parent ? RT_IN_WEIGHTS : over ? (rt_home)over->home : RT_IN_CALLER;
  const bool rooted = home == RT_IN_BLOCK || home == RT_IN_ROOT;
  rt_block *block = rt_new_block(t, rooted, (int64_t)ndim * 8);
  if (!block) return 1;
  block->home = (uint8_t)(rooted ? RT_IN_ROOT : home);
  // Holding the root, not the parent, keeps a loop of reshapes from growing a chain.
  if (rooted) rt_share(home == RT_IN_ROOT ? rt_values_in(over) : parent, rt_values_in(block));
  rt_fill_tensor(block, (int64_t *)(rt_values_in(block) + rooted), data, dtype, ndim, shape, out);
  if (parent) out->as.tensor.device = parent->as.tensor.device;
  return 0;
}

RT_API int rt_new_shape(rt_thread *t, int64_t ndim, const int64_t *dims, rx_value *out) {
  rt_block *block = rt_new_block(t, 0, (int64_t)((uint64_t)ndim * 8));
  if (!block) return 1;
  if (ndim) memcpy(rt_contents(block), dims, (size_t)ndim * sizeof *dims);
  *out = (rx_value){RX_VALUE_SHAPE, &block->owner, {.shape = {rt_contents(block), ndim}}};
  return 0;
}

RT_API rx_value *rt_blank_tuple(rt_thread *t, int64_t count, rx_value *out) {
  rt_block *block = rt_new_block(t, count, 0);
  if (!block) return NULL;
  *out = (rx_value){RX_VALUE_TUPLE, &block->owner, {.tuple = {rt_values_in(block), count}}};
  return rt_values_in(block);
}

RT_API rx_value *rt_blank_closure(rt_thread *t, const void *code, int64_t count, rx_value *out) {
  rx_value *captured = rt_blank_tuple(t, count + 1, out);
  if (!captured) return NULL;
  captured[count].as.closure.code = t->instance->closure_mark;
  *out = (rx_value){RX_VALUE_CLOSURE, out->owner, {.closure = {captured, count, code}}};
  return captured;
}

static int rt_share_into(rx_value *fields, int64_t count, const rx_value *values) {
  for (int64_t i = 0; fields && i < count; i++) rt_share(&values[i], &fields[i]);
  return !fields;
}

RT_API int rt_new_tuple(rt_thread *t, int64_t count, const rx_value *fields, rx_value *out) {
  return rt_share_into(rt_blank_tuple(t, count, out), count, fields);
}

RT_API int rt_new_closure(rt_thread *t, const void *code, int64_t count, const rx_value *captured,
                          rx_value *out) {
  return rt_share_into(rt_blank_closure(t, code, count, out), count, captured);
}

RT_API int rt_map_fields(rt_thread *t, const rx_value *value, rt_field_map map, void *arg,
                         rx_value *out) {
  enum { NESTING_BYTES = 512 };  // of stack, for each level
  const int64_t count = value->as.tuple.count;
  rx_value *fields = value->kind == RX_VALUE_TUPLE
                         ? rt_blank_tuple(t, count, out)
                         : rt_blank_closure(t, value->as.closure.code, count, out);
  int status = !fields || rt_enter(t, NESTING_BYTES);
  if (!status) {
    for (int64_t i = 0; i < count && !status; i++)
      status = map(t, &value->as.tuple.fields[i], arg, &fields[i]);
    rt_leave(t, NESTING_BYTES);
  }
  if (status) rx_release(out);
  return status;
}

RT_API int rt_writable(rt_thread *t, const rx_value *tensor, rx_value *out) {
  if (rt_is_weight(tensor))
    return rt_copy_to(t, &tensor->as.tensor, rt_device_of(t, &tensor->as.tensor), out);
  rt_share(tensor, out);
  return 0;
}

// The number of dimensions or fields; -1 for kinds that have neither.
static int64_t rt_length(const rx_value *value) {
  return value->kind == RX_VALUE_TENSOR  ? value->as.tensor.ndim
         : value->kind == RX_VALUE_SHAPE ? value->as.shape.ndim
         : value->kind == RX_VALUE_TUPLE ? value->as.tuple.count
                                         : -1;
}

__attribute__((cold, noinline)) static int rt_unexpected(rt_thread *t, const rx_value *value,
                                                         int32_t kind, rx_dtype dtype,
                                                         int64_t count, const char *what) {
  char buffer[400];
  rt_text text = {buffer, 0, sizeof buffer};
  rt_put_kind(&text, kind, dtype);
  if (count >= 0 && kind == RX_VALUE_TUPLE)
    rt_put(&text, " of %lld", (long long)count);
  else if (count >= 0 && (kind == RX_VALUE_TENSOR || kind == RX_VALUE_SHAPE))
    rt_put(&text, " with rank %lld", (long long)count);
  rt_put(&text, ", but is ");
  rt_put_type(&text, value);
  return rt_fail(t, "%s must be %s", what, buffer);
}

RT_API int rt_expect(rt_thread *t, const rx_value *value, int32_t kind, rx_dtype dtype,
                     int64_t count, const char *what) {
  if (kind == RX_VALUE_ANY || (kind == RX_VALUE_FLOAT && value->kind == RX_VALUE_INT)) return 0;
  if (kind == RX_VALUE_TUPLE && count == 0 && value->kind == RX_VALUE_NONE) return 0;
  const bool good =
      value->kind == kind && (count < 0 || rt_length(value) < 0 || rt_length(value) == count) &&
      (kind != RX_VALUE_TENSOR || !dtype.bits || rt_same_dtype(value->as.tensor.dtype, dtype));
  return good ? 0 : rt_unexpected(t, value, kind, dtype, count, what);
}

RT_API int rt_wrong_dim(rt_thread *t, const char *what, int32_t axis, int64_t found,
                        int64_t expected, const char *spelling) {
  const bool literal = !spelling || !spelling[strspn(spelling, "0123456789")];
  return rt_fail(t, "dimension %d of %s must be %s%s%lld, but is %lld", (int)axis, what,
                 literal ? "" : spelling, literal ? "" : " = ", (long long)expected,
                 (long long)found);
}

RT_API int64_t rt_integer_at(const rx_tensor *tensor, int64_t at) {
  const int bits = tensor->dtype.bits, bytes = (bits + 7) / 8;
  uint64_t word = 0;
  memcpy(&word, (const char *)tensor->data + at * bytes, bytes < 8 ? (size_t)bytes : 8);
  if (tensor->dtype.code != RX_INT || bits >= 64) return (int64_t)word;
  return (int64_t)(word << (64 - bits)) >> (64 - bits);
}

RT_API double rt_real_at(const rx_tensor *tensor, int64_t at) {
  const rx_dtype dtype = tensor->dtype;
  const union {
    int64_t word;
    float f32;
    double f64;
  } element = {rt_integer_at(tensor, at)};
  if (dtype.code == RX_INT) return (double)element.word;
  if (!rt_is_float(dtype.code)) return (double)(uint64_t)element.word;
  if (dtype.bits < 32) return rt_widen(dtype.code, (uint32_t)element.word);
  return dtype.bits == 32 ? element.f32 : element.f64;
}

RT_API int rt_truth(rt_thread *t, const rx_value *value, bool *truth) {
  const rx_tensor *tensor = &value->as.tensor;
  if (value->kind == RX_VALUE_INT || value->kind == RX_VALUE_FLOAT) {
    *truth = value->kind == RX_VALUE_INT ? value->as.integer != 0 : value->as.real != 0;
    return 0;
  }
  if (value->kind == RX_VALUE_TENSOR &&
      rt_tensor_bytes(tensor) == rt_element_bytes(tensor->dtype)) {
    *truth = rt_real_at(tensor, 0) != 0;
    return 0;
  }
  return rt_misfit(t, "a condition must be a scalar or a tensor of one element", value);
}
