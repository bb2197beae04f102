// ONNX's sequences and optionals. src/ops/onnx_sequence.c has the operators' signatures.
#include "runtime/instance.h"

static int rt_expect_sequence(rt_thread *t, const rx_value *value) {
  return rt_expect(t, value, RX_VALUE_TUPLE, (rx_dtype){0}, -1, "a sequence");
}

// `room` is the number of places past the end that may be named.
static int rt_sequence_position(rt_thread *t, const rx_value *sequence, const rx_value *position,
                                int room, int64_t *at) {
  if (rt_expect_sequence(t, sequence)) return 1;
  const int64_t count = sequence->as.tuple.count;
  const int64_t given = position->kind == RX_VALUE_INT ? position->as.integer : count - 1 + room;
  *at = given < 0 ? given + count : given;
  if (*at >= 0 && *at < count + room) return 0;
  return rt_fail(t, "position %lld is out of range for a sequence of %lld tensors",
                 (long long)given, (long long)count);
}

RT_API int rt_sequence_length(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect_sequence(t, args) || rt_new_shape(t, 1, &args->as.tuple.count, out);
}

RT_API int rt_sequence_at(rt_thread *t, const rx_value *args, rx_value *out) {
  int64_t at = 0;
  if (rt_sequence_position(t, args, &args[1], 0, &at)) return 1;
  rt_share(&args->as.tuple.fields[at], out);
  return 0;
}

// Appends within the sequence's own block, if that has room and nothing was appended there before.
// Other holders of the sequence keep their count, and so see no change. Blocks grow by a fixed
// ratio, so a loop that appends takes linear time.
static bool rt_append_in_place(rt_thread *t, const rx_value *sequence, const rx_value *x,
                               rx_value *out) {
  rt_block *block = rt_block_of(sequence);
  const int64_t count = sequence->as.tuple.count;
  if (!block || block->pool != t->instance->pool || block->n_values != count ||
      RT_ALIGNMENT + (count + 1) * (int64_t)sizeof *x > rt_block_bytes(block))
    return false;
  rt_share(x, &rt_values_in(block)[block->n_values++]);
  rt_share(sequence, out);
  out->as.tuple.count++;
  return true;
}

RT_API int rt_sequence_insert(rt_thread *t, const rx_value *args, rx_value *out) {
  int64_t at = 0;
  if (rt_sequence_position(t, args, &args[2], 1, &at)) return 1;
  if (at == args->as.tuple.count && rt_append_in_place(t, args, &args[1], out)) return 0;
  rx_value *fields = rt_blank_tuple(t, args->as.tuple.count + 1, out);
  for (int64_t i = 0; fields && i <= args->as.tuple.count; i++)
    rt_share(i == at ? &args[1] : &args->as.tuple.fields[i - (i > at)], &fields[i]);
  return !fields;
}

RT_API int rt_sequence_erase(rt_thread *t, const rx_value *args, rx_value *out) {
  int64_t at = 0;
  if (rt_sequence_position(t, args, &args[1], 0, &at)) return 1;
  rx_value *fields = rt_blank_tuple(t, args->as.tuple.count - 1, out);
  for (int64_t i = 0; fields && i < args->as.tuple.count - 1; i++)
    rt_share(&args->as.tuple.fields[i + (i >= at)], &fields[i]);
  return !fields;
}

RT_API int rt_sequence_concat(rt_thread *t, const rx_value *args, rx_value *out) {
  if (rt_expect_sequence(t, args)) return 1;
  const rx_value *parts = args[0].as.tuple.fields;
  const int64_t count = args[0].as.tuple.count, axis = args[1].as.integer;
  const int added = args[2].as.integer != 0;
  int rank = (int)args[3].as.shape.ndim;
  const rx_dtype dtype = args[4].as.dtype;
  if (!count) return rt_new_tensor(t, dtype, rank, args[3].as.shape.dims, out);
  if (args[5].as.integer && parts->kind == RX_VALUE_TENSOR) rank = parts->as.tensor.ndim + added;
  if (axis >= rank || rank > RT_MAX_RANK)
    return rt_misfit(t, "the parts must have a rank that suits the axis", parts);
  int64_t shape[RT_MAX_RANK] = {0}, rows = 1;
  for (int64_t i = 0; i < count; i++) {
    if (rt_expect(t, &parts[i], RX_VALUE_TENSOR, dtype, rank - added, "each part of a sequence"))
      return 1;
    const int64_t *dims = parts[i].as.tensor.shape;
    shape[axis] += added ? 1 : dims[axis];
    for (int j = 0; j < rank; j++) {
      if (j == axis) continue;
      const int64_t dim = dims[j > axis ? j - added : j];
      if (i && dim != shape[j])
        return rt_misfit(t, "each part must have the first one's shape", &parts[i]);
      shape[j] = dim;
    }
  }
  if (rt_new_tensor(t, dtype, rank, shape, out)) return 1;
  if (!rt_tensor_bytes(&out->as.tensor)) return 0;
  for (int j = 0; j < axis; j++) rows *= shape[j];
  char *to = out->as.tensor.data;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0; i < count; i++) {
      const int64_t bytes = rt_tensor_bytes(&parts[i].as.tensor) / rows;
      if (bytes) memcpy(to, (const char *)parts[i].as.tensor.data + row * bytes, (size_t)bytes);
      to += bytes;
    }
  return 0;
}

RT_API int rt_has_value(rt_thread *t, const rx_value *args, rx_value *out) {
  if (rt_new_tensor(t, (rx_dtype){RX_BOOL, 8, 1}, 0, NULL, out)) return 1;
  *(uint8_t *)out->as.tensor.data = args->kind != RX_VALUE_NONE;
  return 0;
}
