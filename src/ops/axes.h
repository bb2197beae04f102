// What several families of operators say about axes, layouts and shapes.
#ifndef RELAXC_OPS_AXES_H
#define RELAXC_OPS_AXES_H

#include "ops/ops.h"

static inline Ref dim_at(Ref tensor, int axis) { return dims_of(tensor)->kid[axis]; }
// The axes below `rank` that are not among `axes`, in order.
Ref axes_except(Ctx *c, int rank, Ref axes);
// `items`, with values[i] at positions[i].
Ref with_items(Ctx *c, Ref items, Ref positions, Ref values);
// A list of integers as distinct, non-negative axes.
Ref distinct_axes(const Call *k, Ref axes, int rank);
void require_rank(const Call *k, Ref tensor, int rank, const char *what);
void require_shape(Call *k, Ref dims, Ref expected, const char *what);
// An integer argument, or a list of them, small enough for index arithmetic not to wrap.
Ref small_arg(const Call *k, const char *name);
// A list of integer expressions as sizes.
Ref as_sizes(Call *k, Ref values);
// A scalar operand as an int64; refused unless it is an integer.
Ref as_index(const Call *k, Ref value);

// A stage that reduces `axes` of `shape`. `*source` becomes the point of `shape` being visited.
Stage reduction_stage(Call *k, const char *name, Ref shape, Ref axes, bool keep, Ref *source);
// The combiner itself or, for booleans, the AND or OR that does the same.
Kind combiner_for(Kind combiner, DType dtype);
// A new buffer with the contents of `x`.
Ref copy_stage(Call *k, Ref x);
// The elements of `x` in row-major order, in another shape of the same size.
Ref reshape_stage(Call *k, Ref x, Ref shape);
Ref flat_stage(Call *k, Ref x);  // `x` itself if it has one dimension
Ref fill_stage(Call *k, const char *name, Ref shape, Ref value);

// For expansions, whose steps would each round to a narrow float.
Ref emit_widened(Builder *b, Ref x);
Ref emit_converted(Builder *b, Ref x, DType dtype);

void complete_out_layout(Call *k);
// The position of each of `letters` in the layout argument `name` of a tensor of this rank.
Ref layout_axes(const Call *k, const char *name, int rank, const char *letters);
// "W", "HW" or "DHW".
static inline const char *spatial_letters(int n) { return &"DHW"[3 - n]; }

// Type rules.
bool ranks_known(const Call *k);  // of all tensor operands
Ref type_of_first(Call *k);
Ref infer_along_axis(Call *k);  // the same, having checked "axis"
// The same, but leaves the call to its definition, and its checks, if all ranks are known.
Ref checked_type_of_first(Call *k);
Ref retyped(Ctx *c, Ref type, DType dtype);
// The type of a tensor whose shape is the operand `shape`.
Ref type_shaped_by(Ctx *c, DType dtype, Ref shape);

// A string argument as an enum's value: ARG_ENUM(k, "mode", [WRAP] = "wrap", [CLIP] = "clip").
#define ARG_ENUM(k, name, ...) \
  arg_enum(k, name, (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))
int arg_enum(const Call *k, const char *name, const char *const *spellings, int n);

#endif
