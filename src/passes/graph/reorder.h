// Calling an operator on a tensor whose axes are in another order, for the passes that change
// layouts. An order is a list of axes, as permute_dims takes it.
#ifndef RELAXC_PASSES_GRAPH_REORDER_H
#define RELAXC_PASSES_GRAPH_REORDER_H

#include "ir/op/op.h"

// The axes of a permute_dims, spelled out and not negative. NULL for any other value, or if the
// rank is not known.
Ref permute_order(Ctx *c, Ref value);
Ref inverse_order(Ctx *c, Ref order);
// The order that takes layout `from` to `to`; NULL unless one is a permutation of the other.
Ref order_between(Ctx *c, const char *from, const char *to);
// What is left of `order` when some axes of its source are gone.
Ref order_without(Ctx *c, Ref order, Ref gone);
bool has_param(Ctx *c, Ref call, const char *name);

// `call` reads permute_dims(source, order). Gives it the attributes with which it can read `source`
// instead, by its operator's Reordering; NULL if they are not all constant and in range.
Ref with_moved_axes(Ctx *c, Ref call, Ref order);
// The order that then takes the result of that call, `moved`, to the old one.
Ref order_of_result(Ctx *c, Ref moved, Ref order);

#endif
