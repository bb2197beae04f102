// The operator table, in families.
#ifndef RELAXC_OPS_OPS_H
#define RELAXC_OPS_OPS_H

#include "ir/op/define.h"

// Each is an OpTable named <family>_ops, in the file <family>.c.
// clang-format off
#define OP_FAMILIES(X)                                                                             \
  X(kernel_call) X(builtin) X(builtin_blas) X(contraction) X(winograd) X(elementwise) X(create)    \
  X(reshape) X(slice) X(gather) X(reduction) X(normalization) X(pool) X(image) X(sort)             \
  X(attention) X(einsum) X(training) X(collective) X(detection) X(roi) X(fourier) X(onnx_tensor)   \
  X(onnx_sequence) X(quantize) X(block_matmul) X(forest) X(solve)
// clang-format on

#define DECLARE_FAMILY(family) extern const OpTable family##_ops;
OP_FAMILIES(DECLARE_FAMILY)
extern const OpTable *const all_ops[];  // for ir_init

#endif
