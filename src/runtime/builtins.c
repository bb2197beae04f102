// The operators that the runtime itself performs. src/ops/builtin.c has their signatures.
#include "runtime/instance.h"

static int rt_expect_kind(rt_thread *t, const rx_value *value, int32_t kind, const char *what) {
  return rt_expect(t, value, kind, (rx_dtype){0}, -1, what);
}

RT_API int rt_identity(rt_thread *t, const rx_value *args, rx_value *out) {
  (void)t;
  rt_share(args, out);
  return 0;
}

RT_API int rt_null_value(rt_thread *t, const rx_value *args, rx_value *out) {
  (void)t, (void)args;
  *out = (rx_value){0};
  return 0;
}

RT_API int rt_nothing(rt_thread *t, const rx_value *args, rx_value *out) {
  (void)t, (void)args;
  *out = (rx_value){.kind = RX_VALUE_TUPLE};
  return 0;
}

// ---- Shapes. ----

RT_API int rt_shape_of(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect_kind(t, args, RX_VALUE_TENSOR, "the operand of shape_of") ||
         rt_new_shape(t, args->as.tensor.ndim, args->as.tensor.shape, out);
}

RT_API int rt_tensor_to_shape(rt_thread *t, const rx_value *args, rx_value *out) {
  const rx_tensor *tensor = &args->as.tensor;
  if (args->kind != RX_VALUE_TENSOR || tensor->ndim != 1 || !rt_is_integer(tensor->dtype.code) ||
      tensor->shape[0] > RT_MAX_RANK)
    return rt_misfit(t, "the operand of tensor_to_shape must be a short vector of integers", args);
  int64_t dims[RT_MAX_RANK];
  for (int64_t i = 0; i < tensor->shape[0]; i++) dims[i] = rt_integer_at(tensor, i);
  return rt_new_shape(t, tensor->shape[0], dims, out);
}

#define RT_INSPECTOR(name, answer)                                               \
  RT_API int name(rt_thread *t, const rx_value *args, rx_value *out) {           \
    if (rt_expect_kind(t, args, RX_VALUE_TENSOR, "what is inspected")) return 1; \
    *out = (rx_value){RX_VALUE_INT, NULL, {.integer = (answer)}};                \
    return t->failed;                                                            \
  }

// The product of `count` dimensions, from `skip` past the axis that `args` name.
static int64_t rt_dims_from_axis(rt_thread *t, const rx_value *args, int skip, int count) {
  const rx_tensor *tensor = &args->as.tensor;
  if (rt_expect_kind(t, &args[1], RX_VALUE_INT, "the axis")) return 0;
  const int64_t axis = args[1].as.integer;
  if (axis < 0 || axis >= tensor->ndim)
    return rt_fail(t, "a tensor of rank %d has no axis %lld", (int)tensor->ndim, (long long)axis);
  int64_t product = 1;
  for (int64_t i = axis + skip; i < tensor->ndim && count-- > 0; i++) product *= tensor->shape[i];
  return product;
}

RT_INSPECTOR(rt_dtype_code, args->as.tensor.dtype.code)
RT_INSPECTOR(rt_dtype_bits, args->as.tensor.dtype.bits)
RT_INSPECTOR(rt_dtype_lanes, args->as.tensor.dtype.lanes)
RT_INSPECTOR(rt_ndim, args->as.tensor.ndim)
RT_INSPECTOR(rt_dim, rt_dims_from_axis(t, args, 0, 1))
RT_INSPECTOR(rt_stride, rt_dims_from_axis(t, args, 1, RT_MAX_RANK))
RT_INSPECTOR(rt_offset, 0)

// ---- Memory. A storage scope may name a device. ----

static int rt_expect_layout(rt_thread *t, const rx_value *shape, const rx_value *dtype) {
  if (rt_expect_kind(t, shape, RX_VALUE_SHAPE, "the shape") ||
      rt_expect_kind(t, dtype, RX_VALUE_DTYPE, "the dtype"))
    return 1;
  if (shape->as.shape.ndim > RT_MAX_RANK || !rt_element_bytes(dtype->as.dtype))
    return rt_fail(t, "a tensor needs an element type and at most %d dimensions", RT_MAX_RANK);
  return 0;
}

