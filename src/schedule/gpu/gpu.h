// What the GPU schedules share.
//
// They write no barriers. A loop over threads ends for all of them before what follows it begins,
// which the emitter sees to, and so a scheduled kernel means the same when run as plain loops.
#ifndef RELAXC_SCHEDULE_GPU_GPU_H
#define RELAXC_SCHEDULE_GPU_GPU_H

#include "schedule/common/scheduler.h"

enum { ENOUGH_BLOCKS = 128 };  // to keep a large GPU busy

// A block is a square of threads. Any GPU of NVIDIA's takes 256, but an OpenCL driver may allow a
// kernel as few as 64, and the schedule is made before the device is known.
static inline int block_side(const Scheduler *s) { return starts_with(s->device, "cuda") ? 16 : 8; }
static inline int block_threads(const Scheduler *s) { return block_side(s) * block_side(s); }

// ---- gpu.c ----

void schedule_launches(Scheduler *s, Refs *out);  // for all of s->k's nests
void launch_nests(Scheduler *s, Refs *out, const Nest *first, const Nest *last);  // without that
Ref bound_loop(Ctx *c, int axis, Ref var, Ref extent, const Refs *body);
// `e` at the point that has this position among the nest's `axes`, a list of their numbers.
Ref at_position(Scheduler *s, Refs *out, const Nest *n, Ref axes, Ref position, Ref e);
// A point's value, and its store. `parts` is the nest's at that point, and `terms` combines its
// terms.
Ref point_value(Ctx *c, const Nest *n, Ref parts, Ref terms);
void emit_result(Scheduler *s, Refs *out, const Nest *n, Ref parts, Ref terms);

// ---- product.c ----

// The blocks that the nest would take as a matrix product; 0 if it is none.
int64_t product_blocks(const Scheduler *s, const Nest *n);
void launch_product(Scheduler *s, Refs *out, Nest nest);

// ---- streamed.c ----

// Appends launches for all of s->k's nests that never store one product's result, and gives the
// condition under which they pay. If that is False, it has appended nothing.
Ref launch_streamed(Scheduler *s, Refs *out);

// ---- written.c ----

Ref on_one_thread(Scheduler *s, Ref statements);
bool fits_gpu(Ctx *c, Ref kernel);
// Keeps the threads that statements have, and gives the others some, or else one.
Ref launch_as_written(Scheduler *s, Ref statements);

#endif
