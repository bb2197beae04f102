// The processors' instructions for sums of products of small integers.
#ifndef RELAXC_TARGET_DOT_H
#define RELAXC_TARGET_DOT_H

#include "ir/core/dtype.h"
#include "target/target.h"

// One way to compute the intrinsic dot(total, a, b): each lane of `total` gains the products of its
// `group` lanes of `a` and of `b`.
typedef struct {
  DType a, b, total;
  int group, lanes;
  const char *architecture, *feature;  // which the instruction set must have; the latter may be ""
  const char *macro;                   // by which the C compiler says that it may be used
  int spare_registers;                 // that it takes beside its operands
  const char *spelling;                // C that updates `total` from `a` and `b`
} Dot;

extern const Dot dots[];  // the best first; ends with a NULL spelling
// Whether the instruction set has it, in its widest vectors.
bool offers_dot(const Isa *isa, const Dot *dot);
bool has_dot(const Isa *isa, DType a, DType b);  // with totals of int32

#endif
