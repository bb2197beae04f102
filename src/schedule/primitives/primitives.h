// Scheduling by hand. Each primitive maps a kernel to one that computes the same, but for the order
// of a reduction's terms, or fails with the reason why it cannot show that.
//
// A loop is named by its variable and a block by its name. A temporary that is computed within a
// loop is also allocated there, so the kernel itself shows that turns do not share it.
#ifndef RELAXC_SCHEDULE_PRIMITIVES_PRIMITIVES_H
#define RELAXC_SCHEDULE_PRIMITIVES_PRIMITIVES_H

#include "analysis/access.h"

// The kernel, and a list of the loops or blocks that the primitive made.
typedef struct {
  Ref kernel, made;
} Step;

// ---- tree.c ----

// Makes the names of blocks unique. Fails if the kernel is of a form that primitives cannot judge.
Ref open_schedule(Ctx *c, Ref kernel);
Ref find_statement(Ctx *c, Ref kernel, Ref loop_or_block);
Ref loops_around(Ctx *c, Ref kernel, Ref block);          // their variables, outermost first
Ref child_blocks(Ctx *c, Ref kernel, Ref loop_or_block);  // NONE stands for the kernel
Ref block_buffers(Ctx *c, Ref kernel, Ref block, bool written);
Ref neighbour_blocks(Ctx *c, Ref kernel, Ref block, bool producers);

// ---- loops.c ----

Step split_loop(Ctx *c, Ref kernel, Ref loop, Ref factors);  // one factor may be NONE
Step fuse_loops(Ctx *c, Ref kernel, Ref loops);
Step add_unit_loop(Ctx *c, Ref kernel, Ref loop_or_block);
Ref reorder_loops(Ctx *c, Ref kernel, Ref loops);
Ref mark_loop(Ctx *c, Ref kernel, Ref loop, LoopKind kind, Ref thread);
Ref annotate(Ctx *c, Ref kernel, Ref loop_or_block, const char *key, Ref value);  // NULL removes it

// ---- move.c ----

Ref compute_inline(Ctx *c, Ref kernel, Ref block);
Ref reverse_compute_inline(Ctx *c, Ref kernel, Ref block);
Ref compute_at(Ctx *c, Ref kernel, Ref block, Ref loop, bool keep_unit_loops);
Ref reverse_compute_at(Ctx *c, Ref kernel, Ref block, Ref loop, bool keep_unit_loops);

// ---- buffers.c ----

// With no `readers`, all blocks that only read the buffer use the copy.
Step cache_read(Ctx *c, Ref kernel, Ref buffer, const char *scope, Ref readers);
Step cache_write(Ctx *c, Ref kernel, Ref block, const char *scope);
Ref change_scope(Ctx *c, Ref kernel, Ref buffer, const char *scope);
Ref transform_layout(Ctx *c, Ref kernel, Ref buffer, Ref index_map, Ref padding);  // or NONE

// ---- reductions.c ----

Step decompose_reduction(Ctx *c, Ref kernel, Ref block, Ref loop);
Step rfactor(Ctx *c, Ref kernel, Ref loop, int axis);

#endif
