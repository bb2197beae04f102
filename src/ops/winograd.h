// Winograd's F(m x m, 3 x 3) convolution, after Lavin and Gray (2016).
#ifndef RELAXC_OPS_WINOGRAD_H
#define RELAXC_OPS_WINOGRAD_H

#include "ops/ops.h"

enum { WINOGRAD_TAPS = 3, WINOGRAD_MAX_SIZE = 6 };

// With these as B, G and A, a tile of m outputs is A ((G weights) * (B inputs)) along each axis.
typedef struct {
  int outputs, size;  // m, and m + 2
  double inputs[WINOGRAD_MAX_SIZE][WINOGRAD_MAX_SIZE];
  double weights[WINOGRAD_MAX_SIZE][WINOGRAD_MAX_SIZE];
  double results[WINOGRAD_MAX_SIZE][WINOGRAD_MAX_SIZE];
  // For bytes, each row of G is multiplied by this, which makes it whole and keeps the transformed
  // weights within int16. A makes up the difference to the first, which is the largest.
  int multiples[WINOGRAD_MAX_SIZE];
} Winograd;
extern const Winograd winograd_forms[2];

// With bytes, a tile gives a multiple of its sums in wrapping int32. Dividing by that multiple's
// factors of two loses so many bits: the results are exact if they fit in the others.
static inline int winograd_lost_bits(const Winograd *f) {
  return 2 * __builtin_ctz(f->multiples[0]);
}

#endif
