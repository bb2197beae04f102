// Reading an image between its pixels.
#ifndef RELAXC_OPS_IMAGE_H
#define RELAXC_OPS_IMAGE_H

#include "ops/axes.h"

// The pixels along one axis that a sample mixes. A NULL weight is 1; a NULL `inside` always holds.
typedef struct {
  int n;
  Ref index[4], weight[4], inside[4];
} Taps;

// Linear for 2 taps, cubic for 4. The indices may lie outside the image.
Taps interpolation_taps(Ctx *c, Ref position, int n, double alpha);
// The sample of `x` at `point`, with each of `axes` replaced by its taps.
Ref interpolate(Ctx *c, Ref x, Ref point, Ref axes, const Taps *taps, DType real);
Ref clamp_index(Ctx *c, Ref index, Ref extent);
static inline DType real_dtype(Ref x) { return dtype_of(x) == F64 ? F64 : F32; }

#endif
