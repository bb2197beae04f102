// How a matrix product is cut into tiles: plan.c decides, product.c writes the loops,
// and prefetch.c has their operands arrive in time.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_PRODUCT_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_PRODUCT_H

#include "schedule/common/scheduler.h"

enum {
  STREAMED_ROWS = 256,  // that share each panel, when the weights do not stay in the cache
  RESIDENT_ROWS = 48,
};

typedef struct {
  Scheduler *s;
  Nest n;
  int lanes, vectors, height;
  int group;  // the steps of the reduction that a tile takes at once
  Ref column, columns, width;
  Refs row_vars, row_extents, batch_vars, batch_extents;
  Ref rows;                   // their count
  Ref block, blocks;          // the part of the reduction that one call of a tile does
  Ref tap_vars, tap_extents;  // its outer axes
  Ref depth;                  // the extent of its last
  Ref length;                 // and its count of terms
  Ref source, guard, packed;  // loads, and when the first is not zero
  Ref zeros;
  bool resident;                    // whether the weights stay in the cache
  bool large_result, large_source;  // whether these do not
  Ref streamed;  // the load of the source or of the result whose rows tiles prefetch; or NULL
  Ref advance;   // the bytes between rows of the source; NULL if they are uneven
  Ref stride;    // between rows of the result, if tiles are stored right there; else NULL
  TileForm form;
  Ref operands;  // for each of the form's, a load or a stride in terms of `row`
  Ref row;
  Ref tiles, low,
      tall;  // their count; the height of most, and how many come first with one row more
} ProductPlan;

ProductPlan plan_product(Scheduler *s, Nest nest);
Ref at_row(const ProductPlan *p, Ref e, Ref row);  // `e` at the row with this number
Ref row_stride(const ProductPlan *p, Ref access);  // from row to row; NULL if it varies
double weight_bytes(const ProductPlan *p);
Ref emit_row_number(const ProductPlan *p, Refs *out, Ref value);

// What a run of tiles prefetches: from an address on, so many bytes for each term of their sums.
typedef struct {
  Ref start, step;
} Fetch;
void plan_prefetches(ProductPlan *p);
// Between them, a task's tiles fetch what follows its part of the panel, which starts at `here`.
Fetch fetch_weights(const ProductPlan *p, Ref here, Ref earlier_tiles, Ref step);
// Between them, the panels fetch the next stretch of p->streamed.
Fetch fetch_rows(const ProductPlan *p, Ref panel, Ref first, Ref height, Ref count);
// Asks for what one tap will read a stretch after `row`.
void prefetch_window(const ProductPlan *p, Refs *out, Ref row);
// Asks for what finishing a tile will read and write, so that it arrives during the sums.
void prefetch_finish(const ProductPlan *p, Refs *out, Ref first, Ref height, Ref start);

#endif