RT_API int rt_alloc_tensor(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect_layout(t, &args[0], &args[1]) ||
         rt_new_tensor_on(t, rt_device_named(t, &args[3]), args[1].as.dtype,
                          (int32_t)args->as.shape.ndim, args->as.shape.dims, out);
}

static int rt_new_storage(rt_thread *t, const rx_value *shape, const rx_value *dtype,
                          rt_device *device, rx_value *out) {
  if (rt_expect_layout(t, shape, dtype)) return 1;
  const int64_t bytes =
      rt_count_bytes(dtype->as.dtype, (int32_t)shape->as.shape.ndim, shape->as.shape.dims);
  if (bytes < 0) return rt_misfit(t, "the size of a storage must be possible", shape);
  return rt_new_tensor_on(t, device, (rx_dtype){RX_UINT, 8, 1}, 1, &bytes, out);
}

// The size is in bytes, whatever the dtype.
RT_API int rt_alloc_storage(rt_thread *t, const rx_value *args, rx_value *out) {
  static const rx_value byte = {RX_VALUE_DTYPE, NULL, {.dtype = {RX_UINT, 8, 1}}};
  return rt_new_storage(t, args, &byte, rt_device_named(t, &args[2]), out);
}

RT_API int rt_vm_alloc_storage(rt_thread *t, const rx_value *args, rx_value *out) {
  return args->kind == RX_VALUE_SHAPE && args->as.shape.ndim == 1
             ? rt_alloc_storage(t, args, out)
             : rt_new_storage(t, args, &args[2], NULL, out);
}

// (storage, offset, shape, dtype)
RT_API int rt_tensor_in_storage(rt_thread *t, const rx_value *args, rx_value *out) {
  if (rt_expect_kind(t, &args[0], RX_VALUE_TENSOR, "the storage") ||
      rt_expect_kind(t, &args[1], RX_VALUE_INT, "the offset") ||
      rt_expect_layout(t, &args[2], &args[3]))
    return 1;
  const rx_dtype dtype = args[3].as.dtype;
  const int32_t ndim = (int32_t)args[2].as.shape.ndim;
  const int64_t *dims = args[2].as.shape.dims, offset = args[1].as.integer;
  const int64_t room = rt_tensor_bytes(&args->as.tensor), bytes = rt_count_bytes(dtype, ndim, dims);
  if (offset < 0 || offset > room || bytes > room - offset)
    return rt_fail(t, "a view of %lld bytes at offset %lld does not fit in %lld bytes",
                   (long long)bytes, (long long)offset, (long long)room);
  const char *data = (const char *)args->as.tensor.data + offset;
  if ((uintptr_t)data & (uintptr_t)((dtype.bits + 7) / 8 - 1))
    return rt_fail(t, "a view at offset %lld is not aligned for its elements", (long long)offset);
  return rt_new_view(t, args, data, dtype, ndim, dims, out);
}

// (data, shape, dtype, offset), where None or the empty tuple keeps what `data` has.
RT_API int rt_view(rt_thread *t, const rx_value *args, rx_value *out) {
  if (rt_expect_kind(t, args, RX_VALUE_TENSOR, "the operand of view")) return 1;
  const rx_tensor *tensor = &args->as.tensor;
  rx_value parts[] = {*args,
                      {.kind = RX_VALUE_INT},
                      {RX_VALUE_SHAPE, NULL, {.shape = {tensor->shape, tensor->ndim}}},
                      {RX_VALUE_DTYPE, NULL, {.dtype = tensor->dtype}}};
  for (int i = 1; i <= 3; i++)
    if (args[i].kind != RX_VALUE_NONE && args[i].kind != RX_VALUE_TUPLE) parts[i % 3 + 1] = args[i];
  return rt_tensor_in_storage(t, parts, out);
}

// ---- Printing and asserting. ----

