// Symbolic integer arithmetic: simplifying and proving facts about shapes and indices.
// Index arithmetic is taken not to overflow; arithmetic on loaded data is left to wrap.
#ifndef RELAXC_IR_ARITH_ARITH_H
#define RELAXC_IR_ARITH_ARITH_H

#include "ir/tir/scalar.h"

// What is known about variables. Zero knows nothing, and so does a NULL pointer.
typedef struct {
  Map lower, upper;  // inclusive bounds
  Map memo;
  // Whether an int64 symbol without bounds is a size, and so not negative. Those that new_var()
  // makes, for scalar parameters and bindings, never are.
  bool sizes;
} Facts;

void assume_range(Ctx *c, Facts *facts, Ref var, Ref extent);             // 0 <= var < extent
void assume_bounds(Ctx *c, Facts *facts, Ref var, Ref lower, Ref upper);  // either may be NULL

// Simplifies every scalar expression within `e`, which may be any node.
Ref simplify(Ctx *c, Facts *facts, Ref e);
bool prove(Ctx *c, Facts *facts, Ref cond);
// Constant bounds; INT64_MIN and INT64_MAX stand for "none".
typedef struct {
  int64_t lo, hi;
} Interval;
Interval bounds_of(Ctx *c, Facts *facts, Ref e);

// For dimensions, whose variables are sizes.
Ref simplify_dim(Ctx *c, Ref e);
typedef enum { NO, MAYBE, YES } Verdict;
Verdict dims_hold(Ctx *c, Ref cond);
Verdict dims_equal(Ctx *c, Ref a, Ref b);
Verdict shapes_equal(Ctx *c, Ref a, Ref b);  // of two lists

// If e == stride * var + rest, with neither part mentioning `var`, gives the stride; else NULL.
Ref stride_of(Ctx *c, Ref e, Ref var);
// a / b if every term of `a` is a multiple of `b`; else NULL.
Ref divide_exactly(Ctx *c, Ref a, Ref b);
// The value of an integer expression if every unknown in it were a typical size. For heuristics.
int64_t estimate(Ctx *c, Ref e);
// The same index with all its arithmetic done in int64.
Ref widen_index(Ctx *c, Ref e);

#endif
