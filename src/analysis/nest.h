// A kernel seen as a list of loop nests that each compute one buffer, however they were written.
#ifndef RELAXC_ANALYSIS_NEST_H
#define RELAXC_ANALYSIS_NEST_H

#include "ir/op/define.h"

// For each point of the spatial axes at which `where` holds:
//   total = init, combined with `term` at each point of the reduction axes
//   buffer[at] = value
// No two points write one element, and none reads what another writes, so they may run in any order
// or at once. Axes are int64, count from 0, and none has extent 1.
typedef struct {
  const char *name;
  Pos pos;
  Ref statement;         // if set, the nest has no such form, and this is all there is
  const char *obstacle;  // ... and then why not, and what would mend that
  Ref vars, extents;     // the spatial axes, then the reduction's
  int n_spatial;
  Kind combiner;  // K_NONE without a reduction, and then total, init and term are NONE
  Ref total, init, term;
  Ref where, buffer, at, value;
  // A float sum may go in parts, one for each step of the reduction's first axis. Its terms are
  // then summed to `part`, in their own type, and `scaled` is what that adds to the total. Else
  // NULL.
  Ref part, scaled;
  // If set, the nest copies this buffer, and is left out when the two are the same memory.
  Ref unless_at;
  // Set by a schedule; `statement` then only shows what it touches.
  const struct Attention *attention;
  const struct Product *product;  // set by a schedule once it has laid out the factors for tiles
} Nest;

typedef VEC(Nest) NestList;

typedef struct {
  Ref params, sizes;   // the parameters, and their symbolic dimensions
  Refs checks, temps;  // the leading assertions, and the kernel's own buffers
  NestList nests;
  const char *opaque;  // if set, why the whole body must stay as it is
} Nests;

// ---- read_nests.c ----

Nests read_nests(Ctx *c, Ref kernel);

// ---- nest.c ----

// A nest without a reduction that stores `value` at every point.
Nest plain_nest(Ctx *c, const char *name, Ref vars, Ref extents, Ref place, Ref value);
// Only for a reduction whose value is its total.
Ref nest_statement(Ctx *c, const Nest *nest);

// All of a nest's expressions as one node, so that they can be searched and rewritten together.
enum { PART_INIT, PART_TERM, PART_WHERE, PART_AT, PART_VALUE, PART_SCALED };
Ref nest_parts(Ctx *c, const Nest *nest);
void set_nest_parts(Nest *nest, Ref parts);
Facts nest_facts(Ctx *c, const Nest *nest);
void simplify_nest(Ctx *c, Nest *nest);
// Gives the axes and the total variables that no other nest has.
void renew_axes(Ctx *c, Nest *nest);
// Makes one axis of two that appear only as `outer * extent + inner`, and turns a bound on an axis
// in `where` into its extent. Together these undo the splitting of a loop.
void join_split_axes(Ctx *c, Nest *nest);
void remove_nest(NestList *nests, int at);

static inline Ref extent_of(const Nest *n, Ref var) {
  return n->extents->kid[list_find(n->vars, var)];
}
Ref spatial_extents(Ctx *c, const Nest *nest);
Ref reduction_extents(Ctx *c, const Nest *nest);
Ref nest_loads(Ctx *c, const Nest *nest, Ref buffer);  // of any buffer if that is NULL
Ref nest_place(Ctx *c, const Nest *nest);              // what it writes, as a load
// The positions, in their buffers, of what a load reads and of what a nest writes.
Ref load_position(Ctx *c, Ref load);
Ref store_position(Ctx *c, const Nest *nest);
bool has_unit_stride(Ctx *c, Ref position, Ref var);
// The spatial axis along which the nest writes neighbouring elements; -1 if there is none.
int contiguous_axis(Ctx *c, const Nest *nest);
// Whether the terms of a nest's reduction may be combined in another order.
bool may_reorder_terms(const Nest *nest);
// Whether the kernel copies its one input to its one output, element for element.
bool is_flat_copy(Ctx *c, const Nests *kernel);
// The parts of `a and b and ...`, as a list; none for `True`.
Ref conjuncts(Ctx *c, Ref cond);

// A kernel with either attribute keeps its loops. The first is also trusted to stay within its
// buffers, unless it has the second, which schedule primitives leave.
#define SCHEDULED "tirx.is_scheduled"
#define BY_HAND "relaxc.scheduled_by_hand"
static inline bool is_finished(Ref kernel) {
  return has_flag(kernel, SCHEDULED) && !has_flag(kernel, BY_HAND);
}

#endif
