// What the primitives share: finding and replacing statements, and reading and writing blocks.
#ifndef RELAXC_SCHEDULE_PRIMITIVES_TREE_H
#define RELAXC_SCHEDULE_PRIMITIVES_TREE_H

#include "analysis/survey.h"
#include "schedule/primitives/primitives.h"

// ---- tree.c ----

// A statement and the way to it. Any change to the kernel outdates it.
typedef struct {
  Ref node;
  Ref bodies, statements;  // each list of statements on the way, and the one of them that leads on
  Ref loops;               // the loops around the node
} Site;
Site find_site(Ctx *c, Ref kernel, Ref loop_or_block);
Site find_loop(Ctx *c, Ref kernel, Ref var);
// The same, if only loops lie around the statement. A site's depth is then its count of loops.
Site find_in_loops(Ctx *c, Ref kernel, Ref loop_or_block);
static inline int position_at(const Site *s, int depth) {
  return list_find(s->bodies->kid[depth], s->statements->kid[depth]);
}
static inline Ref var_of(Ref loop) { return loop->kid[FOR_VAR]; }
const char *describe(Ctx *c, Ref loop_or_block);  // as in "loop 'i'"

// Puts a list of statements in place of one, and drops the loops that this leaves with no work.
Ref replace_statement(Ctx *c, Ref kernel, Ref old, Ref statements);
// The body that allocates a buffer, or the kernel's for a parameter.
Ref allocating_body(Ctx *c, Ref kernel, Ref buffer);
Ref allocation_of(Ctx *c, Ref kernel, Ref buffer);  // NULL for a parameter
// Allocates a new buffer in `body`, as far ahead of `user` as its shape surely allows.
Ref allocate_before(Ctx *c, Ref kernel, Ref body, Ref buffer, Ref user);
// Has the loop's body allocate the buffer instead.
Ref move_allocation(Ctx *c, Ref kernel, Ref buffer, Ref loop_var);
const char *unused_block_name(Ctx *c, Ref kernel, const char *hint);

// What is known within some loops.
Facts facts_within(Ctx *c, Ref kernel, Ref loops);
// An int64 index, with its arithmetic done in another type.
Ref narrow_index(Ctx *c, Ref e, DType dtype);
Ref buffers_in(Ctx *c, Ref e, Uses uses);
bool writes_any(Ctx *c, Ref statements, Ref buffers);
// stays_within_turns() for the loop `var` within `scope`, which lies in the loops `around`.
bool is_kept_to_turns(Ctx *c, Ref around, Ref scope, Ref var, Ref buffer);

// ---- blocks.c ----

// A block that stores one element for each point of its spatial axes, another for each point, and
// depends on the loops around it only through its axes.
typedef struct {
  Site site;
  Ref block, iters, buffer;
  Ref place, value;  // the element as a load, and what is stored there
  Ref inputs;        // the other buffers that it reads
  Ref init;          // what a reduction starts from; NONE if it goes on from the element's value
  Kind combiner;     // of a reduction, whose value is the element combined with `term`
  Ref term;
} Block;
// Gives why the block is not of that form, or NULL.
const char *try_reading_block(Ctx *c, Ref kernel, Ref name, Block *block);
Block read_block(Ctx *c, Ref kernel, Ref name);
// Whether what it stores depends on what its buffer held before.
bool is_update(Ctx *c, const Block *b);
// Which of the block's spatial axes an index is, or -1.
int axis_indexing(const Block *b, Ref index);
// The values of its axes at which `access` has these indices; NONE for those that have no part in
// it. Fails unless each index of `access` is an axis of its own or 0, and no spatial axis is left.
Ref point_with_indices(Ctx *c, const Block *b, Ref access, Ref indices);
Ref axis_variables(Ctx *c, Ref block);

enum { FEEDS_SPATIAL = 1, FEEDS_REDUCTION = 2 };
int axes_fed_by(Ctx *c, Ref block, Ref var);
// Whether its loops feed axes of one sort each, and those from `depth` on visit each term of a sum
// once. In any order of those loops, the start of each sum then comes first.
bool has_whole_sums(Ctx *c, const Block *b, int depth);
// Fails if not. Gives the depth of the outermost loop that feeds the reduction.
int check_whole_sums(Ctx *c, const Block *b, int depth);

Box whole_domain(Ctx *c, Ref block);
// The block in new loops over a box of its axes, cut off at their ends. `guard` must hold too.
Ref loops_over_box(Ctx *c, Facts *outside, Ref block, Box box, Ref guard, bool keep_unit_loops);
// A block with a spatial axis for each dimension of the buffer, which stores `value(indices)`.
Ref filling_block(Ctx *c, const char *name, Ref buffer, Ref (*value)(Ctx *, Ref at, Ref arg),
                  Ref arg);
Ref with_store(Ctx *c, Ref block, Ref init, Ref statement);  // `init` is a store or NONE

#endif
