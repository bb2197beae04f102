// Which elements an access touches, and how often; and from that, what may run in another order.
//
// Every rewrite that moves, merges or repeats loops asks here. An answer of "no" may be too
// careful, and one of "yes" is a proof. Distinct buffers are taken to be distinct memory:
// read_nests() gives up on kernels with views, and schedules test operands_overlap() where callers
// could break that.
#ifndef RELAXC_ANALYSIS_ACCESS_H
#define RELAXC_ANALYSIS_ACCESS_H

#include "analysis/nest.h"

// ---- One access, given as a load, over all points of some axes (access.c). ----

// Whether points that differ in any of `vars`, which are among the nest's, touch different
// elements.
bool touches_apart(Ctx *c, const Nest *nest, Ref access, Ref vars);
// Whether each index is an axis of its own, over the whole dimension, and no spatial axis is left.
bool is_indexed_by_axes(Ctx *c, const Nest *nest, Ref access);
// Whether its position is that of these axes' point, counted row by row.
bool is_dense_over(Ctx *c, const Nest *nest, Ref access, Ref vars);
// If the spatial points touch every element of the buffer exactly once, the point (a list) that
// touches the element at `indices`; else NULL. Conditions around the access play no part.
Ref point_touching(Ctx *c, const Nest *nest, Ref access, Ref indices);

// Loads that are all made within loops over the same axes.
typedef struct {
  Ref accesses, vars, extents;
  Ref var;  // the axis in question
} Sweep;
// Whether the accesses, all to one buffer, meet at an element only where their axes in question
// have one value. `varying` lists whatever else differs from one point to another.
bool meet_only_in_step(Ctx *c, int n, const Sweep *sweeps, Ref varying);

// Whether `arm` can be evaluated even where `cond` does not choose it: it can neither fail nor read
// outside a buffer.
bool is_safe_to_speculate(Ctx *c, Ref cond, Ref arm);

// ---- Nests and statements against each other (dependence.c). ----

bool reads_buffer(Ctx *c, const Nest *nest, Ref buffer);  // or may, as a statement does
bool writes_buffer(Ctx *c, const Nest *nest, Ref buffer);
// Whether running a point twice would change its result.
bool updates_in_place(Ctx *c, const Nest *nest);
// Whether `e` has the same value after each of the nests in [first, end) as before them.
bool is_unchanged_by(Ctx *c, Ref e, const Nest *first, const Nest *end);
// Whether the two may run in either order.
bool may_swap(Ctx *c, const Nest *a, const Nest *b);
// Whether running `a` and then `b` is the same as running, for each value of their two axes in any
// order, that slice of `a` and then that of `b`.
bool may_interleave(Ctx *c, const Nest *a, Ref a_var, const Nest *b, Ref b_var);
bool has_effect_call(Ctx *c, Ref e);  // whether it holds an intrinsic of the class EFFECT
// Whether a statement calls out, takes views or jumps, so that nothing below can judge it.
bool hides_its_accesses(Ctx *c, Ref statement);
// The buffers that a statement or a list of them writes, and does not allocate.
Ref written_outside(Ctx *c, Ref statement);
// Whether `scope` touches each element of the buffer with just one value of a loop's variable. That
// loop is `scope` itself, or lies within it and around all the accesses.
bool stays_within_turns(Ctx *c, Ref scope, Ref var, Ref buffer);
// Whether the turns of a loop, whatever it holds, may run at once.
bool has_independent_turns(Ctx *c, Ref loop);
// The condition that one of the kernel's first `n_operands` parameters is written and shares memory
// with another of them.
Ref operands_overlap(Ctx *c, Ref kernel, int n_operands);

#endif
