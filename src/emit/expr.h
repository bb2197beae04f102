// What the files that write expressions share.
#ifndef RELAXC_EMIT_EXPR_H
#define RELAXC_EMIT_EXPR_H

#include "emit/writer.h"

static inline int lanes_of(Ref e) { return dtype_lanes(e->dtype); }

// ---- types.c ----

bool is_power_of_two(int n);
// runtime/vector.h has fast functions for vectors of float32 in some widths.
bool has_fast_width(DType t);
bool is_fast_vector(DType t);
DType computed_as(DType t);
const char *type_for(Writer *w, Ref e);
const char *float_suffix(DType t);
// Brings the result of a C operation back into its scalar type.
const char *confined(Writer *w, DType t, const char *code);
const char *c_literal(Writer *w, Ref e);
const char *c_vector_literal(Writer *w, Ref e);  // the name of a constant that holds a broadcast

// ---- lanes.c ----

// Declares a vector operand in `text`, and gives a scalar that stands for its lane `lane`.
Ref lane_of(Writer *w, Text *text, Ref e, const char *lane);
Ref lane_indices(Writer *w, Text *text, Ref indices, const char *lane);
const char *lane_by_lane(Writer *w, Ref e);

// ---- access.c, cast.c, dot.c and intrinsic.c ----

const char *c_load(Writer *w, Ref e);
const char *c_padded_load(Writer *w, Ref e);  // NULL if the select `e` is no such load
const char *c_cast(Writer *w, Ref e);
const char *c_dot(Writer *w, Ref e);
const char *c_intrinsic(Writer *w, Ref e);

#endif
