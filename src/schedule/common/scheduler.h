// What the parts of the scheduler share.
#ifndef RELAXC_SCHEDULE_COMMON_SCHEDULER_H
#define RELAXC_SCHEDULE_COMMON_SCHEDULER_H

#include "schedule/schedule.h"

// A nest whose term is rows * load(packed, at), where the load gives the start of a matrix stored
// as [column panel][reduction][column in panel].
typedef struct {
  Ref column;   // the axis that runs across panels
  int vectors;  // in a panel
  // Whether unsigned bytes meet signed ones. A tile then takes BYTE_GROUP steps of the reduction at
  // once, and in the panel each column has that many bytes together.
  bool bytes;
} Product;
enum { BYTE_GROUP = 4 };

typedef struct {
  Ctx *c;
  Mod *mod;
  const ScheduleOptions *options;
  const Target *target;
  const char *device;  // NULL for the CPU
  Nests k;
  Scheduled result;
  Map products;  // packed buffer -> Product
  Map views;     // buffer -> the same as one dimension
  Facts facts;
} Scheduler;

// Work below this many operations is not worth waking other threads for.
enum { PARALLEL_WORK = 1 << 15 };
enum { CACHE_LINE = 64 };

// ---- inline.c ----

// Merges nests that compute element by element into the nests that read or feed them.
void inline_nests(Scheduler *s);
// Roughly, the instructions that an expression takes beside its loads.
int cost_of(Ctx *c, Ref e);
// Whether a buffer is the kernel's own, and is written by plain nests before any reads it.
bool is_plain_temp(Scheduler *s, Ref buffer);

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
// Whether the terms of a nest's reduction may be combined in another order.
bool may_reorder(const Nest *n);
void move_axis(Ctx *c, Nest *n, int from, int to);
// The spatial axis along which the nest writes neighbouring elements; -1 if there is none.
int contiguous_axis(Ctx *c, const Nest *n);
// Whether a short axis chooses among formulas for the value, so that it should be unrolled.
bool is_switch(Ctx *c, const Nest *n, Ref var);
bool has_unit_stride(Ctx *c, Ref position, Ref var);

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
void emit_if(Scheduler *s, Refs *out, Ref cond, const Refs *body);
// Appends `body` within loops over the axes of the reduction that come before `end`.
void wrap_in_reduction(Scheduler *s, Refs *out, const Nest *n, int end, Refs body);
// Lets the coordinates of `position` within `extents`, and gives the list of them.
Ref emit_coordinates(Scheduler *s, Refs *out, Ref extents, Ref position);
// Lets the divisions by a variable that are the same at each point of a nest. The C compiler would
// leave them in the innermost loop, since a division can trap.
void hoist_divisions(Scheduler *s, Refs *out, Nest *n);
// Lets what a list of values shares, and gives the list in terms of those. A list of statements is
// appended as well.
Ref emit_shared(Scheduler *s, Refs *out, Ref values);
Ref new_local(Scheduler *s, Refs *out, const char *name, Ref value);  // a mutable; gives its load
Ref assign(Ctx *c, Ref place, Ref value);                             // `place` is a load
Ref prefetch(Ctx *c, Ref buffer, Ref position);
bool may_exceed(Ctx *c, Ref access, int64_t bytes);  // whether the buffer of a load may be larger
// Where part `index` starts when `total` is cut into `parts` that differ by at most one.
Ref part_start(Scheduler *s, Ref total, Ref parts, Ref index);

// ---- vectorize.c ----

// `var` takes `lanes` values from `start` on, of which only `count` exist unless that is NULL.
typedef struct {
  Ref var, start, count;
  int lanes;
} Lanes;
int lanes_for(const Target *target, DType dtype);
bool can_vectorize(Ctx *c, Ref e, Ref var);
// Rewrites each of a list of expressions with flat accesses. All come out as vectors.
Ref vectorize(Scheduler *s, Ref values, const Lanes *lanes);
Ref lane_mask(Ctx *c, const Lanes *lanes);
// Appends a loop over `var` in whole vectors, and a last partial one. `body` appends one step.
typedef void (*VectorBody)(Scheduler *s, Refs *out, const Lanes *lanes, void *arg);
void emit_vector_loop(Scheduler *s, Refs *out, Ref var, Ref start, Ref extent, int lanes,
                      VectorBody body, void *arg);

// ---- The schedules. Each appends the code for one nest, or for several. ----

void schedule_loops(Scheduler *s, Refs *out, Nest nest, bool parallel);  // loops.c: any nest
void schedule_as_written(Scheduler *s, Refs *out, Ref statement);        // written.c

// The loop, or one within it, as a PARALLEL one if it has `least_work` and that is safe.
Ref parallelize(Ctx *c, Ref statement, double least_work);

// Gives the matrix products their packed operands, adding the nests that make them (pack.c).
void pack_operands(Scheduler *s);
const Product *product_of(const Scheduler *s, const Nest *n);  // NULL for any other nest
// Splits `if_then_else(guard, x, 0)`, however nested, and gives x.
Ref peel_guard(Ctx *c, Ref e, Ref *guard);
// The value of type `dtype` that `e` only widens; NULL if there is none.
Ref bytes_in(Ctx *c, Ref e, DType dtype);
void schedule_product(Scheduler *s, Refs *out, Nest nest, bool parallel);  // product.c

// Tiles of `rows` by `vectors`, summed in registers (tile.c).
enum { MAX_TILE_ROWS = 8 };
typedef struct {
  DType dtype, panel_dtype;
  bool bytes;
  int rows, vectors;
  bool repeats;  // whether the count of tiles may be more than 1
  // What is stored, from `total` and loads of `operands` at `row` and `column`; NULL for the total.
  // The operands are a list of one-dimensional buffers and of the strides that the loads use.
  Ref value, total, row, column, operands;
} TileForm;
// The kernel that computes several such tiles, one below the other. Its arguments: a table of
// `taps` * MAX_TILE_ROWS row addresses; taps; the length of each row; the panel; the result's
// address and its row stride; whether to add to it; an address to prefetch from, and by how many
// bytes to advance that for each element of a row; the count of tiles, and the bytes between one's
// rows and the next's; the operands.
Ref tile_kernel(Scheduler *s, const TileForm *form);
int tile_rows(const Target *target, int vectors, bool bytes);

// Appends the nests that end at `last` and are computed together, a few rows at a time, and marks
// them in `taken`. Does nothing and gives false if `last` stands alone (band.c).
typedef enum { NO_BANDS, BANDS_WITHOUT_PRODUCTS, ALL_BANDS } Banding;
bool schedule_band(Scheduler *s, Refs *out, int last, bool *taken, Banding banding, bool parallel);
// Appends allocations for those of s->k's own buffers that `code` uses, and then that (schedule.c).
void emit_with_temps(Scheduler *s, Refs *out, Ref code);
// Appends all of s->k's nests, and the buffers between them (schedule.c).
void schedule_nests(Scheduler *s, Refs *out, Banding banding, bool parallel);

#endif
