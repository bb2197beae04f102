// The schedule for nests that are no matrix products: plan.c decides, and the others write.
#ifndef RELAXC_SCHEDULE_CPU_LOOPS_LOOPS_H
#define RELAXC_SCHEDULE_CPU_LOOPS_LOOPS_H

#include "schedule/cpu/cpu.h"

enum {
  MAX_STRIP = 8,  // neighbouring outputs of a window that are computed together
  CHAINS = 4,     // independent accumulators, to hide the latency of adding
};

typedef struct {
  Nest n;
  int lanes;
  Ref vector;       // the axis in vectors, which may be the last of the reduction; or NULL
  int width;        // how many vectors a step takes, while there are so many left
  bool across;      // ... and then the lanes are combined at the end
  bool overlaps;    // whether the last vector overlaps the one before it, in place of a mask
  Ref row;          // without a vector axis, the innermost one that is a loop; or NULL
  Ref inner;        // an axis that runs inside the vector axis, or NULL
  bool transposes;  // ... in square blocks, since the nest only copies
  Ref strip;        // an axis that advances by `strip_size` points at a time, or NULL
  int strip_size;
  Ref first;  // of the strip's points
  Refs unrolled;
  bool interleaves;  // whether the one unrolled axis is the contiguous one, within the vector axis
  // A long sum is cut along this axis, into runs of so many of its steps; or -1.
  int cut_axis;
  int64_t run;
  Ref copies;  // the nest's parts for each point that one step computes
} LoopPlan;

// Makes a flat nest whose contiguous axis is four bytes store words instead, through a view that
// it appends. Gives whether it did.
bool join_bytes(Scheduler *s, Refs *out, Nest *n);
LoopPlan plan_loops(Scheduler *s, Nest nest);
Ref part_of_each(Ctx *c, Ref copies, int part);
// Appends the reductions of all copies, and gives the list of their totals.
Ref emit_totals(Scheduler *s, Refs *out, const LoopPlan *p, const Lanes *lanes);
// Gives vectors that hold the first lane of each of `vectors`, then the second of each, and so on.
Ref interleave_vectors(Scheduler *s, Refs *out, Ref vectors);
void emit_transpose(Scheduler *s, Refs *out, const Lanes *lanes, void *plan);

#endif
