// The functions that an operator's `builtin` field may name. Included by runtime.h.
#ifndef RELAXC_RUNTIME_BUILTINS_H
#define RELAXC_RUNTIME_BUILTINS_H

// clang-format off
#define RT_BUILTINS(X)                                                                             \
  X(rt_identity) X(rt_writable) X(rt_null_value) X(rt_nothing) X(rt_shape_of) X(rt_tensor_to_shape) X(rt_print)   \
  X(rt_assert) X(rt_make_closure) X(rt_invoke_closure) X(rt_call_packed) X(rt_call_pure_packed)    \
  X(rt_call_inplace_packed) X(rt_alloc_tensor) X(rt_alloc_storage) X(rt_vm_alloc_storage)          \
  X(rt_tensor_in_storage) X(rt_view) X(rt_dtype_code) X(rt_dtype_bits) X(rt_dtype_lanes)           \
  X(rt_ndim) X(rt_dim) X(rt_stride) X(rt_offset) X(rt_blas_matmul) X(rt_sequence_length) X(rt_sequence_at)           \
  X(rt_sequence_insert) X(rt_sequence_erase) X(rt_sequence_concat) X(rt_has_value) \
  X(rt_workers_sum) X(rt_workers_stack) X(rt_workers_broadcast) X(rt_workers_scatter)              \
  X(rt_require) X(rt_next_key) X(rt_on_device) X(rt_copy_back)
// clang-format on

#define RT_DECLARE_BUILTIN(name) RT_API int name(rt_thread *t, const rx_value *args, rx_value *out);
RT_BUILTINS(RT_DECLARE_BUILTIN)

#endif