RT_API int rt_print(rt_thread *t, const rx_value *args, rx_value *out) {
  enum { LINE_BYTES = 64 << 10 };
  const rx_options *options = &t->instance->options;
  if (rt_expect_kind(t, &args[1], RX_VALUE_STRING, "the format")) return 1;
  rt_text text = {rt_scratch(t, t->top, LINE_BYTES), 0, LINE_BYTES};
  if (!text.at || rt_put_formatted(t, &text, args[1].as.string, &args[0], " ")) return 1;
  if (options->print) options->print(options->print_user, text.at);
  return rt_nothing(t, args, out);
}

RT_API int rt_assert(rt_thread *t, const rx_value *args, rx_value *out) {
  bool holds = false;
  if (rt_truth(t, args, &holds)) return 1;
  if (holds) return rt_nothing(t, args, out);
  char buffer[RT_MESSAGE_BYTES];
  rt_text text = {buffer, 0, sizeof buffer};
  const rx_value values = args[1].kind == RX_VALUE_TUPLE ? args[1] : (rx_value){0};
  return rt_expect_kind(t, &args[2], RX_VALUE_STRING, "the format") ||
         rt_put_formatted(t, &text, args[2].as.string, &values, ", ") ||
         rt_fail(t, "assertion failed%s%s", *buffer ? ": " : "", buffer);
}

RT_API int rt_require(rt_thread *t, const rx_value *args, rx_value *out) {
  bool holds = false;
  if (rt_truth(t, args, &holds)) return 1;
  return holds ? rt_nothing(t, args, out) : rt_fail(t, "%s", args[1].as.string);
}

// ---- Random numbers. ----

// A step of SplitMix64.
static uint64_t rt_stir(uint64_t key, uint64_t word) {
  key = (key ^ word) + 0x9E3779B97F4A7C15;
  key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
  key = (key ^ key >> 27) * 0x94D049BB133111EB;
  return key ^ key >> 31;
}

// (the operator's own seed, or None). With no seed at all the clock and the instance's address go
// in, so that neither instances nor forked processes repeat each other.
RT_API int rt_next_key(rt_thread *t, const rx_value *args, rx_value *out) {
  rx_instance *instance = t->instance;
  uint64_t key = rt_stir(0, instance->draws++);
  if (args->kind == RX_VALUE_INT) key = rt_stir(key, (uint64_t)args->as.integer);
  if (instance->options.seeded)
    key = rt_stir(key, instance->options.seed);
  else if (args->kind != RX_VALUE_INT)
    key = rt_stir(rt_stir(key, (uint64_t)rt_now()), (uintptr_t)instance);
  if (rt_new_tensor(t, (rx_dtype){RX_UINT, 64, 1}, 0, NULL, out)) return 1;
  *(uint64_t *)out->as.tensor.data = key;
  return 0;
}

// ---- Closures. Both operators take a closure and a tuple. ----

RT_API int rt_make_closure(rt_thread *t, const rx_value *args, rx_value *out) {
  if (rt_expect_kind(t, &args[0], RX_VALUE_CLOSURE, "what is called") ||
      rt_expect_kind(t, &args[1], RX_VALUE_TUPLE, "the arguments"))
    return 1;
  const int64_t given = args[1].as.tuple.count, count = given + args->as.closure.count;
  rx_value *all = rt_blank_closure(t, args->as.closure.code, count, out);
  for (int64_t i = 0; all && i < count; i++)
    rt_share(i < given ? &args[1].as.tuple.fields[i] : &args->as.closure.captured[i - given],
             &all[i]);
  return !all;
}

RT_API int rt_invoke_closure(rt_thread *t, const rx_value *args, rx_value *out) {
  if (args->kind == RX_VALUE_STRING) return rt_call_packed(t, args, out);  // a host function's name
  rx_value bound = {0};
  if (rt_make_closure(t, args, &bound)) return 1;
  const rt_code *code = t->instance->callee = bound.as.closure.code;
  const int status = bound.as.closure.count == code->n_params
                         ? code->run(t, bound.as.closure.captured, NULL, out)
                         : rt_fail(t, "the function takes %lld arguments, but was given %lld",
                                   (long long)(code->n_params - args->as.closure.count),
                                   (long long)args[1].as.tuple.count);
  rx_release(&bound);
  return status;
}
