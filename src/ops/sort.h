// Sorting, for the operators that are built on it.
#ifndef RELAXC_OPS_SORT_H
#define RELAXC_OPS_SORT_H

#include "ops/code.h"

// A buffer of int64 positions, shaped like `keys` but for `axis`: those of the first `count` keys
// in order. Equal keys keep their order, and NaN is greater than everything.
Ref sorted_positions(Call *k, Ref keys, int axis, bool descending, Ref count);

#endif
