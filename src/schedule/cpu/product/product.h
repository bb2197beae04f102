// How a matrix product is cut into tiles: plan.c decides, product.c writes the loops,
// and prefetch.c has their operands arrive in time.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_PRODUCT_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_PRODUCT_H

#include "schedule/cpu/product/tile.h"

enum {
  STREAMED_ROWS = 256,  // that share each panel, when the weights do not stay in the cache
  RESIDENT_ROWS = 48,
};

// How pack.c has laid out a nest's factors.
typedef struct Product {
  Ref column;   // the axis that runs across panels
  int vectors;  // in a panel
  Multiplier multiplier;
  bool ahead;  // whether the panels are packed at build time
} Product;

typedef struct {
  Scheduler *s;
  Nest n;

  // The columns, in panels of `width`.
  Ref column, columns, width;
  int lanes, vectors;
  Ref packed;     // the load of the first panel's first element
  bool resident;  // whether the panels stay in the cache

  // The rows: the axes that the panels do not depend on, counted as one by `row`.
  Refs row_vars, row_extents, batch_vars, batch_extents;
  Ref row, rows;
  Ref source, guard,
      fill;     // a row's element is `source if guard else fill`, and the first is a load
  Ref filled;   // a row of `fill`, if there is such a guard
  Ref advance;  // the bytes between rows of the source; NULL if they are uneven

  // Tiles have at most `height` rows. The first `taller_tiles` have one more than `least_height`.
  int height;
  Ref tiles, least_height, taller_tiles;

  // The reduction goes in blocks, each of which is one call of a tile: taps, then a run in memory.
  Ref terms, block, blocks;
  Ref tap_vars, tap_extents;
  Ref depth, block_terms;  // of a run and of a block; the last block may be shorter
  Ref own_depth;           // ... so this is the depth in `block`

  // What follows the sums.
  TileForm form;
  Refs own_operands, operands;  // the form's, and for each a load or a stride in terms of `row`
  Ref stride;  // between rows of the result, if tiles are stored right there; else NULL

  // Prefetching.
  bool large_result, large_source;  // whether these do not stay in the cache
  Ref streamed;  // the load of the source or of the result whose rows tiles prefetch; or NULL
} ProductPlan;

ProductPlan plan_product(Scheduler *s, Nest nest);
Ref at_row(const ProductPlan *p, Ref e, Ref row);  // `e` at the row with this number
Ref row_stride(const ProductPlan *p, Ref access);  // from row to row; NULL if it varies
Ref panel_bytes(const ProductPlan *p, Ref terms);  // that so many terms take in one panel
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
