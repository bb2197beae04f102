// How a product's tiles multiply, and how its panels are stored for that.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_MULTIPLIER_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_MULTIPLIER_H

#include "schedule/cpu/cpu.h"
#include "target/dot.h"

typedef struct {
  DType dtype;      // of the sums
  const Dot *dot;   // NULL for a multiply and an add
  bool rows_are_b;  // which of the dot's operands the rows are
  DType row_dtype;  // as the tiles read them
  int group;        // the terms of each column that one step takes; they lie together in a panel
  // A dot with totals of 16 bits is widened after each step, unless a whole part of the sum fits.
  bool stays_short;
  DType stored;  // the panels' elements
  int fields;    // the steps that share one of those, the first in the low bits
} Multiplier;

// For a nest whose term is rows * columns, and whose last axis runs along the rows.
Multiplier choose_multiplier(const Scheduler *s, const Nest *n);
// The part of the columns' factor to pack, if only that much is stored; tiles compute the rest.
Ref find_codes(Ctx *c, const Nest *n);
// Sets how the packed values are stored, if the depth allows several to a byte.
void choose_storage(Ctx *c, Multiplier *m, Ref codes, Ref depth);
static inline int terms_per_load(const Multiplier *m) { return m->group * m->fields; }
const char *describe_multiplier(Ctx *c, const Multiplier *m);
const char *describe_storage(Ctx *c, const Multiplier *m);
int tile_rows(const Isa *isa, const Multiplier *m, int vectors);

// Vectors in a tile. A load from a panel gives the codes of one step for each field.
Ref field_of(Ctx *c, const Multiplier *m, Ref loaded, int field);
Ref zero_totals(Ctx *c, const Multiplier *m, int lanes);
// `row` is one element, or for a dot one word of them, in every lane.
Ref multiply_add(Ctx *c, const Multiplier *m, Ref totals, Ref row, Ref columns);
Ref finished_totals(Ctx *c, const Multiplier *m, Ref totals);  // of the type of the sums

#endif
