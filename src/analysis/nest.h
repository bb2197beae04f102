// A kernel seen as a list of loop nests that each compute one buffer, however they were written.
#ifndef RELAXC_ANALYSIS_NEST_H
#define RELAXC_ANALYSIS_NEST_H

#include "ir/op/define.h"

// For each point of the spatial axes at which `where` holds:
//   total = init, combined with `term` at each point of the reduction axes
//   buffer[at] = value
// Points are independent. Axes are int64, count from 0, and none has extent 1.
typedef struct {
  const char *name;
  Pos pos;
  Ref statement;      // if set, the nest has no such form, and this is all there is
  Ref vars, extents;  // the spatial axes, then the reduction's
  int n_spatial;
  Kind combiner;  // K_NONE without a reduction, and then total, init and term are NONE
  Ref total, init, term;
  Ref where, buffer, at, value;
} Nest;

typedef VEC(Nest) NestList;

typedef struct {
  Ref params, sizes;   // and their symbolic dimensions
  Refs checks, temps;  // the leading assertions, and the kernel's own buffers
  NestList nests;
  bool opaque;  // the body makes aliases or leaves early, so it must stay as it is
} Nests;

Nests read_nests(Ctx *c, Ref kernel);
// Only for a reduction whose value is its total.
Ref nest_statement(Ctx *c, const Nest *nest);

// All of a nest's expressions as one node, so that they can be searched and rewritten together.
enum { PART_INIT, PART_TERM, PART_WHERE, PART_AT, PART_VALUE };
Ref nest_parts(Ctx *c, const Nest *nest);
void set_nest_parts(Nest *nest, Ref parts);
Facts nest_facts(Ctx *c, const Nest *nest);
void simplify_nest(Ctx *c, Nest *nest);
Ref nest_loads(Ctx *c, const Nest *nest, Ref buffer);  // of any buffer if that is NULL
// The positions, in their buffers, of what a load reads and of what a nest writes.
Ref load_position(Ctx *c, Ref load);
Ref store_position(Ctx *c, const Nest *nest);
bool is_sum_of_products(const Nest *nest);
// Whether the kernel copies its one input to its one output, element for element.
bool is_flat_copy(Ctx *c, const Nests *kernel);

#define SCHEDULED "tirx.is_scheduled"

#endif
