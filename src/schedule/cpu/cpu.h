// What the CPU schedules share.
#ifndef RELAXC_SCHEDULE_CPU_CPU_H
#define RELAXC_SCHEDULE_CPU_CPU_H

#include "schedule/common/scheduler.h"

// A nest with a `product` has the term rows * panels. In the latter, one load gives the start of
// the packed factor; product/product.h has the rest.
static inline Ref rows_of(const Nest *n) { return n->term->kid[LEFT]; }
static inline Ref panels_of(const Nest *n) { return n->term->kid[RIGHT]; }

// ---- vectorize.c ----

// `var` takes `lanes` values from `start` on, of which only `count` exist unless that is NULL.
typedef struct {
  Ref var, start, count;
  int lanes;
} Lanes;
int lanes_for(const Isa *isa, DType dtype);
bool can_vectorize(Ctx *c, Ref e, Ref var);
// Rewrites each of a list of expressions with flat accesses. All come out as vectors.
Ref vectorize(Scheduler *s, Ref values, const Lanes *lanes);
// The same for one expression, in which the scalar `variable` stands for `vector`.
Ref vectorize_given(Scheduler *s, Ref value, const Lanes *lanes, Ref variable, Ref vector);
Ref lane_mask(Ctx *c, const Lanes *lanes);
// Appends a loop over `var` in whole vectors, and a last partial one. `body` appends one step.
typedef void (*VectorBody)(Scheduler *s, Refs *out, const Lanes *lanes, void *arg);
void emit_vector_loop(Scheduler *s, Refs *out, Ref var, Ref start, Ref extent, int lanes,
                      VectorBody body, void *arg);

// ---- marked.c ----

Ref vectorize_marked_loops(Scheduler *s, Ref body);

// ---- The schedules. Each appends the code for one nest, or for several. ----

// Replaces each product, softmax and product that suits it by one nest, for schedule_attention().
void find_attention(Scheduler *s);
void schedule_attention(Scheduler *s, Refs *out, const Nest *nest, bool parallel);
Ref attention_flops(Ctx *c, const Nest *nest);

// Gives the matrix products their packed operands, adding the nests that make them.
void pack_operands(Scheduler *s);
void schedule_product(Scheduler *s, Refs *out, Nest nest, bool parallel);
void schedule_loops(Scheduler *s, Refs *out, Nest nest, bool parallel);  // any other nest
void schedule_as_written(Scheduler *s, Refs *out, const Nest *n);        // one with a `statement`

// Appends the nests that end at `last` and are computed together, a few rows at a time, and marks
// them in `taken`. Does nothing and gives false if `last` stands alone.
bool schedule_band(Scheduler *s, Refs *out, int last, bool *taken, bool with_products,
                   bool parallel);

typedef struct {
  bool bands, bands_with_products, threads;
} Allowed;
// Appends all of s->k's nests, and the buffers between them.
void schedule_nests(Scheduler *s, Refs *out, Allowed allowed);

#endif
