// What the parts of the scheduler share.
#ifndef RELAXC_SCHEDULE_COMMON_SCHEDULER_H
#define RELAXC_SCHEDULE_COMMON_SCHEDULER_H

#include "analysis/access.h"
#include "analysis/contraction.h"
#include "schedule/schedule.h"

typedef struct {
  Ctx *c;
  Mod *mod;
  const ScheduleOptions *options;
  const Isa *isa;
  const char *device;  // NULL for the CPU
  Nests k;
  Scheduled result;
  Map views;  // buffer -> the same as one dimension
  Facts facts;
  Ref overwritable;  // see find_overwritable()
  Refs notes;        // a dict for each nest so far
} Scheduler;

// Work below this many operations is not worth waking other threads for.
enum { PARALLEL_WORK = 1 << 15 };
enum { CACHE_LINE = 64 };

// ---- inline.c ----

// Merges nests that compute element by element into the nests that read or feed them.
void inline_nests(Scheduler *s);
// One such step, unchecked: the producer has no reduction, and is indexed by its axes.
void inline_into(Ctx *c, Nest *reader, const Nest *producer);
// Roughly, the instructions that an expression takes beside its loads.
int cost_of(Ctx *c, Ref e);
// Whether a buffer is the kernel's own, and is written by plain nests before any reads it.
bool is_plain_temp(Scheduler *s, Ref buffer);
// The parts of `value if guard else fill`, however nested, where `fill` is a literal.
typedef struct {
  Ref value, guard, fill;
} Guarded;
Guarded peel_guard(Ctx *c, Ref e);

// ---- axes.c ----

// Splits an axis into (outer, inner), where `factor`, which divides its extent, is the inner one's.
void split_axis(Ctx *c, Nest *n, int axis, Ref factor);
// Splits the axes that accesses divide by a constant, so that the accesses become linear.
void split_divided_axes(Ctx *c, Nest *n);
// Makes every access one-dimensional.
void flatten_accesses(Scheduler *s, Nest *n);
// Joins neighbouring axes in [first, last) that every access runs through as one.
void merge_axes(Scheduler *s, Nest *n, int first, int last);
// Of the loads in `e`, how many run along `var` element by element, and how many jump.
void count_strides(Ctx *c, Ref e, Ref var, int *runs, int *jumps);
void move_axis(Ctx *c, Nest *n, int from, int to);
// Whether a short axis chooses among formulas for the value, so that it should be unrolled.
bool is_switch(Ctx *c, const Nest *n, Ref var);

// ---- code.c: writing loops. ----

Ref new_counter(Scheduler *s, const char *name, Ref extent);  // known to be in [0, extent)
// Appends a let unless the value is trivial, and gives what stands for it.
Ref emit_let(Scheduler *s, Refs *out, const char *name, Ref value);
// Appends a loop, or just its body if it runs once.
void emit_for(Scheduler *s, Refs *out, LoopKind kind, Ref var, Ref extent, const Refs *body);
// The condition that `work` is at least `least`, and a loop that goes to the threads when that
// holds.
Ref is_worth_threads(Scheduler *s, bool allowed, Ref work, int64_t least);
void emit_tasks(Scheduler *s, Refs *out, Ref worth, Ref var, Ref extent, const Refs *body);
// Into how many pieces to cut each of `tasks` so that many threads stay evenly busy, decided at run
// time: from 1 to `most`, and always 1 on one or two threads.
Ref pieces_for_threads(Scheduler *s, Ref tasks, Ref most);
void emit_if(Scheduler *s, Refs *out, Ref cond, const Refs *body);
// Appends `body` within loops over the axes of the reduction that come before `end`.
void wrap_in_reduction(Scheduler *s, Refs *out, const Nest *n, int end, Refs body);
// Lets the coordinates of `position` within `extents`, and gives the list of them.
Ref emit_coordinates(Scheduler *s, Refs *out, Ref extents, Ref position);
Ref new_local(Scheduler *s, Refs *out, const char *name, Ref value);  // a mutable; gives its load
Ref assign(Ctx *c, Ref place, Ref value);                             // `place` is a load
Ref prefetch(Ctx *c, Ref buffer, Ref position);
// Into the first-level cache, for what is read very soon and may displace what is there.
Ref prefetch_near(Ctx *c, Ref buffer, Ref position);
bool may_exceed(Ctx *c, Ref access, int64_t bytes);  // whether the buffer of a load may be larger
// Where part `index` starts when `total` is cut into `parts` that differ by at most one.
Ref part_start(Scheduler *s, Ref total, Ref parts, Ref index);

// Appends allocations for those of s->k's own buffers that `code` uses, and then that.
void emit_with_temps(Scheduler *s, Refs *out, Ref code);
void emit_view(const Scheduler *s, Refs *out, Ref buffer);  // its flat view, if it has one
// The loop, or one within it, as a PARALLEL one if it has `least_work` and that is safe.
Ref parallelize(Ctx *c, Ref statement, double least_work);

// ---- overwrite.c ----

// The input that may be the same memory as the output, or NULL. Marks a nest that then need not
// run.
Ref find_overwritable(Scheduler *s);
Ref without_padding_marks(Ctx *c, Ref e, void *unused);  // for rewrite()

// ---- by_hand.c ----

// Shrinks each temporary to what is touched while it lives. Its scope follows from the loops around
// its allocation: local within a GPU's threads, shared within its blocks, and else global.
Ref place_temporaries(Ctx *c, Ref kernel);
// A block's init runs with its first term. Once loops are split or shared there is no other place
// for it, so this makes a reduction over nothing an error.
Ref require_terms(Ctx *c, Ref kernel);

// ---- share.c ----

// Lets what a list of values shares, and gives the list in terms of those. A list of statements is
// appended as well.
Ref emit_shared(Scheduler *s, Refs *out, Ref values);
// Lets the largest parts of a nest that `is_costly` picks and that are the same at each point.
void hoist_invariants(Scheduler *s, Refs *out, Nest *n, bool (*is_costly)(Ref));

// ---- notes.c: what `--explain` shows. ----

// Starts the note on a nest, and adds a line to the last one started.
void begin_note(Scheduler *s, const Nest *n, const char *schedule);
void add_note(Scheduler *s, const char *key, const char *fmt, ...) PRINTF(3);
void note_threads(Scheduler *s, Ref worth);

#endif
