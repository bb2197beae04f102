// How a kernel reads its inputs, which decides what it is fused with.
#ifndef RELAXC_ANALYSIS_OP_PATTERN_H
#define RELAXC_ANALYSIS_OP_PATTERN_H

#include "analysis/nest.h"

// The values of a kernel's "op_pattern" attribute. The numbers are TVM's, and rank the patterns: a
// kernel has the highest of its parts'.
typedef enum {
  PATTERN_ELEMENTWISE = 0,
  PATTERN_BROADCAST = 1,
  PATTERN_INJECTIVE = 2,
  PATTERN_REDUCTION = 3,
  PATTERN_CONTRACTION = 4,
  PATTERN_OPAQUE = 8,
} OpPattern;
OpPattern pattern_of(Ctx *c, const Nests *kernel);

#endif
