// A tensor as files hold it.
#ifndef RELAXC_FORMATS_ARRAY_H
#define RELAXC_FORMATS_ARRAY_H

#include "base/base.h"
#include "relaxc/model.h"

typedef struct {
  const char *name;  // NULL in a .npy file
  rx_dtype dtype;
  int ndim;
  const int64_t *shape;
  const void *data;  // row-major, and maybe unaligned
  size_t size;       // in bytes
} Array;

// The bytes that a tensor of this type takes; -1 if a dimension is negative or that overflows.
static inline int64_t array_bytes(rx_dtype dtype, int ndim, const int64_t *shape) {
  int64_t bytes = (int64_t)((dtype.bits + 7) / 8) * dtype.lanes;
  bool empty = false;
  for (int i = 0; i < ndim; i++) {
    empty |= shape[i] == 0;
    if (shape[i] < 0 || __builtin_mul_overflow(bytes, MAX(shape[i], 1), &bytes)) return -1;
  }
  return empty ? 0 : bytes;
}

#endif
