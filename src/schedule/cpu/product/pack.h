// Laying out a product's factors for the tiles: pack.c decides, and has panels.c and rows.c do it.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_PACK_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_PACK_H

#include "schedule/cpu/product/product.h"

typedef struct {
  Scheduler *s;
  Nest n;  // its term is rows * columns
  Product *layout;
  NestList copies;  // the nests that must run before it
  Ref depth;        // the extent of its last axis, before that was rounded up to whole steps
  // Loads of weights, and for each what gives the same value from the panels.
  Refs originals, replacements;
} Packer;

bool reads_only_weights(const Scheduler *s, Ref e);
// A nest that stores `value` for each point of the axes `vars` in a new buffer.
Nest copying_nest(Ctx *c, const char *name, Ref vars, Ref extents, Ref value);
void add_copy(Packer *p, Nest copy);
// The positions of the spatial axes, other than `skipped`, that `e` mentions.
Ref axes_in(Ctx *c, const Nest *n, Ref e, Ref skipped);

// Makes the last axis of the reduction one along which the rows run in memory, if there is one.
void order_reduction(Ctx *c, Nest *n);
// Each gives the factor as tiles read it.
Ref prepare_rows(Packer *p);
Ref pack_panels(Packer *p);
// Packs what a formula reads for each column, so that a panel's share of that lies together too.
Ref pack_column_operands(Packer *p, Ref formula);

Ref before_widening(Ref integer);
// `e` at the point of the nest that reads, by `original`, its buffer's element at `indices`. NULL
// unless there is exactly one.
Ref for_element(const Packer *p, Ref original, Ref indices, Ref e);

// ---- lookups.c ----

// Records that `element` reads `value` back from `buffer`, if the latest packing fills that.
void describe_packing(Packer *p, Ref buffer, Ref value, Ref element);
void look_up_in_panels(Scheduler *s);

#endif
