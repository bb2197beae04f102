// How a matrix product is cut into tiles: product_plan.c decides, and product.c writes the loops.
#ifndef RELAXC_SCHEDULE_PRODUCT_H
#define RELAXC_SCHEDULE_PRODUCT_H

#include "schedule/scheduler.h"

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
  Ref source, guard, packed;  // loads, and when the first is not zero
  Ref zeros;
  bool crowds_cache;  // the result does
  bool resident;      // whether the weights stay in the cache
  Ref advance;        // the bytes between rows of the source; NULL if they are uneven
  Ref stride;         // between rows of the result, if tiles are stored right there; else NULL
  TileForm form;
  Ref operands;  // for each of the form's, a load or a stride in terms of `row`
  Ref row;
  Ref tiles, low,
      tall;  // their count; the height of most, and how many come first with one row more
} ProductPlan;

ProductPlan plan_product(Scheduler *s, Nest nest);
Ref at_row(const ProductPlan *p, Ref e, Ref row);  // `e` at the row with this number
double weight_bytes(const ProductPlan *p);

#endif
